// The zero extension of a saturated short is dropped.
__global__ void k(const int* in, int* out) {
    asm("{ .reg .b16 h; cvt.sat.s16.s32 h, %1; cvt.u32.u16 %0, h; }" : "=r"(*out) : "r"(*in));
}
