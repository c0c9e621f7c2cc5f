//! Runs the user's policy commands over a plan.

use std::path::Path;

use super::workspace::Workspace;
use crate::model::{Plan, Verdict};

/// One verdict for each of `workspace.project.policies`, with messages scrubbed of secrets.
pub(super) async fn evaluate(workspace: &Workspace, plan: &Plan, export_dir: &Path) -> Vec<Verdict> {
    todo!()
}
