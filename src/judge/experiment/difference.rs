//! Decides whether a run gave a wrong answer. Rounding noise does not count, nor do values that depend
//! on the thread schedule, an address or a clock.

use crate::ptx::launch::{Image, Outcome};
use crate::shrink::case::{Scalar, Setup};
use rangemap::RangeSet;
use serde::Serialize;
use std::fmt;

/// An untried schedule may move a value by this multiple of the spread among the tried ones.
const SCHEDULE_MARGIN: f64 = 16.0;
/// The bits that cards and constant folding give for 0 / 0, as they appear in a buffer of integers or
/// structs: as an `f32`, as an `f64`, and as the high half of an `f64`.
#[rustfmt::skip]
const COMMON_NANS: [u64; 7] = [
    0x7fff_ffff, 0x7fc0_0000, 0xffc0_0000, 0x7ff8 << 48, 0xfff8 << 48, 0x7ff8_0000, 0xfff8_0000,
];

#[derive(Clone, Copy, Debug, Default, Serialize, clap::Args)]
pub struct Tolerance {
    /// Floats within this fraction of the right value are right. Giving --rtol or --atol also keeps
    /// contraction and fast maths as your flags set them; otherwise both are turned off
    #[arg(long, value_name = "RATIO", value_parser = non_negative)]
    pub rtol: Option<f64>,
    /// Floats within this distance of the right value are right
    #[arg(long, value_name = "DISTANCE", value_parser = non_negative)]
    pub atol: Option<f64>,
}

fn non_negative(text: &str) -> Result<f64, String> {
    text.parse()
        .ok()
        .filter(|value: &f64| value.is_finite() && *value >= 0.0)
        .ok_or("expected a number from 0 up".into())
}

#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(tag = "kind", rename_all = "kebab-case")]
pub enum Difference {
    Value(WrongValue),
    Printed {
        expected: String,
        actual: String,
    },
    #[serde(rename = "faults")]
    Traps {
        why: String,
        /// What goes wrong instead on a card that does not trap on the out-of-bounds access.
        #[serde(skip)]
        otherwise: Option<WrongValue>,
    },
    Hangs,
}

/// The first wrong element, and how many there are in its buffer.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub struct WrongValue {
    pub buffer: String,
    pub element: Scalar,
    pub index: usize,
    pub expected: u64,
    pub actual: u64,
    pub count: usize,
}

/// The right answer, and how far a result may differ from it.
#[derive(Clone)]
pub struct Reference {
    pub buffers: Vec<Image>,
    pub printed: String,
    /// For each buffer, how far other schedules move its elements.
    spread: Vec<f64>,
    tolerance: Tolerance,
    /// Whether parts of the buffers are not compared, because they depend on an address or a clock.
    pub has_excluded_values: bool,
    /// Whether the printed text is not compared, for the same reason.
    pub has_excluded_text: bool,
}

impl Tolerance {
    pub fn is_given(self) -> bool {
        self.rtol.is_some() || self.atol.is_some()
    }

    /// Approximate instructions and the order of atomics move the last few bits.
    fn relative(self, element: Scalar) -> f64 {
        self.rtol.unwrap_or(match element {
            Scalar::Bf16 => 4e-2,
            Scalar::F16 => 5e-3,
            Scalar::F32 => 1e-5,
            _ => 1e-12,
        })
    }
}

fn real(element: Scalar, bits: u64) -> f64 {
    element.decode(bits).real()
}

impl Reference {
    /// The value of each byte of an out-of-bounds load, in the run where those are not zero.
    pub const GARBAGE_BYTE: u8 = 0xa5;

    pub fn new(
        setup: &Setup,
        (buffers, printed): (Vec<Image>, String),
        others: &[Vec<Image>],
        tolerance: Tolerance,
    ) -> Self {
        let spread = |(index, (buffer, image)): (usize, (&crate::shrink::case::Buffer, &Image))| {
            let element = buffer.element;
            let pairs = others.iter().flat_map(|other| {
                element.elements(&image.bytes).zip(element.elements(&other[index].bytes))
            });
            let gaps = pairs
                .filter(|(a, b)| a != b)
                .map(|(a, b)| (real(element, a) - real(element, b)).abs());
            // An integer that depends on the schedule may have any value.
            gaps.map(|gap| if element.is_float() && !gap.is_nan() { gap } else { f64::INFINITY })
                .fold(0.0, f64::max)
        };
        let spread = setup.buffers.values().zip(&buffers).enumerate().map(spread).collect();
        Self {
            buffers,
            printed,
            spread,
            tolerance,
            has_excluded_values: false,
            has_excluded_text: false,
        }
    }

