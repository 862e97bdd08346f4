"""The Triton peer's kernel. Each program copies 32 KiB, with 16-byte loads and stores."""

import triton
import triton.language as tl


@triton.jit(do_not_specialize=["count"])
def copy_blocks(
    table,  # For each plane, the addresses of its source and its target.
    ids,  # `count` source blocks, then `count` target blocks.
    count,  # A multiple of BLOCKS.
    BLOCKS: tl.constexpr,  # For each program.
    A: tl.constexpr,  # A block of one plane has the shape [A, B, C], and is dense in the target.
    B: tl.constexpr,
    C: tl.constexpr,
    BLOCK_STRIDE: tl.constexpr,  # The source's strides, in elements.
    A_STRIDE: tl.constexpr,
    B_STRIDE: tl.constexpr,
):
    plane = table + 2 * tl.program_id(1)
    source = tl.multiple_of(tl.load(plane).to(tl.pointer_type(tl.int16)), 16)
    target = tl.multiple_of(tl.load(plane + 1).to(tl.pointer_type(tl.int16)), 16)

    pairs = tl.program_id(0) * BLOCKS + tl.arange(0, BLOCKS)
    source += tl.load(ids + pairs)[:, None] * BLOCK_STRIDE
    target += tl.load(ids + count + pairs)[:, None] * (A * B * C)

    i = tl.arange(0, A * B * C)[None, :]
    strided = i // (B * C) * A_STRIDE + i // C % B * B_STRIDE + i % C
    tl.store(target + i, tl.load(source + strided))
