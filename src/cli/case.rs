//! The commands that work on one input: the main job, `triage`, `check` and `init`.

use super::Resources;
use crate::findings::Finding;
use crate::judge::oracle;
use crate::pipeline::input::{self, Input};
use crate::pipeline::job::Job;
use crate::pipeline::prepare;
use crate::pipeline::reproduce::{self, Purpose};
use crate::report::Report;
use crate::support::cancel;
use crate::support::exit::{Exit, Interrupted};
use crate::support::files;
use crate::support::output::answer;
use crate::support::progress::Display;
use crate::toolchain::answer::{Absence, Findings, NotShown, Reach, SourceFault};
use anyhow::{Result, ensure};
use console::style;
use std::path::{Path, PathBuf};
use std::time::Duration;

#[derive(clap::Args)]
#[group(skip)]
pub struct Triage {
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    oracle: oracle::Options,
    /// Where the results go [default: NAME-reduced]
    #[arg(short, long, value_name = "DIR", help_heading = "Output")]
    output: Option<PathBuf>,
    /// Find the first bad and the first fixed release. This downloads toolkits
    #[arg(long, help_heading = "Output")]
    bisect_toolkits: bool,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
#[group(skip)]
pub struct Reduce {
    #[command(flatten)]
    common: Triage,
    /// Stop after this long, such as 90s or 8h, and report the best so far
    #[arg(long, value_name = "TIME", value_parser = humantime::parse_duration, help_heading = "Resources")]
    time_limit: Option<Duration>,
    /// Give everything in the result a name that tells nothing
    #[arg(long, help_heading = "Output")]
    anonymize: bool,
    /// Show what each pass tried and removed
    #[arg(long, help_heading = "Output")]
    stats: bool,
}

#[derive(clap::Args)]
pub struct Check {
    #[command(flatten)]
    input: input::Options,
    #[command(flatten)]
    oracle: oracle::Options,
    /// Print the answer as JSON
    #[arg(long, help_heading = "Output")]
    json: bool,
    #[command(flatten)]
    resources: Resources,
}

#[derive(clap::Args)]
pub struct Init {
    /// A CUDA source or PTX with kernels in it
    file: PathBuf,
    /// The toolkit whose preprocessor reads it
    #[arg(long, value_name = "DIR|VERSION")]
    toolkit: Option<String>,
    /// Flags for nvcc
    #[arg(last = true, value_name = "NVCC_FLAGS")]
    flags: Vec<String>,
}

/// An answer other than "it shows", as the command line gives it.
struct Refusal {
    exit: Exit,
    reason: String,
    findings: Findings,
}

impl Refusal {
    fn of(answer: NotShown, input: &Input) -> Result<Self> {
        let (exit, reason, findings) = match answer {
            NotShown::Error(error) => return Err(error),
            NotShown::Absent(Absence { mut why, lesser, .. }) => {
                if !lesser.list.is_empty() {
                    why += match lesser.list.iter().any(|it| it.kind.is_undefined()) {
                        true => {
                            "\nBut the source has undefined behaviour, which another build or card may bring out:\n"
                        }
                        false => "\nBut there is a warning:\n",
                    };
                    why += excerpt(&lesser, input).trim_end();
                }
                (Exit::NotShown, why, lesser)
            }
            NotShown::CannotTell(obstacle) => {
                (Exit::Usage, obstacle.to_string(), Findings::default())
            }
            NotShown::SourceFault(SourceFault::Checked(findings, reach)) => {
                (Exit::SourceFault, own_fault(&findings, reach, input), findings)
            }
            NotShown::SourceFault(fault) => {
                (Exit::SourceFault, fault.to_string(), Findings::default())
            }
        };
        Ok(Self { exit, reason, findings })
    }

