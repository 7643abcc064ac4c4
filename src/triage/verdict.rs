//! From the evidence on a wrong answer to a verdict. When unsure, it is `Undetermined`.

use crate::execution::Kind;
use crate::oracle::guard::Hazards;
use crate::oracle::sides::Stage;
use serde::Serialize;
use std::fmt;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "kebab-case")]
pub enum Verdict {
    CompilerFrontEnd,
    CompilerBackEnd,
    CompilerCrash,
    RestrictContract,
    SourceFault,
    Nondeterministic,
    #[default]
    Undetermined,
}

#[derive(Clone)]
pub struct Evidence {
    pub stage: Stage,
    /// `None` if the interpreter could not check the case.
    pub hazards: Option<Hazards>,
    /// The bad build's own `-G` twin gives the good build's answer.
    pub is_one_program: bool,
    /// The GPU gave the same wrong answer every time, or there was no GPU.
    pub is_steady: bool,
    pub is_native: bool,
    /// The pointers whose broken promise causes the fault.
    pub guilty: Vec<String>,
    /// The fault needs a `__restrict__` of a form that the marked build cannot follow.
    pub has_unchecked_promise: bool,
    /// The kernel computes with floats, and the wrong and the right bits are both those of a NaN.
    pub may_be_between_nans: bool,
    /// The optimised PTX makes a misaligned access, as it may if a pointer's type promises too much.
    pub may_lack_alignment: bool,
    /// The builds agree once contraction and fast maths are off.
    pub needs_loose_floats: bool,
}

impl fmt::Display for Verdict {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.serialize(f)
    }
}

impl Verdict {
    /// For the code's owner, where a vendor is the wrong address.
    pub fn advice(self) -> Option<&'static str> {
        match self {
            Verdict::RestrictContract => Some(
                "This is for the code's owner. `__restrict__` promises that, while the pointer lives, what it reaches changes \
                 through it alone. Newer optimisers take the promise to cover other threads too, and move or drop accesses \
                 across barriers. A vendor is likely to turn a report down as a broken promise. Remove the qualifier.",
            ),
            Verdict::SourceFault => Some(
                "This is for the code's owner. The behaviour is undefined, so a compiler or a card may give any result, the \
                 right one included. A vendor is likely to turn a report down for that reason. Mend it, and run reduce again \
                 if the result is still wrong.",
            ),
            _ => None,
        }
    }
}

impl Evidence {
    /// What keeps the source from being called valid.
    fn doubt(&self, hazards: &Hazards) -> Option<String> {
        let is_race = |kind: Kind| {
            kind.is_fault() || matches!(kind, Kind::SameValueRace | Kind::UnfencedRead)
        };
        // Right PTX has already settled what the source's arithmetic and types mean.
        let is_source_read = self.stage != Stage::Machine;
        let matters = |kind: &&Kind| {
            is_race(**kind)
                || kind.breaks_restrict()
                || (matches!(kind, Kind::SignedOverflow | Kind::IndeterminateValue)
                    && is_source_read)
        };
        let found = hazards
            .kinds
            .iter()
            .find(matters)
            .map(|kind| format!("the checker still finds {kind}"));
        let unchecked =
            hazards.unchecked.iter().find(|what| is_source_read || what.reaches_the_back_end());
        found.or(unchecked.map(|what| format!("it has {what}"))).or_else(|| {
            let doubts = [
                (self.may_be_between_nans, "both results may be NaNs, whose bits are not promised"),
                (self.may_lack_alignment, "a pointer may be less aligned than its type promises"),
                (
                    hazards.is_unmarked,
                    "signed overflow, the bounds of locals and `__restrict__` promises could not be checked in it",
                ),
                (
                    self.has_unchecked_promise,
                    "it needs a `__restrict__` whose promise could not be checked",
                ),
                (
                    hazards.puns > 0 && is_source_read,
                    "it casts between pointer types, which may break the aliasing rules or write a constant",
                ),
                (
                    !hazards.warnings.is_empty() && is_source_read,
                    "the compiler warns of undefined behaviour in it",
                ),
            ];
            doubts.into_iter().find(|(holds, _)| *holds).map(|(_, doubt)| doubt.to_owned())
        })
    }

