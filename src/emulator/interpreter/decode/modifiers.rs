//! The modifiers that the decoder knows. A newer one may change what an instruction does, so an
//! instruction that has any other is refused.

use crate::emulator::semantics::matrix::Element;
use crate::ptx;

type Words = &'static [&'static str];

const SPACES: Words = &["global", "shared", "shared::cta", "shared::cluster"];
const SCOPES: Words = &["cta", "cluster", "gpu", "sys"];
const ORDERS: Words = &["weak", "relaxed", "acquire", "release", "acq_rel"];
const VECTORS: Words = &["v2", "v4", "v8"];
const ALIGNED: Words = &["sync", "aligned"];
const GROUPS: Words = &["commit_group", "wait_group", "wait_all", "read"];
const BYTE_COUNT: Words = &["mbarrier::complete_tx::bytes"];
const UPDATES: Words = &["add", "min", "max", "inc", "dec", "and", "or", "xor", "noftz"];
#[rustfmt::skip]
pub const CACHE_HINTS: Words = &[
    "nc", "ca", "cg", "cs", "lu", "wb", "L1::evict_normal", "L1::evict_unchanged", "L1::evict_first",
    "L1::evict_last", "L1::no_allocate", "L2::evict_normal", "L2::evict_unchanged", "L2::evict_first",
    "L2::evict_last", "L2::64B", "L2::128B", "L2::256B", "L2::cache_hint",
];
#[rustfmt::skip]
const ACCESSES: Words = &[
    "const", "local", "param", "param::entry", "param::func", "volatile", "mmio", "cv", "wt", "async",
    "bulk", "exch", "cas",
];
#[rustfmt::skip]
const COPIES: Words = &[
    "async", "bulk", "reduce", "prefetch", "tensor", "1d", "2d", "3d", "4d", "5d", "tile", "tile::gather4",
    "tile::scatter4", "bulk_group", "multicast::cluster", "cta_group::1", "ignore_oob", "L2", "mbarrier",
    "arrive", "noinc",
];
#[rustfmt::skip]
const MBARRIERS: Words = &[
    "init", "inval", "expect_tx", "complete_tx", "arrive", "arrive_drop", "noComplete", "test_wait",
    "try_wait", "parity", "pending_count",
];
#[rustfmt::skip]
const TENSOR_MAPS: Words = &[
    "replace", "tile", "b1024", "global_address", "rank", "global_dim", "box_dim", "element_stride",
    "global_stride", "swizzle_mode", "fill_mode", "elemtype", "interleave_layout", "swizzle_atomicity",
    "cp_fenceproxy", "tensormap::generic",
];
#[rustfmt::skip]
const CANCELLING: Words = &[
    "try_cancel", "async", "multicast::cluster::all", "query_cancel", "is_canceled", "get_first_ctaid",
    "get_first_ctaid::x", "get_first_ctaid::y", "get_first_ctaid::z",
];
#[rustfmt::skip]
const PRODUCTS: Words = &[
    "row", "col", "sp", "sp::ordered_metadata", "satfinite", "xor", "and", "popc", "rn", "rz", "rm", "rp",
    "kind::f8f6f4", "kind::mxf8f6f4", "kind::mxf4", "kind::mxf4nvf4", "block_scale", "scale_vec::1X",
    "scale_vec::2X", "scale_vec::4X", "mma", "mma_async", "fence", "load", "store", "a", "b", "c", "d",
];
#[rustfmt::skip]
const TILES: Words = &[
    "m8n8", "m8n16", "m16n16", "m16n8", "x1", "x2", "x4", "trans", "b8x16", "b4x16_p64", "b6x16_p32",
];
#[rustfmt::skip]
const TEXTURES: Words = &[
    "1d", "2d", "3d", "a1d", "a2d", "cube", "base", "level", "grad", "r", "g", "b", "a", "trap", "clamp", "zero",
    "width", "height", "depth", "cv", "wt",
];
#[rustfmt::skip]
const HINTS: Words = &[
    "fractional", "range", "cvt", "L1", "L2", "local", "const", "param", "tensormap", "mask", "inc", "dec",
];

