//! Plans a root.

mod copies;
mod document;
mod drift;
mod entries;
pub mod marks;
mod preview;
pub mod stand_in;

use std::cell::RefCell;
use std::collections::BTreeSet;

use copies::Secrets;
use document::Document;
use entries::{Describer, Flows};
use lectern_sdk::{Action, Change, Effect, Entry, Json, Plan, Problem, Result};

use crate::config::reads_files;
use crate::diagnostics::{Ending, Totals};
use crate::flow::{Flow, Mask, Origin};
use crate::tool::Tool;
use crate::{notes, outputs, sha256};

/// `plan` exits with this when it has found changes.
const HAS_CHANGES: i32 = 2;
/// Functions whose results the root's files and declaration do not decide, besides those that read files.
const UNBOUND_FUNCTIONS: &[&str] = &["abspath", "bcrypt", "plantimestamp", "timestamp", "uuid"];

pub async fn plan(tool: &mut Tool<'_>) -> Result<Plan> {
    let subject = tool.subject;
    let desired = subject.desired();
    let awaited = if subject.is_deleting() { Mask::None } else { Mask::of_vars(desired, &desired.unknown) };
    if awaited.any() {
        // What a stand-in must not reach may be in a module that is yet to be downloaded.
        tool.get_modules().await?;
    }
    if let Some(reason) = preview::obstacle(&tool.config, &awaited, |mask| Flow::certain(&tool.config, mask)) {
        return Ok(Plan::Hole(reason));
    }
    let is_conditional =
        |tool: &Tool| !subject.is_deleting() && subject.options().upstream_changing && tool.config.observes();
    let reads_changing_state = |tool: &Tool| is_conditional(tool) && tool.config.reads_remote_state();
    let mut ran = if reads_changing_state(tool) { None } else { Some(run_at_head(tool, &awaited).await?) };
    let Some((ending, announced)) = ran.take_if(|_| !reads_changing_state(tool)) else {
        return Ok(Plan::Hole("it reads another root's state, which an upstream is about to change".into()));
    };

    let (config, conditional) = (&tool.config, is_conditional(tool));
    let needs_document =
        awaited.any() || !tool.root.targets.is_empty() || config.root().incomplete || subject.options().exporting;
    match ending.status {
        0 if !needs_document => return Ok(Change { conditional, ..unchanged(tool).await? }.into()),
        0 | HAS_CHANGES => {}
        _ if awaited.any() && !ending.is_locked() => {
            return Ok(Plan::Hole(preview::failure(config, &awaited, &ending)));
        }
        _ if conditional && !ending.is_locked() && !config.root().incomplete => {
            let cause = ending.brief(&config.dir);
            return Ok(Plan::Hole(format!("it cannot be planned before its upstreams apply: {cause}")));
        }
        _ => return Err(tool.problem("plan", &ending)),
    }
    let (mut document, mut earlier) = (read(tool, &ending, announced)?, None);
    let mut has_changes = ending.status == HAS_CHANGES;
    // A program or a server may answer anew each time, which only asking twice shows.
    if has_changes && !subject.is_deleting() && ["data.external.", "data.http."].iter().any(|it| config.has_block(it)) {
        let (ending, announced) = run(tool).await?;
        earlier = Some(std::mem::replace(&mut document, read(tool, &ending, announced)?));
        has_changes = ending.status == HAS_CHANGES;
    }
    if !subject.is_deleting() {
        document.check_targets(&tool.root.targets)?;
    }

    let mut config = tool.config.clone();
    config.complete("", &document.configuration["root_module"]);
    let unsettled = if awaited.any() { preview::Unsettled::new(&document)? } else { Default::default() };
    let derived = |block: &str, attribute: &str| unsettled.includes(block, attribute);
    if let Some(reason) = preview::obstacle(&config, &awaited, |mask| Flow::new(&config, mask, &derived)) {
        return Ok(Plan::Hole(reason));
    }
    let secrets = Secrets::of(&document)?;
    let holds_secret = |origin: Origin| match origin {
        Origin::Block(scope, address) => {
            address.starts_with("data.") || secrets.holders.contains(&(scope.into(), address.into()))
        }
        Origin::Function(name) => name == "nonsensitive" || name == "sensitive",
    };
    let is_unbound = |origin: Origin| match origin {
        Origin::Block(_, address) => {
            address.starts_with("data.") && !address.starts_with("data.aws_iam_policy_document.")
        }
        Origin::Function(name) => reads_files(name) || UNBOUND_FUNCTIONS.contains(&name),
    };
    let is_clock = |origin: Origin| matches!(origin, Origin::Function("plantimestamp"));
    let flows = Flows {
        stand_ins: awaited.any().then(|| Flow::new(&config, awaited.clone(), &derived)),
        secret_vars: Flow::of_secrets(&config, Mask::of_vars(desired, &desired.sensitive)),
        copies: Flow::from_origins(&config, secrets.variables.clone(), &holds_secret),
        unbound: Flow::from_origins(&config, Mask::None, &is_unbound),
        clock: Flow::from_origins(&config, Mask::None, &is_clock),
    };
    let describer = Describer::new(&document, earlier.as_ref(), flows, &secrets);
    let change = describe(tool, &document, &describer, has_changes).await?;
    Ok(Change { conditional, ..change }.into())
}

