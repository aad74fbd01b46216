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
