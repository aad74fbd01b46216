//! A description with its weights, and their exchange as named tensors.

use std::borrow::Cow;
use std::collections::BTreeMap;

use rand::{RngExt, SeedableRng};
use rand_distr::StandardNormal;
use rand_pcg::Pcg64Mcg;
use rayon::prelude::*;

use crate::kernels::{Buffer, Geometry, LANES, Positions};
use crate::{Activation, Description, Error, Layer, NormKind, Shape};

/// An array in PyTorch's layout: `[out, in, rows, columns]`, `[out, in]` or `[out]`.
#[derive(Clone, Debug, PartialEq)]
pub struct Tensor {
    /// The length of each axis.
    pub shape: Vec<usize>,
    /// The values, last axis fastest.
    pub values: Vec<f32>,
}

/// Tensors by name, as in a PyTorch state dictionary.
pub type Tensors = BTreeMap<String, Tensor>;

/// One layer's values, or their gradient. What a layer lacks is empty.
///
/// Channels are padded to whole vectors. The padding starts at zero and gets no gradient.
#[derive(Clone, Debug, Default)]
pub(crate) struct Parameters {
    /// In the layout that the layer's [`Geometry`] gives.
    pub weights: Buffer,
    /// The bias, or the norm's shift.
    pub shift: Buffer,
    pub scale: Buffer,
    /// Batch norm's running estimates, which have no gradient.
    pub mean: Buffer,
    pub variance: Buffer,
}

/// A description with its weights.
#[derive(Clone, Debug)]
pub struct Network {
    description: Description,
    shapes: Vec<Shape>,
    pub(crate) parameters: Vec<Parameters>,
}

/// Where one tensor of a file lies in a layer's [`Parameters`].
struct Slot {
    name: String,
    shape: Vec<usize>,
    positions: Positions,
    /// Index into [`Parameters::buffers`].
    buffer: usize,
}

impl Parameters {
    const TRAINED: usize = 3;

    fn buffers(&self) -> [&Buffer; 5] {
        [&self.weights, &self.shift, &self.scale, &self.mean, &self.variance]
    }

    fn buffers_mut(&mut self) -> [&mut Buffer; 5] {
        [&mut self.weights, &mut self.shift, &mut self.scale, &mut self.mean, &mut self.variance]
    }
}

impl Network {
    /// Draws He-initialised weights from `seed`.
    pub fn new(description: Description, seed: u64) -> Result<Self, Error> {
        Self::build(description, 0, &|_| None, seed)
    }

    /// Takes every weight from tensors named as [`Network::tensors`] names them. Others are ignored.
    pub fn from_tensors(description: Description, tensors: &Tensors) -> Result<Self, Error> {
        let all = description.layers.len();
        Self::build(description, all, &|name| tensors.get(name).map(Cow::Borrowed), 0)
    }

    /// Takes all layers but the last from `tensors`, and draws that one from `seed`.
    pub fn with_new_head(description: Description, tensors: &Tensors, seed: u64) -> Result<Self, Error> {
        let body = description.layers.len().saturating_sub(1);
        Self::build(description, body, &|name| tensors.get(name).map(Cow::Borrowed), seed)
    }

    /// The same network with other logits: each is one of this network's, or with `None` drawn from `seed`.
    ///
    /// # Panics
    /// If this network has no such logit.
    pub fn with_outputs(&self, outputs: &[Option<usize>], seed: u64) -> Result<Self, Error> {
        let (mut description, old) = (self.description.clone(), self.tensors());
        description.layers.iter_mut().rev().take(1).for_each(|head| head.channels = outputs.len());
        let drawn = Self::with_new_head(description, &old, seed)?;
        let mut tensors = drawn.tensors();
        for slot in drawn.description.layers.iter().rev().take(1).flat_map(|head| drawn.slots(head)) {
            let length = slot.shape[1..].iter().product();
            let rows =
                tensors.get_mut(&slot.name).into_iter().flat_map(|tensor| tensor.values.chunks_mut(length));
            for (row, kept) in rows.zip(outputs).filter_map(|(row, kept)| Some((row, (*kept)?))) {
                row.copy_from_slice(&old[&slot.name].values[kept * length..][..length]);
            }
        }
        Self::from_tensors(drawn.description, &tensors)
    }

    /// The weights by name: `<layer>.weight`, then `<layer>.bias` or the norm's tensors.
    pub fn tensors(&self) -> Tensors {
        self.named(&self.parameters, usize::MAX)
    }

    /// The layers and their connections.
    pub fn description(&self) -> &Description {
        &self.description
    }

    /// The shape of each image's logits.
    pub fn output(&self) -> Shape {
        self.shapes[self.shapes.len() - 1]
    }

