//! Extracts the project's own code from the preprocessor's output. Toolkit and system headers are
//! turned back into `#include` lines.

use super::Input;
use crate::shrink::source::{self, unquote};
use crate::toolchain::toolkit::{OwnHeaders, Toolkit, flags, included};
use regex::Regex;
use rustc_hash::{FxHashMap, FxHashSet};
use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

/// Prefixes of macros that users define to configure a header. Their definitions must be kept.
const SETTINGS: [&str; 5] = ["NDEBUG", "_CG_", "__CUDA_NO", "_USE_MATH", "_GNU_SOURCE"];
/// Prefixes of the macros that configure CCCL. CCCL's internal macros have these prefixes too.
const CCCL_SETTINGS: [&str; 5] = ["_CCCL", "_LIBCUDACXX", "CUB_", "THRUST_", "CCCL_"];
/// Macros of the C++ library that open and close namespaces.
const NAMESPACE_MACROS: [&str; 4] = [
    "#define _GLIBCXX_BEGIN_",
    "#define _GLIBCXX_END_",
    "#define _LIBCPP_BEGIN_",
    "#define _LIBCPP_END_",
];
/// Headers in this folder were installed by the user, so they count as the project's.
const INSTALLED: &str = "/usr/local/include";

#[derive(Clone, Copy, PartialEq)]
enum Owner {
    Project,
    Toolkit,
    System,
}

/// A line of the preprocessor's output.
enum OutputLine<'a> {
    Text(&'a str),
    /// A line marker: the following text is from line `number` of `file`. The flags say whether
    /// that file was just entered or returned to.
    Marker {
        file: usize,
        number: u32,
        enters: bool,
        returns: bool,
    },
}

struct IncludedFile {
    /// The file's name in the preprocessor's output.
    name: String,
    path: PathBuf,
    /// The file's path relative to the include folder in which it was found.
    relative_path: Option<String>,
    owner: Owner,
    /// True for a toolkit header that includes a project header. It must be inlined too: otherwise,
    /// in a checkout of CCCL, two versions of CCCL would be read.
    includes_project_header: bool,
    includes: Vec<usize>,
}

pub struct ProjectCode {
    /// The remaining includes, and the macros that configure them. They are separate from `text` so
    /// that they do not shift its lines.
    pub directives: String,
    pub text: String,
}

/// `text` is the output of `-fdirectives-only`, run in a folder where the symbolic link named N
/// points to `links[N]`.
pub fn project_code(
    text: &str,
    input: &mut Input,
    toolkit: &Toolkit,
    links: &[PathBuf],
) -> ProjectCode {
    let (lines, files) = read(text, &toolkit.own_headers(), links);
    let is_inlined = |file: &IncludedFile| match file.owner {
        Owner::Project => true,
        Owner::Toolkit => input.options.inline_toolkit_headers || file.includes_project_header,
        Owner::System => false,
    };
    let inlined: Vec<_> = files.iter().map(is_inlined).collect();
    let is_included_cccl = |(file, is_inlined): (&IncludedFile, &bool)| {
        !is_inlined
            && ["/cub/", "/thrust/", "/cuda/std/"].iter().any(|part| file.name.contains(part))
    };
    let has_cccl = files.iter().zip(&inlined).any(is_included_cccl);
    let settings = || SETTINGS.iter().chain(CCCL_SETTINGS.iter().filter(|_| has_cccl));
    let names = |are_inlined: bool| -> FxHashSet<_> {
        let files = files.iter().zip(&inlined).filter(|it| *it.1 == are_inlined);
        files.filter_map(|it| it.0.path.file_name()).collect()
    };
    // `#pragma once` also skips another file with the same text, which is then in neither set.
    let included_names = &names(false) - &names(true);
    let stays_an_include = |directive: &str| {
        let name = included(directive).filter(|_| directive.ends_with('>')).map(Path::new);
        name.and_then(Path::file_name).is_some_and(|name| included_names.contains(name))
    };
    let (mut directives, mut part) = (String::new(), String::new());
    let mut seen = FxHashSet::default();
    // `open` is the include stack. It says for each file whether its text is inlined.
    let (mut open, mut current, mut include) = (vec![true], None::<&IncludedFile>, None);
    let is_source =
        |file: Option<&IncludedFile>| file.is_some_and(|file| !file.name.starts_with('<'));
    for line in lines {
        let is_inlining = open.last() == Some(&true);
        match line {
            OutputLine::Text(text) if is_inlining && is_source(current) => {
                let is_include = text.starts_with("#include");
                let skipped = std::mem::replace(&mut include, is_include.then_some(text));
                // The previous include was skipped because another header had included that file.
                // Keep it, as a slice may delete the other header.
                if let Some(directive) =
                    skipped.filter(|it| stays_an_include(it) && seen.insert(*it))
                {
                    directives.extend([directive, "\n"]);
                }
                let name = text.strip_prefix("#define ").and_then(|it| it.split(' ').next());
                let is_setting =
                    |name: &str| !name.contains('(') && settings().any(|it| name.starts_with(it));
                if current.is_some_and(|file| file.owner == Owner::Project)
                    && name.is_some_and(is_setting)
                {
                    directives.extend([text, "\n"]);
                }
                part.extend([if is_include { "" } else { text }, "\n"]);
            }
            // Keep the predefined macros, which the project's macros may paste into names.
            OutputLine::Text(text) if is_inlining && text.starts_with("#define __") => {
                part.extend([text, "\n"])
            }
            // Without these macros, the braces of namespaces would not match.
            OutputLine::Text(text) if NAMESPACE_MACROS.iter().any(|it| text.starts_with(it)) => {
                part.extend([text, "\n"])
            }
            OutputLine::Text(_) => {}
            OutputLine::Marker { file, number, enters, returns } => {
                if enters {
                    // Headers that nvcc includes implicitly are always available, so they are not
                    // inlined.
                    let inlines = inlined[file]
                        && (files[file].owner == Owner::Project || is_source(current));
                    // A toolkit header shares macros with the toolkit headers that it includes, so
                    // they are inlined together.
                    let inlines = inlines
                        || current.is_some_and(|it| {
                            it.owner == Owner::Toolkit && files[file].owner == it.owner
                        });
                    if let Some(directive) =
                        include.take().filter(|it| is_inlining && !inlines && seen.insert(*it))
                    {
                        directives.extend([directive, "\n"]);
                    }
                    open.push(is_inlining && inlines);
                } else if returns {
                    open.pop();
                }
                current = Some(&files[file]);
                if is_source(current) && open.last() == Some(&true) {
                    let _ =
                        writeln!(part, "#line {} \"{}\"", number.max(1), files[file].label(input));
                }
            }
        }
    }
    ProjectCode { directives, text: part }
}

