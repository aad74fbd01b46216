//! The per-channel arithmetic of batch norm and group norm. The kernels apply the resulting factors.

use crate::kernels::{Buffer, Geometry};
use crate::network::Parameters;
use crate::{Layer, NormKind};

/// PyTorch's defaults.
pub const EPSILON: f64 = 1e-5;
const MOMENTUM: f32 = 0.1;

/// Its arrays have a row of channels for each image with group norm, and otherwise one row for all.
pub struct Normalisation {
    kind: Option<NormKind>,
    pub geometry: Geometry,
    /// Channels that share their statistics.
    group: usize,
    mean: Vec<f64>,
    inverse_deviation: Vec<f64>,
    /// Scale and shift from raw values to the activation's input.
    affine: [Buffer; 2],
    /// `a·gradient + b·raw + c` is the gradient of the raw values.
    terms: [Buffer; 3],
}

impl Normalisation {
    pub fn new(layer: &Layer, geometry: Geometry) -> Self {
        let group =
            if let Some(NormKind::Group(groups)) = layer.norm_kind() { layer.channels / groups } else { 1 };
        Self {
            kind: layer.norm_kind(),
            geometry,
            group,
            mean: Vec::new(),
            inverse_deviation: Vec::new(),
            affine: Default::default(),
            terms: Default::default(),
        }
    }

    pub fn affine(&self, image: usize) -> [&[f32]; 2] {
        self.affine.each_ref().map(|values| self.row(values, image))
    }

    pub fn terms(&self, image: usize) -> [&[f32]; 3] {
        self.terms.each_ref().map(|values| self.row(values, image))
    }

    /// Normalises with the running estimates or, without a norm, adds the bias.
    pub fn use_estimates(&mut self, parameters: &Parameters) {
        self.mean = parameters.mean.iter().map(|&mean| mean.into()).collect();
        self.inverse_deviation =
            parameters.variance.iter().map(|&variance| inverse_deviation(variance.into())).collect();
        self.set_affine(parameters);
    }

    /// Takes the statistics from the strips' sums and sums of squares, and moves running estimates towards them.
    pub fn use_moments(&mut self, moments: &[f32], parameters: &mut Parameters) {
        if self.kind == Some(NormKind::FrozenBatch) {
            return;
        }
        let (totals, count) = self.totals(moments);
        let statistics = self
            .group_means(&totals, count)
            .into_iter()
            .map(|[mean, square]| (mean, (square - mean * mean).max(0.0)));
        let (mean, variance): (Vec<f64>, Vec<f64>) = statistics.unzip();
        for (channel, (running_mean, running_variance)) in
            parameters.mean.iter_mut().zip(parameters.variance.iter_mut()).enumerate()
        {
            let unbiased = variance[channel] * count / (count - 1.0).max(1.0);
            *running_mean += MOMENTUM * (mean[channel] as f32 - *running_mean);
            *running_variance += MOMENTUM * (unbiased as f32 - *running_variance);
        }
        (self.mean, self.inverse_deviation) = (mean, variance.into_iter().map(inverse_deviation).collect());
        self.set_affine(parameters);
    }

    /// From the strips' sums of the gradient, alone and times the raw value: writes the gradients of
    /// scale and shift, and sets the terms.
    pub fn backward(&mut self, moments: &[f32], parameters: &Parameters, gradient: &mut Parameters) {
        let (mut totals, count) = self.totals(moments);
        gradient.shift.fill(0.0);
        gradient.scale.fill(0.0);
        for (index, [sum, weighted]) in totals.iter_mut().enumerate() {
            let channel = index % self.geometry.raw.channels;
            let along_scale = (*weighted - self.mean[index] * *sum) * self.inverse_deviation[index];
            gradient.shift[channel] += *sum as f32;
            gradient.scale[channel] += along_scale as f32;
            // Frozen statistics do not depend on the batch, so nothing flows through them.
            let scale =
                if self.kind == Some(NormKind::FrozenBatch) { 0.0 } else { parameters.scale[channel].into() };
            (*sum, *weighted) = (scale * *sum, scale * along_scale);
        }
        let means = self.group_means(&totals, count);
        let [a, b, c] = self.terms.each_mut().map(|terms| terms.resized(means.len()));
        a.copy_from_slice(&self.affine[0]);
        for (index, [plain, along_scale]) in means.into_iter().enumerate() {
            let slope = -self.inverse_deviation[index].powi(2) * along_scale;
            (b[index], c[index]) =
                (slope as f32, (-self.inverse_deviation[index] * plain - slope * self.mean[index]) as f32);
        }
    }

    fn row<'a>(&self, values: &'a [f32], image: usize) -> &'a [f32] {
        let channels = self.geometry.raw.channels;
        if values.len() == channels { values } else { &values[image * channels..][..channels] }
    }

    fn set_affine(&mut self, parameters: &Parameters) {
        let channels = self.geometry.raw.channels;
        let [scales, shifts] =
            self.affine.each_mut().map(|values| values.resized(self.mean.len().max(channels)));
        for (index, (scale, shift)) in scales.iter_mut().zip(shifts).enumerate() {
            let factor = self
                .inverse_deviation
                .get(index)
                .map_or(1.0, |inverse| inverse * f64::from(parameters.scale[index % channels]));
            (*scale, *shift) = (
                factor as f32,
                parameters.shift[index % channels] - (self.mean.get(index).unwrap_or(&0.0) * factor) as f32,
            );
        }
    }

    /// Adds up the strips of each row, and says how many pixels a row has.
    fn totals(&self, moments: &[f32]) -> (Vec<[f64; 2]>, f64) {
        let (channels, raw) = (self.geometry.raw.channels, self.geometry.raw);
        let image_len = self.geometry.strips(1) * 2 * channels;
        let row_len = if matches!(self.kind, Some(NormKind::Group(_))) { image_len } else { moments.len() };
        let mut totals = vec![[0.0; 2]; moments.len() / row_len * channels];
        for (totals, row) in totals.chunks_mut(channels).zip(moments.chunks(row_len)) {
            for (firsts, seconds) in row.chunks(2 * channels).map(|strip| strip.split_at(channels)) {
                for (total, (&first, &second)) in totals.iter_mut().zip(firsts.iter().zip(seconds)) {
                    *total = [total[0] + f64::from(first), total[1] + f64::from(second)];
                }
            }
        }
        (totals, (row_len / image_len * raw.height * raw.width) as f64)
    }

    /// For each channel, the means over its group.
    fn group_means(&self, totals: &[[f64; 2]], count: f64) -> Vec<[f64; 2]> {
        let groups = totals.chunks(self.geometry.raw.channels).flat_map(|row| row.chunks(self.group));
        let mean = |group: &[[f64; 2]], moment: usize| {
            group.iter().map(|total| total[moment]).sum::<f64>() / (count * group.len() as f64)
        };
        groups.flat_map(|group| std::iter::repeat_n([mean(group, 0), mean(group, 1)], group.len())).collect()
    }
}

fn inverse_deviation(variance: f64) -> f64 {
    (variance + EPSILON).sqrt().recip()
}
