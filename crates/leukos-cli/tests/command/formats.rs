//! Files as format version 1 stored them, from simulated cells. Every later release must open them: never write them again.

use crate::workspace::{Row, Workspace, rows};

pub const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1");

fn stored(names: &[&str]) -> Workspace {
    let space = Workspace::new();
    names.iter().for_each(|name| {
        space.write(&format!("1/{name}"), std::fs::read(format!("{FIXTURES}/{name}")).unwrap())
    });
    space
}

/// Later releases may add columns.
fn assert_holds(found: &[Row], expected: &str) {
    let (columns, expected) = (expected.lines().next().unwrap().split(','), rows(expected));
    assert_eq!(found.len(), expected.len());
    for column in columns {
        for (found, expected) in found.iter().zip(&expected).map(|(a, b)| (a.text(column), b.text(column))) {
            let near = |(a, b): (f64, f64)| (a - b).abs() <= 1e-4 * b.abs();
            assert!(
                found == expected || found.parse().ok().zip(expected.parse().ok()).is_some_and(near),
                "{column}: {found} for {expected}"
            );
        }
    }
}

#[test]
fn a_reviewed_run_opens_whole() {
    let space = stored(&["run.sqlite", "cells.csv", "corrections.csv"]);
    let cells = space.text("1/cells.csv");
    space.write("1/cells.csv", "");
    space.run("report 1");
    assert_holds(&space.table("1/cells.csv"), &cells);
    assert_holds(&rows(&space.run("export 1 --format corrections -o -")), &space.text("1/corrections.csv"));
    assert!(space.text("1/report.html").contains("data:image/"));
    space.run("export 1 -o coco.json");
    // Two of the 70 are rejected.
    assert_eq!(space.json("coco.json")["annotations"].as_array().unwrap().len(), 68);
    let scores = rows(&space.run("som score 1 1/cells.csv"));
    assert!(scores.iter().zip(rows(&cells)).all(|(now, then)| now.text("node") == then.text("node")));
}

#[test]
fn detectors_score_as_they_did() {
    for name in ["default", "node-mad"] {
        let space = stored(&["cells.csv", &format!("{name}.safetensors"), &format!("{name}.csv")]);
        let scores = rows(&space.run(&format!("som score 1/{name}.safetensors 1/cells.csv")));
        assert_holds(&scores, &space.text(&format!("1/{name}.csv")));
    }
}

#[test]
fn a_model_names_cells_as_it_did_and_can_be_continued() {
    let space = stored(&["model.safetensors", "model.csv", "stained/field.jpg"]);
    space.run("analyze 1/stained/field.jpg --model 1/model.safetensors -o run");
    let (found, expected) = (space.table("run/cells.csv"), space.table("1/model.csv"));
    assert!(found.len() == 4 && expected.len() == 4);
    for (found, expected) in found.iter().zip(expected) {
        assert_eq!(found.text("class"), expected.text("class"));
        // Instruction sets round differently.
        for (column, tolerance) in [
            ("x", 0.5),
            ("y", 0.5),
            ("nucleus_cell_ratio", 0.01),
            ("confidence", 0.02),
            ("quantization_error", 0.02),
        ] {
            assert!((found.number(column) - expected.number(column)).abs() < tolerance, "{column}");
        }
    }
    space.dataset("cells", 2, 0);
    space.run("train cells --from 1/model.safetensors --epochs 1 -o continued");
}

#[test]
fn a_reviewed_run_of_stained_cells_opens_whole() {
    let space = stored(&["stained/run.sqlite", "stained/cells.csv", "stained/field.jpg"]);
    let cells = space.text("1/stained/cells.csv");
    space.write("1/stained/cells.csv", "");
    space.run("report 1/stained");
    assert_holds(&space.table("1/stained/cells.csv"), &cells);
    assert!(cells.contains(",monocyte\n") && space.text("1/stained/report.html").contains("data:image/jpeg"));
    space.run("export 1/stained -o cells.geojson");
    assert_eq!(space.json("cells.geojson")["features"].as_array().unwrap().len(), 4);
}

#[test]
fn a_newer_model_or_detector_is_refused() {
    let space = stored(&["model.safetensors", "default.safetensors", "cells.csv", "stained/field.jpg"]);
    for (name, line) in
        [("model", "classify 1/stained/field.jpg --model newer"), ("default", "som score newer 1/cells.csv")]
    {
        let (mut bytes, version) = (space.bytes(&format!("1/{name}.safetensors")), br#"format_version\":1"#);
        let place = bytes.windows(version.len()).position(|window| window == version).unwrap();
        bytes[place + version.len() - 1] = b'9';
        space.write("newer", bytes);
        let errors = space.exits(1, line).1;
        assert!(errors.contains("format version 9") && errors.contains("newer than"), "{errors}");
    }
}
