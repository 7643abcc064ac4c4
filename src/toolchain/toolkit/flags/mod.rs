//! Parses and rewrites nvcc's flags.

mod options;
mod stages;
mod targets;

pub use stages::{
    affecting_ptxas, for_host, for_nvrtc, for_our_host_code, host_compiler, ptxas_alone,
    with_ptxas_options, without_level_of_ptxas,
};
pub use targets::{asks_for_native, targets, without_target};

use crate::support::files;
use anyhow::{Context, Result, ensure};
use options::FlagArity;
use std::path::Path;

/// One option under its short name, or a bare word such as a file's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

/// nvcc adds these variables to its command line. We add them ourselves, and unset them for nvcc.
pub const VARIABLES: [&str; 2] = ["NVCC_PREPEND_FLAGS", "NVCC_APPEND_FLAGS"];
pub const PTXAS_UNOPTIMISED: &str = "-Xptxas=-O0";
const MAX_NESTED_FILES: usize = 16;
/// Options whose value follows with no separator, as in `-Iinclude`.
const JOINED: [&str; 6] = ["-I", "-D", "-U", "-L", "-l", "-O"];
const PATHS: [&str; 5] = ["-I", "-L", "-isystem", "-include", "-optf"];
const TARGETS: [&str; 3] = ["-arch", "-code", "-gencode"];
/// Options that select nvcc's outputs. They are dropped, since we choose the outputs ourselves.
#[rustfmt::skip]
const OUTPUTS: [&str; 36] = [
    "-o", "-c", "-x", "-M", "-MM", "-MD", "-MMD", "-MF", "-MT", "-MP", "-E", "-cuda", "-cubin", "-fatbin",
    "-ptx", "-optix-ir", "-ltoir", "-dw", "-dlink", "-link", "-lib", "-shared", "-run", "-run-args", "-odir",
    "-objtemp", "-keep", "-keep-dir", "-save-temps", "-clean", "-time", "-fdevice-time-trace", "-dryrun",
    "-v", "-jobserver", "-fdevice-syntax-only",
];
const LINK_TIME: [&str; 3] = ["-dlto", "-lto", "-gen-opt-lto"];
const PREPROCESSING: [&str; 4] = ["-I", "-D", "-U", "-include"];
const FLOATING: [&str; 5] = ["-use_fast_math", "-fmad", "-ftz", "-prec-div", "-prec-sqrt"];
/// NVRTC spells these as nvcc does.
const SHARED: [&str; 7] = [
    "-std",
    "-G",
    "-lineinfo",
    "-restrict",
    "-maxrregcount",
    "-dopt",
    "-extra-device-vectorization",
];

pub fn parse(words: &[String]) -> Vec<Flag> {
    let mut words = words.iter().map(String::as_str);
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let (head, value) = word.split_once('=').map_or((word, None), |(h, v)| (h, Some(v)));
        let joined = || {
            let (name, value) = word.split_at_checked(2)?;
            let is_a_count = name == "-t" && value.parse::<u32>().is_ok();
            let (name, arity) =
                options::find(name).filter(|_| JOINED.contains(&name) || is_a_count)?;
            Some((name, arity, Some(value)))
        };
        let (name, arity, value) = match options::find(head) {
            Some((name, FlagArity::Nothing)) => (name, FlagArity::Nothing, None),
            Some((name, arity)) => (name, arity, value.or_else(|| words.next())),
            None => joined().unwrap_or((word, FlagArity::Nothing, None)),
        };
        match value.filter(|_| arity == FlagArity::List) {
            Some(list) => flags.extend(members(list).map(|member| {
                Flag::new(
                    name,
                    if PATHS.contains(&name) { member.trim_matches('"') } else { member },
                )
            })),
            None => flags.push(Flag { name: name.to_owned(), value: value.map(str::to_owned) }),
        }
    }
    flags
}

