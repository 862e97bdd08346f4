"""Answers each line of token ids with the model's scores, on whichever weights are the newest.

Usage: worker.py numpy|llama [NAME]
"""

import importlib
import json
import sys
import threading
from collections.abc import Callable

import memlane

kind, name = (*sys.argv[1:], "model")[:2]
Model = importlib.import_module(f"{kind}_net").Model

current: tuple[object, Callable[[list[int]], list[float]]]
is_ready = threading.Event()


def follow_the_server() -> None:
    global current
    for key in memlane.watch(name):
        try:
            # The model's tensors keep the memory mapped after the `with` block ends.
            with memlane.open_tensors(key) as weights:
                current = weights.metadata["version"], Model(weights)
            is_ready.set()
        except memlane.MemlaneError as error:
            # With STALE_KEY, the key has just been replaced, and `watch` gives the next one.
            print(error, file=sys.stderr)


def answer(tokens: list[int]) -> dict[str, object]:
    version, model = current  # A request finishes on the version that it started with.
    return {"version": version, "scores": model(tokens)}


threading.Thread(target=follow_the_server, daemon=True).start()
is_ready.wait()
for line in sys.stdin:
    print(json.dumps(answer([int(token) for token in line.split()])), flush=True)
