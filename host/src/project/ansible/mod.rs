//! Jinja as Ansible renders it.
//!
//! MiniJinja parses the templates, but does not run them: its values are not Python's, so it would order maps, print
//! numbers and join macro results differently. Whatever is not known to give Ansible's bytes is refused.

mod addresses;
mod chance;
mod collections;
mod deserialize;
mod digests;
pub mod effort;
mod expressions;
pub mod filters;
mod interpreter;
mod locations;
mod lookups;
mod matcher;
pub mod methods;
mod operators;
mod patterns;
pub mod predicates;
mod quantities;
mod queries;
pub mod render;
mod serialize;
mod statements;
mod substitute;
pub mod template;
mod text;
pub mod value;

pub use expressions::NO_VARIABLE;
