//! Runs the disassembler. The newest one on the machine is used, since it can read the code of all
//! older releases.

use super::find::version_of;
use super::{Toolkit, releases};
use crate::support::files;
use crate::support::process::{self, Finished};
use crate::support::sync;
use anyhow::{Context, Result, ensure};
use std::collections::BTreeMap;
use std::path::PathBuf;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;

const TIMEOUT: Duration = Duration::from_secs(600);
const INSTALL_HINT: &str = "`reduce toolkit install` of any release from 13.0 brings the newest";

/// The version comes first, so that the newest is the greatest.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
struct Nvdisasm(Vec<u32>, PathBuf);

impl Nvdisasm {
    fn at(path: PathBuf) -> Option<Self> {
        Some(Self(releases::numbers(&version_of(&path).ok()?), path))
    }

    fn newest_with(toolkit: &Toolkit) -> Option<Self> {
        static INSTALLED: LazyLock<Option<Nvdisasm>> = LazyLock::new(|| {
            let of_toolkits = super::installed().filter_map(|it| it.program("nvdisasm"));
            of_toolkits.chain(which::which("nvdisasm")).filter_map(Nvdisasm::at).max()
        });
        static OWN: Mutex<BTreeMap<PathBuf, Option<Nvdisasm>>> = Mutex::new(BTreeMap::new());
        let mut known = sync::lock(&OWN);
        let own = toolkit
            .program("nvdisasm")
            .map(|path| known.entry(path.clone()).or_insert_with(|| Self::at(path)).clone());
        own.flatten().max(INSTALLED.clone())
    }

    fn require_new_enough(found: Option<Self>, toolkit: &Toolkit) -> Result<Self> {
        let found =
            found.with_context(|| format!("--run-on sass needs nvdisasm; {INSTALL_HINT}"))?;
        let (major, minor) = toolkit.release();
        ensure!(
            found.0 >= vec![major, minor],
            "{} is older than CUDA {}, and may misread its code; {INSTALL_HINT}",
            found.1.display(),
            toolkit.version
        );
        Ok(found)
    }

    fn run(&self, options: &[&str], bytes: &[u8]) -> Result<Finished> {
        let folder = files::scratch()?;
        std::fs::write(folder.path().join("code"), bytes)?;
        process::run(process::tool_in(folder.path(), &self.1).args(options).arg("code"), TIMEOUT)
    }
}

impl Toolkit {
    /// Returns `None` if no disassembler can read the cubin.
    pub fn disassemble(&self, cubin: &[u8]) -> Result<Option<String>> {
        let run =
            Nvdisasm::newest_with(self).map(|it| it.run(&["-c", "-gi"], cubin)).transpose()?;
        Ok(run.filter(Finished::succeeded).map(|run| run.stdout))
    }

    /// Disassembles raw instructions that are not in a cubin.
    pub fn disassemble_bare(&self, code: &[u8], architecture: u32) -> Result<String> {
        let nvdisasm = Nvdisasm::require_new_enough(Nvdisasm::newest_with(self), self)?;
        let path = nvdisasm.1.display();
        if code.is_empty() {
            return Ok(String::new());
        }
        let run = nvdisasm.run(&["-b", &format!("SM{architecture}a")], code)?;
        ensure!(run.succeeded(), "{path} cannot read this code; {INSTALL_HINT}\n{}", run.stderr);
        Ok(run.stdout)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_missing_or_old_disassembler_is_reported() {
        let toolkit = crate::toolchain::toolkit::find(Some("13.2.51")).expect("run scripts/test");
        let error_for = |version: Option<[u32; 3]>| {
            let found = version.map(|it| Nvdisasm(it.into(), "its/path".into()));
            Nvdisasm::require_new_enough(found, &toolkit).err().map(|why| why.to_string())
        };
        assert!(error_for(None).unwrap().contains("needs nvdisasm; `reduce toolkit install`"));
        assert!(
            error_for(Some([13, 1, 115])).unwrap().contains("its/path is older than CUDA 13.2.51")
        );
        assert_eq!(error_for(Some([13, 2, 1])), None);
    }
}
