//! A Blueprint's `envVars`, with their references to other resources.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, json};

use super::services::kind_of_type;
use super::source::Source;
use super::{Importer, identifier, output};

/// A service or env group, and its `envVars`.
pub struct Holder {
    pub id: String,
    pub place: String,
    pub is_group: bool,
    pub variables: Vec<Source>,
}

enum Wanted {
    Output(String),
    Variable(String),
}

/// A variable whose value comes from another resource.
struct Reference {
    holder: String,
    key: String,
    place: String,
    target: String,
    wanted: Wanted,
}

pub fn convert(importer: &mut Importer, holders: Vec<Holder>) {
    let mut references = Vec::new();
    for holder in holders {
        let (mut groups, mut keys) = (Vec::new(), BTreeSet::new());
        for mut source in holder.variables {
            if !holder.is_group
                && let Some(group) = source.text("fromGroup")
            {
                groups.push(output(&importer.reference("env_group", &group), "id"));
            } else if let Some(key) = source.text("key") {
                source.place = format!("{}, variable `{key}`", holder.place);
                if !keys.insert(key.clone()) {
                    source.note("it appears twice, so one of its values was left out");
                }
                references.extend(variable(importer, &holder.id, key, &mut source));
            }
        }
        if !groups.is_empty() {
            importer.with(&holder.id)["env_groups"] = groups.into();
        }
    }
    resolve(importer, &references);
}

/// Sets a variable that stands by itself, or gives the reference to resolve later.
fn variable(importer: &mut Importer, holder: &str, key: String, source: &mut Source) -> Option<Reference> {
    if let Some((target, wanted)) = target(importer, source) {
        return Some(Reference { holder: holder.into(), key, place: source.place.clone(), target, wanted });
    }
    let (is_generated, is_synced) = (source.flag("generateValue") == Some(true), source.flag("sync") != Some(false));
    let value = match source.literal("value") {
        Some(value) => value,
        None if is_generated => json!({"generate": true}),
        None if !is_synced => secret(importer, &key, source),
        None => {
            source.note("it has no value, so it was left out");
            return None;
        }
    };
    importer.with(holder)["env"][key] = value;
    None
}

/// `sync: false` has Render ask for the value; here it comes from the environment.
fn secret(importer: &mut Importer, key: &str, source: &Source) -> Json {
    let name = identifier(key);
    match importer.secrets.insert(name.clone(), json!({"env": name})) {
        None => source.note(format!("its value is read from the environment variable {name}, through `secrets`")),
        Some(_) => source.note(format!("it shares the secret {name}; add another if its value differs")),
    }
    output("secrets", &name)
}

fn target(importer: &mut Importer, source: &mut Source) -> Option<(String, Wanted)> {
    let (mut from, kind) = match source.child("fromDatabase") {
        Some(from) => (from, Some("postgres")),
        None => {
            let mut from = source.child("fromService")?;
            let kind = from.word("type").and_then(|word| kind_of_type(&word));
            (from, kind)
        }
    };
    let (name, property, key) = (from.text("name"), from.text("property"), from.text("envVarKey"));
    let wanted = kind.and_then(|kind| wanted(kind, property.as_deref(), key));
    let (Some(kind), Some(name), Some(wanted)) = (kind, name, wanted) else {
        from.note("it names no known type, name and property");
        from.discard();
        return None;
    };
    Some((importer.reference(kind, &name), wanted))
}

fn wanted(kind: &str, property: Option<&str>, key: Option<String>) -> Option<Wanted> {
    let is_datastore = matches!(kind, "postgres" | "key_value");
    let is_public = matches!(kind, "web_service" | "static_site");
    let listens = is_datastore || matches!(kind, "web_service" | "private_service");
    let name = match property.or(key.as_deref())? {
        "connectionString" if is_datastore => "connection_string",
        "connectionPoolString" if kind == "postgres" => "pool_connection_string",
        name @ ("user" | "password" | "database") if kind == "postgres" => name,
        name @ ("host" | "port" | "hostport") if listens && property.is_some() => name,
        "RENDER_EXTERNAL_URL" if is_public => "url",
        "RENDER_EXTERNAL_HOSTNAME" if is_public => "hostname",
        "RENDER_SERVICE_ID" => "id",
        "RENDER_SERVICE_NAME" => "name",
        _ if is_datastore || property.is_some() => return None,
        _ => return key.map(Wanted::Variable),
    };
    Some(Wanted::Output(name.into()))
}

fn resolve(importer: &mut Importer, references: &[Reference]) {
    let mut edges: BTreeMap<&str, BTreeSet<&str>> = BTreeMap::new();
    let mut waiting: Vec<_> = references.iter().collect();
    // A variable that copies another goes after it, and is left out if that one is.
    while let Some(position) = waiting.iter().position(|reference| importer.offers(reference)) {
        let Reference { holder, key, place, target, wanted } = waiting.remove(position);
        let value = match wanted {
            _ if !reaches(&edges, target, holder) => {
                edges.entry(holder).or_default().insert(target);
                Some(expression(target, wanted))
            }
            // Resources cannot wait for each other, but a declared value can be repeated.
            Wanted::Variable(key) => {
                importer.resources[target]["with"]["env"].get(key).filter(|value| is_constant(value)).cloned()
            }
            Wanted::Output(_) => None,
        };
        match value {
            Some(value) => importer.with(holder)["env"][key] = value,
            None => {
                importer.notes.add(format!("{place}: it would make `{holder}` wait for itself, so it was left out"))
            }
        }
    }
    for Reference { place, target, .. } in waiting {
        importer
            .notes
            .add(format!("{place}: `{target}` does not declare the variable that it copies, so it was left out"));
    }
}

fn is_constant(value: &Json) -> bool {
    value.as_str().is_some_and(|text| !text.starts_with("${{") || text.starts_with("${{ secrets."))
}

fn expression(target: &str, wanted: &Wanted) -> Json {
    match wanted {
        Wanted::Output(name) => output(target, name),
        Wanted::Variable(key) if identifier(key) == *key => output(target, &format!("env.{key}")),
        Wanted::Variable(key) => output(target, &format!("env[{}]", json!(key))),
    }
}

fn reaches(edges: &BTreeMap<&str, BTreeSet<&str>>, from: &str, to: &str) -> bool {
    let (mut seen, mut open) = (BTreeSet::from([from]), vec![from]);
    while let Some(id) = open.pop() {
        open.extend(edges.get(id).into_iter().flatten().filter(|next| seen.insert(next)));
    }
    seen.contains(to)
}

impl Importer {
    fn with(&mut self, id: &str) -> &mut Json {
        &mut self.resources.entry(id.into()).or_default()["with"]
    }

    fn offers(&self, reference: &Reference) -> bool {
        let with = &self.resources[&reference.target]["with"];
        match &reference.wanted {
            Wanted::Variable(key) => with["lookup"] == true || !with["env"][key].is_null(),
            Wanted::Output(_) => true,
        }
    }
}
