//! Very large inputs, and those past the limits, under a cap on memory and on processor time.

use std::io::Write;

use image::imageops;

use crate::drawing::{domes, noise, stained_field};
use crate::workspace::{Workspace, exits, rows};

/// Standard output and standard error, with two threads and 300 MB.
fn capped(space: &Workspace, seconds: u32, status: i32, line: &str) -> (String, String) {
    exits(
        status,
        &mut space.after(&format!("ulimit -d 300000; ulimit -t {seconds}"), &format!("{line} --threads 2")),
    )
}

/// Past `values` the file is sparse, and takes no room.
fn npy(space: &Workspace, name: &str, shape: &[u64], values: impl Iterator<Item = f32>) {
    let sides: String = shape.iter().map(|side| format!("{side},")).collect();
    let header =
        format!("{:<117}\n", format!("{{'descr': '<f4', 'fortran_order': False, 'shape': ({sides}), }}"));
    let mut file = std::fs::File::create(space.path(name)).unwrap();
    let values = Vec::from_iter(values.flat_map(f32::to_le_bytes));
    file.write_all(&[b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes(), &values].concat()).unwrap();
    file.set_len(128 + 4 * shape.iter().product::<u64>()).unwrap();
}

#[test]
fn what_is_past_a_limit_is_refused_at_once() {
    let space = Workspace::new();
    for (name, mark, offset, sides) in [
        ("vast.bmp", &b"BM"[..], 18, [30_000_u32.to_le_bytes(); 2].concat()),
        ("vast.jpg", b"\xFF\xC0", 5, [30_000_u16.to_be_bytes(); 2].concat()),
    ] {
        image::RgbImage::new(8, 8).save(space.path(name)).unwrap();
        let mut bytes = space.bytes(name);
        let place = bytes.windows(2).position(|window| window == mark).unwrap() + offset;
        bytes[place..][..sides.len()].copy_from_slice(&sides);
        space.write(name, bytes);
    }
    let entries =
        [(256_u16, 30_000_u32), (257, 30_000), (258, 8), (262, 1), (273, 8), (278, 30_000), (279, 1)];
    let entry = |(tag, value): (u16, u32)| {
        [&tag.to_le_bytes()[..], b"\x03\0\x01\0\0\0", &value.to_le_bytes()].concat()
    };
    space.write("vast.tif", [&b"II*\0\x08\0\0\0\x07\0"[..], &entries.map(entry).concat(), &[0; 4]].concat());
    npy(&space, "vast.npy", &[30_000, 30_000], std::iter::empty());
    npy(&space, "long.npy", &[100_000_001, 30, 30], std::iter::empty());
    npy(&space, "wide.npy", &[20, 70_000], std::iter::empty());
    npy(&space, "rows.npy", &[20, 5000], (0..100_000).map(|index| noise(index % 49_999)));
    space.write("wide.csv", ("1,".repeat(70_000) + "2\n").repeat(20));
    space.write("endless.csv", "a,b\n".to_string() + &"1,2\n".repeat(400_000));
    std::fs::File::options()
        .write(true)
        .open(space.path("endless.csv"))
        .unwrap()
        .set_len(3_000_000_000)
        .unwrap();
    space.write(
        "few.csv",
        "a,b\n".to_string()
            + &String::from_iter((0..50).map(|row| format!("{},{}\n", noise(row), noise(row + 99)))),
    );
    for (line, limit) in [
        ("classify vast.bmp", "400 megapixels"),
        ("analyze vast.jpg -o run", "400 megapixels"),
        ("classify vast.tif", "400 megapixels"),
        ("measure vast.tif", "400 megapixels"),
        ("measure vast.npy", "400 megapixels"),
        ("measure long.npy", "100000000 frames"),
        ("som fit wide.npy -o map", "65536"),
        ("som fit wide.csv -o map", "65536"),
        ("som fit endless.csv -o map", "64 MB"),
        ("som fit rows.npy -o map", "4096"),
        ("som fit few.csv --shape 5000x5000 -o map", "1048576"),
    ] {
        let errors =
            space.after("ulimit -d 300000; ulimit -t 5", &format!("{line} --threads 2")).output().unwrap();
        let (status, errors) = (errors.status.code(), String::from_utf8_lossy(&errors.stderr));
        assert!(matches!(status, Some(1 | 2)) && errors.contains(limit), "{line}: {errors}");
    }
}

#[test]
fn seven_million_rows_are_all_scored() {
    let space = Workspace::new();
    npy(
        &space,
        "rows.npy",
        &[7_000_000, 2],
        (0..14_000_000).map(|index| (noise(index % 49_999) * 64.0).round()),
    );
    capped(&space, 120, 0, "som fit rows.npy --shape 8x8 -o map");
    capped(&space, 120, 0, "som score map rows.npy -o scores.csv");
    assert_eq!(space.bytes("scores.csv").iter().filter(|&&byte| byte == b'\n').count(), 7_000_001);
}

#[test]
fn more_objects_than_sixteen_bits_count_keep_their_ids() {
    let (space, places) = (Workspace::new(), (0..260).map(|place| [10.0 + 16.0 * place as f32, 9.0, 5.0]));
    space.capture("many.tif", vec![domes([4170, 18], &Vec::from_iter(places), |_, _| 0.0); 256]);
    let cells = rows(&capped(&space, 120, 0, "measure many.tif --background none --features paper").0);
    assert!(
        cells.len() == 66_560 && cells.iter().enumerate().all(|(id, cell)| cell.number("id") == id as f64)
    );
}

#[test]
fn a_twelve_megapixel_photo_gives_the_cells_of_a_small_one() {
    let (space, places) = (Workspace::new(), [[150.0, 120.0], [420.0, 300.0]]);
    imageops::resize(&stained_field(&places), 4200, 3080, imageops::Triangle)
        .save(space.path("phone.bmp"))
        .unwrap();
    capped(&space, 60, 0, "analyze phone.bmp -o run");
    let cells = space.table("run/cells.csv");
    assert_eq!(cells.len(), 2);
    for (cell, [x, y]) in cells.iter().zip(places) {
        assert!((cell.number("x") / 7.0 - f64::from(x)).hypot(cell.number("y") / 7.0 - f64::from(y)) < 4.0);
    }
}
