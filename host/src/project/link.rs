//! Checks a draft against its lexicons, and turns it into a [`Project`].

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::conform::Schema;
use super::graph::Graph;
use super::machine::Targets;
use super::resource::{COMMON_KEYS, OWN_KEYS, Resource, is_host_key};
use super::scope::{Definitions, TOP};
use super::source::{Spot, suggest};
use super::{Declaration, Draft, Project, tidy};
use crate::model::{Kind, Manifest, Problem, Problems, Result, did_you_mean};

type Manifests = BTreeMap<String, Arc<Manifest>>;

impl Draft {
    /// Checks kinds, fields and references, and builds the graph. `manifests` holds, by name,
    /// those of `lexicons()` that exist; `available` names every lexicon, for suggestions.
    pub fn link(self, manifests: &Manifests, available: &[String]) -> Result<Project, Problems> {
        let Self { mut definitions, lexicons, policies, state, mut problems, .. } = self;
        let mut schemas = HashMap::new();
        let mut kinds = Vec::new();
        for resource in &mut definitions.resources {
            let kind = find_kind(resource, manifests, available).map_err(|problem| problems.push(problem)).ok();
            let schema = kind
                .map(|kind| &*schemas.entry(resource.kind.clone()).or_insert_with(|| Schema::new(kind.schema.clone())));
            check_keys(resource, schema, &mut problems);
            if kind.is_some_and(|kind| !kind.on_machine) {
                problems.extend(resource.body.entry("machine").map(|entry| {
                    entry
                        .spot
                        .problem(format!("`{}` does not live on a machine, so it takes no `machine`", resource.kind))
                }));
                resource.targets = Targets::Nowhere;
            }
            kinds.push(kind);
        }
        for (index, kind) in kinds.iter().enumerate() {
            let templates = kind.map(|kind| definitions.find_templates(index, kind, &mut problems));
            definitions.resources[index].templates = templates.unwrap_or_default();
        }
        let configs = manifests.iter().map(|(name, manifest)| {
            let nothing = || json!({"type": "object", "properties": {}, "additionalProperties": false});
            (name.clone(), Schema::new(manifest.config.clone().unwrap_or_else(nothing)))
        });
        let mut graph = Graph::build(&definitions, &kinds);
        let mut settings_read = Vec::new();
        let entries: Vec<_> = lexicons.names().filter_map(|name| lexicons.entry(name)).collect();
        for entry in entries.iter().filter(|entry| !manifests.contains_key(&entry.key)) {
            problems.push(no_lexicon(&entry.key, &entry.spot, available));
        }
        let settings = entries.iter().map(|entry| (&entry.value, &entry.spot));
        for (node, spot) in settings.chain(state.iter().map(|url| (url, &url.spot))) {
            let reads = graph.reads(node, TOP, false);
            if let Some(resource) = graph.fold(reads.iter().copied()).first() {
                let problem =
                    spot.problem(format!("this setting cannot depend on `{}`", definitions.resources[*resource].id));
                problems
                    .push(problem.hint("it is needed before anything is planned; use `vars`, `locals` or `secrets`"));
            }
            settings_read.extend(reads);
        }
        graph.check_overrides(&settings_read);
        problems.append(&mut graph.problems);
        if graph.has_cycle {
            return Err(tidy(problems));
        }
        let (order, binding_order) = (graph.resource_order(), graph.binding_order());
        let mut positions = vec![0; order.len()];
        order.iter().enumerate().for_each(|(position, resource)| positions[*resource] = position);
        let declarations = order.iter().map(|index| declaration(&definitions, &graph, *index, &positions)).collect();
        let machines = (0..definitions.machines.groups.len()).map(|group| graph.machine_node(group));
        let outputs = definitions.scopes[TOP].outputs.values().map(|binding| graph.binding_node(*binding));
        let (machine_reads, output_reads) =
            (placed(graph.fold(machines), &positions), placed(graph.fold(outputs), &positions));
        definitions.positions = positions;
        let project = Project {
            root: definitions.root.clone(),
            stack: definitions.stack.clone(),
            environment: definitions.environment.clone(),
            declarations,
            policies,
            definitions,
            order,
            binding_order,
            lexicons,
            state,
            manifests: manifests.clone(),
            schemas,
            configs: configs.collect(),
            machine_reads,
            output_reads,
        };
        project.check(&mut problems);
        if problems.is_empty() { Ok(project) } else { Err(tidy(problems)) }
    }
}

