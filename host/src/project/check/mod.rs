//! Checks a project against its lexicons' manifests, and works out what depends on what.

pub mod editor;
mod endpoints;
pub mod fingerprint;
mod graph;
pub mod link;
mod templates;
pub mod values;
