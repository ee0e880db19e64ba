//! Text for people. Everything that goes in is made harmless to a terminal, so colour can only come from here.

use std::fmt::Write;

use clap::builder::styling::{AnsiColor, Style};
use textwrap::core::display_width;
use textwrap::{Options, WordSplitter};

const GUTTER: usize = 2;
/// No column is squeezed below this, so on a terminal that is too narrow a table overflows.
const NARROWEST: usize = 10;
/// Words up to this length are broken last.
const LONGEST_WHOLE_WORD: usize = 30;

pub const PLAIN: Style = Style::new();
pub const BOLD: Style = Style::new().bold();
pub const FAINT: Style = Style::new().dimmed();
pub const GOOD: Style = AnsiColor::Green.on_default();
pub const DOUBTFUL: Style = AnsiColor::Yellow.on_default();
pub const BAD: Style = AnsiColor::Red.on_default();
pub const PLACE: Style = AnsiColor::Cyan.on_default();

/// Control characters, and those that reorder or break a line.
fn is_dangerous(each: char) -> bool {
    each.is_control()
        || matches!(each, '\u{061c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// One line, with dangerous characters spelled out.
pub fn harmless(text: &str) -> String {
    let mut out = String::with_capacity(text.len());
    for each in text.chars() {
        match each {
            '\n' | '\t' => out.push(' '),
            _ if is_dangerous(each) => _ = write!(out, "\\u{:04x}", u32::from(each)),
            _ => out.push(each),
        }
    }
    out
}

/// The same JSON value. Its writer escapes only what JSON forbids.
pub fn harmless_json(json: &str) -> String {
    json.split('\n').map(harmless).collect::<Vec<_>>().join("\n")
}

#[derive(Clone)]
pub struct Cell(String, Style);

pub fn styled(text: impl AsRef<str>, style: Style) -> Cell {
    Cell(harmless(text.as_ref()), style)
}

pub fn plain(text: impl AsRef<str>) -> Cell {
    styled(text, PLAIN)
}

pub struct Text {
    out: String,
    colour: bool,
    width: Option<usize>,
}

impl Text {
    pub fn new(colour: bool) -> Self {
        Self { out: String::new(), colour, width: None }
    }

    /// Tables then wrap their cells to fit. The terminal wraps any other line by itself.
    pub fn within(self, width: Option<usize>) -> Self {
        Self { width, ..self }
    }

    pub fn as_str(&self) -> &str {
        &self.out
    }

    pub fn line(&mut self, cells: impl IntoIterator<Item = Cell>) {
        for Cell(text, style) in cells {
            let style = if self.colour && !text.is_empty() { style } else { PLAIN };
            _ = write!(self.out, "{style}{text}{style:#}");
        }
        self.out.push('\n');
    }

    pub fn say(&mut self, text: impl AsRef<str>) {
        self.line([plain(text)]);
    }

    /// An empty line, unless this is the top.
    pub fn gap(&mut self) {
        if !self.out.is_empty() {
            self.out.push('\n');
        }
    }

    /// Columns as kubectl prints them. One with nothing in it is left out.
    pub fn table<const N: usize>(&mut self, headings: [&str; N], rows: impl IntoIterator<Item = [Cell; N]>) {
        let rows: Vec<[Cell; N]> = rows.into_iter().collect();
        let is_used = |column: usize| rows.iter().any(|row| !row[column].0.is_empty());
        let head = std::array::from_fn(|column| styled(if is_used(column) { headings[column] } else { "" }, BOLD));
        self.columns(std::iter::once(head).chain(rows));
    }

    /// `Name:  value` lines. One with no value is left out.
    pub fn fields<'a>(&mut self, fields: impl IntoIterator<Item = (&'a str, Cell)>) {
        let filled = fields.into_iter().filter(|(_, value)| !value.0.is_empty());
        self.columns(filled.map(|(name, value)| [styled(format!("{name}:"), BOLD), value]));
    }

    pub fn columns<const N: usize>(&mut self, rows: impl IntoIterator<Item = [Cell; N]>) {
        let rows: Vec<[Cell; N]> = rows.into_iter().collect();
        let mut widths: [usize; N] =
            std::array::from_fn(|column| rows.iter().map(|row| display_width(&row[column].0)).max().unwrap_or(0));
        if let Some(limit) = self.width {
            let longest_word = |column: usize| {
                let words = rows.iter().flat_map(|row| row[column].0.split(' '));
                words.map(display_width).max().unwrap_or(0).clamp(NARROWEST, LONGEST_WHOLE_WORD)
            };
            squeeze(&mut widths, limit, std::array::from_fn(longest_word));
            squeeze(&mut widths, limit, [NARROWEST; N]);
        }
        for row in &rows {
            let wrapped: [Vec<_>; N] = std::array::from_fn(|column| match &row[column].0 {
                text if display_width(text) <= widths[column] => vec![text.into()],
                text => textwrap::wrap(text, Options::new(widths[column]).word_splitter(WordSplitter::NoHyphenation)),
            });
            for index in 0..wrapped.iter().map(Vec::len).max().unwrap_or(0) {
                let part = |column: usize| wrapped[column].get(index).map(ToString::to_string).unwrap_or_default();
                self.aligned((0..N).map(|column| (Cell(part(column), row[column].1), widths[column])));
            }
        }
    }

    fn aligned(&mut self, cells: impl Iterator<Item = (Cell, usize)>) {
        let (mut line, mut owed) = (Vec::new(), 0);
        for (cell, room) in cells.filter(|(_, room)| *room > 0) {
            let taken = display_width(&cell.0);
            if taken > 0 {
                line.extend([plain(" ".repeat(std::mem::take(&mut owed))), cell]);
            }
            owed += room.saturating_sub(taken) + GUTTER;
        }
        self.line(line);
    }
}

