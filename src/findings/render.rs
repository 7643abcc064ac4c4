//! Renders a finding as a compiler diagnostic, with `annotate-snippets`.

use super::Kind;
use crate::ptx::Producer;
use annotate_snippets::{AnnotationKind, Element, Group, Level, Origin, Renderer, Snippet};
use serde::Serialize;
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

/// The width of the column of line numbers, as in GCC's diagnostics.
const LINE_NUMBER_WIDTH: usize = 5;
/// Wide enough that the library never shortens a quoted line, which has a length limit already.
const RENDER_WIDTH: usize = 1000;

/// A line of one of the user's files.
#[derive(Serialize)]
pub struct SourceLine {
    #[serde(rename = "file", serialize_with = "lossy_path")]
    pub path: PathBuf,
    pub line: u32,
    /// Empty if the line cannot be read.
    pub text: String,
}

/// A finding with its source lines, ready to be shown.
pub struct Diagnostic {
    pub kind: Kind,
    pub detail: String,
    /// The problem was detected at the last line. An earlier one is the other access, or the
    /// origin of a value.
    pub lines: Vec<SourceLine>,
    /// A change to the source that was tested and removes the finding.
    pub tested_fix: Option<String>,
    pub occasion: Occasion,
    pub producer: Option<Producer>,
}

/// Where a running program first made a finding. Any part may be unknown.
#[derive(Default)]
pub struct Occasion {
    pub test: Option<String>,
    /// The command line, unless the process is the one that the user named.
    pub process: Option<String>,
    pub launched_at: Option<SourceLine>,
}

impl Occasion {
    /// Such as "launched at a.cu:7, in the test `scan`".
    pub fn describe(&self) -> Option<String> {
        let parts = [
            self.launched_at.as_ref().map(|line| format!("launched at {}", line.location())),
            self.test.as_ref().map(|test| format!("in the test `{test}`")),
            self.process.as_ref().map(|process| format!("by `{process}`")),
        ];
        let parts = Vec::from_iter(parts.into_iter().flatten());
        (!parts.is_empty()).then(|| printable(&parts.join(", ")))
    }
}

fn lossy_path<S: serde::Serializer>(path: &Path, serializer: S) -> Result<S::Ok, S::Error> {
    serializer.collect_str(&path.display())
}

/// Replaces the characters with which a source or a file name could control a terminal, or reorder
/// the text on it.
fn printable(text: &str) -> String {
    let replace = |c: char| match c {
        '\t' | '\n' => ' ',
        '\u{202a}'..='\u{202e}' | '\u{2066}'..='\u{2069}' => char::REPLACEMENT_CHARACTER,
        _ if c.is_control() => char::REPLACEMENT_CHARACTER,
        _ => c,
    };
    text.chars().map(replace).collect()
}

impl SourceLine {
    fn location(&self) -> String {
        printable(&format!("{}:{}", self.path.display(), self.line))
    }

    /// The underlined source text, or nothing if it is missing.
    fn snippet(&self, annotation: AnnotationKind) -> Option<Element<'static>> {
        if self.text.is_empty() {
            return None;
        }
        let text = printable(&self.text);
        let underline = annotation.span(0..text.len());
        Some(Snippet::source(text).line_start(self.line as usize).annotation(underline).into())
    }
}

impl Diagnostic {
    /// Whether both are of one kind and at the same lines, in any order.
    pub fn is_like(&self, other: &Self) -> bool {
        fn places(diagnostic: &Diagnostic) -> BTreeSet<(&Path, u32)> {
            diagnostic.lines.iter().map(|line| (&*line.path, line.line)).collect()
        }
        self.kind == other.kind && places(self) == places(other)
    }

    /// The tested fix, or else the general help for this kind.
    pub fn fix(&self) -> &str {
        self.tested_fix.as_deref().unwrap_or(self.kind.advice(self.producer.as_ref()))
    }

