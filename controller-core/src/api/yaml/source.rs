//! From bytes to the text of each document.

use std::borrow::Cow;

use super::YamlError;

/// Decodes UTF-8 or, after its byte-order mark, UTF-16. The mark is dropped.
pub fn text(bytes: &[u8]) -> Result<Cow<'_, str>, YamlError> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => str::from_utf8(rest)
            .map(Cow::Borrowed)
            .map_err(|_| broken_after(rest.utf8_chunks().next().map_or("", |chunk| chunk.valid()))),
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'_, str>, YamlError> {
    let (pairs, odd) = bytes.as_chunks();
    let mut text = String::with_capacity(pairs.len());
    for each in char::decode_utf16(pairs.iter().copied().map(unit)) {
        text.push(each.map_err(|_| broken_after(&text))?);
    }
    if odd.is_empty() { Ok(Cow::Owned(text)) } else { Err(broken_after(&text)) }
}

fn broken_after(valid: &str) -> YamlError {
    YamlError::Encoding { line: valid.matches('\n').count() + 1 }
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