impl IncludedFile {
    fn new(name: String, is_system_header: bool, toolkits: &OwnHeaders, links: &[PathBuf]) -> Self {
        let linked = name
            .trim_start_matches("./")
            .split_once('/')
            .and_then(|(link, rest)| Some((links.get(link.parse::<usize>().ok()?)?, rest)));
        let (path, relative_path) = linked
            .map_or((PathBuf::from(&name), None), |(folder, rest)| {
                (folder.join(rest), Some(rest.to_owned()))
            });
        let owner = match () {
            _ if toolkits.contains(&path) => Owner::Toolkit,
            _ if linked.is_some_and(|(folder, _)| flags::holds_python_headers(folder)) => {
                Owner::System
            }
            _ if is_system_header && relative_path.is_none() && !path.starts_with(INSTALLED) => {
                Owner::System
            }
            _ => Owner::Project,
        };
        Self {
            name,
            path,
            relative_path,
            owner,
            includes_project_header: false,
            includes: Vec::new(),
        }
    }

    fn label(&self, input: &mut Input) -> String {
        match &self.relative_path {
            Some(relative_path) => input.origins.label(&self.path, relative_path),
            None if self.path.is_absolute() => input
                .origins
                .label(&self.path, &self.path.file_name().unwrap_or_default().to_string_lossy()),
            None => source::label(&self.name),
        }
    }
}

fn read<'a>(
    text: &'a str,
    toolkits: &OwnHeaders,
    links: &[PathBuf],
) -> (Vec<OutputLine<'a>>, Vec<IncludedFile>) {
    static MARKER: LazyLock<Regex> =
        LazyLock::new(|| Regex::new(r#"^# (\d+) (".*")((?: \d)*)$"#).unwrap());
    let (mut lines, mut files) = (Vec::new(), Vec::<IncludedFile>::new());
    let (mut by_name, mut current) = (FxHashMap::default(), None::<usize>);
    // Including a header a second time leaves only the directive, with no marker.
    let mut directives = Vec::new();
    for line in text.lines() {
        // Directives, and the markers that replace them, keep their indentation.
        let line = Some(line.trim_start()).filter(|it| it.starts_with('#')).unwrap_or(line);
        let Some(marker) = line.starts_with("# ").then(|| MARKER.captures(line)).flatten() else {
            let is_toolkit_include =
                |file: &usize| files[*file].owner == Owner::Toolkit && line.starts_with("#include");
            directives.extend(current.filter(is_toolkit_include).map(|file| (file, line)));
            lines.push(OutputLine::Text(line));
            continue;
        };
        let (_, [number, name, kinds]) = marker.extract();
        let file = *by_name.entry(name).or_insert_with(|| {
            files.push(IncludedFile::new(unquote(name), kinds.contains('3'), toolkits, links));
            files.len() - 1
        });
        let (enters, returns) = (kinds.starts_with(" 1"), kinds.starts_with(" 2"));
        if let Some(includer) = current.replace(file).filter(|_| enters) {
            files[includer].includes.push(file);
        }
        lines.push(OutputLine::Marker {
            file,
            number: number.parse().unwrap_or(1),
            enters,
            returns,
        });
    }
    let mut by_last_part = FxHashMap::<_, Vec<usize>>::default();
    for (index, file) in files.iter().enumerate() {
        by_last_part
            .entry(file.path.file_name().map(std::ffi::OsStr::to_owned))
            .or_default()
            .push(index);
    }
    for (includer, directive) in directives {
        let Some(name) = included(directive) else { continue };
        let same_name =
            by_last_part.get(&Path::new(name).file_name().map(std::ffi::OsStr::to_owned));
        // A name in quotes is first looked for beside the header that includes it.
        let is_beside =
            directive.ends_with('"') && files[includer].path.with_file_name(name).is_file();
        let is_target = |it: &usize| match &files[*it] {
            IncludedFile { owner: Owner::Project, relative_path, .. } => {
                !is_beside && relative_path.as_deref() == Some(name)
            }
            file => file.path.ends_with(name),
        };
        let targets: Vec<_> = same_name.into_iter().flatten().copied().filter(is_target).collect();
        files[includer].includes.extend(targets);
    }
    let must_be_inlined = |files: &[IncludedFile], file: &IncludedFile| {
        let is_inlined = |&other: &usize| {
            files[other].owner == Owner::Project || files[other].includes_project_header
        };
        file.owner == Owner::Toolkit
            && !file.includes_project_header
            && file.includes.iter().any(is_inlined)
    };
    while let Some(index) = files.iter().position(|file| must_be_inlined(&files, file)) {
        files[index].includes_project_header = true;
    }
    (lines, files)
}
