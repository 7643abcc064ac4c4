// A program prints one line for each row: how to compare it, its label, and its words.
//
// `bits` must agree exactly. `f32 0.01` and `f16 0.01` are floats that may differ by so much.
#pragma once
#include <cstdio>
#include <cstring>
#include <cuda_fp16.h>
#include <vector>

typedef unsigned long long u64;

constexpr int kRows = 200, kLabelBytes = 252, kWords = 2048;

struct Row {
    char label[kLabelBytes];
    unsigned count, words[kWords];
};

__host__ __device__ inline unsigned drawn(unsigned stream, unsigned index) {
    u64 z = (u64(SEED) << 48 | u64(stream) << 24 | index) * 0x9e3779b97f4a7c15;
    z = (z ^ z >> 30) * 0xbf58476d1ce4e5b9;
    return unsigned((z ^ z >> 27) * 0x94d049bb133111eb >> 32);
}

// How the words of an operand are drawn. No sum of products of the `Few` kinds is ever rounded.
enum Draw {
    Bits, NearLimits, FewF16, FewBF16, FewTF32, FewF32, FewE4M3, FewE5M2, AnyF16, AnyBF16, AnyF32,
    AnyE4M3, AnyF64, Pairs, Halves,
};

__host__ __device__ inline unsigned element(Draw how, unsigned noise, int bits) {
    const unsigned sign = (noise >> 31) << (bits - 1), scale = noise >> 8 & 1, half = noise >> 9 & 1;
    const unsigned pairs[] = {4, 8, 9, 12, 13, 14};
    switch (how) {
    case NearLimits: return 0x80000000 + (noise & 0x1ffff) - 0x10000;
    case FewF16: return sign | (15 + scale) << 10 | half << 9;
    case FewBF16: return sign | (127 + scale) << 7 | half << 6;
    case FewTF32: return sign | (127 + scale) << 23 | half << 22 | (noise >> 10 & 0x1fff);
    case FewF32: return sign | (127 + scale) << 23 | half << 22;
    case FewE4M3: return sign | (7 + scale) << 3 | half << 2;
    case FewE5M2: return sign | (15 + scale) << 2 | half << 1;
    case AnyF16: return sign | noise % 0x1000 + 0x2c00;
    case AnyBF16: return sign | noise % 0x200 + 0x3d80;
    case AnyF32: return sign | noise % 0x2000000 + 0x3d800000;
    case AnyE4M3: return sign | noise % 0x38;
    case AnyF64: return sign | noise % 0x400000 + 0x3fb00000;
    case Pairs: return pairs[noise % 6];
    case Halves: return half ? 4 : 14;
    default: return noise;
    }
}

__host__ __device__ __noinline__ inline unsigned word(Draw how, unsigned stream, unsigned index) {
    const int widths[] = {32, 32, 16, 16, 32, 32, 8, 8, 16, 16, 32, 8, 32, 4, 4}, bits = widths[how];
    unsigned all = 0;
    for (int at = 0; at < 32; at += bits) all |= element(how, drawn(stream, index * 8 + at / 4), bits) << at;
    return all;
}

// Each thread of the launch adds `count` words.
__device__ __noinline__ inline void note(Row* row, const char* label, const unsigned* words, int count) {
    const int thread = blockIdx.x * blockDim.x + threadIdx.x;
    for (int i = 0; i < count; ++i) row->words[thread * count + i] = words[i];
    if (thread != 0) return;
    row->count = gridDim.x * blockDim.x * count;
    for (int i = 0; label[i] != 0 && i + 1 < kLabelBytes; ++i) row->label[i] = label[i];
}

inline void need(int error, const char* what) {
    if (error) printf("bits %s fails: %x\n", what, error);
}

template <typename T>
T* on_device(const std::vector<T>& values) {
    T* copy;
    cudaMalloc(&copy, values.size() * sizeof(T));
    cudaMemcpy(copy, values.data(), values.size() * sizeof(T), cudaMemcpyHostToDevice);
    return copy;
}

