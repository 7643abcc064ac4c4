//! Proposes rewrites that would remove each kind of doubt, the least invasive first. `resolve` tests
//! which of them keep the meaning.

mod barriers;

pub use barriers::barrier_positions;

use super::casts::{Cast, is_primitive};
use super::instrument::light;
use super::static_doubts::{self, TRUSTED_ATTRIBUTES};
use super::{Change, SourceDoubt};
use crate::findings::{Kind, Site};
use crate::shrink::source::{
    Directive, Names, Node, Source, Span, Tree, closing, declared_name, spell,
};
use indexmap::IndexSet;
use std::slice::from_ref;

type Edits = Vec<(Span, String)>;

pub const SYNCWARP: &str = "__syncwarp();";
pub const SYNCTHREADS: &str = "__syncthreads();";
const MAX_ALIGNED_SINGLY: usize = 5;
const AWAIT_COPIES: &str = r#"asm volatile("cp.async.wait_all;" ::: "memory");"#;
/// Waits for bulk operations, each with the text whose presence shows that the source needs it.
const AWAIT_BULK: [(&str, &str); 2] = [
    ("bulk.commit_group", r#"asm volatile("cp.async.bulk.wait_group 0;" ::: "memory");"#),
    ("wgmma.commit_group", r#"asm volatile("wgmma.wait_group.sync.aligned 0;" ::: "memory");"#),
];
const PROXY_FENCE: &str = r#"asm volatile("fence.proxy.async;" ::: "memory");"#;
const LOAD: &str = "template <class T> __device__ T load_as(const void* from, long at) { T value; memcpy(&value, (const char*)from + at * sizeof value, sizeof value); return value; }";
const STORE: &str = "template <class T> __device__ void store_as(void* to, long at, T value) { memcpy((char*)to + at * sizeof value, &value, sizeof value); }";

/// The device statements that may order the accesses of this kind of finding. Earlier lists are less
/// invasive, and so are the earlier statements within a list.
pub fn ordering_statements(source: &Source, kind: Kind) -> Vec<Vec<String>> {
    let list = |statements: &[&str]| statements.iter().map(|it| it.to_string()).collect();
    match kind {
        Kind::UnfencedRead => vec![list(&[SYNCWARP, "__threadfence();", SYNCTHREADS])],
        Kind::SharedRace | Kind::GlobalRace => vec![list(&[SYNCWARP, SYNCTHREADS])],
        Kind::MissingSyncwarp => vec![list(&[SYNCWARP])],
        Kind::MissingProxyFence | Kind::MissingProxyFenceOnReuse => vec![list(&[PROXY_FENCE])],
        Kind::UnawaitedCopy => {
            let mentions = |marker: &str| source.tokens.iter().any(|it| it.text.contains(marker));
            let bulk =
                AWAIT_BULK.iter().filter(|(marker, _)| mentions(marker)).map(|(_, wait)| *wait);
            let has_pipeline = mentions("__pipeline_commit");
            let wait = if has_pipeline { "__pipeline_wait_prior(0);" } else { AWAIT_COPIES };
            let waits: Vec<_> = bulk.chain([wait]).collect();
            let with_barrier = waits.iter().map(|wait| format!("{wait} {SYNCTHREADS}")).collect();
            vec![list(&[SYNCTHREADS]), list(&waits), with_barrier]
        }
        _ => Vec::new(),
    }
}

pub fn for_doubt(source: &Source, doubt: SourceDoubt, sites: &[Site]) -> Vec<Change> {
    let tree = &source.parse();
    // Which of two racing accesses ran first depends on the schedule, so use the order in the source.
    let mut accesses = Vec::from_iter(sites.last());
    if matches!(doubt, SourceDoubt::Finding(Kind::SharedRace | Kind::GlobalRace)) {
        accesses = sites.iter().collect();
        accesses.sort_by_key(|site| std::cmp::Reverse(site.line));
    }
    let insertions = |statements: &[&str]| insertions(tree, &accesses, statements);
    if let SourceDoubt::Finding(kind) = doubt {
        let statements = ordering_statements(source, kind).concat();
        if !statements.is_empty() {
            return insertions(&Vec::from_iter(statements.iter().map(String::as_str)));
        }
    }
    let changes = match doubt {
        SourceDoubt::Finding(Kind::UnawaitedLaunch) => {
            return insertions(&["cudaGridDependencySynchronize();"]);
        }
        SourceDoubt::Finding(Kind::StreamRace) => return insertions(&["cudaDeviceSynchronize();"]),
        SourceDoubt::Finding(Kind::Misaligned | Kind::UnderAligned) => {
            return alignments(tree, sites);
        }
        SourceDoubt::Finding(Kind::SignedOverflow) | SourceDoubt::Wrap => {
            [("unsigned", "int"), ("unsigned long long", "long long")]
                .map(|types| {
                    Change::of(format!("compute in `{}`", types.0), unsigned(tree, sites, types))
                })
                .to_vec()
        }
        SourceDoubt::Finding(Kind::IndeterminateValue) => {
            vec![Change::of("initialise the variables", initialisers(tree))]
        }
        SourceDoubt::UndeclaredAssembly => vec![declared_assembly(tree)],
        SourceDoubt::Assumption => {
            vec![Change::of("remove the attribute", without_attributes(tree))]
        }
        SourceDoubt::ReadOnlyLoad => {
            let calls = (0..tree.tokens.len()).filter(|&at| tree.word(at) == "__ldg");
            vec![Change::of(
                "replace `__ldg` by a plain load",
                calls.map(|at| (at..at + 1, "*".into())),
            )]
        }
        SourceDoubt::PointerCast => {
            vec![Change::of("replace the casts by `memcpy`", without_puns(tree))]
        }
        _ => Vec::new(),
    };
    changes.into_iter().flatten().collect()
}

fn is_at(tree: &Tree, token: usize, sites: &[Site]) -> bool {
    tree.tokens.get(token).is_some_and(|it| sites.iter().any(|site| it.is_at(site)))
}

fn before(token: usize, text: impl Into<String>) -> (Span, String) {
    (token..token, text.into())
}

/// Inserts each of `statements` before the accesses at `sites`, and then before the enclosing
/// statements.
fn insertions(tree: &Tree, sites: &[&Site], statements: &[&str]) -> Vec<Change> {
    let place = |site: &Site, outwards: usize| {
        let is_there = |&at: &usize| is_at(tree, at, from_ref(site)) && tree.word(at) != "}";
        let around = tree.owner((0..tree.tokens.len()).rfind(is_there)?).upwards();
        let statement =
            around.filter(|it| it.parent_kind() == "compound_statement").nth(outwards)?;
        Some(statement.span().start)
    };
    let places = (0..2).flat_map(|outwards| sites.iter().filter_map(move |it| place(it, outwards)));
    let at = |start: usize| statements.iter().map(move |it| Change::addition(start..start, it));
    IndexSet::<usize>::from_iter(places).into_iter().flat_map(at).collect()
}

/// Adds `alignas(16)` to each variable that may be misaligned, the likeliest first, and then to all at
/// once.
fn alignments(tree: &Tree, sites: &[Site]) -> Vec<Change> {
    let is_object = |it: &Node| {
        let is_data = |declarator: Node| {
            !matches!(declarator.kind(), "function_declarator" | "pointer_declarator")
        };
        it.fields("declarator").any(is_data)
            && !it.has_word("extern")
            && (it.has_word("[") || !it.field("type").is_some_and(is_primitive))
    };
    let is_named = |it: &Node| is_at(tree, it.span().end - 1, sites);
    let is_mentioned = |name: &str| {
        (0..tree.tokens.len()).any(|at| tree.word(at) == name && is_at(tree, at, sites))
    };
    let is_used_at_site = |it: &Node| {
        it.fields("declarator").filter_map(declared_name).map(Node::first_word).any(is_mentioned)
    };
    let has_type_at_site =
        |it: &Node| it.field("type").is_some_and(|it| is_mentioned(it.first_word()));
    let mut all: Vec<_> = tree.of_kind("declaration").filter(is_object).collect();
    all.sort_by_cached_key(|it| (!is_used_at_site(it), !is_named(it), !has_type_at_site(it)));
    let start = |it: &Node| it.span().start;
    let each = all.iter().take(MAX_ALIGNED_SINGLY).map(start);
    let every = all.iter().map(|it| before(start(it), "alignas(16)"));
    let together = Change::of("add `alignas(16)`", every).filter(|_| all.len() > 1);
    each.map(|at| Change::addition(at..at, "alignas(16)")).chain(together).collect()
}

/// Makes the arithmetic at `sites` unsigned, so that it wraps.
fn unsigned(tree: &Tree, sites: &[Site], (unsigned, signed): (&str, &str)) -> Edits {
    let names = Names::new(tree);
    let is_a_number = |operand: Node| {
        let declared = names.at(operand.span().start).filter(|_| operand.span().len() == 1);
        let is_other = |it: &Node| {
            ["*", "[", "float", "double"].iter().any(|word| {
                it.tokens().iter().take_while(|it| it.text != "=").any(|it| it.text == *word)
            })
        };
        !declared.is_some_and(|symbol| symbol.declarations.iter().any(|(_, it)| is_other(it)))
    };
    let mut edits = Vec::new();
    for node in tree.nodes().filter(|node| is_at(tree, node.span().start, sites)) {
        let operands = node.field("left").zip(node.field("right"));
        let Some((left, right)) = operands.filter(|(a, b)| is_a_number(*a) && is_a_number(*b))
        else {
            continue;
        };
        let (opening, closing) = match &node.operator()[..] {
            "+" | "-" | "*" => {
                edits.push(before(left.span().end, ")"));
                (format!("({signed})(({unsigned})("), "))")
            }
            "+=" | "-=" | "*=" => (String::new(), ")"),
            _ => continue,
        };
        edits.extend(Some(before(left.span().start, opening)).filter(|it| !it.1.is_empty()));
        edits.push(before(right.span().start, format!("({unsigned})(")));
        edits.push(before(right.span().end, closing));
    }
    // Brackets that open or close at the same token become one edit, so that none is dropped as a
    // duplicate.
    let mut joined = std::collections::BTreeMap::<usize, String>::new();
    edits.into_iter().for_each(|(at, text)| *joined.entry(at.start).or_default() += &text);
    joined.into_iter().map(|(at, text)| before(at, text)).collect()
}

fn initialisers(tree: &Tree) -> Edits {
    let uninitialised = light::locals(tree).filter(|local| !local.has_initialiser());
    uninitialised.map(|local| before(local.declarator.span().end, "{}")).collect()
}

fn declared_assembly(tree: &Tree) -> Option<Change> {
    let (all, mut edits) = (static_doubts::undeclared(tree.tokens), Vec::new());
    for one in &all {
        let Span { start, end } = one.statement.span;
        if one.lacks_volatile {
            edits.push((start..start + 1, format!("{} volatile", tree.word(start))));
        }
        if one.lacks_clobber {
            let (mut at, mut colons) = (one.statement.code.end, 0);
            while at < end - 1 {
                colons += if matches!(tree.word(at), ":" | "::") { tree.word(at).len() } else { 0 };
                at = 1 + if tree.word(at) == "(" { closing(tree.tokens, at)? } else { at };
            }
            let has_others = colons == 3 && !tree.word(end - 2).starts_with(':');
            let separator =
                if has_others { ",".into() } else { " :".repeat(3usize.saturating_sub(colons)) };
            edits.push(before(end - 1, format!("{separator} \"memory\"")));
        }
    }
    let action =
        match (all.iter().any(|it| it.lacks_volatile), all.iter().any(|it| it.lacks_clobber)) {
            (true, true) => "write `asm volatile`, with a \"memory\" clobber",
            (true, false) => "write `asm volatile`",
            _ => "add a \"memory\" clobber",
        };
    Change::of(action, edits)
}

fn without_attributes(tree: &Tree) -> Edits {
    let attribute = |at: usize| {
        let end = match (tree.word(at), tree.word(at + 1)) {
            ("__nv_pure__", _) => return Some(at..at + 1),
            ("__attribute__", "(") => closing(tree.tokens, at + 1)?,
            ("[", "[") => closing(tree.tokens, at)?,
            _ => return None,
        };
        (at..end)
            .any(|at| TRUSTED_ATTRIBUTES.contains(&tree.word(at).trim_matches('_')))
            .then_some(at..end + 1)
    };
    (0..tree.tokens.len()).filter_map(attribute).map(|span| (span, String::new())).collect()
}

/// Removes type punning. A parameter that is only ever cast to one type gets that type, and accesses
/// through other casts use `memcpy`.
fn without_puns(tree: &Tree) -> Edits {
    let casts: Vec<_> = Cast::all_in(tree).filter(|cast| cast.is_a_pun()).collect();
    let (names, mut edits, mut helpers) = (Names::new(tree), Vec::new(), Vec::new());
    let cast_of = |at: usize| {
        casts.iter().find(|cast| {
            cast.operand.span().contains(&at)
                && cast.operand.span().all(|it| it == at || "()".contains(tree.word(it)))
        })
    };
    for cast in &casts {
        let symbol =
            cast.operand.span().find_map(|at| names.at(at).filter(|_| cast_of(at).is_some()));
        let is_alike = |at: &usize| {
            cast_of(*at).is_some_and(|it| spell(it.target.tokens()) == spell(cast.target.tokens()))
        };
        let declared = symbol.filter(|it| it.uses.iter().all(is_alike)).and_then(|it| it.only());
        if let Some((_, parameter)) =
            declared.filter(|(_, it)| it.kind() == "parameter_declaration")
            && let Some(star) = parameter.span().rfind(|&at| tree.word(at) == "*")
        {
            edits.push((parameter.span().start..star + 1, spell(cast.target.tokens())));
            edits.push((cast.whole.span().start..cast.operand.span().start, String::new()));
        } else if let Some((helper, copying)) = through_memcpy(tree, *cast) {
            helpers.extend((!helpers.contains(&helper)).then_some(helper));
            edits.extend(copying);
        }
    }
    let first = tree.tokens.iter().position(|token| token.directive == Directive::Outside);
    edits.extend(first.filter(|_| !helpers.is_empty()).map(|at| before(at, helpers.join(" "))));
    edits
}

fn through_memcpy(tree: &Tree, cast: Cast) -> Option<(&'static str, Edits)> {
    let (access, index) = cast.dereference()?;
    let target = cast.target.tokens();
    let pointee = target.iter().take(target.iter().rposition(|it| it.text == "*")?);
    let pointee = spell(&Vec::from_iter(pointee.filter(|it| it.text != "const").cloned()));
    let assignment =
        access.parent().filter(|it| it.operator() == "=" && access.field_name() == "left");
    let (helper, name) = if assignment.is_some() { (STORE, "store_as") } else { (LOAD, "load_as") };
    let (whole, operand) = (access.span(), cast.operand.span());
    let last = match assignment {
        Some(assignment) => whole.end..assignment.field("right")?.span().start,
        None => whole.end..whole.end,
    };
    let ending = if assignment.is_some() { "," } else { ")" };
    let mut edits = vec![(whole.start..operand.start, format!("{name}<{pointee}>("))];
    match index.map(Node::span) {
        Some(index) => edits
            .extend([(operand.end..index.start, ",".into()), (index.end..last.end, ending.into())]),
        None => edits.push((operand.end..last.end, format!(", 0{ending}"))),
    }
    edits.extend(assignment.map(|it| before(it.span().end, ")")));
    (tree.word_before(whole.start) != "&").then_some((helper, edits))
}
