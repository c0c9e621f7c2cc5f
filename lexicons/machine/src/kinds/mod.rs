//! One module for each kind.

pub mod directory;
pub mod file;
pub mod task;
