"""GPU and host memory shared between processes: the Python end of memlane."""

from importlib import import_module
from typing import TYPE_CHECKING

from ._channels.channel import Channel, create_channel
from ._channels.dispatcher import ChannelStats
from ._channels.inbox import Inbox, open_channel, open_channel_async
from ._channels.message import Message, Signal
from ._channels.payload import Reply, Slot
from ._counter import Counter
from ._errors import ErrorCode, MemlaneError
from ._keys.service import Importer
from ._memory import Memory, allocate, open, open_async, share
from ._names.lookup import lookup, lookup_async, watch, watch_async
from ._names.publication import Publication, publish
from ._sets.opening import TensorSet, open_tensors, open_tensors_async
from ._sets.sharing import share_tensors
from ._share import Share
from ._transfers.calls import copy, get, put
from ._transfers.mem_list import MemList, create_local_mem_list, create_remote_mem_list
from ._transfers.sides import Blocks, blocks, stack_blocks
from ._transfers.transfer import Transfer
from ._view import View

__all__ = [
    "Blocks",
    "Channel",
    "ChannelStats",
    "Counter",
    "ErrorCode",
    "Importer",
    "Inbox",
    "MemList",
    "MemlaneError",
    "Memory",
    "Message",
    "Publication",
    "Reply",
    "Share",
    "Signal",
    "Slot",
    "TensorSet",
    "Transfer",
    "View",
    "allocate",
    "blocks",
    "copy",
    "create_channel",
    "create_local_mem_list",
    "create_remote_mem_list",
    "get",
    "lookup",
    "lookup_async",
    "open",
    "open_async",
    "open_channel",
    "open_channel_async",
    "open_tensors",
    "open_tensors_async",
    "publish",
    "put",
    "share",
    "share_tensors",
    "stack_blocks",
    "watch",
    "watch_async",
]


if TYPE_CHECKING:
    from . import torch as torch
else:

    def __getattr__(name):
        """Imports `memlane.torch`, and so PyTorch, only on first use."""
        if name != "torch":
            raise AttributeError(f"module 'memlane' has no attribute {name!r}")
        return import_module(".torch", __name__)
