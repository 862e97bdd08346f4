"""`Channel`, and the entry point `create_channel`."""

from __future__ import annotations

from functools import partial

from .._checks import check_choice
from .._errors import MemlaneError, translate_os_errors
from .._mapping import MemoryType
from .._memory import Memory, allocate
from .._share import Share
from .._system import atomics, fork
from .._system.aio import run_async
from .._system.latch import Latch
from .._system.waiting import Steps, run
from .admission import Admission
from .dispatcher import Balance, ChannelStats, Delivery, Dispatcher
from .header import encode_header
from .payload import Reply, Slot
from .pool import order_of, span_of
from .progress import Deadline, Wait
from .ring import MESSAGE, REQUEST


class Channel:
    """Sends messages whose payloads stay in its pool. It lasts until `release()`."""

    def __init__(self, pool: Memory, delivery: Delivery, balance: Balance) -> None:
        self._pool = pool
        self._dispatcher = Dispatcher(pool, delivery, balance)
        self._admission = Admission(self._dispatcher)
        self._dispatcher.start()

    def share(self, *, any_user: bool = False) -> Share:
        """Makes a key, with which a process on this machine can receive."""
        check_choice("any_user", any_user, (True, False))
        self._dispatcher.check_live()
        return self._pool._offer("read-write", any_user, None, None, self._admission.start)

    def pin(self) -> bool:
        """Pins a host pool, as `Memory.pin` does."""
        return self._pool.pin()

    def reserve(self, nbytes: int, *, timeout: float | None = None) -> Slot:
        """Returns a slot, once the pool has room for it and for those asked for earlier."""
        return run(self._dispatcher.pool.reserving(nbytes, timeout))

    async def reserve_async(self, nbytes: int, *, timeout: float | None = None) -> Slot:
        """`reserve`, for asyncio."""
        return await run_async(self._dispatcher.pool.reserving(nbytes, timeout))

    def send(
        self,
        slot: Slot | None,
        *,
        header: object = None,
        stream: object = None,
        timeout: float | None = None,
    ) -> None:
        """Returns once the message is queued. With `None`, it sends a header alone."""
        run(self._sending(slot, header, stream, timeout, None))

    async def send_async(
        self,
        slot: Slot | None,
        *,
        header: object = None,
        stream: object = None,
        timeout: float | None = None,
    ) -> None:
        """`send`, for asyncio."""
        await run_async(self._sending(slot, header, stream, timeout, None))

    def request(
        self,
        slot: Slot | None,
        *,
        header: object = None,
        stream: object = None,
        timeout: float | None = None,
    ) -> Reply:
        """Sends a message, and returns its receiver's reply. A timeout aborts the request."""
        return run(self._requesting(slot, header, stream, timeout))

    async def request_async(
        self,
        slot: Slot | None,
        *,
        header: object = None,
        stream: object = None,
        timeout: float | None = None,
    ) -> Reply:
        """`request`, for asyncio. Cancelling it aborts the request."""
        return await run_async(self._requesting(slot, header, stream, timeout))

    def stats(self) -> ChannelStats:
        with fork.lock:
            self._dispatcher.check_live()
            self._dispatcher.update()
            return self._dispatcher.stats()

    def release(self) -> None:
        """Invalidates it, its slots and its replies. Receivers still get what has been queued."""
        with fork.lock:
            if self._dispatcher.is_live:
                self._dispatcher.end()
            reply_pools = list(self._admission.reply_pools)
        for pool in reply_pools:
            pool.release()
        self._pool.release()

    def __enter__(self) -> Channel:
        return self

    def __exit__(self, *exception: object) -> None:
        self.release()

    def _requesting(
        self, slot: Slot | None, header: object, stream: object, timeout: float | None
    ) -> Steps[Reply]:
        if self._dispatcher.delivery == "all":
            message = (
                'A channel that delivers to "all" has no requests; use send, or delivery "one"'
            )
            raise MemlaneError("UNSUPPORTED", message)
        reply: Wait[Reply] = Wait()
        yield from self._sending(slot, header, stream, timeout, reply)
        return reply.result()

    def _sending(
        self,
        slot: Slot | None,
        header: object,
        stream: object,
        timeout: float | None,
        reply: Wait[Reply] | None,
    ) -> Steps[None]:
        dispatcher, deadline, data = self._dispatcher, Deadline(timeout), encode_header(header)
        dispatcher.check_live()
        if order := order_of(slot, dispatcher.pool, stream):
            yield from order.reaching(deadline)
        queued, message = Latch(), None
        try:
            with fork.lock:
                dispatcher.check_live()
                span = span_of(slot, dispatcher.pool)
                message = dispatcher.make_message(REQUEST if reply else MESSAGE, span, data)
                message.reply = reply
                dispatcher.submit(message, queued)
            problem = "The request has no reply" if reply else "The channel's queue is still full"
            yield from dispatcher.waiting(reply or queued, deadline, problem)
        except BaseException:
            if message:
                dispatcher.call_soon(partial(dispatcher.withdraw, message, bool(reply)))
            raise


def create_channel(
    nbytes: int,
    *,
    type: MemoryType | None = None,
    device: int | None = None,
    delivery: Delivery = "one",
    balance: Balance = "spread",
    label: str | None = None,
) -> Channel:
    """Creates a channel, with a pool of `nbytes` that is placed and labelled as by `allocate`.

    With "one", each message goes to one free receiver, and with "all" to every one.
    "spread" chooses the receiver with the shortest queue. "pack" fills one receiver's queue, up to
    its `prefetch`, before it wakes another.
    """
    check_choice("delivery", delivery, ("one", "all"))
    check_choice("balance", balance, ("spread", "pack"))
    atomics.require()
    pool = allocate(nbytes, type=type, device=device, label=label)
    with translate_os_errors():
        return Channel(pool, delivery, balance)
