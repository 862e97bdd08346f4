"""Python's ring on ordinary memory, for rings.test.js."""

import ctypes
import json
import struct

from memlane._channels import endpoint
from memlane._channels.ring import Ring

RING = endpoint.MESSAGES
pages = (ctypes.c_ubyte * endpoint.RING_BYTES)()
memory = memoryview(pages).cast("B")


def ring_at(position):
    ring = Ring(pages, RING)
    ring.position = ring._seen = position
    return ring, RING.start + position % RING.capacity


def layout():
    return {
        **{
            name: getattr(endpoint, name.upper())._asdict()
            for name in ("messages", "notices", "answers")
        },
        "wakeMask": endpoint.WAKE_MASKS,
        "waitingAt": endpoint.WAITING_AT,
        "ended": endpoint.ENDED,
        "prefetch": endpoint.PREFETCH,
        "byteLength": endpoint.RING_BYTES,
    }


def write(vector):
    """Returns the record's bytes, and the head after it."""
    ring, at = ring_at(vector["position"])
    header = vector["header"].encode()
    ring.write((vector["kind"], vector["id"], vector["offset"], vector["byteLength"], header))
    return [memory[at : at + 32 + len(header)].hex(), *struct.unpack_from("I", memory, RING.head)]


def read(position, head, data):
    """Returns the records that it finds, and then what was wrong, if anything."""
    ring, at = ring_at(position)
    memory[at : at + 8192] = data.ljust(8192, b"\0")
    struct.pack_into("I", memory, RING.head, head)
    ring.read_head()
    records = [[*map(float, record[:4]), json.dumps(record[4])] for record in iter(ring.read, None)]
    return {"records": records, "corruption": ring.corruption}
