//! What a file records about its pixels.

use std::ops::Range;
use std::str::FromStr;

/// Pixel sizes of light microscopes, in µm. Anything else is a print resolution or a placeholder.
const PIXEL_SIZES_UM: Range<f64> = 0.01..10.0;
const WAVELENGTHS_UM: Range<f64> = 0.2..2.0;

/// The unit of stored values.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize, serde::Deserialize)]
pub enum Unit {
    /// Phase.
    Radians,
    /// Optical path difference in wavelengths.
    Waves,
    /// Optical path difference.
    Nanometres,
    /// Optical path difference.
    Micrometres,
}

impl FromStr for Unit {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match &*text.trim().to_lowercase() {
            "rad" | "radian" | "radians" => Ok(Self::Radians),
            "wave" | "waves" => Ok(Self::Waves),
            other => match micrometres_in(other) {
                Some(1e-3) => Ok(Self::Nanometres),
                Some(1.0) => Ok(Self::Micrometres),
                _ => Err("the units are rad, waves, nm and um"),
            },
        }
    }
}

/// Each field is `None` where the file is silent.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Calibration {
    /// The side of a pixel in the sample.
    pub pixel_size_um: Option<f64>,
    /// The light's wavelength in vacuum.
    pub wavelength_nm: Option<f64>,
    /// The unit of the values, after `scale`.
    pub unit: Option<Unit>,
    /// What one step of the stored values is worth.
    pub scale: Option<f64>,
}

impl Calibration {
    pub(super) fn with_pixel_size(self, um: Option<f64>) -> Self {
        Self {
            pixel_size_um: self.pixel_size_um.or(um.filter(|um| PIXEL_SIZES_UM.contains(um)).map(tidy)),
            ..self
        }
    }

    pub(super) fn with_wavelength(self, um: Option<f64>) -> Self {
        let nm = um.filter(|um| WAVELENGTHS_UM.contains(um)).map(|um| tidy(um * 1e3));
        Self { wavelength_nm: self.wavelength_nm.or(nm), ..self }
    }

    /// Takes in a named number, such as an HDF5 attribute, unless the field is already known. Lengths
    /// may be in m, µm or nm: only one of those gives a possible value.
    pub(super) fn with_entry(self, name: &str, value: f64) -> Self {
        let possible = |range: Range<f64>| {
            [1.0, 1e6, 1e-3].map(|unit| value * unit).into_iter().find(|um| range.contains(um))
        };
        match &*name.to_lowercase().replace([' ', '_', '-'], "") {
            "pixelsize" | "pixelsizem" | "pixelsizenm" if !(1e-4..20.0).contains(&value) => {
                self.with_pixel_size(possible(PIXEL_SIZES_UM))
            }
            "pixelsize" | "pixelsizeum" | "qpi:pixelsizeproc" => self.with_pixel_size(Some(value)),
            "wavelength" | "wavelengthnm" | "wavelengthum" | "wavelengthm" | "qpi:wavelength" => {
                self.with_wavelength(possible(WAVELENGTHS_UM))
            }
            "scalefactor" | "phasescale" if value.is_normal() => {
                Self { scale: self.scale.or(Some(value)), ..self }
            }
            _ => self,
        }
    }
}

/// Drops the noise that a change of unit or a 32-bit float leaves in the last digits.
fn tidy(value: f64) -> f64 {
    format!("{value:.6e}").parse().unwrap_or(value)
}

pub(super) fn micrometres_in(unit: &str) -> Option<f64> {
    match unit {
        "nm" | "nanometer" | "nanometers" | "nanometre" | "nanometres" => Some(1e-3),
        "um" | "µm" | "μm" | "\\u00B5m" | "micron" | "microns" | "micrometer" | "micrometre" => Some(1.0),
        "mm" => Some(1e3),
        "cm" => Some(1e4),
        "inch" => Some(25_400.0),
        "m" => Some(1e6),
        _ => None,
    }
}
