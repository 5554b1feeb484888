//! The async runtime of both programs.

use std::io;

use tokio::runtime::{Builder, Runtime};

/// An unoptimised plan needs a little more than the default 2 MiB. What is not used is never mapped.
const STACK_BYTES: usize = 16 << 20;

pub fn runtime() -> io::Result<Runtime> {
    Builder::new_multi_thread().thread_stack_size(STACK_BYTES).enable_all().build()
}
