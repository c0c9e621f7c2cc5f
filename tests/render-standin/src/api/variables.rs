//! Environment variables and secret files, of services and of groups.

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use serde_json::{Value as Json, json};

use super::{lists, show};
use crate::Request;
use crate::exchange::{Answer, refusal, reply, require};
use crate::world::{World, items, text};

/// An item's envelope, and the fields that hold its name and its text.
fn shape(part: &str) -> [&'static str; 3] {
    if part == "env-vars" { ["envVar", "key", "value"] } else { ["secretFile", "name", "content"] }
}

fn set(world: &mut World, holder: &str, part: &str, name: &str, sent: &Json) -> Answer<Json> {
    let [_, name_field, text_field] = shape(part);
    let value = match sent[text_field].as_str() {
        Some(value) => value.to_owned(),
        None if sent["generateValue"] == true => STANDARD.encode(format!("{:.<32}", world.new_id("gen"))),
        None => return Err(refusal(400, format!("{text_field} must be a string"))),
    };
    let table = format!("{holder}/{part}");
    world.table(&table).retain(|item| item[name_field] != name);
    Ok(world.insert(&table, json!({name_field: name, text_field: value})))
}

pub fn set_all(world: &mut World, holder: &str, part: &str, sent: &Json) -> Answer<Vec<Json>> {
    let [_, name_field, _] = shape(part);
    world.table(&format!("{holder}/{part}")).clear();
    let set =
        |item| require(item, &[name_field]).and_then(|()| set(world, holder, part, text(&item[name_field]), item));
    items(sent).iter().map(set).collect()
}

pub fn replace(world: &mut World, service: &str, part: &str, body: &Json) -> Answer {
    let stored = set_all(world, &format!("services/{service}"), part, body)?;
    reply(200, stored.into_iter().map(|item| lists::wrap(shape(part)[0], item)).collect())
}

pub fn by_key(world: &mut World, request: &Request, [collection, id, part, name]: [&str; 4]) -> Answer {
    let holder = format!("{collection}/{id}");
    if request.method == "PUT" {
        let item = set(world, &holder, part, name, &request.body)?;
        return match (collection, part) {
            ("env-groups", _) => show(world, 200, collection, id),
            (_, "env-vars") => reply(200, item),
            _ => reply(201, item),
        };
    }
    let table = world.table(&format!("{holder}/{part}"));
    match (request.method.as_str(), table.iter().position(|item| item[shape(part)[1]] == name)) {
        ("GET", Some(position)) => reply(200, table[position].clone()),
        ("DELETE", Some(position)) => {
            table.remove(position);
            reply(204, Json::Null)
        }
        _ => Err(refusal(404, format!("not found: {name}"))),
    }
}
