//! Bulk copies, the barriers that count their bytes, `wgmma`, and clusters.

use super::{check_on, integers};
use crate::common;

/// Each macro expands to one line, so a finding names the line where the macro is used.
const MACROS: &str = r#"
    #define AT(x) "r"(unsigned(__cvta_generic_to_shared(x)))
    #define INIT(n) asm volatile("mbarrier.init.shared.b64 [%0], " #n ";" :: AT(&full) : "memory")
    #define EXPECT(n) asm volatile("mbarrier.arrive.expect_tx.shared.b64 _, [%0], " #n ";" :: AT(&full) : "memory")
    #define WAIT(p) asm volatile("{.reg .pred p; w: mbarrier.try_wait.parity.shared.b64 p, [%0], " #p "; @!p bra w;}" :: AT(&full) : "memory")
    #define LOAD(to, from) asm volatile("cp.async.bulk.shared::cluster.global.mbarrier::complete_tx::bytes [%0], [%1], 128, [%2];" :: AT(to), "l"(from), AT(&full) : "memory")
    #define STORE(to, from) asm volatile("cp.async.bulk.global.shared::cta.bulk_group [%0], [%1], 128; cp.async.bulk.commit_group;" :: "l"(to), AT(from) : "memory")
    #define PTX(text) asm volatile(text ";" ::: "memory")
    #define CLUSTER_SYNC PTX("barrier.cluster.arrive; barrier.cluster.wait")
    #define MULTIPLY(d) asm volatile("wgmma.fence.sync.aligned; wgmma.mma_async.sync.aligned.m64n8k32.s32.s8.s8 {%0,%1,%2,%3}, %4, %4, 1; wgmma.commit_group.sync.aligned;" : "+r"(d[0]), "+r"(d[1]), "+r"(d[2]), "+r"(d[3]) : "l"((__cvta_generic_to_shared(s) & 0x3ffff) >> 4 | 8ull << 16 | 16ull << 32) : "memory")
    __shared__ alignas(128) int s[512];
    __shared__ long full;
"#;

/// Checks two versions of a kernel. As written, it must give the findings of its `//!` comments.
/// With each `/*+ ... */` uncommented, it must be clean and leave `result` in `b[1]`.
#[track_caller]
fn check_buggy_and_fixed(head: &str, (grid, block): (u32, u32), body: &str, result: i32) {
    let source = format!(
        "{MACROS} __global__ void {head} k(int* a, int* b) {{ const int t = threadIdx.x;\n{body}\n}}"
    );
    check_on("sm_90a", grid, block, &source);
    let fixed = source.replace("/*+", "").replace("*/", "").replace("//!", "//");
    assert_eq!(integers(&check_on("sm_90a", grid, block, &fixed))[1], result);
}

#[test]
fn a_bulk_load_must_be_awaited() {
    let body = "
        if (t == 0) { INIT(1); EXPECT(128); LOAD(s, a); } //! unawaited-copy
        __syncthreads();
        /*+ WAIT(0); */
        b[t] = s[31 - t]; //! unawaited-copy";
    check_buggy_and_fixed("", (1, 32), body, 30);
}

#[test]
fn a_barrier_that_expects_too_many_bytes_is_reported_and_does_not_hang() {
    let body = "
        if (t == 0) { INIT(1); EXPECT(256); LOAD(s, a); /*+ LOAD(s + 32, a); */ } //! barrier-count deadlock
        __syncthreads();
        WAIT(0); //! barrier-count deadlock
        b[t] = s[t];";
    check_buggy_and_fixed("", (1, 32), body, 1);
}

#[test]
fn a_barrier_that_expects_too_few_bytes_orders_only_those_bytes() {
    let body = r#"
        if (t == 0) { INIT(1); /*+ asm volatile("mbarrier.expect_tx.shared.b64 [%0], 128;" :: AT(&full) : "memory"); */ EXPECT(128); LOAD(s, a); }
        if (t == 0) LOAD(s + 32, a + 32); //! unawaited-copy
        __syncthreads();
        WAIT(0);
        b[t] = s[t] + s[32 + t]; //! unawaited-copy"#;
    check_buggy_and_fixed("", (1, 32), body, 34);
}

