//! Every launch in a capture's folder, each with the code that the folder or the ledger has for it.

use super::queue::Job;
use super::replay::Replay;
use crate::launches::callers::Caller;
use crate::launches::capture::manifest::{self, CapturedLaunch, Manifest};
use crate::launches::card::{Ending, Kernel, Module, Novelty, Overlap, RecordedLaunch};
use crate::launches::ledger::{BuildRecord, Code, Unknown};
use crate::pipeline::Task;
use crate::pipeline::input::saved_flags;
use crate::pipeline::launch_source::interface::{LaunchSource, RunLimits, SourceSummary, Visitor};
use crate::pipeline::launch_source::omission::{self, Omission};
use crate::pipeline::launch_source::sources::Sources;
use crate::support::{cancel, files};
use crate::toolchain::answer::Answer;
use anyhow::{Context, Result};
use std::collections::{HashMap, HashSet};
use std::path::Path;
use std::sync::Arc;
use std::time::Duration;

pub struct Folder<'a> {
    pub task: &'a Task,
    pub path: &'a Path,
    pub limits: RunLimits<'a>,
}

/// The launches that can be checked, by their numbers.
type Checkable<'m> = HashMap<usize, (&'m CapturedLaunch, Arc<Module>)>;

impl LaunchSource for Folder<'_> {
    fn for_each_launch(&self, visitor: &dyn Visitor) -> Answer<SourceSummary> {
        let Task { options, config, tools, .. } = self.task;
        let manifest = Manifest::read(self.path)?;
        let mut omissions = omission::of_a_capture(&manifest);
        let (matched, others): (Vec<_>, Vec<_>) =
            manifest.launches.iter().partition(|it| options.selects(&it.kernel));
        omissions.extend(others.first().map(|it| Omission::NotMatched(it.kernel.clone())));
        omissions.extend(
            matched
                .is_empty()
                .then(|| Omission::UnseenLaunches(omission::no_launch_of_a_command(true))),
        );

        let (mut modules, mut checkable, mut without_code) =
            (HashMap::new(), Checkable::new(), Vec::new());
        for &entry in &matched {
            let key = (&entry.code, &entry.source, &entry.ptx);
            let module: &Arc<Module> = match modules.get(&key) {
                Some(known) => known,
                None => modules.entry(key).or_insert(Arc::new(Module::of(self.code_of(entry)?))),
            };
            match module.code.can_be_checked() {
                true => drop(checkable.insert(entry.number, (entry, module.clone()))),
                false => without_code.push((entry.kernel.clone(), 1)),
            }
        }
        omissions.extend(omission::without_code(&without_code).map(Omission::UnseenLaunches));

        // Each kernel is checked once before any is checked twice.
        let mut seen = HashSet::new();
        let mut numbers = Vec::from_iter(
            matched.iter().filter(|it| checkable.contains_key(&it.number)).map(|it| {
                (
                    if seen.insert((&it.code, &it.kernel)) {
                        Novelty::Kernel
                    } else {
                        Novelty::Shape
                    },
                    it.number,
                )
            }),
        );
        numbers.sort();
        let replay = Replay::new(
            Sources::new(options, config, tools)?,
            visitor,
            self.limits,
            Duration::ZERO,
        )?;
        let mut left = numbers.into_iter();
        replay.during(|| {
            let goes_on = || !replay.queue.is_stopped() && !cancel::is_cancelled();
            while goes_on()
                && let Some((novelty, number)) = left.next()
            {
                replay.queue.push(Job::Launch(self.read(&checkable[&number], novelty)?));
            }
            let read = |number: &usize| self.read(&checkable[number], Novelty::Shape);
            for overlap in &manifest.overlaps {
                if !overlap
                    .launches
                    .iter()
                    .chain(&overlap.between)
                    .all(|it| checkable.contains_key(it))
                {
                    continue;
                } else if !goes_on() {
                    replay.omit(Omission::UncheckedOverlap);
                    break;
                }
                let [first, later] = overlap.launches.each_ref().map(read);
                let between = overlap.between.iter().map(read).collect::<Result<_>>()?;
                let is_dependent = overlap.is_dependent;
                replay.queue.push(Job::Overlap(Overlap {
                    launches: [first?, later?],
                    is_dependent,
                    between,
                }));
            }
            Ok(())
        })?;
        let declined = left.map(|(_, number)| (checkable[&number].0.kernel.clone(), 1)).collect();
        Ok(replay.finish(omissions, declined))
    }
}

impl Folder<'_> {
    /// This machine's ledger comes first, since it has the real compiler and its options.
    fn code_of(&self, entry: &CapturedLaunch) -> Result<Code> {
        let hashes = entry.code.iter().map(|hash| hash.parse()).collect::<Result<_, _>>();
        let mut code =
            Code::by_hash(hashes.with_context(|| format!("in {}", manifest::NAME))?, self.path)?;
        if let (None, Some(ptx)) = (&code.ptx, &entry.ptx) {
            code.ptx = Some(files::read_text(&files::inside(self.path, ptx)?)?);
        }
        code.builds = match (code.builds, &entry.source) {
            (Ok(builds), _) => Ok(builds),
            (Err(_), Some(source)) => {
                let source = files::inside(self.path, source)?;
                let flags = saved_flags::of(self.path, &source)?;
                Ok(vec![BuildRecord::new(None, source, flags, self.path.into())])
            }
            (Err(Unknown::NotBuiltHere(_)), None) => Err(Unknown::NotRecorded),
            (Err(other), None) => Err(other),
        };
        Ok(code)
    }

    fn read(
        &self,
        (entry, module): &(&CapturedLaunch, Arc<Module>),
        novelty: Novelty,
    ) -> Result<Arc<RecordedLaunch>> {
        let placed = entry.read(self.path)?;
        let buffers = placed.plan.buffers.iter().enumerate();
        let kernel = Kernel {
            symbol: entry.symbol.clone().unwrap_or_else(|| entry.kernel.clone()),
            name: entry.kernel.clone(),
            card: entry.card.clone(),
            architecture: entry.architecture,
            module: module.clone(),
        };
        Ok(Arc::new(RecordedLaunch {
            number: entry.number,
            kernel: Arc::new(kernel),
            cut: buffers
                .filter(|(_, it)| entry.cut.contains(&it.name))
                .map(|(index, _)| index)
                .collect(),
            has_array_bounds: entry.has_array_bounds,
            caller: Caller::recorded(entry.launched_at.as_ref(), entry.test.as_deref()),
            novelty,
            ending: match &entry.ending {
                manifest::Ending::Results(_) => Ending::Finished(Vec::new()),
                manifest::Ending::Failure(how) => Ending::Failed(how.clone()),
            },
            placed,
        }))
    }
}
