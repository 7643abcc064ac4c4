//! Where kernels run, and how `--run-on` chooses it.

use crate::gpu::{self, Card};
use crate::toolkit::Arch;
use crate::worker::{Answer, Pool, Reply, Request};
use anyhow::{Context, Result, bail, ensure};
use serde::Serialize;
use std::str::FromStr;
use std::time::Duration;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum RunOn {
    Auto,
    Cpu,
    Gpu(Option<u32>),
}

#[derive(Clone, Debug, PartialEq, Serialize)]
pub enum Executor {
    Interpreter,
    Gpu(Card),
}

impl FromStr for RunOn {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        match (text, text.strip_prefix("gpu:").map(str::parse)) {
            ("auto", _) => Ok(RunOn::Auto),
            ("cpu", _) => Ok(RunOn::Cpu),
            ("gpu", _) => Ok(RunOn::Gpu(None)),
            (_, Some(Ok(ordinal))) => Ok(RunOn::Gpu(Some(ordinal))),
            _ => Err("expected auto, cpu, gpu or gpu:N".into()),
        }
    }
}

pub fn cards() -> Result<Vec<Card>> {
    ensure!(gpu::has_driver(), "the NVIDIA driver (libcuda.so.1) is not installed");
    match Pool::new(1, None).ask(&Request::ListCards, Duration::from_secs(120))? {
        Answer::Reply(Reply::Cards(cards)) => Ok(cards),
        _ => bail!("the NVIDIA driver crashed or did not answer"),
    }
}

impl Executor {
    /// Of several cards, one of the target's own architecture is best.
    pub fn choose(run_on: RunOn, target: Arch) -> Result<Self> {
        let card = |ordinal: Option<u32>| -> Result<Card> {
            let mut cards = cards()?;
            let count = cards.len();
            cards.retain(|card| ordinal.is_none_or(|ordinal| card.ordinal == ordinal));
            let best =
                cards.into_iter().min_by_key(|card| card.arch.number.abs_diff(target.number));
            best.with_context(|| format!("this machine has {count} GPUs, counted from 0"))
        };
        match run_on {
            RunOn::Cpu => Ok(Executor::Interpreter),
            RunOn::Auto => Ok(card(None).map_or(Executor::Interpreter, Executor::Gpu)),
            RunOn::Gpu(ordinal) => card(ordinal)
                .map(Executor::Gpu)
                .context("there is no such GPU; use --run-on cpu for the PTX interpreter"),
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
