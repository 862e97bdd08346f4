"""Uses memlane under gevent or eventlet. The arguments are the library, and when it patches."""

import importlib
import os
import sys
import time

library, moment = sys.argv[1:]
real_sleep = time.sleep


def start_every_thread(memlane):
    memory = memlane.allocate(8, type="cuda")
    shared = memory.share()
    memlane.open(shared.key).__dlpack__()
    shared.revoke(15)


if moment != "before import":
    importlib.import_module("memlane")
if moment == "after use":
    start_every_thread(sys.modules["memlane"])
if library == "gevent":
    importlib.import_module("gevent.monkey").patch_all()
else:
    importlib.import_module("eventlet").monkey_patch()
memlane, spawn = importlib.import_module("memlane"), importlib.import_module(library).spawn
raw_cuda = importlib.import_module("raw_cuda")
start_every_thread(memlane)


def unblocked_by(unblock, wait):
    """Returns what `wait` returns. That needs `unblock` to run on another green thread."""
    spawn(lambda: (time.sleep(0.02), unblock()))
    return wait()


def code_of(action):
    try:
        action()
    except memlane.MemlaneError as error:
        return error.code


for kind in ("host", "cuda"):
    memory, data, events = memlane.allocate(4096, type=kind), os.urandom(64), []
    memory.view("uint8", 64, offset=8).write(data)
    shared = memory.share(on_open=events.append, on_close=events.append)
    opened = memlane.open(shared.key)
    assert opened.view("uint8", 64, offset=8).read() == data
    counter = opened.counter(0)
    assert unblocked_by(memory.counter(0).add, lambda c=counter: c.wait(1, 15)) == 1
    assert code_of(lambda c=counter: c.wait(2, 0.01)) == "TIMED_OUT"
    assert code_of(lambda s=shared: s.revoke(0.01)) == "TIMED_OUT"
    assert unblocked_by(shared.release, lambda o=opened: o.wait_owner_gone(15))
    unblocked_by(opened.release, lambda s=shared: s.revoke(15))
    # The hub does not run during this loop, so the callbacks must be on a real thread.
    while len(events) < 2:
        real_sleep(0.005)

# A release waits for a stream that only another green thread unblocks.
raw_cuda.use_gpu()
gate, memory = raw_cuda.Gate(), memlane.allocate(8, type="cuda")
memory.__dlpack__()
gate.block(raw_cuda.get("cuStreamCreate", 1))
unblocked_by(gate.open, memory.release)

# An open waits for an owner that only another green thread resumes.
subprocess, signal = importlib.import_module("subprocess"), importlib.import_module("signal")
source = "import memlane; print(memlane.allocate(24, type='host').share().key, flush=True); input()"
with subprocess.Popen(
    [sys.executable, "-c", source], stdin=subprocess.PIPE, stdout=subprocess.PIPE
) as owner:
    key = owner.stdout.readline().decode().strip()
    owner.send_signal(signal.SIGSTOP)
    try:
        opened = unblocked_by(lambda: owner.send_signal(signal.SIGCONT), lambda: memlane.open(key))
    finally:
        owner.kill()
assert opened.nbytes == 24

# Each end of a channel waits for the other, which is another green thread.
with (
    memlane.create_channel(64, type="host") as channel,
    memlane.open_channel(channel.share().key) as inbox,
):
    assert unblocked_by(lambda: channel.send(None, header=1), inbox.receive).header == 1
    reply = unblocked_by(lambda: inbox.receive().reply(header=2), lambda: channel.request(None))
    assert reply.header == 2

# Green threads contend with memlane's own threads for its lock.
shared, finished = memlane.allocate(8, type="host").share(), []


def open_and_add():
    for _ in range(20):
        with memlane.open(shared.key) as opened:
            opened.counter(0).add()
            opened.__dlpack__()
    finished.append(True)


for _ in range(5):
    spawn(open_and_add)
print(memlane.open(shared.key).counter(0).wait(100, 30))
while len(finished) < 5:
    time.sleep(0.005)
