//! Groups the cases of a batch that probably show the same fault.

use super::record::{CaseRecord, CaseStatus};
use crate::judge::diagnosis::Verdict;
use crate::shrink::case::{Case, Language};
use crate::shrink::source::{Names, Source};
use crate::support::cache::{self, Key};
use std::collections::{HashMap, HashSet};

/// Gives equal hashes to sources that differ only in layout and in the names that they declare.
pub fn hash_ignoring_names(language: &'static dyn Language, text: &str) -> Key {
    let case = Case::new(language, "", text, Vec::new());
    if let Some(source) = case.as_cpp() {
        let tree = source.parse();
        let declared = Names::new(&tree).symbols.iter().map(|symbol| symbol.name).collect();
        return hash_tokens(source, &declared);
    }
    let anonymized = language.renamed(&case, true);
    hash_tokens(&anonymized.first().unwrap_or(&case).source, &HashSet::new())
}

/// Hashes the tokens, with the `declared` names numbered in order of their first use.
fn hash_tokens(source: &Source, declared: &HashSet<&str>) -> Key {
    let mut numbers = HashMap::new();
    let words = source.tokens.iter().map(|token| match (&token.text[..], numbers.len()) {
        (name, next) if declared.contains(name) => Ok(*numbers.entry(name).or_insert(next)),
        (word, _) => Err(word),
    });
    cache::key(&words.collect::<Vec<_>>())
}

/// Two cases that share any of these keys belong to one group.
fn grouping_keys(record: &CaseRecord) -> HashSet<Key> {
    let mut keys = HashSet::new();
    let Some(result) = &record.result else { return keys };
    if !record.status.shows_a_fault() {
        return keys;
    }
    let (verdict, stage) = (result.verdict, &result.stage);
    if let Some(code) = &record.code {
        keys.insert(cache::key(&("code", verdict, stage, code)));
    }
    // Equal symptoms say too little about source faults (any two races have them), and about
    // cases with no verdict.
    let has_specific_symptoms = record.status == CaseStatus::Reduced
        && stage.is_some()
        && !matches!(verdict, Verdict::SourceFault | Verdict::Undetermined);
    if has_specific_symptoms {
        keys.insert(cache::key(&("symptoms", verdict, stage, &result.triggers, &result.toolkits)));
    }
    keys
}

struct PartialGroup {
    keys: HashSet<Key>,
    members: Vec<usize>,
}

/// Groups the indices of the cases that show a fault. The groups, and the members of each, are
/// sorted by reduced size, smallest first.
pub fn groups(records: &[CaseRecord]) -> Vec<Vec<usize>> {
    let mut groups: Vec<PartialGroup> = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let keys = grouping_keys(record);
        if keys.is_empty() {
            continue;
        }
        let mut merged = PartialGroup { keys: keys.clone(), members: vec![index] };
        for group in groups.extract_if(.., |group| !group.keys.is_disjoint(&keys)) {
            merged.keys.extend(group.keys);
            merged.members.extend(group.members);
        }
        groups.push(merged);
    }
    let size = |&index: &usize| (records[index].result.as_ref().map(|it| it.tokens.after), index);
    let mut groups: Vec<_> = groups.into_iter().map(|group| group.members).collect();
    groups.iter_mut().for_each(|members| members.sort_by_key(size));
    groups.sort_by_key(|members| size(&members[0]));
    groups
}

#[cfg(test)]
mod tests {
    use super::super::record::{CaseResult, TokenCounts};
    use super::*;
    use crate::shrink::language;

    #[test]
    fn the_hash_ignores_names_and_layout_but_not_which_variable_is_used() {
        let hash = |text| hash_ignoring_names(language::of("k.cu".as_ref()), text);
        let key = hash("__global__ void f(int *a, int b) { a[threadIdx.x] = b; }");
        assert_eq!(key, hash("__global__ void g(int*b,int v1){\nb[threadIdx.x]=v1;} // c"));
        assert_ne!(key, hash("__global__ void f(int *a, int b) { b[threadIdx.x] = a; }"));
        assert_ne!(key, hash("__global__ void f(int *a, int b) { a[blockIdx.x] = b; }"));
    }

    #[test]
    fn ptx_is_hashed_as_ptx() {
        let hash = |kernel: &str, register: u32, operation: &str| {
            let text = format!(
                ".version 8.0\n.target sm_90\n.visible .entry {kernel}() {{\n.reg .b32 %r<9>;\n\
                 {operation}.u32 %r{register}, 1, 2;\nret;\n}}"
            );
            hash_ignoring_names(language::of("k.ptx".as_ref()), &text)
        };
        assert_eq!(hash("first", 1, "add"), hash("second", 7, "add"));
        assert_ne!(hash("first", 1, "add"), hash("first", 1, "sub"));
    }

    #[test]
    fn equal_code_or_equal_symptoms_group_cases() {
        let case = |verdict, trigger: &str, code: &str, after| CaseRecord {
            status: CaseStatus::Reduced,
            code: Some(code.into()),
            result: Some(CaseResult {
                verdict,
                stage: Some("ptx".into()),
                triggers: vec![trigger.into()],
                tokens: TokenCounts { before: 999, after },
                ..CaseResult::default()
            }),
            ..CaseRecord::default()
        };
        let records = [
            case(Verdict::CompilerFrontEnd, "unroll", "a", 90),
            case(Verdict::CompilerFrontEnd, "inline", "b", 80),
            case(Verdict::CompilerFrontEnd, "inline", "a", 90),
            case(Verdict::CompilerFrontEnd, "restrict", "c", 70),
            CaseRecord::default(),
            case(Verdict::SourceFault, "", "d", 100),
            case(Verdict::SourceFault, "", "e", 100),
        ];
        assert_eq!(groups(&records), [vec![3], vec![1, 0, 2], vec![5], vec![6]]);
    }
}
