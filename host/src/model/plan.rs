//! The plan as it is shown, saved and approved. Sensitive parts are keyed digests throughout.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde::{Deserialize, Serialize};
use serde_json::json;

use super::{Action, Entry, Json, OperationCall, Problem, Rollout, Value, digest_json, is_default};

pub const PLAN_FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Plan {
    pub format: u32,
    pub digest: String,
    pub summary: PlanSummary,
    pub stack: String,
    pub environment: String,
    pub request: PlanRequest,
    /// Names the key behind the keyed digests. Not digested itself.
    pub key_id: String,
    pub lexicons: BTreeMap<String, PlanLexicon>,
    /// The machines that changes happen on, resolved.
    pub machines: BTreeMap<String, Value>,
    /// Sorted so that a change follows those that it waits for. Unchanged resources are left out.
    pub changes: Vec<PlanChange>,
    /// The project's outputs as they will be.
    pub outputs: BTreeMap<String, Value>,
    #[serde(default)]
    pub policy: Vec<Verdict>,
    /// Resources that could not be planned, and why. Not digested.
    #[serde(default, skip_serializing_if = "is_default")]
    pub unplanned: BTreeMap<String, String>,
    /// The `--var` values, which applying a saved plan uses again. Not digested; what they decide is.
    #[serde(default, skip_serializing_if = "is_default")]
    pub vars: BTreeMap<String, String>,
    /// Not digested.
    #[serde(default)]
    pub warnings: Vec<String>,
}

/// What was asked for. Applying a saved plan asks for the same again.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanRequest {
    #[serde(skip_serializing_if = "is_default")]
    pub destroy: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub prune: bool,
    #[serde(skip_serializing_if = "is_default")]
    pub selection: Selection,
    #[serde(skip_serializing_if = "is_default")]
    pub operation: Option<OperationCall>,
}

/// A resource is selected when it matches each filter that is given, and no exclusion.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Selection {
    /// Ids, addresses, modules or globs.
    pub resources: Vec<String>,
    pub tags: Vec<String>,
    /// Machine names or machine tags.
    pub machines: Vec<String>,
    pub exclude: Vec<String>,
    /// What `--since` selects, under the field's released name.
    pub cone: Option<ChangedSince>,
}

/// What changed since a git commit, with its dependents.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct ChangedSince {
    pub commit: String,
    pub ids: std::collections::BTreeSet<String>,
}

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct PlanSummary {
    pub create: usize,
    pub update: usize,
    pub replace: usize,
    pub delete: usize,
    pub forget: usize,
    pub adopt: usize,
    pub r#move: usize,
    pub read: usize,
    pub run: usize,
    pub deferred: usize,
    /// How many of the changes repair drift.
    pub drift: usize,
    pub unchanged: usize,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanLexicon {
    pub version: String,
    pub sha256: String,
    pub config: Value,
    /// The digest of the whole grant.
    pub grant: String,
    /// The grant in plain words, for reviewers.
    pub access: Vec<AccessLine>,
    /// Resolved endpoints, and what the project adds to the grant.
    pub bindings: Value,
}

/// One granted item in plain words.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct AccessLine {
    pub access: super::Mode,
    pub text: String,
    /// It can run arbitrary code or lose data.
    pub dangerous: bool,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanChange {
    pub address: String,
    pub kind: String,
    pub machine: String,
    pub action: Action,
    /// The declaration is as last applied; the world changed.
    pub drift: bool,
    pub entries: Vec<Entry>,
    pub effects: Vec<PlanEffect>,
    /// Why it is deferred, or why it changes when the entries do not say.
    #[serde(default, skip_serializing_if = "is_default")]
    pub reason: Option<String>,
    /// It is planned again once its upstreams have applied, and may then shrink or vanish.
    #[serde(default, skip_serializing_if = "is_default")]
    pub conditional: bool,
    /// It was planned with inputs that are not known yet.
    #[serde(default, skip_serializing_if = "is_default")]
    pub preview: bool,
    /// It needs `--allow-data-loss`.
    #[serde(default, skip_serializing_if = "is_default")]
    pub loses_data: bool,
    #[serde(default, skip_serializing_if = "is_default")]
    pub moved_from: Option<String>,
    /// The changes in this plan that it waits for. In format 2, `all of ID` and `all of ID@MACHINE` stand for the
    /// earlier changes of that id.
    #[serde(default, skip_serializing_if = "is_default")]
    pub after: Vec<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub rollout: Option<Rollout>,
    /// The declared fields.
    pub desired: Arc<Value>,
    /// The digest of each project path that it names.
    #[serde(default, skip_serializing_if = "is_default")]
    pub files: BTreeMap<String, String>,
    pub outputs: Arc<Value>,
    pub fingerprint: String,
    /// How often its record has been written.
    pub serial: u64,
}

/// A write as the host will carry it out.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct PlanEffect {
    /// One line, such as `POST api /services`.
    pub summary: String,
    /// All that decides the call, with nothing of the checkout's location.
    pub call: Arc<Value>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub loses_data: bool,
}

