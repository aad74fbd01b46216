//! The few messages of ONNX's protocol-buffer schema that an export needs. The tags are the schema's.

use prost::Message;

use crate::Tensor;

const FLOAT_TENSOR: i32 = 1;
const INT64_TENSOR: i32 = 7;
const FLOAT_ATTRIBUTE: i32 = 1;
const INT_ATTRIBUTE: i32 = 2;
const INTS_ATTRIBUTE: i32 = 7;

#[derive(Message)]
pub struct Model {
    #[prost(int64, tag = "1")]
    pub format: i64,
    #[prost(string, tag = "2")]
    pub producer: String,
    #[prost(string, tag = "3")]
    pub producer_version: String,
    #[prost(message, optional, tag = "7")]
    pub graph: Option<Graph>,
    #[prost(message, repeated, tag = "8")]
    pub operator_sets: Vec<OperatorSet>,
    #[prost(message, repeated, tag = "14")]
    pub metadata: Vec<Entry>,
}

#[derive(Message)]
pub struct OperatorSet {
    #[prost(int64, tag = "2")]
    pub version: i64,
}

#[derive(Message)]
pub struct Entry {
    #[prost(string, tag = "1")]
    pub key: String,
    #[prost(string, tag = "2")]
    pub value: String,
}

#[derive(Message)]
pub struct Graph {
    #[prost(message, repeated, tag = "1")]
    pub nodes: Vec<Node>,
    #[prost(string, tag = "2")]
    pub name: String,
    #[prost(message, repeated, tag = "5")]
    pub tensors: Vec<StoredTensor>,
    #[prost(message, repeated, tag = "11")]
    pub inputs: Vec<ValueInfo>,
    #[prost(message, repeated, tag = "12")]
    pub outputs: Vec<ValueInfo>,
}

#[derive(Message)]
pub struct Node {
    #[prost(string, repeated, tag = "1")]
    pub inputs: Vec<String>,
    #[prost(string, repeated, tag = "2")]
    pub outputs: Vec<String>,
    #[prost(string, tag = "3")]
    pub name: String,
    #[prost(string, tag = "4")]
    pub operator: String,
    #[prost(message, repeated, tag = "5")]
    pub attributes: Vec<Attribute>,
}

#[derive(Clone, Message)]
pub struct Attribute {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(float, optional, tag = "2")]
    float: Option<f32>,
    #[prost(int64, optional, tag = "3")]
    int: Option<i64>,
    #[prost(int64, repeated, tag = "8")]
    ints: Vec<i64>,
    #[prost(int32, tag = "20")]
    kind: i32,
}

impl Attribute {
    pub fn real(name: &str, value: f32) -> Self {
        Self { name: name.into(), float: Some(value), kind: FLOAT_ATTRIBUTE, ..Self::default() }
    }

    pub fn integer(name: &str, value: usize) -> Self {
        Self { name: name.into(), int: Some(value as i64), kind: INT_ATTRIBUTE, ..Self::default() }
    }

    pub fn integers(name: &str, values: &[usize]) -> Self {
        Self { name: name.into(), ints: signed(values), kind: INTS_ATTRIBUTE, ..Self::default() }
    }
}

fn signed(values: &[usize]) -> Vec<i64> {
    values.iter().map(|&value| value as i64).collect()
}

#[derive(Message)]
pub struct StoredTensor {
    #[prost(int64, repeated, tag = "1")]
    shape: Vec<i64>,
    #[prost(int32, tag = "2")]
    kind: i32,
    #[prost(string, tag = "8")]
    name: String,
    #[prost(bytes = "vec", tag = "9")]
    bytes: Vec<u8>,
}

impl StoredTensor {
    pub fn floats(name: String, tensor: Tensor) -> Self {
        Self {
            shape: signed(&tensor.shape),
            kind: FLOAT_TENSOR,
            name,
            bytes: bytemuck::cast_slice(&tensor.values).into(),
        }
    }

    pub fn integers(name: String, values: &[i64]) -> Self {
        Self {
            shape: signed(&[values.len()]),
            kind: INT64_TENSOR,
            name,
            bytes: bytemuck::cast_slice(values).into(),
        }
    }
}

#[derive(Message)]
pub struct ValueInfo {
    #[prost(string, tag = "1")]
    name: String,
    #[prost(message, optional, tag = "2")]
    kind: Option<Type>,
}

impl ValueInfo {
    /// Floats, with a first axis of any length, like each side that is `None`.
    pub fn batch_of(name: &str, sides: &[Option<usize>]) -> Self {
        let fixed = sides.iter().map(|side| Dimension { length: side.map(|side| side as i64), name: None });
        let dimensions =
            [Dimension { length: None, name: Some("batch".into()) }].into_iter().chain(fixed).collect();
        Self {
            name: name.into(),
            kind: Some(Type {
                tensor: Some(TensorType { element: FLOAT_TENSOR, shape: Some(Shape { dimensions }) }),
            }),
        }
    }
}

#[derive(Message)]
struct Type {
    #[prost(message, optional, tag = "1")]
    tensor: Option<TensorType>,
}

#[derive(Message)]
struct TensorType {
    #[prost(int32, tag = "1")]
    element: i32,
    #[prost(message, optional, tag = "2")]
    shape: Option<Shape>,
}

#[derive(Message)]
struct Shape {
    #[prost(message, repeated, tag = "1")]
    dimensions: Vec<Dimension>,
}

#[derive(Message)]
struct Dimension {
    #[prost(int64, optional, tag = "1")]
    length: Option<i64>,
    #[prost(string, optional, tag = "2")]
    name: Option<String>,
}
