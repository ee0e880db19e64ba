//! Where an entry of a kustomization leads.

use crate::bundle::files::resolve;

pub const REMOTE: &str = "the agent cannot fetch what is named in this place; add these files to the bundle";
const OUTSIDE: &str = "it leads outside the bundle";

/// The path in the bundle of an entry that kustomize reads as a file.
pub fn file(dir: &str, entry: &str) -> Result<String, &'static str> {
    if is_http(entry) || entry.contains("://") {
        return Err(REMOTE);
    }
    resolve(dir, entry).filter(|_| !entry.starts_with('/')).ok_or(OUTSIDE)
}

/// The same for one that may be a folder. kustomize clones what looks like a repository, even if it is also a path.
pub fn file_or_folder(dir: &str, entry: &str) -> Result<String, &'static str> {
    if is_scp(entry) || starts_with_any(entry, &["git::", "github.com/", "github.com:"]) {
        Err(REMOTE)
    } else {
        file(dir, entry)
    }
}

/// `git@host:path`, which means ssh.
pub fn is_scp(entry: &str) -> bool {
    let is_user = |user: &str| {
        user.starts_with(|first: char| first.is_ascii_alphabetic())
            && user.chars().all(|each| each.is_ascii_alphanumeric() || each == '-')
    };
    entry.split_once('@').is_some_and(|(user, rest)| is_user(user) && rest.contains([':', '/']))
}

pub fn is_http(entry: &str) -> bool {
    starts_with_any(entry, &["http:", "https:"])
}

pub fn starts_with_any(entry: &str, starts: &[&str]) -> bool {
    // Go lowers the dotted capital I to a plain i.
    let lower: String =
        entry.chars().take(16).map(|each| if each == 'İ' { 'i' } else { each.to_ascii_lowercase() }).collect();
    starts.iter().any(|start| lower.starts_with(start))
}
