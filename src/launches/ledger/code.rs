//! What is known of the code that a program has loaded.

use super::entry::{BuildRecord, Lookup, look_up};
use super::image::CodeImage;
use crate::ptx::{self, Arch};
use crate::support::files;
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// One translation unit, or several that a device link has joined.
pub struct Code {
    /// For each unit, the hash by which the ledger knows it, if it does.
    pub hashes: Vec<blake3::Hash>,
    pub architectures: Vec<Arch>,
    pub builds: Result<Vec<BuildRecord>, Unknown>,
    /// For use if there is no source, or if that does not build.
    pub ptx: Option<String>,
}

/// Why there is no source.
pub enum Unknown {
    /// This source has changed, or has gone, since the code was built from it.
    Stale(PathBuf),
    /// This program has the code.
    NotBuiltHere(PathBuf),
    /// The code is in a recording, which has no source for it.
    NotRecorded,
}

impl Code {
    /// `user` is the program that has loaded the images. `ptx_of` chooses among an image's own PTX.
    pub fn of(
        images: &[Arc<CodeImage>],
        user: &Path,
        card: u32,
        ptx_of: fn(&CodeImage, u32) -> Option<String>,
    ) -> Result<Self> {
        let mut hashes = Vec::new();
        for image in images {
            let is_known = |hash: &_| !matches!(look_up(*hash, user), Ok(Lookup::Unknown));
            // A fat binary may be made of cubins that ptxas has entered.
            let known = Some(image.hash).filter(is_known);
            hashes.push(
                known.or_else(|| image.cubin_hash(card).filter(is_known)).unwrap_or(image.hash),
            );
        }
        let texts: Option<Vec<_>> = images.iter().map(|image| ptx_of(image, card)).collect();
        let own = texts
            .filter(|it| !it.is_empty())
            .map(|texts| ptx::join(&Vec::from_iter(texts.iter().map(String::as_str))).text);
        let architectures = images.iter().flat_map(|image| image.architectures()).collect();
        let code = Self { architectures, ..Self::by_hash(hashes, user)? };
        Ok(Self { ptx: code.ptx.or(own), ..code })
    }

    /// What the ledger alone knows.
    pub fn by_hash(hashes: Vec<blake3::Hash>, user: &Path) -> Result<Self> {
        let unknown = || Unknown::NotBuiltHere(user.into());
        let found = hashes.iter().map(|&hash| look_up(hash, user)).collect::<Result<Vec<_>>>()?;
        let builds = found.into_iter().map(|found| match found {
            Lookup::Found(record) => Ok(*record),
            Lookup::Stale(source) => Err(Unknown::Stale(source)),
            Lookup::Unknown => Err(unknown()),
        });
        let builds: Result<Vec<_>, _> =
            if hashes.is_empty() { Err(unknown()) } else { builds.collect() };
        let ptx = match builds.as_deref() {
            Ok([only]) => only.ptx.as_ref().and_then(|copy| files::read_text(copy).ok()),
            _ => None,
        };
        Ok(Self { hashes, architectures: Vec::new(), builds, ptx })
    }

    pub fn can_be_checked(&self) -> bool {
        self.builds.is_ok() || self.ptx.is_some()
    }
}
