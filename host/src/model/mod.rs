//! The data that every other part shares. No I/O.

mod access;
mod after;
mod call;
mod change;
mod checks;
mod conditions;
mod confinement;
mod digest;
mod endpoint_setup;
mod event;
mod folder;
mod footprint;
mod import;
mod machine;
mod manifest;
mod objects;
mod old_secrets;
mod path_shape;
mod plan;
mod problem;
mod record;
mod redact;
mod rollout;
mod scheme;
mod secrecy;
mod setting;
mod spelling;
mod stand_ins;
mod subject;
mod supplement;
mod trigger;
mod value;

pub use access::*;
pub(crate) use after::*;
pub use call::*;
pub use change::*;
pub(crate) use checks::*;
pub(crate) use conditions::*;
pub(crate) use confinement::*;
pub use digest::*;
pub(crate) use endpoint_setup::*;
pub use event::*;
pub(crate) use folder::*;
pub(crate) use footprint::*;
pub use import::Conversion;
pub(crate) use import::{Import, ImportRequest, ImportSource};
pub use machine::*;
pub use manifest::*;
pub(crate) use objects::*;
pub(crate) use old_secrets::*;
pub(crate) use path_shape::*;
/// The released name of [`ChangedSince`].
pub use plan::ChangedSince as Cone;
pub use plan::*;
pub use problem::*;
pub use record::*;
pub use redact::*;
pub(crate) use rollout::*;
pub(crate) use scheme::*;
pub(crate) use secrecy::*;
pub use setting::*;
pub(crate) use spelling::*;
pub(crate) use stand_ins::*;
pub use subject::*;
pub(crate) use supplement::*;
pub(crate) use trigger::*;
pub use value::*;

pub use serde_json::Value as Json;

/// The first `most` of `count` names, and how many more there are.
pub(crate) fn name_some(names: impl IntoIterator<Item = impl AsRef<str>>, count: usize, most: usize) -> String {
    let named: Vec<_> = names.into_iter().take(most).map(|name| name.as_ref().to_owned()).collect();
    if count > most { format!("{} and {} more", named.join(", "), count - most) } else { named.join(", ") }
}

/// For `skip_serializing_if`, to keep documents short.
pub(crate) fn is_default<T: Default + PartialEq>(value: &T) -> bool {
    *value == T::default()
}
