"""The owner's side of a receiver's handshake."""

from __future__ import annotations

import select
from contextlib import closing
from weakref import WeakSet

from .._errors import MemlaneError, translate_os_errors
from .._keys import messages
from .._keys.connection import MAX_POLL_SECONDS, Duplicate, send
from .._keys.messages import Kind
from .._mapping import MappingRef
from .._memory import open as open_key
from .._system import fork, memfd
from .._system.cleanup import Cleanup
from .._system.threads import Worker
from .dispatcher import Dispatcher
from .endpoint import RING_BYTES, Endpoint
from .receiver import Receiver

_JOIN = messages.encode(Kind.JOIN)


class Admission:
    def __init__(self, dispatcher: Dispatcher) -> None:
        self._dispatcher = dispatcher
        # Each lasts while its receiver is connected, or a reply from it is held.
        self.reply_pools: WeakSet[MappingRef] = WeakSet()

    def start(self, connection: Duplicate) -> None:
        """Each handshake has a short-lived thread, so that a stopped receiver delays no other."""

        def run() -> None:
            worker.stop()
            is_admitted = False
            try:
                with translate_os_errors():
                    is_admitted = self._admit(connection)
            except MemlaneError as error:
                refusal = f"{error.code} {error.message}".encode()
                send(connection.socket, messages.encode(Kind.REJECT, refusal))
            finally:
                if not is_admitted:
                    connection.close()

        worker = Worker("memlane-join", run)
        worker.start()

    def _admit(self, connection: Duplicate) -> bool:
        dispatcher = self._dispatcher
        while not connection.poll(select.POLLIN, MAX_POLL_SECONDS):
            pass
        with closing(Cleanup()) as temporary:
            request, _ = connection.receive(temporary)
            if not request.startswith(_JOIN):
                return False
            pool, reply_bytes = dispatcher.pool.memory._ref, 0
            if key := request[len(_JOIN) :].decode(errors="replace"):
                replies = open_key(key)
                pool, reply_bytes = replies._ref, replies.nbytes
            fd = memfd.create(temporary, RING_BYTES)
            endpoint = Endpoint("channel", connection, fd)
            with fork.lock:
                dispatcher.check_live()
                if not send(connection.socket, messages.encode(Kind.ACCEPT), [fd]):
                    return False
                if reply_bytes:
                    self.reply_pools.add(pool)
                dispatcher.add(Receiver(dispatcher, connection, endpoint, pool, reply_bytes))
        return True