fn placed(resources: impl IntoIterator<Item = usize>, positions: &[usize]) -> Vec<usize> {
    resources.into_iter().map(|resource| positions[resource]).collect::<BTreeSet<_>>().into_iter().collect()
}

fn declaration(definitions: &Definitions, graph: &Graph, index: usize, positions: &[usize]) -> Declaration {
    let (resource, edges) = (&definitions.resources[index], graph.edges(index));
    let folded = |lists: &[&Vec<usize>]| placed(graph.fold(lists.iter().copied().flatten().copied()), positions);
    let (lexicon, kind) = resource.lexicon_and_kind();
    Declaration {
        id: resource.id.clone(),
        lexicon: lexicon.into(),
        kind: kind.into(),
        tags: resource.tags.clone(),
        upstream: folded(&[&edges.reads, &edges.expansion_reads, &edges.depends_on, &edges.triggers]),
        reads: folded(&[&edges.reads, &edges.expansion_reads]),
        expansion_reads: folded(&[&edges.expansion_reads]),
        triggers: folded(&[&edges.triggers]),
        lifecycle: resource.lifecycle.clone(),
        timeout: resource.timeout,
        rollout: resource.rollout,
        moved_from: resource.moved_from.clone(),
        base: resource.spot.dir().into(),
    }
}

fn find_kind<'a>(resource: &Resource, manifests: &'a Manifests, available: &[String]) -> Result<&'a Kind> {
    let ((lexicon, name), spot) = (resource.lexicon_and_kind(), resource.spot_of("/kind"));
    let manifest = manifests.get(lexicon);
    if let Some(kind) = manifest.and_then(|manifest| manifest.kinds.get(name)) {
        return Ok(kind);
    }
    let problem = spot.problem(format!("there is no kind `{}`", resource.kind));
    Err(match manifest {
        Some(manifest) => match did_you_mean(name, manifest.kinds.keys().map(String::as_str)) {
            Some(hint) => problem.hint(hint.replacen('`', &format!("`{lexicon}."), 1)),
            None => suggest(problem, name, manifest.kinds.keys().map(String::as_str)),
        },
        None if lexicon.is_empty() => problem.hint(did_you_mean(name, ["module"]).unwrap_or_else(|| {
            format!("a kind is `module` or `LEXICON.KIND`, and the lexicons are: {}", available.join(", "))
        })),
        None => match did_you_mean(lexicon, available.iter().map(String::as_str)) {
            Some(hint) => problem.hint(hint.replace("`?", &format!(".{name}`?"))),
            None => no_lexicon(lexicon, spot, available),
        },
    })
}

fn no_lexicon(name: &str, spot: &Spot, available: &[String]) -> Problem {
    let hint = did_you_mean(name, available.iter().map(String::as_str)).unwrap_or_else(|| {
        format!("install it with `lectern lexicon install`, or use one of: {}", available.join(", "))
    });
    spot.problem(format!("there is no lexicon `{name}`")).hint(hint)
}

fn check_keys(resource: &Resource, schema: Option<&Schema>, problems: &mut Vec<Problem>) {
    let fields = || schema.and_then(Schema::fields);
    for entry in resource.body.entries().iter().filter(|entry| !is_host_key(&entry.key)) {
        let problem = entry.unknown_key("a resource", &[&COMMON_KEYS[..], &OWN_KEYS[..]].concat());
        let is_field = fields().is_some_and(|fields| fields.contains(&entry.key.as_str()));
        problems.push(if is_field { problem.hint(format!("`{}` goes under `with`", entry.key)) } else { problem });
    }
    for (position, pointer) in resource.lifecycle.ignore.iter().enumerate() {
        let Some((name, fields)) = pointer.split('/').nth(1).zip(fields()) else { continue };
        if !fields.contains(&name) {
            let spot = resource.spot_of(&format!("/lifecycle/ignore/{position}"));
            problems.push(suggest(
                spot.problem(format!("`{}` has no field `{name}` to ignore", resource.kind)),
                name,
                fields,
            ));
        }
    }
}
