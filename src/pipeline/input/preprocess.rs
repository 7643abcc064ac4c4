//! Inlines the user's headers, resolves `#if` and expands the user's macros, as nvcc would for the
//! device. Toolkit and system headers stay as includes, and their macros stay unexpanded.
//!
//! This takes two runs. First nvcc processes directives only. Then the host preprocessor expands
//! the project's code from that output, with only the project's macros defined.

use super::Input;
use super::ownership::project_code;
use crate::ptx::Arch;
use crate::shrink::source::{self, KEEP_COMMENT, line_markers};
use crate::support::{files, process};
use crate::toolchain::toolkit::{Toolkit, flags};
use anyhow::{Result, ensure};
use std::time::Duration;

const TIME_LIMIT: Duration = Duration::from_secs(60);
/// Time limit for the second run, which expands the largest accepted source in a few seconds.
const EXPANSION_TIME_LIMIT: Duration = Duration::from_secs(15);
/// Memory limit for the second run, which stops macros that expand without end.
const MAX_MEMORY_KIB: u32 = 2 << 20;
/// Represents a keep comment in the second run. That run drops comments, as they would break macro
/// calls.
const KEEP_WORD: &str = "__reduce_keep";

/// Returns `None` if preprocessing fails. The compiler reports the reason later.
pub fn run(
    input: &mut Input,
    toolkit: &Toolkit,
    arch: Option<Arch>,
    more_flags: &[String],
) -> Result<Option<String>> {
    let folder = files::scratch()?;
    let all = flags::overridden(&input.flags, more_flags);
    // nvcc passes paths to a shell unquoted, so it is given numbered links instead of the user's
    // paths.
    let mut links = vec![input.file.with_file_name("")];
    let mut nvcc = toolkit.nvcc(folder.path());
    nvcc.args(arch.map(|arch| arch.front_end().flag()))
        .args(["-E", "-Xcompiler=-fdirectives-only,-dI,-iquote,0"]);
    let mut parsed = flags::parse(&all);
    // The host compiler searches `-isystem` folders last.
    parsed.sort_by_key(|flag| flag.name == "-isystem");
    for flag in parsed {
        match (&flag.name[..], &flag.value) {
            // nvcc already searches its own include folders, in the right order.
            ("-I" | "-isystem", Some(path))
                if toolkit.include_folders().iter().any(|it| is_same_folder(it, path)) => {}
            ("-I" | "-isystem", Some(path)) => {
                nvcc.arg(format!("-I{}", links.len()));
                links.push(path.into());
            }
            _ => drop(nvcc.arg(flag.word())),
        }
    }
    // `#include <...>` must not prefer the source's own folder to those that the flags name.
    nvcc.arg("-I0");
    for (index, target) in links.iter().enumerate() {
        std::os::unix::fs::symlink(
            std::path::absolute(target.join("."))?,
            folder.path().join(index.to_string()),
        )?;
    }
    let name = source::label(&input.name);
    std::fs::write(folder.path().join("unit.cu"), format!("#line 1 \"{name}\"\n{}\n", input.text))?;
    let first = process::run(nvcc.arg("unit.cu"), TIME_LIMIT)?;
    require_termination(&first, &input.name)?;
    if !first.succeeded() {
        return Ok(None);
    }
    let project = project_code(&first.stdout, input, toolkit, &links);
    let with_markers =
        source::with_word_before_keep_comments(&line_markers::insert(&project.text), KEEP_WORD);
    std::fs::write(folder.path().join("user.cpp"), with_markers)?;
    let mut host = process::tool_in(folder.path(), "sh");
    host.args(["-c", &format!("ulimit -v {MAX_MEMORY_KIB}; exec \"$0\" \"$@\"")]);
    host.arg(flags::host_compiler(&all));
    host.args(["-E", "-undef", "-nostdinc", "-w", "user.cpp", &format!("-D__FILE__=\"{name}\"")])
        .args(flags::for_host(&flags::macros(&all)));
    host.args(arch.map(|arch| format!("-D__CUDA_ARCH__={}0", arch.front_end().number)));
    let second = process::run(&mut host, EXPANSION_TIME_LIMIT)?;
    require_termination(&second, &input.name)?;
    let expanded = line_markers::resolve(&second.stdout);
    source::require_readable(&expanded)
        .map_err(|why| anyhow::anyhow!("with its headers and macros, {} {why}", input.name))?;
    // The directives go at the top, where a precompiled header can hold them.
    let text = project.directives + &expanded.replace(KEEP_WORD, &format!("/* {KEEP_COMMENT} */"));
    Ok(second.succeeded().then_some(text))
}

fn is_same_folder(folder: &std::path::Path, other: &str) -> bool {
    folder
        .canonicalize()
        .is_ok_and(|folder| std::fs::canonicalize(other).is_ok_and(|it| it == folder))
}

/// Fails if the preprocessor ran out of time, memory or include depth.
fn require_termination(run: &process::Finished, name: &str) -> Result<()> {
    let is_runaway = run.status.is_none()
        || ["memory exhausted", "out of memory", "nested depth"]
            .iter()
            .any(|word| run.stderr.contains(word));
    ensure!(
        !is_runaway,
        "preprocessing {name} does not end; look for a runaway macro or an include cycle"
    );
    Ok(())
}
