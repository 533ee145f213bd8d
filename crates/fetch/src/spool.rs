//! The temporary file for bodies that do not stay in memory.
//!
//! All bodies share one file in blocks, so that they need one descriptor. It has no name, so a crash leaves nothing.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, MutexGuard, PoisonError};

use mannerly_core::response::StoredBody;

const BLOCK_BYTES: usize = 256 << 10;

#[derive(Debug, Clone)]
pub(crate) struct Spool(Arc<Mutex<SpoolFile>>);

#[derive(Debug)]
struct SpoolFile {
    /// The crawl's directory is preferred, because the system's temporary directory may be held in memory.
    directory: Option<PathBuf>,
    /// Created on first use.
    file: Option<File>,
    block_count: u64,
    free_blocks: Vec<u64>,
}

/// One body's blocks, which are freed on drop.
#[derive(Debug)]
pub(crate) struct SpooledBody {
    spool: Spool,
    blocks: Vec<u64>,
    byte_count: usize,
}

impl Spool {
    pub fn new(directory: Option<PathBuf>) -> Self {
        Self(Arc::new(Mutex::new(SpoolFile { directory, file: None, block_count: 0, free_blocks: Vec::new() })))
    }

    pub fn create_body(&self) -> SpooledBody {
        SpooledBody { spool: self.clone(), blocks: Vec::new(), byte_count: 0 }
    }

    fn lock_file(&self) -> MutexGuard<'_, SpoolFile> {
        self.0.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl SpoolFile {
    fn allocate_block(&mut self) -> u64 {
        self.free_blocks.pop().unwrap_or_else(|| {
            self.block_count += 1;
            self.block_count - 1
        })
    }

    fn seek_block(&mut self, block: u64, offset: usize) -> io::Result<&mut File> {
        let file = match &mut self.file {
            Some(file) => file,
            missing => {
                let directory = self.directory.clone().filter(|directory| directory.is_dir());
                missing.insert(tempfile::tempfile_in(directory.unwrap_or_else(std::env::temp_dir))?)
            }
        };
        file.seek(SeekFrom::Start(block * BLOCK_BYTES as u64 + offset as u64))?;
        Ok(file)
    }
}

impl SpooledBody {
    pub fn append_bytes(&mut self, mut bytes: &[u8]) -> io::Result<()> {
        let mut file = self.spool.lock_file();
        while !bytes.is_empty() {
            let (index, offset) = (self.byte_count / BLOCK_BYTES, self.byte_count % BLOCK_BYTES);
            if index == self.blocks.len() {
                self.blocks.push(file.allocate_block());
            }
            let (head, tail) = bytes.split_at(bytes.len().min(BLOCK_BYTES - offset));
            file.seek_block(self.blocks[index], offset)?.write_all(head)?;
            self.byte_count += head.len();
            bytes = tail;
        }
        Ok(())
    }
}

impl StoredBody for SpooledBody {
    fn byte_count(&self) -> usize {
        self.byte_count
    }

    fn read_bytes(&self) -> io::Result<Vec<u8>> {
        let mut bytes = vec![0; self.byte_count];
        for (part, block) in bytes.chunks_mut(BLOCK_BYTES).zip(&self.blocks) {
            self.spool.lock_file().seek_block(*block, 0)?.read_exact(part)?;
        }
        Ok(bytes)
    }
}

impl Drop for SpooledBody {
    fn drop(&mut self) {
        self.spool.lock_file().free_blocks.append(&mut self.blocks);
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn interleaved_bodies_are_read_back_and_their_blocks_are_reused() {
        let (spool, content) = (Spool::new(None), (0..600_000).map(|index| (index % 251) as u8).collect::<Vec<_>>());
        for _ in 0..2 {
            let mut bodies = [spool.create_body(), spool.create_body()];
            for chunk in content.chunks(100_000) {
                bodies[0].append_bytes(chunk).unwrap();
                bodies[1].append_bytes(&[7; 50_000]).unwrap();
            }
            assert!(bodies[0].read_bytes().unwrap() == content && bodies[1].read_bytes().unwrap() == [7; 300_000]);
            assert_eq!(spool.lock_file().block_count, 5);
        }
    }
}
