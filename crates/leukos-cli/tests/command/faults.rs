//! Bad input: a clear error, and nothing lost or half-written.

use crate::drawing::{domes, stained_cell};
use crate::workspace::{Workspace, rows};

fn cell() -> leukos::io::Frame {
    domes([70, 60], &[[30.0, 30.0, 13.0]], |_, _| 0.0)
}

#[test]
fn errors_name_the_file_and_the_way_out_and_leave_nothing() {
    let space = Workspace::new();
    space.capture("whole.tif", vec![cell(); 3]);
    space.capture("bare.npy", [cell()]);
    space.write("cut.tif", &space.bytes("whole.tif")[..30_000]);
    space.write("notes.txt", "not an image");
    space.write("nothing/notes.txt", "");
    space.write("two.csv", "a,b\n1,2\n3,5\n");
    space.write("mine/report.html", "my own");
    image::GrayImage::new(20, 20).save(space.path("grey.png")).unwrap();
    stained_cell(true, 0).0.save(space.path("one/neut/photo.png")).unwrap();
    // It is sparse, and takes no room.
    std::fs::File::create(space.path("huge.png")).unwrap().set_len(5_000_000_000).unwrap();
    let before = space.listing("");
    for (line, file, way_out) in [
        ("classify huge.png", "limit of 4 GB", "the right file"),
        ("classify one --model huge.png", "limit of 2 GB", "the right file"),
        ("som score huge.png two.csv", "limit of 1 GB", "the right file"),
        ("analyze missing.tif -o run", "missing.tif", "check the path"),
        ("analyze cut.tif -o run", "cut.tif", "export it again"),
        ("analyze notes.txt -o run", "notes.txt", "give a TIFF"),
        ("analyze nothing -o run", "nothing", ".tif"),
        ("analyze bare.npy -o run", "bare.npy", "--pixel-size <µm> --wavelength <nm>"),
        ("analyze grey.png --pixel-size 0.3 --wavelength 500 -o run", "grey.png", "--phase-scale"),
        ("analyze one whole.tif -o run", "photo.png", "--kind"),
        ("analyze one --crops --model two.csv -o run", "two.csv", "leukos train"),
        ("analyze whole.tif --detector notes.txt -o run", "notes.txt", "leukos som fit"),
        ("analyze whole.tif -o mine", "mine", "another folder"),
        ("analyze whole.tif -o notes.txt", "notes.txt", "-o"),
        ("measure cut.tif -o out.csv", "cut.tif", "export it again"),
        ("measure whole.tif -o whole.tif", "whole.tif", "-o"),
        ("measure whole.tif --pixel-size 345", "--pixel-size", "µm"),
        ("som fit two.csv -o map", "two.csv", "give more"),
        ("som fit whole.tif -o map", "whole.tif", "CSV"),
        ("segment notes.txt -o masks", "notes.txt", "JPEG"),
        ("train one -o model", "one", "two classes"),
        ("train one --group film -o model", "photo.png", "pattern"),
        ("classify one --model two.csv", "two.csv", "leukos train"),
        ("export two.csv -o model.onnx", "two.csv", "leukos train"),
        ("report mine", "mine", "leukos analyze"),
        ("simulate -o capture.gif", "capture.gif", ".tif"),
    ] {
        let (out, errors) = space.exits(1, line);
        let (problem, advice) = errors[errors.find("error: ").unwrap()..].split_once("\n  ").unwrap();
        assert!(out.is_empty() && problem.contains(file) && advice.contains(way_out), "{line}: {errors}");
        assert_eq!(space.listing(""), before, "{line}");
    }
    assert_eq!(space.text("mine/report.html"), "my own");
}

#[test]
fn one_bad_file_is_listed_and_the_rest_are_analysed() {
    let space = Workspace::new();
    space.capture("in/1.tif", [cell()]);
    space.capture("in/3.tif", [cell()]);
    // Its fault shows only once earlier frames have been measured.
    space.capture(
        "in/2.tif",
        (0..101).map(|frame| if frame == 99 { domes([9, 9], &[], |_, _| 0.0) } else { cell() }),
    );
    assert!(space.exits(3, "analyze in -o run").1.contains("2.tif changes its size at frame 99"));
    for cells in [space.table("run/cells.csv"), rows(&space.exits(3, "measure in").0)] {
        assert_eq!(
            cells.iter().map(|cell| (cell.text("id"), cell.text("sample"))).collect::<Vec<_>>(),
            [("0", "1"), ("1", "3")]
        );
    }
    assert!(space.json("run/summary.json")["skipped"][0]["path"].as_str().unwrap().ends_with("2.tif"));
    assert!(space.text("run/report.html").contains("2.tif"));
}

#[test]
fn an_earlier_run_survives_a_failure_and_a_newer_one_is_left_alone() {
    let space = Workspace::new();
    space.capture("whole.tif", [cell()]);
    space.write("cut.tif", &space.bytes("whole.tif")[..9000]);
    space.run("analyze whole.tif -o run");
    let content = || {
        space
            .listing("run")
            .into_iter()
            .map(|name| (space.bytes(&format!("run/{name}")), name))
            .collect::<Vec<_>>()
    };
    let before = content();
    space.exits(1, "analyze cut.tif -o run");
    assert!(before.len() == 4 && content() == before);

    rusqlite::Connection::open(space.path("run/run.sqlite"))
        .unwrap()
        .pragma_update(None, "user_version", 99)
        .unwrap();
    assert!(space.exits(1, "analyze whole.tif -o run").1.contains("format version 99"));
}
