"""The last thread reads one element past its array, within CuPy's pool. Correct with FIXED=1."""

import os

import cupy

SOURCE = r"""
extern "C" __global__ void shift(const float* source, float* target, int count) {
    int at = blockIdx.x * blockDim.x + threadIdx.x;
    if (at < count) target[at] = source[at + 1];
}
"""

x = cupy.ones(200, dtype=cupy.float32)
y = cupy.zeros_like(x)
count = cupy.int32(199 if "FIXED" in os.environ else 200)
cupy.RawKernel(SOURCE, "shift")((2,), (128,), (x, y, count))
print(y.get().sum())
