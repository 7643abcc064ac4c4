// Word arithmetic with carries: single PTX statements on the device, 64-bit arithmetic elsewhere.
//
// The carry flag never lives across two asm statements, so the compiler may order them freely.
#pragma once

#include "ff/config.cuh"

FF_NAMESPACE_BEGIN
namespace ptx {

struct Wide {
    u32 low;
    u32 high;
};

FF_HD_INLINE Wide split(u64 value) {
    return {u32(value), u32(value >> 32)};
}

FF_HD_INLINE u64 join(u32 low, u32 high) {
    return u64(high) << 32 | low;
}

// a + b + carry. The carry is 0 or 1, on entry and on return.
FF_HD_INLINE u32 add_carry(u32 a, u32 b, u32& carry) {
#if FF_USE_PTX
    u32 sum;
    asm("{\n\t"
        ".reg .u32 ignored;\n\t"
        "add.cc.u32 ignored, %1, 0xffffffff;\n\t"
        "addc.cc.u32 %0, %2, %3;\n\t"
        "addc.u32 %1, 0, 0;\n\t"
        "}"
        : "=r"(sum), "+r"(carry)
        : "r"(a), "r"(b));
    return sum;
#else
    const Wide sum = split(u64(a) + b + carry);
    carry = sum.high;
    return sum.low;
#endif
}

// a - b - borrow. The borrow is 0 or 1, on entry and on return.
FF_HD_INLINE u32 sub_borrow(u32 a, u32 b, u32& borrow) {
#if FF_USE_PTX
    u32 difference;
    asm("{\n\t"
        ".reg .u32 mask;\n\t"
        "sub.cc.u32 mask, 0, %1;\n\t"
        "subc.cc.u32 %0, %2, %3;\n\t"
        "subc.u32 mask, 0, 0;\n\t"
        "and.b32 %1, mask, 1;\n\t"
        "}"
        : "=r"(difference), "+r"(borrow)
        : "r"(a), "r"(b));
    return difference;
#else
    const Wide difference = split(u64(a) - b - borrow);
    borrow = difference.high & 1;
    return difference.low;
#endif
}

FF_HD_INLINE u32 mul_high(u32 a, u32 b) {
#if FF_USE_PTX
    u32 high;
    asm("mul.hi.u32 %0, %1, %2;" : "=r"(high) : "r"(a), "r"(b));
    return high;
#else
    return split(u64(a) * b).high;
#endif
}

FF_HD_INLINE Wide mul_wide(u32 a, u32 b) {
#if FF_USE_PTX
    Wide product;
    asm("{\n\t"
        ".reg .u64 wide;\n\t"
        "mul.wide.u32 wide, %2, %3;\n\t"
        "mov.b64 {%0, %1}, wide;\n\t"
        "}"
        : "=r"(product.low), "=r"(product.high)
        : "r"(a), "r"(b));
    return product;
#else
    return split(u64(a) * b);
#endif
}

// a * b + addend + carry, which always fits in two words. The carry is a whole word.
FF_HD_INLINE u32 multiply_add(u32 a, u32 b, u32 addend, u32& carry) {
#if FF_USE_PTX
    u32 result;
    asm("{\n\t"
        ".reg .u32 low, high;\n\t"
        "mad.lo.cc.u32 low, %2, %3, %4;\n\t"
        "madc.hi.u32 high, %2, %3, 0;\n\t"
        "add.cc.u32 %0, low, %1;\n\t"
        "addc.u32 %1, high, 0;\n\t"
        "}"
        : "=r"(result), "+r"(carry)
        : "r"(a), "r"(b), "r"(addend));
    return result;
#else
    const Wide total = split(u64(a) * b + addend + carry);
    carry = total.high;
    return total.low;
#endif
}

// The upper half of a 128-bit product.
FF_HD_INLINE u64 mul_high(u64 a, u64 b) {
#if FF_USE_PTX
    u64 high;
    asm("mul.hi.u64 %0, %1, %2;" : "=l"(high) : "l"(a), "l"(b));
    return high;
#else
    const Wide x = split(a), y = split(b);
    const u64 low = u64(x.low) * y.low;
    const u64 first = u64(x.high) * y.low + (low >> 32);
    const u64 second = u64(x.low) * y.high + u32(first);
    return u64(x.high) * y.high + (first >> 32) + (second >> 32);
#endif
}

// The low word of the pair, shifted right by fewer than 32 bits.
FF_HD_INLINE u32 funnel_right(u32 low, u32 high, u32 bits) {
#if FF_USE_PTX
    u32 shifted;
    asm("shf.r.wrap.b32 %0, %1, %2, %3;" : "=r"(shifted) : "r"(low), "r"(high), "r"(bits));
    return shifted;
#else
    return u32(join(low, high) >> bits);
#endif
}

FF_HD_INLINE u32 smaller(u32 a, u32 b) {
    return a < b ? a : b;
}

FF_DEVICE_INLINE u32 lane_id() {
    u32 lane;
    asm("mov.u32 %0, %%laneid;" : "=r"(lane));
    return lane;
}

}  // namespace ptx
FF_NAMESPACE_END
