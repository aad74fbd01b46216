//! Detectors on tables whose answers are known.

use leukos_som::{
    Algorithm, Detector, Deviation, Error, Lattice, Map, Metric, Moments, Neighbourhood, Preset, Scaling,
    Settings, Shape, Threshold, Topology, cross_validate,
};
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
    assert_eq!(fit(&grid, &settings).map().lattice().shape(), Shape::new(29, 7).unwrap());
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
fn an_outlier_names_its_column_and_a_row_that_cannot_be_scored_is_no_inlier() {
    let detector = fit(&table(1000, 6), &Settings::default());
    let rows = [0.0, 0.0, 500.0, 0.0, 0.0, -900.0, f32::NAN, f32::NAN, 500.0, 0.0, f32::INFINITY, 500.0];
    let verdicts = detector.score(&rows);
    assert_eq!(
        verdicts.iter().map(|verdict| (verdict.outlier, verdict.hit.is_some())).collect::<Vec<_>>(),
        [(false, true), (true, true), (true, false), (true, false)]
    );
    let deviations = detector.deviations(&rows[3..6], verdicts[1].hit.unwrap().node);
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
        let lattice = Lattice::from(Shape::new(columns, rows).unwrap());
        let positions: Vec<f32> =
            (0..lattice.nodes()).flat_map(|node| lattice.position(node).map(|value| 3.0 * value)).collect();
        assert!(
            Map::new(lattice, Metric::Euclidean, &positions)
                .distance_map()
                .iter()
                .all(|distance| (distance - 3.0).abs() < 1e-5)
        );
    }
}

fn flagged(detector: &Detector, rows: &[f32]) -> f32 {
    detector.score(rows).iter().filter(|verdict| verdict.outlier).count() as f32 / (rows.len() / 3) as f32
}

/// Rows that break the bond between the first two columns, each of which stays in its usual range.
fn unbonded(rows: usize, seed: u64) -> Vec<f32> {
    let mut random = Pcg64Mcg::seed_from_u64(seed);
    let row = |row: &[f32]| {
        let apart = random.random_range(2.0..3.0) * if random.random() { 1.0 } else { -1.0 };
        [0.3 * row[0] + apart, 0.3 * row[0] - apart, row[2]]
    };
    table(rows, seed).chunks(3).flat_map(row).collect()
}

#[test]
fn a_reference_with_outliers_in_it_still_finds_them() {
    let rows = [table(3000, 10), unbonded(150, 11)].concat();
    let (trimmed, trusting) =
        (fit(&rows, &Settings::default()), fit(&rows, &Settings { trim: false, ..Settings::default() }));
    assert!((135..165).contains(&trimmed.fitting().strays), "{}", trimmed.fitting().strays);
    assert!(flagged(&trimmed, &unbonded(500, 12)) > 0.99 && flagged(&trusting, &unbonded(500, 12)) < 0.5);
    assert!((0.005..0.018).contains(&flagged(&trimmed, &table(20_000, 13))));
}

#[test]
fn a_rare_class_that_is_labelled_stays_normal_and_names_its_nodes() {
    let far =
        |rows: Vec<f32>| rows.chunks(3).flat_map(|row| [row[0] + 30.0, row[1], row[2]]).collect::<Vec<_>>();
    let labels: Vec<String> =
        (0..3090).map(|row| if row < 3000 { "common" } else { "rare" }.into()).collect();
    let detector = Detector::fit(
        &COLUMNS,
        &[table(3000, 14), far(table(90, 15))].concat(),
        Some(&labels),
        &Settings::default(),
    )
    .unwrap();
    let (names, clusters) = (detector.node_labels().unwrap(), detector.node_clusters(6));
    let mut seen = Vec::new();
    for (rows, name) in [(table(300, 16), "common"), (far(table(300, 17)), "rare")] {
        let nodes: Vec<usize> =
            detector.score(&rows).iter().map(|verdict| verdict.hit.unwrap().node).collect();
        assert!(nodes.iter().all(|&node| names[node] == (name, 1.0)), "{name}");
        // All of the 1% that is rejected would be a third of the rare class.
        assert!(flagged(&detector, &rows) < 0.33, "{name}");
        seen.push(nodes.iter().map(|&node| clusters[node]).collect::<Vec<_>>());
    }
    assert!(seen[0].iter().all(|cluster| !seen[1].contains(cluster)));
    let unlabelled = fit(&[table(3000, 14), far(table(90, 15))].concat(), &Settings::default());
    assert!(unlabelled.node_labels().is_none() && flagged(&unlabelled, &far(table(300, 17))) == 1.0);
}

