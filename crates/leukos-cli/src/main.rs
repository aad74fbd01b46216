//! The `leukos` command: arguments in, progress and messages out. The work is in the `leukos` crate.

use std::process::ExitCode;

use clap::Parser;

mod arguments;
mod commands;
mod terminal;

/// Some inputs could not be read, and the others were used. Usage errors are 2.
const PARTLY_DONE: u8 = 3;

fn main() -> ExitCode {
    let arguments = arguments::Arguments::parse();
    let terminal = terminal::Terminal::new(arguments.quiet);
    match commands::run(arguments, &terminal) {
        Ok(skipped) if skipped.is_empty() => ExitCode::SUCCESS,
        Ok(skipped) => {
            skipped.iter().for_each(|file| terminal.report(&format!("skipped: {}", file.error)));
            terminal.report(&format!(
                "error: {} of the files could not be used; the results leave them out",
                skipped.len()
            ));
            ExitCode::from(PARTLY_DONE)
        }
        Err(error) => {
            terminal.report(&format!("error: {error}"));
            ExitCode::FAILURE
        }
    }
}
