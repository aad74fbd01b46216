//! Kills, Ctrl-C, a full disk and a second command: earlier results stay whole, and the same command finishes the work.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::time::Instant;

use rand::{RngExt, SeedableRng};
use rand_pcg::Pcg64Mcg;

use crate::formats::FIXTURES;
use crate::workspace::{Workspace, exits};

const ANALYZE: &str = "analyze capture.tif -o out/run";
const TRAIN: &str = "train cells --from start --epochs 2 -o out/model";

type Files = BTreeMap<PathBuf, Vec<u8>>;

/// Hidden ones too, and folders as empty files.
fn files(path: &Path) -> Files {
    let inner = path.read_dir().into_iter().flatten().flat_map(|entry| files(&entry.unwrap().path()));
    inner.chain([(path.into(), std::fs::read(path).unwrap_or_default())]).collect()
}

/// With a capture, its run, labelled cells, and a small model to start from.
fn workspace() -> Workspace {
    let space = Workspace::new();
    space.run("simulate -o capture.tif --cells 400");
    space.run("analyze capture.tif -o run");
    space.dataset("cells", 3, 0);
    std::fs::copy(Path::new(FIXTURES).join("model.safetensors"), space.path("start")).unwrap();
    space
}

/// Stops the command twenty times, by SIGKILL and SIGINT in turn. Unless it `replaces` its output, that is removed first.
fn survives_twenty_kills(line: &str, replaces: bool) {
    let (space, mut random) = (workspace(), Pcg64Mcg::seed_from_u64(1));
    let (out, start) = (space.path("out"), Instant::now());
    space.run(line);
    let (duration, whole, mut met) = (start.elapsed(), files(&out), 0);
    for kill in 0..20 {
        if !replaces {
            std::fs::remove_dir_all(&out).unwrap();
        }
        let mut child = space.command(line).stdout(Stdio::null()).stderr(Stdio::null()).spawn().unwrap();
        std::thread::sleep(duration.mul_f64(random.random()));
        Command::new("sh")
            .args(["-c", &format!("kill -{} {}", [9, 2][kill % 2], child.id())])
            .status()
            .unwrap();
        met += usize::from(!child.wait().unwrap().success());
        let left = files(&out);
        let is_whole = whole
            .iter()
            .all(|(path, bytes)| left.get(path) == Some(bytes) || path.to_string_lossy().contains("curves"));
        let is_absent = whole.keys().all(|path| *path == out || !left.contains_key(path));
        assert!(is_whole || is_absent && !replaces, "kill {kill}");
        // A folder that is complete is never replaced.
        exits(i32::from(is_whole && !replaces), &mut space.command(line));
        assert!(files(&out) == whole, "rerun {kill}");
    }
    assert!(met > 0, "no kill met the command at work");
}

#[test]
fn analyze_survives_kills() {
    survives_twenty_kills(ANALYZE, true);
}

#[test]
fn train_survives_kills() {
    survives_twenty_kills(TRAIN, true);
}

#[test]
fn export_survives_kills() {
    survives_twenty_kills("export run -o out/cells.h5", true);
    survives_twenty_kills("export run -o out/cleaned", false);
}

/// A limit on the size of files stands in for it.
#[test]
fn a_full_disk_is_named_and_leaves_earlier_results_whole() {
    let (space, exports) = (
        workspace(),
        ["csv", "fcs", "json", "h5", "npz"].map(|ending| format!("export run -o out/cells.{ending}")),
    );
    for line in [
        ANALYZE,
        TRAIN,
        "segment cells -o out/masks",
        "simulate -o out/capture.tif --cells 20",
        "export start -o out/model.onnx",
    ]
    .into_iter()
    .chain(exports.iter().map(|line| &**line))
    {
        space.run(line);
        let whole = files(&space.path("out"));
        for blocks in (0..).map(|step| 5_u32.pow(step) - 1) {
            let done = space.after(&format!("trap '' XFSZ; ulimit -f {blocks}"), line).output().unwrap();
            let (errors, left) = (String::from_utf8_lossy(&done.stderr), files(&space.path("out")));
            if done.status.success() {
                assert!(blocks > 0 && left == whole, "{line}, {blocks}");
                break;
            }
            assert!(done.status.code() == Some(1) && errors.contains("space"), "{line}, {blocks}: {errors}");
            let is_kept = |(path, bytes): (&PathBuf, &Vec<u8>)| {
                left[path] == *bytes || path.to_string_lossy().contains("curves")
            };
            assert!(
                whole.iter().all(is_kept) && !format!("{:?}", left.keys()).contains(".leukos"),
                "{line}, {blocks}"
            );
        }
    }
}

#[test]
fn commands_on_one_run_finish_or_are_refused() {
    let space = workspace();
    space.run(ANALYZE);
    space.run("export out/run -o out/cells.json");
    let whole = files(&space.path("out"));
    for _ in 0..3 {
        let lines = [ANALYZE, "export out/run -o out/cells.json", "report out/run"].repeat(2);
        let children = lines
            .iter()
            .map(|line| space.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap());
        for done in Vec::from_iter(children).into_iter().map(|child| child.wait_with_output().unwrap()) {
            let errors = String::from_utf8_lossy(&done.stderr);
            assert!(done.status.success() || errors.contains("wait until that has ended"), "{errors}");
        }
        assert!(files(&space.path("out")) == whole);
    }
}
