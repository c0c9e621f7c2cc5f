//! Decides whether a plan may be applied.

pub(super) mod approval;
pub(super) mod compare;
mod effect_calls;
mod entry_values;
pub(super) mod policy;
pub(super) mod saved;
pub(super) mod waves;
pub(super) mod within_approval;
