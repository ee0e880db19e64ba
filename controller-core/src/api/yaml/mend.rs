//! Three slips that kubectl accepts and the parser does not. Each is mended where the parser stops.

use serde_saphyr::granit_parser::{ErrorKind, ScanError};

pub enum Mended {
    Text(String),
    /// A tab became a space. That is right only if this line turns out to be inside brackets.
    Indent(String, usize),
}

pub fn mend(text: &str, error: &ScanError) -> Option<Mended> {
    let (at, _) = text.char_indices().nth(error.marker().index())?;
    let (before, after) = text.split_at(at);
    match error.kind() {
        ErrorKind::CommentNotSeparated if after.starts_with('#') => Some(Mended::Text(format!("{before} {after}"))),
        ErrorKind::PlainScalarStartsWithDashFlowIndicator => {
            Some(Mended::Text(format!("{before}'-'{}", after.strip_prefix('-')?)))
        }
        ErrorKind::TabInBlockIndentation | ErrorKind::TabInIndentation => {
            let (above, line) = text.split_at(before.rfind('\n')? + 1);
            let content = line.trim_start_matches([' ', '\t']);
            let indent = &line[..line.len() - content.len()];
            let mended = || format!("{above}{}{content}", indent.replace('\t', " "));
            indent.contains('\t').then(|| Mended::Indent(mended(), error.marker().line()))
        }
        _ => None,
    }
}
