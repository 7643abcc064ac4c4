//! Features that kernels use besides arithmetic, and the refusal of unsupported instructions.

use super::{assert_computes, check, check_on, integers, run};
use crate::common;

#[test]
fn printf_follows_c() {
    let source = r#"
        __global__ void k(int* a, int* b) {
            printf("%5d|%-4x|%c|%.2s|%08.3f|%llu|%e|%g|%*d|%%\n", -a[7], 255, 'z', "abc", 3.14159f,
                   ~0ull, 1e10, 0.5, 3, 4);
        }"#;
    let run = check(1, 1, source);
    assert_eq!(
        run.detail,
        "   -7|ff  |z|ab|0003.142|18446744073709551615|1.000000e+10|0.5|  4|%\n"
    );
}

#[test]
fn an_unknown_instruction_is_refused_only_when_reached() {
    let source = r#"
        __global__ void k(int* a, int* b) {
            int x = 0;
            if (a[REACHED]) asm volatile("mov.u32 %0, %%pm0;" : "+r"(x));
            b[threadIdx.x] = x;
        }"#;
    let with = |flag| run(1, 32, source, &["--arch", "sm_120", "--nvrtc", "--", flag]);
    assert_eq!(with("-DREACHED=0").outcome, "finished");
    let refused = with("-DREACHED=1");
    assert!(refused.outcome == "refused" && refused.detail.contains("%pm0"), "{refused:?}");
}

#[test]
fn the_narrowest_floats_convert_as_the_toolkits_own_software_does() {
    let source = "
        #include <cuda_fp4.h>
        __global__ void k(int* a, int* b) {
            const unsigned t = blockIdx.x * 64 + threadIdx.x;
            unsigned digest = 0;
            const auto add = [&](unsigned bits) { digest = digest * 1000003 + bits; };
            for (unsigned i = 0; i < 24; ++i) {
                const float2 x = {__uint_as_float((t * 24 + i) / 12 << 23 | i % 12 * 0x100000 % 0x800000 | i % 12 / 8),
                                  (int(t) - 128) / 32.0f * i};
                add(__nv_cvt_float2_to_fp4x2(x, __NV_E2M1, cudaRoundNearest));
                for (const auto format : {__NV_E2M3, __NV_E3M2}) add(__nv_cvt_float2_to_fp6x2(x, format, cudaRoundNearest));
                for (const auto limit : {__NV_NOSAT, __NV_SATFINITE}) {
                    add(__nv_cvt_float2_to_e8m0x2(x, limit, cudaRoundZero));
                    add(__nv_cvt_float2_to_e8m0x2(x, limit, cudaRoundPosInf));
                }
            }
            for (const __half2_raw pair : {__nv_cvt_fp4x2_to_halfraw2(t, __NV_E2M1),
                                           __nv_cvt_fp6x2_to_halfraw2(t % 64 * 255 & 0x3f3f, __NV_E2M3),
                                           __nv_cvt_fp6x2_to_halfraw2(t % 64 * 255 & 0x3f3f, __NV_E3M2)}) {
                add(pair.x << 16 | pair.y);
            }
            add(__nv_cvt_e8m0_to_bf16raw(t).x);
            b[t] = digest;
        }";
    // Only the architecture-specific target, with the suffix `a`, has the instructions.
    let [instructions, software] =
        ["sm_120a", "sm_120"].map(|arch| integers(&run(4, 64, source, &["--arch", arch])));
    assert_eq!(instructions, software);
}

#[test]
fn a_dense_switch() {
    let source = "
        __global__ void k(int* a, int* b) {
            switch (a[threadIdx.x]) {
            case 0: b[0] = 3; break;
            case 1: b[1] = a[9]; break;
            case 2: b[2] = a[4] * a[5]; break;
            case 3: atomicAdd(b + 3, 2); break;
            case 4: b[4] = -1; break;
            case 5: b[5] = a[6] / a[2]; break;
            }
        }";
    assert_computes(1, 8, source, &[3, 9, 20, 2, -1, 3, 0]);
}

#[test]
fn memory_from_alloca() {
    let source = "
        #include <alloca.h>
        __global__ void k(int* a, int* b) {
            int* mine = (int*)alloca(a[5] * sizeof(int));
            for (int i = 0; i < a[5]; ++i) mine[i] = i + threadIdx.x;
            b[threadIdx.x] = mine[a[4]];
        }";
    assert_computes(1, 2, source, &[4, 5]);
}

