//! Finds capacity, and takes a fleet from what exists to what was declared. It knows no cloud by name.

mod findings;
pub mod fleet;
pub mod offers;
pub mod probe;
pub mod survey;
