//! Multiplies the matrices of one warp: `D = A * B + C`. PTX leaves the order and rounding of each
//! sum unspecified; here it is rounded once, from double precision.

use super::{Element, Fragment};
use crate::emulator::semantics::Pure;
use std::sync::Arc;

/// The contents of a register, with whatever its executor tracks about undefined bits.
pub trait RegisterValue: Copy + Default {
    /// Says which bits are undefined. By default none is.
    type Shadow: Copy + Default;

    fn bits(self) -> u64;
    fn shadow(self) -> Self::Shadow;
    /// The `count` bits from bit `start`.
    fn field(self, start: u32, count: u32) -> Self;
    /// Inserts `part` at bit `start`, where `self` has zeros.
    fn with_field(self, start: u32, part: Self) -> Self;
    /// A result of `width` bits, all of which are undefined if any bit of `inputs` is.
    fn computed(bits: u64, width: u32, inputs: Self::Shadow) -> Self;
    fn is_defined(shadow: Self::Shadow) -> bool;
    fn union(a: Self::Shadow, b: Self::Shadow) -> Self::Shadow;
}

pub struct Product {
    pub a: Fragment,
    pub b: Fragment,
    pub c: Fragment,
    pub d: Fragment,
    /// M, N and K: the rows of `a`, the rows of the transposed `b`, and the terms of each sum.
    pub shape: [usize; 3],
    pub accumulation: Accumulation,
    pub negates: bool,
    /// The type of the block scale factors, and how many each row has.
    pub scaling: Option<(Element, usize)>,
}

pub enum Accumulation {
    Products {
        saturates: bool,
    },
    /// Counts the one-bit elements that differ.
    XorPopcount,
    /// Adds the terms in order, with this `fma`.
    Fused(Arc<Pure>),
}

/// The decoded elements of A or of the transposed B, row by row.
pub struct Factor<V: RegisterValue> {
    width: usize,
    /// An undefined element is NaN.
    values: Vec<f64>,
    /// For each row, the shadow of some element that is undefined.
    shadows: Vec<V::Shadow>,
}

impl<V: RegisterValue> Factor<V> {
    pub fn new(rows: usize, width: usize) -> Self {
        Self { width, values: vec![0.0; rows * width], shadows: vec![V::Shadow::default(); rows] }
    }

    /// Decodes a fragment. `register(lane, index)` reads one of a lane's registers.
    pub fn gathered(
        fragment: &Fragment,
        [rows, width]: [usize; 2],
        register: impl Fn(usize, usize) -> V,
    ) -> Self {
        let (mut factor, element) = (Self::new(rows, width), fragment.element);
        for lane in 0..32 {
            for (index, positions) in fragment.of_lane(lane).enumerate() {
                let whole = register(lane, index);
                for (position, part) in positions.iter().zip(0..) {
                    factor.set(
                        position.map(usize::from),
                        element,
                        whole.field(part * element.bits, element.bits),
                    );
                }
            }
        }
        factor
    }

    #[inline]
    pub fn set(&mut self, [row, column]: [usize; 2], element: Element, value: V) {
        self.values[row * self.width + column] = if V::is_defined(value.shadow()) {
            element.decode(value.bits())
        } else {
            self.shadows[row] = value.shadow();
            f64::NAN
        };
    }

    fn row(&self, row: usize) -> &[f64] {
        &self.values[row * self.width..][..self.width]
    }

    /// Restores the zeros of a sparse factor. `metadata` reads a lane's sparsity metadata: two-bit
    /// indices, each of which says where in a group of four a stored unit belongs.
    pub fn expanded(
        &self,
        element: Element,
        selector: usize,
        metadata: impl Fn(usize) -> V,
    ) -> Self {
        let unit = element.bits.clamp(8, 16) as usize;
        let (bits, mut whole) = (element.bits as usize, Self::new(16, 2 * self.width));
        let indices = self.width * bits / unit;
        for row in 0..16 {
            whole.shadows[row] = self.shadows[row];
            for (column, &value) in self.row(row).iter().enumerate() {
                let index = column * bits / unit;
                let (member, position) = match unit {
                    16 => (selector * (indices / 8) + index / 8, row / 8 * 8 + index % 8),
                    _ => (2 * (selector + index / 16) + row / 8, index % 16),
                };
                let chosen = metadata(row % 8 * 4 + member % 4).field(2 * position as u32, 2);
                let at = (index / 2 * 4 + chosen.bits() as usize) * unit + column * bits % unit;
                whole.values[row * whole.width + at / bits] += value;
                whole.shadows[row] = V::union(whole.shadows[row], chosen.shadow());
            }
        }
        whole
    }

