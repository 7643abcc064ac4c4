"""A dependent launch reads the output of the kernel before it, without waiting. Correct with FIXED=1."""

import os

import torch
import triton
import triton.language as tl


@triton.jit
def square(source, target, BLOCK: tl.constexpr):
    tl.extra.cuda.gdc_launch_dependents()
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at)
    tl.store(target + at, x * x)


@triton.jit
def add_one(source, target, BLOCK: tl.constexpr, WAITS: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    if WAITS:
        tl.extra.cuda.gdc_wait()
    tl.store(target + at, tl.load(source + at) + 1)


x, y, z = (torch.arange(512.0).cuda() for _ in range(3))
square[(4,)](x, y, BLOCK=128)
add_one[(4,)](y, z, BLOCK=128, WAITS="FIXED" in os.environ, launch_pdl=True)
torch.cuda.synchronize()
