"""Makes a tensor of a channel's payload without DLPack, which takes longer than a whole request.

PyTorch's CUDA graphs make their tensors with the same two private functions.
"""

from __future__ import annotations

import functools
from collections.abc import Callable, Sequence

import torch  # type: ignore[import-not-found]

from .._channels.payload import Payload
from .._checks import invalid
from .._errors import MemlaneError
from .._tensors.dtypes import DType, dtype_of
from .._tensors.layout import Layout, make_layout


def as_tensor(
    payload: Payload, dtype: object = "uint8", shape: int | Sequence[int] | None = None
) -> torch.Tensor:
    """A faster `torch.from_dlpack(payload.view(dtype, shape))`, for a slot, message or reply."""
    if not isinstance(payload, Payload):
        raise invalid("payload", "a slot, a message or a reply", payload)
    element, nbytes = dtype_of(dtype), payload._nbytes
    layout = make_layout(element, -(-8 * nbytes // element.bits) if shape is None else shape)
    if (needed := layout.nbytes) > nbytes:
        message = f"{needed} bytes of {element.name} do not fit in {nbytes}; ask for less"
        raise MemlaneError("OUT_OF_RANGE", message)
    holder = payload._hold()
    mapping = holder.mapping
    mapping.expose()
    device, make_tensor = _tensor_maker(element, mapping.device)
    address = mapping.address + payload._offset
    storage = torch._C._construct_storage_from_data_pointer(address, device, needed)
    # PyTorch keeps a storage's Python object for as long as any tensor uses the storage.
    storage.memlane_holder = holder
    return make_tensor(storage, layout)


@functools.cache
def _tensor_maker(
    element: DType, ordinal: int | None
) -> tuple[torch.device, Callable[[torch.UntypedStorage, Layout], torch.Tensor]]:
    if torch.__version__ < "2.4.dev0":
        message = "as_tensor needs PyTorch 2.4 or later; use torch.from_dlpack(payload.view())"
        raise MemlaneError("UNSUPPORTED", message)
    if not (dtype := getattr(torch, element.name, None)):
        raise MemlaneError("UNSUPPORTED", f"PyTorch has no {element.name}; take it as uint8")
    device = torch.device("cpu") if ordinal is None else torch.device("cuda", ordinal)
    # This also starts PyTorch's CUDA, which the private functions do not.
    empty = torch.empty(0, dtype=dtype, device=device)

    def on_host(storage: torch.UntypedStorage, layout: Layout) -> torch.Tensor:
        return empty.new().set_(storage, 0, layout.shape, layout.strides)

    def on_gpu(storage: torch.UntypedStorage, layout: Layout) -> torch.Tensor:
        fields = {
            "size": layout.shape,
            "stride": layout.strides,
            "dtype": dtype,
            "storage_offset": 0,
        }
        return torch._C._construct_CUDA_Tensor_From_Storage_And_Metadata(fields, storage)

    return device, on_host if ordinal is None else on_gpu
