//! Observing and changing the machine's files, for every kind that has any.

mod attributes;
mod directory;
mod edit;
mod hard_links;
mod probe;
mod read;
mod release;
mod remove;
mod rewrite;
mod route;
mod site;
mod write;

pub use attributes::*;
pub use directory::*;
pub use edit::*;
pub use hard_links::HardLinks;
pub use probe::*;
pub use read::*;
pub use release::{release, released_directories, remove_expected_in};
pub use remove::*;
pub use rewrite::*;
pub use site::*;
pub use write::*;
