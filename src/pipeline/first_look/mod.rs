//! The first look at an input: finds the launch and the form of the source in which the oracle sees
//! the fault.

mod captured;
mod cure;
mod draft;
mod launch;
mod memory_limit;
mod narrow;
mod program;
mod survey;

pub use survey::Survey;

use crate::judge::experiment::Comparison;
use crate::judge::oracle::{self, About, Manner, Question, Started};
use crate::pipeline::input::{Input, Reading};
use crate::shrink::case::{Setup, launch_file};
use crate::support::cache::Key;
use crate::support::cancel;
use crate::support::output::remark;
use crate::toolchain::answer::{
    Absence, Answer, NotShown, Obstacle, Reach, SourceFault, fail, optional,
};
use crate::toolchain::toolkit::{self, environment, flags};
use crate::toolchain::tools::Tools;
use captured::Captured;
use launch::{FirstLook, Origin};
use std::cell::RefCell;
use std::path::PathBuf;
use survey::Surveying;

/// What is to become of the case.
#[derive(Clone, Copy)]
pub enum Purpose<'a> {
    /// Its kernel needs no name that a reproducer could launch.
    Answer,
    Reproducer,
    /// No oracle is asked.
    Findings(&'a RefCell<Survey>),
}

/// The question that `options` ask about this input.
pub fn question(options: &oracle::Options, input: &Input) -> anyhow::Result<Question> {
    let Input { language, targets, toolkit, .. } = input;
    Question::new(
        options,
        About { language: *language, targets: targets.clone(), toolkit: toolkit.clone() },
    )
}

/// Stands for every header that a build of `input` may read, as it is now.
pub fn headers_key(input: &Input, question: &Question) -> anyhow::Result<Key> {
    let mut sources = vec![input.options.file.clone()];
    sources.extend(input.companions.iter().filter(|it| it.ends_with(".cu")).map(PathBuf::from));
    let Reading { toolkit, flags, .. } = reading(question);
    let good = question.comparison.as_ref().map(|builds| &builds.good);
    let flags = [&input.flags[..], &flags, good.map_or(&[], |build| &build.flags)].concat();
    let mut toolkits = Vec::from_iter(toolkit.iter().chain(good.map(|build| &build.toolkit)));
    toolkits.dedup();
    environment::headers_key(&sources, &flags, &toolkits)
}

/// Further sources with device code become a part of `input`. Code that the card at hand cannot run
/// makes `question` one for the interpreter.
pub fn at(
    input: &mut Input,
    tools: &Tools,
    question: &mut Question,
    purpose: Purpose,
) -> Answer<Started> {
    let started = at_all_sources(&mut *input, tools, question, purpose);
    if let Err(NotShown::CannotTell(obstacle @ Obstacle::Unassembled { advice, .. })) = &started {
        let Some(on_the_cpu) = question.off_the_card()? else {
            fail!("{obstacle}\nTry --run-on cpu.");
        };
        remark!(
            "note: {advice}, so the interpreter runs it: {}",
            obstacle.complaint().unwrap_or_default()
        );
        *question = on_the_cpu;
        return at_all_sources(input, tools, question, purpose);
    }
    started
}

/// Checks every launch. Any trouble is a gap in the survey.
pub fn survey(input: &mut Input, tools: &Tools, question: &Question) -> Survey {
    let survey = RefCell::default();
    let ended = at_all_sources(input, tools, question, Purpose::Findings(&survey));
    let mut survey: Survey = survey.into_inner();
    match ended {
        Ok(_) | Err(NotShown::Absent(_)) => {}
        Err(NotShown::SourceFault(SourceFault::Checked(findings, _))) => {
            survey.add(findings);
            survey.gaps.push("what would follow the finding that ends the run".into());
        }
        Err(_) if cancel::is_cancelled() => survey.gaps.push(
            "the time limit passed in a build or in the program's own code; raise --time-limit"
                .into(),
        ),
        Err(other) => survey.gaps.push(other.to_string()),
    }
    if let Some(path) = unedited_draft(input) {
        survey.qualify(&path);
    }
    survey
}

