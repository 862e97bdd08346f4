"""What each trial moves, as PyTorch views, and how the result is verified."""

from dataclasses import dataclass

import memlane
import torch

# How a job views each layer of the cache, as in src/cache-worker.ts.
VIEWS = {
    "head-split": lambda layer: layer[:, :, :, 2:4],
    "nhd-to-hnd": lambda layer: layer.permute(0, 1, 3, 2, 4),
}


@dataclass
class Buffers:
    """`cache` and `target` have a tensor for each layer, and then a flat one."""

    cache: list[torch.Tensor]
    target: list[torch.Tensor]
    pool: torch.Tensor
    opened: list[memlane.Memory]  # The other process's tensors.
    pool_memory: memlane.Memory


@dataclass
class Job:
    """Pairs `local[i][:, ids]` with `remote[i][:, slots]`, for each layer i."""

    local: list[torch.Tensor]
    remote: list[torch.Tensor]
    is_get: bool
    is_on_host: bool  # Whether `remote` lies in the pool.
    buffers: Buffers

    @property
    def block_bytes(self) -> int:
        return sum(layer[:, 0].nbytes for layer in self.local)

    def verify(self, ids: list[int], slots: list[int]) -> None:
        """The bytes are random and the pairing is new, so only a transfer makes them equal."""
        remote = self.remote
        if self.is_on_host:
            pool = self.buffers.pool.cuda()
            remote = [pool.as_strided(t.shape, t.stride(), t.storage_offset()) for t in remote]
        ids, slots = (torch.tensor(each, device="cuda") for each in (ids, slots))
        differences = [(a[:, ids] != b[:, slots]).any() for a, b in zip(self.local, remote)]
        if torch.stack(differences).any():
            raise RuntimeError("the bytes did not arrive intact")


def reshape_start(tensor: torch.Tensor, shape: tuple[int, ...]) -> torch.Tensor:
    """The tensor's first elements, in that shape."""
    return tensor.view(-1)[: torch.Size(shape).numel()].view(shape)


def make_job(trial: dict, buffers: Buffers) -> Job:
    name, count = trial["job"], trial["count"]
    *cache, flat_cache = buffers.cache
    *target, flat_target = buffers.target

    if name.startswith("scatter-"):  # As `memlane perf` does, with blocks of that many bytes.
        blocks = count if trial.get("variant") == "same-ids" else 2 * count
        shape = (1, blocks, 1, 1, int(name.removeprefix("scatter-")) // flat_cache.itemsize)
        local, remote = [reshape_start(flat_cache, shape)], [reshape_start(flat_target, shape)]
    elif name.endswith("-host"):
        slots = buffers.pool.view(-1, len(cache), *cache[0][:, 0].shape)
        local, remote = cache, [layer.transpose(0, 1) for layer in slots.unbind(1)]
    else:
        local = [VIEWS[name](layer) for layer in cache] if name in VIEWS else cache
        remote = [reshape_start(layer, local[0].shape) for layer in target]
    job = Job(local, remote, name == "from-host", name.endswith("-host"), buffers)

    if trial["mover"] == "contiguous":  # The same number of bytes, as one block.
        shape = (1, 1, count * job.block_bytes // flat_cache.itemsize)
        job.local = [reshape_start(flat_cache, shape)]
        job.remote = [reshape_start(buffers.pool if job.is_on_host else flat_target, shape)]
        (job.local if job.is_get else job.remote)[0].zero_()  # Its pairing is never new.
    return job
