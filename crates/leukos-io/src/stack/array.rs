//! What NumPy, HDF5 and raw TIFF data share: axes that must be interpreted, and raw pages.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use super::{Calibration, Content, Page, Pages};
use crate::encoding::{Encoding, Number};
use crate::{Context, Error, Result, photo};

/// An array's axes as frames, rows, columns and channels.
#[derive(Clone, Copy, Debug)]
pub struct Axes {
    /// `None` where the array is one page and has no axis for them.
    pub pages: Option<usize>,
    pub height: usize,
    pub width: usize,
    pub channels: usize,
    pub interleaved: bool,
}

impl Axes {
    /// A last axis up to this long holds channels: no frame is so narrow.
    const MOST_INTERLEAVED: usize = 4;
    /// So does one up to this long, if both others are eight times longer: those are frames that were stacked last.
    const MOST_STACKED: usize = 24;

    pub fn of(shape: &[u64]) -> Option<Self> {
        let shape: Vec<usize> =
            shape.iter().map(|&side| usize::try_from(side).ok()).collect::<Option<_>>()?;
        let (pages, height, width, channels, interleaved) = match shape[..] {
            [height, width] => (None, height, width, 1, false),
            [height, width, channels @ ..=Self::MOST_INTERLEAVED] => (None, height, width, channels, true),
            [height, width, channels @ ..=Self::MOST_STACKED] if 8 * channels <= height.min(width) => {
                (None, height, width, channels, true)
            }
            [pages, height, width] => (Some(pages), height, width, 1, false),
            [pages, height, width, channels @ ..=Self::MOST_INTERLEAVED] => {
                (Some(pages), height, width, channels, true)
            }
            [pages, channels, height, width] => (Some(pages), height, width, channels, false),
            _ => return None,
        };
        let is_image = height.min(width) > Self::MOST_INTERLEAVED && channels > 0;
        is_image.then_some(Self { pages, height, width, channels, interleaved })
    }

    pub fn check_size(self, path: &Path) -> Result<()> {
        photo::check_size(path, self.width as u64, (self.height as u64).saturating_mul(self.channels as u64))
    }

    pub fn page_len(self) -> usize {
        self.height * self.width * self.channels
    }

    pub fn page(self, values: Vec<f32>) -> Page {
        Page { width: self.width, height: self.height, values, interleaved: self.interleaved }
    }

    pub fn content(self, pages: impl Pages + 'static, number: Number, calibration: Calibration) -> Content {
        Content {
            pages: Box::new(pages),
            page_count: self.pages.unwrap_or(1),
            planes_per_page: self.channels,
            channels: vec![String::new(); self.channels],
            channel_stride: 1,
            calibration,
            integers: number != Number::Float,
        }
    }
}

/// Uncompressed pages, one after another.
pub struct RawPages {
    path: PathBuf,
    file: Mutex<File>,
    start: u64,
    axes: Axes,
    encoding: Encoding,
}

impl RawPages {
    /// Fails if the file is too short for its pages.
    pub fn new(path: &Path, file: File, start: u64, axes: Axes, encoding: Encoding) -> Result<Self> {
        axes.check_size(path)?;
        let present = file.metadata().reading(path)?.len().saturating_sub(start)
            / (axes.page_len() * encoding.bytes) as u64;
        let promised = axes.pages.unwrap_or(1);
        if present < promised as u64 {
            return Err(Error::damaged(path, format!("it ends after {present} of its {promised} frames")));
        }
        Ok(Self { path: path.into(), file: Mutex::new(file), start, axes, encoding })
    }

    /// Fills `bytes`, starting at the array's value number `first`.
    pub fn read_bytes(&self, first: usize, bytes: &mut [u8]) -> Result<()> {
        let mut file = self.file.lock().unwrap_or_else(PoisonError::into_inner);
        file.seek(SeekFrom::Start(self.start + (first * self.encoding.bytes) as u64)).reading(&self.path)?;
        file.read_exact(bytes).reading(&self.path)
    }
}

impl Pages for RawPages {
    fn read(&self, page: usize) -> Result<Page> {
        let mut bytes = vec![0; self.axes.page_len() * self.encoding.bytes];
        self.read_bytes(page * self.axes.page_len(), &mut bytes)?;
        Ok(self.axes.page(self.encoding.decode(&bytes, |value| value as f32)))
    }
}

pub struct InMemory<T> {
    pub values: T,
    pub axes: Axes,
}

impl<T: AsRef<[f32]> + Send + Sync> Pages for InMemory<T> {
    fn read(&self, page: usize) -> Result<Page> {
        Ok(self.axes.page(self.values.as_ref()[page * self.axes.page_len()..][..self.axes.page_len()].into()))
    }
}
