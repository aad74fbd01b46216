//! Measuring and analysing phase captures.

use leukos::io::Frame;

use crate::drawing::{domes, noise};
use crate::workspace::{Row, Workspace, rows};

const FEATURES: [&str; 6] = [
    "area_um2",
    "circularity",
    "equivalent_diameter_um",
    "optical_height_max_um",
    "optical_height_variance_um2",
    "energy",
];

/// Compares with what `scripts/feature_values.py` recorded from OpenCV and scikit-image.
pub fn assert_features_equal_the_peers(case: &str, measured: &[Row], tolerance: f64) {
    let recorded: std::collections::HashMap<String, Vec<[f64; 9]>> =
        serde_json::from_str(include_str!("features.json")).unwrap();
    assert_eq!(measured.len(), recorded[case].len(), "{case}");
    for [frame, x, y, features @ ..] in &recorded[case] {
        let row = measured
            .iter()
            .find(|row| {
                row.number("frame") == *frame && (row.number("x") - x).hypot(row.number("y") - y) < 0.1
            })
            .unwrap();
        for (column, expected) in FEATURES.iter().zip(features) {
            assert!(
                (row.number(column) / expected - 1.0).abs() < tolerance,
                "{case} {frame} {column}: {} for {expected}",
                row.number(column)
            );
        }
    }
}

/// Cells on an uneven background must measure as they do on none.
fn assert_background_vanishes(
    size: [usize; 2],
    scenes: &[Vec<[f32; 3]>],
    background: impl Fn(f32, f32) -> f32,
    name: &str,
) -> Vec<Row> {
    let space = Workspace::new();
    space.capture("clean.tif", scenes.iter().map(|scene| domes(size, scene, |_, _| 0.0)));
    space.capture("uneven.tif", scenes.iter().map(|scene| domes(size, scene, &background)));
    space.run("analyze uneven.tif -o run");
    assert_eq!(space.json("run/summary.json")["sources"][0]["background"], name);
    let (expected, found) =
        (rows(&space.run("measure clean.tif --background none")), space.table("run/cells.csv"));
    assert_eq!(found.len(), scenes.iter().map(Vec::len).sum::<usize>());
    for (found, expected) in found.iter().zip(&expected) {
        assert!(
            FEATURES.iter().all(|column| (found.number(column) / expected.number(column) - 1.0).abs() < 0.01),
            "cell {}",
            found.text("id")
        );
    }
    found
}

fn tilt(x: f32, y: f32) -> f32 {
    1.5 + 0.008 * x - 0.004 * y
}

#[test]
fn tangled_shapes_measure_as_in_opencv_and_scikit_image() {
    let space = Workspace::new();
    let frame = |frame: usize| Frame {
        width: 83,
        height: 61,
        values: (0..61 * 83).map(|index| (noise(frame * 61 * 83 + index) * 1000.0).round() / 750.0).collect(),
    };
    space.capture("tangle.npy", (0..3).map(frame));
    assert_features_equal_the_peers(
        "tangle",
        &rows(&space.run("measure tangle.npy --pixel-size 0.6 --wavelength 530 --background none")),
        1e-4,
    );
}

#[test]
fn the_focus_features_of_a_cone_have_their_closed_forms() {
    let space = Workspace::new();
    let cone = |x: f32, y: f32| 4.0 - 0.1 * (x - 50.0).hypot(y - 50.0);
    space.capture("cone.tif", [domes([101, 101], &[], cone)]);
    let cell = &rows(&space.run("measure cone.tif --background none"))[0];
    let (radians, per_um) = (|column| cell.number(column) * std::f64::consts::TAU / 0.53, 0.1 / 0.345);
    assert!((radians("optical_height_mean_um") - (0.8 + 3.2 / 3.0)).abs() < 0.01);
    let volume = std::f64::consts::PI * (32.0 * 0.345_f64).powi(2) * (0.8 + 3.2 / 3.0);
    assert!(
        (radians("optical_volume_um3") / volume - 1.0).abs() < 0.01
            && (radians("dry_mass_pg") * 0.19 / volume - 1.0).abs() < 0.01
    );
    assert!((cell.number("solidity") - 1.0).abs() < 1e-6 && (cell.number("aspect_ratio") - 1.0).abs() < 1e-3);
    // Neighbours differ by a level times the cosine of their direction, or √2 times that, and rounding adds a sixth.
    assert!((cell.number("texture_contrast") - (0.75 + 1.0 / 6.0)).abs() < 0.05);
    assert!((radians("edge_steepness") - per_um).abs() < 0.001);
    assert!((radians("halo_um") - (0.8 - 1.25 * per_um)).abs() < 0.06);
    assert!((radians("surrounding_noise_um") - 2.0 * per_um / 12_f64.sqrt()).abs() < 0.015);
}

