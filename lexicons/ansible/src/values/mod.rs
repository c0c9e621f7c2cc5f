//! From Ansible's variables and Jinja to Lectern's expressions.

pub mod bindings;
mod connection;
mod elsewhere;
pub mod expr;
pub mod facts;
mod filters;
mod interfaces;
mod jinja;
mod lookups;
mod lsb;
mod names;
pub mod possible;
mod probes;
mod reads;
mod sources;
mod stand_ins;
pub mod syntax;
mod templates;
pub mod variables;
