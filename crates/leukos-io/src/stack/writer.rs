//! Writes float32 frames as OME-TIFF or NumPy, and labels as TIFF.

use std::io::{self, BufWriter, Seek, Write};
use std::path::Path;

use tiff::encoder::{Compression, DeflateLevel, TiffEncoder, TiffKind, colortype};
use tiff::tags::Tag;

use super::Frame;
use crate::{Array, Context, Element, Error, PendingFile, Result, extension, write_arrays};

/// Past this size, with room for directories, a TIFF needs 64-bit offsets.
const CLASSIC_TIFF_BYTES: usize = 4_000_000_000;

/// Writes phase frames of `[frames, height, width]` in the format of the extension: `.tif` and
/// `.npz` with their calibration, `.npy` without.
pub fn write_stack(
    path: &Path,
    shape: [usize; 3],
    pixel_size_um: f64,
    wavelength_nm: f64,
    frames: impl Iterator<Item = Frame>,
) -> Result<()> {
    match &*extension(path) {
        "npy" | "npz" => {
            let content = Box::new(|output: &mut dyn Write| {
                let bytes =
                    |frame: Frame| Vec::from_iter(frame.values.into_iter().flat_map(f32::to_le_bytes));
                frames.map(bytes).try_for_each(|bytes| output.write_all(&bytes))
            });
            let number = |name, value: f64| Array::of(name, Element::Double, Vec::new(), value.to_le_bytes());
            let phase = Array { name: "phase", element: Element::Real, shape: shape.into(), content };
            write_arrays(
                path,
                vec![phase, number("pixel_size_um", pixel_size_um), number("wavelength_nm", wavelength_nm)],
            )?
            .commit()
        }
        "tif" | "tiff" => {
            let (pending, xml) = (PendingFile::create(path)?, ome_xml(shape, pixel_size_um, wavelength_nm));
            let mut output = BufWriter::new(pending.file());
            let written = match shape.iter().product::<usize>() * size_of::<f32>() < CLASSIC_TIFF_BYTES {
                true => TiffEncoder::new(&mut output).and_then(|tiff| write_tiff(tiff, &xml, frames)),
                false => TiffEncoder::new_big(&mut output).and_then(|tiff| write_tiff(tiff, &xml, frames)),
            };
            written.map_err(system_error).and_then(|()| output.flush()).writing(path)?;
            drop(output);
            pending.commit()
        }
        _ => Err(Error::unsuitable(
            path,
            "does not end in a format that can be written",
            "end it in .tif, .npz or .npy",
        )),
    }
}

/// One frame as the bytes of a calibrated OME-TIFF.
pub fn phase_tiff(frame: Frame, pixel_size_um: f64, wavelength_nm: f64) -> io::Result<Vec<u8>> {
    let (xml, mut bytes) =
        (ome_xml([1, frame.height, frame.width], pixel_size_um, wavelength_nm), io::Cursor::new(Vec::new()));
    TiffEncoder::new(&mut bytes)
        .and_then(|tiff| write_tiff(tiff, &xml, [frame].into_iter()))
        .map_err(io::Error::other)?;
    Ok(bytes.into_inner())
}

/// Writes pages of 32-bit labels, each with its width and height, as a compressed TIFF.
pub fn write_labels(path: &Path, pages: impl Iterator<Item = ([u32; 2], Vec<u32>)>) -> Result<()> {
    let write = |output: &mut BufWriter<std::fs::File>| {
        let mut tiff = TiffEncoder::new(output)?.with_compression(Compression::Deflate(DeflateLevel::Fast));
        pages.into_iter().try_for_each(|([width, height], labels)| {
            tiff.write_image::<colortype::Gray32>(width, height, &labels)
        })
    };
    let mut output = BufWriter::new(std::fs::File::create(path).writing(path)?);
    write(&mut output).map_err(system_error).and_then(|()| output.flush()).writing(path)
}

/// Keeps the kind of the system's own errors, such as a full disk.
fn system_error(error: tiff::TiffError) -> io::Error {
    if let tiff::TiffError::IoError(cause) = error { cause } else { io::Error::other(error) }
}

fn write_tiff<W: Write + Seek, K: TiffKind>(
    mut tiff: TiffEncoder<W, K>,
    xml: &str,
    frames: impl Iterator<Item = Frame>,
) -> tiff::TiffResult<()> {
    for (index, frame) in frames.enumerate() {
        let mut page = tiff.new_image::<colortype::Gray32Float>(frame.width as u32, frame.height as u32)?;
        if index == 0 {
            page.encoder().write_tag(Tag::ImageDescription, xml)?;
        }
        page.write_data(&frame.values)?;
    }
    Ok(())
}

/// Lengths are in OME's default units, µm and nm, which keeps the text ASCII as TIFF requires.
fn ome_xml([frames, height, width]: [usize; 3], pixel_size_um: f64, wavelength_nm: f64) -> String {
    format!(
        r#"<?xml version="1.0" encoding="UTF-8"?>
<OME xmlns="http://www.openmicroscopy.org/Schemas/OME/2016-06" Creator="Leukos">
<Image ID="Image:0">
<Pixels ID="Pixels:0" Type="float" DimensionOrder="XYCZT" SizeX="{width}" SizeY="{height}" SizeC="1" SizeZ="1"
 SizeT="{frames}" PhysicalSizeX="{pixel_size_um}" PhysicalSizeY="{pixel_size_um}">
<Channel ID="Channel:0:0" Name="phase" SamplesPerPixel="1" ExcitationWavelength="{wavelength_nm}"/>
<TiffData IFD="0" PlaneCount="{frames}"/>
</Pixels>
</Image>
</OME>"#
    )
}