    fn tell(self) -> Exit {
        super::print_failure(&self.reason);
        self.exit
    }
}

/// The findings with the lines of the user's source, and the cure.
fn excerpt(findings: &Findings, input: &Input) -> String {
    input.origins.explain_with_fix(&findings.list, findings.cure.as_ref().map(|it| &it.advice[..]))
}

fn own_fault(findings: &Findings, reach: Reach, input: &Input) -> String {
    let shrink = match reach {
        Reach::BetweenLaunches | Reach::NotBegun => "",
        _ => ", or shrink it with --oracle hazard",
    };
    let mut advice = format!("Mend it first{shrink}.");
    if matches!(reach, Reach::Finished | Reach::BetweenLaunches) {
        advice += &format!(" If it is benign, add --waive {}.", findings.list[0].kind);
    }
    let (name, excerpt) = (&input.name, excerpt(findings, input));
    format!("{name} has a fault of its own, whatever the compiler does:\n{excerpt}{advice}")
}

fn interrupted(error: anyhow::Error, output: &Path) -> anyhow::Error {
    error.context(format!(
        "interrupted; the best result so far is in {}, and the same command goes on from there",
        output.display()
    ))
}

impl Triage {
    pub fn run(self) -> Result<Exit> {
        Ok(self.job(|job| job.reduces = false)?.map_or_else(Refusal::tell, |_| Exit::Success))
    }

    fn job(self, adjust: impl FnOnce(&mut Job)) -> Result<Result<Report, Refusal>> {
        let display = Display::begin("reading the input");
        let mut input = Input::read(&self.input)?;
        let stem = self.input.file.file_stem().unwrap_or_default().to_string_lossy();
        let output = self.output.unwrap_or_else(|| format!("{stem}-reduced").into());
        let lies_within = output.canonicalize().is_ok_and(|output| {
            let mut inputs = self.input.launch.iter().chain([&self.input.file]);
            inputs.any(|file| file.canonicalize().is_ok_and(|file| file.starts_with(&output)))
        });
        ensure!(
            !lies_within,
            "the input lies in the output folder {}, where it could be written over; name another with -o",
            output.display()
        );
        let question = prepare::question(&self.oracle, &input)?;
        let tools = self.resources.tools_for(&input, &question)?;
        let mut job = Job {
            tools: &tools,
            question,
            output,
            reduces: true,
            explores: true,
            time_limit: None,
            anonymizes: false,
            bisects_toolkits: self.bisect_toolkits,
        };
        adjust(&mut job);
        let answer = job.run(&mut input);
        drop(display);
        let report = match answer {
            Ok(report) => report,
            Err(NotShown::Error(error))
                if Exit::of(&error) == Exit::Interrupted && job.output.join("reduced").exists() =>
            {
                return Err(interrupted(error, &job.output));
            }
            Err(other) => return Refusal::of(other, &input).map(Err),
        };
        summarise(&report, &job.output)?;
        if cancel::was_signalled() {
            return Err(interrupted(Interrupted.into(), &job.output));
        }
        Ok(Ok(report))
    }
}

impl Reduce {
    pub fn run(self) -> Result<Exit> {
        let report = self
            .common
            .job(|job| (job.time_limit, job.anonymizes) = (self.time_limit, self.anonymize))?;
        let report = match report {
            Ok(report) => report,
            Err(refusal) => return Ok(refusal.tell()),
        };
        if self.stats {
            answer!(
                "\n{:<12} {:>10} {:>10} {:>15} {:>8}",
                "pass",
                "candidates",
                "successes",
                "tokens removed",
                "seconds"
            )?;
            for (name, pass) in &report.passes {
                answer!(
                    "{name:<12} {:>10} {:>10} {:>15} {:>8.1}",
                    pass.candidates,
                    pass.successes,
                    pass.tokens_removed,
                    pass.seconds
                )?;
            }
        }
        Ok(Exit::Success)
    }
}

fn summarise(report: &Report, output: &Path) -> Result<()> {
    answer!("verdict: {}. {}", style(report.verdict).bold(), report.reason)?;
    report.ran_on.iter().try_for_each(|ran_on| answer!("ran:     {ran_on}"))?;
    let unfinished = match (report.complete, cancel::was_signalled()) {
        (true, _) => "",
        (_, true) => "; interrupted",
        _ => "; stopped by the time limit",
    };
    let (tokens, candidates) = (report.tokens, report.candidates);
    answer!(
        "size:    {} -> {} tokens, {candidates} candidates, {:.1} s{unfinished}",
        tokens.before,
        tokens.after,
        report.seconds
    )?;
    let patch = if output.join("workaround.patch").exists() { " (workaround.patch)" } else { "" };
    let (label, caveat) = match report.workaround_may_only_hide {
        true => ("hides:", "; this may only hide the fault"),
        false => ("cure:", ""),
    };
    report.advice.iter().try_for_each(|advice| answer!("{label:<9}{advice}{patch}{caveat}"))?;
    report.toolkits.fixed.iter().try_for_each(|version| answer!("fixed:   in CUDA {version}"))?;
    let repros = ["repro.cu", "repro.ptx"].into_iter().filter(|name| output.join(name).exists());
    answer!(
        "files:   {} (REPORT.md, {}, run.sh, bundle.tar.gz)",
        output.display(),
        Vec::from_iter(repros).join(", ")
    )
}

impl Check {
    pub fn run(self) -> Result<Exit> {
        let checked = match self.ask() {
            Err(error) if self.json => {
                let (exit, reason) = (Exit::of(&error), super::message(&error));
                let answer = Err(Refusal { exit, reason, findings: Findings::default() });
                Checked { answer, warnings: Vec::new() }
            }
            checked => checked?,
        };
        if self.json { checked.print_json() } else { checked.print() }
    }

