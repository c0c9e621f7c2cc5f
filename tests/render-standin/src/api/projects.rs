//! Projects, their environments, and what lives in those.

use serde_json::{Value as Json, json};

use super::show;
use crate::Request;
use crate::exchange::{Answer, refusal, reply, require};
use crate::world::{World, copy, items, now, null_if_empty, text, unset};

const SETTINGS: [&str; 4] = ["name", "protectedStatus", "networkIsolationEnabled", "ipAllowList"];
const MEMBERS: [(&str, &str); 4] = [
    ("services", "serviceIds"),
    ("postgres", "databasesIds"),
    ("key-value", "redisIds"),
    ("env-groups", "envGroupIds"),
];

pub fn create(world: &mut World, body: &Json) -> Answer {
    require(body, &["name", "ownerId", "environments"])?;
    let (id, owner) = (world.new_id("prj"), world.owner(&body["ownerId"])?);
    let project = json!({"id": id, "name": body["name"], "owner": owner, "createdAt": now(), "updatedAt": now()});
    world.insert("projects", project);
    for sent in items(&body["environments"]) {
        let mut environment = json!({"projectId": id});
        copy(&mut environment, sent, &SETTINGS);
        add_environment(world, &environment)?;
    }
    show(world, 201, "projects", &id)
}

fn ids_where(world: &mut World, collection: &str, field: &str, id: &Json) -> Vec<Json> {
    world.table(collection).iter().filter(|object| object[field] == *id).map(|object| object["id"].clone()).collect()
}

pub fn view(world: &mut World, mut project: Json) -> Json {
    project["environmentIds"] = ids_where(world, "environments", "projectId", &project["id"]).into();
    project
}

pub fn delete(world: &mut World, id: &str) -> Answer {
    let environments = ids_where(world, "environments", "projectId", &json!(id));
    environments.iter().try_for_each(|environment| require_empty(world, environment))?;
    world.table("environments").retain(|environment| environment["projectId"] != id);
    world.remove("projects", id).and(reply(204, Json::Null))
}

pub fn add_environment(world: &mut World, body: &Json) -> Answer {
    require(body, &["name", "projectId"])?;
    world.object("projects", text(&body["projectId"]))?;
    let clashes = |other: &Json| other["name"] == body["name"] && other["projectId"] == body["projectId"];
    if world.table("environments").iter().any(clashes) {
        return Err(refusal(409, "the project already has an environment of this name"));
    }
    let id = world.new_id("evm");
    let mut environment = json!({
        "id": id, "projectId": body["projectId"], "protectedStatus": "unprotected", "networkIsolationEnabled": false,
        "ipAllowList": [{"cidrBlock": "0.0.0.0/0", "description": "everywhere"}],
    });
    copy(&mut environment, body, &SETTINGS);
    world.insert("environments", environment);
    show(world, 201, "environments", &id)
}

pub fn patch_environment(world: &mut World, id: &str, body: &Json) -> Answer {
    copy(world.object("environments", id)?, body, &SETTINGS);
    show(world, 200, "environments", id)
}

pub fn view_environment(world: &mut World, mut environment: Json) -> Json {
    for (collection, field) in MEMBERS {
        environment[field] = null_if_empty(ids_where(world, collection, "environmentId", &environment["id"]));
    }
    environment
}

fn require_empty(world: &mut World, environment: &Json) -> Answer<()> {
    match MEMBERS.iter().all(|(collection, _)| ids_where(world, collection, "environmentId", environment).is_empty()) {
        true => Ok(()),
        false => Err(refusal(409, "the environment is not empty")),
    }
}

pub fn delete_environment(world: &mut World, id: &str) -> Answer {
    require_empty(world, &json!(id))?;
    world.remove("environments", id).and(reply(204, Json::Null))
}

pub fn add_resources(world: &mut World, id: &str, body: &Json) -> Answer {
    require(body, &["resourceIds"])?;
    for resource in items(&body["resourceIds"]).iter().map(text) {
        let object = world.anywhere(resource).ok_or_else(|| refusal(404, format!("not found: {resource}")))?;
        if object.get("environmentId").is_some_and(|current| current != id) {
            return Err(refusal(400, format!("{resource} is already in an environment")));
        }
        with_replicas(world, resource, |object| object["environmentId"] = id.into());
    }
    show(world, 201, "environments", id)
}

pub fn remove_resources(world: &mut World, request: &Request) -> Answer {
    request.parameter("resourceIds").ok_or_else(|| refusal(400, "resourceIds is required"))?;
    for resource in request.filter("resourceIds") {
        with_replicas(world, resource, |object| unset(object, "environmentId"));
    }
    reply(204, Json::Null)
}

fn with_replicas(world: &mut World, id: &str, change: impl Fn(&mut Json)) {
    world.anywhere(id).into_iter().for_each(&change);
    world.table("postgres").iter_mut().filter(|store| store["primaryPostgresID"] == id).for_each(change);
}
