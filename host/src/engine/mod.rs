//! Validates, plans, checks approvals and applies.

mod definition;
mod workspace;

pub use definition::Definition;
pub use workspace::{Settings, Workspace};
