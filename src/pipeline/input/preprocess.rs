//! Inlines the user's headers, resolves `#if` and expands the user's macros, as nvcc would for
//! the device. The toolkit's and the system's headers stay includes, and their macros stay names.
//!
//! That takes two runs: nvcc's, which obeys directives only, and then the host preprocessor's
//! over the user's part of that, in which no header's macro is defined but the user's own.

use super::Input;
use super::ownership::projects_part;
use crate::ptx::Arch;
use crate::shrink::source::{self, KEEP_MARK, line_marks};
use crate::support::{files, process};
use crate::toolchain::toolkit::{Toolkit, flags};
use anyhow::{Result, ensure};
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(60);
/// The second run reads one file, and expands the largest source that we take in a few seconds.
const EXPANSION_LIMIT: Duration = Duration::from_secs(15);
/// In KiB, for macros that expand without end.
const MOST_MEMORY: u32 = 2 << 20;
/// Stands for a keep mark in the second run, which drops comments: they would upset macro calls.
const KEEP_WORD: &str = "__reduce_keep";

/// `None` if the source cannot be preprocessed, which the compiler will go on to explain.
pub fn run(
    input: &mut Input,
    toolkit: &Toolkit,
    arch: Option<Arch>,
    more_flags: &[String],
) -> Result<Option<String>> {
    let folder = files::scratch()?;
    let all = flags::overridden(&input.flags, more_flags);
    // nvcc hands paths to a shell, so it gets links with plain names in place of the user's.
    let mut links = vec![input.options.file.with_file_name("")];
    let mut nvcc = toolkit.nvcc(folder.path());
    nvcc.args(arch.map(|arch| arch.front_end().flag())).args([
        "-E",
        "-Xcompiler=-fdirectives-only,-dI",
        "-I0",
    ]);
    let mut parsed = flags::parse(&all);
    // The host compiler searches these last.
    parsed.sort_by_key(|flag| flag.name == "-isystem");
    for flag in parsed {
        match (&flag.name[..], &flag.value) {
            // nvcc has its own headers in their order already.
            ("-I" | "-isystem", Some(path))
                if toolkit.include_folders().iter().any(|it| is_same(it, path)) => {}
            ("-I" | "-isystem", Some(path)) => {
                nvcc.arg(format!("-I{}", links.len()));
                links.push(path.into());
            }
            _ => drop(nvcc.arg(flag.word())),
        }
    }
    for (index, target) in links.iter().enumerate() {
        std::os::unix::fs::symlink(
            std::path::absolute(target.join("."))?,
            folder.path().join(index.to_string()),
        )?;
    }
    let name = source::label(&input.name);
    std::fs::write(folder.path().join("unit.cu"), format!("#line 1 \"{name}\"\n{}\n", input.text))?;
    let first = process::run(nvcc.arg("unit.cu"), LIMIT)?;
    require_end(&first, &input.name)?;
    if !first.succeeded() {
        return Ok(None);
    }
    let part = projects_part(&first.stdout, input, toolkit, &links);
    let marked = source::with_word_before_keep_marks(&line_marks::insert(&part.text), KEEP_WORD);
    std::fs::write(folder.path().join("user.cpp"), marked)?;
    let mut host = process::tool_in(folder.path(), "sh");
    host.args(["-c", &format!("ulimit -v {MOST_MEMORY}; exec \"$0\" \"$@\"")]);
    host.arg(flags::host_compiler(&all));
    host.args(["-E", "-undef", "-nostdinc", "-w", "user.cpp", &format!("-D__FILE__=\"{name}\"")])
        .args(flags::for_host(&flags::macros(&all)));
    host.args(arch.map(|arch| format!("-D__CUDA_ARCH__={}0", arch.front_end().number)));
    let second = process::run(&mut host, EXPANSION_LIMIT)?;
    require_end(&second, &input.name)?;
    let expanded = line_marks::resolve(&second.stdout);
    source::require_readable(&expanded)
        .map_err(|why| anyhow::anyhow!("with its headers and macros, {} {why}", input.name))?;
    // The directives go at the top, where a precompiled header can hold them.
    let text = part.directives + &expanded.replace(KEEP_WORD, &format!("/* {KEEP_MARK} */"));
    Ok(second.succeeded().then_some(text))
}

fn is_same(folder: &std::path::Path, other: &str) -> bool {
    folder
        .canonicalize()
        .is_ok_and(|folder| std::fs::canonicalize(other).is_ok_and(|it| it == folder))
}

fn require_end(run: &process::Finished, name: &str) -> Result<()> {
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