    /// The number of logits for each image.
    pub fn outputs(&self) -> usize {
        self.output().len()
    }

    /// The number of values that the last layer reads for each image.
    pub fn embedding_len(&self) -> usize {
        self.description.layers.last().map_or(0, |layer| self.shapes[layer.input].len())
    }

    /// Takes images of another size, which a dense layer allows only after average pooling. Says whether
    /// the weights could stay as they were stored and transformed.
    pub(crate) fn resize(&mut self, height: usize, width: usize) -> Result<bool, Error> {
        let input = Shape { height, width, ..self.description.input };
        let description = Description { input, ..self.description.clone() };
        let sized = Self { shapes: description.shapes()?, description, parameters: Vec::new() };
        let stays = self.description.layers.iter().all(|layer| {
            let storage = |network: &Self| {
                let algorithm =
                    network.geometry(layer).map(|geometry| (geometry.algorithm, geometry.strip_rows));
                (algorithm, layer.weight_shape(network.shapes[layer.input]))
            };
            storage(self) == storage(&sized)
        });
        *self = match stays {
            true => Self { parameters: std::mem::take(&mut self.parameters), ..sized },
            false => Self::from_tensors(sized.description, &self.tensors())?,
        };
        Ok(stays)
    }

    /// Moves each value by `share` of the way to that of `other`, which has the same layers.
    ///
    /// ```
    /// use leukos_nn::{Description, Layer, Network, Shape};
    ///
    /// let layers = Description::sequence(Shape { height: 1, width: 1, channels: 3 }, [Layer::dense("head", 2)]);
    /// let [mut mean, other] = [1, 2].map(|seed| Network::new(layers.clone(), seed).unwrap());
    /// let last = |network: &Network| network.tensors()["head.weight"].values[5];
    /// let expected = 0.75 * last(&mean) + 0.25 * last(&other);
    /// mean.move_towards(&other, 0.25);
    /// assert!((last(&mean) - expected).abs() < 1e-6);
    /// ```
    pub fn move_towards(&mut self, other: &Self, share: f32) {
        for (own, other) in self.parameters.iter_mut().zip(&other.parameters) {
            for (own, other) in own.buffers_mut().into_iter().zip(other.buffers()) {
                own.iter_mut().zip(other.iter()).for_each(|(own, other)| *own += share * (other - *own));
            }
        }
    }

    /// The number of values that training changes.
    pub fn parameter_count(&self) -> usize {
        let slots = self.description.layers.iter().flat_map(|layer| self.slots(layer));
        slots
            .filter(|slot| slot.buffer < Parameters::TRAINED)
            .map(|slot| slot.shape.iter().product::<usize>())
            .sum()
    }

    /// Decides whether training leaves batch norm's estimates as they are.
    pub fn freeze_batch_norm(&mut self, frozen: bool) {
        let norms = self.description.layers.iter_mut().filter_map(|layer| layer.norm.as_mut());
        for norm in norms.filter(|norm| !matches!(norm.kind, NormKind::Group(_))) {
            norm.kind = if frozen { NormKind::FrozenBatch } else { NormKind::Batch };
        }
    }

    pub(crate) fn shape(&self, connection: usize) -> Shape {
        self.shapes[connection]
    }

    /// A connection's shape in memory: a layer's channels are padded to whole vectors.
    pub(crate) fn stored_shape(&self, connection: usize) -> Shape {
        let shape = self.shapes[connection];
        Shape { channels: shape.channels.next_multiple_of(if connection == 0 { 1 } else { LANES }), ..shape }
    }

    /// `None` for a layer without weights.
    pub(crate) fn geometry(&self, layer: &Layer) -> Option<Geometry> {
        Geometry::new(layer, self.shapes[layer.input], self.stored_shape(layer.input))
    }

    pub(crate) fn zero_parameters(&self) -> Vec<Parameters> {
        let zero = |layer: &Layer| {
            let (mut parameters, Some(geometry)) = (Parameters::default(), self.geometry(layer)) else {
                return Parameters::default();
            };
            for slot in self.slots(layer) {
                parameters.buffers_mut()[slot.buffer].resized(if slot.buffer == 0 {
                    geometry.weights_len()
                } else {
                    geometry.raw.channels
                });
            }
            parameters
        };
        self.description.layers.iter().map(zero).collect()
    }

    /// This network with other values, such as momentum, in the place of its parameters.
    pub(crate) fn with_parameters(&self, parameters: Vec<Parameters>) -> Self {
        Self { description: self.description.clone(), shapes: self.shapes.clone(), parameters }
    }

    /// Names the trained ones among values that are laid out like the parameters.
    pub(crate) fn trained_tensors(&self, values: &[Parameters]) -> Tensors {
        self.named(values, Parameters::TRAINED)
    }

