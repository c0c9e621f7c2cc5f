//! Takes a lexicon's calls through their checks and on to the network, a process or a machine.

use std::collections::{BTreeMap, HashSet};
use std::sync::Arc;
use std::time::Instant;

use futures::future::join_all;
use futures::{StreamExt, stream};
use tokio_util::task::task_tracker::TaskTrackerToken;

use super::call::{AdmittedCall, CallAttempt};
use super::cancellation::Cancellation;
use super::command::{self, Child, Launch, shell};
use super::effects::{Basis, CheckedEffect, EffectPermit, Marks};
use super::output::Budget;
use super::{ResourceSession, http, lock, not_sent, outcome_unknown};
use crate::model::{Call, Command, Mode, Reply, Request, Result};

/// How many of one batch's calls are under way at once. The network and processes have limits of their own.
const CALLS_AT_ONCE: usize = 256;

const FEWEST_GATHERED: usize = 4;
const LARGEST_LOOKUP: u64 = 1 << 20;

/// Each with the index of its call in the lexicon's batch.
type Replies = Vec<(usize, Result<Reply>)>;

enum Route {
    Http(Request),
    Process(Launch),
}

/// What effects have in common when they are performed one after another.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum Sequence {
    Session(u64),
    Machine(String),
}

struct RequestedEffect {
    /// In the lexicon's batch.
    index: usize,
    session: Arc<ResourceSession>,
    /// Among the session's effects.
    position: u32,
    cancellation: Cancellation,
}

/// A command that waits for a round trip to its machine.
struct ShellCall {
    index: usize,
    admitted: AdmittedCall,
    launch: Launch,
}

/// Makes read calls, concurrently or in one round trip a machine. Answers in order.
pub async fn query(calls: Vec<(Arc<ResourceSession>, Call)>, limit: u64) -> Vec<Result<Reply>> {
    let budget = Budget::new(limit);
    let (mut answers, mut direct) = (Replies::new(), Vec::new());
    let mut machines = BTreeMap::<String, Vec<_>>::new();
    for (index, (session, call)) in calls.into_iter().enumerate() {
        match admit_read(&session, call).await {
            Ok((admitted, Route::Process(launch))) if launch.needs_shell => {
                let batch = machines.entry(session.setup.machine.name.clone()).or_default();
                batch.push(ShellCall { index, admitted, launch });
            }
            Ok((admitted, route)) => direct.push(answer(index, admitted, route, &budget)),
            Err(problem) => answers.push((index, Err(problem))),
        }
    }
    let direct = stream::iter(direct).buffer_unordered(CALLS_AT_ONCE).collect::<Replies>();
    let batches = join_all(machines.into_values().map(|batch| answer_batch(batch, &budget)));
    let (direct, batches) = tokio::join!(direct, batches);
    in_order(answers.into_iter().chain(direct).chain(batches.into_iter().flatten()))
}

/// Carries out approved effects: each session's in order, each machine's in order and in one round trip.
pub async fn perform(effects: Vec<(Arc<ResourceSession>, u32)>, limit: u64) -> Vec<Result<Reply>> {
    let budget = Budget::new(limit);
    let on_machine = effects.iter().filter(|(session, position)| acts_on_machine(session, *position));
    let on_machine: HashSet<u64> = on_machine.map(|(session, _)| session.id).collect();
    let mut sequences = BTreeMap::<_, Vec<_>>::new();
    for (index, (session, position)) in effects.into_iter().enumerate() {
        let sequence = if on_machine.contains(&session.id) {
            Sequence::Machine(session.setup.machine.name.clone())
        } else {
            Sequence::Session(session.id)
        };
        let cancellation = session.cancellation(Mode::Write);
        sequences.entry(sequence).or_default().push(RequestedEffect { index, session, position, cancellation });
    }
    let sequences = sequences.into_values().map(|effects| {
        let indices = effects.iter().map(|effect| effect.index).collect();
        let tokens = effects.iter().map(|effect| effect.session.work.token()).collect();
        detached(indices, tokens, perform_in_order(effects, budget.clone()))
    });
    in_order(join_all(sequences).await.into_iter().flatten())
}

