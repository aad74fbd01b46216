//! A TIFF's pages and their samples, for stacks and photos alike.

use std::fs::File;
use std::io::{BufReader, Read};
use std::path::Path;

use tiff::decoder::{ChunkType, Decoder, DecodingResult, Limits};
use tiff::tags::Tag;
use tiff::{TiffError, TiffFormatError, TiffResult};

use crate::{Context, Error, MOST_PIXELS, Result};

mod as_stored;

use as_stored::AsStored;

const PAGE_NAME: Tag = Tag::Unknown(285);

pub type Tiff = Decoder<AsStored<BufReader<File>>>;

/// Judging by the first bytes.
pub fn is_tiff(path: &Path) -> bool {
    let mut start = [0; 4];
    File::open(path).and_then(|mut file| file.read_exact(&mut start)).is_ok() && starts_as_tiff(&start)
}

pub fn starts_as_tiff(bytes: &[u8]) -> bool {
    matches!(bytes, [b'I', b'I', 42 | 43, 0, ..] | [b'M', b'M', 0, 42 | 43, ..])
}

fn limits() -> Limits {
    let mut limits = Limits::default();
    limits.decoding_buffer_size = 8 * MOST_PIXELS as usize;
    limits.intermediate_buffer_size = limits.decoding_buffer_size;
    limits.ifd_value_size = 256 << 20;
    limits
}

pub fn open(path: &Path) -> Result<Tiff> {
    let file = AsStored::new(BufReader::new(File::open(path).reading(path)?));
    Ok(Decoder::new(file).decoding(path)?.with_limits(limits()))
}

/// The directories of full-size pages, and their names. Fails if any page's pixels are cut off.
pub fn walk(path: &Path, tiff: &mut Tiff) -> Result<(Vec<usize>, Vec<String>)> {
    let file_len = path.metadata().reading(path)?.len();
    let (mut directories, mut names) = (Vec::new(), Vec::new());
    for directory in 0.. {
        let mut numbers = |tags: [Tag; 2]| {
            tags.into_iter().find_map(|tag| tiff.get_tag_u64_vec(tag).ok()).unwrap_or_default()
        };
        let (offsets, sizes) = (
            numbers([Tag::StripOffsets, Tag::TileOffsets]),
            numbers([Tag::StripByteCounts, Tag::TileByteCounts]),
        );
        if offsets.iter().zip(sizes).any(|(offset, size)| offset.saturating_add(size) > file_len) {
            return Err(Error::damaged(path, format!("it ends within frame {}", directories.len())));
        }
        let is_preview = tiff
            .find_tag_unsigned::<u32>(Tag::NewSubfileType)
            .decoding(path)?
            .is_some_and(|kind| kind & 1 == 1);
        if !is_preview {
            directories.push(directory);
            names.extend(tiff.get_tag_ascii_string(PAGE_NAME));
        }
        if !tiff.more_images() {
            break;
        }
        tiff.next_image().map_err(|cause| {
            Error::damaged(path, format!("frame {} cannot be found ({cause})", directories.len()))
        })?;
    }
    Ok((directories, names))
}

/// The current page's samples, and the number of planes that they lie in.
pub fn samples(tiff: &mut Tiff) -> TiffResult<(DecodingResult, usize)> {
    let (mut page, layout) = (DecodingResult::U8(Vec::new()), tiff.image_buffer_layout()?);
    if tiff.get_chunk_type() == ChunkType::Strip {
        tiff.read_image_to_buffer(&mut page)?;
        return Ok((page, layout.planes));
    }
    // The decoder's own assembly fails on tiles that pass the page's edge, if they are planar or in LZW.
    page.resize_to(&layout, &limits())?;
    let [(width, height), (tile_width, tile_height)] =
        [tiff.dimensions()?, tiff.chunk_dimensions()].map(|(across, down)| (across as usize, down as usize));
    let (row_len, inconsistent) =
        (layout.len / height, TiffError::FormatError(TiffFormatError::InconsistentSizesEncountered));
    if !row_len.is_multiple_of(width) {
        return Err(inconsistent);
    }
    let (tile_row_len, mut tile, mut indices) =
        (row_len / width * tile_width, DecodingResult::U8(Vec::new()), 0..);
    for plane in page.as_buffer(0).as_bytes_mut().chunks_mut(layout.len) {
        for band in plane.chunks_mut(tile_height.saturating_mul(row_len)) {
            for (left, index) in (0..row_len).step_by(tile_row_len).zip(&mut indices) {
                tiff.read_chunk_to_buffer(&mut tile, index, tile_row_len)?;
                let len = tile_row_len.min(row_len - left);
                for (row, part) in
                    band.chunks_mut(row_len).zip(tile.as_buffer(0).as_bytes().chunks(tile_row_len))
                {
                    row[left..][..len].copy_from_slice(&part[..len]);
                }
            }
        }
    }
    Ok((page, layout.planes))
}

pub fn floats(decoded: DecodingResult) -> Vec<f32> {
    macro_rules! convert {
        ($($variant:ident),*) => {
            match decoded {
                DecodingResult::F32(values) => values,
                DecodingResult::F16(values) => values.into_iter().map(f32::from).collect(),
                $(DecodingResult::$variant(values) => values.into_iter().map(|value| value as f32).collect(),)*
            }
        };
    }
    convert!(U8, U16, U32, U64, I8, I16, I32, I64, F64)
}
