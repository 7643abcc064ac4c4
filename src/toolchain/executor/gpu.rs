//! `--run-on gpu` and `ssh:HOST`: runs on a card in this machine or another, through worker processes.

use super::interface::{Code, Executor, ExecutorKind, Gpu, RunOptions};
use super::run_on::{ParseError, RunOn, RunOnSyntax};
use crate::ptx::Arch;
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cache::{self, Key};
use crate::support::exit::NoAnswer;
use crate::support::sync;
use crate::toolchain::driver::{self, Card};
use crate::toolchain::worker::{self, Pool, Remote, Reply, Request, Response};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, Weak};
use std::time::Duration;

/// The environment variable in which `reduce batch` gives each running case a different number, which
/// spreads the cases over identical cards.
pub const GPU_INDEX_VARIABLE: &str = "REDUCE_GPU_TURN";
const LISTING_LIMIT: Duration = Duration::from_secs(120);
/// More would not help: a run takes microseconds, and contexts start slowly and take turns on the card.
const CONTEXTS_PER_CARD: usize = 3;

pub const LOCAL: RunOnSyntax = RunOnSyntax {
    usage: &["gpu", "gpu:N"],
    parse: |text| {
        let ordinal = match text.strip_prefix("gpu")? {
            "" | ":" => None,
            number => Some(number.strip_prefix(':')?.parse().ok()?),
        };
        Some(Ok(RunOn::new(move |target| local(ordinal, target))))
    },
};

pub const REMOTE: RunOnSyntax = RunOnSyntax {
    usage: &["ssh:HOST", "ssh:HOST/gpu:N"],
    parse: |text| {
        Some(host_and_ordinal(text.strip_prefix("ssh:")?).map(|(host, ordinal)| {
            RunOn::new(move |target| {
                Ok(open(choose_card(remote_cards(&host)?, ordinal, target, batch_slot())?))
            })
        }))
    },
};

struct GpuExecutor {
    card: Card,
    workers: Workers,
}

enum Workers {
    Local(Pool),
    Remote(Remote),
}

fn host_and_ordinal(text: &str) -> Result<(String, Option<u32>), ParseError> {
    let (host, number) = text.split_once("/gpu:").unzip();
    let host = host.unwrap_or(text).to_owned();
    let is_allowed = |c: char| c.is_alphanumeric() || "._-@:/[]%+".contains(c);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_allowed) {
        return Err(ParseError::BadHost(host));
    }
    let ordinal = number.map(str::parse).transpose();
    Ok((host, ordinal.map_err(|_| ParseError::BadOrdinal)?))
}

fn batch_slot() -> usize {
    std::env::var(GPU_INDEX_VARIABLE).ok().and_then(|slot| slot.parse().ok()).unwrap_or(0)
}

pub fn local(ordinal: Option<u32>, target: Arch) -> Result<Arc<dyn Executor>> {
    let card = cards().and_then(|cards| choose_card(cards, ordinal, target, batch_slot()));
    card.map(open).context("there is no such GPU; use --run-on cpu for the PTX interpreter")
}

/// All builds that run on one card share its contexts.
fn open(card: Card) -> Arc<dyn Executor> {
    static OPEN: Mutex<Vec<Weak<GpuExecutor>>> = Mutex::new(Vec::new());
    let mut open = sync::lock(&OPEN);
    if let Some(gpu) = open.iter().filter_map(Weak::upgrade).find(|gpu| gpu.card == card) {
        return gpu;
    }
    let workers = match &card.host {
        Some(host) => Workers::Remote(Remote::new(host, Some(card.ordinal), CONTEXTS_PER_CARD)),
        None => Workers::Local(Pool::new(CONTEXTS_PER_CARD, Some(Request::Open(card.ordinal)))),
    };
    let gpu = Arc::new(GpuExecutor { card, workers });
    open.push(Arc::downgrade(&gpu));
    gpu
}

fn cards_in(response: Response) -> Result<Vec<Card>> {
    match response {
        Response::Reply(Reply::Cards(cards)) => Ok(cards),
        _ => bail!("the NVIDIA driver crashed or did not answer"),
    }
}

pub fn cards() -> Result<Vec<Card>> {
    ensure!(driver::has_driver(), "the NVIDIA driver (libcuda.so.1) is not installed");
    static CARDS: OnceLock<Vec<Card>> = OnceLock::new();
    if let Some(cards) = CARDS.get() {
        return Ok(cards.clone());
    }
    let cards = cards_in(Pool::new(1, None).ask(&Request::ListCards, LISTING_LIMIT)?)?;
    Ok(CARDS.get_or_init(|| cards).clone())
}

fn remote_cards(host: &str) -> Result<Vec<Card>> {
    let cards = cards_in(Remote::new(host, None, 1).ask(&Request::ListCards, LISTING_LIMIT)?)?;
    Ok(cards.into_iter().map(|card| Card { host: Some(host.to_owned()), ..card }).collect())
}

