//! YAML and expressions, with the place where each part was written.

pub mod expression;
pub mod jinja;
pub mod json;
pub mod node;
pub mod source;
pub mod write;
pub mod yaml;
