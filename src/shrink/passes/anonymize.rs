//! Replaces the user's identifiers by meaningless ones. This runs last, since real names help both
//! the reader and inlining.

use super::CaseView;
use super::view::{replace, token};
use crate::shrink::case::{Arg, Case};
use crate::shrink::source::{NameKind, Names, words};
use std::collections::HashMap;

/// If `renames_members` is false, names that may also be members of a library's classes are kept.
pub fn anonymize(case: &Case, renames_members: bool) -> Case {
    let tree = case.source.parse();
    let names = Names::new(&tree);
    let view = CaseView::new(case, &tree, &names);
    let (mut new_names, mut edits) = (HashMap::<&str, String>::new(), Vec::new());
    let mut numbers = 1..;
    for symbol in names.symbols.iter().filter(|symbol| symbol.name != "main") {
        let mentions = || symbol.uses.iter().chain(symbol.declarations.iter().map(|(at, _)| at));
        if !renames_members
            && mentions().any(|&at| matches!(tree.word_before(at), "." | "->" | "::"))
        {
            continue;
        }
        let letter = match symbol.sort {
            NameKind::Function => 'f',
            NameKind::Class | NameKind::Alias | NameKind::TemplateParameter => 'T',
            _ => 'v',
        };
        let name = new_names.entry(symbol.name).or_insert_with(|| {
            let mut fresh = numbers.by_ref().map(|number| format!("{letter}{number}"));
            fresh.find(|name| !tree.root().has_word(name)).unwrap_or_default()
        });
        edits.extend(mentions().map(|&at| replace(token(at), name)));
    }
    edits.extend(view.rename_in_setup(|tokens| {
        tokens
            .into_iter()
            .flat_map(|old| new_names.get(&old.text[..]).map_or(vec![old], |new| words(new)))
            .collect()
    }));
    with_numbered_buffers(Case { name: "kernel.cu".into(), ..case.edited(&edits) })
}

/// Renames the buffers to `buffer1`, `buffer2` and so on. Variables keep their names.
pub fn with_numbered_buffers(mut case: Case) -> Case {
    let buffers = std::mem::take(&mut case.setup.buffers);
    let rename = |name: &mut String| {
        if let Some((index, _, _)) =
            buffers.get_full(name).filter(|(_, _, buffer)| !buffer.is_variable)
        {
            *name = format!("buffer{}", index + 1);
        }
    };
    for (mut name, mut buffer) in buffers.clone() {
        rename(&mut name);
        buffer.links.iter_mut().for_each(|(_, to)| rename(&mut to.buffer));
        case.setup.buffers.insert(name, buffer);
    }
    for leaf in
        case.setup.launches.iter_mut().flat_map(|launch| &mut launch.args).flat_map(Arg::leaves_mut)
    {
        if let Arg::Pointer(to) | Arg::TensorMap(to, _) = leaf {
            rename(&mut to.buffer);
        }
    }
    case
}
