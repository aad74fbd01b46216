//! The compressions and number types that the HDF5 reader lacks.

use std::io::Read;

use hdf5_reader::error::{Error as Hdf5Error, Result as Hdf5Result};
use hdf5_reader::{ByteOrder, Datatype, FilterRegistry, H5Type};

use crate::encoding::{Encoding, Number};

const LZF_FILTER: u16 = 32000;
const ZSTD_FILTER: u16 = 32015;
pub const LARGEST_CHUNK_BYTES: usize = 1 << 30;

pub fn filters() -> FilterRegistry {
    let mut filters = FilterRegistry::new();
    filters.register(
        LZF_FILTER,
        Box::new(|filter, data, _| {
            // h5py records the chunk's size as the filter's third value.
            let bytes = filter.client_data.get(2).map_or(LARGEST_CHUNK_BYTES, |&bytes| bytes as usize);
            lzf::decompress(data, bytes.min(LARGEST_CHUNK_BYTES))
                .map_err(|cause| Hdf5Error::DecompressionError(cause.to_string()))
        }),
    );
    filters.register(
        ZSTD_FILTER,
        Box::new(|_, data, _| {
            let mut chunk = Vec::new();
            zstd::Decoder::with_buffer(data)?.take(LARGEST_CHUNK_BYTES as u64).read_to_end(&mut chunk)?;
            Ok(chunk)
        }),
    );
    filters
}

pub fn encoding(dtype: &Datatype) -> Hdf5Result<Encoding> {
    let encoding = match *dtype {
        Datatype::FloatingPoint { size, byte_order } => Some((Number::Float, size, byte_order)),
        Datatype::FixedPoint { size, signed, byte_order } => {
            Some((if signed { Number::Signed } else { Number::Unsigned }, size, byte_order))
        }
        _ => None,
    };
    let encoding = encoding
        .and_then(|(number, size, order)| Encoding::new(number, size.into(), order == ByteOrder::BigEndian));
    encoding.ok_or_else(|| Hdf5Error::InvalidData("the values are not real numbers".into()))
}

/// A number of any stored type, float16 included, read as `T`.
#[derive(Clone)]
pub struct Any<T>(pub T);

macro_rules! read_any_as {
    ($($float:ty),*) => {$(
        impl H5Type for Any<$float> {
            fn hdf5_type() -> Datatype {
                <$float>::hdf5_type()
            }

            fn from_bytes(bytes: &[u8], dtype: &Datatype) -> Hdf5Result<Self> {
                let values = encoding(dtype)?.decode(bytes, |value| Self(value as $float));
                values.into_iter().next().ok_or_else(|| Hdf5Error::InvalidData("a value is missing".into()))
            }

            fn element_size(dtype: &Datatype) -> usize {
                encoding(dtype).map_or(1, |encoding| encoding.bytes)
            }

            fn decode_vec(raw: &[u8], dtype: &Datatype, count: usize) -> Option<Hdf5Result<Vec<Self>>> {
                let encoding = encoding(dtype).ok()?;
                Some(Ok(encoding.decode(raw.get(..count * encoding.bytes)?, |value| Self(value as $float))))
            }
        }
    )*};
}
read_any_as!(f32, f64);
