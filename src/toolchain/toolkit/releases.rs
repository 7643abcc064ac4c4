//! Fetches releases of the toolkit. Nothing here runs unless the user asks.

use super::{Toolkit, conda, wheels};
use crate::support::output::remark;
use anyhow::{Context, Result, ensure};

/// Splits a version into numbers, for sorting.
pub fn numbers(version: &str) -> Vec<u32> {
    version.split('.').map(|number| number.parse().unwrap_or(0)).collect()
}

fn is_in_wheels(version: &str) -> bool {
    numbers(version)[0] >= 13
}

/// Returns the releases that can be installed, oldest first.
pub fn available() -> Result<Vec<String>> {
    let mut all = wheels::releases()?;
    all.retain(|version| is_in_wheels(version));
    match conda::releases() {
        Ok(older) => all.extend(older),
        Err(why) => remark!("note: releases before 13.0 are left out: {why:#}"),
    }
    all.sort_by_key(|version| numbers(version));
    all.dedup();
    Ok(all)
}

/// Does nothing if this release is installed.
pub fn install(version: &str) -> Result<Toolkit> {
    const LIST: &str = "`reduce toolkit list --available` names the releases";
    let is_release = version.split('.').count() == 3
        && version.split('.').all(|number| number.parse::<u32>().is_ok());
    ensure!(is_release, "`{version}` is no release such as 13.2.86; {LIST}");
    if let Ok(installed) = super::find(Some(version)) {
        return Ok(installed);
    }
    ensure!(
        numbers(version)[0] >= 12,
        "releases before 12.0 cannot be fetched; name one with --toolkit DIR"
    );
    let folder = super::find::download_folder()?;
    std::fs::create_dir_all(&folder)
        .with_context(|| format!("cannot make {}", folder.display()))?;
    // Install outside the searched folder first, so that a half-installed toolkit is never found.
    let staging = tempfile::tempdir_in(folder.with_file_name(""))?;
    let (partial, destination) = (staging.path().join(version), folder.join(version));
    let fetch = if is_in_wheels(version) { wheels::fetch } else { conda::fetch };
    fetch(version, &partial).with_context(|| format!("cannot install CUDA {version}; {LIST}"))?;
    std::fs::rename(&partial, &destination).with_context(|| {
        format!("cannot write {}; remove it and try again", destination.display())
    })?;
    super::find(Some(version))
}
