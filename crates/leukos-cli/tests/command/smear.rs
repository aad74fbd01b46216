//! Segmenting, training, classifying and analysing stained cells.

use std::io::{BufRead, BufReader};
use std::process::Stdio;

use image::{Rgb, RgbImage};

use crate::drawing::{noise, stained_cell};
use crate::workspace::{Workspace, rows};

#[test]
fn masks_match_the_drawn_nucleus_and_never_replace_each_other() {
    let space = Workspace::new();
    let cells = [("in/a/cell.png", stained_cell(true, 1)), ("in/b/cell.bmp", stained_cell(false, 2))];
    cells.iter().for_each(|(name, (photo, _))| photo.save(space.path(name)).unwrap());
    for _ in 0..2 {
        space.run("segment in -o in/out --method paper --hull --roc --overlay");
    }
    assert_eq!(space.listing("in/out"), ["a_cell.png", "b_cell.png", "hull", "overlay", "roc"]);
    let mask = |name: &str| {
        image::open(space.path(&format!("in/out/{name}.png")))
            .unwrap()
            .into_luma8()
            .iter()
            .map(|&level| level == 255)
            .collect::<Vec<_>>()
    };
    assert_eq!([mask("a_cell"), mask("b_cell")], cells.map(|(_, (_, nucleus))| nucleus));
    let area = |name| mask(name).into_iter().filter(|&set| set).count();
    assert!(
        area("roc/a_cell") > 200
            && area("roc/b_cell") == 0
            && area("hull/a_cell") == area("a_cell") + area("roc/a_cell")
    );
    assert!(space.exits(1, "segment in/a -o in/a").1.contains("would replace it"));
}

#[test]
fn pictures_without_a_nucleus_add_no_cell_and_patients_stay_apart() {
    let space = Workspace::new();
    let dark = |x: u32, y: u32| {
        Rgb([0, 1, 2].map(|channel| (9.0 * noise((3 * (y * 64 + x) + channel) as usize)) as u8))
    };
    let red_cells = |x: u32, y: u32| {
        Rgb(if ((x % 32) as f32 - 16.0).hypot((y % 32) as f32 - 16.0) < 11.0 {
            [215, 165, 165]
        } else {
            [235, 228, 222]
        })
    };
    RgbImage::from_pixel(64, 64, Rgb([255; 3])).save(space.path("in/ann/blank.png")).unwrap();
    RgbImage::from_fn(64, 64, dark).save(space.path("in/ann/black.png")).unwrap();
    RgbImage::from_fn(64, 64, red_cells).save(space.path("in/ann/red.png")).unwrap();
    stained_cell(true, 1).0.save(space.path("in/=bo<i>/1.png")).unwrap();
    space.run("analyze in --crops -o run");
    let summary = space.json("run/summary.json");
    assert_eq!(summary["empty"].as_array().unwrap().len(), 3);
    let samples: Vec<_> = summary["samples"]
        .as_array()
        .unwrap()
        .iter()
        .map(|sample| (sample["name"].as_str().unwrap(), sample["cells"].as_u64().unwrap()))
        .collect();
    assert_eq!(samples, [("=bo<i>", 1), ("ann", 0)]);
    let cell = &space.table("run/cells.csv")[0];
    assert_eq!((cell.text("sample"), cell.text("nucleus_pieces")), ("'=bo<i>", "3"));
    assert!(!space.text("run/report.html").contains("bo<i>"));
}

#[test]
fn a_trained_model_names_new_cells_through_every_command() {
    let space = Workspace::new();
    space.dataset("train", 32, 0);
    space.dataset("new", 5, 300);
    stained_cell(true, 7).0.save(space.path("new/platelets/1.png")).unwrap();
    let messages = space
        .exits(0, "train train --arch roc-cnn -o m.safetensors --epochs 12 --group ^film[0-9] --monitor new")
        .1;
    assert!(
        messages.contains("2216626 parameters")
            && messages.contains("48 pictures of 2 classes, with 16 for validation"),
        "{messages}"
    );
    let curves = space.table("m.curves.csv");
    assert_eq!(
        curves.iter().map(|row| row.text("set")).collect::<Vec<_>>(),
        ["training", "validation", "new"].repeat(12)
    );
    assert!(space.text("m.curves.svg").contains(">new<"));

    let figures = rows(&space.run("evaluate new train --model m.safetensors"));
    let figure = |metric| figures.iter().find(|row| row.text("metric") == metric).unwrap().number("new");
    assert_eq!(
        ["images", "not_scored", "accuracy", "accuracy_low", "neutrophil_as_neutrophil"].map(figure),
        [10.0, 1.0, 1.0, 0.6915, 5.0]
    );

    RgbImage::from_pixel(64, 64, Rgb([255; 3])).save(space.path("blank.png")).unwrap();
    let named = rows(&space.run("classify new/neut blank.png --model m.safetensors"));
    assert_eq!(
        named.iter().map(|row| row.text("class")).collect::<Vec<_>>(),
        [&["neutrophil"; 5][..], &["unidentified"]].concat()
    );
    assert!((named[0].number("confidence") + named[0].number("p_lymphocyte") - 1.0).abs() < 1e-6);

    space.run("analyze new --crops --model m.safetensors -o run");
    let differential = &space.json("run/summary.json")["samples"][0]["differential"];
    assert_eq!([0, 1, 2].map(|line| differential[line]["count"].clone()), [6, 5, 0]);

    assert!(
        space
            .exits(0, "train new --from m.safetensors -o more.safetensors --epochs 1")
            .1
            .contains("New to the model: platelet")
    );
    assert!(space.run("classify blank.png --model more.safetensors").contains("p_platelet"));
}

#[test]
fn killed_training_resumes_to_the_same_model() {
    let space = Workspace::new();
    space.dataset("train", 8, 0);
    let lines = ["film0_0", "film1_1", "film2_2", "film3_3"].map(|name| {
        format!(
            "../train/neut/{name}.png;Neutrophil;{name}\n..\\train\\Lymphocytes\\{name}.png;lymp;{name}\n"
        )
    });
    space.write("tables/cells.csv", "Path;Label;Patient\n".to_string() + &lines.concat());
    let line = |model| format!("train tables/cells.csv --arch rgb-cnn --group patient --epochs 6 -o {model}");
    space.run(&(line("whole") + " --threads 1"));

    let mut child = space.command(&line("killed")).stderr(Stdio::piped()).spawn().unwrap();
    BufReader::new(child.stderr.as_mut().unwrap())
        .lines()
        .find(|line| line.as_ref().unwrap().starts_with("Epoch  2"))
        .unwrap()
        .unwrap();
    child.kill().and_then(|()| child.wait()).unwrap();
    assert!(!space.path("killed").exists());
    assert!(space.exits(0, &line("killed")).1.contains("Resuming after epoch"));
    assert!(space.bytes("killed") == space.bytes("whole") && !space.path("killed.checkpoint").exists());
    assert_eq!(space.text("killed.curves.csv"), space.text("whole.curves.csv"));
}
