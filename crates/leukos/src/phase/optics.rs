//! The instrument's scale.

use std::collections::BTreeMap;
use std::f64::consts::TAU;
use std::fmt;

use serde::{Deserialize, Serialize};

/// The relative difference in pixel size or wavelength that leaves the features comparable.
const TOLERANCE: f64 = 0.02;

/// What turns pixels and radians into lengths.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Optics {
    /// The side of a pixel in the sample.
    pub pixel_size_um: f64,
    /// The light's wavelength in vacuum.
    pub wavelength_nm: f64,
}

impl Optics {
    /// The first paper's instrument.
    pub const PAPER: Self = Self { pixel_size_um: 0.345, wavelength_nm: 530.0 };
    /// The names under which tables and detectors hold the two values.
    pub const COLUMNS: [&str; 2] = ["pixel_size_um", "wavelength_nm"];

    /// Optical height per radian of phase.
    pub fn um_per_radian(self) -> f64 {
        self.wavelength_nm / 1e3 / TAU
    }

    /// Whether cells measured with both can be compared.
    pub fn matches(self, other: Self) -> bool {
        (self.pixel_size_um / other.pixel_size_um - 1.0).abs() <= TOLERANCE
            && (self.wavelength_nm / other.wavelength_nm - 1.0).abs() <= TOLERANCE
    }

    pub(crate) fn pixels_in(self, um: f64) -> f32 {
        (um / self.pixel_size_um) as f32
    }

    /// As a detector's conditions.
    pub fn to_conditions(self) -> BTreeMap<String, f64> {
        Self::COLUMNS.map(String::from).into_iter().zip([self.pixel_size_um, self.wavelength_nm]).collect()
    }

    pub(crate) fn from_conditions(conditions: &BTreeMap<String, f64>) -> Option<Self> {
        let [pixel_size_um, wavelength_nm] = Self::COLUMNS.map(|name| conditions.get(name).copied());
        Some(Self { pixel_size_um: pixel_size_um?, wavelength_nm: wavelength_nm? })
    }
}

impl fmt::Display for Optics {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        write!(
            formatter,
            "{} µm pixels at {} nm",
            (self.pixel_size_um * 1e4).round() / 1e4,
            self.wavelength_nm as f32
        )
    }
}
