//! Mutation test: no PTX text makes the interpreter panic, and runs are deterministic.

use super::{FastPathThresholds, Settings, run};
use crate::ptx::launch::{Buffer, Image, Launch, Outcome, Plan, Pointer};

/// A kernel that exercises a little of every interpreter feature.
const PTX: &str = include_str!("everything.ptx");

fn plan() -> Plan {
    let buffer = Buffer { name: "data".into(), symbol: None, image: Image::plain(vec![1; 512]) };
    let pointers = vec![Pointer { at: 0, buffer: 0, offset: 0 }];
    let args = vec![Image { pointers, ..Image::plain(vec![0; 8]) }];
    let launch = Launch {
        entry: "k".into(),
        grid: [2, 1, 1],
        block: [40, 1, 1],
        shared_bytes: 64,
        grouping: Default::default(),
        order: Default::default(),
        args,
    };
    Plan { buffers: vec![buffer], launches: vec![launch], ..Plan::default() }
}

fn outcome(ptx: &str, checked: bool) -> Outcome {
    run(
        &crate::ptx::Ptx::new(ptx.into()),
        &plan(),
        &Settings {
            checked,
            budget: 20_000,
            user_files: vec!["k.cu".into()],
            is_relocated: !checked,
            fast_paths: if ptx.len().is_multiple_of(3) {
                FastPathThresholds::NEVER
            } else {
                FastPathThresholds::ALWAYS
            },
            ..Settings::default()
        },
    )
    .outcome
}

#[test]
fn the_original_runs_to_its_end() {
    assert!(matches!(outcome(PTX, true), Outcome::Finished { .. }), "{:?}", outcome(PTX, true));
    assert_eq!(outcome(PTX, false), outcome(PTX, false));
}

#[test]
fn no_mutant_panics() {
    crate::support::mutants::assert_no_panic_on_mutants(PTX, 3000, |text| {
        drop(outcome(text, text.len() % 4 != 0))
    });
}
