//! A grant, bound to the project's settings and the environment.

use std::collections::{BTreeMap, HashMap};
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use regex::Regex;
use serde_json::json;
use tokio::sync::Semaphore;

use super::grant::{OWN_VARIABLES, whole_match};
use super::http::Target;
use super::reach::Glob;
use super::scrub::BoundCredential;
use super::{Broker, lock};
use crate::model::{Access, Json, LexiconSetting, Problem, Redactor, Result, Value, did_you_mean};

/// What every local command inherits.
pub(super) const BASIC_VARIABLES: [&str; 4] = ["PATH", "HOME", "LANG", "TMPDIR"];
/// Each streamed command holds a file open for as long as the lexicon keeps its handle.
pub(super) const MOST_CHILDREN: usize = 256;

/// What one lexicon may do in this run.
pub struct Authority {
    pub(super) broker: Arc<Broker>,
    pub(super) lexicon: String,
    pub(super) asked: Arc<Access>,
    pub(super) grant: Arc<Access>,
    pub(super) targets: BTreeMap<String, Target>,
    pub(super) globs: Vec<Glob>,
    /// The environment of its local commands.
    pub(super) variables: BTreeMap<String, String>,
    /// Finds its credentials only. The run's redactor also knows secrets that it may see.
    pub(super) redactor: Redactor,
    pub(super) cache_dir: PathBuf,
    pub(super) cache_turn: Arc<tokio::sync::Mutex<()>>,
    pub(super) children: Arc<Semaphore>,
    pub(super) credentials: Vec<BoundCredential>,
    config: Value,
    bindings: Value,
    patterns: Mutex<HashMap<String, Arc<Regex>>>,
}

impl Broker {
    /// Binds a grant to the project's settings and the environment. `sha256` is the component's;
    /// `asked` is the manifest's request, so that a refusal can say what was not granted. A missing
    /// credential is an error only when a call needs it.
    pub fn authorize(
        self: &Arc<Self>,
        lexicon: &str,
        sha256: &str,
        asked: &Arc<Access>,
        grant: &Arc<Access>,
        setting: LexiconSetting,
    ) -> Result<Arc<Authority>> {
        let targets = bind_endpoints(lexicon, asked, grant, &setting)?;
        let mut credentials: Vec<_> = targets.values().flat_map(Target::credentials).collect();
        credentials.extend(inherited(&grant.credentials).iter().map(|(name, text)| BoundCredential::new(name, text)));

        let mut variables = inherited(&BASIC_VARIABLES);
        variables.extend(inherited(&grant.variables));
        variables.extend(inherited(&grant.credentials));
        for (name, value) in &setting.env {
            let text = scalar_text(&value.json).filter(|_| value.is_known() && is_variable_name(name));
            let text = text.ok_or_else(|| {
                Problem::invalid(format!("`lexicons.{lexicon}.env.{name}` is not a variable with a known, plain value"))
            })?;
            variables.insert(name.clone(), text);
            credentials.extend(BoundCredential::all_in(value, &format!("lexicons.{lexicon}.env.{name}")));
        }

        let redactor = Redactor::default();
        for credential in &credentials {
            redactor.add(credential.text());
            self.setup.events.redactor().add_credential(credential.text());
        }
        let granted = grant.files.iter().map(|glob| Glob::granted(&self.setup.root, glob));
        let added = setting.files.iter().map(|glob| Glob::added(&self.setup.root, glob));
        Ok(Arc::new(Authority {
            broker: self.clone(),
            lexicon: lexicon.into(),
            asked: asked.clone(),
            grant: grant.clone(),
            globs: granted.chain(added).collect::<Result<_>>()?,
            bindings: bindings(&targets, &setting),
            config: fill_config(setting.config, grant, &redactor)?,
            // By content, so that taking another lexicon's name does not open its cache.
            cache_dir: self.setup.cache_dir.join("data").join(sha256),
            cache_turn: Arc::default(),
            children: Arc::new(Semaphore::new(MOST_CHILDREN)),
            patterns: Mutex::default(),
            targets,
            variables,
            redactor,
            credentials,
        }))
    }
}

impl Authority {
    /// The lexicon's config, with `config_variables` filled in.
    pub fn config(&self) -> &Value {
        &self.config
    }