    /// Excludes the values that change when the same build runs with every object at another address,
    /// since two right builds may differ there too. Whole 8-byte words are excluded, as two addresses
    /// may share some of their bytes.
    pub fn without_address_dependent(mut self, relocated: &[Image], printed: &str) -> Self {
        for (own, other) in
            self.buffers.iter_mut().zip(relocated).filter(|(own, other)| own != other)
        {
            let (here, there) = (comparable(own, own), comparable(other, own));
            for (index, (here, there)) in here.chunks(8).zip(there.chunks(8)).enumerate() {
                if here != there {
                    own.unwritten.push(8 * index..8 * index + here.len());
                    self.has_excluded_values = true;
                }
            }
        }
        Self { has_excluded_text: self.printed != printed, ..self }
    }

    /// Excludes these bytes of each buffer from the comparison.
    pub fn without(mut self, padding: Vec<RangeSet<usize>>) -> Self {
        self.buffers.iter_mut().zip(padding).for_each(|(own, holes)| own.unwritten.extend(holes));
        self
    }

    /// Takes the values of another good build, and keeps the excluded bytes.
    pub fn with_values(mut self, buffers: Vec<Image>, printed: String) -> Self {
        for (mine, theirs) in self.buffers.iter_mut().zip(buffers) {
            *mine = Image { unwritten: std::mem::take(&mut mine.unwritten), ..theirs };
        }
        Self { printed, ..self }
    }

    /// How far from `expected` a float in this buffer may be.
    pub fn allowed_error(&self, buffer: usize, element: Scalar, expected: f64) -> f64 {
        self.tolerance.relative(element) * expected.abs()
            + self.tolerance.atol.unwrap_or(0.0)
            + SCHEDULE_MARGIN * self.spread[buffer]
    }

    pub fn difference(&self, setup: &Setup, outcome: &Outcome) -> Option<Difference> {
        let (buffers, printed) = match outcome {
            Outcome::Finished { buffers, printed } => (buffers, printed),
            Outcome::Trapped(_, why) => {
                return Some(Difference::Traps { why: why.clone(), otherwise: None });
            }
            Outcome::TimedOut => return Some(Difference::Hangs),
            Outcome::Refused(_) => return None,
        };
        let mut pairs = setup.buffers.iter().zip(buffers).enumerate();
        let wrong = pairs.find_map(|(index, ((name, buffer), actual))| {
            self.wrong_value(index, name, buffer.element, actual)
        });
        wrong.map(Difference::Value).or_else(|| {
            // Threads print in any order.
            let (mut expected, mut actual): (Vec<_>, Vec<_>) =
                (self.printed.lines().collect(), printed.lines().collect());
            expected.sort_unstable();
            actual.sort_unstable();
            let at = (0..expected.len().max(actual.len()))
                .find(|&at| expected.get(at) != actual.get(at))?;
            let line = |lines: &[&str]| lines.get(at).copied().unwrap_or("").to_owned();
            let is_reproducible =
                !self.has_excluded_text && self.spread.iter().all(|&spread| spread == 0.0);
            is_reproducible
                .then(|| Difference::Printed { expected: line(&expected), actual: line(&actual) })
        })
    }

    fn wrong_value(
        &self,
        buffer: usize,
        name: &str,
        element: Scalar,
        actual: &Image,
    ) -> Option<WrongValue> {
        let expected = &self.buffers[buffer];
        if self.spread[buffer] == f64::INFINITY
            || (expected.bytes == actual.bytes && expected.pointers == actual.pointers)
        {
            return None;
        }
        let (wanted, got) = (comparable(expected, expected), comparable(actual, expected));
        let is_wrong = |&(_, (wanted, got)): &(usize, (u64, u64))| {
            let (a, b) = (real(element, wanted), real(element, got));
            let is_near = a == b
                || (a.is_nan() && b.is_nan())
                || (a.is_finite() && (a - b).abs() <= self.allowed_error(buffer, element, a));
            let are_nans = COMMON_NANS.contains(&wanted) && COMMON_NANS.contains(&got);
            wanted != got && !(element.is_float() && is_near) && !are_nans
        };
        let mut wrong =
            element.elements(&wanted).zip(element.elements(&got)).enumerate().filter(is_wrong);
        let (index, (expected, actual)) = wrong.next()?;
        Some(WrongValue {
            buffer: name.to_owned(),
            element,
            index,
            expected,
            actual,
            count: 1 + wrong.count(),
        })
    }
}

