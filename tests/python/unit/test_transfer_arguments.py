"""What transfers accept, and how they refuse the rest before any byte moves."""

import copy
import pickle
import random
from array import array

import memlane
import raw_cuda
from cases import TestCase, calls_made_by


class Arguments(TestCase):
    def setUp(self):
        self.source, self.target = self.host(64), self.host(64)
        self.data, self.before = random.randbytes(64), random.randbytes(64)
        self.source.write(self.data)
        self.target.write(self.before)
        self.local = memlane.create_local_mem_list(self.blocks(self.source))
        self.remote = memlane.create_remote_mem_list(self.blocks(self.target))

    def blocks(self, memory, count=8):
        return memlane.blocks(memory.view("uint8", (count, 64 // count)))

    def put(self, **options):
        return memlane.put(self.local, self.remote, **options)

    def assert_untouched(self):
        self.assertEqual(self.target.read(), self.before)

    def test_indices_are_any_integer_sequence_or_host_array(self):
        view = self.host().view("int32", (2,))
        view.write(array("i", [6, 3]))
        arrays = [array(code, [6, 3]) for code in "bHiq"]
        for indices in ([6, 3], (6, 3), range(6, 0, -3), view, *arrays, *map(memoryview, arrays)):
            with self.subTest(indices):
                self.target.write(self.before)
                self.put(local_indices=indices).wait()
                expected = self.data[48:56] + self.data[24:32] + self.before[16:]
                self.assertEqual(self.target.read(), expected)

    def test_no_indices_move_nothing_and_still_notify(self):
        counter = self.host().counter(0)
        self.put(local_indices=[], remote_indices=(), notify=counter).wait()
        self.assertEqual(counter.read(), 1)
        self.assert_untouched()

    def test_bad_indices(self):
        raw_cuda.use_gpu()
        on_gpu = memlane.allocate(8, type="cuda").view("int32")
        for code, text, indices in [
            ("OUT_OF_RANGE", "local_indices[1] is 8, but the local list has 8", [0, 8]),
            ("OUT_OF_RANGE", "local_indices[0] is 4294967296", array("q", [1 << 32])),
            ("INVALID_PARAM", "local_indices[1]", [0, -1]),
            ("INVALID_PARAM", "local_indices[1]", memoryview(array("i", [0, -1]))),
            ("INVALID_PARAM", "local_indices[0]", [1.0]),
            ("INVALID_PARAM", "local_indices[0]", memoryview(array("d", [1]))),
            ("INVALID_PARAM", "local_indices[0]", [True, False]),
            ("INVALID_PARAM", "local_indices[0]", "01"),
            ("INVALID_PARAM", "a sequence of integers", {0, 1}),
            ("INVALID_PARAM", "a sequence of integers", 3),
            ("INVALID_PARAM", "one axis", self.host().view("int32", (2, 2))),
            ("INVALID_PARAM", "is in GPU memory", on_gpu),
            ("LIMIT", "at most 16777216 pairs", range(1 << 70)),
        ]:
            with self.subTest(text), self.raises(code, text):
                self.put(local_indices=indices)
        with self.raises("INVALID_PARAM", "local_indices has 2 indices and remote_indices 1"):
            self.put(local_indices=[0, 1], remote_indices=[0])
        with self.raises("OUT_OF_RANGE", "9 pairs were asked for, but the remote list has 8"):
            self.put(local_indices=[0] * 9)
        self.assert_untouched()

    def test_bad_lists(self):
        with self.raises("INVALID_PARAM", "take the local list first"):
            memlane.get(self.remote, self.local)
        with self.raises("INVALID_PARAM", "a MemList"):
            memlane.put(self.source, self.remote)
        halves = memlane.create_remote_mem_list(self.blocks(self.target, 2))
        with self.raises("INVALID_PARAM", "has 8 elements and the remote list 2"):
            memlane.put(self.local, halves)
        with self.raises("INVALID_PARAM", "has 8 bytes and element 1 of the remote list has 32"):
            memlane.put(self.local, halves, remote_indices=[1])
        with self.raises("INVALID_PARAM", "only a remote list may have gaps"):
            memlane.create_local_mem_list([None])
        with self.raises("INVALID_PARAM", "items[1]"):
            memlane.create_local_mem_list([self.source, "text"])
        many = memlane.blocks(self.source.view("uint8", (1 << 25, 1), strides=(0, 1)))
        with self.raises("LIMIT", "at most 16777216 elements"):
            memlane.create_local_mem_list(many)
        for clone in (pickle.dumps, copy.copy):
            with self.raises("UNSUPPORTED", "send a key"):
                clone(self.local)
        self.remote.release()
        with self.raises("RELEASED"):
            self.put()
        self.assert_untouched()

    def test_a_gap_must_be_left_out(self):
        with memlane.create_remote_mem_list([None, self.target.view("uint8", (8,))]) as remote:
            with self.raises("INVALID_PARAM", "Element 0 of the remote list is a gap"):
                memlane.put(self.local, remote, local_indices=[0, 1])
            self.assert_untouched()
            memlane.put(self.local, remote, remote_indices=[1]).wait()
        self.assertEqual(self.target.read(), self.data[:8] + self.before[8:])

    def test_bad_blocks(self):
        with self.raises("INVALID_PARAM", "less than 1, the number of axes"):
            memlane.blocks(self.source, axis=1)
        with self.raises("INVALID_PARAM", "at least one"):
            memlane.stack_blocks([])
        with self.raises("INVALID_PARAM", "blocks[0] has 8 blocks and blocks[1] has 2"):
            memlane.stack_blocks([self.blocks(self.source), self.blocks(self.source, 2)])
        with self.raises("LIMIT", "65536 tensors"):
            memlane.stack_blocks([self.blocks(self.source)] * 65537)

    def test_bad_sides(self):
        with self.raises("INVALID_PARAM", "The source has 3 bytes and the target 64"):
            memlane.copy(b"abc", self.target)
        with self.raises("INVALID_PARAM", "source"):
            memlane.copy("text", self.target)
        with self.raises("ACCESS_DENIED"):
            memlane.copy(self.source, bytes(64))
        with memlane.open(self.target.share(access="read").key) as read_only:
            with self.raises("ACCESS_DENIED"):
                memlane.copy(self.source, read_only)
            with self.raises("ACCESS_DENIED"):
                self.put(notify=read_only.counter(0))
        with self.raises("RELEASED"):
            memlane.copy(read_only, self.target)
        with self.raises("INVALID_PARAM", "The target overlaps itself"):
            memlane.copy(self.source, self.target.view("uint8", (2, 32), strides=(16, 1)))
        first, second = (self.target.view("uint8", (32,), offset=at) for at in (0, 31))
        with self.raises("INVALID_PARAM", "The source and the target overlap"):
            memlane.copy(first, second)
        self.assert_untouched()

    def test_bad_options(self):
        on_gpu = memlane.allocate(8, type="cuda").counter(0)
        for text, options in [
            ("notify", {"notify": 1}),
            ("stream", {"stream": "default"}),
            ("kernels", {"kernels": "no"}),
            ("takes a kernel", {"kernels": False, "notify": on_gpu}),
        ]:
            with self.subTest(text), self.raises("INVALID_PARAM", text):
                self.put(**options)
        self.assert_untouched()
        with self.raises("INVALID_PARAM", "timeout"):
            self.put().wait(-1)

    def test_a_list_costs_the_same_however_many_blocks_it_has(self):
        def cost(count):
            layer = self.host(2 * count).view("uint8", (2, count, 1))
            stacked = memlane.stack_blocks([memlane.blocks(layer, axis=1)] * 80)
            return calls_made_by(lambda: memlane.create_local_mem_list(stacked))

        cost(10)
        self.assertLessEqual(cost(100_000), cost(10))