    /// For the plan digest: resolved endpoints, and the variables and files that the project adds.
    /// Credentials are left out, so that a plan and its apply can use different ones.
    pub fn bindings(&self) -> Value {
        self.bindings.clone()
    }

    pub(super) fn fits(&self, pattern: &str, text: &str) -> Result<bool> {
        let known = lock(&self.patterns).get(pattern).cloned();
        let regex = match known {
            Some(regex) => regex,
            None => {
                let regex = Arc::new(whole_match(pattern).map_err(Problem::invalid)?);
                lock(&self.patterns).insert(pattern.into(), regex.clone());
                regex
            }
        };
        Ok(regex.is_match(text))
    }

    /// A refusal for want of a grant. `line` is what the manifest would have to say.
    pub(super) fn lacks(&self, what: &str, was_asked: bool, line: &str) -> Problem {
        let lexicon = &self.lexicon;
        Problem::denied(format!("lexicon `{lexicon}` has no grant to {what}")).hint(if was_asked {
            format!("its manifest asks for {line}, but lectern.lock does not grant it; install it again to grant it")
        } else {
            format!("its manifest would have to ask for {line}")
        })
    }
}

fn bind_endpoints(
    lexicon: &str,
    asked: &Access,
    grant: &Access,
    setting: &LexiconSetting,
) -> Result<BTreeMap<String, Target>> {
    if let Some(name) = setting.endpoints.keys().find(|name| !asked.endpoints.contains_key(*name)) {
        let hint = did_you_mean(name, asked.endpoints.keys().map(String::as_str));
        return Err(Problem::invalid(format!("lexicon `{lexicon}` has no endpoint `{name}`"))
            .hint(hint.unwrap_or_else(|| format!("`lectern lexicon show {lexicon}` lists its endpoints"))));
    }
    let endpoints = grant.endpoints.iter();
    endpoints
        .map(|(name, endpoint)| Ok((name.clone(), Target::bind(lexicon, name, endpoint, setting.endpoints.get(name))?)))
        .collect()
}

fn bindings(targets: &BTreeMap<String, Target>, setting: &LexiconSetting) -> Value {
    let endpoints: BTreeMap<_, _> =
        targets.iter().map(|(name, target)| (name, target.base.as_ref().map(url::Url::as_str))).collect();
    let plain =
        |value: &Value| if value.sensitive.is_empty() { value.json.clone() } else { json!({"credential": true}) };
    let env: BTreeMap<_, _> = setting.env.iter().map(|(name, value)| (name, plain(value))).collect();
    json!({"endpoints": endpoints, "env": env, "files": setting.files}).into()
}

fn fill_config(mut config: Value, grant: &Access, credentials: &Redactor) -> Result<Value> {
    if config.json.is_null() && config.is_known() {
        config.json = json!({});
    }
    let Some(fields) = config.json.as_object_mut() else { return Ok(config) };
    for (field, name) in &grant.config_variables {
        let Some(text) = variable(name).filter(|_| !fields.contains_key(field)) else { continue };
        if credentials.finds(text.as_bytes()) {
            return Err(Problem::denied(format!(
                "{name} holds a credential, so it cannot fill the config field `{field}`"
            ))
            .hint(format!("set `{field}` in the lexicon's config")));
        }
        fields.insert(field.clone(), text.into());
    }
    Ok(config)
}

/// A variable that a manifest names, unless it is empty or one of Lectern's own.
pub(super) fn variable(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|text| !text.is_empty() && !OWN_VARIABLES.contains(&name))
}

/// The host's variables that match these names or `PREFIX*` patterns.
pub(super) fn inherited(patterns: &[impl AsRef<str>]) -> BTreeMap<String, String> {
    let wanted = |name: &str| {
        patterns
            .iter()
            .map(AsRef::as_ref)
            .any(|p| p.strip_suffix('*').map_or(p == name, |start| name.starts_with(start)))
    };
    std::env::vars_os()
        .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
        .filter(|(name, _)| wanted(name) && !OWN_VARIABLES.contains(&name.as_str()))
        .collect()
}

pub(super) fn is_variable_name(name: &str) -> bool {
    !name.is_empty() && !name.contains(['=', '\0'])
}

pub(super) fn scalar_text(json: &Json) -> Option<String> {
    match json {
        Json::String(text) => Some(text.clone()),
        Json::Number(_) | Json::Bool(_) => Some(json.to_string()),
        _ => None,
    }
}
