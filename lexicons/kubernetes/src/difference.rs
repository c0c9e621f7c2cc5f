//! Words the server's dry run in the declaration's terms.
//!
//! An entry's `after` is always the declaration, so that it is the same before and after its inputs are known.
//! Its `before` is the declaration too, except where the dry run differs from the live object.

use lectern_sdk::Json;
use serde_json::Map;

use crate::declared::{child, dotted};

/// The managed part of an object: as it is, as the dry run leaves it, and as it is declared.
#[derive(Clone, Copy)]
pub struct Sides<'a> {
    pub live: Option<&'a Json>,
    pub result: Option<&'a Json>,
    pub declared: Option<&'a Json>,
}

impl<'a> Sides<'a> {
    fn field(self, key: &str) -> Self {
        let get = |side: Option<&'a Json>| side?.get(key);
        Self { live: get(self.live), result: get(self.result), declared: get(self.declared) }
    }

    /// The counterparts of one item of the live list, found by its value, its name or its position.
    fn item(self, index: usize, live: &'a Json) -> Self {
        let list = |side: Option<&'a Json>| side.and_then(Json::as_array).map_or(&[][..], Vec::as_slice);
        let (results, declared) = (list(self.result), list(self.declared));
        let by_name = || results.iter().position(|it| live.get("name").is_some() && it.get("name") == live.get("name"));
        let in_place = || (results.len() == list(self.live).len()).then_some(index);
        let position = results.iter().position(|it| it == live).or_else(by_name).or_else(in_place);
        match position.filter(|_| results.len() == declared.len()) {
            Some(at) => Self { live: Some(live), result: results.get(at), declared: declared.get(at) },
            None => Self { live: Some(live), result: None, declared: None },
        }
    }

    pub fn before(self) -> Option<Json> {
        match (self.live, self.declared) {
            _ if self.live == self.result => self.declared.cloned(),
            (Some(Json::Object(live)), Some(Json::Object(declared))) => {
                let keys = live.keys().chain(declared.keys().filter(|key| !live.contains_key(*key)));
                Some(
                    keys.filter_map(|key| Some((key.clone(), self.field(key).before()?))).collect::<Map<_, _>>().into(),
                )
            }
            (Some(Json::Array(live)), Some(Json::Array(_))) => {
                Some(live.iter().enumerate().filter_map(|(index, item)| self.item(index, item).before()).collect())
            }
            _ => self.live.cloned(),
        }
    }

    /// Where the server's result is not what the declaration would lead one to expect.
    pub fn surprises(self, at: &str, shows_values: bool, found: &mut Vec<String>) {
        match (self.result, self.declared) {
            (None, _) => {}
            // The server counts a map that is declared empty as managed, with all that others have put in it.
            (_, Some(Json::Object(declared))) if declared.is_empty() => {}
            (_, Some(Json::Null)) => {}
            (Some(Json::Object(result)), _) => {
                result.keys().for_each(|key| self.field(key).surprises(&child(at, key), shows_values, found));
            }
            (Some(Json::Array(results)), Some(Json::Array(declared))) if results.len() == declared.len() => {
                for (index, (result, declared)) in results.iter().zip(declared).enumerate() {
                    let live = self.live.and_then(|live| live.get(index));
                    let item = Self { live, result: Some(result), declared: Some(declared) };
                    item.surprises(&format!("{at}/{index}"), shows_values, found);
                }
            }
            (Some(result), declared) if self.result != declared && self.live != self.result => {
                let value =
                    if shows_values && !result.is_array() { result.to_string() } else { "another value".into() };
                found.push(format!("the server sets `{}` to {value}", dotted(at)));
            }
            _ => {}
        }
    }
}

/// The fields that nobody manages, and that go because the map around them is dropped.
pub fn casualties(at: &str, live: &Json, result: &Json, managed: &Json, found: &mut Vec<String>) {
    let fields = live.as_object().into_iter().flatten();
    for (key, value) in fields.filter(|(key, _)| !at.is_empty() || *key != "status") {
        match (result.get(key), managed.get(key)) {
            (None, None) => found.push(format!("this also removes `{}`", dotted(&child(at, key)))),
            (_, Some(managed)) => casualties(&child(at, key), value, &result[key], managed, found),
            (Some(_), None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    #[test]
    fn only_what_the_server_would_change_differs() {
        let live =
            json!({"replicas": 3, "containers": [{"name": "old"}, {"name": "web", "cpu": "500m", "image": "a"}]});
        let result = json!({"replicas": 1, "containers": [{"name": "web", "cpu": "500m", "image": "b"}]});
        let declared = json!({"containers": [{"name": "web", "cpu": 0.5, "image": "b"}]});
        let sides = Sides { live: Some(&live), result: Some(&result), declared: Some(&declared) };
        let before = json!({"replicas": 3, "containers": [{"name": "old"}, {"name": "web", "cpu": 0.5, "image": "a"}]});
        assert_eq!(sides.before(), Some(before));
        let mut found = Vec::new();
        sides.surprises("", true, &mut found);
        assert!(found.contains(&"the server sets `replicas` to 1".to_owned()), "{found:?}");
    }
}
