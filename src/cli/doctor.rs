//! `reduce doctor`: lists the tools on this machine, the oracles that they enable, and how to
//! install what is missing.

use crate::support::exit::Exit;
use crate::support::output::answer;
use crate::toolchain::{executor, toolkit};
use anyhow::Result;
use serde::Serialize;

#[derive(clap::Args)]
pub struct Doctor {
    /// Print the findings as JSON
    #[arg(long)]
    json: bool,
}

#[derive(Serialize)]
struct Part {
    name: &'static str,
    found: Vec<String>,
    /// How to install the part, or `None` if it was found.
    mend: Option<&'static str>,
}

#[derive(Serialize)]
struct Capability {
    name: &'static str,
    served: bool,
    how: String,
}

fn part(name: &'static str, found: impl IntoIterator<Item = String>, mend: &'static str) -> Part {
    let found: Vec<_> = found.into_iter().collect();
    Part { name, mend: found.is_empty().then_some(mend), found }
}

impl Doctor {
    pub fn run(self) -> Result<Exit> {
        let toolkits: Vec<_> = toolkit::installed().collect();
        let cards = executor::cards().unwrap_or_default();
        let path = |path: std::path::PathBuf| path.display().to_string();
        let program = |name| {
            toolkits
                .iter()
                .find_map(|toolkit| toolkit.program(name))
                .or(which::which(name).ok())
                .map(path)
        };
        let from_the_toolkit = "install NVIDIA's CUDA toolkit, and set CUDA_HOME to it";
        let parts = [
            part(
                "toolkits",
                toolkits.iter().map(|one| format!("{} in {}", one.version, one.root.display())),
                "reduce toolkit install 13.2.86",
            ),
            part("c++", program("c++"), "install a host compiler, as with: apt install g++"),
            part(
                "driver",
                cards.first().map(|card| format!("for CUDA {}", card.driver)),
                "install NVIDIA's driver; nvidia-smi shows whether it runs",
            ),
            part(
                "gpus",
                cards.iter().map(|card| format!("{}: {} ({})", card.ordinal, card.name, card.arch)),
                "use the interpreter (--run-on cpu), or another machine's GPU (--run-on ssh:HOST)",
            ),
            part(
                "nvrtc",
                toolkits.first().and_then(|toolkit| toolkit.nvrtc_library()).map(path),
                "reduce toolkit install 13.2.86; without it each test takes ten times as long",
            ),
            part("compute-sanitizer", program("compute-sanitizer"), from_the_toolkit),
            part("nvdisasm", program("nvdisasm"), "reduce toolkit install 13.2.86"),
            part(
                "cupti",
                toolkit::find_cupti(None, toolkits.first()).ok().map(path),
                from_the_toolkit,
            ),
        ];
        let has = |name: &str| parts.iter().any(|part| part.name == name && part.mend.is_none());
        let capability = |name, needs: &[&str], how: &str| {
            let missing: Vec<_> = needs.iter().copied().filter(|name| !has(name)).collect();
            Capability {
                name,
                served: missing.is_empty(),
                how: if missing.is_empty() {
                    how.into()
                } else {
                    format!("needs {}", missing.join(", "))
                },
            }
        };
        let native: Vec<_> = cards.iter().map(|card| card.arch.to_string()).collect();
        let coverage = if native.is_empty() {
            "faults in the PTX only".into()
        } else {
            format!("faults in the PTX, and in the back end for {}", native.join(", "))
        };
        let compiles = ["toolkits", "c++"];
        let capabilities = [
            capability("bad-on-smNN", &compiles, &coverage),
            capability("differs", &compiles, &coverage),
            capability("hazard", &compiles, "in the interpreter"),
            capability("compiler-crash", &compiles, "with nvcc"),
            capability("compiler-hang", &compiles, "with nvcc"),
            capability("script", &[], "with whatever the script needs"),
            capability("capture", &["gpus", "cupti", "c++"], "through CUPTI"),
        ];
        if self.json {
            answer!(
                "{:#}",
                serde_json::json!({ "format": 1, "parts": parts, "serves": capabilities })
            )?;
            return Ok(Exit::Success);
        }
        for Part { name, found, mend } in &parts {
            answer!(
                "{name:<18} {}",
                mend.map_or_else(
                    || found.join(&format!("\n{:19}", "")),
                    |mend| format!("none: {mend}")
                )
            )?;
        }
        answer!("")?;
        for Capability { name, served, how } in &capabilities {
            answer!("{name:<18} {}: {how}", if *served { "yes" } else { "no" })?;
        }
        Ok(Exit::Success)
    }
}
