"""A Numba kernel that lacks a barrier. Correct with FIXED=1."""

import os

import numpy
from numba import cuda, float32

FIXED = "FIXED" in os.environ


@cuda.jit
def reverse(values):
    row = cuda.shared.array(64, float32)
    at = cuda.threadIdx.x
    row[at] = values[at]
    if FIXED:
        cuda.syncthreads()
    values[at] = row[63 - at]


values = cuda.to_device(numpy.arange(64, dtype=numpy.float32))
reverse[1, 64](values)
print(values.copy_to_host()[0])
