//! Cache keys for the inputs of a build other than its source, flags and toolkit: environment
//! variables, host tools and headers.

use super::{Toolkit, flags, include_graph};
use crate::support::cache::{self, Key};
use crate::support::cancel;
use crate::support::{files, process};
use anyhow::Result;
use std::path::{Path, PathBuf};
use std::time::{Duration, SystemTime};

/// The environment variables that affect a build. The host compiler reads the first few, and nvcc
/// reads the rest through `nvcc.profile`.
#[rustfmt::skip]
const VARIABLES: [&str; 15] = [
    "GCC_EXEC_PREFIX", "LD_RUN_PATH", "SOURCE_DATE_EPOCH", "NVCC_CCBIN", "NVCC_PREPEND_FLAGS",
    "NVCC_APPEND_FLAGS", "INCLUDES", "SYSTEM_INCLUDES", "LIBRARIES", "CUDAFE_FLAGS", "PTXAS_FLAGS",
    "OCG_FLAGS", "NVVM_FLAGS", "CICC_PATH", "NVVMIR_LIBRARY_DIR",
];
/// nvcc runs these from `PATH`.
const HOST_TOOLS: [&str; 5] = ["gcc", "g++", "c++", "as", "ld"];
/// nvcc includes this header in every source.
const IMPLICIT_HEADER: &str = "cuda_runtime.h";
const TIMEOUT: Duration = Duration::from_secs(60);

type Stamp = Option<(String, u64, SystemTime)>;

fn stamp(path: &Path) -> Stamp {
    let (real, metadata) = (path.canonicalize().ok()?, path.metadata().ok()?);
    Some((real.to_string_lossy().into_owned(), metadata.len(), metadata.modified().ok()?))
}

/// Returns a hash of the environment variables and the host tools.
pub fn key() -> Key {
    let values =
        Vec::from_iter(VARIABLES.iter().chain(&process::SEARCH_PATHS).map(std::env::var_os));
    cache::key(&(values, HOST_TOOLS.map(|name| stamp(&which::which(name).ok()?))))
}

/// Identifies the host compiler that the flags select, by its path, size and modification time.
pub fn host_compiler_fingerprint(words: &[String]) -> impl serde::Serialize {
    let compiler = flags::host_compiler(words);
    [compiler.with_file_name("gcc"), compiler].map(|name| stamp(&which::which(name).ok()?))
}

/// The folders that `words` add to the search for headers.
pub fn include_folders(words: &[String]) -> Vec<PathBuf> {
    let named =
        flags::parse(words).into_iter().filter(|it| matches!(&it.name[..], "-I" | "-isystem"));
    named.filter_map(|flag| flag.value).map(PathBuf::from).collect()
}

/// Returns the user's include folders, from the flags and the environment.
pub fn user_folders(words: &[String]) -> Vec<PathBuf> {
    let mut folders = include_folders(words);
    for list in
        ["CPATH", "CPLUS_INCLUDE_PATH", "C_INCLUDE_PATH"].into_iter().filter_map(std::env::var_os)
    {
        folders.extend(std::env::split_paths(&list));
    }
    folders
}

/// The configuration that a host compiler reports.
#[derive(Default)]
struct HostCompiler {
    /// The predefined macros, which identify the compiler even behind a wrapper such as ccache.
    macros: String,
    /// The include folders: built in, from the environment, and from `-Xcompiler`.
    folders: Vec<PathBuf>,
}

impl HostCompiler {
    /// Returns an empty configuration if the compiler cannot be run. nvcc reports that error later.
    fn query(words: &[String], ignores_user_paths: bool) -> Result<Self> {
        let (folder, parsed) = (files::scratch()?, flags::parse(words));
        let is_named = parsed.iter().any(|flag| flag.name == "-ccbin");
        let program = if is_named { flags::host_compiler(words) } else { "gcc".into() };
        let mut compiler = process::tool_in(folder.path(), program);
        compiler.env("LC_ALL", "C").args(["-xc++", "-E", "-dM", "-v", "/dev/null"]);
        if ignores_user_paths {
            process::SEARCH_PATHS.iter().for_each(|name| _ = compiler.env_remove(name));
        } else {
            compiler.args(host_search_options(words));
        }
        let output = process::run(&mut compiler, TIMEOUT);
        cancel::check()?;
        let Ok(output) = output else { return Ok(Self::default()) };
        let listed = output.stderr.lines().skip_while(|line| !line.starts_with("#include "));
        let listed = listed.take_while(|line| !line.starts_with("End of search list"));
        let folders = listed.filter_map(|line| line.strip_prefix(' ')).map(PathBuf::from).collect();
        Ok(Self { macros: output.stdout, folders })
    }
}

/// Returns the host compiler's options that affect the header search, whether they come from
/// `-Xcompiler` or are forwarded by nvcc.
fn host_search_options(words: &[String]) -> Vec<String> {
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

/// Returns a hash of every header that `sources` may include with these flags, and of the compilers
/// that read them.
pub fn headers_key(sources: &[PathBuf], words: &[String], toolkits: &[&Toolkit]) -> Result<Key> {
    let host = HostCompiler::query(words, false)?;
    let mut folders = user_folders(words);
    folders.extend(sources.iter().map(|source| source.with_file_name("")));
    folders.extend(toolkits.iter().flat_map(|toolkit| toolkit.include_folders()));
    folders.extend(host.folders);

    let (parsed, passed) = (flags::parse(words), host_search_options(words));
    let mut names = vec![IMPLICIT_HEADER];
    names.extend(passed.iter().map(String::as_str));
    for flag in &parsed {
        match (&flag.name[..], &flag.value) {
            ("-include", Some(name)) => names.push(name),
            ("-D", Some(definition)) => names.extend(include_graph::spelled_in(definition)),
            _ => {}
        }
    }
    // The main source is left out, so that editing it does not invalidate the whole cache. Each
    // entry's own key already includes the source text.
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
    let mut folders = HostCompiler::query(words, true)?.folders;
    // Headers that the user has installed do not count as system headers.
    folders.retain(|folder| !folder.starts_with("/usr/local/include"));
    folders.extend(toolkit.into_iter().flat_map(Toolkit::include_folders));
    include_graph::walk(&[], &[names, &[IMPLICIT_HEADER]].concat(), &folders, visit);
    Ok(())
}
