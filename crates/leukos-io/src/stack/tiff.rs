//! TIFF stacks: the pixels. `tiff_metadata` says what they mean.

use std::fs::File;
use std::path::{Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use tiff::TiffResult;
use tiff::tags::{ByteOrder, Tag};

use super::array::{Axes, RawPages};
use super::tiff_metadata::Metadata;
use super::{Content, Page, Pages};
use crate::encoding::{Encoding, Number};
use crate::tiff_file::{self, Tiff};
use crate::{Context, Error, Result, photo};

struct TiffPages {
    path: PathBuf,
    /// Each page's directory.
    directories: Vec<usize>,
    /// Decoders not in use. Each thread takes one, so pages are decompressed in parallel.
    idle: Mutex<Vec<Tiff>>,
}

pub fn open(path: &Path) -> Result<Content> {
    let mut tiff = tiff_file::open(path)?;
    let (axes, encoding) = first_page(&mut tiff).decoding(path)?;
    let encoding = encoding.ok_or_else(|| {
        Error::unsuitable(path, "packs its values into parts of bytes", "save it as 16-bit or float32")
    })?;
    axes.check_size(path)?;
    let mut metadata = Metadata::read(&mut tiff).decoding(path)?;
    let start = tiff
        .find_tag_unsigned_vec::<u64>(Tag::StripOffsets)
        .decoding(path)?
        .and_then(|offsets| offsets.first().copied());
    let uncompressed = tiff.find_tag_unsigned::<u16>(Tag::Compression).decoding(path)?.unwrap_or(1) == 1;
    let (directories, names) = tiff_file::walk(path, &mut tiff)?;
    metadata.take_page_names(names);

    let promised = metadata.planes.map(|planes| planes / axes.channels);
    let mut content = match (promised, start) {
        // ImageJ writes one directory for a stack over 4 GB, with every frame after the first.
        (Some(pages @ 2..), Some(start))
            if directories.len() == 1 && uncompressed && metadata.may_be_contiguous =>
        {
            let axes = Axes { pages: Some(pages), ..axes };
            let pages = RawPages::new(path, File::open(path).reading(path)?, start, axes, encoding)?;
            axes.content(pages, encoding.number, metadata.calibration)
        }
        (Some(pages), _) if directories.len() < pages => {
            return Err(Error::damaged(
                path,
                format!("it holds {} of its {pages} frames", directories.len()),
            ));
        }
        _ => {
            let axes = Axes { pages: Some(directories.len()), ..axes };
            let pages = TiffPages { path: path.into(), directories, idle: Mutex::new(vec![tiff]) };
            axes.content(pages, encoding.number, metadata.calibration)
        }
    };
    let planes = content.page_count * content.planes_per_page;
    if metadata.channels.len() >= content.channels.len()
        && planes.is_multiple_of(metadata.channels.len() * metadata.channel_stride)
    {
        content.channels = metadata.channels;
        content.channel_stride = if axes.channels == 1 { metadata.channel_stride } else { 1 };
    }
    Ok(content)
}

fn first_page(tiff: &mut Tiff) -> TiffResult<(Axes, Option<Encoding>)> {
    let (width, height) = tiff.dimensions()?;
    let colour = tiff.colortype()?;
    let number = match tiff.find_tag_unsigned_vec::<u16>(Tag::SampleFormat)?.as_deref() {
        Some([3, ..]) => Number::Float,
        Some([2, ..]) => Number::Signed,
        _ => Number::Unsigned,
    };
    let bits = usize::from(colour.bit_depth());
    let encoding =
        Encoding::new(number, bits / 8, tiff.byte_order() == ByteOrder::BigEndian).filter(|_| bits % 8 == 0);
    let channels = colour.num_samples().into();
    Ok((
        Axes { pages: None, height: height as usize, width: width as usize, channels, interleaved: true },
        encoding,
    ))
}

impl Pages for TiffPages {
    fn read(&self, page: usize) -> Result<Page> {
        let idle = || self.idle.lock().unwrap_or_else(PoisonError::into_inner);
        let spare = idle().pop();
        let mut tiff = spare.map_or_else(|| tiff_file::open(&self.path), Ok)?;
        let damaged = |cause| Error::damaged(&self.path, format!("frame {page} cannot be decoded ({cause})"));
        let (width, height) =
            tiff.seek_to_image(self.directories[page]).and_then(|()| tiff.dimensions()).map_err(damaged)?;
        photo::check_size(&self.path, width.into(), height.into())?;
        let (samples, planes) = tiff_file::samples(&mut tiff).map_err(damaged)?;
        idle().push(tiff);
        Ok(Page {
            width: width as usize,
            height: height as usize,
            values: tiff_file::floats(samples),
            interleaved: planes == 1,
        })
    }
}