    fn named(&self, values: &[Parameters], buffers: usize) -> Tensors {
        let slots = self
            .description
            .layers
            .iter()
            .zip(values)
            .flat_map(|(layer, values)| self.slots(layer).into_iter().map(move |slot| (slot, values)));
        let gather = |(slot, values): (Slot, &Parameters)| {
            let (stored, mut values) =
                (&**values.buffers()[slot.buffer], Vec::with_capacity(slot.shape.iter().product()));
            slot.positions.iter().for_each(|position| values.push(stored[position]));
            (slot.name, Tensor { shape: slot.shape, values })
        };
        slots.filter(|(slot, _)| slot.buffer < buffers).map(gather).collect()
    }

    /// Loads the first `loaded` layers from the tensors that `named` gives, and draws the others.
    pub(crate) fn build<'a>(
        description: Description,
        loaded: usize,
        named: &(dyn Fn(&str) -> Option<Cow<'a, Tensor>> + Sync),
        seed: u64,
    ) -> Result<Self, Error> {
        let network = Self { shapes: description.shapes()?, description, parameters: Vec::new() };
        let (mut all, mut random) = (network.zero_parameters(), Pcg64Mcg::seed_from_u64(seed));
        let (layers, (given, drawn)) = (&network.description.layers, all.split_at_mut(loaded));
        let load = |(layer, parameters): (&Layer, &mut Parameters)| {
            for slot in network.slots(layer) {
                let stored = &mut **parameters.buffers_mut()[slot.buffer];
                let tensor = slot.check(named(&slot.name))?;
                let rows = tensor.values.chunks(slot.positions.offsets.len());
                for (row, start) in rows.zip(&slot.positions.starts) {
                    row.iter()
                        .zip(&slot.positions.offsets)
                        .for_each(|(&value, offset)| stored[start + offset] = value);
                }
            }
            Ok(())
        };
        // Collected in order, so that the error is always the first layer's.
        let results: Vec<_> = layers.par_iter().zip(given).with_max_len(1).map(load).collect();
        results.into_iter().collect::<Result<(), Error>>()?;
        for (layer, parameters) in layers[loaded..].iter().zip(drawn) {
            for slot in network.slots(layer) {
                let stored = &mut **parameters.buffers_mut()[slot.buffer];
                if slot.buffer == 0 {
                    let gain = if layer.activation == Activation::Identity { 1.0 } else { 2.0 };
                    let deviation = (gain / slot.shape[1..].iter().product::<usize>() as f32).sqrt();
                    slot.positions.iter().for_each(|position| {
                        stored[position] = deviation * random.sample::<f32, _>(StandardNormal)
                    });
                } else if slot.name.ends_with(".weight") || slot.name.ends_with(".running_var") {
                    stored[..layer.channels].fill(1.0);
                }
            }
        }
        Ok(Self { parameters: all, ..network })
    }

    fn slots(&self, layer: &Layer) -> Vec<Slot> {
        let input = self.shapes[layer.input];
        let Some((shape, geometry)) = layer.weight_shape(input).zip(self.geometry(layer)) else {
            return Vec::new();
        };
        let weights = Slot {
            name: format!("{}.weight", layer.name),
            positions: geometry.positions(layer, input),
            shape,
            buffer: 0,
        };
        let (prefix, vectors) = match &layer.norm {
            None => (&layer.name, 1),
            Some(norm) => (&norm.name, if matches!(norm.kind, NormKind::Group(_)) { 2 } else { 4 }),
        };
        let vector = |(suffix, buffer)| Slot {
            name: format!("{prefix}.{suffix}"),
            shape: vec![layer.channels],
            positions: Positions::first(layer.channels),
            buffer,
        };
        [weights]
            .into_iter()
            .chain(
                ["bias", "weight", "running_mean", "running_var"]
                    .into_iter()
                    .zip(1..)
                    .take(vectors)
                    .map(vector),
            )
            .collect()
    }
}

impl Slot {
    /// A dense layer may be stored as the convolution that covers its whole input.
    fn check<'a>(&self, tensor: Option<Cow<'a, Tensor>>) -> Result<Cow<'a, Tensor>, Error> {
        let fits = |tensor: &Cow<Tensor>| {
            (tensor.shape == self.shape
                || (self.shape.len() == 2 && tensor.shape.first() == self.shape.first()))
                && tensor.values.len() == self.shape.iter().product::<usize>()
                && tensor.values.iter().fold(true, |finite, value| finite & value.is_finite())
        };
        tensor
            .filter(fits)
            .ok_or_else(|| Error::Tensor { name: self.name.clone(), shape: self.shape.clone() })
    }
}
