//! The dependency graph of a source: its declarations, and the symbols that each one uses.

use crate::shrink::source::{Outline, Part, Shape, Span};
use crate::toolchain::toolkit::CrossReferences;
use rustc_hash::FxHashMap;

/// The outline combined with the compiler's cross-reference listing. Declarations and symbols are
/// identified by index.
pub struct Graph<'a> {
    pub outline: &'a Outline<'a>,
    pub listing: &'a CrossReferences,
    /// For each token, the innermost declaration that contains it.
    pub owners: Vec<usize>,
    pub children: Vec<Vec<usize>>,
    /// For each symbol, its declarations.
    pub declared_in: Vec<Vec<usize>>,
    /// For each declaration, the symbols that it declares.
    pub declared: Vec<Vec<u32>>,
    /// For each declaration, the symbols that it uses.
    pub used: Vec<Vec<u32>>,
    pub by_name: FxHashMap<&'a str, Vec<usize>>,
    /// For each token, whether the listing resolves it to a declaration.
    pub is_bound: Vec<bool>,
}

impl<'a> Graph<'a> {
    /// `listing` must come from `Source::numbered`, where each token's line is its index.
    pub fn new(outline: &'a Outline<'a>, listing: &'a CrossReferences) -> Self {
        let (parts, owners) = (&outline.parts, outline.owners());
        let mut graph = Self {
            outline,
            listing,
            children: vec![Vec::new(); parts.len()],
            declared_in: vec![Vec::new(); listing.homes.len()],
            declared: vec![Vec::new(); parts.len()],
            used: vec![Vec::new(); parts.len()],
            by_name: FxHashMap::default(),
            is_bound: vec![false; owners.len()],
            owners,
        };
        for (index, part) in parts.iter().enumerate() {
            part.parent.into_iter().for_each(|parent| graph.children[parent].push(index));
            if part.name.is_some() && !graph.is_using(part) && !graph.is_friend_class(part) {
                graph.by_name.entry(outline.name_of(part)).or_default().push(index);
            }
        }
        let mut spellings = vec![None; listing.homes.len()];
        let mut is_declared: Vec<_> = listing.homes.iter().map(Option::is_some).collect();
        for &(token, symbol) in &listing.declarations {
            let Some(&owner) = graph.owners.get(token as usize) else { continue };
            let (part, token) = (&parts[owner], token as usize);
            (graph.is_bound[token], is_declared[symbol as usize]) = (true, true);
            // Parameters and locals create no dependency between declarations, though the listing
            // may give several of them one id.
            let own = part.head..part.parameters.as_ref().map_or(part.span.end, |list| list.start);
            if graph.is_using(part) || graph.is_friend_class(part) || !own.contains(&token) {
                continue;
            }
            graph.declared_in[symbol as usize].push(owner);
            spellings[symbol as usize] = Some(outline.word(token));
            graph.declared[owner].push(symbol);
            // Index the other names too: enumerators, and declarators after a class body or a
            // comma.
            let may_have_more_names = !matches!(part.shape, Shape::Function | Shape::Namespace);
            if may_have_more_names && part.name != Some(token) {
                graph.by_name.entry(outline.word(token)).or_default().push(owner);
            }
        }
        for &(token, symbol) in &listing.uses {
            let Some(&owner) = graph.owners.get(token as usize) else { continue };
            // The listing counts a template parameter as a use of each of its arguments, in every
            // instance.
            let is_meant = |(other, part): (&str, &usize)| {
                other == outline.word(token as usize) || parts[*part].shape == Shape::Function
            };
            let declaration =
                spellings[symbol as usize].zip(graph.declared_in[symbol as usize].first());
            // The compiler reads a default argument again within each specialisation, where a
            // member can hide the parameter that the argument names.
            let is_hidden = |(_, part): (&str, &usize)| {
                (token as usize) < parts[owner].head
                    && outline.word((token as usize).wrapping_sub(1)) != "::"
                    && outline.is_member(&parts[*part])
                    && parts[*part].head > parts[owner].span.end
            };
            let is_used = declaration.is_none_or(|it| is_meant(it) && !is_hidden(it));
            graph.used[owner].extend(is_used.then_some(symbol));
            graph.is_bound[token as usize] |= is_declared[symbol as usize];
        }
        graph
    }

