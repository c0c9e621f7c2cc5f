//! Postgres and key value instances.

use serde_json::{Value as Json, json};

use super::show;
use crate::exchange::{Answer, refusal, reply, require};
use crate::world::{World, copy, items, now, null_if_empty, text, unset};

fn new_datastore(world: &mut World, id: &str, body: &Json) -> Answer<Json> {
    require(body, &["name", "ownerId", "plan"])?;
    if !body["environmentId"].is_null() {
        world.object("environments", text(&body["environmentId"]))?;
    }
    let mut store = json!({
        "id": id, "owner": world.owner(&body["ownerId"])?, "region": "oregon", "status": "unknown",
        "ipAllowList": null, "createdAt": now(),
    });
    copy(&mut store, body, &["region", "environmentId"]);
    Ok(store)
}

fn configure(store: &mut Json, body: &Json) -> Answer<()> {
    if text(&body["plan"]).contains(' ') || text(&body["plan"]).starts_with("basic-") {
        return Err(refusal(400, "invalid plan"));
    }
    copy(store, body, &["name", "plan"]);
    if let Some(list) = body["ipAllowList"].as_array() {
        store["ipAllowList"] = null_if_empty(list.clone());
    }
    store["updatedAt"] = now();
    Ok(())
}

pub fn create_postgres(world: &mut World, body: &Json) -> Answer {
    require(body, &["version"])?;
    let id = world.new_id("dpg") + "-a";
    let mut store = new_datastore(world, &id, body)?;
    let given = |field: &str| body[field].as_str().filter(|name| !name.is_empty()).map(str::to_owned);
    let stem = given("databaseName").unwrap_or_else(|| text(&body["name"]).replace('-', "_"));
    let database = format!("{stem}_{}", world.suffix());
    let size = match text(&body["plan"]) {
        "free" => 1,
        plan if plan.starts_with("basic") => 15,
        _ => 100,
    };
    let defaults = json!({
        "databaseUser": given("databaseUser").unwrap_or(format!("{database}_user")), "databaseName": database,
        "version": body["version"], "diskSizeGB": body["diskSizeGB"].as_u64().unwrap_or(size), "role": "primary",
        "highAvailabilityEnabled": false, "diskAutoscalingEnabled": false, "suspended": "not_suspended",
        "suspenders": [], "dashboardUrl": format!("https://dashboard.render.com/d/{id}"),
    });
    defaults.as_object().into_iter().flatten().for_each(|(field, value)| store[field] = value.clone());
    configure_postgres(world, &mut store, body)?;
    world.insert("postgres", store);
    world.begin("postgres", &id);
    show(world, 201, "postgres", &id)
}

pub fn patch_postgres(world: &mut World, id: &str, body: &Json) -> Answer {
    let mut store = world.object("postgres", id)?.clone();
    let hardware = |store: &Json| ["plan", "diskSizeGB", "highAvailabilityEnabled"].map(|field| store[field].clone());
    let before = hardware(&store);
    configure_postgres(world, &mut store, body)?;
    if hardware(&store) != before {
        store["status"] = "creating".into();
        world.begin("postgres", id);
    }
    *world.object("postgres", id)? = store;
    show(world, 200, "postgres", id)
}

fn configure_postgres(world: &mut World, store: &mut Json, body: &Json) -> Answer<()> {
    if body["diskSizeGB"].as_u64().is_some_and(|size| Some(size) < store["diskSizeGB"].as_u64()) {
        return Err(refusal(400, "a disk cannot shrink"));
    }
    configure(store, body)?;
    copy(store, body, &["diskSizeGB", "connectionPool", "parameterOverrides", "datadogAPIKey", "datadogSite"]);
    for (sent, shown) in
        [("enableHighAvailability", "highAvailabilityEnabled"), ("enableDiskAutoscaling", "diskAutoscalingEnabled")]
    {
        store[shown] = body[sent].as_bool().map_or(store[shown].clone(), Json::from);
    }
    if body["readReplicas"].is_array() {
        set_replicas(world, store, items(&body["readReplicas"]));
    }
    Ok(())
}

