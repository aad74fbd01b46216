//! `som fit`, `som score` and `som plot`.

use crate::drawing::noise;
use crate::workspace::{Workspace, rows};

/// Another program's table: two measurements among columns that are none.
fn foreign_table(space: &Workspace) {
    let row = |index: usize| {
        format!(
            "{index},{},{},{},7,{},{}\n",
            index % 9,
            noise(index + 99),
            50.0 * noise(index + 5000),
            ["<b>a</b>", "=b"][index % 2],
            noise(index)
        )
    };
    space.write(
        "table.csv",
        (0..400)
            .map(row)
            .fold("n,ImageID,Width,Mass,gain,Kind,Time (s)\n".to_string(), |text, row| text + &row),
    );
}

#[test]
fn the_stages_one_by_one_equal_analyze() {
    let space = Workspace::new();
    space.run("simulate -o good.tif --cells 300 --faults 0 --seed 4");
    space.run("simulate -o mixed.tif --cells 100 --faults 0.3 --kinds doublet");
    space.run("measure good.tif -o good.csv");
    space.run("measure mixed.tif -o mixed.csv");
    let messages = space.exits(0, "som fit good.csv --gate --preset paper -o map.som").1;
    assert!(messages.contains("Columns: area_um2, circularity, equivalent_diameter_um, optical_height_max_um, optical_height_variance_um2, energy\n"));
    let scored = space.run("som score map.som mixed.csv");
    for (run, options) in
        [("a", "--detector map.som"), ("b", "--reference good.tif --preset paper"), ("c", "--detector a")]
    {
        space.run(&format!("analyze mixed.tif -o {run} {options}"));
        assert_eq!(space.text(&format!("{run}/cells.csv")), scored, "{options}");
    }
    assert_eq!(space.run("som score map.som a/cells.csv"), scored);
    assert!((30..45).contains(&rows(&scored).iter().filter(|row| row.flag("outlier")).count()));

    space.run("measure mixed.tif --pixel-size 0.3 -o other.csv");
    for line in [
        "som score map.som other.csv",
        "analyze mixed.tif --pixel-size 0.3 --detector map.som -o d",
        "som fit good.csv other.csv -o two.som",
    ] {
        let message = space.exits(1, line).1;
        assert!(message.contains("0.3 µm pixels") && message.contains("0.345 µm pixels"), "{message}");
    }
}

#[test]
fn a_short_sound_capture_passes_against_a_long_one() {
    let space = Workspace::new();
    space.run("simulate -o long.tif --cells 1500 --faults 0 --seed 1");
    // With few frames the optics' fixed speckle stays in, so the surroundings are a little noisier.
    space.run("simulate -o short.tif --cells 200 --faults 0 --seed 2");
    space.run("analyze short.tif --reference long.tif -o run");
    let summary = space.json("run/summary.json");
    assert!(
        summary["sources"][0]["background"] == "plane" && summary["outliers"].as_u64().unwrap() <= 10,
        "{summary}"
    );
}

#[test]
fn columns_are_picked_matched_by_name_and_carried_through() {
    let space = Workspace::new();
    foreign_table(&space);
    assert!(space.exits(0, "som fit table.csv -o map.som").1.contains("Columns: Width, Mass\n"));
    space.write("new.csv", "note;MASS;width\n=1+1;25,5;0,5\nheavy;900;0,5\ngap;;0,5\n");
    let scored = rows(&space.run("som score map.som new.csv"));
    let verdicts: Vec<_> =
        scored.iter().map(|row| (row.text("note"), row.flag("outlier"), row.text("reason"))).collect();
    assert_eq!(
        verdicts,
        [("'=1+1", false, ""), ("heavy", true, "high Mass"), ("gap", true, "not scored: Mass is missing")]
    );
    space.write("short.csv", "Width,other\n1,2\n");
    assert!(space.exits(1, "som score map.som short.csv").1.contains("short.csv has no column named Mass"));
}

#[test]
fn no_row_is_lost_at_the_end_of_a_chunk() {
    let space = Workspace::new();
    foreign_table(&space);
    space.run("som fit table.csv --shape 3x4 --epochs 1 -o map.som");
    for count in [0, 65_536, 65_537] {
        space.write("long.csv", "Width,Mass\n".to_string() + &"0.5,20\n".repeat(count));
        assert_eq!(space.run("som score map.som long.csv").lines().count(), count + 1);
    }
}

