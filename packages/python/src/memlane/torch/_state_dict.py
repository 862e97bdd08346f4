"""Opens a tensor set as a state dict."""

from __future__ import annotations

import torch  # type: ignore[import-not-found]

from .._errors import MemlaneError
from .._sets.opening import TensorSet, open_tensors
from .._tensors.dtypes import dtype_of
from .._tensors.layout import Layout, make_layout


def state_dict(
    key: str | TensorSet,
    *,
    device: int | None = None,
    timeout: float | None = 10,
    strict: bool = False,
) -> dict[str, torch.Tensor]:
    """Returns a set's tensors with no copy, for `load_state_dict(…, assign=True)`.

    It takes a set's key and the options of `open_tensors`, or a set that is open already. Each
    allocation stays mapped until its last tensor is dropped.
    """
    if not isinstance(key, TensorSet):
        return state_dict(open_tensors(key, device=device, timeout=timeout, strict=strict))
    # DLPack takes ten times as long as slicing a storage, so it is used once for each allocation.
    bases = [torch.from_dlpack(memory.__dlpack__()) for memory in key._memories]
    storages = [base.untyped_storage() for base in bases]
    prototypes: dict[tuple[int, int], tuple[torch.Tensor, Layout, int]] = {}
    made: dict[tuple[int, int, int], torch.Tensor] = {}
    tensors = {}
    for name, entry in key._manifest.entries.items():
        allocation, offset, index = entry
        if (tensor := made.get(entry)) is None:
            if not (prototype := prototypes.get((allocation, index))):
                layout = _for_pytorch(name, key._manifest.layouts[index])
                empty = bases[allocation].new_empty(0, dtype=getattr(torch, layout.dtype.name))
                prototype = prototypes[allocation, index] = empty, layout, layout.span
            empty, (dtype, shape, strides), span = prototype
            storage = storages[allocation][offset : offset + span]
            if span and storage.data_ptr() % dtype.alignment:
                key[name]  # Raises the error for a misaligned tensor.
            tensor = made[entry] = empty.new().set_(storage, 0, shape, strides)
        tensors[name] = tensor
    return tensors


def _for_pytorch(name: str, layout: Layout) -> Layout:
    """PyTorch has 4-bit floats only in pairs, along the last axis."""
    dtype, shape, _ = layout
    if dtype.name == "float4_e2m1fn" and layout.is_contiguous and shape and shape[-1] % 2 == 0:
        layout = make_layout(dtype_of("float4_e2m1fn_x2"), (*shape[:-1], shape[-1] // 2))
    if not hasattr(torch, layout.dtype.name):
        message = f"PyTorch has no type for {name!r}, which is {dtype.name}; use open_tensors"
        raise MemlaneError("UNSUPPORTED", message)
    return layout
