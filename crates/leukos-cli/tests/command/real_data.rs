//! Real images, which are not in the repository: `docs/development.md` says where they go.

use std::path::{Path, PathBuf};

use leukos::io::{PHOTO_EXTENSIONS, Stack, find_files};

use crate::phase::assert_features_equal_the_peers;
use crate::workspace::{Workspace, rows};

const RED_CELLS: &str = "phase/red-cells-in-flow/blood_rbc_qpi_data.rtdc";
const HL60: &str = "phase/hl60/series.h5";

pub fn folder() -> PathBuf {
    std::env::var_os("LEUKOS_DATA")
        .map_or_else(|| Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../shared/data"), PathBuf::from)
}

/// `None` skips the test. Data that `LEUKOS_DATA` names must be there.
pub fn workspace() -> Option<Workspace> {
    let present = folder().is_dir();
    assert!(present || std::env::var_os("LEUKOS_DATA").is_none(), "LEUKOS_DATA names no folder");
    present.then(Workspace::new)
}

#[test]
fn analyze_needs_no_options() {
    let Some(space) = workspace() else { return };
    for (input, cells, frames, screened) in
        [(RED_CELLS, 12, 8, false), (HL60, 140, 140, true), ("smear/cellavision/crops --crops", 50, 50, true)]
    {
        space.run(&format!("analyze $DATA/{input} -o run"));
        let summary = space.json("run/summary.json");
        assert_eq!([&summary["cells"], &summary["frames"], &summary["stuck"]], [cells, frames, 0], "{input}");
        assert!(space.table("run/cells.csv").iter().all(|cell| cell.text("outlier").is_empty() != screened));
    }
}

#[test]
fn features_equal_opencv_and_scikit_image() {
    let Some(space) = workspace() else { return };
    for (input, options) in [(RED_CELLS, ""), (HL60, ""), ("phase/adherent/qpi15.tif", " --wavelength 650")] {
        let cells = rows(&space.run(&format!("measure $DATA/{input} --background none{options}")));
        assert_eq!(cells.iter().any(|cell| cell.flag("at_edge")), input != HL60);
        assert_features_equal_the_peers(input, &cells, 1e-4);
    }
}

#[test]
fn the_median_does_not_eat_into_a_still_cell() {
    let Some(space) = workspace() else { return };
    let [auto, none] = ["auto", "none"]
        .map(|background| rows(&space.run(&format!("measure $DATA/{HL60} --background {background}"))));
    for column in ["area_um2", "optical_height_max_um"] {
        assert!(
            auto.iter()
                .zip(&none)
                .all(|(auto, none)| (auto.number(column) / none.number(column) - 1.0).abs() < 0.01),
            "{column}"
        );
    }
}

#[test]
fn other_programs_files_read_as_tifffile_and_h5py_read_them() {
    let Some(_) = workspace() else { return };
    let expected: serde_json::Value =
        std::fs::read_to_string(folder().join("expected.json")).unwrap().parse().unwrap();
    let sum = |name: &str, array: &str| expected[name][array]["sum"].as_f64().unwrap();
    let qpimage = "formats/hdf5/single_qpimage.h5";
    for (name, channel, array, background) in [
        ("formats/ome-tiff/cells-2t.ome.tif", None, "series0", 0.0),
        ("formats/tiff-multipage/pbmc+PI_00000000.tiff", Some(leukos::io::Channel::All), "series0", 0.0),
        ("formats/tiff-phasics/single_phasics.tif", None, "page2", 0.0),
        ("phase/adherent/qpi15.tif", None, "series0", 0.0),
        (qpimage, None, "phase/raw", sum(qpimage, "phase/bg_data/fit")),
    ] {
        let stack =
            Stack::open(&folder().join(name), &leukos::io::Selection { dataset: None, channel }).unwrap();
        let found: f64 =
            (0..stack.frames()).flat_map(|frame| stack.read(frame).unwrap().values).map(f64::from).sum();
        assert!((found + background - sum(name, array)).abs() < 1e-3, "{name}");
    }
    // The reference also holds a second copy of two frames, to which h5py gives this sum.
    let (stack, copies) = (Stack::open(&folder().join(RED_CELLS), &Default::default()).unwrap(), -0.709_99);
    let found: f64 =
        (0..stack.frames()).flat_map(|frame| stack.read(frame).unwrap().values).map(f64::from).sum();
    assert!(
        stack.frames() == 8 && (found + copies - sum(RED_CELLS, "events/qpi_pha")).abs() < 1e-4,
        "{found}"
    );
}

/// Of the nucleus, over a set's masks.
pub fn mean_dice(space: &Workspace, set: &str, images: &str, options: &str) -> f64 {
    space.run(&format!("segment $DATA/smear/{set}/{images} {options} -o {set}"));
    let dice = |truth: &PathBuf| {
        let [a, b] = [truth, &space.path(set).join(truth.file_name().unwrap())]
            .map(|path| image::open(path).unwrap().into_luma8());
        let (both, each) = a.iter().zip(b.iter()).fold((0, 0), |(both, each), (&a, &b)| {
            (both + u32::from(a & b == 255), each + u32::from(a == 255) + u32::from(b == 255))
        });
        2.0 * f64::from(both) / f64::from(each)
    };
    let scores: Vec<f64> = find_files(&[folder().join("smear").join(set).join("masks")], PHOTO_EXTENSIONS)
        .unwrap()
        .iter()
        .map(dice)
        .collect();
    scores.iter().sum::<f64>() / scores.len() as f64
}

#[test]
fn the_papers_nucleus_reaches_its_dice() {
    let Some(space) = workspace() else { return };
    for (set, images, count, least) in
        [("jtsc", "crops", 300, 0.94), ("cellavision", "crops", 50, 0.94), ("bccd", "fields", 364, 0.92)]
    {
        let mean = mean_dice(&space, set, images, "--method paper");
        assert!(space.listing(set).len() == count && mean >= least, "{set}: {mean}");
    }
}

/// It downloads weights, so it runs only where the data were asked for.
#[test]
fn mobilenet_learns_a_laboratory_from_eighty_cells_a_class() {
    let Some(space) = workspace().filter(|_| std::env::var_os("LEUKOS_DATA").is_some()) else { return };
    let mut tables = [(); 2].map(|()| "path,label\n".to_string());
    for class in ["neutrophil", "lymphocyte", "monocyte", "eosinophil", "basophil"] {
        for (index, file) in find_files(&[folder().join("smear/pbc").join(class)], PHOTO_EXTENSIONS)
            .unwrap()
            .iter()
            .enumerate()
        {
            tables[usize::from(index % 5 >= 2)] += &format!("{},{class}\n", file.display());
        }
    }
    space.write("learned.csv", &tables[0]);
    space.write("others.csv", &tables[1]);
    space.run("train learned.csv --arch mobilenet-v2 --epochs 4 -o model");
    space.run("evaluate others.csv --model model -o results.json");
    let results = &space.json("results.json")[0];
    println!("accuracy {}", results["accuracy"]);
    assert!(results["images"] == 600 && results["accuracy"].as_f64().unwrap() >= 0.9, "{results}");
}

#[test]
fn a_flow_cytometers_table_gives_its_measurements() {
    let Some(space) = workspace() else { return };
    let messages = space.exits(0, "som fit $DATA/tables/flow-phase-features/training_data_base.csv -o map").1;
    let columns = messages.lines().find_map(|line| line.strip_prefix("Columns: ")).unwrap();
    assert!(
        columns.starts_with("Volume, Roundness")
            && columns.ends_with("AmplitudeSTDLocalMax")
            && columns.split(", ").count() == 24,
        "{columns}"
    );
}

#[test]
fn real_cells_in_focus_pass_the_focus_test() {
    let Some(space) = workspace() else { return };
    for input in [RED_CELLS, HL60] {
        let cells = rows(&space.run(&format!("measure $DATA/{input}")));
        assert!(cells.iter().all(|cell| cell.number("defocus_score") < 1.0), "{input}");
    }
    let adherent =
        rows(&space.run("measure $DATA/phase/adherent/qpi15.tif --pixel-size 0.627 --wavelength 650"));
    assert!(!adherent.is_empty() && adherent.iter().all(|cell| cell.text("defocus_score").is_empty()));
}

#[test]
fn cytometers_files_read_as_flowio_reads_them() {
    let Some(space) = workspace() else { return };
    let expected: serde_json::Value =
        std::fs::read_to_string(folder().join("expected.json")).unwrap().parse().unwrap();
    for name in ["formats/fcs/G11.fcs", "formats/fcs/data1.fcs"] {
        let (mut table, mut values) =
            (leukos::io::TableReader::open(&folder().join(name)).unwrap(), Vec::new());
        let width = table.columns().len();
        while let Some(row) = table.next_row().unwrap() {
            values.extend((0..width).map(|column| row.number(column).unwrap()));
        }
        let expected = &expected[name]["events(raw)"];
        assert_eq!(expected["shape"], serde_json::json!([values.len() / width, width]));
        assert!((values.iter().sum::<f64>() / expected["sum"].as_f64().unwrap() - 1.0).abs() < 1e-9);
        assert!(!space.exits(0, &format!("som fit $DATA/{name} -o map.som")).1.contains("Time"));
        assert_eq!(rows(&space.run(&format!("som score map.som $DATA/{name}"))).len(), values.len() / width);
    }
}
