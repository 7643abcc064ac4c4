//! `compiler-crash` and `compiler-hang`: the same stage of nvcc fails in the same way.

use super::interface::{CachePolicy, Oracle, Reproduced, Transitions};
use super::spec::{Method, Query, Spec};
use crate::judge::experiment::{Crash, Fault, SecondCompiler, Signature};
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::toolchain::answer::{Answer, does_not_show, fault_is_gone, optional, shows};
use crate::toolchain::toolkit;
use crate::toolchain::tools::Tools;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const CRASH: CompilerFailure = CompilerFailure { hangs: false };
pub const HANG: CompilerFailure = CompilerFailure { hangs: true };

pub struct CompilerFailure {
    hangs: bool,
}

#[derive(Clone, serde::Serialize)]
struct SameCrash {
    crash: Crash,
    /// The ordinary compiler errors that accompany the crash. A candidate may have no others.
    errors: BTreeSet<String>,
    /// Whether the crash also reproduces without `cuda_runtime.h`, which makes the quick test much
    /// faster.
    skips_runtime_header: bool,
}

impl Spec for CompilerFailure {
    fn usage(&self) -> &'static str {
        if self.hangs { "compiler-hang" } else { "compiler-crash" }
    }

    fn method(&self) -> Method {
        Method::Compiles
    }

    fn takes_a_command(&self) -> bool {
        !self.hangs
    }

    fn start(&self, tools: &Tools, query: Query, case: Case) -> Answer<Reproduced> {
        let settings = query.settings;
        let mut crash = Crash {
            toolkit: toolkit::find(settings.toolkit.as_deref())?,
            arch: query.input.targets.last().copied(),
            signature: Signature::default(),
            pattern: settings.pattern.as_ref().map(Regex::to_string),
            hang_after: self.hangs.then_some(settings.hang_after),
            second_compiler: None,
        };
        let mut first = crash.compile(tools, &case, false)?;
        // A build for several architectures fails if any one of them fails.
        for &arch in query.input.targets.iter().rev().skip(1) {
            if first.signature.is_none() {
                crash.arch = Some(arch);
                first = crash.compile(tools, &case, false)?;
            }
        }
        let Some(signature) = first.signature.clone() else {
            return does_not_show(format!(
                "CUDA {} compiles {}. Give the toolkit and the flags of the build that fails.",
                crash.toolkit.version, case.name
            ));
        };
        let is_wanted = if self.hangs {
            signature.hangs
        } else {
            signature.is_crash() || crash.pattern.is_some()
        };
        crash.signature = signature;
        if !is_wanted || !crash.is_same(&first) {
            let wanted = if self.hangs { "hang" } else { "crash, or none that --match names" };
            return does_not_show(format!(
                "{} fails, but that is no {wanted}:\n{}",
                Crash::program(&case),
                first.log
            ));
        }
        let evidence = crash.signature.to_string();
        let oracle =
            Arc::new(SameCrash { crash, errors: first.errors, skips_runtime_header: false });
        Ok(Reproduced { oracle, case, evidence, notes: Vec::new() })
    }
}

impl Oracle for SameCrash {
    fn cache_policy(&self) -> CachePolicy {
        CachePolicy {
            depends_on_depth: self.skips_runtime_header,
            is_repeatable: self.crash.hang_after.is_none(),
            ..CachePolicy::keyed_by(&("crash", self))
        }
    }

    fn test(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer {
        let (crash, skips_header) =
            (&self.crash, self.skips_runtime_header && depth == Depth::Quick);
        let is_valid = || {
            crash.second_compiler.as_ref().map_or(Ok(true), |second_compiler| {
                crash.accepts(tools, second_compiler, case, skips_header)
            })
        };
        // The host compiler rejects a candidate faster than nvcc does, so it runs first.
        let validates_first = matches!(crash.second_compiler, Some(SecondCompiler::HostCompiler));
        let invalid = || does_not_show("it is no longer valid");
        if validates_first && !is_valid()? {
            return invalid();
        }
        let failure = crash.compile(tools, case, skips_header)?;
        if !failure.errors.is_subset(&self.errors) {
            return invalid();
        }
        if !crash.is_same(&failure) {
            return fault_is_gone("it does not fail in the same way");
        }
        if validates_first || is_valid()? { Ok(()) } else { invalid() }
    }

    fn transitions(&self) -> &dyn Transitions {
        self
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Crash(&self.crash)
    }
}

impl Transitions for SameCrash {
    fn after_accepting(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let mut next = self.clone();
        let (crash, is_cpp) = (&mut next.crash, case.as_cpp().is_some());
        if crash.second_compiler.is_none() {
            let others =
                toolkit::installed().filter(|other| other.version != crash.toolkit.version).take(2);
            let has_host = which::which(toolkit::flags::host_compiler(&case.flags)).is_ok();
            let host = (has_host && is_cpp).then_some(SecondCompiler::HostCompiler);
            for second_compiler in
                Vec::from_iter(host.into_iter().chain(others.map(SecondCompiler::Toolkit)))
            {
                let accepts =
                    crash.accepts(tools, &second_compiler, case, false).map_err(Into::into);
                if optional(accepts)? == Some(true) {
                    crash.second_compiler = Some(second_compiler);
                    break;
                }
            }
        }
        if crash.hang_after.is_none() {
            next.errors = crash.compile(tools, case, false)?.errors;
            let quick = Self { skips_runtime_header: true, ..next.clone() };
            next.skips_runtime_header = is_cpp && shows(quick.test(tools, case, Depth::Quick))?;
        }
        Ok(Some(Arc::new(next)))
    }
}
