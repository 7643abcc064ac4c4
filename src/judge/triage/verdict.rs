//! Decides the verdict on a wrong answer from the evidence. When in doubt, the verdict is
//! `Undetermined`.
use super::Verdict;
use crate::judge::experiment::{Change, Doubt, EvidenceGap, OpenDoubts, SourceDoubt, Stage};

/// A doubt whose removal makes the fault disappear.
pub struct Cause {
    pub doubt: SourceDoubt,
    /// The rewrite of the reduced case.
    pub change: Change,
    /// The corresponding rewrite of the original, if that makes the original right too.
    pub in_original: Option<Change>,
}

#[derive(Clone)]
pub struct Evidence {
    pub stage: Stage,
    /// `None` if the interpreter could not check the case.
    pub doubts: Option<OpenDoubts>,
    /// A doubt that the input has and the reduced case does not, with its line in the input.
    pub input_doubt: Option<(Doubt, Option<u32>)>,
    /// Whether the bad build gives the good build's answer once it is unoptimised too.
    pub is_same_program: bool,
    /// Whether the GPU gave the same wrong answer every time. True if no GPU ran.
    pub is_reproducible: bool,
    pub is_native: bool,
    /// `Some` if the cubin ran in the simulator: the instruction variants in that run which were never
    /// validated.
    pub unvalidated_variants: Option<Vec<String>>,
    /// The pointers whose violated `__restrict__` causes the fault.
    pub responsible_pointers: Vec<String>,
    /// A doubt whose removal makes the fault disappear, and a description of that rewrite.
    pub cause: Option<(SourceDoubt, String)>,
    pub rewrite_fixes_original: bool,
    /// Whether the builds agree once contraction and fast maths are off.
    pub needs_loose_floats: bool,
}

impl Evidence {
    /// Returns the verdict, its explanation, and the doubts that remain.
    pub fn verdict(&self) -> (Verdict, String, OpenDoubts) {
        use Verdict::*;
        let mut open = self.doubts.clone().unwrap_or_default();
        open.retain(|doubt| doubt.matters_at(self.stage));
        let undetermined = |doubt: Doubt, why: &str| {
            let mut all = open.clone();
            all.add(doubt, []);
            (Undetermined, why.to_owned(), all)
        };
        let decided = |verdict, why: &str| (verdict, why.to_owned(), OpenDoubts::default());
        if !self.is_same_program {
            return undetermined(
                EvidenceGap::DifferentPrograms.into(),
                "The two builds differ even when neither is optimised, so their flags or headers make them different programs.",
            );
        }
        if !self.responsible_pointers.is_empty() {
            let names = self.responsible_pointers.join("` and `");
            return decided(
                RestrictContract,
                &format!(
                    "The code violates the `__restrict__` on `{names}`, and is right without that qualifier."
                ),
            );
        }
        if self.needs_loose_floats {
            return undetermined(
                EvidenceGap::Rounding.into(),
                "The builds agree once contraction and fast maths are off, so this may be mere rounding.",
            );
        }
        match &self.cause {
            Some((doubt, action)) if doubt.is_proven() && self.rewrite_fixes_original => {
                let why = format!(
                    "The source is at fault: {doubt}. The result is right once you {action}."
                );
                return (SourceFault, why, open);
            }
            // Any change can hide a compiler bug, so this does not prove the source responsible.
            Some((doubt, action)) => {
                return undetermined(
                    Doubt::Source(*doubt),
                    &format!(
                        "The builds differ, but {doubt}, so the source may be at fault. The fault goes once you {action}."
                    ),
                );
            }
            None => {}
        }
        if !self.is_reproducible && self.stage != Stage::Ptx {
            return decided(
                Nondeterministic,
                "The same cubin gives different results from run to run, which points at a race or at the hardware.",
            );
        }
        if self.doubts.is_none() {
            return undetermined(
                EvidenceGap::Unchecked.into(),
                "The interpreter cannot run this case. compute-sanitizer misses races in global memory and uninitialised registers, so the source may be at fault.",
            );
        }
        if let (None, Some((doubt, line))) = (open.most_serious(), self.input_doubt) {
            let place = line.map_or(String::new(), |line| format!(" (line {line})"));
            return undetermined(
                doubt,
                &format!(
                    "The reduced case passes every check, but your original may fail for a reason of its own: {doubt}{place}."
                ),
            );
        }
        if let (None, Stage::Machine, Some(unvalidated)) =
            (open.most_serious(), self.stage, &self.unvalidated_variants)
        {
            return match unvalidated.join("`, `") {
                none if none.is_empty() => decided(
                    CompilerBackEnd,
                    "The source passes every check and its optimised PTX is right in the interpreter. The cubin made from that PTX is wrong in the simulator.",
                ),
                variants => undetermined(
                    EvidenceGap::UnvalidatedVariant.into(),
                    &format!(
                        "The PTX is right and its cubin is wrong in the simulator, but that has never been validated against a reference on `{variants}`. A card can tell."
                    ),
                ),
            };
        }
        match (open.most_serious(), self.stage) {
            (Some(doubt), _) => undetermined(
                doubt,
                &format!("The builds differ, but {doubt}, so the source may be at fault."),
            ),
            (_, Stage::Unknown) => undetermined(
                EvidenceGap::UnknownStage.into(),
                "The source passes every check, but the interpreter cannot run its optimised PTX, so the stage is not known.",
            ),
            (_, Stage::Ptx) => decided(
                CompilerFrontEnd,
                "The source passes every check and its unoptimised PTX is right. The optimised PTX is already wrong, before ptxas sees it.",
            ),
            (_, Stage::Machine) if self.is_native => decided(
                CompilerBackEnd,
                "The source passes every check and its optimised PTX is right in the interpreter. The cubin made from that PTX is wrong on the card.",
            ),
            (_, Stage::Machine) => undetermined(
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
            input_doubt: None,
            is_same_program: true,
            is_reproducible: true,
            is_native: true,
            unvalidated_variants: None,
            responsible_pointers: vec![],
            cause: None,
            rewrite_fixes_original: false,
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
        assert_eq!(with(|e| e.responsible_pointers.push("p".into())), Verdict::RestrictContract);
        assert_eq!(
            with(|e| (e.stage, e.is_reproducible) = (Stage::Machine, false)),
            Verdict::Nondeterministic
        );
        let doubts: [fn(&mut Evidence); 12] = [
            |e| e.input_doubt = Some((SourceDoubt::Finding(Kind::StrictAliasing).into(), Some(4))),
            |e| e.doubts = Some(OpenDoubts::only(EvidenceGap::NoRightBuild)),
            |e| (e.stage, e.unvalidated_variants) = (Stage::Machine, Some(vec!["OP v".into()])),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::Alignment)),
            |e| e.doubts = Some(OpenDoubts::only(SourceDoubt::NanBits)),
            |e| (e.stage, e.is_native) = (Stage::Machine, false),
            |e| e.doubts = None,
            |e| e.is_same_program = false,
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
