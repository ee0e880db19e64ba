//! From the parser's events to values. Serde is bypassed: it cannot tell `on` from `"on"` in a key.

use std::borrow::Cow;
use std::collections::{HashMap, VecDeque};

use serde_json::{Map, Value};
use serde_saphyr::granit_parser::{
    ErrorKind, Event, Marker, Options, Parser, ScalarStyle, ScanError, StrInput, StructureStyle, Tag,
};

use super::budget::{Budget, MAP, NODE, keep};
use super::document::{Dialect, Document, Limit, YamlError};
use super::mend::{Mended, mend};
use super::scalar;
use super::source::Part;

/// YAML 1.1 breaks lines at these two and keeps them in strings; the parser, of YAML 1.2, does not break there.
/// Each is handed to it as a stand-in and a line feed.
const SEPARATORS: [(&str, &str); 2] = [("\u{2028}", "\u{FDD0}"), ("\u{2029}", "\u{FDD1}")];

const TABS: &str = "tabs cannot indent YAML; use spaces";

pub fn read(
    part: &Part<'_>,
    dialect: Dialect,
    budget: &mut Budget,
    documents: &mut Vec<Document>,
) -> Result<(), YamlError> {
    refuse_control_characters(part)?;
    let mut text = Cow::Borrowed(part.text);
    if text.contains('\u{85}') {
        text = text.replace('\u{85}', "\n").into();
    }
    let has_separators = SEPARATORS.iter().any(|(separator, _)| text.contains(separator));
    if has_separators {
        for (separator, stand_in) in SEPARATORS {
            text = text.replace(separator, &format!("{stand_in}\n")).into();
        }
    }
    if dialect == Dialect::Kubectl && !text.ends_with('\n') {
        text.to_mut().push('\n');
    }
    let mut options = Options::default();
    options.emit_comments = false;
    options.block_scalar_eof_without_line_feed = true;
    let (kept, mut tabbed) = (documents.len(), VecDeque::new());
    loop {
        let mut tree = Tree {
            parser: Parser::new_from_str_with_options(&text, options.clone()),
            dialect,
            budget: budget.clone(),
            anchors: HashMap::new(),
            has_separators,
            lines_before: part.lines_before,
            at: Marker::default(),
            brackets: 0,
            tabbed: tabbed.clone(),
            stopped: None,
        };
        let Err(error) = tree.documents(documents) else {
            *budget = tree.budget;
            return Ok(());
        };
        documents.truncate(kept);
        text = match tree.stopped.filter(|_| budget.may_read_again(text.len())).and_then(|at| mend(&text, &at)) {
            Some(Mended::Text(mended)) => mended.into(),
            Some(Mended::Indent(mended, line)) => {
                tabbed.push_back(line);
                mended.into()
            }
            None => return Err(with_hint(error, part)),
        };
    }
}

/// Text pasted from a web page has spaces that cannot be seen to be wrong.
fn with_hint(mut error: YamlError, part: &Part<'_>) -> YamlError {
    if let YamlError::Syntax { line, cause, .. } = &mut error {
        let mut near = (part.lines_before + 1..=*line).zip(part.text.lines()).skip_while(|(at, _)| at + 1 < *line);
        if let Some((at, _)) = near.find(|(_, text)| text.contains('\u{A0}')) {
            *cause = format!("{cause}; line {at} has a no-break space");
        }
    }
    error
}

/// kubectl refuses them too. A NUL is the usual sign of UTF-16 with no byte-order mark.
fn refuse_control_characters(part: &Part<'_>) -> Result<(), YamlError> {
    let is_refused = |each: char| each.is_control() && !matches!(each, '\t' | '\n' | '\r' | '\u{85}');
    let Some(at) = part.text.find(is_refused) else { return Ok(()) };
    let before = &part.text[..at];
    Err(YamlError::Syntax {
        line: part.lines_before + before.matches('\n').count() + 1,
        column: before.chars().rev().take_while(|each| *each != '\n').count() + 1,
        cause: "control characters are not allowed; is the file saved as UTF-8 text?".into(),
    })
}

struct Tree<'a> {
    parser: Parser<'a, StrInput<'a>>,
    dialect: Dialect,
    budget: Budget,
    anchors: HashMap<usize, Value>,
    has_separators: bool,
    lines_before: usize,
    /// Where the last event started.
    at: Marker,
    /// How many `[` and `{` are open.
    brackets: usize,
    /// The lines ahead that were indented with tabs.
    tabbed: VecDeque<usize>,
    stopped: Option<ScanError>,
}

impl<'a> Tree<'a> {
    fn documents(&mut self, documents: &mut Vec<Document>) -> Result<(), YamlError> {
        let mut is_first = true;
        loop {
            match self.next()? {
                Event::StreamEnd => return Ok(()),
                // kubectl would drop it without a word.
                Event::DocumentStart(false, _) if !is_first => return Err(self.wrong("a document must start with ---")),
                Event::DocumentStart(..) => {
                    let event = self.next()?;
                    let line = self.lines_before + self.at.line();
                    keep(documents, line, self.node(event, 0)?)?;
                    is_first = false;
                }
                _ => {}
            }
        }
    }

