//! Networks as safetensors bytes.

use std::borrow::Cow;
use std::collections::{BTreeMap, BTreeSet, HashMap};

use half::slice::HalfFloatSliceExt;
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};

use crate::{Description, Error, Network, Tensor, Tensors};

const FORMAT_VERSION: u32 = 1;
/// The metadata is one JSON entry, since safetensors writes several in no fixed order.
const METADATA_KEY: &str = "leukos_model";

#[derive(Deserialize)]
struct Version {
    format_version: u32,
}

#[derive(Serialize, Deserialize)]
struct Header<M> {
    format_version: u32,
    network: Description,
    #[serde(flatten)]
    metadata: M,
}

/// The content of a model file.
pub struct Stored<M> {
    /// The network and its weights.
    pub network: Network,
    /// Other values laid out like the weights, such as momentum, under names without a slash.
    pub companions: BTreeMap<String, Network>,
    /// Other files that belong with it, such as a second network, by name.
    pub attachments: BTreeMap<String, Vec<u8>>,
    /// Whatever the caller needs to use the network: a struct.
    pub metadata: M,
}

/// How weights are written. Biases and norms always keep 32 bits.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Precision {
    /// 32 bits: exactly.
    Single,
    /// 16 bits: half the size, and about three digits.
    Half,
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

/// `None` unless it holds floats.
fn decode(view: &TensorView) -> Option<Tensor> {
    fn each<const SIZE: usize, T>(bytes: &[u8], value: impl Fn([u8; SIZE]) -> T) -> Vec<T> {
        bytes.as_chunks().0.iter().copied().map(value).collect()
    }
    let values = match view.dtype() {
        Dtype::F32 => each(view.data(), f32::from_le_bytes),
        Dtype::F16 => each(view.data(), half::f16::from_le_bytes).to_f32_vec(),
        Dtype::BF16 => each(view.data(), |bytes| half::bf16::from_le_bytes(bytes).into()),
        _ => return None,
    };
    Some(Tensor { shape: view.shape().into(), values })
}

/// The floating-point tensors of any safetensors file.
pub fn read_tensors(bytes: &[u8]) -> Result<Tensors, Error> {
    let entries = SafeTensors::deserialize(bytes).map_err(damaged)?;
    Ok(entries.iter().filter_map(|(name, view)| Some((name.into(), decode(&view)?))).collect())
}

/// One of [`Stored::attachments`], without reading the rest of the file.
pub fn attachment<'a>(bytes: &'a [u8], name: &str) -> Result<Option<&'a [u8]>, Error> {
    let entry = SafeTensors::deserialize(bytes).map_err(damaged)?.tensor(name).ok();
    Ok(entry.filter(|view| view.dtype() == Dtype::U8).map(|view| view.data()))
}

impl<M: Serialize + DeserializeOwned> Stored<M> {
    /// A network with nothing beside it.
    pub fn new(network: Network, metadata: M) -> Self {
        Self { network, companions: BTreeMap::new(), attachments: BTreeMap::new(), metadata }
    }

    /// The same content always gives the same bytes.
    pub fn to_bytes(&self, precision: Precision) -> Result<Vec<u8>, Error> {
        let mut tensors = self.network.tensors();
        for (prefix, companion) in &self.companions {
            tensors.extend(
                companion.tensors().into_iter().map(|(name, tensor)| (format!("{prefix}/{name}"), tensor)),
            );
        }
        let encode = |(name, Tensor { shape, values }): (String, Tensor)| match precision {
            Precision::Half if shape.len() > 1 => {
                let halves = values.into_iter().flat_map(|value| half::f16::from_f32(value).to_le_bytes());
                (name, Dtype::F16, shape, halves.collect())
            }
            _ => (name, Dtype::F32, shape, bytemuck::cast_slice(&values).to_vec()),
        };
        let attached = self
            .attachments
            .clone()
            .into_iter()
            .map(|(name, bytes)| (name, Dtype::U8, vec![bytes.len()], bytes));
        let entries: Vec<_> = tensors.into_iter().map(encode).chain(attached).collect();
        let views = entries
            .iter()
            .map(|(name, kind, shape, bytes)| Ok((name, TensorView::new(*kind, shape.clone(), bytes)?)));
        let views = views.collect::<Result<Vec<_>, safetensors::SafeTensorError>>().map_err(damaged)?;
        let network = self.network.description().clone();
        let header = Header { format_version: FORMAT_VERSION, network, metadata: &self.metadata };
        let metadata =
            HashMap::from([(METADATA_KEY.into(), serde_json::to_string(&header).map_err(damaged)?)]);
        safetensors::serialize(views, Some(metadata)).map_err(damaged)
    }

    /// Checks the format version, the description and every tensor's shape.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (_, layout) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let json = layout.metadata().as_ref().and_then(|entries| entries.get(METADATA_KEY));
        let json = json.ok_or_else(|| damaged("it describes no network"))?;
        let Version { format_version } = serde_json::from_str(json).map_err(damaged)?;
        if format_version > FORMAT_VERSION {
            return Err(Error::Newer(format_version));
        }
        let header: Header<M> = serde_json::from_str(json).map_err(damaged)?;

        let entries = SafeTensors::deserialize(bytes).map_err(damaged)?;
        // Each tensor is decoded when its layer is loaded, so that they share little memory and all threads.
        let build = |prefix: &str| {
            let named =
                |name: &str| decode(&entries.tensor(&format!("{prefix}{name}")).ok()?).map(Cow::Owned);
            Network::build(header.network.clone(), header.network.layers.len(), &named, 0)
        };
        let network = build("")?;
        let prefixes =
            BTreeSet::from_iter(entries.names().into_iter().filter_map(|name| Some(name.split_once('/')?.0)));
        let companions =
            prefixes.into_iter().map(|prefix| Ok((prefix.into(), build(&format!("{prefix}/"))?)));
        let companions = companions.collect::<Result<_, Error>>()?;
        let attached = entries.iter().filter(|(_, view)| view.dtype() == Dtype::U8);
        let attachments = attached.map(|(name, view)| (name.into(), view.data().into())).collect();
        Ok(Self { network, companions, attachments, metadata: header.metadata })
    }
}
