//! Stained cells: outlining, naming, embedding, training and evaluating.

use std::ffi::OsString;
use std::path::PathBuf;
use std::sync::{Mutex, PoisonError};

use image::{GrayImage, RgbImage};
use leukos::io::{PHOTO_EXTENSIONS, find_files};
use leukos::smear::{self, Dataset, Framing, Photos};
use leukos_cli::options;
use pyo3::exceptions::{PyOSError, PyValueError};
use pyo3::prelude::*;

use crate::arrays::{Array, Columns, Failures, Values, columns, failures, json};
use crate::work::{Watch, work};

/// An array of rows, columns and three colours.
pub struct Picture(RgbImage);

impl FromPyObject<'_, '_> for Picture {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let array: Array<u8, 3> = object.extract()?;
        let [height, width, colours] = array.shape;
        let picture = RgbImage::from_raw(width as u32, height as u32, array.as_ref().into())
            .filter(|picture| colours == 3 && !picture.is_empty());
        picture.map(Self).ok_or_else(|| PyValueError::new_err("expected rows, columns and three colours"))
    }
}

#[derive(FromPyObject)]
pub enum Pictures {
    Paths(Vec<PathBuf>),
    Arrays(Vec<Picture>),
}

impl Pictures {
    fn with<T>(self, job: impl FnOnce(Photos) -> leukos::Result<T>) -> leukos::Result<T> {
        match self {
            Self::Paths(inputs) => job(Photos::Files(&find_files(&inputs, PHOTO_EXTENSIONS)?)),
            Self::Arrays(arrays) => {
                job(Photos::Decoded(&Vec::from_iter(arrays.into_iter().map(|picture| picture.0))))
            }
        }
    }
}

/// Each one's height, width and levels.
type Masks = Vec<(u32, u32, Values<u8>)>;

fn masks(images: Vec<GrayImage>) -> Masks {
    images.into_iter().map(|mask| (mask.height(), mask.width(), Values(mask.into_raw()))).collect()
}

/// Calls take turns before they reach the pool, where waiting could deadlock.
#[pyclass(frozen, module = "leukos._leukos")]
pub struct Classifier(Mutex<smear::Classifier>);

impl Classifier {
    fn work<T: Send>(
        &self,
        py: Python,
        job: impl FnOnce(&mut smear::Classifier, &Watch) -> leukos::Result<T> + Send,
    ) -> PyResult<T> {
        let mut turn =
            pyo3::sync::MutexExt::lock_py_attached(&self.0, py).unwrap_or_else(PoisonError::into_inner);
        let classifier = &mut *turn;
        work(py, |watch| job(classifier, watch))
    }
}

#[pymethods]
impl Classifier {
    #[new]
    fn new(py: Python, model: Option<PathBuf>) -> PyResult<Self> {
        work(py, |_| Ok(Self(smear::Classifier::open(model.as_deref())?.into())))
    }

    fn classify(
        &self,
        py: Python,
        pictures: Pictures,
        sample_by: Option<&str>,
    ) -> PyResult<(Columns, Failures)> {
        self.work(py, |classifier, watch| {
            let sample_by = sample_by.map(str::parse).transpose()?;
            let (table, skipped) =
                pictures.with(|photos| classifier.classify_to_table(photos, sample_by.as_ref(), watch))?;
            Ok((columns(table), failures(skipped)))
        })
    }

    /// The rows, their width, and the files that were left out.
    fn embed(&self, py: Python, pictures: Pictures) -> PyResult<(Values<f32>, usize, Failures)> {
        self.work(py, |classifier, watch| {
            let (rows, skipped) = pictures.with(|photos| classifier.embed(photos, watch))?;
            Ok((Values(rows), classifier.embedding_len(), failures(skipped)))
        })
    }

    fn segment(&self, py: Python, pictures: Pictures, crops: bool) -> PyResult<Masks> {
        let framing = if crops { Framing::Crop } else { Framing::Field };
        self.work(py, |classifier, watch| {
            pictures.with(|photos| smear::masks(photos, Some((classifier, framing)), watch)).map(masks)
        })
    }

    fn evaluate(&self, py: Python, datasets: Vec<PathBuf>) -> PyResult<String> {
        json(&self.work(py, |classifier, watch| {
            Dataset::open_all(&datasets, None)?
                .iter()
                .map(|dataset| smear::evaluate(classifier, dataset, watch))
                .collect::<leukos::Result<Vec<_>>>()
        })?)
    }
}

#[pyfunction]
pub fn threshold(py: Python, pictures: Pictures) -> PyResult<Masks> {
    work(py, |watch| pictures.with(|photos| smear::masks(photos, None, watch)).map(masks))
}

#[pyfunction]
pub fn train(
    py: Python,
    datasets: Vec<PathBuf>,
    output: PathBuf,
    words: Vec<OsString>,
) -> PyResult<Failures> {
    work(py, |watch| smear::train(&datasets, &output, &options::training(&words)?, watch).map(failures))
}

#[pyfunction]
pub fn write_picture(py: Python, picture: Picture, path: PathBuf) -> PyResult<()> {
    py.detach(|| picture.0.save(path)).map_err(|cause| PyOSError::new_err(cause.to_string()))
}