#[test]
fn a_few_frames_lose_their_plane() {
    let cells = assert_background_vanishes(
        [150, 90],
        &[vec![[40.0, 30.0, 13.0], [149.0, 60.0, 14.0]], vec![]],
        tilt,
        "plane",
    );
    assert_eq!(
        cells.iter().map(|cell| (cell.flag("at_edge"), cell.flag("expert_gate"))).collect::<Vec<_>>(),
        [(false, true), (true, false)]
    );
}

#[test]
fn a_cell_that_sits_still_is_measured_and_is_not_stuck() {
    for size in [[50, 50], [200, 60]] {
        let cells = assert_background_vanishes(size, &vec![vec![[25.0, 25.0, 16.0]]; 25], tilt, "median");
        assert!(cells.iter().all(|cell| !cell.flag("stuck")));
    }
}

#[test]
fn a_stuck_cell_is_marked_and_the_channels_wall_is_no_cell() {
    let scenes: Vec<_> = (0..30)
        .map(|frame| vec![[60.0, 25.0, 12.0], [20.0 + 160.0 * noise(frame + 40), 70.0, 13.0]])
        .collect();
    let cells = assert_background_vanishes(
        [200, 110],
        &scenes,
        |x, y| tilt(x, y) + if (98.0..104.0).contains(&y) { 2.0 } else { 0.0 },
        "median",
    );
    assert!(cells.iter().all(|cell| cell.flag("stuck") == (cell.number("y") < 40.0)));
}

#[test]
fn a_crowded_lane_leaves_no_trace() {
    for spacing in [34.0, 52.0] {
        let scene = |frame: usize| {
            (0..5).map(|cell| [16.0 + spacing * (cell as f32 + noise(frame + 70)), 30.0, 13.0]).collect()
        };
        let cells = assert_background_vanishes(
            [(6.0 * spacing) as usize, 60],
            &(0..40).map(scene).collect::<Vec<_>>(),
            tilt,
            "median",
        );
        assert!(cells.iter().all(|cell| !cell.flag("stuck")));
    }
}

#[test]
fn units_background_files_and_missing_pixels_give_the_same_cell() {
    let space = Workspace::new();
    let ripple = |x: f32, _| (x / 5.0).sin();
    let cell = |background: &dyn Fn(f32, f32) -> f32| domes([70, 60], &[[30.0, 30.0, 13.0]], background);
    let clean = cell(&|_, _| 0.0);
    space.capture("clean.tif", [clean.clone()]);
    space.capture(
        "nm.tif",
        [Frame {
            values: clean.values.iter().map(|phase| phase * 530.0 / std::f32::consts::TAU).collect(),
            ..clean
        }],
    );
    space.capture("holes.tif", [cell(&|x, _| if x < 4.0 { f32::NAN } else { 0.0 })]);
    space.capture("folder/rippled.tif", [cell(&ripple)]);
    space.capture("folder/empty.tif", [domes([70, 60], &[], ripple)]);
    let expected = &rows(&space.run("measure clean.tif"))[0];
    for line in [
        "measure nm.tif --phase-unit nm",
        "measure holes.tif",
        "measure folder --background folder/empty.tif",
    ] {
        let found = rows(&space.run(line));
        assert!(
            found.len() == 1
                && FEATURES
                    .iter()
                    .all(|column| (found[0].number(column) / expected.number(column) - 1.0).abs() < 1e-4),
            "{line}"
        );
    }
    assert!(space.exits(1, "measure nm.tif").1.contains("--phase-unit nm"));
}

