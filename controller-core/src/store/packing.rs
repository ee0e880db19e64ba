//! From a part's content to chunks, and back. Only one chunk is in memory at a time.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::Path;

use flate2::Compression;
use flate2::write::{GzDecoder, GzEncoder};
use tempfile::SpooledTempFile;

use crate::api::names;
use crate::api::store::Chunk;

/// Half of what a Secret may hold, which keeps each request short on slow storage.
const CHUNK_SIZE: usize = 512 << 10;

pub struct Packed {
    stream: SpooledTempFile,
    chunks: Vec<Chunk>,
    taken: usize,
}

impl Packed {
    /// The same content always gives the same chunks.
    pub fn new(mut content: impl Read, folder: &Path) -> io::Result<Self> {
        let mut gzip = GzEncoder::new(tempfile::spooled_tempfile_in(CHUNK_SIZE, folder), Compression::default());
        io::copy(&mut content, &mut gzip)?;
        let mut this = Self { stream: gzip.finish()?, chunks: Vec::new(), taken: 0 };
        this.stream.rewind()?;
        loop {
            let bytes = this.read()?;
            if bytes.is_empty() {
                return this.stream.rewind().map(|()| this);
            }
            this.chunks.push(Chunk { digest: names::sha256_hex(&bytes).into(), size: bytes.len() as u64 });
        }
    }

    pub fn chunks(&self) -> &[Chunk] {
        &self.chunks
    }

    pub fn next_chunk(&mut self) -> io::Result<Option<(Chunk, Vec<u8>)>> {
        let Some(chunk) = self.chunks.get(self.taken).cloned() else { return Ok(None) };
        self.taken += 1;
        Ok(Some((chunk, self.read()?)))
    }

    fn read(&mut self) -> io::Result<Vec<u8>> {
        let mut bytes = Vec::new();
        (&mut self.stream).take(CHUNK_SIZE as u64).read_to_end(&mut bytes)?;
        Ok(bytes)
    }
}

pub struct Unpacker(GzDecoder<File>);

impl Unpacker {
    pub fn new(folder: &Path) -> io::Result<Self> {
        Ok(Self(GzDecoder::new(tempfile::tempfile_in(folder)?)))
    }

    pub fn add(&mut self, chunk: &[u8]) -> io::Result<()> {
        self.0.write_all(chunk)
    }

    pub fn finish(self) -> io::Result<File> {
        let mut file = self.0.finish()?;
        file.rewind().map(|()| file)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_large_part_comes_back_from_its_chunks_and_not_from_fewer() {
        let (folder, mut content) = (&std::env::temp_dir(), vec![0; CHUNK_SIZE * 2]);
        fastrand::Rng::with_seed(1).fill(&mut content);
        for count in [3, 2] {
            let (mut packed, mut unpacker) =
                (Packed::new(&content[..], folder).unwrap(), Unpacker::new(folder).unwrap());
            assert_eq!(packed.chunks().len(), 3);
            for _ in 0..count {
                let (chunk, bytes) = packed.next_chunk().unwrap().unwrap();
                assert_eq!(*chunk.digest, names::sha256_hex(&bytes));
                unpacker.add(&bytes).unwrap();
            }
            let mut back = Vec::new();
            let read = unpacker.finish().and_then(|mut file| file.read_to_end(&mut back));
            assert_eq!((read.is_ok(), back == content), (count == 3, count == 3));
        }
    }
}
