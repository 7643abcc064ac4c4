//! PTX as the input, from any compiler.

use crate::ptx::{self, Module, Ptx};
use crate::shrink::case::{Case, CompilerProgram, Edit, Language, Layout};
use crate::shrink::passes;
use crate::shrink::search::Candidate;
use crate::shrink::source::{self, Source};
use crate::toolchain::toolkit::{Compiled, Toolkit, Unit, flags};
use crate::toolchain::tools::{Compiler, Tools};
use anyhow::Result;

#[derive(Debug)]
pub struct PtxSource;

impl Language for PtxSource {
    fn extension(&self) -> &'static str {
        "ptx"
    }

    fn compiler(&self) -> CompilerProgram {
        CompilerProgram::Ptxas
    }

    fn as_cpp<'a>(&self, _: &'a Source) -> Option<&'a Source> {
        None
    }

    fn is_affected_by(&self, flag: &str) -> bool {
        !(flag.starts_with("-Xcicc") || flag == "-G")
    }

    fn read(&self, text: &str, label: &str) -> Source {
        source::ptx::read(text, label)
    }

    fn write(&self, source: &Source, layout: Layout) -> String {
        match layout {
            Layout::Verbatim => source::ptx::verbatim(source),
            _ => source::ptx::lay_out(source, layout == Layout::Located),
        }
    }

    fn flags(&self, given: &[String]) -> Vec<String> {
        flags::with_ptxas_options(given)
    }

    fn unoptimising_flag(&self) -> &'static str {
        flags::PTXAS_UNOPTIMISED
    }

    fn renamed(&self, case: &Case, is_anonymous: bool) -> Vec<Case> {
        vec![passes::ptx::renamed(case, is_anonymous)]
    }

    fn parses(&self, source: &Source) -> bool {
        passes::ptx::defines_every_used_register(source)
    }

    fn candidates(&self, case: &Case) -> Vec<Candidate<Edit>> {
        passes::ptx::candidates(case)
    }

    /// The text is PTX already. A build with nvcc, unlike the fast one, also checks that ptxas
    /// accepts it.
    fn build(
        &self,
        tools: &Tools,
        (toolkit, compiler): (&Toolkit, Compiler),
        _: &Case,
        unit: &Unit,
    ) -> Result<Compiled<Ptx>> {
        let ptx = Ptx::new(unit.text.clone());
        if compiler == Compiler::Nvcc
            && let Err(log) = tools.assemble_for(toolkit, &ptx, unit.arch, &unit.flags)?
        {
            let version = Module::parse(&ptx.text).version;
            let needed = version.and_then(ptx::release_for).filter(|it| *it > toolkit.release());
            let advice = needed.zip(version).map(|((major, minor), version)| {
                format!("\nPTX {version} needs CUDA {major}.{minor} or later; see `reduce toolkit list --available`")
            });
            return Ok(Err(log.replace("unit.ptx", &unit.name) + &advice.unwrap_or_default()));
        }
        Ok(ptx.with_symbols(&unit.symbols))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::shrink::case::launch_file;
    use crate::shrink::search::Subject;

    #[test]
    fn no_text_makes_a_pass_panic() {
        let launch = include_str!("../../../corpus/reports/shift_pair_minus.launch.toml");
        let setup = launch_file::parse(launch, std::path::Path::new("")).unwrap();
        let samples = [
            (include_str!("../../../corpus/reports/shift_pair_minus.ptx"), 200),
            (include_str!("../../emulator/interpreter/everything.ptx"), 40),
        ];
        for (sample, count) in samples {
            crate::support::mutants::assert_no_panic_on_mutants(sample, count, |text| {
                drop(source::ptx::require_readable(text));
                let case =
                    Case { setup: setup.clone(), ..Case::new(&PtxSource, "k.ptx", text, vec![]) };
                drop(source::ptx::with_source_lines(&case.source, &Module::parse(text), |path| {
                    path.into()
                }));
                for candidate in case.candidates().iter().step_by(7) {
                    drop(case.edited(&candidate.edits).text());
                }
                drop(PtxSource.renamed(&case, true));
            });
        }
    }
}
