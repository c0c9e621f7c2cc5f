//! Endpoints and their rules.

use super::{Credential, with, with_item};
use crate::{Json, json};

builder! {
    /// A server, and the requests that the lexicon may send it.
    Endpoint
}

impl Endpoint {
    /// `url` is the default base. An empty one leaves it to the user.
    pub fn new(url: &str) -> Self {
        Self(json!({"url": url, "rules": []}))
    }

    /// A variable that replaces the base URL.
    pub fn url_variable(self, name: &str) -> Self {
        Self(with(self.0, "url_variable", name))
    }

    /// Without one, requests carry none.
    pub fn credential(self, credential: impl Into<Credential>) -> Self {
        Self(with(self.0, "credential", credential.into()))
    }

    pub fn rule(self, rule: Rule) -> Self {
        Self(with_item(self.0, "rules", rule))
    }
}

builder! {
    /// Requests that are allowed. In its path `*` is one segment, `*:VERB` one with that verb, and a final `**` any
    /// number. In the values of a condition, a final `*` stands for any letters, digits, `_` and `-`.
    Rule
}

/// The kind of a GraphQL operation.
#[derive(Clone, Copy, Debug, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Graphql {
    Query,
    Mutation,
    Subscription,
}

impl Rule {
    /// May be sent at any time.
    pub fn read(methods: &[&str], path: &str) -> Self {
        Self(json!({"access": "read", "methods": methods, "path": path}))
    }

    /// May only be an effect.
    pub fn write(methods: &[&str], path: &str) -> Self {
        Self(json!({"access": "write", "methods": methods, "path": path}))
    }

    /// Only with this query parameter, set to one of `values`.
    pub fn when_query(self, name: &str, values: &[&str]) -> Self {
        self.when("query", name, values)
    }

    pub fn when_header(self, name: &str, values: &[&str]) -> Self {
        self.when("headers", name, values)
    }

    pub fn when_form(self, name: &str, values: &[&str]) -> Self {
        self.when("form", name, values)
    }

    /// Only GraphQL whose operations are all of this kind.
    pub fn when_graphql(mut self, kind: Graphql) -> Self {
        self.0["when"]["graphql"] = json!(kind);
        self
    }

    /// Such a write also needs `--allow-data-loss`.
    pub fn loses_data(self) -> Self {
        Self(with(self.0, "loses_data", true))
    }

    /// A quota that rules with the same name share, such as 20 `creates` per `hour`.
    pub fn allowance(self, name: &str, count: u32, per: &str) -> Self {
        Self(with(self.0, "allowance", json!({"name": name, "count": count, "per": per})))
    }

    /// Narrows a read to the object whose `field` holds what a resource of these kinds declares at `equals`.
    pub fn only_declared(self, kinds: &[&str], field: &str, equals: &str) -> Self {
        Self(with(self.0, "only_declared", json!({"kinds": kinds, "field": field, "equals": equals})))
    }

    fn when(mut self, part: &str, name: &str, values: &[&str]) -> Self {
        self.0["when"][part][name] = if let [only] = values { json!(only) } else { Json::from(values) };
        self
    }
}
