//! Finds what changed since a git revision.

use std::sync::Arc;

use super::workspace::Workspace;
use crate::model::{Cone, Problems};
use crate::project::LoadOptions;

impl Workspace {
    /// `options` are those that this workspace's project was loaded with.
    pub async fn cone(self: &Arc<Self>, revision: &str, options: &LoadOptions) -> Result<Cone, Problems> {
        todo!()
    }
}
