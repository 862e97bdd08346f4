"""Chooses how pieces cross PCIe. Node's thresholds.ts has the measurements behind each limit."""

from __future__ import annotations

from typing import Literal

# "kernel": one kernel reads the source and writes the target.
# "dma": the copy engines move each piece.
# "staged": a kernel gathers into GPU staging memory or scatters from it, and DMA moves that.
Path = Literal["kernel", "dma", "staged"]

MAX_SMALL_DRIVER_COPIES = 8
DMA_BATCH_PIECES = 256
_MIN_FULL_SPEED_DMA_BYTES = 128 << 10
_MIN_DMA_BYTES = 16 << 10
_MAX_UNGATHERED_PIECES = 4096
_MIN_GATHERED_BYTES = 1 << 20


def choose_pcie_path(
    nbytes: int, gpu_pieces: int, host_pieces: int, *, batch_copy: bool, can_stage: bool
) -> Path:
    """A kernel that crosses PCIe occupies the GPU all the while, so it is the last choice."""
    # The driver's time for each DMA: 0.5 µs in a batch, which the limits assume, or 2 µs alone.
    dma_cost = 1 if batch_copy else 4
    direct_cost = dma_cost * max(gpu_pieces, host_pieces)
    staged_cost = dma_cost * host_pieces
    is_dma_fast = direct_cost * _MIN_DMA_BYTES <= nbytes
    if (
        direct_cost <= MAX_SMALL_DRIVER_COPIES
        or direct_cost * _MIN_FULL_SPEED_DMA_BYTES <= nbytes
        or (is_dma_fast and direct_cost <= _MAX_UNGATHERED_PIECES)
    ):
        return "dma"
    gather_helps = 2 * staged_cost <= direct_cost and staged_cost * _MIN_DMA_BYTES <= nbytes
    if can_stage and gather_helps and nbytes >= _MIN_GATHERED_BYTES:
        return "staged"
    return "dma" if is_dma_fast else "kernel"
