//! How binary files store numbers.

use half::f16;
use npyz::{DType, Endianness, TypeChar};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Number {
    Float,
    Signed,
    Unsigned,
}

#[derive(Clone, Copy, Debug)]
pub struct Encoding {
    pub number: Number,
    pub bytes: usize,
    pub big_endian: bool,
}

impl Encoding {
    /// `None` for a size that no file uses.
    pub fn new(number: Number, bytes: usize, big_endian: bool) -> Option<Self> {
        let known = matches!((number, bytes), (_, 2 | 4 | 8) | (Number::Signed | Number::Unsigned, 1));
        known.then_some(Self { number, bytes, big_endian })
    }

    /// `None` for what is no real number.
    pub fn of_numpy(dtype: &DType) -> Option<Self> {
        let DType::Plain(dtype) = dtype else { return None };
        let number = match dtype.type_char() {
            TypeChar::Float => Number::Float,
            TypeChar::Int => Number::Signed,
            TypeChar::Uint => Number::Unsigned,
            _ => return None,
        };
        Self::new(number, dtype.num_bytes()?, dtype.endianness() == Endianness::Big)
    }

    pub fn decode<T>(self, raw: &[u8], convert: impl Fn(f64) -> T) -> Vec<T> {
        macro_rules! all {
            ($type:ty, $widen:expr) => {{
                let items = raw.as_chunks().0.iter();
                match self.big_endian {
                    true => items.map(|&bytes| convert($widen(<$type>::from_be_bytes(bytes)))).collect(),
                    false => items.map(|&bytes| convert($widen(<$type>::from_le_bytes(bytes)))).collect(),
                }
            }};
        }
        match (self.number, self.bytes) {
            (Number::Float, 2) => all!(f16, f64::from),
            (Number::Float, 4) => all!(f32, f64::from),
            (Number::Float, _) => all!(f64, f64::from),
            (Number::Signed, 1) => all!(i8, f64::from),
            (Number::Signed, 2) => all!(i16, f64::from),
            (Number::Signed, 4) => all!(i32, f64::from),
            (Number::Signed, _) => all!(i64, |value| value as f64),
            (Number::Unsigned, 1) => all!(u8, f64::from),
            (Number::Unsigned, 2) => all!(u16, f64::from),
            (Number::Unsigned, 4) => all!(u32, f64::from),
            (Number::Unsigned, _) => all!(u64, |value| value as f64),
        }
    }
}
