//! Triage of a wrong answer: gathers the evidence for the verdict, and the details that locate the
//! fault.

use super::tester::{BuildTester, NO_GPU};
use super::verdict::Evidence;
use super::workaround;
use super::{
    Cell, Diagnosis, Request, Row, Table, Verdict, Workarounds, doubts, host, listings, toolkits,
    wrong_instruction,
};
use crate::judge::diagnosis::{Log, Quoted};
use crate::judge::experiment::{
    Build, Comparison, Difference, EvidenceGap, Observation, Stage, sanitizer,
};
use crate::ptx::Feature;
use crate::shrink::case::{Case, CompilerProgram};
use crate::support::process::{has_spare_threads, join_now, map_on_own_threads};
use crate::toolchain::answer::{Answer, optional};
use crate::toolchain::executor::Component;
use crate::toolchain::toolkit::flags;
use crate::toolchain::toolkit::flags::PTXAS_UNOPTIMISED;
use crate::toolchain::tools::{Compiler, Tools};

const DETERMINISM_RUNS: usize = 100;
/// Fewer runs are made if they trap or hang, since each of those needs a new process.
const SLOW_DETERMINISM_RUNS: usize = 5;

pub fn diagnose(
    request: &Request,
    comparison: &Comparison,
    case: &Case,
    trigger_results: impl FnOnce() -> Answer<Workarounds> + Send,
) -> Answer<Diagnosis> {
    let (tools, bad) = (request.tools, &comparison.bad);
    let observation = comparison.observe_instrumented(tools, case)?;
    let tester = BuildTester::new(tools, comparison, &observation);
    let (mut diagnosis, mut details) = (Diagnosis::default(), Diagnosis::default());
    let (trigger_results, thorough) = rayon::join(
        || {
            // `decide_verdict` needs these too, once the triggers have been tested.
            let prefetch = || {
                has_spare_threads().then(|| {
                    rayon::join(
                        || drop(host::test(tools, bad, (case, &observation))),
                        || {
                            drop(comparison.responsible_restricts(
                                tools,
                                Compiler::Nvcc,
                                case,
                                &observation,
                            ))
                        },
                    )
                })
            };
            let trigger_results = rayon::join(trigger_results, prefetch).0?;
            decide_verdict(
                request,
                &tester,
                comparison,
                (case, &observation),
                &trigger_results,
                &mut diagnosis,
            )
            .map(|()| trigger_results)
        },
        || {
            request.is_thorough.then(|| {
                locate_fault(request, &tester, comparison, (case, &observation), &mut details)
            })
        },
    );
    let trigger_results = trigger_results?;
    thorough.transpose()?;
    diagnosis.tables.extend(details.tables);
    diagnosis
        .tables
        .extend(Some(trigger_results.table(case)).filter(|table| !table.rows.is_empty()));
    diagnosis.checks.extend(details.checks);
    let trigger = |at: usize| {
        let word =
            |offset: usize| case.source.tokens.get(at + offset).map_or("", |token| &token.text[..]);
        if word(0) == "#" { format!("#pragma {}", word(2)) } else { word(0).to_owned() }
    };
    if diagnosis.verdict.advice().is_some() {
        let mut findings = trigger_results.in_the_original.clone();
        // The cause is among the kinds of finding that the reduced case still has.
        findings.retain(|it| {
            observation
                .checked
                .iter()
                .flat_map(|checked| &checked.run.findings)
                .any(|kept| kept.kind == it.kind)
        });
        findings.sort_by_key(|it| {
            it.kind.breaks_restrict() != (diagnosis.verdict == Verdict::RestrictContract)
        });
        diagnosis.source_findings = Quoted::all(&findings, request.origins);
    }
    let needs = trigger_results.needed().map(trigger).collect::<std::collections::BTreeSet<_>>();
    let what = match observation.difference {
        Difference::Traps { .. } => "Kernel faults",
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
        allowed_error: observation.allowed_error(case),
        difference: Some(observation.difference.clone()),
        findings: observation
            .checked
            .as_ref()
            .map_or(Vec::new(), |checked| checked.run.findings.clone()),
        triggers: needs.into_iter().collect(),
        toolkits: details.toolkits,
        listings: details.listings,
        culprit: details.culprit,
        logs: details.logs,
        ..diagnosis
    })
}

