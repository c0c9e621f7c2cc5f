//! Takes a lexicon's calls through their checks and on to the network, a process or a machine.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;
use futures::{StreamExt, stream};

use super::command::{self, Child, Launch};
use super::gaps::Marks;
use super::ledger::Turn;
use super::output::Budget;
use super::seat::{Attempt, Watch};
use super::{Seat, http, lock, outcome_unknown, shell};
use crate::model::{Call, Command, Mode, Reply, Request, Result};

/// How many of one batch's calls are under way at once. The network and processes have limits of their own.
const CALLS_AT_ONCE: usize = 256;

type Answers = Vec<(usize, Result<Reply>)>;

/// A call that passed its checks. Closing it records how it ended.
pub struct Ticket {
    pub seat: Arc<Seat>,
    pub watch: Watch,
    pub attempt: Attempt,
    pub turn: Option<Turn>,
}

impl Ticket {
    pub fn is_write(&self) -> bool {
        self.turn.is_some()
    }

    pub fn close(self, result: Result<Reply>) -> Result<Reply> {
        let withheld = self.seat.withheld_reply.get().filter(|_| !self.is_write());
        let result = withheld.cloned().map_or(result, Err);
        let result = self.seat.report(&self.attempt, result, |reply| reply.status.to_string());
        if let Some(turn) = self.turn {
            turn.conclude(&result);
        }
        result
    }
}

enum Route {
    Http(Request),
    Process(Launch),
}

/// Makes read calls, concurrently or in one round trip a machine. Answers in order.
pub async fn query(calls: Vec<(Arc<Seat>, Call)>, limit: u64) -> Vec<Result<Reply>> {
    let budget = Budget::new(limit);
    let (mut answers, mut direct) = (Answers::new(), Vec::new());
    let mut machines = BTreeMap::<String, Vec<_>>::new();
    for (index, (seat, call)) in calls.into_iter().enumerate() {
        match admit_read(&seat, call).await {
            Ok((ticket, Route::Process(launch))) if launch.needs_shell => {
                machines.entry(seat.setup.machine.name.clone()).or_default().push((index, ticket, launch));
            }
            Ok((ticket, route)) => direct.push(answer(index, ticket, route, &budget)),
            Err(problem) => answers.push((index, Err(problem))),
        }
    }
    let direct = stream::iter(direct).buffer_unordered(CALLS_AT_ONCE).collect::<Answers>();
    let batches = join_all(machines.into_values().map(|batch| answer_batch(batch, &budget)));
    let (direct, batches) = tokio::join!(direct, batches);
    in_order(answers.into_iter().chain(direct).chain(batches.into_iter().flatten()))
}

/// Carries out approved effects: each seat's in order, each machine's in order and in one round trip.
pub async fn perform(effects: Vec<(Arc<Seat>, u32)>, limit: u64) -> Vec<Result<Reply>> {
    let budget = Budget::new(limit);
    let on_machine = effects.iter().filter(|(seat, position)| acts_on_machine(seat, *position));
    let on_machine: std::collections::HashSet<u64> = on_machine.map(|(seat, _)| seat.id).collect();
    let mut lanes = BTreeMap::<_, Vec<_>>::new();
    for (index, (seat, position)) in effects.into_iter().enumerate() {
        let lane = if on_machine.contains(&seat.id) {
            (seat.setup.machine.name.clone(), None)
        } else {
            (String::new(), Some(seat.id))
        };
        lanes.entry(lane).or_default().push((index, seat.watch(Mode::Write), seat, position));
    }
    let lanes = lanes.into_values().map(|lane| {
        let indices = lane.iter().map(|(index, ..)| *index).collect();
        let tokens = lane.iter().map(|(_, _, seat, _)| seat.work.token()).collect();
        detached(indices, tokens, run_lane(lane, budget.clone()))
    });
    in_order(join_all(lanes).await.into_iter().flatten())
}

impl Seat {
    /// `limit`, here and in `start`, is the most bytes that the lexicon may be handed at once.
    pub async fn spawn(self: &Arc<Self>, command: Command, limit: u64) -> Result<Child> {
        let (ticket, route) = admit_read(self, Call::Process(command)).await?;
        stream_route(ticket, route, limit).await
    }

    pub async fn start(self: &Arc<Self>, effect: u32, limit: u64) -> Result<Child> {
        let (ticket, route) = admit_write(self, effect, self.watch(Mode::Write), 0)?;
        stream_route(ticket, route, limit).await
    }
}

async fn stream_route(ticket: Ticket, route: Route, limit: u64) -> Result<Child> {
    match route {
        Route::Process(launch) => Child::stream(ticket, launch, limit).await,
        Route::Http(_) => Err(abandon(ticket, super::not_sent("only a command can be started; perform a request"))),
    }
}

/// Closes a ticket whose call was never made.
pub fn abandon(ticket: Ticket, problem: crate::model::Problem) -> crate::model::Problem {
    ticket.close(Err(problem.clone())).err().unwrap_or(problem)
}

