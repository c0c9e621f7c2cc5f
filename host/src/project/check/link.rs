//! Checks resources against their lexicons' kinds, and puts them in order.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use serde_json::json;

use super::endpoints::{late_endpoints, refuse_local_choices};
use super::graph::DependencyGraph;
use super::templates::find_templates;
use crate::model::{Kind, Manifest, Problem, Result, did_you_mean};
use crate::project::definitions::Definitions;
use crate::project::definitions::declaration::{Declaration, DeclarationIndex, ModuleIndex, WideModule};
use crate::project::definitions::expansion::{KEY, key_expression};
use crate::project::definitions::frame::EachUse;
use crate::project::definitions::lexicon::LateEndpoints;
use crate::project::definitions::machine::MachineSelection;
use crate::project::definitions::resource::{COMMON_KEYS, OWN_KEYS, ResourceDefinition, is_host_key};
use crate::project::definitions::scope::TOP;
use crate::project::evaluate::lexicons::LinkedLexicons;
use crate::project::evaluate::schema::Schema;
use crate::project::syntax::source::{Spot, suggest};

type Manifests = BTreeMap<String, Arc<Manifest>>;

/// What the lexicons and the graph add to a project's definitions.
pub struct ProjectLinks {
    pub declarations: Vec<Declaration>,
    pub wide_modules: Vec<WideModule>,
    /// For each declaration.
    pub followed_modules: Vec<Vec<ModuleIndex>>,
    /// For each declaration, those of its `reads` that it reads on all of their machines.
    pub fleet_reads: Vec<Vec<DeclarationIndex>>,
    /// By lexicon.
    pub late_endpoints: BTreeMap<String, LateEndpoints>,
    pub lexicons: LinkedLexicons,
    pub machine_reads: Vec<DeclarationIndex>,
    pub output_reads: Vec<DeclarationIndex>,
}

/// Also puts `definitions` in order. None if a cycle leaves them without one.
pub fn link(
    definitions: &mut Definitions,
    manifests: &Manifests,
    available: &[String],
    problems: &mut Vec<Problem>,
) -> Option<ProjectLinks> {
    let mut schemas = HashMap::new();
    let mut kinds = Vec::new();
    for resource in &mut definitions.resources {
        let kind = find_kind(resource, manifests, available).map_err(|problem| problems.push(problem)).ok();
        let schema =
            kind.map(|kind| &*schemas.entry(resource.kind.clone()).or_insert_with(|| Schema::new(kind.schema.clone())));
        check_keys(resource, schema, problems);
        if kind.is_some_and(|kind| !kind.on_machine) {
            for entry in ["machine", "once", "run_on"].into_iter().filter_map(|key| resource.body.entry(key)) {
                let (kind, key) = (&resource.kind, &entry.key);
                problems
                    .push(entry.spot.problem(format!("`{kind}` does not live on a machine, so it takes no `{key}`")));
            }
            (resource.selection, resource.run_on) = (MachineSelection::Nowhere, None);
        }
        kinds.push(kind);
    }
    for (index, kind) in kinds.iter().enumerate() {
        let templates = kind.map(|kind| find_templates(definitions, index, kind, problems));
        let resource = &mut definitions.resources[index];
        (resource.templates, resource.jinja_fields) = templates.unwrap_or_default();
    }
    let configs = manifests.iter().map(|(name, manifest)| {
        let nothing = || json!({"type": "object", "properties": {}, "additionalProperties": false});
        (name.clone(), Schema::new(manifest.config.clone().unwrap_or_else(nothing)))
    });
    let mut graph = DependencyGraph::build(definitions, &kinds);
    let mut settings_read = Vec::new();
    let entries: Vec<_> = definitions.lexicons.by_name.values().map(|lexicon| &lexicon.entry).collect();
    for entry in entries.iter().filter(|entry| !manifests.contains_key(&entry.key)) {
        problems.push(no_lexicon(&entry.key, &entry.spot, available));
    }
    refuse_local_choices(&mut graph);
    let settings = entries.iter().flat_map(|entry| {
        let settings = entry.value.entries().iter().filter(|setting| setting.key != "endpoints");
        settings.map(|setting| (&setting.value, &entry.spot))
    });
    for (node, spot) in settings.chain(definitions.state.iter().map(|url| (url, &url.spot))) {
        let reads = graph.reads(node, TOP, EachUse::Refused);
        if let Some(resource) = graph.fold(reads.iter().copied()).first() {
            let problem =
                spot.problem(format!("this setting cannot depend on `{}`", definitions.resources[*resource].id));
            problems.push(problem.hint("it is needed before anything is planned; use `vars`, `locals` or `secrets`"));
        }
        settings_read.extend(reads);
    }
    graph.check_overrides(&settings_read);
    problems.append(&mut graph.problems);
    if graph.has_cycle {
        return None;
    }
    let sudo_variables = graph.sudo_password_variables();
    let (order, binding_order) = (graph.resource_order(), graph.binding_order());
    let mut positions = vec![0; order.len()];
    order.iter().enumerate().for_each(|(position, resource)| positions[*resource] = position);
    let declarations = order.iter().map(|index| declaration(definitions, &graph, *index, &positions)).collect();
    let wide_modules = graph.wide_modules.iter().map(|(module, members)| WideModule {
        id: module.name.clone(),
        members: placed(members.iter().copied(), &positions),
    });
    let followed =
        |index: &usize| graph.edges(*index).wide_modules.iter().map(|node| node - graph.module_node(0)).collect();
    let (wide_modules, followed_modules) = (wide_modules.collect(), order.iter().map(followed).collect());
    let fleet_reads = order.iter().map(|index| placed(graph.fleet_reads(*index), &positions)).collect();
    let late_endpoints = late_endpoints(&graph, &positions);
    let machines = (0..definitions.machines.groups.len()).map(|group| graph.machine_node(group));
    let outputs = definitions.scopes[TOP].outputs.values().map(|binding| graph.binding_node(*binding));
    let (machine_reads, output_reads) =
        (placed(graph.fold(machines), &positions), placed(graph.fold(outputs), &positions));
    (definitions.positions, definitions.order, definitions.binding_order) = (positions, order, binding_order);
    definitions.sudo_passwords.variables = sudo_variables;
    let lexicons =
        LinkedLexicons { manifests: manifests.clone(), kind_schemas: schemas, config_schemas: configs.collect() };
    Some(ProjectLinks {
        declarations,
        wide_modules,
        followed_modules,
        fleet_reads,
        late_endpoints,
        lexicons,
        machine_reads,
        output_reads,
    })
}

