//! One entry under `resources:`, and the host's keys on it.

use std::time::Duration;

use super::eval::{Eval, Mode};
use super::expand::{Expansion, Shape};
use super::machine::Targets;
use super::node::{Entry, Node};
use super::scope::{Definitions, Frame};
use super::source::Spot;
use crate::model::{LOCAL, Lifecycle, OnRemove, Problem, Rollout, Share, child_pointer};

/// The keys that a module takes too.
pub const COMMON_KEYS: [&str; 10] =
    ["kind", "with", "machine", "depends_on", "triggers", "tags", "when", "count", "for_each", "moved_from"];
pub const OWN_KEYS: [&str; 3] = ["timeout", "rollout", "lifecycle"];

pub struct Resource {
    pub id: String,
    /// Of the id.
    pub spot: Spot,
    pub scope: usize,
    pub body: Node,
    /// `lexicon.kind`, as written.
    pub kind: String,
    pub expansion: Expansion,
    pub targets: Targets,
    pub tags: Vec<String>,
    pub depends_on: Vec<Mention>,
    pub triggers: Vec<Mention>,
    pub moved_from: Vec<String>,
    pub lifecycle: Lifecycle,
    pub timeout: Option<Duration>,
    pub rollout: Option<Rollout>,
    /// The template files that it renders, once the project is linked.
    pub templates: Vec<String>,
}

/// An id under `depends_on` or `triggers`.
#[derive(Clone)]
pub struct Mention {
    pub name: String,
    pub scope: usize,
    pub spot: Spot,
}

/// What modules pass down to the resources in them.
#[derive(Clone, Default)]
pub struct Inherited {
    pub tags: Vec<String>,
    pub targets: Option<Targets>,
    pub depends_on: Vec<Mention>,
    pub triggers: Vec<Mention>,
    /// What the ids here used to start with.
    pub earlier_prefixes: Vec<String>,
}

impl Inherited {
    /// Adds a resource's or module's own `tags`, `depends_on` and `triggers`.
    pub fn extended(&self, body: &Node, frame: &Frame, eval: &mut Eval) -> Self {
        let mut all = self.clone();
        all.tags.extend(eval.names_at(body, "tags", frame).into_iter().map(|(tag, _)| tag));
        all.tags.sort();
        all.tags.dedup();
        for (key, mentions) in [("depends_on", &mut all.depends_on), ("triggers", &mut all.triggers)] {
            let names = eval.names_at(body, key, frame).into_iter();
            mentions.extend(names.map(|(name, spot)| Mention { name, scope: frame.scope, spot }));
        }
        all
    }

    /// The whole names that an entry had: under its own `moved_from`, and under its modules'.
    pub fn earlier_names(&self, prefix: &str, current: &str, own: &[String]) -> Vec<String> {
        let renamed =
            own.iter().map(|name| name.strip_prefix('/').map_or_else(|| format!("{prefix}{name}"), str::to_owned));
        let relative = || own.iter().map(String::as_str).filter(|name| !name.starts_with('/')).chain([current]);
        let moved =
            self.earlier_prefixes.iter().flat_map(|prefix| relative().map(move |name| format!("{prefix}{name}")));
        renamed.chain(moved).collect()
    }
}

impl Resource {
    pub fn read(
        definitions: &Definitions,
        entry: &Entry,
        kind: &str,
        scope: usize,
        inherited: &Inherited,
        problems: &mut Vec<Problem>,
    ) -> Self {
        let (body, prefix) = (&entry.value, &definitions.scopes[scope].prefix);
        let expansion = Expansion::read(body, problems);
        let (mut eval, frame) = (Eval::new(definitions, Mode::Early), &expansion.any_frame(scope));
        let Inherited { tags, targets, depends_on, triggers, .. } = inherited.extended(body, frame, &mut eval);
        let targets = match body.entry("machine") {
            Some(Entry { value: node, .. }) => {
                let mut probe = Eval::new(definitions, Mode::Checking);
                probe
                    .names(node, frame)
                    .map_or_else(|| Targets::Computed(node.clone()), |names| eval.named_targets(names))
            }
            None => targets.unwrap_or_else(|| eval.named_targets(vec![(LOCAL.into(), entry.spot.clone())])),
        };
        let moved_from: Vec<_> = eval.names_at(body, "moved_from", frame).into_iter().map(|(name, _)| name).collect();
        let resource = Self {
            id: format!("{prefix}{}", entry.key),
            spot: entry.spot.clone(),
            scope,
            body: body.clone(),
            kind: kind.into(),
            targets,
            tags,
            depends_on,
            triggers,
            moved_from: inherited.earlier_names(prefix, &entry.key, &moved_from),
            lifecycle: body.get("lifecycle").map(|node| eval.lifecycle(node, frame)).unwrap_or_default(),
            timeout: body.get("timeout").and_then(|node| eval.duration(node, frame)),
            rollout: body.get("rollout").and_then(|node| eval.rollout(node, frame)),
            expansion,
            templates: Vec::new(),
        };
        problems.append(&mut eval.problems);
        resource
    }

    pub fn shape(&self) -> Shape {
        self.expansion.shape()
    }

    pub fn lexicon_and_kind(&self) -> (&str, &str) {
        self.kind.split_once('.').unwrap_or(("", &self.kind))
    }

    pub fn with(&self) -> Option<&Node> {
        self.body.get("with")
    }

    /// The place of one of the host's keys' values, or of the id.
    pub fn spot_of(&self, pointer: &str) -> &Spot {
        self.body.spot_at(pointer, false).unwrap_or(&self.spot)
    }

    /// The place of a field under `with:`, or of the nearest thing around it that was written.
    pub fn field_spot(&self, pointer: &str, key: bool) -> &Spot {
        self.with().and_then(|with| with.spot_at(pointer, key)).unwrap_or(&self.spot)
    }
}

impl Eval<'_> {
    fn lifecycle(&mut self, node: &Node, frame: &Frame) -> Lifecycle {
        node.expect_keys("`lifecycle`", &["prevent_destroy", "ignore", "adopt", "on_remove"], &mut self.problems);
        let [prevent_destroy, adopt] = ["prevent_destroy", "adopt"]
            .map(|key| node.get(key).and_then(|flag| self.flag(flag, frame)).unwrap_or(false));
        let on_remove = node.get("on_remove").and_then(|choice| {
            self.typed(choice, frame, "`delete` or `forget`", |json| {
                serde_json::from_value::<OnRemove>(json.clone()).ok()
            })
        });
        let pointer = |(name, _): (String, Spot)| match name.as_str() {
            "*" => String::new(),
            _ if name.starts_with('/') => name,
            _ => name.split('.').fold(String::new(), |parent, key| child_pointer(&parent, key)),
        };
        let ignore = self.names_at(node, "ignore", frame).into_iter().map(pointer).collect();
        Lifecycle { prevent_destroy, ignore, adopt, on_remove }
    }

    fn rollout(&mut self, node: &Node, frame: &Frame) -> Option<Rollout> {
        node.expect_keys("`rollout`", &["serial", "max_failures"], &mut self.problems);
        let [serial, max_failures] = [("serial", 1), ("max_failures", 0)].map(|(key, least)| {
            node.get(key).map_or(Some(Share::Count(least)), |share| self.share(share, frame, least))
        });
        Some(Rollout { serial: serial?, max_failures: max_failures? })
    }
}

pub fn is_host_key(key: &str) -> bool {
    COMMON_KEYS.contains(&key) || OWN_KEYS.contains(&key)
}
