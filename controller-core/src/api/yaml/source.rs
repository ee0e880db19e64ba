//! From bytes to the text of each document.

use std::borrow::Cow;

use super::document::YamlError;

/// Decodes UTF-8 or, after its byte-order mark, UTF-16. The mark is dropped.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, YamlError> {
    let (text, _, is_broken) = encoding_rs::UTF_8.decode(bytes);
    if is_broken {
        let valid = text.chars().take_while(|each| *each != char::REPLACEMENT_CHARACTER);
        return Err(YamlError::Encoding { line: valid.filter(|each| *each == '\n').count() + 1 });
    }
    Ok(text)
}

/// The text between two `---` lines.
pub struct Part<'a> {
    pub text: &'a str,
    /// How many lines of the file come before it.
    pub lines_before: usize,
}

/// Splits at `---` lines before any parsing, as kubectl does, so JSON and YAML can take turns in a file.
pub fn parts(text: &str) -> impl Iterator<Item = Part<'_>> {
    let (mut rest, mut lines) = (text, 0);
    std::iter::from_fn(move || {
        // Files that were joined keep their marks.
        let text = rest.trim_start_matches('\u{FEFF}');
        let (lines_before, mut length, mut in_directives) = (lines, 0, false);
        rest = "";
        for line in text.split_inclusive('\n') {
            lines += 1;
            // A `%YAML` line belongs to the document that the next `---` starts.
            if is_separator(line) && !in_directives {
                rest = &text[length + line.len()..];
                break;
            }
            if !is_blank(line) {
                in_directives = line.starts_with("%YAML ") || line.starts_with("%TAG ");
            }
            length += line.len();
        }
        (!text.is_empty()).then(|| Part { text: &text[..length], lines_before })
    })
}

fn is_separator(line: &str) -> bool {
    line.trim_start_matches('\u{FEFF}').strip_prefix("---").is_some_and(is_blank)
}

/// Whether a line holds at most a comment. The line breaks that `\n` does not find would end that comment.
pub fn is_blank(line: &str) -> bool {
    let line = line.trim_matches([' ', '\t', '\r', '\n']);
    line.is_empty() || (line.starts_with('#') && !line.contains(['\r', '\u{85}', '\u{2028}', '\u{2029}']))
}