#[test]
fn a_stage_is_not_refilled_while_it_is_read() {
    let body = r#"
        if (t == 0) { INIT(1); EXPECT(128); LOAD(s, a); }
        __syncthreads();
        WAIT(0);
        if (t == 32) b[1] = s[1]; //! shared-race
        /*+ PTX("fence.proxy.async"); __syncthreads(); */
        if (t == 63) { __shared__ long full; INIT(1); EXPECT(128); LOAD(s, a + 32); WAIT(0); } //! shared-race"#;
    check_buggy_and_fixed("", (1, 64), body, 1);
}

#[test]
fn a_bulk_store_needs_a_proxy_fence_and_keeps_its_source_until_awaited() {
    let unfenced = r#"
        s[t] = 5 * t; //! missing-proxy-fence
        /*+ PTX("fence.proxy.async"); */
        __syncthreads();
        if (t == 0) { STORE(b, s); PTX("cp.async.bulk.wait_group 0"); } //! missing-proxy-fence"#;
    check_buggy_and_fixed("", (1, 32), unfenced, 5);
    let overwritten = r#"
        s[t] = 5 * t; PTX("fence.proxy.async"); __syncthreads();
        if (t == 0) { STORE(b, s); /*+ PTX("cp.async.bulk.wait_group.read 0"); */ } //! unawaited-copy exit-during-copy
        __syncthreads();
        s[t] = -1; //! unawaited-copy"#;
    check_buggy_and_fixed("", (1, 32), overwritten, 5);
    let read_back = r#"
        s[t] = 5 * t; PTX("fence.proxy.async"); __syncthreads();
        if (t == 0) { STORE(b, s); PTX("cp.async.bulk.wait_group.read 0"); /*+ PTX("cp.async.bulk.wait_group 0"); */ } //! unawaited-copy
        if (t == 0) a[0] = b[3]; //! unawaited-copy"#;
    check_buggy_and_fixed("", (1, 32), read_back, 5);
}

#[test]
fn a_warpgroups_product_reads_shared_memory_until_it_is_awaited() {
    let body = r#"
        for (int i = 0; i < 4; ++i) s[4 * t + i] = 0x01010101;
        PTX("fence.proxy.async"); __syncthreads();
        int d[4] = {};
        MULTIPLY(d); //! unawaited-copy
        /*+ PTX("wgmma.wait_group.sync.aligned 0"); */
        s[t] = 0; //! unawaited-copy
        PTX("wgmma.wait_group.sync.aligned 0");
        b[t] = d[0];"#;
    check_buggy_and_fixed("", (1, 128), body, 32);
}

#[test]
fn another_block_must_have_begun_and_must_not_have_exited() {
    let exits = "
        s[t] = blockIdx.x; CLUSTER_SYNC;
        b[32 * blockIdx.x + t] = *(int*)__cluster_map_shared_rank(s + t, 1 - blockIdx.x); //! absent-block
        /*+ CLUSTER_SYNC; */";
    check_buggy_and_fixed("__cluster_dims__(2)", (2, 32), exits, 1);
    let early = "
        /*+ CLUSTER_SYNC; */
        *(int*)__cluster_map_shared_rank(s + t, 1 - blockIdx.x) = 7; //! absent-block
        CLUSTER_SYNC;
        b[32 * blockIdx.x + t] = s[t];";
    check_buggy_and_fixed("__cluster_dims__(2)", (2, 32), early, 7);
}

#[test]
fn a_relaxed_arrival_orders_nothing_across_a_cluster() {
    let body = r#"
        s[t] = 0; CLUSTER_SYNC;
        s[t] = 3 + blockIdx.x; //! shared-race
        /*+ PTX("fence.acq_rel.cluster"); */ PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait");
        b[32 * blockIdx.x + t] = *(int*)__cluster_map_shared_rank(s + t, 1 - blockIdx.x); //! shared-race
        CLUSTER_SYNC;"#;
    check_buggy_and_fixed("__cluster_dims__(2)", (2, 32), body, 4);
}

