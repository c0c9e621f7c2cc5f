//! A Blueprint's services. Only what fits a service's type and runtime is taken, so the rest is reported.

use lectern_sdk::{Json, Problem, Result, json};

use super::datastores::{allow_list, plan};
use super::source::{Source, literal};
use super::{Importer, UNSET_REPO, output, put};
use crate::form::Plans;

/// The size that a Blueprint gives a disk by default.
const USUAL_DISK_GB: u32 = 10;

pub fn kind_of_type(blueprint_type: &str) -> Option<&'static str> {
    Some(match blueprint_type {
        "web" => "web_service",
        "pserv" => "private_service",
        "worker" => "background_worker",
        "cron" | "job" => "cron_job",
        "static" => "static_site",
        "redis" | "keyvalue" => "key_value",
        "dpg" => "postgres",
        _ => return None,
    })
}

/// Also sets the runtime, which together with the type decides the kind.
pub fn kind(source: &mut Source, with: &mut Json) -> Result<&'static str> {
    let blueprint_type = source.word("type").unwrap_or_default();
    let kind = kind_of_type(&blueprint_type).ok_or_else(|| {
        Problem::invalid(format!("{} has the unknown type `{blueprint_type}`", source.place))
            .hint("use web, pserv, worker, cron or keyvalue")
    })?;
    if matches!(kind, "key_value" | "postgres") {
        return Ok(kind);
    }
    // `env` is the older spelling.
    let (runtime, legacy) = (source.word("runtime"), source.word("env"));
    match runtime.or(legacy) {
        runtime if kind == "static_site" || runtime.as_deref() == Some("static") => Ok("static_site"),
        runtime => {
            put(with, "runtime", runtime);
            Ok(kind)
        }
    }
}

pub fn convert(importer: &mut Importer, id: &str, kind: &str, source: &mut Source, with: &mut Json) {
    let takes_image = kind != "static_site" && with.get("runtime").is_none_or(|runtime| runtime == "image");
    match takes_image.then(|| source.child("image")).flatten() {
        Some(mut image) => {
            put(with, "image", image.literal("url"));
            put(with, "registry_credential_id", credential(importer, image.child("creds")));
        }
        None => repository(importer, source, with),
    }
    put(with, "auto_deploy", auto_deploy(source));
    if kind == "static_site" {
        static_site(source, with);
    } else {
        program(importer, source, with);
    }
    match kind {
        "cron_job" => put(with, "schedule", source.literal("schedule")),
        _ => put(with, "previews", previews(source)),
    }
    if !matches!(kind, "cron_job" | "static_site") {
        long_running(source, with);
    }
    if matches!(kind, "web_service" | "static_site") {
        put(with, "ip_allow_list", allow_list(source));
        put(with, "render_subdomain", source.flag("renderSubdomainPolicy"));
        domains(importer, id, source);
    }
    if kind == "web_service" {
        put(with, "health_check_path", source.literal("healthCheckPath"));
        if let Some(mut maintenance) = source.child("maintenanceMode") {
            with["maintenance_mode"] = json!({"enabled": maintenance.flag("enabled").unwrap_or_default()});
            put(&mut with["maintenance_mode"], "uri", maintenance.literal("uri"));
        }
    }
}

fn repository(importer: &mut Importer, source: &mut Source, with: &mut Json) {
    with["repo"] = source.literal("repo").unwrap_or_else(|| {
        if importer.vars.insert("repo".into(), UNSET_REPO.into()).is_none() {
            importer.notes.add("set `vars.repo` to the URL of the repository that holds the Blueprint");
        }
        output("vars", "repo")
    });
    put(with, "branch", source.literal("branch"));
    put(with, "root_dir", source.literal("rootDir"));
    if let Some(mut filter) = source.child("buildFilter") {
        for (key, field) in [("paths", "paths"), ("ignoredPaths", "ignored_paths")] {
            with["build_filter"][field] = filter.texts(key).unwrap_or_default().iter().map(|it| literal(it)).collect();
        }
    }
}

