"""A small model in NumPy, for weights in host memory."""

import json
from collections.abc import Mapping
from pathlib import Path

import numpy
from safetensors.numpy import save_file

SHAPES = {"embedding": (1000, 256), "hidden": (1024, 256), "output": (1000, 1024)}


def save_random(folder: Path, seed: int) -> None:
    """Writes a shard for each tensor, and their index."""
    random = numpy.random.default_rng(seed)
    files = {name: f"{name}.safetensors" for name in SHAPES}
    for name, shape in SHAPES.items():
        save_file({name: random.normal(scale=0.1, size=shape).astype("f4")}, folder / files[name])
    (folder / "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))


class Model:
    def __init__(self, weights: Mapping[str, object]) -> None:
        self.weights = {name: numpy.asarray(view) for name, view in weights.items()}

    def __call__(self, tokens: list[int]) -> list[float]:
        embedding, hidden, output = (self.weights[name] for name in SHAPES)
        return list((output @ numpy.tanh(hidden @ embedding[tokens].sum(axis=0))).tolist())
