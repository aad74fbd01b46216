//! Channels and calibration in the TIFF dialects: OME, ImageJ, Phasics and plain tags.

use std::collections::{HashMap, HashSet};

use tiff::TiffResult;
use tiff::decoder::ifd::Value;
use tiff::tags::Tag;

use super::calibration::micrometres_in;
use super::{Calibration, Unit};
use crate::tiff_file::Tiff;

const PHASICS_SETTINGS: Tag = Tag::Unknown(61238);
const PHASICS_LARGEST: Tag = Tag::Unknown(61242);
const PHASICS_SMALLEST: Tag = Tag::Unknown(61243);
const MOST_CHANNELS: usize = 1 << 24;

pub struct Metadata {
    pub calibration: Calibration,
    pub channels: Vec<String>,
    pub channel_stride: usize,
    /// How many planes the file says it has.
    pub planes: Option<usize>,
    /// Planes may follow the first without directories of their own.
    pub may_be_contiguous: bool,
}

impl Metadata {
    /// Reads from the first page, and leaves the decoder there.
    pub fn read(tiff: &mut Tiff) -> TiffResult<Self> {
        let mut metadata = Self {
            calibration: Calibration::default(),
            channels: vec![String::new()],
            channel_stride: 1,
            planes: None,
            may_be_contiguous: false,
        };
        let description = text(tiff, Tag::ImageDescription)?;
        let pixels_per_unit = match tiff.find_tag(Tag::XResolution)? {
            Some(Value::Rational(pixels, units)) => f64::from(pixels) / f64::from(units),
            _ => f64::NAN,
        };
        let settings = text(tiff, PHASICS_SETTINGS)?;
        if description.starts_with("ImageJ=") {
            metadata.take_imagej(&description, pixels_per_unit);
        } else if let Ok(xml) = roxmltree::Document::parse(&description) {
            metadata.take_ome(&xml);
        } else if settings.starts_with("<PhasicsData") {
            metadata.take_phasics(&settings, tiff)?;
        }
        let unit = match tiff.find_tag_unsigned::<u16>(Tag::ResolutionUnit)? {
            Some(2) => micrometres_in("inch"),
            Some(3) => micrometres_in("cm"),
            _ => None,
        };
        metadata.calibration = metadata.calibration.with_pixel_size(unit.map(|um| um / pixels_per_unit));
        Ok(metadata)
    }

    /// Pages whose names differ in more than a number are channels.
    pub fn take_page_names(&mut self, names: Vec<String>) {
        let words: Vec<String> =
            names.iter().map(|name| name.replace(|c: char| c.is_ascii_digit(), "")).collect();
        let period = (1..words.len()).find(|&index| words[index] == words[0]).unwrap_or(words.len());
        if self.channels.len() == 1 && words.iter().collect::<HashSet<_>>().len() > 1 {
            self.channels = names[..period].to_vec();
        }
    }

    fn take_imagej(&mut self, description: &str, pixels_per_unit: f64) {
        let entries: HashMap<&str, &str> =
            description.split_whitespace().filter_map(|line| line.split_once('=')).collect();
        let count = |key| entries.get(key).and_then(|count| count.parse::<usize>().ok());
        self.planes = count("images");
        self.may_be_contiguous = true;
        self.channels = vec![String::new(); count("channels").unwrap_or(1).clamp(1, MOST_CHANNELS)];
        let unit = entries.get("unit").and_then(|unit| micrometres_in(unit));
        self.calibration = self.calibration.with_pixel_size(unit.map(|um| um / pixels_per_unit));
        self.calibration.unit = entries.get("vunit").and_then(|unit| unit.parse().ok());
        // Calibration function 0 is the straight line `c0 + c1·value`; the background absorbs `c0`.
        if entries.get("cf") == Some(&"0") && self.calibration.unit.is_some() {
            self.calibration.scale = entries.get("c1").and_then(|slope| slope.parse().ok());
        }
    }

    fn take_ome(&mut self, xml: &roxmltree::Document) {
        let Some(pixels) = xml.descendants().find(|node| node.tag_name().name() == "Pixels") else { return };
        let length = |node: roxmltree::Node, name: &str, default_unit| {
            let unit = micrometres_in(node.attribute(&*format!("{name}Unit")).unwrap_or(default_unit))?;
            Some(node.attribute(name)?.parse::<f64>().ok()? * unit)
        };
        let size = |axis: char| {
            pixels
                .attribute(&*format!("Size{axis}"))
                .and_then(|size| size.parse().ok())
                .unwrap_or(1_usize)
                .clamp(1, MOST_CHANNELS)
        };
        let channels: Vec<_> = pixels.children().filter(|node| node.tag_name().name() == "Channel").collect();
        let name = |index| {
            channels.get(index).and_then(|node: &roxmltree::Node| node.attribute("Name")).unwrap_or("").into()
        };
        self.channels = (0..size('C')).map(name).collect();
        let order = pixels.attribute("DimensionOrder").unwrap_or("XYCZT");
        self.channel_stride = order
            .chars()
            .skip(2)
            .take_while(|&axis| axis != 'C')
            .map(size)
            .fold(1, usize::saturating_mul)
            .min(MOST_CHANNELS);
        if self.channels.len() == 1 {
            self.channel_stride = 1;
        }
        self.calibration = self.calibration.with_pixel_size(length(pixels, "PhysicalSizeX", "µm"));
        if let Some(&channel) = super::obvious_choice(&self.channels).and_then(|index| channels.get(index)) {
            let wavelength =
                length(channel, "ExcitationWavelength", "nm").or(length(channel, "EmissionWavelength", "nm"));
            self.calibration = self.calibration.with_wavelength(wavelength);
        }
    }

    /// The pages are intensity, then the path difference in waves and in nanometres, each spread
    /// over 16 bits. Only the last is right whatever wavelength the operator entered.
    fn take_phasics(&mut self, settings: &str, tiff: &mut Tiff) -> TiffResult<()> {
        let setting = |name: &str| -> Option<f64> {
            let (_, after) = settings.split_once(&format!("<Name>{name}"))?;
            after.split_once("<Val>")?.1.split_once('<')?.0.parse().ok()
        };
        let pixel_size = setting("TaillePixPhase")
            .zip(setting("Grandissement"))
            .map(|(um, magnification)| um / magnification);
        self.calibration = self
            .calibration
            .with_pixel_size(pixel_size)
            .with_wavelength(setting("Lambda(nm)").map(|nm| nm / 1e3));
        self.channels = ["intensity", "waves", "phase"].map(String::from).into();
        tiff.seek_to_image(2)?;
        self.calibration.scale = Some(
            (tiff.get_tag_f64(PHASICS_LARGEST)? - tiff.get_tag_f64(PHASICS_SMALLEST)?) / f64::from(u16::MAX),
        );
        self.calibration.unit = Some(Unit::Nanometres);
        tiff.seek_to_image(0)
    }
}

/// Empty where the tag is absent. Writers put any encoding into these tags.
fn text(tiff: &mut Tiff, tag: Tag) -> TiffResult<String> {
    let mut buffer = tiff::tags::ValueBuffer::empty(tiff::tags::Type::BYTE);
    tiff.image_ifd().find_tag_buf(tag, &mut buffer)?;
    Ok(String::from_utf8_lossy(buffer.as_bytes()).trim_end_matches('\0').into())
}
