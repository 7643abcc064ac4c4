//! `compiler-crash` and `compiler-hang`: the same stage of nvcc fails in the same way.

use super::signature::{Failure, Signature};
use super::{Oracle, Question, Started};
use crate::cache::{self, Key};
use crate::case::{Case, Edit};
use crate::exit::Stop;
use crate::lab::{Lab, NoAnswer};
use crate::search::Depth;
use crate::toolkit::{self, Arch, Toolkit, flags};
use crate::{files, process};
use anyhow::{Result, bail};
use regex::Regex;
use serde::Serialize;
use std::collections::BTreeSet;
use std::sync::atomic::Ordering::Relaxed;
use std::time::Duration;

const CRASH_LIMIT: Duration = Duration::from_secs(600);
const LEAN_HEADER: &str = include_str!("../../kernels/shims/lean.h");
/// The host compiler is left out too: it needs the real header.
const LEAN: [&str; 3] = ["-cuda", "-D__CUDA_RUNTIME_H__", "-include=lean.h"];

/// Another compiler, whose word is taken that the source is valid.
#[derive(Clone, Serialize)]
pub enum Witness {
    HostCompiler,
    Toolkit(Toolkit),
}

#[derive(Clone, Serialize)]
pub struct Crash {
    pub toolkit: Toolkit,
    pub arch: Option<Arch>,
    pub signature: Signature,
    /// `--match`, which stands in for the signature.
    pub pattern: Option<String>,
    pub hang_after: Option<Duration>,
    pub witness: Option<Witness>,
    errors: BTreeSet<String>,
    is_lean: bool,
}

impl Crash {
    pub fn start(
        lab: &Lab,
        (toolkit, arch): (Toolkit, Option<Arch>),
        pattern: Option<&Regex>,
        hang_after: Option<Duration>,
        case: Case,
    ) -> Result<Started> {
        let signature =
            Signature { stage: String::new(), hangs: false, signal: None, message: None };
        let pattern = pattern.map(Regex::to_string);
        let mut crash = Self {
            toolkit,
            arch,
            signature,
            pattern,
            hang_after,
            witness: None,
            errors: BTreeSet::new(),
            is_lean: false,
        };
        let first = crash.compile(lab, &case, false)?;
        let version = &crash.toolkit.version;
        let Some(signature) = first.signature.clone() else {
            bail!(Stop::NotShown(format!(
                "CUDA {version} compiles {}. Give the toolkit and the flags of the build that fails.",
                case.name
            )));
        };
        let is_wanted = if hang_after.is_some() {
            signature.hangs
        } else {
            signature.is_crash() || crash.pattern.is_some()
        };
        (crash.signature, crash.errors) = (signature, first.errors.clone());
        if !is_wanted || !crash.is_same(&first) {
            let wanted =
                if hang_after.is_some() { "hang" } else { "crash, or none that --match names" };
            bail!(Stop::NotShown(format!("nvcc fails, but that is no {wanted}:\n{}", first.log)));
        }
        Ok(Started {
            evidence: crash.signature.to_string(),
            oracle: Box::new(crash),
            case,
            notes: Vec::new(),
        })
    }

    pub fn with(&self, toolkit: Toolkit, arch: Option<Arch>) -> Self {
        Self { toolkit, arch, ..self.clone() }
    }

    /// nvcc's arguments but for the file and `-c`.
    pub fn arguments(&self, case: &Case) -> Vec<String> {
        case.flags.iter().cloned().chain(self.arch.map(|arch| format!("-arch={arch}"))).collect()
    }

