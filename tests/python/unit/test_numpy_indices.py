"""NumPy arrays as the indices of a transfer, which are read without a list."""

import random

import memlane
import numpy
from cases import TestCase

INTEGERS = [f"{order}{kind}{size}" for order in "<>" for kind in "iu" for size in (1, 2, 4, 8)]


class Indices(TestCase):
    def setUp(self):
        source, self.target = self.host(8), self.host(8)
        self.data = bytes(random.sample(range(1, 256), 8))
        source.write(self.data)
        self.local = memlane.create_local_mem_list(memlane.blocks(source.view("uint8", (8, 1))))
        slots = memlane.blocks(self.target.view("uint8", (8, 1)))
        self.remote = memlane.create_remote_mem_list(slots)

    def put(self, indices):
        self.target.write(bytes(8))
        memlane.put(self.local, self.remote, local_indices=indices).wait()
        return self.target.read()

    def test_every_integer_type_and_stride(self):
        for dtype in INTEGERS:
            order = numpy.array(random.sample(range(8), 8), dtype)
            for indices in (order, order[::-2], order[:0]):
                with self.subTest(dtype=dtype, indices=indices):
                    expected = bytes(self.data[i] for i in indices)
                    self.assertEqual(self.put(indices), expected.ljust(8, b"\0"))

    def test_bad_indices_are_named(self):
        for code, text, indices in [
            ("OUT_OF_RANGE", "local_indices[1] is 8,", numpy.array([0, 8, 1])),
            ("OUT_OF_RANGE", "local_indices[1] is 4294967297,", numpy.array([2, (1 << 32) + 1])),
            ("INVALID_PARAM", "local_indices[1]", numpy.array([3, -1], "int8")),
            ("INVALID_PARAM", "local_indices[0]", numpy.array([1 - (1 << 32)])),
            ("INVALID_PARAM", "local_indices[0]", numpy.array([1.0])),
            ("INVALID_PARAM", "local_indices[0]", numpy.array([True])),
            ("INVALID_PARAM", "local_indices[1]", numpy.ma.array([1, 2], mask=[0, 1])),
            ("INVALID_PARAM", "one axis", numpy.array([[1, 2]])),
            ("INVALID_PARAM", "one axis", numpy.array(1)),
            ("LIMIT", "at most 16777216 pairs", numpy.broadcast_to(1, 1 << 40)),
        ]:
            with self.subTest(text), self.raises(code, text):
                self.put(indices)
            self.assertEqual(self.target.read(), bytes(8))
