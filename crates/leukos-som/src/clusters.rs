//! Ward's clustering of weighted points, by the nearest-neighbour chain, which needs no matrix of distances.

/// A cluster's weight and centre.
type Cluster = (f32, Vec<f32>);

/// Each point's cluster, of at most `count`, numbered from the heaviest.
pub fn ward(points: Vec<Cluster>, count: usize) -> Vec<usize> {
    let weights: Vec<f32> = points.iter().map(|point| point.0).collect();
    let mut merges = merges(points);
    merges.sort_by(|a, b| a.0.total_cmp(&b.0));
    let mut clusters = Vec::from_iter(0..weights.len());
    for &(_, a, b) in merges.iter().take(weights.len().saturating_sub(count)) {
        let (kept, gone) = (clusters[a], clusters[b]);
        clusters.iter_mut().filter(|cluster| **cluster == gone).for_each(|cluster| *cluster = kept);
    }
    let mut totals = vec![0.0_f32; weights.len()];
    clusters.iter().zip(weights).for_each(|(&cluster, weight)| totals[cluster] += weight);
    let mut order = Vec::from_iter(0..totals.len());
    order.sort_by(|&a, &b| totals[b].total_cmp(&totals[a]));
    clusters.iter().filter_map(|cluster| order.iter().position(|other| other == cluster)).collect()
}

/// The rise in the sum of squares if two clusters are merged.
fn cost((first, a): &Cluster, (second, b): &Cluster) -> f32 {
    first * second / (first + second) * a.iter().zip(b).map(|(a, b)| (a - b) * (a - b)).sum::<f32>()
}

/// Each merge's cost, and a point from either side.
fn merges(mut clusters: Vec<Cluster>) -> Vec<(f32, usize, usize)> {
    let (mut live, mut chain, mut merges) = (Vec::from_iter(0..clusters.len()), Vec::new(), Vec::new());
    while live.len() > 1 {
        let (last, before) = match chain[..] {
            [] => (live[0], None),
            [only] => (only, None),
            [.., before, last] => (last, Some(before)),
        };
        // The one before goes first, so that it wins a tie and the chain ends.
        let others = before.into_iter().chain(live.iter().copied().filter(|&other| other != last));
        let costs = others.map(|other| (cost(&clusters[last], &clusters[other]), other));
        let Some((cost, nearest)) = costs.min_by(|a, b| a.0.total_cmp(&b.0)) else { break };
        if Some(nearest) != before {
            chain.extend(chain.is_empty().then_some(last).into_iter().chain([nearest]));
            continue;
        }
        let (weight, centre) = std::mem::take(&mut clusters[last]);
        let kept = &mut clusters[nearest];
        kept.0 += weight;
        kept.1.iter_mut().zip(centre).for_each(|(own, other)| *own += (other - *own) * weight / kept.0);
        merges.push((cost, nearest, last));
        live.retain(|&cluster| cluster != last);
        chain.truncate(chain.len() - 2);
    }
    merges
}

#[cfg(test)]
mod tests {
    use rand::{RngExt, SeedableRng};

    use super::*;

    #[test]
    fn the_chain_equals_merging_the_cheapest_pair_each_time() {
        let mut random = rand_pcg::Pcg64Mcg::seed_from_u64(5);
        for count in 1..12 {
            let points: Vec<Cluster> = (0..25)
                .map(|_| (random.random_range(1.0..9.0), vec![random.random(), random.random()]))
                .collect();
            let squares = |members: &[usize]| {
                let mean = |axis: usize| {
                    members.iter().map(|&at| points[at].0 * points[at].1[axis]).sum::<f32>()
                        / members.iter().map(|&at| points[at].0).sum::<f32>()
                };
                members
                    .iter()
                    .map(|&at| {
                        points[at].0
                            * (0..2).map(|axis| (points[at].1[axis] - mean(axis)).powi(2)).sum::<f32>()
                    })
                    .sum::<f32>()
            };
            let mut groups: Vec<Vec<usize>> = (0..25).map(|point| vec![point]).collect();
            while groups.len() > count {
                let rise = |&(a, b): &(usize, usize)| {
                    squares(&[&groups[a][..], &groups[b]].concat())
                        - squares(&groups[a])
                        - squares(&groups[b])
                };
                let (a, b) = (0..groups.len())
                    .flat_map(|b| (0..b).map(move |a| (a, b)))
                    .min_by(|x, y| rise(x).total_cmp(&rise(y)))
                    .unwrap();
                let gone = groups.remove(b);
                groups[a].extend(gone);
            }
            let found = ward(points.clone(), count);
            assert!(groups.iter().all(|group| group.iter().all(|&point| found[point] == found[group[0]])));
            assert_eq!(found.iter().max(), Some(&(count - 1)));
        }
    }
}
