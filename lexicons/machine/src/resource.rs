//! What all kinds share: `state`, `sudo`, and verifying a change by looking again.

use std::borrow::Cow;

use lectern_sdk::{
    Action, Change, Json, Kind, Outcome, Plan, Problem, ProblemKind, Reply, Result, Subject, Value, json, unknown,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::context::{Context, give_way};
use crate::draft::Draft;
use crate::script::REFUSED;

pub trait Resource: DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;
    /// The fields that may hold secrets. Any other would put them in a process's arguments.
    const SECRET_FIELDS: &'static [&'static str] = &[];

    fn manifest() -> Json;

    /// Checks what the schema cannot, and gives the names that the resource holds on its machine.
    fn claims(&self, cx: &Context) -> Result<Vec<String>>;

    /// Whether what it would observe now may be different by the time that it applies.
    fn is_uncertain(&self, cx: &Context) -> bool {
        cx.uncertain
    }

    /// Observes and compares.
    async fn assess(&self, cx: &Context<'_>) -> Result<Draft>;

    async fn perform(&self, subject: &Subject, change: &Change) -> Result<()> {
        perform(subject, change).await.map(drop)
    }
}

/// Performs a change's effects, and tells a failure that left everything as it was from any other.
pub async fn perform(subject: &Subject, change: &Change) -> Result<Vec<Reply>> {
    give_way(change.memo.as_u64().unwrap_or(0) as usize).await;
    let replies = lectern_sdk::join_all((0..change.effects.len() as u32).map(|effect| subject.perform(effect))).await;
    let mut succeeded = Vec::new();
    for reply in replies {
        let untouched = succeeded.is_empty();
        let reply = reply.map_err(|problem| match problem.kind {
            ProblemKind::NotSent if !untouched => Problem { kind: ProblemKind::Failed, ..problem },
            _ => problem,
        })?;
        let kind = match reply.status {
            0 => {
                succeeded.push(reply);
                continue;
            }
            REFUSED if untouched => ProblemKind::Invalid,
            _ => ProblemKind::Failed,
        };
        let complaint = reply.complaint();
        return Err(match complaint.rsplit_once("\nhint: ").filter(|(_, hint)| !hint.contains('\n')) {
            Some((message, hint)) => Problem::new(kind, message).hint(hint),
            None => Problem::new(kind, complaint),
        });
    }
    Ok(succeeded)
}

/// Records first which parts Lectern is about to make, so that a cut run still knows them from the rest.
pub async fn record_and_perform(subject: &Subject, change: &Change) -> Result<()> {
    if let Some(recorded) = change.expected.recorded.clone().filter(|_| change.action != Action::Delete) {
        subject.checkpoint(recorded)?;
    }
    perform(subject, change).await.map(drop)
}

/// Makes a [`Resource`] a kind of the lexicon.
#[derive(Deserialize)]
#[serde(transparent)]
pub struct Managed<R>(R);

impl<R: Resource> JsonSchema for Managed<R> {
    fn schema_name() -> Cow<'static, str> {
        R::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let mut schema = R::json_schema(generator);
        let fields = schema.ensure_object().entry("properties").or_insert(json!({}));
        fields["state"] = json!({
            "description": "Whether it should exist.",
            "enum": if R::NAME == "package" { json!(["present", "latest", "absent"]) } else { json!(["present", "absent"]) },
            "default": "present",
        });
        fields["sudo"] = json!({
            "description": "Whether to observe and change it through `sudo`. The default is the machine's `sudo`.",
            "type": "boolean",
        });
        schema.insert("additionalProperties".into(), false.into());
        schema
    }
}

impl<R: Resource> Kind for Managed<R> {
    const NAME: &'static str = R::NAME;

    fn manifest() -> Json {
        let mut manifest = R::manifest();
        manifest["on_machine"] = true.into();
        manifest
    }

    fn claims(&self, subject: &Subject) -> Result<Vec<String>> {
        let desired = subject.desired();
        for field in desired.json.as_object().into_iter().flat_map(|fields| fields.keys()) {
            let pointer = format!("/{field}");
            if !R::SECRET_FIELDS.contains(&pointer.as_str()) && desired.has_sensitive(&pointer) {
                let message = format!("`{field}` cannot hold a secret, since other users of the machine could see it");
                return Err(Problem::invalid(message).field(pointer));
            }
        }
        self.0.claims(&Context::planning(subject))
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let desired = subject.desired();
        if let Some(field) = ["state", "sudo"].into_iter().find(|field| desired.has_unknown(&format!("/{field}"))) {
            return Ok(Plan::Hole(format!("not known until an upstream applies: `{field}`")));
        }
        if subject.is_deleting() && desired.json["state"] == "absent" {
            return Ok(Change::keep().into());
        }
        let claims = self.claims(subject)?;
        crate::files::hold(&claims);
        let mut cx = Context::planning(subject);
        cx.uncertain = self.0.is_uncertain(&cx);
        Ok(Change { claims, ..self.0.assess(&cx).await?.into_change(&cx) }.into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        if change.effects.is_empty() {
            return Ok(change.expected);
        }
        self.0.perform(subject, &change).await?;
        let cx = Context::verifying(subject, change.expected.recorded.as_ref());
        let left = self.0.assess(&cx).await.map_err(|problem| Problem {
            kind: if problem.kind == ProblemKind::Cancelled { problem.kind } else { ProblemKind::Failed },
            message: format!("changed, but not verified: {}", problem.message),
            ..problem
        })?;
        match left.entries.first() {
            None => Ok(left.into_change(&cx).expected),
            Some(entry) => Err(Problem::failed(format!("{} is still not as declared after the change", entry.name))
                .hint("`lectern plan` shows what differs")),
        }
    }

    /// From the record where it can be, so that a machine outside the selection is left alone.
    async fn outputs(&self, subject: &Subject) -> Result<Value> {
        if let Some(recorded) = subject.recorded().filter(|recorded| !recorded.has_sensitive("/outputs")) {
            return Ok(recorded.json["outputs"].clone().into());
        }
        Ok(match self.plan(subject).await? {
            Plan::Change(change) if change.is_keep() => change.expected.outputs,
            _ => unknown().into(),
        })
    }
}
