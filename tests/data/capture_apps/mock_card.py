"""Calls the mock driver from Python. Its functions are those at the end of mock_driver.cpp."""

import ctypes
import pathlib
import sys
import types

driver = ctypes.CDLL("libcuda.so.1")
driver.cuInit(0)
word = ctypes.c_uint64
driver.mock_allocate.restype = driver.mock_kernel.restype = word


def allocate(size):
    return driver.mock_allocate(word(size))


def kernel(path, symbol):
    image = pathlib.Path(path).read_bytes()
    return driver.mock_kernel(image, word(len(image)), symbol.encode())


def call(function, first=0, second=0):
    driver.mock_call(function.encode(), word(first), word(second))


def launch(kernel, threads, first, second, stream=0, is_dependent=False):
    driver.mock_launch(word(kernel), threads, word(first), word(second), word(stream), is_dependent)


def imitate_pytorch(pool, sizes):
    """Has a pool at that address hold arrays of these sizes, 512 bytes apart."""
    blocks = [{"size": 512, "requested_size": size, "state": "active_allocated"} for size in sizes]
    sys.modules["torch.cuda"] = types.SimpleNamespace(
        is_initialized=lambda: True,
        get_allocator_backend=lambda: "native",
        memory_snapshot=lambda: [{"address": pool, "blocks": blocks}],
    )
