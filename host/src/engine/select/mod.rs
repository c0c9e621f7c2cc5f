//! Decides which resources a run concerns.

pub(super) mod changed_since;
pub(super) mod git;
pub(super) mod selector;
