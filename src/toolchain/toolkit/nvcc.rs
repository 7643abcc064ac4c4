//! The toolkit's own programs: nvcc and ptxas.

use super::{Compiled, Toolkit, Unit, flags};
use crate::ptx::{Arch, Ptx};
use crate::support::cache::{self, Key};
use crate::support::exit::NoAnswer;
use crate::support::files;
use crate::support::process::{self, Finished};
use crate::support::sync;
use anyhow::{Result, bail, ensure};
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::sync::{LazyLock, Mutex};
use std::time::Duration;
use tempfile::TempDir;

const TOOL_TIMEOUT: Duration = Duration::from_secs(600);

/// Runs a compiler. A timeout is an error, since it says nothing about the source.
fn run_compiler(command: &mut Command, limit: Duration) -> Result<Finished> {
    let run = process::run(command, limit)?;
    ensure!(
        run.status.is_some(),
        NoAnswer(format!("the compiler did not finish in {} s", limit.as_secs()))
    );
    Ok(run)
}

impl Toolkit {
    /// Returns an nvcc command that runs in `folder` and writes nothing outside it.
    pub fn nvcc(&self, folder: &Path) -> Command {
        let mut nvcc = process::tool_in(folder, self.root.join("bin/nvcc"));
        nvcc.env("LC_ALL", "C");
        flags::VARIABLES.iter().for_each(|name| _ = nvcc.env_remove(name));
        nvcc
    }

    /// The wheels' nvcc looks for its libraries in a folder that the wheels do not have.
    pub fn link_flags(&self) -> Vec<String> {
        self.library_folders().iter().map(|folder| format!("-L{}", folder.display())).collect()
    }

    /// Returns an nvcc command that compiles `unit` to `unit.ptx` in `folder`.
    pub(super) fn nvcc_on(&self, unit: &Unit, folder: &Path) -> Result<Command> {
        // nvcc hands file names to a shell, so the user's own name goes in a directive only.
        let source = format!("#line 1 {:?}\n{}", unit.name, unit.with_probes());
        std::fs::write(folder.join("unit.cu"), source)?;
        let mut nvcc = self.nvcc(folder);
        nvcc.args(&unit.flags).arg(unit.arch.front_end().flag()).args(["-ptx", "unit.cu"]);
        Ok(nvcc)
    }

    pub fn compile(&self, unit: &Unit, limit: Duration) -> Result<Compiled<Ptx>> {
        let folder = files::scratch()?;
        let mut nvcc = self.nvcc_on(unit, folder.path())?;
        let run = run_compiler(&mut nvcc, limit)?;
        if !run.succeeded() {
            return Ok(Err(run.log()));
        }
        let text = std::fs::read(folder.path().join("unit.ptx"))?;
        Ok(unit.read_probes(&String::from_utf8_lossy(&text), &run.log()))
    }

    /// Assembles PTX into a cubin, given the nvcc flags that the PTX was compiled with.
    pub fn assemble(
        &self,
        ptx: &str,
        card: Arch,
        nvcc_flags: &[String],
        limit: Duration,
    ) -> Result<Compiled<Vec<u8>>> {
        let (run, folder) = self.ptxas(ptx, card, nvcc_flags, limit)?;
        if !run.succeeded() {
            return Ok(Err(run.log()));
        }
        let mut output = "unit.cubin";
        // Relocatable code cannot be loaded until it is linked.
        if self
            .ptxas_options(card, nvcc_flags)?
            .iter()
            .any(|it| it == "--compile-only" || it == "-ewp")
        {
            let mut nvlink = process::tool_in(folder.path(), self.root.join("bin/nvlink"));
            nvlink.args([&format!("-arch={card}"), output, "-o", "linked.cubin"]);
            let linked = run_compiler(&mut nvlink, limit)?;
            if !linked.succeeded() {
                return Ok(Err(linked.log()));
            }
            output = "linked.cubin";
        }
        Ok(Ok(std::fs::read(folder.path().join(output))?))
    }

    /// Returns the options that nvcc would pass to ptxas, except the files and the architecture.
    /// The result is cached.
    pub fn ptxas_options(&self, arch: Arch, nvcc_flags: &[String]) -> Result<Vec<String>> {
        static KNOWN: LazyLock<Mutex<HashMap<Key, Vec<String>>>> = LazyLock::new(Mutex::default);
        let known = || sync::lock(&KNOWN);
        if !self.has_nvcc() {
            return Ok(flags::ptxas_alone(nvcc_flags));
        }
        let relevant_flags = flags::affecting_ptxas(nvcc_flags);
        let key = cache::key(&(self, arch, &relevant_flags));
        if let Some(options) = known().get(&key) {
            return Ok(options.clone());
        }
        let folder = files::scratch()?;
        let mut nvcc = self.nvcc(folder.path());
        let run = run_compiler(
            nvcc.args(relevant_flags).arg(arch.flag()).args(["--dryrun", "-cubin", "unit.cu"]),
            TOOL_TIMEOUT,
        )?;
        let command = run.stderr.lines().find_map(|line| line.strip_prefix("#$ ptxas "));
        // The options end at the first quote, since nvcc quotes only the file names.
        let options = command.and_then(|command| shlex::split(command.split(" \"").next()?));
        let Some(mut options) = options else {
            bail!(NoAnswer(format!("nvcc would not run ptxas with these flags:\n{}", run.log())));
        };
        options.retain(|option| !option.starts_with("-arch=") && option != "-m64");
        known().insert(key, options.clone());
        Ok(options)
    }