pub(super) async fn stream_read(session: &Arc<ResourceSession>, command: Command, limit: u64) -> Result<Child> {
    let (admitted, route) = admit_read(session, Call::Process(command)).await?;
    stream_route(admitted, route, limit).await
}

pub(super) async fn stream_effect(session: &Arc<ResourceSession>, position: u32, limit: u64) -> Result<Child> {
    let (admitted, route) = admit_write(session, position, session.cancellation(Mode::Write), 0)?;
    stream_route(admitted, route, limit).await
}

async fn stream_route(mut admitted: AdmittedCall, route: Route, limit: u64) -> Result<Child> {
    admitted.begin(Instant::now());
    match route {
        Route::Process(launch) => Child::stream(admitted, launch, limit).await,
        Route::Http(_) => Err(admitted.abandon(not_sent("only a command can be started; perform a request"))),
    }
}

async fn admit_read(session: &Arc<ResourceSession>, call: Call) -> Result<(AdmittedCall, Route)> {
    let (cancellation, name, marks) = (session.cancellation(Mode::Read), session.name(&call), Marks::default());
    let checked = async {
        session.check_sendable(&call)?;
        session.broker().read_fence().admit(session, &call)?;
        match call {
            Call::Http(request) => {
                http::check(session, &request, Mode::Read, &marks)?;
                meet_condition(session, &request).await?;
                Ok((http::summary(session, &request, &marks), Route::Http(request)))
            }
            Call::Process(call) => {
                let pinned = command::pin(session, &call, Mode::Read, &marks).await?;
                let bound = command::bind(session, &call, Mode::Read, &marks, &pinned)?;
                Ok((command::summary(session, &bound), Route::Process(Launch::new(session, bound)?)))
            }
        }
    };
    let (summary, route) = checked.await.map_err(|problem| session.reject(Mode::Read, &name, problem))?;
    let attempt = CallAttempt::new(Mode::Read, summary);
    Ok((AdmittedCall { session: session.clone(), cancellation, attempt, permit: None }, route))
}

async fn meet_condition(session: &Arc<ResourceSession>, request: &Request) -> Result<()> {
    let Some(condition) = http::Condition::on(session, request) else { return Ok(()) };
    let (lookup, marks) = (condition.lookup.clone(), Marks::default());
    http::check(session, &lookup, Mode::Read, &marks)?;
    let attempt = CallAttempt::new(Mode::Read, http::summary(session, &lookup, &marks));
    let admitted = AdmittedCall {
        session: session.clone(),
        cancellation: session.cancellation(Mode::Read),
        attempt,
        permit: None,
    };
    condition.check(&answer(0, admitted, Route::Http(lookup), &Budget::new(LARGEST_LOOKUP)).await.1?)
}

fn admit_write(
    session: &Arc<ResourceSession>,
    position: u32,
    cancellation: Cancellation,
    queued: usize,
) -> Result<(AdmittedCall, Route)> {
    let permit = EffectPermit::claim(session, position, queued)
        .map_err(|problem| session.reject(Mode::Write, &format!("effect {position}"), problem))?;
    let route = cancellation.check().and_then(|()| route_effect(session, &permit));
    let attempt = CallAttempt::new(permit.checked.mode(), &permit.checked.summary);
    let admitted = AdmittedCall { session: session.clone(), cancellation, attempt, permit: Some(permit) };
    match route {
        Ok(route) => Ok((admitted, route)),
        Err(problem) => Err(admitted.abandon(problem)),
    }
}

/// Checks the effect again with its gaps filled, so that a reply cannot lead it anywhere new.
fn route_effect(session: &ResourceSession, permit: &EffectPermit) -> Result<Route> {
    let CheckedEffect { effect, summary, basis, .. } = &*permit.checked;
    let marks = Marks::filled(effect);
    match (permit.call()?, basis) {
        (Call::Http(request), Basis::Request(rules)) => {
            let filled = http::check(session, &request, Mode::Write, &marks).map_err(|problem| {
                problem.hint("the plan's effect was allowed; a value from an earlier reply has made it this request")
            })?;
            rules.still_holds(&filled, summary)?;
            Ok(Route::Http(request))
        }
        (Call::Process(call), Basis::Command(pinned)) => {
            Launch::new(session, command::bind(session, &call, Mode::Write, &marks, pinned)?).map(Route::Process)
        }
        _ => unreachable!("filling a call's gaps keeps its kind"),
    }
}

