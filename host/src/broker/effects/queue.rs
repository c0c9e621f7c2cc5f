//! Holds a session's approved effects, and lets each be performed in order and at most once.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use url::Url;

use super::chain_link::EffectsStanding;
use super::{CheckedEffect, gaps, segments};
use crate::broker::environment::scalar_text;
use crate::broker::output::complaint;
use crate::broker::{ResourceSession, excerpt, lock, not_sent};
use crate::model::{Call, Effect, Json, Mode, Problem, ProblemKind, Reply, ReplyField, Result, URL_GAP};

#[derive(Default)]
pub struct EffectQueue {
    effects: Vec<Arc<CheckedEffect>>,
    approved: bool,
    /// The first position that may still be performed.
    next: usize,
    running: usize,
    /// How many writes were sent, or may have been.
    sent: usize,
    /// How many approved reads were begun.
    reads: usize,
    refused: usize,
    /// The first position that did not succeed.
    halted_at: Option<usize>,
    failure: Option<Problem>,
    /// The positions whose replies fill gaps.
    sources: BTreeSet<usize>,
    replies: BTreeMap<usize, SourceReply>,
    /// Where those were sent, which a relative URL in their replies starts from.
    urls: BTreeMap<usize, Url>,
}

struct SourceReply {
    /// Null if the body is not JSON.
    document: Json,
    headers: Vec<(String, String)>,
}

impl SourceReply {
    /// Fails with words that complete "the value …".
    fn get(&self, source: &ReplyField) -> Result<Json, &'static str> {
        let Some(name) = source.header() else {
            return self.document.pointer(&source.field).filter(|value| !value.is_null()).cloned().ok_or("is missing");
        };
        let mut values = self.headers.iter().filter(|(key, _)| key.eq_ignore_ascii_case(name)).map(|(_, value)| value);
        let first = values.next().ok_or("is missing")?;
        values.all(|other| other == first).then(|| first.as_str().into()).ok_or("has two different values")
    }
}

/// Whether an empty text would change what the request means: a path would name the collection, a URL the source
/// itself, and servers take an empty precondition for none.
fn needs_text(at: &str) -> bool {
    at == URL_GAP || at.starts_with("/path/") || at.starts_with("/headers/")
}

impl EffectQueue {
    /// Replaces the effects, and withdraws any approval.
    pub(super) fn hold(&mut self, effects: Vec<Arc<CheckedEffect>>) {
        let gaps = effects.iter().flat_map(|checked| &checked.effect.gaps);
        let sources = gaps.filter_map(|gap| Some(gap.source.as_ref()?.effect as usize)).collect();
        let Self { running, sent, refused, .. } = *self;
        *self = Self { effects, sources, running, sent, refused, ..Self::default() };
    }

    pub fn get(&self, position: u32) -> Option<Arc<CheckedEffect>> {
        self.effects.get(position as usize).cloned()
    }

    pub fn approve(&mut self) {
        self.approved = true;
    }

    pub fn failure(&self) -> Option<Problem> {
        self.failure.clone()
    }

    pub fn any_sent(&self) -> bool {
        self.sent > 0
    }

    pub fn all_were_refused(&self) -> bool {
        self.refused == self.sent
    }

    fn are_all_sent(&self) -> bool {
        self.sent + self.reads >= self.effects.len()
    }

    fn filled(&self, checked: &CheckedEffect, session: &ResourceSession) -> Result<Call> {
        let mut call = checked.effect.call.clone();
        for (at, source) in checked.effect.gaps.iter().filter_map(|gap| Some((&gap.at, gap.source.as_ref()?))) {
            let position = source.effect as usize;
            let explain = |flaw: &str| {
                let part = source.header().map_or_else(
                    || format!("`{}`", excerpt(&source.field)),
                    |name| format!("the header `{}`", excerpt(name)),
                );
                let (summary, origin) = (&checked.summary, self.effects.get(position).map_or("", |it| &it.summary));
                format!("`{summary}` is not sent: {part} of the reply to `{origin}` {flaw}")
            };
            let refuse = |flaw: &str| Problem::denied(explain(flaw));
            let reply = self.replies.get(&position).ok_or("is missing, since that was left out");
            let value = reply.and_then(|reply| reply.get(source)).map_err(|flaw| not_sent(explain(flaw)))?;
            session.exposure().check_json(&value, &format!("`{}`", checked.summary))?;
            if needs_text(at) && value.as_str().is_some_and(|text| text.trim().is_empty()) {
                return Err(refuse("is empty"));
            }
            match (gaps::span(&checked.effect.call, at), &mut call) {
                (Some(span), Call::Http(request)) => {
                    let text = scalar_text(&value).ok_or_else(|| refuse("is not text"))?;
                    segments::fill(session, request, (at, span), (self.urls.get(&position), &text)).map_err(refuse)?;
                }
                _ => gaps::fill(&mut call, at, &value)
                    .map_err(|_| Problem::failed(explain(&format!("does not fit at `{}`", excerpt(at)))))?,
            }
        }
        Ok(call)
    }
}

