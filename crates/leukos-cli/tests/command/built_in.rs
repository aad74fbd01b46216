//! The built-in model on real pictures that it has not learned from.

use std::path::{Path, PathBuf};

use image::{RgbImage, imageops};
use leukos::io::{PHOTO_EXTENSIONS, find_files, read_photo};

use crate::formats::FIXTURES;
use crate::real_data::{folder, mean_dice, workspace};
use crate::workspace::{Row, Workspace, rows};

fn pictures(set: &str) -> Vec<PathBuf> {
    find_files(&[folder().join("smear").join(set)], PHOTO_EXTENSIONS).unwrap()
}

/// Each with its white cells' boxes: left, top, right and bottom.
fn held_out_fields() -> Vec<(RgbImage, Vec<[f64; 4]>)> {
    let stem = |path: &Path| path.file_stem().unwrap().to_str().unwrap().to_string();
    let field = |path: PathBuf| {
        let notes =
            std::fs::read_to_string(folder().join(format!("smear/bccd/boxes/{}.xml", stem(&path)))).unwrap();
        let sides = |object: &str| {
            ["<xmin>", "<ymin>", "<xmax>", "<ymax>"]
                .map(|tag| object.split(tag).nth(1).unwrap().split('<').next().unwrap().parse().unwrap())
        };
        (read_photo(&path).unwrap(), notes.split("<name>WBC").skip(1).map(sides).collect())
    };
    let is_held_out =
        |path: &PathBuf| stem(path)["BloodImage_".len()..].parse::<usize>().unwrap() / 20 % 3 == 1;
    pictures("bccd/fields").into_iter().filter(is_held_out).map(field).collect()
}

fn share(rows: &[Row], holds: impl Fn(&Row) -> bool) -> f64 {
    rows.iter().filter(|row| holds(row)).count() as f64 / rows.len() as f64
}

fn figure(space: &Workspace, arguments: &str, name: &str) -> f64 {
    space.run(&format!("evaluate {arguments} -o results.json"));
    space.json("results.json")[0][name].as_f64().unwrap()
}

#[test]
fn white_cells_are_found_in_fields_at_any_magnification() {
    let Some(space) = workspace() else { return };
    let fields = held_out_fields();
    for scale in [0.5, 1.0, 2.5] {
        for (index, (photo, _)) in fields.iter().enumerate() {
            let scaled =
                imageops::resize(photo, (640.0 * scale) as u32, (480.0 * scale) as u32, imageops::Triangle);
            scaled.save(space.path(&format!("in/{index}.bmp"))).unwrap();
        }
        space.run("analyze in --sample-by file -o run");
        let (cells, mut boxes) =
            (space.table("run/cells.csv"), Vec::from_iter(fields.iter().map(|field| field.1.clone())));
        let total = boxes.concat().len() as f64;
        for cell in &cells {
            let ([x, y], free) = (
                ["x", "y"].map(|axis| cell.number(axis) / scale),
                &mut boxes[cell.number("sample") as usize],
            );
            free.extract_if(.., |[left, top, right, bottom]| {
                (*left..*right).contains(&x) && (*top..*bottom).contains(&y)
            })
            .next();
        }
        let matched = total - boxes.concat().len() as f64;
        assert!(
            matched >= 0.97 * total && matched >= 0.95 * cells.len() as f64,
            "{scale}: {matched} of {total}, {}",
            cells.len()
        );
    }
}

#[test]
fn the_learned_nucleus_beats_the_papers() {
    let Some(space) = workspace() else { return };
    for set in ["jtsc", "cellavision"] {
        let [learned, paper] =
            ["learned", "paper"].map(|method| mean_dice(&space, set, "crops", &format!("--method {method}")));
        assert!(learned > paper + 0.005, "{set}: {learned} against {paper}");
    }
}

#[test]
fn three_in_four_cells_of_other_laboratories_get_their_class() {
    let Some(space) = workspace() else { return };
    for set in ["jtsc", "bccd"] {
        let accuracy = figure(&space, &format!("$DATA/smear/{set}/crops"), "accuracy");
        assert!(accuracy >= 0.75, "{set}: {accuracy}");
    }
}

#[test]
fn specks_beside_a_white_cell_are_no_cells() {
    let Some(space) = workspace() else { return };
    space.run("analyze $DATA/smear/jtsc/crops -o run");
    let cells = space.table("run/cells.csv");
    // No white cell of this set is under 35 pixels wide.
    let specks = cells.iter().filter(|cell| cell.number("cell_diameter_px") < 18.0).count();
    assert!(cells.len() >= 295 && specks <= 2, "{specks} of {}", cells.len());
}

#[test]
fn a_model_without_platelets_doubts_what_is_as_small_as_one() {
    let Some(space) = workspace() else { return };
    space.dataset("cells", 2, 0);
    std::fs::copy(Path::new(FIXTURES).join("model.safetensors"), space.path("start")).unwrap();
    space.run("train cells --from start --segmenter built-in --epochs 1 -o model");
    let is_small = |cell: &Row| cell.text("reason") == "as small as a platelet";
    let [platelets, lymphocytes] = ["platelet", "lymphocyte"]
        .map(|class| rows(&space.run(&format!("classify $DATA/smear/pbc/{class} --model model"))));
    let [found, mistaken] = [&platelets, &lymphocytes].map(|cells| share(cells, is_small));
    assert!(found >= 0.7 && mistaken <= 0.02, "{found} and {mistaken}");
}

