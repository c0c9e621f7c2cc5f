//! Checks a plan's effects against the grant and spells them out for approval.

use std::collections::BTreeMap;
use std::sync::Arc;

use serde_json::json;

use super::command::{self, Pinned};
use super::gaps::{self, Marks};
use super::ledger::Held;
use super::{Seat, http, lock};
use crate::model::{Allowance, Call, Effect, Json, Mode, PlanEffect, Problem, Result, Value};

/// An effect that the grant allows.
pub struct Reviewed {
    /// With secrets still plain but marked sensitive, and gaps that have no source marked unknown.
    /// The summary holds no sensitive text.
    pub effect: PlanEffect,
    pub allowance: Option<Allowance>,
}

/// What the host knows of the resources that this one follows.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Upstream {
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

impl Seat {
    /// Checks effects against the grant and spells them out, pinning the project files that they send.
    pub async fn review(&self, effects: &[Effect]) -> Result<Vec<Reviewed>> {
        self.review_after(Upstream::Changing, effects).await
    }

    /// [`Seat::review`], which also refuses an unknown part that no upstream will supply.
    pub(crate) async fn review_after(&self, upstream: Upstream, effects: &[Effect]) -> Result<Vec<Reviewed>> {
        lock(&self.ledger).hold(Vec::new());
        let (mut all, mut held) = (Vec::with_capacity(effects.len()), Vec::with_capacity(effects.len()));
        for (position, effect) in effects.iter().enumerate() {
            let checked = self.review_one(position, effect, upstream).await;
            let (reviewed, kept) =
                checked.map_err(|problem| self.reject(Mode::Write, &self.name(&effect.call), problem))?;
            all.push(reviewed);
            held.push(Arc::new(kept));
        }
        lock(&self.ledger).hold(held);
        Ok(all)
    }

    async fn review_one(&self, position: usize, effect: &Effect, upstream: Upstream) -> Result<(Reviewed, Held)> {
        let marks = Marks::of(effect);
        let (call, sources) = open_gaps(position, effect)?;
        let (mut pinned, mut verdict) = (Pinned::default(), http::Verdict::default());
        let (summary, mut shown) = match &call {
            Call::Http(request) => {
                verdict = http::check(self, request, Mode::Write, &marks)?;
                (http::summary(self, request, &marks), http::show(self, request, &marks))
            }
            Call::Process(call) => {
                pinned = command::pin(self, call, Mode::Write, &marks).await?;
                let bound = command::bind(self, call, Mode::Write, &marks, &pinned)?;
                verdict.loses_data = bound.template.loses_data;
                (command::summary(self, &bound), command::show(self, &bound))
            }
        };
        if !sources.is_empty() {
            shown.json["gaps"] = json!(sources);
        }
        if !effect.accept.is_empty() {
            shown.json["accept"] = json!(effect.accept);
        }
        let reviewed = Reviewed {
            allowance: verdict.allowance.clone(),
            effect: PlanEffect {
                summary: summary.clone(),
                call: self.hide(shown).into(),
                loses_data: verdict.loses_data,
            },
        };
        let complete = reviewed.is_complete(effect);
        if !complete && upstream == Upstream::Settled {
            return Err(self.unsupplied(effect, &reviewed));
        }
        Ok((reviewed, Held { effect: Effect { call, ..effect.clone() }, summary, pinned, verdict, complete }))
    }

    fn unsupplied(&self, effect: &Effect, reviewed: &Reviewed) -> Problem {
        let gaps = effect.gaps.iter().filter(|gap| gap.source.is_none()).map(|gap| &gap.at);
        let at = gaps.chain(&reviewed.effect.call.unknown).next().map(|at| self.quote(at)).unwrap_or_default();
        let (lexicon, summary) = (&self.authority.lexicon, &reviewed.effect.summary);
        // Only a deletion has unknown fields here, for secrets that are gone. The lexicon is not at fault.
        if !self.setup.with.is_known() {
            return Problem::failed(format!(
                "cannot plan its deletion: `{summary}` needs `{at}`, which is unknown now"
            ))
            .hint(
                "declare it and its inputs again and use `lectern destroy -r`, or forget it with `lectern state rm`",
            );
        }
        Problem::denied(format!(
            "lexicon `{lexicon}` left `{at}` of `{summary}` unknown, and no upstream will supply it"
        ))
        .hint("an effect is approved as it is shown; a part that comes from an earlier effect must name its source")
    }

    /// Marks the known secrets in a value that nobody marked.
    pub(super) fn hide(&self, value: Value) -> Value {
        self.secrets().taint(value)
    }

    /// Names a call that may not have passed its checks.
    pub(super) fn name(&self, call: &Call) -> String {
        match call {
            Call::Http(request) => self.quote(&format!("{} {}", request.method, request.endpoint)),
            Call::Process(command) => self.quote(&command.name),
        }
    }
}

/// The call with a blank in each gap, and where each blank will be filled from.
fn open_gaps(position: usize, effect: &Effect) -> Result<(Call, BTreeMap<&str, Json>)> {
    let (mut call, mut sources) = (effect.call.clone(), BTreeMap::new());
    for gap in &effect.gaps {
        let blanked = gaps::fill(&mut call, &gap.at, &json!(""));
        // A gap without a source is never filled, so it may also name a slot that the host fills.
        let Some(source) = &gap.source else { continue };
        blanked?;
        let origin = json!({"effect": source.effect, "field": source.field});
        if source.effect as usize >= position || sources.insert(gap.at.as_str(), origin).is_some() {
            return Err(Problem::failed(format!(
                "a gap in effect {position} needs exactly one source, an earlier effect"
            )));
        }
    }
    Ok((call, sources))
}
