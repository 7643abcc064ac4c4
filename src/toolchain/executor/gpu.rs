//! `--run-on gpu` and `ssh:HOST`: a card in this machine or another, behind worker processes.

use super::{Code, Executor, Place, ProgramHost, RunOn, Terms, Witness};
use crate::ptx::Arch;
use crate::ptx::launch::{Outcome, Plan};
use crate::support::cache::{self, Key};
use crate::support::exit::NoAnswer;
use crate::toolchain::driver::{self, Card};
use crate::toolchain::worker::{self, Pool, Remote, Reply, Request, Response};
use anyhow::{Context, Result, bail, ensure};
use std::ffi::OsString;
use std::path::Path;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

/// A batch gives each running case another number here, and so spreads them over like cards.
pub const GPU_SEAT: &str = "REDUCE_GPU_TURN";
const LISTING_LIMIT: Duration = Duration::from_secs(120);
/// A run takes microseconds, and contexts are slow to start and take turns on the card.
const CONTEXTS_PER_CARD: usize = 3;

pub const LOCAL: Place = Place {
    usage: &["gpu", "gpu:N"],
    parse: |text| {
        let ordinal = match text.strip_prefix("gpu")? {
            "" | ":" => None,
            number => Some(number.strip_prefix(':')?.parse().ok()?),
        };
        Some(Ok(RunOn::new(move |target| local(ordinal, target))))
    },
};

pub const REMOTE: Place = Place {
    usage: &["ssh:HOST", "ssh:HOST/gpu:N"],
    parse: |text| {
        Some(host_and_ordinal(text.strip_prefix("ssh:")?).map(|(host, ordinal)| {
            RunOn::new(move |target| Ok(open(best(cards_of(&host)?, ordinal, target, seat())?)))
        }))
    },
};

struct Gpu {
    card: Card,
    workers: Workers,
}

enum Workers {
    Here(Pool),
    There(Remote),
}

fn host_and_ordinal(place: &str) -> Result<(String, Option<u32>), String> {
    let (host, number) = place.split_once("/gpu:").unzip();
    let host = host.unwrap_or(place).to_owned();
    let is_plain = |c: char| c.is_alphanumeric() || "._-@:/[]%+".contains(c);
    if host.is_empty() || host.starts_with('-') || !host.chars().all(is_plain) {
        return Err(format!("`{host}` is not the name of a host"));
    }
    let ordinal = number.map(str::parse).transpose();
    Ok((host, ordinal.map_err(|_| format!("expected {}", RunOn::usage()))?))
}

fn seat() -> usize {
    std::env::var(GPU_SEAT).ok().and_then(|seat| seat.parse().ok()).unwrap_or(0)
}

pub fn local(ordinal: Option<u32>, target: Arch) -> Result<Arc<dyn Executor>> {
    let card = cards().and_then(|cards| best(cards, ordinal, target, seat()));
    card.map(open).context("there is no such GPU; use --run-on cpu for the PTX interpreter")
}

/// All builds that run on one card share its contexts.
fn open(card: Card) -> Arc<dyn Executor> {
    static OPEN: Mutex<Vec<Weak<Gpu>>> = Mutex::new(Vec::new());
    let mut open = OPEN.lock().unwrap_or_else(PoisonError::into_inner);
    if let Some(gpu) = open.iter().filter_map(Weak::upgrade).find(|gpu| gpu.card == card) {
        return gpu;
    }
    let workers = match &card.host {
        Some(host) => Workers::There(Remote::new(host, Some(card.ordinal), CONTEXTS_PER_CARD)),
        None => Workers::Here(Pool::new(CONTEXTS_PER_CARD, Some(Request::Open(card.ordinal)))),
    };
    let gpu = Arc::new(Gpu { card, workers });
    open.push(Arc::downgrade(&gpu));
    gpu
}

fn listed(response: Response) -> Result<Vec<Card>> {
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
    let cards = listed(Pool::new(1, None).ask(&Request::ListCards, LISTING_LIMIT)?)?;
    Ok(CARDS.get_or_init(|| cards).clone())
}

