//! The parts of a service that PATCH does not take: scaling, disk, routes, headers and group links.

use std::collections::BTreeMap;

use lectern_sdk::{Json, Problem, Result, Value, json, try_join_all, unknown};

use crate::api::{List, items, text};
use crate::compare::Difference;
use crate::draft::{Draft, Id, Path};
use crate::form::Form;
use crate::kinds::disk_claim;
use crate::resource::Job;
use crate::variables::{ENV, FILES};

/// The fields that are undone once they are no longer declared.
pub fn remember(job: &Job, draft: &mut Draft) {
    for field in ["autoscaling", "disk", "routes", "headers"].into_iter().filter(|field| job.declared.has(field)) {
        draft.manage(field, []);
    }
    if job.declared.has("env_groups") {
        draft.manage("env_groups", groups(job).iter().filter_map(Json::as_str).map(str::to_owned));
    }
}

pub fn scale(job: &Job, draft: &mut Draft, live: &Json, difference: &Difference) {
    let (service, autoscaling) = (job.path(live), Form::Autoscaling.decode(&live["serviceDetails"]["autoscaling"]));
    let is_fixed = job.declared.has("instances") && !job.ignores("instances") && !job.ignores("autoscaling");
    if let Some(body) = difference.encoded("autoscaling") {
        draft.add(service.join("autoscaling").call("PUT", body));
    } else if !autoscaling.is_null() && (is_fixed || job.drops("autoscaling")) {
        draft.before["autoscaling"] = autoscaling;
        draft.add(service.join("autoscaling").delete());
    }
    if let Some(count) = difference.encoded("instances") {
        draft.add(service.join("scale").call("POST", json!({"numInstances": count})));
    }
}

pub fn disk(job: &Job, draft: &mut Draft, live: &Json, difference: &Difference) -> Result<()> {
    let (had, disks) = (&live["serviceDetails"]["disk"], Path::new("disks"));
    if job.declared.has("disk") || job.record.manages("disk") {
        draft.claims.push(disk_claim(text(&live["id"])));
    }
    if difference.field("disk").is_some() {
        difference.refuse_shrinking("disk", live)?;
        let part = |name| difference.marked(&format!("/disk/{name}"));
        let mut body = json!({"name": part("name"), "mountPath": part("mount_path"), "sizeGB": part("size_gb")});
        if had.is_object() {
            draft.add(disks.join(&had["id"]).call("PATCH", body));
        } else {
            body["serviceId"] = live["id"].clone();
            draft.add(disks.call("POST", body));
        }
        if !had.is_object() || difference.wanted("disk")["mount_path"] != had["mountPath"] {
            draft.needs_deploy("the disk must be mounted");
        }
    } else if had.is_object() && job.drops("disk") {
        draft.before["disk"] = Form::Disk.decode(had);
        draft.add(disks.join(&had["id"]).delete());
        draft.loses_data = true;
        draft.needs_deploy("the disk is removed");
    }
    Ok(())
}

/// Reads `routes` or `headers`, if they are or were declared.
pub async fn read_rules(job: &Job, id: &str, field: &str, envelope: &'static str) -> Result<Json> {
    if !job.declared.has(field) && !job.drops(field) {
        return Ok(Json::Null);
    }
    Ok(job.api.list_until(&List::new(&["services", id, field], envelope), |_| false).await?.into())
}

pub fn rules(job: &Job, draft: &mut Draft, live: &Json, difference: &Difference) {
    for (field, form) in [("routes", Form::Routes), ("headers", Form::Headers)] {
        if let Some(body) = difference.encoded(field) {
            draft.add(job.path(live).join(field).call("PUT", body));
        } else if job.drops(field) && !items(&live[field]).is_empty() {
            draft.before[field] = form.decode(&live[field]);
            draft.add(job.path(live).join(field).call("PUT", json!([])));
        }
    }
}

/// The declared group ids; null for one that is unknown.
fn groups(job: &Job) -> &[Json] {
    items(job.declared.get("env_groups"))
}

fn link(group: &Json, service: &Id) -> Path {
    Path::new("env-groups").join(group).join("services").join(service.clone())
}

