"""The Python end of the trials in src/channels. Usage: channel_worker.py ROLE ADDRESS"""

import json
import socket
import struct
import sys
from functools import partial

import memlane

SAMPLE_STRIDE = 4096
MAX_BYTES = 8 << 20
LENGTHS = struct.Struct("<II")


def answer(header: dict[str, int], payload: memoryview) -> dict[str, int]:
    return {"id": header["id"], "sum": sum(payload[::SAMPLE_STRIDE])}


def serve_channel(key: str) -> None:
    inbox = memlane.open_channel(key, reply_bytes=2 * MAX_BYTES, prefetch=16)
    for message in inbox:
        with message:
            header = message.header
            if "echo" in header:
                with inbox.reserve(message.nbytes) as slot:
                    message.reply(slot)
            elif message.nbytes:
                message.reply(header=answer(header, message.memoryview()))
            else:
                message.reply(header={"id": header["id"], "sum": 0})


def serve_socket(path: str) -> None:
    peer = socket.socket(socket.AF_UNIX)
    peer.connect(path)
    reader, buffer = peer.makefile("rb"), memoryview(bytearray(MAX_BYTES))
    while lengths := reader.read(LENGTHS.size):
        header_bytes, nbytes = LENGTHS.unpack(lengths)
        header, payload = json.loads(reader.read(header_bytes)), buffer[:nbytes]
        reader.readinto(payload)
        if "echo" in header:
            peer.sendall(LENGTHS.pack(2, nbytes) + b"{}")
            peer.sendall(payload)
        else:
            text = json.dumps(
                answer(header, payload) if nbytes else {"id": header["id"], "sum": 0}
            ).encode()
            peer.sendall(LENGTHS.pack(len(text), 0) + text)


def serve_tensors(key: str, uses_dlpack: bool = False) -> None:
    import memlane.torch
    import torch

    for message in memlane.open_channel(key):
        with message:
            if uses_dlpack:
                tensor = torch.from_dlpack(message.view())
            else:
                tensor = memlane.torch.as_tensor(message)
            header = message.header and {"sum": int(tensor[::SAMPLE_STRIDE].sum())}
            del tensor
            message.reply(header=header)


role, address = sys.argv[1:]
{
    "channel": serve_channel,
    "socket": serve_socket,
    "tensor": serve_tensors,
    "dlpack": partial(serve_tensors, uses_dlpack=True),
}[role](address)
