// Instructions for which PTX only bounds the error.
#include "table.cuh"

#define SINGLE(form, name) form(name ".f32", F32) form(name ".ftz.f32", F32)

__device__ void fill(Table table, int row) {
    SINGLE(BINARY, "div.approx") SINGLE(BINARY, "div.full")
    SINGLE(UNARY, "rcp.approx") SINGLE(UNARY, "sqrt.approx") SINGLE(UNARY, "rsqrt.approx")
    SINGLE(UNARY, "sin.approx") SINGLE(UNARY, "cos.approx")
    SINGLE(UNARY, "lg2.approx") SINGLE(UNARY, "ex2.approx") UNARY("tanh.approx.f32", F32)

    UNARY("rcp.approx.ftz.f64", F64) UNARY("rsqrt.approx.ftz.f64", F64) UNARY("rsqrt.approx.f64", F64)

    UNARY("ex2.approx.f16", F16) UNARY("ex2.approx.f16x2", F16X2)
    UNARY("ex2.approx.ftz.bf16", BF16) UNARY("ex2.approx.ftz.bf16x2", BF16X2)
    UNARY("tanh.approx.f16", F16) UNARY("tanh.approx.f16x2", F16X2)
    UNARY("tanh.approx.bf16", BF16) UNARY("tanh.approx.bf16x2", BF16X2)
}
