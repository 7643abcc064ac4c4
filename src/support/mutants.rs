//! Seeded fuzzing of the parsers, for the tests. `REDUCE_MUTANTS=N` searches N times as long.

use std::panic::{AssertUnwindSafe, catch_unwind};

#[rustfmt::skip]
const EDGE_CASE_WORDS: [&str; 16] = [
    "0", "1", "-1", "3", "31", "4096", "4294967295", "0x7fffffffffffffff", "0x8000000000000000",
    "_", "{", "}", ";", "b128", "v8", "\u{e9}",
];

/// Fails if `read` panics on `sample` with a few of its words changed.
pub fn assert_no_panic_on_mutants(sample: &str, count: usize, read: impl Fn(&str)) {
    let count = std::env::var("REDUCE_MUTANTS").map_or(1, |times| times.parse().unwrap()) * count;
    let words = regex::Regex::new(r"(?s)[\w%$]+|.").unwrap();
    let words: Vec<_> = words.find_iter(sample).map(|word| word.as_str()).collect();
    let visible: Vec<_> = (0..words.len()).filter(|&at| !words[at].trim().is_empty()).collect();
    let initial = |word: &str| word.chars().next();
    for seed in 0..count as u64 {
        let mut stream = blake3::Hasher::new().update(&seed.to_le_bytes()).finalize_xof();
        let mut random_below = |limit: usize| {
            let mut bytes = [0; 4];
            stream.fill(&mut bytes);
            u32::from_le_bytes(bytes) as usize % limit
        };
        let mut mutant = words.clone();
        for _ in 0..=random_below(3) {
            let at = visible[random_below(visible.len())];
            // A similar replacement is the most likely to get deep into the parser.
            let others = visible.iter().map(|&other| words[other]);
            let similar: Vec<_> =
                others.filter(|word| initial(word) == initial(words[at])).collect();
            mutant[at] = match random_below(8) {
                0 => "",
                1 => words[visible[random_below(visible.len())]],
                2..5 => EDGE_CASE_WORDS[random_below(EDGE_CASE_WORDS.len())],
                _ => similar[random_below(similar.len())],
            };
        }
        let text = mutant.concat();
        let ended = catch_unwind(AssertUnwindSafe(|| read(&text)));
        assert!(ended.is_ok(), "mutant {seed} panicked:\n{text}");
    }
}
