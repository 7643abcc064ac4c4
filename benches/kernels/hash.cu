// Integer arithmetic in registers, with a call in each round.
__device__ unsigned mix(unsigned x, unsigned round) {
    x = (x ^ x >> 15) * 0x2c1b3c6du + round;
    return x & 1 ? x ^ x << 7 : x + (x >> 3);
}

__global__ void hash(unsigned* out, unsigned rounds) {
    const unsigned i = blockIdx.x * blockDim.x + threadIdx.x;
    unsigned x = i;
    for (unsigned round = 0; round < rounds; ++round) x = mix(x, round);
    out[i] = x;
}