fn read(tool: &Tool, ending: &Ending, announced: Option<Totals>) -> Result<Document> {
    match ending.status {
        HAS_CHANGES if announced.is_none() => {
            Err(Problem::failed("`plan` found changes, but gave no summary to check the saved plan against"))
        }
        0 | HAS_CHANGES => Document::read(tool, announced),
        _ => Err(tool.problem("plan", ending)),
    }
}

/// A plan with changes is made from the head of each moving ref, so that an old checkout cannot undo a newer one's.
async fn run_at_head(tool: &mut Tool<'_>, awaited: &Mask) -> Result<(Ending, Option<Totals>)> {
    let mut ran = run(tool).await?;
    let applied = tool.recorded("modules");
    let differs =
        |(package, revision): (&String, &String)| applied.get(package).is_some_and(|applied| applied != revision);
    let is_as_applied =
        !tool.subject.options().declaration_changed && *tool.recorded("configuration") == tool.config.local_digest();
    // Either is what a tag looks like that was moved, and then applied from another checkout.
    let doubts_tags = tool.config.all_revisions().iter().any(differs) || (ran.0.status == HAS_CHANGES && is_as_applied);
    let may_be_behind = ran.0.status != 0 || awaited.any() || doubts_tags;
    if may_be_behind
        && !tool.subject.is_deleting()
        && !ran.0.is_locked()
        && tool.follow_moving_refs(doubts_tags).await?
    {
        ran = run(tool).await?;
    }
    if ran.0.status == 1 && awaited.any() && !ran.0.is_locked() && tool.use_last_values() {
        ran = run(tool).await?;
    }
    Ok(ran)
}

/// Runs `plan`, whose saved plan the host keeps. Also gives what its summary counted.
async fn run(tool: &mut Tool<'_>) -> Result<(Ending, Option<Totals>)> {
    let subject = tool.subject;
    let warnings = RefCell::new(BTreeSet::new());
    let attempt = async |tool: &Tool| {
        let mut announced = None;
        let ending = tool.follow(&subject.spawn(&tool.with_lock_timeout(tool.with_vars("plan")))?, |message| {
            announced = message.changes.or(announced);
            warnings.borrow_mut().extend(message.diagnostic.and_then(|warning| warning.as_warning(&tool.config.dir)));
        })?;
        Ok((ending, announced))
    };
    let ended = tool.initialised(attempt).await?;
    warnings.take().iter().for_each(|warning| subject.warn(warning));
    Ok(ended)
}

/// With nothing to change, the stored outputs are the planned ones, and `show` can be spared.
async fn unchanged(tool: &mut Tool<'_>) -> Result<Change> {
    if tool.subject.is_deleting() {
        return Ok(Change::keep());
    }
    let names = tool.config.root().outputs.keys().cloned().collect();
    let outputs = outputs::read_with_nulls(tool, names).await?;
    Ok(Change::keep().recorded(notes::of(tool, &outputs, tool.recorded("variables"))).outputs(outputs))
}

