//! Arithmetic on addresses whose result depends on where the compiler places objects.

use super::{ARCHITECTURES, run};

/// Whether the result depends on the placement of objects, for each of `ARCHITECTURES`.
fn depends_on_placement(body: &str) -> [bool; 2] {
    let source = format!(
        "__device__ int variable[4];
        struct Span {{ int* first; char tag; int* last; }};
        __device__ Span same(Span span) {{ return span; }}
        __global__ void k(int* a, int* b) {{
            __shared__ int tile[8];
            int x[4] = {{}}, y[4] = {{}};
            {body}
        }}"
    );
    ARCHITECTURES.map(|arch| {
        let run = run(1, 1, &source, &["--arch", arch, "--debug", "--checked", "--nvrtc"]);
        assert_eq!(run.outcome, "finished", "{body}: {run:#?}");
        run.unspecified_behaviour == ["Placement"]
    })
}

#[test]
fn the_bits_and_the_order_of_addresses_are_the_compilers_choice() {
    for body in [
        "*b = x < y;",
        "*b = y - x;",
        "__shared__ int other[2]; *b = other - tile;",
        "*b = x + a[4] == y;",
        "*b = (long)tile % 16 == 0;",
        "*b = (long)(variable + 4) >> a[3] & 1;",
        "*b = (int)(long)x & 12;",
        "*(char*)b = (long)tile;",
        "int* p = tile; *b = *(unsigned char*)&p;",
        "*b = (int*)(((long)tile + 15) & -16) - tile;",
    ] {
        assert_eq!(depends_on_placement(body), [true; 2], "{body}");
    }
}

#[test]
fn ordinary_uses_of_pointers_do_not_depend_on_placement() {
    for body in [
        "for (int* p = tile; p < tile + 8; p += 3) *b += p - tile;",
        "int* p = a[1] ? x : tile; *b = (p == y) + (p != nullptr) + !p + (p + 3)[-a[2]];",
        "Span span = same({x, 1, x + 4}), copy; memcpy(&copy, &span, sizeof span); *b = *copy.first;",
        "for (int* p = x; p != x + 4; ++p) *b += *p;",
        "*b = (long)a % 16 == 0;",
        "*tile = 0; atomicAdd(tile, 1); atomicAdd(variable, __isShared(tile)); *b = *tile;",
    ] {
        assert_eq!(depends_on_placement(body), [false; 2], "{body}");
    }
}
