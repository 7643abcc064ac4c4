//! Where kernels run, and how `--run-on` chooses it.

use crate::gpu::{self, Card};
use crate::toolkit::Arch;
use crate::worker::{Answer, Pool, Remote, Reply, Request};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::str::FromStr;
use std::time::Duration;

/// A batch gives each running case another number here, and so spreads them over like cards.
pub const GPU_TURN: &str = "REDUCE_GPU_TURN";
const LISTING_LIMIT: Duration = Duration::from_secs(120);

#[derive(Clone, Debug, PartialEq)]
pub enum RunOn {
    Auto,
    Cpu,
    Gpu(Option<u32>),
    Ssh { host: String, ordinal: Option<u32> },
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Executor {
    Interpreter,
    Gpu(#[serde(serialize_with = "model_only")] Card),
}

/// Like cards give like answers, so a run can go on with another one, or on another node.
fn model_only<S: serde::Serializer>(card: &Card, serializer: S) -> Result<S::Ok, S::Error> {
    (&card.name, card.arch, &card.driver).serialize(serializer)
}

impl FromStr for RunOn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let expected = || "expected auto, cpu, gpu, gpu:N, ssh:HOST or ssh:HOST/gpu:N".to_owned();
        let ordinal = |text: &str| text.parse().map_err(|_| expected());
        match text.split_once(':').unwrap_or((text, "")) {
            ("auto", "") => Ok(RunOn::Auto),
            ("cpu", "") => Ok(RunOn::Cpu),
            ("gpu", "") => Ok(RunOn::Gpu(None)),
            ("gpu", number) => Ok(RunOn::Gpu(Some(ordinal(number)?))),
            ("ssh", place) => {
                let (host, number) = place.split_once("/gpu:").unzip();
                let host = host.unwrap_or(place).to_owned();
                let is_plain = |c: char| c.is_alphanumeric() || "._-@:/[]%+".contains(c);
                if host.is_empty() || host.starts_with('-') || !host.chars().all(is_plain) {
                    return Err(format!("`{host}` is not the name of a host"));
                }
                Ok(RunOn::Ssh { host, ordinal: number.map(ordinal).transpose()? })
            }
            _ => Err(expected()),
        }
    }
}

fn listed(answer: Answer) -> Result<Vec<Card>> {
    match answer {
        Answer::Reply(Reply::Cards(cards)) => Ok(cards),
        _ => bail!("the NVIDIA driver crashed or did not answer"),
    }
}

pub fn cards() -> Result<Vec<Card>> {
    ensure!(gpu::has_driver(), "the NVIDIA driver (libcuda.so.1) is not installed");
    listed(Pool::new(1, None).ask(&Request::ListCards, LISTING_LIMIT)?)
}

fn cards_of(host: &str) -> Result<Vec<Card>> {
    let cards = listed(Remote::new(host, None, 1).ask(&Request::ListCards, LISTING_LIMIT)?)?;
    Ok(cards.into_iter().map(|card| Card { host: Some(host.to_owned()), ..card }).collect())
}

/// Of several cards, one of the target's own architecture is best.
fn best(mut cards: Vec<Card>, ordinal: Option<u32>, target: Arch, turn: usize) -> Result<Card> {
    let count = cards.len();
    cards.retain(|card| ordinal.is_none_or(|ordinal| card.ordinal == ordinal));
    let nearest = cards.iter().min_by_key(|card| card.arch.number.abs_diff(target.number));
    let model = nearest.with_context(|| format!("the machine has {count} GPUs, counted from 0"))?;
    let alike: Vec<_> = cards.iter().filter(|card| card.name == model.name).collect();
    Ok(alike[turn % alike.len()].clone())
}

impl Executor {
    pub fn choose(run_on: RunOn, target: Arch) -> Result<Self> {
        let turn = std::env::var(GPU_TURN).ok().and_then(|turn| turn.parse().ok()).unwrap_or(0);
        let among = |cards: Result<Vec<Card>>, ordinal| {
            best(cards?, ordinal, target, turn).map(Executor::Gpu)
        };
        match run_on {
            RunOn::Cpu => Ok(Executor::Interpreter),
            RunOn::Auto => Ok(among(cards(), None).unwrap_or(Executor::Interpreter)),
            RunOn::Gpu(ordinal) => among(cards(), ordinal)
                .context("there is no such GPU; use --run-on cpu for the PTX interpreter"),
            RunOn::Ssh { host, ordinal } => among(cards_of(&host), ordinal),
        }
    }

    pub fn card(&self) -> Option<&Card> {
        match self {
            Executor::Interpreter => None,
            Executor::Gpu(card) => Some(card),
        }
    }

    /// Whether code for `target` runs here as it would for the user.
    pub fn is_native(&self, target: Arch) -> bool {
        self.card().is_some_and(|card| card.arch.number == target.number)
    }

    /// Says exactly what ran, so that no run passes for hardware that it was not on.
    pub fn describe(&self, target: Arch) -> String {
        match self {
            Executor::Interpreter => format!("{target} PTX in the interpreter, on no GPU"),
            Executor::Gpu(card) if self.is_native(target) => {
                format!("a native {target} cubin on {}", card.name)
            }
            Executor::Gpu(Card { name, arch, .. }) => {
                format!("{target} PTX assembled for {arch} on {name}, not on {target} hardware")
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn turns_go_round_the_cards_that_suit_best_and_share_their_answers() {
        let card = |(ordinal, number)| Card {
            ordinal,
            name: format!("model {number}"),
            arch: Arch::plain(number),
            driver: "13.0".into(),
            host: None,
        };
        let cards: Vec<_> = (0..).zip([120, 90, 120]).map(card).collect();
        let chosen =
            [0, 1, 2].map(|turn| best(cards.clone(), None, Arch::plain(120), turn).unwrap());
        assert_eq!(chosen.clone().map(|card| card.ordinal), [0, 2, 0]);
        let keys = chosen.map(|card| crate::cache::key(&Executor::Gpu(card)));
        assert_eq!(keys[0], keys[1]);
    }

    #[test]
    fn a_host_is_never_an_option_or_a_command() {
        let ssh = RunOn::Ssh { host: "me@box".into(), ordinal: Some(1) };
        assert_eq!("ssh:me@box/gpu:1".parse(), Ok(ssh));
        for wrong in ["ssh:", "ssh:-v", "ssh:a b", "ssh:$(x)", "ssh:box/gpu:x"] {
            assert!(wrong.parse::<RunOn>().is_err(), "{wrong}");
        }
    }
}
