// Carry chains. The flag is seen through the instruction that follows.
#include "table.cuh"

#define CHAIN(text, T) ROW4(text, T, T, T, T, T)

// `first` sets the flag from `c` and `e`. `second` reads it and sets it, and `last` shows it.
#define LINKS(first, second, operands, last, type, T)                                    \
    CHAIN(first ".cc" type " d, c, e; " second type " d, " operands ";", T)              \
    CHAIN(first ".cc" type " d, c, e; " second ".cc" type " d, " operands ";", T)        \
    CHAIN(first ".cc" type " d, c, e; " second ".cc" type " d, " operands "; " last type " d, 0, 0;", T)

#define START(first, operands, last, type, T)                       \
    CHAIN(first ".cc" type " d, " operands ";", T)                  \
    CHAIN(first ".cc" type " d, " operands "; " last type " d, 0, 0;", T)

#define CHAINS(type, T)                                                                         \
    START("add", "a, b", "addc", type, T) START("sub", "a, b", "subc", type, T)                 \
    START("mad.lo", "a, b, c", "addc", type, T) START("mad.hi", "a, b, c", "addc", type, T)     \
    LINKS("add", "addc", "a, b", "addc", type, T) LINKS("sub", "subc", "a, b", "subc", type, T) \
    LINKS("add", "madc.lo", "a, b, c", "addc", type, T)                                         \
    LINKS("add", "madc.hi", "a, b, c", "addc", type, T)

// Field arithmetic libraries mix sums and differences in one chain.
#define MIXED(type, T)                                            \
    CHAIN("add.cc" type " d, a, b; subc" type " d, c, e;", T)     \
    CHAIN("sub.cc" type " d, a, b; addc" type " d, c, e;", T)

__device__ void fill(Table table, int row) {
    CHAINS(".u32", I32) CHAINS(".s32", I32) CHAINS(".u64", I64) CHAINS(".s64", I64)
    MIXED(".u32", I32) MIXED(".u64", I64)
    // The flag outlives instructions that do not write it.
    CHAIN("add.cc.u32 d, a, b; add.u32 x, c, e; addc.u32 y, x, 0; addc.u32 d, y, 0;", I32)
}
