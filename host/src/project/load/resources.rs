//! Reads the host's keys on a resource.

use crate::model::{LOCAL, Lifecycle, OnRemove, Problem, Rollout, Share, child_pointer};
use crate::project::definitions::Definitions;
use crate::project::definitions::expansion::{Expansion, KEY};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::MachineSelection;
use crate::project::definitions::resource::{NamedDependency, ResourceDefinition};
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::evaluate::machines;
use crate::project::evaluate::setting::{self, WrittenName};
use crate::project::syntax::node::{MapEntry, YamlNode};

/// What modules pass down to the resources in them.
#[derive(Clone, Default)]
pub struct Inherited {
    pub tags: Vec<String>,
    pub selection: Option<MachineSelection>,
    pub depends_on: Vec<NamedDependency>,
    pub triggers: Vec<NamedDependency>,
    /// What the ids here used to start with.
    pub earlier_prefixes: Vec<String>,
}

impl Inherited {
    /// Adds a resource's or module's own `tags`, `depends_on` and `triggers`.
    pub fn extended(&self, body: &YamlNode, frame: &EvalFrame, eval: &mut Evaluator) -> Self {
        let mut all = self.clone();
        all.tags.extend(setting::names_at(eval, body, "tags", frame).into_iter().map(|tag| tag.name));
        all.tags.sort();
        all.tags.dedup();
        for (key, dependencies) in [("depends_on", &mut all.depends_on), ("triggers", &mut all.triggers)] {
            let names = setting::names_at(eval, body, key, frame).into_iter();
            dependencies.extend(names.map(|WrittenName { name, spot }| NamedDependency {
                name,
                scope: frame.scope,
                spot,
            }));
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

pub fn read(
    definitions: &Definitions,
    entry: &MapEntry,
    kind: &str,
    scope: usize,
    inherited: &Inherited,
    problems: &mut Vec<Problem>,
) -> ResourceDefinition {
    let (body, prefix) = (&entry.value, &definitions.scopes[scope].prefix);
    let expansion = Expansion::read(body, KEY, problems);
    let (mut eval, frame) = (Evaluator::new(definitions, EvalMode::Loading), &expansion.any_frame(scope));
    let Inherited { tags, selection, depends_on, triggers, .. } = inherited.extended(body, frame, &mut eval);
    let selection = match body.entry("machine") {
        Some(entry) => read_selection(&mut eval, &entry.value, frame),
        None => selection.unwrap_or_else(|| {
            machines::selection(&mut eval, vec![WrittenName { name: LOCAL.into(), spot: entry.spot.clone() }])
        }),
    };
    let moved_from: Vec<_> =
        setting::names_at(&mut eval, body, "moved_from", frame).into_iter().map(|old| old.name).collect();
    let resource = ResourceDefinition {
        id: format!("{prefix}{}", entry.key),
        spot: entry.spot.clone(),
        scope,
        body: body.clone(),
        kind: kind.into(),
        selection,
        once: body.entry("once").and_then(|entry| setting::flag(&mut eval, &entry.value, frame)).unwrap_or(false),
        run_on: body.entry("run_on").map(|entry| read_selection(&mut eval, &entry.value, frame)),
        tags,
        depends_on,
        triggers,
        moved_from: inherited.earlier_names(prefix, &entry.key, &moved_from),
        lifecycle: body.get("lifecycle").map(|node| lifecycle(&mut eval, node, frame)).unwrap_or_default(),
        timeout: body.get("timeout").and_then(|node| setting::duration(&mut eval, node, frame)),
        rollout: body.get("rollout").and_then(|node| rollout(&mut eval, node, frame)),
        expansion,
        templates: Vec::new(),
        jinja_fields: Vec::new(),
    };
    problems.append(&mut eval.problems);
    resource
}

fn read_selection(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> MachineSelection {
    let mut probe = Evaluator::new(eval.definitions, EvalMode::Checking);
    setting::names(&mut probe, node, frame)
        .map_or_else(|| MachineSelection::Computed(node.clone()), |names| machines::selection(eval, names))
}

fn lifecycle(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Lifecycle {
    node.expect_keys("`lifecycle`", &["prevent_destroy", "ignore", "adopt", "on_remove"], &mut eval.problems);
    let [prevent_destroy, adopt] = ["prevent_destroy", "adopt"]
        .map(|key| node.get(key).and_then(|flag| setting::flag(eval, flag, frame)).unwrap_or(false));
    let on_remove = node.get("on_remove").and_then(|choice| {
        setting::typed(eval, choice, frame, "`delete` or `forget`", |json| {
            serde_json::from_value::<OnRemove>(json.clone()).ok()
        })
    });
    let pointer = |WrittenName { name, .. }| match name.as_str() {
        "*" => String::new(),
        _ if name.starts_with('/') => name,
        _ => name.split('.').fold(String::new(), |parent, key| child_pointer(&parent, key)),
    };
    let ignore = setting::names_at(eval, node, "ignore", frame).into_iter().map(pointer).collect();
    Lifecycle { prevent_destroy, ignore, adopt, on_remove }
}

fn rollout(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<Rollout> {
    node.expect_keys("`rollout`", &["serial", "max_failures"], &mut eval.problems);
    let [serial, max_failures] = [("serial", 1), ("max_failures", 0)].map(|(key, least)| {
        node.get(key).map_or(Some(Share::Count(least)), |share| setting::share(eval, share, frame, least))
    });
    Some(Rollout { serial: serial?, max_failures: max_failures? })
}
