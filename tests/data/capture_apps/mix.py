"""A Triton kernel with the fault of corpus/reports/shift_pair_minus. It prints ok, or got and want."""

import sys

import torch
import triton
import triton.language as tl


@triton.jit
def mix(source, target, count, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    x = tl.load(source + at, mask=at < count).to(tl.uint64)
    tl.store(target + at, ((x << 13) - (x >> 51)).to(tl.int64), mask=at < count)


values = [(0x1E3779B97F4A7C15 * (i + 1)) % 2**62 for i in range(1000)]
source = torch.tensor(values, device="cuda")
target = torch.empty_like(source)
mix[(4,)](source, target, len(values), BLOCK=256)
for x, got in zip(values, target.tolist()):
    want = ((x << 13) - (x >> 51)) % 2**64
    if got % 2**64 != want:
        sys.exit(f"got {got % 2**64} want {want}")
print("ok")
