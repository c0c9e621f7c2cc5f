//! The data that every other part shares. No I/O.

mod access;
mod call;
mod change;
mod digest;
mod event;
mod machine;
mod manifest;
mod plan;
mod problem;
mod record;
mod redact;
mod setting;
mod subject;
mod supplement;
mod value;

pub use access::*;
pub use call::*;
pub use change::*;
pub use digest::*;
pub use event::*;
pub use machine::*;
pub use manifest::*;
pub use plan::*;
pub use problem::*;
pub use record::*;
pub use redact::*;
pub use setting::*;
pub use subject::*;
pub(crate) use supplement::*;
pub use value::*;

pub use serde_json::Value as Json;

/// For `skip_serializing_if`, to keep documents short.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
