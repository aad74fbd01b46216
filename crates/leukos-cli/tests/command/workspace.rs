//! A scratch folder to run the command in, and readers for what it writes.

use std::collections::HashMap;
use std::path::PathBuf;
use std::process::Command;

pub struct Workspace(tempfile::TempDir);

pub struct Row(HashMap<String, String>);

impl Row {
    pub fn text(&self, column: &str) -> &str {
        &self.0[column]
    }

    pub fn number(&self, column: &str) -> f64 {
        self.text(column).parse().unwrap()
    }

    pub fn flag(&self, column: &str) -> bool {
        self.text(column).parse().unwrap()
    }
}

pub fn rows(csv: &str) -> Vec<Row> {
    csv::Reader::from_reader(csv.as_bytes()).deserialize().map(|row| Row(row.unwrap())).collect()
}

/// Standard output and standard error of a command that must exit with `status`.
pub fn exits(status: i32, command: &mut Command) -> (String, String) {
    let output = command.output().unwrap();
    let [out, errors] = [output.stdout, output.stderr].map(|bytes| String::from_utf8(bytes).unwrap());
    assert_eq!(output.status.code(), Some(status), "{command:?}\n{errors}");
    (out, errors)
}

impl Workspace {
    pub fn new() -> Self {
        Self(tempfile::tempdir().unwrap())
    }

    /// Makes the folders above it.
    pub fn path(&self, name: &str) -> PathBuf {
        let path = self.0.path().join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        path
    }

    /// `$DATA` in the line stands for the folder of real data.
    pub fn command(&self, line: &str) -> Command {
        let mut command = Command::new(env!("CARGO_BIN_EXE_leukos"));
        let data = crate::real_data::folder().display().to_string();
        command.args(line.split(' ').map(|word| word.replace("$DATA", &data))).current_dir(self.0.path());
        command
    }

    /// The command, after a line for the shell, such as one that sets a limit.
    pub fn after(&self, setting: &str, line: &str) -> Command {
        let (inner, mut shell) = (self.command(line), Command::new("sh"));
        shell
            .args(["-c", &format!("{setting}; exec \"$0\" \"$@\"")])
            .arg(inner.get_program())
            .args(inner.get_args());
        shell.current_dir(self.0.path());
        shell
    }

    pub fn exits(&self, status: i32, line: &str) -> (String, String) {
        exits(status, &mut self.command(line))
    }

    pub fn run(&self, line: &str) -> String {
        self.exits(0, line).0
    }

    pub fn write(&self, name: &str, content: impl AsRef<[u8]>) {
        std::fs::write(self.path(name), content).unwrap();
    }

    pub fn bytes(&self, name: &str) -> Vec<u8> {
        std::fs::read(self.path(name)).unwrap()
    }

    pub fn text(&self, name: &str) -> String {
        String::from_utf8(self.bytes(name)).unwrap()
    }

    pub fn table(&self, name: &str) -> Vec<Row> {
        rows(&self.text(name))
    }

    pub fn json(&self, name: &str) -> serde_json::Value {
        self.text(name).parse().unwrap()
    }

    /// Hidden entries too.
    pub fn listing(&self, folder: &str) -> Vec<String> {
        let mut names: Vec<_> = self
            .0
            .path()
            .join(folder)
            .read_dir()
            .unwrap()
            .map(|entry| entry.unwrap().file_name().into_string().unwrap())
            .collect();
        names.sort();
        names
    }
}
