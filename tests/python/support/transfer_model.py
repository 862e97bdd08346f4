"""Random strided tensors in each kind of memory, and a plain loop that says where bytes go."""

import math
import random
from itertools import product

import memlane
from memlane._tensors.dtypes import UINT8
from memlane._tensors.layout import make_layout
from memlane._tensors.pybuffer import with_strides


class Arena:
    """Random bytes in one place, and `expected`, a copy to which the test does the same."""

    def __init__(self, place, nbytes):
        self.place = place
        self.expected = bytearray(random.randbytes(nbytes))
        if place == "pageable":
            self.memory = bytearray(self.expected)
            return
        self.memory = memlane.allocate(nbytes, type="cuda" if place == "cuda" else "host")
        self.memory.write(self.expected)

    def tensor(self, shape, strides, offset=0):
        return Tensor(self, shape, strides, offset)

    def is_as_expected(self):
        return self.expected == (self.memory if self.place == "pageable" else self.memory.read())


class Tensor:
    """Bytes of an arena. `side` is what memlane takes."""

    def __init__(self, arena, shape, strides, offset):
        self.arena, self.shape, self.strides, self.offset = arena, shape, strides, offset
        if arena.place == "pageable":
            span = memoryview(arena.memory)[offset:]
            self.side = with_strides(span, make_layout(UINT8, shape, strides))
        else:
            self.side = arena.memory.view("uint8", shape, offset=offset, strides=strides)

    def runs(self, axis=None, index=0):
        """Returns (arena, offset, length) for its bytes, or for one block's, in row-major order."""
        axes = [[i * stride for i in range(n)] for n, stride in zip(self.shape, self.strides)]
        if axis is not None:
            axes[axis] = [axes[axis][index]]
        length = len(axes.pop()) if self.strides[-1] == 1 and axis != len(axes) - 1 else 1
        return [(self.arena, self.offset + sum(at), length) for at in product(*axes)]


def move(source_runs, target_runs):
    """Does to the expected bytes what a transfer should."""
    data = memoryview(b"".join(arena.expected[at : at + n] for arena, at, n in source_runs))
    for arena, at, n in target_runs:
        arena.expected[at : at + n], data = data[:n], data[n:]
    assert not data


def random_tensor(place, lengths):
    """A permuted slice of a dense tensor, at any alignment, in an arena of its own."""
    order = random.sample(range(len(lengths)), len(lengths))
    if random.random() < 0.6:
        order.sort(reverse=True)
    strides, size = [0] * len(lengths), 1
    for axis in order:
        strides[axis] = size
        size *= lengths[axis] + random.choice([0, 0, 1, 16 * (size == 1)])
    offset = random.choice([0, 0, 1, 4, 16])
    return Arena(place, offset + size).tensor(lengths, strides, offset)


def random_shape(nbytes):
    """Factors `nbytes` into up to four axes."""
    shape = []
    for _ in range(random.randrange(4)):
        shape.append(random.choice([n for n in range(1, 9) if nbytes // math.prod(shape) % n == 0]))
    return [*shape, nbytes // math.prod(shape)]


class Series:
    """Stacked blocks, of (tensor, axis) for each part."""

    def __init__(self, parts):
        self.parts = parts
        self.blocks = memlane.stack_blocks([memlane.blocks(t.side, axis) for t, axis in parts])

    def runs(self, index):
        return [run for tensor, axis in self.parts for run in tensor.runs(axis, index)]

    def is_as_expected(self):
        return all(tensor.arena.is_as_expected() for tensor, _ in self.parts)


def random_series(places, count, block_bytes):
    """Each part is in one of `places`."""
    cuts = sorted(random.sample(range(12, block_bytes, 12), random.randrange(3)))
    parts = []
    for begin, end in zip([0, *cuts], [*cuts, block_bytes]):
        shape = random_shape(end - begin)
        axis = random.randrange(len(shape) + 1)
        shape.insert(axis, count)
        parts.append((random_tensor(random.choice(places), shape), axis))
    return Series(parts)


def paged_cache(place, layers, count, pieces, piece_bytes):
    """Each block is `pieces` pieces of each layer."""
    shape, strides = [pieces, count, piece_bytes], [count * piece_bytes, piece_bytes, 1]
    nbytes = math.prod(shape)
    arena = Arena(place, layers * nbytes)
    return Series([(arena.tensor(shape, strides, i * nbytes), 1) for i in range(layers)])


def pool(place, count, block_bytes):
    return paged_cache(place, 1, count, 1, block_bytes)


def check_transfer(call, local, remote, count, on_queued=lambda: None, **options):
    """Moves random blocks between two lists of series, and compares every byte of both."""
    elements = [[(s, i) for s in side for i in range(len(s.blocks))] for side in (local, remote)]
    here, there = (random.sample(range(len(side)), count) for side in elements)
    lists = (
        memlane.create_local_mem_list([series.blocks for series in local]),
        memlane.create_remote_mem_list([series.blocks for series in remote]),
    )
    transfer = call(*lists, local_indices=here, remote_indices=there, **options)
    on_queued()
    transfer.wait()
    for i, j in zip(here, there):
        runs = [series.runs(index) for series, index in (elements[0][i], elements[1][j])]
        move(*(runs if call is memlane.put else runs[::-1]))
    assert all(series.is_as_expected() for series in local + remote), "the bytes differ"
