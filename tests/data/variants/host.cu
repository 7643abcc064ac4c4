__global__ void twice(int* data) {
    data[threadIdx.x] *= 2;  //!1 stream-race
}

int main() {
    int *data, *pinned, seen = 0;
    cudaStream_t stream;
    cudaStreamCreate(&stream), cudaMallocManaged(&data, 128), cudaMallocHost(&pinned, 128);
    for (int i = 0; i < 32; ++i) data[i] = pinned[i] = i;
#if VARIANT == 2
    cudaMemcpyAsync(data, pinned, 128, cudaMemcpyDefault, stream);  //!2 stream-race
#endif
    twice<<<1, 32, 0, stream>>>(data);  //!1 stream-race
#if VARIANT == 3
    cudaMemcpyAsync(pinned, data, 128, cudaMemcpyDefault, stream);  //!3 stream-race
#endif
#ifdef FIXED
    cudaStreamSynchronize(stream);
#endif
#if VARIANT == 1  // The host reads what a kernel still writes.
    seen = data[3];  //!1 stream-race, fix cudaDeviceSynchronize()
#elif VARIANT == 2  // The host refills what a copy still reads.
    pinned[5] = 0;  //!2 stream-race, fix cudaDeviceSynchronize()
#else  // The host reads what a copy still writes.
    seen = pinned[3];  //!3 stream-race, fix cudaDeviceSynchronize()
#endif
    return cudaDeviceSynchronize() + (seen > 6);
}
