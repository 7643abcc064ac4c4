//! Deletes, in one candidate, everything that is unreachable from the launches, `main` and the code
//! marked `reduce: keep`.

use super::view::delete;
use super::{CaseView, Proposals};
use crate::shrink::case::Edit;
use crate::shrink::source::{Directive, NameKind, Node, Role, Span, Token, words};
use crate::toolchain::toolkit::Header;
use rustc_hash::{FxHashMap, FxHashSet};

/// A declaration outside any function. Namespaces and classes contain further ones.
struct GlobalItem<'a> {
    node: Node<'a>,
    parent: Option<usize>,
    declares: Vec<(&'a str, NameKind)>,
    /// The user's global names that this item uses, not counting nested items.
    mentions: Vec<&'a str>,
}

pub fn propose(view: &CaseView, proposals: &mut Proposals) {
    let dead = dead_code(view, false);
    let (host, device): (Vec<_>, _) =
        view.includes().partition(|(_, header)| *header == Header::Host);
    let deletions = |includes: &[(Span, Header)]| {
        includes.iter().map(|(span, _)| delete(span.clone())).collect::<Vec<_>>()
    };
    if !host.is_empty() || dead.iter().map(Span::len).sum::<usize>() * 4 > view.tree.tokens.len() {
        let dead = with_variables(view, &dead);
        proposals.add_priority([dead.clone(), deletions(&host), deletions(&device)].concat());
        proposals.add_priority([dead.clone(), deletions(&host)].concat());
        proposals.add_priority(dead);
    }
    // Code depends only on earlier code, so any suffix of the dead code can be deleted alone.
    let halved = std::iter::successors(Some(dead.len()), |&count| (count > 1).then_some(count / 2));
    halved.for_each(|count| proposals.add(with_variables(view, &dead[dead.len() - count..])));
    proposals.add_weighted(0.5, with_variables(view, &dead_code(view, true)));
}

/// Whether `item` defines a function that device code cannot call.
fn is_host_function(item: Node) -> bool {
    let mut within = std::iter::successors(Some(item), |node| {
        node.children().last().filter(|_| node.kind() == "template_declaration")
    });
    let body = within
        .find(|node| node.kind() == "function_definition")
        .and_then(|function| function.field("body"));
    let is_callable = |token: &Token| {
        matches!(&token.text[..], "__device__" | "__global__" | "constexpr" | "consteval")
    };
    body.is_some_and(|body| {
        !item.tokens()[..body.span().start - item.span().start].iter().any(is_callable)
    })
}

/// Deletes the spans, and removes the variables declared in them from the launch file.
fn with_variables(view: &CaseView, spans: &[Span]) -> Vec<Edit> {
    let variables = view.case.setup.buffers.iter().filter(|(_, buffer)| buffer.is_variable);
    let gone = variables.map(|(name, _)| name).filter(|name| {
        let symbol = words(name).last().and_then(|last| view.names.global(&last.text));
        symbol
            .is_some_and(|symbol| spans.iter().any(|span| span.contains(&symbol.declarations[0].0)))
    });
    gone.map(|name| Edit::Buffer(name.clone(), None))
        .chain(spans.iter().cloned().map(delete))
        .collect()
}

fn global_items<'a>(view: &CaseView<'a>) -> Vec<GlobalItem<'a>> {
    let mut owners = vec![None; view.tree.tokens.len()];
    let mut items = Vec::new();
    let is_global =
        |item: &Node| !item.upwards().any(|around| around.kind() == "compound_statement");
    for node in view.tree.with_role(Role::Item).filter(is_global) {
        items.push(GlobalItem {
            node,
            parent: owners[node.span().start],
            declares: vec![],
            mentions: vec![],
        });
        owners[node.span()].fill(Some(items.len() - 1));
    }
    for (token, owner) in owners.into_iter().enumerate() {
        if let (Some(owner), Some(symbol)) =
            (owner, view.names.at(token).filter(|symbol| !symbol.is_local))
        {
            if symbol.is_declared_at(token) {
                items[owner].declares.push((symbol.name, symbol.sort));
            } else {
                items[owner].mentions.push(symbol.name);
            }
        }
    }
    items
}

/// The spans of unreachable items. Unused fields count only with `drops_fields`, since deleting one
/// moves the others.
fn dead_code(view: &CaseView, drops_fields: bool) -> Vec<Span> {
    let items = global_items(view);
    let kernels = view.case.setup.launches.iter().flat_map(|launch| words(&launch.kernel));
    let kernels: Vec<_> = kernels.map(|token| token.text.clone()).collect();
    let mut reached: FxHashSet<&str> = kernels.iter().map(|name| &name[..]).collect();
    let is_needed = |item: &GlobalItem, reached: &FxHashSet<&str>| {
        let (node, is_class) = (item.node, |name: &&&str| view.names.is_class(name));
        let is_root = kernels.is_empty()
            && (node.has_word("__global__") || item.declares.iter().any(|d| d.0 == "main"));
        let is_fixed = |sort: NameKind| {
            sort == NameKind::Namespace
                || (sort == NameKind::Field && !drops_fields && node.first_word() != "static")
        };
        match &item.declares[..] {
            _ if node.tokens()[0].directive != Directive::Outside
                || node.tokens().iter().any(|t| t.kept) =>
            {
                true
            }
            _ if !kernels.is_empty() && is_host_function(node) => false,
            [] if matches!(node.kind(), "static_assert_declaration" | "template_instantiation") => {
                false
            }
            [] if node.has_word("operator") && node.parent_kind() != "field_declaration_list" => {
                let signature = node.descendants().find(|part| part.kind() == "parameter_list");
                let names =
                    signature.into_iter().flat_map(|list| list.tokens()).map(|t| &t.text[..]);
                names.collect::<Vec<_>>().iter().filter(is_class).all(|name| reached.contains(name))
            }
            [] => true,
            declared => {
                is_root
                    || declared.iter().any(|&(name, sort)| reached.contains(name) || is_fixed(sort))
            }
        }
    };
    let mut waiting = FxHashMap::<&str, Vec<usize>>::default();
    let mut children = vec![Vec::new(); items.len()];
    for (index, item) in items.iter().enumerate() {
        let names = item
            .declares
            .iter()
            .map(|(name, _)| name)
            .chain(item.mentions.iter().filter(|_| item.declares.is_empty()));
        names.for_each(|name| waiting.entry(name).or_default().push(index));
        item.parent.into_iter().for_each(|parent| children[parent].push(index));
    }
    let (mut live, mut pending) =
        (vec![false; items.len()], (0..items.len()).rev().collect::<Vec<_>>());
    while let Some(index) = pending.pop() {
        let item = &items[index];
        if !live[index]
            && item.parent.is_none_or(|parent| live[parent])
            && is_needed(item, &reached)
        {
            live[index] = true;
            pending.extend(&children[index]);
            for name in item.mentions.iter().filter(|name| reached.insert(name)) {
                pending.extend(waiting.get(name).into_iter().flatten());
            }
        }
    }
    let outermost = |(index, item): &(usize, &GlobalItem)| {
        !live[*index] && item.parent.is_none_or(|parent| live[parent])
    };
    items.iter().enumerate().filter(outermost).map(|(_, item)| item.node.span()).collect()
}
