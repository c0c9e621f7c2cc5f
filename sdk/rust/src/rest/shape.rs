//! What follows from a description and its kind's schema.

use std::collections::{BTreeMap, BTreeSet};

use super::Rest;
use super::documents::{Fields, top};
use crate::{Json, json};

pub struct Shape {
    pub rest: Rest,
    pub properties: Fields,
    /// The item's path holds an id that the server makes.
    pub by_id: bool,
    pub create_method: String,
    pub create_path: String,
    /// Fields that say where an object is, and are no part of it.
    pub scope: BTreeSet<String>,
    pub path_fields: BTreeSet<String>,
}

pub fn placeholders(template: &str) -> impl Iterator<Item = &str> {
    template.split('{').skip(1).filter_map(|rest| Some(rest.split_once('}')?.0))
}

impl Shape {
    pub fn new(mut rest: Rest, schema: &Json) -> Result<Self, String> {
        let by_id = placeholders(&rest.item).any(|name| name == "id") && !rest.keys.iter().any(|key| key == "id");
        if by_id && rest.id.is_empty() {
            rest.id = "id".into();
        }
        rest.whole |= rest.update.as_deref() == Some("PUT");
        let usual = if rest.create == "PUT" { &rest.item } else { &rest.collection };
        let (method, path) = rest.create.split_once(' ').unwrap_or((&rest.create, usual));
        let scope: BTreeSet<String> =
            placeholders(&rest.collection).chain(placeholders(path)).map(Into::into).collect();
        let in_item = placeholders(&rest.item).filter(|name| !(by_id && *name == "id")).map(Into::into);
        let shape = Self {
            properties: schema["properties"].as_object().cloned().unwrap_or_default(),
            path_fields: scope.iter().cloned().chain(in_item).collect(),
            create_method: method.into(),
            create_path: path.into(),
            by_id,
            scope,
            rest,
        };
        shape.check().map(|()| shape)
    }

    fn check(&self) -> Result<(), String> {
        let rest @ Rest { collection, item, keys, probe, .. } = &self.rest;
        for path in [collection, item, &self.create_path].into_iter().chain((!probe.is_empty()).then_some(probe)) {
            if !path.starts_with('/') || path.len() < 2 || path.contains("//") || path.contains('?') {
                return Err(format!("the path `{path}` must start with `/`, and have no empty segment and no query"));
            }
        }
        if probe.contains('{') {
            return Err(format!("the probe `{probe}` cannot hold a field"));
        }
        let nested = keys.iter().chain(&rest.write_only).map(|place| top(place));
        let listed = self.path_fields.iter().chain(&rest.replace_only).chain(&rest.unordered);
        let named = listed.chain(rest.normalisers.keys()).chain(rest.read_as.keys()).chain(rest.unset.keys());
        if let Some(name) = named.map(String::as_str).chain(nested).find(|name| !self.properties.contains_key(*name)) {
            return Err(format!("the description of `{collection}` names `{name}`, which is no field"));
        }
        if keys.is_empty() || keys.iter().any(|key| rest.write_only.contains(key)) {
            return Err(format!("`{collection}` needs a key that replies show"));
        }
        if !self.by_id && !keys.iter().all(|key| self.path_fields.contains(key)) {
            return Err(format!("the path `{item}` must hold `{{id}}` or the key"));
        }
        Ok(())
    }

    pub fn lists(&self) -> bool {
        self.by_id || !self.rest.get
    }

    pub fn is_in_body(&self, name: &str) -> bool {
        self.properties.contains_key(name) && !self.scope.contains(name)
    }

    pub fn replaces(&self, name: &str) -> bool {
        let Rest { update, replace_only, .. } = &self.rest;
        update.is_none() || replace_only.iter().any(|it| it == name) || self.path_fields.contains(name)
    }

    /// Whether a whole update sends back this field of a reply, which the kind lacks.
    pub fn carries(&self, name: &str) -> bool {
        let Rest { id, polling, read_as, read_only, .. } = &self.rest;
        let mut places = read_as.values().chain(read_only).chain([id]).chain(polling.iter().map(|it| &it.field));
        !self.properties.contains_key(name) && places.all(|place| top(place) != name)
    }

    /// Whether the user chooses the field's keys, so that one too many is a difference.
    pub fn is_map(&self, name: &str) -> bool {
        let is_map = |schema: &Json| {
            schema.get("additionalProperties").is_some_and(|it| *it != false) && schema.get("properties").is_none()
        };
        let schema = &self.properties[name];
        schema["anyOf"].as_array().map_or_else(|| is_map(schema), |options| options.iter().any(is_map))
    }

    pub fn plain_keys(&self) -> impl Iterator<Item = &String> {
        self.rest.keys.iter().filter(|key| !key.contains('.'))
    }

    pub fn outputs(&self) -> BTreeMap<String, String> {
        let id = (!self.rest.id.is_empty()).then(|| ("id".into(), "The id that the server gave it.".into()));
        let keys = self.plain_keys().map(|key| (key.clone(), format!("Its `{key}`.")));
        id.into_iter().chain(keys).chain(self.rest.outputs.clone()).collect()
    }

    /// Adds exactly the requests that the kind makes.
    pub fn add_rules(&self, access: &mut Json) {
        let rule = |access: &str, method: &str, path: &str| {
            let segments = path.split('/').map(|segment| if segment.contains('{') { "*" } else { segment });
            json!({"access": access, "methods": [method], "path": segments.collect::<Vec<_>>().join("/")})
        };
        let Rest { collection, item, endpoint, .. } = &self.rest;
        let mut removal = rule("write", "DELETE", item);
        if self.rest.loses_data {
            removal["loses_data"] = true.into();
        }
        let rules = [
            self.lists().then(|| rule("read", "GET", collection)),
            self.rest.get.then(|| rule("read", "GET", item)),
            (!self.rest.probe.is_empty()).then(|| rule("read", "GET", &self.rest.probe)),
            Some(rule("write", &self.create_method, &self.create_path)),
            self.rest.update.as_ref().map(|method| rule("write", method, item)),
            Some(removal),
        ];
        let granted = &mut access["endpoints"][endpoint];
        assert!(granted.is_object(), "`{collection}` uses the endpoint `{endpoint}`, which `access` lacks");
        let mut known = granted["rules"].as_array().cloned().unwrap_or_default();
        for rule in rules.into_iter().flatten() {
            if !known.contains(&rule) {
                known.push(rule);
            }
        }
        granted["rules"] = known.into();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_description_that_does_not_fit_its_schema_is_refused() {
        let refusal = |rest| Shape::new(rest, &json!({"properties": {"name": {}}})).err().unwrap_or_default();
        let things = || Rest::new("/things", &["name"]);
        assert_eq!(refusal(things()), "");
        assert!(refusal(Rest::new("/things//", &["name"])).contains("no empty segment"));
        assert!(refusal(Rest::new("/{org}/things", &["name"])).contains("`org`, which is no field"));
        assert!(refusal(things().write_only(&["tokn"])).contains("`tokn`, which is no field"));
        assert!(refusal(things().write_only(&["name"])).contains("a key that replies show"));
        assert!(refusal(things().item("/thing")).contains("must hold `{id}` or the key"));
    }
}
