//! Enters the machine code that ptxas or a linker has made from PTX.

use super::entry::{self, BuildRecord, Lookup};
use super::image::{self, CodeImage};
use crate::ptx::{self, Producer};
use crate::support::files;
use crate::toolchain::toolkit::flags::Flag;
use anyhow::Result;
use std::collections::HashMap;
use std::path::{Path, PathBuf};
use std::time::SystemTime;

// Options of ptxas, in both of their spellings.
const OUTPUT: [&str; 2] = ["-o", "--output-file"];
const TARGET: [&str; 2] = ["-arch", "--gpu-name"];
const VERBOSE: [&str; 2] = ["-v", "--verbose"];

/// The Python packages that the command has imported, each with its version.
pub type Packages<'a> = &'a [(String, String)];

/// The record of the CUDA source that this PTX was compiled from, if the ledger has one.
pub(super) fn source_of(ptx: &[u8], folder: &Path) -> Result<Option<BuildRecord>> {
    Ok(match entry::look_up(CodeImage::new(ptx).hash, folder)? {
        Lookup::Found(record) if !record.is_of_ptx() => Some(*record),
        _ => None,
    })
}

/// A run of ptxas that is about to exit.
pub struct PtxasRun {
    pub program: PathBuf,
    pub arguments: Vec<String>,
    pub folder: PathBuf,
    pub began: SystemTime,
}

impl PtxasRun {
    /// Does nothing unless the run has made one cubin from one file.
    pub fn enter(self, packages: Packages) -> Result<()> {
        let (mut inputs, mut output, mut flags) = (Vec::new(), "elf.o", Vec::new());
        let mut words = self.arguments.iter().map(String::as_str);
        while let Some(word) = words.next() {
            let (name, glued) = word.split_once('=').map_or((word, None), |(a, b)| (a, Some(b)));
            if OUTPUT.contains(&name) {
                output = glued.or_else(|| words.next()).unwrap_or(output);
            } else if TARGET.contains(&name) {
                flags.extend(glued.or_else(|| words.next()).map(|it| format!("-arch={it}")));
            } else if name == "--opt-level" {
                flags.extend(glued.or_else(|| words.next()).map(|it| format!("-Xptxas=-O{it}")));
            } else if name.trim_start_matches('-') == "fmad" {
                flags.extend(glued.or_else(|| words.next()).map(|it| format!("-fmad={it}")));
            } else if !word.starts_with('-') && self.folder.join(word).is_file() {
                inputs.push(self.folder.join(word));
            } else if !VERBOSE.contains(&name) {
                flags.push(Flag::new("-Xptxas", word).word());
            }
        }
        let output = self.folder.join(output);
        let is_new =
            output.metadata().and_then(|it| it.modified()).is_ok_and(|it| it >= self.began);
        let ([input], true, Ok(cubin)) = (&inputs[..], is_new, std::fs::read(output)) else {
            return Ok(());
        };
        let text = files::read_text(input)?;
        let record = match source_of(text.as_bytes(), &self.folder)? {
            Some(record) => record,
            None => {
                let annotated = Producer::annotated(&text, packages);
                let copy = entry::save_ptx(&annotated)?;
                let is_the_users =
                    annotated == text && input.extension().is_some_and(|it| it == "ptx");
                let source = if is_the_users { input.clone() } else { copy.clone() };
                let mut record = BuildRecord::new(Some(self.program), source, flags, self.folder);
                record.ptx = Some(copy);
                record
            }
        };
        record.save(CodeImage::new(&cubin).hash)
    }
}

/// The inputs of one process's unfinished links, by their handles.
#[derive(Default)]
pub struct Links(HashMap<u64, Vec<CodeImage>>);

impl Links {
    pub fn add(&mut self, link: u64, input: &[u8]) {
        self.0.entry(link).or_default().extend(image::in_bytes(input));
    }

    pub fn forget(&mut self, link: u64) {
        self.0.remove(&link);
    }

    /// Enters a link's output. `optimised` is the PTX that link-time optimisation has made, if any.
    pub fn enter(
        &mut self,
        link: u64,
        output: &CodeImage,
        optimised: Option<String>,
        packages: Packages,
    ) -> Result<()> {
        let (inputs, targets) = (self.0.remove(&link).unwrap_or_default(), output.architectures());
        let card = targets.first().map_or(u32::MAX, |arch| arch.number);
        let texts = Vec::from_iter(
            optimised.into_iter().chain(inputs.iter().filter_map(|it| it.ptx(card))),
        );
        let source = match &texts[..] {
            [] => return Ok(()),
            [only] => source_of(only.as_bytes(), Path::new(""))?,
            _ => None,
        };
        if let Some(record) = source {
            return record.save(output.hash);
        }
        let text = ptx::join(&Vec::from_iter(texts.iter().map(String::as_str))).text;
        let copy = entry::save_ptx(&Producer::annotated(&text, packages))?;
        let mut record = BuildRecord::new(None, copy.clone(), Vec::new(), PathBuf::new());
        record.ptx = Some(copy);
        record.save(output.hash)
    }
}
