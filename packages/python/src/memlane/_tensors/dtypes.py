"""Element types, and their codes in each protocol."""

from __future__ import annotations

from typing import NamedTuple

from .._checks import invalid


class DType(NamedTuple):
    # As in PyTorch and ml_dtypes.
    name: str
    # The size of one element. Elements narrower than a byte are packed, lowest bits first.
    bits: int
    dlpack_code: int
    # For the array interfaces and for the buffer protocol, where they have the type.
    typestr: str | None = None
    format: bytes | None = None
    # How many numbers one element holds.
    lanes: int = 1

    @property
    def alignment(self) -> int:
        return max(self.bits // 8, 1)

    @property
    def dlpack(self) -> tuple[int, int, int]:
        """The fields of a DLDataType."""
        return self.dlpack_code, self.bits // self.lanes, self.lanes


_ALL = (
    DType("bool", 8, 6, "|b1", b"?"),
    DType("int8", 8, 0, "|i1", b"b"),
    DType("int16", 16, 0, "<i2", b"h"),
    DType("int32", 32, 0, "<i4", b"i"),
    DType("int64", 64, 0, "<i8", b"l"),
    DType("uint8", 8, 1, "|u1", b"B"),
    DType("uint16", 16, 1, "<u2", b"H"),
    DType("uint32", 32, 1, "<u4", b"I"),
    DType("uint64", 64, 1, "<u8", b"L"),
    DType("float16", 16, 2, "<f2", b"e"),
    DType("float32", 32, 2, "<f4", b"f"),
    DType("float64", 64, 2, "<f8", b"d"),
    DType("bfloat16", 16, 4),
    DType("complex32", 32, 5),
    DType("complex64", 64, 5, "<c8"),
    DType("complex128", 128, 5, "<c16"),
    DType("float8_e3m4", 8, 7),
    DType("float8_e4m3", 8, 8),
    DType("float8_e4m3b11fnuz", 8, 9),
    DType("float8_e4m3fn", 8, 10),
    DType("float8_e4m3fnuz", 8, 11),
    DType("float8_e5m2", 8, 12),
    DType("float8_e5m2fnuz", 8, 13),
    DType("float8_e8m0fnu", 8, 14),
    DType("float6_e2m3fn", 6, 15),
    DType("float6_e3m2fn", 6, 16),
    DType("float4_e2m1fn", 4, 17),
    DType("float4_e2m1fn_x2", 8, 17, lanes=2),
)
BY_NAME = {dtype.name: dtype for dtype in _ALL}
BY_DLPACK = {dtype.dlpack: dtype for dtype in _ALL}
BY_TYPESTR = {dtype.typestr: dtype for dtype in _ALL if dtype.typestr}
UINT8 = BY_NAME["uint8"]


def dtype_of(dtype: object) -> DType:
    """Accepts a name, or a NumPy, ml_dtypes, CuPy or PyTorch dtype."""
    if type(dtype) is str and dtype in BY_NAME:
        return BY_NAME[dtype]
    name = dtype.__name__ if isinstance(dtype, type) else str(dtype).removeprefix("torch.")
    if name not in BY_NAME:
        raise invalid("dtype", f"one of {', '.join(BY_NAME)}", dtype)
    return BY_NAME[name]
