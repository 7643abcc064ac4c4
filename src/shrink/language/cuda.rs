//! CUDA C++, which nvcc or NVRTC turns into PTX.

use crate::ptx::Ptx;
use crate::shrink::case::{Case, CompilerProgram, Edit, Language, Layout};
use crate::shrink::passes;
use crate::shrink::search::Candidate;
use crate::shrink::source::{Source, parses_cleanly};
use crate::toolchain::toolkit::{Compiled, Toolkit, Unit, flags};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

#[derive(Debug)]
pub struct Cuda;

impl Language for Cuda {
    fn extension(&self) -> &'static str {
        "cu"
    }

    fn compiler(&self) -> CompilerProgram {
        CompilerProgram::Nvcc
    }

    fn as_cpp<'a>(&self, source: &'a Source) -> Option<&'a Source> {
        Some(source)
    }

    fn is_affected_by(&self, _: &str) -> bool {
        true
    }

    fn read(&self, text: &str, label: &str) -> Source {
        Source::new(text, label)
    }

    fn write(&self, source: &Source, layout: Layout) -> String {
        match layout {
            Layout::Tidy => source.tidy(),
            Layout::Verbatim => source.verbatim(),
            Layout::Located => source.located(),
        }
    }

    fn flags(&self, given: &[String]) -> Vec<String> {
        given.to_vec()
    }

    fn unoptimising_flag(&self) -> &'static str {
        "-G"
    }

    fn renamed(&self, case: &Case, is_anonymous: bool) -> Vec<Case> {
        let member_options = [true, false].into_iter().filter(|_| is_anonymous);
        member_options.map(|renames_members| passes::anonymize(case, renames_members)).collect()
    }

    fn parses(&self, source: &Source) -> bool {
        parses_cleanly(&source.tokens)
    }

    fn candidates(&self, case: &Case) -> Vec<Candidate<Edit>> {
        passes::candidates(case)
    }

    fn build(
        &self,
        tools: &Tools,
        (toolkit, compiler): (&Toolkit, Compiler),
        case: &Case,
        unit: &Unit,
    ) -> Result<Compiled<Ptx>> {
        // Builds that differ only in the optimisation level of ptxas share their PTX.
        let unit = &Unit { flags: flags::without_level_of_ptxas(&unit.flags), ..unit.clone() };
        match compiler {
            Compiler::Nvcc if case.shares_its_build => tools.compile_shared(toolkit, unit),
            _ => tools.compile(toolkit, compiler, unit),
        }
    }
}

#[cfg(test)]
impl Default for Case {
    fn default() -> Self {
        Self::new(&Cuda, "", "", Vec::new())
    }
}
