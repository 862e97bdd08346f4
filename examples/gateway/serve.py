"""A worker. It runs a model on each request where it lies, and stops if the client has left."""

import os

import memlane

inbox = memlane.open_channel(os.environ["CHANNEL_KEY"], reply_bytes=64 << 20, reply_type="host")
for message in inbox:
    view = message.view("float32", message.header)  # type: ignore[arg-type]
    xp = __import__("torch" if view.type == "cuda" else "numpy")
    hidden = xp.from_dlpack(view)
    for _ in range(int(os.environ.get("LAYERS", 4))):
        hidden = xp.asarray(xp.tanh(hidden))
        if message.signal.aborted:
            break
    with message, inbox.reserve(hidden.nbytes) as out:
        memlane.copy(hidden, out.view()).wait()
        message.reply(out)
