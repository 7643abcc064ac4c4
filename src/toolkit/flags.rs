//! What nvcc's flags mean to us: which stage takes each, and which we must set ourselves.

use crate::ptx::Arch;
use std::path::Path;

/// One option under its short name, or a bare word such as a file's name.
#[derive(Clone, Debug, PartialEq)]
pub struct Flag {
    pub name: String,
    pub value: Option<String>,
}

/// Short name, long name, and whether a value follows.
const KNOWN: &[(&str, &str, bool)] = &[
    ("-I", "--include-path", true),
    ("-D", "--define-macro", true),
    ("-U", "--undefine-macro", true),
    ("-L", "--library-path", true),
    ("-l", "--library", true),
    ("-O", "--optimize", true),
    ("-o", "--output-file", true),
    ("-x", "--x", true),
    ("-t", "--threads", true),
    ("-isystem", "--system-include", true),
    ("-include", "--pre-include", true),
    ("-std", "--std", true),
    ("-arch", "--gpu-architecture", true),
    ("-code", "--gpu-code", true),
    ("-gencode", "--generate-code", true),
    ("-ccbin", "--compiler-bindir", true),
    ("-Xcompiler", "--compiler-options", true),
    ("-Xlinker", "--linker-options", true),
    ("-Xptxas", "--ptxas-options", true),
    ("-Xcicc", "--cicc-options", true),
    ("-Xcudafe", "--cudafe-options", true),
    ("-Xfatbin", "--fatbin-options", true),
    ("-Xnvlink", "--nvlink-options", true),
    ("-optf", "--options-file", true),
    ("-maxrregcount", "--maxrregcount", true),
    ("-fmad", "--fmad", true),
    ("-ftz", "--ftz", true),
    ("-prec-div", "--prec-div", true),
    ("-prec-sqrt", "--prec-sqrt", true),
    ("-rdc", "--relocatable-device-code", true),
    ("-cudart", "--cudart", true),
    ("-dopt", "--dopt", true),
    ("-Werror", "--Werror", true),
    ("-diag-suppress", "--diag-suppress", true),
    ("-default-stream", "--default-stream", true),
    ("-compress-mode", "--compress-mode", true),
    ("-MF", "--dependency-output", true),
    ("-MT", "--dependency-target-name", true),
    ("-MD", "--generate-dependencies-with-compile", false),
    ("-MMD", "--generate-nonsystem-dependencies-with-compile", false),
    ("-c", "--compile", false),
    ("-dc", "--device-c", false),
    ("-G", "--device-debug", false),
    ("-g", "--debug", false),
    ("-w", "--disable-warnings", false),
    ("-lineinfo", "--generate-line-info", false),
    ("-use_fast_math", "--use_fast_math", false),
    ("-restrict", "--restrict", false),
    ("-extended-lambda", "--extended-lambda", false),
    ("-expt-extended-lambda", "--expt-extended-lambda", false),
    ("-expt-relaxed-constexpr", "--expt-relaxed-constexpr", false),
    ("-extra-device-vectorization", "--extra-device-vectorization", false),
    ("-forward-unknown-to-host-compiler", "--forward-unknown-to-host-compiler", false),
];

/// These take their value with nothing in between, as in `-Iinclude`.
const GLUED: [&str; 6] = ["-I", "-D", "-U", "-L", "-l", "-O"];
const PATHS: [&str; 5] = ["-I", "-L", "-isystem", "-include", "-optf"];
const TARGETS: [&str; 3] = ["-arch", "-code", "-gencode"];
const OUTPUTS: [&str; 7] = ["-o", "-c", "-x", "-MD", "-MMD", "-MF", "-MT"];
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
    let mut words = words.iter();
    let mut flags = Vec::new();
    while let Some(word) = words.next() {
        let (head, value) = word.split_once('=').map_or((&word[..], None), |(h, v)| (h, Some(v)));
        let known = KNOWN.iter().find(|(short, long, _)| head == *short || head == *long);
        let glued = GLUED.iter().find_map(|name| Some((*name, word.strip_prefix(name)?)));
        let (name, value) = match (known, glued) {
            (Some(&(short, _, true)), _) => (short, value.or_else(|| words.next().map(|w| &w[..]))),
            (Some(&(short, _, false)), _) => (short, None),
            (None, Some((name, value))) => (name, Some(value)),
            (None, None) => (&word[..], None),
        };
        flags.push(Flag { name: name.to_owned(), value: value.map(str::to_owned) });
    }
    flags
}

