// A buffer of n elements: `values` again and again, or else each index divided by `repeat`.
template <class T>
T* @(size_t n, std::initializer_list<T> values, size_t repeat = 1) {
    T *host = new T[n], *device;
    for (size_t i = 0; i < n; ++i) host[i] = values.size() ? values.begin()[i % values.size()] : T(i / repeat);
    cudaMalloc(&device, n * sizeof(T));
    cudaMemcpy(device, host, n * sizeof(T), cudaMemcpyHostToDevice);
    return device;
}