/// Links the declared groups that `linked` lacks.
pub fn link_groups(job: &Job, draft: &mut Draft, service: &Id, linked: &[Json]) {
    for (position, group) in groups(job).iter().enumerate() {
        if group.is_null() || !(linked.contains(group) || groups(job)[..position].contains(group)) {
            draft.add(link(group, service).call("POST", Json::Null));
            draft.needs_deploy("an env group is linked");
        }
    }
    if job.declared.has("env_groups") {
        draft.after["env_groups"] = job.declared.marked("/env_groups");
    }
}

pub async fn relink_groups(job: &Job, draft: &mut Draft, live: &Json) -> Result<()> {
    let is_declared = job.declared.has("env_groups");
    if job.ignores("env_groups") || !(is_declared || job.drops("env_groups")) {
        return Ok(());
    }
    let all = job.api.list(List::new(&["env-groups"], "envGroup").filter("ownerId", text(&live["ownerId"]))).await?;
    let has_link = |group: &&Json| items(&group["serviceLinks"]).iter().any(|link| link["id"] == live["id"]);
    let mut linked: Vec<_> = all.iter().filter(has_link).map(|group| group["id"].clone()).collect();
    linked.retain(|group| is_declared || job.record.keys("env_groups").any(|recorded| group == recorded));
    linked.sort_by(|a, b| text(a).cmp(text(b)));
    let (service, writes) = (Id::from(&live["id"]), draft.effects.len());
    link_groups(job, draft, &service, &linked);
    for stale in linked.iter().filter(|group| !groups(job).contains(group)) {
        draft.add(link(stale, &service).delete());
        draft.needs_deploy("an env group is unlinked");
    }
    if draft.effects.len() > writes {
        draft.before["env_groups"] = linked.into();
    } else if is_declared {
        draft.before["env_groups"] = draft.after["env_groups"].clone();
    }
    Ok(())
}

/// Keyed digests of the linked groups and of the credential, which a running service does not see change.
pub async fn deploy_inputs(job: &Job) -> Result<BTreeMap<String, String>> {
    let groups = groups(job).iter().filter_map(Json::as_str).map(|id| ("env-groups", "env_groups", id));
    let credential = job.declared.text("registry_credential_id");
    let inputs = groups.chain(credential.map(|id| ("registrycredentials", "registry_credential_id", id)));
    let digests = inputs.map(async |(collection, field, id)| {
        let live = job.api.get(&[collection, id]).await?.ok_or_else(|| {
            let problem = Problem::invalid(format!("`{field}` names `{id}`, which Render does not have"));
            problem.field(format!("/{field}")).hint("use the resource's `id` output, not its name")
        })?;
        let state = match collection {
            "env-groups" => json!([ENV.contents(&live), FILES.contents(&live)]),
            _ => live["updatedAt"].clone(),
        };
        Ok::<_, Problem>((id.to_owned(), job.subject.keyed_digest(state.to_string())))
    });
    Ok(try_join_all(digests).await?.into_iter().collect())
}

/// Unlike every other call, creating a cron job takes all three Docker settings and a whole credential.
pub async fn spell_docker_for_cron(job: &Job, details: &mut Json) -> Result<()> {
    let (specific, builds) = (&mut details["envSpecificDetails"], !job.declared.has("image"));
    let defaults = if builds { ["", ".", "./Dockerfile"] } else { ["", "", ""] };
    for (setting, default) in ["dockerCommand", "dockerContext", "dockerfilePath"].into_iter().zip(defaults) {
        if specific[setting].is_null() {
            specific[setting] = default.into();
        }
    }
    if let Some(id) = specific.as_object_mut().and_then(|specific| specific.remove("registryCredentialId")) {
        specific["registryCredential"] = match Value::from(id).json.as_str() {
            // A credential that is about to change will have another `updatedAt`.
            Some(id) if !job.subject.options().upstream_changing => {
                job.api.get_existing(&["registrycredentials", id]).await?
            }
            _ => unknown(),
        };
    }
    Ok(())
}
