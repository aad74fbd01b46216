//! The `leukos` command.

/// It keeps a photo's memory for the next one, which the system's allocator gives back and faults in anew.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    // By default it too gives back at once a block as large as a phone's photo.
    mimalloc::option_set(mimalloc::sys::mi_option_arena_purge_immediate_size, 1 << 20);
    let status = leukos_cli::run(std::env::args_os());
    // At exit it would give back every page, one call at a time.
    mimalloc::option_set(mimalloc::sys::mi_option_purge_delay, -1);
    status.into()
}
