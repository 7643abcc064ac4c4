// Follows `prelude.h` in a fully instrumented build. It reports pointer arithmetic, the lifetimes
// of locals, and operands that C++ does not allow to the interpreter.
extern "C" __device__ void __reduce_step(const void* from, long long count, unsigned long size, unsigned long length);
extern "C" __device__ void __reduce_pun(const void* where, unsigned long alignment, int is_accessed);
extern "C" __device__ void __reduce_referent(const void* where, unsigned long alignment);
extern "C" __device__ void __reduce_scope_begin(unsigned scope);
extern "C" __device__ void __reduce_scope_end(const void* where, unsigned scope);
extern "C" __device__ void __reduce_constant(const void* where, unsigned scope);
extern "C" __device__ void __reduce_function_end(int has_result);
extern "C" __device__ void __reduce_shift_overflow();
extern "C" __device__ void __reduce_count_of_zero();

// A lambda that the instrumentation adds may capture a structured binding.
#pragma nv_diag_suppress 3357
// Makes a call, unless the compiler is evaluating a constant expression.
#define REDUCE_CALL(call) (__builtin_is_constant_evaluated() || (call, true))

namespace __reduce {

template <class T> struct size_of { static const unsigned long value = sizeof(T); };
template <> struct size_of<void> : size_of<char> {};
template <> struct size_of<const void> : size_of<char> {};

// A small positive offset needs no check: it cannot wrap, and a later access or comparison checks
// the result. `limit` is the first invalid index, if the array's `length` is known.
template <unsigned long length, unsigned long limit, class T> REDUCE_INLINE constexpr bool step(T* from, long long count) {
    return (!REDUCE_EVERY_STEP && (unsigned long long)count < (length ? limit : (1ull << 36) / size_of<T>::value) &&
            (length || from || !count)) ||
           REDUCE_CALL(__reduce_step((const void*)from, count, size_of<T>::value, length));
}

template <class T> struct range<T*> {
    template <char sign, class B, typename only_if<is_integer<B>::value>::type = true>
    static REDUCE_INLINE constexpr bool check(T* a, B b) { return step<0, 0>(a, sign == '-' ? 0 - (unsigned long long)b : (unsigned long long)b); }
    template <char sign, class A, typename only_if<is_integer<A>::value>::type = true>
    static REDUCE_INLINE constexpr bool check(A a, T* b) { return step<0, 0>(b, (long long)a); }
    template <char sign, class A, class B, typename only_if<!is_integer<B>::value && __is_class(B)>::type = true>
    static REDUCE_INLINE constexpr bool check(const A&, const B&) { return true; }
};

template <class T, unsigned long length, unsigned long limit> struct pointer {
    T* held;
    template <class B, typename only_if<is_integer<B>::value>::type = true>
    REDUCE_INLINE constexpr bool check(B index, bool is_back = false) const {
        return step<length, limit>(held, is_back ? 0 - (unsigned long long)index : (unsigned long long)index);
    }
    template <class B, typename only_if<!is_integer<B>::value>::type = true>
    REDUCE_INLINE constexpr bool check(const B&, bool = false) const { return true; }
    template <class B> REDUCE_BOTH constexpr auto operator[](B b) const -> decltype(held[b]) { return check(b), held[b]; }
    template <class B> REDUCE_BOTH constexpr auto operator+(B b) const -> decltype(held + b) { return check(b), held + b; }
    template <class B> REDUCE_BOTH constexpr auto operator-(B b) const -> decltype(held - b) { return check(b, true), held - b; }
};

template <class T> REDUCE_BOTH T&& any();
template <class T> REDUCE_BOTH T* decayed(T*);
template <class T> struct is_watched<T, decltype(void(__reduce::decayed(any<T>())))> { static const bool value = true; };

// An array of one element is often used as a flexible array member.
template <class T> struct length_of { static const unsigned long value = 0; };
template <class T, unsigned long n> struct length_of<T (&)[n]> { static const unsigned long value = n > 1 ? n : 0; };
template <unsigned long length, unsigned long limit, class T> REDUCE_BOTH pointer<T, length, limit> pointer_of(T*);

// `read` may give the address just past an array, and `checked_access` may not.
#define REDUCE_POINTER(name, past)                                                                                 \
    template <class T> REDUCE_BOTH constexpr auto name(T&& a)                                                      \
        -> decltype(__reduce::pointer_of<length_of<T>::value, length_of<T>::value + past>(a)) { return {a}; }
REDUCE_POINTER(read, 1) REDUCE_POINTER(checked_access, 0)
template <class T, typename only_if<is_watched<T&>::value>::type = true>
REDUCE_BOTH constexpr place<T> written(T& a) { return place<T>{a}; }

// The base of a subscript may also be a class, and the left of `*(a + b)` anything.
REDUCE_PASSES(checked_access)

template <class T> REDUCE_BOTH constexpr T* punned(T* to, int is_accessed) {
    return REDUCE_CALL(__reduce_pun((const void*)to, __alignof__(T), is_accessed)), to;
}

template <class T> REDUCE_BOTH constexpr T checked_reference(T other) { return other; }
template <class T> REDUCE_BOTH constexpr T* checked_reference(T* to) {
    return REDUCE_CALL(__reduce_referent((const void*)to, __alignof__(T))), to;
}

// C++14 allows shifting a one into the sign bit, and C++20 allows shifting any bit out.
template <class Signed, class Bits> REDUCE_INLINE constexpr bool keeps(Signed a, unsigned long long by) {
    return __cplusplus > 201703 || by >= 8 * sizeof a ||
           (a < 0 ? (Signed)((Bits)a << by) >> by == a : (Bits)a << by >> by == (Bits)a) || REDUCE_CALL(__reduce_shift_overflow());
}
template <class A, class B> REDUCE_INLINE constexpr bool shifts(const A&, const B&) { return true; }
#define REDUCE_SIGNED(T)                                                                                     \
    template <class B, typename only_if<is_integer<B>::value>::type = true>                                  \
    REDUCE_INLINE constexpr bool shifts(const T& a, const B& b) { return keeps<T, unsigned T>(a, (unsigned long long)b); } \
    REDUCE_BOTH constexpr T checked_negation(T a) { return range<T>::check<'-'>((T)0, a), a; }
REDUCE_SIGNED(int) REDUCE_SIGNED(long) REDUCE_SIGNED(long long)
template <class A, class B> REDUCE_BOTH constexpr auto operator<<(value<A> a, B b) -> decltype(a.held << b) {
    return __reduce::shifts(+a.held, b), a.held << b;
}
template <class A, class B> REDUCE_BOTH constexpr A& operator<<=(place<A> a, B b) {
    return __reduce::shifts(+a.held, b), a.held <<= b;
}
template <class T> REDUCE_BOTH constexpr T&& checked_negation(T&& other) { return static_cast<T&&>(other); }
REDUCE_BOTH constexpr float checked_negation(float a) { return a; }
REDUCE_BOTH constexpr double checked_negation(double a) { return a; }

template <class T> REDUCE_BOTH constexpr T nonzero_bits(T bits) { return bits || REDUCE_CALL(__reduce_count_of_zero()), bits; }

// An alias may hide a reference, and an array of no elements shares its address.
template <class T> struct owns_bytes { static const bool value = sizeof(T) != 0; };
template <class T> struct owns_bytes<T&> { static const bool value = false; };
template <class T> struct owns_bytes<T&&> : owns_bytes<T&> {};

template <class Declared, class T> REDUCE_BOTH void passed(T& parameter) {
    if (owns_bytes<Declared>::value) __reduce::aligned(parameter, __alignof__(T));
}

// Declared just before its local, so it is destroyed just after that local on every exit path.
struct scope {
    const void* where;
    unsigned id;
    REDUCE_BOTH explicit scope(unsigned id) : where(nullptr), id(id) { __reduce_scope_begin(id); }
    template <class Declared, class T> REDUCE_BOTH void holds(T& local) {
        if (owns_bytes<Declared>::value) where = address(local);
    }
    template <class, class T> REDUCE_BOTH void holds_constant(T& local) { __reduce_constant(where = address(local), id); }
    REDUCE_BOTH ~scope() { __reduce_scope_end(where, id); }
};

// Marks a local as uninitialised, unless a constructor may have written to it.
template <class T> REDUCE_BOTH void unconstructed(T& local) {
    if (__is_trivially_constructible(T)) __reduce::forget(local);
}

}  // namespace __reduce
