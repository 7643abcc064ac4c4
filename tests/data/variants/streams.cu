__global__ void fill(int* data) {
    data[threadIdx.x] = threadIdx.x;  //!1 !2 !3 stream-race
}
__global__ void twice(const int* data, int* out) {
    out[threadIdx.x] = 2 * data[threadIdx.x];  //!1 !2 stream-race
}

int main() {
    int *data, *out;
    cudaStream_t one, two;
    cudaEvent_t filled;
    cudaMalloc(&data, 128), cudaMalloc(&out, 128), cudaEventCreate(&filled);
    cudaStreamCreateWithFlags(&one, cudaStreamNonBlocking), cudaStreamCreate(&two);
#if VARIANT == 1  // The event is recorded too early.
    cudaEventRecord(filled, one);
    fill<<<1, 32, 0, one>>>(data);  //!1 stream-race
#ifdef FIXED
    cudaEventRecord(filled, one);
#endif
    cudaStreamWaitEvent(two, filled);
    twice<<<1, 32, 0, two>>>(data, out);  //!1 stream-race, fix cudaDeviceSynchronize()
#elif VARIANT == 2  // The default stream waits only for streams that block.
#ifdef FIXED
    one = two;
#endif
    fill<<<1, 32, 0, one>>>(data);  //!2 stream-race
    twice<<<1, 32>>>(data, out);  //!2 stream-race
#else  // The host waits for the wrong stream.
    fill<<<1, 32, 0, one>>>(data);  //!3 stream-race
#ifdef FIXED
    cudaStreamSynchronize(one);
#endif
    cudaStreamSynchronize(two);
    cudaMemcpyAsync(out, data, 128, cudaMemcpyDeviceToDevice, two);  //!3 stream-race
#endif
    return cudaDeviceSynchronize();
}
