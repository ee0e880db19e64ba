//! Reads a regular expression in Go's syntax, which sops uses, and spells it so that the `regex` crate means the same.
//!
//! Only whether a text matches is kept, so groups capture nothing and no repetition is lazy.

use regex::{Regex, RegexBuilder};

/// Go's limit on a count, and on the product of counts that are nested.
const MAX_COUNT: u32 = 1000;
const MAX_LENGTH: usize = 16 << 10;
const NOTHING: &str = r"[^\x00-\x{10FFFF}]";
const ASCII_CLASSES: [&str; 14] = [
    "alnum", "alpha", "ascii", "blank", "cntrl", "digit", "graph", "lower", "print", "punct", "space", "upper", "word",
    "xdigit",
];

#[derive(Debug, PartialEq)]
pub enum PatternError {
    /// Go does not compile it.
    Invalid,
    TooLarge,
}

pub fn compile(pattern: &str) -> Result<Regex, PatternError> {
    if pattern.len() > MAX_LENGTH {
        return Err(PatternError::TooLarge);
    }
    let spelt = Reader { rest: pattern }.pattern().ok_or(PatternError::Invalid)?;
    RegexBuilder::new(&spelt).size_limit(1 << 20).build().map_err(|_| PatternError::TooLarge)
}

#[derive(Clone, Copy, Default)]
struct Flags {
    ignores_case: bool,
    is_multi_line: bool,
    dot_takes_newline: bool,
}

/// The whole pattern, or what is inside a pair of parentheses.
#[derive(Default)]
struct Group {
    flags: Flags,
    text: String,
    /// Where the item that a repetition would apply to begins, and how often its parts are repeated already.
    last: Option<(usize, u32)>,
    most_repeated: u32,
}

impl Group {
    fn push(&mut self, item: &str, repeated: u32) {
        self.last = Some((self.text.len(), repeated));
        self.most_repeated = self.most_repeated.max(repeated);
        self.text.push_str(item);
    }

    fn push_class(&mut self, members: &str) {
        let flag = if self.flags.ignores_case { "i" } else { "" };
        self.push(&format!("(?{flag}:[{members}])"), 1);
    }

    fn push_literal(&mut self, code: u32) {
        self.push_class(&range(code, code));
    }

    fn repeat(&mut self, min: u32, max: Option<u32>) -> Option<()> {
        let (start, inner) = self.last?;
        let repeated = if max == Some(0) { 1 } else { max.unwrap_or(min).max(1).checked_mul(inner)? };
        if repeated > MAX_COUNT || max.is_some_and(|max| max < min) {
            return None;
        }
        let (item, max) = (self.text.split_off(start), max.map(|max| max.to_string()).unwrap_or_default());
        self.push(&format!("(?:{item}){{{min},{max}}}"), repeated);
        Some(())
    }
}

/// Each method returns `None` for what Go refuses, unless it says otherwise.
struct Reader<'a> {
    rest: &'a str,
}

impl<'a> Reader<'a> {
    fn pattern(mut self) -> Option<String> {
        let (mut group, mut outer, mut has_repeated) = (Group::default(), Vec::new(), false);
        while !self.rest.is_empty() {
            if let Some((min, max)) = self.repetition() {
                self.eat("?");
                if std::mem::replace(&mut has_repeated, true) {
                    return None;
                }
                group.repeat(min, max)?;
                continue;
            }
            has_repeated = false;
            match self.next()? {
                '(' => match self.opening(group.flags)? {
                    (flags, true) => outer.push(std::mem::replace(&mut group, Group { flags, ..Group::default() })),
                    (flags, false) => group.flags = flags,
                },
                ')' => {
                    let inner = std::mem::replace(&mut group, outer.pop()?);
                    group.push(&format!("(?:{})", inner.text), inner.most_repeated.max(1));
                }
                '|' => {
                    group.text.push('|');
                    group.last = None;
                }
                '^' => group.push(if group.flags.is_multi_line { "(?m:^)" } else { "^" }, 1),
                '$' => group.push(if group.flags.is_multi_line { "(?m:$)" } else { "$" }, 1),
                '.' => group.push(if group.flags.dot_takes_newline { "(?s:.)" } else { "." }, 1),
                '[' => group.push_class(&self.class()?),
                '\\' => self.escape(&mut group)?,
                other => group.push_literal(other.into()),
            }
        }
        outer.is_empty().then_some(group.text)
    }

