// Recursion: the queens problem below a given first row, and a pair of functions that call each
// other.

__device__ int placements(unsigned full, unsigned columns, unsigned left, unsigned right) {
    if (columns == full) return 1;
    int found = 0;
    for (unsigned open = full & ~(columns | left | right); open != 0; open &= open - 1) {
        const unsigned queen = 1u << (__ffs(open) - 1);
        found += placements(full, columns | queen, (left | queen) << 1, (right | queen) >> 1);
    }
    return found;
}

__device__ unsigned gcd(unsigned a, unsigned b);

__device__ __noinline__ unsigned gcd_of_remainder(unsigned a, unsigned b) { return gcd(b, a % b); }

__device__ __noinline__ unsigned gcd(unsigned a, unsigned b) {
    if (b == 0) return a;
    return gcd_of_remainder(a, b);
}

__global__ void search(const unsigned* numbers, int* solutions, unsigned* divisors) {
    const unsigned t = threadIdx.x, queen = 1u << t;
    solutions[t] = placements((1u << blockDim.x) - 1, queen, queen << 1, queen >> 1);
    divisors[t] = gcd(numbers[t], 360);
}
