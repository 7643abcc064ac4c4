//! The reduction passes for CUDA C++. A pass is a pure function from a parsed case to candidates,
//! and knows nothing of the oracle.
//!
//! To add one, write a file with a `propose` function and list it in `PASSES`.

mod anonymize;
mod assembly;
mod branches;
mod constants;
mod expressions;
mod functions;
mod groups;
mod includes;
mod items;
mod lists;
mod outputs;
mod parameters;
mod proposals;
pub mod ptx;
mod qualifiers;
mod retained_size;
mod run;
mod structs;
mod sweep;
mod templates;
mod types;
mod unreachable;
mod variables;
mod view;

pub use anonymize::anonymize;

use crate::shrink::case::{Case, Edit};
use crate::shrink::search::Candidate;
use crate::shrink::source::Names;
use proposals::Proposals;
use rayon::prelude::*;
use view::CaseView;

struct Pass {
    name: &'static str,
    propose: fn(&CaseView, &mut Proposals),
    /// Added to the number of tokens that a candidate deletes, to credit what it enables other
    /// passes to do.
    bonus: f64,
}

const fn pass(name: &'static str, propose: fn(&CaseView, &mut Proposals), bonus: f64) -> Pass {
    Pass { name, propose, bonus }
}

const PASSES: &[Pass] = &[
    pass("unreachable", unreachable::propose, 20.0),
    pass("run", run::propose, 40.0),
    pass("items", items::propose, 4.0),
    pass("branches", branches::propose, 2.0),
    pass("expressions", expressions::propose, 0.5),
    pass("parameters", parameters::propose, 4.0),
    pass("functions", functions::propose, 8.0),
    pass("templates", templates::propose, 4.0),
    pass("variables", variables::propose, 1.0),
    pass("structs", structs::propose, 2.0),
    pass("outputs", outputs::propose, 8.0),
    pass("types", types::propose, 0.2),
    pass("includes", includes::propose, 0.5),
    pass("groups", groups::propose, 8.0),
    pass("qualifiers", qualifiers::propose, 0.5),
    pass("lists", lists::propose, 0.2),
    pass("constants", constants::propose, 0.3),
    pass("assembly", assembly::propose, 0.5),
    pass("sweep", sweep::propose, 0.0),
];

pub fn candidates(case: &Case) -> Vec<Candidate<Edit>> {
    candidates_of(case, PASSES)
}

fn candidates_of(case: &Case, passes: &[Pass]) -> Vec<Candidate<Edit>> {
    let tree = case.source.parse();
    let names = Names::new(&tree);
    let view = CaseView::new(case, &tree, &names);
    let of_pass = |pass: &Pass| {
        let mut proposals = Proposals::new(&view, pass.name, pass.bonus);
        (pass.propose)(&view, &mut proposals);
        proposals.into_candidates()
    };
    let mut candidates: Vec<_> = passes.par_iter().flat_map_iter(of_pass).collect();
    let mut seen = rustc_hash::FxHashSet::default();
    candidates.retain(|candidate| seen.insert(candidate.id));
    candidates
}

#[cfg(test)]
mod tests;
