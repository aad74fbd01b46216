//! The `leukos` command.

fn main() -> std::process::ExitCode {
    leukos_cli::run(std::env::args_os()).into()
}