    /// Whether `decl` is a using-directive or a using-declaration, but not an alias.
    pub fn is_using(&self, part: &Part) -> bool {
        self.outline.word(part.head) == "using" && !self.outline.is_marked(part, "=")
    }

    pub fn is_friend_class(&self, part: &Part) -> bool {
        part.shape == Shape::Other && self.outline.word(part.head) == "friend"
    }

    /// Whether the name at `token`, qualified by the namespace at `qualifier`, can refer to `decl`.
    pub fn may_mean(&self, token: usize, qualifier: Option<usize>, part: usize) -> bool {
        let outline = self.outline;
        let namespaces = |part: usize| {
            let around = outline.upwards(part).skip(1).map(|it| &outline.parts[it]);
            let named = around
                .filter(|it| it.shape == Shape::Namespace && outline.word(it.head) == "namespace");
            named
                .flat_map(|it| it.head + 1..it.name.map_or(0, |name| name + 1))
                .map(|at| outline.word(at))
        };
        let is_alias = |name: &str| {
            self.by_name.get(name).is_some_and(|it| outline.parts[it[0]].shape != Shape::Namespace)
        };
        match qualifier.map(|at| outline.word(at)) {
            Some(name) => is_alias(name) || namespaces(part).any(|it| it == name),
            // Argument-dependent lookup can find a function in any namespace.
            None if outline.parts[part].shape == Shape::Function => true,
            None => namespaces(part).all(|it| namespaces(self.owners[token]).any(|own| own == it)),
        }
    }

    /// Whether the compiler revisited `decl` to instantiate it, or could have done so without
    /// leaving a record in the listing.
    pub fn may_be_instantiated(&self, part: &Part) -> bool {
        let revisits = |span: Span| span.filter_map(|at| self.listing.revisits.get(at).copied());
        let arguments = part.name.map_or(part.head, |name| name + 1).min(part.span.end - 1);
        let rest = self.outline.after(arguments, part.span.end)..part.span.end;
        revisits(part.span.clone()).any(|reached| reached as usize >= part.span.end)
            || (part.shape == Shape::Class && revisits(rest).all(|reached| reached == 0))
    }

    pub fn is_constructor(&self, part: &Part) -> bool {
        let class = part.parent.map(|class| &self.outline.parts[class]);
        part.shape == Shape::Function
            && class.is_some_and(|it| {
                it.shape == Shape::Class && self.outline.name_of(it) == self.outline.name_of(part)
            })
    }

    /// Whether the compiler analysed the function's body. For a template, it does so only if there
    /// is a call.
    pub fn is_used(&self, index: usize) -> bool {
        let part = &self.outline.parts[index];
        let after_parameters = part.parameters.as_ref().map_or(part.span.end, |it| it.end);
        (after_parameters..part.span.end).any(|at| self.is_bound[at])
    }

    /// Whether deleting the member `decl` would change how `class` is laid out, constructed or
    /// copied.
    pub fn shapes_its_class(&self, part: &Part, class: &Part) -> bool {
        let outline = self.outline;
        let has = |words: &[&str]| words.iter().any(|word| outline.is_marked(part, word));
        match (part.shape, &part.parameters, &part.body) {
            (Shape::Label, ..) => true,
            (Shape::Class, _, Some(body)) => {
                !has(&["typedef"]) && (part.name.is_none() || body.end + 1 < part.span.end)
            }
            (Shape::Function, Some(parameters), _) => {
                let name = outline.name_of(class);
                let is_assignment = part.name.is_some_and(|at| outline.word(at + 1) == "=");
                let entries = outline.entries(parameters.clone());
                let is_special = match &entries[..] {
                    [] => true,
                    [only] => only.clone().any(|at| outline.word(at) == name),
                    _ => false,
                };
                has(&["virtual"])
                    || (parameters.end..part.span.end)
                        .take(3)
                        .any(|at| outline.word(at) == "override")
                    || ((is_assignment || outline.name_of(part) == name)
                        && is_special
                        && !outline.is_template(part))
            }
            (Shape::Other, ..) => {
                let is_enum_alone = has(&["enum"]) && outline.word(part.span.end - 2) == "}";
                part.name.is_some()
                    && !is_enum_alone
                    && !outline.is_template(part)
                    && !has(&["static", "using", "typedef", "friend", "static_assert"])
            }
            _ => false,
        }
    }
}
