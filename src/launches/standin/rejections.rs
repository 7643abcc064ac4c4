//! Launches, copies, fills and frees that CUDA would reject, and whether the program notices.

use crate::findings::{Finding, Kind, Site};
use crate::launches::callers::{Caller, HostLines};
use crate::shrink::source::{Source, Token, closing};
use crate::support::files;
use indexmap::IndexMap;
use std::path::Path;

/// The limit on findings. Each one costs a search of the source's tokens.
const MAX_REPORTED: usize = 50;

#[derive(Clone, Copy, PartialEq, serde::Deserialize, strum::VariantNames)]
pub enum CallKind {
    Launch,
    Copy,
    Fill,
    Free,
}

impl CallKind {
    fn noun(self) -> &'static str {
        match self {
            Self::Launch => "a launch",
            Self::Copy => "a copy",
            Self::Fill => "a fill",
            Self::Free => "a free",
        }
    }

    /// The prefixes of the functions that make this kind of call.
    fn prefixes(self) -> &'static [&'static str] {
        match self {
            Self::Launch => &["cudaLaunch", "cuLaunch"],
            Self::Copy => &["cudaMemcpy", "cuMemcpy"],
            Self::Fill => &["cudaMemset", "cuMemset"],
            Self::Free => &["cudaFree", "cudaHostUnregister", "cudaDestroy", "cuMemFree"],
        }
    }
}

pub struct Rejection {
    pub call_kind: CallKind,
    /// The rest of a phrase that begins with the call's `noun`, such as "to a null pointer".
    pub why: String,
    /// The PTX name of the kernel, for a launch.
    pub kernel: Option<String>,
    /// The call is a launch that exceeds a limit of the target architecture.
    pub exceeds_a_limit: bool,
    /// The program has read the error afterwards, as with `cudaGetLastError`.
    pub is_error_read: bool,
}

impl Rejection {
    pub fn new(call_kind: CallKind, why: String) -> Self {
        Self { call_kind, why, kernel: None, exceeds_a_limit: false, is_error_read: false }
    }
}

/// The latest rejection for each call stack of each process.
#[derive(Default)]
pub struct Rejections(IndexMap<(i32, crate::support::cache::Key), (Caller, Rejection)>);

impl Rejections {
    /// Returns the index by which the stand-in reports that the program has read the error.
    pub(super) fn add(&mut self, caller: &Caller, rejection: Rejection) -> u64 {
        let key = (caller.process.id, caller.stack());
        self.0.insert_full(key, (caller.clone(), rejection)).0 as u64
    }

    pub(super) fn mark_error_read(&mut self, index: u64) {
        if let Some((_, (_, rejection))) = self.0.get_index_mut(index as usize) {
            rejection.is_error_read = true;
        }
    }

    pub(super) fn append(&mut self, other: Self) {
        self.0.extend(other.0);
    }

    /// Returns one finding for each rejection, errors first. `program` is the preprocessed host code,
    /// if there is one source. If the command `has_failed`, a launch that exceeds a limit counts as
    /// unhandled, even if the program read the error.
    pub fn findings(
        &self,
        lines: &HostLines,
        program: Option<&Source>,
        has_failed: bool,
    ) -> Vec<(Finding, Caller)> {
        let mut all = Vec::from_iter(self.0.values());
        all.sort_by_key(|(_, rejection)| rejection.is_error_read);
        let mut findings: Vec<(Finding, Caller)> = Vec::new();
        for (caller, rejection) in all.into_iter().take(MAX_REPORTED) {
            let Rejection { call_kind, why, kernel, exceeds_a_limit, is_error_read } = rejection;
            let site = lines.site(caller, kernel.as_deref());
            // `<<<...>>>` has no result. Any other call is accused only if its source is at hand.
            let may_have_a_result = *call_kind != CallKind::Launch || caller.is_driver_api();
            let is_noticed = *is_error_read
                || match (&site, program) {
                    (Some(site), Some(source)) => {
                        uses_the_status(source, site, *call_kind) == Some(true)
                    }
                    (None, Some(_)) => false,
                    (site, None) => {
                        let in_file = site
                            .as_ref()
                            .and_then(|it| uses_the_status(&cpp_file(it)?, it, *call_kind));
                        in_file.unwrap_or(may_have_a_result)
                    }
                };
            let call = format!("{} {why}", call_kind.noun());
            let (kind, detail) = if *exceeds_a_limit && (has_failed || !is_noticed) {
                (Kind::LaunchLimit, call)
            } else if is_noticed {
                (
                    Kind::HandledError,
                    format!("{call}; CUDA rejects it, and the program asks for the error"),
                )
            } else {
                (
                    Kind::InvalidCall,
                    format!("{call}; CUDA rejects it, and the program does not notice"),
                )
            };
            let finding = Finding { kind, detail, sites: Vec::from_iter(site), restrict_id: None };
            if !findings.iter().any(|(known, _)| *known == finding && !finding.sites.is_empty()) {
                findings.push((finding, caller.clone()));
            }
        }
        findings.sort_by_key(|(finding, _)| !finding.kind.is_error());
        findings
    }
}

