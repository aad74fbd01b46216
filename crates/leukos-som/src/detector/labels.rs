//! What the reference's rows say about each node.

use super::Detector;
use crate::{Hit, Map, Shape, clusters};

impl Detector {
    /// The reference rows that each node won.
    pub fn node_hits(&self) -> Vec<u32> {
        let total = |node: usize| {
            self.fitting.hits.values().fold(0_u32, |total, hits| total.saturating_add(hits[node]))
        };
        (0..self.map.lattice().nodes()).map(total).collect()
    }

    /// Each node's most frequent label, and that label's share of its rows. A node that won no labelled
    /// row takes the nearest one's that did. `None` without labels.
    pub fn node_labels(&self) -> Option<Vec<(&str, f32)>> {
        let vote = |node: usize| {
            let votes = || {
                self.fitting
                    .hits
                    .iter()
                    .filter(|(label, _)| !label.is_empty())
                    .map(|(label, hits)| (label, hits[node]))
            };
            let (label, most) = votes().rev().max_by_key(|vote| vote.1).filter(|vote| vote.1 > 0)?;
            Some((node, (label.as_str(), most as f32 / votes().map(|vote| vote.1 as f32).sum::<f32>())))
        };
        let (labelled, votes): (Vec<usize>, Vec<_>) =
            (0..self.map.lattice().nodes()).filter_map(vote).unzip();
        Some(self.nearest_among(&labelled)?.map(|hit| votes[hit.node]).collect())
    }

    /// Joins the nodes into at most `count` clusters by Ward's method, each weighted by its reference
    /// rows. They are numbered from the one with the most rows.
    pub fn node_clusters(&self, count: usize) -> Vec<usize> {
        let hits = self.node_hits();
        let used: Vec<usize> = (0..hits.len()).filter(|&node| hits[node] > 0).collect();
        let clusters = clusters::ward(
            used.iter().map(|&node| (hits[node] as f32, self.map.node(node).to_vec())).collect(),
            count,
        );
        self.nearest_among(&used)
            .map_or(vec![0; hits.len()], |nearest| nearest.map(|hit| clusters[hit.node]).collect())
    }

    /// For every node, the position among `nodes` of itself or else of the nearest, and the distance.
    pub(super) fn nearest_among(&self, nodes: &[usize]) -> Option<impl Iterator<Item = Hit>> {
        let weights =
            crate::statistics::gather(self.map.weights(), self.columns.len(), nodes.iter().copied());
        let hits = Map::new(Shape::new(nodes.len(), 1).ok()?.into(), self.map.metric(), &weights)
            .hits(self.map.weights());
        Some(
            hits.into_iter()
                .enumerate()
                .map(|(node, hit)| nodes.binary_search(&node).map_or(hit, |node| Hit { node, error: 0.0 })),
        )
    }
}
