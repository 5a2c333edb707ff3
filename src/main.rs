//! Entry point of the `unloop` executable.

/// Also replaces z3's allocator; with the system allocator, page faults dominate z3's initialization.
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> std::process::ExitCode {
    unloop::internals::main()
}
