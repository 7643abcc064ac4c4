#ifdef FIXED
constexpr int kApart = 4;
#else
constexpr int kApart = 1;
#endif

__global__ void k(int* a, int* b) {
    if (threadIdx.x + blockIdx.x) return;
#if VARIANT == 1
    memcpy(a, a + kApart, 4 * sizeof(int));  //!1 overlapping-copy
    b[0] = a[1];
#elif VARIANT == 2
    __shared__ int window[16];
    for (int i = 0; i < 16; ++i) window[i] = a[i];
    __builtin_memcpy(window + kApart, window, a[16]);  //!2 overlapping-copy
    b[0] = window[3];
#else
    struct { char bytes[12]; } text = {"abcdefghijk"};
    auto shift = [&](int by) { memcpy(text.bytes + by, text.bytes, 4); };  //!3 overlapping-copy
    shift(kApart * a[1]);
    b[0] = text.bytes[4];
#endif
}
