//! Detectors on tables whose answers are known.

use leukos_som::{Detector, Deviation, Error, Lattice, Map, Preset, Scaling, Settings};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

const COLUMNS: [&str; 3] = ["a", "b", "c"];

/// Two correlated columns and a third on another scale.
fn table(rows: usize, seed: u64) -> Vec<f32> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let mut bell = || (0..6).map(|_| random.random_range(-1.0..1.0)).sum::<f32>();
    (0..rows)
        .flat_map(|_| [(); 3].map(|()| bell()))
        .collect::<Vec<_>>()
        .chunks(3)
        .flat_map(|z| [z[0], z[0] + 0.3 * z[1], 500.0 + 40.0 * z[2]])
        .collect()
}

fn fit(rows: &[f32], settings: &Settings) -> Detector {
    Detector::fit(&COLUMNS, rows, None, settings).unwrap()
}

#[test]
fn the_default_rejects_about_one_new_reference_row_in_a_hundred() {
    let verdicts = fit(&table(4000, 1), &Settings::default()).score(&table(40_000, 2));
    let rejected = verdicts.iter().filter(|verdict| verdict.outlier).count();
    assert!((240..560).contains(&rejected), "{rejected}");
}

#[test]
fn the_papers_threshold_is_two_deviations_above_the_mean() {
    let rows = table(900, 3);
    let detector = fit(&rows, &Settings::of(Preset::Paper));
    let errors: Vec<f32> = detector.score(&rows).iter().map(|verdict| verdict.hit.unwrap().error).collect();
    let mean = errors.iter().sum::<f32>() / 900.0;
    let deviation = (errors.iter().map(|error| error * error).sum::<f32>() / 900.0 - mean * mean).sqrt();
    assert!((detector.threshold() / (mean + 2.0 * deviation) - 1.0).abs() < 1e-4);
    assert!(detector.map().lattice().nodes().abs_diff(150) < 8);
    assert!(detector.map().weights().iter().all(|weight| (-0.01..1.01).contains(weight)));
}

#[test]
fn sides_follow_the_two_largest_variances() {
    let grid: Vec<f32> =
        (0..1600).flat_map(|index| [2.0 * (index / 40) as f32, (index % 40) as f32, 0.0]).collect();
    let settings = Settings { scaling: Scaling::None, epochs: Some(1), ..Settings::of(Preset::Paper) };
    assert_eq!(fit(&grid, &settings).map().lattice(), Lattice::new(29, 7).unwrap());
}

#[test]
fn the_paper_balances_labels_and_the_default_keeps_every_row() {
    let labels: Vec<String> = (0..300).map(|row| if row < 40 { "rare" } else { "common" }.into()).collect();
    for (preset, expected) in [(Preset::Paper, [40, 40]), (Preset::Default, [260, 40])] {
        let detector = Detector::fit(&COLUMNS, &table(300, 4), Some(&labels), &Settings::of(preset)).unwrap();
        assert_eq!(
            ["common", "rare"].map(|label| detector.fitting().hits[label].iter().sum::<u32>()),
            expected
        );
    }
}

#[test]
fn a_sorted_table_gives_as_good_a_map() {
    let shuffled = table(3000, 5);
    let mut sorted = shuffled.as_chunks::<3>().0.to_vec();
    sorted.sort_by(|a, b| a[0].total_cmp(&b[0]));
    let settings = Settings { epochs: Some(1), ..Settings::of(Preset::Paper) };
    let [a, b] = [&shuffled[..], sorted.as_flattened()].map(|rows| fit(rows, &settings).fitting().mean_error);
    assert!((a / b - 1.0).abs() < 0.05, "{a} and {b}");
}

#[test]
fn an_outlier_names_its_column_and_an_incomplete_row_is_no_inlier() {
    let detector = fit(&table(1000, 6), &Settings::default());
    let rows = [0.0, 0.0, 500.0, 0.0, 0.0, -900.0, f32::NAN, 0.0, 500.0, 0.0, f32::INFINITY, 500.0];
    let verdicts = detector.score(&rows);
    assert_eq!(
        verdicts.iter().map(|verdict| (verdict.outlier, verdict.hit.is_some())).collect::<Vec<_>>(),
        [(false, true), (true, true), (true, false), (true, false)]
    );
    let deviations = detector.deviations(&rows[3..6], verdicts[1].hit.unwrap().node, &detector.prototypes());
    assert_eq!(deviations, [Deviation { column: 2, high: false }]);
}

#[test]
fn prototypes_lie_on_their_own_nodes() {
    let detector = fit(&table(500, 7), &Settings::default());
    for (node, verdict) in detector.score(&detector.prototypes()).into_iter().enumerate() {
        assert!(verdict.hit.is_some_and(|hit| hit.node == node && hit.error < 1e-4));
    }
}

#[test]
fn degenerate_tables_give_a_result_or_a_message() {
    for rows in [vec![], table(2, 8), [1.0, 2.0, 3.0].repeat(50), vec![f32::NAN; 90]] {
        assert!(matches!(Detector::fit(&COLUMNS, &rows, None, &Settings::default()), Err(Error::Rows(_))));
    }
    let two_rows_and_a_constant = [1.0, 2.0, 3.0, 4.0, 5.0, 3.0].repeat(30);
    for preset in [Preset::Default, Preset::Paper] {
        let verdicts =
            fit(&two_rows_and_a_constant, &Settings::of(preset)).score(&[1.0, 2.0, 3.0, 1.0, 2.0, 4.0]);
        assert!(!verdicts[0].outlier && verdicts[1].outlier, "{preset:?}");
    }
}

#[test]
fn files_are_the_same_on_any_number_of_threads_and_come_back_whole() {
    let rows = table(700, 9);
    let [one, five] = [1, 5].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| fit(&rows, &Settings::default()))
    });
    let bytes = one.to_bytes().unwrap();
    assert_eq!(bytes, five.to_bytes().unwrap());
    let read = Detector::from_bytes(&bytes).unwrap();
    assert_eq!((read.score(&rows), read.fitting()), (one.score(&rows), one.fitting()));

    assert!(matches!(Detector::from_bytes(&bytes[..bytes.len() - 4]), Err(Error::Damaged(_))));
    let version = bytes.windows(10).position(|window| window == br#"version\":"#).unwrap() + 10;
    let newer = [&bytes[..version], b"7", &bytes[version + 1..]].concat();
    assert!(matches!(Detector::from_bytes(&newer), Err(Error::Newer(7))));
}

#[test]
fn a_map_whose_weights_are_its_positions_has_a_flat_distance_map() {
    for (columns, rows) in [(4, 4), (3, 5), (6, 2)] {
        let lattice = Lattice::new(columns, rows).unwrap();
        let positions: Vec<f32> =
            (0..lattice.nodes()).flat_map(|node| lattice.position(node).map(|value| 3.0 * value)).collect();
        assert!(
            Map::new(lattice, &positions).distance_map().iter().all(|distance| (distance - 3.0).abs() < 1e-5)
        );
    }
}
