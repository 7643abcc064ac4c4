"""Checks a CuPy RawKernel against NumPy. CUDA 13.0 gets the kernel wrong on Hopper."""

import sys

import cupy  # type: ignore[import-not-found]
import numpy  # type: ignore[import-not-found]

SOURCE = r"""
__device__ inline int larger(int a, int b) { return a > b ? a : b; }

__device__ inline int distance(int row_offset, int col_offset) {
    int rows = abs(row_offset);
    return larger(larger(col_offset, -col_offset), rows);
}

extern "C" __global__ void window_totals(const int* row_offsets, const int* col_offsets,
                                         const int* weights, int cells, int radius, int* out) {
    int query = blockIdx.x * blockDim.x + threadIdx.x;
    if (query >= cells) return;
    int count = 0, weight = 0;
    for (int key = 0; key < cells; ++key) {
        int at = query * cells + key;
        if (distance(row_offsets[at], col_offsets[at]) <= radius) {
            count += 1;
            weight += weights[key];
        }
    }
    out[2 * query] = count;
    out[2 * query + 1] = weight;
}
"""
WIDTH, RADIUS = 8, 3
CELLS = WIDTH * WIDTH


def main() -> int:
    """Prints `ok`, or the first wrong cell."""
    rows, cols = numpy.divmod(numpy.arange(CELLS, dtype=numpy.int32), WIDTH)
    row_offsets, col_offsets = rows[:, None] - rows, cols[:, None] - cols
    weights = (numpy.arange(CELLS, dtype=numpy.int32) * 37 + 11) % 101
    near = numpy.maximum(abs(row_offsets), abs(col_offsets)) <= RADIUS
    want = numpy.stack([near.sum(axis=1), near @ weights], axis=1)

    # Freed at once, so that CuPy's allocator carves the arrays out of one large block.
    cupy.empty(1 << 30, dtype=cupy.uint8)
    inputs = [cupy.asarray(array) for array in (row_offsets, col_offsets, weights)]
    out = cupy.zeros((CELLS, 2), dtype=cupy.int32)
    sizes = numpy.int32(CELLS), numpy.int32(RADIUS)
    cupy.RawKernel(SOURCE, "window_totals")((1,), (CELLS,), (*inputs, *sizes, out))

    for cell, (got, wanted) in enumerate(zip(out.get().tolist(), want.tolist())):
        if got != wanted:
            print(f"cell {cell}: got {got} want {wanted}")
            return 1
    print("ok")
    return 0


if __name__ == "__main__":
    sys.exit(main())