#[test]
fn a_copy_leaves_the_bytes_that_it_ignores_indeterminate() {
    let body = r#"
        const char* from = (const char*)(a + 32);
        #define EDGED(right) asm volatile("cp.async.bulk.shared::cta.global.mbarrier::complete_tx::bytes.ignore_oob [%0], [%1], 128, 4, " #right ", [%2];" :: AT(s), "l"(from), AT(&full) : "memory")
        if (t == 0) { INIT(1); EXPECT(128); EDGED(8); }
        __syncthreads();
        WAIT(0);
        if (s[30 /*+ - 1 */]) b[t] = s[1]; //! uninitialised"#;
    check_buggy_and_fixed("", (1, 32), body, 33);
}

#[test]
fn the_end_of_a_copy_releases_nothing_that_its_thread_wrote() {
    let bulk = "
        if (t == 0) INIT(1);
        __syncthreads();
        if (t == 0) { /*+ s[64] = 5; EXPECT(128); LOAD(s, a); return; */ EXPECT(128); s[64] = 5; LOAD(s, a); } //! shared-race
        if (t == 32) { WAIT(0); b[1] = s[64]; } //! shared-race";
    check_buggy_and_fixed("", (1, 64), bulk, 5);
    let single = r#"
        if (t == 0) INIT(1);
        __syncthreads();
        if (t == 0) s[64] = 5; //! shared-race
        /*+ __syncthreads(); */
        if (t == 0) asm volatile("cp.async.ca.shared.global [%0], [%1], 16; cp.async.mbarrier.arrive.noinc.shared.b64 [%2];" :: AT(s), "l"(a), AT(&full) : "memory");
        if (t == 32) { WAIT(0); b[1] = s[64] + s[1]; } //! shared-race"#;
    check_buggy_and_fixed("", (1, 64), single, 6);
}

#[test]
fn a_copy_reads_its_source_until_it_is_awaited() {
    let body = r#"
        asm volatile("cp.async.ca.shared.global [%0], [%1], 4;" :: AT(s + t), "l"(a + t) : "memory"); //! unawaited-copy
        /*+ PTX("cp.async.wait_all"); */
        a[t] = 0; //! unawaited-copy
        PTX("cp.async.wait_all");
        b[t] = s[t];"#;
    check_buggy_and_fixed("", (1, 32), body, 1);
}

#[test]
fn a_proxy_fence_counts_only_for_its_space_and_only_before_the_copy() {
    let space = r#"
        a[1] = 9; //! missing-proxy-fence
        PTX("fence.proxy.async.shared::cta"); /*+ PTX("fence.proxy.async.global"); */
        INIT(1); EXPECT(128); LOAD(s, a); WAIT(0); b[1] = s[1]; //! missing-proxy-fence"#;
    check_buggy_and_fixed("", (1, 1), space, 9);
    let late = r#"
        if (t < 32) s[t] = 5 * t; //! missing-proxy-fence
        __syncthreads();
        if (t < 32) PTX("fence.proxy.async");
        /*+ __syncthreads(); */
        if (t == 32) { STORE(b, s); PTX("cp.async.bulk.wait_group 0"); } //! missing-proxy-fence"#;
    check_buggy_and_fixed("", (1, 64), late, 5);
}

#[test]
fn a_refill_with_no_proxy_fence_is_a_warning() {
    let body = r#"
        if (t == 0) { INIT(1); EXPECT(128); LOAD(s, a); }
        __syncthreads();
        WAIT(0);
        b[t] = s[t]; //! missing-proxy-fence-on-reuse
        /*+ PTX("fence.proxy.async"); */ __syncthreads();
        if (t == 0) { EXPECT(128); LOAD(s, a + 32); WAIT(1); } //! missing-proxy-fence-on-reuse"#;
    check_buggy_and_fixed("", (1, 32), body, 1);
}

