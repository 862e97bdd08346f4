"""The peers of loading a checkpoint, and of handing a state dict to a worker."""

import gc
import json
import statistics
import time
from contextlib import suppress
from multiprocessing.connection import Connection
from pathlib import Path

import memlane.torch
import torch
import torch.multiprocessing
from safetensors.torch import load_file, save_file
from worker import serve

TENSORS, SHARDS, ROUNDS = 700, 4, 5

StateDict = dict[str, torch.Tensor]


def layer_shapes(width: int) -> list[tuple[int, ...]]:
    """A Llama layer's: attention, feed-forward and norms."""
    inner = width * 49 // 16
    return [*[(width, width)] * 4, (inner, width), (inner, width), (width, inner), *[(width,)] * 2]


def checksums(state: StateDict) -> dict[str, int]:
    sums = torch.stack([tensor.view(torch.int16).sum() for tensor in state.values()])
    return dict(zip(state, sums.tolist()))


def receive(pipe: Connection) -> None:
    """The worker. It gets a key or a state dict, says so, and later sends what it has."""
    torch.zeros(1, device="cuda")
    with suppress(EOFError):
        while True:
            sent = pipe.recv()
            state = memlane.torch.state_dict(sent) if isinstance(sent, str) else sent
            pipe.send(None)
            sums = checksums(state)
            del state, sent
            gc.collect()
            time.sleep(0.3)  # Unmapping must not overlap the next round.
            pipe.send(sums)


class Checkpoint:
    def __init__(self) -> None:
        spawn = torch.multiprocessing.get_context("spawn")
        self.pipe, child_end = spawn.Pipe()
        spawn.Process(target=receive, args=(child_end,), daemon=True).start()
        child_end.close()

    def save(self, folder: str, width: int) -> None:
        shapes = layer_shapes(width)
        self.state = {
            f"tensor.{i}": torch.randn(shapes[i % len(shapes)], dtype=torch.bfloat16, device="cuda")
            for i in range(TENSORS)
        }
        self.sums = checksums(self.state)
        files = {name: f"{i * SHARDS // TENSORS}.safetensors" for i, name in enumerate(self.state)}
        self.paths = [Path(folder, file) for file in dict.fromkeys(files.values())]
        for path in self.paths:
            save_file({k: v for k, v in self.state.items() if files[k] == path.name}, path)
        Path(folder, "model.safetensors.index.json").write_text(json.dumps({"weight_map": files}))

    def load(self) -> dict[str, float]:
        start = time.perf_counter()
        state = {k: v for path in self.paths for k, v in load_file(path, device="cuda").items()}
        torch.cuda.synchronize()
        seconds = time.perf_counter() - start
        self.check(checksums(state))
        del state
        torch.cuda.empty_cache()
        return {"seconds": seconds}

    def send_key(self, key: str) -> dict[str, float]:
        return self.hand_over(key)

    def send_shared(self) -> dict[str, float]:
        with memlane.share_tensors(self.state) as share:
            return self.send_key(share.key)

    def send_tensors(self) -> dict[str, float]:
        return self.hand_over(self.state)

    def hand_over(self, message: object) -> dict[str, float]:
        samples = []
        for _ in range(ROUNDS):
            start = time.perf_counter()
            self.pipe.send(message)
            self.pipe.recv()
            samples.append(time.perf_counter() - start)
            self.check(self.pipe.recv())
        return {"seconds": statistics.median(samples)}

    def check(self, sums: dict[str, int]) -> None:
        if sums != self.sums:
            raise RuntimeError("the tensors did not arrive intact")


if __name__ == "__main__":
    serve(Checkpoint())