async fn admit_read(seat: &Arc<Seat>, call: Call) -> Result<(Ticket, Route)> {
    let (watch, name, marks) = (seat.watch(Mode::Read), seat.name(&call), Marks::default());
    let checked = async {
        seat.check_sendable(&call)?;
        match call {
            Call::Http(request) => {
                http::check(seat, &request, Mode::Read, &marks)?;
                Ok((http::summary(seat, &request, &marks), Route::Http(request)))
            }
            Call::Process(call) => {
                let pinned = command::pin(seat, &call, Mode::Read, &marks).await?;
                let bound = command::bind(seat, &call, Mode::Read, &marks, &pinned)?;
                Ok((command::summary(seat, &bound), Route::Process(Launch::new(seat, bound)?)))
            }
        }
    };
    let (summary, route) = checked.await.map_err(|problem| seat.reject(Mode::Read, &name, problem))?;
    Ok((Ticket { seat: seat.clone(), watch, attempt: Attempt::new(Mode::Read, summary), turn: None }, route))
}

fn admit_write(seat: &Arc<Seat>, position: u32, watch: Watch, queued: usize) -> Result<(Ticket, Route)> {
    let turn = seat
        .claim(position, queued)
        .map_err(|problem| seat.reject(Mode::Write, &format!("effect {position}"), problem))?;
    let route = watch.check().and_then(|()| route_effect(seat, &turn));
    let attempt = Attempt::new(Mode::Write, &turn.held.summary);
    let ticket = Ticket { seat: seat.clone(), watch, attempt, turn: Some(turn) };
    match route {
        Ok(route) => Ok((ticket, route)),
        Err(problem) => Err(abandon(ticket, problem)),
    }
}

/// Checks the effect again with its gaps filled, so that a reply cannot lead it anywhere new.
fn route_effect(seat: &Seat, turn: &Turn) -> Result<Route> {
    let marks = Marks::filled(&turn.held.effect);
    match turn.call()? {
        Call::Http(request) => {
            turn.held.verdict.still_holds(&http::check(seat, &request, Mode::Write, &marks)?, &turn.held.summary)?;
            Ok(Route::Http(request))
        }
        Call::Process(call) => {
            Launch::new(seat, command::bind(seat, &call, Mode::Write, &marks, &turn.held.pinned)?).map(Route::Process)
        }
    }
}

fn acts_on_machine(seat: &Seat, position: u32) -> bool {
    let held = lock(&seat.ledger).held(position);
    held.is_some_and(|held| match &held.effect.call {
        Call::Process(call) => {
            seat.authority.grant.commands.get(&call.name).is_some_and(|template| template.on_machine)
        }
        Call::Http(_) => false,
    })
}

/// Performs effects one after another, gathering those that can share a round trip.
async fn run_lane(lane: Vec<(usize, Watch, Arc<Seat>, u32)>, budget: Budget) -> Answers {
    let (mut answers, mut batch) = (Answers::new(), Vec::new());
    let mut queued = BTreeMap::<u64, usize>::new();
    for (index, watch, seat, position) in lane {
        let has_gaps = lock(&seat.ledger).held(position).is_some_and(|held| !held.effect.gaps.is_empty());
        if has_gaps || !acts_on_machine(&seat, position) || batch.len() >= shell::MOST_STEPS {
            answers.extend(answer_batch(std::mem::take(&mut batch), &budget).await);
            queued.clear();
        }
        match admit_write(&seat, position, watch, queued.get(&seat.id).copied().unwrap_or(0)) {
            Ok((ticket, Route::Process(launch))) if launch.needs_shell => {
                *queued.entry(seat.id).or_default() += 1;
                batch.push((index, ticket, launch));
            }
            Ok((ticket, route)) => {
                answers.extend(answer_batch(std::mem::take(&mut batch), &budget).await);
                queued.clear();
                // An effect of this seat that was still in the batch may have failed just now.
                match ticket.turn.as_ref().map_or(Ok(()), Turn::may_proceed) {
                    Ok(()) => answers.push(answer(index, ticket, route, &budget).await),
                    Err(problem) => answers.push((index, ticket.close(Err(problem)))),
                }
            }
            Err(problem) => answers.push((index, Err(problem))),
        }
    }
    answers.extend(answer_batch(batch, &budget).await);
    answers
}

async fn answer(index: usize, ticket: Ticket, route: Route, budget: &Budget) -> (usize, Result<Reply>) {
    let reply = match route {
        Route::Http(request) => {
            let reply = http::send(&ticket, &request, budget).await;
            ticket.close(reply)
        }
        Route::Process(launch) => Child::run(ticket, launch, budget.clone()).await,
    };
    (index, reply)
}

async fn answer_batch(batch: Vec<(usize, Ticket, Launch)>, budget: &Budget) -> Answers {
    if batch.is_empty() {
        return Answers::new();
    }
    let indices: Vec<usize> = batch.iter().map(|(index, ..)| *index).collect();
    let tokens = batch.iter().map(|(_, ticket, _)| ticket.seat.work.token()).collect();
    let steps = batch.into_iter().map(|(_, ticket, launch)| (ticket, launch)).collect();
    let (order, budget) = (indices.clone(), budget.clone());
    detached(indices, tokens, async move { order.into_iter().zip(shell::run(steps, &budget).await).collect() }).await
}

/// Runs `work` to its end even if the lexicon's call is dropped; the tokens let its seats wait for that.
async fn detached(
    indices: Vec<usize>,
    tokens: Vec<tokio_util::task::task_tracker::TaskTrackerToken>,
    work: impl Future<Output = Answers> + Send + 'static,
) -> Answers {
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