    fn next(&mut self) -> Option<char> {
        let mut chars = self.rest.chars();
        let next = chars.next();
        self.rest = chars.as_str();
        next
    }

    fn eat(&mut self, text: &str) -> bool {
        self.rest.strip_prefix(text).map(|rest| self.rest = rest).is_some()
    }

    fn until(&mut self, end: &str) -> Option<&'a str> {
        let (before, rest) = self.rest.split_once(end)?;
        self.rest = rest;
        Some(before)
    }

    /// `None` if none follows. Braces that hold no counts are literal.
    fn repetition(&mut self) -> Option<(u32, Option<u32>)> {
        for (sign, counts) in [("*", (0, None)), ("+", (1, None)), ("?", (0, Some(1)))] {
            if self.eat(sign) {
                return Some(counts);
            }
        }
        let count = |text: &str| {
            let is_number = text.bytes().all(|byte| byte.is_ascii_digit()) && !text.is_empty();
            (is_number && (text == "0" || !text.starts_with('0'))).then(|| text.parse().unwrap_or(u32::MAX))
        };
        let (inside, rest) = self.rest.strip_prefix('{')?.split_once('}')?;
        let (min, max) = inside.split_once(',').unwrap_or((inside, inside));
        let counts = (count(min)?, if max.is_empty() { None } else { Some(count(max)?) });
        self.rest = rest;
        Some(counts)
    }

    /// After `(`: the flags from here on, and whether a group begins.
    fn opening(&mut self, mut flags: Flags) -> Option<(Flags, bool)> {
        if self.eat("?P<") || self.eat("?<") {
            let name = self.until(">")?;
            let is_word = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
            return is_word.then_some((flags, true));
        }
        if !self.eat("?") {
            return Some((flags, true));
        }
        let mut sets = true;
        loop {
            match self.next()? {
                'i' => flags.ignores_case = sets,
                'm' => flags.is_multi_line = sets,
                's' => flags.dot_takes_newline = sets,
                'U' => {}
                '-' if sets && !self.rest.starts_with([':', ')']) => sets = false,
                end @ (':' | ')') => return Some((flags, end == ':')),
                _ => return None,
            }
        }
    }

    /// After a backslash outside a class.
    fn escape(&mut self, group: &mut Group) -> Option<()> {
        let anchors = [("A", "^"), ("z", "$"), ("b", r"(?-u:\b)"), ("B", r"(?-u:\B)")];
        if let Some((_, anchor)) = anchors.into_iter().find(|(letter, _)| self.eat(letter)) {
            group.push(anchor, 1);
        } else if self.eat("Q") {
            let quoted = self.until(r"\E").unwrap_or_else(|| std::mem::take(&mut self.rest));
            quoted.chars().for_each(|each| group.push_literal(each.into()));
        } else if self.rest.starts_with(names_class) {
            group.push_class(&self.named_class()?);
        } else {
            group.push_literal(self.escaped_character()?);
        }
        Some(())
    }

    /// After `[`. Go has no nested classes and no operations on them.
    fn class(&mut self) -> Option<String> {
        let mut members = String::from(if self.eat("^") { "^" } else { "" });
        loop {
            if self.rest.strip_prefix("[:").is_some_and(|rest| rest.contains(":]")) {
                self.eat("[:");
                let name = self.until(":]")?;
                ASCII_CLASSES.contains(&name.strip_prefix('^').unwrap_or(name)).then_some(())?;
                members.extend(["[:", name, ":]"]);
            } else if self.rest.strip_prefix('\\').is_some_and(|rest| rest.starts_with(names_class)) {
                self.eat("\\");
                members.push_str(&self.named_class()?);
            } else {
                let low = self.class_character()?;
                let high = if !self.rest.starts_with("-]") && self.eat("-") { self.class_character()? } else { low };
                members.push_str(&(low <= high).then(|| range(low, high))?);
            }
            // The first member may be a `]`.
            if self.eat("]") {
                return Some(members);
            }
        }
    }

    fn class_character(&mut self) -> Option<u32> {
        if self.eat("\\") { self.escaped_character() } else { self.next().map(u32::from) }
    }

    /// After a backslash, such as `d` or `p{Greek}`. Perl's classes are ASCII.
    fn named_class(&mut self) -> Option<String> {
        let letter = self.next()?;
        let mut is_negated = letter.is_ascii_uppercase();
        let members = match letter.to_ascii_lowercase() {
            'd' => "0-9".into(),
            's' => r"\t\n\f\r ".into(),
            'w' => "0-9A-Za-z_".into(),
            _ => {
                let name = if self.eat("{") { self.until("}")?.to_owned() } else { self.next()?.to_string() };
                is_negated ^= name.starts_with('^');
                unicode_class(name.strip_prefix('^').unwrap_or(&name))?
            }
        };
        Some(format!("[{}{members}]", if is_negated { "^" } else { "" }))
    }

    fn escaped_character(&mut self) -> Option<u32> {
        let octal = self.rest.bytes().take(3).take_while(|byte| (b'0'..=b'7').contains(byte)).count();
        // One digit alone would be a back reference.
        if octal > 1 || self.rest.starts_with('0') {
            let (digits, rest) = self.rest.split_at_checked(octal)?;
            self.rest = rest;
            return u32::from_str_radix(digits, 8).ok();
        }
        Some(match self.next()? {
            'a' => 0x07,
            't' => 0x09,
            'n' => 0x0A,
            'v' => 0x0B,
            'f' => 0x0C,
            'r' => 0x0D,
            'x' => {
                let digits: String =
                    if self.eat("{") { self.until("}")?.into() } else { [self.next()?, self.next()?].iter().collect() };
                let code = u32::from_str_radix(&digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
                (code <= char::MAX.into()).then_some(code)?
            }
            other => (other.is_ascii() && !other.is_ascii_alphanumeric()).then_some(other.into())?,
        })
    }
}

