//! The signature that tells one compiler failure from another, read from the log of `nvcc -v`.

use crate::support::process::Finished;
use regex::Regex;
use serde::Serialize;
use std::collections::BTreeSet;
use std::fmt;
use std::os::unix::process::ExitStatusExt;
use std::sync::LazyLock;

macro_rules! pattern {
    ($text:expr) => {{
        static PATTERN: LazyLock<Regex> = LazyLock::new(|| Regex::new($text).unwrap());
        &*PATTERN
    }};
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, serde::Deserialize)]
pub struct Signature {
    /// The program that was running, such as `cicc`.
    pub stage: String,
    pub hangs: bool,
    pub signal: Option<i32>,
    /// The compiler's internal error message, with numbers and temporary paths replaced by `#`.
    pub message: Option<String>,
}

/// The result of one run of the compiler.
#[derive(Clone, Serialize, serde::Deserialize)]
pub struct Failure {
    /// `None` if the source compiled.
    pub signature: Option<Signature>,
    /// The ordinary errors about the source, with names and numbers removed.
    pub errors: BTreeSet<String>,
    /// The compiler's output, without nvcc's echo of its commands.
    pub log: String,
}

impl Failure {
    pub fn read(run: &Finished, driver: &str) -> Self {
        let whole = format!("{}\n{}", run.stdout, run.stderr);
        let (commands, lines): (Vec<_>, Vec<_>) = whole
            .lines()
            .partition(|line| line.starts_with("#$ ") || line.starts_with("# --error"));
        let program = commands
            .iter()
            .rev()
            .find_map(|line| line.strip_prefix("#$ ")?.split_whitespace().next());
        let stage = program
            .unwrap_or(driver)
            .trim_matches('"')
            .rsplit('/')
            .next()
            .unwrap_or_default()
            .to_owned();
        let internal = pattern!(
            r"(?i)(internal (compiler )?error|LLVM ERROR|assertion .*failed|UNREACHABLE executed|terminate called|Broken (module|function)|ptxas.* fatal +: .*(internal|Memory allocation)).*"
        );
        // The front end indents the lines that it quotes from the source.
        let diagnostics = || lines.iter().filter(|line| !line.starts_with(' '));
        let message = diagnostics().find_map(|line| internal.find(line)).map(|found| {
            pattern!(r"0x[0-9a-f]+|\d+|/tmp/\S+").replace_all(found.as_str(), "#").trim().to_owned()
        });
        // nvcc runs its stages through a shell, and passes on their status.
        let by_status = run.status.and_then(|status| {
            status
                .signal()
                .or(status.code().filter(|code| (129..160).contains(code)).map(|code| code - 128))
        });
        let by_message = pattern!(r"died due to signal (\d+)")
            .captures(&whole)
            .and_then(|found| found[1].parse().ok());
        let errors = diagnostics()
            .filter(|line| !internal.is_match(line))
            .filter_map(|line| pattern!(r"\berror( #\S+)? *: .*").find(line));
        let errors = errors
            .map(|found| pattern!(r#"".*"|'.*'|\d+"#).replace_all(found.as_str(), "_").into_owned())
            .collect();
        let signature = Signature {
            stage,
            hangs: run.status.is_none(),
            signal: by_message.or(by_status),
            message,
        };
        Self {
            signature: (!run.succeeded()).then_some(signature),
            errors,
            log: lines.join("\n").trim().to_owned(),
        }
    }
}

impl Signature {
    /// Whether the compiler crashed, as opposed to hanging or rejecting the source.
    pub fn is_crash(&self) -> bool {
        !self.hangs && (self.signal.is_some() || self.message.is_some())
    }

    /// Formats the signature with the error codes in `log` restored, since people search for those.
    pub fn with_codes_from(&self, log: &str) -> String {
        let diagnostics = log.lines().filter(|line| !line.starts_with(' '));
        let codes =
            diagnostics.flat_map(|line| pattern!(r"\b([A-Z]+)\d{3,}\b").captures_iter(line));
        codes.fold(self.to_string(), |text, code| {
            text.replacen(&format!("{}#", &code[1]), &code[0], 1)
        })
    }
}

impl fmt::Display for Signature {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match (self.hangs, self.signal.and_then(signal_hook::low_level::signal_name)) {
            (true, _) => write!(f, "{} does not finish", self.stage)?,
            (_, Some(signal)) => write!(f, "{} dies of {signal}", self.stage)?,
            _ => write!(f, "{} fails", self.stage)?,
        }
        self.message.iter().try_for_each(|message| write!(f, ": {message}"))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_title_keeps_the_code_of_the_error() {
        let message = Some("Internal error C# at line #".into());
        let signature = Signature { stage: "ptxas".into(), message, ..Signature::default() };
        let title = signature.with_codes_from("ptxas fatal : Internal error C7907 at line 1200");
        assert_eq!(title, "ptxas fails: Internal error C7907 at line #");
    }
}
