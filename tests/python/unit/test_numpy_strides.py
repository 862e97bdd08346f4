"""Views with strides, and their copies and keys, with NumPy as the reference."""

import gc
import os
import sys
import tracemalloc
from array import ArrayType

import memlane
import numpy
from cases import TestCase
from memlane._tensors import dlpack
from memlane._tensors.describe import describe_tensor
from memlane._tensors.dtypes import BY_NAME
from raw_cuda import Array

# The shape and the strides of each, in int16.
LAYOUTS = {
    "contiguous": ((2, 3, 4), (12, 4, 1)),
    "transposed": ((4, 6), (1, 4)),
    "channels last": ((2, 3, 4, 5), (60, 1, 15, 3)),
    "sliced": ((3, 2, 4), (40, 10, 1)),
    "every third": ((7,), (3,)),
    "any stride on an axis of one": ((1, 5), (999_999, 1)),
    "broadcast": ((3, 4), (0, 1)),
    "scalar": ((), ()),
    "empty": ((0, 4), (1, 7)),
}
TYPES = ("host", "cuda")
HAS_BUFFERS = sys.version_info >= (3, 12)


class Strides(TestCase):
    def cases(self, types=TYPES):
        """Yields memory of random bytes, a view of it, a copy of the bytes, and that view of it."""
        for type in types:
            memory = memlane.allocate(512, type=type)
            for name, (shape, strides) in LAYOUTS.items():
                data = bytearray(os.urandom(512))
                memory.write(data)
                model = numpy.ndarray(shape, "int16", data, 6, [2 * each for each in strides])
                view = memory.view("int16", shape, offset=6, strides=strides)
                yield f"{name} on {type}", memory, view, data, model

    def test_every_protocol_exports_them_in_place(self):
        consumers = [numpy.from_dlpack, numpy.asarray, through_array_interface]
        for name, memory, view, _, model in self.cases(["host"]):
            for take in consumers:
                array = take(view)
                numpy.testing.assert_array_equal(array, model, name, strict=True)
                self.assertTrue(not array.size or array.ctypes.data == memory.address + 6, name)

    def test_a_strided_buffer_holds_the_memory(self):
        owner, data = self.host(24), os.urandom(24)
        owner.write(data)
        shared = owner.share(access="read")
        with memlane.open(shared.key) as memory:
            view = memory.view("uint8", (4, 6), strides=(1, 4))
            buffer = memoryview(view) if HAS_BUFFERS else view.__buffer__(0)
            with self.assertRaises((BufferError, TypeError)):
                numpy.frombuffer(view, "uint8")
        del view
        gc.collect()
        self.assertEqual((buffer.readonly, bytes(buffer)[:6]), (True, data[::4]))
        del buffer
        shared.revoke(15)

    def test_an_array_that_keeps_only_a_column_major_view_holds_the_memory(self):
        shared = self.host(24).share()
        with memlane.open(shared.key) as memory:
            view = memory.view("uint8", (4, 6), strides=(1, 4))
            array = numpy.ndarray(24, "uint8", view) if HAS_BUFFERS else numpy.asarray(view)
        del view
        with self.raises("TIMED_OUT"):
            shared.revoke(0.02)
        del array
        shared.revoke(15)

    def test_read_and_write_reach_the_elements_and_not_the_gaps(self):
        for name, memory, view, data, model in self.cases():
            self.assertEqual((view.nbytes, view.read()), (model.nbytes, model.tobytes()), name)
            fresh = numpy.frombuffer(os.urandom(model.nbytes), "int16").reshape(model.shape)
            if "broadcast" in name:
                with self.raises("INVALID_PARAM", "overlap"):
                    view.write(fresh)
            else:
                view.write(numpy.asfortranarray(fresh))
                model[...] = fresh
            self.assertEqual(memory.read(), data, name)

    def test_a_view_may_be_written_from_its_own_bytes(self):
        memory, data = self.host(64), numpy.frombuffer(os.urandom(64), "uint8")
        memory.write(data)
        memory.view("uint8", (8, 8), strides=(1, 8)).write(memory.memoryview())
        self.assertEqual(memory.read(), data.reshape(8, 8).T.tobytes())

    def test_read_and_write_make_no_extra_copy(self):
        data = os.urandom(1 << 20)
        views = [memlane.allocate(len(data), type=type) for type in TYPES]
        views.append(self.host(2 << 20).view("uint8", (1024, 1024), strides=(2048, 1)))
        views.append(memlane.allocate(2 << 20).view("uint8", (8, 1 << 17), strides=(1 << 18, 1)))
        for view in views:
            self.assertLess(peak_bytes(view.write, data), 0.1 * len(data))
            self.assertLess(peak_bytes(view.read), 1.1 * len(data))
            self.assertEqual(view.read(), data)

    def test_dlpack_copies_on_request(self):
        for name, memory, view, _, model in self.cases():
            in_place = describe_tensor(Exporter(view, copy=False))
            self.assertEqual(
                (in_place.layout.strides, in_place.device), (view.strides, view.device)
            )
            capsule = view.__dlpack__(max_version=(1, 0), copy=True)
            pointer = dlpack.capsule_pointer(capsule, dlpack.VERSIONED_NAME)
            self.assertEqual(dlpack.Versioned.from_address(pointer).flags, dlpack.IS_COPIED)

            on_host = numpy.from_dlpack(Exporter(view, copy=True, dl_device=(1, 0)))
            beside = Exporter(view, copy=True)
            memory.write(bytes(512))
            numpy.testing.assert_array_equal(on_host, model, name, strict=True)
            if view.device is not None and model.size:
                with memlane.share(beside) as shared:
                    self.assertEqual(memlane.open(shared.key).read(), model.tobytes(), name)

    def test_a_key_opens_the_span_as_bytes_and_the_tensor_as_it_was(self):
        for name, _, view, data, model in self.cases():
            for source in (
                view,
                Exporter(view),
                *([numpy.asarray(view)] if view.device is None else []),
            ):
                with memlane.share(source) as shared, memlane.open(shared.key) as opened:
                    low, high = numpy.lib.array_utils.byte_bounds(model)
                    span = high - low if model.size else 0
                    self.assertEqual(opened.read(), data[6 : 6 + span], name)
                    tensor = opened.tensor()
                    self.assertEqual((repr(tensor), tensor.read()), (repr(view), model.tobytes()))

    def test_a_slice_of_a_host_array_follows_its_owner_when_pinned(self):
        array = numpy.asarray(self.host(3 << 12).view("int32", (3, 1024)))
        with memlane.open(memlane.share(array[1:, 5:9], access="read").key) as opened:
            seen = numpy.asarray(opened.tensor())
            self.assertTrue(opened.pin())
            array[...] = numpy.random.randint(1 << 30, size=array.shape)
            numpy.testing.assert_array_equal(seen, array[1:, 5:9])
            with self.raises("UNSUPPORTED", "owner makes keys"):
                memlane.share(seen)

    def test_every_dtype_passes_through_dlpack_and_a_key(self):
        memory = self.host(96)
        for name, dtype in BY_NAME.items():
            with memlane.share(Exporter(memory.view(name))) as shared:
                tensor = memlane.open(shared.key).tensor()
                self.assertEqual((tensor.dtype, tensor.shape), (name, (96 * 8 // dtype.bits,)))

    def test_an_element_of_an_unknown_type_is_an_axis_of_bytes(self):
        memory = memlane.allocate(64)
        array = Array(memory.address, (2,), typestr="|V3", strides=(6,))
        tensor = memlane.open(memlane.share(array).key).tensor()
        self.assertEqual((tensor.dtype, tensor.shape, tensor.strides), ("uint8", (2, 3), (6, 1)))

    def test_a_shape_and_strides_may_be_arrays(self):
        shape, strides = ArrayType("i", [2, 3]), ArrayType("q", [1, 4])
        view = self.host(64).view("int8", shape, strides=strides)
        self.assertEqual((view.shape, view.strides), ((2, 3), (1, 4)))

    def test_refusals(self):
        memory = self.host(64)
        columns = memory.view("int8", (4, 4), strides=(1, 4))
        for code, text, action in [
            ("INVALID_PARAM", "strides", lambda: memory.view("int8", (2, 2), strides=(-1, 1))),
            ("INVALID_PARAM", "2 axes", lambda: memory.view("int8", (2, 2), strides=(1,))),
            ("OUT_OF_RANGE", "66 bytes", lambda: memory.view("int16", 2, strides=(32,))),
            ("OUT_OF_RANGE", "more than", lambda: memory.view("int8", [2**40] * 2, strides=(0, 0))),
            ("LIMIT", "65 axes", lambda: memory.view("int8", [1] * 65)),
            ("UNSUPPORTED", "not contiguous", columns.view),
            ("UNSUPPORTED", "not contiguous", columns.memoryview),
            ("UNSUPPORTED", "not contiguous", lambda: columns.counter(0)),
            ("INVALID_PARAM", "packed", lambda: memory.view("float4_e2m1fn", 3)),
            ("INVALID_PARAM", "packed", lambda: memory.view("float6_e3m2fn", 4, strides=(4,))),
            ("INVALID_PARAM", "tensor's key", memory.tensor),
            ("INVALID_PARAM", "tensor's key", memlane.open(memlane.share(memory).key).tensor),
            ("UNSUPPORTED", "negative stride", lambda: describe_tensor(numpy.ones(4)[::-1])),
        ]:
            with self.subTest(text), self.raises(code, text):
                action()


class Exporter:
    """Exports a view with fixed options, in a capsule that has no flags."""

    def __init__(self, view, **options):
        self.__dlpack_device__ = lambda: options.get("dl_device", view.__dlpack_device__())
        self.capsule = view.__dlpack__(**options)

    def __dlpack__(self, **options):
        return self.capsule


def through_array_interface(view):
    return numpy.asarray(type("Array", (), {"__array_interface__": view.__array_interface__})())


def peak_bytes(action, *arguments):
    tracemalloc.start()
    try:
        action(*arguments)
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
