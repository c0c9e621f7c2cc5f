//! Render's recorded replies, fed to the lexicon's comparison beside what was requested.

use std::collections::BTreeMap;

use render_standin::{Fault, OWNER_ID};
use serde_json::{Value as Json, json};

use super::replay::recordings;
use super::stack::Stack;

/// Where a request holds each field that is declared as it is sent.
const PLAIN: [(&str, &str); 31] = [
    ("name", "/name"),
    ("repo", "/repo"),
    ("branch", "/branch"),
    ("root_dir", "/rootDir"),
    ("image", "/image/imagePath"),
    ("environment_id", "/environmentId"),
    ("plan", "/plan"),
    ("plan", "/serviceDetails/plan"),
    ("region", "/region"),
    ("region", "/serviceDetails/region"),
    ("runtime", "/serviceDetails/runtime"),
    ("schedule", "/serviceDetails/schedule"),
    ("previews", "/serviceDetails/previews/generation"),
    ("health_check_path", "/serviceDetails/healthCheckPath"),
    ("maintenance_mode", "/serviceDetails/maintenanceMode"),
    ("pre_deploy_command", "/serviceDetails/preDeployCommand"),
    ("build_command", "/serviceDetails/buildCommand"),
    ("publish_path", "/serviceDetails/publishPath"),
    ("routes", "/serviceDetails/routes"),
    ("headers", "/serviceDetails/headers"),
    ("instances", "/serviceDetails/numInstances"),
    ("build_command", "/serviceDetails/envSpecificDetails/buildCommand"),
    ("start_command", "/serviceDetails/envSpecificDetails/startCommand"),
    ("docker_command", "/serviceDetails/envSpecificDetails/dockerCommand"),
    ("version", "/version"),
    ("disk_size_gb", "/diskSizeGB"),
    ("high_availability", "/enableHighAvailability"),
    ("parameter_overrides", "/parameterOverrides"),
    ("maxmemory_policy", "/maxmemoryPolicy"),
    ("persistence_mode", "/persistenceMode"),
    ("url", "/url"),
];

/// Where an empty string in a request means that the field was not given.
const UNLESS_EMPTY: [(&str, &str); 4] = [
    ("database_name", "/databaseName"),
    ("database_user", "/databaseUser"),
    ("docker_context", "/serviceDetails/envSpecificDetails/dockerContext"),
    ("dockerfile_path", "/serviceDetails/envSpecificDetails/dockerfilePath"),
];

fn items(list: &Json) -> impl Iterator<Item = &Json> {
    list.as_array().into_iter().flatten()
}

/// The declaration that asks for what a recorded request did.
fn declaration(request: &Json, reply: &Json) -> Json {
    let at = |pointer: &str| request.pointer(pointer).filter(|value| !value.is_null());
    let mut with = json!({});
    let given = UNLESS_EMPTY.iter().filter(|(_, pointer)| at(pointer).is_some_and(|value| value != ""));
    for (field, pointer) in PLAIN.iter().chain(given) {
        at(pointer).into_iter().for_each(|value| with[field] = value.clone());
    }
    let mut convert = |field: &str, pointer: &str, convert: &dyn Fn(&Json) -> Json| {
        at(pointer).into_iter().for_each(|value| with[field] = convert(value));
    };
    let list = |list: &Json| items(list).cloned().collect::<Json>();
    convert("auto_deploy", "/autoDeploy", &|it| json!(it == "yes"));
    convert("enabled", "/enabled", &Json::clone);
    convert(
        "build_filter",
        "/buildFilter",
        &|it| json!({"paths": list(&it["paths"]), "ignored_paths": list(&it["ignoredPaths"])}),
    );
    convert(
        "disk",
        "/serviceDetails/disk",
        &|it| json!({"name": it["name"], "mount_path": it["mountPath"], "size_gb": it["sizeGB"]}),
    );
    convert(
        "autoscaling",
        "/serviceDetails/autoscaling",
        &|it| json!({"min": it["min"], "max": it["max"], "cpu_percent": it["criteria"]["cpu"]["percentage"]}),
    );
    convert("ip_allow_list", "/ipAllowList", &|rules| {
        items(rules).map(|it| json!({"cidr": it["cidrBlock"], "description": it["description"]})).collect()
    });
    convert("read_replicas", "/readReplicas", &|replicas| {
        let overrides = |it: &Json| it.get("parameterOverrides").cloned().unwrap_or(json!({}));
        items(replicas).map(|it| json!({"name": it["name"], "parameter_overrides": overrides(it)})).collect()
    });
    convert("env", "/envVars", &|variables| {
        let value = |it: &Json| it.get("value").cloned().unwrap_or(json!({"generate": true}));
        items(variables).map(|it| (it["key"].as_str().unwrap(), value(it))).collect()
    });
    convert("secret_files", "/secretFiles", &|files| {
        items(files).map(|it| (it["name"].as_str().unwrap(), it["content"].clone())).collect()
    });
    if with.get("autoscaling").is_some() {
        with.as_object_mut().unwrap().remove("instances");
    }
    // A PATCH may leave it out, and a declaration may not.
    if let Some(runtime) = reply["serviceDetails"].get("runtime").filter(|_| with.get("runtime").is_none()) {
        with["runtime"] = runtime.clone();
    }
    with
}

