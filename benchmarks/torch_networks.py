"""Networks with random weights, and their export to ExecuTorch."""

from __future__ import annotations

from typing import Any

import torch
from executorch.exir import ExecutorchBackendConfig, to_edge_transform_and_lower
from executorch.exir.passes import MemoryPlanningPass
from torch import Tensor, nn
from torch.nn import functional


def _convolution(inputs: int, outputs: int, kernel: int, stride: int) -> nn.Module:
    return nn.Sequential(
        nn.Conv2d(inputs, outputs, kernel, stride, kernel // 2, bias=False), nn.BatchNorm2d(outputs)
    )


class _Residual(nn.Module):
    def __init__(self, inputs: int, outputs: int) -> None:
        super().__init__()
        stride = outputs // inputs
        self.body = nn.Sequential(
            _convolution(inputs, outputs, 3, stride),
            nn.ReLU(),
            _convolution(outputs, outputs, 3, 1),
        )
        self.shortcut = nn.Identity() if stride == 1 else _convolution(inputs, outputs, 1, stride)

    def forward(self, x: Tensor) -> Tensor:
        return (self.body(x) + self.shortcut(x)).relu()


def resnet18(side: int) -> tuple[nn.Module, tuple[Tensor, ...]]:
    torch.manual_seed(0)
    widths = [64, 64, 64, 128, 128, 256, 256, 512, 512]
    stem = [_convolution(3, 64, 7, 2), nn.ReLU(), nn.MaxPool2d(3, 2, 1)]
    head = [nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(512, 1000)]
    network = nn.Sequential(*stem, *map(_Residual, widths[:-1], widths[1:]), *head)
    return network.eval(), (torch.randn(1, 3, side, side),)


class _DecoderLayer(nn.Module):
    """Llama's layer: RMS norm, causal attention with rotary positions, and a gated feed-forward."""

    def __init__(self, width: int, heads: int, hidden: int, length: int) -> None:
        super().__init__()
        self.heads = heads
        self.first_norm, self.second_norm = nn.RMSNorm(width, 1e-5), nn.RMSNorm(width, 1e-5)
        self.query, self.key, self.value, self.out = (
            nn.Linear(width, width, bias=False) for _ in range(4)
        )
        self.gate, self.up = (nn.Linear(width, hidden, bias=False) for _ in range(2))
        self.down = nn.Linear(hidden, width, bias=False)
        half = width // heads // 2
        angles = torch.outer(torch.arange(length), 10_000 ** (-torch.arange(half) / half))
        self.register_buffer("cos", angles.cos().repeat(1, 2))
        self.register_buffer("sin", angles.sin().repeat(1, 2))

    def _split(self, x: Tensor) -> Tensor:
        return x.unflatten(-1, (self.heads, -1)).transpose(1, 2)

    def _rotated(self, x: Tensor) -> Tensor:
        low, high = x.chunk(2, -1)
        return x * self.cos + torch.cat((-high, low), -1) * self.sin

    def forward(self, x: Tensor) -> Tensor:
        normal = self.first_norm(x)
        query, key, value = (self._split(f(normal)) for f in (self.query, self.key, self.value))
        mixed = functional.scaled_dot_product_attention(
            self._rotated(query), self._rotated(key), value, is_causal=True
        )
        x = x + self.out(mixed.transpose(1, 2).flatten(2))
        normal = self.second_norm(x)
        return x + self.down(functional.silu(self.gate(normal)) * self.up(normal))


def decoder(length: int) -> tuple[nn.Module, tuple[Tensor, ...]]:
    torch.manual_seed(0)
    vocabulary, width, heads, hidden = 512, 256, 8, 688
    layers = [_DecoderLayer(width, heads, hidden, length) for _ in range(4)]
    head = [nn.RMSNorm(width, 1e-5), nn.Linear(width, vocabulary, bias=False)]
    network = nn.Sequential(nn.Embedding(vocabulary, width), *layers, *head)
    return network.eval(), (torch.randint(vocabulary, (1, length)),)


def export(
    network: nn.Module, inputs: tuple[Tensor, ...], algorithm: Any = None, **lowering: Any
) -> Any:
    """The program as `algorithm` plans it, or else as ExecuTorch does by default."""
    edge = to_edge_transform_and_lower(torch.export.export(network, inputs), **lowering)
    planning = MemoryPlanningPass(algorithm)
    return edge.to_executorch(ExecutorchBackendConfig(memory_planning_pass=planning))


def bank_sizes(program: Any) -> list[int]:
    """From mem_id 1 on, as the .pte file states them."""
    return list(program.executorch_program.execution_plan[0].non_const_buffer_sizes[1:])
