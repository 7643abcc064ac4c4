//! `compiler-crash` and `compiler-hang`: the same stage of nvcc fails in the same way.

use super::{Entry, Manner, Oracle, Question, Spec, Started};
use crate::judge::experiment::{Crash, Fault, Signature, Voucher};
use crate::shrink::case::Case;
use crate::shrink::search::Depth;
use crate::support::cache::{self, Key};
use crate::toolchain::answer::{Answer, does_not_show, fault_is_gone, optional, shows};
use crate::toolchain::toolkit;
use crate::toolchain::tools::Tools;
use regex::Regex;
use std::collections::BTreeSet;
use std::sync::Arc;

pub const CRASH: Entry = Entry { usage: "compiler-crash", spec: &Failing { hangs: false } };
pub const HANG: Entry = Entry { usage: "compiler-hang", spec: &Failing { hangs: true } };

struct Failing {
    hangs: bool,
}

#[derive(Clone, serde::Serialize)]
struct SameCrash {
    crash: Crash,
    /// The ordinary errors that come with it. A candidate may have no others.
    errors: BTreeSet<String>,
    /// It shows without the runtime's header too, which makes a screening far quicker.
    is_lean: bool,
}

impl Spec for Failing {
    fn manner(&self) -> Manner {
        Manner::Compiles
    }

    fn start(&self, tools: &Tools, question: &Question, case: Case) -> Answer<Started> {
        let options = &question.options;
        let mut crash = Crash {
            toolkit: toolkit::find(options.toolkit.as_deref())?,
            arch: question.about.targets.last().copied(),
            signature: Signature::default(),
            pattern: options.pattern.as_ref().map(Regex::to_string),
            hang_after: self.hangs.then_some(options.hang_after),
            voucher: None,
        };
        let mut first = crash.compile(tools, &case, false)?;
        // A build for several architectures fails if it does for any.
        for &arch in question.about.targets.iter().rev().skip(1) {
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
        let oracle = Arc::new(SameCrash { crash, errors: first.errors, is_lean: false });
        Ok(Started { oracle, case, evidence, notes: Vec::new() })
    }
}

impl SameCrash {
    fn judge(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer {
        let (crash, is_lean) = (&self.crash, self.is_lean && depth == Depth::Quick);
        let is_valid = || {
            crash
                .voucher
                .as_ref()
                .map_or(Ok(true), |voucher| crash.accepts(tools, voucher, case, is_lean))
        };
        // The host compiler is the quicker of the two to say no.
        let asks_first = matches!(crash.voucher, Some(Voucher::HostCompiler));
        let invalid = || does_not_show("it is no longer valid");
        if asks_first && !is_valid()? {
            return invalid();
        }
        let failure = crash.compile(tools, case, is_lean)?;
        if !failure.errors.is_subset(&self.errors) {
            return invalid();
        }
        if !crash.is_same(&failure) {
            return fault_is_gone("it does not fail in the same way");
        }
        if asks_first || is_valid()? { Ok(()) } else { invalid() }
    }
}

impl Oracle for SameCrash {
    fn key(&self) -> Key {
        cache::key(&("crash", self))
    }

    fn test(&self, tools: &Tools, case: &Case, depth: Depth) -> Answer {
        self.judge(tools, case, depth)
    }

    fn adopted(&self, tools: &Tools, case: &Case) -> Answer<Option<Arc<dyn Oracle>>> {
        let mut next = self.clone();
        let crash = &mut next.crash;
        if crash.voucher.is_none() {
            let others =
                toolkit::installed().filter(|other| other.version != crash.toolkit.version).take(2);
            let has_host = which::which(toolkit::flags::host_compiler(&case.flags)).is_ok();
            let host = (has_host && case.language.has_front_end()).then_some(Voucher::HostCompiler);
            for voucher in Vec::from_iter(host.into_iter().chain(others.map(Voucher::Toolkit))) {
                let accepts = crash.accepts(tools, &voucher, case, false).map_err(Into::into);
                if optional(accepts)? == Some(true) {
                    crash.voucher = Some(voucher);
                    break;
                }
            }
        }
        if crash.hang_after.is_none() {
            next.errors = crash.compile(tools, case, false)?.errors;
            let lean = Self { is_lean: true, ..next.clone() };
            next.is_lean =
                case.language.has_front_end() && shows(lean.test(tools, case, Depth::Quick))?;
        }
        Ok(Some(Arc::new(next)))
    }

    fn has_one_depth(&self) -> bool {
        !self.is_lean
    }

    fn is_repeatable(&self) -> bool {
        self.crash.hang_after.is_none()
    }

    fn fault(&self) -> Fault<'_> {
        Fault::Crash(&self.crash)
    }
}
