"""The arena that ExecuTorch plans by default, beside memplan's. It needs the executorch extra."""

from __future__ import annotations

from benchmarks.torch_networks import bank_sizes, decoder, export, resnet18
from memplan.executorch import planner

NETWORKS = {
    "ResNet-18, 128 x 128": (resnet18, 128),
    "ResNet-18, 224 x 224": (resnet18, 224),
    "decoder, 32 tokens": (decoder, 32),
    "decoder, 128 tokens": (decoder, 128),
}


def main() -> None:
    print("| network | default | memplan | less |\n|---|--:|--:|--:|")
    for name, (make, size) in NETWORKS.items():
        default, ours = (sum(bank_sizes(export(*make(size), each))) for each in (None, planner()))
        print(f"| {name} | {default:,} | {ours:,} | {1 - ours / default:.1%} |")


if __name__ == "__main__":
    main()