fn names_class(letter: char) -> bool {
    matches!(letter.to_ascii_lowercase(), 'd' | 's' | 'w' | 'p')
}

/// Go knows categories and scripts, and none of the other properties.
fn unicode_class(name: &str) -> Option<String> {
    if !name.chars().all(|each| each.is_ascii_alphabetic() || matches!(each, '_' | '-' | ' ')) {
        return None;
    }
    // Surrogates, which no text has.
    if name.eq_ignore_ascii_case("Cs") {
        return Some(NOTHING.into());
    }
    ["gc", "sc"].into_iter().map(|property| format!(r"\p{{{property}={name}}}")).find(|class| Regex::new(class).is_ok())
}

/// As members of a class. Go allows surrogates at either end.
fn range(low: u32, high: u32) -> String {
    let or = |code, nearest| if char::from_u32(code).is_some() { code } else { nearest };
    let (low, high) = (or(low, 0xE000), or(high, 0xD7FF));
    if low <= high { format!(r"\x{{{low:X}}}-\x{{{high:X}}}") } else { NOTHING.into() }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_matches_what_it_matches_in_go() {
        for (pattern, matching, other) in [
            ("^(data|stringData)$", "data", "metadata"),
            (r"^\w+$", "key_1", "schlüssel"),
            (r"^\d\s\S$", "1 é", "٣ é"),
            (r"a[^\s]", "a\u{B}", "a\t"),
            (r"\bkey", "ékey", "akey"),
            (r"^\Qa.b\E+$", "a.bb", "axb"),
            (r"\Q(a", "(a", "a"),
            ("^{a}b{,2}c{01}$", "{a}b{,2}c{01}", "{a}bc"),
            ("^a{2,3}?$", "aaa", "a"),
            ("^[[]$", "[", "]"),
            ("^[]a]$", "]", "b"),
            ("^[a&&b]$", "&", "c"),
            ("^[a~~b]$", "~", "c"),
            ("^[+--]$", ",", "."),
            (r"^[\w-.]$", "-", ","),
            ("^[[:^alpha:]x]$", "é", "a"),
            (r"\<a\>", "<a>", "a"),
            (r"\101\x42\x{43}\_", "ABC_", "abc_"),
            ("(?P<n>(?i)a)b", "Ab", "AB"),
            (r"^\p{Greek}\PL\p{^Lu}$", "α1a", "α1A"),
        ] {
            let regex = compile(pattern).unwrap();
            assert!(regex.is_match(matching) && !regex.is_match(other), "{pattern}");
        }
    }

    #[test]
    fn what_go_refuses_is_invalid_although_the_crate_may_know_it() {
        let patterns =
            r"( ) [a *a a** a{1001} (a{50}){50} a{2,1} (?x)a (?=a) \1 \e \u0041 \Z [a--b] [\b] \p{Alphabetic} \";
        for pattern in patterns.split(' ') {
            assert_eq!(compile(pattern).err(), Some(PatternError::Invalid), "{pattern}");
        }
    }
}