    pub fn fix_label(&self) -> &'static str {
        if self.tested_fix.is_some() { "fix, tested" } else { "help" }
    }

    fn level(&self) -> Level<'static> {
        if self.kind.is_error() { Level::ERROR } else { Level::WARNING }
    }

    fn footer<'a>(&self) -> impl Iterator<Item = Element<'a>> {
        let occasion = self.occasion.describe().map(|text| Level::NOTE.message(text).into());
        let fix = Level::HELP.with_name(self.fix_label()).message(printable(self.fix()));
        let caveat = self.producer.as_ref().map(|it| Level::NOTE.message(it.caveat()).into());
        occasion.into_iter().chain(caveat).chain([fix.into()])
    }

    /// The tested fix on a line of its own, for a finding that was shown before the fix was found.
    pub fn render_fix(&self) -> Option<String> {
        let place =
            self.lines.last().map_or(String::new(), |line| format!("{}: ", line.location()));
        let fix = printable(self.tested_fix.as_ref()?);
        Some(format!("{place}{}: {fix} [{}]\n", self.fix_label(), self.kind))
    }

    /// GCC's layout, which editors and CI systems parse: a `file:line: error:` title with the
    /// underlined source, and a `file:line: note:` for each related line.
    pub fn render(&self, use_colour: bool) -> String {
        let renderer = if use_colour { Renderer::styled() } else { Renderer::plain() };
        let renderer = renderer.term_width(RENDER_WIDTH);
        let title = printable(&format!("{} [{}]", self.detail, self.kind));
        if self.lines.is_empty() {
            let group = self.level().primary_title(title).elements(self.footer());
            return indent_body(&renderer.render(&[group]), LINE_NUMBER_WIDTH);
        }
        let mut text = String::new();
        for (index, line) in self.lines.iter().rev().enumerate() {
            let location = line.location();
            let (heading, annotation) = if index == 0 {
                let level = self.level().with_name(format!("{location}: {}", self.kind.level()));
                (level.primary_title(&title), AnnotationKind::Primary)
            } else {
                let level = Level::NOTE.with_name(format!("{location}: note"));
                (level.primary_title(self.kind.info().related_label), AnnotationKind::Context)
            };
            let snippet = line.snippet(annotation);
            let digits = if snippet.is_some() { line.line.to_string().len() } else { 0 };
            let mut group = heading.elements(snippet);
            if index + 1 == self.lines.len() {
                group = group.elements(self.footer());
            }
            text +=
                &indent_body(&renderer.render(&[group]), LINE_NUMBER_WIDTH.saturating_sub(digits));
        }
        text
    }

    /// A short layout, with one `file:line: text` line for each site. It has no colour, because it
    /// becomes part of messages that also go into JSON and log files.
    pub fn render_compact(&self) -> String {
        let title =
            self.level().primary_title(printable(&format!("{}: {}", self.kind, self.detail)));
        let quote = |line: &SourceLine| {
            Origin::path(format!("{}: {}", line.location(), printable(&line.text)))
        };
        let group = Group::with_title(title).elements(self.lines.iter().rev().map(quote));
        indent_body(&Renderer::plain().render(&[group.elements(self.footer())]), 2)
    }
}

/// Indents all lines below the title, and drops the library's empty spacer lines.
fn indent_body(rendered: &str, width: usize) -> String {
    let padding = " ".repeat(width);
    let mut lines = rendered.lines().filter(|line| console::strip_ansi_codes(line).trim() != "|");
    let mut text = format!("{}\n", lines.next().unwrap_or_default());
    text.extend(lines.map(|line| format!("{padding}{line}\n")));
    text
}

#[cfg(test)]
mod tests {
    use super::*;
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    fn race(lines: &[(u32, &str)]) -> Diagnostic {
        let line = |&(line, text): &(u32, &str)| SourceLine {
            path: "k.cu".into(),
            line,
            text: text.into(),
        };
        Diagnostic {
            kind: Kind::SharedRace,
            detail: "two threads race".into(),
            lines: lines.iter().map(line).collect(),
            tested_fix: Some("add a barrier".into()),
            occasion: Occasion::default(),
            producer: None,
        }
    }

    #[test]
    fn both_layouts_name_each_line() {
        let race = race(&[(107, "x = a[1];"), (3, "a[i] = 1;")]);
        let full = "\
k.cu:3: error: two threads race [shared-race]
    3 | a[i] = 1;
      | ^^^^^^^^^
k.cu:107: note: the other access is here
  107 | x = a[1];
      | ---------
      = fix, tested: add a barrier
";
        assert_eq!(race.render(false), full);
        assert_ne!(race.render(true), full);
        assert_eq!(console::strip_ansi_codes(&race.render(true)), full);
        let compact = "\
error: shared-race: two threads race
  --> k.cu:3: a[i] = 1;
  ::: k.cu:107: x = a[1];
   = fix, tested: add a barrier
";
        assert_eq!(race.render_compact(), compact);
    }

    #[test]
    fn a_missing_line_is_named_but_not_quoted() {
        let rest = "error: two threads race [shared-race]\n      = fix, tested: add a barrier\n";
        assert_eq!(race(&[(40, "")]).render(false), format!("k.cu:40: {rest}"));
        assert_eq!(race(&[]).render(false), rest);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_source_text_controls_the_terminal(
            characters in prop::collection::vec(any::<char>(), 0..200),
            line in prop_oneof![Just(0), Just(u32::MAX), any::<u32>()],
        ) {
            let text = String::from_iter(characters);
            let mut diagnostic = race(&[(line, &text), (line, &text)]);
            diagnostic.lines[0].path = text.clone().into();
            (diagnostic.detail, diagnostic.tested_fix) = (text.clone(), Some(text));
            for shown in [diagnostic.render(false), diagnostic.render_compact()] {
                let location = format!("k.cu:{line}: ");
                prop_assert!(shown.contains(&location));
                prop_assert!(shown.chars().all(|c| c == '\n' || !c.is_control()));
            }
        }
    }
}
