//! Detectors as safetensors bytes.

use std::collections::{BTreeMap, HashMap};

use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};
use serde::{Deserialize, Serialize};

use crate::detector::Weighting;
use crate::scaling::Scaler;
use crate::{Detector, Error, Fitting, Map, Scaling, Shape, Threshold};

const FORMAT_VERSION: u32 = 1;
/// The metadata is one JSON entry, since safetensors writes several in no fixed order.
const METADATA_KEY: &str = "leukos_detector";

#[derive(Serialize, Deserialize)]
struct Header {
    format_version: u32,
    columns: Vec<String>,
    lattice: Shape,
    threshold: f32,
    conditions: BTreeMap<String, f64>,
    fitting: Fitting,
}

impl Header {
    fn tensors(&self) -> [(&'static str, Vec<usize>); 9] {
        let (columns, [across, down]) = (self.columns.len(), self.lattice.into());
        let weighted = usize::from(self.fitting.settings.is_weighted() && self.fitting.rows > 0);
        let own_thresholds = if self.fitting.settings.threshold == Threshold::NodeMad { across } else { 0 };
        let mixed = if self.fitting.settings.scaling == Scaling::Whiten { columns } else { 0 };
        [
            ("weights", vec![across, down, columns]),
            ("offset", vec![columns]),
            ("scale", vec![columns]),
            ("whitening", vec![mixed, mixed]),
            ("thresholds", vec![own_thresholds, down]),
            ("factors", vec![weighted * across, down, columns]),
            ("tails", vec![weighted * 3, columns]),
            ("excess", vec![weighted * 2]),
            ("vacancy", vec![weighted * across, down]),
        ]
    }
}

fn damaged(cause: impl ToString) -> Error {
    Error::Damaged(cause.to_string())
}

impl Detector {
    /// The same detector always gives the same bytes.
    pub fn to_bytes(&self) -> Result<Vec<u8>, Error> {
        let header = Header {
            format_version: FORMAT_VERSION,
            columns: self.columns.clone(),
            lattice: self.map.lattice().shape(),
            threshold: self.threshold,
            conditions: self.conditions.clone(),
            fitting: self.fitting.clone(),
        };
        let Weighting { factors, tails, excess, vacancy } = &self.weighting.clone().unwrap_or_default();
        let values = [
            self.map.weights(),
            &self.scaler.offset,
            &self.scaler.scale,
            &self.scaler.whitening,
            &self.node_thresholds,
            factors,
            tails,
            excess,
            vacancy,
        ];
        let mut views = Vec::new();
        for ((name, shape), values) in
            header.tensors().into_iter().zip(values).filter(|(_, values)| !values.is_empty())
        {
            views.push((
                name,
                TensorView::new(Dtype::F32, shape, bytemuck::cast_slice(values)).map_err(damaged)?,
            ));
        }
        let json = serde_json::to_string(&header).map_err(damaged)?;
        safetensors::serialize(views, Some(HashMap::from([(METADATA_KEY.into(), json)]))).map_err(damaged)
    }

    /// Checks the format version and every size.
    pub fn from_bytes(bytes: &[u8]) -> Result<Self, Error> {
        let (_, layout) = SafeTensors::read_metadata(bytes).map_err(damaged)?;
        let json = layout.metadata().iter().find_map(|entries| entries.get(METADATA_KEY));
        let json: serde_json::Value =
            json.ok_or_else(|| damaged("it describes no map"))?.parse().map_err(damaged)?;
        if let Some(version) =
            json["format_version"].as_u64().filter(|&version| version > FORMAT_VERSION.into())
        {
            return Err(Error::Newer(version.try_into().unwrap_or(u32::MAX)));
        }
        let header: Header = serde_json::from_value(json).map_err(damaged)?;
        let lattice = header.fitting.settings.lattice(header.lattice).map_err(damaged)?;
        let hits_fit = header.fitting.hits.values().all(|hits| hits.len() == lattice.nodes());
        if header.columns.is_empty() || !hits_fit || header.threshold <= 0.0 {
            return Err(damaged("its description contradicts itself"));
        }
        let tensors = SafeTensors::deserialize(bytes).map_err(damaged)?;
        let [weights, offset, scale, whitening, thresholds, factors, tails, excess, vacancy] =
            header.tensors().map(|(name, shape)| {
                if shape.contains(&0) {
                    return Ok(Vec::new());
                }
                let view = tensors
                    .tensor(name)
                    .ok()
                    .filter(|view| view.dtype() == Dtype::F32 && view.shape() == shape);
                let values = view.map(|view| {
                    view.data().as_chunks().0.iter().copied().map(f32::from_le_bytes).collect::<Vec<_>>()
                });
                values
                    .filter(|values| values.iter().all(|value| value.is_finite()))
                    .ok_or_else(|| damaged(format!("{name} should hold {shape:?} finite numbers")))
            });
        let Header { columns, threshold, conditions, fitting, .. } = header;
        let map = Map::new(lattice, fitting.settings.metric, &weights?);
        let mut detector = Self::new(columns, Scaler::new(offset?, scale?, whitening?), map, fitting);
        (detector.threshold, detector.node_thresholds, detector.conditions) =
            (threshold, thresholds?, conditions);
        detector.weighting =
            Some(Weighting { factors: factors?, tails: tails?, excess: excess?, vacancy: vacancy? })
                .filter(|weighting| !weighting.factors.is_empty());
        Ok(detector)
    }
}
