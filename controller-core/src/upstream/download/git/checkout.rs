//! From a pack to the files of its commit.

use std::collections::{BTreeMap, HashMap};

use super::id::{ObjectId, parse_id};
use super::pack::{self, GitObject, PackError, spend};
use crate::bundle::{Checkout, join, resolve};

/// A link to a file of the repository becomes a copy. Other links and submodules are left out.
pub fn unpack(pack: &[u8], wanted: &ObjectId, room: &mut usize) -> Result<Checkout, PackError> {
    let objects = pack::objects(pack, room)?;
    let (mut files, mut links) = (Checkout::new(), BTreeMap::new());
    let mut folders = vec![(String::new(), root(&objects, wanted)?)];
    while let Some((folder, tree)) = folders.pop() {
        let mut rest = &tree.data[..];
        while !rest.is_empty() {
            let (mode, name, id) = entry(&mut rest).ok_or(PackError::Damaged)?;
            // Trees can share trees, so a small pack can name files without end.
            spend(room, folder.len() + name.len())?;
            let Some(name) = str::from_utf8(name).ok().filter(|name| is_plain(name)) else { continue };
            let (path, object) = (join(&folder, name), objects.get(id).ok_or(PackError::Damaged));
            match mode {
                b"160000" => {}
                b"40000" | b"040000" => folders.push((path, object?)),
                b"120000" => {
                    let target = &object?.data;
                    spend(room, folder.len() + target.len())?;
                    let target = str::from_utf8(target).ok().filter(|target| !target.starts_with('/'));
                    links.extend(target.and_then(|target| resolve(&folder, target)).map(|target| (path, target)));
                }
                _ => _ = files.insert(path, object?.data.clone()),
            }
        }
    }
    for (path, target) in links {
        if let Some(data) = files.get(&target) {
            files.insert(path, data.clone());
        }
    }
    Ok(files)
}

/// A tag names its commit on its first line, as a commit does its tree.
fn root<'a>(objects: &'a HashMap<ObjectId, GitObject>, wanted: &ObjectId) -> Result<&'a GitObject, PackError> {
    let named = |object: &&'a GitObject| objects.get(&parse_id(object.data.split(u8::is_ascii_whitespace).nth(1)?)?);
    let mut chain = std::iter::successors(objects.get(wanted), named).take(10);
    chain.find(|object| object.kind == "tree").ok_or(PackError::Damaged)
}

/// The mode, the name and the object of a tree's next entry.
fn entry<'a>(rest: &mut &'a [u8]) -> Option<(&'a [u8], &'a [u8], &'a ObjectId)> {
    let mut until = |end: u8| {
        let part = rest.split_off(..rest.iter().position(|byte| *byte == end)?)?;
        rest.split_off_first().map(|_| part)
    };
    let (mode, name) = (until(b' ')?, until(0)?);
    Some((mode, name, rest.split_off(..20)?.try_into().ok()?))
}

fn is_plain(name: &str) -> bool {
    !matches!(name, "" | "." | "..") && !name.contains('/')
}

#[cfg(test)]
mod tests {
    use std::io::Write;

    use flate2::write::ZlibEncoder;
    use sha1::{Digest, Sha1};

    use super::*;

    #[derive(Default)]
    struct Pack {
        count: u32,
        entries: Vec<u8>,
    }

    impl Pack {
        fn add(&mut self, code: u8, base: &[u8], data: &[u8]) {
            let size = u8::try_from(data.len()).unwrap();
            self.entries.extend([&[0x80 | (code << 4) | (size & 15), size >> 4], base].concat());
            let mut encoder = ZlibEncoder::new(&mut self.entries, flate2::Compression::fast());
            encoder.write_all(data).unwrap();
            encoder.finish().unwrap();
            self.count += 1;
        }

        fn tree(&mut self, entries: &[(&str, ObjectId)]) -> ObjectId {
            let data: Vec<u8> = entries.iter().flat_map(|(head, id)| [head.as_bytes(), b"\0", id].concat()).collect();
            self.add(2, b"", &data);
            id("tree", &data)
        }

        fn blob(&mut self, data: &str) -> ObjectId {
            self.add(3, b"", data.as_bytes());
            id("blob", data.as_bytes())
        }

        fn bytes(&self) -> Vec<u8> {
            [b"PACK\0\0\0\x02", &self.count.to_be_bytes()[..], &self.entries].concat()
        }
    }

    fn id(kind: &str, data: &[u8]) -> ObjectId {
        Sha1::digest([format!("{kind} {}\0", data.len()).as_bytes(), data].concat()).into()
    }

    fn sample() -> (Vec<u8>, ObjectId) {
        let mut pack = Pack::default();
        // It comes before its base, copies four bytes of that, and adds one.
        pack.add(7, &id("blob", b"size: 1"), b"\x07\x05\x90\x04\x01s");
        let (file, inside, outside) = (pack.blob("size: 1"), pack.blob("a"), pack.blob("/etc/hosts"));
        let entries = [
            ("100644 a", file),
            ("100644 b", id("blob", b"sizes")),
            ("120000 inside", inside),
            ("120000 outside", outside),
            ("100644 ..", file),
            ("160000 module", [0; 20]),
        ];
        let root = pack.tree(&entries);
        (pack.bytes(), root)
    }

    #[test]
    fn deltas_are_applied_and_nothing_leads_outside() {
        let (pack, root) = sample();
        let expected = [("a", "size: 1"), ("b", "sizes"), ("inside", "size: 1")];
        assert_eq!(
            unpack(&pack, &root, &mut 10_000),
            Ok(expected.map(|(name, text)| (name.into(), text.into())).into())
        );
    }

    #[test]
    fn a_damaged_pack_never_gives_other_files() {
        let (pack, root) = sample();
        let sound = unpack(&pack, &root, &mut 10_000);
        for at in 0..pack.len() {
            let mut changed = pack.clone();
            changed[at] ^= 0xff;
            for damaged in [&changed, &pack[..at]] {
                let outcome = unpack(damaged, &root, &mut 10_000);
                assert!(outcome.is_err() || outcome == sound, "{at}");
            }
        }
    }

    #[test]
    fn trees_that_multiply_stop_at_the_limit() {
        let mut pack = Pack::default();
        let leaf = pack.tree(&[]);
        let root = (0..40).fold(leaf, |below, _| pack.tree(&[("40000 a", below), ("40000 b", below)]));
        assert_eq!(unpack(&pack.bytes(), &root, &mut (1 << 20)), Err(PackError::TooLarge));
    }
}