    /// Applies block scaling. `scales(row)` holds one scale factor per byte, from the lowest, each
    /// for an equal part of the row.
    pub fn scale(&mut self, (element, count): (Element, usize), scales: impl Fn(usize) -> V) {
        for (row, values) in self.values.chunks_mut(self.width).enumerate() {
            for (part, index) in values.chunks_mut(self.width / count).zip(0..) {
                let scale = scales(row).field(8 * index, 8);
                let factor = element.decode(scale.bits());
                part.iter_mut().for_each(|value| *value *= factor);
                self.shadows[row] = V::union(self.shadows[row], scale.shadow());
            }
        }
    }
}

impl Product {
    pub fn has_unspecified_rounding(&self) -> bool {
        !self.d.element.is_integer() && self.d.element.bits < 64
    }

    /// Computes one lane's registers `d` from its registers `c`. With `rounds_coarsely`, rounding is
    /// worse than on any GPU.
    pub fn of_lane<V: RegisterValue>(
        &self,
        [a, b]: [&Factor<V>; 2],
        lane: usize,
        c: &[V],
        rounds_coarsely: bool,
        d: &mut Vec<V>,
    ) {
        let (c_element, d_element) = (self.c.element, self.d.element);
        let parts = 0..c_element.per_register() as u32;
        let mut addends = c.iter().flat_map(|whole| {
            parts.clone().map(|part| whole.field(part * c_element.bits, c_element.bits))
        });
        d.clear();
        for positions in self.d.of_lane(lane) {
            let mut whole = V::default();
            for (&[row, column], part) in positions.iter().zip(0..) {
                let (start, [row, column]) =
                    (addends.next().unwrap_or_default(), [row, column].map(usize::from));
                let (left, right) = (a.row(row), b.row(column));
                let mut shadow = V::union(a.shadows[row], b.shadows[column]);
                let mut bits = self.sum(left, right, start.bits(), rounds_coarsely);
                // An integer zero times an undefined value is defined.
                if !V::is_defined(shadow)
                    && d_element.is_integer()
                    && matches!(self.accumulation, Accumulation::Products { .. })
                {
                    let (left, right): (Vec<f64>, Vec<f64>) =
                        left.iter().zip(right).filter(|(a, b)| **a != 0.0 && **b != 0.0).unzip();
                    if !left.iter().chain(&right).any(|value| value.is_nan()) {
                        (bits, shadow) =
                            (self.sum(&left, &right, start.bits(), false), V::Shadow::default());
                    }
                }
                let shadow = V::union(shadow, start.shadow());
                whole = whole
                    .with_field(part * d_element.bits, V::computed(bits, d_element.bits, shadow));
            }
            d.push(whole);
        }
    }

    #[inline]
    fn sum(&self, left: &[f64], right: &[f64], start: u64, rounds_coarsely: bool) -> u64 {
        let (pairs, first) = (left.iter().zip(right), self.c.element.decode(start));
        let sign = if self.negates { -1.0 } else { 1.0 };
        let (total, saturates) = match &self.accumulation {
            Accumulation::Fused(fma) => {
                return pairs
                    .fold(start, |sum, (a, b)| fma.apply([a.to_bits(), b.to_bits(), sum, 0]));
            }
            Accumulation::XorPopcount => {
                (pairs.map(|(a, b)| (a - b).abs()).sum::<f64>() + first, false)
            }
            Accumulation::Products { .. } if rounds_coarsely && self.has_unspecified_rounding() => {
                (self.coarse_sum(pairs.map(|(a, b)| sign * a * b).chain([first])), false)
            }
            // A sum that cancels is +0, whatever its signs.
            Accumulation::Products { saturates } => {
                (sign * dot(left, right) + first + 0.0, *saturates)
            }
        };
        self.d.element.encode(total, saturates)
    }

    /// GPUs align the terms with the largest, and drop the low bits of each.
    fn coarse_sum(&self, terms: impl Iterator<Item = f64> + Clone) -> f64 {
        let kept_bits = match (self.d.element.bits, self.a.element.bits) {
            (16, _) => 10,
            (_, ..=8) => 12,
            _ => 22,
        };
        let largest = terms.clone().map(f64::abs).fold(f64::MIN_POSITIVE, f64::max);
        let ulp = (largest.log2().floor() - f64::from(kept_bits)).exp2();
        if largest.is_finite() {
            terms.map(|term| (term / ulp).floor() * ulp).sum()
        } else {
            terms.sum()
        }
    }
}

/// A dot product with four partial sums, so that the host can vectorise it.
#[inline]
fn dot(left: &[f64], right: &[f64]) -> f64 {
    let ((lefts, left), (rights, right)) = (left.as_chunks::<4>(), right.as_chunks::<4>());
    let mut sums = [0.0; 4];
    for (a, b) in lefts.iter().zip(rights) {
        sums = [
            sums[0] + a[0] * b[0],
            sums[1] + a[1] * b[1],
            sums[2] + a[2] * b[2],
            sums[3] + a[3] * b[3],
        ];
    }
    left.iter().zip(right).fold(sums[0] + sums[1] + sums[2] + sums[3], |sum, (a, b)| sum + a * b)
}