#[test]
fn a_small_population_far_from_the_others_is_no_stray() {
    let far: Vec<f32> =
        table(240, 37).chunks(3).flat_map(|row| [0.5 * row[0] + 25.0, 0.5 * row[1] + 25.0, row[2]]).collect();
    let detector = fit(&[table(3000, 38), far.clone()].concat(), &Settings::default());
    assert!(
        detector.fitting().strays < 20 && flagged(&detector, &far) < 0.05,
        "{}",
        detector.fitting().strays
    );
}

#[test]
fn without_whitening_a_gap_gives_the_partial_distance() {
    for metric in [Metric::Euclidean, Metric::Manhattan, Metric::Chebyshev] {
        let detector =
            fit(&table(300, 18), &Settings { scaling: Scaling::None, metric, ..Settings::default() });
        let partial = detector
            .map()
            .weights()
            .chunks(3)
            .map(|node| metric.distance(&[node[0], node[2]], &[1.0, 470.0]));
        let expected = partial.fold(f32::MAX, f32::min) * [1.5_f32.sqrt(), 1.5, 0.0, 1.0][metric as usize];
        assert!(
            (detector.score(&[1.0, f32::NAN, 470.0])[0].hit.unwrap().error / expected - 1.0).abs() < 1e-4,
            "{metric:?}"
        );
    }
}

#[test]
fn gaps_in_half_of_the_references_rows_leave_a_good_detector() {
    let with_gaps = |mut rows: Vec<f32>| {
        rows.chunks_mut(3).enumerate().for_each(|(index, row)| row[index % 3] = f32::NAN);
        rows
    };
    let detector = fit(&[with_gaps(table(1500, 19)), table(1500, 20)].concat(), &Settings::default());
    assert!(detector.fitting().rows > 2950 && flagged(&detector, &unbonded(300, 21)) > 0.99);
    assert!(
        flagged(&detector, &with_gaps(table(3000, 22))) < 0.03 && flagged(&detector, &table(3000, 23)) < 0.05
    );
    assert!(detector.score(&[f32::NAN, 0.0, 2000.0])[0].outlier);
}

#[test]
fn every_kind_of_map_learns_and_comes_back_from_its_file() {
    let (rows, mut turn) = (table(1500, 24), 0);
    for (&metric, &neighbourhood) in
        Metric::ALL.iter().flat_map(|metric| Neighbourhood::ALL.iter().map(move |kind| (metric, kind)))
    {
        for &algorithm in Algorithm::ALL.iter().filter(|&&algorithm| {
            algorithm == Algorithm::Online || neighbourhood != Neighbourhood::MexicanHat
        }) {
            turn += 1;
            let (topology, toroidal, threshold) =
                (Topology::ALL[turn % 2], turn % 4 < 2, Threshold::RULES[turn % 5 % 3].1);
            let settings = Settings {
                metric,
                neighbourhood,
                algorithm: Some(algorithm),
                topology,
                toroidal,
                threshold,
                ..Settings::default()
            };
            let detector = fit(&rows, &settings);
            let (scaled, map) = (detector.scale(&rows), detector.map());
            let of_rows = Map::new(map.lattice(), metric, &scaled[..map.weights().len()]);
            let later = &scaled[map.weights().len()..];
            // As many rows, taken as nodes, are what a map that has learned anything should rival.
            let slack = if neighbourhood == Neighbourhood::MexicanHat { 4.0 } else { 1.3 };
            assert!(
                map.quantization_error(later) < slack * of_rows.quantization_error(later),
                "{settings:?}"
            );
            assert!(flagged(&detector, &rows) < 0.12, "{settings:?}");
            assert_eq!(
                Detector::from_bytes(&detector.to_bytes().unwrap()).unwrap().score(&rows),
                detector.score(&rows),
                "{settings:?}"
            );
        }
    }
}

#[test]
fn the_default_map_of_a_sheet_is_ordered_and_the_papers_is_not() {
    let sheet: Vec<f32> =
        table(6000, 25).chunks(3).flat_map(|row| [row[0], 0.1 * row[0] * row[0], row[2]]).collect();
    let [default, paper] = [Preset::Default, Preset::Paper].map(|preset| {
        fit(&sheet, &Settings { scaling: Scaling::Standard, ..Settings::of(preset) }).fitting().clone()
    });
    assert!(
        default.topographic_error < Some(0.15) && default.topographic_error < paper.topographic_error,
        "{:?}",
        default.topographic_error
    );
    assert!(default.mean_error < 1.1 * paper.mean_error);
}

#[test]
fn topographic_error_counts_rows_whose_two_nearest_nodes_are_apart() {
    let map = Map::new(Shape::new(4, 1).unwrap().into(), Metric::Euclidean, &[0.0, 10.0, 20.0, 1.0]);
    assert_eq!(map.topographic_error(&[0.2, 12.0, 19.0, 7.0]), 0.5);
}

