//! Makes sure that a GPU shows an out-of-bounds access of miscompiled PTX.
//!
//! The interpreter stops at the first byte outside an object. A GPU does not, and ptxas deletes a load
//! whose value is unused. So a candidate has to go wrong even if such accesses succeed, and the
//! result gets an object that is large enough to turn them into a plain wrong value.

use super::WrongAnswer;
use crate::emulator::interpreter::Overrun;
use crate::judge::experiment::{Built, CheckedRun, Difference, Observation, Reference, Stage};
use crate::judge::oracle::interface::Oracle;
use crate::ptx::names;
use crate::shrink::case::{Buffer, Case, Edit, Fill, Scalar};
use crate::shrink::search::Depth;
use crate::shrink::source::{Node, Tree, declared_name, words};
use crate::support::output::remark;
use crate::toolchain::answer::{Answer, optional, shows};
use crate::toolchain::tools::Tools;
use serde::Serialize;

/// An object is made no larger than this.
const MAX_OBJECT_BYTES: u64 = 16 << 20;
/// The most variants tried from one list. Each may cost two builds.
const MAX_VARIANTS: usize = 12;

/// Whether a GPU would show the access at which the interpreter stops.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub enum Visibility {
    /// The result is right if the access goes unnoticed.
    Hidden,
    /// The result depends on what lies in the memory around the object.
    ByChance,
    /// Only the zeros in a global object hide it, and the reproducer can put other values there.
    WithOtherData,
    Certain,
}

impl Visibility {
    pub fn of(bad: (&Case, &Built), checked: &CheckedRun, reference: &Reference) -> Self {
        let runs = reference.past_invalid_accesses(bad, checked);
        let [(with_zeros, invalid_accesses), _] = &runs;
        if runs.iter().all(|(difference, _)| difference.is_none()) {
            Self::Hidden
        } else if runs
            .iter()
            .all(|(it, invalid_accesses)| it.is_some() || invalid_accesses.has_trapping_load)
        {
            Self::Certain
        } else if with_zeros.is_none() && !invalid_accesses.overruns.is_empty() {
            Self::WithOtherData
        } else {
            Self::ByChance
        }
    }
}

impl WrongAnswer {
    /// Whether the optimised PTX traps in the interpreter.
    pub(super) fn traps_in_ptx(&self) -> bool {
        self.stage == Stage::Ptx && matches!(self.symptom_in_ptx, Difference::Traps { .. })
    }

    pub(super) fn visibility_of(&self, case: &Case, seen: &Observation) -> Visibility {
        match seen.checked.as_ref().filter(|_| self.traps_in_ptx()) {
            Some(checked) => Visibility::of((case, &seen.bad), checked, &seen.reference),
            None => Visibility::Certain,
        }
    }

    /// The same oracle for the symptom that `case` has.
    pub(super) fn for_symptom_of(&self, tools: &Tools, case: &Case) -> Answer<Self> {
        let Observation { checked, reference, bad, difference } =
            self.comparison.observe(tools, case)?;
        let in_ptx =
            |checked| self.comparison.difference_in_ptx(tools, (case, &bad), checked, &reference);
        let in_ptx = checked.as_ref().map(in_ptx).transpose()?.flatten().flatten();
        let symptom_in_ptx = in_ptx.unwrap_or_else(|| difference.clone());
        Ok(Self { symptom: difference, symptom_in_ptx, ..self.clone() })
    }

    /// The first of `variants` that this oracle accepts, and whose fault any card would show.
    pub(super) fn first_visible(
        &self,
        tools: &Tools,
        variants: impl Iterator<Item = Case>,
    ) -> Answer<Option<Case>> {
        for variant in variants {
            let Some(oracle) = optional(self.for_symptom_of(tools, &variant))? else { continue };
            let oracle = Self { visibility: Visibility::Certain, ..oracle };
            let is_alike = oracle.traps_in_ptx() || matches!(oracle.symptom, Difference::Value(_));
            if is_alike && shows(oracle.test(tools, &variant, Depth::Full))? {
                return Ok(Some(variant));
            }
        }
        Ok(None)
    }

    /// Changes the result so that its out-of-bounds access becomes a wrong value, or else shows on any GPU.
    pub(super) fn make_visible(
        &self,
        tools: &Tools,
        case: Case,
        seen: &Observation,
    ) -> Answer<Case> {
        let Some(variants) = self.traps_in_ptx().then(|| Variants::of(&case, seen)).flatten()
        else {
            return Ok(case);
        };
        let mut better = self.first_visible(tools, variants.enlarged())?;
        if better.is_none() && self.visibility_of(&case, seen) < Visibility::Certain {
            better = self.first_visible(tools, variants.with_other_data())?;
            if better.is_none() {
                remark!(
                    "note: a card may not notice the out-of-bounds access, so run.sh may not show it"
                );
            }
        }
        Ok(better.unwrap_or(case))
    }
}

/// An object that is accessed out of bounds, described as a buffer of a launch file.
struct OverrunObject {
    name: String,
    buffer: Buffer,
    size: u64,
    needed: u64,
}

/// Proposes cases that differ from one only in their data and in the sizes of their objects.
pub struct Variants<'a> {
    case: &'a Case,
    objects: Vec<OverrunObject>,
}

