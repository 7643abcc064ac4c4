//! Runs compute-sanitizer, which validates what the interpreter cannot run and gives a second opinion.

use super::{Build, Built};
use crate::support::{files, process};
use crate::toolchain::answer::Answer;
use crate::toolchain::toolkit::Toolkit;
use crate::toolchain::tools::Tools;
use anyhow::Result;
use std::ffi::OsString;
use std::time::Duration;

const TOOLS: [&str; 4] = ["memcheck", "racecheck", "initcheck", "synccheck"];
const ERROR_EXIT_CODE: i32 = 86;
const TIMEOUT: Duration = Duration::from_secs(300);

#[derive(Clone, Debug, serde::Serialize)]
pub struct Log {
    pub tool: &'static str,
    /// `None` if the tool did not run to its end.
    pub is_clean: Option<bool>,
    #[serde(skip)]
    pub text: String,
}

impl Log {
    /// Describes this check for a report's list of those that passed.
    pub fn as_check(&self) -> String {
        let caveat =
            if self.tool == "racecheck" { ", which sees no race in global memory" } else { "" };
        format!("compute-sanitizer's {}{caveat}", self.tool)
    }
}

fn options(tool: &str) -> Vec<String> {
    let mut line =
        format!("--tool {tool} --error-exitcode {ERROR_EXIT_CODE} --show-backtrace device");
    if tool == "memcheck" {
        // Without padding, an overrun lands in the next buffer unseen. A call that returns an error is
        // the program's to handle.
        line += " --padding 256 --report-api-errors no";
    }
    line.split(' ').map(String::from).collect()
}

/// Runs a command under each tool. Returns no logs if compute-sanitizer is not installed.
pub fn of_command(toolkit: &Toolkit, command: &[OsString]) -> Result<Vec<Log>> {
    let Some(sanitizer) = toolkit.program("compute-sanitizer") else { return Ok(Vec::new()) };
    let run = |tool: &&'static str| {
        let mut sanitizer = std::process::Command::new(&sanitizer);
        sanitizer.args(options(tool)).args(command);
        let run = process::run(&mut sanitizer, TIMEOUT)?;
        let (code, text) = (run.status.and_then(|status| status.code()), run.log());
        let has_summary = text.contains("SUMMARY: 0 ");
        let is_clean =
            if code == Some(ERROR_EXIT_CODE) { Some(false) } else { has_summary.then_some(true) };
        Ok(Log { tool, is_clean, text })
    };
    process::map_on_own_threads(&TOOLS, run).into_iter().collect()
}

/// Runs a build's launches under each tool. Returns no logs unless its executor is a local GPU.
pub fn of_build(tools: &Tools, build: &Build, built: &Built) -> Answer<Vec<Log>> {
    let (folder, cubin) = (files::scratch()?, build.cubin(tools, built)?);
    let Some(gpu) = build.executor.as_gpu() else { return Ok(Vec::new()) };
    let code = build.code(built, &cubin);
    Ok(match gpu.replay_command(&code, &built.plan, folder.path())? {
        Some(command) => of_command(&build.toolkit, &command)?,
        None => Vec::new(),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn errors_that_a_program_handles_are_not_findings_and_blind_spots_are_named() {
        assert!(options("memcheck").join(" ").contains("--report-api-errors no"));
        let log = Log { tool: "racecheck", is_clean: Some(true), text: String::new() };
        assert!(log.as_check().contains("no race in global memory"));
    }
}
