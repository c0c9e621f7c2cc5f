//! A grant, bound to the project's settings and the environment.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use crate::broker::command::CommandAccess;
use crate::broker::confine::describe_confinement;
use crate::broker::environment::variable;
use crate::broker::files::{FileAccess, NamedFiles};
use crate::broker::http::HttpAccess;
use crate::broker::scrub::KnownCredentials;
use crate::broker::{Broker, ConfinementSetup, ResourceSession, SessionSetup};
use crate::model::{
    Access, AccessLine, EndpointSetup, HostChecks, LexiconSetting, Machine, Problem, Redactor, Result, Transport, Value,
};

/// What narrows or sets up a grant, beyond what the public types can say.
#[derive(Default)]
pub(crate) struct Safeguards {
    pub checks: Arc<HostChecks>,
    /// None if its commands run unconfined.
    pub confinement: Option<ConfinementSetup>,
    /// These replace the endpoints of the same names in the lexicon's setting.
    pub endpoints: BTreeMap<String, EndpointSetup>,
}

/// What one lexicon may do in this run.
pub struct BoundGrant {
    pub(in crate::broker) broker: Arc<Broker>,
    pub(in crate::broker) lexicon: String,
    pub(in crate::broker) asked: Arc<Access>,
    pub(in crate::broker) granted: Arc<Access>,
    pub(in crate::broker) http: HttpAccess,
    pub(in crate::broker) commands: CommandAccess,
    pub(in crate::broker) files: FileAccess,
    pub(in crate::broker) checks: Arc<HostChecks>,
    pub(in crate::broker) named_files: NamedFiles,
    /// None if its commands run unconfined.
    pub(in crate::broker) confinement: Option<ConfinementSetup>,
    pub(in crate::broker) credentials: KnownCredentials,
    /// Finds its credentials only. The run's redactor also knows secrets that it may see.
    pub(in crate::broker) redactor: Redactor,
    config: Value,
    bindings: Value,
}

impl BoundGrant {
    /// See [`Broker::authorize`].
    pub(in crate::broker) fn new(
        broker: &Arc<Broker>,
        lexicon: &str,
        sha256: &str,
        asked: &Arc<Access>,
        granted: &Arc<Access>,
        setting: LexiconSetting,
        Safeguards { checks, confinement, endpoints }: Safeguards,
    ) -> Result<Self> {
        let credentials = KnownCredentials::new(broker.setup.events.redactor());
        let http = HttpAccess::bind(broker, &credentials, lexicon, asked, granted, &setting, endpoints)?;
        // By content, so that taking another lexicon's name does not open its cache.
        let cache_dir = broker.data_dir().join(sha256);
        let commands = CommandAccess::bind(lexicon, granted, &setting, cache_dir)?;

        credentials.learn(commands.credentials());
        let redactor = credentials.redactor.clone();
        Ok(Self {
            broker: broker.clone(),
            lexicon: lexicon.into(),
            asked: asked.clone(),
            granted: granted.clone(),
            files: FileAccess::bind(&broker.setup.root, granted, &setting)?,
            named_files: NamedFiles::new(&checks),
            checks,
            bindings: bindings(&http, &setting, confinement.as_ref().filter(|it| it.is_chosen())),
            config: fill_config(setting.config, granted, &redactor)?,
            http,
            commands,
            confinement,
            redactor,
            credentials,
        })
    }

    pub fn open_session(self: &Arc<Self>, setup: SessionSetup) -> Arc<ResourceSession> {
        ResourceSession::new(self.clone(), setup)
    }

    /// The former name of [`BoundGrant::open_session`].
    pub fn seat(self: &Arc<Self>, setup: SessionSetup) -> Arc<ResourceSession> {
        self.open_session(setup)
    }

    /// Starts an SSH login that this lexicon's commands are about to need. The first of them reports any failure.
    pub fn log_in(&self, machine: Arc<Machine>) {
        let runs_commands = self.granted.commands.values().any(|template| template.on_machine);
        if runs_commands && matches!(machine.transport, Transport::Ssh(_)) {
            let broker = self.broker.clone();
            tokio::spawn(async move { broker.processes.log_in(&machine, &broker).await });
        }
    }

    /// The lexicon's config, with `config_variables` filled in.
    pub fn config(&self) -> &Value {
        &self.config
    }

    /// For the plan digest: resolved endpoints, the variables and files that the project adds, and confinement.
    /// Credentials are left out, so that a plan and its apply can use different ones.
    pub fn bindings(&self) -> Value {
        self.bindings.clone()
    }

    /// The grant and its confinement in plain words.
    pub(crate) fn describe(&self) -> Vec<AccessLine> {
        let confinement = self
            .confinement
            .iter()
            .filter(|it| it.is_chosen())
            .flat_map(|it| describe_confinement(&it.allowed, &it.needs));
        confinement.chain(super::describe_access(&self.granted)).collect()
    }

    /// A refusal for want of a grant. `line` is what the manifest would have to say.
    pub(in crate::broker) fn lacks(&self, what: &str, was_asked: bool, line: &str) -> Problem {
        let lexicon = &self.lexicon;
        Problem::denied(format!("lexicon `{lexicon}` has no grant to {what}")).hint(if was_asked {
            format!("its manifest asks for {line}, but lectern.lock does not grant it; install it again to grant it")
        } else {
            format!("its manifest would have to ask for {line}")
        })
    }
}

fn bindings(http: &HttpAccess, setting: &LexiconSetting, confinement: Option<&ConfinementSetup>) -> Value {
    let plain =
        |value: &Value| if value.sensitive.is_empty() { value.json.clone() } else { json!({"credential": true}) };
    let env: BTreeMap<_, _> = setting.env.iter().map(|(name, value)| (name, plain(value))).collect();
    let mut bindings = json!({"endpoints": http.base_urls(), "env": env, "files": setting.files});
    let connections = http.connections();
    if !connections.is_empty() {
        bindings["connections"] = json!(connections);
    }
    if let Some(confinement) = confinement {
        bindings["confine"] = json!({"allowed": confinement.allowed, "needs": &*confinement.needs});
    }
    bindings.into()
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
