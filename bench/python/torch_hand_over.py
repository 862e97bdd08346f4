"""Times the round trip of a 64 MiB CUDA tensor via torch.multiprocessing."""

import statistics
import time
from contextlib import suppress
from multiprocessing.connection import Connection

import torch
import torch.multiprocessing
from worker import serve

WARM_UP = 100
ROUNDS = 400


def checksum(tensor: torch.Tensor) -> int:
    return int(tensor.sum().item())


def receive(pipe: Connection) -> None:
    with suppress(EOFError):
        while True:
            pipe.send(checksum(pipe.recv()))
            for _ in range(WARM_UP + ROUNDS):
                pipe.recv()  # Opens the tensor's IPC handle, then releases the tensor.
                pipe.send(None)


class Sender:
    def __init__(self) -> None:
        spawn = torch.multiprocessing.get_context("spawn")
        self.pipe, child_end = spawn.Pipe()
        spawn.Process(target=receive, args=(child_end,), daemon=True).start()
        child_end.close()
        self.tensor = torch.randint(256, (64 << 20,), dtype=torch.uint8, device="cuda")

    def measure(self) -> dict[str, float]:
        self.pipe.send(self.tensor)
        if self.pipe.recv() != checksum(self.tensor):
            raise RuntimeError("the tensor did not arrive intact")

        samples = []
        for _ in range(WARM_UP + ROUNDS):
            start = time.perf_counter()
            self.pipe.send(self.tensor)
            self.pipe.recv()
            samples.append(time.perf_counter() - start)
        return {"seconds": statistics.median(samples[WARM_UP:])}


if __name__ == "__main__":
    serve(Sender())