#[test]
fn a_batch_update_is_the_neighbourhoods_weighted_mean() {
    let (lattice, rows) =
        (Lattice::new(Shape::new(7, 4).unwrap(), Topology::Rectangular, false).unwrap(), table(200, 26));
    let mut map = Map::new(lattice, Metric::Euclidean, &table(28, 27));
    let winners: Vec<[f32; 2]> = map.hits(&rows).iter().map(|hit| lattice.position(hit.node)).collect();
    map.update(&map.sums(&rows), Neighbourhood::Gaussian, 2.0);
    for node in 0..28 {
        let [x, y] = lattice.position(node);
        let shares: Vec<f32> = winners
            .iter()
            .map(|winner| (-((winner[0] - x).powi(2) + (winner[1] - y).powi(2)) / 8.0).exp())
            .collect();
        let mean = rows.chunks(3).zip(&shares).map(|(row, share)| row[2] * share).sum::<f32>()
            / shares.iter().sum::<f32>();
        assert!((map.node(node)[2] - mean).abs() < 0.01, "{node}");
    }
}

#[test]
fn workers_make_the_map_that_one_process_makes() {
    let (rows, settings) =
        (table(3000, 28), Settings { algorithm: Some(Algorithm::Batch), ..Settings::default() });
    let parts: Vec<&[f32]> = rows.chunks(3 * 701).collect();
    let mut moments = Moments::of(&[], 3);
    parts.iter().for_each(|part| moments.merge(&Moments::of(part, 3)).unwrap());
    let mut detector = Detector::untrained(&COLUMNS, &moments, &settings).unwrap();
    for epoch in 0..detector.epochs() {
        let (worker, mut sums) =
            (Detector::from_bytes(&detector.to_bytes().unwrap()).unwrap(), detector.sums(&[]));
        parts.iter().for_each(|part| sums.merge(&worker.sums(part)).unwrap());
        detector.update(&sums, epoch);
    }
    assert!(
        detector
            .map()
            .weights()
            .iter()
            .zip(fit(&rows, &settings).map().weights())
            .all(|(a, b)| (a - b).abs() < 1e-5)
    );
    detector.calibrate(&table(5000, 29), None).unwrap();
    assert!((0.005..0.016).contains(&flagged(&detector, &table(20_000, 30))));
}

#[test]
fn continuing_learns_new_rows_and_keeps_the_old() {
    let shifted =
        |seed| table(2000, seed).chunks(3).flat_map(|row| [row[0], row[1] + 2.5, row[2]]).collect::<Vec<_>>();
    let mut detector = fit(&table(2000, 31), &Settings::default());
    assert!(flagged(&detector, &shifted(32)) > 0.9);
    detector.continue_fit(&shifted(33), None).unwrap();
    let shares = [flagged(&detector, &shifted(32)), flagged(&detector, &table(2000, 34))];
    assert!(shares.iter().all(|&share| share < 0.05) && detector.fitting().rows == 4000, "{shares:?}");
    assert!(detector.score(&[0.0, -6.0, 500.0])[0].outlier);
}

#[test]
fn a_threshold_for_each_node_follows_the_local_spread() {
    let rows: Vec<f32> = table(8000, 35)
        .chunks(3)
        .enumerate()
        .flat_map(|(index, row)| {
            let (centre, spread) = [(0.0, 0.1), (20.0, 1.0)][index % 2];
            [centre + spread * row[0], spread * row[1], 0.0]
        })
        .collect();
    let flags = |threshold| {
        let settings = Settings {
            scaling: Scaling::None,
            shape: Some(Shape::new(6, 2).unwrap()),
            threshold,
            trim: false,
            ..Settings::default()
        };
        Vec::from_iter(
            fit(&rows, &settings)
                .score(&[0.0, 0.0, 0.45, 20.0, 0.0, 0.45])
                .iter()
                .map(|verdict| verdict.outlier),
        )
    };
    assert_eq!([flags(Threshold::NodeMad), flags(Threshold::TwoSigma)], [[true, false], [false, false]]);
}

#[test]
fn cross_validation_shows_what_a_wide_neighbourhood_trades() {
    let [narrow, wide] = [1.0, 6.0].map(|sigma| {
        cross_validate(
            &COLUMNS,
            &table(2000, 36),
            None,
            &Settings { sigma: Some(sigma), ..Settings::of(Preset::Paper) },
        )
        .unwrap()
    });
    assert!(
        narrow.quantization_error < wide.quantization_error
            && narrow.topographic_error > wide.topographic_error
    );
}
