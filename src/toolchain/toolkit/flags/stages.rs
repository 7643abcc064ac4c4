//! The same flags for the tools that we run without nvcc.

use super::{FLOATING, Flag, PREPROCESSING, SHARED, parse};
use std::path::PathBuf;

/// They bear on the host's code, the link or the messages.
#[rustfmt::skip]
const NOT_FOR_NVRTC: [&str; 30] = [
    "-default-stream", "-O", "-g", "-t", "-w", "-L", "-l", "-ccbin", "-cudart", "-cudadevrt", "-err-no",
    "-diag-suppress", "-diag-warn", "-diag-error", "-Xcompiler", "-Xlinker", "-Xptxas", "-Xfatbin",
    "-Xnvlink", "-Xcudafe", "-extended-lambda", "-expt-extended-lambda", "-allow-unsupported-compiler",
    "-compress-mode", "-no-compress", "-res-usage", "-pthread", "-static-global-template-stub",
    "-device-entity-has-hidden-visibility", "-noeh",
];

/// The C++ compiler that nvcc runs.
pub fn host_compiler(words: &[String]) -> PathBuf {
    let named = parse(words).into_iter().rfind(|flag| flag.name == "-ccbin");
    let path = PathBuf::from(named.and_then(|flag| flag.value).unwrap_or("c++".into()));
    if path.is_dir() { path.join("g++") } else { path }
}

/// What nvcc needs in order to compile host code of our own.
pub fn for_our_host_code(words: &[String]) -> Vec<String> {
    let is_needed = |flag: &&Flag| flag.is_any(&["-ccbin", "-allow-unsupported-compiler"]);
    parse(words).iter().filter(is_needed).map(Flag::word).collect()
}

/// What a host compiler needs in order to read the same source.
pub fn for_host(words: &[String]) -> Vec<String> {
    let is_needed = |flag: &Flag| flag.is_any(&PREPROCESSING) || flag.is_any(&["-std", "-isystem"]);
    let spell = |flag: Flag| match flag.is_any(&["-include", "-isystem"]) {
        true => vec![flag.name, flag.value.unwrap_or_default()],
        false => vec![flag.unescaped()],
    };
    parse(words).into_iter().filter(is_needed).flat_map(spell).collect()
}

/// Those that may change what nvcc gives to ptxas.
pub fn affecting_ptxas(words: &[String]) -> Vec<String> {
    let is_near = |flag: &&Flag| {
        flag.name.starts_with('-') && !flag.is_any(&PREPROCESSING) && flag.name != "-isystem"
    };
    parse(words).iter().filter(is_near).map(Flag::word).collect()
}

/// They give the same PTX. Other options of ptxas stay, as nvcc may have it check the PTX under them.
pub fn without_level_of_ptxas(words: &[String]) -> Vec<String> {
    let is_a_level =
        |word: &&String| matches!(word.strip_prefix("-Xptxas=-O"), Some("0" | "1" | "2" | "3"));
    words.iter().filter(|word| !is_a_level(word)).cloned().collect()
}

/// The same flags as NVRTC spells them, or `None` if one might mean something that it cannot do.
pub fn for_nvrtc(words: &[String]) -> Option<Vec<String>> {
    let is_the_hosts = |name: &str| {
        ["-W", "-m", "-fPI", "-fno-", "-fvisibility", "-ftemplate-", "-forward-unknown"]
            .iter()
            .any(|start| name.starts_with(start))
    };
    let mut passed = Vec::new();
    for flag in parse(words) {
        if flag.is_any(&PREPROCESSING) || flag.is_any(&FLOATING) || flag.is_any(&SHARED) {
            passed.push(flag.unescaped());
        } else if matches!(&flag.word()[..], "-rdc=true" | "-dc") {
            passed.push("-rdc=true".into());
        } else if flag.name == "-expt-relaxed-constexpr" {
            // NVRTC refuses any host function, and this flag lets kernels call some.
            passed.push("-default-device".into());
        } else if flag.name == "-isystem" {
            passed.push(format!("-I{}", flag.value?));
        } else if !flag.is_any(&NOT_FOR_NVRTC) && !is_the_hosts(&flag.name) {
            return None;
        }
    }
    Some(passed)
}

/// Where the input is PTX, `-O2` and all that nvcc does not know are meant for ptxas.
pub fn with_ptxas_options(words: &[String]) -> Vec<String> {
    let spell = |flag: Flag| match flag.name == "-O" || super::options::find(&flag.name).is_none() {
        true => Flag::new("-Xptxas", &flag.word()).word(),
        false => flag.word(),
    };
    parse(words).into_iter().map(spell).collect()
}

/// The options for a ptxas that came with no nvcc to ask.
pub fn ptxas_alone(words: &[String]) -> Vec<String> {
    let spell = |flag: Flag| match (&flag.name[..], &flag.value) {
        ("-Xptxas", Some(list)) => {
            list.split([',', ' ']).filter(|it| !it.is_empty()).map(String::from).collect()
        }
        ("-G", _) => vec!["-g".into()],
        ("-maxrregcount" | "-fmad" | "-lineinfo" | "-Ofc" | "-w", _) => vec![flag.word()],
        _ => Vec::new(),
    };
    parse(words).into_iter().flat_map(spell).collect()
}
