//! Files with random damage are read or refused by name, and never cause a panic.
//!
//! `LEUKOS_MUTATIONS` sets how many copies of each are tried, to search for longer.

use std::collections::HashSet;
use std::panic::{RefUnwindSafe, catch_unwind};
use std::path::{Path, PathBuf};

use leukos::io::{Stack, TableReader, extension, find_files, read_photo, write_fcs};
use leukos::smear::{Classifier, Framing};
use rand::seq::IndexedRandom;
use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::drawing::stained_cell;
use crate::formats::FIXTURES;
use crate::workspace::Workspace;

/// Numbers at the edges of their types, and what text formats give a meaning.
const WORDS: &str = "0 1 2 3 -1 17 255 256 4097 65535 65536 99999 2147483647 4294967296 18446744073709551615 \
                     1e-40 1e39 0.5 nan null true , ; \" / \\ \t \r \n é";

fn mutate(bytes: &mut Vec<u8>, random: &mut Pcg64Mcg) {
    // Headers come first or last.
    let reach = bytes.len().min(*[300, 3000, usize::MAX].choose(random).unwrap());
    let place = random.random_range(0..reach);
    let place = if random.random_bool(0.8) { place } else { bytes.len() - 1 - place };
    let word = WORDS.split(' ').collect::<Vec<_>>().choose(random).unwrap().bytes();
    let number = (place..bytes.len()).find(|&place| bytes[place].is_ascii_digit()).unwrap_or(place);
    let digits = bytes[number..].iter().take_while(|byte| byte.is_ascii_digit()).count();
    match random.random_range(0..9) {
        0 => bytes[place] ^= 1 << random.random_range(0..8),
        1 => bytes[place] = random.random_range(0..17),
        2 => bytes[place..].iter_mut().take(random.random_range(1..9)).for_each(|byte| *byte = 0xFF),
        3 => bytes[place..].iter_mut().take(random.random_range(1..9)).for_each(|byte| *byte = 0),
        4 => bytes[place] = random.random(),
        5 => bytes[number] = random.random_range(b'0'..=b'9'),
        6 => bytes[number..].iter_mut().zip(word).for_each(|(byte, new)| *byte = new),
        7 => drop(bytes.splice(number..number + digits, word)),
        _ => drop(bytes.splice(place..=place, word)),
    }
}

/// A safetensors file keeps a true length before its header, so that the damage is looked at.
fn mutated(parent: &[u8], path: &Path, random: &mut Pcg64Mcg) -> Vec<u8> {
    let mut bytes = parent.to_vec();
    (0..random.random_range(1..4)).for_each(|_| mutate(&mut bytes, random));
    if extension(path) == "safetensors" {
        let header =
            u64::from_le_bytes(*parent.first_chunk().unwrap()) + bytes.len() as u64 - parent.len() as u64;
        bytes[..8].copy_from_slice(&header.to_le_bytes());
    }
    bytes
}

/// Reads damaged copies of each file. A copy that gives a new kind of result is damaged further.
fn survives(files: &[PathBuf], usual: usize, read: impl Fn(&Path) -> leukos::Result<String> + RefUnwindSafe) {
    let (space, mut random, mut panics) = (Workspace::new(), Pcg64Mcg::seed_from_u64(0), Vec::new());
    let count = std::env::var("LEUKOS_MUTATIONS").map_or(usual, |count| count.parse().unwrap());
    let mut parents = Vec::from_iter(files.iter().map(|file| vec![std::fs::read(file).unwrap()]));
    let mut results = HashSet::new();
    for turn in 0..count {
        for (file, parents) in files.iter().zip(&mut parents) {
            let name = file.file_name().unwrap().to_str().unwrap();
            let parent = if random.random() { &parents[0] } else { parents.choose(&mut random).unwrap() };
            let (bytes, copy) = (mutated(parent, file, &mut random), space.path(name));
            space.write(name, &bytes);
            let Ok(result) = catch_unwind(|| read(&copy).map_err(|error| error.to_string())) else {
                panics.push(Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("panic-{turn}-{name}")));
                std::fs::write(panics.last().unwrap(), bytes).unwrap();
                continue;
            };
            let result = result.unwrap_or_else(|message| {
                assert!(message.contains(name), "{message}");
                message
            });
            let kind: String = result
                .rsplit(name)
                .next()
                .unwrap()
                .chars()
                .filter(|c| !c.is_ascii_digit())
                .take(80)
                .collect();
            if parents.len() < 300 && results.insert((name, kind)) {
                parents.push(bytes);
            }
        }
    }
    assert_eq!(panics, [""; 0].map(PathBuf::from));
    assert!(results.len() > 2 * files.len(), "the damage reaches too little");
}