/// Parses M, N and K from a modifier such as `m16n8k16`.
pub fn shape_of(words: &[&str]) -> Option<[usize; 3]> {
    words.iter().find_map(|word| {
        let (m, rest) = word.strip_prefix('m')?.split_once('n')?;
        let (n, k) = rest.split_once('k')?;
        let shape = [m.parse().ok()?, n.parse().ok()?, k.parse().ok()?];
        let is_valid = |(side, unit): (&usize, usize)| {
            (unit..=256).contains(side) && side.is_multiple_of(unit)
        };
        shape.iter().zip([8, 8, 4]).all(is_valid).then_some(shape)
    })
}

/// The first modifier of this instruction that its decoder does not know.
pub fn first_unknown<'w>(name: &str, modifiers: &'w str) -> Option<&'w str> {
    let known: &[Words] = match name {
        "ld" | "ldu" | "st" | "atom" | "red" => {
            &[SPACES, SCOPES, ORDERS, VECTORS, CACHE_HINTS, ACCESSES, UPDATES, BYTE_COUNT]
        }
        "cp" => &[SPACES, CACHE_HINTS, GROUPS, COPIES, UPDATES, BYTE_COUNT],
        "mbarrier" => &[SPACES, SCOPES, ORDERS, MBARRIERS],
        "tensormap" => &[SPACES, SCOPES, ORDERS, ALIGNED, TENSOR_MAPS],
        "barrier" => &[SCOPES, ORDERS, ALIGNED, UPDATES, &["arrive", "wait", "red", "popc"]],
        "mapa" | "getctarank" => &[SPACES],
        "clusterlaunchcontrol" => &[SPACES, VECTORS, BYTE_COUNT, CANCELLING],
        "mma" | "wmma" | "wgmma" => &[SPACES, ALIGNED, GROUPS, PRODUCTS],
        "ldmatrix" | "stmatrix" | "movmatrix" => &[SPACES, ALIGNED, TILES],
        "tex" | "tld4" | "txq" | "suld" | "sust" | "sured" | "suq" => {
            &[VECTORS, CACHE_HINTS, UPDATES, TEXTURES]
        }
        "nanosleep" | "prefetch" | "prefetchu" | "pmevent" | "setmaxnreg" | "createpolicy"
        | "applypriority" | "discard" => &[SPACES, ALIGNED, CACHE_HINTS, HINTS],
        // The other decoders match all of an instruction's words.
        _ => return None,
    };
    let is_type = |word| ptx::size_of(word).is_some() || Element::parse(word, false).is_some();
    modifiers.split('.').filter(|word| !word.is_empty()).find(|&word| {
        !is_type(word)
            && !known.iter().any(|words| words.contains(&word))
            && shape_of(&[word]).is_none()
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_modifier_that_is_not_known_is_named() {
        for (name, known, unknown) in [
            ("ld", "global.nc.L1::no_allocate.v4.f32", "L2::512B"),
            ("prefetch", "global.L2", "L3"),
            (
                "cp",
                "async.bulk.shared::cluster.global.multicast::cluster",
                "multicast::cluster::32b",
            ),
            ("mbarrier", "init.shared::cta.b64", "shared::grid"),
            ("barrier", "cluster.wait.acquire.aligned", "some"),
            ("mma", "sync.aligned.m16n8k32.row.col.kind::f8f6f4.f32.e4m3.e2m1.f32", "kind::f2"),
            ("tex", "2d.v4.f32.f32", "clampall"),
        ] {
            assert_eq!(first_unknown(name, known), None);
            assert_eq!(first_unknown(name, &format!("{known}.{unknown}")), Some(unknown));
        }
    }
}
