// Correct code in many styles. Its instrumented build must compile and give no finding.
#include <cuda_fp16.h>
#include <cuda/std/array>
#include <cuda/std/utility>

enum Side { left, right };
enum class Mode : char { plain = 1 };
template <int n> struct Int {
    static constexpr int value = n;
    constexpr __device__ operator int() const { return n; }
};
struct Traits {
    static constexpr int widths[2] = {1, 2};
    static constexpr float scale = 2;
    static constexpr Side side = right;
    static constexpr Int<2> two{};
};
struct Bits { unsigned low : 3; int high : 5; Side side : 1; };
struct __attribute__((packed)) Packed { char tag; int items[2]; };
struct Tail { int count, items[1]; };
struct Offset { int by; };
__device__ int* operator+(int* p, Offset o) { return p + o.by; }
struct Stream {
    int sum;
    __device__ Stream& operator<<(int x) { return sum += x, *this; }
    __device__ int& operator[](Side) { return sum; }
    __device__ Stream* self() { return this; }
};
struct Counted {
    int* count;
    int own[2];
    __device__ Counted(int* count) : count(count), own{1, 2} {}
    __device__ Counted(const Counted&) = delete;
    __device__ ~Counted() { *count += own[1]; }
};
struct Row {
    int items[4];
    __device__ const int* begin() const { return items; }
    __device__ const int* end() const { return &items[4]; }
};
struct Ref { const int& held; };
struct Span { const int* first; };

__device__ const int table[3] = {1, 2, 3};
constexpr int host_table[2] = {3, 4};
constexpr __device__ int last(const int* p, int n) { return *(p + n - 1) + (p + n)[-1] + (1 << n); }
__device__ const int& larger(const int& x, const int& y) { return x > y ? x : y; }
__device__ Row row(int n) { return {{n, n, n, n}}; }
__device__ Span span_of(const Row& r) { return {r.items}; }
__device__ Row either(int n) {
    if (n) { Row r = row(1); int* p; p = r.items; *p = 2; return r; } else return row(0);
}
template <class T> __device__ T maybe(int* p) {
    if constexpr (sizeof(T*) == 0) return T();
    *p = 1;
}
template <class... T> __device__ int total(T... all) { return (0 + ... + all) + (all * ...); }
template <class T, int n> __device__ int generic(T* __restrict__ p, T (&array)[n]) {
    p += 2, p -= 1, --p, p++;
    return (T)*p + (T)-array[n - 1] + (T)+1 + Int<host_table[n - 3] + Traits::widths[n - 3]>::value;
}

__global__ void k(int* a, int* b) {
    extern __shared__ int dynamic[];
    __shared__ volatile int grid[2][4];
    constexpr int few[2] = {1, 2};
    static_assert(last(few, 2) == 8, "");
    const int n = 2 * 2 << 1;
    int sized[n] = {}, three[3] = {1, 2, 3}, i = a[1], sum = 0;
    grid[i][i + 2] = dynamic[i] = 1;
    sum += grid[i][3] + *(grid[i] + 3) + i[a] + "abc"[i] + table[i] + *(1 + a) + *(a + Offset{1});
    sum += a[Int<1>{}] + *(a + Int<1>{}) + a[right] + a[Traits::side] + Traits::side * 2 + Traits::scale * i;
    sum += sizeof(a + 1) + sizeof(grid[i]) + (a + 4 - a) + (&three[3] - three) + sized[i] + generic(a, three);
    sum += abs(-i) + abs(-1.0f) + total(i, 2) + (i << 31 >> 31) + (-i << 3) + __builtin_clz(i);

    Bits bits = {1, 2, left};
    bits.low += 1, ++bits.high, bits.low <<= 1;
    sum += bits.high * 2 + bits.side + 1 + abs(bits.high);
    sum += ((Tail*)a)->items[i + 3] + ((const Packed*)a)->tag;
    Stream stream{0};
    stream << 1 << i;
    stream[right] += stream.self()->sum;
    sum += (int)(__float2half(1) + __float2half(2) * __half(1));
    cuda::std::array<int, 2> pair = {1, 2};
    auto [x, y] = cuda::std::make_pair(i, 2);

    const int &kept = i + 1, &same = larger(kept, x), &chosen = larger(i, y);
    const Row& whole = row(i + 1);
    const int& part = row(i).items[1];
    Ref ref{i + 2};
    Span span = span_of(whole);
    const int* first = whole.begin();
    for (const int& item : row(i)) {
        const int& most = larger(item, sum);
        sum += most > 0;
    }
    sum += same + chosen + part + ref.held + span.first[1] + *first + pair[i] + either(i).items[0];

    for (int round = 0; round < 3; ++round) {
        Counted counted(&sum);
        const int limits[2] = {round, 1};
        Row scratch;
        const int *p, *q;
        p = counted.own, q = limits;
        scratch.items[0] = *p + *q;
        decltype(auto) alias = (three[0]);
        p = &alias;
        if (round == 1) continue;
        switch (round) {
            case 0: { int inner[1] = {1}; p = inner; sum += *p; break; }
            default: sum += scratch.items[0];
        }
    }
    {
        if (i) goto done;
        int skipped[2];
        sum += larger(*skipped, 1);
    done:;
    }
    maybe<void>(b + 1);
    b[0] = sum + three[i - 1] + stream.sum + (int)Mode::plain;
}