#[test]
fn plots_come_in_three_formats_and_labels_stay_text() {
    let space = Workspace::new();
    foreign_table(&space);
    space.run("som fit table.csv --label kind -o map.som");
    space.run("som plot map.som -o map.svg");
    space.run("som plot map.som table.csv --label Kind -o map.html");
    for text in [space.text("map.svg"), space.text("map.html")] {
        assert!(
            text.contains("&#60;b&#62;a&#60;/b&#62;") && !text.contains("<b>") && text.contains("200 in all")
        );
    }
    space.run("som plot map.som table.csv -o map.png");
    let picture = image::open(space.path("map.png")).unwrap().into_rgb8();
    assert!(picture.pixels().any(|pixel| pixel.0 == [0x00, 0x72, 0xb2]));
}

#[test]
fn labelled_nodes_classify_and_cluster_new_rows_and_a_detector_can_be_continued() {
    let space = Workspace::new();
    let row = |index: usize| {
        format!(
            "{},{},{}\n",
            9.0 * (index % 2) as f32 + noise(index),
            noise(index + 7000),
            ["left", "right"][index % 2]
        )
    };
    space.write("known.csv", "u,v,side\n".to_string() + &(0..600).map(row).collect::<String>());
    space.run(
        "som fit known.csv --label side --topology rectangular --toroidal --distance manhattan -o map.som",
    );
    space.write("new.csv", "u,v\n0.5,0.5\n9.5,0.5\n4,30\n");
    let scored = rows(&space.run("som score map.som new.csv --clusters 3"));
    assert_eq!(
        scored.iter().map(|row| row.text("class")).collect::<Vec<_>>(),
        ["left", "right", "unidentified"]
    );
    assert_ne!(scored[0].text("node_cluster"), scored[1].text("node_cluster"));
    space.write("classed.csv", "u,v,class\n0.5,0.5,mine\n");
    let scored = rows(&space.run("som score map.som classed.csv"));
    assert_eq!([scored[0].text("class"), scored[0].text("node_class")], ["mine", "left"]);

    assert!(
        space.exits(0, "som fit known.csv --from map.som --label side -o map.som").1.contains("on 1200 rows")
    );
    assert!(
        space
            .exits(2, "som fit known.csv --distance far -o x")
            .1
            .contains("euclidean, manhattan, cosine, chebyshev")
    );
    assert!(
        space.exits(1, "som fit known.csv --toroidal --shape 4x3 -o x").1.contains("even number of rows")
    );
}

#[test]
fn the_search_ranks_every_choice_by_its_held_out_error() {
    let space = Workspace::new();
    foreign_table(&space);
    let trials = rows(&space.run("som search table.csv --preset paper"));
    assert_eq!(trials.len(), 2 * 4 * 4 * 3);
    assert!(
        trials.is_sorted_by_key(|trial| trial.number("quantization_error"))
            && trials[0].number("sigma") < 4.0
    );
}

#[test]
fn defocus_is_found_with_no_reference_in_a_third_of_a_capture_or_in_all() {
    let space = Workspace::new();
    for (share, whole) in [(0.33, false), (1.0, true)] {
        space.run(&format!("simulate -o capture.tif --cells 600 --faults {share} --kinds defocus_15"));
        let messages = space.exits(0, "analyze capture.tif --labels capture.truth.csv -o run").1;
        let (blurred, sharp): (Vec<_>, Vec<_>) =
            space.table("run/cells.csv").into_iter().partition(|cell| cell.text("label") == "defocus_15");
        assert!(
            blurred
                .iter()
                .all(|cell| cell.flag("outlier") && cell.text("reason").starts_with("out of focus"))
        );
        assert!(sharp.iter().filter(|cell| cell.flag("outlier")).count() <= sharp.len() / 40);
        assert_eq!(space.json("run/summary.json")["sources"][0]["out_of_focus"], whole);
        assert_eq!(
            [messages, space.text("run/report.html")]
                .map(|text| text.contains("capture.tif is out of focus")),
            [whole; 2]
        );
    }
    assert!(
        space
            .exits(0, "analyze capture.tif --reference capture.tif -o run")
            .1
            .contains("capture.tif is out of focus")
    );
}

#[test]
fn small_cells_that_just_fail_the_gate_are_still_normal() {
    let space = Workspace::new();
    space.run("simulate -o capture.npz --cells 1200 --faults 0");
    space.run("analyze capture.npz --phase-scale 0.8 -o run");
    let (_, refused): (Vec<_>, Vec<_>) =
        space.table("run/cells.csv").into_iter().partition(|cell| cell.flag("expert_gate"));
    let flagged = refused.iter().filter(|cell| cell.flag("outlier")).count();
    assert!(refused.len() > 60 && flagged < refused.len() / 10, "{flagged} of {}", refused.len());
}
