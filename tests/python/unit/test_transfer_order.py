"""When a transfer runs, what it holds meanwhile, and how its end is reported."""

import asyncio
import gc
import random
import threading
import weakref
from contextlib import contextmanager
from ctypes import byref, c_size_t, c_uint64, c_void_p
from itertools import product

import memlane
import raw_cuda
from cases import TestCase
from memlane._cuda.unmapping import finish_all
from memlane._transfers.transfer import pending
from raw_cuda import cuda
from transfer_model import Arena, move

PLACES = ["cuda", "host", "pageable"]


class Order(TestCase):
    def setUp(self):
        raw_cuda.use_gpu()
        self.stream = raw_cuda.get("cuStreamCreate", 1)
        self.addCleanup(cuda, "cuStreamDestroy_v2", c_void_p(self.stream))
        # The first use of a GPU loads kernels, which would wait for a blocked stream.
        memlane.create_local_mem_list([memlane.allocate(8, type="cuda")])

    @contextmanager
    def blocked(self, stream=None):
        # An unmapping that met the blocked stream would hold up the calls before the gate opens.
        self.eventually(lambda: not pending().transfers)
        gc.collect()
        finish_all()
        gate = raw_cuda.Gate()
        gate.block(self.stream if stream is None else stream)
        try:
            yield gate
        finally:
            gate.open()

    def sides(self, source="cuda", target="cuda"):
        """Two strided tensors, and a check that the first has been copied to the second."""
        here, there = (Arena(at, 4096).tensor([32, 64], [128, 1], 0) for at in (source, target))

        def assert_copied():
            move(here.runs(), there.runs())
            self.assertTrue(there.arena.is_as_expected())

        return here, there, assert_copied

    def test_is_queued_behind_the_stream_without_blocking(self):
        for places in product(PLACES, PLACES):
            here, there, assert_copied = self.sides(*places)
            with self.subTest(places):
                with self.blocked():
                    transfer = memlane.copy(here.side, there.side, stream=self.stream)
                    with self.raises("TIMED_OUT", "still goes on"):
                        transfer.wait(0.02)
                    self.assertFalse(transfer.done)
                    self.assertTrue(places[1] == "cuda" or there.arena.is_as_expected())
                transfer.wait()
                self.assertTrue(transfer.done)
                assert_copied()

    def test_lies_between_the_streams_earlier_and_later_work(self):
        # A batch of DMAs refuses the default stream, so memlane moves it to a stream of its own.
        for stream, kernels in product([self.stream, 1], [True, False]):
            gpu, host = memlane.allocate(4096, type="cuda"), self.host(2048)
            host.pin()
            earlier, later = random.sample(range(1, 256), 2)
            rest = (c_size_t(4096), c_void_p(stream))
            source = gpu.view("uint8", (32, 64), strides=(128, 1))
            with self.subTest(stream=stream, kernels=kernels):
                with self.blocked(stream):
                    cuda("cuMemsetD8Async", c_uint64(gpu.address), earlier, *rest)
                    transfer = memlane.copy(source, host, stream=stream, kernels=kernels)
                    cuda("cuMemsetD8Async", c_uint64(gpu.address), later, *rest)
                transfer.wait()
                cuda("cuStreamSynchronize", c_void_p(stream))
                self.assertEqual(host.read(), bytes([earlier]) * 2048)

    def test_host_transfers_keep_their_order(self):
        data = random.randbytes(8 << 20)
        first, second = bytearray(len(data)), bytearray(8)
        memlane.copy(data, first)
        memlane.copy(memoryview(first)[-8:], second).wait()
        self.assertEqual(second, data[-8:])

    def test_a_blocked_stream_holds_up_no_other(self):
        other = raw_cuda.get("cuStreamCreate", 1)
        self.addCleanup(cuda, "cuStreamDestroy_v2", c_void_p(other))
        with self.blocked():
            waiting = memlane.copy(b"late", bytearray(4), stream=self.stream)
            memlane.copy(b"soon", target := bytearray(4), stream=other).wait(15)
            self.assertEqual((target, waiting.done), (b"soon", False))
        waiting.wait()

    def test_notifies_after_the_bytes_with_nobody_waiting(self):
        for target, kind in product(PLACES, ["host", "cuda"]):
            here, there, assert_copied = self.sides("cuda", target)
            with self.subTest((target, kind)), memlane.allocate(8, type=kind) as signal:
                counter = signal.counter(0)
                with self.blocked():
                    memlane.copy(here.side, there.side, stream=self.stream, notify=counter)
                    with self.raises("TIMED_OUT"):
                        counter.wait(1, timeout=0.02)
                self.assertEqual(counter.wait(1, timeout=15), 1)
                assert_copied()

    def test_holds_its_tensors_and_its_indices_until_it_ends(self):
        data = random.randbytes(64)
        address, target = raw_cuda.allocate(data), memlane.allocate(32, type="cuda")
        key = target.share().key
        tensor, opened = raw_cuda.Array(address, (4, 16)), memlane.open(key)
        alive, indices = weakref.ref(tensor), [3, 1]
        local = memlane.create_local_mem_list(memlane.blocks(tensor))
        remote = memlane.create_remote_mem_list(memlane.blocks(opened.view("uint8", (2, 16))))
        with self.blocked():
            memlane.put(local, remote, local_indices=indices, stream=self.stream)
            indices.reverse()
            for holder in (local, remote, opened):
                holder.release()
            del tensor
            gc.collect()
            self.assertIsNotNone(alive())
        self.eventually(lambda: alive() is None)
        self.assertEqual(target.read(), data[48:] + data[16:32])
        cuda("cuMemFree_v2", c_uint64(address))

    def test_lets_other_threads_run_while_it_waits(self):
        here, there, assert_copied = self.sides()
        with self.blocked() as gate:
            transfer = memlane.copy(here.side, there.side, stream=self.stream)
            threading.Timer(0.05, gate.open).start()
            transfer.wait(15)
        assert_copied()

    def test_is_awaited_with_no_thread_of_its_own(self):
        cases = [self.sides("cuda", place) for place in PLACES * 20]

        async def main(gate):
            transfers = [memlane.copy(a.side, b.side, stream=self.stream) for a, b, _ in cases]
            waits = asyncio.gather(*transfers)
            with self.raises("TIMED_OUT"):
                await transfers[0].wait_async(0.05)
            self.assertLess(threading.active_count(), 10)
            gate.open()
            await waits

        with self.blocked() as gate:
            asyncio.run(main(gate))
        for *_, assert_copied in cases:
            assert_copied()

    def test_refuses_a_capturing_stream_and_leaves_the_capture_whole(self):
        here, there, _ = self.sides()
        graph = c_void_p()
        cuda("cuStreamBeginCapture_v2", c_void_p(self.stream), 0)
        with self.raises("UNSUPPORTED", "capture"):
            memlane.copy(here.side, there.side, stream=self.stream)
        cuda("cuStreamEndCapture", c_void_p(self.stream), byref(graph))
        cuda("cuGraphDestroy", graph)
        self.assertTrue(there.arena.is_as_expected())

    def test_ends_before_the_process_exits(self):
        data, target = random.randbytes(16), self.host(32 << 20)
        self.run_script(f"""
            opened = memlane.open({target.share().key!r})
            memlane.copy({data!r} * (2 << 20), opened)""")
        self.assertTrue(target.read() == data * (2 << 20))

    def test_a_forked_child_cannot_use_its_parents_transfers(self):
        output = self.run_script("""
            import os
            local = memlane.create_local_mem_list([b"abc"])
            remote = memlane.create_remote_mem_list([bytearray(3)])
            transfer = memlane.put(local, remote)
            if os.fork():
                os.wait()
            else:
                for call in (transfer.wait, lambda: memlane.put(local, remote)):
                    try:
                        call()
                    except memlane.MemlaneError as error:
                        print(error.code)
                memlane.copy(b"x" * (1 << 20), target := bytearray(1 << 20)).wait()
                print(target.count(b"x"))""")
        self.assertEqual(output.split(), ["RELEASED", "RELEASED", str(1 << 20)])
