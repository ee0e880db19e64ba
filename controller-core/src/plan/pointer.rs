//! JSON pointers, and patterns of them.

/// The steps of a JSON pointer, in which `*` matches any one step.
#[derive(Clone, Debug, PartialEq)]
pub struct Pattern(Vec<String>);

impl Pattern {
    /// `None` unless `text` starts with `/` and escapes `~` properly.
    pub fn parse(text: &str) -> Option<Self> {
        let step = |step: &str| {
            let escapes_are_valid = step.split('~').skip(1).all(|rest| rest.starts_with(['0', '1']));
            escapes_are_valid.then(|| step.replace("~1", "/").replace("~0", "~"))
        };
        text.strip_prefix('/')?.split('/').map(step).collect::<Option<_>>().map(Self)
    }

    pub fn root() -> Self {
        Self(Vec::new())
    }

    pub fn pointer(&self) -> String {
        self.0.iter().flat_map(|step| ["/".to_owned(), escape(step)]).collect()
    }

    /// Whether `path` is at or below the pattern.
    pub(super) fn covers(&self, path: &[PathSegment<'_>]) -> bool {
        self.0.len() <= path.len() && self.agrees_with(path)
    }

    /// Whether the pattern lies strictly below `path`.
    pub(super) fn is_below(&self, path: &[PathSegment<'_>]) -> bool {
        self.0.len() > path.len() && self.agrees_with(path)
    }

    fn agrees_with(&self, path: &[PathSegment<'_>]) -> bool {
        self.0.iter().zip(path).all(|(wanted, step)| {
            wanted == "*"
                || match step {
                    PathSegment::Key(key) => wanted == key,
                    PathSegment::Item { desired, live } => {
                        wanted.parse().is_ok_and(|index| desired.or(*live) == Some(index))
                    }
                }
        })
    }
}

#[derive(Clone, Copy, Debug)]
pub(super) enum PathSegment<'a> {
    Key(&'a str),
    /// An element's place on each side. They differ once something was injected before it.
    Item {
        desired: Option<usize>,
        live: Option<usize>,
    },
}

/// The pointer to `path` in the live object, cut at a list element that is not there.
pub(super) fn in_live(path: &[PathSegment<'_>]) -> String {
    let steps = path.iter().map_while(|step| match step {
        PathSegment::Key(key) => Some(format!("/{}", escape(key))),
        PathSegment::Item { live, .. } => live.map(|index| format!("/{index}")),
    });
    steps.collect()
}

pub fn escape(key: &str) -> String {
    key.replace('~', "~0").replace('/', "~1")
}
