"""Reads frames in place, until the producer releases its channel."""

import importlib
import os
from typing import cast

import memlane

with memlane.open_channel(os.environ["CHANNEL_KEY"]) as inbox:
    for message in inbox:
        with message:
            frame, shape = cast("tuple[int, list[int]]", message.header)
            view = message.view("uint8", shape)
            xp = importlib.import_module("torch" if view.type == "cuda" else "numpy")
            pixels = xp.from_dlpack(view)
            span = f"{int(pixels.min())} to {int(pixels.max())}"
            print(f"Consumer {os.getpid()}: frame {frame} spans {span}", flush=True)
            del pixels  # A tensor holds its message's slot.