fn acts_on_machine(session: &ResourceSession, position: u32) -> bool {
    let checked = lock(&session.effects).get(position);
    checked.is_some_and(|checked| match &checked.effect.call {
        Call::Process(call) => {
            session.grant.granted.commands.get(&call.name).is_some_and(|template| template.on_machine)
        }
        Call::Http(_) => false,
    })
}

/// Performs effects one after another, gathering those that can share a round trip.
async fn perform_in_order(effects: Vec<RequestedEffect>, budget: Budget) -> Replies {
    let (mut answers, mut batch) = (Replies::new(), Vec::new());
    let mut queued = BTreeMap::<u64, usize>::new();
    // On this machine a shell is only worth starting for commands that it may gather.
    let are_many = effects.len() >= FEWEST_GATHERED;
    for RequestedEffect { index, session, position, cancellation } in effects {
        let has_gaps = lock(&session.effects).get(position).is_some_and(|checked| !checked.effect.gaps.is_empty());
        if has_gaps || !acts_on_machine(&session, position) || batch.len() >= shell::MOST_STEPS {
            answers.extend(answer_batch(std::mem::take(&mut batch), &budget).await);
            queued.clear();
        }
        match admit_write(&session, position, cancellation, queued.get(&session.id).copied().unwrap_or(0)) {
            Ok((admitted, Route::Process(launch)))
                if launch.needs_shell || (are_many && launch.batch_form.is_some()) =>
            {
                *queued.entry(session.id).or_default() += 1;
                admitted.permit.iter().for_each(EffectPermit::queued);
                batch.push(ShellCall { index, admitted, launch });
            }
            Ok((admitted, route)) => {
                answers.extend(answer_batch(std::mem::take(&mut batch), &budget).await);
                queued.clear();
                // An effect of this session that was still in the batch may have failed just now.
                match admitted.may_proceed() {
                    Ok(()) => answers.push(answer(index, admitted, route, &budget).await),
                    Err(problem) => answers.push((index, admitted.close(Err(problem)))),
                }
            }
            Err(problem) => answers.push((index, Err(problem))),
        }
    }
    answers.extend(answer_batch(batch, &budget).await);
    answers
}

async fn answer(index: usize, mut admitted: AdmittedCall, route: Route, budget: &Budget) -> (usize, Result<Reply>) {
    admitted.begin(Instant::now());
    let reply = match route {
        Route::Http(request) => {
            let reply = http::send(&admitted, &request, budget).await;
            admitted.close(reply)
        }
        Route::Process(launch) => Child::run(admitted, launch, budget.clone()).await,
    };
    (index, reply)
}

async fn answer_batch(batch: Vec<ShellCall>, budget: &Budget) -> Replies {
    if batch.is_empty() {
        return Replies::new();
    }
    let indices: Vec<usize> = batch.iter().map(|call| call.index).collect();
    let tokens = batch.iter().map(|call| call.admitted.session.work.token()).collect();
    let steps = batch.into_iter().map(|call| (call.admitted, call.launch)).collect();
    let (order, budget) = (indices.clone(), budget.clone());
    detached(indices, tokens, async move { order.into_iter().zip(shell::run(steps, &budget).await).collect() }).await
}

/// Runs `work` to its end even if the lexicon's call is dropped; the tokens let its sessions wait for that.
async fn detached(
    indices: Vec<usize>,
    tokens: Vec<TaskTrackerToken>,
    work: impl Future<Output = Replies> + Send + 'static,
) -> Replies {
    let task = tokio::spawn(async move {
        let _tokens = tokens;
        work.await
    });
    let lost = |error| {
        indices.iter().map(|&index| (index, Err(outcome_unknown(format!("the call was cut short: {error}"))))).collect()
    };
    task.await.unwrap_or_else(lost)
}

fn in_order(answers: impl Iterator<Item = (usize, Result<Reply>)>) -> Vec<Result<Reply>> {
    answers.collect::<BTreeMap<_, _>>().into_values().collect()
}
