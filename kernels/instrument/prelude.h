// Tells the interpreter what PTX does not: which arithmetic is signed, the scope of each
// __restrict__ annotation, how locals are declared, and what the compiler is told to assume. This
// header is C++11, and comes before the source in an instrumented build.
extern "C" __device__ void __reduce_overflow();
extern "C" __device__ void __reduce_promise_begin(const void* where, unsigned id);
extern "C" __device__ void __reduce_promise_end(unsigned id);
extern "C" __device__ void __reduce_aligned(const void* where, unsigned long alignment);
extern "C" __device__ void __reduce_forget(const void* where, unsigned long size);
extern "C" __device__ void __reduce_copies(const void* to, const void* from, unsigned long size);
extern "C" __device__ void __reduce_false();

#pragma nv_diag_suppress 20011, 20013, 20014, 20015
#define REDUCE_BOTH __host__ __device__
// For helpers that only the instrumentation calls. A real call costs many interpreter steps.
#define REDUCE_INLINE __host__ __device__ __forceinline__

namespace __reduce {

struct promise {
    unsigned id;
    REDUCE_BOTH promise(const volatile void* where, unsigned id) : id(id) {
        __reduce_promise_begin((const void*)where, id);
    }
    REDUCE_BOTH ~promise() { __reduce_promise_end(id); }
};

template <class T> REDUCE_BOTH const void* address(T& local) {
    return (const void*)&reinterpret_cast<const volatile char&>(local);
}
template <class T> REDUCE_BOTH void aligned(T& local, unsigned long to) { __reduce_aligned(address(local), to); }
template <class T> REDUCE_BOTH void forget(T& local) { __reduce_forget(address(local), sizeof local); }
// Hides which local this is from the compiler, so its accesses are checked like any other.
template <class T> REDUCE_BOTH constexpr T& same(T& local) { return local; }

REDUCE_BOTH inline void* copy(void* to, const void* from, unsigned long size) {
    __reduce_copies(to, from, size);
    return memcpy(to, from, size);
}

REDUCE_BOTH inline bool is_false() {
    __reduce_false();
    return false;
}
REDUCE_BOTH constexpr bool assume(bool holds) { return holds || is_false(); }
[[noreturn]] REDUCE_BOTH inline void unreachable() {
    for (is_false();;) asm volatile("trap;");
}

REDUCE_BOTH inline bool overflowed() {
    __reduce_overflow();
    return true;
}

// Overflow checks, selected by result type: only signed integers and pointers can overflow.
template <class Result> struct range {
    template <char sign, class A, class B> static REDUCE_INLINE constexpr bool check(const A&, const B&) { return true; }
};

template <bool, class T = bool> struct only_if {};
template <class T> struct only_if<true, T> { typedef T type; };
template <class T> struct is_integer { static const bool value = __is_enum(T); };

// A pointer difference, or an operator of a class, may have a signed result too.
#define REDUCE_CHECKS(condition)                                                                          \
    template <char sign, class A, class B, typename only_if<!(condition)>::type = true>                   \
    static REDUCE_INLINE constexpr bool check(const A&, const B&) { return true; }                        \
    template <char sign, class A, class B, typename only_if<(condition)>::type = true>                    \
    static REDUCE_INLINE constexpr bool check(A a, B b)

template <> struct range<int> {
    static REDUCE_INLINE constexpr bool fits(long long exact) { return exact == (int)exact || overflowed(); }
    REDUCE_CHECKS(is_integer<A>::value && is_integer<B>::value) {
        return fits(sign == '+' ? (long long)a + (long long)b : sign == '-' ? (long long)a - (long long)b : (long long)a * (long long)b);
    }
};

template <class Signed, class Bits> struct wide_range {
    static REDUCE_INLINE constexpr Bits size(Signed a) { return a < 0 ? 0 - (Bits)a : a; }
    template <char sign> static REDUCE_INLINE constexpr bool wraps(Signed a, Signed b) {
        return sign == '+'   ? (Signed)((a ^ ((Bits)a + b)) & (b ^ ((Bits)a + b))) < 0
               : sign == '-' ? (Signed)((a ^ b) & (a ^ ((Bits)a - b))) < 0
                             : a != 0 && size(b) > (~(Bits)0 / 2 + ((a < 0) != (b < 0))) / size(a);
    }
    REDUCE_CHECKS(is_integer<A>::value && is_integer<B>::value) { return !wraps<sign>((Signed)a, (Signed)b) || overflowed(); }
};
template <> struct range<long> : wide_range<long, unsigned long> {};
template <> struct range<long long> : wide_range<long long, unsigned long long> {};

template <class T> struct value { T held; };
template <class T> struct place { T& held; };

#define REDUCE_OPERATOR(op, sign)                                                                         \
    template <class A, class B>                                                                           \
    REDUCE_BOTH constexpr auto operator op(value<A> a, B b) -> decltype(a.held op b) {                    \
        return range<decltype(a.held op b)>::template check<sign>(a.held, b), a.held op b;                \
    }                                                                                                     \
    template <class A, class B> REDUCE_BOTH constexpr A& operator op##=(place<A> a, B b) {                \
        return range<decltype(a.held op b)>::template check<sign>(a.held, b), a.held op##= b;             \
    }