/// What one policy said about a plan.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Verdict {
    pub policy: String,
    pub decision: Decision,
    /// Not digested.
    pub message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Decision {
    Allow,
    Hold,
    Deny,
}

impl Plan {
    /// What an approval binds besides the changes.
    pub fn setting(&self) -> Json {
        let policy: BTreeMap<_, _> = self.policy.iter().map(|verdict| (&verdict.policy, verdict.decision)).collect();
        json!({
            "stack": self.stack,
            "environment": self.environment,
            "request": self.request,
            "lexicons": self.lexicons,
            "machines": self.machines,

            "policy": policy,
        })
    }

    /// All that an approval binds, for finding where two plans differ.
    pub fn binding(&self) -> Json {
        let mut binding = self.setting();
        binding["changes"] = self.changes.iter().map(|change| (change.address.clone(), json!(change))).collect();
        binding
    }

    pub fn compute_digest(&self) -> String {
        self.digest_with(|_| None)
    }

    /// The digest that it would have with other `after` lists.
    pub(crate) fn digest_with(&self, after: impl Fn(&PlanChange) -> Option<Vec<String>>) -> String {
        // One at a time, since all the changes of a large plan would take much memory as JSON.
        let digest = |change: &PlanChange| {
            let other = after(change).map(|after| PlanChange { after, ..change.clone() });
            (change.address.clone(), digest_json("lectern change 1", &json!(other.as_ref().unwrap_or(change))))
        };
        let mut changes: Vec<_> = self.changes.iter().map(digest).collect();
        changes.sort();
        digest_json("lectern plan 1", &json!({"setting": self.setting(), "changes": changes}))
    }
}

impl PlanSummary {
    pub fn of(changes: &[PlanChange], unchanged: usize) -> Self {
        let mut summary = Self { unchanged, ..Self::default() };
        for change in changes {
            summary.drift += usize::from(change.drift);
            *match change.action {
                Action::Keep => &mut summary.unchanged,
                Action::Create => &mut summary.create,
                Action::Update => &mut summary.update,
                Action::Replace => &mut summary.replace,
                Action::Delete => &mut summary.delete,
                Action::Forget => &mut summary.forget,
                Action::Adopt => &mut summary.adopt,
                Action::Move => &mut summary.r#move,
                Action::Read => &mut summary.read,
                Action::Run => &mut summary.run,
                Action::Deferred => &mut summary.deferred,
            } += 1;
        }
        summary
    }
}

impl Verdict {
    pub(crate) fn says(&self, verb: &str) -> String {
        let reason = if self.message.is_empty() { String::new() } else { format!(": {}", self.message) };
        format!("policy `{}` {verb} this plan{reason}", self.policy)
    }

    pub fn denial(&self) -> Option<Problem> {
        (self.decision == Decision::Deny).then(|| Problem::denied(self.says("denies")))
    }
}
