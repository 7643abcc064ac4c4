//! Reproduces a compiler crash or hang, and asks a second compiler whether the source is valid.

use super::signature::{Failure, Signature};
use crate::ptx::Arch;
use crate::shrink::case::{Case, CompilerProgram, Edit};
use crate::support::exit::NoAnswer;
use crate::support::{cache, files, process};
use crate::toolchain::toolkit::{Toolkit, flags};
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use regex::Regex;
use serde::Serialize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const COMPILE_TIMEOUT: Duration = Duration::from_secs(600);
/// A small stand-in for `cuda_runtime.h`. A "lean" compile uses it, which is much faster.
const LEAN_HEADER: &str = include_str!("../../../kernels/shims/lean.h");
/// The flags for a lean compile. They skip the host compiler too, since that needs the real header.
const LEAN_FLAGS: [&str; 3] = ["-cuda", "-D__CUDA_RUNTIME_H__", "-include=lean.h"];

/// Another compiler. If it accepts the source, the source is taken to be valid.
#[derive(Clone, Serialize)]
pub enum SecondCompiler {
    HostCompiler,
    Toolkit(Toolkit),
}

/// A failure of the compiler, and how to reproduce it.
#[derive(Clone, Serialize)]
pub struct Crash {
    pub toolkit: Toolkit,
    pub arch: Option<Arch>,
    pub signature: Signature,
    /// The pattern of `--match`, which is used instead of the signature.
    pub pattern: Option<String>,
    pub hang_after: Option<Duration>,
    pub second_compiler: Option<SecondCompiler>,
}

impl Crash {
    pub fn with(&self, toolkit: Toolkit, arch: Option<Arch>) -> Self {
        Self { toolkit, arch, ..self.clone() }
    }

    pub fn program(case: &Case) -> &'static str {
        case.language.compiler().name()
    }

    /// The compiler's arguments, except the file name.
    pub fn arguments(&self, case: &Case) -> Result<Vec<String>> {
        let own = case.language.flags(&case.flags);
        Ok(match (case.language.compiler(), self.arch) {
            (CompilerProgram::Ptxas, Some(arch)) => {
                [self.toolkit.ptxas_options(arch, &own)?, vec![format!("-arch={arch}")]].concat()
            }
            (CompilerProgram::Nvcc, _) | (_, None) => {
                own.into_iter().chain(self.arch.map(Arch::flag)).collect()
            }
        })
    }

    pub fn compile(&self, tools: &Tools, case: &Case, is_lean: bool) -> Result<Failure> {
        let (text, arguments) = (case.text(), self.arguments(case)?);
        let run = || {
            tools.counters.compiles.fetch_add(1, Relaxed);
            let (folder, name) = (files::scratch()?, crate::shrink::source::label(&case.name));
            std::fs::write(folder.path().join(&name), &text)?;
            let mut command = match case.language.compiler() {
                CompilerProgram::Ptxas => {
                    process::tool_in(folder.path(), self.toolkit.ptxas_path())
                }
                CompilerProgram::Nvcc => {
                    std::fs::write(folder.path().join("lean.h"), LEAN_HEADER)?;
                    let mut nvcc = self.toolkit.nvcc(folder.path());
                    nvcc.args(if is_lean { &LEAN_FLAGS[..] } else { &["-c"] })
                        .args(["-v", "-x", "cu"]);
                    nvcc
                }
            };
            command.args(&arguments).arg(format!("./{name}"));
            let run = process::run(&mut command, self.hang_after.unwrap_or(COMPILE_TIMEOUT))?;
            let failure = Failure::read(&run, Self::program(case));
            let is_killed =
                failure.signature.as_ref().is_some_and(|signature| signature.signal == Some(9));
            if self.hang_after.is_none() && (run.status.is_none() || is_killed) {
                bail!(NoAnswer(
                    "nvcc was killed or did not finish; for a hang, use --oracle compiler-hang"
                        .into()
                ));
            }
            Ok(failure)
        };
        match self.hang_after {
            Some(_) => run(),
            None => tools.cache.get_or(
                cache::key(&("crash", &self.toolkit, &case.name, &text, &arguments, is_lean)),
                run,
            ),
        }
    }

    pub fn is_same(&self, failure: &Failure) -> bool {
        let Some(signature) = &failure.signature else { return false };
        match self.pattern.as_deref().and_then(|pattern| Regex::new(pattern).ok()) {
            Some(pattern) => {
                pattern.is_match(&failure.log) && signature.hangs == self.signature.hangs
            }
            None => *signature == self.signature,
        }
    }

    pub fn accepts(
        &self,
        tools: &Tools,
        compiler: &SecondCompiler,
        case: &Case,
        is_lean: bool,
    ) -> Result<bool> {
        let toolkit = match compiler {
            SecondCompiler::Toolkit(toolkit) => toolkit.clone(),
            SecondCompiler::HostCompiler => return self.host_accepts(tools, case, is_lean),
        };
        Ok(Self { toolkit, ..self.clone() }.compile(tools, case, is_lean)?.signature.is_none())
    }

    /// Checks the source with the host compiler, which ignores CUDA's keywords. Each launch becomes a
    /// plain call.
    fn host_accepts(&self, tools: &Tools, case: &Case, is_lean: bool) -> Result<bool> {
        let tree = case.source.parse();
        let launches: Vec<_> = tree
            .of_kind("kernel_call_syntax")
            .map(|node| Edit::Splice(node.span(), Vec::new()))
            .collect();
        let text = case.edited(&launches).text();
        let host_flags = flags::for_host(&case.flags);
        tools.cache.get_or(
            cache::key(&("host syntax", &self.toolkit, &text, &case.flags, is_lean)),
            || {
                let folder = files::scratch()?;
                std::fs::write(folder.path().join("unit.cpp"), &text)?;
                std::fs::write(folder.path().join("lean.h"), LEAN_HEADER)?;
                let mut compiler =
                    process::tool_in(folder.path(), flags::host_compiler(&case.flags));
                compiler.args(&host_flags).args([
                    "-fsyntax-only",
                    "-Werror=return-type",
                    "-pedantic-errors",
                ]);
                for include in self.toolkit.include_folders() {
                    compiler.arg("-isystem").arg(include);
                }
                compiler.args(["-include", if is_lean { "lean.h" } else { "cuda_runtime.h" }]);
                compiler.args(["-include", "device_launch_parameters.h", "unit.cpp"]);
                Ok(process::run(&mut compiler, COMPILE_TIMEOUT)?.succeeded())
            },
        )
    }
}
