//! Generates `run.sh`, which shows the fault again, and a short form of its commands for the report.

use super::file_names::reproducer_name;
use super::markup::render;
use super::reproducer::as_assembled;
use crate::judge::experiment::{BUILD_FUNCTION, Build, Comparison, Crash, Fault};
use crate::shrink::case::{Case, CompilerProgram};
use anyhow::Result;
use serde_json::json;

/// How many times the bad build is run if the fault is intermittent.
const FLAKY_RUNS: u32 = 100;

pub struct RunScript {
    pub text: String,
    pub commands: Vec<String>,
}

/// Quotes `words` as the arguments of a shell command. Unlike `shlex`, it leaves `=` and `,`
/// unquoted, which is safe in arguments and easier to read.
fn quoted<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let is_safe = !word.as_ref().is_empty()
            && word.as_ref().chars().all(|c| c.is_ascii_alphanumeric() || "-_=,./+:".contains(c));
        if is_safe {
            word.as_ref().to_owned()
        } else {
            shlex::try_quote(word.as_ref()).map_or(String::new(), Into::into)
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn script(fault: Fault, case: &Case, is_flaky: bool) -> Result<RunScript> {
    match fault {
        Fault::WrongAnswer(comparison) => match case.language.compiler() {
            CompilerProgram::Nvcc => wrong_answer(comparison, case, None, is_flaky),
            CompilerProgram::Ptxas => wrong_ptx(comparison, case, is_flaky),
        },
        Fault::WholeProgram(comparison, arguments) => {
            wrong_answer(comparison, case, Some(arguments), is_flaky)
        }
        Fault::Crash(crash) => compiler_crash(crash, case),
        Fault::Hazard(_) | Fault::Unexplained { .. } => {
            let file = quoted([format!("reduced/{}", case.name)]);
            let arch = if let Fault::Hazard(hazard) = fault {
                Some(hazard.validator.build.arch.flag())
            } else {
                None
            };
            let values = json!({ "file": file, "flags": quoted(case.flags.iter().chain(&arch)), "needs_script": arch.is_none() });
            Ok(RunScript {
                text: render(
                    "run.sh",
                    include_str!("../../kernels/repro/check.sh.jinja"),
                    &values,
                )?,
                commands: Vec::new(),
            })
        }
    }
}

fn compiler_crash(crash: &Crash, case: &Case) -> Result<RunScript> {
    let mut arguments = crash.arguments(case)?;
    match case.language.compiler() {
        CompilerProgram::Nvcc => arguments.push("-c".into()),
        CompilerProgram::Ptxas => {}
    }
    let flags = quoted(arguments);
    let (program, file) = (case.language.compiler().name(), reproducer_name(case));
    // A crash signature has `#` in place of each number, so search for its longest literal part.
    let message = crash
        .signature
        .message
        .as_ref()
        .and_then(|message| message.split('#').max_by_key(|part| part.len()));
    let test = match (&crash.pattern, crash.signature.signal, message) {
        _ if crash.signature.hangs => "[ \"$status\" = 124 ]".to_owned(),
        (Some(pattern), ..) => format!("grep -Pq -- {} log", quoted([pattern])),
        (_, _, Some(message)) => format!("grep -Fq -- {} log", quoted([message])),
        (_, signal, _) => format!(
            "[ \"$status\" = {} ] || grep -q 'died due to signal {}' log",
            128 + signal.unwrap_or(0),
            signal.unwrap_or(0)
        ),
    };
    let seconds = crash.hang_after.map_or(600.0, |limit| limit.as_secs_f64());
    let values = json!({ "version": crash.toolkit.version, "flags": flags, "test": test, "seconds": seconds, "program": program, "file": file });
    let text = render("run.sh", include_str!("../../kernels/repro/crash.sh.jinja"), &values)?;
    Ok(RunScript { text, commands: vec![format!("{program} {flags} {file}")] })
}

/// `arguments` is set for a whole program. That has no generated `main` to check its result, so the
/// script compares the output of the two builds.
fn wrong_answer(
    comparison: &Comparison,
    case: &Case,
    arguments: Option<&[String]>,
    is_flaky: bool,
) -> Result<RunScript> {
    let build = |build: &Build| {
        let (arch, plain_arch) = (build.arch.to_string(), format!("sm_{}", build.arch.number));
        json!({ "version": build.toolkit.version, "arch": arch, "ptx": build.arch.as_virtual(), "plain_arch": plain_arch, "flags": quoted(build.all_flags(case)) })
    };
    let values = json!({
        "good": build(&comparison.good),
        "bad": build(&comparison.bad),
        "build_function": BUILD_FUNCTION.split_once('\n').map_or("", |(_, function)| function),
        "arguments": quoted(arguments.unwrap_or_default()),
        "checks_itself": arguments.is_none(),
        "runs": if is_flaky { FLAKY_RUNS } else { 1 },
    });
    let command = |build: &Build, name: &str| {
        let words = [vec!["nvcc".into(), build.arch.flag()], build.all_flags(case)].concat();
        format!(
            "{} repro.cu -o {name} && ./{name}  # CUDA {}",
            quoted(words),
            build.toolkit.version
        )
    };
    let text =
        render("run.sh", include_str!("../../kernels/repro/wrong-answer.sh.jinja"), &values)?;
    Ok(RunScript {
        text,
        commands: vec![command(&comparison.good, "good"), command(&comparison.bad, "bad")],
    })
}

fn wrong_ptx(comparison: &Comparison, case: &Case, is_flaky: bool) -> Result<RunScript> {
    let mut commands = vec!["c++ repro.cpp -l:libcuda.so.1 -o repro".to_owned()];
    let ptx = as_assembled(case, comparison);
    let mut build = |build: &Build, name: &str| -> Result<_> {
        let (arch, version) = (build.arch.to_string(), &build.toolkit.version);
        let options = build.toolkit.ptxas_options(build.arch, &build.all_flags(case))?;
        let options = quoted([format!("-arch={arch}")].iter().chain(&options));
        let retarget = (!ptx.assembles_for(build.arch))
            .then(|| format!("sed '/\\.target/s/sm_[0-9a-z]*/{arch}/'"));
        let file = if retarget.is_some() { name } else { "repro" };
        commands.extend(retarget.iter().map(|sed| format!("{sed} repro.ptx > {name}.ptx")));
        commands.push(format!(
            "ptxas {options} {file}.ptx -o {name}.cubin && ./repro {name}.cubin  # CUDA {version}"
        ));
        Ok(json!({ "version": version, "arch": arch, "options": options, "retarget": retarget }))
    };
    let (good, bad) = (build(&comparison.good, "good")?, build(&comparison.bad, "bad")?);
    let values = json!({ "good": good, "bad": bad, "runs": if is_flaky { FLAKY_RUNS } else { 1 } });
    let text = render("run.sh", include_str!("../../kernels/repro/wrong-ptx.sh.jinja"), &values)?;
    Ok(RunScript { text, commands })
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    proptest! {
        #![proptest_config(ProptestConfig {
            cases: 64,
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn the_shell_reads_quoted_words_back(
            words in prop::collection::vec("[ -~\t\né]{0,12}|[a=,:+~-]{0,4}", 1..8),
        ) {
            let script = format!("printf '%s\\0' {}", quoted(&words));
            let output = std::process::Command::new("sh").args(["-c", &script]).output().unwrap();
            let printed = String::from_utf8(output.stdout).unwrap();
            prop_assert_eq!(Vec::from_iter(printed.split_terminator('\0')), words);
        }
    }
}
