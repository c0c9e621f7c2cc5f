//! From Ansible's variables and Jinja to Lectern's expressions.

pub mod bindings;
pub mod expr;
pub mod facts;
mod interfaces;
pub mod jinja;
mod lookups;
pub mod possible;
mod templates;
pub mod variables;