    fn next(&mut self) -> Result<Event<'a>, YamlError> {
        match self.parser.next_event() {
            Some(Ok((event, span))) => {
                self.at = span.start;
                self.follow_brackets(&event).map(|()| event)
            }
            Some(Err(error)) => Err(self.unreadable(&error)),
            None => Ok(Event::StreamEnd),
        }
    }

    fn follow_brackets(&mut self, event: &Event<'_>) -> Result<(), YamlError> {
        while let Some(line) = self.tabbed.pop_front_if(|line| *line <= self.at.line()) {
            if self.brackets == 0 {
                return Err(YamlError::Syntax { line: self.lines_before + line, column: 1, cause: TABS.into() });
            }
        }
        match event {
            Event::SequenceStart(style, ..) | Event::MappingStart(style, ..) => {
                self.brackets += usize::from(self.brackets > 0 || *style == StructureStyle::Flow);
            }
            Event::SequenceEnd | Event::MappingEnd => self.brackets = self.brackets.saturating_sub(1),
            _ => {}
        }
        Ok(())
    }

    fn unreadable(&mut self, error: &ScanError) -> YamlError {
        self.stopped = Some(error.clone());
        self.at = *error.marker();
        match error.kind() {
            ErrorKind::RecursionLimitExceeded => Limit::Depth.into(),
            // The mended tab may be the cause.
            _ if self.brackets == 0 && self.tabbed.front() == Some(&self.at.line()) => self.wrong(TABS),
            // The parser's own message shows the character.
            ErrorKind::UnexpectedCharacter { .. } => self.wrong("a value that starts with this character needs quotes"),
            cause => self.wrong(&cause.to_string()),
        }
    }

    fn wrong(&self, cause: &str) -> YamlError {
        YamlError::Syntax { line: self.lines_before + self.at.line(), column: self.at.col() + 1, cause: cause.into() }
    }

    fn node(&mut self, event: Event<'a>, depth: usize) -> Result<Value, YamlError> {
        let (anchor, value) = match event {
            Event::Scalar(text, style, anchor, tag) => {
                self.budget.spend(NODE + text.len(), depth)?;
                (anchor, self.scalar(text, style, tag.as_deref()).map_err(|cause| self.wrong(cause))?)
            }
            Event::SequenceStart(_, anchor, _) => (anchor, self.list(depth)?),
            Event::MappingStart(_, anchor, _) => (anchor, self.map(depth)?),
            Event::Alias(anchor) => {
                let Some(value) = self.anchors.get(&anchor) else {
                    return Err(self.wrong("an anchor contains itself"));
                };
                self.budget.alias(value, depth)?;
                return Ok(value.clone());
            }
            _ => return Err(self.wrong("a value is missing")),
        };
        if anchor != 0 {
            self.budget.copy(&value, depth)?;
            self.anchors.insert(anchor, value.clone());
        }
        Ok(value)
    }

    fn scalar(&self, mut text: Cow<'_, str>, style: ScalarStyle, tag: Option<&Tag>) -> Result<Value, &'static str> {
        for (separator, stand_in) in SEPARATORS {
            if self.has_separators && text.contains(stand_in) {
                let added = match style {
                    ScalarStyle::Literal => "\n",
                    ScalarStyle::SingleQuoted | ScalarStyle::DoubleQuoted => " ",
                    _ => return Err("a Unicode line or paragraph separator needs quotes"),
                };
                text = text.replace(&format!("{stand_in}{added}"), separator).replace(stand_in, separator).into();
            }
        }
        let typed = match tag.map(|tag| tag.suffix_in_namespace("tag:yaml.org,2002:")) {
            Some(Some(name)) => scalar::tagged(&name, &text)?,
            None if style == ScalarStyle::Plain => scalar::plain(&text, self.dialect)?,
            _ => None,
        };
        Ok(typed.unwrap_or_else(|| text.into_owned().into()))
    }

    fn list(&mut self, depth: usize) -> Result<Value, YamlError> {
        self.budget.spend(NODE, depth)?;
        let mut items = Vec::with_capacity(1);
        loop {
            match self.next()? {
                Event::SequenceEnd => break,
                event => items.push(self.node(event, depth + 1)?),
            }
        }
        items.shrink_to_fit();
        Ok(Value::Array(items))
    }

    fn map(&mut self, depth: usize) -> Result<Value, YamlError> {
        self.budget.spend(MAP, depth)?;
        let mut members = Map::new();
        loop {
            let event = self.next()?;
            let is_merge = matches!(&event, Event::Scalar(text, style, _, tag) if text == "<<"
                && tag.as_ref().map_or(*style == ScalarStyle::Plain, |tag| tag.suffix() == "merge"));
            if event == Event::MappingEnd {
                return Ok(Value::Object(members));
            }
            let key = scalar::key(self.node(event, depth + 1)?).map_err(|cause| self.wrong(cause))?;
            let event = self.next()?;
            let value = self.node(event, depth + 1)?;
            if is_merge {
                self.merge(&mut members, value)?;
            } else {
                members.insert(key, value);
            }
        }
    }

    /// Among several maps the first wins. For kubectl they also win over the keys above the `<<`.
    fn merge(&self, members: &mut Map<String, Value>, value: Value) -> Result<(), YamlError> {
        let sources = if let Value::Array(sources) = value { sources } else { vec![value] };
        let mut merged = Map::new();
        for source in sources.into_iter().rev() {
            let Value::Object(source) = source else { return Err(self.wrong("<< needs a map or a list of maps")) };
            merged.extend(source);
        }
        if self.dialect == Dialect::Kyaml {
            merged.retain(|key, _| !members.contains_key(key));
        }
        members.extend(merged);
        Ok(())
    }
}