/// Runs the experiments that the verdict needs, and records it in `diagnosis`.
fn decide_verdict(
    request: &Request,
    tester: &BuildTester,
    comparison: &Comparison,
    (case, observation): (&Case, &Observation),
    trigger_results: &Workarounds,
    diagnosis: &mut Diagnosis,
) -> Answer {
    let (tools, bad) = (tester.tools, &comparison.bad);
    let stage = comparison.stage(tools, case, observation)?;
    let unoptimised = bad.unoptimised(case.language);
    let unoptimised_row = tester.row(
        format!("unoptimised build ({})", case.language.unoptimising_flag()),
        &unoptimised,
        case,
    )?;
    let (repeats, is_reproducible) = determinism(tools, comparison, case, observation)?;
    let (mut doubts, cause, mut checks) = match doubts::remaining(
        request,
        comparison,
        (case, observation),
        stage,
        trigger_results,
    )? {
        Some(remaining) => (Some(remaining.doubts), remaining.cause, remaining.checks),
        None => (None, None, Vec::new()),
    };
    diagnosis.is_simulated = stage == Stage::Machine && bad.executor.is_simulation();
    // A bug in the simulator would mostly make the unoptimised cubins wrong too.
    let is_confirmed = unoptimised_row.cell == Cell::Right
        || match diagnosis.is_simulated {
            true => tester.run(&bad.with_flags(&[PTXAS_UNOPTIMISED]), case)? == Cell::Right,
            // If a PTX input is wrong at `ptxas -O0` too, only the interpreter says what is right.
            false => case.language.compiler() != CompilerProgram::Ptxas,
        };
    if !is_confirmed {
        doubts.iter_mut().for_each(|doubts| doubts.add(EvidenceGap::Unconfirmed, []));
    }
    let unvalidated_variants = diagnosis
        .is_simulated
        .then(|| bad.unvalidated_variants(tools, &observation.bad, tester.budget));
    let on_the_host = host::test(tools, bad, (case, observation))?;
    let is_exact =
        observation.checked.as_ref().is_some_and(|it| !it.built.ptx.has(Feature::FloatArithmetic));
    if is_exact && on_the_host.as_ref().is_some_and(|row| row.cell != Cell::Right) {
        doubts.iter_mut().for_each(|doubts| doubts.add(EvidenceGap::HostDisagrees, []));
    }
    let mut evidence = Evidence {
        input_doubt: None,
        unvalidated_variants: unvalidated_variants.transpose()?.map(Vec::from_iter),
        stage,
        doubts,
        cause: cause.as_ref().map(|it| (it.doubt, it.change.action.clone())),
        rewrite_fixes_original: cause.as_ref().is_some_and(|it| it.in_original.is_some()),
        // On a card the unoptimised build could meet the same back-end bug, so the interpreter is asked
        // too.
        is_same_program: unoptimised_row.cell == Cell::Right
            || tester.run(&unoptimised.interpreted(), case)? == Cell::Right,
        is_reproducible,
        is_native: bad.executor.is_native(bad.arch),
        responsible_pointers: comparison
            .responsible_restricts(tools, Compiler::Nvcc, case, observation)?
            .into_iter()
            .map(|restrict| restrict.pointer)
            .collect(),
        needs_loose_floats: needs_loose_floats(tools, comparison, case, observation)?,
    };
    // These checks cost further builds, some of the whole input, so they run only if a compiler would
    // be blamed.
    let blames_compiler = |evidence: &Evidence| {
        matches!(evidence.verdict().0, Verdict::CompilerFrontEnd | Verdict::CompilerBackEnd)
    };
    if blames_compiler(&evidence) && doubts::needs_right_build(case, stage) {
        match doubts::right_build(tester, comparison, (case, observation))? {
            Some(right) => checks.push(format!("that another optimised build is right: {right}")),
            None => evidence.doubts.iter_mut().for_each(|it| it.add(EvidenceGap::NoRightBuild, [])),
        }
    }
    let mut caveat = String::new();
    if blames_compiler(&evidence) {
        let input = doubts::of_the_input(request, comparison, case, stage, trigger_results)?;
        (evidence.input_doubt, caveat) = (input.possible_cause, input.caveat());
    }
    (diagnosis.verdict, diagnosis.reason, diagnosis.doubts) = evidence.verdict();
    if blames_compiler(&evidence) {
        diagnosis.reason += &caveat;
    }
    let verdict = diagnosis.verdict;
    diagnosis.workaround = workaround::offered(
        request,
        comparison,
        verdict,
        cause,
        trigger_results.workaround.as_ref(),
    )?;
    let wrong = || Cell::Wrong(observation.difference.to_string());
    let (name, ptx) = match stage {
        Stage::Ptx => (
            "ptx",
            if bad.executor.exercises(Component::Ptxas) {
                tester.run(&bad.interpreted(), case)?
            } else {
                wrong()
            },
        ),
        Stage::Machine => ("machine", Cell::Right),
        Stage::Unknown => ("unknown", Cell::NotRun("the interpreter cannot run it".into())),
    };
    let cubin = match bad.executor.exercises(Component::Ptxas) {
        true => Row { what: "optimised cubin".into(), cell: wrong(), note: bad.describe() },
        false => {
            let (cell, note) =
                match comparison.difference_in_machine_code(tools, case, observation)? {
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
        unoptimised_row,
        Row { what: "optimised PTX".into(), cell: ptx, note: bad.interpreted().describe() },
        cubin,
    ];
    rows.splice(0..0, on_the_host);
    (diagnosis.stage, diagnosis.is_flaky) = (Some(name.into()), !is_reproducible);
    diagnosis.tables = vec![Table::new("Stage", rows), Table::new("Determinism", vec![repeats])];
    if let Some(checked) = &observation.checked {
        diagnosis.checks.push("the interpreter's: races, bounds, alignment, uninitialised values, barriers, warp masks, division and shifts".into());
        if case.as_cpp().is_some() && !checked.doubts.lacks_instrumentation {
            diagnosis.checks.push("the instrumented build's: signed and pointer overflow, the bounds of members, the lifetimes of locals and `__restrict__` contracts".into());
        }
    }
    diagnosis.checks.extend(checks);
    Ok(())
}

/// Whether the builds agree with strict floats. With --rtol, or flags that ask for it, they are free to
/// round differently.
fn needs_loose_floats(
    tools: &Tools,
    comparison: &Comparison,
    case: &Case,
    observation: &Observation,
) -> Answer<bool> {
    let unoptimised = observation.checked.as_ref().map(|checked| &checked.built);
    let rounds = unoptimised
        .into_iter()
        .chain([&observation.bad])
        .any(|it| it.ptx.has(Feature::FloatArithmetic));
    if !rounds || (comparison.good.strict_floats && comparison.bad.strict_floats) {
        return Ok(false);
    }
    let mut strict = comparison.clone();
    for build in [&mut strict.good, &mut strict.bad, &mut strict.validator.build] {
        (build.strict_floats, build.flags) = (true, flags::strict_floats(&build.flags));
    }
    Ok(optional(strict.observe(tools, case))?.is_none())
}

/// Repeats the bad build's run. Returns the report's row, and whether every run was wrong in the same
/// way.
fn determinism(
    tools: &Tools,
    comparison: &Comparison,
    case: &Case,
    observation: &Observation,
) -> Answer<(Row, bool)> {
    let bad = &comparison.bad;
    let runs = if matches!(observation.difference, Difference::Traps { .. } | Difference::Hangs) {
        SLOW_DETERMINISM_RUNS
    } else {
        DETERMINISM_RUNS
    };
    let what = format!("{runs} runs");
    if bad.executor.is_deterministic() {
        let cell = Cell::NotRun(NO_GPU.into());
        return Ok((Row { what, cell, note: String::new() }, true));
    }
    let run = |_| {
        Comparison::difference(tools, bad, (case, &observation.bad), &observation.reference, (0, 1))
    };
    let wrong: Vec<_> =
        (0..runs).map(run).collect::<Answer<Vec<_>>>()?.into_iter().flatten().collect();
    let is_same = |other: &Difference| match (other, &observation.difference) {
        (Difference::Value(a), Difference::Value(b))
            if a.element.is_float() && (&a.buffer, a.index) == (&b.buffer, b.index) =>
        {
            let (a, b) = (a.element.decode(a.actual).real(), b.element.decode(b.actual).real());
            a.to_bits() == b.to_bits() || (a - b).abs() <= 1e-3 * b.abs()
        }
        (a, b) => a == b,
    };
    let is_reproducible = wrong.len() == runs && wrong.iter().all(is_same);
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
        is_reproducible,
    ))
}