/// Takes room from the widest columns until all fit.
fn squeeze<const N: usize>(widths: &mut [usize; N], limit: usize, least: [usize; N]) {
    let total: usize = widths.iter().filter(|width| **width > 0).map(|width| width + GUTTER).sum();
    for _ in limit.saturating_add(GUTTER)..total {
        let can_give = (0..N).filter(|column| widths[*column] > least[*column]);
        let Some(widest) = can_give.max_by_key(|column| widths[*column]) else { return };
        widths[widest] -= 1;
    }
}

#[cfg(test)]
mod tests {
    use serde_json::{Value, json};

    use super::*;

    const HOSTILE: &str = "a\u{1b}[2J\u{9b}b\r\u{202e}\u{7f}\nc";

    #[test]
    fn text_cannot_move_the_cursor_or_start_a_line() {
        assert_eq!(harmless(HOSTILE), r"a\u001b[2J\u009bb\u000d\u202e\u007f c");
    }

    #[test]
    fn harmless_json_keeps_its_value() {
        let json = harmless_json(&format!("{:#}", json!([HOSTILE])));
        assert!(json.chars().all(|each| each == '\n' || !is_dangerous(each)));
        assert_eq!(serde_json::from_str::<Value>(&json).unwrap(), json!([HOSTILE]));
    }

    #[test]
    fn a_table_that_is_too_wide_wraps_its_widest_cells_and_loses_nothing() {
        let mut text = Text::new(false).within(Some(30));
        text.table(["NAME", "WHY", "AGE"], [["shop", "the Pod web crashes again and again", "5m"].map(plain)]);
        assert_eq!(text.out, "NAME  WHY                  AGE\nshop  the Pod web crashes  5m\n      again and again\n");
    }

    #[test]
    fn columns_line_up_whatever_their_colour_and_an_empty_one_is_left_out() {
        let table = |colour| {
            let mut text = Text::new(colour);
            text.table(
                ["A", "B", "C"],
                [[styled("long", BAD), plain(""), plain("x")], [plain("é"), plain(""), plain("")]],
            );
            text.out
        };
        assert_eq!(table(false), "A     C\nlong  x\né\n");
        assert!(table(true).contains("\u{1b}[31mlong\u{1b}[0m  x\n"));
    }
}