#[test]
fn the_demo_flags_its_faults_and_keeps_its_good_cells() {
    let space = Workspace::new();
    assert!(space.path(space.run("demo").trim()).is_file());
    let cells = space.table("leukos-demo/cells.csv");
    assert_eq!(cells.len(), space.table("leukos-demo/simulated.truth.csv").len());
    let flagged = |labels: &[&str]| {
        let members: Vec<_> = cells.iter().filter(|cell| labels.contains(&cell.text("label"))).collect();
        members.iter().filter(|cell| cell.flag("outlier")).count() as f64 / members.len() as f64
    };
    assert!(flagged(&["neutrophil", "lymphocyte", "monocyte", "eosinophil"]) < 0.025);
    for fault in ["defocus_7.5", "defocus_15", "noise", "border", "doublet", "debris"] {
        assert!(flagged(&[fault]) > 0.95, "{fault}");
    }
    let report = space.text("leukos-demo/report.html");
    assert!(
        report.contains("Simulated data") && !report.contains("src=\"http") && !report.contains("<script")
    );
}

#[test]
fn a_run_screens_itself_says_so_and_does_not_depend_on_threads() {
    let space = Workspace::new();
    space.run("simulate -o patients/a.tif --cells 200 --seed 1");
    space.run("simulate -o patients/b.npz --cells 100 --seed 2");
    space.run("analyze patients -o one --threads 1");
    space.run("analyze patients -o three --threads 3");
    assert!(space.text("one/report.html").contains("relative to this run"));
    let (summary, cells) = (space.json("one/summary.json"), space.table("one/cells.csv"));
    assert_eq!([&summary["samples"][0]["cells"], &summary["samples"][1]["cells"]], [200, 100]);
    assert_eq!(summary["outliers"], cells.iter().filter(|cell| cell.flag("outlier")).count());
    assert_eq!(
        ["reference_cells", "reference_strays"]
            .map(|key| summary["screening"][key].as_u64().unwrap() as usize)
            .iter()
            .sum::<usize>(),
        cells
            .iter()
            .filter(|cell| cell.flag("expert_gate")
                && !cell.flag("at_edge")
                && cell.number("defocus_score") <= 1.0)
            .count()
    );

    let views = ["cells.csv", "summary.json", "report.html"];
    views.iter().for_each(|view| std::fs::remove_file(space.path(&format!("three/{view}"))).unwrap());
    space.run("report three");
    assert!(
        views.iter().all(|view| space.bytes(&format!("one/{view}")) == space.bytes(&format!("three/{view}")))
    );
    let database = rusqlite::Connection::open(space.path("one/run.sqlite")).unwrap();
    let thumbnail: Vec<u8> = database
        .query_row(
            "SELECT image FROM thumbnails JOIN cells USING (id) WHERE expert_gate AND area_um2 < 80",
            [],
            |row| row.get(0),
        )
        .unwrap();
    assert_eq!(image::load_from_memory(&thumbnail).unwrap().into_luma8().dimensions(), (50, 50));
}

#[test]
fn too_few_cells_are_measured_but_not_screened() {
    let space = Workspace::new();
    space.capture("few.tif", [domes([70, 60], &[[30.0, 30.0, 13.0]], tilt)]);
    space.capture("none.tif", [domes([70, 60], &[], tilt)]);
    space.run("analyze few.tif none.tif -o run");
    let cells = space.table("run/cells.csv");
    assert!(
        cells.len() == 1 && leukos::screening::COLUMNS.iter().all(|column| cells[0].text(column).is_empty())
    );
    assert!(space.text("run/report.html").contains("too few pass the expert gate"));
    assert_eq!(space.json("run/summary.json")["samples"][1]["cells"], 0);
    space.run("analyze none.tif -o run");
    assert!(space.table("run/cells.csv").is_empty());
}