#[test]
fn a_restricted_fence_orders_only_its_own_accesses() {
    let relaxed = r#"PTX("barrier.cluster.arrive.relaxed; barrier.cluster.wait");"#;
    let init_fence = format!(
        r#"
        if (t == 0) {{ INIT(1); s[0] = 5; PTX("fence.mbarrier_init.release.cluster"); }} //! shared-race
        /*+ PTX("fence.release.sync_restrict::shared::cta.cluster"); */ {relaxed}
        if (t == 32) {{ EXPECT(0); b[1] = s[0]; }} //! shared-race"#
    );
    check_buggy_and_fixed("", (1, 64), &init_fence, 5);
    let shared_fence = format!(
        r#"
        if (t == 0) a[0] = 5; //! global-race
        PTX("fence.release.sync_restrict::shared::cta.cluster"); /*+ __threadfence(); */ {relaxed}
        if (t == 32) b[1] = a[0]; //! global-race"#
    );
    check_buggy_and_fixed("", (1, 64), &shared_fence, 5);
    let none = format!(
        r#"
        if (t == 0) {{ INIT(1); /*+ PTX("fence.mbarrier_init.release.cluster"); */ }} //! unfenced-init
        {relaxed}
        if (t == 32) {{ EXPECT(0); b[1] = 5; }} //! unfenced-init"#
    );
    check_buggy_and_fixed("", (1, 64), &none, 5);
}

#[test]
fn a_barrier_between_blocks_needs_the_scope_of_the_cluster() {
    let body = r#"
        INIT(1); CLUSTER_SYNC;
        if (blockIdx.x == 0) {
            *(int*)__cluster_map_shared_rank(s, 1) = 7; //! narrow-scope
            asm volatile("{.reg .b32 far; mapa.shared::cluster.u32 far, %0, 1; mbarrier.arrive" /*+ ".release.cluster" */ ".shared::cluster.b64 _, [far];}" :: AT(&full) : "memory");
        } else {
            asm volatile("{.reg .pred p; w: mbarrier.try_wait.parity.acquire.cluster.shared.b64 p, [%0], 0; @!p bra w;}" :: AT(&full) : "memory");
            b[1] = s[0]; //! narrow-scope
        }
        CLUSTER_SYNC;"#;
    check_buggy_and_fixed("__cluster_dims__(2)", (2, 1), body, 7);
}

#[test]
fn a_warp_may_not_arrive_twice_before_a_barrier_completes() {
    let body = r#"
        PTX("bar.arrive 1, 96");
        /*+ __syncthreads(); */
        if (t < 32) PTX("bar.arrive 1, 96"); //! barrier-count
        b[t] = 3;"#;
    check_buggy_and_fixed("", (1, 96), body, 3);
}

#[test]
fn any_barrier_passes_on_the_wait_of_a_dependent_launch() {
    let source = format!(
        r#"{MACROS}
        #include <cstdlib>
        __global__ void first(int* p) {{ p[threadIdx.x] = 1; PTX("griddepcontrol.launch_dependents"); }}
        __global__ void second(int* p, int how) {{
            if (threadIdx.x == 0) INIT(32);
            __syncthreads();
            if (threadIdx.x < 32) {{
                PTX("griddepcontrol.wait");
                if (how == 1) EXPECT(0);
                if (how == 2) PTX("bar.arrive 1, 64");
            }} else {{
                if (how == 1) WAIT(0);
                if (how == 2) PTX("bar.sync 1, 64");
            }}
            if (how == 3) CLUSTER_SYNC;
            if (threadIdx.x >= 32) p[threadIdx.x - 32] = 2;
        }}
        int main(int, char** argv) {{
            int* p;
            cudaMalloc(&p, 128);
            first<<<1, 32>>>(p);
            cudaLaunchAttribute overlap = {{cudaLaunchAttributeProgrammaticStreamSerialization}};
            overlap.val.programmaticStreamSerializationAllowed = 1;
            const cudaLaunchConfig_t config = {{1, 64, 0, 0, &overlap, 1}};
            cudaLaunchKernelEx(&config, second, p, atoi(argv[1]));
            return cudaDeviceSynchronize();
        }}"#
    );
    let folder = common::folder_with(&[("p.cu", &source)]);
    for (how, status) in [("0", 3), ("1", 0), ("2", 0), ("3", 0)] {
        let mut command = common::reduce();
        command
            .current_dir(&folder)
            .args(["sanitize", "p.cu", "--arch", "sm_90", "--run-on", "cpu"]);
        command.args(["--toolkit", common::TOOLKIT, "--arg", how]).assert().code(status);
    }
}
