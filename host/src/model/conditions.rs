//! What a rule asks of a request besides its method and path.
//!
//! [`Rule`] is public and cannot gain a field. Manifests and lock files write conditions under `when`, and in memory
//! they follow a `?` in the rule's `path`, so that no copy or part of a grant can lose them.

use std::borrow::Cow;
use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{Allowance, Mode, Rule, is_default};

/// Narrows a rule to the requests that meet all of these, however a server reads them.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
pub(crate) struct RuleConditions {
    /// Query parameters that must be there, each with the values that it may have.
    #[serde(skip_serializing_if = "is_default")]
    pub query: BTreeMap<String, AllowedValues>,
    /// The same for headers.
    #[serde(skip_serializing_if = "is_default")]
    pub headers: BTreeMap<String, AllowedValues>,
    /// The same for the fields of a form.
    #[serde(skip_serializing_if = "is_default")]
    pub form: BTreeMap<String, AllowedValues>,
    /// The request is GraphQL, and every operation in it is of this kind.
    #[serde(skip_serializing_if = "is_default")]
    pub graphql: Option<GraphqlKind>,
}

/// A value, or a list to choose from. A final `*` stands for any letters, digits, `_` and `-`.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "a condition needs a string, or a list of strings")]
pub(crate) enum AllowedValues {
    One(String),
    Any(Vec<String>),
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub(crate) enum GraphqlKind {
    Query,
    Mutation,
    Subscription,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum RequestPart {
    Query,
    Header,
    Form,
}

impl AllowedValues {
    pub fn patterns(&self) -> &[String] {
        match self {
            Self::One(pattern) => std::slice::from_ref(pattern),
            Self::Any(patterns) => patterns,
        }
    }

    /// A `*` takes no separator, behind which a server might find a second value.
    pub fn allows(&self, value: &str) -> bool {
        let is_word = |rest: &str| rest.chars().all(|c| c.is_ascii_alphanumeric() || matches!(c, '_' | '-'));
        self.patterns().iter().any(|pattern| match pattern.strip_suffix('*') {
            Some(start) => value.strip_prefix(start).is_some_and(is_word),
            None => pattern == value,
        })
    }

    fn covers(&self, other: &Self) -> bool {
        let open = Self::Any(self.patterns().iter().filter(|pattern| pattern.ends_with('*')).cloned().collect());
        other.patterns().iter().all(|it| it.strip_suffix('*').map_or(self.allows(it), |start| open.allows(start)))
    }
}

impl RuleConditions {
    pub fn named(&self) -> impl Iterator<Item = (RequestPart, &String, &AllowedValues)> {
        [(RequestPart::Query, &self.query), (RequestPart::Header, &self.headers), (RequestPart::Form, &self.form)]
            .into_iter()
            .flat_map(|(part, names)| names.iter().map(move |(name, values)| (part, name, values)))
    }

    /// Whether every request that meets `other` also meets these.
    pub fn covers(&self, other: &Self) -> bool {
        let is_kept = |(part, name, values): (_, _, &AllowedValues)| {
            other.named().any(|theirs| (theirs.0, theirs.1) == (part, name) && values.covers(theirs.2))
        };
        self.named().all(is_kept) && self.graphql.is_none_or(|kind| other.graphql == Some(kind))
    }

    /// Such as ` only with the query parameter dryRun=All`. Empty if there are none.
    pub fn phrase(&self) -> String {
        let named = self.named().map(|(part, name, values)| {
            let noun = match part {
                RequestPart::Query => "query parameter",
                RequestPart::Header => "header",
                RequestPart::Form => "form field",
            };
            format!("the {noun} {name}={}", values.patterns().join("|"))
        });
        let graphql = self.graphql.map(|kind| match kind {
            GraphqlKind::Query => "GraphQL queries".to_owned(),
            GraphqlKind::Mutation => "GraphQL mutations".to_owned(),
            GraphqlKind::Subscription => "GraphQL subscriptions".to_owned(),
        });
        let all: Vec<_> = named.chain(graphql).collect();
        if all.is_empty() { String::new() } else { format!(" only with {}", all.join(" and ")) }
    }
}

impl Rule {
    /// Its path as written, and its conditions. Any other `?` stays in the path, which makes the rule invalid.
    pub(crate) fn pattern_and_conditions(&self) -> (&str, RuleConditions) {
        let kept = self.path.split_once('?').and_then(|(path, when)| Some((path, serde_json::from_str(when).ok()?)));
        kept.unwrap_or((&self.path, RuleConditions::default()))
    }
}

/// Requests that an endpoint allows.
#[derive(Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
#[schemars(transform = super::checks::add_only_declared)]
pub(super) struct WrittenRule {
    access: Mode,
    methods: Vec<String>,
    /// Below the base URL. `*` is one segment, `*:VERB` one that ends in that verb, and a final `**` any number.
    path: String,
    #[serde(default, skip_serializing_if = "is_default")]
    when: RuleConditions,
    #[serde(default, skip_serializing_if = "is_default")]
    loses_data: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    allowance: Option<Allowance>,
}

impl From<WrittenRule> for Rule {
    fn from(WrittenRule { access, methods, mut path, when, loses_data, allowance }: WrittenRule) -> Self {
        if !is_default(&when) {
            path = format!("{path}?{}", serde_json::json!(when));
        }
        Self { access, methods, path, loses_data, allowance }
    }
}

impl From<Rule> for WrittenRule {
    fn from(rule: Rule) -> Self {
        let (path, when) = rule.pattern_and_conditions();
        let (path, Rule { access, methods, loses_data, allowance, .. }) = (path.to_owned(), rule);
        Self { access, methods, path, when, loses_data, allowance }
    }
}

impl JsonSchema for Rule {
    fn schema_name() -> Cow<'static, str> {
        "Rule".into()
    }

    fn json_schema(generator: &mut schemars::SchemaGenerator) -> schemars::Schema {
        WrittenRule::json_schema(generator)
    }
}
