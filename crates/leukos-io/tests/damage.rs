//! Files with random damage are read or refused by name, and never cause a panic.
//!
//! `LEUKOS_MUTATIONS` sets how many copies of each are tried, to search for longer.

use std::path::Path;

use leukos_io::{Result, Stack, TableReader, find_files, read_photo, write_fcs};
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

fn mutated(original: &[u8], seed: u64) -> Vec<u8> {
    let (mut bytes, mut random) = (original.to_vec(), Pcg64Mcg::seed_from_u64(seed));
    for _ in 0..random.random_range(1..4) {
        // Headers come first.
        let reach = if random.random() { bytes.len() } else { bytes.len().min(300) };
        let place = random.random_range(0..reach);
        match random.random_range(0..5) {
            0 => bytes[place] ^= 1 << random.random_range(0..8),
            1 => bytes[place] = b"\0\x01\x7f\xff09,;\"\n-"[random.random_range(0..11)],
            2 => bytes[place..].iter_mut().take(random.random_range(2..9)).for_each(|byte| *byte = 0xFF),
            3 => bytes[place..].iter_mut().take(random.random_range(2..21)).for_each(|byte| *byte = b'9'),
            _ => bytes[place] = random.random(),
        }
    }
    bytes
}

/// Reads damaged copies of each file.
fn survives(files: &[impl AsRef<Path>], read: fn(&Path) -> Result<()>) {
    let (folder, mut panics) = (tempfile::tempdir().unwrap(), Vec::new());
    let count = std::env::var("LEUKOS_MUTATIONS").map_or(300, |count| count.parse().unwrap());
    for file in files.iter().map(AsRef::as_ref) {
        let (original, name) = (std::fs::read(file).unwrap(), file.file_name().unwrap().to_str().unwrap());
        let copy = folder.path().join(name);
        for seed in 0..count {
            std::fs::write(&copy, mutated(&original, seed)).unwrap();
            match std::panic::catch_unwind(|| read(&copy).map_err(|error| error.to_string())) {
                Ok(Ok(())) => {}
                Ok(Err(message)) => assert!(message.contains(name), "{message}"),
                Err(_) => panics.push((name, seed)),
            }
        }
    }
    assert_eq!(panics, []);
}

fn files(extensions: &[&str]) -> Vec<std::path::PathBuf> {
    find_files(&[Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/files")], extensions).unwrap()
}

fn stack(path: &Path) -> Result<()> {
    let stack = Stack::open(path, &Default::default())?;
    (0..stack.frames().min(5)).try_for_each(|index| stack.read(index).map(drop))
}

#[test]
fn numpy_stacks() {
    survives(&files(&["npy", "npz"]), stack);
}

#[test]
fn hdf5_stacks() {
    survives(&files(&["h5", "pre", "seg", "rtdc"]), stack);
}

#[test]
fn tiff_stacks_and_photos() {
    survives(&files(&["tif"]), stack);
    survives(&files(&["tif"]), |path| read_photo(path).map(drop));
}

#[test]
fn tables() {
    let folder = tempfile::tempdir().unwrap();
    let [csv, fcs, npy] = ["table.csv", "table.fcs", "table.npy"].map(|name| folder.path().join(name));
    std::fs::write(&csv, "\u{feff}A title\r\n\r\nwidth;\"a;b\"\r\n1,5;-2e3\r\n;NA\r\n3;4\r\n").unwrap();
    write_fcs(&fcs, &[("a".into(), 9.0), ("b".into(), 9.0)], &[], 3, &[64; 24][..]).unwrap();
    let array = leukos_io::Array::of("table", leukos_io::Element::Real, vec![3, 2], [64; 24]);
    leukos_io::write_arrays(&npy, vec![array]).unwrap().commit().unwrap();
    survives(&[csv, fcs, npy], |path| {
        let mut table = TableReader::open(path)?;
        let columns = table.columns().len();
        while let Some(row) = table.next_row()? {
            (0..columns).try_for_each(|column| row.number(column).map(drop))?;
        }
        Ok(())
    });
}
