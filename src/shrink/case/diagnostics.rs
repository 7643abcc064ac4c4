//! Restores the user's paths in a compiler's messages. nvcc runs in a scratch folder, on `unit.cu`
//! and on symbolic links with plain names.

use super::origins::{shown, without_parent_steps};
use regex::{Captures, Regex};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// `links` are pairs of a link's name in the scratch folder and its target.
pub fn with_users_paths(log: &str, source: &Path, links: &[(PathBuf, PathBuf)]) -> String {
    static WORD: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"[^\s"'`():,]+"#).expect("the pattern is valid"));
    let users = |word: &str| {
        if word == "unit.cu" {
            return Some(source.to_owned());
        }
        let path = Path::new(word.strip_prefix("./").unwrap_or(word));
        let linked = links.iter().find_map(|(link, target)| {
            Some(target.components().chain(path.strip_prefix(link).ok()?.components()).collect())
        });
        let path: PathBuf = linked.or(path.is_absolute().then(|| path.to_owned()))?;
        path.is_file().then(|| without_parent_steps(&path))
    };
    let replacement = |word: &Captures| users(&word[0]).map_or(word[0].into(), |path| shown(&path));
    WORD.replace_all(log, replacement).into_owned()
}
