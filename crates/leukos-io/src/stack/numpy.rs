//! `.npy` and `.npz`.

use std::fs::File;
use std::io::{self, BufReader, BufWriter, Read, Seek, Write};
use std::path::Path;

use npyz::{NpyHeader, Order};
use zip::ZipArchive;

use super::array::{Axes, RawPages};
use super::{Calibration, Content, choose_dataset};
use crate::encoding::Encoding;
use crate::{Context, Error, Result};

/// Bytes of a Fortran-order stack that are reordered at once.
const REORDERED_BYTES: usize = 64 << 20;

pub fn open_npy(path: &Path) -> Result<Content> {
    open(path, File::open(path).reading(path)?, Calibration::default())
}

/// Single numbers stored beside the frames, such as `pixel_size_um`, are the calibration.
pub fn open_npz(path: &Path, wanted: Option<&str>) -> Result<Content> {
    let mut archive = ZipArchive::new(BufReader::new(File::open(path).reading(path)?)).decoding(path)?;
    let (mut names, mut entries, mut calibration) = (Vec::new(), Vec::new(), Calibration::default());
    for index in 0..archive.len() {
        let mut entry = archive.by_index(index).decoding(path)?;
        let Some(name) = entry.name().decoding(path)?.strip_suffix(".npy").map(String::from) else {
            continue;
        };
        let header = NpyHeader::from_reader(&mut entry).decoding(path)?;
        let Some(encoding) = Encoding::of_numpy(&header.dtype()) else { continue };
        if Axes::of(header.shape()).is_some() {
            names.push(name);
            entries.push(index);
        } else if header.shape().iter().all(|&side| side == 1) {
            let mut bytes = vec![0; encoding.bytes];
            entry.read_exact(&mut bytes).decoding(path)?;
            calibration = calibration.with_entry(&name, encoding.decode(&bytes, |value| value)[0]);
        }
    }
    // A compressed entry can only be read from its start, so it is unpacked once.
    let mut entry = archive.by_index(entries[choose_dataset(path, &names, wanted)?]).decoding(path)?;
    let mut unpacked = tempfile::tempfile().writing(&std::env::temp_dir())?;
    match io::copy(&mut entry, &mut unpacked).and_then(|_| unpacked.rewind()) {
        Err(error) if error.kind() == io::ErrorKind::StorageFull => Err(error).writing(&std::env::temp_dir()),
        copied => copied.decoding(path).and_then(|()| open(path, unpacked, calibration)),
    }
}

fn open(path: &Path, mut file: File, calibration: Calibration) -> Result<Content> {
    let header = NpyHeader::from_reader(&mut file).decoding(path)?;
    let (Some(encoding), Some(axes)) = (Encoding::of_numpy(&header.dtype()), Axes::of(header.shape())) else {
        return Err(Error::unsuitable_array(
            path,
            &header,
            "save real numbers as (rows, columns) or (frames, rows, columns)",
        ));
    };
    let start = file.stream_position().reading(path)?;
    let mut pages = RawPages::new(path, file, start, axes, encoding)?;
    if header.order() == Order::Fortran {
        pages =
            RawPages::new(path, reordered(&pages, header.shape(), axes, encoding.bytes)?, 0, axes, encoding)?;
    }
    Ok(axes.content(pages, encoding.number, calibration))
}

/// Copies a Fortran-order array, in which frames are interleaved, to a temporary file in C order.
fn reordered(stored: &RawPages, shape: &[u64], axes: Axes, size: usize) -> Result<File> {
    let folder = std::env::temp_dir();
    let mut output = BufWriter::new(tempfile::tempfile().writing(&folder)?);
    let (pages, page_len) = (axes.pages.unwrap_or(1), axes.page_len());
    // Where each value of a page lies among the page's values in Fortran order.
    let (mut places, mut stride) = (vec![0], 1);
    for &side in &shape[usize::from(axes.pages.is_some())..] {
        places = places
            .iter()
            .flat_map(|place| (0..side as usize).map(move |index| place + index * stride))
            .collect();
        stride *= side as usize;
    }
    let at_once = (REORDERED_BYTES / (page_len * size)).max(1);
    for first in (0..pages).step_by(at_once) {
        let run = at_once.min(pages - first) * size;
        let mut bytes = vec![0; page_len * run];
        if pages <= at_once {
            stored.read_bytes(0, &mut bytes)?;
        } else {
            bytes
                .chunks_mut(run)
                .enumerate()
                .try_for_each(|(place, bytes)| stored.read_bytes(place * pages + first, bytes))?;
        }
        for page in (0..run).step_by(size) {
            places
                .iter()
                .try_for_each(|place| output.write_all(&bytes[place * run + page..][..size]))
                .writing(&folder)?;
        }
    }
    output.into_inner().writing(&folder)
}
