"""KeyboardInterrupt reaches the caller, and leaks nothing."""

import gc
import os
from pathlib import Path

import memlane
from cases import TestCase
from interrupts import interrupt_everywhere


def resources():
    return len(os.listdir("/proc/self/fd")), Path("/proc/self/maps").read_text().count("memfd:")


class Interrupts(TestCase):
    def setUp(self):
        self.memory = self.host()
        self.shared = self.memory.share()
        self.before = resources()

    def assert_no_leak(self, action):
        self.assertGreater(interrupt_everywhere(action), 20)
        gc.collect()
        self.shared.revoke(15)
        self.eventually(lambda: resources() == self.before)

    def test_open_add_and_release(self):
        def action():
            with memlane.open(self.shared.key) as opened:
                opened.counter(0).add()

        self.assert_no_leak(action)

    def test_allocate_and_drop(self):
        self.assert_no_leak(lambda: memlane.allocate(8, type="host"))

    def test_exporting_a_capsule(self):
        self.assert_no_leak(lambda: memlane.open(self.shared.key).__dlpack__())

    def test_share_and_revoke(self):
        def action():
            memory = memlane.allocate(8, type="host")
            try:
                memory.share().revoke()
                memory.share()
                memory.release()
            except KeyboardInterrupt:
                memory.release()
                raise

        self.assert_no_leak(action)

    def test_opening_a_tensor_set(self):
        with memlane.share_tensors({"w": self.memory}) as shared:
            key = shared.key
            self.assertGreater(interrupt_everywhere(lambda: memlane.open_tensors(key)["w"]), 20)
            gc.collect()
            shared.revoke(15)
        self.eventually(lambda: resources() == self.before)

    def test_looking_up_a_name(self):
        name = os.urandom(8).hex()
        with memlane.publish(name, self.shared.key):
            self.assertGreater(interrupt_everywhere(lambda: memlane.lookup(name)), 20)
        gc.collect()
        self.eventually(lambda: resources() == self.before)
