//! Detectors on arrays.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use leukos::phase::Optics;
use leukos::screening::{self, COLUMNS, ReferenceRows};
use leukos::som::{self, Moments, Settings, Sums};
use leukos::{Error, Progress, Table};
use leukos_cli::options;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use serde::Serialize;
use serde::de::DeserializeOwned;

use crate::arrays::{Array, Columns, Values, columns, json};
use crate::work::{exception, work};

/// What messages call the rows.
const ROWS: &str = "X";
/// Values between two looks for Ctrl-C.
const VALUES_AT_ONCE: usize = 1 << 23;

/// Rows, and what a table of cells says beside them.
#[derive(FromPyObject)]
struct Cells {
    rows: Array<f32, 2>,
    defocus: Array<f32, 1>,
    optics: Vec<[f64; 2]>,
}

impl Cells {
    fn optics(&self) -> impl Iterator<Item = Optics> {
        self.optics.iter().map(|&[pixel_size_um, wavelength_nm]| Optics { pixel_size_um, wavelength_nm })
    }

    fn reference(&self, columns: Vec<String>, labels: Option<Vec<String>>) -> leukos::Result<ReferenceRows> {
        let (mut reference, mut labels) = (ReferenceRows::new(columns), labels.into_iter().flatten());
        self.optics().try_for_each(|optics| reference.measured_with(optics, ROWS.as_ref()))?;
        for (index, row) in self.rows.as_ref().chunks(self.rows.shape[1]).enumerate() {
            reference.add(row, labels.next(), self.defocus.as_ref().get(index).copied().unwrap_or(f32::NAN));
        }
        Ok(reference)
    }
}

fn of_map(error: som::Error) -> Error {
    Error::of_map(error, ROWS.as_ref())
}

