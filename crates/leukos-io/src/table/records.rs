//! Binary tables of fixed-size numbers, and NumPy's header for them.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::path::Path;

use npyz::{DType, NpyHeader, Order};

use super::chunk::Cells;
use super::{MOST_COLUMNS, numbered};
use crate::encoding::Encoding;
use crate::{Context, Error, Result};

#[derive(Clone, Copy)]
pub struct Field {
    pub encoding: Encoding,
    /// Whole numbers are taken modulo this: their higher bits are not part of the value.
    pub modulus: Option<f64>,
}

pub struct Records {
    file: File,
    fields: Vec<Field>,
    start: u64,
    rows: u64,
    /// Each column is stored whole, one after another.
    by_column: bool,
    next: u64,
}

pub fn row_bytes(fields: &[Field]) -> usize {
    fields.iter().map(|field| field.encoding.bytes).sum()
}

impl Records {
    /// Fails if the file is too short for its rows.
    pub fn new(path: &Path, file: File, fields: Vec<Field>, start: u64, rows: u64) -> Result<Self> {
        let present =
            file.metadata().reading(path)?.len().saturating_sub(start) / row_bytes(&fields).max(1) as u64;
        if present < rows {
            return Err(Error::damaged(path, format!("it ends after {present} of its {rows} rows")));
        }
        Ok(Self { file, fields, start, rows, by_column: false, next: 0 })
    }

    /// A matrix, one column, or a structured array, whose fields give the columns' names.
    pub fn of_numpy(path: &Path, mut file: File) -> Result<(Self, Vec<String>)> {
        let header = NpyHeader::from_reader(&mut file).decoding(path)?;
        let columns: Vec<(String, DType)> = match (header.dtype(), header.shape()) {
            (DType::Record(fields), [_]) => {
                fields.into_iter().map(|field| (field.name, field.dtype)).collect()
            }
            (dtype, [_]) => vec![(numbered(0), dtype)],
            (dtype, &[_, width]) => (0..(width as usize).min(MOST_COLUMNS + 1))
                .map(|column| (numbered(column), dtype.clone()))
                .collect(),
            _ => Vec::new(),
        };
        let fields = columns
            .iter()
            .map(|(_, dtype)| Some(Field { encoding: Encoding::of_numpy(dtype)?, modulus: None }));
        let Some(fields) = fields.collect::<Option<Vec<_>>>().filter(|fields| !fields.is_empty()) else {
            return Err(Error::unsuitable_array(
                path,
                &header,
                "save a table as real numbers of shape (rows, columns)",
            ));
        };
        let (start, by_column) = (
            file.stream_position().reading(path)?,
            header.order() == Order::Fortran && header.shape().len() == 2,
        );
        let records = Self { by_column, ..Self::new(path, file, fields, start, header.shape()[0])? };
        Ok((records, columns.into_iter().map(|column| column.0).collect()))
    }

    pub fn bytes_read(&self) -> u64 {
        self.start + self.next * row_bytes(&self.fields) as u64
    }

    /// Up to `rows` rows, and their numbers.
    pub fn read(&mut self, path: &Path, rows: usize) -> Result<(Cells, Vec<u64>)> {
        let (rows, width) = ((self.rows - self.next).min(rows as u64) as usize, row_bytes(&self.fields));
        let bytes_at = |place: u64, count: usize| {
            let (mut file, mut bytes) = (&self.file, vec![0; count]);
            file.seek(SeekFrom::Start(place))
                .and_then(|_| file.read_exact(&mut bytes))
                .reading(path)
                .map(|()| bytes)
        };
        let block = if self.by_column { Vec::new() } else { bytes_at(self.bytes_read(), rows * width)? };
        let (mut columns, mut offset) = (Vec::new(), 0);
        for Field { encoding, modulus } in &self.fields {
            let mut bytes = Vec::with_capacity(rows * encoding.bytes);
            if self.by_column {
                bytes = bytes_at(
                    self.start + offset as u64 * self.rows + self.next * encoding.bytes as u64,
                    rows * encoding.bytes,
                )?;
            }
            block.chunks(width).for_each(|row| bytes.extend_from_slice(&row[offset..][..encoding.bytes]));
            columns.push(encoding.decode(&bytes, |value| modulus.map_or(value, |modulus| value % modulus)));
            offset += encoding.bytes;
        }
        self.next += rows as u64;
        Ok((Cells::Numbers(columns), (self.next + 1 - rows as u64..=self.next).collect()))
    }
}
