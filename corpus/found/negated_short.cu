// Negating the least short wraps round to itself. The sign extension after it is dropped.
__global__ void k(const int* in, int* out) {
    asm("{ .reg .b16 h; cvt.u16.u32 h, %1; neg.s16 h, h; cvt.s32.s16 %0, h; }" : "=r"(*out) : "r"(*in));
}
