//! Applying, the same for every kind. Each checkpoint says what a later run would have to finish.

use lectern_sdk::wit::lectern::lexicon::types::Call;
use lectern_sdk::{Action, Change, Effect, Json, Outcome, Problem, ProblemKind, Reply, Result};
use serde::Deserialize;

use crate::api::{items, refusal, text};
use crate::draft::Steps;
use crate::record::{Pending, Record};
use crate::resource::Job;
use crate::{ownership, plan, waiting};

pub async fn apply(mut job: Job, change: Change) -> Result<Outcome> {
    job.api.is_planning = false;
    if job.subject.is_deleting() || job.is_lookup() || change.action == Action::Keep {
        for (position, effect) in (0..).zip(&change.effects) {
            perform(&job, position, effect).await?;
        }
        return Ok(change.expected);
    }
    let Steps { create, deploy, record: mut finished, pending } = Steps::deserialize(&change.memo)?;
    if create.is_none() {
        let interim = job.record.on_the_way_to(&finished);
        save(&mut job, Record { pending: pending.clone(), ..interim })?;
    }
    let mut may_have_merged = false;
    for (position, effect) in (0..).zip(&change.effects) {
        if Some(position) == create {
            finished.deployed_with = job.resource.deploy_inputs(&job).await?;
            let is_last = position as usize + 1 == change.effects.len();
            let record = Record { pending: pending.clone(), ..finished.clone() };
            finished.id = Some(self::create(&mut job, position, effect, record, is_last).await?);
        } else if Some(position) == deploy {
            finished.deployed_with = job.resource.deploy_inputs(&job).await?;
            may_have_merged = self::deploy(&mut job, position, effect, finished.clone()).await?;
        } else {
            perform(&job, position, effect).await?;
        }
    }
    match &job.record.pending {
        Some(Pending::DeployAfter(earlier)) => {
            waiting::until_live(&job, deployed_service(&finished), if may_have_merged { "" } else { earlier }).await?;
        }
        Some(Pending::Availability) => {
            waiting::until_available(&job, finished.id.as_deref().unwrap_or_default()).await?
        }
        Some(Pending::Deploy) | None => {}
    }
    job.record = finished;
    let found = ownership::find(&job).await?.ok_or_else(|| Problem::failed("it was deleted while being applied"))?;
    let outputs = plan::outputs(&job, &found.live).await?.into();
    Ok(Outcome { recorded: Some(job.record.to_json().into()), outputs })
}

fn save(job: &mut Job, record: Record) -> Result<()> {
    job.record = record;
    job.subject.checkpoint(job.record.to_json())
}

/// A disk deploys the service that it belongs to.
fn deployed_service(record: &Record) -> &str {
    record.parent.as_deref().or(record.id.as_deref()).unwrap_or_default()
}

fn failure(effect: &Effect, reply: &Reply) -> Problem {
    match &effect.call {
        Call::Http(request) => refusal(&format!("{} /{}", request.method, request.path.join("/")), reply),
        Call::Process(_) => effect.failure(reply),
    }
}

async fn perform(job: &Job, position: u32, effect: &Effect) -> Result<Reply> {
    let reply = job.subject.perform(position).await?;
    if effect.succeeded(&reply) { Ok(reply) } else { Err(failure(effect, &reply)) }
}

/// Gives the new id. Unless Render clearly answered or refused, it looks for what the call may have made.
async fn create(job: &mut Job, position: u32, effect: &Effect, record: Record, is_last: bool) -> Result<String> {
    let name = job.name();
    save(job, Record { creating: name.clone(), ..record.clone() })?;
    let (doubt, can_go_on) = match job.subject.perform(position).await {
        Ok(reply) if effect.succeeded(&reply) => match created_id(&reply, name.as_deref().unwrap_or_default()) {
            Some(id) => return save(job, Record { id: Some(id.clone()), ..record }).map(|()| id),
            None => (failure(effect, &reply), is_last),
        },
        Ok(reply) if reply.status >= 500 => (failure(effect, &reply), false),
        Err(problem) if problem.kind == ProblemKind::OutcomeUnknown => (problem, is_last),
        refused => {
            save(job, Record::default())?;
            return Err(refused.map_or_else(|problem| problem, |reply| failure(effect, &reply)));
        }
    };
    let Ok(Some(ownership::Found { live, foreign: None })) = ownership::find(job).await else {
        return Err(doubt.hint("run apply again: it looks for the resource before creating it"));
    };
    let id = text(&live["id"]).to_owned();
    save(job, Record { id: Some(id.clone()), ..record })?;
    if can_go_on {
        Ok(id)
    } else {
        Err(doubt.hint(format!("{id} was created all the same; run apply again to finish")))
    }
}

fn created_id(reply: &Reply, name: &str) -> Option<String> {
    let body: Json = reply.json().ok().filter(|_| reply.status < 300)?;
    let among_siblings = items(&body).iter().find(|domain| domain["name"] == name);
    among_siblings.or(body.get("service")).unwrap_or(&body)["id"].as_str().map(str::to_owned)
}

/// Says whether Render may have merged the request into a deploy that was already queued.
async fn deploy(job: &mut Job, position: u32, effect: &Effect, record: Record) -> Result<bool> {
    let service = deployed_service(&record).to_owned();
    let earlier = waiting::latest_deploy(&job.api, &service).await?;
    save(job, Record { pending: Some(Pending::DeployAfter(text(&earlier["id"]).into())), ..record })?;
    match perform(job, position, effect).await {
        Ok(reply) => Ok(reply.status == 202 && earlier["status"] == "queued"),
        Err(problem) if problem.kind == ProblemKind::OutcomeUnknown => {
            match waiting::latest_deploy(&job.api, &service).await {
                Ok(latest) if latest["id"] != earlier["id"] => Ok(false),
                _ => Err(problem),
            }
        }
        Err(problem) => Err(problem),
    }
}
