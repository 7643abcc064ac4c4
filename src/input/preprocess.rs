//! Inlines the user's headers, resolves `#if` and expands the user's macros, as nvcc would for
//! the device. The toolkit's and the system's headers stay includes, and their macros stay names.
//!
//! That takes two runs: nvcc's, which obeys directives only, and then the host preprocessor's
//! over the user's part of that, in which no macro is defined but the user's own.

use super::Input;
use crate::source::{self, KEEP_MARK, unquote};
use crate::toolkit::{Arch, Toolkit, flags};
use crate::{files, process};
use anyhow::{Result, ensure};
use regex::Regex;
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;

const LIMIT: Duration = Duration::from_secs(60);
/// The second run reads one file, and expands the largest source that we take in a few seconds.
const EXPANSION_LIMIT: Duration = Duration::from_secs(15);
/// In KiB, for macros that expand without end.
const MOST_MEMORY: u32 = 2 << 20;
/// Hides a directive from the second run.
const KEPT: &str = "__reduce_kept ";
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
    nvcc.args(arch.map(|arch| format!("-arch={arch}"))).args([
        "-E",
        "-Xcompiler=-fdirectives-only,-dI",
        "-I0",
    ]);
    for flag in flags::parse(&all) {
        match (&flag.name[..], &flag.value) {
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
    std::fs::write(
        folder.path().join("user.cpp"),
        source::with_word_before_keep_marks(
            &users_part(&first.stdout, input, toolkit, &links),
            KEEP_WORD,
        ),
    )?;
    let mut host = std::process::Command::new("sh");
    host.current_dir(&folder).args([
        "-c",
        &format!("ulimit -v {MOST_MEMORY}; exec c++ \"$@\""),
        "c++",
    ]);
    host.args(["-E", "-undef", "-nostdinc", "-w", "user.cpp", &format!("-D__FILE__=\"{name}\"")])
        .args(flags::macros(&all));
    host.args(arch.map(|arch| format!("-D__CUDA_ARCH__={}0", arch.number)));
    let second = process::run(&mut host, EXPANSION_LIMIT)?;
    require_end(&second, &input.name)?;
    source::require_readable(&second.stdout)
        .map_err(|why| anyhow::anyhow!("with its headers and macros, {} {why}", input.name))?;
    Ok(second.succeeded().then(|| restored(&second.stdout)))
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

/// Library macros that a user sets in order to configure a header, and that so have to stay.
fn configures_a_header(definition: &str) -> bool {
    let prefixes = [
        "NDEBUG",
        "_CG_",
        "_CCCL",
        "_LIBCUDACXX",
        "__CUDA_NO",
        "CUB_",
        "THRUST_",
        "CCCL_",
        "_USE_MATH",
        "_GNU_SOURCE",
    ];
    prefixes.iter().any(|prefix| definition.starts_with(prefix))
}

/// What becomes of an included file.
#[derive(Clone, Copy, PartialEq)]
enum File {
    Users,
    InlinedToolkits,
    /// It stays an include, and what it includes goes with it.
    Left,
}

fn users_part(text: &str, input: &mut Input, toolkit: &Toolkit, links: &[PathBuf]) -> String {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^# (\d+) (".*")((?: \d)*)$"#).unwrap());
    let (mut part, mut seen) = (String::new(), std::collections::HashSet::new());
    let (mut open, mut is_source, mut include) = (vec![File::Users], false, None);
    let is_within_inlined = |open: &[File]| open.last().is_some_and(|file| *file != File::Left);
    for line in text.lines() {
        let is_inlined = is_within_inlined(&open);
        let Some(marker) = MARKER.captures(line) else {
            if is_inlined && is_source {
                include = line.starts_with("#include").then_some(line);
                // The toolkit's own macros have the same prefixes.
                let is_users = open.last() == Some(&File::Users);
                if is_users && line.strip_prefix("#define ").is_some_and(configures_a_header) {
                    let _ = writeln!(part, "{KEPT}{:?}", line);
                } else {
                    part.extend([if include.is_some() { "" } else { line }, "\n"]);
                }
            }
            continue;
        };
        let name = unquote(&marker[2]);
        let linked = name.trim_start_matches("./").split_once('/').and_then(|(link, rest)| {
            Some((links.get(link.parse::<usize>().ok()?)?.join(rest), rest))
        });
        let path = linked.as_ref().map_or(Path::new(&name), |(path, _)| path);
        if marker[3].starts_with(" 1") {
            let is_toolkits = path.canonicalize().is_ok_and(|path| {
                toolkit.include_folders().iter().any(|folder| {
                    folder.canonicalize().is_ok_and(|folder| path.starts_with(folder))
                })
            });
            let is_systems = linked.is_none() && marker[3].contains('3');
            let inlines = if is_toolkits {
                is_source && input.options.inline_toolkit_headers
            } else {
                !is_systems
            };
            if let Some(directive) = include
                .take()
                .filter(|directive| is_inlined && !inlines && seen.insert(directive.to_string()))
            {
                let _ = writeln!(part, "{KEPT}{directive:?}");
            }
            open.push(match (is_inlined && inlines, is_toolkits) {
                (false, _) => File::Left,
                (true, true) => File::InlinedToolkits,
                (true, false) => File::Users,
            });
        } else if marker[3].starts_with(" 2") {
            open.pop();
        }
        is_source = !name.starts_with('<');
        if is_source && is_within_inlined(&open) {
            let label = match &linked {
                Some((path, rest)) => input.origins.label(path, rest),
                None if path.is_absolute() => input
                    .origins
                    .label(path, &path.file_name().unwrap_or_default().to_string_lossy()),
                None => source::label(&name),
            };
            let _ = writeln!(part, "#line {} \"{label}\"", marker[1].parse().unwrap_or(1).max(1));
        }
    }
    part
}

/// Brings the hidden directives back, at the top, where a precompiled header can hold them.
fn restored(text: &str) -> String {
    let (mut directives, mut rest) = (String::new(), String::new());
    for line in text.lines() {
        match line.strip_prefix(KEPT) {
            Some(quoted) => directives.extend([&unquote(quoted.trim()), "\n"]),
            None => rest.push_str(line),
        }
        rest.push('\n');
    }
    directives + &rest.replace(KEEP_WORD, &format!("/* {KEEP_MARK} */"))
}
