//! The `leukos` command.

/// It keeps a photo's memory for the next one, which the system's allocator gives back and faults in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    leukos_cli::run(std::env::args_os()).into()
}
