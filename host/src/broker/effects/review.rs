//! Checks a plan's effects against the grant and spells them out for approval.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

use serde_json::json;

use super::gaps::{self, Marks};
use super::{deletion, segments};
use crate::broker::{ResourceSession, command, excerpt, http, lock};
use crate::model::{Allowance, Call, Effect, Json, Mode, PlanEffect, Problem, ReplyField, Result};

/// An effect that the grant allows, as the plan shows it.
pub struct Reviewed {
    /// With secrets still plain but marked sensitive, and gaps that have no source marked unknown.
    /// The summary holds no sensitive text.
    pub effect: PlanEffect,
    pub allowance: Option<Allowance>,
}

/// The same effect as the session keeps it, out of reach of whatever is then done to the plan.
pub struct CheckedEffect {
    /// With a blank in each gap.
    pub effect: Effect,
    pub summary: String,
    pub basis: Basis,
    /// No part of it is unknown.
    pub complete: bool,
}

impl CheckedEffect {
    /// An approved read is sent, retried and counted like any other read.
    pub fn mode(&self) -> Mode {
        match &self.effect.call {
            Call::Http(request) if http::is_approved_read(request) => Mode::Read,
            _ => Mode::Write,
        }
    }
}

/// What must still hold when an effect is performed.
pub enum Basis {
    Request(http::RuleMatch),
    Command(command::PinnedInputs),
}

/// What the host knows of the resources that this one follows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum UpstreamState {
    /// One has yet to apply, and this one is planned again after it.
    Changing,
    /// Nothing more can become known.
    Settled,
}

impl Reviewed {
    /// Whether it can be performed as it is.
    pub(crate) fn is_complete(&self, effect: &Effect) -> bool {
        self.effect.call.is_known() && effect.gaps.iter().all(|gap| gap.source.is_some())
    }
}

/// Queues the effects in the session if all of them pass, and otherwise none.
pub(in crate::broker) async fn review(
    session: &ResourceSession,
    upstream: UpstreamState,
    effects: &[Effect],
) -> Result<Vec<Reviewed>> {
    lock(&session.effects).hold(Vec::new());
    let (mut shown, mut kept) = (Vec::with_capacity(effects.len()), Vec::with_capacity(effects.len()));
    for (position, effect) in effects.iter().enumerate() {
        let result = review_one(session, position, effect, upstream).await;
        let (reviewed, checked) =
            result.map_err(|problem| session.reject(Mode::Write, &session.name(&effect.call), problem))?;
        shown.push(reviewed);
        kept.push(Arc::new(checked));
    }
    lock(&session.effects).hold(kept);
    Ok(shown)
}

async fn review_one(
    session: &ResourceSession,
    position: usize,
    effect: &Effect,
    upstream: UpstreamState,
) -> Result<(Reviewed, CheckedEffect)> {
    let marks = Marks::of(effect);
    let (call, sources) = open_gaps(session, position, effect)?;
    let (summary, mut shown, loses_data, allowance, basis);
    match &call {
        Call::Http(request) => {
            let rules = http::check(session, request, Mode::Write, &marks)?;
            (summary, shown) = (http::summary(session, request, &marks), http::show(session, request, &marks));
            (loses_data, allowance) = (rules.loses_data, rules.allowance.clone());
            basis = Basis::Request(rules);
        }
        Call::Process(call) => {
            let pinned = command::pin(session, call, Mode::Write, &marks).await?;
            let bound = command::bind(session, call, Mode::Write, &marks, &pinned)?;
            (summary, shown) = (command::summary(session, &bound), command::show(session, &bound));
            (loses_data, allowance) =
                (bound.template.loses_data || deletion::loses_data(session, call, &pinned).await, None);
            basis = Basis::Command(pinned);
        }
    }
    if !sources.is_empty() {
        shown.json["gaps"] = json!(sources);
    }
    if !effect.accept.is_empty() {
        shown.json["accept"] = json!(effect.accept);
    }
    let planned = PlanEffect { summary: summary.clone(), call: session.hide(shown).into(), loses_data };
    let reviewed = Reviewed { effect: planned, allowance };
    let complete = reviewed.is_complete(effect);
    if !complete && upstream == UpstreamState::Settled {
        return Err(unsupplied(session, effect, &reviewed));
    }
    Ok((reviewed, CheckedEffect { effect: Effect { call, ..effect.clone() }, summary, basis, complete }))
}

fn unsupplied(session: &ResourceSession, effect: &Effect, reviewed: &Reviewed) -> Problem {
    let gaps = effect.gaps.iter().filter(|gap| gap.source.is_none()).map(|gap| &gap.at);
    let at = gaps.chain(&reviewed.effect.call.unknown).next().map(|at| session.quote(at)).unwrap_or_default();
    let (lexicon, summary) = (&session.grant.lexicon, &reviewed.effect.summary);
    // Only a deletion has unknown fields here, for secrets that are gone. The lexicon is not at fault.
    if !session.setup.with.is_known() {
        return Problem::failed(format!("cannot plan its deletion: `{summary}` needs `{at}`, which is unknown now"))
            .hint(
                "declare it and its inputs again and use `lectern destroy -r`, or forget it with `lectern state rm`",
            );
    }
    Problem::denied(format!("lexicon `{lexicon}` left `{at}` of `{summary}` unknown, and no upstream will supply it"))
        .hint("an effect is approved as it is shown; a part that comes from an earlier effect must name its source")
}

/// The call with a blank in each gap, and where each blank will be filled from. A gap over several segments keeps its
/// shape instead, and is listed even without a source.
fn open_gaps<'a>(
    session: &ResourceSession,
    position: usize,
    effect: &'a Effect,
) -> Result<(Call, BTreeMap<&'a str, Json>)> {
    let (mut call, mut sources, mut places) = (effect.call.clone(), BTreeMap::new(), BTreeSet::new());
    let mut spanned = BTreeSet::new();
    for gap in &effect.gaps {
        let span = gaps::span(&call, &gap.at);
        let needs_header = |source: &ReplyField| source.header().is_some() || gap.at.starts_with("/headers/");
        if span.is_some() || gap.source.as_ref().is_some_and(needs_header) {
            session.require_second_format("a gap in a header, from a header or over several segments")?;
        }
        let blanked = match (span, &call) {
            (Some(span), Call::Http(request)) => {
                sources.insert(gap.at.as_str(), Json::Null);
                let is_alone = |i| spanned.insert(i) && effect.gaps.iter().all(|it| it.at != format!("/path/{i}"));
                let checked = match span.clone().all(is_alone) {
                    true => segments::check_shape(request, span),
                    false => Err("overlaps another"),
                };
                Ok(checked.map_err(|flaw| Problem::failed(format!("the gap `{}` {flaw}", excerpt(&gap.at))))?)
            }
            _ => gaps::fill(&mut call, &gap.at, &json!("")),
        };
        // A gap without a source is never filled, so it may also name a slot that the host fills.
        let Some(source) = &gap.source else { continue };
        blanked?;
        if source.effect as usize >= position || !places.insert(gaps::one_case(&gap.at)) {
            return Err(Problem::failed(format!(
                "a gap in effect {position} needs exactly one source, an earlier effect"
            )));
        }
        let origin = match source.header() {
            Some(name) => json!({"effect": source.effect, "header": name}),
            None => json!({"effect": source.effect, "field": source.field}),
        };
        sources.insert(gap.at.as_str(), origin);
    }
    Ok((call, sources))
}
