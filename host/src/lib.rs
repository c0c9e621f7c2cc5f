//! Lectern plans and applies infrastructure through sandboxed WebAssembly plugins.
//!
//! Each part imports only those before it: [`model`], [`project`], [`store`], [`broker`],
//! [`sandbox`], [`catalog`], [`engine`], [`view`], [`authoring`], [`cli`].

pub mod authoring;
pub mod broker;
pub mod catalog;
mod certificate_check;
pub mod cli;
pub mod engine;
pub mod model;
mod open_files;
mod parallel;
pub mod project;
pub mod sandbox;
pub mod store;
pub mod view;
