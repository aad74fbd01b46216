//! Makes a palette TIFF read as grey. In a scientific image the palette is only for display and the
//! indices are the data, but the decoder refuses palettes.

use std::io::{Read, Result, Seek, SeekFrom};

const PHOTOMETRIC_TAG: u16 = 262;
const SHORT_TYPE: u16 = 3;
const PALETTE: u8 = 3;
const BLACK_IS_ZERO: u8 = 1;

/// The decoder reads a directory's entries field by field: tag, type, count and value. This changes
/// the value that follows the photometric tag. Pixels are never read in such small steps.
pub struct PaletteAsGrey<R> {
    inner: R,
    /// The last three reads, each a 16-bit field or `None`.
    recent: [Option<[u8; 2]>; 3],
}

impl<R> PaletteAsGrey<R> {
    pub fn new(inner: R) -> Self {
        Self { inner, recent: [None; 3] }
    }
}

impl<R: Read> Read for PaletteAsGrey<R> {
    fn read(&mut self, buffer: &mut [u8]) -> Result<usize> {
        self.inner.read(buffer)
    }

    fn read_exact(&mut self, buffer: &mut [u8]) -> Result<()> {
        self.inner.read_exact(buffer)?;
        let follows_tag = |bytes: fn(u16) -> [u8; 2]| {
            self.recent == [Some(bytes(PHOTOMETRIC_TAG)), Some(bytes(SHORT_TYPE)), None]
        };
        if [u16::to_le_bytes, u16::to_be_bytes].into_iter().any(follows_tag) {
            buffer.iter_mut().take(2).filter(|byte| **byte == PALETTE).for_each(|byte| *byte = BLACK_IS_ZERO);
        }
        self.recent = [self.recent[1], self.recent[2], (*buffer).try_into().ok()];
        Ok(())
    }
}

impl<R: Seek> Seek for PaletteAsGrey<R> {
    fn seek(&mut self, position: SeekFrom) -> Result<u64> {
        self.inner.seek(position)
    }
}
