//! Propagates shadows through arithmetic, and checks for overflow, division by zero and oversized shifts.

use crate::emulator::interpreter::check::{Shadow, Value, propagate_shadow};
use crate::emulator::interpreter::machine::state::{ThreadContext, Word};
use crate::emulator::interpreter::program::{Pure, Source};
use crate::emulator::interpreter::results::UnspecifiedBehaviour;
use crate::emulator::semantics::Watch;
use crate::findings::Kind;
use crate::ptx::names;

/// The toolkit's templates whose only arithmetic, but for counting, is in their caller's types.
#[rustfmt::skip]
const ARITHMETIC: [&str; 15] = [
    "plus", "minus", "multiplies", "negate", "accumulate", "reduce", "inner_product", "partial_sum",
    "transform_reduce", "inclusive_scan", "exclusive_scan", "adjacent_difference", "iota", "Sum",
    "Difference",
];

impl<W: Word> ThreadContext<'_, '_, W> {
    #[inline(always)]
    pub fn checked_sum(
        &mut self,
        terms @ [a, b]: [Value; 2],
        bits: u64,
        width: u32,
        wraps: bool,
    ) -> Value {
        if W::CHECKED && wraps {
            self.record_wrap();
        }
        if !W::CHECKED || (a.shadow.is_blank() && b.shadow.is_blank()) {
            return Value::defined(bits);
        }
        terms.into_iter().for_each(|term| self.check_indeterminate(term, u64::MAX >> (64 - width)));
        Value { bits, shadow: Shadow::of_sum(terms, bits, width) }
    }

    #[inline(always)]
    fn record_wrap(&mut self) {
        let source = self.source();
        if source.own || source.in_template_header {
            let (pc, site) = (self.thread.pc - 1, self.site());
            if source.in_template_header && !self.machine.checker.report.has_wrapped(pc, site) {
                self.check_toolkit_overflow();
            }
            self.machine.checker.report.record_wrap(pc, site, self.thread.sync.id);
        }
    }

    /// The result of a pure instruction, with its shadow.
    #[inline(always)]
    pub fn checked_result(&mut self, pure: &Pure, inputs: [Value; 4], bits: u64) -> Value {
        if !W::CHECKED {
            return Value::defined(bits);
        }
        let [a, b, c, d] = inputs;
        self.check_address_arithmetic(pure, [a.bits, b.bits], bits);
        match pure.watch {
            Watch::Overflow(how) if how.wraps(pure.bits, [a.bits, b.bits, c.bits]) => {
                self.record_wrap()
            }
            Watch::Divisor { .. } if b.bits & pure.input_masks[1] == 0 => {
                self.report_zero_divisor(pure, b)
            }
            Watch::Divisor { is_signed: true } if !b.bits & pure.input_masks[1] == 0 => {
                self.check_division_by_minus_one(pure, a)
            }
            Watch::Shift if b.bits as u32 >= pure.bits.into() => self.report_wide_shift(pure, b),
            Watch::OppositeZeros if a.bits | b.bits == 1 << (pure.bits - 1) && a.bits != b.bits => {
                self.record_unspecified(UnspecifiedBehaviour::SignOfZero);
            }
            _ => {}
        }
        if a.shadow.is_blank() & b.shadow.is_blank() & c.shadow.is_blank() & d.shadow.is_blank() {
            return Value::defined(bits);
        }
        let shadow = propagate_shadow(pure, [a, b, c, d], bits);
        // A choice between two values reads only the one that it takes.
        if shadow.undefined != 0 && shadow.tag.is_computed() {
            self.check_indeterminate(a, pure.input_masks[0]);
            self.check_indeterminate(b, pure.input_masks[1]);
        }
        Value { bits, shadow }
    }

    #[cold]
    fn report_zero_divisor(&mut self, pure: &Pure, divisor: Value) {
        self.require_defined(divisor, pure.input_masks[1], "as a divisor");
        if divisor.shadow.undefined & pure.input_masks[1] == 0 {
            self.report(Kind::DivisionByZero, || "divides by zero".into());
        }
    }

    /// The least number has no opposite.
    #[cold]
    fn check_division_by_minus_one(&mut self, pure: &Pure, dividend: Value) {
        if dividend.bits & pure.input_masks[0] == 1 << (pure.bits - 1) && self.source().own {
            self.report(Kind::SignedOverflow, || "divides the least integer by -1".into());
        }
    }

    /// PTX defines such shifts, and libraries and the optimiser count on that. C++ does not.
    #[cold]
    fn report_wide_shift(&mut self, pure: &Pure, count: Value) {
        let Source { own, expanded, .. } = self.source();
        if own && !expanded && self.machine.program.is_debug && count.shadow.undefined as u32 == 0 {
            let (bits, count) = (pure.bits, count.bits as i32);
            self.report(Kind::WideShift, || format!("shifts a {bits}-bit value by {count}"));
        }
    }

    /// The toolkit's headers get no marks, but a function's name may tell that its arithmetic is signed.
    #[cold]
    pub fn check_toolkit_overflow(&mut self) {
        let program = self.machine.program;
        let name = &program.functions[self.thread.frame.function].name;
        if program.is_debug && computes_in_signed_types(name) {
            self.report(Kind::SignedOverflow, || {
                format!("overflows a signed integer in `{}`", names::readable(name))
            });
        }
    }
}

/// Whether this is such a template, and all its integers are signed. It gets no marks, and needs none.
fn computes_in_signed_types(symbol: &str) -> bool {
    if !ARITHMETIC.iter().any(|name| symbol.contains(name)) {
        return false;
    }
    let name = names::readable(symbol);
    let path = name.split('<').next().unwrap_or_default().trim_end_matches("::operator()");
    let is_a_number = |word: &str| matches!(word, "int" | "long" | "const" | "");
    let is_signed = |kind: &String| kind.split([' ', '*', '&']).all(is_a_number);
    // The `const` of a method would follow its parameters.
    let unqualified = symbol.replacen("_ZNK", "_ZN", 1);
    ["cuda::std::", "thrust::", "cub::"].iter().any(|library| path.starts_with(library))
        && path.rsplit("::").next().is_some_and(|last| ARITHMETIC.contains(&last))
        && names::parameter_types(&unqualified)
            .is_some_and(|all| !all.is_empty() && all.iter().all(is_signed))
}