impl<'a> Variants<'a> {
    /// `None` if the bad build's PTX makes no out-of-bounds access that a GPU could miss.
    pub fn of(case: &'a Case, seen: &Observation) -> Option<Self> {
        let [(_, invalid_accesses), _] =
            seen.reference.past_invalid_accesses((case, &seen.bad), seen.checked.as_ref()?);
        let object = |(&index, overrun): (&usize, &Overrun)| {
            let given = case.setup.buffers.get_index(index);
            let given = given.map(|(name, buffer)| (name.clone(), buffer.clone()));
            let (name, buffer) = given.or_else(|| as_variable(overrun))?;
            let is_memory = buffer.texture().is_none();
            is_memory.then_some(OverrunObject {
                name,
                buffer,
                size: overrun.size,
                needed: overrun.needed,
            })
        };
        (!invalid_accesses.is_empty()).then(|| Self {
            case,
            objects: invalid_accesses.overruns.iter().filter_map(object).collect(),
        })
    }

    /// Variants with other values in place of zeros, since an out-of-bounds load mostly reads zeros too.
    pub fn with_other_data(&self) -> impl Iterator<Item = Case> {
        let overrun = self.objects.iter().map(|it| (&it.name, &it.buffer));
        // A table in shared or local memory has its values from some buffer.
        let zeros = self.case.setup.buffers.iter().filter(|(_, it)| it.fill == Fill::Zeros);
        let refilled = |(name, buffer): (&String, &Buffer)| {
            let writable = self.drop_const(name, buffer);
            let with = |fill| self.case.edited(writable.iter().chain([&fill]));
            Vec::from_iter(refills(name, buffer).map(with))
        };
        overrun.chain(zeros).flat_map(refilled).take(MAX_VARIANTS)
    }

    /// The compiler folds a constant's initialiser into the code, so a launch file must not set one.
    fn drop_const(&self, name: &str, buffer: &Buffer) -> Vec<Edit> {
        let tree = self.case.source.parse();
        let declarator = declarator_of(&tree, name).filter(|_| buffer.is_variable);
        let head = declarator.and_then(|it| Some(it.parent()?.span().start..it.span().start));
        let qualifiers =
            head.into_iter().flatten().filter(|&at| matches!(tree.word(at), "const" | "constexpr"));
        qualifiers.map(|at| Edit::Splice(at..at + 1, Vec::new())).collect()
    }

    /// Variants in which the overrun objects are large enough for every access.
    pub fn enlarged(&self) -> impl Iterator<Item = Case> {
        self.objects.iter().filter_map(|it| self.enlarge(it)).flatten().take(MAX_VARIANTS)
    }

    fn enlarge(&self, object: &OverrunObject) -> Option<Vec<Case>> {
        let OverrunObject { name, buffer, .. } = object;
        let size =
            object.needed.checked_next_power_of_two().filter(|&size| size <= MAX_OBJECT_BYTES)?;
        let mut edits = self.drop_const(name, buffer);
        if buffer.is_variable {
            edits.push(self.larger_bound(object, size)?);
        }
        let larger = Buffer { len: size as usize / buffer.element.size(), ..buffer.clone() };
        let mut fills = Vec::from_iter(refills(name, &larger));
        match larger.fill {
            // The reproducer would have to list every element.
            Fill::Data(_) | Fill::Random { .. } => {}
            Fill::Initialiser if !self.case.setup.buffers.contains_key(name) => {
                fills.insert(0, Edit::Buffer(name.clone(), None));
            }
            _ => fills.insert(0, Edit::Buffer(name.clone(), Some(larger))),
        }
        Some(fills.iter().map(|fill| self.case.edited(edits.iter().chain([fill]))).collect())
    }

    /// Changes the declaration of an array so that it has at least `size` bytes.
    fn larger_bound(&self, object: &OverrunObject, size: u64) -> Option<Edit> {
        let tree = self.case.source.parse();
        let declarator = declarator_of(&tree, &object.name)?;
        let parts = std::iter::successors(Some(declarator), |it| it.field("declarator"));
        let array = parts.filter(|it| it.kind() == "array_declarator").last()?;
        let bound = array.field("declarator")?.span().end + 1..array.span().end - 1;
        let rows = match tree.tokens.get(bound.clone())? {
            [number] => number.text.parse::<u64>().ok(),
            _ => None,
        };
        // Where the bound is no plain number, a row is taken to be one byte.
        let rows = rows.map_or(size, |rows| size.saturating_mul(rows).div_ceil(object.size.max(1)));
        Some(Edit::Splice(bound, words(&rows.to_string())))
    }
}

/// A variable that the launch file does not set.
fn as_variable(overrun: &Overrun) -> Option<(String, Buffer)> {
    let element = if overrun.size.is_multiple_of(4) { Scalar::I32 } else { Scalar::U8 };
    let buffer = Buffer::new(element, overrun.size as usize / element.size(), Fill::Initialiser);
    Some((names::in_source(&overrun.symbol)?, Buffer { is_variable: true, ..buffer }))
}

/// The declarator of the variable `name`, outside any function.
fn declarator_of<'a>(tree: &'a Tree, name: &str) -> Option<Node<'a>> {
    let name = name.rsplit("::").next()?;
    let globals = tree.of_kind("declaration").filter(|it| it.parent_kind() != "compound_statement");
    let mut declarators = globals.flat_map(|it| it.fields("declarator"));
    declarators.find(|&it| declared_name(it).is_some_and(|it| it.first_word() == name))
}

fn refills(name: &str, buffer: &Buffer) -> impl Iterator<Item = Edit> {
    // Bytes that count up one by one repeat after 256, which is what a lost mask adds to an index.
    let counting = [1, 3].map(|repeat| Fill::Iota { repeat });
    let junk = buffer.element.elements(&[Reference::GARBAGE_BYTE; 8]).take(1).collect();
    counting.into_iter().chain([Fill::Cycle(junk)]).map(|fill| {
        Edit::Buffer(name.into(), Some(Buffer { fill, unwritten: Vec::new(), ..buffer.clone() }))
    })
}
