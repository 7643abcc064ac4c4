// The low byte of a half is stored, and its value is converted to an integer instead.
__global__ void k(const int* in, unsigned char* out) {
    asm volatile("{ .reg .b16 h; cvt.u16.u32 h, %1; add.rn.f16 h, h, h; st.u8 [%0], h; }"
                 :: "l"(out), "r"(*in) : "memory");
}
