//! Arrays from Python, borrowed where they lie, and columns for it.

use bytemuck::Pod;
use leukos::{Skipped, Table};
use pyo3::buffer::{Element, PyBuffer};
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

/// A C-contiguous array of `RANK` axes.
pub struct Array<T, const RANK: usize> {
    buffer: PyBuffer<T>,
    pub shape: [usize; RANK],
}

impl<T: Element, const RANK: usize> FromPyObject<'_, '_> for Array<T, RANK> {
    type Error = PyErr;

    fn extract(object: Borrowed<'_, '_, PyAny>) -> PyResult<Self> {
        let buffer = PyBuffer::get(&object)?;
        let shape = buffer.shape().try_into().ok().filter(|_| buffer.is_c_contiguous());
        let shape = shape
            .ok_or_else(|| PyValueError::new_err(format!("expected a C-contiguous array of {RANK} axes")))?;
        Ok(Self { buffer, shape })
    }
}

impl<T: Element, const RANK: usize> AsRef<[T]> for Array<T, RANK> {
    fn as_ref(&self) -> &[T] {
        match self.buffer.item_count() {
            0 => &[],
            // SAFETY: `PyBuffer::get` checked the type and alignment, the buffer is contiguous, and holding it keeps
            // its memory in place. As with NumPy's own functions, the caller must not write to it meanwhile.
            count => unsafe { std::slice::from_raw_parts(self.buffer.buf_ptr().cast(), count) },
        }
    }
}

/// Becomes a `bytearray`, for `numpy.frombuffer`.
pub struct Values<T>(pub Vec<T>);

impl<'py, T: Pod> IntoPyObject<'py> for Values<T> {
    type Target = PyByteArray;
    type Output = Bound<'py, PyByteArray>;
    type Error = PyErr;

    fn into_pyobject(self, py: Python<'py>) -> PyResult<Self::Output> {
        Ok(PyByteArray::new(py, bytemuck::cast_slice(&self.0)))
    }
}

/// Each column's name, kind, values and texts.
pub type Columns = Vec<(String, &'static str, Values<f64>, Vec<String>)>;
/// Each file that was left out, and why.
pub type Failures = Vec<(String, String)>;

pub fn columns(table: Table) -> Columns {
    let column = |series: leukos::Series| {
        let mut texts = Vec::from_iter(series.texts);
        texts.sort_unstable_by_key(|text| text.1);
        (series.name, series.kind, Values(series.values), texts.into_iter().map(|text| text.0).collect())
    };
    table.columns.into_iter().map(column).collect()
}

pub fn failures(skipped: Vec<Skipped>) -> Failures {
    skipped.into_iter().map(|file| (file.path, file.error)).collect()
}

pub fn json(value: &impl serde::Serialize) -> PyResult<String> {
    serde_json::to_string(value).map_err(|cause| PyValueError::new_err(cause.to_string()))
}
