//! Resolves doubts about undefined behaviour that working libraries rely on, and that has no simple
//! rewrite. The values on those lines are hidden from the optimiser, so a fault that remains has
//! another cause.

use super::builds::CaseBuilds;
use super::instrument::Level;
use super::instrument::device_code::{has_specifier, is_run_on_device};
use super::instrument::expressions::{constrained_operand, has_a_literal_index, on_the_device};
use super::instrument::insert::{Wrapper, applied, with_prelude};
use super::shared_memory::dynamic_arrays;
use super::{Comparison, FIRST_RUNS, Observation, SourceDoubt};
use crate::findings::{Kind, Site};
use crate::shrink::case::Case;
use crate::shrink::source::{NameKind, Names, Node, Tree};
use crate::toolchain::answer::optional;
use crate::toolchain::toolkit::Unit;
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

const PRELUDE: &str = include_str!("../../../kernels/instrument/opaque.h");

impl Comparison {
    /// Whether the fault remains with the doubtful values hidden. Returns `None` if there is no such
    /// experiment for this doubt, or if it does not build.
    pub fn remains_with_hidden_values(
        &self,
        tools: &Tools,
        case: &Case,
        observation: &Observation,
        doubt: SourceDoubt,
    ) -> Result<Option<bool>> {
        let (Some(checked), SourceDoubt::Finding(kind)) = (&observation.checked, doubt) else {
            return Ok(None);
        };
        let Some(source) = case.as_cpp() else { return Ok(None) };
        let mut sites = checked.doubts.sites(doubt).to_vec();
        if kind == Kind::PointerOverflow {
            // The optimiser may also exploit the overflow where the pointer returns into its object.
            let run = self.validator.instrumented_run(
                tools,
                &CaseBuilds::new(tools, Compiler::Nvcc, case),
                checked,
                Level::EveryStep,
            );
            let Some(run) = optional(run)?.flatten() else { return Ok(None) };
            sites.extend(
                run.findings.into_iter().filter(|it| it.kind == kind).flat_map(|it| it.sites),
            );
        }
        let wraps = hiding_wraps(&source.parse(), kind, &sites);
        if wraps.is_empty() {
            return Ok(None);
        }
        let text = with_prelude(&applied(source, Vec::new(), wraps), PRELUDE);
        let unit = Unit { text, ..case.unit(self.bad.arch, self.bad.all_flags(case)) };
        let run = self.bad.compile_unit(tools, Compiler::Nvcc, case, unit).and_then(|built| {
            let limits = (checked.budget(), FIRST_RUNS);
            Self::difference(tools, &self.bad, (case, &built), &observation.reference, limits)
        });
        Ok(optional(run)?.map(|found| found.is_some_and(|it| it.is_like(&observation.difference))))
    }
}

/// The calls that hide the values at `sites`. The list is empty unless every site has something to
/// hide.
fn hiding_wraps(tree: &Tree, kind: Kind, sites: &[Site]) -> Vec<Wrapper> {
    let names = Names::new(tree);
    if kind == Kind::StrictAliasing {
        let uses = dynamic_arrays(&names).flat_map(|array| &array.uses).map(|&at| tree.owner(at));
        return uses.filter(|it| is_run_on_device(*it)).map(pointer).collect();
    }
    let covers = |node: &Node, site: &Site| node.tokens().iter().any(|token| token.is_at(site));
    let (mut wraps, mut uncovered) = (Vec::new(), Vec::from_iter(sites));
    for node in on_the_device(tree) {
        if sites.iter().any(|site| covers(&node, site)) {
            let own = wraps_for(node, kind, &names);
            uncovered.retain(|site| own.is_empty() || !covers(&node, site));
            wraps.extend(own);
        }
    }
    if uncovered.is_empty() { wraps } else { Vec::new() }
}

fn pointer(node: Node) -> Wrapper {
    Wrapper { closing: ", 0)".into(), ..Wrapper::call(node, "pointer") }
}

/// Whether a subscript is like `in[3]`, where `in` is a kernel parameter that never changes.
fn is_within_an_argument(subscript: Node, names: &Names) -> bool {
    let tree = subscript.tree();
    let base = subscript.field("argument").filter(|it| it.kind() == "identifier");
    let Some(name) = base.and_then(|it| names.at(it.span().start)) else { return false };
    let is_only_read = |&at: &usize| {
        let user = tree.owner(at).parent();
        !user.is_some_and(|it| matches!(it.kind(), "update_expression" | "argument_list"))
            && (tree.owner(at).field_name(), tree.owner(at).parent_kind())
                != ("left", "assignment_expression")
    };
    let mut around = name.declarations[0].1.upwards();
    let function =
        around.find(|it| matches!(it.kind(), "function_definition" | "lambda_expression"));
    has_a_literal_index(subscript)
        && name.sort == NameKind::Parameter
        && function.is_some_and(|it| has_specifier(it, &["__global__"]))
        && name.uses.iter().all(is_only_read)
}

fn wraps_for(node: Node, kind: Kind, names: &Names) -> Vec<Wrapper> {
    let operands =
        || node.fields("left").chain(node.fields("right")).chain(node.fields("argument"));
    let and_itself = || std::iter::once(node).chain(operands());
    let number = |it: Node| Wrapper::call(it, "number");
    let operator = match node.kind() {
        "subscript_expression" => "[]".into(),
        "update_expression" => "+=".into(),
        "unary_expression" if node.first_word() == "-" => "-".into(),
        _ => node.operator(),
    };
    let constrained = constrained_operand(node, names);
    match (kind, &operator[..], constrained) {
        (Kind::PointerComparison, "<" | "<=" | ">" | ">=" | "==" | "!=" | "-", _) => {
            // A null pointer may be spelt 0.
            operands().filter(|it| it.kind() != "number_literal").map(pointer).collect()
        }
        (Kind::MemberOverrun, "+" | "[]", _) => {
            operands().take(1).map(|it| Wrapper::call(it, "array")).collect()
        }
        (Kind::PointerOverflow, "+" | "-", _) => and_itself().map(pointer).collect(),
        // Hiding a value may hide the fault too, so a subscript that cannot overflow is left alone.
        (Kind::PointerOverflow, "[]", _) if !is_within_an_argument(node, names) => {
            std::iter::once(Wrapper::call(node, "element")).chain(operands().map(pointer)).collect()
        }
        (Kind::PointerOverflow, "+=" | "-=", _) => {
            let is_postfix =
                node.kind() == "update_expression" && !matches!(node.first_word(), "++" | "--");
            let changed = if is_postfix { operands().next() } else { Some(node) };
            Vec::from_iter(changed.map(|it| Wrapper::call(it, "variable")))
        }
        (Kind::SignedOverflow, "+" | "-" | "*", _) => and_itself().map(number).collect(),
        (Kind::SignedOverflow, "+=" | "-=" | "*=", _) => {
            std::iter::once(node).chain(operands().take(1)).map(number).collect()
        }
        (Kind::SignedOverflow, _, Some((operand, "checked_negation"))) => {
            vec![number(node), number(operand)]
        }
        (Kind::InvalidValue, "<<", _) => {
            operands().take(1).map(|it| Wrapper::call(it, "wrapping")).collect()
        }
        (
            Kind::InvalidValue,
            _,
            Some((operand, function @ ("nonzero_bits" | "checked_reference"))),
        ) => {
            vec![number(node), Wrapper::call(operand, function)]
        }
        _ => Vec::new(),
    }
}
