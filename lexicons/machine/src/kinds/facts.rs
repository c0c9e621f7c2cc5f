use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, sections};
use crate::draft::Draft;
use crate::resource::Resource;
use crate::script::{Access, Script, shell};

pub const SHOW_FACTS: Script = Script {
    name: "show-facts",
    description: "read the system's name, version and architecture",
    access: Access::Read,
    parameters: &[],
    text: shell!("show-facts"),
};

/// What a machine is, as outputs for other resources. It changes nothing.
#[derive(Deserialize, JsonSchema)]
pub struct Facts {}

impl Resource for Facts {
    const NAME: &'static str = "facts";
    const TRACKS_OBJECTS: bool = false;

    fn manifest() -> Json {
        json!({"outputs": {
            "os": "The distribution's id, such as `debian`.",
            "os_family": "The distribution that it derives from, or else `os`.",
            "os_version": "Such as `12`.",
            "os_codename": "Such as `bookworm`.",
            "architecture": "As `uname -m` prints it, such as `x86_64`.",
            "hostname": "As `uname -n` prints it.",
            "kernel": "As `uname -r` prints it.",
        }})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let [system, hostname, kernel, architecture, release] = sections(&cx.read(SHOW_FACTS.command()).await?)?;
        let get = |key: &str| {
            let value = release.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix('='));
            value.map(|value| value.trim_matches(['"', '\'']).to_owned())
        };
        let os = get("ID").unwrap_or_else(|| system.to_lowercase());
        let family = get("ID_LIKE").and_then(|like| like.split_whitespace().next_back().map(String::from));
        let mut draft = Draft::default();
        draft.output("os_family", family.unwrap_or_else(|| os.clone()));
        draft.output("os", os);
        draft.output("os_version", get("VERSION_ID").unwrap_or_default());
        draft.output("os_codename", get("VERSION_CODENAME").unwrap_or_default());
        draft.output("architecture", architecture);
        draft.output("hostname", hostname);
        draft.output("kernel", kernel);
        Ok(draft)
    }
}
