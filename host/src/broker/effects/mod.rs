//! A plan's writes: checked against the grant, shown for approval, and then performed in order and at most once.

mod chain_link;
mod deletion;
mod gaps;
mod queue;
mod review;
mod segments;

pub(crate) use chain_link::{ChainLink, Leader};
pub use gaps::Marks;
pub use queue::{EffectPermit, EffectQueue, after_failure};
pub(crate) use review::UpstreamState;
pub(super) use review::review;
pub use review::{Basis, CheckedEffect, Reviewed};
