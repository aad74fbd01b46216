//! Makes a TIFF with a palette, or with white as zero, read as plain grey. In a scientific image those are only
//! for display and the stored numbers are the data, but the decoder refuses the one and inverts the other.

use std::io::{Read, Result, Seek, SeekFrom};

const PHOTOMETRIC_TAG: u16 = 262;
const SHORT_TYPE: u16 = 3;
const WHITE_IS_ZERO: u16 = 0;
const BLACK_IS_ZERO: u16 = 1;
const PALETTE: u16 = 3;

/// The decoder reads a directory's entries field by field: tag, type, count and value. This changes
/// the value that follows the photometric tag. Pixels are never read in such small steps.
pub struct AsStored<R> {
    inner: R,
    /// The last three reads, each a 16-bit field or `None`.
    recent: [Option<[u8; 2]>; 3],
}

impl<R> AsStored<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, recent: [None; 3] }
    }
}

impl<R: Read> Read for AsStored<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.inner.read(buffer)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.inner.read_exact(buffer)?;
        for bytes in [u16::to_le_bytes, u16::to_be_bytes] {
            if self.recent == [Some(bytes(PHOTOMETRIC_TAG)), Some(bytes(SHORT_TYPE)), None]
                && let Some(value) = buffer.first_chunk_mut()
                && [WHITE_IS_ZERO, PALETTE].map(bytes).contains(value)
            {
                *value = bytes(BLACK_IS_ZERO);
            }
        }
        self.recent = [self.recent[1], self.recent[2], (*buffer).try_into().ok()];
        Ok(())
    }
}

impl<R: Seek> Seek for AsStored<R> {
    fn seek(&mut self, position: SeekFrom) -> Result<u64> {
        self.inner.seek(position)
    }
}