    pub fn compile(&self, lab: &Lab, case: &Case, is_lean: bool) -> Result<Failure> {
        let (text, arguments) = (case.text(), self.arguments(case));
        let run = || {
            lab.counters.compiles.fetch_add(1, Relaxed);
            let (folder, name) = (files::scratch()?, crate::source::label(&case.name));
            std::fs::write(folder.path().join(&name), &text)?;
            std::fs::write(folder.path().join("lean.h"), LEAN_HEADER)?;
            let mut nvcc = self.toolkit.nvcc(folder.path());
            nvcc.args(&arguments)
                .args(if is_lean { &LEAN[..] } else { &["-c"] })
                .args(["-v", "-x", "cu"])
                .arg(format!("./{name}"));
            let run = process::run(&mut nvcc, self.hang_after.unwrap_or(CRASH_LIMIT))?;
            let failure = Failure::read(&run);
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
            None => lab.cache.get_or(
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

    fn accepts(&self, lab: &Lab, witness: &Witness, case: &Case, is_lean: bool) -> Result<bool> {
        let toolkit = match witness {
            Witness::Toolkit(toolkit) => toolkit.clone(),
            Witness::HostCompiler => return self.host_accepts(lab, case, is_lean),
        };
        Ok(Self { toolkit, ..self.clone() }.compile(lab, case, is_lean)?.signature.is_none())
    }

    /// To a host compiler CUDA's keywords mean nothing, and a launch is a call.
    fn host_accepts(&self, lab: &Lab, case: &Case, is_lean: bool) -> Result<bool> {
        let tree = case.source.parse();
        let launches: Vec<_> = tree
            .of_kind("kernel_call_syntax")
            .map(|node| Edit::Splice(node.span(), Vec::new()))
            .collect();
        let text = case.edited(&launches).text();
        let passed = flags::for_host(&case.flags);
        lab.cache.get_or(
            cache::key(&("host syntax", &self.toolkit, &text, &passed, is_lean)),
            || {
                let folder = files::scratch()?;
                std::fs::write(folder.path().join("unit.cpp"), &text)?;
                std::fs::write(folder.path().join("lean.h"), LEAN_HEADER)?;
                let mut compiler = std::process::Command::new("c++");
                compiler.current_dir(&folder).args(&passed).args([
                    "-fsyntax-only",
                    "-Werror=return-type",
                    "-pedantic-errors",
                ]);
                for include in self.toolkit.include_folders() {
                    compiler.arg("-isystem").arg(include);
                }
                compiler.args(["-include", if is_lean { "lean.h" } else { "cuda_runtime.h" }]);
                compiler.args(["-include", "device_launch_parameters.h", "unit.cpp"]);
                Ok(process::run(&mut compiler, CRASH_LIMIT)?.succeeded())
            },
        )
    }
}

impl Oracle for Crash {
    fn key(&self) -> Key {
        cache::key(&("crash", self))
    }

    fn test(&self, lab: &Lab, case: &Case, depth: Depth) -> Result<()> {
        let is_lean = self.is_lean && depth == Depth::Screen;
        let is_valid = || {
            self.witness
                .as_ref()
                .map_or(Ok(true), |witness| self.accepts(lab, witness, case, is_lean))
        };
        let crashes = || {
            self.compile(lab, case, is_lean)
                .map(|failure| self.is_same(&failure) && failure.errors.is_subset(&self.errors))
        };
        // The host compiler is the quicker of the two to say no.
        let asks_first = matches!(self.witness, Some(Witness::HostCompiler));
        let shows = (!asks_first || is_valid()?) && crashes()? && (asks_first || is_valid()?);
        if shows {
            Ok(())
        } else {
            bail!(Stop::NotShown("it does not fail in the same way, or is no longer valid".into()))
        }
    }

    fn adopt(&mut self, lab: &Lab, case: &Case) -> Result<()> {
        if self.witness.is_none() {
            let others =
                toolkit::installed().filter(|other| other.version != self.toolkit.version).take(2);
            let host = which::which("c++").is_ok().then_some(Witness::HostCompiler);
            for witness in host.into_iter().chain(others.map(Witness::Toolkit)) {
                if super::answered(self.accepts(lab, &witness, case, false))? == Some(true) {
                    self.witness = Some(witness);
                    break;
                }
            }
        }
        if self.hang_after.is_none() {
            self.errors = self.compile(lab, case, false)?.errors;
            self.is_lean = super::answered(Self { is_lean: true, ..self.clone() }.test(
                lab,
                case,
                Depth::Screen,
            ))?
            .is_some();
        }
        Ok(())
    }

    fn has_one_depth(&self) -> bool {
        !self.is_lean
    }

    fn is_repeatable(&self) -> bool {
        self.hang_after.is_none()
    }

    fn subject(&self) -> Question<'_> {
        Question::Crash(self)
    }
}
