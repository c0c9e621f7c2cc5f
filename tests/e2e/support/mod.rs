//! What the tests share: scratch projects, the binary, and prerequisites.

mod guest;
mod prerequisite;
mod project;

pub use guest::*;
pub use prerequisite::*;
pub use project::*;
