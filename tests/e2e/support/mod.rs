//! What the tests share: scratch projects, the binary, and prerequisites.

mod prerequisite;
mod project;

pub use prerequisite::*;
pub use project::*;
