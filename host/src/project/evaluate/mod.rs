//! Computes values, instances and machines from a project's definitions.

pub mod derivation;
pub mod endpoint;
pub mod evaluator;
pub mod expand;
pub mod fields;
mod fleet;
mod formula;
pub mod instance;
pub mod jinja_field;
pub mod late_endpoints;
pub mod layout;
pub mod lexicons;
pub mod lookup;
pub mod machines;
pub mod outputs;
pub mod placement;
pub mod schema;
pub mod setting;
pub mod state;
