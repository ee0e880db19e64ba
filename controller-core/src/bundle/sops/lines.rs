//! The two formats that are made of lines: dotenv and INI.

use serde_json::{Value, json};

use super::cipher::{CipherError, Decryptor, Leaf, mac_text};
use crate::bundle::redact::Redactor;

#[derive(Clone, Copy, PartialEq)]
pub enum Syntax {
    Dotenv,
    Ini,
}

enum Line {
    Comment(String),
    Entry(String, String),
}

pub struct Lines {
    syntax: Syntax,
    /// The first has no heading, and is all that a dotenv file has.
    sections: Vec<(String, Vec<Line>)>,
}

impl Lines {
    /// The lines and the `sops` block, which is flattened in the file.
    pub fn parse(text: &str, syntax: Syntax) -> Result<(Self, Value), CipherError> {
        let (mut sections, mut block) = (Vec::new(), json!({}));
        let mut section = (String::from("DEFAULT"), Vec::new());
        let (is_ini, mut lines) = (syntax == Syntax::Ini, text.lines());
        while let Some(line) = lines.next() {
            let line = if is_ini { line.trim() } else { line };
            if line.trim().is_empty() {
                continue;
            }
            if let Some(comment) = line.strip_prefix(|first| first == '#' || (is_ini && first == ';')) {
                section.1.push(Line::Comment(if is_ini { comment.trim_start() } else { comment }.into()));
            } else if let Some(name) = line.strip_prefix('[').and_then(|rest| rest.strip_suffix(']')).filter(|_| is_ini)
            {
                sections.push(std::mem::replace(&mut section, (name.into(), Vec::new())));
            } else {
                let (key, value) = line.split_once('=').ok_or("a line is neither a comment nor `key=value`")?;
                let (key, value, option) = if is_ini {
                    (key.trim(), unquote(value.trim(), &mut lines)?, (section.0 == "sops").then_some(key.trim()))
                } else {
                    (key, value.replace("\\n", "\n"), key.strip_prefix("sops_"))
                };
                match option {
                    Some(option) => unflatten(&mut block, option, value.replace("\\n", "\n"))?,
                    None => section.1.push(Line::Entry(key.into(), value)),
                }
            }
        }
        sections.push(section);
        sections.retain(|(name, _)| name != "sops");
        Ok((Self { syntax, sections }, block))
    }

    pub fn decrypt(self, decryptor: &mut Decryptor<'_>, redactor: &mut Redactor) -> Result<Vec<u8>, CipherError> {
        let (mut out, syntax) = (String::new(), self.syntax);
        for (index, (name, lines)) in self.sections.into_iter().enumerate() {
            if index > 0 {
                out.extend([if out.is_empty() { "[" } else { "\n[" }, &name, "]\n"]);
            }
            let write = |decryptor: &mut Decryptor<'_>| {
                lines.into_iter().map(|line| plain(line, syntax, decryptor, redactor)).collect::<Result<String, _>>()
            };
            out += &if syntax == Syntax::Ini { decryptor.below(&name, write) } else { write(decryptor) }?;
        }
        Ok(out.into_bytes())
    }
}

fn plain(
    line: Line,
    syntax: Syntax,
    decryptor: &mut Decryptor<'_>,
    redactor: &mut Redactor,
) -> Result<String, CipherError> {
    match line {
        Line::Comment(stored) => {
            // A comment may be an old password.
            let decrypted = decryptor.comment(&stored).inspect(|text| redactor.learn_decrypted(&text.as_str().into()));
            let sign = if syntax == Syntax::Ini { "; " } else { "#" };
            Ok(format!("{sign}{}\n", decrypted.unwrap_or(stored).replace('\n', &format!("\n{sign}"))))
        }
        Line::Entry(key, stored) => {
            let value = match decryptor.below(&key, |decryptor| decryptor.leaf(stored.into()))? {
                Leaf::Plain(value) => mac_text(&value),
                Leaf::Secret(value) => {
                    redactor.learn_decrypted(&value);
                    value.as_str().map_or_else(|| value.to_string(), String::from)
                }
                Leaf::Bytes(_) | Leaf::Comment => return Err("a value is not UTF-8 text"),
            };
            Ok(match syntax {
                Syntax::Dotenv => format!("{key}={}\n", value.replace('\n', "\\n")),
                Syntax::Ini if value.contains(['\n', '`']) => format!("{key} = \"\"\"{value}\"\"\"\n"),
                Syntax::Ini if value.contains(['#', ';']) => format!("{key} = `{value}`\n"),
                Syntax::Ini if value.trim() != value => format!("{key} = \"{value}\"\n"),
                Syntax::Ini => format!("{key} = {value}\n"),
            })
        }
    }
}

/// An INI value. Triple quotes may close on a later line.
fn unquote<'a>(value: &'a str, lines: &mut impl Iterator<Item = &'a str>) -> Result<String, CipherError> {
    let Some(mut line) = value.strip_prefix("\"\"\"") else {
        let inside = ['`', '"'].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
        return Ok(inside.unwrap_or(value).into());
    };
    let mut text = String::new();
    loop {
        if let Some((last, _)) = line.rsplit_once("\"\"\"") {
            return Ok(text + last);
        }
        text.extend([line, "\n"]);
        line = lines.next().ok_or("a quoted value does not end")?;
    }
}

/// Sets an option such as `age__list_0__map_enc`.
fn unflatten(block: &mut Value, option: &str, value: String) -> Result<(), CipherError> {
    const DAMAGED: CipherError = "its sops block is damaged";
    const MAX_STEPS: usize = 8;
    const MAX_KEYS: usize = 256;
    let mut slot = block;
    for (depth, step) in option.splitn(MAX_STEPS, "__").enumerate() {
        if let Some(index) = step.strip_prefix("list_").filter(|_| depth > 0) {
            let index = index.parse::<usize>().ok().filter(|index| *index < MAX_KEYS).ok_or(DAMAGED)?;
            if slot.is_null() {
                *slot = json!([]);
            }
            let items = slot.as_array_mut().ok_or(DAMAGED)?;
            items.resize(items.len().max(index + 1), Value::Null);
            slot = &mut items[index];
        } else {
            if slot.is_null() {
                *slot = json!({});
            }
            let name = step.strip_prefix("map_").unwrap_or(step);
            slot = slot.as_object_mut().ok_or(DAMAGED)?.entry(name).or_insert(Value::Null);
        }
    }
    *slot = value.into();
    Ok(())
}
