"""One tensor-parallel rank of a decoder: owns a paged KV cache for its share of the heads."""

import hashlib
import json
import math
import random
import sys

import memlane
import numpy

LAYER_COUNT = 4
BLOCK_COUNT = 64
SHAPE = (2, BLOCK_COUNT, 16, 4, 64)  # K and V, blocks, tokens, heads, head size


def send(message: object) -> None:
    print(json.dumps(message), flush=True)


on_gpu = memlane.allocate(1).type == "cuda"
if on_gpu:
    import torch  # type: ignore[import-not-found]

    layers = [torch.zeros(SHAPE, device="cuda") for _ in range(LAYER_COUNT)]
else:
    # A host array can be shared only if it lies in memlane's memory.
    memories = [memlane.allocate(4 * math.prod(SHAPE)) for _ in range(LAYER_COUNT)]
    layers = [numpy.asarray(memory.view("float32", SHAPE)) for memory in memories]

signal = memlane.allocate(8, type="host")
arrivals = signal.counter(0)
send({"layerKeys": [memlane.share(layer).key for layer in layers], "signalKey": signal.share().key})

for count, line in enumerate(sys.stdin, start=1):
    # Simulates a block allocator, whose free blocks soon become scattered.
    block_ids = random.sample(range(BLOCK_COUNT), json.loads(line)["length"])
    send(block_ids)
    arrivals.wait(count, timeout=60)

    # A real decoder would run attention here.
    received = [layer[:, block] for block in block_ids for layer in layers]
    data = numpy.stack([each.cpu().numpy() if on_gpu else each for each in received])
    send(hashlib.sha256(data.tobytes()).hexdigest()[:8])
