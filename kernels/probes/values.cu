// Tests whether the compiler exploits the ranges of `bool` and `enum`. Each holds a value that its type
// lacks. A compiler that relies on the ranges drops a test or a mask that an unoptimised build keeps.
enum Two { first, second };
struct Flags { bool on; Two two; };

__device__ __noinline__ int count(const bool& flag) { return flag ? 1 : 0; }

__global__ void ranges(const int* in, long long* out) {
    const bool* flags = (const bool*)in;
    out[0] = flags[4];
    out[1] = !flags[4];
    out[2] = flags[8] + flags[20];
    out[3] = flags[4] == flags[8];
    out[4] = flags[4] && flags[20] ? 5 : 9;
    out[5] = count(flags[20]);
    Flags copy;
    memcpy(&copy, in + 1, sizeof copy);
    out[6] = copy.on;
    out[7] = copy.two > second;
    out[8] = (Two)in[2] > second;
    switch (*(const Two*)(in + 2)) {
        case first: out[9] = 1; break;
        case second: out[9] = 2; break;
    }
}
