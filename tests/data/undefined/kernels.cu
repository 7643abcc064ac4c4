// Kernels with undefined behaviour that an optimiser can use. Each begins at a line `//// NAME KIND`, and
// is compiled by itself. KIND is the finding or the doubt that it must get. `a[i]` is `i`.

//// pointer_wraps_in_a_comparison pointer-overflow
__global__ void k(int* a, int* b) {
    volatile size_t n = 1ul << 62;
    b[0] = a + n < a + 4;
}
//// pointer_wraps_in_an_overflow_test pointer-overflow
__global__ void k(int* a, int* b) {
    char* p = (char*)a;
    volatile size_t n = 1ul << 63;
    b[0] = p + n < p;
}
//// address_of_an_element_wraps pointer-overflow
__global__ void k(int* a, int* b) {
    volatile long huge = 1l << 62;
    long n = huge;
    b[0] = &a[n] == &a[0];
    b[1] = &a[n] > &a[2];
}
//// index_wraps_to_the_first_element pointer-overflow
__global__ void k(int* a, int* b) {
    int x[4] = {a[1], a[2], a[3], a[4]};
    volatile long huge = 1l << 62;
    long n = huge | 1l << 62;
    x[n] = 9;
    b[0] = x[0];
}
//// pointer_step_wraps pointer-overflow
__global__ void k(int* a, int* b) {
    int* p = a;
    volatile long huge = 1l << 62;
    p += huge;
    b[0] = p - a != 0;
    b[1] = p > a + 1;
}
//// pointer_leaves_and_comes_back pointer-overflow
__device__ __noinline__ int* before(int* p, int n) { return p - n; }
__global__ void k(int* a, int* b) {
    int x[2] = {a[1], a[2]};
    int* q = before(x, a[50]);
    x[0] = 3;
    q[50] = 7;
    b[0] = x[0];
}
//// shared_pointer_before_its_array pointer-overflow
__global__ void k(int* a, int* b) {
    __shared__ int tile[8];
    int* p = tile - ((long)a[1] << 30);
    b[0] = p < tile;
    b[1] = p == tile;
}
//// offset_from_null pointer-overflow
__global__ void k(int* a, int* b) {
    char* p = a[1] ? nullptr : (char*)a;
    b[0] = p + a[8] == nullptr;
}
//// one_local_reached_from_another placement
__global__ void k(int* a, int* b) {
    int x[2] = {1, 2}, y[2] = {3, 4};
    x[y - x] = a[9];
    b[0] = y[0];
}
//// one_buffer_reached_from_another pointer-overflow
__global__ void k(int* __restrict__ a, int* __restrict__ b) {
    b[0] = 1;
    a[b - a] = 2;
    b[1] = b[0];
}
//// order_of_unrelated_locals placement
__global__ void k(int* a, int* b) {
    int x[4] = {}, y[8] = {};
    x[a[1]] = y[a[2]] = 1;
    b[0] = (x < y) + x[a[2]] + y[a[1]];
}
//// two_dynamic_arrays strict-aliasing
__global__ void k(int* a, int* b) {
    extern __shared__ int keys[];
    extern __shared__ float weights[];
    keys[a[0]] = a[5];
    weights[a[0]] = 1.0f;
    b[0] = keys[a[0]];
}
//// two_dynamic_arrays_of_one_type strict-aliasing
extern __shared__ int first[], second[];
__global__ void k(int* a, int* b) {
    first[0] = a[5];
    second[0] = a[6];
    b[0] = first[0];
}
//// dynamic_arrays_in_two_functions strict-aliasing
__device__ void clear() {
    extern __shared__ short halves[];
    halves[0] = 0;
}
__global__ void k(int* a, int* b) {
    extern __shared__ int words[];
    words[0] = a[5];
    clear();
    b[0] = words[0];
}
//// float_through_an_int_pointer pointer-cast
__device__ __noinline__ int set(int* i, float* f) { *i = 1; *f = 2; return *i; }
__global__ void k(int* a, int* b) { b[1] = set(b, (float*)b + a[0]); }
//// two_types_through_void pointer-cast
__device__ __noinline__ int set(int* i, short* s) { *i = 1; *s = 2; return *i; }
__global__ void k(int* a, int* b) {
    void* raw = b + a[0];
    b[1] = set(b, static_cast<short*>(raw));
}
//// pointers_to_members_of_a_union pointer-cast
union Word { int i; float f; };
__device__ __noinline__ int set(int* i, float* f) { *i = 1; *f = 2; return *i; }
__global__ void k(int* a, int* b) {
    Word words[2];
    b[0] = set(&words[0].i, &words[a[0]].f);
}
//// inactive_member_of_a_union pointer-cast
__global__ void k(int* a, int* b) {
    union { int i; short halves[2]; } word;
    word.i = a[7];
    word.halves[a[0]] = 1;
    b[0] = word.i;
}
//// member_runs_into_the_next member-overrun
__global__ void k(int* a, int* b) {
    struct { int row[2], next; } s = {{a[1], a[2]}, a[3]};
    s.row[a[2]] = 9;
    b[0] = s.next;
}
//// member_of_a_shared_struct_runs_into_the_next member-overrun
struct Tile { int keys[4], count; };
__global__ void k(int* a, int* b) {
    __shared__ Tile tile;
    tile.count = 1;
    tile.keys[a[4]] = 9;
    b[0] = tile.count;
}
//// row_runs_into_the_next member-overrun
__global__ void k(int* a, int* b) {
    int grid[2][2] = {{1, 2}, {3, 4}};
    grid[0][a[2]] = 9;
    b[0] = grid[1][0];
}
//// method_reads_past_its_member member-overrun
struct Pair {
    int low[2], high[2];
    __device__ int sum(int n) const { int total = 0; for (int i = 0; i < n; ++i) total += low[i]; return total; }
};
__global__ void k(int* a, int* b) {
    Pair pair = {{a[1], a[2]}, {a[3], a[4]}};
    b[0] = pair.sum(a[4]);
}
//// pointer_to_a_member_runs_into_the_next member-overrun
__global__ void k(int* a, int* b) {
    struct { int row[2], next; } s = {{a[1], a[2]}, a[3]};
    *(s.row + a[2]) = 9;
    b[0] = s.next;
}
//// callee_runs_past_a_member member-bounds
__device__ void fill(int* row, int n) { for (int i = 0; i < n; ++i) row[i] = 9; }
__global__ void k(int* a, int* b) {
    struct { int row[2], next; } s = {{a[1], a[2]}, a[3]};
    fill(s.row, a[3]);
    b[0] = s.next;
}
//// sum_overflows signed-overflow
__global__ void k(int* a, int* b) {
    int most = a[1] + 2147483646;
    b[0] = most + 1 > most;
}
//// product_overflows signed-overflow
__global__ void k(int* a, int* b) {
    int x = a[1] + 1073741823;
    b[0] = x * 4 / 4;
}
//// counter_overflows signed-overflow
__global__ void k(int* a, int* b) {
    int n = 0;
    for (int i = a[1] + 2147483640; i > 0 && n < 20; ++i) ++n;
    b[0] = n;
}
//// int_min_is_negated signed-overflow
__global__ void k(int* a, int* b) {
    int least = a[1] ^ 0x80000001;
    b[0] = least < 0 && -least > 0;
}
//// magnitude_of_int_min signed-overflow
__global__ void k(int* a, int* b) {
    int least = a[1] ^ 0x80000001;
    b[0] = abs(least) < 0;
}
//// overflow_in_a_constexpr_function signed-overflow
constexpr __device__ bool grows(long x) { return x + 1 > x; }
__global__ void k(int* a, int* b) { b[0] = grows(0x7ffffffffffffffe + a[1]); }
//// overflow_in_the_toolkits_header signed-overflow
#include <cuda/std/numeric>
__global__ void k(int* a, int* b) {
    int most = a[1] + 2147483646, one[1] = {1};
    b[0] = cuda::std::accumulate(one, one + 1, most) > most;
}
//// left_shift_overflows invalid-value
__global__ void k(int* a, int* b) {
    int x = a[1] + 1073741823;
    b[0] = (x << 2) >> 2 == x;
}
//// shift_by_the_width wide-shift
__global__ void k(int* a, int* b) { b[0] = (1 << a[32]) != 0; }
//// float_beyond_an_int conversion
__global__ void k(int* a, int* b) {
    float large = 1e20f;
    b[0] = (int)large;
    b[1] = (unsigned)-large;
}
//// float_beyond_a_byte conversion
__global__ void k(int* a, int* b) {
    unsigned char byte = (float)(a[200] * 2);
    b[0] = byte;
}
//// integer_comes_back_from_a_float conversion
__global__ void k(int* a, int* b) {
    short small = -a[7];
    b[0] = (unsigned)(float)small;
}
//// bool_of_two value-range
__global__ void k(int* a, int* b) {
    const bool* flags = (const bool*)a;
    b[0] = flags[8] ? 1 : 0;
    b[1] = !flags[8];
    b[2] = flags[8];
}
//// bool_copied_from_a_byte value-range
__global__ void k(int* a, int* b) {
    bool flag;
    memcpy(&flag, a + 6, 1);
    b[0] = flag + flag;
    b[1] = flag == true;
}
//// enum_beyond_its_range value-range
enum Two { first, second };
__global__ void k(int* a, int* b) {
    Two two = (Two)a[7];
    b[0] = two > second;
}
//// leading_zeros_of_zero invalid-value
__global__ void k(int* a, int* b) { b[0] = __builtin_clz(a[0]) == 32; }
//// reference_to_null invalid-value
__device__ int is_there(int& x) { return &x != nullptr; }
__global__ void k(int* a, int* b) { b[0] = is_there(*(a[1] ? nullptr : a)); }
//// method_of_null invalid-value
struct Node {
    int value;
    __device__ __noinline__ int get() { return this ? 1 : 2; }
};
__global__ void k(int* a, int* b) { b[0] = ((Node*)(long)a[0])->get(); }
//// misaligned_reference invalid-value
__device__ __noinline__ int low_bits(int4& v) { return (size_t)&v & 15; }
__global__ void k(int* a, int* b) { b[0] = low_bits(*(int4*)(a + a[1])); }
//// false_alignment assumption
__global__ void k(int* a, int* b) { b[0] = (size_t)__builtin_assume_aligned(a + a[1], 16) & 15; }
//// false_assumption false-assumption
__global__ void k(int* a, int* b) {
    __builtin_assume(a[3] > 5);
    b[0] = a[3] > 5;
}
//// unreachable_is_reached false-assumption
__global__ void k(int* a, int* b) {
    if (a[3] == 3) __builtin_unreachable();
    b[0] = a[3] == 3;
}
//// impure_function assumption
__device__ __noinline__ __attribute__((const)) int next(int* counter) { return ++*counter; }
__global__ void k(int* a, int* b) { b[0] = next(a) + next(a); }
//// struct_is_not_returned missing-return
struct Pair { int x, y; };
__device__ Pair make(int n, int* log) {
    if (n > 5) return {n, n};
    *log = 1;
}
__global__ void k(int* a, int* b) { make(a[1], b); }
//// lambda_returns_nothing missing-return
__global__ void k(int* a, int* b) {
    auto pick = [&](int n) { if (n > 5) return make_int2(n, n); b[1] = 1; };
    pick(a[1]);
}
//// reference_outlives_a_temporary out-of-bounds
__device__ const int& larger(const int& x, const int& y) { return x > y ? x : y; }
__global__ void k(int* a, int* b) {
    const int& most = larger(a[1] + 1, 50);
    b[0] = most;
}
//// pointer_into_a_temporary out-of-bounds
struct Four {
    int items[4];
    __device__ const int* data() const { return items; }
};
__device__ Four count(int n) { return {{n, n + 1, n + 2, n + 3}}; }
__global__ void k(int* a, int* b) {
    const int* p;
    p = count(a[1]).data();
    b[0] = count(a[9]).items[a[1]] + p[a[1]];
}
//// view_of_a_temporary out-of-bounds
struct View {
    const int& held;
    __device__ View(const int& x) : held(x) {}
};
__global__ void k(int* a, int* b) {
    View view(a[1] + 1);
    b[0] = view.held;
}
//// struct_is_used_after_its_scope out-of-bounds
struct Four { int items[4]; };
__global__ void k(int* a, int* b) {
    int* p;
    {
        Four first = {{a[1], a[2], a[3], a[4]}};
        p = first.items;
    }
    {
        Four second = {{a[5], a[6], a[7], a[8]}};
        b[1] = second.items[a[1]];
    }
    b[0] = p[a[1]];
}
//// struct_keeps_the_round_before uninitialised
struct Pair { int x, y; };
__global__ void k(int* a, int* b) {
    for (int i = 0; i < a[2]; ++i) {
        Pair pair;
        if (i == 0) pair.x = a[7];
        b[i] = pair.x;
    }
}
//// member_is_never_written unwritten-member
struct Pair { int x, y; };
__global__ void k(int* a, int* b) {
    Pair pair;
    pair.x = a[1];
    *(Pair*)b = pair;
}
//// constant_is_written out-of-bounds
__global__ void k(int* a, int* b) {
    const int limit = 5;
    *const_cast<int*>(&limit) = a[9];
    b[0] = *(const int*)&limit;
}
//// constant_table_is_written_by_a_callee out-of-bounds
__device__ const int table[2] = {1, 2};
__device__ void set(const int* p, int value) { *(int*)p = value; }
__global__ void k(int* a, int* b) {
    set(table + a[0], a[9]);
    b[0] = table[0];
}
//// call_with_another_type dynamic-type
__device__ __noinline__ int twice(int x) { return 2 * x; }
__global__ void k(int* a, int* b) { b[0] = ((int (*)(float))twice)(a[3]); }
//// cast_to_the_wrong_class dynamic-type
struct Shape { virtual __device__ int sides() { return 0; } };
struct Square final : Shape { __device__ int sides() override { return 4; } };
struct Line final : Shape { __device__ int sides() override { return 1; } };
__global__ void k(int* a, int* b) {
    Line line;
    Shape* shape = &line;
    b[0] = static_cast<Square*>(shape)->sides();
}
//// object_is_used_after_its_destructor dynamic-type
struct Box {
    int held;
    __device__ ~Box() { held = 0; }
};
__global__ void k(int* a, int* b) {
    Box* box = (Box*)b;
    box->held = a[5];
    box->~Box();
    b[1] = box->held;
}
//// division_by_zero division-by-zero
__global__ void k(int* a, int* b) { b[0] = a[0] / a[0]; }
//// low_bits_of_a_shared_address placement
__global__ void k(int* a, int* b) {
    __shared__ int first[4], tile[4];
    first[a[1]] = tile[a[1]] = 1;
    b[0] = ((unsigned)__cvta_generic_to_shared(tile) & 1023) + tile[a[2] - 1] + first[a[3] - 2];
}
//// pointer_wraps_in_the_toolkits_header no-right-build
#include <cuda/std/iterator>
__global__ void k(int* a, int* b) {
    volatile long n = 1l << 62;
    b[0] = cuda::std::next(a, n) < a + 4;
}
//// pointer_past_the_end_is_compared pointer-comparison
__global__ void k(int* a, int* b) {
    int x[4] = {}, y[4] = {};
    b[0] = x + a[9] > x + 4;
    b[1] = x[a[1]] + y[a[1]];
}
//// too_wide_for_a_parameter misaligned
struct Eight { short items[8]; };
__device__ int first(Eight eight) {
    int4* wide = (int4*)&eight;
    int4 all = *wide;
    return all.x;
}
__global__ void k(int* a, int* b) { b[0] = first(*(Eight*)a); }
//// too_wide_on_a_busy_line misaligned
__global__ void k(int* a, int* b) {
    int part[4];
    *(int4*)part = *(int4*)a, b[1] = a[1], b[2] = a[2];
    b[0] = part[a[1]];
}
