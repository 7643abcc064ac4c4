//! What decides a build besides its text, flags and toolkit: variables, the host's tools, and headers.

use super::{Toolkit, flags, include_graph};
use crate::support::cache::{self, Key};
use crate::support::cancel;
use crate::support::{files, process};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The host compiler reads the first few, and nvcc the rest, through `nvcc.profile`.
#[rustfmt::skip]
const VARIABLES: [&str; 15] = [
    "GCC_EXEC_PREFIX", "LD_RUN_PATH", "SOURCE_DATE_EPOCH", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS", "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "PTXAS_FLAGS",
    "OCG_FLAGS", "NVVM_FLAGS", "CICC_PATH", "NVVMIR_LIBRARY_DIR",
];
/// nvcc runs these from `PATH`.
const HOST_TOOLS: [&str; 5] = ["gcc", "g++", "c++", "as", "ld"];
/// nvcc includes it in every source.
const IMPLIED: &str = "cuda_runtime.h";
const LIMIT: Duration = Duration::from_secs(60);

type Stamp = Option<(String, u64, SystemTime)>;

fn stamp(path: &Path) -> Stamp {
    let (real, about) = (path.canonicalize().ok()?, path.metadata().ok()?);
    Some((real.to_string_lossy().into_owned(), about.len(), about.modified().ok()?))
}

/// Stands for the variables and the host's tools.
pub fn key() -> Key {
    let values =
        Vec::from_iter(VARIABLES.iter().chain(&process::SEARCH_PATHS).map(std::env::var_os));
    cache::key(&(values, HOST_TOOLS.map(|name| stamp(&which::which(name).ok()?))))
}

/// Stands for the host compiler that `words` name, as far as the file itself tells.
pub fn host_compiler_fingerprint(words: &[String]) -> impl serde::Serialize {
    let compiler = flags::host_compiler(words);
    [compiler.with_file_name("gcc"), compiler].map(|name| stamp(&which::which(name).ok()?))
}

/// The folders in which `words` and the variables have the user's headers looked for.
pub fn user_folders(words: &[String]) -> Vec<PathBuf> {
    let named =
        flags::parse(words).into_iter().filter(|it| matches!(&it.name[..], "-I" | "-isystem"));
    let mut folders = Vec::from_iter(named.filter_map(|flag| flag.value).map(PathBuf::from));
    for list in
        ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"].into_iter().filter_map(std::env::var_os)
    {
        folders.extend(std::env::split_paths(&list));
    }
    folders
}

/// What a host compiler says of itself.
#[derive(Default)]
struct HostCompiler {
    /// Its predefined macros. They see through a wrapper, such as ccache or a script.
    macros: String,
    /// Its own, and those of the variables and of `-Xcompiler`.
    folders: Vec<PathBuf>,
}

impl HostCompiler {
    /// One that cannot be run says nothing, and nvcc goes on to explain that.
    fn ask(words: &[String], without_the_users: bool) -> Result<Self> {
        let (folder, parsed) = (files::scratch()?, flags::parse(words));
        let is_named = parsed.iter().any(|flag| flag.name == "-ccbin");
        let program = if is_named { flags::host_compiler(words) } else { "gcc".into() };
        let mut compiler = process::tool_in(folder.path(), program);
        compiler.env("LC_ALL", "C").args(["-xc++", "-E", "-dM", "-v", "/dev/null"]);
        if without_the_users {
            process::SEARCH_PATHS.iter().for_each(|name| _ = compiler.env_remove(name));
        } else {
            compiler.args(passed_to_the_host(words));
        }
        let said = process::run(&mut compiler, LIMIT);
        cancel::check()?;
        let Ok(said) = said else { return Ok(Self::default()) };
        let listed = said.stderr.lines().skip_while(|line| !line.starts_with("#include "));
        let listed = listed.take_while(|line| !line.starts_with("End of search list"));
        let folders = listed.filter_map(|line| line.strip_prefix(' ')).map(PathBuf::from).collect();
        Ok(Self { macros: said.stdout, folders })
    }
}

/// Those options of `-Xcompiler`, and those that nvcc forwards, that bear on the search for headers.
fn passed_to_the_host(words: &[String]) -> Vec<String> {
    let mut given = Vec::new();
    for flag in flags::parse(words) {
        match flag.value.as_ref().filter(|_| flag.name == "-Xcompiler") {
            Some(list) => given.extend(list.split([',', ' ']).map(String::from)),
            None if flag.value.is_none() => given.push(flag.name),
            None => {}
        }
    }
    let takes_a_path = |word: &str| {
        matches!(
            word,
            "-I" | "-isystem" | "-iquote" | "-idirafter" | "-include" | "-imacros" | "--sysroot"
        )
    };
    let is_wanted = |at: &usize| {
        ["-I", "-i", "--sysroot", "--gcc-", "-stdlib"].iter().any(|it| given[*at].starts_with(it))
            || (*at > 0 && takes_a_path(&given[at - 1]))
    };
    (0..given.len()).filter(is_wanted).map(|at| given[at].clone()).collect()
}

/// Stands for all that `sources` may include under `words`, and for the compilers that read it.
pub fn headers_key(sources: &[PathBuf], words: &[String], toolkits: &[&Toolkit]) -> Result<Key> {
    let host = HostCompiler::ask(words, false)?;
    let mut folders = user_folders(words);
    folders.extend(sources.iter().map(|source| source.with_file_name("")));
    folders.extend(toolkits.iter().flat_map(|toolkit| toolkit.include_folders()));
    folders.extend(host.folders);

    let (parsed, passed) = (flags::parse(words), passed_to_the_host(words));
    let mut names = vec![IMPLIED];
    names.extend(passed.iter().map(String::as_str));
    for flag in &parsed {
        match (&flag.name[..], &flag.value) {
            ("-include", Some(name)) => names.push(name),
            ("-D", Some(definition)) => names.extend(include_graph::spelled_in(definition)),
            _ => {}
        }
    }
    // A source's own text is a part of each question, so an edit to it need not cost all answers.
    let mut contents = blake3::Hasher::new();
    include_graph::walk(sources, &names, &folders, |path, bytes| {
        if sources.first().is_none_or(|own| own != path) {
            contents
                .update(path.as_os_str().as_encoded_bytes())
                .update(blake3::hash(bytes).as_bytes());
        }
    });
    let parts =
        ["bin/nvcc.profile", "bin/cudafe++", "bin/nvlink", "nvvm/libdevice/libdevice.10.bc"];
    let parts = toolkits.iter().map(|toolkit| parts.map(|part| stamp(&toolkit.root.join(part))));
    Ok(cache::key(&(
        contents.finalize(),
        host.macros,
        host_compiler_fingerprint(words),
        Vec::from_iter(parts),
    )))
}

/// Calls `visit` with each header of the toolkit or the system that including `names` may bring in.
pub fn library_headers(
    names: &[&str],
    words: &[String],
    toolkit: Option<&Toolkit>,
    visit: impl FnMut(&Path, &[u8]),
) -> Result<()> {
    let mut folders = HostCompiler::ask(words, true)?.folders;
    // What the user has installed is no library of the system's.
    folders.retain(|folder| !folder.starts_with("/usr/local/include"));
    folders.extend(toolkit.into_iter().flat_map(Toolkit::include_folders));
    include_graph::walk(&[], &[names, &[IMPLIED]].concat(), &folders, visit);
    Ok(())
}
