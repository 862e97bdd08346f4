"""A minimal serving engine: a model and its paged KV cache. It works with NumPy and PyTorch."""

import math
import random
from collections.abc import Sequence
from typing import Protocol

import memlane
import numpy
from numpy.typing import NDArray

Array = NDArray[numpy.float32]  # Or a PyTorch tensor, which is indexed in the same way.

BLOCK_TOKENS = 16
VOCABULARY = 1000


class Model(Protocol):
    @property
    def stream(self) -> object:
        """The CUDA stream that the model runs on, or None on the host."""

    def new_cache(self) -> list[Array]:
        """Returns a tensor for each layer: K and V, blocks, tokens, heads, head size."""

    def forward(self, tokens: list[int], past: Sequence[Array] = ()) -> tuple[Array, list[Array]]:
        """Returns the next token's logits, and each layer's KV for `past` and `tokens` together.

        A layer's KV has the axes K and V, tokens, heads, head size.
        """


def host_view(shape: tuple[int, ...]) -> memlane.View:
    """A host tensor can be shared only if it lies in memlane's memory."""
    return memlane.allocate(4 * math.prod(shape), type="host").view("float32", shape)


def block_count(token_count: int) -> int:
    return math.ceil(token_count / BLOCK_TOKENS)


class Engine:
    def __init__(self, model: Model) -> None:
        self.model = model
        self.cache = model.new_cache()

    def free_blocks(self, token_count: int) -> list[int]:
        """Simulates a block allocator, whose free blocks soon become scattered."""
        return random.sample(range(self.cache[0].shape[1]), block_count(token_count))

    def step(self, block_ids: list[int], start: int, tokens: list[int]) -> Array:
        """Runs `tokens` after the `start` tokens in these blocks, and caches their KV there too."""
        positions = numpy.arange(start + len(tokens))
        blocks, slots = numpy.take(block_ids, positions // BLOCK_TOKENS), positions % BLOCK_TOKENS
        past = [layer[:, blocks[:start], slots[:start]] for layer in self.cache]
        logits, present = self.model.forward(tokens, past if start else ())
        for layer, kv in zip(self.cache, present):
            layer[:, blocks[start:], slots[start:]] = kv[:, start:]
        return logits
