"""Starts a transfer: on a stream if a GPU can do it all, and otherwise on the host."""

from __future__ import annotations

from array import array
from collections.abc import Callable
from contextlib import suppress
from functools import partial

from .._checks import check_choice, invalid
from .._counter import Counter
from .._cuda import devices
from .._cuda.gpu import gpu_of
from .._cuda.mapping import CudaMapping
from .._cuda.streams import Stream, current_stream, device_of, parse_stream, torch_uses_cuda
from .._errors import MemlaneError
from .._mapping import Mapping
from .._system import atomics
from . import gpu_copy, host_pins, inline, on_thread
from .commands import Commands
from .gpu_state import GpuState, state_of
from .host_copy import copy_on_host
from .on_stream import StreamTransfer
from .on_thread import ThreadTransfer
from .pairs import Elements, Pairs, Selection, check_target
from .transfer import Transfer

# A host copy up to both limits takes less time than handing it to another thread.
_MAX_INLINE_BYTES = 128 << 10
_MAX_INLINE_PIECES = 64

# Queues a transfer's copies. It refers to the tensors, and so keeps them alive.
Work = Callable[[Commands], None]


class _Notify:
    """A checked counter. It holds its memory, even if that is released meanwhile."""

    def __init__(self, counter: object, kernels: bool) -> None:
        if not isinstance(counter, Counter):
            raise invalid("notify", "a Counter", counter)
        self.mapping: Mapping = counter._ref.mapping
        self.mapping.check_writable()
        atomics.require()
        self.address = self.mapping.address + counter._offset
        # The GPU whose kernel adds to it, and the host word that an add wakes.
        self.adder, self.futex = None, self.address
        if isinstance(self.mapping, CudaMapping):
            if not kernels:
                raise MemlaneError(
                    "INVALID_PARAM",
                    "Adding to a counter in CUDA memory takes a kernel, but kernels is False; "
                    "notify a counter in host memory",
                )
            self.adder, self.futex = self.mapping.adder(), self.mapping.doorbell.address

    def add(self) -> None:
        if self.adder:
            self.adder.add(self.address, 1)
        atomics.add(self.futex, 1)


def prepare(elements: Elements) -> None:
    """Does for a new list what would make a transfer wait. A transfer reports any failure."""
    stacks = [stack for stack in elements.stacks if stack]
    ordinals = {device for stack in stacks for device in stack.devices if device is not None}
    with suppress(MemlaneError):
        for state in map(state_of, ordinals):
            state.kernels()
            if (stack := elements.only_stack) and stack.nbytes and len(stack.devices) == 1:
                elements.resident = inline.Resident(state, stack)
        if gpu_of.cache_info().currsize or torch_uses_cuda():
            host_pins.pin(stacks)


def start(
    pairs: Pairs, local: Selection, counter: object, stream: object, kernels: bool
) -> Transfer:
    """The GPU of the `local` side does the work, unless `stream` is on the other side's."""
    check_choice("kernels", kernels, (True, False))
    notify = None if counter is None else _Notify(counter, kernels)
    given = None if stream is None else parse_stream(stream)
    ordinal = _executing_gpu(pairs, local, given)
    if ordinal is None:
        return _start_on_host(pairs, notify, given)

    state = state_of(ordinal)
    handle = given.handle if given else current_stream(ordinal)
    if None in pairs.devices and not host_pins.are_pinned(pairs.stacks()):
        work = partial(gpu_copy.copy_pageable, state, pairs, kernels)
        return ThreadTransfer(_then_notify(work, notify), _queue(state, handle))
    return _queue_and_notify(state, handle, partial(gpu_copy.enqueue, pairs, kernels), notify)


def start_inline(
    source: inline.Resident,
    target: inline.Resident,
    i: array[int],
    j: array[int],
    counter: object,
    stream: object,
) -> Transfer | None:
    """A faster `start`. It returns `None` for any transfer but the usual one."""
    state, given = source.state, None if stream is None else parse_stream(stream)
    ordinal = state.gpu.ordinal
    if not inline.can_launch(source, target, len(i)) or (
        given and given.device not in (None, ordinal)
    ):
        return None
    if not target.stack.is_valid_target:
        check_target(target.stack)
    notify = None if counter is None else _Notify(counter, True)
    handle = given.handle if given else current_stream(ordinal)
    return _queue_and_notify(state, handle, partial(inline.launch, source, target, i, j), notify)


def _executing_gpu(pairs: Pairs, local: Selection, stream: Stream | None) -> int | None:
    ordinals = [device for device in pairs.devices if device is not None]
    if not ordinals:
        return None
    ordinal = ordinals[0]
    if len(ordinals) > 1:
        ordinal = min(ordinals, key=lambda each: (each not in local.devices, each))
        if stream and (stream.device is not None or not stream.is_default):
            ordinal = device_of(stream)
    elif stream and stream.device is not None:
        ordinal = stream.device
    if ordinal not in ordinals:
        message = f"stream is on GPU {ordinal}, and the tensors are not; use a stream of theirs"
        raise MemlaneError("INVALID_PARAM", message)
    for other in ordinals:
        if other != ordinal and not devices.can_access_peer(ordinal, other):
            message = f"GPU {ordinal} has no peer access to GPU {other}; copy through host memory"
            raise MemlaneError("UNREACHABLE", message)
    return ordinal


def _start_on_host(pairs: Pairs, notify: _Notify | None, stream: Stream | None) -> Transfer:
    work = _then_notify(lambda: copy_on_host(pairs, pairs.slices()), notify)
    if stream:
        return ThreadTransfer(work, _queue(state_of(device_of(stream)), stream.handle))
    is_small = pairs.nbytes <= _MAX_INLINE_BYTES and pairs.piece_count <= _MAX_INLINE_PIECES
    if is_small and not (notify and notify.adder) and on_thread.is_idle():
        work()
        return Transfer()
    return ThreadTransfer(work, None)


def _then_notify(work: Callable[[], None], notify: _Notify | None) -> Callable[[], None]:
    def both() -> None:
        work()
        if notify:
            notify.add()

    return both


def _queue_and_notify(state: GpuState, stream: int, work: Work, notify: _Notify | None) -> Transfer:
    if notify and notify.adder and notify.adder is not state.gpu:
        return ThreadTransfer(notify.add, _queue(state, stream, work))
    return _queue(state, stream, work, notify)


def _queue(
    state: GpuState, stream: int, work: Work | None = None, notify: _Notify | None = None
) -> StreamTransfer:
    """With no `work`, the transfer only marks what is on the stream now."""
    commands = Commands(state, stream)
    state.context.check_not_capturing(stream, commands.driver)
    commands.held += (work, notify)

    def enqueue() -> None:
        if work:
            work(commands)
        if notify and notify.adder:
            commands.increment(notify.address)

    transfer = StreamTransfer(commands)
    transfer.run(enqueue, atomics.adding(notify.futex, 1) if notify else None)
    return transfer
