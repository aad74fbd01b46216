//! Holding pictures out for validation.

use std::collections::{BTreeMap, BTreeSet};

use rand::SeedableRng;
use rand::seq::SliceRandom;
use rand_pcg::Pcg64Mcg;

use super::examples::Example;
use crate::Progress;

/// What stays on one side: a film or patient, or else the copies of one picture.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Unit<'a> {
    Group(&'a str),
    Picture(u64),
}

/// Returns the training and the validation examples.
///
/// Units join validation, in random order, while that brings the classes' shares closer to `share`.
/// Every class keeps at least half of its pictures in training.
pub fn split(
    examples: Vec<Example>,
    classes: &[String],
    share: f64,
    seed: u64,
    progress: &dyn Progress,
) -> (Vec<Example>, Vec<Example>) {
    let (mut totals, mut groups) = (vec![0; classes.len()], vec![BTreeSet::new(); classes.len()]);
    for example in &examples {
        totals[example.label] += 1;
        groups[example.label].extend(&example.group);
    }
    let mut units: BTreeMap<Unit, Vec<usize>> = BTreeMap::new();
    for (index, example) in examples.iter().enumerate() {
        let group = example.group.as_deref().filter(|_| groups[example.label].len() > 1);
        units.entry(group.map_or(Unit::Picture(example.content), Unit::Group)).or_default().push(index);
    }
    let mut units: Vec<Vec<usize>> = units.into_values().collect();
    units.shuffle(&mut Pcg64Mcg::seed_from_u64(seed));

    let misfit = |held: &[usize]| {
        held.iter()
            .zip(&totals)
            .map(|(&held, &total)| (held as f64 / total.max(1) as f64 - share).powi(2))
            .sum::<f64>()
    };
    let (mut held, mut is_held) = (vec![0; classes.len()], vec![false; examples.len()]);
    let with = |held: &[usize], unit: &[usize]| {
        let mut counts = held.to_vec();
        unit.iter().for_each(|&index| counts[examples[index].label] += 1);
        counts.iter().zip(&totals).all(|(held, total)| 2 * held <= *total).then_some(counts)
    };
    for unit in &units {
        if let Some(counts) = with(&held, unit).filter(|counts| misfit(counts) < misfit(&held)) {
            unit.iter().for_each(|&index| is_held[index] = true);
            held = counts;
        }
    }
    // With a few large groups none may bring the shares closer, yet validation was asked for.
    let possible = units.iter().filter_map(|unit| Some((with(&held, unit)?, unit)));
    if let Some((counts, unit)) = possible
        .min_by(|a, b| misfit(&a.0).total_cmp(&misfit(&b.0)))
        .filter(|_| share > 0.0 && !is_held.contains(&true))
    {
        unit.iter().for_each(|&index| is_held[index] = true);
        held = counts;
    }
    for (label, class) in classes.iter().enumerate().filter(|&(label, _)| share > 0.0 && totals[label] > 0) {
        if held[label] == 0 {
            progress.note(&format!(
                "Every {class} stays in training, so validation says nothing about that class."
            ));
        } else if groups[label].len() == 1 {
            progress.note(&format!("Every {class} is in one group, so that class is split at random and its validation is optimistic."));
        }
    }
    let mut is_held = is_held.into_iter();
    examples.into_iter().partition(|_| is_held.next() == Some(false))
}

#[cfg(test)]
mod tests {
    use rand::RngExt;

    use super::*;

    fn examples(rows: impl IntoIterator<Item = (usize, Option<usize>)>) -> Vec<Example> {
        let example = |(slot, (label, group)): (usize, (usize, Option<usize>))| Example {
            slot,
            label,
            dataset: 0,
            content: slot as u64,
            group: group.map(|group| group.to_string()),
        };
        rows.into_iter().enumerate().map(example).collect()
    }

    fn run(examples: Vec<Example>, share: f64, seed: u64) -> (Vec<Example>, Vec<Example>) {
        split(examples, &["a", "b", "c"].map(String::from), share, seed, &())
    }

    fn counts(set: &[Example]) -> [usize; 3] {
        [0, 1, 2].map(|label| set.iter().filter(|example| example.label == label).count())
    }

    #[test]
    fn without_groups_each_class_gives_its_share() {
        let all = examples(
            [(0, 200), (1, 40), (2, 1)].into_iter().flat_map(|(label, count)| vec![(label, None); count]),
        );
        assert_eq!(counts(&run(all.clone(), 0.15, 1).1), [30, 6, 0]);
        assert_eq!(run(all.clone(), 0.0, 1), (all, Vec::new()));
    }

    #[test]
    fn no_group_is_on_both_sides_and_every_class_is_learned() {
        for seed in 0..100 {
            let mut random = Pcg64Mcg::seed_from_u64(seed);
            let groups = random.random_range(3..12);
            let all =
                examples((0..300).map(|_| (random.random_range(0..3), Some(random.random_range(0..groups)))));
            let (learned, held) = run(all.clone(), 0.15, seed);
            assert!(!held.is_empty() && learned.len() + held.len() == 300);
            assert!(held.iter().all(|held| learned.iter().all(|learned| learned.group != held.group)));
            assert!(counts(&learned).iter().zip(counts(&all)).all(|(learned, all)| 2 * learned >= all));
        }
    }

    #[test]
    fn of_groups_that_are_all_too_large_the_smallest_is_held_out() {
        let all = examples(
            [(0, 35), (1, 32), (2, 33)].into_iter().flat_map(|(group, count)| vec![(0, Some(group)); count]),
        );
        assert!((0..10).all(|seed| run(all.clone(), 0.15, seed).1.len() == 32));
    }

    #[test]
    fn a_class_from_one_patient_is_split_at_random() {
        let all = examples((0..200).map(|index| (0, Some(index % 10))).chain(vec![(1, Some(99)); 40]));
        assert_eq!(counts(&run(all, 0.2, 3).1), [40, 8, 0]);
    }

    #[test]
    fn copies_of_a_picture_stay_together() {
        let mut all = examples(vec![(0, None); 100]);
        all.iter_mut().for_each(|example| example.content /= 2);
        let (learned, held) = run(all, 0.3, 5);
        assert!(
            held.len() == 30
                && held.iter().all(|held| learned.iter().all(|learned| learned.content != held.content))
        );
    }
}
