//! From the evidence on a wrong answer to a verdict. When unsure, it is `Undetermined`.
use super::Verdict;
use crate::judge::experiment::{Doubt, EvidenceGap, OpenDoubts, SourceDoubt, Stage};

#[derive(Clone)]
pub struct Evidence {
    pub stage: Stage,
    /// `None` if the interpreter could not check the case.
    pub doubts: Option<OpenDoubts>,
    /// A doubt that the case is rid of and the input is not, with its line in the input.
    pub of_the_input: Option<(Doubt, Option<u32>)>,
    /// The bad build's own `-G` twin gives the good build's answer.
    pub is_one_program: bool,
    /// The GPU gave the same wrong answer every time, or there was no GPU.
    pub is_steady: bool,
    pub is_native: bool,
    /// `Some` if the cubin ran in the simulator: the forms in that run which were held to nothing.
    pub unheld_forms: Option<Vec<String>>,
    /// The pointers whose broken promise causes the fault.
    pub guilty: Vec<String>,
    /// A doubt without which the fault goes, and the rewrite that showed that.
    pub cause: Option<(SourceDoubt, String)>,
    pub cures_the_original: bool,
    /// The builds agree once contraction and fast maths are off.
    pub needs_loose_floats: bool,
}

impl Evidence {
    /// With its reason, and the doubts that are left.
    pub fn verdict(&self) -> (Verdict, String, OpenDoubts) {
        use Verdict::*;
        let mut left = self.doubts.clone().unwrap_or_default();
        left.retain(|doubt| doubt.matters_at(self.stage));
        let unsure = |doubt: Doubt, why: &str| {
            let mut all = left.clone();
            all.add(doubt, []);
            (Undetermined, why.to_owned(), all)
        };
        let firm = |verdict, why: &str| (verdict, why.to_owned(), OpenDoubts::default());
        if !self.is_one_program {
            return unsure(
                EvidenceGap::DifferentPrograms.into(),
                "The two builds differ even when neither is optimised, so their flags or headers make them different programs.",
            );
        }
        if !self.guilty.is_empty() {
            let names = self.guilty.join("` and `");
            return firm(
                RestrictContract,
                &format!(
                    "The code breaks the `__restrict__` promise on `{names}`, and is right without that qualifier."
                ),
            );
        }
        if self.needs_loose_floats {
            return unsure(
                EvidenceGap::Rounding.into(),
                "The builds agree once contraction and fast maths are off, so this may be mere rounding.",
            );
        }
        match &self.cause {
            Some((doubt, action)) if doubt.is_proven() && self.cures_the_original => {
                let why = format!(
                    "The source is at fault: {doubt}. The result is right once you {action}."
                );
                return (SourceFault, why, left);
            }
            // Any change can hide a fault of the compiler.
            Some((doubt, action)) => {
                return unsure(
                    Doubt::Source(*doubt),
                    &format!(
                        "The builds differ, but {doubt}, so the source may be at fault. The fault goes once you {action}."
                    ),
                );
            }
            None => {}
        }
        if !self.is_steady && self.stage != Stage::Ptx {
            return firm(
                Nondeterministic,
                "The same cubin gives different results from run to run, which points at a race or at the hardware.",
            );
        }
        if self.doubts.is_none() {
            return unsure(
                EvidenceGap::Unchecked.into(),
                "The interpreter cannot run this case. compute-sanitizer misses races in global memory and uninitialised registers, so the source may be at fault.",
            );
        }
        if let (None, Some((doubt, line))) = (left.most_serious(), self.of_the_input) {
            let place = line.map_or(String::new(), |line| format!(" (line {line})"));
            return unsure(
                doubt,
                &format!(
                    "The reduced case passes every check, but your original may fail for a reason of its own: {doubt}{place}."
                ),
            );
        }
        if let (None, Stage::Machine, Some(unheld)) =
            (left.most_serious(), self.stage, &self.unheld_forms)
        {
            return match unheld.join("`, `") {
                none if none.is_empty() => firm(
                    CompilerBackEnd,
                    "The source passes every check and its optimised PTX is right in the interpreter. The cubin made from that PTX is wrong in the simulator.",
                ),
                forms => unsure(
                    EvidenceGap::UnvalidatedVariant.into(),
                    &format!(
                        "The PTX is right and its cubin is wrong in the simulator, but that has never been held to a reference on `{forms}`. A card can tell."
                    ),
                ),
            };
        }
        match (left.most_serious(), self.stage) {
            (Some(doubt), _) => unsure(
                doubt,
                &format!("The builds differ, but {doubt}, so the source may be at fault."),
            ),
            (_, Stage::Unknown) => unsure(
                EvidenceGap::UnknownStage.into(),
                "The source passes every check, but the interpreter cannot run its optimised PTX, so the stage is not known.",
            ),
            (_, Stage::Ptx) => firm(
                CompilerFrontEnd,
                "The source passes every check and its unoptimised PTX is right. The optimised PTX is already wrong, before ptxas sees it.",
            ),
            (_, Stage::Machine) if self.is_native => firm(
                CompilerBackEnd,
                "The source passes every check and its optimised PTX is right in the interpreter. The cubin made from that PTX is wrong on the card.",
            ),
            (_, Stage::Machine) => unsure(
                EvidenceGap::NonTargetCard.into(),
                "The PTX is right, and goes wrong only once it is assembled for this card, which is not the target. Run again with this card's own bad-on-smNN.",
            ),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::findings::Kind;

    #[test]
    fn a_compiler_is_blamed_only_when_nothing_is_in_doubt() {
        let clean = Evidence {
            stage: Stage::Ptx,
            doubts: Some(OpenDoubts::default()),
            of_the_input: None,
            is_one_program: true,
            is_steady: true,
            is_native: true,
            unheld_forms: None,
            guilty: vec![],
            cause: None,
            cures_the_original: false,
            needs_loose_floats: false,
        };
        let with = |change: fn(&mut Evidence)| {
            let mut evidence = clean.clone();
            change(&mut evidence);
            let (verdict, _, doubts) = evidence.verdict();
            assert!(verdict != Verdict::Undetermined || doubts.most_serious().is_some());
            verdict
        };
        assert_eq!(with(|_| ()), Verdict::CompilerFrontEnd);
        assert_eq!(with(|e| e.stage = Stage::Machine), Verdict::CompilerBackEnd);
        assert_eq!(with(|e| e.guilty.push("p".into())), Verdict::RestrictContract);
        assert_eq!(
            with(|e| (e.stage, e.is_steady) = (Stage::Machine, false)),
            Verdict::Nondeterministic
        );
        let doubts: [fn(&mut Evidence); 12] = [
            |e| e.of_the_input = Some((SourceDoubt::Finding(Kind::StrictAliasing).into(), Some(4))),
            |e| e.doubts = Some(OpenDoubts::only(EvidenceGap::NoRightBuild)),
            |e| (e.stage, e.unheld_forms) = (Stage::Machine, Some(vec!["OP v".into()])),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::Alignment)),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::NanBits)),
            |e| (e.stage, e.is_native) = (Stage::Machine, false),
            |e| e.doubts = None,
            |e| e.is_one_program = false,
            |e| e.doubts = Some(OpenDoubts::only(EvidenceGap::UncheckedRestrict)),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::PointerCast)),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::Finding(Kind::SignedOverflow))),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::Finding(Kind::GlobalRace))),
        ];
        doubts.into_iter().for_each(|doubt| assert_eq!(with(doubt), Verdict::Undetermined));
        let on_the_card = |what: SourceDoubt| {
            let doubts = Some(OpenDoubts::only(what));
            Evidence { stage: Stage::Machine, doubts, ..clean.clone() }.verdict().0
        };
        assert_eq!(on_the_card(SourceDoubt::Assumption), Verdict::CompilerBackEnd);
        assert_eq!(on_the_card(SourceDoubt::Convergence), Verdict::Undetermined);
    }
}