/// The tokens of a site's file, unless it is Rust, whose compiler objects to an unused result.
fn cpp_file(site: &Site) -> Option<Source> {
    let path =
        Some(Path::new(&site.file)).filter(|path| path.extension().is_none_or(|it| it != "rs"))?;
    Some(Source::new(&files::read_text(path).ok()?, &site.file))
}

/// Whether the source reads the return value of the call at `site`, which a run cannot observe.
/// `None` if the line has no such call.
fn uses_the_status(source: &Source, site: &Site, call_kind: CallKind) -> Option<bool> {
    let is_the_call = |token: &Token| {
        call_kind.prefixes().iter().any(|it| token.text.starts_with(it)) && token.is_at(site)
    };
    let tokens = &source.tokens;
    let calls = (0..tokens.len()).filter(|&at| is_the_call(&tokens[at]));
    let reads = Vec::from_iter(calls.filter_map(|name| is_result_read(tokens, name)));
    (!reads.is_empty()).then(|| !reads.contains(&false))
}

/// Whether the result of calling the function at token `name` is read, or `None` if that token is
/// no call. This looks at tokens only, because host code often fails to parse.
fn is_result_read(tokens: &[Token], name: usize) -> Option<bool> {
    let word = |at: usize| tokens.get(at).map_or("", |token| &token.text[..]);
    if word(name + 1) != "(" {
        return None;
    }
    let after = closing(tokens, name + 1)? + 1;
    let before = name.checked_sub(if word(name.checked_sub(1)?) == "::" { 2 } else { 1 })?;
    Some(match word(before) {
        _ if word(after) != ";" => true,
        ";" | "{" | "}" | ")" | "else" | "do" | ":" | "," => false,
        // A variable that is read anywhere counts: in a loop, the read may stand above the call.
        "=" => {
            let variable = word(before.checked_sub(1)?);
            let is_a_read = |at: usize| {
                let is_declared = matches!(word(at - 1), "cudaError_t" | "cudaError" | "int");
                word(at) == variable && word(at + 1) != "=" && !is_declared
            };
            (1..tokens.len()).any(is_a_read)
        }
        _ => true,
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_status_counts_only_if_something_reads_it() {
        for (code, is_used) in [
            ("cudaFree(p);", false),
            ("(void)cudaFree(p);", false),
            ("check(cudaMalloc(&p, 1)); cudaFree(p);", false),
            ("auto status = cudaFree(p);", false),
            ("int status; status = cudaFree(p); status = 0;", false),
            ("check(cudaFree(p));", true),
            ("if (cudaFree(p)) return;", true),
            ("int status; if ((status = cudaFree(p))) return;", true),
            ("auto status = cudaFree(p); if (status) return;", true),
            ("int status = 0; while (!status) status = cudaFree(p);", true),
        ] {
            let source = Source::new(&format!("void f(int* p) {{ {code} }}"), "p.cu");
            let site = Site { file: "p.cu".into(), line: 1 };
            assert_eq!(uses_the_status(&source, &site, CallKind::Free), Some(is_used), "{code}");
        }
    }
}