inline unsigned* drawn_words(Draw how, unsigned stream, size_t count) {
    std::vector<unsigned> words(count);
    for (size_t i = 0; i < count; ++i) words[i] = word(how, stream, i);
    return on_device(words);
}

inline void print(const char* label, const void* on_device, size_t count) {
    std::vector<unsigned> words(count);
    need(cudaMemcpy(words.data(), on_device, 4 * count, cudaMemcpyDeviceToHost), label);
    printf("%s:", label);
    for (unsigned each : words) printf(" %x", each);
    puts("");
}

inline Row* blank_rows(int count = kRows) { return on_device(std::vector<Row>(count)); }

inline void print(Row* rows, int count = kRows) {
    std::vector<Row> all(count);
    need(cudaMemcpy(all.data(), rows, count * sizeof(Row), cudaMemcpyDeviceToHost), "a launch");
    for (int i = 0; i < count && all[i].count != 0; ++i) print(all[i].label, rows[i].words, all[i].count);
}

// A thread's registers: `a0` to `d7`, the same as 64-bit `A0` to `D3`, and `e`.
struct alignas(16) Registers {
    unsigned a[16], b[8], c[8], d[8], e;
};

__device__ __noinline__ inline Registers drawn_registers(unsigned row, Draw a, Draw b, Draw c, Draw e) {
    Registers all;
    for (int i = 0; i < 16; ++i) all.a[i] = word(a, 4 * row, threadIdx.x * 16 + i);
    for (int i = 0; i < 8; ++i) all.b[i] = word(b, 4 * row + 1, threadIdx.x * 8 + i);
    for (int i = 0; i < 8; ++i) all.d[i] = all.c[i] = word(c, 4 * row + 2, threadIdx.x * 8 + i);
    all.e = word(e, 4 * row + 3, threadIdx.x);
    return all;
}

#define R1(r) "{" #r "0}"
#define R2(r) "{" #r "0," #r "1}"
#define R4(r) "{" #r "0," #r "1," #r "2," #r "3}"
#define UPPER(r) "{" #r "4," #r "5," #r "6," #r "7}"
#define R8(r) "{" #r "0," #r "1," #r "2," #r "3," #r "4," #r "5," #r "6," #r "7}"
#define LOAD8(r, at) "ld.v4.b32 " R4(r) ",[%0+" #at "]; ld.v4.b32 " UPPER(r) ",[%0+16+" #at "];"
#define LOAD4(r, at) "ld.v2.b64 " R2(r) ",[%0+" #at "]; ld.v2.b64 {" #r "2," #r "3},[%0+16+" #at "];"
#define WORDS_IN "{.reg .b32 a<8>, b<8>, c<8>, d<8>, e; ld.b32 e,[%0+160];" LOAD8(a, 0) LOAD8(b, 64) LOAD8(c, 96) LOAD8(d, 128)
#define WORDS_OUT "st.v4.b32 [%0+128]," R4(d) "; st.v4.b32 [%0+144]," UPPER(d) ";}"
#define DOUBLES_IN "{.reg .f64 A<8>, B<4>, C<4>, D<4>;" LOAD4(A, 0) LOAD4(B, 64) LOAD4(C, 96) LOAD4(D, 128) \
    "ld.v2.b64 {A4,A5},[%0+32]; ld.v2.b64 {A6,A7},[%0+48];"
#define DOUBLES_OUT "st.v2.b64 [%0+128],{D0,D1}; st.v2.b64 [%0+144],{D2,D3};}"

// Runs `text`, in which %1 and %2 are `first` and `second`, and notes `d`. The row is `rows[row]`.
#define ANY_ROW(width, check, label, text, A, B, C, E, first, second)                                 \
    {                                                                                                 \
        Registers all = drawn_registers(row, A, B, C, E);                                             \
        asm volatile(width##_IN text width##_OUT ::"l"(&all), "l"(first), "l"(second) : "memory");    \
        note(rows + row++, check " " label, all.d, 8);                                                \
    }