fn placed(resources: impl IntoIterator<Item = usize>, positions: &[usize]) -> Vec<usize> {
    resources.into_iter().map(|resource| positions[resource]).collect::<BTreeSet<_>>().into_iter().collect()
}

fn declaration(definitions: &Definitions, graph: &DependencyGraph, index: usize, positions: &[usize]) -> Declaration {
    let (resource, edges) = (&definitions.resources[index], graph.edges(index));
    let folded = |lists: &[&Vec<usize>]| placed(graph.fold(lists.iter().copied().flatten().copied()), positions);
    Declaration {
        id: resource.id.clone(),
        lexicon: resource.lexicon().unwrap_or_default().into(),
        kind: resource.kind_name().into(),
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

fn find_kind<'a>(resource: &ResourceDefinition, manifests: &'a Manifests, available: &[String]) -> Result<&'a Kind> {
    let (name, spot) = (resource.kind_name(), resource.spot_of("/kind"));
    let no_kind = || spot.problem(format!("there is no kind `{}`", resource.kind));
    let Some(lexicon) = resource.lexicon() else {
        return Err(no_kind().hint(did_you_mean(name, ["module"]).unwrap_or_else(|| {
            format!("a kind is `module` or `LEXICON.KIND`, and the lexicons are: {}", available.join(", "))
        })));
    };
    let manifest = manifests.get(lexicon);
    if let Some(kind) = manifest.and_then(|manifest| manifest.kinds.get(name)) {
        return Ok(kind);
    }
    let problem = no_kind();
    Err(match manifest {
        Some(manifest) => match did_you_mean(name, manifest.kinds.keys().map(String::as_str)) {
            Some(hint) => problem.hint(hint.replacen('`', &format!("`{lexicon}."), 1)),
            None => suggest(problem, name, manifest.kinds.keys().map(String::as_str)),
        },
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

fn check_keys(resource: &ResourceDefinition, schema: Option<&Schema>, problems: &mut Vec<Problem>) {
    let fields = || schema.and_then(Schema::fields);
    let with_hint = |problem: Problem, key: &str| match fields().is_some_and(|fields| fields.contains(&key)) {
        true => problem.hint(format!("`{key}` goes under `with`")),
        false => problem,
    };
    for entry in resource.body.entries().iter().filter(|entry| !is_host_key(&entry.key)) {
        let problem = entry.unknown_key("a resource", &[&COMMON_KEYS[..], &OWN_KEYS[..]].concat());
        // Ansible's name for it, which is spelt more like `run_on`.
        let problem = if entry.key == "run_once" { problem.hint("did you mean `once`?") } else { problem };
        problems.push(with_hint(problem, &entry.key));
    }
    if let Err(problem) = key_expression(&resource.body, KEY) {
        // Some kinds have a field of that name, which is more likely what was meant unless it is set too.
        let is_field_set = resource.with().is_some_and(|with| with.entry(KEY).is_some());
        problems.push(if is_field_set { problem } else { with_hint(problem, KEY) });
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
