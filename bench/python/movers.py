"""The ways to do a job: memlane from Python, and what an engineer would write without it."""

import ctypes
from ctypes import c_size_t, c_void_p

import memlane
import numpy as np
import torch
from jobs import Job

driver = ctypes.CDLL("libcuda.so.1")


def call_driver(name: str, *args: object) -> None:
    if result := getattr(driver, name)(*args):
        raise RuntimeError(f"{name} failed with CUDA error {result}")


def plane_addresses(layers: list[torch.Tensor]) -> list[int]:
    """The address of block 0 in the K and the V of each layer."""
    return [plane.data_ptr() for layer in layers for plane in layer]


class Mover:
    """A transfer is `select`, `start` and `wait`, on the current stream."""

    def __init__(self, job: Job, count: int) -> None:
        self.job, self.count = job, count
        self.stream = torch.cuda.current_stream()
        self.set_up()

    def set_up(self) -> None:
        """Does whatever does not depend on the block ids."""

    def select(self, ids: np.ndarray, slots: np.ndarray) -> None:
        self.ids, self.slots = ids, slots

    def start(self) -> None:
        raise NotImplementedError

    def wait(self) -> None:
        self.stream.synchronize()


class Memlane(Mover):
    def set_up(self) -> None:
        job = self.job

        def stack(layers: list) -> object:
            return memlane.stack_blocks([memlane.blocks(layer, axis=1) for layer in layers])

        if job.is_on_host:
            shape = (job.remote[0].shape[1], job.block_bytes)
            remote = memlane.blocks(job.buffers.pool_memory.view("uint8", shape), axis=0)
        else:
            shape = tuple(job.remote[0].shape)
            remote = stack([memory.view("bfloat16", shape) for memory in job.buffers.opened[:-1]])
        self.local = memlane.create_local_mem_list(stack(job.local))
        self.remote = memlane.create_remote_mem_list(remote)
        self.call = memlane.get if job.is_get else memlane.put

    def start(self) -> None:
        self.transfer = self.call(
            self.local,
            self.remote,
            local_indices=self.ids,
            remote_indices=self.slots,
            stream=self.stream,
        )

    def wait(self) -> None:
        self.transfer.wait()


class Contiguous(Mover):
    """One `cuMemcpyAsync`."""

    def set_up(self) -> None:
        job = self.job
        local, remote = (c_void_p(side[0].data_ptr()) for side in (job.local, job.remote))
        to_and_from = (local, remote) if job.is_get else (remote, local)
        self.args = (*to_and_from, c_size_t(job.block_bytes), c_void_p(self.stream.cuda_stream))

    def start(self) -> None:
        call_driver("cuMemcpyAsync", *self.args)


class Batch(Mover):
    """`cuMemcpyBatchAsync`, with a copy for each block of each plane.

    The GPU starts on a batch only when the driver has prepared all of it, so several short calls
    are much faster than one.
    """

    COPIES_PER_CALL = 256

    def set_up(self) -> None:
        sides = (self.job.local, self.job.remote)
        self.planes = [np.array(plane_addresses(side)) for side in sides]
        self.strides = [side[0].stride(1) * side[0].itemsize for side in sides]
        self.sizes = np.full(self.count * len(self.planes[0]), self.job.local[0][0, 0].nbytes)
        # A CUmemcpyAttributes with CU_MEMCPY_SRC_ACCESS_ORDER_STREAM, for copies 0 and up.
        self.rest = [(ctypes.c_uint * 6)(1), (c_size_t * 1)(0), c_size_t(1)]
        self.name = "cuMemcpyBatchAsync_v2"
        if not hasattr(driver, self.name):
            self.name = "cuMemcpyBatchAsync"  # CUDA 12.8's, which also takes failIdx.
            self.rest.append((c_size_t * 1)())
        self.rest.append(c_void_p(self.stream.cuda_stream))

    def select(self, ids: np.ndarray, slots: np.ndarray) -> None:
        local, remote = (
            np.add.outer(indices * stride, planes)
            for indices, stride, planes in zip((ids, slots), self.strides, self.planes)
        )
        self.to_and_from = (local, remote) if self.job.is_get else (remote, local)

    def start(self) -> None:
        starts = [array.ctypes.data for array in (*self.to_and_from, self.sizes)]
        for first in range(0, len(self.sizes), self.COPIES_PER_CALL):
            count = min(len(self.sizes) - first, self.COPIES_PER_CALL)
            arrays = (c_void_p(start + 8 * first) for start in starts)
            call_driver(self.name, *arrays, c_size_t(count), *self.rest)


class WithIdsOnGpu(Mover):
    """Uploads both lists of ids with one copy from pinned memory."""

    def set_up(self) -> None:
        self.pinned = torch.empty(2, self.count, dtype=torch.int64, pin_memory=True)
        self.pinned_array = self.pinned.numpy()
        self.on_gpu = self.pinned.cuda()

    def select(self, ids: np.ndarray, slots: np.ndarray) -> None:
        self.pinned_array[0], self.pinned_array[1] = ids, slots
        self.on_gpu.copy_(self.pinned, non_blocking=True)


class Indexing(WithIdsOnGpu):
    def start(self) -> None:
        ids, slots = self.on_gpu
        for source, target in zip(self.job.local, self.job.remote):
            target.index_copy_(1, slots, source.index_select(1, ids))


class Triton(WithIdsOnGpu):
    """One launch for all layers."""

    def set_up(self) -> None:
        from triton_kernel import copy_blocks  # The other movers work without Triton.

        super().set_up()
        layer = self.job.local[0]
        planes = list(zip(plane_addresses(self.job.local), plane_addresses(self.job.remote)))
        blocks_per_program = (32 << 10) // layer[0, 0].nbytes
        self.launch = copy_blocks[(self.count // blocks_per_program, len(planes))]
        table = torch.tensor(planes, device="cuda")
        constants = (blocks_per_program, *layer.shape[2:], *layer.stride()[1:4])
        self.args = (table, self.on_gpu, self.count, *constants)

    def start(self) -> None:
        self.launch(*self.args, num_warps=8)


MOVERS = {
    "python": Memlane,
    "contiguous": Contiguous,
    "batch": Batch,
    "indexing": Indexing,
    "triton": Triton,
}
