//! The `reins` binary. All of its logic is in the library.

/// A fleet's many small objects fragment the system allocator, which doubles a replay's seek time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    reins::main()
}
