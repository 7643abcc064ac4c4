//! Triage of a compiler crash or hang: tries other flags, architectures and toolkits.

use super::tester::{FLAGS, is_for_ptxas, or_not_run};
use super::{Cell, Diagnosis, Request, Row, Table, Verdict, toolkits};
use crate::judge::diagnosis::Log;
use crate::judge::experiment::{Crash, EvidenceGap, OpenDoubts, SecondCompiler};
use crate::shrink::case::{Case, CompilerProgram};
use crate::toolchain::answer::Fix;
use crate::toolchain::toolkit::flags;
use anyhow::{Result, ensure};
use rayon::prelude::*;

pub fn diagnose(request: &Request, crash: &Crash, case: &Case) -> Result<Diagnosis> {
    let (tools, version) = (request.tools, &crash.toolkit.version);
    let failure = crash.compile(tools, case, false)?;
    ensure!(
        crash.is_same(&failure),
        "the reduced source no longer fails as it did; the failure may come and go"
    );
    let signature = failure.signature.as_ref().unwrap_or(&crash.signature);
    let validity = match &crash.second_compiler {
        Some(SecondCompiler::HostCompiler) => {
            "The host C++ compiler accepts the source, with CUDA's keywords defined away.".into()
        }
        Some(SecondCompiler::Toolkit(other)) => {
            format!("CUDA {} compiles the source.", other.version)
        }
        None => "No other compiler at hand accepts the source, so it may not be valid.".to_owned(),
    };
    let is_compiler_bug = signature.is_crash() || signature.hangs;
    let mut diagnosis = Diagnosis {
        verdict: if is_compiler_bug { Verdict::CompilerCrash } else { Verdict::Undetermined },
        doubts: if is_compiler_bug {
            OpenDoubts::default()
        } else {
            OpenDoubts::only(EvidenceGap::OrdinaryError)
        },
        title: format!("CUDA {version}: {}", signature.with_codes_from(&failure.log)),
        reason: format!(
            "{} fails. {validity}{}",
            match case.language.compiler() {
                CompilerProgram::Nvcc => format!("nvcc's {} stage", signature.stage),
                CompilerProgram::Ptxas => "ptxas".into(),
            },
            if is_compiler_bug {
                ""
            } else {
                " The message that --match names is an ordinary error."
            }
        ),
        stage: Some(signature.to_string()),
        logs: vec![(Log::Compiler, failure.log.clone())],
        ..Diagnosis::default()
    };
    // Each experiment on a hang would take the whole timeout.
    if !request.is_thorough || crash.hang_after.is_some() {
        return Ok(diagnosis);
    }
    let test = |crash: &Crash, case: &Case| {
        or_not_run(crash.compile(tools, case, false).map_err(Into::into).map(|failure| {
            match &failure.signature {
                None => Cell::Right,
                Some(other) if other.is_crash() || crash.is_same(&failure) => {
                    Cell::Wrong(other.to_string())
                }
                Some(_) => Cell::NotRun("it is refused with an ordinary error".into()),
            }
        }))
    };
    let row = |what: String, cell| Row { what, cell, note: String::new() };
    let with_flag = |case: &Case, flag: &str| Case {
        flags: flags::overridden(&case.flags, &[flag.to_owned()]),
        ..case.clone()
    };
    let tried = FLAGS[1..]
        .par_iter()
        .filter(|flag| crash.signature.stage == "ptxas" || !is_for_ptxas(flag))
        .filter(|flag| case.language.is_affected_by(flag));
    let flags: Vec<_> = tried
        .map(|flag| Ok(row((*flag).into(), test(crash, &with_flag(case, flag))?)))
        .collect::<Result<_>>()?;
    let for_arch = |arch| {
        Ok(row(format!("{arch}"), test(&crash.with(crash.toolkit.clone(), Some(arch)), case)?))
    };
    let architectures =
        crash.toolkit.architectures()?.into_par_iter().map(for_arch).collect::<Result<_>>()?;
    let (toolkits, range) = toolkits::test_all(request, (&crash.toolkit, crash.arch), |toolkit| {
        test(&crash.with(toolkit.clone(), crash.arch), case)
    })?;
    let fixes_original = |row: &&Row| {
        row.cell == Cell::Right
            && matches!(test(crash, &with_flag(request.original, &row.what)), Ok(Cell::Right))
    };
    diagnosis.workaround = flags.iter().find(fixes_original).map(|Row { what, .. }| Fix {
        action: format!("build with `{what}`"),
        advice: format!(
            "build with {what}  # works around a crash of CUDA {version} (NVIDIA bug: ______)"
        ),
        patch: None,
        may_only_hide: false,
    });
    diagnosis.tables =
        vec![Table::new("Flags", flags), Table::ordered("Architectures", architectures), toolkits];
    Ok(Diagnosis { toolkits: range, ..diagnosis })
}
