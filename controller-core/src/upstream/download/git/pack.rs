//! git's pack format. Each object is named by its own hash, so a wrong one is only ever missing.

use std::collections::{BTreeMap, HashMap};
use std::io::Read;

use bytes::Bytes;
use flate2::bufread::ZlibDecoder;
use sha1::{Digest, Sha1};

use super::id::ObjectId;

/// What an object or a file costs beside its content, so that empty ones count too.
const OVERHEAD: usize = 256;

#[derive(Debug, PartialEq)]
pub enum PackError {
    Damaged,
    TooLarge,
}

#[derive(Clone)]
pub struct GitObject {
    pub kind: &'static str,
    pub data: Bytes,
}

/// What a delta applies to.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Base {
    Offset(usize),
    Id(ObjectId),
}

/// Takes `bytes` from `room`, before they are allocated.
pub fn spend(room: &mut usize, bytes: usize) -> Result<(), PackError> {
    *room = room.checked_sub(bytes.saturating_add(OVERHEAD)).ok_or(PackError::TooLarge)?;
    Ok(())
}

pub fn objects(pack: &[u8], room: &mut usize) -> Result<HashMap<ObjectId, GitObject>, PackError> {
    let mut input = Input(pack.strip_prefix(b"PACK\0\0\0\x02").ok_or(PackError::Damaged)?);
    let (mut whole, mut deltas) = (Vec::new(), BTreeMap::<Base, Vec<_>>::new());
    for _ in 0..u32::from_be_bytes(input.array()?) {
        let offset = pack.len() - input.0.len();
        let first = input.byte()?;
        let high = if first & 0x80 == 0 { 0 } else { input.size()? };
        let size = high.saturating_mul(16) | usize::from(first & 0x0f);
        let kind = usize::from((first >> 4) & 7);
        let base = match kind {
            6 => Some(Base::Offset(offset.checked_sub(input.distance()?).ok_or(PackError::Damaged)?)),
            7 => Some(Base::Id(input.array()?)),
            _ => None,
        };
        spend(room, size)?;
        let data = input.inflate(size)?;
        if let Some(base) = base {
            deltas.entry(base).or_default().push((offset, data));
        } else {
            let kind = ["commit", "tree", "blob", "tag"].get(kind.wrapping_sub(1)).ok_or(PackError::Damaged)?;
            whole.push((offset, GitObject { kind, data: data.into() }));
        }
    }
    let mut objects = HashMap::new();
    while let Some((offset, object)) = whole.pop() {
        let header = format!("{} {}\0", object.kind, object.data.len());
        let id: ObjectId = Sha1::new().chain_update(header).chain_update(&object.data).finalize().into();
        for (offset, delta) in
            [Base::Offset(offset), Base::Id(id)].iter().filter_map(|base| deltas.remove(base)).flatten()
        {
            whole.push((offset, GitObject { kind: object.kind, data: patch(&object.data, &delta, room)?.into() }));
        }
        objects.insert(id, object);
    }
    Ok(objects)
}

fn patch(base: &[u8], delta: &[u8], room: &mut usize) -> Result<Vec<u8>, PackError> {
    let mut input = Input(delta);
    let (_base_size, size) = (input.size()?, input.size()?);
    spend(room, size)?;
    let mut result = Vec::with_capacity(size);
    while let Ok(instruction) = input.byte() {
        let part = if instruction & 0x80 == 0 {
            input.take(instruction.into())?
        } else {
            let (start, length) = (input.sparse(instruction & 0x0f)?, input.sparse((instruction >> 4) & 7)?);
            let length = if length == 0 { 0x1_0000 } else { length };
            base.get(start..start.saturating_add(length)).ok_or(PackError::Damaged)?
        };
        if result.len() + part.len() > size {
            return Err(PackError::Damaged);
        }
        result.extend_from_slice(part);
    }
    Ok(result)
}

struct Input<'a>(&'a [u8]);

impl<'a> Input<'a> {
    fn take(&mut self, count: usize) -> Result<&'a [u8], PackError> {
        self.0.split_off(..count).ok_or(PackError::Damaged)
    }

    fn array<const N: usize>(&mut self) -> Result<[u8; N], PackError> {
        self.take(N)?.try_into().map_err(|_| PackError::Damaged)
    }

    fn byte(&mut self) -> Result<u8, PackError> {
        self.array().map(|[byte]| byte)
    }

    /// Seven bits from each byte, the lowest first.
    fn size(&mut self) -> Result<usize, PackError> {
        let mut size = 0;
        for shift in (0..usize::BITS).step_by(7) {
            let byte = self.byte()?;
            size |= usize::from(byte & 0x7f) << shift;
            if byte & 0x80 == 0 {
                return Ok(size);
            }
        }
        Err(PackError::Damaged)
    }

    /// Seven bits from each byte, the highest first, and each further byte adds one.
    fn distance(&mut self) -> Result<usize, PackError> {
        let mut distance = 0_usize;
        loop {
            let byte = self.byte()?;
            distance |= usize::from(byte & 0x7f);
            if byte & 0x80 == 0 {
                return Ok(distance);
            }
            distance = distance.saturating_add(1).checked_mul(128).ok_or(PackError::Damaged)?;
        }
    }

    /// A number of which only the bytes that `present` marks are written.
    fn sparse(&mut self, present: u8) -> Result<usize, PackError> {
        let mut places = (0..4).filter(|place| present & (1 << place) != 0);
        places.try_fold(0, |number, place| Ok(number | (usize::from(self.byte()?) << (8 * place))))
    }

    fn inflate(&mut self, size: usize) -> Result<Vec<u8>, PackError> {
        let mut data = Vec::with_capacity(size);
        // One byte more, so that the stream is read to its end.
        match ZlibDecoder::new(&mut self.0).take(size as u64 + 1).read_to_end(&mut data) {
            Ok(length) if length == size => Ok(data),
            _ => Err(PackError::Damaged),
        }
    }
}
