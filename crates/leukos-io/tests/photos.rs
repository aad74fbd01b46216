//! Photos as cameras save them, and finding them in folders.

use std::path::{Path, PathBuf};

use image::codecs::jpeg::JpegEncoder;
use image::{DynamicImage, ImageEncoder, Rgb, RgbImage};
use leukos_io::{PHOTO_EXTENSIONS, distinct_names, find_files, is_colour, read_photo};

fn picture() -> RgbImage {
    RgbImage::from_fn(48, 32, |x, y| Rgb([5 * x as u8, 7 * y as u8, 255]))
}

fn jpeg(picture: &RgbImage, exif: &[u8]) -> Vec<u8> {
    let mut bytes = Vec::new();
    let mut encoder = JpegEncoder::new_with_quality(&mut bytes, 98);
    encoder.set_exif_metadata(exif.into()).unwrap();
    encoder.encode_image(picture).unwrap();
    bytes
}

#[test]
fn depth_alpha_and_rotation_do_not_change_the_picture() {
    let folder = tempfile::tempdir().unwrap();
    let (clean, path) = (DynamicImage::from(picture()), |name| folder.path().join(name));
    let mut twelve_bits = clean.to_rgb16();
    twelve_bits.iter_mut().for_each(|value| *value >>= 4);
    clean.save(path("plain.bmp")).unwrap();
    clean.to_rgba8().save(path("alpha.png")).unwrap();
    clean.to_rgb16().save(path("deep.png")).unwrap();
    twelve_bits.save(path("twelve.png")).unwrap();
    let turn_clockwise = b"II*\0\x08\0\0\0\x01\0\x12\x01\x03\0\x01\0\0\0\x06\0\0\0\0\0\0\0";
    std::fs::write(path("turned.png"), jpeg(&clean.rotate270().into_rgb8(), turn_clockwise)).unwrap();
    clean.save(path("plain.webp")).unwrap();
    for (name, tolerance) in [
        ("plain.webp", 0),
        ("plain.bmp", 0),
        ("alpha.png", 0),
        ("deep.png", 0),
        ("twelve.png", 0),
        ("turned.png", 5),
    ] {
        assert_is_the_picture(&path(name), tolerance);
    }
}

fn assert_is_the_picture(path: &Path, tolerance: u8) {
    let found = read_photo(path).unwrap();
    assert_eq!(found.dimensions(), (48, 32), "{path:?}");
    assert!(found.iter().zip(picture().iter()).all(|(a, b)| a.abs_diff(*b) <= tolerance), "{path:?}");
}

/// `scripts/format_files.py` wrote them.
#[test]
fn other_programs_encodings_give_the_picture_and_only_an_ambiguous_one_is_not_taken_for_colour() {
    let path = |name: &str| Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name);
    for (name, tolerance, colour) in [
        ("jpeg.tif", 9, true),
        ("palette.tif", 7, true),
        ("progressive.jpg", 5, true),
        ("cmyk.tif", 0, true),
        ("bigtiff-twelve-bits.tif", 0, true),
        ("planar-tiles.tif", 0, true),
        ("lzw-tiles.tif", 0, true),
        ("preview-first.tif", 0, true),
        ("imagej-composite.tif", 0, false),
        ("float-counts.tif", 0, false),
    ] {
        let path = path(&format!("photo-{name}"));
        assert_is_the_picture(&path, tolerance);
        assert_eq!(is_colour(&path), Some(colour), "{name}");
    }
    assert_eq!(is_colour(&path("palette.tif")), Some(false));
    assert!(
        read_photo(&path("plain-tiled-deflate.tif")).unwrap_err().to_string().contains("several pictures")
    );
}

#[test]
fn a_cut_jpeg_is_refused_even_with_a_whole_thumbnail_inside() {
    let folder = tempfile::tempdir().unwrap();
    let (bytes, path) = (jpeg(&picture(), &jpeg(&picture(), &[])), folder.path().join("cut.jpg"));
    std::fs::write(&path, &bytes[..bytes.len() - 40]).unwrap();
    assert!(read_photo(&path).unwrap_err().to_string().contains("cut.jpg is damaged"));
    std::fs::write(&path, [&bytes[..], b"a phone's video"].concat()).unwrap();
    assert!(read_photo(&path).is_ok());
}

#[test]
fn folders_give_their_pictures_once_in_numeric_order_with_distinct_names() {
    let folder = tempfile::tempdir().unwrap();
    let wanted = ["a/cell 2.JPEG", "a/cell 10.png", "a/é.TIF", "a/é.bmp", "b/Cell 2.jpg"]
        .map(|name| folder.path().join(name));
    let litter = ["a/._x.tif", "a/.DS_169665.jpg", "a/Thumbs.db", "__MACOSX/a.jpg"]
        .map(|name| folder.path().join(name));
    for path in wanted.iter().chain(&litter) {
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, "").unwrap();
    }
    let found = find_files(&[folder.path().into(), folder.path().join("b/../a")], PHOTO_EXTENSIONS).unwrap();
    assert_eq!(found, wanted);
    assert_eq!(distinct_names(&found, "_"), ["a_cell 2", "cell 10", "é.TIF", "é.bmp", "b_Cell 2"]);
    assert!(
        find_files(&[PathBuf::from("no such folder")], PHOTO_EXTENSIONS)
            .unwrap_err()
            .to_string()
            .contains("no such folder")
    );
}
