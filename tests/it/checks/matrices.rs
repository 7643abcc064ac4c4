//! Checks on tensor core instructions, and the instruction variants that only Blackwell has.

use super::{check, check_on, integers};

#[test]
fn a_matrix_instruction_needs_its_whole_warp() {
    let source = r#"__global__ void k(int* a, int* b) {
        if (threadIdx.x == 31) return;
        asm volatile("movmatrix.sync.aligned.m8n8.trans.b16 %0, %0;" : "+r"(a[threadIdx.x])); //! bad-warp-mask deadlock
    }"#;
    check(1, 32, source);
}

#[test]
fn a_row_of_a_tile_stays_within_its_array() {
    let source = r#"__global__ void k(int* a, int* b) {
        __shared__ alignas(16) int s[32];
        s[threadIdx.x] = 1; __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(b[threadIdx.x]) : "l"(s + 4 + 4 * threadIdx.x) : "memory"); //! out-of-bounds
    }"#;
    check(1, 32, source);
}

#[test]
fn an_unwritten_factor_makes_a_product_undefined_unless_the_other_is_zero() {
    let source = r#"__global__ void k(int* a, int* b) {
        __shared__ int s[32];
        int d[2] = {}, left = s[threadIdx.x]; //! uninitialised
        asm volatile("mma.sync.aligned.m8n8k16.row.col.s32.s8.s8.s32 {%0,%1},{%2},{%3},{%0,%1};" : "+r"(d[0]), "+r"(d[1]) : "r"(left), "r"(a[1]));
        b[threadIdx.x] = d[0]; //! uninitialised
    }"#;
    check(1, 32, source);
    check(1, 32, &source.replace("//!", "//").replace("a[1]", "a[0]"));
}

/// Runs one `mma`. All elements of a factor are equal, so each sum is a multiple of one product.
fn narrow_product(variant: &str, [a, b]: [u32; 2], more: &str) -> Vec<i32> {
    let source = format!(
        r#"__global__ void k(int* a, int* b) {{
            float d[4] = {{}};
            asm volatile("mma.sync.aligned.{variant} {{%0,%1,%2,%3}},{{%4,%4,%4,%4}},{{%5,%5}},{{%0,%1,%2,%3}}{more};"
                : "+f"(d[0]), "+f"(d[1]), "+f"(d[2]), "+f"(d[3]) : "r"({a}u), "r"({b}u), "r"(0x807f7f7f + threadIdx.x % 4 * 0x0101), "r"(0x38403848));
            for (int i = 0; i < 4; ++i) b[4 * threadIdx.x + i] = d[i];
        }}"#
    );
    integers(&check_on("sm_120a", 1, 32, &source))[..4].to_vec()
}

#[test]
fn narrow_floats_have_the_bit_positions_of_the_ptx_manual() {
    // 1.5 in the middle of a byte, and -3 in its low six bits.
    let product = narrow_product(
        "m16n8k32.row.col.kind::f8f6f4.f32.e2m1.e3m2.f32",
        [0x0c0c_0c0c, 0x3232_3232],
        "",
    );
    assert_eq!(product, [-144; 4]);
}

#[test]
fn scales_come_from_the_chosen_lanes_and_bytes() {
    // Lanes 2 and 3 of a quad give 4 and 8 for the upper and lower rows; lane 1 gives 2 for each
    // column.
    let variant = "m16n8k32.row.col.kind::mxf8f6f4.block_scale.f32.e4m3.e4m3.f32.ue8m0";
    assert_eq!(
        narrow_product(variant, [0x3838_3838; 2], ",%6,{1,1},%6,{0,1}"),
        [256, 256, 512, 512]
    );
    // Four parts of sixteen ones, whose scales are 4, 1, 2 and 1 in both factors.
    let variant =
        "m16n8k64.row.col.kind::mxf4nvf4.block_scale.scale_vec::4X.f32.e2m1.e2m1.f32.ue4m3";
    assert_eq!(narrow_product(variant, [0x2222_2222; 2], ",%7,{0,0},%7,{0,0}"), [16 * 22; 4]);
}

#[test]
fn packed_nibbles_are_loaded_into_bytes() {
    let source = r#"__global__ void k(int* a, int* b) {
        __shared__ alignas(16) unsigned s[32];
        s[threadIdx.x] = threadIdx.x % 2 ? 0xfedcba98 : 0x76543210; __syncwarp();
        asm volatile("ldmatrix.sync.aligned.m8n16.x1.b8x16.b4x16_p64 {%0}, [%1];" : "=r"(b[threadIdx.x]) : "l"(s + threadIdx.x % 8 * 4) : "memory");
    }"#;
    assert_eq!(
        integers(&check_on("sm_120a", 1, 32, source))[..4],
        [0x0302_0100, 0x0706_0504, 0x0b0a_0908, 0x0f0e_0d0c]
    );
}

#[test]
fn a_tile_that_other_lanes_wrote_needs_a_warp_barrier() {
    let source = r#"__global__ void k(int* a, int* b) {
        __shared__ alignas(16) int s[32];
        s[threadIdx.x] = 1; //! missing-syncwarp
        asm volatile("ldmatrix.sync.aligned.m8n8.x1.b16 {%0}, [%1];" : "=r"(b[threadIdx.x]) : "l"(s + threadIdx.x % 8 * 4) : "memory"); //! missing-syncwarp
    }"#;
    check(1, 32, source);
}
