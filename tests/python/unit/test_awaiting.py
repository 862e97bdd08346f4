"""The awaitable forms of the calls that wait."""

import asyncio
import functools
import gc
import os
import random
import signal
import subprocess
import sys
import threading
import weakref
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import memlane
import raw_cuda
from cases import TestCase
from memlane import _counter_watch, _memory
from memlane._system import futexes, poller

KINDS = ("host", "cuda")
OWNER = "import memlane; print(memlane.allocate(8, type='host').share().key, flush=True); input()"


def in_loop(test):
    return functools.wraps(test)(lambda self: asyncio.run(asyncio.wait_for(test(self), 30)))


async def start(*coroutines):
    """Returns their tasks, once each has reached its first pause."""
    tasks = [asyncio.ensure_future(each) for each in coroutines]
    await asyncio.sleep(0)
    assert not any(task.done() for task in tasks)
    return tasks


class Awaiting(TestCase):
    def tearDown(self):
        self.eventually(lambda: not _counter_watch._pages and not poller._poller()._heap)
        self.assertFalse(any(sleeper.words for sleeper in futexes._sleepers()))

    def allocate(self, kind, nbytes=4096):
        memory = memlane.allocate(nbytes, type=kind)
        self.addCleanup(memory.release)
        return memory

    def start_owner(self):
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
        owner = subprocess.Popen([sys.executable, "-c", OWNER], text=True, **pipes)
        self.addCleanup(lambda: (owner.kill(), owner.communicate()))
        return owner, owner.stdout.readline().strip()

    @in_loop
    async def test_each_wait_is_ended_by_the_same_loop(self):
        for kind in KINDS:
            memory, data = self.allocate(kind), os.urandom(64)
            memory.view("uint8", 64, offset=8).write(data)
            shared = memory.share()
            opened = await memlane.open_async(shared.key)
            self.assertEqual(opened.view("uint8", 64, offset=8).read(), data)
            counter, stored = opened.counter(0), memory.view("uint8", 8)
            for wait, end, result in [
                (counter.wait_async(2), lambda m=memory: m.counter(0).add(3), 3),
                (counter.wait_async(4), lambda s=stored: s.write(b"\xff" * 8), 2**64 - 1),
                (opened.wait_owner_gone_async(), shared.release, True),
                (shared.revoke_async(), opened.release, None),
            ]:
                [task] = await start(wait)
                end()
                self.assertEqual(await task, result)

    @in_loop
    async def test_errors_are_those_of_the_blocking_forms(self):
        memory = self.host()
        shared, stale = memory.share(), memory.share()
        opened = await memlane.open_async(shared.key)
        await stale.revoke_async()
        self.assertFalse(await opened.wait_owner_gone_async(0.002))
        for code, wait in [
            ("INVALID_KEY", memlane.open_async("nonsense")),
            ("STALE_KEY", memlane.open_async(stale.key)),
            ("INVALID_PARAM", memlane.open_async(shared.key, device=0)),
            ("NO_DEVICE", memlane.open_async(self.allocate("cuda").share().key, device=99)),
            ("INVALID_PARAM", opened.counter(0).wait_async(-1)),
            ("INVALID_PARAM", memory.wait_owner_gone_async()),
            ("TIMED_OUT", opened.counter(0).wait_async(1, 0.002)),
            ("TIMED_OUT", shared.revoke_async(0.002)),
        ]:
            with self.raises(code):
                await wait

    @in_loop
    async def test_a_release_ends_waits_and_unmaps_before_they_resume(self):
        for kind in KINDS:
            shared = self.allocate(kind).share()
            opened = await memlane.open_async(shared.key)
            tasks = await start(opened.counter(0).wait_async(1), opened.wait_owner_gone_async())
            opened.release()
            shared.revoke(15)
            for task in tasks:
                with self.raises("RELEASED"):
                    await task

    @in_loop
    async def test_an_owner_that_stops_and_then_dies(self):
        owner, key = self.start_owner()
        opened = await memlane.open_async(key)
        owner.send_signal(signal.SIGSTOP)
        os.waitpid(owner.pid, os.WUNTRACED)
        fds = len(os.listdir("/proc/self/fd"))
        with self.raises("TIMED_OUT"):
            await memlane.open_async(key, timeout=0.002)
        with self.assertRaises(asyncio.TimeoutError):
            await asyncio.wait_for(memlane.open_async(key), 0.002)
        self.assertEqual(len(os.listdir("/proc/self/fd")), fds)

        waits = (opened.counter(0).wait_async(1), memlane.open_async(key))
        counting, opening, gone = await start(*waits, opened.wait_owner_gone_async())
        owner.kill()
        self.assertTrue(await gone)
        for code, task in [("PEER_GONE", counting), ("STALE_KEY", opening)]:
            with self.raises(code):
                await task

    @in_loop
    async def test_cancelling_opens_during_a_slow_import(self):
        shared, imports, resume = self.allocate("cuda").share(), [], threading.Event()
        import_cuda = _memory.import_cuda

        def slow_import(*arguments):
            imports.append(True)
            resume.wait(15)
            return import_cuda(*arguments)

        with mock.patch.object(_memory, "import_cuda", slow_import):
            tasks = await start(*[memlane.open_async(shared.key) for _ in range(3)])
            while len(shared.importers) < 3 or not imports:
                await asyncio.sleep(0.002)
            async with await memlane.open_async(self.host(24).share().key) as host:
                self.assertEqual(host.nbytes, 24)
            with self.raises("RELEASED"):
                host.read()
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)
            resume.set()
            await shared.revoke_async(15)
        self.assertEqual(imports, [True])

    @in_loop
    async def test_a_release_waits_for_a_stream_that_the_loop_unblocks(self):
        raw_cuda.use_gpu()
        gate, memory = raw_cuda.Gate(), self.allocate("cuda")
        self.addCleanup(gate.open)
        self.assertTrue(memory.address)
        gate.block(raw_cuda.get("cuStreamCreate", 1))
        [task] = await start(memory.release_async())
        gate.open()
        await task

    @in_loop
    async def test_many_waits_share_threads_and_end_one_by_one(self):
        for kind, count in [("host", 1100), ("cuda", 100)]:
            memory, threads = self.allocate(kind, 64 * count), threading.active_count()
            counters = [memory.counter(64 * i) for i in range(count)]
            tasks = await start(*[each.wait_async(1) for each in counters])
            self.assertLessEqual(threading.active_count(), threads + 9)
            for i in [0, count - 1, *random.sample(range(1, count - 1), 10)]:
                counters[i].add(i + 1)
                self.assertEqual(await tasks[i], i + 1)
            self.assertEqual(sum(task.cancel() for task in tasks), count - 12)

    @in_loop
    async def test_an_add_wakes_with_no_poll_and_only_the_waits_that_it_ends(self):
        if not futexes._has_waitv():  # Then every other test here has used the polls.
            return
        resume_polls = threading.Event()
        poller.when(resume_polls.wait, tuple)
        for kind in KINDS:
            counter = self.allocate(kind).counter(0)
            last, first = await start(counter.wait_async(99), counter.wait_async(1))
            with mock.patch.object(counter, "read", wraps=counter.read) as read:
                counter.add()
                self.assertEqual(await first, 1)
            self.assertEqual(read.call_count, 1)
            last.cancel()
        resume_polls.set()

    def test_loops_in_several_threads_take_turns(self):
        counter = self.host().counter(0)

        async def take_turns(first):
            for turn in range(first, 90, 3):
                self.assertEqual(await counter.wait_async(turn, 15), turn)
                counter.add()

        with ThreadPoolExecutor(3) as pool:
            list(pool.map(asyncio.run, map(take_turns, range(3))))
        self.assertEqual(counter.read(), 90)

    def test_a_closed_loop_lets_go_of_its_waits(self):
        shared, loop = self.host().share(), asyncio.new_event_loop()
        opened, counter = memlane.open(shared.key), self.host().counter(0)
        waits = (opened.counter(0).wait_async(1), opened.wait_owner_gone_async())
        dropped = list(map(weakref.ref, loop.run_until_complete(start(*waits))))
        [kept] = loop.run_until_complete(start(counter.wait_async(1)))
        loop.set_exception_handler(lambda *report: None)
        loop.close()
        del opened, waits
        gc.collect()
        self.assertEqual([task() for task in dropped], [None, None])
        shared.revoke(15)
        counter.add()
        self.eventually(lambda: not _counter_watch._pages)
        self.assertFalse(kept.done())

    def test_import_fork_and_exit(self):
        output = self.run_script("""
            import os, sys, threading
            print("asyncio" in sys.modules)
            import asyncio

            async def add_and_wait(amount):
                memory = memlane.allocate(8, type="host")
                opened = await memlane.open_async(memory.share().key)
                asyncio.get_running_loop().call_later(0.002, memory.counter(0).add, amount)
                print(await opened.counter(0).wait_async(1), flush=True)

            pending = memlane.allocate(8, type="host").counter(0).wait_async(1)
            threading.Thread(target=asyncio.run, args=[pending], daemon=True).start()
            asyncio.run(add_and_wait(3))
            child = os.fork()
            if child:
                assert os.waitpid(child, 0)[1] == 0
            asyncio.run(asyncio.wait_for(add_and_wait(7 if child else 5), 15))
            if not child:
                os._exit(0)
        """)
        self.assertEqual(output.split(), ["False", "3", "5", "7"])
