// Instructions through which the threads of a warp, or of a block, see each other's operands.
#include "table.cuh"

#define LANE "mov.u32 x, %%laneid; "

// Each sets `y` to the mask of a group that holds this lane.
#define WHOLE "mov.b32 y, -1; "
#define OCTETS LANE "and.b32 x, x, 24; shl.b32 y, 255, x; "
#define ALTERNATE LANE "and.b32 x, x, 1; shl.b32 y, 0x55555555, x; "

#define SHUFFLE(mode, segments)                                                         \
    ROW2("shfl.sync" mode ".b32 d, b, a, " segments ", -1;", I32, COUNT, I32)           \
    ROW2("shfl.sync" mode ".b32 x|d, b, a, " segments ", -1;", PRED, COUNT, I32)

#define SHUFFLES(mode, whole, octets)                                                   \
    SHUFFLE(mode, whole) SHUFFLE(mode, octets)                                          \
    ROW3("and.b32 y, c, 0x1f1f; shfl.sync" mode ".b32 d, b, a, y, -1;", I32, COUNT, I32, I32) \
    ROW2(OCTETS "and.b32 x, a, 7; shfl.sync" mode ".b32 d, b, x, " octets ", y;", I32, COUNT, I32)

// Among the pairs of edge values `b` is the same for sixteen lanes, so some votes are unanimous.
#define VOTE(group, mode, D)                                                            \
    ROW2(group "vote.sync" mode " d, b, y;", D, PRED, PRED)                             \
    ROW2(group "vote.sync" mode " d, !a, y;", D, PRED, PRED)

#define MATCH(group, type, T)                                                           \
    ROW2(group "match.any.sync" type " d, a, y;", I32, T, T)                            \
    ROW2(group "match.all.sync" type " d, b, y;", I32, T, T)                            \
    ROW2(group "match.all.sync" type " x|d, b, y;", PRED, T, T)

#define REDUCE(group, how) ROW1(group "redux.sync" how " d, a, y;", I32, I32)

#define COLLECTIVES(group)                                                              \
    VOTE(group, ".all.pred", PRED) VOTE(group, ".any.pred", PRED)                       \
    VOTE(group, ".uni.pred", PRED) VOTE(group, ".ballot.b32", I32)                      \
    MATCH(group, ".b32", I32) MATCH(group, ".b64", I64)                                 \
    REDUCE(group, ".add.u32") REDUCE(group, ".add.s32") REDUCE(group, ".min.u32")       \
    REDUCE(group, ".min.s32") REDUCE(group, ".max.u32") REDUCE(group, ".max.s32")       \
    REDUCE(group, ".and.b32") REDUCE(group, ".or.b32") REDUCE(group, ".xor.b32")

#define SPECIAL(name) ROW1("mov.u32 d, %%" name ";", I32, NONE)

__device__ void fill(Table table, int row) {
    SHUFFLES(".up", "0", "0x1800") SHUFFLES(".down", "31", "0x181f")
    SHUFFLES(".bfly", "31", "0x181f") SHUFFLES(".idx", "31", "0x181f")
    COLLECTIVES(WHOLE) COLLECTIVES(OCTETS) COLLECTIVES(ALTERNATE)

    ROW1("barrier.red.popc.u32 d, 0, a;", I32, PRED) ROW1("barrier.red.popc.u32 d, 1, 128, !a;", I32, PRED)
    ROW1("setp.ne.s32 p, a, 3; barrier.red.and.pred d, 0, p;", PRED, I32)
    ROW1("setp.eq.s32 p, a, 3; barrier.red.or.pred d, 0, p;", PRED, I32)

    SPECIAL("laneid") SPECIAL("lanemask_eq") SPECIAL("lanemask_lt") SPECIAL("lanemask_le")
    SPECIAL("lanemask_gt") SPECIAL("lanemask_ge") SPECIAL("tid.x") SPECIAL("tid.y") SPECIAL("ntid.x")
    SPECIAL("ntid.z") SPECIAL("ctaid.x") SPECIAL("nctaid.x") SPECIAL("nctaid.y")
}
