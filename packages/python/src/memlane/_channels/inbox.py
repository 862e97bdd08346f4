"""`Inbox`, and the entry point `open_channel`."""

from __future__ import annotations

from contextlib import ExitStack, closing

from .._checks import check_choice, check_integer, check_timeout
from .._errors import MemlaneError, translate_os_errors
from .._keys.key_text import parse_key
from .._keys.messages import malformed_grant
from .._keys.ticket import differs, own_machine
from .._mapping import MemoryType
from .._memfd_name import check_label
from .._memory import allocate, opening
from .._system import atomics, fork, memfd
from .._system.aio import run_async
from .._system.cleanup import Cleanup
from .._system.waiting import LEAVE_LOOP, Steps, run
from .endpoint import RING_BYTES, Endpoint
from .inbox_state import InboxState
from .message import Message
from .payload import Slot
from .progress import Deadline
from .ring import Incoming


class Inbox:
    """Receives a channel's messages, in `for` or `async for`. It lasts until `release()`."""

    def __init__(self, state: InboxState) -> None:
        self._state = state

    def receive(self, timeout: float | None = None) -> Message | None:
        """Returns the next message, or `None` if the channel has been released and has no more."""
        if timeout is not None:
            check_timeout(timeout)
        record = self._state.take() or self._wait(timeout)
        return Message(self._state, record) if record else None

    async def receive_async(self, timeout: float | None = None) -> Message | None:
        """`receive`, for asyncio."""
        return await run_async(self._receiving(timeout))

    def reserve(self, nbytes: int, *, timeout: float | None = None) -> Slot:
        """Returns a slot for a reply, once the pool for replies has room for it."""
        return run(self._reserving(nbytes, timeout))

    async def reserve_async(self, nbytes: int, *, timeout: float | None = None) -> Slot:
        """`reserve`, for asyncio."""
        return await run_async(self._reserving(nbytes, timeout))

    def pin(self) -> bool:
        """Pins whichever of the two pools are on the host, as `Memory.pin` does."""
        state = self._state
        state.check_live()
        pools = [state.pool, *([state.reply_pool.memory] if state.reply_pool else [])]
        return all([pool.pin() for pool in pools if pool.type == "host"])  # noqa: C419

    def release(self) -> None:
        """Leaves the channel, and invalidates its messages. Their tensors keep their bytes."""
        state = self._state
        with fork.lock:
            if state.is_live:
                state.leave()
        if state.reply_pool:
            state.reply_pool.memory.release()
        state.pool.release()

    def __enter__(self) -> Inbox:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def __iter__(self) -> Inbox:
        self._state.check_live()
        return self

    def __next__(self) -> Message:
        state = self._state
        try:
            record = state.take() or self._wait(None)
        except MemlaneError:
            if not state.is_released:
                raise
            record = None
        if not record:
            raise StopIteration
        return Message(state, record)

    def __aiter__(self) -> Inbox:
        return iter(self)

    async def __anext__(self) -> Message:
        try:
            message = await self.receive_async()
        except MemlaneError:
            if not self._state.is_released:
                raise
            message = None
        if message is None:
            raise StopAsyncIteration
        return message

    def _wait(self, timeout: float | None) -> Incoming | None:
        state, deadline = self._state, Deadline(timeout)
        record = state.take_soon(deadline.limit) if deadline.limit else None
        return record or run(state.receiving(deadline))

    def _receiving(self, timeout: float | None) -> Steps[Message | None]:
        record = yield from self._state.receiving(Deadline(timeout))
        return Message(self._state, record) if record else None

    def _reserving(self, nbytes: int, timeout: float | None) -> Steps[Slot]:
        self._state.check_live()
        if not self._state.reply_pool:
            message = "This inbox has no pool for replies; pass reply_bytes to open_channel"
            raise MemlaneError("LIMIT", message)
        return self._state.reply_pool.reserving(nbytes, timeout)


def open_channel(
    key: str,
    *,
    reply_bytes: int = 0,
    reply_type: MemoryType | None = None,
    device: int | None = None,
    prefetch: int = 0,
    timeout: float | None = 10,
    label: str | None = None,
) -> Inbox:
    """Joins a channel on this machine as a receiver.

    `reply_bytes` is the size of its pool for replies, which by default has the type of the
    channel's pool. With 0, a reply is a header alone. `device` is as for `open`.
    `prefetch` is how many messages may queue for this receiver while it is busy.
    `label` names the pool for replies in `memlane ps`.
    """
    return run(_joining(key, reply_bytes, reply_type, device, prefetch, timeout, label))


async def open_channel_async(
    key: str,
    *,
    reply_bytes: int = 0,
    reply_type: MemoryType | None = None,
    device: int | None = None,
    prefetch: int = 0,
    timeout: float | None = 10,
    label: str | None = None,
) -> Inbox:
    """`open_channel`, for asyncio."""
    return await run_async(_joining(key, reply_bytes, reply_type, device, prefetch, timeout, label))


def _joining(
    key: str,
    reply_bytes: int,
    reply_type: MemoryType | None,
    device: int | None,
    prefetch: int,
    timeout: float | None,
    label: str | None,
) -> Steps[Inbox]:
    ticket = parse_key(key, "channel")
    reply_bytes = check_integer("reply_bytes", reply_bytes)
    prefetch = min(check_integer("prefetch", prefetch), 2**31 - 1)
    check_choice("reply_type", reply_type, ("host", "cuda", None))
    check_label(label)
    if differs(ticket.machine, own_machine()):
        raise MemlaneError(
            "UNSUPPORTED",
            "A channel does not work across a network, and this one's owner is not on this "
            "machine; run the receiver beside it",
        )
    atomics.require()
    with translate_os_errors(), ExitStack() as on_failure, closing(Cleanup()) as received:
        pool = on_failure.enter_context((yield from opening(ticket, device, timeout, False)))
        replies, reply_key = None, ""
        if reply_bytes:
            yield LEAVE_LOOP
            kind = reply_type or pool.type
            replies = allocate(
                reply_bytes, type=kind, device=pool.device if kind == "cuda" else None, label=label
            )
            on_failure.enter_context(replies)
        state = InboxState(pool, replies)
        if replies:
            # Only the channel's owner learns this key, and it may be another user.
            shared = replies.share(any_user=True, on_close=lambda _: state.call_soon(state.reclaim))
            reply_key = shared.key
        lease = pool._ref.mapping.lease
        assert lease
        fds = yield from lease.join(reply_key, received)
        if len(fds) != 1 or not memfd.is_safe_to_map(fds[0], RING_BYTES):
            raise malformed_grant("has no valid fd for the rings")
        endpoint = Endpoint("inbox", lease, fds[0])
        endpoint.set_prefetch(prefetch)
        state.endpoints = [endpoint]
        state.start()
        on_failure.pop_all()
    return Inbox(state)
