//! Chooses the launches that `reduce capture` stores, and writes them down.

use super::manifest::{self, CapturedLaunch, CapturedOverlap, Manifest};
use super::options::Options;
use super::store::Store;
use crate::findings::Site;
use crate::launches::callers::HostLines;
use crate::launches::card::{Consumer, Ending, Kernel, Novelty, Overlap, RecordedLaunch, Summary};
use crate::launches::describe::{self, Declarations};
use crate::shrink::case::Setup;
use crate::support::cache::Key;
use crate::support::sync::{into_inner, lock};
use anyhow::{Context, Result};
use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

/// Repeats, and kernels with no known code, may fill this share of each limit. The rest is for new kernels
/// and shapes, since the application cannot be asked what it will launch later.
const SHARE_OF_REPEATS: f64 = 0.75;

pub struct Recorder<'a> {
    options: &'a Options,
    host_lines: HostLines,
    /// By call stack, since reading debug information is slow.
    sites: Mutex<HashMap<Key, Option<Site>>>,
    state: Mutex<State>,
}

struct State {
    store: Option<Store>,
    manifest: Manifest,
    /// The launches that `--kernel` has matched, and those of them that were passed over for a limit.
    matched: usize,
    passed_over: usize,
}

impl<'a> Recorder<'a> {
    pub fn new(options: &'a Options, toolkit: PathBuf) -> Result<Self> {
        let store = options.output.as_ref().map(|folder| Store::create(folder, options.size_limit));
        let manifest = Manifest { format: manifest::FORMAT, ..Manifest::default() };
        let state =
            Mutex::new(State { store: store.transpose()?, manifest, matched: 0, passed_over: 0 });
        Ok(Self {
            options,
            host_lines: HostLines::Outside { toolkit },
            sites: Mutex::default(),
            state,
        })
    }

    pub fn finish(self, summary: Summary) -> Result<Manifest> {
        let State { store, mut manifest, passed_over, .. } = into_inner(self.state);
        for tally in summary.kernels.iter().filter(|it| it.launched > 0) {
            *manifest.kernels.entry(tally.kernel.name.clone()).or_default() += tally.launched;
        }
        manifest.omissions.extend(summary.omissions);
        let declined: usize = summary.kernels.iter().map(|it| it.declined).sum();
        if self.options.nth.is_none() && store.is_some() && declined > passed_over {
            let what = "launches that repeat a kernel and its shape, after a minute of those";
            manifest.omissions.insert(what.into(), declined - passed_over);
        }
        manifest.lacks_overlaps = summary.has_unchecked_overlap;
        if let Some(store) = store.filter(|_| !manifest.launches.is_empty()) {
            manifest.write(&store.folder)?;
        }
        Ok(manifest)
    }
}

