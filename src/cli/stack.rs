//! Runs a command on a thread with a large stack.

use std::{io, panic, thread};

/// Stack size of the analysis threads. The recursion depth of the parser and the passes grows with the input's nesting
/// depth.
pub const STACK_BYTES: usize = 256 << 20;
/// Required address space: two stacks of `STACK_BYTES` and 128 MiB of heap.
const ADDRESS_SPACE_BYTES: usize = 2 * STACK_BYTES + (128 << 20);

/// Returns the result of `run_command`, or an error if the address space is too small for the stacks.
pub fn run_with_large_stack<T: Send + 'static>(run_command: impl FnOnce() -> T + Send + 'static) -> io::Result<T> {
    let new_thread_builder = |bytes| thread::Builder::new().stack_size(bytes);
    // Probe for `ADDRESS_SPACE_BYTES` first: the analyses spawn their own threads and cannot report a failed stack
    // allocation.
    new_thread_builder(ADDRESS_SPACE_BYTES).spawn(|| ())?.join().ok();
    let handle = new_thread_builder(STACK_BYTES).spawn(run_command)?;
    Ok(handle.join().unwrap_or_else(|payload| panic::resume_unwind(payload)))
}
