//! What all kinds share: `state`, `sudo`, and verifying a change by looking again.

use std::borrow::Cow;

use lectern_sdk::{
    Change, Json, Kind, Outcome, Plan, Problem, ProblemKind, Reply, Result, Subject, Value, json, unknown,
};
use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::Deserialize;
use serde::de::DeserializeOwned;

use crate::context::{Context, give_way};
use crate::draft::Draft;
use crate::files::{self, Detail};
use crate::footprint::{Extent, Reach};
use crate::script::REFUSED;

pub trait Resource: DeserializeOwned + JsonSchema + 'static {
    const NAME: &'static str;
    /// The fields that may hold secrets. Any other would put them in a process's arguments.
    const SECRET_FIELDS: &'static [&'static str] = &[];

    /// Whether it has objects whose origin the host is to remember.
    const TRACKS_OBJECTS: bool = true;
    /// Whether an old object has to go before its successor comes, as when both need the same port or number.
    const RELEASES_FIRST: bool = false;
    const REACH: Reach = Reach::Anywhere;
    /// Whether it takes `state: latest`.
    const HAS_LATEST: bool = false;

    fn manifest() -> Json;

    /// What this declaration's footprint can promise.
    fn extent(&self) -> Extent {
        Extent { reach: Self::REACH, ..Extent::default() }
    }

    /// Checks what even a deletion relies on, and gives the names that the resource holds on its machine.
    fn claims(&self, cx: &Context) -> Result<Vec<String>>;

    /// Refuses what the machine would, for a resource that is to be present.
    fn check(&self, _: &Subject) -> Result<()> {
        Ok(())
    }

    /// For `lectern validate`: looks for the project files that a plan would read.
    fn check_sources(&self, _: &Subject) -> Result<()> {
        Ok(())
    }

    /// Whether what it would observe now may be different by the time that it applies.
    fn is_uncertain(&self, cx: &Context) -> bool {
        cx.uncertain
    }

    /// Why it cannot be planned until its upstreams have applied.
    fn deferral(&self, _: &Context) -> Option<&'static str> {
        None
    }

    /// Observes and compares, and says which objects it holds. A deletion only releases.
    async fn assess(&self, cx: &Context<'_>) -> Result<Draft>;

    /// Removes the released objects that are particular to the kind. Files and lines are left to [`files::release`].
    async fn release(&self, _: &Context<'_>) -> Result<Draft> {
        Ok(Draft::default())
    }

    /// Tells the host the objects of a record that was written before they were tracked.
    async fn earlier(&self, _: &Context<'_>) -> Result<()> {
        Ok(())
    }

    async fn perform(&self, subject: &Subject, change: &Change) -> Result<()> {
        perform(subject, change).await.map(drop)
    }

    /// Performs the change, and gives the record to verify it by, if that holds something that the plan did not know.
    async fn perform_and_learn(&self, subject: &Subject, change: &Change) -> Result<Option<Value>> {
        self.perform(subject, change).await.map(|()| None)
    }

    async fn apply_without_effects(&self, _: &Subject, change: Change) -> Result<Outcome> {
        Ok(change.expected)
    }
}

/// Performs a change's effects, and tells a failure that left everything as it was from any other.
pub async fn perform(subject: &Subject, change: &Change) -> Result<Vec<Reply>> {
    give_way(change.memo["turns"].as_u64().unwrap_or(0) as usize).await;
    perform_some(subject, 0..change.effects.len() as u32).await
}

/// Like [`perform`], for the effects at these positions.
pub async fn perform_some(subject: &Subject, effects: impl Iterator<Item = u32>) -> Result<Vec<Reply>> {
    let replies = lectern_sdk::join_all(effects.map(|effect| subject.perform(effect))).await;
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

/// Observes and compares a resource, and removes what the host has released.
async fn examine<R: Resource>(resource: &R, cx: &Context<'_>) -> Result<Draft> {
    if cx.objects.custody.release.keys().any(|name| name.starts_with('.')) {
        // Tells where relative names start.
        files::stat(cx, ".", Detail::default()).await?;
    }
    if cx.objects.custody.untracked && !cx.verifying {
        resource.earlier(cx).await?;
    }
    let mut draft = if cx.subject.is_deleting() { Draft::default() } else { resource.assess(cx).await? };
    if cx.objects.custody.release.is_empty() {
        return Ok(draft);
    }
    match resource.release(cx).await? {
        removal if R::RELEASES_FIRST => draft.prepend(removal),
        removal => draft.absorb(removal),
    }
    let files = files::release(cx).await?;
    draft.prepend(Draft { replaces: files.first.replaces && draft.is_new, ..files.first });
    draft.absorb(files.last);
    Ok(draft)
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
            "enum": if R::HAS_LATEST { json!(["present", "latest", "absent"]) } else { json!(["present", "absent"]) },
            "default": "present",
        });
        fields["sudo"] = json!({
            "description": "Whether to observe and change it through `sudo`. The default is the machine's `sudo`.",
            "type": "boolean",
        });
        schema.insert("additionalProperties".into(), false.into());
        if R::TRACKS_OBJECTS {
            schema.insert("x-tracks-objects".into(), true.into());
        }
        if let Some(keyword) = R::REACH.keyword() {
            schema.insert("x-footprint".into(), keyword.into());
        }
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

    fn check_declaration(&self, subject: &Subject) -> Result<()> {
        if subject.desired().has_unknown("/state") || subject.desired().json["state"] == "absent" {
            return Ok(());
        }
        self.0.check(subject)?;
        if subject.options().validating { self.0.check_sources(subject) } else { Ok(()) }
    }

    fn stand_ins() -> Json {
        json!({"path": "/unknown", "name": "unknown", "user": "unknown", "repo": "unknown"})
    }

    fn claims(&self, subject: &Subject) -> Result<Vec<String>> {
        let desired = subject.desired();
        // It decides which fields are needed.
        if subject.options().validating && desired.has_unknown("/state") {
            return Ok(Vec::new());
        }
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
        let claims = self.claims(subject)?;
        let mut cx = Context::planning(subject);
        (cx.uncertain, cx.extent) = (self.0.is_uncertain(&cx), self.0.extent());
        if let Some(why) = self.0.deferral(&cx) {
            return Ok(Plan::Hole(why.into()));
        }
        Ok(Change { claims, ..examine(&self.0, &cx).await?.into_change(&cx) }.into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        if change.effects.is_empty() {
            return self.0.apply_without_effects(subject, change).await;
        }
        let learned = self.0.perform_and_learn(subject, &change).await?;
        let cx = Context::verifying(subject, learned.as_ref().or(change.expected.recorded.as_ref()));
        let left = examine(&self.0, &cx).await.map_err(|problem| Problem {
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
