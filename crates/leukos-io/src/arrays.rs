//! Writes arrays that may be larger than memory, as `.npy`, `.npz` or HDF5.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use zip::write::SimpleFileOptions;

use crate::{Context, PendingFile, Result, extension};

mod hdf5;

/// The extensions that [`write_arrays`] writes.
pub const ARRAY_EXTENSIONS: &[&str] = &["npy", "npz", "h5", "hdf5"];

/// An array's type. Numbers are little-endian.
#[derive(Clone, Copy, Debug)]
pub enum Element {
    /// `u8`
    Byte,
    /// `u32`
    Count,
    /// `f32`
    Real,
    /// `f64`
    Double,
    /// UTF-8, padded with zeros to this many bytes.
    Text(usize),
}

/// A named array, and its bytes in C order.
pub struct Array<'a> {
    /// Its name in the file.
    pub name: &'static str,
    /// Its type.
    pub element: Element,
    /// Its sides.
    pub shape: Vec<usize>,
    /// Writes its bytes.
    pub content: Content<'a>,
}

type Content<'a> = Box<dyn FnOnce(&mut dyn Write) -> io::Result<()> + 'a>;

impl Element {
    fn size(self) -> usize {
        match self {
            Self::Byte => 1,
            Self::Count | Self::Real => 4,
            Self::Double => 8,
            Self::Text(bytes) => bytes,
        }
    }
}

impl Array<'_> {
    /// Values that are at hand.
    pub fn of(
        name: &'static str,
        element: Element,
        shape: Vec<usize>,
        bytes: impl IntoIterator<Item = u8>,
    ) -> Self {
        let bytes = Vec::from_iter(bytes);
        Self { name, element, shape, content: Box::new(move |output| output.write_all(&bytes)) }
    }

    /// One text for each row.
    pub fn of_texts(name: &'static str, texts: &[&str]) -> Self {
        let width = texts.iter().map(|text| text.len()).fold(1, usize::max);
        Self::of(
            name,
            Element::Text(width),
            vec![texts.len()],
            texts.iter().flat_map(|text| text.bytes().chain(std::iter::repeat(0)).take(width)),
        )
    }

    fn write_npy(self, output: &mut impl Write) -> io::Result<()> {
        let kind = match self.element {
            Element::Byte => "|u",
            Element::Count => "<u",
            Element::Real | Element::Double => "<f",
            Element::Text(_) => "|S",
        };
        let shape: String = self.shape.iter().map(|side| format!("{side},")).collect();
        // With the ten bytes before it, the header fills 192.
        let header = format!(
            "{:181}\n",
            format!(
                "{{'descr': '{kind}{}', 'fortran_order': False, 'shape': ({shape})}}",
                self.element.size()
            )
        );
        output.write_all(
            &[b"\x93NUMPY\x01\0", &(header.len() as u16).to_le_bytes()[..], header.as_bytes()].concat(),
        )?;
        (self.content)(output)
    }
}

/// Writes in the format of the extension. An `.npy` file takes the first array only.
pub fn write_arrays(path: &Path, arrays: Vec<Array>) -> Result<PendingFile> {
    let pending = PendingFile::create(path)?;
    let mut output = BufWriter::new(pending.file());
    match &*extension(path) {
        "npy" => arrays.into_iter().take(1).try_for_each(|array| array.write_npy(&mut output)),
        "npz" => write_npz(&mut output, arrays),
        _ => hdf5::write(&mut output, arrays),
    }
    .and_then(|()| output.flush())
    .writing(path)?;
    drop(output);
    Ok(pending)
}

fn write_npz(output: impl Write + Seek, arrays: Vec<Array>) -> io::Result<()> {
    let mut archive = zip::ZipWriter::new(output);
    let options =
        SimpleFileOptions::default().compression_method(zip::CompressionMethod::Stored).large_file(true);
    for array in arrays {
        archive.start_file(format!("{}.npy", array.name), options)?;
        array.write_npy(&mut archive)?;
    }
    Ok(archive.finish().map(drop)?)
}
