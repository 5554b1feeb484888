//! The `gpufleet` command, with its plan checker and its dashboard.

// The SDK's futures nest deeper than the default allows.
#![recursion_limit = "256"]

mod check;
mod commands;
mod dashboard;

pub use self::commands::main;
