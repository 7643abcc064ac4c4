// n elements: `cycle` again and again, or without one, each index divided by `repeat`.
template <class T> T* @(size_t n, std::initializer_list<T> cycle, size_t repeat = 1) {
    T *host = new T[n], *device;
    for (size_t i = 0; i < n; ++i)
        host[i] = cycle.size() ? cycle.begin()[i % cycle.size()] : T(i / repeat);
    cudaMalloc(&device, n * sizeof(T));
    cudaMemcpy(device, host, n * sizeof(T), cudaMemcpyHostToDevice);
    return device;
}
