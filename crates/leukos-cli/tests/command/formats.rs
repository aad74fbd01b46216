//! Files as format version 1 stored them, from simulated cells. Every later release must open them: never write them again.

use crate::workspace::{Row, Workspace, rows};

fn stored(names: &[&str]) -> Workspace {
    let (space, folder) = (Workspace::new(), concat!(env!("CARGO_MANIFEST_DIR"), "/tests/formats/1"));
    names.iter().for_each(|name| {
        space.write(&format!("1/{name}"), std::fs::read(format!("{folder}/{name}")).unwrap())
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