#[test]
fn asynchronous_copies() {
    let source = "
        #include <cooperative_groups.h>
        #include <cooperative_groups/memcpy_async.h>
        #include <cuda_pipeline.h>
        __global__ void k(int* a, int* b) {
            __shared__ int4 first[32];
            __shared__ int second[64];
            __pipeline_memcpy_async(first + threadIdx.x, a + 4 * threadIdx.x, 16, 4);
            __pipeline_commit();
            __pipeline_wait_prior(0);
            const auto block = cooperative_groups::this_thread_block();
            cooperative_groups::memcpy_async(block, second, a, sizeof second);
            cooperative_groups::wait(block);
            b[threadIdx.x] = first[31 - threadIdx.x].z + first[0].w + second[63];
        }";
    assert_computes(1, 32, source, &[189, 185]);
}

#[test]
fn barriers_in_memory_order_each_phase() {
    let source = "
        #include <cuda/barrier>
        __global__ void k(int* a, int* b) {
            __shared__ cuda::barrier<cuda::thread_scope_block> barrier;
            __shared__ int copies[64];
            if (threadIdx.x == 0) init(&barrier, 64);
            __syncthreads();
            for (int round = 0; round < 3; ++round) {
                cuda::memcpy_async(copies + threadIdx.x, a + threadIdx.x, cuda::aligned_size_t<4>(4), barrier);
                barrier.arrive_and_wait();
                a[threadIdx.x] = b[threadIdx.x] = copies[63 - threadIdx.x] + 1;
                (void)barrier.arrive();
                barrier.wait_parity(true);
            }
        }";
    assert_computes(1, 64, source, &[66, 65]);
}

#[test]
fn tiles_of_several_warps() {
    let source = "
        #include <cooperative_groups.h>
        #include <cooperative_groups/reduce.h>
        namespace cg = cooperative_groups;
        __global__ void k(int* a, int* b) {
            const auto tile = cg::tiled_partition<64>(cg::this_thread_block());
            const int sum = cg::reduce(tile, a[threadIdx.x], cg::plus<int>());
            tile.sync();
            if (tile.thread_rank() == 0) b[tile.meta_group_rank()] = sum;
        }";
    assert_computes(1, 128, source, &[2016, 6112]);
}

#[test]
fn cub_block_algorithms() {
    let source = "
        #include <cub/block/block_discontinuity.cuh>
        #include <cub/block/block_histogram.cuh>
        #include <cub/block/block_merge_sort.cuh>
        #include <cub/block/block_reduce.cuh>
        #include <cub/block/block_scan.cuh>
        struct Less { __device__ bool operator()(int x, int y) const { return x < y; } };
        __global__ void k(int* a, int* b) {
            __shared__ unsigned bins[8];
            int keys[2] = {a[threadIdx.x] * 5 % 8, a[threadIdx.x + 64] % 4}, heads[2];
            cub::BlockMergeSort<int, 64, 2>().Sort(keys, Less());
            cub::BlockDiscontinuity<int, 64>().FlagHeads(heads, keys, Less());
            cub::BlockScan<int, 64, cub::BLOCK_SCAN_RAKING_MEMOIZE>().InclusiveSum(heads, heads);
            const double sum = cub::BlockReduce<double, 64, cub::BLOCK_REDUCE_RAKING>().Sum(keys[0] + keys[1], 50);
            cub::BlockHistogram<int, 64, 2, 8>().Histogram(keys, bins);
            __syncthreads();
            if (threadIdx.x == 0) b[0] = sum, b[1] = bins[2];
            if (threadIdx.x == 63) b[2] = heads[1];
        }";
    assert_computes(1, 64, source, &[160, 24, 8]);
}

