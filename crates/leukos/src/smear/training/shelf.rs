//! Prepared pictures, kept in a temporary file so that memory does not grow with the data set.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use leukos_io::{Context, PendingFile};

use crate::Result;

/// Square pictures of one size, with four bytes in each pixel.
pub struct Shelf {
    file: Mutex<File>,
    folder: PathBuf,
    side: usize,
    count: usize,
}

impl Shelf {
    /// Fails now, not after the last epoch, if `model` cannot be written.
    pub fn beside(model: &Path, side: usize) -> Result<Self> {
        PendingFile::create(model)?;
        let folder = &model.with_file_name(".");
        Ok(Self {
            file: tempfile::tempfile_in(folder).writing(folder)?.into(),
            folder: folder.into(),
            side,
            count: 0,
        })
    }

    /// Returns the picture's slot.
    pub fn add(&mut self, pixels: &[[u8; 4]]) -> Result<usize> {
        let file = self.file.get_mut().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::End(0))
            .and_then(|_| file.write_all(pixels.as_flattened()))
            .writing(&self.folder)?;
        self.count += 1;
        Ok(self.count - 1)
    }

    pub fn read(&self, slot: usize) -> Result<Vec<[u8; 4]>> {
        let mut pixels = vec![[0; 4]; self.side * self.side];
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start((slot * size_of_val(&*pixels)) as u64))
            .and_then(|_| file.read_exact(pixels.as_flattened_mut()))
            .reading(&self.folder)?;
        Ok(pixels)
    }
}