    pub fn verdict(&self) -> (Verdict, String) {
        use Verdict::*;
        let unsure = |why: &str| (Undetermined, why.to_owned());
        if !self.is_one_program {
            return unsure(
                "The two builds differ even when neither is optimised, so their flags or headers make them different programs.",
            );
        }
        if !self.guilty.is_empty() {
            let names = self.guilty.join("` and `");
            return (
                RestrictContract,
                format!(
                    "The code breaks the `__restrict__` promise on `{names}`, and is right without that qualifier."
                ),
            );
        }
        if self.needs_loose_floats {
            return unsure(
                "The builds agree once contraction and fast maths are off, so this may be mere rounding.",
            );
        }
        if !self.is_steady && self.stage != Stage::Ptx {
            return (Nondeterministic, "The same cubin gives different results from run to run, which points at a race or at the hardware.".into());
        }
        let Some(hazards) = &self.hazards else {
            return unsure(
                "The interpreter cannot run this case. compute-sanitizer misses races in global memory and uninitialised registers, so the source may be at fault.",
            );
        };
        match (self.doubt(hazards), self.stage) {
            (Some(doubt), _) => (Undetermined, format!("The builds differ, but {doubt}, so the source may be at fault.")),
            (_, Stage::Unknown) => unsure("The source passes every check, but the interpreter cannot run its optimised PTX, so the stage is not known."),
            (_, Stage::Ptx) => (CompilerFrontEnd, "The source passes every check and its unoptimised PTX is right. The optimised PTX is already wrong, before ptxas sees it.".into()),
            (_, Stage::Machine) if self.is_native => (CompilerBackEnd, "The source passes every check and its optimised PTX is right in the interpreter. The cubin made from that PTX is wrong on the card.".into()),
            (_, Stage::Machine) => unsure("The PTX is right, and goes wrong only once it is assembled for this card, which is not the target. Run again with this card's own bad-on-smNN."),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::oracle::unchecked::Unchecked;

    #[test]
    fn a_compiler_is_blamed_only_when_nothing_is_in_doubt() {
        let clean = Evidence {
            stage: Stage::Ptx,
            hazards: Some(Hazards::default()),
            is_one_program: true,
            is_steady: true,
            is_native: true,
            guilty: vec![],
            has_unchecked_promise: false,
            may_be_between_nans: false,
            may_lack_alignment: false,
            needs_loose_floats: false,
        };
        let with = |change: fn(&mut Evidence)| {
            let mut evidence = clean.clone();
            change(&mut evidence);
            evidence.verdict().0
        };
        assert_eq!(with(|_| ()), Verdict::CompilerFrontEnd);
        assert_eq!(with(|e| e.stage = Stage::Machine), Verdict::CompilerBackEnd);
        assert_eq!(with(|e| e.guilty.push("p".into())), Verdict::RestrictContract);
        assert_eq!(
            with(|e| (e.stage, e.is_steady) = (Stage::Machine, false)),
            Verdict::Nondeterministic
        );
        let doubts: [fn(&mut Evidence); 9] = [
            |e| e.may_lack_alignment = true,
            |e| e.may_be_between_nans = true,
            |e| (e.stage, e.is_native) = (Stage::Machine, false),
            |e| e.hazards = None,
            |e| e.is_one_program = false,
            |e| e.has_unchecked_promise = true,
            |e| e.hazards.as_mut().unwrap().puns = 1,
            |e| e.hazards.as_mut().unwrap().kinds.extend([Kind::SignedOverflow]),
            |e| e.hazards.as_mut().unwrap().kinds.extend([Kind::GlobalRace]),
        ];
        doubts.into_iter().for_each(|doubt| assert_eq!(with(doubt), Verdict::Undetermined));
        let on_the_card = |what| {
            let hazards = Some(Hazards { unchecked: [what].into(), ..Hazards::default() });
            Evidence { stage: Stage::Machine, hazards, ..clean.clone() }.verdict().0
        };
        assert_eq!(on_the_card(Unchecked::Assumption), Verdict::CompilerBackEnd);
        assert_eq!(on_the_card(Unchecked::Convergence), Verdict::Undetermined);
    }
}