/// Chooses the model whose architecture is nearest to the target, and by `slot` one card of that model.
fn choose_card(
    mut cards: Vec<Card>,
    ordinal: Option<u32>,
    target: Arch,
    slot: usize,
) -> Result<Card> {
    let count = cards.len();
    cards.retain(|card| ordinal.is_none_or(|ordinal| card.ordinal == ordinal));
    let nearest = cards.iter().min_by_key(|card| card.arch.number.abs_diff(target.number));
    let model = nearest.with_context(|| format!("the machine has {count} GPUs, counted from 0"))?;
    let same_model: Vec<_> = cards.iter().filter(|card| card.name == model.name).collect();
    Ok(same_model[slot % same_model.len()].clone())
}

impl Executor for GpuExecutor {
    fn kind(&self) -> ExecutorKind<'_> {
        ExecutorKind::Gpu(self)
    }

    /// Identical cards give the same results, so a reduction can resume on another card or machine.
    fn identity(&self) -> Key {
        cache::key(&(&self.card.name, self.card.arch, &self.card.driver))
    }

    fn name(&self) -> &str {
        &self.card.name
    }

    fn describe(&self, target: Arch) -> String {
        let Card { name, arch, .. } = &self.card;
        if target.is_meant_for(arch.number) {
            return format!("a native {target} cubin on {name}");
        }
        format!("{target} PTX assembled for {arch} on {name}, not on {target} hardware")
    }

    fn run(&self, code: &Code, plan: &Plan, options: RunOptions) -> Result<Outcome> {
        let request = Request::Run { cubin: code.cubin.to_vec(), plan: plan.clone() };
        let response = match &self.workers {
            Workers::Local(pool) => pool.ask(&request, options.time),
            Workers::Remote(remote) => remote.ask(&request, options.time),
        };
        match response? {
            Response::Reply(Reply::Ran(outcome)) => Ok(outcome),
            Response::TimedOut => Ok(Outcome::TimedOut),
            _ => bail!(NoAnswer("the GPU's worker process died".into())),
        }
    }
}

impl Gpu for GpuExecutor {
    fn card(&self) -> &Card {
        &self.card
    }

    fn replay_command(
        &self,
        code: &Code,
        plan: &Plan,
        folder: &Path,
    ) -> Result<Option<Vec<OsString>>> {
        let Workers::Local(_) = self.workers else { return Ok(None) };
        let job = folder.join("job");
        worker::save_replay(&job, self.card.ordinal, code.cubin.to_vec(), plan)?;
        Ok(Some(vec![std::env::current_exe()?.into(), worker::REPLAY_COMMAND.into(), job.into()]))
    }

    fn warm_up(&self) {
        if let Workers::Local(pool) = &self.workers {
            drop(pool.ask(&Request::ListCards, LISTING_LIMIT));
        }
    }

    fn other_cards(&self) -> Vec<Arc<dyn Executor>> {
        let all = cards().unwrap_or_default().into_iter();
        all.filter(|card| *card != self.card).map(open).collect()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn slots_rotate_over_the_best_cards_which_share_a_cache_key() {
        let card = |(ordinal, number)| Card {
            ordinal,
            name: format!("model {number}"),
            arch: Arch::plain(number),
            driver: "13.0".into(),
            host: None,
        };
        let cards: Vec<_> = (0..).zip([120, 90, 120]).map(card).collect();
        let chosen =
            [0, 1, 2].map(|slot| choose_card(cards.clone(), None, Arch::plain(120), slot).unwrap());
        assert_eq!(chosen.clone().map(|card| card.ordinal), [0, 2, 0]);
        let keys = chosen.map(|card| open(card).identity());
        assert_eq!(keys[0], keys[1]);
    }

    #[test]
    fn a_family_target_is_native_on_its_whole_family() {
        let (name, driver) = ("a card".to_owned(), "13.0".into());
        let gpu = open(Card { ordinal: 0, name, arch: Arch::plain(121), driver, host: None });
        let [family, specific] = ["sm_120f", "sm_120a"].map(|name| name.parse().unwrap());
        assert!(gpu.is_native(family) && !gpu.is_native(specific));
        assert_eq!(gpu.assembles_for(specific).unwrap().to_string(), "sm_121a");
    }

    #[test]
    fn a_host_is_never_an_option_or_a_command() {
        assert_eq!(host_and_ordinal("me@box/gpu:1"), Ok(("me@box".into(), Some(1))));
        for wrong in ["ssh:", "ssh:-v", "ssh:a b", "ssh:$(x)", "ssh:box/gpu:x"] {
            assert!(wrong.parse::<RunOn>().is_err(), "{wrong}");
        }
    }
}