    fn ptxas(
        &self,
        ptx: &str,
        card: Arch,
        nvcc_flags: &[String],
        limit: Duration,
    ) -> Result<(Finished, TempDir)> {
        let folder = files::scratch()?;
        std::fs::write(folder.path().join("unit.ptx"), ptx)?;
        let mut ptxas = process::tool_in(folder.path(), self.ptxas_path());
        ptxas.args(self.ptxas_options(card, nvcc_flags)?);
        ptxas.arg(format!("-arch={card}")).args(["unit.ptx", "-o", "unit.cubin"]);
        Ok((run_compiler(&mut ptxas, limit)?, folder))
    }

    /// Whether a whole program builds.
    pub fn link(&self, text: &str, arch: Arch, nvcc_flags: &[String]) -> Result<Compiled<()>> {
        let folder = files::scratch()?;
        std::fs::write(folder.path().join("repro.cu"), text)?;
        let mut nvcc = self.nvcc(folder.path());
        nvcc.args(nvcc_flags).args(self.link_flags()).arg(arch.flag()).arg("repro.cu");
        let run = run_compiler(&mut nvcc, TOOL_TIMEOUT)?;
        Ok(if run.succeeded() { Ok(()) } else { Err(run.log()) })
    }

    /// Every real architecture from sm_75 up that this nvcc builds for.
    pub fn architectures(&self) -> Result<Vec<Arch>> {
        let (program, option) = match self.has_nvcc() {
            true => (self.root.join("bin/nvcc"), "--list-gpu-code"),
            false => (self.ptxas_path(), "--help"),
        };
        let listed = process::run(Command::new(program).arg(option), TOOL_TIMEOUT)?.stdout;
        let names = listed.split(['\n', '\'']).filter(|name| name.starts_with("sm_"));
        let mut all: Vec<Arch> = names.filter_map(|name| name.parse().ok()).collect();
        all.retain(|arch| arch.number >= 75 && arch.suffix.is_none());
        all.sort_by_key(|arch| arch.number);
        all.dedup();
        Ok(all)
    }

    /// Whether this nvcc is known not to support `arch`. The result is cached.
    pub fn lacks(&self, arch: Arch) -> bool {
        static LACKS: Mutex<Vec<(PathBuf, Arch, bool)>> = Mutex::new(Vec::new());
        if !self.has_nvcc() {
            return self.release() < arch.first_release().into();
        }
        let mut known = sync::lock(&LACKS);
        if let Some(found) = known.iter().find(|it| it.0 == self.root && it.1 == arch) {
            return found.2;
        }
        let ask = || {
            let folder = files::scratch()?;
            let mut nvcc = self.nvcc(folder.path());
            run_compiler(nvcc.arg(arch.flag()).args(["--dryrun", "-ptx", "unit.cu"]), TOOL_TIMEOUT)
        };
        let Ok(run) = ask() else { return false };
        known.push((self.root.clone(), arch, !run.succeeded()));
        !run.succeeded()
    }

    /// Returns the maximum registers and spilled bytes that ptxas reports for any function.
    pub fn registers_and_spills(
        &self,
        ptx: &str,
        arch: Arch,
        nvcc_flags: &[String],
    ) -> Result<Option<(u32, u32)>> {
        let verbose = [nvcc_flags, &["-Xptxas=-v".into()]].concat();
        let log = self.ptxas(ptx, arch, &verbose, TOOL_TIMEOUT)?.0.log();
        let max_of = |unit: &str| {
            let numbers = log
                .match_indices(unit)
                .filter_map(|(at, _)| log[..at].rsplit(' ').next()?.parse().ok());
            numbers.max()
        };
        Ok(max_of(" registers")
            .map(|registers| (registers, max_of(" bytes spill stores").unwrap_or(0))))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn no_level_of_ptxas_reaches_the_front_end() {
        let toolkit = crate::toolchain::toolkit::find(Some("13.2.51")).expect("run scripts/test");
        let front_end = |flags: &[String]| {
            let mut nvcc = toolkit.nvcc(&std::env::temp_dir());
            nvcc.args(flags).args(["--dryrun", "--keep", "-ptx", "unit.cu"]);
            let steps = run_compiler(&mut nvcc, TOOL_TIMEOUT).unwrap().stderr;
            assert!(steps.contains("cicc"), "{steps}");
            String::from_iter(steps.lines().filter(|line| !line.starts_with("#$ ptxas ")))
        };
        for level in 0..4 {
            let given = [format!("-Xptxas=-O{level}"), "-maxrregcount=24".into()];
            let shared = flags::without_level_of_ptxas(&given);
            assert_eq!(shared, given[1..]);
            assert_eq!(front_end(&shared), front_end(&given));
        }
    }

    #[test]
    fn ptxas_gets_what_nvcc_would_give_it() {
        let toolkit = crate::toolchain::toolkit::find(Some("13.2.51")).expect("run scripts/test");
        for (flag, option) in [
            ("-Ofc=min", "--Ofast-compile=min"),
            ("-lineinfo", "--generate-line-info"),
            ("-split-compile=2", "-split-compile=2"),
            ("-ewp", "-ewp"),
            ("-rdc=true", "--compile-only"),
            ("-Xptxas=-O1,-v", "-O1"),
        ] {
            let (arch, flags) = (Arch::plain(90), [flag.to_owned()]);
            let options = toolkit.ptxas_options(arch, &flags).unwrap();
            assert!(options.contains(&option.into()), "{flag}: {options:?}");
            let ptx = ".version 8.0\n.target sm_90\n.address_size 64\n.visible .entry k() { ret; }";
            assert!(toolkit.assemble(ptx, arch, &flags, TOOL_TIMEOUT).unwrap().is_ok(), "{flag}");
        }
    }
}
