//! A batch's output folder: whose it is, who is at work in it, and where each thing goes.

use super::Entry;
use super::record::Record;
use crate::support::files;
use crate::support::lock::{self, Lock};
use crate::support::output::remark;
use anyhow::{Context, Result, ensure};
use std::path::{Path, PathBuf};
use std::str::FromStr;

pub const MARK: &str = ".reduce-batch.json";
/// Of the layout and of the records.
const FORMAT: u64 = 1;

/// Every `count`th case, from the `number`th on.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Shard {
    number: usize,
    count: usize,
}

impl FromStr for Shard {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let shard = text.split_once('/').and_then(|(number, count)| {
            Some(Self { number: number.parse().ok()?, count: count.parse().ok()? })
        });
        let shard = shard.filter(|shard| (1..=shard.count).contains(&shard.number));
        shard.ok_or("expected I/N with I from 1 to N, such as 3/8".into())
    }
}

impl Shard {
    pub const WHOLE: Self = Self { number: 1, count: 1 };

    pub fn of(self, entries: &[Entry]) -> impl Iterator<Item = &Entry> {
        entries.iter().skip(self.number - 1).step_by(self.count)
    }
}

pub struct Folder {
    pub path: PathBuf,
}

impl Folder {
    /// Refuses a folder that holds anything but a batch's results.
    pub fn open(path: &Path, entries: &[Entry]) -> Result<Self> {
        let advice = "name another folder with -o";
        std::fs::create_dir_all(path)
            .with_context(|| format!("cannot make {}; {advice}", path.display()))?;
        let (real, shown) = (path.canonicalize()?, path.display());
        let is_empty = real.read_dir()?.flatten().all(|entry| files::is_half_written(&entry));
        // Looked for second: another shard may be marking the folder just now.
        if is_empty && !real.join(MARK).exists() {
            files::write(&real.join(MARK), serde_json::json!({ "format": FORMAT }).to_string())?;
        }
        let mark = std::fs::read(real.join(MARK)).ok();
        let mark =
            mark.with_context(|| format!("{shown} holds files that are not a batch's; {advice}"))?;
        let mark: serde_json::Value = serde_json::from_slice(&mark).unwrap_or_default();
        ensure!(mark["format"].as_u64() <= Some(FORMAT), "a newer reduce wrote {shown}; {advice}");
        let lies_within = |entry: &Entry| {
            entry.base.join(&entry.file).canonicalize().is_ok_and(|file| file.starts_with(&real))
        };
        ensure!(
            !entries.iter().any(lies_within),
            "an input lies in the output folder {shown}, where it could be written over; {advice}"
        );
        Ok(Self { path: real })
    }

    /// Shards of one split share the folder. No others do, since they would share cases.
    pub fn lock(&self, Shard { number, count }: Shard) -> Result<Lock> {
        let split = format!("-of-{count}");
        let lock = Lock::take_at(self.path.join(format!("{}-{number}{split}", lock::NAME)))?;
        for entry in self.path.read_dir()?.flatten() {
            let name = entry.file_name().to_string_lossy().into_owned();
            let rest = name.strip_prefix(lock::NAME).filter(|rest| !rest.contains('.'));
            if rest.is_some_and(|rest| !rest.ends_with(&split)) {
                lock::require_free(&entry.path())?;
            }
        }
        if count == 1 {
            files::remove_half_written(&self.path.join("records"));
        }
        Ok(lock)
    }

    /// The main job's output folder.
    pub fn results(&self, entry: &Entry) -> PathBuf {
        self.path.join("cases").join(&entry.name)
    }

    pub fn log(&self, entry: &Entry) -> PathBuf {
        self.path.join("logs").join(format!("{}.log", entry.name))
    }

    fn record_file(&self, entry: &Entry) -> PathBuf {
        self.path.join("records").join(format!("{}.json", entry.name))
    }

    /// A damaged one is as good as none.
    pub fn record(&self, entry: &Entry) -> Option<Record> {
        serde_json::from_slice(&std::fs::read(self.record_file(entry)).ok()?).ok()
    }

    pub fn save(&self, entry: &Entry, record: &Record) -> Result<()> {
        files::write(&self.record_file(entry), serde_json::to_vec(record)?)
    }

    /// Sets aside results that are no longer true of the case.
    pub fn forget(&self, entry: &Entry) -> Result<()> {
        if let Some(place) = crate::pipeline::job::set_aside(&self.results(entry))? {
            // With no result to go with, the log stays and grows.
            let _ = std::fs::rename(self.log(entry), place.join("run.log"));
            remark!(
                "note: {} has changed, and its earlier result is now in {}",
                entry.name,
                place.display()
            );
        }
        Ok(())
    }
}
