//! Validates, plans, checks approvals and applies.
//!
//! The [`planner`] walks the graph and leaves a [`Proposal`]: the [`Plan`](crate::model::Plan) to
//! review, and the live effects behind it. [`execute`] gets it approved and hands it to the [`applier`].

mod after;
mod applier;
mod approval;
mod ask;
mod calls;
mod compare;
mod concealed;
mod cone;
mod cover;
mod definition;
mod document;
mod edges;
mod environments;
mod execute;
mod finished;
mod former;
mod git;
mod graph;
mod identity;
mod journal;
mod lanes;
mod logins;
mod lookahead;
mod nesting;
mod operation;
mod order;
mod originals;
mod ownership;
mod perform;
mod planner;
mod policy;
mod proposal;
mod prune;
mod realign;
mod recording;
mod removal;
mod removal_order;
mod rollout;
mod rollout_marks;
mod rollout_plan;
mod saved;
mod selection;
mod survey;
mod triggers;
mod upstream;
mod vault;
mod waits;
mod waves;
mod workspace;

pub use approval::{Consent, Reviewer};
pub use definition::Definition;
pub(crate) use environments::undeclared_environments;
pub use execute::{Execution, Report};
pub use proposal::Proposal;
pub use saved::{read_plan, recall, write_plan};
pub use selection::names;
pub use survey::Surveyed;
pub use waves::Waves;
pub(crate) use workspace::work_dir;
pub use workspace::{Settings, Workspace};
