"""The weights on a device, the cache of keys and values, and the order of the kernels."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

import dslc
from dslc import f32
from llm import kernels
from llm.checkpoint import Checkpoint

Array = Any  # NumPy's, or a device's

# For each format, how a matrix is stored and how it is read.
FORMATS: dict[str, tuple[Callable[[Array], Array], kernels.Unpack]] = {
    "bf16": (np.asarray, kernels.from_floats),
    "q8_0": (kernels.to_q8_0, kernels.from_q8_0),
}
BATCH = 256  # tokens of a prompt that go through the layers together


@dataclass
class Layer:
    attention_norm: Array
    qkv: Array
    attention_out: Array
    mlp_norm: Array
    gate_and_up: Array
    down: Array
    keys: Array  # by head, position and depth
    values: Array


class Model:
    def __init__(
        self, checkpoint: Checkpoint, format: str = "q8_0", device: str = "cpu", context: int = 2048
    ) -> None:
        config = checkpoint.config
        self.context, self.position = context, 0
        self.epsilon = f32(config.rms_norm_eps)
        pack, self.unpack = FORMATS[format]
        place: Callable[[Array], Array] = np.asarray if device == "cpu" else dslc.device(device).array
        self.place = place
        depth = config.hidden_size // config.num_attention_heads
        cache = config.num_key_value_heads, context, depth

        def matrix(*names: str) -> Array:
            return place(pack(checkpoint.read(*names)))

        def vector(name: str) -> Array:
            return place(checkpoint.read(name).astype(f32))

        def layer(name: str) -> Layer:
            return Layer(
                vector(f"{name}.input_layernorm"),
                matrix(*(f"{name}.self_attn.{part}_proj" for part in "qkv")),
                matrix(f"{name}.self_attn.o_proj"),
                vector(f"{name}.post_attention_layernorm"),
                matrix(f"{name}.mlp.gate_proj", f"{name}.mlp.up_proj"),
                matrix(f"{name}.mlp.down_proj"),
                place(np.zeros(cache, f32)),
                place(np.zeros(cache, f32)),
            )

        self.embedding, self.norm = matrix("embed_tokens"), vector("norm")
        self.layers = [layer(f"layers.{n}") for n in range(config.num_hidden_layers)]
        self.frequencies = place(1 / config.rope_theta ** (np.arange(0, depth, 2, dtype=f32) / depth))

    def decode(self, layer: Layer, x: Array) -> None:
        """Takes the next tokens' activations through one layer, in place."""
        unpack, start = self.unpack, self.position
        qkv = kernels.project(unpack, layer.qkv, kernels.rmsnorm(x, layer.attention_norm, self.epsilon))
        queries = kernels.rotate(qkv, start, self.frequencies, layer.keys, layer.values)
        mixed = kernels.attend(queries, start, layer.keys, layer.values)
        kernels.project_onto(unpack, layer.attention_out, mixed, x)
        both = kernels.project(unpack, layer.gate_and_up, kernels.rmsnorm(x, layer.mlp_norm, self.epsilon))
        kernels.project_onto(unpack, layer.down, kernels.gate(both), x)

    def feed(self, tokens: Sequence[int]) -> Array:
        """Reads the tokens, and gives the logits of the one to follow."""
        if not 0 < len(tokens) <= (room := self.context - self.position):
            raise ValueError(f"cannot read {len(tokens)} tokens: there is room for {room}")
        for first in range(0, len(tokens), BATCH):
            batch = np.array(tokens[first : first + BATCH], np.int32)
            x = kernels.embed(self.unpack, self.embedding, self.place(batch), len(self.norm))
            for layer in self.layers:
                self.decode(layer, x)
            self.position += len(batch)
        return kernels.project(self.unpack, self.embedding, kernels.rmsnorm(x[-1:], self.norm, self.epsilon))

    def generate(self, tokens: Sequence[int]) -> Iterator[int]:
        """Yields the likeliest continuation, until the cache is full."""
        while True:
            tokens = [int(kernels.likeliest(self.feed(tokens)))]
            yield tokens[0]
            if self.position == self.context:
                return
