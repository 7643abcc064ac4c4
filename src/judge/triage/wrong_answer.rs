//! The experiments on a wrong answer.

use super::experiments::{NO_GPU, Trial};
use super::verdict::Evidence;
use super::workaround;
use super::{
    Cell, Cures, Diagnosis, Request, Row, Table, Verdict, culprit, doubts, host, listings, toolkits,
};
use crate::judge::diagnosis::{Log, Quoted};
use crate::judge::experiment::{
    Build, Comparison, Difference, EvidenceGap, Observation, Stage, sanitizer,
};
use crate::ptx::Feature;
use crate::shrink::case::Case;
use crate::support::process::{at_once, beside, has_spare_threads};
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::executor::Witness;
use crate::toolchain::toolkit::flags;
use crate::toolchain::toolkit::flags::LEAST_OF_PTXAS;
use crate::toolchain::tools::{Compiler, Tools};

const DETERMINISM_RUNS: usize = 100;
/// Each run that faults or hangs costs a process.
const COSTLY_RUNS: usize = 5;

pub fn diagnose(
    request: &Request,
    comparison: &Comparison,
    case: &Case,
    cures: impl FnOnce() -> Answer<Cures> + Send,
) -> Answer<Diagnosis> {
    let (tools, bad) = (request.tools, &comparison.bad);
    let seen = comparison.sight_fully(tools, case)?;
    let trial = Trial::new(tools, comparison, &seen);
    let (mut diagnosis, mut further) = (Diagnosis::default(), Diagnosis::default());
    let (cures, thorough) = rayon::join(
        || {
            // The verdict asks these too, once it has the cures.
            let ahead = || {
                has_spare_threads().then(|| {
                    rayon::join(
                        || drop(host::opinion(tools, bad, (case, &seen))),
                        || drop(comparison.guilty_promises(tools, Compiler::Nvcc, case, &seen)),
                    )
                })
            };
            let cures = rayon::join(cures, ahead).0?;
            weigh(request, &trial, comparison, (case, &seen), &cures, &mut diagnosis)
                .map(|()| cures)
        },
        || {
            request
                .is_thorough
                .then(|| explore(request, &trial, comparison, (case, &seen), &mut further))
        },
    );
    let cures = cures?;
    thorough.transpose()?;
    diagnosis.tables.extend(further.tables);
    diagnosis.tables.extend(Some(cures.table(case)).filter(|table| !table.rows.is_empty()));
    diagnosis.checks.extend(further.checks);
    let trigger = |at: usize| {
        let word =
            |offset: usize| case.source.tokens.get(at + offset).map_or("", |token| &token.text[..]);
        if word(0) == "#" { format!("#pragma {}", word(2)) } else { word(0).to_owned() }
    };
    if diagnosis.verdict.advice().is_some() {
        let mut findings = cures.in_the_original.clone();
        // Those of the kinds that are left in the result are the cause.
        findings.retain(|it| {
            seen.checked
                .iter()
                .flat_map(|checked| &checked.run.findings)
                .any(|left| left.kind == it.kind)
        });
        findings.sort_by_key(|it| {
            it.kind.breaks_restrict() != (diagnosis.verdict == Verdict::RestrictContract)
        });
        diagnosis.own_findings = Quoted::all(&findings, request.origins);
    }
    let needs = cures.needed().map(trigger).collect::<std::collections::BTreeSet<_>>();
    let what = match seen.difference {
        Difference::Faults { .. } => "Kernel faults",
        Difference::Hangs => "Kernel hangs",
        _ => "Wrong result",
    };
    let with = needs.first().map_or(String::new(), |trigger| format!(", triggered by `{trigger}`"));
    Ok(Diagnosis {
        title: format!(
            "{what} from optimised {} code with CUDA {}{with}",
            bad.arch, bad.toolkit.version
        ),
        ran_on: Some(bad.describe()),
        slack: seen.slack(case),
        difference: Some(seen.difference.clone()),
        findings: seen.checked.as_ref().map_or(Vec::new(), |checked| checked.run.findings.clone()),
        triggers: needs.into_iter().collect(),
        toolkits: further.toolkits,
        listings: further.listings,
        culprit: further.culprit,
        logs: further.logs,
        ..diagnosis
    })
}

