"""What an End runs in Python: the operations of node-end.js."""

import asyncio
import concurrent.futures
import hashlib
import itertools
import os
import random
import threading
import traceback
from contextlib import asynccontextmanager

import memlane

uses_asyncio = False
things, tickets = [], []
is_busy = False
loop = asyncio.new_event_loop()
loop.set_default_executor(concurrent.futures.ThreadPoolExecutor(32))
threading.Thread(target=loop.run_forever, daemon=True).start()


def keep(thing):
    things.append(thing)
    return len(things) - 1


def call(target, name, *args, **options):
    """Awaits a method's `_async` form, or runs the blocking one on a thread."""
    if uses_asyncio:
        return getattr(target, f"{name}_async")(*args, **options)
    return asyncio.to_thread(getattr(target, name), *args, **options)


@asynccontextmanager
async def slot_of(end, data):
    if data is None:
        yield None
        return
    with await call(end, "reserve", len(data)) as slot:
        slot.view().write(data)
        yield slot


def digest(data):
    return hashlib.md5(data).hexdigest()


def check_digest(payload):
    assert digest(payload.view().read()) == payload.header["digest"], "the bytes are wrong"


def some_bytes():
    return os.urandom(random.randrange(3) and random.randrange(20_000))


class Operations:
    async def create(self, nbytes, options=None):
        channel = memlane.create_channel(nbytes, **{"type": "host", **(options or {})})
        return {"channel": keep(channel), "key": channel.share().key}

    async def open(self, key, options=None):
        names = {"replyBytes": "reply_bytes", "replyType": "reply_type"}
        options = {names.get(name, name): value for name, value in (options or {}).items()}
        return keep(await call(memlane, "open_channel", key, **options))

    async def stats(self, channel):
        stats = things[channel].stats()
        return {**stats._asdict(), "freeBytes": stats.free_bytes}

    async def release(self, thing):
        things[thing].release()

    async def read(self, payload):
        return things[payload].view().read()

    async def aborted(self, message):
        return things[message].signal.aborted

    async def releaseAll(self):
        while things:
            things.pop().release()

    async def reserve(self, end, nbytes):
        return keep(await call(things[end], "reserve", nbytes))

    async def send(self, channel, data=None, header=None):
        async with slot_of(things[channel], data) as slot:
            await call(things[channel], "send", slot, header=header)

    async def sendNumbers(self, channel, count):
        for header in range(count):
            await call(things[channel], "send", None, header=header)

    async def request(self, channel, data=None, header=None):
        async with slot_of(things[channel], data) as slot:
            reply = await call(things[channel], "request", slot, header=header)
        return {"reply": keep(reply), "header": reply.header, "bytes": reply.view().read()}

    async def receive(self, inbox):
        message = await call(things[inbox], "receive")
        return message and {
            "message": keep(message),
            "header": message.header,
            "isRequest": message.is_request,
            "bytes": message.view().read(),
        }

    async def drain(self, inbox):
        if uses_asyncio:
            return [message.header async for message in things[inbox]]
        return await asyncio.to_thread(lambda: [message.header for message in things[inbox]])

    async def reply(self, inbox, message, data=None, header=None):
        async with slot_of(things[inbox], data) as slot:
            await call(things[message], "reply", slot, header=header)

    async def work(self, key, log):
        options = {"reply_bytes": 1 << 16, "prefetch": random.randrange(3)}
        with (
            await call(memlane, "open_channel", key, **options) as inbox,
            open(log, "ab", 0) as file,
        ):
            while message := await call(inbox, "receive"):
                with message:
                    number = message.header["id"]
                    file.write(b"%d\n" % number)
                    await asyncio.sleep(0 if random.randrange(4) else 0.001)
                    check_digest(message)
                    if message.is_request:
                        data = some_bytes()
                        async with slot_of(inbox, data) as slot:
                            header = {"id": number, "digest": digest(data)}
                            await call(message, "reply", slot, header=header)

    async def traffic(self, channel):
        global is_busy
        ids, numbers = {"sent": [], "answered": [], "failed": []}, itertools.count(1)

        async def exchange(number, data):
            header = {"id": number, "digest": digest(data)}
            async with slot_of(things[channel], data) as slot:
                reply = await call(
                    things[channel], "send" if number % 2 else "request", slot, header=header
                )
            if not reply:
                return "sent"
            with reply:
                assert reply.header["id"] == number, "the reply is another request's"
                check_digest(reply)
            return "answered"

        async def repeat():
            while is_busy:
                number = next(numbers)
                try:
                    ids[await exchange(number, some_bytes())].append(number)
                except memlane.MemlaneError as error:
                    if error.code != "PEER_GONE":
                        raise
                    ids["failed"].append(number)

        is_busy = True
        await asyncio.gather(repeat(), repeat(), repeat())
        return ids

    async def calm(self):
        global is_busy
        is_busy = False


async def settle(operation):
    try:
        return {"value": await operation}
    except Exception as error:
        code = getattr(error, "code", None)
        return {
            "error": {"name": type(error).__name__, "code": code, "message": traceback.format_exc()}
        }


def start(name, *args):
    args = [
        bytes.fromhex(arg["hex"]) if isinstance(arg, dict) and "hex" in arg else arg for arg in args
    ]
    tickets.append(
        asyncio.run_coroutine_threadsafe(settle(getattr(Operations(), name)(*args)), loop)
    )
    # The operation has now run up to its first wait.
    asyncio.run_coroutine_threadsafe(asyncio.sleep(0), loop).result()
    return len(tickets) - 1


def outcome(ticket, milliseconds):
    done, _ = concurrent.futures.wait([tickets[ticket]], milliseconds / 1000)
    return done.pop().result() if done else None


def cancel(ticket):
    tickets[ticket].cancel()


def invoke(name, args):
    return globals()[name](*args)
