"""Queues one transfer's kernels and copies on a stream. Nothing here waits for the stream."""

from __future__ import annotations

from array import array
from collections.abc import Iterable, Sequence
from ctypes import byref, c_char_p, c_int, c_size_t
from struct import Struct

from .._cuda.driver import PER_THREAD_STREAM, check
from .._cuda.events import Event
from .gpu_state import GpuState
from .paths import DMA_BATCH_PIECES, MAX_SMALL_DRIVER_COPIES
from .pieces import Batch, batches
from .plan import Plan, Tiling
from .slices import Slice, in_rounds, through

_THREADS_PER_BLOCK = 256
# This keeps the number of a launch's pieces within 32 bits.
MAX_LAUNCH_BYTES = 2**35
MAX_INLINE_PAIRS = 256
# `StridedCopy` and `CounterAdd`, the kernels' parameters.
_STRIDED_COPY = Struct(f"<8Q{4 * MAX_INLINE_PAIRS}s{4 * MAX_INLINE_PAIRS}s")
_COUNTER_ADD = Struct("<2Q")
# A CUmemcpyAttributes that reads each source in stream order.
_IN_STREAM_ORDER = (c_int * 6)(1)


class Commands:
    def __init__(self, state: GpuState, stream: int) -> None:
        self.state = state
        self.users_stream = stream
        self.stream = stream
        self.driver = state.context.direct()
        # What must stay alive until the work has ended.
        self.held: list[object] = []

    def launch(self, slices: Iterable[Slice], tiling: Tiling) -> None:
        for group in in_rounds(slices, MAX_LAUNCH_BYTES, tiling.max_slice_bytes):
            plan = Plan(group)
            block = self.state.scratch.take(plan.nbytes)
            self.held.append(block)
            block.write(plan.encode(block.on_gpu))
            if block.on_gpu != block.pinned:
                self._memcpy(block.on_gpu, block.pinned, plan.nbytes)
            longest = max(each[5] - each[4] for each in group)
            self.copy_strided(tiling, block.on_gpu, len(group), longest)

    def copy_strided(
        self,
        tiling: Tiling,
        plan: int,
        count: int,
        longest: int,
        inline: Sequence[int | bytes] = (0, 0, 0, b"", b""),
    ) -> None:
        piece_bytes, team_shift, _ = tiling
        pieces = -(-longest // piece_bytes)
        parameters = _STRIDED_COPY.pack(plan, count, piece_bytes, pieces, team_shift, *inline)
        self._launch(self.state.kernels().copy_strided, count * pieces << team_shift, parameters)

    def dma(self, slices: Iterable[Slice], *, in_batches: bool = True) -> None:
        """A batch takes only pinned host memory. One runs while the driver prepares the next."""
        in_batches = in_batches and self.state.has_batch_copy
        for batch in batches(slices, DMA_BATCH_PIECES):
            if in_batches and len(batch.sizes) > MAX_SMALL_DRIVER_COPIES:
                self._memcpy_batch(batch)
            else:
                for piece in zip(*batch):
                    self._memcpy(*piece)

    def stage(self, slices: Iterable[Slice], nbytes: int, tiling: Tiling, is_upload: bool) -> bool:
        """Crosses PCIe through GPU staging memory, in rounds. Returns false if there is none."""
        self._leave_default_stream()
        buffer = self.state.staging.take(nbytes, self.stream)
        if not buffer:
            return False
        self.held.append(buffer)
        for group in in_rounds(slices, buffer.nbytes, buffer.nbytes):
            into, out_of = through(buffer.address, group)
            if is_upload:
                self.dma(into)
                self.launch(out_of, tiling)
            else:
                self.launch(into, tiling)
                self.dma(out_of)
        self.state.staging.give_back(buffer, self.stream)
        return True

    def increment(self, address: int) -> None:
        block = self.state.scratch.take(16)
        self.held.append(block)
        block.write(array("Q", [address, 1]))
        self._launch(self.state.kernels().add_counters, 1, _COUNTER_ADD.pack(block.pinned, 1))

    def end_with(self, event: Event) -> None:
        """Records `event` after the work, which the user's stream then waits for too."""
        self._enqueue("cuEventRecord", event.handle, self.stream)
        if self.stream != self.users_stream:
            self._enqueue("cuStreamWaitEvent", self.users_stream, event.handle, 0)

    def _leave_default_stream(self) -> None:
        """A batch of copies refuses the default stream, so the work goes on beside it."""
        if self.stream <= PER_THREAD_STREAM:
            event, side = self.state.take_event(), self.state.stream("default")
            self._enqueue("cuEventRecord", event.handle, self.stream)
            self._enqueue("cuStreamWaitEvent", side, event.handle, 0)
            self.stream = side
            self.state.spare_events.append(event)

    def _memcpy(self, target: int, source: int, nbytes: int) -> None:
        self.state.context.call("cuMemcpyAsync", target, source, nbytes, self.stream)

    def _memcpy_batch(self, batch: Batch) -> None:
        self._leave_default_stream()
        columns = [column.buffer_info()[0] for column in batch]
        attributes = (_IN_STREAM_ORDER, byref(c_size_t(0)), 1)
        arguments = (*columns, len(batch.sizes), *attributes, byref(c_size_t()), self.stream)
        self.state.context.call("cuMemcpyBatchAsync", *arguments)

    def _launch(self, kernel: int, threads: int, parameters: bytes) -> None:
        shape = (-(-threads // _THREADS_PER_BLOCK), 1, 1, _THREADS_PER_BLOCK, 1, 1, 0)
        pointers = byref(c_char_p(parameters))
        self._enqueue("cuLaunchKernel", kernel, *shape, self.stream, pointers, None)

    def _enqueue(self, name: str, *arguments: object) -> None:
        if result := self.driver[name](*arguments):
            check(name, result)
