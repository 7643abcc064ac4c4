//! Loads CUDA C++ input, and produces its source variants.

use super::{Input, Loader, PreprocessOptions, cuda_draft, inline_includes, preprocess};
use crate::shrink::case::Case;
use crate::shrink::source;
use crate::support::progress::phase;
use crate::toolchain::toolkit::flags;
use anyhow::Result;

pub(super) const LOADER: Loader = Loader {
    expected_content: "the CUDA source",
    require_readable: source::require_readable,
    declared_target: |_| None,
    count_tokens: |input| input.origins.tokens(),
    variants,
    draft: cuda_draft::draft,
};

/// A preprocessed source with at least this many tokens gets no second copy with its macros
/// unexpanded. That variant is rarely needed, and would double the memory.
const MAX_TOKENS_FOR_SECOND_COPY: usize = 200_000;

/// Returns the source preprocessed, then with only its includes inlined, and last as it is.
fn variants(input: &mut Input, options: &PreprocessOptions) -> Result<Vec<Case>> {
    phase("reading the headers");
    let toolkit = options.toolkit.as_ref();
    let standalone_flags = flags::without_user_headers(&input.flags);
    let mut variants = Vec::new();
    if let Some(toolkit) = toolkit
        && options.may_expand
        && (input.text.contains('#') || !input.flags.is_empty())
        && let Some(text) = preprocess::run(input, toolkit, options.arch, &options.flags)?
    {
        variants.push(input.case(&text, standalone_flags.clone()));
    }
    if variants.first().is_none_or(|first| first.source.tokens.len() < MAX_TOKENS_FOR_SECOND_COPY)
        && let Some(text) = inline_includes::run(input, toolkit)
    {
        variants.push(input.case(&text, standalone_flags));
    }
    variants.push(input.unprocessed()?);
    if options.is_for_a_script {
        variants.push(Case { is_verbatim: true, ..input.unprocessed()? });
        variants.iter_mut().for_each(|variant| variant.flags.clear());
    }
    Ok(variants)
}