#[test]
fn a_lymphocyte_that_is_as_large_as_a_blast_mostly_gets_no_name() {
    let Some(space) = workspace() else { return };
    let usual = rows(&space.run("classify $DATA/smear/pbc/lymphocyte"));
    for (index, cell) in usual.iter().enumerate().step_by(4) {
        let photo = read_photo(cell.text("source").as_ref()).unwrap();
        let [centre_x, centre_y, width] = ["x", "y", "cell_diameter_px"].map(|name| cell.number(name) as f32);
        let enlarged = RgbImage::from_fn(photo.width(), photo.height(), |x, y| {
            let [right, down] = [(x as f32 - centre_x) / 1.6, (y as f32 - centre_y) / 1.6];
            imageops::interpolate_bilinear(&photo, centre_x + right, centre_y + down)
                .filter(|_| right.hypot(down) < 0.52 * width)
                .unwrap_or(photo[(x, y)])
        });
        enlarged.save(space.path(&format!("enlarged/{index}.png"))).unwrap();
    }
    let enlarged = rows(&space.run("classify enlarged"));
    let before = share(&usual, |cell| cell.text("class") == "lymphocyte");
    let after = share(&enlarged, |cell| cell.text("class") != "unidentified");
    assert!(before >= 0.85 && after <= 0.35, "{before} to {after}");
}

#[test]
fn a_cell_keeps_its_class_in_a_tight_crop_and_loses_it_out_of_focus() {
    let Some(space) = workspace() else { return };
    let loose = rows(&space.run("classify $DATA/smear/cellavision/crops"));
    for (index, cell) in loose.iter().enumerate() {
        let (photo, width) =
            (read_photo(cell.text("source").as_ref()).unwrap(), cell.number("cell_diameter_px"));
        let [left, top] = ["x", "y"].map(|axis| (cell.number(axis) - 0.6 * width) as u32);
        let tight =
            imageops::crop_imm(&photo, left, top, (1.2 * width) as u32, (1.2 * width) as u32).to_image();
        tight.save(space.path(&format!("tight/{index}.png"))).unwrap();
        imageops::blur(&photo, 0.08 * width as f32)
            .save(space.path(&format!("blurred/{index}.png")))
            .unwrap();
    }
    let [tight, blurred] = ["tight", "blurred"].map(|folder| rows(&space.run(&format!("classify {folder}"))));
    let as_loose = |cell: &Row| &loose[cell.number("id") as usize];
    let named: Vec<Row> = tight.into_iter().filter(|cell| !as_loose(cell).flag("outlier")).collect();
    assert!(
        named.len() >= 30
            && share(&named, |cell| cell.text("likeliest") == as_loose(cell).text("class")) >= 0.9
    );
    assert!(
        share(&blurred, |cell| cell.text("class") == "unidentified" && cell.text("reason") == "out of focus")
            >= 0.8
    );
}

/// Writes own.csv with one in `every` cells, none of them of the class `withheld`, and rest.csv with the others.
fn split_jtsc(space: &Workspace, every: usize, withheld: &str) {
    let mut tables = [(); 2].map(|()| "path,label\n".to_string());
    for (index, file) in pictures("jtsc/crops").iter().enumerate() {
        let class = file.parent().unwrap().file_name().unwrap();
        tables[usize::from(index % every > 0 || class == withheld)] +=
            &format!("{},{}\n", file.display(), class.display());
    }
    space.write("own.csv", &tables[0]);
    space.write("rest.csv", &tables[1]);
}

#[test]
fn a_model_that_is_adapted_without_eosinophils_still_tells_them_apart() {
    let Some(space) = workspace() else { return };
    split_jtsc(&space, 6, "eosinophil");
    let messages = space.exits(0, "train own.csv --from built-in --epochs 3 -o adapted").1;
    assert!(messages.contains("no picture of eosinophil"), "{messages}");
    space.run("evaluate rest.csv --model adapted -o results.json");
    let eosinophils = &space.json("results.json")[0]["classes"][3];
    let [recall, precision] = ["recall", "precision"].map(|name| eosinophils[name].as_f64().unwrap());
    assert!(recall >= 0.5 && precision >= 0.6, "{recall} and {precision}");
}

#[test]
fn adapting_on_a_hundred_cells_halves_the_errors_and_keeps_the_other_classes() {
    let Some(space) = workspace() else { return };
    split_jtsc(&space, 3, "basophil");
    space.run("train own.csv --from built-in -o adapted");
    let [before, after] = ["built-in", "adapted"]
        .map(|model| 1.0 - figure(&space, &format!("rest.csv --model {model}"), "accuracy"));
    assert!(after <= before / 2.0, "{before} to {after}");
    let immature = rows(&space.run("classify $DATA/smear/pbc/ig --model adapted"));
    assert!(
        share(&immature, |cell| ["immature_granulocyte", "unidentified"].contains(&cell.text("class")))
            >= 0.8
    );
    let basophils = rows(&space.run("classify $DATA/smear/pbc/basophil --model adapted"));
    let recall = share(&basophils, |cell| cell.text("likeliest") == "basophil");
    assert!(recall >= 0.8, "{recall} of a class that it was not shown");
}

#[test]
fn a_new_segmenter_learns_from_drafted_masks() {
    let Some(space) = workspace() else { return };
    let messages =
        space.exits(0, "train $DATA/smear/raabin --from built-in --segmenter new --epochs 1 -o model").1;
    assert!(messages.contains("Trained the outliner") && !space.path("model.segmenter.checkpoint").exists());
    let [new, built_in] = ["model", "built-in"]
        .map(|model| mean_dice(&space, "cellavision", "crops", &format!("--crops --model {model}")));
    assert!(new > 0.85 && new != built_in, "{new}");
}