/// What the verdict rests on.
fn weigh(
    request: &Request,
    trial: &Trial,
    comparison: &Comparison,
    (case, seen): (&Case, &Observation),
    cures: &Cures,
    diagnosis: &mut Diagnosis,
) -> Answer {
    let (tools, bad) = (trial.tools, &comparison.bad);
    let stage = comparison.stage(tools, case, seen)?;
    let unoptimised = bad.unoptimised(case.language);
    let twin = trial.row(
        format!("unoptimised build ({})", case.language.unoptimising_flag()),
        &unoptimised,
        case,
    )?;
    let (repeats, is_steady) = determinism(tools, comparison, case, seen)?;
    let (mut doubts, cause, mut checks) =
        match doubts::remaining(request, comparison, (case, seen), stage, cures)? {
            Some(left) => (Some(left.doubts), left.cause, left.checks),
            None => (None, None, Vec::new()),
        };
    diagnosis.is_simulated = stage == Stage::Machine && bad.executor.is_simulation();
    // A fault of the simulator's own would mostly spoil the unoptimised cubins too.
    let is_confirmed = twin.cell == Cell::Right
        || match diagnosis.is_simulated {
            true => trial.run(&bad.with_flags(&[LEAST_OF_PTXAS]), case)? == Cell::Right,
            false => case.language.has_front_end(),
        };
    if !is_confirmed {
        doubts.iter_mut().for_each(|doubts| doubts.add(EvidenceGap::Unconfirmed, []));
    }
    let unheld_forms =
        diagnosis.is_simulated.then(|| bad.unheld_forms(tools, &seen.bad, trial.budget));
    let on_the_host = host::opinion(tools, bad, (case, seen))?;
    let is_exact =
        seen.checked.as_ref().is_some_and(|it| !it.built.ptx.has(Feature::FloatArithmetic));
    if is_exact && on_the_host.as_ref().is_some_and(|row| row.cell != Cell::Right) {
        doubts.iter_mut().for_each(|doubts| doubts.add(EvidenceGap::HostDisagrees, []));
    }
    let mut evidence = Evidence {
        of_the_input: None,
        unheld_forms: unheld_forms.transpose()?.map(Vec::from_iter),
        stage,
        doubts,
        cause: cause.as_ref().map(|it| (it.doubt, it.change.action.clone())),
        cures_the_original: cause.as_ref().is_some_and(|it| it.in_original.is_some()),
        // On a card the twin could have the same back-end fault, so the interpreter is asked too.
        is_one_program: twin.cell == Cell::Right
            || trial.run(&unoptimised.interpreted(), case)? == Cell::Right,
        is_steady,
        is_native: bad.executor.is_native(bad.arch),
        guilty: comparison
            .guilty_promises(tools, Compiler::Nvcc, case, seen)?
            .into_iter()
            .map(|promise| promise.pointer)
            .collect(),
        needs_loose_floats: needs_loose_floats(tools, comparison, case, seen)?,
    };
    // These cost further builds, some of the whole input, so they wait until a compiler stands accused.
    let accuses = |evidence: &Evidence| {
        matches!(evidence.verdict().0, Verdict::CompilerFrontEnd | Verdict::CompilerBackEnd)
    };
    if accuses(&evidence) && stage == Stage::Ptx && case.language.has_front_end() {
        match doubts::right_build(trial, comparison, (case, seen))? {
            Some(right) => checks.push(format!("that another optimised build is right: {right}")),
            None => evidence.doubts.iter_mut().for_each(|it| it.add(EvidenceGap::NoRightBuild, [])),
        }
    }
    let mut caveat = String::new();
    if accuses(&evidence) {
        let input = doubts::of_the_input(request, comparison, case, stage, cures)?;
        (evidence.of_the_input, caveat) = (input.standing, input.caveat());
    }
    (diagnosis.verdict, diagnosis.reason, diagnosis.doubts) = evidence.verdict();
    if accuses(&evidence) {
        diagnosis.reason += &caveat;
    }
    let verdict = diagnosis.verdict;
    diagnosis.workaround =
        workaround::offered(request, comparison, verdict, cause, cures.remedy.as_ref())?;
    let wrong = || Cell::Wrong(seen.difference.to_string());
    let (name, ptx) = match stage {
        Stage::Ptx => (
            "ptx",
            if bad.executor.witnesses(Witness::Ptxas) {
                trial.run(&bad.interpreted(), case)?
            } else {
                wrong()
            },
        ),
        Stage::Machine => ("machine", Cell::Right),
        Stage::Unknown => ("unknown", Cell::NotRun("the interpreter cannot run it".into())),
    };
    let cubin = match bad.executor.witnesses(Witness::Ptxas) {
        true => Row { what: "optimised cubin".into(), cell: wrong(), note: bad.describe() },
        false => {
            let (cell, note) = match comparison.difference_in_machine_code(tools, case, seen)? {
                Some(found) => (
                    found.map_or(Cell::Right, |difference| Cell::Wrong(difference.to_string())),
                    crate::toolchain::executor::simulator(bad.arch)?.describe(bad.arch),
                ),
                None => (Cell::NotRun(NO_GPU.into()), String::new()),
            };
            Row { what: "optimised cubin".into(), cell, note }
        }
    };
    let mut rows = vec![
        twin,
        Row { what: "optimised PTX".into(), cell: ptx, note: bad.interpreted().describe() },
        cubin,
    ];
    rows.splice(0..0, on_the_host);
    (diagnosis.stage, diagnosis.is_flaky) = (Some(name.into()), !is_steady);
    diagnosis.tables = vec![Table::new("Stage", rows), Table::new("Determinism", vec![repeats])];
    if let Some(checked) = &seen.checked {
        diagnosis.checks.push("the interpreter's: races, bounds, alignment, uninitialised values, barriers, warp masks, division and shifts".into());
        diagnosis.checks.extend(
            (case.language.has_front_end() && !checked.doubts.lacks_instrumentation)
                .then(|| "the instrumented build's: signed and pointer overflow, the bounds of members, the lives of locals and `__restrict__` promises".into()),
        );
    }
    diagnosis.checks.extend(checks);
    Ok(())
}

