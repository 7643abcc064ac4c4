// Tests whether the compiler exploits the aliasing rules. Every pointer points to the same bytes. A
// compiler that relies on the rules keeps the first value stored, while an unoptimised build reads the
// second.
struct Ints { int first, second; };
struct Floats { float first, second; };
union Word { int whole; float real; short halves[2]; };

__device__ __noinline__ int overwrite(int* whole, float* real) { return *whole = 1, *real = 2.0f, *whole; }

__global__ void aliasing(int* ints, float* floats, short* shorts, long long* longs, int4* vector,
                         Ints* pair, Floats* other_pair, char** pointers, long long* out) {
    *ints = 1, *floats = 2.0f, out[0] = *ints;
    *ints = 1, *shorts = 2, out[1] = *ints;
    *shorts = 1, *longs = 2, out[2] = *shorts;
    *floats = 1.0f, *vector = make_int4(0, 0, 0, 0), out[3] = *floats;
    pair->first = 1, other_pair->first = 2.0f, out[4] = pair->first;
    *longs = 1, *pointers = nullptr, out[5] = *longs;

    __shared__ int tile[2];
    int local[2], at = out[6];
    tile[0] = 1, ((float*)tile)[at] = 2.0f, out[6] = tile[0];
    local[0] = 1, ((short*)local)[at] = 2, out[7] = local[0];
    Word words[2];
    words[0].whole = 1, words[at].halves[1] = 2, out[8] = words[0].whole;
    out[9] = overwrite(&words[0].whole, &words[at].real);
}
