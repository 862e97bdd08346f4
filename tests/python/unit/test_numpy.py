"""DLPack, the array interface and the buffer protocol, with NumPy as the other library."""

import ctypes
import gc
import hashlib
import io
import os
import sys
import threading
import weakref

import memlane
import numpy
from cases import TestCase
from memlane._tensors import dlpack, exports

DTYPES = ["bool", "float16", "float32", "float64", "complex64", "complex128"] + [
    f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)
]


class Legacy:
    """A producer from before DLPack 1.0."""

    def __init__(self, view):
        self.__dlpack_device__ = view.__dlpack_device__
        self.view = view

    def __dlpack__(self, stream=None):
        return self.view.__dlpack__(stream=stream)


CONSUMERS = {
    "versioned": numpy.from_dlpack,
    "legacy": lambda view: numpy.from_dlpack(Legacy(view)),
    "asarray": numpy.asarray,
}


class Arrays(TestCase):
    def assert_importers(self, shared, count):
        exports.sweep()
        if count:
            with self.raises("TIMED_OUT"):
                shared.revoke(0.02)
        else:
            shared.revoke(15)
        self.assertEqual(len(shared.importers), count)

    def test_every_type_and_shape_is_exported_without_a_copy(self):
        memory = self.host()
        for consumer, take in CONSUMERS.items():
            for dtype in map(numpy.dtype, DTYPES):
                for shape in [(), (5,), (2, 3, 4), (0, 3)]:
                    with self.subTest(consumer=consumer, dtype=dtype, shape=shape):
                        array = take(memory.view(dtype, shape, offset=32))
                        self.assertEqual((array.dtype, array.shape), (dtype, shape))
                        self.assertTrue(array.flags.c_contiguous)
                        if array.size:
                            self.assertEqual(array.ctypes.data, memory.address + 32)

    def test_the_last_array_releases_the_memory_from_any_thread(self):
        for consumer, take in CONSUMERS.items():
            with self.subTest(consumer):
                shared = self.host().share()
                with memlane.open(shared.key) as memory:
                    arrays = [take(memory.view("float16")), take(memory)[5:]]
                arrays.pop(0)
                self.assert_importers(shared, 1)
                threading.Thread(target=arrays.clear).start()
                self.assert_importers(shared, 0)

    def test_a_capsule_holds_until_it_is_dropped(self):
        for version, name in [(None, '"dltensor"'), ((1, 0), '"dltensor_versioned"')]:
            shared = self.host().share()
            capsule = memlane.open(shared.key).__dlpack__(max_version=version)
            self.assertIn(name, repr(capsule))
            self.assert_importers(shared, 1)
            del capsule
            self.assert_importers(shared, 0)

    def test_a_refused_capsule_keeps_the_consumers_error_and_is_freed(self):
        shared = self.host().share()
        with self.assertRaisesRegex((RuntimeError, BufferError), "dtype"):
            numpy.from_dlpack(memlane.open(shared.key).view("bfloat16"))
        self.assert_importers(shared, 0)

    def test_an_array_may_die_while_an_exception_is_raised(self):
        memory = self.host()
        for take in CONSUMERS.values():
            with self.assertRaises(ZeroDivisionError):
                print(take(memory), 1 / 0)

    def test_arrays_may_outlive_the_interpreters_modules(self):
        output = self.run_script("""
            import atexit, builtins, os, numpy

            class Late:
                def __del__(self, write=os.write):
                    write(1, b"%d" % self.array[0])

            memory = memlane.allocate(8, type="host")
            memory.counter(0).add(7)
            atexit.register(lambda: numpy.from_dlpack(memory))
            builtins.late = Late()
            late.array = numpy.from_dlpack(memlane.open(memory.share().key))
            builtins.capsule = memory.__dlpack__()
        """)
        self.assertEqual(output, "7")

    def test_a_read_only_key_gives_arrays_that_cannot_reach_the_owner(self):
        owner = self.host()
        memory = memlane.open(owner.share(access="read").key)
        for take in CONSUMERS.values():
            self.assertFalse(take(memory).flags.writeable)
        # Store to it, as a library that ignores the read-only flag would.
        ctypes.memset(numpy.from_dlpack(memory).ctypes.data, 9, 16)
        self.assertEqual(owner.read(), bytes(4096))
        owner.counter(0).add(2)
        self.assertEqual(memory.counter(0).read(), 2)

    def test_an_empty_view_has_a_null_pointer(self):
        memory = self.host()
        for shape, address in [((2, 0), 0), ((2, 1), memory.address + 8)]:
            for version, name, layout in [
                (None, dlpack.LEGACY_NAME, dlpack.Legacy),
                ((1, 0), dlpack.VERSIONED_NAME, dlpack.Versioned),
                ((2, 0), dlpack.VERSIONED_NAME, dlpack.Versioned),
            ]:
                capsule = memory.view("int8", shape, offset=8).__dlpack__(max_version=version)
                managed = layout.from_address(dlpack.capsule_pointer(capsule, name))
                self.assertEqual(managed.tensor.data, address)

    def test_refusals(self):
        memory = self.host()
        for options in ({"dl_device": (2, 0)}, {"dl_device": (2, 0), "copy": True}):
            with self.assertRaises(BufferError):
                memory.__dlpack__(**options)
        with self.raises("INVALID_PARAM", "stream"):
            memory.__dlpack__(stream=1)
        with self.raises("UNSUPPORTED", "from_dlpack"):
            numpy.asarray(memory.view("bfloat16"))
        with self.raises("UNSUPPORTED", "memlane.allocate"):
            memlane.share(numpy.ones(4))

    def test_the_buffer_protocol(self):
        view = self.host().view("int32", (2, 2), offset=8)
        view.write(numpy.array([[1, 2], [3, 4]], "int32"))
        data = memoryview(view) if sys.version_info >= (3, 12) else view.__buffer__(0)
        self.assertEqual(data.tolist(), [[1, 2], [3, 4]])