/// Splits a list at the commas that are neither escaped nor within double quotes.
fn members(list: &str) -> impl Iterator<Item = &str> {
    let (mut is_quoted, mut is_escaped) = (false, false);
    let parts = list.split(move |letter| {
        let was_escaped = std::mem::take(&mut is_escaped);
        is_escaped = letter == '\\' && !was_escaped;
        is_quoted ^= letter == '"' && !was_escaped;
        letter == ',' && !was_escaped && !is_quoted
    });
    parts.filter(|part| !part.is_empty())
}

/// Returns the `-I` flag for a folder.
pub fn including(folder: &Path) -> String {
    Flag::new("-I", &folder.to_string_lossy()).word()
}

impl Flag {
    pub fn new(name: &str, value: &str) -> Self {
        Self { name: name.into(), value: Some(value.into()) }
    }

    /// Returns the flag as a single argument, so that it can be dropped as a unit.
    pub fn word(&self) -> String {
        match &self.value {
            Some(path) if self.is_any(&PATHS) && path.contains(',') => {
                self.with(&format!("\"{path}\""))
            }
            Some(value) => self.with(value),
            None => self.name.clone(),
        }
    }

    /// Returns the argument for a tool that does not split lists at commas.
    fn unescaped(&self) -> String {
        self.value.as_ref().map_or(self.name.clone(), |value| self.with(&value.replace("\\,", ",")))
    }

    fn with(&self, value: &str) -> String {
        format!("{}{}{value}", self.name, if self.is_any(&JOINED) { "" } else { "=" })
    }

    /// Whether the flag only says how to compile, and cannot run a command. nvcc passes values to a
    /// shell, in double quotes.
    pub fn is_harmless(&self) -> bool {
        let kinds: [&[&str]; 5] =
            [&PREPROCESSING, &FLOATING, &SHARED, &TARGETS, &["-w", "-diag-suppress"]];
        kinds.iter().any(|kind| self.is_any(kind)) && !self.word().contains(['$', '`', '"', '\\'])
    }

    fn is_any(&self, names: &[&str]) -> bool {
        names.contains(&&self.name[..])
    }
}

fn without(words: &[String], names: &[&str]) -> Vec<String> {
    parse(words).iter().filter(|flag| !flag.is_any(names)).map(Flag::word).collect()
}

/// Returns one argument for each flag, with paths resolved against `folder`, and without the output
/// options.
pub fn normalised(words: &[String], folder: &Path) -> Vec<String> {
    let mut flags = parse(&without(words, &OUTPUTS));
    for Flag { name, value } in &mut flags {
        let Some(value) = value else { continue };
        let path = folder.join(&value);
        // `-include` and `-ccbin` take either a path or a name to search for.
        let is_a_path = match &name[..] {
            "-include" => path.is_file(),
            "-ccbin" => value.contains('/'),
            name => PATHS.contains(&name),
        };
        if is_a_path {
            *value = path.to_string_lossy().into_owned();
        }
    }
    flags.iter().map(Flag::word).collect()
}

/// Like `normalised`, but also replaces each options file by its contents.
pub fn read(words: &[String], folder: &Path) -> Result<Vec<String>> {
    Ok(normalised(&with_options_files(words, folder)?, folder))
}

/// Replaces each options file by its contents.
pub fn with_options_files(words: &[String], folder: &Path) -> Result<Vec<String>> {
    let mut words = words.to_vec();
    for depth in 0.. {
        let flags = parse(&words);
        if flags.iter().all(|flag| flag.name != "-optf") {
            break;
        }
        ensure!(depth < MAX_NESTED_FILES, "the options files name one another without end");
        let expand = |flag: &Flag| match flag.value.as_ref().filter(|_| flag.name == "-optf") {
            Some(path) => split(&files::read_text(&folder.join(path))?, path),
            None => Ok(vec![flag.word()]),
        };
        words = flags.iter().map(expand).collect::<Result<Vec<_>>>()?.concat();
    }
    Ok(words)
}