fn at_all_sources(
    input: &mut Input,
    tools: &Tools,
    question: &Question,
    purpose: Purpose,
) -> Answer<Started> {
    if let Some(mut joined) = input.joined()?.filter(|_| question.comparison.is_some()) {
        let started = at_one_source(&mut joined, tools, question, purpose);
        let is_unbuilt = matches!(started, Err(NotShown::CannotTell(Obstacle::Unbuilt { .. })));
        // Sources that do not build as one can still be linked, if their device code stands alone.
        if flags::is_relocatable(&input.flags) || !is_unbuilt {
            *input = joined;
            return started;
        }
    }
    at_one_source(input, tools, question, purpose)
}

fn reading(question: &Question) -> Reading {
    let is_for_a_script = question.manner() == Manner::ReadsText;
    match &question.comparison {
        Some(builds) => Reading {
            toolkit: Some(builds.bad.toolkit.clone()),
            arch: Some(builds.bad.arch),
            flags: builds.bad.flags.clone(),
            may_expand: flags::macros(&builds.good.flags) == flags::macros(&builds.bad.flags),
            is_for_a_script,
        },
        None => Reading {
            toolkit: toolkit::find(question.options.toolkit.as_deref()).ok(),
            arch: question.about.targets.last().copied(),
            flags: Vec::new(),
            may_expand: true,
            is_for_a_script,
        },
    }
}

fn at_one_source(
    input: &mut Input,
    tools: &Tools,
    question: &Question,
    purpose: Purpose,
) -> Answer<Started> {
    let forms = input.forms(&reading(question))?;
    let look = FirstLook {
        tools,
        question,
        forms: &forms,
        is_only_asking: !matches!(purpose, Purpose::Reproducer),
        surveying: match purpose {
            Purpose::Findings(survey) => Some(Surveying { survey, origins: &input.origins }),
            _ => None,
        },
        accused: Default::default(),
        other_findings: Default::default(),
    };
    let Some(comparison) = &question.comparison else {
        return look.at(&Setup::default(), Origin::LaunchFile);
    };
    let mut answer = at_launches(input, &look, comparison);
    if let Err(NotShown::Absent(absence)) = &answer {
        let mut findings = absence.lesser.list.clone();
        findings.sort_by_key(|it| (!it.kind.is_fatal(), !it.kind.is_error()));
        if findings.first().is_some_and(|it| it.kind.is_fatal()) {
            answer = Err(NotShown::SourceFault(SourceFault::checked(findings, Reach::Finished)));
        }
    }
    if let Err(
        NotShown::SourceFault(SourceFault::Checked(findings, _))
        | NotShown::Absent(Absence { lesser: findings, .. }),
    ) = &mut answer
        && let Some(first) = findings.list.first().filter(|_| input.language.has_front_end())
    {
        match cancel::stage(None, || cure::of(first, input, &look, comparison))? {
            (cure, None) => findings.cure = optional(cure)?.flatten().map(Box::new),
            // The time limit costs the cure, and not the finding.
            (_, Some(cancel::Reason::TimeLimit)) => {}
            (_, Some(_)) => return Err(crate::support::exit::Interrupted.into()),
        }
    }
    input.other_findings = look.other_findings.take();
    answer
}

/// The launch file or capture that the user names, or else the launch file beside the source.
fn launch_path(input: &Input) -> Option<PathBuf> {
    let beside = input.options.file.with_extension("launch.toml");
    input.options.launch.clone().or(Some(beside).filter(|path| path.is_file()))
}

fn unedited_draft(input: &Input) -> Option<PathBuf> {
    launch_path(input).filter(|path| launch_file::is_unedited_draft(path))
}

fn at_launches(input: &Input, look: &FirstLook, comparison: &Comparison) -> Answer<Started> {
    let file = &input.options.file;
    let beside = file.with_extension("launch.toml");
    if let Some(path) = launch_path(input) {
        return match Captured::at(&path, file)? {
            Some(captured) => captured.first_wrong_launch(look, comparison),
            None => {
                let answer = look.at(&launch_file::read(&path)?, Origin::LaunchFile);
                match unedited_draft(input).filter(|_| look.surveying.is_none()) {
                    Some(path) => draft::qualified(answer, &path),
                    None => answer,
                }
            }
        };
    }
    if !look.forms[0].cpp().tokens.windows(2).any(|it| it[0].text == "main" && it[1].text == "(") {
        fail!(
            "{} has no main, and there is no {} to say how it is launched. Draft one with: reduce init {}",
            input.name,
            beside.display(),
            shlex::try_quote(&file.to_string_lossy())?
        );
    }
    program::at(input, look, comparison)
}
