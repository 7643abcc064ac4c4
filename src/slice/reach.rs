//! Which declarations the launches need.

use crate::source::{Class, Outline, Part, Shape, Span};
use crate::toolkit::{Complaint, CrossReferences};
use rustc_hash::{FxHashMap, FxHashSet};

#[derive(Clone, Copy, PartialEq)]
pub enum Binding {
    /// A name needs the one declaration that the compiler chose for it.
    Exact,
    /// A name needs every declaration of its spelling, so no call can come to mean another.
    Spelling,
}

/// The outline, joined with the compiler's listing of it. Parts and symbols go by their indices.
pub struct Graph<'a> {
    outline: &'a Outline<'a>,
    listing: &'a CrossReferences,
    owners: Vec<usize>,
    children: Vec<Vec<usize>>,
    /// For each symbol, the parts that declare it.
    declared_in: Vec<Vec<usize>>,
    /// For each part, the symbols that it declares or uses.
    symbols: Vec<Vec<u32>>,
    by_name: FxHashMap<&'a str, Vec<usize>>,
    /// For each token, whether the listing ties it to a declaration.
    is_bound: Vec<bool>,
}

pub struct Reach<'a> {
    graph: &'a Graph<'a>,
    binding: Binding,
    /// A specialisation stays even if the listing shows no instance of it.
    keeps_specialisations: bool,
    is_live: Vec<bool>,
    /// Members that are live if their class is, and others that are if the types in their head are.
    is_wanted: Vec<bool>,
    /// What the compiler complained of, and only a guess had kept.
    is_banned: Vec<bool>,
    is_symbol_live: Vec<bool>,
    /// Every name that the live parts spell.
    spelt: FxHashSet<&'a str>,
    pending: Vec<usize>,
}

impl<'a> Graph<'a> {
    /// The listing is of a text with each token on the line of its index.
    pub fn new(outline: &'a Outline<'a>, listing: &'a CrossReferences) -> Self {
        let (parts, owners) = (&outline.parts, outline.owners());
        let mut graph = Self {
            outline,
            listing,
            children: vec![Vec::new(); parts.len()],
            declared_in: vec![Vec::new(); listing.homes.len()],
            symbols: vec![Vec::new(); parts.len()],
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
            // Parameters and locals tie no two parts together, though they may share an id.
            let own = part.head..part.parameters.as_ref().map_or(part.span.end, |list| list.start);
            if graph.is_using(part) || graph.is_friend_class(part) || !own.contains(&token) {
                continue;
            }
            graph.declared_in[symbol as usize].push(owner);
            spellings[symbol as usize] = Some(outline.word(token));
            graph.symbols[owner].push(symbol);
            // Enumerators, and the names after a class's body or a comma.
            let may_have_more_names = !matches!(part.shape, Shape::Function | Shape::Namespace);
            if may_have_more_names && part.name != Some(token) {
                graph.by_name.entry(outline.word(token)).or_default().push(owner);
            }
        }
        for &(token, symbol) in &listing.uses {
            let Some(&owner) = graph.owners.get(token as usize) else { continue };
            // A template's parameter is listed as a use of each of its arguments, in any instance.
            let is_meant = |(other, part): (&str, &usize)| {
                other == outline.word(token as usize) || parts[*part].shape == Shape::Function
            };
            let declaration =
                spellings[symbol as usize].zip(graph.declared_in[symbol as usize].first());
            graph.symbols[owner].extend(declaration.is_none_or(is_meant).then_some(symbol));
            graph.is_bound[token as usize] |= is_declared[symbol as usize];
        }
        graph
    }

    /// A using-directive or a using-declaration, as against an alias.
    fn is_using(&self, part: &Part) -> bool {
        self.outline.word(part.head) == "using" && !self.outline.is_marked(part, "=")
    }

    fn is_friend_class(&self, part: &Part) -> bool {
        part.shape == Shape::Other && self.outline.word(part.head) == "friend"
    }

