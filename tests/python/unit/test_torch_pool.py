"""`memlane.torch` with a stand-in for PyTorch. ../torch.test.js tests it with the real one."""

import _thread
import ctypes
import os
import signal
import sys
from functools import partial
from pathlib import Path
from unittest import mock

import memlane
from cases import TestCase
from memlane._mapping import mapping_at
from memlane._system.cleanup import lazily

FOLDER = str(Path(__file__).parents[1] / "support/stand_in_torch")
sys.path.insert(0, FOLDER)
import torch  # noqa: E402

SEGMENT = 2 << 20


def made_in_pool(nbytes=SEGMENT):
    with memlane.torch.pool():
        return torch.Tensor(nbytes)


class Pool(TestCase):
    def setUp(self):
        self.addCleanup(memlane.torch.empty_cache)

    def test_only_its_first_use_imports_pytorch_and_it_exits_cleanly(self):
        output = self.run_script(f"""
            import sys
            sys.path.insert(0, {FOLDER!r})
            print("torch" in sys.modules, hasattr(memlane, "other"))
            block = memlane.torch.pool()
            block.__enter__()
            import torch
            shared = memlane.share(torch.Tensor(512))
            print(torch.state.settings)
        """)
        settings = "max_split_size_mb:512,release_lock_on_cudamalloc:True"
        self.assertEqual(output, f"False False\n{settings}\n")

    def test_a_shared_block_is_not_reused_until_its_importers_have_gone(self):
        shared = memlane.share(made_in_pool())
        address = shared._offer.holder.address
        self.assertFalse(shared._offer.grant.needs_owner)
        with memlane.open(shared.key):
            shared.release()
            memlane.torch.empty_cache()
            self.assertIsNotNone(mapping_at(address))
            self.assertNotEqual(made_in_pool().address, address)
        self.eventually(lambda: memlane.torch.empty_cache() or not mapping_at(address))

    def test_segments_are_reused_until_empty_cache_frees_the_unused_ones(self):
        kept, data = made_in_pool(), os.urandom(SEGMENT)
        dropped = made_in_pool().address
        self.assertEqual(made_in_pool().address, dropped)
        with memlane.share(kept) as shared, memlane.open(shared.key) as memory:
            memory.write(data)
            memlane.torch.empty_cache()
            self.assertIsNone(mapping_at(dropped))
            self.assertEqual(memlane.open(memlane.share(kept).key).read(), data)

    def test_a_label_names_the_segments_and_no_other_block_reuses_them(self):
        labels = [os.urandom(8).hex() for _ in range(2)]
        for label in labels:
            with memlane.torch.pool(label=label):
                torch.Tensor(SEGMENT)
        maps = Path("/proc/self/maps").read_text()
        self.assertEqual([maps.count(f",{SEGMENT},{label}") for label in labels], [1, 1])

    def test_blocks_nest_and_may_empty_the_cache(self):
        with memlane.torch.pool():
            inner = made_in_pool()
            memlane.torch.empty_cache()
            outer = torch.Tensor(SEGMENT)
        self.assertIsNot(inner.pool, outer.pool)
        self.assertTrue(mapping_at(inner.address) and mapping_at(outer.address))

    def test_a_failure_has_its_own_cause_and_the_pool_works_afterwards(self):
        with self.assertRaises(torch.OutOfMemoryError):
            made_in_pool(1 << 40)
        failure = memlane.MemlaneError("LIMIT", "out of file descriptors")
        with mock.patch("memlane.torch._pool.allocate", side_effect=failure), self.raises("LIMIT"):
            made_in_pool()
        self.assertIsNotNone(mapping_at(made_in_pool().address))

    def test_an_interrupt_that_is_pending_gives_pytorch_a_null_pointer(self):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with self.assertRaises(KeyboardInterrupt), memlane.torch.pool():
            take = partial(torch.Tensor(512).pool.take, ctypes.c_size_t(SEGMENT), 0, None)
            # No bytecode runs between these two, as when the signal comes during PyTorch's C++.
            self.assertEqual(list(lazily(_thread.interrupt_main, take)), [None, None])
            raise torch.OutOfMemoryError

    def test_refusals(self):
        for code, options in [("NO_DEVICE", {"device": 99}), ("INVALID_PARAM", {"isolated": "no"})]:
            with self.raises(code), memlane.torch.pool(**options):
                pass
        with mock.patch.object(torch.state, "is_capturing", True), self.raises("UNSUPPORTED"):
            made_in_pool()
