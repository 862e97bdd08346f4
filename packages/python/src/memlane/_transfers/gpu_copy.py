"""Moves elements that have GPU memory on at least one side."""

from __future__ import annotations

import functools
from collections.abc import Iterable

from .commands import Commands
from .gpu_state import GpuState
from .host_copy import copy_on_host
from .host_pins import are_pinned, pin
from .pairs import Pairs, Selection
from .paths import choose_pcie_path
from .plan import Tiling
from .slices import Slice, in_rounds, through

_BOUNCE_BYTES = 8 << 20
_HOST = frozenset([None])


def enqueue(pairs: Pairs, kernels: bool, commands: Commands) -> None:
    """Any host memory must be pinned."""
    if not pairs.nbytes:
        return
    devices = pairs.devices
    if not kernels or pairs.piece_count == 1 or len(devices - _HOST) > 1:
        commands.dma(pairs.slices())
    elif None not in devices:
        commands.launch(pairs.slices(), pairs.tiling())
    elif host := _host_side(pairs):
        _cross_pcie(commands, pairs, pairs.slices(), pairs.nbytes, host.piece_count)
    else:
        _launch_over_pcie(commands, pairs.slices(), pairs.tiling())


def copy_pageable(state: GpuState, pairs: Pairs, kernels: bool) -> None:
    """Pins what it may, and bounces the rest through pinned memory. It blocks until the end."""
    pin(pairs.stacks())
    stream = state.stream("pageable")
    commands = Commands(state, stream)
    synchronize = functools.partial(state.context.call, "cuStreamSynchronize", stream)
    host = _host_side(pairs)
    try:
        if are_pinned(pairs.stacks()):
            enqueue(pairs, kernels, commands)
        elif not host or len(pairs.devices - _HOST) > 1:
            commands.dma(pairs.slices(), in_batches=False)
        else:
            for group in in_rounds(pairs.slices(), _BOUNCE_BYTES, _BOUNCE_BYTES):
                into, out_of = through(_bounce_buffer(state), group)
                if host is pairs.source:
                    copy_on_host(pairs, into)
                on_gpu = out_of if host is pairs.source else into
                if kernels:
                    _cross_pcie(commands, pairs, on_gpu, _BOUNCE_BYTES, pairs.count)
                else:
                    commands.dma(on_gpu)
                synchronize()
                commands.held.clear()
                if host is pairs.target:
                    copy_on_host(pairs, out_of)
    finally:
        # Even after a failure, what was queued must end before its memory can be released.
        synchronize()


@functools.cache
def _bounce_buffer(state: GpuState) -> int:
    """One is enough, since one thread makes all the pageable copies."""
    return state.gpu.allocate_pinned(_BOUNCE_BYTES)


def _host_side(pairs: Pairs) -> Selection | None:
    """`None` unless one side is all host memory, and the other all GPU memory."""
    for host, other in ((pairs.source, pairs.target), (pairs.target, pairs.source)):
        if host.devices == _HOST and None not in other.devices:
            return host
    return None


def _cross_pcie(
    commands: Commands, pairs: Pairs, slices: Iterable[Slice], max_bytes: int, host_pieces: int
) -> None:
    """`slices` are at most `max_bytes` of `pairs`. The path is chosen by all of them."""
    is_upload = None in pairs.source.devices
    gpu_pieces = (pairs.target if is_upload else pairs.source).piece_count
    sizes, batch_copy = (pairs.nbytes, gpu_pieces, host_pieces), commands.state.has_batch_copy
    path_if = functools.partial(choose_pcie_path, *sizes, batch_copy=batch_copy)
    tiling, nbytes = pairs.tiling(), min(pairs.nbytes, max_bytes)
    if path_if(can_stage=True) == "staged" and commands.stage(slices, nbytes, tiling, is_upload):
        return
    if path_if(can_stage=False) == "dma":
        commands.dma(slices)
    else:
        _launch_over_pcie(commands, slices, tiling)


def _launch_over_pcie(commands: Commands, slices: Iterable[Slice], tiling: Tiling) -> None:
    """On WSL2, kernels see pinned memory at another address, and only copies take the CPU's."""
    if commands.state.has_host_pointers:
        commands.launch(slices, tiling)
    else:
        commands.dma(slices)
