"""Writes decoder.json: an int8 transformer decoder that makes one token, with a KV cache."""

from __future__ import annotations

from pathlib import Path

import memplan
from memplan import Graph, Tensor

LAYERS = 4
HEADS = 4
HEAD_WIDTH = 32
WIDTH = HEADS * HEAD_WIDTH
VOCABULARY = 2048
CONTEXT = "context"  # a named dimension: the most tokens that the cache holds


class Decoder:
    """Each operator is a step, and makes one tensor of the same name."""

    def __init__(self) -> None:
        self.graph = Graph()

    def step(
        self,
        op: str,
        name: str,
        inputs: list[str],
        shape: tuple[int | str, ...] = (WIDTH,),
        dtype: str = "int8",
        after: tuple[str, ...] = (),
    ) -> str:
        output = Tensor(name, shape=shape, dtype=dtype, alignment=16)
        return self.graph.add_step(name, inputs, [output], op=op, after=after)[0]

    def cache(self, name: str, x: str) -> str:
        """The state, after a step has written this token's row into it."""
        shape = (HEADS, CONTEXT, HEAD_WIDTH)
        state = self.graph.add_state(f"{name}_cache", shape=shape, dtype="int8", alignment=16)
        row = self.step("dense", name, [x])
        self.graph.add_step(f"{state}/append", [state, row], [], op="cache_append")
        return state

    def attention(self, name: str, x: str) -> str:
        normal = self.step("normalise", f"{name}/norm", [x])
        query = self.step("dense", f"{name}/query", [normal])
        keys, values = (self.cache(f"{name}/{kind}", normal) for kind in ("key", "value"))
        shape = (HEADS, CONTEXT)
        scores = self.step(
            "score", f"{name}/scores", [query, keys], shape, "int32", (f"{keys}/append",)
        )
        shares = self.step("weigh", f"{name}/shares", [scores], shape)
        mixed = self.step("mix", f"{name}/mixed", [shares, values], after=(f"{values}/append",))
        return self.step("add", f"{name}/sum", [x, self.step("dense", f"{name}/out", [mixed])])

    def feed_forward(self, name: str, x: str) -> str:
        normal = self.step("normalise", f"{name}/norm", [x])
        wide = self.step("dense", f"{name}/up", [normal], (4 * WIDTH,))
        wide = self.step("gelu", f"{name}/gelu", [wide], (4 * WIDTH,))
        return self.step("add", f"{name}/sum", [x, self.step("dense", f"{name}/down", [wide])])


def decoder() -> Graph:
    net = Decoder()
    token = net.graph.add_tensor("token", shape=(1,), dtype="int32", alignment=16, source=True)
    x = net.step("embed", "embedding", [token])
    for layer in range(LAYERS):
        x = net.feed_forward(f"layer{layer}/mlp", net.attention(f"layer{layer}/attention", x))
    net.graph.update_tensor(net.step("dense", "logits", [x], (VOCABULARY,)), retain=True)
    return net.graph


if __name__ == "__main__":
    memplan.save(decoder(), Path(__file__).with_name("decoder.json"))