impl Flag {
    /// As a single word, so that a flag can be dropped whole.
    pub fn word(&self) -> String {
        match &self.value {
            Some(value) if GLUED.contains(&&self.name[..]) => format!("{}{value}", self.name),
            Some(value) => format!("{}={value}", self.name),
            None => self.name.clone(),
        }
    }

    /// Whether it only says how to compile. nvcc hands values to a shell, in double quotes.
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

/// One word for each flag, with paths that hold in any folder, less what names the outputs.
pub fn normalised(words: &[String], folder: &Path) -> Vec<String> {
    let mut flags = parse(&without(words, &OUTPUTS));
    for flag in flags.iter_mut().filter(|flag| flag.is_any(&PATHS)) {
        if let Some(value) = &mut flag.value {
            *value = folder.join(&value).to_string_lossy().into_owned();
        }
    }
    flags.iter().map(Flag::word).collect()
}

/// The last architecture that the flags build for.
pub fn target(words: &[String]) -> Option<Arch> {
    let flags = parse(words);
    let values = flags.iter().filter(|flag| flag.is_any(&TARGETS)).filter_map(|f| f.value.as_ref());
    let names = values.flat_map(|value| value.split(['=', ',', '[', ']', '"']));
    names.filter_map(|name| name.parse().ok()).next_back()
}

pub fn without_target(words: &[String]) -> Vec<String> {
    without(words, &TARGETS)
}

/// For a source that has been preprocessed. Macros stay for the headers that it still includes.
pub fn without_user_headers(words: &[String]) -> Vec<String> {
    without(words, &["-I", "-isystem", "-include"])
}

pub fn macros(words: &[String]) -> Vec<String> {
    parse(words).iter().filter(|flag| flag.is_any(&["-D", "-U"])).map(Flag::word).collect()
}

/// No contraction and no fast maths, so that two builds round alike.
pub fn strict_floats(words: &[String]) -> Vec<String> {
    [without(words, &FLOATING), vec!["-fmad=false".into()]].concat()
}

/// `base` and then `more`, which wins where nvcc takes an option only once.
pub fn overridden(base: &[String], more: &[String]) -> Vec<String> {
    let given = parse(more);
    let once = ["-std", "-fmad", "-ftz", "-prec-div", "-prec-sqrt", "-maxrregcount", "-G"];
    let replaced: Vec<_> =
        once.into_iter().filter(|name| given.iter().any(|flag| flag.name == *name)).collect();
    [without(base, &replaced), more.to_vec()].concat()
}

pub fn optimised(words: &[String]) -> Vec<String> {
    without(words, &["-G", "-dopt"])
}

/// With every warning on, and none fatal: some of them name undefined behaviour.
pub fn unoptimised(words: &[String]) -> Vec<String> {
    let dropped =
        ["-G", "-dopt", "-lineinfo", "-Xptxas", "-Xcicc", "-w", "-Werror", "-diag-suppress"];
    [without(words, &dropped), vec!["-G".into()]].concat()
}

/// Whether device code may use what another source defines.
pub fn is_relocatable(words: &[String]) -> bool {
    parse(words).iter().any(|flag| matches!(&flag.word()[..], "-rdc=true" | "-dc"))
}

pub fn has_stream_per_thread(words: &[String]) -> bool {
    let asks = |word: &str| {
        word == "-default-stream=per-thread"
            || word.starts_with("-DCUDA_API_PER_THREAD_DEFAULT_STREAM")
    };
    parse(words).iter().any(|flag| asks(&flag.word()))
}

pub fn is_debug(words: &[String]) -> bool {
    parse(words).iter().any(|flag| flag.name == "-G")
}

/// What a host compiler needs in order to read the same source.
pub fn for_host(words: &[String]) -> Vec<String> {
    let needed = parse(words)
        .into_iter()
        .filter(|flag| flag.is_any(&PREPROCESSING) || flag.is_any(&["-std", "-isystem"]));
    needed
        .flat_map(|flag| {
            if flag.is_any(&["-include", "-isystem"]) {
                vec![flag.name, flag.value.unwrap_or_default()]
            } else {
                vec![flag.word()]
            }
        })
        .collect()
}

/// What nvcc would pass on to ptxas.
pub fn for_ptxas(words: &[String]) -> Vec<String> {
    let mut passed = Vec::new();
    for Flag { name, value } in parse(words) {
        match (&name[..], value) {
            ("-G", _) => passed
                .extend(["-g", "--dont-merge-basicblocks", "--return-at-end"].map(String::from)),
            ("-Xptxas", Some(value)) => {
                passed.extend(value.split([',', ' ']).filter(|w| !w.is_empty()).map(String::from));
            }
            ("-maxrregcount" | "-fmad", Some(value)) => passed.push(format!("{name}={value}")),
            _ => {}
        }
    }
    passed
}

/// The same flags as NVRTC spells them, or `None` if one might mean something that it cannot do.
pub fn for_nvrtc(words: &[String]) -> Option<Vec<String>> {
    const IRRELEVANT: [&str; 19] = [
        "-default-stream",
        "-compress-mode",
        "-O",
        "-g",
        "-t",
        "-w",
        "-L",
        "-l",
        "-ccbin",
        "-cudart",
        "-Werror",
        "-diag-suppress",
        "-Xcompiler",
        "-Xlinker",
        "-Xptxas",
        "-Xfatbin",
        "-extended-lambda",
        "-expt-extended-lambda",
        "-forward-unknown-to-host-compiler",
    ];
    let mut passed = Vec::new();
    for flag in parse(words) {
        if flag.is_any(&PREPROCESSING) || flag.is_any(&FLOATING) || flag.is_any(&SHARED) {
            passed.push(flag.word());
        } else if matches!(&flag.word()[..], "-rdc=true" | "-dc") {
            passed.push("-rdc=true".into());
        } else if flag.name == "-expt-relaxed-constexpr" {
            // NVRTC refuses any host function, and this flag lets kernels call some.
            passed.push("-default-device".into());
        } else if flag.name == "-isystem" {
            passed.push(format!("-I{}", flag.value?));
        } else if !flag.is_any(&IRRELEVANT) && !flag.name.starts_with("-W") {
            return None;
        }
    }
    Some(passed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn words(line: &str) -> Vec<String> {
        shlex::split(line).unwrap()
    }

    #[test]
    fn each_flag_becomes_one_word_that_holds_anywhere() {
        let given = words("-I inc -DA=1 --std c++20 -lineinfo -lm -x cu -c -o a.o -Xptxas -O1,-v");
        assert_eq!(
            normalised(&given, Path::new("/p")),
            words("-I/p/inc -DA=1 -std=c++20 -lineinfo -lm -Xptxas=-O1,-v")
        );
    }

    #[test]
    fn the_target_is_read_from_gencode() {
        let given = words("'--generate-code=arch=compute_90a,code=[compute_90a,sm_90a]' -O3");
        assert_eq!(target(&given).unwrap().to_string(), "sm_90a");
        assert_eq!(without_target(&given), ["-O3"]);
    }

    #[test]
    fn an_unknown_flag_rules_nvrtc_out() {
        assert_eq!(for_nvrtc(&words("-O3 --use_fast_math")).unwrap(), ["-use_fast_math"]);
        assert_eq!(for_nvrtc(&words("-Xcicc -O1")), None);
    }
}
