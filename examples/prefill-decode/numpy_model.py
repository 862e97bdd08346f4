"""A small attention-only model of random weights, in NumPy on host memory."""

from collections.abc import Sequence

import numpy
from engine import BLOCK_TOKENS, VOCABULARY, Array, host_view

LAYERS, HEADS, HEAD_SIZE = 2, 4, 16
WIDTH = HEADS * HEAD_SIZE


class NumpyModel:
    stream = None

    def __init__(self) -> None:
        # Every process makes the same weights.
        normal = numpy.random.default_rng(0).standard_normal
        self.embedding = normal((VOCABULARY, WIDTH), numpy.float32)
        self.projections = normal((LAYERS, 3, WIDTH, WIDTH), numpy.float32) / WIDTH**0.5
        self.output = normal((WIDTH, VOCABULARY), numpy.float32)

    def new_cache(self) -> list[Array]:
        shape = (2, 256, BLOCK_TOKENS, HEADS, HEAD_SIZE)
        return [numpy.asarray(host_view(shape)) for _ in range(LAYERS)]

    def forward(self, tokens: list[int], past: Sequence[Array] = ()) -> tuple[Array, list[Array]]:
        hidden, present = self.embedding[tokens], []
        for layer, projection in enumerate(self.projections):
            qkv = (hidden @ projection).reshape(3, -1, HEADS, HEAD_SIZE)
            kv = numpy.concatenate([past[layer], qkv[1:]], axis=1) if past else qkv[1:]
            hidden = hidden + attend(qkv[0], *kv).reshape(-1, WIDTH)
            present.append(kv)
        return hidden[-1] @ self.output, present


def attend(queries: Array, keys: Array, values: Array) -> Array:
    """Causal attention with ALiBi's penalty for distance. The queries are the last tokens'."""
    positions = numpy.arange(len(keys), dtype=numpy.float32)
    distances = positions[-len(queries) :, None] - positions
    # The usual division by sqrt(HEAD_SIZE) is left out, so that each query picks a few tokens.
    scores = numpy.einsum("qhd,khd->hqk", queries, keys) - distances / 32
    scores[:, distances < 0] = -numpy.inf
    weights = numpy.exp(scores - scores.max(axis=-1, keepdims=True))
    weights /= weights.sum(axis=-1, keepdims=True)
    return numpy.asarray(numpy.einsum("hqk,khd->qhd", weights, values))