fn split(text: &str, origin: &str) -> Result<Vec<String>> {
    shlex::split(&text.replace('\r', ""))
        .with_context(|| format!("the quotes in {origin} do not match"))
}

/// Returns `words` with the flags that nvcc would add from the environment.
pub fn with_environment(words: &[String]) -> Result<Vec<String>> {
    let of = |name| {
        read(&split(&std::env::var(name).unwrap_or_default(), name)?, &std::env::current_dir()?)
    };
    let host = std::env::var("NVCC_CCBIN").map(|path| Flag::new("-ccbin", &path).word());
    let first = overridden(&Vec::from_iter(host), &of(VARIABLES[0])?);
    Ok(overridden(&overridden(&first, words), &of(VARIABLES[1])?))
}

/// Removes the flags for link-time optimisation, which produces no PTX. Returns `None` if the flags
/// do not ask for it.
pub fn without_link_time_optimisation(words: &[String]) -> Option<Vec<String>> {
    let asks = |flag: &Flag| {
        flag.is_any(&LINK_TIME) || (flag.is_any(&TARGETS) && flag.word().contains("lto_"))
    };
    parse(words).iter().any(asks).then(|| without(words, &LINK_TIME))
}

/// Returns the flags for a preprocessed source. Macros stay, for the headers that it still
/// includes.
pub fn without_user_headers(words: &[String]) -> Vec<String> {
    let stays = |flag: &&Flag| {
        !flag.is_any(&["-I", "-isystem", "-include"])
            || flag.value.as_ref().is_some_and(|it| holds_python_headers(Path::new(it)))
    };
    parse(words).iter().filter(stays).map(Flag::word).collect()
}

/// Whether this include folder is Python's or PyTorch's. Like the system's, their headers are not
/// inlined: every extension includes over a million tokens of them, nearly all for the host.
pub fn holds_python_headers(folder: &Path) -> bool {
    ["Python.h", "ATen/ATen.h", "torch/types.h"].iter().any(|header| folder.join(header).is_file())
}

pub fn macros(words: &[String]) -> Vec<String> {
    parse(words).iter().filter(|flag| flag.is_any(&["-D", "-U"])).map(Flag::word).collect()
}

/// Disables FMA contraction and fast maths, so that two builds round in the same way.
pub fn strict_floats(words: &[String]) -> Vec<String> {
    [without(words, &FLOATING), vec!["-fmad=false".into()]].concat()
}

/// Appends `more` to `base`. For an option that nvcc takes only once, `more` wins.
pub fn overridden(base: &[String], more: &[String]) -> Vec<String> {
    let given = parse(more);
    let is_single = |name: &&str| options::find(name).is_some_and(|it| it.1 == FlagArity::One);
    let mut replaced = Vec::from_iter(given.iter().map(|flag| &flag.name[..]).filter(is_single));
    if is_debug(more) {
        replaced.extend(["-G", "-dopt"]);
    }
    [without(base, &replaced), more.to_vec()].concat()
}

/// Removes `-G`, except from `-G -dopt=on`, which is already optimised.
pub fn optimised(words: &[String]) -> Vec<String> {
    without(words, if is_debug(words) { &["-G"] } else { &[] })
}

/// Returns the flags for a `-G` build. Every warning is on and none is fatal, since some of them
/// point to undefined behaviour.
pub fn unoptimised(words: &[String]) -> Vec<String> {
    let for_optimisers = ["-dopt", "-lineinfo", "-Xptxas", "-Xcicc", "-Ofc", "-split-compile"];
    let for_warnings = ["-w", "-Werror", "-diag-suppress", "-diag-error"];
    let dropped = [&["-G"][..], &for_optimisers, &for_warnings].concat();
    [without(words, &dropped), vec!["-G".into()]].concat()
}

/// Whether device code may use what another source defines.
pub fn is_relocatable(words: &[String]) -> bool {
    parse(words).iter().any(|flag| matches!(&flag.word()[..], "-rdc=true" | "-dc"))
}