/// The image's bytes, with those that the reference excludes cleared, and with pointers made
/// independent of where the buffers are.
fn comparable(image: &Image, reference: &Image) -> Vec<u8> {
    let ranges: Vec<_> = (0
        ..=image.pointers.iter().map(|pointer| pointer.buffer).max().unwrap_or(0) as u64)
        .map(|index| (index + 1) << 40..0)
        .collect();
    let mut bytes = image.relocated(&ranges);
    for range in &reference.unwritten {
        bytes.get_mut(range.clone()).unwrap_or_default().fill(0);
    }
    bytes
}

impl Difference {
    /// The element that a reproducer checks.
    pub fn wrong_value(&self) -> Option<&WrongValue> {
        match self {
            Self::Value(wrong) => Some(wrong),
            Self::Traps { otherwise, .. } => otherwise.as_ref(),
            _ => None,
        }
    }

    /// The buffer and the bytes of the first wrong value.
    pub fn place(&self, setup: &Setup) -> Option<(usize, std::ops::Range<usize>)> {
        let Self::Value(WrongValue { buffer, element, index, .. }) = self else { return None };
        Some((
            setup.buffers.get_index_of(buffer)?,
            index * element.size()..(index + 1) * element.size(),
        ))
    }

    /// Whether both values would be NaNs, if their buffer of integers really holds floats.
    pub fn may_be_between_nans(&self) -> bool {
        let Difference::Value(WrongValue { element, expected, actual, .. }) = self else {
            return false;
        };
        let float = [Scalar::F32, Scalar::F64].into_iter().find(|it| it.size() == element.size());
        float.is_some_and(|float| real(float, *expected).is_nan() && real(float, *actual).is_nan())
    }

    /// Whether both are the same kind of difference.
    pub fn is_like(&self, other: &Self) -> bool {
        std::mem::discriminant(self) == std::mem::discriminant(other)
    }
}

impl fmt::Display for Difference {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Difference::Value(WrongValue { buffer, element, index, expected, actual, count }) => {
                write!(
                    f,
                    "{buffer}[{index}] is {}, not {}",
                    element.show(*actual),
                    element.show(*expected)
                )?;
                if *count > 1 { write!(f, " ({count} elements are wrong)") } else { Ok(()) }
            }
            Difference::Printed { expected, actual } => {
                write!(f, "it prints {actual:?}, not {expected:?}")
            }
            Difference::Traps { why, .. } => write!(f, "the kernel faults ({why})"),
            Difference::Hangs => write!(f, "the kernel does not end"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::case::{Buffer, Fill};

    fn differs(element: Scalar, expected: f64, other_schedule: f64, actual: f64) -> bool {
        let image = |value| vec![Image::plain(element.bytes([element.rounded(value)].into_iter()))];
        let setup = Setup {
            buffers: [("a".into(), Buffer::new(element, 1, Fill::Zeros))].into(),
            ..Setup::default()
        };
        let reference = Reference::new(
            &setup,
            (image(expected), String::new()),
            &[image(other_schedule)],
            Tolerance::default(),
        );
        reference
            .difference(
                &setup,
                &Outcome::Finished { buffers: image(actual), printed: String::new() },
            )
            .is_some()
    }

    #[test]
    fn noise_is_no_wrong_answer() {
        assert!(!differs(Scalar::F32, 1.0, 1.0, 1.000_001));
        assert!(!differs(Scalar::F32, 0.0, 0.0, -0.0));
        assert!(!differs(Scalar::F32, f64::NAN, f64::NAN, -f64::NAN));
        assert!(!differs(Scalar::F32, 0.001, 0.002, 0.005));
        assert!(!differs(Scalar::I32, 1.0, 2.0, 900.0));
        assert!(!differs(Scalar::I32, -524_288.0, -524_288.0, 2_146_959_360.0));
    }

    #[test]
    fn other_differences_are_wrong_answers() {
        assert!(differs(Scalar::F32, 1.0, 1.0, 1.001));
        assert!(differs(Scalar::F32, f64::INFINITY, f64::INFINITY, 1.0));
        assert!(differs(Scalar::F64, 1.0, 1.0, f64::NAN));
        assert!(differs(Scalar::I32, -1.0, -1.0, -2.0));
        assert!(differs(Scalar::U32, 1e9, 1e9, 1e9 + 1.0));
    }
}
