//! The parts of `show -json` that are needed. The rest streams past.

use std::collections::BTreeMap;
use std::io::BufReader;

use lectern_sdk::{Json, Problem, Result, json};
use serde::Deserialize;
use serde_json::value::RawValue;

use super::unreadable;
use crate::diagnostics::Ending;
use crate::sha256;
use crate::tool::{Output, Tool};

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Document {
    format_version: String,
    terraform_version: String,
    errored: bool,
    pub variables: BTreeMap<String, Variable>,
    pub resource_changes: Vec<Instance>,
    pub resource_drift: Vec<Named>,
    pub output_changes: BTreeMap<String, Difference>,
    /// Terraform's `action` blocks that the apply would invoke.
    pub action_invocations: Vec<Named>,
    pub configuration: Json,
    prior_state: Option<State>,
}

#[derive(Deserialize)]
pub struct Variable {
    #[serde(default)]
    pub value: Json,
}

#[derive(Deserialize)]
pub struct Instance {
    pub address: String,
    pub previous_address: Option<String>,
    pub module_address: Option<String>,
    pub deposed: Option<String>,
    pub action_reason: Option<String>,
    pub mode: String,
    #[serde(rename = "type")]
    pub kind: String,
    pub name: String,
    /// Kept as text, which is several times smaller than its tree.
    change: Box<RawValue>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
pub struct Difference {
    pub actions: Vec<String>,
    pub before: Json,
    pub after: Json,
    pub after_unknown: Json,
    pub before_sensitive: Json,
    pub after_sensitive: Json,
    pub replace_paths: Vec<Vec<Json>>,
    pub importing: Option<Json>,
}

#[derive(Deserialize)]
pub struct Named {
    pub address: String,
    #[serde(default)]
    mode: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct State {
    values: StateValues,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateValues {
    root_module: StateModule,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct StateModule {
    resources: Vec<Named>,
    child_modules: Vec<StateModule>,
}

impl StateModule {
    fn all(&self) -> Vec<&Named> {
        self.resources.iter().chain(self.child_modules.iter().flat_map(Self::all)).collect()
    }
}

impl Instance {
    pub fn difference(&self) -> Result<Difference> {
        serde_json::from_str(self.change.get()).map_err(unreadable)
    }

    /// Its module's address without instance keys.
    pub fn scope(&self) -> String {
        without_keys(self.module_address.as_deref().unwrap_or(""))
    }

    /// Its block's address within the module.
    pub fn block(&self) -> String {
        match self.mode.as_str() {
            "managed" => format!("{}.{}", self.kind, self.name),
            mode => format!("{mode}.{}.{}", self.kind, self.name),
        }
    }
}

fn without_keys(address: &str) -> String {
    let (mut in_key, mut in_string, mut escaped) = (false, false, false);
    let outside_keys = |&character: &char| {
        let was_in_key = in_key;
        match character {
            _ if escaped => escaped = false,
            '\\' => escaped = true,
            '"' => in_string = !in_string,
            '[' | ']' if !in_string => in_key = character == '[',
            _ => {}
        }
        !was_in_key && !in_key
    };
    address.chars().filter(outside_keys).collect()
}

impl Document {
    pub fn read(tool: &Tool) -> Result<Self> {
        let child = tool.subject.spawn(&tool.command("show"))?;
        let mut output = Output::new(&child);
        let parsed = Self::deserialize(&mut serde_json::Deserializer::from_reader(BufReader::new(&mut output)));
        let reply = output.finish()?;
        if reply.status != 0 {
            return Err(tool.problem("show", &Ending::from(&reply)));
        }
        match parsed.map_err(unreadable)? {
            Self { errored: true, .. } => Err(unreadable("it is incomplete")),
            document if document.format_version.starts_with("1.") => Ok(document),
            document => Err(unreadable(format!("its format is `{}`, not 1.x", document.format_version))),
        }
    }

    /// Whether the program that made the plan has at least this version.
    pub fn is_at_least(&self, major: u32, minor: u32) -> bool {
        self.terraform_version.split('.').take(2).map(|part| part.parse().unwrap_or(0)).ge([major, minor])
    }

    fn prior_instances(&self) -> Vec<&Named> {
        self.prior_state.iter().flat_map(|state| state.values.root_module.all()).collect()
    }

    /// Whether the state held nothing, and the plan takes over nothing.
    pub fn started_empty(&self) -> bool {
        let is_new = |instance: &Instance| {
            instance.difference().is_ok_and(|difference| difference.before.is_null() && difference.importing.is_none())
        };
        self.resource_drift.is_empty()
            && self.prior_instances().iter().all(|instance| instance.mode != "managed")
            && self.output_changes.values().all(|output| output.before.is_null())
            && self.resource_changes.iter().all(is_new)
    }

    /// Terraform itself ignores a target that matches nothing.
    pub fn check_targets(&self, targets: &[String]) -> Result<()> {
        let planned = self.resource_changes.iter().flat_map(|item| item.previous_address.iter().chain([&item.address]));
        let data = self.prior_instances().into_iter().filter(|instance| instance.mode == "data");
        let addresses: Vec<_> = planned.chain(data.map(|instance| &instance.address)).collect();
        let covers = |target: &str, address: &str| {
            address.strip_prefix(target.trim()).is_some_and(|rest| rest.is_empty() || rest.starts_with(['.', '[']))
        };
        match targets.iter().position(|target| !addresses.iter().any(|address| covers(target, address))) {
            Some(index) => Err(Problem::invalid(format!("the target `{}` matches nothing", targets[index]))
                .field(format!("/targets/{index}"))
                .hint("name a resource, an instance or a module of this root")),
            None => Ok(()),
        }
    }

    pub fn variable_is(&self, name: &str, flag: &str) -> bool {
        self.configuration["root_module"]["variables"][name][flag] == true
    }

    /// Binds what the root's own files do not show: the provisioners and provider settings of remote
    /// modules, and variables from the environment. Secret ones may be credentials, and are left out.
    pub fn digest(&self, tool: &Tool) -> String {
        let is_bound = |name: &str| {
            let secret = |flag| self.variable_is(name, flag) || tool.config.root().variable_is(name, flag);
            !tool.root.vars.contains_key(name)
                && !tool.root.env.contains_key(&format!("TF_VAR_{name}"))
                && !secret("sensitive")
                && !secret("ephemeral")
        };
        let variables = self.variables.iter().filter(|(name, _)| is_bound(name));
        let variables: Json = variables.map(|(name, variable)| (name, variable.value.clone())).collect();
        let mut bound = json!([self.configuration, variables]);
        sort_references(&mut bound);
        sha256(bound.to_string())
    }
}

/// Terraform lists a block's references in no fixed order.
fn sort_references(json: &mut Json) {
    if let Some(Json::Array(references)) = json.get_mut("references") {
        references.sort_by_cached_key(Json::to_string);
    }
    match json {
        Json::Object(fields) => fields.values_mut().for_each(sort_references),
        Json::Array(items) => items.iter_mut().for_each(sort_references),
        _ => {}
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn keys_are_dropped_whatever_they_hold() {
        assert_eq!(super::without_keys(r#"module.a["x\"].y"].module.b[0]"#), "module.a.module.b");
    }
}
