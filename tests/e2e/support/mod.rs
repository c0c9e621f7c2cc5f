//! What the tests share: scratch projects, the binary, and prerequisites.

mod guest;
mod prerequisite;
mod project;
mod terminal;
mod terraform;

pub use guest::*;
pub use prerequisite::*;
pub use project::*;
pub use terraform::*;