impl Consumer for Recorder<'_> {
    fn selects(&self, kernel: &Kernel) -> bool {
        self.options.kernel.as_ref().is_none_or(|pattern| pattern.is_match(&kernel.name))
    }

    fn wants(&self, kernel: &Kernel, novelty: Novelty) -> bool {
        let State { store, manifest, matched, passed_over } = &mut *lock(&self.state);
        *matched += 1;
        let Some(store) = store else { return false };
        if let Some(nth) = self.options.nth {
            return nth == *matched;
        }
        let filled = manifest.launches.len() as f64 / self.options.max_launches as f64;
        let is_new = novelty != Novelty::Repeat && kernel.module.code.can_be_checked();
        let what = if manifest.launches.len() >= self.options.max_launches {
            "launches after --max-launches was reached"
        } else if !is_new && filled.max(store.filled()) >= SHARE_OF_REPEATS {
            "repeats, and kernels with no PTX, after 3/4 of --max-launches or --size-limit"
        } else {
            return true;
        };
        *manifest.omissions.entry(what.into()).or_default() += 1;
        *passed_over += 1;
        false
    }

    fn take(&self, launch: Arc<RecordedLaunch>) -> Result<()> {
        let RecordedLaunch { number, kernel, placed, cut, caller, .. } = &*launch;
        let (setup, names) = describe::setup_and_names(&placed.plan, &declarations(&launch))?;
        let find_site = || self.host_lines.site(caller, Some(&kernel.symbol));
        let launched_at = lock(&self.sites).entry(caller.stack()).or_insert_with(find_site).clone();
        let State { store, manifest, .. } = &mut *lock(&self.state);
        let store = store.as_mut().context("no launch was asked for")?;
        let launch_file = format!("{number:04}.launch.toml");
        store.save_setup(&launch_file, &setup)?;
        let code = &kernel.module.code;
        let build = code.builds.as_ref().ok().and_then(|builds| builds.first());
        let program = build.and_then(|it| it.program.as_ref());
        let assembled = build.filter(|it| it.is_of_ptx());
        let named = names.iter().zip(&placed.ranges);
        manifest.launches.push(CapturedLaunch {
            number: *number,
            kernel: setup.launches[0].kernel.clone(),
            symbol: Some(kernel.symbol.clone()),
            code: code.hashes.iter().map(ToString::to_string).collect(),
            card: kernel.card.clone(),
            architecture: kernel.architecture,
            launch_file,
            is_cooperative: setup.launches[0].grouping.is_cooperative,
            cut: cut.iter().filter_map(|&buffer| names[buffer].clone()).collect(),
            has_array_bounds: launch.has_array_bounds,
            addresses: named
                .filter_map(|(name, range)| Some((name.clone()?, range.start)))
                .collect(),
            source: program.map(|program| store.save_source(program)).transpose()?,
            ptx: code
                .ptx
                .as_ref()
                .map(|it| store.save_ptx(&setup.launches[0].kernel, it))
                .transpose()?
                .flatten(),
            ptxas: assembled
                .and_then(|it| Some(it.toolkit.as_ref()?.to_string_lossy().into_owned())),
            ptxas_flags: assembled.map(|it| it.flags.clone()).unwrap_or_default(),
            launched_at,
            test: caller.python_test(),
            ending: save_ending(store, &launch, setup, &names),
        });
        Ok(())
    }

    fn take_overlap(&self, Overlap { launches, is_dependent, between }: Overlap) {
        let manifest = &mut lock(&self.state).manifest;
        let is_stored =
            |it: &Arc<RecordedLaunch>| manifest.launches.iter().any(|own| own.number == it.number);
        if launches.iter().chain(&between).all(is_stored) {
            let between = between.iter().map(|it| it.number).collect();
            manifest.overlaps.push(CapturedOverlap {
                launches: launches.map(|it| it.number),
                is_dependent,
                between,
            });
        }
    }
}

fn declarations(RecordedLaunch { kernel, placed, .. }: &RecordedLaunch) -> Declarations {
    let storage = placed.plan.buffers.iter().zip(&placed.ranges).filter_map(|(buffer, range)| {
        let symbol = buffer.symbol.clone()?;
        let is_writable =
            kernel.module.variables.iter().any(|it| it.symbol == symbol && it.is_writable);
        Some((symbol, ((range.end - range.start) as usize, is_writable)))
    });
    Declarations::of_variables(storage.collect(), kernel.module.functions.clone())
}

/// `names` has the name in `setup` of each of the launch's buffers that is in it.
fn save_ending(
    store: &mut Store,
    launch: &RecordedLaunch,
    mut setup: Setup,
    names: &[Option<String>],
) -> manifest::Ending {
    let results = match &launch.ending {
        Ending::Finished(results) => results,
        Ending::Refused(error) => {
            return manifest::Ending::Failure(format!("the driver refused it with {error}"));
        }
        Ending::Failed(how) => return manifest::Ending::Failure(how.clone()),
    };
    for (image, name) in results.iter().zip(names) {
        if let Some(buffer) = name.as_ref().and_then(|name| setup.buffers.get_mut(name)) {
            describe::refill(buffer, image, names);
        }
    }
    let file = format!("{:04}.results.toml", launch.number);
    match store.save_setup(&file, &setup) {
        Ok(()) => manifest::Ending::Results(file),
        Err(_) => manifest::Ending::Failure("its results could not be stored".into()),
    }
}