/// Runs the experiments that tell a compiler engineer where to look.
fn locate_fault(
    request: &Request,
    tester: &BuildTester,
    comparison: &Comparison,
    (case, observation): (&Case, &Observation),
    diagnosis: &mut Diagnosis,
) -> Answer {
    let (tools, bad) = (request.tools, &comparison.bad);
    let test_toolkits = || {
        toolkits::test_all(request, (&bad.toolkit, Some(bad.arch)), |toolkit| {
            tester.run(&Build { toolkit: toolkit.clone(), ..bad.clone() }, case)
        })
    };
    let stage = comparison.stage(tools, case, observation)?;
    let listings = || {
        let is_right = |build: &Build| matches!(tester.run(build, case), Ok(Cell::Right));
        let similar_builds = wrong_instruction::similar_builds(bad, case, stage);
        let mut tried = similar_builds.iter().zip(map_on_own_threads(&similar_builds, is_right));
        let nearest = tried.find_map(|(build, is_right)| is_right.then_some(build));
        listings::listings(tools, case, nearest.unwrap_or(&comparison.good), bad)
    };
    let tables = || {
        let others = || rayon::join(test_toolkits, || tester.architectures(bad, case));
        rayon::join(|| tester.flags(bad, case), others)
    };
    let ((culprit, (flags, (test_toolkits, architectures))), (logs, listings)) = join_now(
        || rayon::join(|| wrong_instruction::of(tester, bad, (case, observation), stage), tables),
        // Each of these mostly waits for a slow external tool.
        || join_now(|| sanitizer::of_build(tools, bad, &observation.bad), listings),
    );
    let (flags, (toolkits, range)) = (flags?, test_toolkits?);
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
                match bad.executor.exercises(Component::Card) {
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
