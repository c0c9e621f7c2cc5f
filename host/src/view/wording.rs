//! The words that the views share.

use crate::model::{Action, Decision, Plan, PlanChange, Verdict};

pub fn count(number: usize, noun: &str) -> String {
    format!("{number} {noun}{}", if number == 1 { "" } else { "s" })
}

pub fn past(action: Action) -> &'static str {
    match action {
        Action::Keep => "unchanged",
        Action::Create => "created",
        Action::Update => "updated",
        Action::Replace => "replaced",
        Action::Delete => "deleted",
        Action::Forget => "forgotten",
        Action::Adopt => "adopted",
        Action::Move => "moved",
        Action::Read => "read",
        Action::Run => "run",
        Action::Deferred => "deferred",
    }
}

pub fn ongoing(action: Action) -> &'static str {
    match action {
        Action::Keep => "checking",
        Action::Create => "creating",
        Action::Update => "updating",
        Action::Replace => "replacing",
        Action::Delete => "deleting",
        Action::Forget => "forgetting",
        Action::Adopt => "adopting",
        Action::Move => "moving",
        Action::Read => "reading",
        Action::Run => "running",
        Action::Deferred => "planning",
    }
}

pub fn future(action: Action) -> String {
    match action {
        Action::Keep => "is unchanged".into(),
        Action::Run => "will run".into(),
        Action::Replace => "must be replaced".into(),
        Action::Forget => "will be forgotten, and left as it is".into(),
        Action::Deferred => "is deferred: it cannot be planned yet".into(),
        action => format!("will be {}", past(action)),
    }
}

/// What follows a change's address in its heading.
pub fn predicate(change: &PlanChange) -> String {
    let fate = match change.action {
        action if !change.conditional || action == Action::Deferred => future(action),
        // An unknown input does not put a creation in doubt.
        Action::Create if change.preview => future(Action::Create),
        Action::Update => "may change".into(),
        Action::Run => "may run".into(),
        action => format!("may be {}", past(action)),
    };
    let drift = if change.drift { "has drifted and " } else { "" };
    let preview = if change.preview { " (preview)" } else { "" };
    format!("{drift}{fate}{preview}")
}

pub fn title(plan: &Plan) -> String {
    let stack = super::escape(&plan.stack);
    match plan.environment.as_str() {
        "default" => stack,
        environment => format!("{stack} ({})", super::escape(environment)),
    }
}

/// The actions that occur, each as `2 to create`.
pub fn tallies(plan: &Plan) -> Vec<(Action, String)> {
    let summary = &plan.summary;
    let numbers = [
        (Action::Create, summary.create),
        (Action::Update, summary.update),
        (Action::Replace, summary.replace),
        (Action::Delete, summary.delete),
        (Action::Forget, summary.forget),
        (Action::Adopt, summary.adopt),
        (Action::Move, summary.r#move),
        (Action::Read, summary.read),
        (Action::Run, summary.run),
        (Action::Deferred, summary.deferred),
        (Action::Keep, summary.unchanged),
    ];
    let words = |action, number| match action {
        Action::Keep | Action::Deferred => format!("{number} {}", past(action)),
        _ => format!("{number} to {}", action.name()),
    };
    numbers.into_iter().filter(|(_, n)| *n > 0).map(|(action, n)| (action, words(action, n))).collect()
}

/// The closing sentence of a plan. `paint` dresses each tally.
pub fn totals(plan: &Plan, paint: impl Fn(Action, &str) -> String) -> String {
    if plan.changes.is_empty() && plan.unplanned.is_empty() {
        return match plan.summary.unchanged {
            0 => "No changes.".into(),
            1 => "No changes. 1 resource is up to date.".into(),
            number => format!("No changes. {number} resources are up to date."),
        };
    }
    let mut tallies: Vec<_> = tallies(plan).iter().map(|(action, words)| paint(*action, words)).collect();
    if !plan.unplanned.is_empty() {
        tallies.push(paint(Action::Delete, &format!("{} could not be planned", plan.unplanned.len())));
    }
    let drift = match plan.summary.drift {
        0 => String::new(),
        1 => " 1 change repairs drift.".into(),
        number => format!(" {number} changes repair drift."),
    };
    format!("Plan: {}.{drift}", tallies.join(", "))
}

pub fn verdict(verdict: &Verdict) -> String {
    let decision = match verdict.decision {
        Decision::Allow => "allows this plan",
        Decision::Hold => "holds this plan for a separate approval",
        Decision::Deny => "denies this plan",
    };
    let message = verdict.message.trim();
    format!("policy {} {decision}{}{message}", verdict.policy, if message.is_empty() { "" } else { ": " })
}

/// A few names, and how many more there are.
pub fn some_of<'a>(names: impl IntoIterator<Item = &'a String>, limit: usize) -> String {
    let mut names = names.into_iter();
    let shown: Vec<_> = names.by_ref().take(limit).map(|name| super::escape(name)).collect();
    match names.count() {
        0 => shown.join(", "),
        more => format!("{} and {more} more", shown.join(", ")),
    }
}

/// What a reviewer must know about the plan as a whole, when data would be lost.
pub fn data_loss(plan: &Plan) -> Option<String> {
    let losing: Vec<_> = plan.changes.iter().filter(|change| change.loses_data).map(|change| &change.address).collect();
    (!losing.is_empty())
        .then(|| format!("Data will be lost in {}. Applying needs --allow-data-loss.", some_of(losing, 10)))
}

/// A sentence for each resource that the plan could not cover.
pub fn unplanned(plan: &Plan) -> impl Iterator<Item = String> {
    let sentence = |(address, why): (_, &String)| {
        format!("{address} could not be planned: {}", why.lines().next().unwrap_or_default())
    };
    plan.unplanned.iter().map(sentence)
}
