//! What hangs on a service: disks, custom domains, routes and headers.

use serde_json::{Value as Json, json};

use crate::exchange::{Answer, refusal, reply, require};
use crate::world::{World, copy, items, now, null_if_empty, text};

pub fn replace_rules(world: &mut World, service: &str, part: &str, body: &Json) -> Answer {
    let (prefix, fields) = match part {
        "routes" => ("rdr", ["type", "source", "destination"]),
        _ => ("hdr", ["path", "name", "value"]),
    };
    let mut rules = Vec::new();
    for (priority, sent) in items(body).iter().enumerate() {
        require(sent, &fields)?;
        let mut rule = json!({"id": world.new_id(prefix)});
        copy(&mut rule, sent, &fields);
        if part == "routes" {
            rule["priority"] = priority.into();
        }
        rules.push(rule);
    }
    world.table(&format!("services/{service}/{part}")).clone_from(&rules);
    reply(200, null_if_empty(rules))
}

pub fn add_disk(world: &mut World, body: &Json) -> Answer {
    require(body, &["name", "sizeGB", "mountPath", "serviceId"])?;
    let service = world.object("services", text(&body["serviceId"]))?;
    if matches!(text(&service["type"]), "static_site" | "cron_job") || service["serviceDetails"]["plan"] == "free" {
        return Err(refusal(400, "this service cannot have a disk"));
    }
    if world.table("disks").iter().any(|disk| disk["serviceId"] == body["serviceId"]) {
        return Err(refusal(400, "the service already has a disk"));
    }
    let mut disk = json!({"id": world.new_id("dsk"), "createdAt": now(), "updatedAt": now()});
    copy(&mut disk, body, &["name", "sizeGB", "mountPath", "serviceId"]);
    reply(201, world.insert("disks", disk))
}

pub fn patch_disk(world: &mut World, id: &str, body: &Json) -> Answer {
    let disk = world.object("disks", id)?;
    if body["sizeGB"].as_u64().is_some_and(|size| Some(size) < disk["sizeGB"].as_u64()) {
        return Err(refusal(400, "a disk cannot shrink"));
    }
    copy(disk, body, &["name", "sizeGB", "mountPath"]);
    reply(200, disk.clone())
}

/// An apex name brings a `www` sibling that redirects to it.
pub fn add_domain(world: &mut World, service: &str, body: &Json) -> Answer {
    require(body, &["name"])?;
    let name = text(&body["name"]).to_lowercase();
    let tables: Vec<_> = world.table("services").iter().map(|service| domains(text(&service["id"]))).collect();
    let mut is_taken = |name: &str| tables.iter().any(|table| world.table(table).iter().any(|d| d["name"] == name));
    if is_taken(&name) {
        return Err(refusal(409, format!("{name} already exists")));
    }
    let (is_apex, sibling) = (name.split('.').count() == 2, format!("www.{name}"));
    let mut names = vec![(name.as_str(), if is_apex { "apex" } else { "subdomain" }, "")];
    if is_apex && !is_taken(&sibling) {
        names.push((&sibling, "subdomain", &name));
    }
    let add = |(name, kind, redirect): (&str, &str, &str)| {
        let domain = json!({
            "id": world.new_id("cdm"), "name": name, "domainType": kind, "publicSuffix": name.rsplit('.').next(),
            "redirectForName": redirect, "verificationStatus": "unverified", "createdAt": now(),
        });
        world.insert(&domains(service), domain)
    };
    reply(201, names.into_iter().map(add).collect())
}

pub fn domain(world: &mut World, method: &str, service: &str, name_or_id: &str) -> Answer {
    let table = world.table(&domains(service));
    match table.iter().position(|domain| domain["id"] == name_or_id || domain["name"] == name_or_id) {
        Some(position) if method == "GET" => reply(200, table[position].clone()),
        Some(position) => {
            table.remove(position);
            reply(204, Json::Null)
        }
        None => Err(refusal(404, format!("not found: custom domain: {name_or_id}"))),
    }
}

fn domains(service: &str) -> String {
    format!("services/{service}/custom-domains")
}