fn cards_of(host: &str) -> Result<Vec<Card>> {
    let cards = listed(Remote::new(host, None, 1).ask(&Request::ListCards, LISTING_LIMIT)?)?;
    Ok(cards.into_iter().map(|card| Card { host: Some(host.to_owned()), ..card }).collect())
}

/// Of several cards, one of the target's own architecture is best.
fn best(mut cards: Vec<Card>, ordinal: Option<u32>, target: Arch, seat: usize) -> Result<Card> {
    let count = cards.len();
    cards.retain(|card| ordinal.is_none_or(|ordinal| card.ordinal == ordinal));
    let nearest = cards.iter().min_by_key(|card| card.arch.number.abs_diff(target.number));
    let model = nearest.with_context(|| format!("the machine has {count} GPUs, counted from 0"))?;
    let alike: Vec<_> = cards.iter().filter(|card| card.name == model.name).collect();
    Ok(alike[seat % alike.len()].clone())
}

impl Executor for Gpu {
    /// Like cards give like answers, so a run can go on with another one, or on another node.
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

    fn witnesses(&self, part: Witness) -> bool {
        part <= Witness::Card
    }

    fn run(&self, code: &Code, plan: &Plan, terms: Terms) -> Result<Outcome> {
        let request = Request::Run { cubin: code.cubin.to_vec(), plan: plan.clone() };
        let response = match &self.workers {
            Workers::Here(pool) => pool.ask(&request, terms.time),
            Workers::There(remote) => remote.ask(&request, terms.time),
        };
        match response? {
            Response::Reply(Reply::Ran(outcome)) => Ok(outcome),
            Response::TimedOut => Ok(Outcome::Endless),
            _ => bail!(NoAnswer("the GPU's worker process died".into())),
        }
    }

    fn assembles_for(&self, target: Arch) -> Option<Arch> {
        let card = self.card.arch.number;
        Some(if target.is_meant_for(card) { target } else { target.moved_to(card) })
    }

    fn usual_target(&self) -> Option<Arch> {
        Some(self.card.arch)
    }

    fn is_deterministic(&self) -> bool {
        false
    }

    fn outruns_the_validator(&self) -> bool {
        true
    }

    fn sanitizable(
        &self,
        code: &Code,
        plan: &Plan,
        folder: &Path,
    ) -> Result<Option<Vec<OsString>>> {
        let Workers::Here(_) = self.workers else { return Ok(None) };
        let job = folder.join("job");
        worker::save_replay(&job, self.card.ordinal, code.cubin.to_vec(), plan)?;
        Ok(Some(vec![std::env::current_exe()?.into(), worker::REPLAY_COMMAND.into(), job.into()]))
    }

    fn program_host(&self) -> Option<ProgramHost> {
        let Card { ordinal, arch, host: None, .. } = self.card else { return None };
        let chosen = (ordinal != 0).then(|| ("CUDA_VISIBLE_DEVICES", ordinal.to_string()));
        Some(ProgramHost { arch, environment: Vec::from_iter(chosen) })
    }

    fn warm_up(&self) {
        if let Workers::Here(pool) = &self.workers {
            drop(pool.ask(&Request::ListCards, LISTING_LIMIT));
        }
    }

    fn siblings(&self) -> Vec<Arc<dyn Executor>> {
        let all = cards().unwrap_or_default().into_iter();
        all.filter(|card| *card != self.card).map(open).collect()
    }

    fn card(&self) -> Option<&Card> {
        Some(&self.card)
    }

    fn describe_limit(&self, terms: Terms) -> String {
        format!("{} s on the GPU", terms.time.as_secs())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn seats_go_round_the_cards_that_suit_best_and_share_their_answers() {
        let card = |(ordinal, number)| Card {
            ordinal,
            name: format!("model {number}"),
            arch: Arch::plain(number),
            driver: "13.0".into(),
            host: None,
        };
        let cards: Vec<_> = (0..).zip([120, 90, 120]).map(card).collect();
        let chosen =
            [0, 1, 2].map(|seat| best(cards.clone(), None, Arch::plain(120), seat).unwrap());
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
