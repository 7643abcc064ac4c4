//! Passes the error message of a case's `reduce` process to the batch that started it, through a
//! temporary file.

use crate::support::janitor;
use std::path::PathBuf;
use std::process::Command;

const FILE_VARIABLE: &str = "REDUCE_BATCH_FAILURE_FILE";
/// The batch's process id. A case's workers and test scripts inherit the variables and may run
/// `reduce` too, but only a direct child of the batch may write the file.
const BATCH_VARIABLE: &str = "REDUCE_BATCH_PID";

/// Saves the message with which this process is about to exit, if a batch started the process.
pub fn report(message: &str) {
    let parent = std::os::unix::process::parent_id().to_string();
    if let Some(path) = std::env::var_os(FILE_VARIABLE)
        && std::env::var(BATCH_VARIABLE) == Ok(parent)
    {
        // If this fails, the message is still in the case's log.
        let _ = std::fs::write(path, message);
    }
}

/// The batch's end of the channel.
pub(super) struct FailureFile(PathBuf);

impl FailureFile {
    /// Asks the process that `command` starts to report to the file of `slot`.
    pub fn attach(command: &mut Command, slot: usize) -> Self {
        let path = janitor::folder().join(format!("failure-{slot}.txt"));
        command.env(FILE_VARIABLE, &path).env(BATCH_VARIABLE, std::process::id().to_string());
        Self(path)
    }

    pub fn message(&self) -> Option<String> {
        std::fs::read_to_string(&self.0).ok().filter(|message| !message.is_empty())
    }
}

/// The next case in the same slot must not find this case's message.
impl Drop for FailureFile {
    fn drop(&mut self) {
        let _ = std::fs::remove_file(&self.0);
    }
}
