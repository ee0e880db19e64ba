//! An entry of a kustomization that names something on another server.

use super::location;
use crate::bundle::files::resolve;

const SSH: &str = "the agent has no ssh key, so it cannot fetch this; use the repository's https URL";
const SCHEME: &str = "the agent cannot fetch over anything but http and https";
const MALFORMED: &str = "the agent cannot fetch this, since it names no folder of a repository";

/// kustomize tries a URL as a file first, and then as a repository. Neither has `Debug`, as a URL may hold a password.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Remote {
    pub file: Option<String>,
    pub base: Option<Base>,
}

/// A folder of a git repository.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Base {
    pub repository: Repository,
    pub folder: String,
    /// The entry says where the repository's URL ends, so it is hardly meant as a file.
    pub is_explicit: bool,
}

#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub struct Repository {
    pub url: String,
    /// A branch, a tag or a whole commit ID. Empty for the default branch.
    pub reference: String,
}

impl Remote {
    /// For an entry that can only be a file.
    pub(super) fn file(entry: &str) -> Option<Self> {
        (location::is_http(entry) && !entry.contains('\n')).then(|| Self { file: Some(entry.into()), base: None })
    }

    /// For one that may be a folder too. `None` if it is local; the error says why it is not supported.
    pub fn file_or_base(entry: &str) -> Result<Option<Self>, &'static str> {
        if entry.contains(['\n', '{']) || location::file_or_folder("", entry) != Err(location::REMOTE) {
            return Ok(None);
        }
        let after = |text: &str, start: &str| {
            text.split_at_checked(start.len())
                .filter(|(head, _)| head.eq_ignore_ascii_case(start))
                .map(|(_, rest)| rest.to_owned())
        };
        let url = after(entry, "git::").unwrap_or_else(|| entry.into());
        let on_github = after(&url, "github.com/").or_else(|| after(&url, "github.com:"));
        let url = on_github.map_or(url, |path| format!("https://github.com/{path}"));
        if !location::is_http(&url) {
            return Err(if location::is_scp(&url) || location::starts_with_any(&url, &["ssh:"]) {
                SSH
            } else {
                SCHEME
            });
        }
        match (Self::file(entry).and_then(|remote| remote.file), Base::parse(&url)) {
            (None, None) => Err(MALFORMED),
            (file, base) => Ok(Some(Self { file, base })),
        }
    }
}

impl Base {
    fn parse(url: &str) -> Option<Self> {
        let (url, query) = url.split_once('?').unwrap_or((url, ""));
        let (scheme, rest) = url.split_once("://")?;
        let (host, path) = rest.split_once('/')?;
        let end_of_step = |from: usize| path[from..].find('/').map_or(path.len(), |length| from + length);
        let marked = (path.find("_git/").map(|at| end_of_step(at + "_git/".len())))
            .or_else(|| path.find("//"))
            .or_else(|| format!("{path}/").find(".git/").map(|at| at + ".git".len()));
        // With no mark, the repository is the first two steps.
        let (repository, folder) = path.split_at_checked(marked.or_else(|| Some(end_of_step(path.find('/')? + 1)))?)?;
        let parameter =
            |name| form_urlencoded::parse(query.as_bytes()).find(|(key, value)| key == name && !value.is_empty());
        let reference = parameter("ref").or_else(|| parameter("version")).map(|(_, value)| value.into_owned());
        Some(Self {
            is_explicit: marked.is_some() || reference.is_some(),
            folder: resolve("", folder)?,
            repository: Repository {
                url: format!("{scheme}://{host}/{repository}"),
                reference: reference.unwrap_or_default(),
            },
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_url_is_split_into_repository_folder_and_reference() {
        for (entry, url, folder, reference) in [
            ("https://git.example/a/b/c/d?ref=v1", "https://git.example/a/b", "c/d", "v1"),
            ("https://git.example/a/b/c//d/?version=x%2Fy&timeout=9", "https://git.example/a/b/c", "d", "x/y"),
            ("git::http://git.example/a.git/b", "http://git.example/a.git", "b", ""),
            ("https://git.example/a/b/_git/c/d", "https://git.example/a/b/_git/c", "d", ""),
            ("GitHub.com:a/b", "https://github.com/a/b", "", ""),
        ] {
            let Base { repository, folder: found, .. } = Remote::file_or_base(entry).unwrap().unwrap().base.unwrap();
            assert_eq!([repository.url, found, repository.reference], [url, folder, reference], "{entry}");
        }
    }

    #[test]
    fn what_is_not_supported_is_named() {
        for (entry, cause) in [
            ("git@git.example:a/b", SSH),
            ("git::ssh://git.example/a/b", SSH),
            ("file:///a/b", SCHEME),
            ("github.com/a/b/../../c", MALFORMED),
        ] {
            assert_eq!(Remote::file_or_base(entry).err(), Some(cause), "{entry}");
        }
    }
}