/// Replicas are instances of their own, and are listed as such.
fn set_replicas(world: &mut World, primary: &Json, sent: &[Json]) {
    let old: Vec<_> =
        world.table("postgres").extract_if(.., |store| store["primaryPostgresID"] == primary["id"]).collect();
    for wanted in sent {
        let mut replica = primary.clone();
        replica["id"] = match old.iter().find(|old| old["name"] == wanted["name"]) {
            Some(old) => old["id"].clone(),
            None => (world.new_id("dpg") + "-b").into(),
        };
        (replica["role"], replica["primaryPostgresID"]) = ("replica".into(), primary["id"].clone());
        unset(&mut replica, "parameterOverrides");
        copy(&mut replica, wanted, &["name", "parameterOverrides"]);
        world.insert("postgres", replica);
    }
}

pub fn view_postgres(world: &mut World, mut store: Json) -> Json {
    let tidy = |object: &mut Json| {
        if object["parameterOverrides"] == json!({}) {
            unset(object, "parameterOverrides");
        }
    };
    let replicas = world.table("postgres").iter().filter(|replica| replica["primaryPostgresID"] == store["id"]);
    let summarise = |replica| {
        let mut summary = json!({});
        copy(&mut summary, replica, &["id", "name", "parameterOverrides"]);
        tidy(&mut summary);
        summary
    };
    store["readReplicas"] = replicas.map(summarise).collect();
    tidy(&mut store);
    ["datadogAPIKey", "datadogSite"].iter().for_each(|field| unset(&mut store, field));
    store
}

pub fn delete_postgres(world: &mut World, id: &str) -> Answer {
    world.table("postgres").retain(|store| store["id"] != id && store["primaryPostgresID"] != id);
    reply(204, Json::Null)
}

pub fn create_key_value(world: &mut World, body: &Json) -> Answer {
    let id = world.new_id("red");
    let mut store = new_datastore(world, &id, body)?;
    store["version"] = "8.1.4".into();
    store["options"] = json!({"maxmemoryPolicy": "allkeys_lru", "persistenceMode": "journal_snapshot"});
    configure_key_value(&mut store, body)?;
    world.begin("key-value", &id);
    reply(201, world.insert("key-value", store))
}

pub fn patch_key_value(world: &mut World, id: &str, body: &Json) -> Answer {
    let store = world.object("key-value", id)?;
    configure_key_value(store, body)?;
    reply(200, store.clone())
}

fn configure_key_value(store: &mut Json, body: &Json) -> Answer<()> {
    if text(&body["maxmemoryPolicy"]).contains('-') {
        return Err(refusal(400, "invalid maxmemoryPolicy"));
    }
    let was_free = store["plan"] == "free";
    configure(store, body)?;
    if store["plan"] == "free" {
        store["options"]["persistenceMode"] = "off".into();
    } else if was_free {
        store["options"]["persistenceMode"] = "journal_snapshot".into();
    }
    copy(&mut store["options"], body, &["maxmemoryPolicy", "persistenceMode"]);
    Ok(())
}

pub fn connect(world: &mut World, collection: &str, id: &str) -> Answer {
    let store = world.object(collection, id)?;
    let password: String = "password".chars().chain(id.chars().rev().filter(char::is_ascii_alphanumeric)).collect();
    let [region, user, database] = ["region", "databaseUser", "databaseName"].map(|field| text(&store[field]));
    if collection == "key-value" {
        let host = format!("{region}-keyvalue.render.com");
        let info = json!({
            "internalConnectionString": format!("redis://{id}:6379"),
            "externalConnectionString": format!("rediss://{id}:{password}@{host}:6379"),
            "cliCommand": format!(" REDISCLI_AUTH={password} valkey-cli --user {id} -h {host} -p 6379 --tls"),
        });
        return reply(200, info);
    }
    let host = format!("{id}.{region}-postgres.render.com");
    let url = |address: &str| Json::from(format!("postgresql://{user}:{password}@{address}/{database}"));
    let mut info = json!({
        "password": password,
        "internalConnectionString": url(id),
        "externalConnectionString": url(&format!("{host}:5432")),
        "psqlCommand": format!("PGPASSWORD={password} psql -h {host} -p 5432 -U {user} {database}"),
    });
    if store["connectionPool"] == "pgbouncer" {
        info["internalConnectionPoolString"] = url(&format!("{id}:6432"));
        info["externalConnectionPoolString"] = url(&format!("{host}:6432"));
    }
    reply(200, info)
}