/// With --rtol, or flags that ask for it, the builds are free to round differently.
fn needs_loose_floats(
    tools: &Tools,
    comparison: &Comparison,
    case: &Case,
    seen: &Observation,
) -> Answer<bool> {
    let unoptimised = seen.checked.as_ref().map(|checked| &checked.built);
    let rounds =
        unoptimised.into_iter().chain([&seen.bad]).any(|it| it.ptx.has(Feature::FloatArithmetic));
    if !rounds || (comparison.good.strict_floats && comparison.bad.strict_floats) {
        return Ok(false);
    }
    let mut strict = comparison.clone();
    for build in [&mut strict.good, &mut strict.bad, &mut strict.validator.build] {
        (build.strict_floats, build.flags) = (true, flags::strict_floats(&build.flags));
    }
    Ok(optional(strict.sight(tools, case))?.is_none())
}

fn determinism(
    tools: &Tools,
    comparison: &Comparison,
    case: &Case,
    seen: &Observation,
) -> Answer<(Row, bool)> {
    let bad = &comparison.bad;
    let runs = if matches!(seen.difference, Difference::Faults { .. } | Difference::Hangs) {
        COSTLY_RUNS
    } else {
        DETERMINISM_RUNS
    };
    let what = format!("{runs} runs");
    if bad.executor.is_deterministic() {
        let cell = Cell::NotRun(NO_GPU.into());
        return Ok((Row { what, cell, note: String::new() }, true));
    }
    let run = |_| Comparison::difference(tools, bad, (case, &seen.bad), &seen.reference, (0, 1));
    let wrong: Vec<_> =
        (0..runs).map(run).collect::<Answer<Vec<_>>>()?.into_iter().flatten().collect();
    let is_same = |other: &Difference| match (other, &seen.difference) {
        (Difference::Value(a), Difference::Value(b))
            if a.element.is_float() && (&a.buffer, a.index) == (&b.buffer, b.index) =>
        {
            let (a, b) = (a.element.decode(a.actual).real(), b.element.decode(b.actual).real());
            a.to_bits() == b.to_bits() || (a - b).abs() <= 1e-3 * b.abs()
        }
        (a, b) => a == b,
    };
    let is_steady = wrong.len() == runs && wrong.iter().all(is_same);
    let how = if wrong.iter().all(is_same) {
        "each time in the same way"
    } else {
        "in more than one way"
    };
    Ok((
        Row {
            what,
            cell: Cell::Wrong(format!("{} of {runs}, {how}", wrong.len())),
            note: bad.describe(),
        },
        is_steady,
    ))
}