/// A remark for each download that is at another revision than when the root was applied.
fn moved_modules(tool: &Tool) -> Vec<Entry> {
    let remark = |(package, revision): (String, String)| {
        let applied = tool.recorded("modules")[&package].as_str().filter(|applied| **applied != revision)?;
        let note = format!("moves from {applied} to {revision}");
        Some(Entry::new(package, Action::Keep).detail("remark", true).detail("note", note))
    };
    tool.config.all_revisions().into_iter().filter_map(remark).collect()
}

async fn describe(
    tool: &mut Tool<'_>,
    document: &Document,
    describer: &Describer<'_>,
    has_changes: bool,
) -> Result<Change> {
    let mut entries = describer.instances()?;
    tool.secret_keys().hide_in(&mut entries);
    entries.sort_by(|a, b| a.name.cmp(&b.name));
    let (output_entries, planned) = describer.outputs()?;
    let destroyed = entries.iter().filter(|entry| entry.action == Action::Delete).count();
    entries.extend(output_entries);
    if has_changes && entries.is_empty() {
        entries.push(Entry::new("state", Action::Update).detail("note", "Terraform updates only its state"));
    }
    let action = match () {
        _ if entries.is_empty() => Action::Keep,
        _ if tool.subject.is_deleting() => Action::Delete,
        _ if document.started_empty() => Action::Create,
        _ => Action::Update,
    };
    let variables = Json::from(sha256(document.outside_variables(tool).to_string()));
    if action == Action::Create {
        entries.iter_mut().for_each(|entry| _ = entry.details.remove("drift"));
    } else if tool.recorded("variables").is_string() && *tool.recorded("variables") != variables {
        entries.iter_mut().for_each(|entry| _ = entry.details.entry("drift").or_insert(false.into()));
    }
    if action == Action::Update {
        entries.splice(0..0, moved_modules(tool));
    }
    if action == Action::Delete && destroyed > 0 {
        let whole = Entry { loses_data: true, ..Entry::new("root", Action::Delete) };
        entries.insert(0, whole.detail("note", format!("destroys what {} manages", tool.config.dir)));
    }
    let mut change = Change { entries, ..Change::new(action) };
    if action != Action::Keep {
        change = change.effect(apply_effect(tool, document));
    }
    if tool.subject.is_deleting() {
        return Ok(change);
    }
    // A targeted plan leaves the other outputs as they are.
    let mut outputs = if tool.root.targets.is_empty() { Default::default() } else { outputs::read(tool).await? };
    for (name, value) in planned {
        match value {
            Some(value) => outputs.insert(name, value.marked()),
            None => outputs.remove(&name),
        };
    }
    let outputs = outputs::with_secrets_marked(tool, Json::Object(outputs).into());
    Ok(change.recorded(notes::of(tool, &outputs, &variables)).outputs(outputs))
}

fn apply_effect(tool: &Tool, document: &Document) -> Effect {
    // A saved plan holds no ephemeral values. And since 1.11, OpenTofu refuses one whose values differ
    // from those of `terraform.tfvars` and `TF_VAR_*`, unless it is given them again.
    let module = tool.config.root();
    let resupplies = module.variables.keys().any(|name| module.variable_is(name, "ephemeral"))
        || (document.is_at_least(1, 11) && !(tool.root.vars.is_empty() && tool.root.var_files.is_empty()));
    let apply = if resupplies { tool.with_vars("apply-with-vars") } else { tool.command("apply") };
    let has_stand_ins =
        apply.slots.iter().any(|(slot, _)| slot == "vars") && tool.subject.desired().has_unknown("/vars");
    let effect = Effect::new(tool.with_lock_timeout(apply).text("configuration", document.digest(tool)));
    if has_stand_ins && !tool.subject.is_deleting() { effect.unknown("/slots/vars") } else { effect }
}

fn unreadable(cause: impl std::fmt::Display) -> Problem {
    Problem::failed(format!("cannot read the plan that `show -json` gave: {cause}"))
        .hint("Lectern applies only a plan that it can show in full; check the root's `binary` and its version")
}
