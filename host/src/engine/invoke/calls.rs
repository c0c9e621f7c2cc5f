//! Calls into a lexicon that only read: one batch each, under a deadline.

use std::sync::Arc;
use std::time::Duration;

use futures::future::join_all;
use futures::{StreamExt, stream};
use serde_json::json;

use super::deadline::{interrupted, timed_out, within_deadline};
use super::former_secrets::FormerSecrets;
use super::observed::{Observation, Observed};
use super::question::{PreparedQuestion, Question, Turn, batches, machine_options};
use super::real_paths;
use super::sealing;
use crate::broker::{SessionSetup, UpstreamState};
use crate::engine::untrusted;
use crate::engine::workspace::{BoundLexicon, Workspace};
use crate::model::{
    Action, Change, Event, Footprint, Import, ImportRequest, Inspection, Intent, Machine, Owned, Planned, Problem,
    ProblemKind, Problems, Result, SubjectOptions, Value,
};
use crate::sandbox::Subject;

/// For calls that concern no one resource.
const SCOPE_TIMEOUT: Duration = Duration::from_secs(30 * 60);
const PREPARED_AT_ONCE: usize = 8;

/// Plans one batch.
pub(crate) async fn observe(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Observation>> {
    let ask = |questions| observe_admitted(workspace, questions);
    match &workspace.trust {
        Some(trust) => untrusted::observe(trust, &workspace.project, questions, ask).await,
        None => ask(questions).await,
    }
}

async fn observe_admitted(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Observation>> {
    let addresses: Vec<_> = questions.iter().map(|question| question.resource.address.clone()).collect();
    addresses.iter().for_each(|address| workspace.events.emit(Event::Planning { address: address.clone() }));
    let plan = |bound: Arc<BoundLexicon>, subjects: Vec<_>| async move {
        bound.lexicon.guest.plan(&bound.invocation, &subjects).await
    };
    let mut observations = Vec::new();
    for answer in call(workspace, questions, plan).await {
        observations.push(match answer {
            Ok((prepared, Planned::Change(change))) => review(workspace, prepared, *change).await,
            Ok((_, Planned::Hole(reason))) => Ok(Observation::Hole(workspace.events.redactor().scrub(&reason))),
            Err(problem) => Err(problem),
        });
    }
    addresses.into_iter().for_each(|address| workspace.events.emit(Event::Planned { address }));
    observations
}

async fn review(workspace: &Workspace, prepared: PreparedQuestion, mut change: Change) -> Result<Observation> {
    let resource = &prepared.question.resource;
    if change.action == Action::Keep && !change.effects.is_empty() {
        let message = format!("lexicon `{}` planned writes for a resource that it calls unchanged", resource.lexicon);
        return Err(Problem::denied(message));
    }
    let exists = resource.record.as_ref().is_some_and(|record| record.pending.is_none());
    if exists && resource.lifecycle.ignores_everything() && change.action == Action::Update {
        let outputs = resource.record.as_ref().map(|record| &record.outputs).filter(|kept| kept.sensitive.is_empty());
        change.expected.outputs = outputs.cloned().map_or(change.expected.outputs, Arc::new);
        change.expected.recorded = None;
        change =
            Change { action: Action::Keep, conditional: false, entries: Vec::new(), effects: Vec::new(), ..change };
    }
    let (upstream, former) = (upstream(&prepared), FormerSecrets::of(&prepared, workspace));
    former.hide_in_change(&mut change);
    let mut effects = prepared.subject.seat.review_after(upstream, &change.effects).await?;
    former.hide_in_effects(&mut effects);
    let is_open = effects.iter().zip(&change.effects).any(|(reviewed, effect)| !reviewed.is_complete(effect));
    if is_open && !prepared.has_supplier() {
        let lexicon = &resource.lexicon;
        let reason =
            format!("lexicon `{lexicon}` left part of an effect unknown, and no upstream is known to supply it");
        return Ok(Observation::Hole(reason));
    }
    // Whether it is planned again is the host's to say. Its dependents take that for a changing upstream.
    change.conditional =
        upstream == UpstreamState::Changing && (change.conditional || (is_open && !prepared.is_preview()));
    change.expected.outputs = admit_outputs(workspace, change.expected.outputs, &prepared);
    change.claims.iter_mut().for_each(|claim| seal_claim(workspace, claim));
    add_real_claims(workspace, &prepared.question, &mut change.claims).await;
    if !change.fingerprint.is_empty() && !prepared.question.desired.sensitive.is_empty() {
        // It may be a bare hash of a secret.
        change.fingerprint = workspace.key.digest(change.fingerprint.as_bytes());
    }
    let objects = crate::engine::plan::ownership::read_report(&prepared.question, &change)?;
    let former_secrets = former.into_met();
    let kind = prepared.question.kind().filter(|_| !prepared.is_preview());
    let footprint = kind.map(|kind| Footprint::of(kind, &change)).unwrap_or_default();
    let observed = Observed { prepared, change, effects, objects, footprint, former_secrets };
    sealing::check_key(workspace, &observed)?;
    Ok(Observation::Change(observed.into()))
}

/// Puts values back for digests, learns the sensitive outputs, and marks the secrets that were echoed unmarked.
pub(crate) fn admit_outputs(workspace: &Workspace, outputs: Arc<Value>, prepared: &PreparedQuestion) -> Arc<Value> {
    let mut outputs = prepared.originals.restore(Arc::unwrap_or_clone(outputs), prepared, workspace);
    workspace.events.redactor().add_value(&outputs);
    FormerSecrets::of(prepared, workspace).hide_in_outputs(&mut outputs);
    workspace.events.redactor().taint(outputs).into()
}

fn seal_claim(workspace: &Workspace, claim: &mut String) {
    if workspace.events.redactor().finds(claim.as_bytes()) {
        *claim = workspace.key.digest(claim.as_bytes());
    }
}

/// Reads one batch's current outputs.
pub(crate) async fn read_outputs(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Arc<Value>>> {
    let ask = |questions| read_admitted(workspace, questions);
    match &workspace.trust {
        Some(trust) => untrusted::read_outputs(trust, &workspace.project, questions, ask).await,
        None => ask(questions).await,
    }
}

async fn read_admitted(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Arc<Value>>> {
    let read = |bound: Arc<BoundLexicon>, subjects: Vec<_>| async move {
        bound.lexicon.guest.outputs(&bound.invocation, &subjects).await
    };
    let admit = |(prepared, outputs): (PreparedQuestion, Value)| admit_outputs(workspace, outputs.into(), &prepared);
    call(workspace, questions, read).await.into_iter().map(|answer| answer.map(admit)).collect()
}

/// Inspects one batch.
pub(crate) async fn inspect(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Inspection>> {
    let ask = |questions| inspect_admitted(workspace, questions);
    match &workspace.trust {
        Some(trust) => untrusted::inspect(trust, &workspace.project, questions, ask).await,
        None => ask(questions).await,
    }
}

async fn inspect_admitted(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Inspection>> {
    let mut inspections = inspect_as_spelled(workspace, questions.clone()).await;
    for (question, inspection) in questions.iter().zip(&mut inspections) {
        if let Ok(inspection) = inspection {
            add_real_claims(workspace, question, &mut inspection.claims).await;
        }
    }
    inspections
}

/// Adds the claims that a resource has under the real spelling of its paths.
async fn add_real_claims(workspace: &Workspace, question: &Question, claims: &mut Vec<String>) {
    let Some(question) = real_paths::respelled(workspace, question).filter(|_| !claims.is_empty()) else { return };
    for claim in inspect_as_spelled(workspace, vec![question]).await.into_iter().flatten().flat_map(|it| it.claims) {
        if !claims.contains(&claim) {
            claims.push(claim);
        }
    }
}

async fn inspect_as_spelled(workspace: &Workspace, questions: Vec<Question>) -> Vec<Result<Inspection>> {
    let inspect = |bound: Arc<BoundLexicon>, subjects: Vec<_>| async move {
        bound.lexicon.guest.inspect(&bound.invocation, &subjects).await
    };
    let sealed = |(_, mut inspection): (_, Inspection)| {
        inspection.claims.iter_mut().for_each(|claim| seal_claim(workspace, claim));
        inspection
    };
    call(workspace, questions, inspect).await.into_iter().map(|answer| answer.map(sealed)).collect()
}

async fn call<T, F: Future<Output = Vec<Result<T>>>>(
    workspace: &Workspace,
    questions: Vec<Question>,
    call: impl FnOnce(Arc<BoundLexicon>, Vec<Arc<Subject>>) -> F,
) -> Vec<Result<(PreparedQuestion, T)>> {
    let _turn = match questions.first().filter(|question| question.on_machine() && !question.is_solo()) {
        Some(question) => workspace.take_turn(&question.resource.machine.name, Turn::of(&questions)).await,
        None => None,
    };
    let _permit = workspace.permits.acquire().await;
    if workspace.settings.stop.is_cancelled() {
        return questions.iter().map(|_| Err(interrupted())).collect();
    }
    let preparing: Vec<_> = questions.into_iter().map(|question| question.prepare(workspace)).collect();
    let prepared: Vec<_> = stream::iter(preparing).buffered(PREPARED_AT_ONCE).collect().await;
    let ready: Vec<_> = prepared.iter().flatten().collect();
    let answers = match ready.first() {
        None => Ok(Vec::new()),
        Some(first) => {
            let subjects = ready.iter().map(|prepared| prepared.subject.clone()).collect();
            let deadlines: Vec<_> = ready.iter().map(|prepared| prepared.deadline()).collect();
            within_deadline(&deadlines, call(first.question.lexicon.clone(), subjects)).await
        }
    };
    let mut answers = answers.map(Vec::into_iter);
    let pair = |prepared: Result<PreparedQuestion>| {
        let prepared = prepared?;
        let answer = match &mut answers {
            Ok(answers) => answers.next().expect("the sandbox answers for every subject"),
            Err(limit) => Err(timed_out(ProblemKind::Failed, *limit)),
        };
        match prepared.subject.seat.refusal() {
            Some(refusal) => Err(refusal),
            None => {
                let answer = answer.map_err(|problem| prepared.subject.seat.explain(problem))?;
                Ok((prepared, answer))
            }
        }
    };
    prepared.into_iter().map(pair).collect()
}

pub(crate) async fn convert(
    workspace: &Workspace,
    lexicon: &str,
    path: &str,
    adopt: bool,
    request: ImportRequest,
) -> Result<Import, Problems> {
    let bound = workspace.load_lexicon(lexicon).await?;
    if !workspace.project.late_endpoints(lexicon).names.is_empty() {
        let problem = Problem::invalid(format!("lexicon `{lexicon}` cannot import while its endpoints use outputs"));
        return Err(problem
            .hint("write their values out for the import, and put the expressions back afterwards")
            .into());
    }
    if bound.lexicon.manifest.converts.is_none() {
        return Err(Problem::invalid(format!("lexicon `{lexicon}` has nothing to import")).into());
    }
    let mut scope = scope(workspace, &bound, request.inputs.values().cloned().chain([path.into()]).collect());
    scope.options.adopt = adopt;
    _ = scope.seat.import.set(request);
    let scope = Arc::new(scope);
    Ok(for_scope(&scope, bound.lexicon.guest.import(&bound.invocation, scope.clone(), path)).await?)
}

pub(crate) async fn discover(workspace: &Workspace, bound: &BoundLexicon) -> Result<Vec<Owned>> {
    let scope = Arc::new(scope(workspace, bound, Vec::new()));
    let mut owned = for_scope(&scope, bound.lexicon.guest.discover(&bound.invocation, scope.clone())).await?;
    owned.iter_mut().for_each(|object| seal_claim(workspace, &mut object.claim));
    Ok(owned)
}

/// The subject of a call that concerns no one resource.
fn scope(workspace: &Workspace, bound: &BoundLexicon, readable: Vec<String>) -> Subject {
    let (address, empty, machine) = (format!("({})", bound.name()), Value::from(json!({})), Arc::new(Machine::local()));
    let options = SubjectOptions { machine: machine_options(&machine), ..SubjectOptions::default() };
    let session = bound.bound_grant.open_session(SessionSetup {
        is_preview: false,
        address: address.clone(),
        machine,
        with: empty.clone().into(),
        args: empty.clone(),
        base: ".".into(),
        readable,
        expired: workspace.settings.stop.child_token(),
    });
    Subject {
        address,
        kind: String::new(),
        intent: Intent::Converge,
        desired: empty.into(),
        recorded: None,
        options,
        seat: session,
    }
}

fn upstream(prepared: &PreparedQuestion) -> UpstreamState {
    let options = &prepared.subject.options;
    match options.upstream_changing || options.machine_changing || prepared.is_preview() {
        true => UpstreamState::Changing,
        false => UpstreamState::Settled,
    }
}

async fn for_scope<T>(scope: &Subject, call: impl Future<Output = Result<T>>) -> Result<T> {
    let answer = tokio::time::timeout(SCOPE_TIMEOUT, call).await;
    scope.seat.settle().await;
    match scope.seat.refusal() {
        Some(refusal) => Err(refusal),
        None => answer.map_err(|_| timed_out(ProblemKind::Failed, SCOPE_TIMEOUT))?,
    }
}

/// Groups questions into batches, makes the calls at once, and answers in the questions' order.
pub(crate) async fn in_batches<T, F: Future<Output = Vec<T>>>(
    questions: Vec<Question>,
    call: impl Fn(Vec<Question>) -> F,
) -> Vec<T> {
    let calls = batches(questions.into_iter().enumerate(), |(_, question)| question).into_iter().map(|batch| {
        let (positions, questions): (Vec<_>, Vec<_>) = batch.into_iter().unzip();
        let answers = call(questions);
        async move { positions.into_iter().zip(answers.await) }
    });
    let mut answers: Vec<_> = join_all(calls).await.into_iter().flatten().collect();
    answers.sort_by_key(|(position, _)| *position);
    answers.into_iter().map(|(_, answer)| answer).collect()
}
