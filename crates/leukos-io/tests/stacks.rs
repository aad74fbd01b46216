//! Stacks that NumPy, tifffile and h5py wrote (`scripts/format_files.py`), and our own.

use std::path::{Path, PathBuf};

use leukos_io::{Channel, Frame, Selection, Stack, find_files, write_stack};

fn file(name: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files").join(name)
}

fn files_named(prefix: &str) -> Vec<PathBuf> {
    let all = find_files(&[file("")], &leukos_io::STACK_EXTENSIONS).unwrap().into_iter();
    all.filter(|path| path.file_name().unwrap().to_string_lossy().starts_with(prefix)).collect()
}

fn expected() -> Vec<Frame> {
    let frame = |frame| Frame {
        width: 9,
        height: 7,
        values: (0..63).map(|index| (100 * frame + 10 * (index / 9) + index % 9) as f32).collect(),
    };
    (0..3).map(frame).collect()
}

fn frames(path: &Path, selection: &Selection) -> leukos_io::Result<Vec<Frame>> {
    let stack = Stack::open(path, selection)?;
    (0..stack.frames()).map(|index| stack.read(index)).collect()
}

#[test]
fn every_encoding_gives_the_same_frames_and_only_its_own_calibration() {
    for (prefix, count, calibration) in [
        ("plain", 13, (None, None)),
        ("calibrated", 4, (Some(0.25), Some(633.0))),
        ("pixel-size", 1, (Some(0.25), None)),
    ] {
        assert_eq!(files_named(prefix).len(), count);
        for path in files_named(prefix) {
            assert_eq!(frames(&path, &Selection::default()).unwrap(), expected(), "{path:?}");
            let found = Stack::open(&path, &Selection::default()).unwrap().calibration();
            assert_eq!((found.pixel_size_um, found.wavelength_nm), calibration, "{path:?}");
        }
    }
}

#[test]
fn a_palette_is_only_for_display() {
    assert_eq!(frames(&file("palette.tif"), &Selection::default()).unwrap(), expected()[..2]);
}

#[test]
fn an_ambiguous_file_names_the_option_that_chooses() {
    let dataset = |name: &str| Selection { dataset: Some(name.into()), channel: None };
    let all = || Selection { dataset: None, channel: Some(Channel::All) };
    for (name, hint, selection) in [
        ("two-stacks.npz", "--dataset, from: a, b", dataset("b")),
        ("two-stacks.h5", "--dataset, from: run1, run2", dataset("/run2")),
        ("frames-as-channels.tif", "--channel all", all()),
        ("frames-as-planes.tif", "--channel all", all()),
        ("frames-as-planar-tiles.tif", "--channel all", all()),
    ] {
        let message = frames(&file(name), &Selection::default()).unwrap_err().to_string();
        assert!(message.contains(name) && message.contains(hint), "{message}");
        assert_eq!(frames(&file(name), &selection).unwrap(), expected());
    }
    let second = Selection { dataset: None, channel: Some(Channel::Index(1)) };
    assert_eq!(frames(&file("frames-as-channels.tif"), &second).unwrap(), expected()[1..2]);
}

#[test]
fn frames_that_were_stacked_last_are_not_taken_for_narrow_ones() {
    let folder = tempfile::tempdir().unwrap();
    let (path, frame) =
        (folder.path().join("last.npy"), Frame { width: 6, height: 50, values: vec![0.0; 300] });
    write_stack(&path, [48, 50, 6], 0.345, 530.0, vec![frame; 48].into_iter()).unwrap();
    assert!(frames(&path, &Selection::default()).unwrap_err().to_string().contains("--channel all"));
    let found = frames(&path, &Selection { dataset: None, channel: Some(Channel::All) }).unwrap();
    assert_eq!([found.len(), found[0].height, found[0].width], [6, 48, 50]);
}

#[test]
fn a_file_cut_anywhere_is_refused_by_name_or_is_still_whole() {
    let folder = tempfile::tempdir().unwrap();
    for path in [files_named("plain"), files_named("calibrated")].concat() {
        let (bytes, cut) = (std::fs::read(&path).unwrap(), folder.path().join("cut"));
        for len in (0..bytes.len()).step_by(bytes.len() / 61) {
            std::fs::write(&cut, &bytes[..len]).unwrap();
            match frames(&cut, &Selection::default()) {
                Ok(frames) => assert_eq!(frames, expected(), "{path:?} cut to {len}"),
                Err(error) => assert!(
                    error.to_string().contains("cut") && error.to_string().contains("\n  "),
                    "{error}"
                ),
            }
        }
    }
}

#[test]
fn written_stacks_come_back() {
    let folder = tempfile::tempdir().unwrap();
    for (name, pixel_size) in [("a.tif", Some(0.345)), ("a.npz", Some(0.345)), ("a.npy", None)] {
        let path = folder.path().join(name);
        write_stack(&path, [3, 7, 9], 0.345, 530.0, expected().into_iter()).unwrap();
        assert_eq!(frames(&path, &Selection::default()).unwrap(), expected());
        assert_eq!(
            Stack::open(&path, &Selection::default()).unwrap().calibration().pixel_size_um,
            pixel_size
        );
    }
}

#[test]
fn an_enormous_claim_is_refused_before_any_allocation() {
    let folder = tempfile::tempdir().unwrap();
    let header =
        format!("{:<117}\n", "{'descr': '<f4', 'fortran_order': False, 'shape': (900000, 900000), }");
    std::fs::write(
        folder.path().join("vast.npy"),
        [b"\x93NUMPY\x01\x00\x76\x00", header.as_bytes()].concat(),
    )
    .unwrap();
    assert!(
        frames(&folder.path().join("vast.npy"), &Selection::default())
            .unwrap_err()
            .to_string()
            .contains("past the limit")
    );
}
