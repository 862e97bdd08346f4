"""What only Python's channels have. tests/channels has what both languages do."""

import asyncio
import dataclasses
import os
import random
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import memlane
from cases import TestCase
from memlane._channels.allocator import Allocator
from memlane._keys.key_text import format_key, parse_key


class Channels(TestCase):
    def setUp(self):
        self.channel = memlane.create_channel(4096, type="host")
        self.addCleanup(self.channel.release)
        self.key = self.channel.share().key
        self.inbox = memlane.open_channel(self.key, reply_bytes=1024)
        self.addCleanup(self.inbox.release)

    def send(self, data):
        with self.channel.reserve(len(data)) as slot:
            slot.memoryview()[:] = data
            self.channel.send(slot)

    def free_bytes(self):
        return self.channel.stats().free_bytes

    def test_names_each_mistake(self):
        channel, inbox = self.channel, self.inbox
        ticket = parse_key(self.key, "channel")
        elsewhere = format_key(
            dataclasses.replace(ticket, machine=ticket.machine % 1000 + 1), "channel"
        )
        circular = []
        circular.append(circular)
        for mistake, code, text in [
            (lambda: memlane.create_channel(8, delivery="al"), "INVALID_PARAM", "delivery"),
            (lambda: memlane.create_channel(8, balance="pak"), "INVALID_PARAM", "balance"),
            (lambda: channel.reserve(-1), "INVALID_PARAM", "nbytes"),
            (lambda: channel.send(b"data"), "INVALID_PARAM", "or None"),
            (lambda: channel.send(inbox.reserve(1)), "INVALID_PARAM", "another pool"),
            (lambda: channel.send(None, header={1}), "INVALID_PARAM", "JSON"),
            (lambda: channel.send(None, header=float("nan")), "INVALID_PARAM", "JSON"),
            (lambda: channel.send(None, header=circular), "INVALID_PARAM", "Circular"),
            (lambda: channel.send(None, header="é" * 2048), "LIMIT", "4098"),
            (lambda: inbox.receive(-1), "INVALID_PARAM", "timeout"),
            (lambda: inbox.receive(0.01), "TIMED_OUT", "No message"),
            (lambda: memlane.open(self.key), "INVALID_KEY", "pass it to open_channel"),
            (lambda: memlane.open_channel(self.host().share().key), "INVALID_KEY", "to open()"),
            (lambda: memlane.open_channel(elsewhere), "UNSUPPORTED", "across a network"),
        ]:
            with self.subTest(text), self.raises(code, text):
                mistake()
        channel.send(None)
        with self.raises("INVALID_PARAM", "not a request"):
            inbox.receive().reply()

    def test_a_timeout_withdraws_a_reservation_and_aborts_a_request(self):
        with self.channel.reserve(4096) as slot:
            with self.raises("TIMED_OUT", "no room"):
                self.channel.reserve(1, timeout=0.01)
            with self.raises("TIMED_OUT", "no reply"):
                self.channel.request(slot, timeout=0.01)
        self.assertEqual(self.channel.stats(), (0, 0, 4096, 1))

    @mock.patch("memlane._channels.dispatcher._RECALL_DELAY", 60)
    def test_a_busy_receiver_is_offered_as_many_as_it_prefetches(self):
        with memlane.open_channel(self.key, prefetch=2):
            for number in range(3):
                self.channel.send(None, header=number)
            self.assertEqual(self.inbox.receive(15).header, 2)

    @mock.patch("memlane._channels.dispatcher._RECALL_DELAY", 60)
    def test_it_spreads_messages_or_packs_them(self):
        shares = {"spread": [[0, 2, 4], [1, 3, 5]], "pack": [[0, 1, 2], [3, 4, 5]]}
        for balance, expected in shares.items():
            with (
                self.subTest(balance),
                memlane.create_channel(64, type="host", balance=balance) as channel,
                memlane.open_channel(channel.share().key, prefetch=3) as first,
                memlane.open_channel(channel.share().key, prefetch=3) as second,
            ):
                for number in range(6):
                    channel.send(None, header=number)
                taken = [[inbox.receive(15).header for _ in range(3)] for inbox in (first, second)]
                self.assertCountEqual(taken, expected)

    @mock.patch("memlane._channels.dispatcher._RECALL_DELAY", 60)
    def test_it_packs_no_more_into_a_receiver_that_is_busy_with_all_that_it_was_given(self):
        with (
            memlane.create_channel(64, type="host", balance="pack") as channel,
            memlane.open_channel(channel.share().key, prefetch=3) as busy,
        ):
            channel.send(None)
            busy.receive(15)
            with memlane.open_channel(channel.share().key, prefetch=3) as free:
                channel.send(None, header="next")
                self.assertEqual(free.receive(15).header, "next")

    def test_a_receiver_that_polls_sees_the_end(self):
        self.channel.send(None, header="last")
        self.channel.release()
        self.assertEqual(self.inbox.receive(0).header, "last")
        self.assertIsNone(self.inbox.receive(0))

    def test_a_process_exits_quietly_with_messages_in_hand(self):
        self.run_script("""
            channel = memlane.create_channel(512)
            inbox = memlane.open_channel(channel.share().key)
            for _ in range(2):
                channel.send(channel.reserve(64))
            kept, released = inbox.receive(), inbox.receive()
            tensor = released.view().__dlpack__()
            released.release()
        """)

    @mock.patch("memlane._system.atomics._HAS_ORDERED_LOADS", False)
    def test_it_works_with_the_atomic_loads_of_arm64(self):
        self.inbox.release()
        with memlane.open_channel(self.key) as inbox:
            self.send(data := os.urandom(100))
            self.assertEqual(bytes(inbox.receive(15).memoryview()), data)
            self.assertEqual(self.free_bytes(), 4096)

    def test_a_sleeping_receiver_wakes_for_each_message(self):
        def send():
            for number in range(300):
                time.sleep(random.choice([0, 0.0002, 0.001]))
                self.channel.send(None, header=number)

        with ThreadPoolExecutor() as sender:
            sending = sender.submit(send)
            self.assertEqual([next(self.inbox).header for _ in range(300)], list(range(300)))
            sending.result()

    def test_threads_that_release_one_message_give_it_back_once(self):
        with ThreadPoolExecutor(4) as threads:
            for _ in range(200):
                self.send(os.urandom(4096))
                message = self.inbox.receive(15)
                list(threads.map(type(message).release, [message] * 4))
        self.assertEqual(self.channel.stats(), (0, 0, 4096, 1))

    def test_a_view_of_a_message_is_checked_against_the_message(self):
        self.send(data := os.urandom(100))
        with self.inbox.receive() as message:
            self.assertEqual(message.view("int16", [2, 3], offset=88).read(), data[88:])
            for mistake, code, text in [
                (lambda: message.view("int16", [2, 3], offset=90), "OUT_OF_RANGE", "in 100"),
                (lambda: message.view("int16", [2], strides=[50]), "OUT_OF_RANGE", "in 100"),
                (lambda: message.view("int64"), "OUT_OF_RANGE", "104 bytes"),
                (lambda: message.view("int16", 1, offset=1), "INVALID_PARAM", "aligned"),
                (lambda: message.view("int16", [2.0, 3]), "INVALID_PARAM", "shape"),
                (lambda: message.view("uint8", True), "INVALID_PARAM", "shape"),
            ]:
                with self.subTest(text), self.raises(code, text):
                    mistake()

    def test_a_signal_wakes_its_waiter(self):
        async def main():
            request = asyncio.ensure_future(self.channel.request_async(None))
            message = await self.inbox.receive_async()
            self.assertFalse(await message.signal.wait_async(0.01))
            waiting = asyncio.ensure_future(asyncio.to_thread(message.signal.wait))
            await asyncio.sleep(0.01)
            request.cancel()
            self.assertTrue(await waiting)

        asyncio.run(main())

    def test_a_cancelled_receive_loses_no_message(self):
        async def main():
            for number in range(100):
                receiving = asyncio.ensure_future(self.inbox.receive_async())
                await asyncio.sleep(0)
                self.channel.send(None, header=number)
                receiving.cancel()
                self.assertEqual((await self.inbox.receive_async(15)).header, number)

        asyncio.run(main())

    def test_whatever_shows_the_bytes_holds_them(self):
        for hold in [
            lambda message: message.memoryview(),
            lambda message: message.view("uint32").memoryview(),
            lambda message: message.view().__dlpack__(),
            lambda message: memlane.create_local_mem_list([message.view()]),
        ]:
            data = os.urandom(4096)
            self.send(data)
            with self.inbox.receive() as message:
                view, holder = message.view(), hold(message)
                self.assertEqual(view.read(), data)
            with self.raises("RELEASED", "message"):
                view.read()
            self.assertEqual(self.free_bytes(), 0)
            del holder
            self.eventually(lambda: self.free_bytes() == 4096)

    def test_dropping_a_message_releases_it_but_a_view_keeps_it(self):
        self.send(data := os.urandom(100))
        view = self.inbox.receive().view()
        self.assertEqual((view.read(), self.channel.stats().held), (data, 1))
        del view
        self.assertEqual(self.free_bytes(), 4096)

    def test_bytes_outlive_their_inbox_and_are_not_reused(self):
        self.send(data := os.urandom(4096))
        kept = self.inbox.receive().memoryview()
        self.inbox.release()
        self.eventually(lambda: self.channel.stats().receivers == 0)
        self.assertEqual((bytes(kept), self.free_bytes()), (data, 0))
        del kept
        self.channel.reserve(4096, timeout=15)

    def test_threads_share_both_ends_and_a_release_ends_their_loops(self):
        def serve():
            for message in self.inbox:
                with message, self.inbox.reserve(512) as out:
                    out.memoryview()[:] = message.memoryview()
                    message.reply(out)

        def ask(_):
            with self.channel.reserve(512) as slot:
                slot.view().write(data := os.urandom(512))
                return self.channel.request(slot, timeout=15).view().read() == data

        servers = [threading.Thread(target=serve) for _ in range(3)]
        for server in servers:
            server.start()
        with ThreadPoolExecutor(12) as clients:
            self.assertEqual(list(clients.map(ask, range(600))), [True] * 600)
        self.inbox.release()
        for server in servers:
            server.join(15)
            self.assertFalse(server.is_alive())

    def test_a_forked_child_neither_uses_nor_disturbs_it(self):
        output = self.run_script("""
            import os
            channel = memlane.create_channel(64, type="host")
            inbox = memlane.open_channel(channel.share().key)
            channel.send(channel.reserve(64))
            message = inbox.receive()
            if os.fork() == 0:
                try:
                    inbox.receive()
                except memlane.MemlaneError as error:
                    print(error.code, flush=True)
                del message
                inbox.release()
                channel.release()
                os._exit(0)
            os.wait()
            print(*channel.stats())
        """)
        self.assertEqual(output, "RELEASED\n0 1 0 1\n")

    def test_an_interrupted_wait_leaves_both_ends_working(self):
        output = self.run_script("""
            import signal
            signal.signal(signal.SIGALRM, signal.default_int_handler)
            channel = memlane.create_channel(64, type="host")
            inbox = memlane.open_channel(channel.share().key)
            for wait in (inbox.receive, lambda: channel.request(channel.reserve(64))):
                try:
                    signal.setitimer(signal.ITIMER_REAL, 0.2)
                    wait()
                except KeyboardInterrupt:
                    pass
            channel.send(channel.reserve(64), header="next")
            print(inbox.receive().header)
        """)
        self.assertEqual(output, "next\n")


class Blocks(TestCase):
    def test_they_never_overlap_and_fail_only_with_no_large_enough_range(self):
        draw, size = random.Random(1), 10_000
        allocator, live = Allocator(size, 64), []
        for _ in range(3000):
            if live and draw.random() < 0.45:
                allocator.free(*live.pop(draw.randrange(len(live))))
                continue
            edges = [0, *(edge for block in sorted(live) for edge in block), size]
            gaps, nbytes = list(zip(edges[::2], edges[1::2])), draw.randint(1, 2000)
            block = allocator.allocate(nbytes)
            self.assertEqual(bool(block), any(end - start >= nbytes for start, end in gaps))
            if block:
                self.assertTrue(block[0] % 64 == 0 and block[1] - block[0] >= nbytes)
                self.assertTrue(any(start <= block[0] and block[1] <= end for start, end in gaps))
                live.append(block)
        for block in live:
            allocator.free(*block)
        self.assertEqual(allocator.allocate(size), (0, size))