fn credential(importer: &mut Importer, holder: Option<Source>) -> Option<Json> {
    let name = holder?.child("fromRegistryCreds")?.text("name")?;
    Some(output(&importer.reference("registry_credential", &name), "id"))
}

fn auto_deploy(source: &mut Source) -> Option<bool> {
    let legacy = source.flag("autoDeploy");
    match source.text("autoDeployTrigger").as_deref() {
        None => legacy,
        Some("commit") => Some(true),
        Some("off" | "false") => Some(false),
        Some(other) => {
            source.note(format!("`autoDeployTrigger: {other}` cannot be declared here, so pushes do not deploy"));
            Some(false)
        }
    }
}

fn previews(source: &mut Source) -> Option<String> {
    let legacy = source.flag("pullRequestPreviewsEnabled").map(|on| if on { "automatic" } else { "off" }.to_owned());
    let generation = source.child("previews").and_then(|mut previews| previews.word("generation"));
    generation.map(|word| if word == "false" { "off".into() } else { word }).or(legacy)
}

fn program(importer: &mut Importer, source: &mut Source, with: &mut Json) {
    put(with, "plan", plan(source, Plans::Service));
    put(with, "region", source.word("region"));
    let commands: &[_] = match with.get("runtime").and_then(Json::as_str) {
        _ if with.get("image").is_some() => &[("dockerCommand", "docker_command")],
        Some("docker") => {
            put(with, "registry_credential_id", credential(importer, source.child("registryCredential")));
            &[
                ("dockerCommand", "docker_command"),
                ("dockerfilePath", "dockerfile_path"),
                ("dockerContext", "docker_context"),
            ]
        }
        _ => &[("buildCommand", "build_command"), ("startCommand", "start_command")],
    };
    for (key, field) in commands {
        put(with, field, source.literal(key));
    }
    let is_native = commands[0].0 == "buildCommand";
    for field in ["runtime", "build_command", "start_command"].iter().filter(|it| is_native && with.get(it).is_none()) {
        source.note(format!("it needs a `{field}`, which the Blueprint does not give"));
    }
}

fn long_running(source: &mut Source, with: &mut Json) {
    put(with, "pre_deploy_command", source.literal("preDeployCommand"));
    put(with, "max_shutdown_delay_seconds", source.number("maxShutdownDelaySeconds"));
    if let Some(mut disk) = source.child("disk") {
        let size = disk.number("sizeGB").unwrap_or(USUAL_DISK_GB);
        with["disk"] = json!({"name": disk.literal("name"), "mount_path": disk.literal("mountPath"), "size_gb": size});
    }
    let Some(mut scaling) = source.child("scaling") else {
        return put(with, "instances", source.number("numInstances"));
    };
    let keys = ["minInstances", "maxInstances", "targetCPUPercent", "targetMemoryPercent"];
    for (key, field) in keys.into_iter().zip(["min", "max", "cpu_percent", "memory_percent"]) {
        put(&mut with["autoscaling"], field, scaling.number(key));
    }
}

fn static_site(source: &mut Source, with: &mut Json) {
    put(with, "build_command", source.literal("buildCommand"));
    put(with, "publish_path", source.literal("staticPublishPath"));
    for (key, fields) in [("routes", ["type", "source", "destination"]), ("headers", ["path", "name", "value"])] {
        let rule = |mut rule: Source| fields.into_iter().map(|field| (field, rule.literal(field))).collect::<Json>();
        put(with, key, source.children(key).map(|rules| rules.into_iter().map(rule).collect::<Json>()));
    }
}

fn domains(importer: &mut Importer, service: &str, source: &mut Source) {
    let names: Vec<_> = source.text("domain").into_iter().chain(source.texts("domains").unwrap_or_default()).collect();
    for name in &names {
        let is_apex = |apex: &str| apex.split('.').count() == 2 && names.iter().any(|other| other == apex);
        if name.strip_prefix("www.").is_some_and(is_apex) {
            source.note(format!("`{name}` is not declared, since Render adds it along with the apex domain"));
            continue;
        }
        let id = importer.new_id("custom_domain", name);
        importer.add(&id, "custom_domain", json!({"name": literal(name), "service_id": output(service, "id")}));
    }
}
