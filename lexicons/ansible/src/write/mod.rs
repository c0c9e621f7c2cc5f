//! Lays the resources out as a project with a module for each role.

mod document;
mod expressions;
mod machines;
pub mod project;

use lectern_sdk::{Json, json};

use self::document::{Document, Tree};
use self::expressions::Writer;
use self::project::{Presence, Resource};
use crate::read::inventory::Inventory;
use crate::values::bindings::ROOT;
use crate::values::expr::{Expr, entry};
use crate::walk::Converter;

/// As `wit/conversion.schema.json` describes it.
pub fn conversion(mut converter: Converter) -> Json {
    let all = || converter.project.scopes.iter().flat_map(|scope| &scope.resources);
    let count = |sudo: bool| all().filter(|it| it.sudo == Some(sudo.into())).count();
    let (usual_sudo, is_empty) = (count(true) > count(false), all().all(|it| it.module.is_some()));
    let machines: Vec<_> = (0..converter.inventory.hosts.len()).map(|host| converter.machine(host)).collect();
    let Converter { files, inventory, mut report, mut project, mut bindings, machine_vars, gatherers, .. } = converter;
    if is_empty {
        return json!({"notes": report.notes()});
    }
    let gathering = gatherers.into_iter().map(|it| Resource {
        keys: Vec::from_iter(it.is_local().then(|| ("run_on", "local".into()))),
        id: it.id,
        kind: if it.command.is_some() { "probe" } else { "facts" },
        with: Vec::from_iter(it.command.map(|command| ("command".into(), command.into()))),
        sudo: it.sudo.map(Expr::from),
        presence: Presence { hosts: it.hosts, varies_with: Vec::new() },
        ..Resource::default()
    });
    project.scopes[ROOT].resources.splice(0..0, gathering);
    let mut writer = Writer {
        documents: project.scopes.iter().map(|_| Document::default()).collect(),
        bindings: &mut bindings,
        project: &project,
        taken: &files.0.options().import.names,
        given: Default::default(),
        used_secrets: Default::default(),
        references: Default::default(),
    };
    for (index, (host, mut keys)) in inventory.hosts.iter().zip(machines).enumerate() {
        keys.extend((usual_sudo && !host.is_implicit).then(|| ("sudo", true.into())));
        keys.extend(machine_vars.get(&index).map(|vars| ("vars", Expr::map(vars.clone()))));
        if !keys.is_empty() {
            let tree = writer.tree(ROOT, &Expr::map(keys));
            writer.documents[ROOT].set("machines", host.machine(), tree, &host.place);
        }
    }
    for (index, scope) in project.scopes.iter().enumerate() {
        for resource in &scope.resources {
            let tree = declaration(&mut writer, &inventory, index, resource, usual_sudo);
            writer.documents[index].set("resources", &resource.id, tree, &resource.origin);
        }
    }
    // Only now is it known what each module reads from outside.
    let mut modules = json!({});
    for module in &project.scopes[ROOT].resources {
        let Some(scope) = module.module else { continue };
        let Tree::Map(mut keys) = declaration(&mut writer, &inventory, ROOT, module, usual_sudo) else { continue };
        let file = &project.scopes[scope].file;
        keys.push(("source".into(), file.as_str().into()));
        keys.extend(writer.given.remove(&scope).map(|inputs| ("inputs".into(), Tree::Map(inputs))));
        match std::mem::take(&mut writer.documents[scope]) {
            document if document.is_empty() => writer.documents[ROOT].remove("resources", &module.id),
            document => {
                writer.documents[ROOT].set("resources", &module.id, Tree::Map(keys), "");
                modules[file] = document.into_json();
            }
        }
    }
    let (mut main, used) = (writer.documents.swap_remove(ROOT), writer.used_secrets);
    for secret in bindings.secrets.iter().filter(|secret| used.contains(&secret.name)) {
        let (place, name) = secret.origin.rsplit_once(": ").unwrap_or_default();
        main.set("secrets", &secret.name, secret.source.clone().into(), place);
        report.note(
            place,
            match secret.source["env"].as_str() {
                Some(variable) => format!("`{name}` became a secret; supply it in the variable {variable}"),
                None => "this file is read as a secret".into(),
            },
        );
    }
    let mut answer = main.into_json();
    (answer["modules"], answer["notes"], answer["share"]) = (modules, report.notes().into(), report.share());
    answer
}

fn declaration(
    writer: &mut Writer,
    inventory: &Inventory,
    scope: usize,
    resource: &Resource,
    usual_sudo: bool,
) -> Tree {
    let kind = resource.module.map_or(format!("machine.{}", resource.kind), |_| "module".into());
    let mut keys = vec![("kind", Expr::from(kind))];
    keys.extend((scope == ROOT).then(|| ("machine", machines::selector(inventory, &resource.presence.hosts).into())));
    keys.extend((!resource.conditions.is_empty()).then(|| ("when", Expr::all(resource.conditions.clone()))));
    keys.extend(resource.keys.iter().cloned());
    for (key, names) in [("depends_on", &resource.depends_on), ("triggers", &resource.triggers)] {
        keys.extend((!names.is_empty()).then(|| (key, names.clone().into())));
    }
    let is_unusual = entry(&resource.keys, "run_on").is_some()
        || resource.presence.hosts.iter().any(|it| inventory.hosts[*it].is_implicit);
    let sudo = resource.sudo.clone().filter(|sudo| *sudo != usual_sudo.into() || (is_unusual && usual_sudo));
    let with: Vec<_> = resource.with.iter().cloned().chain(sudo.map(|sudo| ("sudo".into(), sudo))).collect();
    keys.extend((!with.is_empty()).then_some(("with", Expr::Map(with))));
    writer.tree(scope, &Expr::map(keys))
}
