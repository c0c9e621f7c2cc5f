use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::PREVIEW_APT;
use crate::context::{Context, sections};
use crate::draft::Draft;
use crate::kinds::apt_repository::REFRESH_REPOSITORY;
use crate::resource::Resource;

/// Refreshes apt's index of packages when it is old, when its sources have changed, or when it is triggered.
#[derive(Deserialize, JsonSchema)]
pub struct PackageIndex {
    /// The age in seconds at which it is refreshed.
    #[serde(default = "an_hour")]
    cache_age: u32,
}

fn an_hour() -> u32 {
    3600
}

impl Resource for PackageIndex {
    const NAME: &'static str = "package_index";
    const TRACKS_OBJECTS: bool = false;

    fn manifest() -> Json {
        json!({"outputs": {}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if cx.absent || cx.verifying {
            return Ok(draft);
        }
        let command = PREVIEW_APT.command().text("manager", "apt").text("max_age", self.cache_age.to_string());
        let [index, _] = sections(&cx.read(command).await?)?;
        if index == "stale" || cx.uncertain || cx.triggered() {
            draft.run("fetch the index", json!({}));
            draft.effect(REFRESH_REPOSITORY.step());
        }
        Ok(draft)
    }
}
