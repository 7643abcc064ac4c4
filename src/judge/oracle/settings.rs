//! The options that go with `--oracle`, and the builds that they describe.

use crate::judge::experiment::{Build, Comparison, Tolerance, Validator, Waiver};
use crate::ptx::Arch;
use crate::shrink::case::Language;
use crate::toolchain::executor::RunOn;
use crate::toolchain::toolkit::{self, flags};
use anyhow::{Context, Result, anyhow, ensure};
use std::time::Duration;

/// The oldest architecture that every supported toolkit has, and CUDA 13's default.
const DEFAULT_ARCH: Arch = Arch::plain(75);

/// What the input itself says of how it is built.
#[derive(Clone)]
pub struct InputTraits {
    pub language: &'static dyn Language,
    pub targets: Vec<Arch>,
    /// The toolkit of its compile command, which is used if the options name none.
    pub toolkit: Option<String>,
}

#[derive(Clone, clap::Args)]
#[group(skip)]
#[command(next_help_heading = "Oracle")]
pub struct Settings {
    /// The folder that holds bin/nvcc, or an installed version [default: from the compile command,
    /// CUDA_HOME, PATH, the usual folders, NVIDIA's wheels]
    #[arg(long, value_name = "DIR|VERSION")]
    pub toolkit: Option<String>,
    /// For PTX input: the ptxas to use in place of a toolkit's, such as Triton's own
    #[arg(long, value_name = "PATH", conflicts_with = "toolkit")]
    pub ptxas: Option<String>,
    #[arg(long, value_name = "WHERE", default_value = "auto", help = format!("Where kernels run: {}. cpu is the PTX interpreter, and sass simulates the machine code", RunOn::usage()))]
    pub run_on: RunOn,
    /// For `differs`: the right build, as nvcc flags and any of --toolkit, --ptxas and --run-on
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

impl Settings {
    /// The defaults, for checked runs in the interpreter.
    pub(super) fn for_checks(toolkit: Option<String>, waivers: Vec<Waiver>) -> Self {
        let (ptxas, good, bad, tolerance, pattern, hang_after) = Default::default();
        let (run_on, control) = (RunOn::cpu(), Arch::plain(90));
        Self { toolkit, ptxas, run_on, good, bad, control, tolerance, waivers, pattern, hang_after }
    }

    pub(super) fn comparison(
        &self,
        input: &InputTraits,
        (good, bad): (Build, Build),
        control: Option<Build>,
    ) -> Comparison {
        let build = good.interpreted().unoptimised(input.language);
        let (validator, tolerance) =
            (Validator { build, waivers: self.waivers.clone() }, self.tolerance);
        Comparison { good, bad, control, validator, tolerance }
    }

    /// `build` is a value of `--good` or `--bad`. Its own targets win over `targets`.
    pub(super) fn build(&self, build: &str, targets: &[Arch]) -> Result<Build> {
        let mut words =
            shlex::split(build).with_context(|| format!("the quotes in `{build}` do not match"))?;
        let mut take = |name: &str| {
            let at = words.iter().position(|word| word.split('=').next() == Some(name))?;
            let glued = words.remove(at).split_once('=').map(|(_, value)| value.to_owned());
            glued.or_else(|| (at < words.len()).then(|| words.remove(at)))
        };
        let toolkit = toolkit::find(
            take("--toolkit").or_else(|| take("--ptxas")).or(self.toolkit.clone()).as_deref(),
        )?;
        let run_on = take("--run-on")
            .map_or(Ok(self.run_on.clone()), |text| text.parse())
            .map_err(|why| anyhow!("--run-on: {why}"))?;
        let words = flags::read(&words, &std::env::current_dir()?)?;
        let own = flags::targets(&words);
        let targets = if own.is_empty() { targets } else { &own };
        let executor = run_on.choose(targets.last().copied().unwrap_or(DEFAULT_ARCH))?;
        let card = executor.card().map(|card| card.arch);
        let nearest = |card: Arch| {
            let older =
                targets.iter().copied().filter(|it| it.number < card.number && it.suffix.is_none());
            Arch::best_for(targets, card.number).or(older.max_by_key(|it| it.number))
        };
        let arch =
            card.and_then(nearest).or(targets.last().copied()).or(card).unwrap_or(DEFAULT_ARCH);
        let flags = flags::without_target(&words);
        let strict_floats = !self.tolerance.is_given();
        ensure!(
            !strict_floats
                || flags::strict_floats(&flags).len() > flags.len()
                || flags.contains(&"-fmad=false".into()),
            "`{build}` changes how floats round; say how much of a difference is a wrong answer with --rtol or --atol"
        );
        Ok(Build { toolkit, arch, flags, executor, strict_floats })
    }
}
