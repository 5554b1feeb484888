//! What probes have found, and where it is kept: on disk, and between the probes of one process.

pub(crate) mod cache;
mod finding;
pub(crate) mod turns;

pub use self::cache::Cache;
pub use self::finding::{Evidence, Finding, Status};

pub const DEFAULT_MAX_AGE: std::time::Duration = std::time::Duration::from_mins(15);