REDUCE_OPERATOR(+, '+')
REDUCE_OPERATOR(-, '-')
REDUCE_OPERATOR(*, '*')

template <class A> REDUCE_BOTH constexpr auto operator-(value<A> a) -> decltype(-a.held) { return value<A>{0} - a.held; }
template <class A> REDUCE_BOTH constexpr A& operator++(place<A> a) { return a += 1; }
template <class A> REDUCE_BOTH constexpr A& operator--(place<A> a) { return a -= 1; }
template <class A> REDUCE_BOTH constexpr A operator++(place<A> a, int) { return (a += 1) - 1; }
template <class A> REDUCE_BOTH constexpr A operator--(place<A> a, int) { return (a -= 1) + 1; }

// Other types pass through unchanged. The call keeps the compiler from folding an index into the
// address of a local.
template <class T, class = void> struct is_watched { static const bool value = false; };
#define REDUCE_PASSES(name)                                                       \
    template <class T, typename only_if<!is_watched<T>::value>::type = true>      \
    REDUCE_BOTH constexpr T&& name(T&& other) { return static_cast<T&&>(other); }
REDUCE_PASSES(read) REDUCE_PASSES(written)

#define REDUCE_PLAIN(T) REDUCE_BOTH constexpr T read(T a) { return a; }
REDUCE_PLAIN(float) REDUCE_PLAIN(double)

// Unsigned types too, so that any wraparound left on the user's lines is uninstrumented code.
#define REDUCE_WATCHED(T)                                                  \
    template <> struct is_integer<T> { static const bool value = true; };  \
    REDUCE_BOTH constexpr value<T> read(T a) { return value<T>{a}; }       \
    REDUCE_BOTH constexpr place<T> written(T& a) { return place<T>{a}; }
REDUCE_WATCHED(bool) REDUCE_WATCHED(char) REDUCE_WATCHED(signed char) REDUCE_WATCHED(unsigned char)
REDUCE_WATCHED(short) REDUCE_WATCHED(unsigned short) REDUCE_WATCHED(int) REDUCE_WATCHED(unsigned)
REDUCE_WATCHED(long) REDUCE_WATCHED(unsigned long) REDUCE_WATCHED(long long) REDUCE_WATCHED(unsigned long long)

#ifndef __CUDACC_RTC__
template <> struct range<__int128> : wide_range<__int128, unsigned __int128> {};
REDUCE_WATCHED(__int128) REDUCE_WATCHED(unsigned __int128)
#endif

}  // namespace __reduce
