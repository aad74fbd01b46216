//! Whole fields through the built-in model, drawn so that their cells are known.

use image::{Rgb, RgbImage};

use crate::drawing::{noise, stained_field};
use crate::workspace::Workspace;

/// Two that touch, one alone, and one that the edge cuts.
const CELLS: [[f32; 2]; 4] = [[150.0, 100.0], [212.0, 108.0], [420.0, 250.0], [8.0, 330.0]];

#[test]
fn touching_cells_are_two_and_a_cut_cell_is_counted_beside_the_differential() {
    let space = Workspace::new();
    stained_field(&CELLS).save(space.path("in/ann/1.png")).unwrap();
    stained_field(&[]).save(space.path("in/bob/1.png")).unwrap();
    space.run("analyze in -o run");
    let cells = space.table("run/cells.csv");
    assert_eq!(Vec::from_iter(cells.iter().map(|cell| cell.flag("at_edge"))), [false, false, false, true]);
    for (cell, [x, y]) in cells.iter().zip(CELLS).take(3) {
        assert!((cell.number("x") - f64::from(x)).hypot(cell.number("y") - f64::from(y)) < 4.0);
        assert!(
            (cell.number("cell_diameter_px") / 64.0 - 1.0).abs() < 0.08,
            "{}",
            cell.text("cell_diameter_px")
        );
    }

    let samples = &space.json("run/summary.json")["samples"];
    assert_eq!([&samples[0]["white_cells"], &samples[0]["at_edge"], &samples[1]["cells"]], [3, 1, 0]);
    let percents =
        samples[0]["differential"].as_array().unwrap().iter().filter_map(|line| line["percent"].as_f64());
    assert!((percents.sum::<f64>() - 100.0).abs() < 1e-9);
    let report = space.text("run/report.html");
    assert!(
        ["counting error only", "research use", "1 cell cut by the edge"]
            .iter()
            .all(|words| report.contains(words))
    );

    space.run("segment in/ann -o masks");
    let mask = image::open(space.path("masks/1.png")).unwrap().into_luma8();
    assert_eq!([[405, 241], [420, 224], [320, 240]].map(|[x, y]| mask.get_pixel(x, y)[0]), [255, 128, 0]);
}

#[test]
fn an_eyepieces_dark_ring_cuts_cells_like_an_edge_and_threads_change_nothing() {
    let space = Workspace::new();
    let field = stained_field(&[CELLS[0], CELLS[1], CELLS[2], [56.0, 240.0], [290.0, 400.0]]);
    let ringed = RgbImage::from_fn(900, 700, |x, y| {
        match field.get_pixel_checked(x.wrapping_sub(150), y.wrapping_sub(140)) {
            Some(pixel) if (x as f32 - 440.0).hypot(y as f32 - 360.0) < 250.0 => *pixel,
            _ => Rgb([(12.0 * noise((y * 900 + x) as usize % 9973)) as u8; 3]),
        }
    });
    ringed.save(space.path("in/1.jpg")).unwrap();
    space.run("analyze in -o run");
    space.run("analyze in -o alone --threads 1");
    assert_eq!(space.json("run/summary.json")["samples"][0]["white_cells"], 4);
    assert!(
        space.table("run/cells.csv").len() == 5
            && space.text("run/cells.csv") == space.text("alone/cells.csv")
    );
}

#[test]
fn pictures_of_any_shape_are_no_fault() {
    let space = Workspace::new();
    let field = stained_field(&CELLS);
    for (width, height) in [(1, 1), (2, 400), (600, 1), (17, 19), (36, 5)] {
        image::imageops::crop_imm(&field, 0, 0, width, height)
            .to_image()
            .save(space.path(&format!("in/{width}.png")))
            .unwrap();
    }
    for line in
        ["analyze in -o run", "analyze in --crops -o run", "classify in", "segment in --overlay -o masks"]
    {
        space.run(line);
    }
    assert_eq!(space.json("run/summary.json")["frames"], 5);
}
