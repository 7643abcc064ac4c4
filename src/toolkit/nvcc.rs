//! The toolkit's own programs: nvcc and ptxas.

use super::{Arch, Compiled, Ptx, Toolkit, Unit, flags};
use crate::{files, process};
use anyhow::{Result, ensure};
use std::path::Path;
use std::process::Command;
use std::time::Duration;

impl Toolkit {
    /// nvcc, set to work in `folder` and to leave nothing outside it.
    pub fn nvcc(&self, folder: &Path) -> Command {
        let mut nvcc = Command::new(self.root.join("bin/nvcc"));
        nvcc.current_dir(folder).env("TMPDIR", folder).env("LC_ALL", "C");
        nvcc
    }

    /// The wheels' nvcc looks for its libraries in a folder that the wheels do not have.
    pub fn link_flags(&self) -> Vec<String> {
        self.library_folders().iter().map(|folder| format!("-L{}", folder.display())).collect()
    }

    pub fn compile(&self, unit: &Unit, limit: Duration) -> Result<Compiled<Ptx>> {
        let folder = files::scratch()?;
        // nvcc hands file names to a shell, so the user's own name goes in a directive only.
        let source = format!("#line 1 {:?}\n{}", unit.name, unit.with_probes());
        std::fs::write(folder.path().join("unit.cu"), source)?;
        let mut nvcc = self.nvcc(folder.path());
        nvcc.args(&unit.flags).arg(format!("-arch={}", unit.arch)).args(["-ptx", "unit.cu"]);
        let run = process::run(&mut nvcc, limit)?;
        ensure!(run.status.is_some(), "nvcc did not finish in {} s", limit.as_secs());
        if !run.succeeded() {
            return Ok(Err(run.log()));
        }
        let text = std::fs::read(folder.path().join("unit.ptx"))?;
        Ok(Ptx::from_probed(&String::from_utf8_lossy(&text), unit, run.log()))
    }

    /// A cubin from PTX, under the nvcc flags that the PTX was made with.
    pub fn assemble(
        &self,
        ptx: &str,
        card: Arch,
        nvcc_flags: &[String],
        limit: Duration,
    ) -> Result<Compiled<Vec<u8>>> {
        let folder = files::scratch()?;
        std::fs::write(folder.path().join("unit.ptx"), ptx)?;
        let mut ptxas = Command::new(self.root.join("bin/ptxas"));
        ptxas.current_dir(&folder).args(flags::for_ptxas(nvcc_flags));
        ptxas.arg(format!("-arch={card}")).args(["-m64", "unit.ptx", "-o", "unit.cubin"]);
        let run = process::run(&mut ptxas, limit)?;
        ensure!(run.status.is_some(), "ptxas did not finish in {} s", limit.as_secs());
        if !run.succeeded() {
            return Ok(Err(run.log()));
        }
        Ok(Ok(std::fs::read(folder.path().join("unit.cubin"))?))
    }
}