    /// Whether the name at `token`, after the namespace at `qualifier`, can stand for this part.
    fn may_mean(&self, token: usize, qualifier: Option<usize>, part: usize) -> bool {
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
            // The arguments of a call bring their own namespaces.
            None if outline.parts[part].shape == Shape::Function => true,
            None => namespaces(part).all(|it| namespaces(self.owners[token]).any(|own| own == it)),
        }
    }

    /// Whether the compiler came back to it, or would have left no trace if it had.
    fn may_be_instantiated(&self, part: &Part) -> bool {
        let revisits = |span: Span| span.filter_map(|at| self.listing.revisits.get(at).copied());
        let arguments = part.name.map_or(part.head, |name| name + 1).min(part.span.end - 1);
        let rest = self.outline.after(arguments, part.span.end)..part.span.end;
        revisits(part.span.clone()).any(|reached| reached as usize >= part.span.end)
            || (part.shape == Shape::Class && revisits(rest).all(|reached| reached == 0))
    }

    /// Whether its class would have another layout, or be made or copied otherwise, without it.
    fn shapes_its_class(&self, part: &Part, class: &Part) -> bool {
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

impl<'a> Reach<'a> {
    pub fn new(graph: &'a Graph<'a>, binding: Binding) -> Self {
        let (outline, none) = (graph.outline, vec![false; graph.outline.parts.len()]);
        let mut reach = Self {
            graph,
            binding,
            keeps_specialisations: binding == Binding::Spelling,
            is_live: none.clone(),
            is_wanted: none.clone(),
            is_banned: none,
            is_symbol_live: vec![false; graph.declared_in.len()],
            spelt: FxHashSet::default(),
            pending: Vec::new(),
        };
        let used_by_headers: FxHashSet<_> = graph.listing.used_by_headers.iter().collect();
        for (token, symbol) in &graph.listing.declarations {
            // A lambda that a header calls is no reason to keep the function around it.
            let named = graph
                .owners
                .get(*token as usize)
                .filter(|&&it| outline.parts[it].name == Some(*token as usize));
            named
                .into_iter()
                .for_each(|&part| reach.is_wanted[part] |= used_by_headers.contains(symbol));
        }
        graph.listing.launched.iter().for_each(|&symbol| reach.need_symbol(symbol));
        let kept = (0..outline.tokens.len()).filter(|&at| outline.tokens[at].kept);
        reach.pending.extend(kept.map(|at| graph.owners[at]));
        for (index, part) in outline.parts.iter().enumerate() {
            let is_hint =
                outline.word(part.head + 1) == "pragma" && outline.word(part.head + 2) != "pack";
            reach.pending.extend((part.shape == Shape::Directive && !is_hint).then_some(index));
        }
        reach.settle();
        reach
    }

    /// The spans of the outermost parts that can go.
    pub fn dead(&self) -> impl Iterator<Item = Span> {
        let parts = self.graph.outline.parts.iter().zip(&self.is_live);
        parts
            .filter(|(part, is_live)| !**is_live && part.parent.is_none_or(|it| self.is_live[it]))
            .map(|(part, _)| part.span.clone())
    }

    /// The included headers that declare what the live parts use.
    pub fn headers(&self) -> FxHashSet<&'a str> {
        let listing = self.graph.listing;
        let homes = listing.homes.iter().zip(&self.is_symbol_live).filter(|(_, is_live)| **is_live);
        homes.filter_map(|(home, _)| Some(&listing.headers[(*home)? as usize][..])).collect()
    }

    /// Returns whether anything changed. Only a part's first error counts: the rest follow from it.
    pub fn mend<'b>(
        &mut self,
        errors: impl Iterator<Item = (Option<usize>, &'b Complaint)>,
    ) -> bool {
        let (mut seen, mut is_mended) = (FxHashSet::default(), false);
        for (token, complaint) in errors {
            if seen.insert(token.map(|token| self.graph.owners[token])) {
                is_mended |= self.mend_one(token, complaint);
            }
        }
        is_mended
    }

    /// Whether an error is about a name that only a header could declare.
    pub fn is_about_a_header(&self, token: Option<usize>) -> bool {
        let outline = self.graph.outline;
        token.is_some_and(|at| {
            outline.tokens[at].class == Class::Name
                && !self.graph.by_name.contains_key(outline.word(at))
        })
    }

    /// Returns whether it did not do so before.
    pub fn keep_specialisations(&mut self) -> bool {
        let did = std::mem::replace(&mut self.keeps_specialisations, true);
        self.settle();
        !did
    }

    /// Brings back what an error at `token` speaks of. Returns whether that changed anything.
    fn mend_one(&mut self, token: Option<usize>, complaint: &Complaint) -> bool {
        let (graph, outline) = (self.graph, self.graph.outline);
        if let Some(owner) = token.map(|token| graph.owners[token])
            && graph.is_using(&outline.parts[owner])
        {
            self.is_live[owner] = false;
            return !std::mem::replace(&mut self.is_banned[owner], true);
        }
        let quoted = complaint.text.split('"').skip(1).step_by(2);
        // Of `class "a::b<c>" has no member "d"`, that is `d` and then `b`.
        let quoted: Vec<_> = quoted
            .filter_map(|text| text.split(['<', '(']).next()?.rsplit([':', ' ']).next())
            .collect();
        let at_the_error = token.map(|token| outline.word(token));
        let operator = complaint.text.contains(" operator ").then_some("operator");
        let before = self.is_live.iter().filter(|is_live| **is_live).count();
        for name in at_the_error.into_iter().chain(operator).chain(quoted.into_iter().rev()) {
            for &index in graph.by_name.get(name).into_iter().flatten() {
                let part = &outline.parts[index];
                if outline.is_member(part) || name == "operator" {
                    self.is_wanted[index] = true;
                } else if part.shape != Shape::Namespace {
                    self.pending.push(index);
                }
            }
            self.settle();
            if self.is_live.iter().filter(|is_live| **is_live).count() > before {
                return true;
            }
        }
        false
    }

    fn settle(&mut self) {
        loop {
            while let Some(index) = self.pending.pop() {
                if !std::mem::replace(&mut self.is_live[index], true) {
                    self.follow(index);
                }
            }
            let dead =
                (0..self.is_live.len()).filter(|&it| !self.is_live[it] && !self.is_banned[it]);
            self.pending = dead.filter(|&index| self.goes_along(index)).collect();
            if self.pending.is_empty() {
                return;
            }
        }
    }

    fn need_symbol(&mut self, symbol: u32) {
        if std::mem::replace(&mut self.is_symbol_live[symbol as usize], true) {
            return;
        }
        let parts = &self.graph.declared_in[symbol as usize];
        // The first part of a namespace declares it, and says whether it is inline.
        let is_namespace =
            |&first: &usize| self.graph.outline.parts[first].shape == Shape::Namespace;
        self.pending.extend(if parts.first().is_some_and(is_namespace) {
            &parts[..1]
        } else {
            parts
        });
    }

    fn follow(&mut self, index: usize) {
        let (graph, outline) = (self.graph, self.graph.outline);
        let part = &outline.parts[index];
        self.pending.extend(part.parent);
        if graph.is_friend_class(part) {
            return;
        }
        for &symbol in &graph.symbols[index] {
            // A using-declaration names every overload, and calls none.
            let is_function = |&it: &usize| outline.parts[it].shape == Shape::Function;
            if !(graph.is_using(part) && graph.declared_in[symbol as usize].iter().any(is_function))
            {
                self.need_symbol(symbol);
            }
        }
        if outline.is_specialisation(part) {
            let namesakes = graph.by_name[outline.name_of(part)].iter().copied();
            self.pending.extend(namesakes.filter(|&it| {
                let other = &outline.parts[it];
                !outline.is_specialisation(other)
                    && other.shape == part.shape
                    && if outline.is_member(part) {
                        other.parent == part.parent
                    } else {
                        !outline.is_member(other) && graph.may_mean(part.head, None, it)
                    }
            }));
        }
        if part.shape == Shape::Class {
            let members = graph.children[index].iter();
            self.pending
                .extend(members.filter(|&&it| graph.shapes_its_class(&outline.parts[it], part)));
        }
        let body = part.body.clone().unwrap_or(part.span.end..part.span.end);
        for at in (part.span.start..body.start).chain(body.end..part.span.end) {
            self.follow_name(at, false);
        }
        // The compiler reads a template's body only to instantiate it.
        let was_read =
            body.clone().any(|at| graph.is_bound[at]) || self.binding == Binding::Spelling;
        if part.shape == Shape::Function && was_read {
            body.for_each(|at| self.follow_name(at, true));
        }
    }

    /// The listing is silent on names that depend on a template's arguments and are only
    /// substituted, as in a constraint, and on those in an `if constexpr` arm that is not taken.
    fn follow_name(&mut self, at: usize, is_in_body: bool) {
        let (graph, outline, name) = (self.graph, self.graph.outline, self.graph.outline.word(at));
        let is_exact = self.binding == Binding::Exact;
        if outline.tokens[at].class != Class::Name {
            return;
        }
        self.spelt.insert(name);
        let owner = &outline.parts[graph.owners[at]];
        if is_exact && (graph.is_bound[at] || owner.name == Some(at) || graph.is_using(owner)) {
            return;
        }
        let is_namespace = |name: &str| {
            let mut parts =
                graph.by_name.get(name).into_iter().flatten().map(|&it| &outline.parts[it]);
            parts.any(|part| {
                part.shape == Shape::Namespace || outline.word(part.head) == "namespace"
            })
        };
        let before =
            at.wrapping_sub(if outline.word(at.wrapping_sub(1)) == "template" { 2 } else { 1 });
        let follows_a_name = |at: usize| {
            let previous = outline.tokens[..at].last();
            previous.is_some_and(|it| it.class == Class::Name || matches!(&it.text[..], ">" | ")"))
        };
        let is_qualified = outline.word(before) == "::" && follows_a_name(before);
        let is_member = match outline.word(before) {
            "::" if !is_qualified => false,
            "::" => !is_namespace(outline.word(before.wrapping_sub(1))),
            word => word == "." || (word == "->" && is_in_body),
        };
        let qualifier = is_qualified.then(|| before - 1);
        let mut candidates = Vec::new();
        for &index in graph.by_name.get(name).into_iter().flatten() {
            let part = &outline.parts[index];
            if outline.is_member(part) {
                let is_own = || outline.upwards(graph.owners[at]).any(|it| Some(it) == part.parent);
                self.is_wanted[index] |=
                    !is_exact || if is_member { !is_in_body } else { is_own() };
            } else if !is_member
                && part.shape != Shape::Namespace
                && !outline.is_specialisation(part)
                && (!is_exact || graph.may_mean(at, qualifier, index))
            {
                candidates.push(index);
            }
        }
        if is_exact && is_in_body {
            // This is never run, so any declaration will do.
            candidates.sort_by_key(|&it| outline.parts[it].span.len());
            candidates.truncate(usize::from(!candidates.iter().any(|&it| self.is_live[it])));
        }
        self.pending.extend(candidates);
    }

    /// Whether a part that nothing names must stay for the sake of the live ones.
    fn goes_along(&self, index: usize) -> bool {
        let (graph, outline) = (self.graph, self.graph.outline);
        let (part, is_exact) = (&outline.parts[index], self.binding == Binding::Exact);
        let (name, is_member) = (outline.name_of(part), outline.is_member(part));
        if is_member && part.parent.is_some_and(|class| !self.is_live[class]) {
            return false;
        }
        // `None` for a name that only headers declare.
        let is_live =
            |name: &str| Some(graph.by_name.get(name)?.iter().any(|&it| self.is_live[it]));
        let has_live_types = || {
            let head = match part.name.filter(|_| outline.is_specialisation(part)) {
                Some(name) => name..outline.after(name + 1, part.span.end),
                None => part.head..part.body.as_ref().map_or(part.span.end, |body| body.start),
            };
            head.filter(|&at| part.name != Some(at)).all(|at| {
                let first =
                    graph.by_name.get(outline.word(at)).map(|parts| &outline.parts[parts[0]]);
                first.is_none_or(|it| it.shape != Shape::Class)
                    || is_live(outline.word(at)) == Some(true)
            })
        };
        if graph.is_using(part) {
            let is_directive = outline.word(part.head + 1) == "namespace";
            let is_meant = is_directive || is_member || self.spelt.contains(name);
            is_meant && is_live(name).unwrap_or(true)
        } else if graph.is_friend_class(part) {
            let is_own = |at: usize| {
                (part.span.start..part.head).any(|it| outline.word(it) == outline.word(at))
            };
            (part.head..part.span.end)
                .all(|at| is_own(at) || is_live(outline.word(at)) != Some(false))
        } else if outline.is_specialisation(part) {
            let is_partial = outline.word(part.span.start + 2) != ">";
            let has_primary = graph.by_name[name]
                .iter()
                .any(|&it| !outline.is_specialisation(&outline.parts[it]));
            match has_primary {
                false => self.spelt.contains(name) && has_live_types(),
                true if is_live(name) != Some(true) => false,
                true if is_partial && !self.keeps_specialisations => {
                    graph.may_be_instantiated(part) && has_live_types()
                }
                // Where one is only substituted, the listing does not say so.
                true => !is_exact || has_live_types(),
            }
        } else if is_member {
            self.is_wanted[index] || (!is_exact && name == "operator")
        } else {
            (self.is_wanted[index] || (!is_exact && name == "operator"))
                && part.shape == Shape::Function
                && has_live_types()
        }
    }
}
