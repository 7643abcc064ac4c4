//! `reduce capture`: runs an application, records its launches, and says what it got.

use crate::launches::capture::manifest::{Ending, Manifest};
use crate::launches::capture::{self, Captured, Options};
use crate::launches::card;
use crate::support::exit::Exit;
use crate::support::output::{printable_command, remark};
use crate::toolchain::tools::Tools;
use anyhow::{Result, bail};
use bytesize::ByteSize;
use indexmap::IndexSet;
use regex::Regex;
use std::ffi::OsString;
use std::num::NonZeroUsize;
use std::os::unix::process::ExitStatusExt;
use std::path::{Path, PathBuf};
use std::process::ExitStatus;

/// An application can have hundreds of kernels.
const MAX_LINES: usize = 10;

#[derive(clap::Args)]
pub struct Capture {
    /// The folder for the launch files; it must be new or empty
    #[arg(short, long, value_name = "DIR", required_unless_present = "list")]
    output: Option<PathBuf>,
    /// Only show the kernels launched, by C++ name, with counts
    #[arg(long, conflicts_with_all = ["output", "nth"])]
    list: bool,
    /// Record only kernels whose C++ name matches
    #[arg(long, value_name = "REGEX")]
    kernel: Option<Regex>,
    /// Record only the Nth matching launch, counted from 1
    #[arg(long, value_name = "N")]
    nth: Option<NonZeroUsize>,
    /// Stop recording after this many launches
    #[arg(long, value_name = "N", default_value_t = 1000)]
    max_launches: usize,
    /// The most that the folder may hold
    #[arg(long, value_name = "SIZE", default_value = "256MiB")]
    size_limit: ByteSize,
    /// Of an allocation larger than this, keep this much after each pointer into it
    #[arg(long, value_name = "SIZE", default_value = "4MiB")]
    reach: ByteSize,
    /// The toolkit that builds the hooks: the folder that holds bin/nvcc, or a version
    #[arg(long, value_name = "DIR|VERSION")]
    toolkit: Option<String>,
    /// libcupti.so, or its folder [default: the toolkit's, or else the Python wheel's]
    #[arg(long, value_name = "PATH")]
    cupti: Option<PathBuf>,
    #[command(flatten)]
    cache: super::CacheOptions,
    /// The application and its arguments
    #[arg(last = true, required = true)]
    command: Vec<OsString>,
}

impl Capture {
    /// If anything was captured this does not return, but ends as the application did.
    pub fn run(self) -> Result<Exit> {
        let tools = Tools::new(self.cache.open()?);
        let options = Options {
            command: self.command,
            output: self.output,
            kernel: self.kernel,
            nth: self.nth.map(NonZeroUsize::get),
            max_launches: self.max_launches,
            size_limit: self.size_limit.as_u64(),
            reach: self.reach.as_u64(),
            toolkit: self.toolkit,
            cupti: self.cupti,
        };
        let Captured { status, manifest, unwatchable } = capture::capture(&tools, &options)?;
        for reason in IndexSet::<_>::from_iter(&unwatchable) {
            remark!("reduce: CUPTI cannot watch a process of the application: {reason}");
        }
        for (what, count) in &manifest.omissions {
            remark!("reduce: not recorded ({}): {what}", counted(*count, "time", "times"));
        }
        if manifest.kernels.is_empty() {
            bail!("no kernel launch was seen; the application ended with {status}");
        }
        if manifest.launches.iter().any(|entry| entry.source.is_none())
            && let Some(version) = card::glibc_that_hides_nvrtc()
        {
            remark!(
                "reduce: with glibc {version}, NVRTC's sources are not saved from a program that is linked \
                 to it with -z now, or run with LD_BIND_NOW; that needs glibc 2.35"
            );
        }
        match &options.output {
            None => list(&manifest, options.kernel.as_ref()),
            Some(folder) if !manifest.launches.is_empty() => summarise(&manifest, folder),
            Some(_) => {
                list(&manifest, None);
                bail!("none of these launches was recorded; check --kernel and --nth");
            }
        }
        end_as(status)
    }
}

fn counted(count: usize, one: &str, many: &str) -> String {
    format!("{count} {}", if count == 1 { one } else { many })
}

/// On stderr, as all that we print: stdout is the application's.
fn list(manifest: &Manifest, pattern: Option<&Regex>) {
    remark!("launches  kernel");
    for (name, count) in &manifest.kernels {
        if pattern.is_none_or(|pattern| pattern.is_match(name)) {
            remark!("{count:>8}  {name}");
        }
    }
}

fn summarise(manifest: &Manifest, folder: &Path) {
    let all = counted(manifest.kernels.values().sum(), "launch", "launches");
    remark!("reduce: recorded {} of {all} in {}", manifest.launches.len(), folder.display());
    let (mut notes, mut commands) = (IndexSet::new(), IndexSet::new());
    for entry in &manifest.launches {
        let kernel = &entry.kernel;
        if let Ending::Failure(how) = &entry.ending {
            notes.insert(format!("launch {} of `{kernel}` has no results: {how}", entry.number));
        }
        if let Some(source) = &entry.source {
            notes.insert(format!("NVRTC built `{kernel}` from {}", folder.join(source).display()));
        }
        if let (Some(ptx), None) = (&entry.ptx, &entry.source) {
            let (file, folder) =
                (folder.join(ptx).display().to_string(), folder.display().to_string());
            let oracle = format!("bad-on-sm{}", entry.architecture);
            let mut words = vec!["reduce", &file, "--launch", &folder, "--oracle", &oracle];
            words.extend(entry.ptxas.iter().flat_map(|path| ["--ptxas", path]));
            words.extend((!entry.ptxas_flags.is_empty()).then_some("--"));
            words.extend(entry.ptxas_flags.iter().map(String::as_str));
            commands.extend(shlex::try_join(words));
        }
        if !entry.cut.is_empty() {
            notes.insert(format!(
                "`{kernel}` points into an allocation that is kept only in part (--reach)"
            ));
        }
    }
    for note in notes.iter().take(MAX_LINES) {
        remark!("reduce: {note}");
    }
    if notes.len() > MAX_LINES {
        remark!("reduce: capture.json has {} more such notes", notes.len() - MAX_LINES);
    }
    let folder = printable_command(&[folder.display().to_string()]);
    remark!("reduce: to check them all: reduce sanitize {folder}");
    if (1..=MAX_LINES).contains(&commands.len()) {
        remark!("reduce: the PTX of kernels with no saved source is saved. To reduce it:");
        commands.iter().for_each(|command| remark!("  {command}"));
    }
}

fn end_as(status: ExitStatus) -> Result<Exit> {
    if let Some(signal) = status.signal() {
        signal_hook::low_level::emulate_default_handler(signal)?;
    }
    std::process::exit(status.code().unwrap_or(1))
}
