"""The usual transfer, of a few blocks between two caches on one GPU.

It needs no work for each pair and no upload: its indices go in the kernel's parameters.
"""

from __future__ import annotations

from array import array

from .commands import MAX_INLINE_PAIRS, MAX_LAUNCH_BYTES, Commands
from .gpu_state import GpuState
from .plan import encode_stack, tiling_of
from .stack import Stack


class Resident:
    """A list's only stack, which stays in its GPU's memory as the kernel reads it."""

    def __init__(self, state: GpuState, stack: Stack) -> None:
        self.state = state
        self.stack = stack
        self.max_pairs = min(MAX_INLINE_PAIRS, MAX_LAUNCH_BYTES // stack.nbytes)
        table = encode_stack(stack)
        self.block = block = state.scratch.take(8 * len(table))
        block.write(table)
        if block.on_gpu != block.pinned:
            state.gpu.copy(block.on_gpu, block.pinned, 8 * len(table), state.gpu.stream)


def can_launch(source: Resident, target: Resident, count: int) -> bool:
    is_alike = source.state is target.state and source.stack.nbytes == target.stack.nbytes
    return is_alike and 0 < count <= source.max_pairs


def launch(
    source: Resident, target: Resident, i: array[int], j: array[int], commands: Commands
) -> None:
    nbytes = source.stack.nbytes
    tiling = tiling_of(nbytes, 1, max(len(source.stack.parts), len(target.stack.parts)))
    inline = (source.block.on_gpu, target.block.on_gpu, nbytes, i.tobytes(), j.tobytes())
    commands.copy_strided(tiling, 0, len(i), nbytes, inline)
