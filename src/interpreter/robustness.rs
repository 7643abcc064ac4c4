//! Whatever the text, a run ends in an outcome, and in the same one each time.

use super::{Settings, run};
use crate::execution::{Buffer, Image, Launch, Outcome, Plan, Pointer};

/// A little of everything that the machine does.
const PTX: &str = include_str!("everything.ptx");

#[rustfmt::skip]
const ODD_WORDS: [&str; 16] = [
    "0", "1", "-1", "3", "31", "4096", "4294967295", "0x7fffffffffffffff", "0x8000000000000000",
    "_", "{", "}", ";", "b128", "v8", "\u{e9}",
];

fn plan() -> Plan {
    let buffer = Buffer { name: "data".into(), symbol: None, image: Image::plain(vec![1; 512]) };
    let pointers = vec![Pointer { at: 0, buffer: 0, offset: 0 }];
    let args = vec![Image { pointers, ..Image::plain(vec![0; 8]) }];
    let launch =
        Launch { entry: "k".into(), grid: [2, 1, 1], block: [40, 1, 1], shared_bytes: 64, args };
    Plan { buffers: vec![buffer], launches: vec![launch] }
}

fn outcome(ptx: &str, checked: bool) -> Outcome {
    run(ptx, &plan(), &Settings { checked, budget: 20_000, user_files: vec!["k.cu".into()] })
        .outcome
}

#[test]
fn the_original_runs_to_its_end() {
    assert!(matches!(outcome(PTX, true), Outcome::Finished { .. }), "{:?}", outcome(PTX, true));
    assert_eq!(outcome(PTX, false), outcome(PTX, false));
}

/// `REDUCE_MUTANTS` asks for a longer search.
#[test]
fn no_mutant_panics() {
    let count = std::env::var("REDUCE_MUTANTS").map_or(3000, |count| count.parse().unwrap());
    let words = regex::Regex::new(r"(?s)[\w%$]+|.").unwrap();
    let words: Vec<_> = words.find_iter(PTX).map(|word| word.as_str()).collect();
    let solid: Vec<_> = (0..words.len()).filter(|&at| !words[at].trim().is_empty()).collect();
    for seed in 0..count as u64 {
        let mut stream = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
        let mut below = |limit: usize| {
            let mut bytes = [0; 4];
            stream.fill(&mut bytes);
            u32::from_le_bytes(bytes) as usize % limit
        };
        let mut mutant = words.clone();
        for _ in 0..=below(3) {
            let at = solid[below(solid.len())];
            // A word like the one that it replaces gets further than any other.
            let alike =
                solid.iter().map(|&other| words[other]).filter(|word| word[..1] == words[at][..1]);
            let alike: Vec<_> = alike.collect();
            mutant[at] = match below(8) {
                0 => "",
                1 => words[solid[below(solid.len())]],
                2..5 => ODD_WORDS[below(ODD_WORDS.len())],
                _ => alike[below(alike.len())],
            };
        }
        let text = mutant.concat();
        let ended = std::panic::catch_unwind(|| outcome(&text, seed % 4 != 0));
        assert!(ended.is_ok(), "mutant {seed} panicked:\n{text}");
    }
}