class PyBuffer(ctypes.Structure):
    _fields_ = (("buf", ctypes.c_void_p), ("obj", ctypes.py_object), ("rest", ctypes.c_void_p * 8))


def as_pytorch_does(source, between=int):
    """Like `torch.frombuffer`: keeps `Py_buffer.obj` and the address, and releases the buffer."""
    buffer = PyBuffer()
    ctypes.pythonapi.PyObject_GetBuffer(ctypes.py_object(source), ctypes.byref(buffer), 1)
    array = (ctypes.c_ubyte * source.nbytes).from_address(buffer.buf)
    array.kept = buffer.obj
    between()
    ctypes.pythonapi.PyBuffer_Release(ctypes.byref(buffer))
    return array


# Earlier versions have no buffer protocol for Python classes, so these consumers raise TypeError.
if sys.version_info >= (3, 12):

    class Buffers(TestCase):
        assert_importers = Arrays.assert_importers

        def test_an_array_outlives_its_memory(self):
            proxies = []
            for name, take in {
                "frombuffer": lambda memory: numpy.frombuffer(memory, "uint8"),
                "ndarray": lambda memory: numpy.ndarray(4096, "uint8", memory),
                "ctypes": (ctypes.c_ubyte * 4096).from_buffer,
                "memoryview": memoryview,
                "PyTorch": as_pytorch_does,
                "PyTorch, across a collection": lambda view: as_pytorch_does(view, gc.collect),
                "PyTorch, beside a dead proxy": lambda view: as_pytorch_does(
                    view, lambda: proxies.append(weakref.proxy(set()))
                ),
            }.items():
                for release in (True, False):
                    with self.subTest(name, release=release):
                        owner, data = self.host(), os.urandom(4096)
                        owner.write(data)
                        shared = owner.share()
                        memory = memlane.open(shared.key)
                        array = take(memory)
                        if release:
                            memory.release()
                        del memory
                        self.assert_importers(shared, 1)
                        self.assertEqual(bytes(array), data)
                        del array
                        self.assert_importers(shared, 0)

        def test_a_finished_consumer_does_not_hold_the_memory(self):
            shared = self.host().share()
            with memlane.open(shared.key) as memory:
                hashlib.sha256(memory)
                io.BytesIO(b"abc").readinto(memory)
                numpy.frombuffer(memory, "uint8")
                cycle = [memoryview(memory.view())]
                cycle.append(cycle)
            del cycle
            gc.collect()
            self.assert_importers(shared, 0)
