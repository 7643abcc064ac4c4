// The commonest parts of <type_traits>, <utility> and <array>, for NVRTC. libcu++ has them all, but
// costs half a second a compile.
#pragma once
#include <reduce_standard.h>

#define REDUCE_FUNCTION __host__ __device__ constexpr
#define REDUCE_TYPE(name) template <class T> using name##_t = typename name<T>::type;
#if __cplusplus >= 201402L
#define REDUCE_VALUE(name) template <class... T> constexpr bool name##_v = name<T...>::value;
#else
#define REDUCE_VALUE(name)
#endif
#define REDUCE_TEST(name, ...) template <class T> struct name : bool_constant<(__VA_ARGS__)> {}; REDUCE_VALUE(name)
#define REDUCE_RELATION(name, ...) \
    template <class T, class U> struct name : bool_constant<(__VA_ARGS__)> {}; REDUCE_VALUE(name)
#define REDUCE_WITHOUT(name, pattern)                           \
    template <class T> struct name { typedef T type; };          \
    template <class T> struct name<pattern> { typedef T type; }; \
    REDUCE_TYPE(name)

namespace std {

template <class T, T V> struct integral_constant {
    static constexpr T value = V;
    typedef T value_type;
    typedef integral_constant type;
    REDUCE_FUNCTION operator T() const { return V; }
};
template <bool V> using bool_constant = integral_constant<bool, V>;
using true_type = bool_constant<true>;
using false_type = bool_constant<false>;
using nullptr_t = decltype(nullptr);
template <class...> using void_t = void;

template <bool, class T = void> struct enable_if {};
template <class T> struct enable_if<true, T> { typedef T type; };
template <bool B, class T = void> using enable_if_t = typename enable_if<B, T>::type;
template <bool, class T, class U> struct conditional { typedef U type; };
template <class T, class U> struct conditional<true, T, U> { typedef T type; };
template <bool B, class T, class U> using conditional_t = typename conditional<B, T, U>::type;
template <class T> __host__ __device__ T&& declval();

REDUCE_WITHOUT(remove_const, const T)
REDUCE_WITHOUT(remove_volatile, volatile T)
REDUCE_WITHOUT(remove_reference, T&)
template <class T> struct remove_reference<T&&> { typedef T type; };
REDUCE_WITHOUT(remove_pointer, T*)
REDUCE_WITHOUT(remove_extent, T[])
template <class T, size_t N> struct remove_extent<T[N]> { typedef T type; };
template <class T> struct remove_pointer<T* const> { typedef T type; };
template <class T> struct remove_cv : remove_const<remove_volatile_t<T>> {};
REDUCE_TYPE(remove_cv)
template <class T> struct reduce_bare { typedef remove_cv_t<T> type; };
template <class T> struct reduce_bare<T&> : reduce_bare<T> {};
template <class T> struct reduce_bare<T&&> : reduce_bare<T> {};
template <class T, size_t N> struct reduce_bare<T[N]> { typedef T* type; };
template <class T> struct decay : reduce_bare<T> {};
REDUCE_TYPE(decay)

template <class T, class U> struct is_same : false_type {};
template <class T> struct is_same<T, T> : true_type {};
REDUCE_VALUE(is_same)
template <class T, class... U> struct reduce_is_among : false_type {};
template <class T, class U, class... V> struct reduce_is_among<T, U, V...>
    : bool_constant<is_same<remove_cv_t<T>, U>::value || reduce_is_among<T, V...>::value> {};
REDUCE_TEST(is_void, reduce_is_among<T, void>::value)
REDUCE_TEST(is_const, !is_same<T, remove_const_t<T>>::value)
REDUCE_TEST(is_pointer, !is_same<T, remove_pointer_t<T>>::value)
REDUCE_TEST(is_floating_point, reduce_is_among<T, float, double, long double>::value)
REDUCE_TEST(is_unsigned, reduce_is_among<T, bool, uint8_t, uint16_t, unsigned, unsigned long, unsigned long long>::value)
REDUCE_TEST(is_signed, reduce_is_among<T, char, int8_t, short, int, long, long long, float, double>::value)
REDUCE_TEST(is_arithmetic, is_signed<T>::value || is_unsigned<T>::value)
REDUCE_TEST(is_integral, is_arithmetic<T>::value && !is_floating_point<T>::value)
REDUCE_TEST(is_enum, __is_enum(T))
REDUCE_TEST(is_class, __is_class(T))
REDUCE_TEST(is_empty, __is_empty(T))
REDUCE_TEST(is_trivially_copyable, __is_trivially_copyable(T))
REDUCE_RELATION(is_base_of, __is_base_of(T, U))
REDUCE_RELATION(is_convertible, __is_convertible_to(T, U))

template <class T> struct extent : integral_constant<size_t, 0> {};
template <class T, size_t N> struct extent<T[N]> : integral_constant<size_t, N> {};

enum float_round_style {
    round_indeterminate = -1, round_toward_zero, round_to_nearest, round_toward_infinity, round_toward_neg_infinity
};

struct input_iterator_tag {};
struct output_iterator_tag {};
struct forward_iterator_tag : input_iterator_tag {};
struct bidirectional_iterator_tag : forward_iterator_tag {};
struct random_access_iterator_tag : bidirectional_iterator_tag {};

template <class T, size_t N> struct array {
    struct Nothing { REDUCE_FUNCTION T& operator[](size_t) const { return *(T*)nullptr; } };
    typedef T value_type;
    conditional_t<N == 0, Nothing, T[N ? N : 1]> elements;
    __host__ __device__ T& operator[](size_t at) { return elements[at]; }
    REDUCE_FUNCTION const T& operator[](size_t at) const { return elements[at]; }
    REDUCE_FUNCTION size_t size() const { return N; }
    __host__ __device__ T* data() { return elements; }
    REDUCE_FUNCTION const T* data() const { return elements; }
};

}  // namespace std
