// Checksums from a table in a device variable, which an earlier launch fills from a constant.

struct Recipe {
    unsigned char reflected;
    unsigned polynomial, seed;
};

__constant__ Recipe recipe = {1, 0xedb88320u, 0xffffffffu};
__device__ unsigned table[256];
__device__ const char salt[] = "pepper";
__device__ const char* salt_start = salt + 1;

__global__ void fill_table() {
    unsigned entry = threadIdx.x;
    for (int bit = 0; bit < 8; ++bit) {
        entry = entry >> 1 ^ (entry & recipe.reflected ? recipe.polynomial : 0);
    }
    table[threadIdx.x] = entry;
}

__device__ unsigned absorb(unsigned crc, unsigned char byte) {
    return table[(crc ^ byte) & 0xff] ^ crc >> 8;
}

__global__ void checksum(const unsigned char* messages, int length, unsigned* checksums) {
    unsigned crc = recipe.seed;
    for (const char* c = salt_start; *c; ++c) crc = absorb(crc, *c);
    for (int i = 0; i < length; ++i) crc = absorb(crc, messages[threadIdx.x * length + i]);
    checksums[threadIdx.x] = ~crc;
}
