//! Deletes, in one candidate, everything that is unreachable from the launches, `main` and the code
//! marked `reduce: keep`.

use super::view::cut;
use super::{Offers, View};
use crate::shrink::case::Edit;
use crate::shrink::source::{Directive, Node, Role, Sort, Span, Token, words};
use crate::toolchain::toolkit::Header;
use rustc_hash::{FxHashMap, FxHashSet};

/// A declaration outside any function. Namespaces and classes contain further ones.
struct Unit<'a> {
    node: Node<'a>,
    parent: Option<usize>,
    declares: Vec<(&'a str, Sort)>,
    /// The user's global names that this item uses, not counting nested items.
    mentions: Vec<&'a str>,
}

pub fn propose(view: &View, offers: &mut Offers) {
    let dead = dead_code(view, false);
    let (host, device): (Vec<_>, _) =
        view.includes().partition(|(_, header)| *header == Header::Host);
    let cuts = |includes: &[(Span, Header)]| {
        includes.iter().map(|(span, _)| cut(span.clone())).collect::<Vec<_>>()
    };
    if !host.is_empty() || dead.iter().map(Span::len).sum::<usize>() * 4 > view.tree.tokens.len() {
        let dead = with_variables(view, &dead);
        offers.opening([dead.clone(), cuts(&host), cuts(&device)].concat());
        offers.opening([dead.clone(), cuts(&host)].concat());
        offers.opening(dead);
    }
    // Code depends only on earlier code, so any suffix of the dead code can be deleted alone.
    let halved = std::iter::successors(Some(dead.len()), |&count| (count > 1).then_some(count / 2));
    halved.for_each(|count| offers.offer(with_variables(view, &dead[dead.len() - count..])));
    offers.weighted(0.5, with_variables(view, &dead_code(view, true)));
}

/// Whether `item` defines a function that device code cannot call.
fn is_host_function(unit: Node) -> bool {
    let mut within = std::iter::successors(Some(unit), |node| {
        node.children().last().filter(|_| node.kind() == "template_declaration")
    });
    let body = within
        .find(|node| node.kind() == "function_definition")
        .and_then(|function| function.field("body"));
    let is_callable = |token: &Token| {
        matches!(&token.text[..], "__device__" | "__global__" | "constexpr" | "consteval")
    };
    body.is_some_and(|body| {
        !unit.tokens()[..body.span().start - unit.span().start].iter().any(is_callable)
    })
}

/// Deletes the spans, and removes the variables declared in them from the launch file.
fn with_variables(view: &View, spans: &[Span]) -> Vec<Edit> {
    let variables = view.case.setup.buffers.iter().filter(|(_, buffer)| buffer.is_variable);
    let gone = variables.map(|(name, _)| name).filter(|name| {
        let symbol = words(name).last().and_then(|last| view.names.global(&last.text));
        symbol
            .is_some_and(|symbol| spans.iter().any(|span| span.contains(&symbol.declarations[0].0)))
    });
    gone.map(|name| Edit::Buffer(name.clone(), None))
        .chain(spans.iter().cloned().map(cut))
        .collect()
}

fn units<'a>(view: &View<'a>) -> Vec<Unit<'a>> {
    let mut owners = vec![None; view.tree.tokens.len()];
    let mut units = Vec::new();
    let is_unit = |item: &Node| !item.upwards().any(|around| around.kind() == "compound_statement");
    for node in view.tree.with_role(Role::Item).filter(is_unit) {
        units.push(Unit {
            node,
            parent: owners[node.span().start],
            declares: vec![],
            mentions: vec![],
        });
        owners[node.span()].fill(Some(units.len() - 1));
    }
    for (token, owner) in owners.into_iter().enumerate() {
        if let (Some(owner), Some(symbol)) =
            (owner, view.names.at(token).filter(|symbol| !symbol.is_local))
        {
            if symbol.is_declared_at(token) {
                units[owner].declares.push((symbol.name, symbol.sort));
            } else {
                units[owner].mentions.push(symbol.name);
            }
        }
    }
    units
}

/// The spans of unreachable items. Unused fields count only with `drops_fields`, since deleting one
/// moves the others.
fn dead_code(view: &View, drops_fields: bool) -> Vec<Span> {
    let units = units(view);
    let kernels = view.case.setup.launches.iter().flat_map(|launch| words(&launch.kernel));
    let kernels: Vec<_> = kernels.map(|token| token.text.clone()).collect();
    let mut reached: FxHashSet<&str> = kernels.iter().map(|name| &name[..]).collect();
    let is_needed = |unit: &Unit, reached: &FxHashSet<&str>| {
        let (node, is_class) = (unit.node, |name: &&&str| view.names.is_class(name));
        let is_root = kernels.is_empty()
            && (node.has_word("__global__") || unit.declares.iter().any(|d| d.0 == "main"));
        let is_fixed = |sort: Sort| {
            sort == Sort::Namespace
                || (sort == Sort::Field && !drops_fields && node.first_word() != "static")
        };
        match &unit.declares[..] {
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
    let mut children = vec![Vec::new(); units.len()];
    for (index, unit) in units.iter().enumerate() {
        let names = unit
            .declares
            .iter()
            .map(|(name, _)| name)
            .chain(unit.mentions.iter().filter(|_| unit.declares.is_empty()));
        names.for_each(|name| waiting.entry(name).or_default().push(index));
        unit.parent.into_iter().for_each(|parent| children[parent].push(index));
    }
    let (mut live, mut pending) =
        (vec![false; units.len()], (0..units.len()).rev().collect::<Vec<_>>());
    while let Some(index) = pending.pop() {
        let unit = &units[index];
        if !live[index]
            && unit.parent.is_none_or(|parent| live[parent])
            && is_needed(unit, &reached)
        {
            live[index] = true;
            pending.extend(&children[index]);
            for name in unit.mentions.iter().filter(|name| reached.insert(name)) {
                pending.extend(waiting.get(name).into_iter().flatten());
            }
        }
    }
    let outermost = |(index, unit): &(usize, &Unit)| {
        !live[*index] && unit.parent.is_none_or(|parent| live[parent])
    };
    units.iter().enumerate().filter(outermost).map(|(_, unit)| unit.node.span()).collect()
}
