"""Ranges of any size from one pool, freed in any order. Its state is all in this process."""

from __future__ import annotations


class Allocator:
    def __init__(self, size: int, alignment: int) -> None:
        self.free_bytes = size
        self._alignment = alignment
        # The free blocks, of which no two are neighbours. Bin `n` maps the starts of those whose
        # sizes have `n` bits to their sizes.
        self._bins: list[dict[int, int]] = [{} for _ in range(size.bit_length() + 1)]
        self._end_by_start: dict[int, int] = {}
        self._start_by_end: dict[int, int] = {}
        self._add(0, size)

    def allocate(self, nbytes: int) -> tuple[int, int] | None:
        """Returns a block's start and end, or `None` if no free block is large enough."""
        start = self._find(nbytes)
        if start is None:
            return None
        limit = self._remove(start)
        end = min(start + nbytes + -nbytes % self._alignment, limit)
        if end < limit:
            self._add(end, limit)
        self.free_bytes -= end - start
        return start, end

    def free(self, start: int, end: int) -> int:
        """Returns the size of the free block that it has become a part of."""
        self.free_bytes += end - start
        if end in self._end_by_start:
            end = self._remove(end)
        if start in self._start_by_end:
            start = self._start_by_end[start]
            self._remove(start)
        self._add(start, end)
        return end - start

    def _find(self, nbytes: int) -> int | None:
        """Prefers the block that was freed last, which may still be in a cache."""
        bins = self._bins[nbytes.bit_length() :]
        for blocks in filter(None, bins):
            # Unlike `reversed`, this does not walk over the entries that have been removed.
            start, size = blocks.popitem()
            blocks[start] = size
            if size >= nbytes:
                return start
        return next((start for start, size in bins[0].items() if size >= nbytes), None)

    def _add(self, start: int, end: int) -> None:
        self._bins[(end - start).bit_length()][start] = end - start
        self._end_by_start[start], self._start_by_end[end] = end, start

    def _remove(self, start: int) -> int:
        end = self._end_by_start.pop(start)
        del self._start_by_end[end], self._bins[(end - start).bit_length()][start]
        return end
