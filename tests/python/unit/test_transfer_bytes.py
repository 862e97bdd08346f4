"""Transfers move the same bytes as a plain loop, between every two kinds of memory."""

import os
import random
from itertools import product
from unittest import mock

import memlane
from cases import TestCase
from memlane._transfers import gpu_copy, host_copy, staging
from transfer_model import (
    check_transfer,
    move,
    paged_cache,
    pool,
    random_series,
    random_shape,
    random_tensor,
)

PLACES = ["cuda", "host", "pageable"]
ROUNDS = int(os.environ.get("TRANSFER_ROUNDS", 2))
CALLS = [memlane.put, memlane.get]
KiB = 1 << 10


class Bytes(TestCase):
    def setUp(self):
        seed = os.environ.get("TEST_SEED") or str(random.getrandbits(32))
        random.seed(seed)
        self.seed = seed

    def cases(self, *choices):
        for case in product(*choices):
            yield case, self.subTest(case, TEST_SEED=self.seed)

    def test_copy(self):
        for (source, target, kernels, _), case in self.cases(
            PLACES, PLACES, [True, False], range(ROUNDS)
        ):
            with case:
                nbytes = random.choice([1, 48, 360, 1680])
                here, there = (random_tensor(at, random_shape(nbytes)) for at in (source, target))
                memlane.copy(here.side, there.side, kernels=kernels).wait()
                move(here.runs(), there.runs())
                self.assertTrue(here.arena.is_as_expected() and there.arena.is_as_expected())

    def test_put_and_get(self):
        sides = [*([place] for place in PLACES), ["cuda", "host"], PLACES]
        for (local, remote, _), case in self.cases(sides, sides, range(ROUNDS)):
            with case:
                nbytes = random.choice([48, 240, 960])
                here, there = (
                    [random_series(places, 5, nbytes) for _ in range(random.choice([1, 1, 2]))]
                    for places in (local, remote)
                )
                kernels = random.random() < 0.7
                check_transfer(random.choice(CALLS), here, there, 4, kernels=kernels)

    def test_more_pairs_than_a_launch_takes_inline(self):
        for count in (256, 257):
            sides = ([paged_cache("cuda", 2, 300, 2, 16)] for _ in range(2))
            check_transfer(memlane.put, *sides, count)

    def test_staging_and_bouncing_in_rounds_that_cut_blocks(self):
        cache = paged_cache("cuda", 3, 8, 16, 4 * KiB)
        with mock.patch.object(staging, "MAX_BUFFER_BYTES", 2 << 20):
            for (call, place), case in self.cases(CALLS, ["host", "pageable"]):
                with case, mock.patch.object(gpu_copy, "_BOUNCE_BYTES", 500 * KiB):
                    check_transfer(call, [cache], [pool(place, 8, 192 * KiB)], 7)

    def test_many_host_pieces(self):
        for (piece_bytes, pieces), case in self.cases([3, 600], [1, 1500]):
            with case:
                cache = paged_cache("pageable", 2, 3, pieces, piece_bytes)
                spill = pool("host", 3, 2 * pieces * piece_bytes)
                with mock.patch.object(host_copy, "_FINE_ROUND_PIECES", 700):
                    for call in CALLS:
                        check_transfer(call, [cache], [spill], 2)

    def test_a_sandbox_that_forbids_the_system_call(self):
        with mock.patch.object(host_copy, "_write_vectors", return_value=-1) as forbidden:
            sides = ([paged_cache("host", 2, 8, 2, KiB)] for _ in range(2))
            check_transfer(memlane.put, *sides, 7)
        forbidden.assert_called()