fn pack(value: &impl Serialize) -> PyResult<Vec<u8>> {
    postcard::to_allocvec(value).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

fn unpack<T: DeserializeOwned>(bytes: &[u8]) -> PyResult<T> {
    postcard::from_bytes(bytes).map_err(|cause| PyValueError::new_err(cause.to_string()))
}

fn merge<T: Serialize + DeserializeOwned>(
    first: &[u8],
    second: &[u8],
    add: fn(&mut T, &T) -> Result<(), som::Error>,
) -> PyResult<Vec<u8>> {
    let mut whole = unpack(first)?;
    add(&mut whole, &unpack(second)?).map_err(|error| exception(of_map(error)))?;
    pack(&whole)
}

#[pyfunction]
pub fn moments(py: Python, rows: Array<f32, 2>) -> PyResult<Vec<u8>> {
    pack(&work(py, |_| Ok(Moments::of(rows.as_ref(), rows.shape[1].max(1))))?)
}

#[pyfunction]
pub fn merge_moments(first: &[u8], second: &[u8]) -> PyResult<Vec<u8>> {
    merge(first, second, Moments::merge)
}

#[pyfunction]
pub fn merge_sums(first: &[u8], second: &[u8]) -> PyResult<Vec<u8>> {
    merge(first, second, Sums::merge)
}

#[pyfunction]
pub fn pick_measurements(mut names: Vec<String>, words: Vec<OsString>) -> PyResult<Vec<String>> {
    names.retain(|name| screening::is_measurement(name));
    Ok(screening::for_preset(names, options::map(&words).map_err(exception)?.preset))
}

/// Never changes: each step returns a new one.
#[pyclass(frozen, module = "leukos._leukos")]
pub struct Detector(som::Detector);

impl Detector {
    fn check(&self, cells: &Cells) -> leukos::Result<()> {
        let (found, needed) = (cells.rows.shape[1], self.0.columns().len());
        if found != needed {
            return Err(of_map(som::Error::Rows(format!("it has {found} columns, and the map {needed}"))));
        }
        cells.optics().try_for_each(|optics| screening::check_optics(&self.0, optics, ROWS.as_ref()))
    }

    fn each_row<T: Copy + Default + Send>(
        &self,
        py: Python,
        cells: Cells,
        take: impl Fn(som::Verdict) -> T + Sync,
    ) -> PyResult<Values<T>> {
        let ([count, width], take) = (cells.rows.shape, &take);
        work(py, |watch| {
            self.check(&cells)?;
            let (mut results, at_once) = (vec![T::default(); count], VALUES_AT_ONCE / width);
            for (results, rows) in
                results.chunks_mut(at_once).zip(cells.rows.as_ref().chunks(at_once * width))
            {
                watch.check()?;
                self.0.score_into(rows, results, take);
            }
            Ok(Values(results))
        })
    }
}

#[pymethods]
impl Detector {
    #[new]
    fn new(bytes: &[u8]) -> PyResult<Self> {
        screening::decode_detector(Path::new("the detector"), bytes).map(Self).map_err(exception)
    }

    fn __getnewargs__(&self) -> PyResult<(Vec<u8>,)> {
        Ok((self.0.to_bytes().map_err(|error| exception(of_map(error)))?,))
    }

    #[staticmethod]
    fn open(path: PathBuf) -> PyResult<Self> {
        screening::open_detector(&path).map(Self).map_err(exception)
    }

    fn save(&self, path: PathBuf) -> PyResult<()> {
        leukos::io::write_file(&path, &self.__getnewargs__()?.0).map_err(exception)
    }

    #[staticmethod]
    fn fit(
        py: Python,
        columns: Vec<String>,
        cells: Cells,
        labels: Option<Vec<String>>,
        words: Vec<OsString>,
    ) -> PyResult<Self> {
        work(py, |watch| {
            let settings = Settings { interrupt: watch.interrupt.clone(), ..options::map(&words)? };
            cells.reference(columns, labels)?.fit(&settings, None, ROWS.as_ref(), watch).map(Self)
        })
    }

    fn continued(&self, py: Python, cells: Cells, labels: Option<Vec<String>>) -> PyResult<Self> {
        work(py, |watch| {
            self.check(&cells)?;
            cells
                .reference(self.0.columns().into(), labels)?
                .fit(&Settings::default(), Some(self.0.clone()), ROWS.as_ref(), watch)
                .map(Self)
        })
    }

    #[staticmethod]
    fn untrained(py: Python, columns: Vec<String>, moments: &[u8], words: Vec<OsString>) -> PyResult<Self> {
        let moments = unpack(moments)?;
        work(py, |_| {
            let settings = ReferenceRows::new(columns.clone()).suited(&options::map(&words)?);
            som::Detector::untrained(&columns, &moments, &settings).map(Self).map_err(of_map)
        })
    }

    fn sums(&self, py: Python, cells: Cells) -> PyResult<Vec<u8>> {
        pack(&work(py, |_| self.check(&cells).map(|()| self.0.sums(cells.rows.as_ref())))?)
    }

    fn updated(&self, py: Python, sums: &[u8], epoch: usize) -> PyResult<Self> {
        let (mut next, sums) = (self.0.clone(), unpack(sums)?);
        work(py, |_| {
            next.update(&sums, epoch);
            Ok(Self(next))
        })
    }

    fn calibrated(&self, py: Python, cells: Cells) -> PyResult<Self> {
        work(py, |_| {
            let mut next = self.0.clone();
            next.conditions.extend(cells.optics().take(1).flat_map(Optics::to_conditions));
            let mut next = Self(next);
            next.check(&cells)?;
            next.0.calibrate(cells.rows.as_ref(), None).map_err(of_map).map(|()| next)
        })
    }

    fn errors(&self, py: Python, cells: Cells) -> PyResult<Values<f32>> {
        self.each_row(py, cells, |verdict| verdict.hit.map_or(f32::NAN, |hit| hit.error))
    }

    fn nodes(&self, py: Python, cells: Cells) -> PyResult<Values<i32>> {
        self.each_row(py, cells, |verdict| verdict.hit.map_or(-1, |hit| hit.node as i32))
    }

    /// Infinite for a row that cannot be scored.
    fn scores(&self, py: Python, cells: Cells) -> PyResult<Values<f32>> {
        let defocus = screening::counted_defocus(&self.0, cells.defocus.as_ref()).to_vec();
        let Values(mut scores) =
            self.each_row(py, cells, |verdict| verdict.hit.map_or(f32::INFINITY, |_| verdict.score))?;
        scores
            .iter_mut()
            .zip(defocus)
            .for_each(|(score, defocus)| *score = screening::with_defocus(*score, defocus));
        Ok(Values(scores))
    }

    fn screen(&self, py: Python, cells: Cells) -> PyResult<Columns> {
        work(py, |watch| {
            self.check(&cells)?;
            let mut table = Table::new(&COLUMNS);
            for judgement in screening::screen(&self.0, cells.rows.as_ref(), cells.defocus.as_ref()) {
                watch.check()?;
                table.push(judgement.values());
            }
            Ok(columns(table))
        })
    }

    fn topographic_error(&self, py: Python, cells: Cells) -> PyResult<f32> {
        work(py, |_| {
            self.check(&cells).map(|()| self.0.map().topographic_error(&self.0.scale(cells.rows.as_ref())))
        })
    }

    fn columns(&self) -> Vec<String> {
        self.0.columns().into()
    }

    fn shape(&self) -> [usize; 2] {
        self.0.map().lattice().shape().into()
    }

    fn epochs(&self) -> usize {
        self.0.epochs()
    }

    fn threshold(&self) -> f32 {
        self.0.threshold()
    }

    fn settings(&self) -> PyResult<String> {
        json(&self.0.fitting().settings)
    }

    fn prototypes(&self) -> Values<f32> {
        Values(self.0.prototypes())
    }

    fn distance_map(&self) -> Values<f32> {
        Values(self.0.map().distance_map())
    }

    fn hits(&self) -> Values<u32> {
        Values(self.0.node_hits())
    }

    fn labels(&self, py: Python) -> PyResult<Option<Vec<String>>> {
        work(py, |_| {
            Ok(self.0.node_labels().map(|labels| labels.into_iter().map(|(label, _)| label.into()).collect()))
        })
    }

    fn clusters(&self, py: Python, count: std::num::NonZeroUsize) -> PyResult<Vec<usize>> {
        work(py, |_| Ok(self.0.node_clusters(count.get())))
    }
}
