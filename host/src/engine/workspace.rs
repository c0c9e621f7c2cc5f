use crate::model::*;
use std::sync::Arc;
pub struct Settings {
    pub max_wait: std::time::Duration,
    pub parallelism: usize,
    pub export_dir: Option<std::path::PathBuf>,
}
pub struct Workspace {
    pub project: crate::project::Project,
    pub store: Arc<dyn crate::store::Store>,
}
impl Workspace {
    pub async fn open(
        definition: super::Definition,
        settings: Settings,
        events: &Events,
    ) -> Result<Arc<Self>, Problems> {
        todo!()
    }
}
