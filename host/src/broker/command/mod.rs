//! Commands built from templates, and local processes.

mod bind;
mod child;
mod launch;
mod local;
mod show;
mod spool;

pub use bind::{Artifact, Content, Pinned, bind, pin};
pub use child::Child;
pub use launch::{Launch, Piece};
pub use local::{GRACE, interrupted};
pub use show::{show, summary};
