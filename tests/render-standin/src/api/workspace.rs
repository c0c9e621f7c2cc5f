//! Registry credentials and webhooks.

use serde_json::{Value as Json, json};

use super::show;
use crate::exchange::{Answer, require};
use crate::world::{World, copy, items, now, null_if_empty, unset};

const CREDENTIAL: [&str; 4] = ["name", "registry", "username", "authToken"];

pub fn rename(world: &mut World, collection: &str, id: &str, body: &Json) -> Answer {
    if collection == "env-groups" {
        require(body, &["name"])?;
    }
    copy(world.object(collection, id)?, body, &["name"]);
    show(world, 200, collection, id)
}

pub fn create_credential(world: &mut World, body: &Json) -> Answer {
    require(body, &CREDENTIAL)?;
    world.owner(&body["ownerId"])?;
    let id = world.new_id("rgc");
    world.insert("registrycredentials", json!({"id": id, "ownerId": body["ownerId"]}));
    patch_credential(world, &id, body)
}

pub fn patch_credential(world: &mut World, id: &str, body: &Json) -> Answer {
    require(body, &CREDENTIAL)?;
    let credential = world.object("registrycredentials", id)?;
    copy(credential, body, &CREDENTIAL);
    credential["updatedAt"] = now();
    show(world, 200, "registrycredentials", id)
}

pub fn create_webhook(world: &mut World, body: &Json) -> Answer {
    require(body, &["name", "url", "enabled"])?;
    world.owner(&body["ownerId"])?;
    let (id, secret) = (world.new_id("whk"), world.new_id("whsec"));
    world.insert("webhooks", json!({"id": id, "ownerId": body["ownerId"], "secret": secret}));
    patch_webhook(world, &id, body)?;
    show(world, 201, "webhooks", &id)
}

pub fn patch_webhook(world: &mut World, id: &str, body: &Json) -> Answer {
    let webhook = world.object("webhooks", id)?;
    copy(webhook, body, &["name", "url", "enabled", "eventFilter"]);
    webhook["eventFilter"] = null_if_empty(items(&webhook["eventFilter"]).to_vec());
    show(world, 200, "webhooks", id)
}

pub fn view(mut object: Json) -> Json {
    ["ownerId", "authToken"].iter().for_each(|field| unset(&mut object, field));
    object
}