/// What tells an engineer where to look.
fn explore(
    request: &Request,
    trial: &Trial,
    comparison: &Comparison,
    (case, seen): (&Case, &Observation),
    diagnosis: &mut Diagnosis,
) -> Answer {
    let (tools, bad) = (request.tools, &comparison.bad);
    let survey = || {
        toolkits::survey(request, (&bad.toolkit, Some(bad.arch)), |toolkit| {
            trial.run(&Build { toolkit: toolkit.clone(), ..bad.clone() }, case)
        })
    };
    let stage = comparison.stage(tools, case, seen)?;
    let listings = || {
        let is_right = |build: &Build| matches!(trial.run(build, case), Ok(Cell::Right));
        let neighbours = culprit::neighbours(bad, case, stage);
        let mut tried = neighbours.iter().zip(at_once(&neighbours, is_right));
        let nearest = tried.find_map(|(build, is_right)| is_right.then_some(build));
        listings::listings(tools, case, nearest.unwrap_or(&comparison.good), bad)
    };
    let tables = || {
        let others = || rayon::join(survey, || trial.architectures(bad, case));
        rayon::join(|| trial.flags(bad, case), others)
    };
    let ((culprit, (flags, (survey, architectures))), (logs, listings)) = beside(
        || rayon::join(|| culprit::of(trial, bad, (case, seen), stage), tables),
        // Each of these ends in a slow tool.
        || beside(|| sanitizer::of_build(tools, bad, &seen.bad), listings),
    );
    let (flags, (toolkits, range)) = (flags?, survey?);
    (diagnosis.listings, diagnosis.culprit) = (listings?, culprit?);
    (diagnosis.tables, diagnosis.toolkits) = (vec![flags, architectures?, toolkits], range);
    let (logs, mut rows) = (logs?, Vec::new());
    for log in logs {
        let cell = match log.is_clean {
            Some(true) => Cell::Right,
            Some(false) => Cell::Wrong(format!("see {}", Log::Sanitizer(log.tool).file_name())),
            None => Cell::NotRun("it did not finish".into()),
        };
        diagnosis.checks.extend((cell == Cell::Right).then(|| log.as_check()));
        rows.push(Row { what: log.tool.into(), cell, note: "on the optimised build".into() });
        diagnosis.logs.push((Log::Sanitizer(log.tool), log.text));
    }
    if rows.is_empty() {
        rows.push(Row {
            what: "compute-sanitizer".into(),
            cell: Cell::NotRun(
                match bad.executor.witnesses(Witness::Card) {
                    true => "it is not on this machine, or the GPU is not",
                    false => NO_GPU,
                }
                .into(),
            ),
            note: String::new(),
        });
    }
    diagnosis.tables.push(Table::new("compute-sanitizer", rows));
    Ok(())
}
