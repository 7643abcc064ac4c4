// A breadth-first search by one block, with its frontiers as bit sets and a voting barrier.

constexpr int kNodes = 96, kDegree = 2;

__global__ void levels(const unsigned char* edges, int* depths) {
    __shared__ unsigned reached[kNodes / 32];
    const int node = threadIdx.x;
    if (node < kNodes / 32) reached[node] = 0;
    int depth = node == 0 ? 0 : -1;
    for (int level = 0; __syncthreads_or(depth == level); ++level) {
        if (depth == level) {
            for (int e = 0; e < kDegree; ++e) {
                const int next = edges[node * kDegree + e];
                atomicOr(&reached[next / 32], 1u << next % 32);
            }
        }
        __syncthreads();  // marked
        if (depth < 0 && (reached[node / 32] >> node % 32 & 1)) depth = level + 1;
    }
    depths[node] = depth;
}