/// Whether the build is unoptimised.
pub fn is_debug(words: &[String]) -> bool {
    let flags = parse(words);
    flags.iter().any(|flag| flag.name == "-G") && flags.iter().all(|flag| flag.name != "-dopt")
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn each_flag_becomes_one_argument_with_absolute_paths() {
        let given = words("-I inc -DA=1 --std c++20 -lineinfo -lm -x cu -c -o a.o -Xptxas -O1,-v");
        assert_eq!(
            normalised(&given, Path::new("/p")),
            words("-I/p/inc -DA=1 -std=c++20 -lineinfo -lm -Xptxas=-O1,-v")
        );
    }

    #[test]
    fn lists_are_split_as_nvcc_splits_them() {
        let given =
            words(r#"-DA=1,B=2 '-DC=1\,2' '-DS="a,b"' -Ia,b -Ofc max -O3 -diag-warn 7 -t4"#);
        let expected = r#"-DA=1 -DB=2 '-DC=1\,2' '-DS="a,b"' '-I"/p,q/a"' '-I"/p,q/b"' -Ofc=max -O3
            -diag-warn=7 -t=4"#;
        let once = normalised(&given, Path::new("/p,q"));
        assert_eq!(once, words(expected));
        assert_eq!(normalised(&once, Path::new("/")), once);
        assert_eq!(for_host(&once)[2..5], ["-DC=1,2", "-DS=\"a,b\"", "-I/p,q/a"]);
    }

    #[test]
    fn every_option_of_the_installed_toolkits_is_read_as_their_help_says() {
        let line = regex::Regex::new(r"(?m)^(--\S+) *([^(\n]*?) *\((-\S+)\) *$").unwrap();
        let mut count = 0;
        for toolkit in crate::toolchain::toolkit::installed() {
            let help = toolkit.nvcc(Path::new(".")).arg("--help").output().unwrap().stdout;
            for found in line.captures_iter(&String::from_utf8(help).unwrap()) {
                let (_, [long, value, short]) = found.extract();
                // The help shows no value for these two, though they take one.
                let takes_one = !value.is_empty() || matches!(short, "-MF" | "-qpp-config");
                for spelling in [long, short] {
                    let flags = parse(&[spelling.into(), "next".into()]);
                    let is_right = match takes_one {
                        true => flags == [Flag::new(short, "next")],
                        false => flags.len() == 2 && flags[0].value.is_none(),
                    };
                    assert!(is_right, "{}: {spelling} is read as {flags:?}", toolkit.version);
                }
                count += 1;
            }
        }
        assert!(count > 100, "run scripts/test");
    }

    #[test]
    fn options_files_are_read_to_any_depth_but_not_for_ever() {
        let folder = tempfile::tempdir().unwrap();
        for (name, text) in [("a", "-DA\r\n-optf b\r\n"), ("b", "-I \"x y\""), ("c", "-optf=c")] {
            std::fs::write(folder.path().join(name), text).unwrap();
        }
        let read = |line| read(&words(line), folder.path());
        assert_eq!(
            read("--options-file a").unwrap(),
            ["-DA".into(), including(&folder.path().join("x y"))]
        );
        assert!(read("-optf c").is_err() && read("-optf missing").is_err());
    }

    #[test]
    fn debug_information_alone_leaves_a_build_optimised() {
        let both = words("-G -dopt=on");
        assert!(optimised(&both) == both && !is_debug(&both));
        assert_eq!(overridden(&both, &words("-G")), ["-G"]);
        assert!(optimised(&words("-G")).is_empty());
    }

    #[test]
    fn an_unknown_flag_rules_nvrtc_out() {
        assert_eq!(for_nvrtc(&words("-O3 --use_fast_math")).unwrap(), ["-use_fast_math"]);
        assert_eq!(for_nvrtc(&words("-Xcicc -O1")), None);
    }
}