#[test]
fn an_operand_that_is_only_a_hint_must_be_written_too() {
    for instruction in [
        "cp.async.cg.shared.global.L2::cache_hint [%0], [%1], 16, hint; cp.async.wait_all",
        "ld.global.L2::cache_hint.b32 word, [%1], hint",
        "st.global.L2::cache_hint.b32 [%1], 0, hint",
        "red.global.add.L2::cache_hint.u32 [%1], 1, hint",
        "prefetch.global.L2 [hint]",
    ] {
        let source = |setup: &str, comment: &str| {
            format!(
                r#"__global__ void k(int* a, int* b) {{
                    __shared__ int4 tile;
                    asm volatile("{{ .reg .b64 hint; .reg .b32 word; {setup} {instruction}; }}" :: "r"(unsigned(__cvta_generic_to_shared(&tile))), "l"(a) : "memory"); {comment}
                }}"#
            )
        };
        check_on("sm_90", 1, 1, &source("", "//! uninitialised"));
        check_on("sm_90", 1, 1, &source("createpolicy.fractional.L2::evict_first.b64 hint;", ""));
    }
}

/// Runs `sanitize` on one thread of a PTX kernel with this body. Returns the exit status and the
/// output.
fn sanitize_ptx(declarations: &str, body: &str) -> (i32, String) {
    let ptx = format!(
        ".version 8.8\n.target sm_90\n.address_size 64\n{declarations}
         .visible .entry k(.param .u64 out) {{
             .reg .b32 %r<4>; .reg .b64 %rd<4>; .reg .pred %p;
             ld.param.u64 %rd0, [out];
             {body}
             ret;
         }}"
    );
    let launch = "buffers.out = { type = 'i32', len = 4 }
                  [[launch]]\nkernel = 'k'\ngrid = 1\nblock = 1\nargs = ['out']";
    let folder = common::folder_with(&[("k.ptx", &ptx), ("k.launch.toml", launch)]);
    let mut command = common::reduce();
    command.current_dir(&folder).args(["sanitize", "k.ptx", "--toolkit", common::TOOLKIT]);
    let output = command.output().unwrap();
    let message = String::from_utf8_lossy(&[output.stdout, output.stderr].concat()).into_owned();
    (output.status.code().unwrap(), message)
}

#[test]
fn local_and_constant_addresses_may_have_32_bits() {
    let tables = ".const .align 4 .u32 first[2] = {1, 2}; .const .align 4 .u32 second[2] = {3, 4};";
    let body = |offset: u32| {
        format!(
            ".local .align 4 .b8 depot[8];
             mov.b32 %r0, depot; mov.b32 %r1, second; add.u32 %r0, %r0, 4;
             ld.const.u32 %r2, [%r1+{offset}]; st.local.u32 [%r0], %r2;
             cvt.u64.u32 %rd1, %r0; cvta.local.u64 %rd1, %rd1; ld.u32 %r3, [%rd1];
             setp.ne.u32 %p, %r3, 4; @%p trap;"
        )
    };
    let (status, message) = sanitize_ptx(tables, &body(4));
    assert_eq!(status, 0, "{message}");
    let (status, message) = sanitize_ptx(tables, &body(8));
    assert!(status == 3 && message.contains("at byte 8 of `second`"), "{message}");
}

#[test]
fn lanes_in_lockstep_copy_padding_and_unwritten_members_as_each_would_alone() {
    check(
        1,
        64,
        "struct Padded { char tag; int first, second; };
        __device__ Padded same(Padded it) { return it; }
        __global__ void k(int* a, int* b) {
            Padded own;
            own.tag = 1, own.first = a[threadIdx.x];
            if (threadIdx.x != 37) own.second = 2;
            const Padded copy = same(same(own)); //! uninitialised
            if (copy.first + copy.tag) b[threadIdx.x] = 1;
            if (copy.second) b[threadIdx.x] = 2; //! uninitialised
        }",
    );
}

#[test]
fn a_loop_of_atomics_and_calls_through_pointers_counts_right() {
    let source = "__device__ int one() { return 1; }
        __device__ int two() { return 2; }
        __global__ void k(int* a, int* b) {
            for (int i = 0; i < 20; ++i) atomicAdd(b, (i % 2 || threadIdx.x < 8 ? one : two)());
            atomicAdd(b + 1, __popc(__ballot_sync(~0u, a[threadIdx.x] < 5)));
        }";
    assert_eq!(
        check(1, 32, source).buffer("b")[..8],
        *[8 * 20 + 24 * 30, 32 * 5].map(i32::to_le_bytes).as_flattened()
    );
}
