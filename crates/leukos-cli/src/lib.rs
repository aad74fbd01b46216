//! The `leukos` command: arguments in, progress and messages out. The work is in the `leukos` crate.

use std::ffi::OsString;

use clap::Parser;

mod arguments;
mod commands;
pub mod options;
mod server;
mod terminal;

const FAILED: u8 = 1;
/// Some inputs could not be read, and the others were used. Usage errors are 2.
const PARTLY_DONE: u8 = 3;

/// Runs a command line, with the program's name first, and returns the exit status.
pub fn run(line: impl IntoIterator<Item = OsString>) -> u8 {
    let arguments = match arguments::Arguments::try_parse_from(line) {
        Ok(arguments) => arguments,
        Err(error) => {
            let _ = error.print();
            return error.exit_code() as u8;
        }
    };
    let terminal = terminal::Terminal::new(arguments.quiet);
    match commands::run(arguments, &terminal) {
        Ok(skipped) if skipped.is_empty() => 0,
        Ok(skipped) => {
            skipped.iter().for_each(|file| terminal.report(&format!("skipped: {}", file.error)));
            terminal.report(&format!(
                "error: {} of the files could not be used; the results leave them out",
                skipped.len()
            ));
            PARTLY_DONE
        }
        Err(error) => {
            terminal.report(&format!("error: {error}"));
            FAILED
        }
    }
}
