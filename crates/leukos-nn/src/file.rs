//! Networks as safetensors bytes.

use std::collections::{BTreeMap, HashMap};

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
    /// Whatever the caller needs to use the network: a struct.
    pub metadata: M,
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

/// The floating-point tensors of any safetensors file.
pub fn read_tensors(bytes: &[u8]) -> Result<Tensors, Error> {
    fn decode<const SIZE: usize>(bytes: &[u8], value: impl Fn([u8; SIZE]) -> f32) -> Vec<f32> {
        bytes.as_chunks().0.iter().copied().map(value).collect()
    }
    let tensor = |(name, view): (&str, TensorView)| {
        let values = match view.dtype() {
            Dtype::F32 => decode(view.data(), f32::from_le_bytes),
            Dtype::F16 => decode(view.data(), |bytes| half::f16::from_le_bytes(bytes).into()),
            Dtype::BF16 => decode(view.data(), |bytes| half::bf16::from_le_bytes(bytes).into()),
            _ => return None,
        };
        Some((name.into(), Tensor { shape: view.shape().into(), values }))
    };
    Ok(SafeTensors::deserialize(bytes).map_err(damaged)?.iter().filter_map(tensor).collect())
}

impl<M: Serialize + DeserializeOwned> Stored<M> {
    /// The same content always gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let mut tensors = self.network.tensors();
        for (prefix, companion) in &self.companions {
            tensors.extend(
                companion.tensors().into_iter().map(|(name, tensor)| (format!("{prefix}/{name}"), tensor)),
            );
        }
        let views = tensors.iter().map(|(name, tensor)| {
            Ok((
                name,
                TensorView::new(Dtype::F32, tensor.shape.clone(), bytemuck::cast_slice(&tensor.values))?,
            ))
        });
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

        let mut groups: BTreeMap<String, Tensors> = BTreeMap::new();
        for (name, tensor) in read_tensors(bytes)? {
            let (prefix, name) = name.split_once('/').unwrap_or(("", &name));
            groups.entry(prefix.into()).or_default().insert(name.into(), tensor);
        }
        let build = |tensors| Network::from_tensors(header.network.clone(), &tensors);
        let network = build(groups.remove("").unwrap_or_default())?;
        let companions = groups.into_iter().map(|(prefix, tensors)| Ok((prefix, build(tensors)?)));
        Ok(Self { network, companions: companions.collect::<Result<_, Error>>()?, metadata: header.metadata })
    }
}
