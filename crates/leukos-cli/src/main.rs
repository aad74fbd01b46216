//! The `leukos` command.

/// It keeps a photo's memory for the next one, which the system's allocator gives back and faults in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default it too gives back at once a block as large as a phone's photo.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, 1 << 20);
    leukos_cli::run(std::env::args_os()).into()
}
