//! Renumbers registers and labels in order of appearance.

use super::PtxCode;
use crate::ptx::names::{names_kernel, readable};
use crate::shrink::case::{Case, Edit};
use crate::shrink::passes::anonymize::with_numbered_buffers;
use crate::shrink::source::Class;
use crate::shrink::source::ptx::{StatementKind, words_at};
use std::collections::{BTreeMap, HashMap};

/// With `is_anonymous`, functions, variables, parameters and named registers are renamed too.
pub fn renamed(case: &Case, is_anonymous: bool) -> Case {
    let code = PtxCode::new(&case.source.tokens);
    let (mut words, mut counts) = (BTreeMap::new(), HashMap::<usize, usize>::new());
    let mut numbered = Vec::new();
    for register in &code.registers {
        let count = counts.entry(register.declared).or_default();
        let is_numbered = code.word(register.declared + 1) == "<";
        numbered.push(is_numbered.then(|| format!("{}{count}", code.word(register.declared))));
        *count += 1;
        words.extend(is_numbered.then(|| (register.declared + 2, count.to_string())));
    }
    let named =
        |(at, register): (usize, &Option<usize>)| Some((at, numbered[(*register)?].clone()?));
    words.extend(code.register_at.iter().enumerate().filter_map(named));

    let (mut names, mut number) = (HashMap::new(), 0);
    for statement in &code.statements {
        let prefix = match statement.kind {
            StatementKind::Label => "L",
            // External symbols keep their names, which linking needs.
            StatementKind::FunctionHeader | StatementKind::Declaration
                if is_anonymous && !is_external(&code, &statement.span) =>
            {
                "v"
            }
            _ => continue,
        };
        for at in statement.span.clone().filter(|&at| code.tokens[at].class == Class::Name) {
            if code.word(at + 1) != "<" && !matches!(code.word(at), "generic" | "_") {
                names.entry(code.word(at)).or_insert_with(|| {
                    loop {
                        number += 1;
                        let name = format!("{prefix}{number}");
                        if !code.mentions.contains_key(&name[..]) {
                            break name;
                        }
                    }
                });
            }
        }
    }
    for (old, new) in &names {
        words.extend(code.mentions[old].iter().map(|&at| (at, new.clone())));
    }
    let known = words
        .into_iter()
        .filter_map(|(at, word)| Some((at, words_at(&word, code.tokens.get(at)?))));
    let mut case =
        case.edited(&Vec::from_iter(known.map(|(at, word)| Edit::Splice(at..at + 1, word))));
    if !is_anonymous {
        return case;
    }
    for launch in &mut case.setup.launches {
        let new = names.iter().find(|(old, _)| names_kernel(&launch.kernel, old));
        new.into_iter().for_each(|(_, new)| launch.kernel.clone_from(new));
    }
    for (name, buffer) in std::mem::take(&mut case.setup.buffers) {
        let new = names.iter().find(|(old, _)| buffer.is_variable && readable(old) == name);
        case.setup.buffers.insert(new.map_or(name, |(_, new)| new.clone()), buffer);
    }
    with_numbered_buffers(Case { name: "kernel.ptx".into(), ..case })
}

fn is_external(code: &PtxCode, span: &crate::shrink::source::Span) -> bool {
    code.word(span.start) == ".extern" && code.word(span.start + 1) != ".shared"
}
