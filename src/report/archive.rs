//! `bundle.tar.gz`: a copy of the results that is safe to share.

use super::redact::Redactor;
use crate::toolchain::toolkit::Toolkit;
use anyhow::Result;
use flate2::{Compression, write::GzEncoder};
use regex::Regex;

/// Packs the report's `texts` and the files of `reduced/`. Private paths are removed from the
/// texts. With a `redactor`, the user's paths and names are removed from both.
pub fn pack(
    texts: Vec<(String, String)>,
    reduced: Vec<(String, Vec<u8>)>,
    toolkit: Option<&Toolkit>,
    redactor: Option<&Redactor>,
) -> Result<Vec<u8>> {
    let shareable = |text: &str| match redactor {
        None => without_private_paths(text, toolkit),
        Some(redactor) => {
            let text = without_private_paths(&redactor.without_paths(text), toolkit);
            redactor.replace(&text, |word| redactor.is_the_users(word))
        }
    };
    let texts = texts.into_iter().map(|(name, text)| (name, shareable(&text).into_bytes()));
    let reduced = reduced.into_iter().map(|(name, bytes)| {
        let name = format!("reduced/{name}");
        if redactor.is_some() && !name.ends_with(".bin") {
            (shareable(&name), shareable(&String::from_utf8_lossy(&bytes)).into_bytes())
        } else {
            (name, bytes)
        }
    });
    tar_gz(texts.chain(reduced))
}

/// Replaces the paths of the toolkit, the current directory and the home directory.
fn without_private_paths(text: &str, toolkit: Option<&Toolkit>) -> String {
    let folders = [
        (toolkit.map(|toolkit| toolkit.root.clone()), "CUDA_HOME"),
        (std::env::current_dir().ok(), "."),
        (std::env::home_dir(), "HOME"),
    ];
    let folders = folders.into_iter().filter_map(|(folder, name)| {
        Some((folder.filter(|folder| folder.parent().is_some())?, name))
    });
    folders.fold(text.to_owned(), |text, (folder, name)| {
        let folder = folder.to_string_lossy();
        let spellings =
            [regex::escape(&folder), regex::escape(&minijinja::HtmlEscape(&folder).to_string())];
        let path =
            Regex::new(&format!(r"(?:{})([^\w-]|$)", spellings.join("|"))).expect("it is escaped");
        path.replace_all(&text, format!("{name}${{1}}")).into_owned()
    })
}

/// The archive records neither the owner of the files nor their real times.
fn tar_gz(files: impl Iterator<Item = (String, Vec<u8>)>) -> Result<Vec<u8>> {
    let mut archive = tar::Builder::new(GzEncoder::new(Vec::new(), Compression::default()));
    for (name, bytes) in files {
        let mut header = tar::Header::new_gnu();
        header.set_size(bytes.len() as u64);
        header.set_mode(if name.ends_with(".sh") { 0o755 } else { 0o644 });
        header.set_uid(0);
        header.set_gid(0);
        // tar warns about a modification time of zero.
        header.set_mtime(1_000_000_000);
        archive.append_data(&mut header, name, &bytes[..])?;
    }
    Ok(archive.into_inner()?.finish()?)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_private_folder_is_replaced_with_or_without_a_path_below_it() {
        let here = std::env::current_dir().unwrap().display().to_string();
        assert_eq!(
            without_private_paths(&format!("-I{here} {here}/a.cu {here}"), None),
            "-I. ./a.cu ."
        );
    }
}
