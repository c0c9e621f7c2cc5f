//! `lexicons:`: where each comes from, and how it is set up.

use std::collections::BTreeMap;

use super::conform::Schema;
use super::eval::Eval;
use super::node::{Entry, Node};
use super::scope::Frame;
use super::source::suggest;
use crate::model::{EndpointSetting, Json, LexiconSetting, LexiconSource, Limits, Manifest, Value};

const KEYS: [&str; 7] = ["source", "signer", "limits", "config", "endpoints", "env", "files"];

pub struct Lexicons(BTreeMap<String, (Entry, LexiconSource)>);

impl Lexicons {
    pub fn read(eval: &mut Eval, entries: &[Entry]) -> Self {
        Self(entries.iter().map(|entry| (entry.key.clone(), (entry.clone(), eval.lexicon_source(entry)))).collect())
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.0.keys().map(String::as_str)
    }

    pub fn entry(&self, name: &str) -> Option<&Entry> {
        self.0.get(name).map(|(entry, _)| entry)
    }

    pub fn gifts(&self, name: &str) -> Vec<String> {
        let Some(Entry { value: body, .. }) = self.entry(name) else { return Vec::new() };
        let entries = |key: &str| body.get(key).map(Node::entries).unwrap_or_default();
        let mut gifts = Vec::new();
        for Entry { key, value, .. } in entries("endpoints") {
            let bound = ["credential", "read_credential"].into_iter().filter(|part| value.get(part).is_some());
            gifts.extend(bound.map(|part| format!("endpoints.{key}.{part}")));
        }
        for key in ["env", "files", "config"] {
            gifts.extend(body.get(key).filter(|node| !node.is_map()).map(|_| key.to_owned()));
            gifts.extend(entries(key).iter().map(|entry| format!("{key}.{}", entry.key)));
        }
        gifts
    }

    pub fn source(&self, name: &str) -> LexiconSource {
        let default = || LexiconSource { name: name.into(), ..LexiconSource::default() };
        self.0.get(name).map_or_else(default, |(_, source)| source.clone())
    }
}

impl Eval<'_> {
    fn lexicon_source(&mut self, entry: &Entry) -> LexiconSource {
        let (body, frame) = (&entry.value, &Frame::default());
        self.problems.extend(super::scope::check_name("a lexicon's name", &entry.key, "", &entry.spot).err());
        body.expect_keys("a lexicon's settings", &KEYS, &mut self.problems);
        let source = body.get("source").and_then(|node| {
            let source = self.text(node, frame)?;
            let is_path = !source.contains("://") && !source.starts_with("builtin:");
            Some(if is_path { node.spot.path(&source) } else { source })
        });
        let signer = body.get("signer").and_then(|node| self.text(node, frame));
        let limits = body.get("limits").map(|node| self.limits(node)).unwrap_or_default();
        LexiconSource { name: entry.key.clone(), source, signer, limits }
    }

    fn limits(&mut self, node: &Node) -> Limits {
        let (frame, default) = (&Frame::default(), Limits::default());
        node.expect_keys("`limits`", &["memory", "time", "handles", "message"], &mut self.problems);
        let handles = node.get("handles").and_then(|node| self.number(node, frame, "a whole number"));
        Limits {
            memory: node.get("memory").and_then(|node| self.bytes(node, frame)).unwrap_or(default.memory),
            time: node.get("time").and_then(|node| self.duration(node, frame)).unwrap_or(default.time),
            handles: handles.unwrap_or(default.handles),
            message: node.get("message").and_then(|node| self.bytes(node, frame)).unwrap_or(default.message),
        }
    }

    /// Checks the setting against the manifest, if there is one.
    pub fn lexicon_setting(&mut self, entry: &Entry, linked: Option<(&Manifest, &Schema)>) -> LexiconSetting {
        let (body, frame) = (&entry.value, &Frame::default());
        let mut setting = empty_setting();
        if let Some(config) = body.get("config") {
            setting.config = self.value(config, frame);
        }
        if let Some((_, schema)) =
            linked.filter(|(manifest, _)| manifest.config.is_some() || body.get("config").is_some())
        {
            for fault in schema.check(&mut setting.config, &format!("the config of `{}`", entry.key)) {
                let spot = body.spot_at(&format!("/config{}", fault.pointer), fault.at_key).unwrap_or(&entry.spot);
                self.problems.push(fault.problem.at(spot.location()));
            }
        }
        for endpoint in self.entries_at(body, "endpoints") {
            let known = linked.map(|(manifest, _)| &manifest.access.endpoints);
            if let Some(known) = known.filter(|known| !known.contains_key(&endpoint.key)) {
                let problem = endpoint.spot.problem(format!("`{}` has no endpoint `{}`", entry.key, endpoint.key));
                self.problems.push(suggest(problem, &endpoint.key, known.keys().map(String::as_str)));
            }
            setting.endpoints.insert(endpoint.key.clone(), self.endpoint(&endpoint.value));
        }
        for Entry { key, spot, value } in self.entries_at(body, "env") {
            if key.is_empty() || key.contains(['=', '\0']) {
                self.problems.push(spot.problem(format!("`{key}` cannot name an environment variable")));
            }
            setting.env.insert(key.clone(), self.secret_text(value, frame));
        }
        setting.files = self.names_at(body, "files", frame).iter().map(|(glob, spot)| spot.path(glob)).collect();
        setting
    }

    fn entries_at<'n>(&mut self, body: &'n Node, key: &str) -> &'n [Entry] {
        body.get(key).map(|node| node.map(&format!("`{key}`"), &mut self.problems)).unwrap_or_default()
    }

    fn endpoint(&mut self, node: &Node) -> EndpointSetting {
        let frame = &Frame::default();
        if node.is_map() {
            node.expect_keys("an endpoint", &["url", "credential", "read_credential"], &mut self.problems);
        }
        let url = if node.is_map() { node.get("url") } else { Some(node) }.and_then(|url| self.text(url, frame));
        let [credential, read_credential] = ["credential", "read_credential"].map(|key| {
            let credential = self.secret_text(node.get(key)?, frame);
            credential.json.as_str().inspect(|text| self.definitions.redactor.add(text));
            Some(Value { sensitive: [String::new()].into(), ..credential })
        });
        EndpointSetting { url, credential, read_credential }
    }
}

pub fn empty_setting() -> LexiconSetting {
    LexiconSetting { config: Json::Object(Default::default()).into(), ..LexiconSetting::default() }
}
