/// A fleet's churn of small objects fragments the system's allocator, which doubles a seek's time.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    reins::main()
}