fn files(extensions: &[&str]) -> Vec<PathBuf> {
    find_files(&[concat!(env!("CARGO_MANIFEST_DIR"), "/../leukos-io/tests/files").into()], extensions)
        .unwrap()
}

fn stack(path: &Path) -> leukos::Result<String> {
    let stack = Stack::open(path, &Default::default())?;
    (0..stack.frames().min(5)).try_for_each(|index| stack.read(index).map(drop))?;
    Ok(format!("{:?}", stack.calibration()))
}

fn table(path: &Path) -> leukos::Result<String> {
    let mut table = TableReader::open(path)?;
    let columns = table.columns().len();
    while let Some(row) = table.next_row()? {
        (0..columns).try_for_each(|column| row.number(column).map(drop))?;
    }
    Ok("x".repeat(columns))
}

#[test]
fn numpy() {
    let space = Workspace::new();
    let array = leukos::io::Array::of("table", leukos::io::Element::Real, vec![3, 2], [64; 24]);
    leukos::io::write_arrays(&space.path("table.npy"), vec![array]).unwrap().commit().unwrap();
    survives(&[files(&["npy", "npz"]), vec![space.path("table.npy")]].concat(), 300, |path| {
        if path.ends_with("table.npy") { table(path) } else { stack(path) }
    });
}

#[test]
fn hdf5() {
    survives(&files(&["h5", "pre", "seg", "rtdc"]), 300, stack);
}

#[test]
fn tiff_and_jpeg() {
    survives(&files(&["tif", "jpg"]), 300, |path| {
        let photo = read_photo(path).map(|_| leukos::io::is_colour(path));
        Ok(format!("{:?} {}", photo.ok(), stack(path)?))
    });
}

#[test]
fn csv() {
    let space = Workspace::new();
    space.write("a.csv", "\u{feff}A title\r\n\r\nwidth;\"a;b\"\r\n1,5;-2e3\r\n;NA\r\n3;4\r\n");
    space.write("b.csv", "sep=,\nid,size,\n0,\"1,234.5\",\n1,0.25,\n,,\n");
    space.write("c.tsv", Vec::from_iter("\u{feff}1\t2.5\n3\t4\n".encode_utf16().flat_map(u16::to_le_bytes)));
    survives(&["a.csv", "b.csv", "c.tsv"].map(|name| space.path(name)), 300, table);
}

#[test]
fn fcs() {
    let space = Workspace::new();
    write_fcs(&space.path("a.fcs"), &[("a".into(), 9.0), ("b".into(), 9.0)], &[], 3, &[64; 24][..]).unwrap();
    let text =
        "/$PAR/2/$TOT/2/$DATATYPE/I/$BYTEORD/4,3,2,1/$P1N/A//B/$P1B/16/$P1R/1000/$P2N/C/$P2B/32/$P2R/65536/";
    space.write(
        "b.fcs",
        format!(
            "{:200}twelve bytes",
            format!("FCS2.0    {:8}{:8}{:8}{:8}{:16}{text}", 58, 57 + text.len(), 200, 211, 0)
        ),
    );
    survives(&["a.fcs", "b.fcs"].map(|name| space.path(name)), 300, table);
}

#[test]
fn detectors() {
    survives(
        &["default", "node-mad"].map(|name| Path::new(FIXTURES).join(format!("{name}.safetensors"))),
        300,
        |path| {
            let detector = leukos::screening::open_detector(path)?;
            let verdicts =
                detector.score(&Vec::from_iter((0..3 * detector.columns().len()).map(|value| value as f32)));
            Ok(format!(
                "{:?} {}",
                (detector.node_labels().is_some(), detector.node_clusters(3).len()),
                verdicts.len()
            ))
        },
    );
}

#[test]
fn models() {
    let photo = stained_cell(true, 1).0;
    survives(&[Path::new(FIXTURES).join("model.safetensors")], 100, |path| {
        Ok("x".repeat(
            Classifier::open(Some(path))?.classify(std::slice::from_ref(&photo), Framing::Crop)?[0].len(),
        ))
    });
}

#[test]
fn runs() {
    survives(&[Path::new(FIXTURES).join("stained/run.sqlite")], 100, |path| {
        let export =
            |name: &str| leukos::export_run(path.parent().unwrap(), None, &path.with_file_name(name), &());
        let results =
            [leukos::Run::write_views(path.parent().unwrap()), export("a.geojson"), export("a.fcs")];
        Ok(String::from_iter(
            results.map(|result| result.err().map_or(String::new(), |error| error.to_string())),
        ))
    });
}
