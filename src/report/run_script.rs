//! `run.sh`, and the commands in it as a person would type them.

use super::render;
use crate::judge::experiment::{BUILD_FUNCTION, Build, Comparison, Crash, Fault};
use crate::shrink::case::Case;
use anyhow::Result;
use serde_json::json;

/// For a fault that comes and goes.
const FLAKY_RUNS: u32 = 100;

pub struct RunScript {
    pub text: String,
    pub commands: Vec<String>,
}

/// As shell words. `=` and `,` need no quotes where they stand here, and read better without.
fn quoted<S: AsRef<str>>(words: impl IntoIterator<Item = S>) -> String {
    let quote = |word: S| {
        let is_plain = !word.as_ref().is_empty()
            && word.as_ref().chars().all(|c| c.is_ascii_alphanumeric() || "-_=,./+:".contains(c));
        if is_plain {
            word.as_ref().to_owned()
        } else {
            shlex::try_quote(word.as_ref()).map_or(String::new(), Into::into)
        }
    };
    words.into_iter().map(quote).collect::<Vec<_>>().join(" ")
}

pub fn script(fault: Fault, case: &Case, is_flaky: bool) -> Result<RunScript> {
    match fault {
        Fault::WrongAnswer(comparison) if !case.language.has_front_end() => {
            wrong_ptx(comparison, case, is_flaky)
        }
        Fault::WrongAnswer(comparison) => wrong_answer(comparison, case, None, is_flaky),
        Fault::WholeProgram(comparison, arguments) => {
            wrong_answer(comparison, case, Some(arguments), is_flaky)
        }
        Fault::Crash(crash) => {
            let flags = quoted(
                crash
                    .arguments(case)?
                    .into_iter()
                    .chain(case.language.has_front_end().then(|| "-c".into())),
            );
            let (program, file) = (Crash::program(case), super::repro_name(case));
            // A signature has `#` where the numbers were.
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
            let text =
                render("run.sh", include_str!("../../kernels/repro/crash.sh.jinja"), &values)?;
            Ok(RunScript { text, commands: vec![format!("{program} {flags} {file}")] })
        }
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

/// `arguments` are a whole program's, which has no harness to check it.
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
    let mut build = |build: &Build, name: &str| -> Result<_> {
        let (arch, version) = (build.arch.to_string(), &build.toolkit.version);
        let options = build.toolkit.ptxas_options(build.arch, &build.all_flags(case))?;
        let options = quoted([format!("-arch={arch}")].iter().chain(&options));
        commands.push(format!(
            "ptxas {options} repro.ptx -o {name}.cubin && ./repro {name}.cubin  # CUDA {version}"
        ));
        Ok(json!({ "version": version, "arch": arch, "options": options }))
    };
    let (good, bad) = (build(&comparison.good, "good")?, build(&comparison.bad, "bad")?);
    let values = json!({ "good": good, "bad": bad, "runs": if is_flaky { FLAKY_RUNS } else { 1 } });
    let text = render("run.sh", include_str!("../../kernels/repro/wrong-ptx.sh.jinja"), &values)?;
    Ok(RunScript { text, commands })
}
