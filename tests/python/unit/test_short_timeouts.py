"""A wait still ends if its thread is interrupted just as its timeout runs out.

Each case runs in an interpreter of its own, which is killed if it hangs.
"""

from cases import TestCase

# A timer signal stands in for the scheduler of a busy machine.
INTERRUPTS = """
            import atexit, os, signal, sys
            signal.signal(signal.SIGALRM, lambda *_: None)
            signal.setitimer(signal.ITIMER_REAL, 1e-4, 1e-4)
            # A normal exit removes the handler, and a signal that is still pending then kills.
            atexit.register(lambda: (sys.stdout.flush(), os._exit(0)))"""


class ShortTimeouts(TestCase):
    def test_a_latch_gives_up(self):
        output = self.run_script(f"""{INTERRUPTS}
            from memlane._system.latch import Latch
            print(any(Latch().wait(1e-9) for _ in range(10_000)))""")
        self.assertEqual(output, "False\n")

    def test_the_poller_runs_a_poll_that_is_all_but_due(self):
        output = self.run_script(f"""{INTERRUPTS}
            import threading
            from memlane._system.poller import Poll
            for count in range(1, 10_001):
                ran = threading.Event()
                Poll(lambda: True, ran.set).start(1e-6)
                # Now that the poller's thread runs, the signals go to it.
                signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGALRM])
                if not ran.wait(15):
                    break
            print(count, ran.is_set())""")
        self.assertEqual(output, "10000 True\n")
