"""The elements that one transfer pairs."""

from __future__ import annotations

from array import array
from bisect import bisect_right
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import accumulate, repeat

from .._errors import MemlaneError
from .inline import Resident
from .overlap import check_no_self_overlap
from .plan import Tiling, tiling_of
from .slices import Slice
from .stack import Stack


class Elements:
    """Stacks end to end. `None` is a gap of one element."""

    def __init__(self, stacks: Sequence[Stack | None]) -> None:
        self.stacks = stacks
        self.ends = list(accumulate(stack.count if stack else 1 for stack in stacks))
        self.length = self.ends[-1] if stacks else 0
        # With one stack, the elements need not be looked at one by one.
        self.only_stack = stacks[0] if len(stacks) == 1 else None
        # Set if that stack is in the memory of one GPU.
        self.resident: Resident | None = None


class Selection:
    """`count` elements of one side. With no `indices`, they are 0, 1, 2, ..."""

    def __init__(
        self, name: str, elements: Elements, indices: array[int] | None, count: int
    ) -> None:
        if indices is None and count > elements.length:
            problem = f"{count} pairs were asked for, but the {name} list has {elements.length}"
            raise MemlaneError("OUT_OF_RANGE", f"{problem} elements")
        self.name = name
        self.indices = range(count) if indices is None else indices
        self.only_stack = stack = elements.only_stack
        self._elements = elements
        if stack:
            # How many of the elements are in each stack.
            self.counts = {stack: count}
            self.devices = stack.devices
            self.nbytes = count * stack.nbytes
            self.part_count = count * len(stack.parts)
            self.piece_count = count * stack.piece_count
            return
        self.counts = Counter(stack for stack, _ in self.blocks())
        self.devices = frozenset().union(*(stack.devices for stack in self.counts))
        self.nbytes = sum(n * stack.nbytes for stack, n in self.counts.items())
        self.part_count = sum(n * len(stack.parts) for stack, n in self.counts.items())
        self.piece_count = sum(n * stack.piece_count for stack, n in self.counts.items())

    def blocks(self) -> Iterator[tuple[Stack, int]]:
        """Yields each element's stack, and its index there."""
        if self.only_stack:
            return zip(repeat(self.only_stack), self.indices)
        return map(self._block_at, self.indices)

    def _block_at(self, index: int) -> tuple[Stack, int]:
        at = bisect_right(self._elements.ends, index)
        if stack := self._elements.stacks[at]:
            return stack, index - self._elements.ends[at] + stack.count
        problem = f"Element {index} of the {self.name} list is a gap"
        raise MemlaneError("INVALID_PARAM", f"{problem}; leave it out with {self.name}_indices")


class Pairs:
    """Two selections of as many elements, checked. It keeps their tensors alive."""

    def __init__(self, source: Selection, target: Selection) -> None:
        self.source = source
        self.target = target
        self.count = len(source.indices)
        self.nbytes = source.nbytes
        # A lower bound on the number of ranges that are contiguous on both sides.
        self.piece_count = max(source.piece_count, target.piece_count)
        self.devices = source.devices | target.devices
        if not (source.only_stack and target.only_stack and source.nbytes == target.nbytes):
            self._check_lengths()
        for stack in target.counts if self.count else ():
            if not stack.is_valid_target:
                check_target(stack)

    def slices(self) -> Iterator[Slice]:
        for (source, i), (target, j) in zip(self.source.blocks(), self.target.blocks()):
            if source.nbytes:
                yield source, i, target, j, 0, source.nbytes

    def tiling(self) -> Tiling:
        part_count = max(self.source.part_count, self.target.part_count)
        return tiling_of(self.nbytes, self.count, part_count)

    def stacks(self) -> list[Stack]:
        return [*self.source.counts, *self.target.counts]

    def _check_lengths(self) -> None:
        source, target = self.source, self.target
        for pair, ((here, _), (there, _)) in enumerate(zip(source.blocks(), target.blocks())):
            if here.nbytes != there.nbytes:
                raise MemlaneError(
                    "INVALID_PARAM",
                    f"Element {source.indices[pair]} of the {source.name} list has {here.nbytes} "
                    f"bytes and element {target.indices[pair]} of the {target.name} list has "
                    f"{there.nbytes}; pair equal lengths",
                )


def check_target(stack: Stack) -> None:
    for tensor in stack.tensors:
        if tensor.mapping:
            tensor.mapping.check_writable()
        if tensor.read_only:
            raise MemlaneError("ACCESS_DENIED", "The target is read-only; copy to writable memory")
    check_no_self_overlap(stack.count, stack.parts)
    stack.is_valid_target = True
