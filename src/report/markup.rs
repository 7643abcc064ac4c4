//! Renders templates, with filters that keep the user's names and messages from being read as
//! Markdown or HTML.

use anyhow::Result;
use minijinja::HtmlEscape;
use minijinja::value::{Serde, Value};
use regex::Regex;
use std::sync::LazyLock;

/// Values are HTML-escaped if `name` ends in `.html`. Templates can use these filters:
///
/// - `inline` escapes text as one line of Markdown, and `cell` as a cell of a Markdown table.
/// - `fenced(language)` makes a Markdown code block.
/// - `code_spans` escapes text as HTML, and turns backticks into `<code>`.
pub fn render(name: &str, template: &str, values: &impl serde::Serialize) -> Result<String> {
    let mut environment = minijinja::Environment::new();
    let syntax = minijinja::syntax::SyntaxConfig::builder()
        .trim_blocks(true)
        .keep_trailing_newline(true)
        .build()?;
    environment.set_syntax(syntax);
    environment.add_filter("inline", |text: &str| inline(text));
    environment.add_filter("cell", |text: &str| inline(text).replace('|', "\\|"));
    environment.add_filter("fenced", |text: &str, language: &str| {
        let fence =
            "`".repeat(text.split(|c| c != '`').map(str::len).max().unwrap_or(0).max(2) + 1);
        format!("{fence}{language}\n{}\n{fence}", text.trim_end())
    });
    environment.add_filter("code_spans", |text: &str| {
        let part = |(is_code, part)| match is_code {
            true => format!("<code>{}</code>", HtmlEscape(part)),
            false => HtmlEscape(part).to_string(),
        };
        Value::from_safe_string(parts(&text.replace('\n', " ")).map(part).collect())
    });
    Ok(environment.render_named_str(name, template, Serde(values))?)
}

/// Splits `text` at backticks, and says of each part whether it is code. Backticks that do not
/// pair up are ordinary text.
fn parts(text: &str) -> impl Iterator<Item = (bool, &str)> {
    let has_pairs = text.matches('`').count().is_multiple_of(2) && !text.contains("``");
    text.split(move |c| c == '`' && has_pairs)
        .enumerate()
        .map(|(index, part)| (index % 2 == 1, part))
}

/// Escapes `text` as one line of Markdown, and keeps its code spans.
fn inline(text: &str) -> String {
    static MARKUP: LazyLock<Regex> = LazyLock::new(|| {
        Regex::new(r"[\\`*<$]|~~|&[#\w]+;|\]\(|\b_+|_+\b").expect("the pattern is valid")
    });
    let escape = |found: &regex::Captures| {
        String::from_iter(
            found[0]
                .chars()
                .flat_map(|c| c.is_ascii_punctuation().then_some('\\').into_iter().chain([c])),
        )
    };
    let part = |(is_code, part)| match is_code {
        true => format!("`{part}`"),
        false => MARKUP.replace_all(part, escape).into_owned(),
    };
    parts(&text.replace(['\n', '\r'], " ")).map(part).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn markup_in_values_is_escaped() {
        let values = serde_json::json!({ "text": "<b> `a<b>` __x__ a_b [1](u)", "code": "```\n" });
        let markdown = render("a.md", "{{ text | inline }}\n{{ code | fenced('c') }}", &values);
        let expected = "\\<b> `a<b>` \\_\\_x\\_\\_ a_b [1\\]\\(u)\n````c\n```\n````";
        assert_eq!(markdown.unwrap(), expected);
        let html = render("a.html", "{{ text | code_spans }}", &values).unwrap();
        assert!(html.starts_with("&lt;b&gt; <code>a&lt;b&gt;</code>"), "{html}");
        assert_eq!(inline("a `<b>"), "a \\`\\<b>");
    }
}