pub fn after_failure() -> Problem {
    not_sent("not sent, because an earlier effect did not succeed")
}

/// The right to perform one effect, which must be concluded.
pub struct EffectPermit {
    session: Arc<ResourceSession>,
    position: usize,
    pub checked: Arc<CheckedEffect>,
    /// A later effect needs its reply.
    pub feeds_gap: bool,
}

impl EffectPermit {
    /// Uses up the effect at `position`. `queued` is how many of this session's effects wait before it in
    /// a batch that will itself skip this one if they fail.
    pub fn claim(session: &Arc<ResourceSession>, position: u32, queued: usize) -> Result<Self> {
        let mut queue = lock(&session.effects);
        let refuse = |why: &str| {
            let message = format!("lexicon `{}` may not perform effect {position}: {why}", session.grant.lexicon);
            Err(Problem::denied(message).hint("only an approved plan's effects are performed, in order and once each"))
        };
        let checked = match queue.get(position) {
            _ if !queue.approved => return refuse("nothing is approved, and a plan only reads"),
            None => return refuse("the approved plan does not list it"),
            Some(_) if (position as usize) < queue.next => return refuse("it, or a later one, was already performed"),
            Some(_) if queue.running > queued => return refuse("an earlier one is still running"),
            Some(checked) if !checked.complete => return refuse("parts of it were unknown when it was planned"),
            Some(checked) => checked,
        };
        queue.next = position as usize + 1;
        queue.running += 1;
        match checked.mode() {
            Mode::Read => queue.reads += 1,
            Mode::Write => queue.sent += 1,
        }
        let feeds_gap = queue.sources.contains(&(position as usize));
        Ok(Self { session: session.clone(), position: position as usize, checked, feeds_gap })
    }

    /// Fails if an earlier effect did not succeed.
    pub fn may_proceed(&self) -> Result<()> {
        let halted = lock(&self.session.effects).halted_at.is_some_and(|failed| failed < self.position);
        if halted || self.session.chain_link.is_held_back() { Err(after_failure()) } else { Ok(()) }
    }

    /// Call this when the effect joins the round trip that is being put together.
    pub fn queued(&self) {
        if lock(&self.session.effects).are_all_sent() {
            self.session.chain_link.set(EffectsStanding::Queued);
        }
    }

    /// The call with its gaps filled.
    pub fn call(&self) -> Result<Call> {
        self.may_proceed()?;
        let mut queue = lock(&self.session.effects);
        let call = queue.filled(&self.checked, &self.session)?;
        if let (Call::Http(request), true) = (&call, self.feeds_gap) {
            queue.urls.extend(self.session.grant.http.url_of(request).map(|url| (self.position, url)));
        }
        Ok(call)
    }

    pub fn conclude(self, result: &Result<Reply>) {
        let Effect { call, accept, .. } = &self.checked.effect;
        let (is_http, is_write) = (matches!(call, Call::Http(_)), self.checked.mode() == Mode::Write);
        let succeeded =
            |status| accept.contains(&status) || if is_http { (200..300).contains(&status) } else { status == 0 };
        let mut queue = lock(&self.session.effects);
        queue.running -= 1;
        let failure = match result {
            Ok(reply) if succeeded(reply.status) => {
                if self.feeds_gap {
                    let document = serde_json::from_slice(&reply.body).unwrap_or_default();
                    queue.replies.insert(self.position, SourceReply { document, headers: reply.headers.clone() });
                }
                if queue.running == 0 && queue.are_all_sent() {
                    self.session.chain_link.set(EffectsStanding::Succeeded);
                }
                return;
            }
            Ok(reply) => {
                queue.refused += usize::from(is_write && (!is_http || reply.status < 500));
                let ended = if is_http { "was answered with" } else { "exited with" };
                let said = complaint(&reply.stderr, &reply.body);
                let message = format!("`{}` {ended} {}: {said}", self.checked.summary, reply.status);
                Some(Problem::failed(message.trim_end_matches([':', ' '])))
            }
            // Every other problem arises before anything is sent.
            Err(problem) if problem.kind == ProblemKind::OutcomeUnknown => (!is_http).then(|| problem.clone()),
            Err(problem) => {
                queue.sent -= usize::from(is_write);
                Some(problem.clone())
            }
        };
        self.session.chain_link.fail();
        queue.halted_at = Some(queue.halted_at.map_or(self.position, |failed| failed.min(self.position)));
        queue.failure = queue.failure.take().or(failure);
    }
}
