//! Walks the declarations, and leaves a plan to review with the graph behind it.

pub(super) mod after;
pub(super) mod concealed;
pub(super) mod document;
pub(super) mod edges;
pub(super) mod environments;
pub(super) mod graph;
pub(super) mod heirs;
pub(super) mod identity;
pub(super) mod nesting;
pub(super) mod node;
pub(super) mod operation;
pub(super) mod order;
pub(super) mod outputs;
pub(super) mod ownership;
pub(super) mod planner;
pub(super) mod prefetch;
pub(super) mod proposal;
pub(super) mod prune;
pub(super) mod realign;
pub(super) mod realign_modules;
pub(super) mod removal;
pub(super) mod removal_order;
pub(super) mod rollouts;
pub(super) mod triggers;
pub(super) mod upstream;
pub(super) mod waits;
