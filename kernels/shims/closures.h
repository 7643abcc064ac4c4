// Makes the compiler encode the types of a lambda's captures in the name of a kernel instance.
template <class T> struct __reduce_held { typedef T type; };
template <class T> struct __reduce_held<T&> : __reduce_held<T> {};
template <class T> struct __reduce_held<T&&> : __reduce_held<T> {};
template <class T, T> struct __reduce_constant {};

template <int Index, class Lambda, class... Answers> __global__ void __reduce_closure() {}

#pragma nv_exec_check_disable
template <int Index, class... Answers, class Lambda> __host__ __device__ Lambda __reduce_pass(Lambda lambda) {
    (void)&__reduce_closure<Index, Lambda, Answers...>;
    return lambda;
}
