//! The reduction passes for PTX. To add one, write a `propose` function and list it in `PASSES`.

mod code;
mod control;
mod items;
mod modifiers;
mod proposals;
mod rename;
mod slices;
mod trace;
mod values;

pub use rename::renamed;

use crate::shrink::case::{Case, Edit};
use crate::shrink::search::Candidate;
use crate::shrink::source::Source;
use code::PtxCode;
use proposals::Proposals;
use rayon::prelude::*;
use trace::Trace;

/// What a PTX pass is given: the case, its def-use information, and a trace of one run.
struct PtxView<'a> {
    case: &'a Case,
    code: PtxCode<'a>,
    /// `None` if the interpreter cannot run the case within its step budget.
    trace: Option<Trace>,
}

type Propose = fn(&PtxView, &mut Proposals);

const PASSES: &[(&str, Propose)] = &[
    ("items", items::propose),
    ("run", run),
    ("slices", slices::propose),
    ("control", control::propose),
    ("operands", values::operands),
    ("values", values::results),
    ("modifiers", modifiers::propose),
];

fn run(view: &PtxView, proposals: &mut Proposals) {
    let size = view.case.source.tokens.len();
    for (weight, edit) in super::run::smaller_setups(&view.case.setup, size <= 150) {
        proposals.add_setup_edit(weight * (40.0 + size as f64 / 20.0), edit);
    }
    view.case
        .flags
        .iter()
        .for_each(|flag| proposals.add_setup_edit(5.0, Edit::DropFlag(flag.clone())));
}

pub fn candidates(case: &Case) -> Vec<Candidate<Edit>> {
    let code = PtxCode::new(&case.source.tokens);
    let view = PtxView { case, trace: Trace::of(case, &code), code };
    let of_pass = |(name, propose): &(&'static str, Propose)| {
        let mut proposals = Proposals::new(&view.code, name);
        propose(&view, &mut proposals);
        proposals.candidates
    };
    let mut candidates: Vec<_> = PASSES.par_iter().flat_map_iter(of_pass).collect();
    let mut seen = rustc_hash::FxHashSet::default();
    candidates.retain(|candidate| seen.insert(candidate.id));
    candidates
}

/// Whether each register that is read is written somewhere.
pub fn defines_every_used_register(source: &Source) -> bool {
    PtxCode::new(&source.tokens)
        .registers
        .iter()
        .all(|it| it.reads.is_empty() || !it.writers.is_empty())
}