    fn ask(&self) -> Result<Checked> {
        let _display = Display::begin("reading the input");
        let mut input = Input::read(&self.input)?;
        let mut question = prepare::question(&self.oracle, &input)?;
        let tools = self.resources.tools_for(&input, &question)?;
        let started = reproduce::run(&mut input, &tools, &mut question, Purpose::Check);
        let answer = match started {
            Ok(started) => Ok((started.evidence, started.notes)),
            Err(other) => Err(Refusal::of(other, &input)?),
        };

        let told = answer.as_ref().err().map_or(&[][..], |refusal| &refusal.findings.list);
        let mut warnings: Vec<(Finding, String)> = Vec::new();
        for finding in input.other_findings.iter().filter(|it| !it.kind.is_error()) {
            let is_waived = question.comparison.iter().any(|it| it.validator.waives(finding));
            let mut known = told.iter().chain(warnings.iter().map(|(known, _)| known));
            if !is_waived && !known.any(|it| (it.kind, &it.sites) == (finding.kind, &finding.sites))
            {
                warnings
                    .push((finding.clone(), input.origins.explain(std::slice::from_ref(finding))));
            }
        }
        Ok(Checked { answer, warnings })
    }
}

struct Checked {
    /// The evidence and the notes, if the fault shows.
    answer: Result<(String, Vec<String>), Refusal>,
    /// Those that the answer does not hold, each with its text.
    warnings: Vec<(Finding, String)>,
}

impl Checked {
    fn print(self) -> Result<Exit> {
        let exit = match self.answer {
            Ok((evidence, notes)) => {
                answer!("the fault shows: {evidence}")?;
                notes.iter().try_for_each(|note| answer!("note: {note}"))?;
                Exit::Success
            }
            Err(Refusal { exit: Exit::NotShown, reason, .. }) => {
                answer!("{reason}")?;
                Exit::NotShown
            }
            Err(refusal) => refusal.tell(),
        };
        self.warnings.iter().try_for_each(|(_, text)| answer!("{}", text.trim_end()))?;
        Ok(exit)
    }

    fn print_json(self) -> Result<Exit> {
        let (exit, reason, notes, findings) = match self.answer {
            Ok((evidence, notes)) => (Exit::Success, evidence, notes, Findings::default()),
            Err(Refusal { exit, reason, findings }) => (exit, reason, Vec::new(), findings),
        };
        let with_level = |finding: &Finding| {
            let mut entry = serde_json::json!(finding);
            entry["level"] = finding.kind.level().into();
            entry
        };
        let all = findings.list.iter().chain(self.warnings.iter().map(|(warning, _)| warning));
        let answer = serde_json::json!({
            "format": 1, "shows": exit == Exit::Success, "exit": exit as u8,
            "reason": reason, "notes": notes, "findings": Vec::from_iter(all.map(with_level)),
            "cure": findings.cure.map(|cure| cure.advice),
        });
        answer!("{answer:#}").map(|()| exit)
    }
}

impl Init {
    pub fn run(self) -> Result<Exit> {
        let path = self.file.with_extension("launch.toml");
        ensure!(!path.exists(), "{} exists already; remove it to get a new draft", path.display());
        let options = input::Options { file: self.file, flags: self.flags, ..Default::default() };
        let draft = input::draft_launch_file(&mut Input::read(&options)?, self.toolkit.as_deref())?;
        files::write_new(&path, draft.text)?;
        draft.caveats.iter().try_for_each(|caveat| answer!("note: {caveat}"))?;
        answer!("wrote {}; set its sizes and values, then run reduce check", path.display())?;
        Ok(Exit::Success)
    }
}
