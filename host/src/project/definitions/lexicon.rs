//! `lexicons:`, as written.

use std::collections::BTreeMap;

use super::declaration::DeclarationIndex;
use crate::model::{ConfineSetting, LexiconSource};
use crate::project::syntax::node::{MapEntry, YamlNode};

#[derive(Default)]
pub struct LexiconDefinitions {
    pub by_name: BTreeMap<String, LexiconDefinition>,
}

pub struct LexiconDefinition {
    pub entry: MapEntry,
    pub source: LexiconSource,
    pub confine: ConfineSetting,
}

/// Those of a lexicon's endpoints that use outputs.
#[derive(Default)]
pub(crate) struct LateEndpoints {
    pub names: Vec<String>,
    /// The declarations whose outputs they use.
    pub reads: Vec<DeclarationIndex>,
}

impl LexiconDefinition {
    pub fn endpoints(&self) -> &[MapEntry] {
        self.entry.value.get("endpoints").map(YamlNode::entries).unwrap_or_default()
    }
}

impl LexiconDefinitions {
    pub fn endpoints(&self, name: &str) -> &[MapEntry] {
        self.by_name.get(name).map(LexiconDefinition::endpoints).unwrap_or_default()
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.by_name.keys().map(String::as_str)
    }

    pub fn entry(&self, name: &str) -> Option<&MapEntry> {
        self.by_name.get(name).map(|lexicon| &lexicon.entry)
    }

    /// The dotted keys that hand the lexicon something, such as `env.TOKEN`.
    pub fn passed_settings(&self, name: &str) -> Vec<String> {
        let Some(MapEntry { value: body, .. }) = self.entry(name) else { return Vec::new() };
        let entries = |key: &str| body.get(key).map(YamlNode::entries).unwrap_or_default();
        let mut keys = Vec::new();
        for MapEntry { key, value, .. } in entries("endpoints") {
            let parts = ["credential", "read_credential", "client_key", "kubeconfig", "socket", "proxy"];
            let bound = parts.into_iter().filter(|part| value.get(part).is_some());
            keys.extend(bound.map(|part| format!("endpoints.{key}.{part}")));
        }
        for key in ["env", "files", "config"] {
            keys.extend(body.get(key).filter(|node| !node.is_map()).map(|_| key.to_owned()));
            keys.extend(entries(key).iter().map(|entry| format!("{key}.{}", entry.key)));
        }
        let widening = entries("confine").iter().filter(|it| ["read", "write", "hosts", "learn"].contains(&&*it.key));
        keys.extend(widening.map(|entry| format!("confine.{}", entry.key)));
        keys
    }

    pub fn confine(&self, name: &str) -> ConfineSetting {
        self.by_name.get(name).map(|lexicon| lexicon.confine.clone()).unwrap_or_default()
    }

    pub fn source(&self, name: &str) -> LexiconSource {
        let default = || LexiconSource { name: name.into(), ..LexiconSource::default() };
        self.by_name.get(name).map_or_else(default, |lexicon| lexicon.source.clone())
    }
}
