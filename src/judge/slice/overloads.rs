//! Disambiguates a launched kernel from its overloads.
//!
//! C++ cannot select an overload by its number of parameters when taking its address. So each
//! possible overload is copied under a new name, and the compiler shows which copies fit the
//! launch.

use super::Slicer;
use crate::shrink::case::{Case, Edit, Launch};
use crate::shrink::source::{Class, Decl, Outline, Token, spell, words};
use crate::toolchain::answer::{Answer, Obstacle, cannot_tell};
use anyhow::Result;

/// The tokens of the launch's kernel without any `static_cast`, and the index of its unqualified
/// name.
fn spelling(launch: &Launch) -> Option<(Vec<Token>, usize)> {
    let mut tokens = words(&launch.kernel);
    if tokens.first()?.text == "static_cast" {
        let outline = Outline { tokens: &tokens, decls: Vec::new() };
        let open = outline.after(1, tokens.len());
        tokens = tokens.get(open + 1..tokens.len() - 1)?.to_vec();
    }
    let end = tokens.iter().position(|token| token.text == "<").unwrap_or(tokens.len());
    let name = tokens[..end].iter().rposition(|token| token.class == Class::Name)?;
    Some((tokens, name))
}

fn definitions<'a>(outline: &'a Outline, name: &'a str) -> impl Iterator<Item = &'a Decl> {
    let is_overload = move |decl: &&Decl| {
        outline.is_kernel(decl)
            && decl.body.is_some()
            && outline.name_of(decl) == name
            && decl.name.is_some_and(|at| outline.word(at + 1) == "(")
    };
    outline.decls.iter().filter(is_overload)
}

impl Slicer<'_> {
    /// Returns the case with each launch naming exactly one kernel.
    pub fn with_distinct_kernels(&self, mut case: Case) -> Answer<Case> {
        for index in 0..case.setup.launches.len() {
            case = self.with_distinct_kernel(&case, index)?.unwrap_or(case);
        }
        Ok(case)
    }

    fn with_distinct_kernel(&self, case: &Case, index: usize) -> Answer<Option<Case>> {
        let (outline, launch) = (Outline::new(&case.source.tokens), &case.setup.launches[index]);
        let Some((mut kernel, at)) = spelling(launch) else { return Ok(None) };
        let name = kernel[at].text.clone();
        let mut overloads: Vec<_> = definitions(&outline, &name).collect();
        if overloads.len() < 2 || launch.kernel.starts_with("static_cast") {
            return Ok(None);
        }
        overloads.retain(|decl| {
            let parameters = outline.entries(decl.parameters.clone().unwrap_or_default());
            let is_void = matches!(&parameters[..], [only] if only.len() == 1 && outline.word(only.start) == "void");
            parameters.len() - usize::from(is_void) == launch.args.len()
                || parameters.into_iter().flatten().any(|at| outline.word(at) == "...")
        });
        let fresh = (2..).map(|number| format!("{name}_{number}"));
        let mut fresh = fresh.filter(|fresh| case.source.tokens.iter().all(|it| it.text != *fresh));
        kernel.splice(at..=at, words(&fresh.next().unwrap_or_default()));
        let copied = |decl: &&Decl| {
            let mut copy = outline.tokens[decl.span.clone()].to_vec();
            copy[decl.name.unwrap_or(decl.head) - decl.span.start] = kernel[at].clone();
            let launch = Launch { kernel: spell(&kernel), ..launch.clone() };
            case.edited(&[
                Edit::Splice(decl.span.end..decl.span.end, copy),
                Edit::Launch(index, Some(launch)),
            ])
        };
        let mut fitting: Vec<_> = overloads.iter().map(copied).collect();
        if fitting.len() > 1 {
            let alone = |case: &Case| {
                let others = (0..case.setup.launches.len()).filter(|&other| other != index);
                case.edited(&others.map(|other| Edit::Launch(other, None)).collect::<Vec<_>>())
            };
            let compiles = |case: &Case| -> Result<bool> {
                Ok(self.listing(&alone(case))?.is_some_and(|it| it.errors.is_empty()))
            };
            // Namespaces or template arguments may already tell them apart.
            if compiles(case)? {
                return Ok(None);
            }
            let fits: Vec<bool> = fitting.iter().map(compiles).collect::<Result<_>>()?;
            fitting =
                fitting.into_iter().zip(fits).filter_map(|(it, fits)| fits.then_some(it)).collect();
        }
        match fitting.len() {
            1 => Ok(fitting.pop()),
            0 => Ok(None),
            count => cannot_tell(Obstacle::Unusable(format!(
                "{count} kernels named `{name}` take {} arguments. Say which is meant by the types of its \
                 parameters: kernel = \"static_cast<void (*)(TYPES)>({})\"",
                launch.args.len(),
                launch.kernel
            ))),
        }
    }
}

/// Once slicing has deleted the other overloads, removes a kernel's cast or restores its original
/// name.
pub fn with_plain_kernels(mut slice: Case, as_given: &[Launch]) -> Case {
    for (index, given) in as_given.iter().enumerate() {
        let launch = &slice.setup.launches[index];
        let (Some((mut kernel, at)), Some((first, first_at))) = (spelling(launch), spelling(given))
        else {
            continue;
        };
        let (outline, name, wanted) =
            (Outline::new(&slice.source.tokens), kernel[at].clone(), &first[first_at]);
        let [only] = definitions(&outline, &name.text).collect::<Vec<_>>()[..] else { continue };
        let mut edits = Vec::new();
        if name.text != wanted.text && definitions(&outline, &wanted.text).next().is_none() {
            let name = only.name.unwrap_or(only.head);
            edits.push(Edit::Splice(name..name + 1, words(&wanted.text)));
            kernel[at] = wanted.clone();
        } else if !launch.kernel.starts_with("static_cast") {
            continue;
        }
        edits.push(Edit::Launch(index, Some(Launch { kernel: spell(&kernel), ..launch.clone() })));
        slice = slice.edited(&edits);
    }
    slice
}
