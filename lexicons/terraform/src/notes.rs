//! What later runs need to know of an apply.

use lectern_sdk::{Json, Value, json};

use crate::paths::pointer;
use crate::plan::stand_in;
use crate::secret_keys::{self, SecretKeys};
use crate::tool::Tool;

/// `variables` is a digest of those that come from the environment and from files.
pub fn of(tool: &Tool, outputs: &Value, variables: &Json) -> Value {
    let config = &tool.config;
    let named = outputs.json.as_object().into_iter().flatten();
    let is_null = |name: &str, value: &Json| value.is_null() && !outputs.has_unknown(&pointer("", name));
    let nulls: Vec<_> = named.filter(|(name, value)| is_null(name, value)).map(|(name, _)| name).collect();
    let mut notes = json!({
        "format": 1,
        "null_outputs": nulls,
        "vars": stand_in::outline(tool.subject.desired()),
        "variables": variables,
        // For a root whose files are deleted.
        "folders": config.layout.folders_in_use(),
        "configuration": config.local_digest(),
        // For a checkout that has not downloaded the modules.
        "modules": config.all_revisions(),
        "reads": config.possible_sources(tool.subject, None),
    });
    // A targeted apply may leave instances with earlier keys.
    let keys =
        if tool.root.targets.is_empty() { SecretKeys::declared(tool.subject, config) } else { tool.secret_keys() };
    if !keys.blocks().is_empty() {
        notes[secret_keys::RECORDED] = json!(keys.blocks());
    }
    notes.into()
}