/// Has the stand-in answer with a recorded reply, and gives the declaration of what was requested.
fn stage(stack: &Stack, rows: &[Json], position: usize, collection: &str) -> Json {
    let (row, name) = (&rows[position], format!("r{position}"));
    let mut reply = row["response"].get("service").unwrap_or(&row["response"]).clone();
    let (mut with, recorded_id) = (declaration(&row["request"], &reply), reply["id"].as_str().unwrap().to_owned());
    assert_eq!(with["name"], reply["name"]);
    let plain = json!({"name": name, "ownerId": OWNER_ID, "plan": "free", "version": "16", "envVars": [], "url": "-", "enabled": true});
    let id = match collection {
        "services" => stack.dashboard_service(&name, json!([])),
        _ => stack.render.dashboard("POST", &format!("/{collection}"), plain)["id"].as_str().unwrap().into(),
    };
    (with["name"], reply["name"], reply["id"]) = (json!(name), json!(name), json!(id));
    let kind = reply["type"].as_str().map_or_else(
        || collection.replace('-', "_").replace("groups", "group").replace("hooks", "hook"),
        str::to_owned,
    );
    if collection == "services" {
        reply["ownerId"] = OWNER_ID.into();
        stack.render.edit(&id, |service| *service = reply);
    } else {
        stack.render.inject(Fault::answer("GET", &format!("/{collection}/{id}"), 200, reply).always());
    }
    for (field, part) in
        [("env", "env-vars"), ("secret_files", "secret-files"), ("routes", "routes"), ("headers", "headers")]
    {
        let is_read = |row: &&Json| {
            row["method"] == "GET"
                && row["path"].as_str().unwrap().starts_with(&format!("/v1/services/{recorded_id}/{part}"))
        };
        if let Some(read) = rows[position..].iter().find(is_read).filter(|_| with.get(field).is_some()) {
            for page in [&read["response"], &json!([])] {
                stack.render.inject(Fault::answer("GET", &format!("/services/{id}/{part}"), 200, page));
            }
        }
    }
    json!({"kind": format!("render.{kind}"), "lifecycle": {"adopt": true}, "with": with})
}

#[test]
fn what_was_requested_shows_no_difference_from_what_render_answered() {
    let Some(rows) = recordings() else { return };
    let (stack, mut resources) = (Stack::new(&[]), BTreeMap::new());
    for (position, row) in rows.iter().enumerate() {
        let path: Vec<_> = row["path"].as_str().unwrap().split('/').skip(2).collect();
        let is_write = matches!((row["method"].as_str().unwrap(), path.len()), ("POST", 1) | ("PATCH", 2));
        if is_write && ["services", "postgres", "key-value", "env-groups", "webhooks"].contains(&path[0]) {
            resources.insert(format!("r{position}"), stage(&stack, &rows, position, path[0]));
        }
    }
    assert_eq!(resources.len(), 55);
    // One that does differ shows that differences would be seen.
    let control = resources.iter_mut().find(|(_, it)| it["with"]["image"] == "nginx").unwrap();
    control.1["with"]["image"] = "nginx:1".into();
    let control = control.0.clone();
    stack.write("lectern.yaml", json!({"stack": "shop", "resources": resources}).to_string());

    let plan = stack.plan();
    assert_eq!(items(&plan["changes"]).filter(|change| change["action"] == "adopt").count(), 55);
    for change in items(&plan["changes"]) {
        let summaries = items(&change["effects"]).map(|effect| effect["summary"].as_str().unwrap());
        let beyond_markers: Vec<_> = summaries.filter(|summary| !summary.contains("/env-vars/LECTERN_")).collect();
        assert_eq!(beyond_markers.len(), if change["address"] == control { 2 } else { 0 }, "{change:#}");
    }
}
