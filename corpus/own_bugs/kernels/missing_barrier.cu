// A race in shared memory: the tile is read back with no barrier after it is written.

__global__ void mirror(int* data) {
    __shared__ int tile[128];
    tile[threadIdx.x] = data[threadIdx.x];
    data[threadIdx.x] = tile[127 - threadIdx.x];
}
