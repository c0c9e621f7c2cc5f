//! What a user's command or URL answered, as outputs for other resources.

use std::borrow::Cow;
use std::collections::BTreeMap;

use lectern_sdk::{Input, Json, Problem, Reply, Result, Subject, json, unknown};
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::Deserialize;

use crate::context::hidden_if;
use crate::draft::Draft;
use crate::fields::{Text, invalid};

/// Outputs are kept in state, so they are bounded.
pub const LARGEST_OUTPUT: usize = 4 << 20;

const PLACEHOLDER: &str = "(sensitive)";
const NAMES: [&str; 5] = ["stdout", "lines", "json", "stderr", "status"];

/// The statuses that count as success.
#[derive(Clone, Deserialize)]
#[serde(try_from = "Json")]
pub enum Accept {
    Any,
    Only(Vec<u16>),
}

impl TryFrom<Json> for Accept {
    type Error = &'static str;

    fn try_from(json: Json) -> Result<Self, Self::Error> {
        if json == "any" {
            return Ok(Self::Any);
        }
        let statuses = Vec::deserialize(json).ok().filter(|statuses| !statuses.is_empty());
        statuses.map(Self::Only).ok_or("write a list of statuses, such as [0, 1], or `any`")
    }
}

impl JsonSchema for Accept {
    fn schema_name() -> Cow<'static, str> {
        "Accept".into()
    }

    fn json_schema(_: &mut SchemaGenerator) -> Schema {
        json_schema!({"type": ["array", "string"], "items": {"type": "integer"}})
    }
}

impl Accept {
    pub fn covers(&self, status: u16) -> bool {
        match self {
            Self::Any => true,
            Self::Only(statuses) => statuses.contains(&status),
        }
    }

    /// As a script's argument.
    pub fn words(&self) -> String {
        match self {
            Self::Any => "any".into(),
            Self::Only(statuses) => statuses.iter().map(u16::to_string).collect::<Vec<_>>().join(" "),
        }
    }
}

pub type Variables = Option<Input<BTreeMap<String, Input<Text>>>>;

pub fn check_variables(env: &Variables) -> Result<()> {
    let mut names = env.iter().filter_map(Input::known).flat_map(BTreeMap::keys);
    match names.find(|name| name.is_empty() || name.contains(['=', '\0'])) {
        Some(name) => Err(invalid("env", format!("{name:?} is not the name of a variable"))),
        None => Ok(()),
    }
}

pub struct Output {
    pub status: u16,
    pub stdout: String,
    pub stderr: String,
    /// The declaration holds a secret, which the host hides wherever it is printed.
    may_be_scrubbed: bool,
    /// Otherwise `stdout` is only good for matching.
    is_text: bool,
}

impl Output {
    /// Their entry in a kind's manifest.
    pub fn described() -> Json {
        json!({
            "stdout": "What it printed, or a URL's body, without the final line breaks.",
            "lines": "`stdout` as a list of lines.",
            "json": "`stdout` read as JSON, or null if it is none.",
            "stderr": "What it printed to standard error.",
            "status": "Its exit code, or a URL's HTTP status.",
        })
    }

    /// A script prints the status on a last line of its own, so that a failure of sudo is not taken for one.
    pub fn of(subject: &Subject, reply: &Reply) -> Result<Self> {
        if reply.body.len().max(reply.stderr.len()) > LARGEST_OUTPUT {
            return Err(Problem::failed("its output is over 4 MiB").hint("have it print only what is needed"));
        }
        let (text, stderr) = (reply.text(), trimmed(&String::from_utf8_lossy(&reply.stderr)).to_owned());
        let ending = text.rsplit_once('\n').filter(|_| reply.status == 0);
        let may_be_scrubbed = subject.desired().has_sensitive("");
        match ending.and_then(|(stdout, status)| Some((stdout, status.parse().ok()?))) {
            Some((stdout, status)) => {
                let is_text = std::str::from_utf8(&reply.body).is_ok();
                Ok(Self { status, stdout: trimmed(stdout).into(), stderr, may_be_scrubbed, is_text })
            }
            None => Err(Problem::failed(format!("it could not be run: {stderr}"))),
        }
    }

    pub fn publish(&self, subject: &Subject, draft: &mut Draft, secret: bool) {
        publish_text(draft, "stdout", &self.stdout, secret);
        draft.output("stderr", hidden_unless_empty(secret, json!(self.stderr)));
        draft.output("status", self.status);
        if !self.is_text {
            subject.warn("`stdout` is not UTF-8 text, so it cannot be read; pipe it through iconv or base64");
            NAMES[..3].iter().for_each(|name| draft.output(name, unknown()));
        }
        for (text, names) in [(&self.stdout, &NAMES[..3]), (&self.stderr, &NAMES[3..4])] {
            if self.may_be_scrubbed && text.contains(PLACEHOLDER) {
                subject.warn(&format!("`{}` repeats one of its own secrets, so it cannot be read", names[0]));
                names.iter().for_each(|name| draft.output(name, unknown()));
            }
        }
    }

    /// Gives each output this value.
    pub fn publish_all_as(draft: &mut Draft, value: &Json) {
        NAMES.iter().for_each(|name| draft.output(name, value.clone()));
    }

    pub fn hide(draft: &mut Draft) {
        let texts = draft.outputs.iter_mut().filter(|(name, _)| *name != "status");
        texts.for_each(|(_, value)| *value = hidden_unless_empty(true, value.take()));
    }

    pub fn publish_unknown(draft: &mut Draft, secret: bool) {
        Self::publish_all_as(draft, &hidden_if(secret, unknown()));
        draft.output("status", unknown());
    }
}

fn trimmed(text: &str) -> &str {
    text.trim_end_matches(['\r', '\n'])
}

/// Gives a text as the output `name`, and as `lines` and `json`.
pub fn publish_text(draft: &mut Draft, name: &str, text: &str, secret: bool) {
    let unmarked = text.strip_prefix('\u{feff}').unwrap_or(text);
    let document = serde_json::from_str(unmarked).ok().filter(|document| !has_marker(document));
    draft.output(name, hidden_unless_empty(secret, json!(text)));
    draft.output("lines", hidden_unless_empty(secret, unmarked.lines().collect()));
    draft.output("json", hidden_unless_empty(secret, document.unwrap_or_default()));
}

/// A key that starts with a NUL could pass for the SDK's mark of an unknown or sensitive part.
fn has_marker(json: &Json) -> bool {
    match json {
        Json::Object(map) => map.iter().any(|(key, part)| key.starts_with('\0') || has_marker(part)),
        Json::Array(items) => items.iter().any(has_marker),
        _ => false,
    }
}

fn hidden_unless_empty(secret: bool, value: Json) -> Json {
    hidden_if(secret && !(value.is_null() || value == "" || value == json!([])), value)
}
