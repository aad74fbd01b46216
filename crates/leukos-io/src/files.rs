//! Finding input files and naming them.

use std::collections::{HashMap, HashSet};
use std::ffi::OsStr;
use std::path::{Component, Path, PathBuf};

use walkdir::WalkDir;

use crate::{Context, Error, Result};

/// The bytes of a file that is used whole, such as a `model`. One past the limit is refused unread.
pub fn read_whole(path: &Path, kind: &str, most_gigabytes: u64) -> Result<Vec<u8>> {
    if path.metadata().reading(path)?.len() > most_gigabytes * 1_000_000_000 {
        let problem = format!("is past the limit of {most_gigabytes} GB for a {kind}");
        return Err(Error::unsuitable(path, problem, "check that it is the right file"));
    }
    std::fs::read(path).reading(path)
}

/// The extension in lower case; empty if there is none.
pub fn extension(path: &Path) -> String {
    path.extension().unwrap_or_default().to_string_lossy().to_lowercase()
}

/// Whether a name is one that operating systems, archivers and office programs leave behind.
pub fn is_hidden(name: &OsStr) -> bool {
    let name = name.to_string_lossy();
    name.starts_with('.')
        || name.starts_with("~$")
        || ["__MACOSX", "@eaDir", "$RECYCLE.BIN"].contains(&&*name)
}

/// The given files, and those with one of `extensions` anywhere under the given folders.
///
/// A folder's files come in numeric order (`2` before `10`). A file reached twice is listed once.
pub fn find_files(inputs: &[PathBuf], extensions: &[&str]) -> Result<Vec<PathBuf>> {
    let mut files = Vec::new();
    for input in inputs {
        if !input.metadata().reading(input)?.is_dir() {
            files.push(input.clone());
            continue;
        }
        let walk = WalkDir::new(input).follow_links(true).sort_by(|a, b| {
            natord::compare(&a.file_name().to_string_lossy(), &b.file_name().to_string_lossy())
        });
        let before = files.len();
        for entry in
            walk.into_iter().filter_entry(|entry| entry.depth() == 0 || !is_hidden(entry.file_name()))
        {
            let path = match entry {
                Ok(entry) if entry.file_type().is_file() => entry.into_path(),
                Ok(_) => continue,
                Err(error) if error.loop_ancestor().is_some() => continue,
                // A broken link stays in the list, to be reported when it is read.
                Err(error) => match error.path().map(Path::to_path_buf) {
                    Some(path) if !path.is_dir() => path,
                    folder => return Err(error).reading(folder.as_ref().unwrap_or(input)),
                },
            };
            if extensions.contains(&&*extension(&path)) {
                files.push(path);
            }
        }
        if files.len() == before {
            let advice = format!("give a folder with files that end in .{}", extensions.join(", ."));
            return Err(Error::unsuitable(input, "holds no file that this command reads", advice));
        }
    }
    let mut seen = HashSet::new();
    files.retain(|file| seen.insert(file.canonicalize().unwrap_or_else(|_| file.clone())));
    Ok(files)
}

/// A short name for each of some different paths, distinct even where letter case is ignored.
///
/// It is the file's stem or the folder's name, after as many of its parents as are needed, joined by
/// `separator`. Files that differ only in their extension keep it.
pub fn distinct_names(paths: &[PathBuf], separator: &str) -> Vec<String> {
    let candidates = |(index, path): (usize, &PathBuf)| {
        let absolute = if path.is_dir() { path.canonicalize() } else { std::path::absolute(path) };
        let mut absolute = absolute.unwrap_or_else(|_| path.clone());
        let whole = absolute.file_name().unwrap_or(OsStr::new("root")).to_string_lossy().into_owned();
        if !path.is_dir() {
            absolute.set_extension("");
        }
        let parts = absolute.components().filter(|part| matches!(part, Component::Normal(_)));
        let parts: Vec<_> = parts.map(|part| part.as_os_str().to_string_lossy()).collect();
        let mut names: Vec<_> = (0..parts.len()).rev().map(|first| parts[first..].join(separator)).collect();
        names.extend([whole.clone(), format!("{whole}{separator}{}", index + 1)]);
        names
    };
    let candidates: Vec<Vec<String>> = paths.iter().enumerate().map(candidates).collect();
    let mut users: HashMap<String, usize> = HashMap::new();
    for names in &candidates {
        let distinct: HashSet<String> = names.iter().map(|name| name.to_lowercase()).collect();
        distinct.into_iter().for_each(|name| *users.entry(name).or_default() += 1);
    }
    let choose = |mut names: Vec<String>| {
        let unique = names.iter().position(|name| users[&name.to_lowercase()] == 1);
        names.swap_remove(unique.unwrap_or(names.len() - 1))
    };
    candidates.into_iter().map(choose).collect()
}
