//! Holds a seat's approved effects, and lets each be performed in order and at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use super::command::Pinned;
use super::output::complaint;
use super::{Exposure, Seat, excerpt, gaps, http, lock, not_sent};
use crate::model::{Call, Effect, Json, Problem, ProblemKind, Reply, Result};

/// An effect as it was reviewed.
pub struct Held {
    pub effect: Effect,
    pub summary: String,
    pub pinned: Pinned,
    pub verdict: http::Verdict,
    /// No part of it is unknown.
    pub complete: bool,
}

#[derive(Default)]
pub struct Ledger {
    effects: Vec<Arc<Held>>,
    approved: bool,
    /// The first position that may still be performed.
    next: usize,
    running: usize,
    /// How many were sent, or may have been.
    sent: usize,
    refused: usize,
    /// The first position that did not succeed.
    halted_at: Option<usize>,
    failure: Option<Problem>,
    /// The positions whose replies fill gaps.
    sources: BTreeSet<usize>,
    replies: BTreeMap<usize, Json>,
}

impl Ledger {
    pub fn hold(&mut self, effects: Vec<Arc<Held>>) {
        let gaps = effects.iter().flat_map(|held| &held.effect.gaps);
        let sources = gaps.filter_map(|gap| Some(gap.source.as_ref()?.effect as usize)).collect();
        let Self { running, sent, refused, .. } = *self;
        *self = Self { effects, sources, running, sent, refused, ..Self::default() };
    }

    pub fn held(&self, position: u32) -> Option<Arc<Held>> {
        self.effects.get(position as usize).cloned()
    }

    fn filled(&self, held: &Held, exposure: &Exposure) -> Result<Call> {
        let mut call = held.effect.call.clone();
        for (at, source) in held.effect.gaps.iter().filter_map(|gap| Some((&gap.at, gap.source.as_ref()?))) {
            let reply = self.replies.get(&(source.effect as usize));
            let value = reply.and_then(|reply| reply.pointer(&source.field)).filter(|value| !value.is_null());
            let value = value.ok_or_else(|| {
                let field = excerpt(&source.field);
                not_sent(format!(
                    "`{}` needs `{field}` from effect {}, which did not give it",
                    held.summary, source.effect
                ))
            })?;
            exposure.check_json(value, &format!("`{}`", held.summary))?;
            gaps::fill(&mut call, at, value)?;
        }
        Ok(call)
    }
}

impl Seat {
    /// Allows the effects last reviewed to be performed. Until then, none can be.
    pub fn approve(&self) {
        lock(&self.ledger).approved = true;
    }

    /// The first effect that was answered with a failure, whatever the lexicon made of it.
    /// An HTTP request that got no answer does not count, since the lexicon may look for its result.
    pub fn failure(&self) -> Option<Problem> {
        lock(&self.ledger).failure.clone()
    }

    /// Whether any effect was sent, or may have been.
    pub fn wrote(&self) -> bool {
        lock(&self.ledger).sent > 0
    }

    /// Whether every effect that was sent got an answer, and none a success or a server's error.
    pub(crate) fn all_were_refused(&self) -> bool {
        let ledger = lock(&self.ledger);
        ledger.refused == ledger.sent
    }

    /// Uses up the effect at `position`. `queued` is how many of this seat's effects wait before it in
    /// a batch that will itself skip this one if they fail.
    pub(super) fn claim(self: &Arc<Self>, position: u32, queued: usize) -> Result<Turn> {
        let mut ledger = lock(&self.ledger);
        let refuse = |why: &str| {
            let message = format!("lexicon `{}` may not perform effect {position}: {why}", self.authority.lexicon);
            Err(Problem::denied(message).hint("only an approved plan's effects are performed, in order and once each"))
        };
        let held = match ledger.held(position) {
            _ if !ledger.approved => return refuse("nothing is approved, and a plan only reads"),
            None => return refuse("the approved plan does not list it"),
            Some(_) if (position as usize) < ledger.next => return refuse("it, or a later one, was already performed"),
            Some(_) if ledger.running > queued => return refuse("an earlier one is still running"),
            Some(held) if !held.complete => return refuse("parts of it were unknown when it was planned"),
            Some(held) => held,
        };
        ledger.next = position as usize + 1;
        ledger.running += 1;
        ledger.sent += 1;
        let feeds_gap = ledger.sources.contains(&(position as usize));
        Ok(Turn { seat: self.clone(), position: position as usize, held, feeds_gap })
    }
}

pub fn after_failure() -> Problem {
    not_sent("not sent, because an earlier effect did not succeed")
}

/// A claimed effect, which must be concluded.
pub struct Turn {
    seat: Arc<Seat>,
    position: usize,
    pub held: Arc<Held>,
    /// A later effect needs its reply.
    pub feeds_gap: bool,
}

impl Turn {
    /// Fails if an earlier effect did not succeed.
    pub fn may_proceed(&self) -> Result<()> {
        let halted = lock(&self.seat.ledger).halted_at.is_some_and(|failed| failed < self.position);
        if halted { Err(after_failure()) } else { Ok(()) }
    }

    /// The call with its gaps filled.
    pub fn call(&self) -> Result<Call> {
        self.may_proceed()?;
        lock(&self.seat.ledger).filled(&self.held, &self.seat.exposure())
    }

    pub fn conclude(self, result: &Result<Reply>) {
        let Effect { call, accept, .. } = &self.held.effect;
        let is_http = matches!(call, Call::Http(_));
        let succeeded =
            |status| accept.contains(&status) || if is_http { (200..300).contains(&status) } else { status == 0 };
        let mut ledger = lock(&self.seat.ledger);
        ledger.running -= 1;
        let failure = match result {
            Ok(reply) if succeeded(reply.status) => {
                let document = self.feeds_gap.then(|| serde_json::from_slice(&reply.body).ok()).flatten();
                ledger.replies.extend(document.map(|document| (self.position, document)));
                return;
            }
            Ok(reply) => {
                ledger.refused += usize::from(!is_http || reply.status < 500);
                let ended = if is_http { "was answered with" } else { "exited with" };
                let said = complaint(&reply.stderr, &reply.body);
                let message = format!("`{}` {ended} {}: {said}", self.held.summary, reply.status);
                Some(Problem::failed(message.trim_end_matches([':', ' '])))
            }
            // Every other problem arises before anything is sent.
            Err(problem) if problem.kind == ProblemKind::OutcomeUnknown => (!is_http).then(|| problem.clone()),
            Err(problem) => {
                ledger.sent -= 1;
                Some(problem.clone())
            }
        };
        ledger.halted_at = Some(ledger.halted_at.map_or(self.position, |failed| failed.min(self.position)));
        ledger.failure = ledger.failure.take().or(failure);
    }
}
