"""A PyTorch process of the trials in src/serving.ts. Its argument is `engine` or `receiver`."""

import sys
from functools import cached_property
from statistics import median
from time import monotonic

import memlane
import numpy as np
import torch
from jobs import Buffers, make_job
from model import Model
from movers import MOVERS
from worker import serve

FLAT_ELEMENTS = 256 << 20  # As much as 256 blocks of 32 layers.
WARM_UP_SECONDS = 0.05

random = np.random.default_rng()


class CacheWorker:
    def __init__(self, role: str) -> None:
        self.is_engine = role == "engine"

    def share(self, layers: int, layer_shape: list[int]) -> list[str]:
        """Allocates this process's tensors, and returns their keys."""
        shapes = [layer_shape] * layers + [[FLAT_ELEMENTS]]
        self.own = [torch.randn(shape, dtype=torch.bfloat16, device="cuda") for shape in shapes]
        return [memlane.share(tensor).key for tensor in self.own]

    def open(self, keys: dict) -> None:
        """Opens the other process's tensors, and the host pool."""
        opened = [memlane.open(key) for key in keys["target" if self.is_engine else "cache"]]
        theirs = [
            torch.from_dlpack(memory.view("bfloat16", tuple(tensor.shape)))
            for memory, tensor in zip(opened, self.own)
        ]
        pool_memory = memlane.open(keys["pool"])
        if not pool_memory.pin():
            raise RuntimeError("the GPU cannot pin the host pool")
        pool = torch.from_dlpack(pool_memory.view("bfloat16"))
        if self.is_engine:
            pool.copy_(torch.randn_like(pool, device="cuda"))
        cache, target = (self.own, theirs) if self.is_engine else (theirs, self.own)
        self.buffers = Buffers(cache, target, pool, opened, pool_memory)
        torch.cuda.synchronize()
        # On a high-priority stream, a kernel starts as soon as the model's current one ends.
        torch.cuda.set_stream(torch.cuda.Stream(priority=-1))

    def measure(self, trial: dict, seconds: float) -> dict:
        job = make_job(trial, self.buffers)
        count = 1 if trial["mover"] == "contiguous" else trial["count"]
        mover = MOVERS[trial["mover"]](job, count)
        pairing: list[np.ndarray] = []

        def sample(min_calls: int, seconds: float) -> list[tuple[float, float]]:
            samples, end = [], monotonic() + seconds
            while len(samples) < min_calls or monotonic() < end:
                is_new = not pairing or trial.get("variant") != "same-ids"
                if is_new:
                    sides = (job.local, job.remote)
                    pairing[:] = (random.permutation(side[0].shape[1])[:count] for side in sides)
                start = monotonic()
                if is_new:
                    mover.select(*pairing)
                mover.start()
                returned = monotonic()
                mover.wait()
                samples.append((returned - start, monotonic() - start))
            return samples

        sample(1, 0)  # Compiles or loads kernels.
        sample(0, WARM_UP_SECONDS)
        start = monotonic()
        samples = sample(3, seconds)
        window = [start, monotonic()]
        job.verify(*pairing)
        call, whole = map(median, zip(*samples))
        figure = {"seconds": whole, "callSeconds": call, "bytes": count * job.block_bytes}
        return {"figure": figure, "window": window}

    def verify(self, trial: dict, ids: list[int], slots: list[int]) -> None:
        make_job(trial, self.buffers).verify(ids, slots)

    @cached_property
    def model(self) -> Model:
        return Model()

    def start_model(self) -> None:
        self.model.start()

    def stop_model(self) -> None:
        self.model.stop()

    def steps_per_second(self, start: float, end: float) -> float:
        return self.model.steps_per_second(start, end)


serve(CacheWorker(sys.argv[1]))
