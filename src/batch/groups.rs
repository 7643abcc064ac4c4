//! Which cases look like one fault.

use super::record::{Record, Status};
use crate::shrink::source::{Names, Source};
use crate::support::cache::{self, Key};
use std::collections::{HashMap, HashSet};

/// The same for two sources that differ only in layout and in the names that they declare.
pub fn up_to_names(text: &str) -> Key {
    let source = Source::new(text, "");
    let tree = source.parse();
    let names = Names::new(&tree);
    let declared: HashSet<&str> = names.symbols.iter().map(|symbol| symbol.name).collect();
    let mut numbers = HashMap::new();
    let words = source.tokens.iter().map(|token| match (&token.text[..], numbers.len()) {
        (name, next) if declared.contains(name) => Ok(*numbers.entry(name).or_insert(next)),
        (word, _) => Err(word),
    });
    cache::key(&words.collect::<Vec<_>>())
}

/// Two cases that share any of these are one fault.
fn likenesses(record: &Record) -> Vec<Key> {
    let Some(result) = record.result.as_ref().filter(|_| record.status <= Status::SourceFault)
    else {
        return Vec::new();
    };
    let (verdict, stage) = (&result.verdict, &result.stage);
    let code = record.code.as_ref().map(|code| cache::key(&("code", verdict, stage, code)));
    // Two races are not one fault for being races, and nor are two cases that nothing is known of.
    let was_examined = record.status == Status::Reduced
        && stage.is_some()
        && !["source-fault", "undetermined"].contains(&&verdict[..]);
    let symptoms = cache::key(&("symptoms", verdict, stage, &result.triggers, &result.toolkits));
    code.into_iter().chain(was_examined.then_some(symptoms)).collect()
}

/// Indices of the cases that show a fault. The groups, and the members of each, go smallest first.
pub fn groups(records: &[Record]) -> Vec<Vec<usize>> {
    let mut groups: Vec<(HashSet<Key>, Vec<usize>)> = Vec::new();
    for (index, record) in records.iter().enumerate() {
        let (mut keys, mut members) = (HashSet::from_iter(likenesses(record)), vec![index]);
        let own = keys.clone();
        for (more_keys, more_members) in groups.extract_if(.., |group| !group.0.is_disjoint(&own)) {
            keys.extend(more_keys);
            members.extend(more_members);
        }
        groups.extend((!keys.is_empty()).then_some((keys, members)));
    }
    let size = |&index: &usize| (records[index].result.as_ref().map(|it| it.tokens.after), index);
    let mut groups: Vec<_> = groups.into_iter().map(|(_, members)| members).collect();
    groups.iter_mut().for_each(|members| members.sort_by_key(size));
    groups.sort_by_key(|members| size(&members[0]));
    groups
}

#[cfg(test)]
mod tests {
    use super::super::record::{Excerpt, Tokens};
    use super::*;

    #[test]
    fn names_and_layout_do_not_count_but_which_is_which_does() {
        let key = up_to_names("__global__ void f(int *a, int b) { a[threadIdx.x] = b; }");
        assert_eq!(key, up_to_names("__global__ void g(int*b,int v1){\nb[threadIdx.x]=v1;} // c"));
        assert_ne!(key, up_to_names("__global__ void f(int *a, int b) { b[threadIdx.x] = a; }"));
        assert_ne!(key, up_to_names("__global__ void f(int *a, int b) { a[blockIdx.x] = b; }"));
    }

    #[test]
    fn code_or_symptoms_join_cases() {
        let case = |verdict: &str, trigger: &str, code: &str, after| Record {
            status: Status::Reduced,
            code: Some(code.into()),
            result: Some(Excerpt {
                verdict: verdict.into(),
                stage: Some("ptx".into()),
                triggers: vec![trigger.into()],
                tokens: Tokens { before: 999, after },
                ..Excerpt::default()
            }),
            ..Record::default()
        };
        let records = [
            case("compiler-front-end", "unroll", "a", 90),
            case("compiler-front-end", "inline", "b", 80),
            case("compiler-front-end", "inline", "a", 90),
            case("compiler-front-end", "restrict", "c", 70),
            Record::default(),
            case("source-fault", "", "d", 100),
            case("source-fault", "", "e", 100),
        ];
        assert_eq!(groups(&records), [vec![3], vec![1, 0, 2], vec![5], vec![6]]);
    }
}
