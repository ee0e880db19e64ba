//! A bundle's files, their names, and the limits on both.

use std::collections::BTreeMap;
use std::io::{self, Read};
use std::ops::Bound;

use super::error::{BundleError, shown};

/// By clean relative path. No file is also a folder, so all of them can be written under one.
pub type Files = BTreeMap<String, Vec<u8>>;

/// Of all files together, unpacked.
pub const MAX_BYTES: usize = 100 << 20;
pub const MAX_FILES: usize = 10_000;

const MAX_PATH: usize = 1024;
const MAX_SEGMENT: usize = 255;
/// Each folder is made on disk, at no cost to the other limits.
const MAX_FOLDER_DEPTH: usize = 64;

/// Gathers files, and refuses the first that breaks a rule of [`Files`] or a limit.
#[derive(Debug, Default)]
pub struct Collector {
    files: Files,
    bytes: usize,
    count: usize,
    unpacked: u64,
}

impl Collector {
    pub fn of(files: Files) -> Result<Self, BundleError> {
        let mut collector = Self::default();
        files.into_iter().try_for_each(|(name, data)| collector.add(&name, data))?;
        Ok(collector)
    }

    pub fn add(&mut self, name: &str, data: Vec<u8>) -> Result<(), BundleError> {
        let name = clean(name)?;
        self.count += 1;
        self.bytes += data.len();
        if self.count > MAX_FILES {
            return Err(BundleError::TooManyFiles { file: name });
        }
        if self.bytes > MAX_BYTES {
            return Err(BundleError::TooLarge { file: name });
        }
        if self.files.get(&name).is_some_and(|earlier| *earlier != data) {
            return Err(refused(&name, "two different files have it"));
        }
        if is_folder(&self.files, &name) || name.match_indices('/').any(|(at, _)| self.files.contains_key(&name[..at]))
        {
            return Err(refused(&name, "a file and a folder have the same name"));
        }
        self.files.insert(name, data);
        Ok(())
    }

    /// Adds what `data` gives, reading no further than the limit.
    pub fn read(&mut self, name: &str, data: impl Read) -> Result<(), BundleError> {
        let mut bytes = Vec::new();
        data.take(self.room() + 1).read_to_end(&mut bytes).map_err(|cause| unpack_error(name, &cause))?;
        bytes.shrink_to_fit();
        self.add(name, bytes)
    }

    /// Counts an archive's whole length, since its headers and padding take time but yield no file.
    pub fn count_unpacked(&mut self, archive: &str, length: u64) -> Result<(), BundleError> {
        self.unpacked += length;
        if self.unpacked > 2 * MAX_BYTES as u64 { Err(BundleError::TooLarge { file: archive.into() }) } else { Ok(()) }
    }

    /// How many more bytes fit.
    pub fn room(&self) -> u64 {
        MAX_BYTES.saturating_sub(self.bytes) as u64
    }

    /// Takes a file out. It still counts, so that archives in archives come to an end.
    pub fn take(&mut self, name: &str) -> Option<Vec<u8>> {
        self.files.remove(name)
    }

    pub fn files(&self) -> &Files {
        &self.files
    }

    pub fn finish(self) -> Files {
        self.files
    }
}

pub fn unpack_error(file: &str, cause: &io::Error) -> BundleError {
    // These libraries quote the bytes that they stumble on, so only the kind of failure is passed on.
    let cause = match cause.kind() {
        io::ErrorKind::UnexpectedEof => "it is cut short",
        _ => "it is damaged, or not in the format that it claims",
    };
    BundleError::Unpack { file: file.into(), cause: cause.into() }
}

fn refused(name: &str, cause: &'static str) -> BundleError {
    BundleError::Name { name: shown(name), cause }
}

/// `name` without `./` and doubled slashes, if it is safe to write under a folder.
pub fn clean(name: &str) -> Result<String, BundleError> {
    if name.len() > MAX_PATH {
        return Err(refused(name, "it is longer than the limit of 1,024 bytes"));
    }
    let segments: Vec<&str> = name.split('/').filter(|segment| !matches!(*segment, "" | ".")).collect();
    let cause = if name.starts_with('/') || segments.contains(&"..") {
        "it leads outside the bundle"
    } else if name.contains('\0') {
        "it contains a NUL"
    } else if segments.is_empty() {
        "it is empty"
    } else if segments.len() > MAX_FOLDER_DEPTH {
        "it is deeper than the limit of 64 folders"
    } else if segments.iter().any(|segment| segment.len() > MAX_SEGMENT) {
        "a part of it is longer than the limit of 255 bytes"
    } else {
        return Ok(segments.join("/"));
    };
    Err(refused(name, cause))
}

/// Where `path` leads from `folder`, or `None` if it passes above the root. The root is "".
pub fn resolve(folder: &str, path: &str) -> Option<String> {
    let mut segments = Vec::new();
    for segment in folder.split('/').chain(path.split('/')) {
        match segment {
            "" | "." => {}
            ".." => _ = segments.pop()?,
            _ => segments.push(segment),
        }
    }
    Some(segments.join("/"))
}

pub fn join(folder: &str, name: &str) -> String {
    if folder.is_empty() { name.into() } else { format!("{folder}/{name}") }
}

/// The files below `folder`, named from there.
pub fn below<'a>(files: &'a Files, folder: &str) -> impl Iterator<Item = (&'a str, &'a [u8])> + use<'a> {
    let prefix = join(folder, "");
    let from = files.range::<str, _>((Bound::Included(prefix.as_str()), Bound::Unbounded));
    from.map_while(move |(name, data)| Some((name.strip_prefix(&prefix)?, data.as_slice())))
}

pub fn is_folder(files: &Files, path: &str) -> bool {
    below(files, path).next().is_some()
}

/// What follows the last dot.
pub fn extension(name: &str) -> &str {
    name.rsplit_once('.').map_or("", |(_, extension)| extension)
}
