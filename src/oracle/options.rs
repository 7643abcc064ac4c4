//! The user's choice of oracle, and the builds that it stands for.

use super::compare::Tolerance;
use super::guard::{Guard, Waiver};
use super::side::Side;
use super::sides::Sides;
use crate::lab::{Executor, RunOn};
use crate::toolkit::{self, Arch, flags};
use anyhow::{Context, Result, anyhow, ensure};
use std::fmt;
use std::path::PathBuf;
use std::str::FromStr;
use std::time::Duration;

/// The oldest architecture that every supported toolkit has, and CUDA 13's default.
const DEFAULT_ARCH: Arch = Arch::plain(75);

#[derive(Clone, Debug, PartialEq)]
pub enum Spec {
    BadOn(Arch),
    Differs,
    Crash,
    Hang,
    Hazard,
    Script(PathBuf),
}

#[derive(Clone, Debug, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Oracle")]
pub struct Options {
    /// What a smaller case must still show: bad-on-smNN, differs, compiler-crash, compiler-hang,
    /// hazard or script:PATH
    #[arg(long = "oracle", value_name = "SPEC")]
    pub spec: Spec,
    /// The folder that holds bin/nvcc, or an installed version [default: from CUDA_HOME, PATH,
    /// the usual folders, NVIDIA's wheels]
    #[arg(long, value_name = "DIR|VERSION")]
    pub toolkit: Option<String>,
    /// Where kernels run: auto, cpu (the PTX interpreter), gpu, gpu:N, ssh:HOST or ssh:HOST/gpu:N
    #[arg(long, value_name = "WHERE", default_value = "auto")]
    pub run_on: RunOn,
    /// For `differs`: the right build, as nvcc flags and any of --toolkit and --run-on
    #[arg(long, value_name = "BUILD", allow_hyphen_values = true)]
    pub good: Option<String>,
    /// For `differs`: the wrong build, in the same words
    #[arg(long, value_name = "BUILD", allow_hyphen_values = true)]
    pub bad: Option<String>,
    /// For `bad-on-smNN`: an architecture on which the result must stay right
    #[arg(long, value_name = "ARCH", default_value = "sm_90")]
    pub control: Arch,
    #[command(flatten)]
    pub tolerance: Tolerance,
    /// Go on in spite of a finding that you know to be benign
    #[arg(long = "waive", value_name = "KIND[@FILE:LINE]")]
    pub waivers: Vec<Waiver>,
    /// For `compiler-crash`: what nvcc's output must hold, in place of the first run's signature
    #[arg(long = "match", value_name = "REGEX")]
    pub pattern: Option<regex::Regex>,
    /// For `compiler-hang`: how long a compile may take
    #[arg(long, value_name = "TIME", default_value = "60s", value_parser = humantime::parse_duration)]
    pub hang_after: Duration,
}

impl FromStr for Spec {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("bad-on-"), text.strip_prefix("script:")) {
            ("differs", ..) => Ok(Spec::Differs),
            ("compiler-crash", ..) => Ok(Spec::Crash),
            ("compiler-hang", ..) => Ok(Spec::Hang),
            ("hazard", ..) => Ok(Spec::Hazard),
            (_, Some(arch), _) => arch.parse().map(Spec::BadOn),
            (_, _, Some(path)) => Ok(Spec::Script(path.into())),
            _ => Err("the oracles are bad-on-smNN, differs, compiler-crash, compiler-hang, hazard and script:PATH".into()),
        }
    }
}

impl fmt::Display for Spec {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Spec::BadOn(arch) => write!(f, "bad-on-{}", arch.to_string().replace('_', "")),
            Spec::Differs => f.write_str("differs"),
            Spec::Crash => f.write_str("compiler-crash"),
            Spec::Hang => f.write_str("compiler-hang"),
            Spec::Hazard => f.write_str("hazard"),
            Spec::Script(path) => {
                write!(f, "script:{}", path.file_name().unwrap_or_default().display())
            }
        }
    }
}

impl Options {
    /// `target` is the architecture that the input's own flags name.
    pub fn sides(&self, target: Option<Arch>) -> Result<Sides> {
        let (good, bad, control) = match self.spec {
            Spec::Differs => {
                ensure!(
                    self.good != self.bad,
                    "--oracle differs needs two builds, such as --good=-G --bad=-O3, or --good '--toolkit 13.2.86' --bad '--toolkit 13.2.51'"
                );
                let side =
                    |words: &Option<String>| self.side(words.as_deref().unwrap_or(""), target);
                (side(&self.good)?, side(&self.bad)?, None)
            }
            Spec::BadOn(arch) => {
                // `-arch=sm_120a` among the flags says more than the oracle's name does.
                let bad = self.side(
                    "",
                    target
                        .filter(|target| target.number == arch.number && arch.suffix.is_none())
                        .or(Some(arch)),
                )?;
                let control = (self.control.number != arch.number)
                    .then(|| Side { arch: self.control, ..bad.clone() });
                (bad.with_flags(&["-G"]), bad, control)
            }
            _ => {
                let side = Self { run_on: RunOn::Cpu, ..self.clone() }
                    .side("", target.or(Some(self.control)))?;
                (side.with_flags(&["-G"]), side, None)
            }
        };
        Ok(Sides {
            guard: Guard::new(&good, &self.waivers),
            good,
            bad,
            control,
            tolerance: self.tolerance,
        })
    }

    fn side(&self, build: &str, target: Option<Arch>) -> Result<Side> {
        let mut words =
            shlex::split(build).with_context(|| format!("the quotes in `{build}` do not match"))?;
        let mut take = |name: &str| {
            let at = words.iter().position(|word| word.split('=').next() == Some(name))?;
            let glued = words.remove(at).split_once('=').map(|(_, value)| value.to_owned());
            glued.or_else(|| (at < words.len()).then(|| words.remove(at)))
        };
        let toolkit = toolkit::find(take("--toolkit").or(self.toolkit.clone()).as_deref())?;
        let run_on = take("--run-on")
            .map_or(Ok(self.run_on.clone()), |text| text.parse())
            .map_err(|why| anyhow!("--run-on: {why}"))?;
        let target = flags::target(&words).or(target);
        let executor = Executor::choose(run_on, target.unwrap_or(DEFAULT_ARCH))?;
        let arch = target.or(executor.card().map(|card| card.arch)).unwrap_or(DEFAULT_ARCH);
        let flags = flags::normalised(&flags::without_target(&words), &std::env::current_dir()?);
        let strict_floats = !self.tolerance.is_given();
        ensure!(
            !strict_floats
                || flags::strict_floats(&flags).len() > flags.len()
                || flags.contains(&"-fmad=false".into()),
            "`{build}` changes how floats round; say how much of a difference is a wrong answer with --rtol or --atol"
        );
        Ok(Side { toolkit, arch, flags, executor, strict_floats })
    }
}
