//! Translates nvcc's flags for the tools that we run without nvcc.

use super::{FLOATING, Flag, PREPROCESSING, SHARED, parse};
use std::path::PathBuf;

/// Flags that affect only host code, linking or diagnostics.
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

/// Returns the flags that nvcc needs to compile our own host code.
pub fn for_our_host_code(words: &[String]) -> Vec<String> {
    let is_needed = |flag: &&Flag| flag.is_any(&["-ccbin", "-allow-unsupported-compiler"]);
    parse(words).iter().filter(is_needed).map(Flag::word).collect()
}

/// Returns the flags that a host compiler needs to parse the same source.
pub fn for_host(words: &[String]) -> Vec<String> {
    let is_needed = |flag: &Flag| flag.is_any(&PREPROCESSING) || flag.is_any(&["-std", "-isystem"]);
    let spell = |flag: Flag| match flag.is_any(&["-include", "-isystem"]) {
        true => vec![flag.name, flag.value.unwrap_or_default()],
        false => vec![flag.unescaped()],
    };
    parse(words).into_iter().filter(is_needed).flat_map(spell).collect()
}

/// Returns the flags that may change the options that nvcc passes to ptxas.
pub fn affecting_ptxas(words: &[String]) -> Vec<String> {
    let may_affect = |flag: &&Flag| {
        flag.name.starts_with('-') && !flag.is_any(&PREPROCESSING) && flag.name != "-isystem"
    };
    parse(words).iter().filter(may_affect).map(Flag::word).collect()
}

/// Removes ptxas's optimisation level, which does not affect the PTX. Other ptxas options stay,
/// since nvcc may use them when it has ptxas check the PTX.
pub fn without_level_of_ptxas(words: &[String]) -> Vec<String> {
    let is_a_level =
        |word: &&String| matches!(word.strip_prefix("-Xptxas=-O"), Some("0" | "1" | "2" | "3"));
    words.iter().filter(|word| !is_a_level(word)).cloned().collect()
}

/// Translates the flags for NVRTC. Returns `None` if NVRTC might not support one of them.
pub fn for_nvrtc(words: &[String]) -> Option<Vec<String>> {
    let is_host_flag = |name: &str| {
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
        } else if !flag.is_any(&NOT_FOR_NVRTC) && !is_host_flag(&flag.name) {
            return None;
        }
    }
    Some(passed)
}

/// Wraps `-O` and the flags that nvcc does not know in `-Xptxas`. With a PTX input, they are meant
/// for ptxas.
pub fn with_ptxas_options(words: &[String]) -> Vec<String> {
    let spell = |flag: Flag| match flag.name == "-O" || super::options::find(&flag.name).is_none() {
        true => Flag::new("-Xptxas", &flag.word()).word(),
        false => flag.word(),
    };
    parse(words).into_iter().map(spell).collect()
}

/// Translates the flags for a standalone ptxas, where there is no nvcc to do so.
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
