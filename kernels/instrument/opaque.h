// Hides values from the optimiser, so that it cannot exploit undefined behaviour that involves
// them. An optimised build with these calls is only an experiment, and is never shown to users.
#pragma nv_diag_suppress 20011, 20013, 20014, 20015
#define REDUCE_INLINE __host__ __device__ __forceinline__

namespace __reduce {

template <class T> REDUCE_INLINE T hidden(T value) {
    unsigned long long bits = (unsigned long long)value;
    asm volatile("mov.b64 %0, %0;" : "+l"(bits));
    return (T)bits;
}

template <class T> REDUCE_INLINE T* pointer(T* value, int) { return hidden(value); }
template <class T> REDUCE_INLINE constexpr T pointer(T&& other, long) { return static_cast<T&&>(other); }

template <class T, unsigned long n> REDUCE_INLINE T* array(T (&elements)[n]) { return hidden(+elements); }
template <class T> REDUCE_INLINE constexpr T array(T&& other) { return static_cast<T&&>(other); }

template <class T> REDUCE_INLINE constexpr T element(T&& other) { return static_cast<T&&>(other); }
template <class T> REDUCE_INLINE T& element(T& place) { return *hidden(__builtin_addressof(place)); }

// For the result of a compound assignment, such as `+=`.
template <class T> REDUCE_INLINE T& variable(T& changed) { return changed = __reduce::pointer(changed, 0); }

template <class T> REDUCE_INLINE constexpr T number(T&& other) { return static_cast<T&&>(other); }
template <class T> REDUCE_INLINE constexpr T wrapping(T&& other) { return static_cast<T&&>(other); }
template <class T> REDUCE_INLINE T nonzero_bits(T bits) { return hidden(bits); }
template <class T> REDUCE_INLINE T checked_reference(T to) { return hidden(to); }

// This hides nothing: it computes the same shift, but with defined behaviour.
template <class Signed, class Bits> struct shifted {
    Signed held;
    template <class B> REDUCE_INLINE constexpr Signed operator<<(B by) const { return (Signed)((Bits)held << by); }
};
#define REDUCE_SIGNED(T, Promoted) \
    REDUCE_INLINE constexpr shifted<Promoted, unsigned Promoted> wrapping(T value) { return {value}; }
REDUCE_SIGNED(bool, int) REDUCE_SIGNED(char, int) REDUCE_SIGNED(signed char, int) REDUCE_SIGNED(unsigned char, int)
REDUCE_SIGNED(short, int) REDUCE_SIGNED(unsigned short, int) REDUCE_SIGNED(int, int)
REDUCE_SIGNED(long, long) REDUCE_SIGNED(long long, long long)

#define REDUCE_NUMBER(T)                                                                    \
    REDUCE_INLINE T number(T&& value) { return hidden(value); }                             \
    REDUCE_INLINE T number(const T& value) { return hidden(value); }                        \
    REDUCE_INLINE T& number(T& variable) { return variable = hidden(variable); }
REDUCE_NUMBER(int) REDUCE_NUMBER(long) REDUCE_NUMBER(long long)

}  // namespace __reduce
