//! Carries out a plan stage by stage, waits until its objects are ready, and only then deletes what was dropped.

use std::time::Duration;

use lectern_sdk::wit::lectern::lexicon::types::{Body, Call};
use lectern_sdk::{Change, Json, Problem, ProblemKind, Reply, Request, Result, Subject, Value, try_join_all};
use serde::Deserialize;

use crate::api::{self, Refusal, uid};
use crate::id::{Id, Stage};
use crate::kinds::Settings;
use crate::ownership::{self, Owner};
use crate::plan::{Step, Steps};
use crate::waiting::Waiter;
use crate::{live, record, secret};

/// How long the server may take to notice a definition or an account that was just written.
const SETTLING: Duration = Duration::from_secs(10);

/// Gives the declared objects as they are afterwards.
pub async fn apply(subject: &Subject, settings: &Settings, change: &Change) -> Result<Vec<Json>> {
    let steps = Steps::deserialize(&change.memo["steps"])?;
    record::note_move(subject, change)?;
    let applier = Applier { subject, settings, change };
    let mut waiter = Waiter::new(subject, settings, settings.wait_timeout()?);
    let same_stage = |one: &Step, other: &Step| one.target.id.stage() == other.target.id.stage();
    for stage in steps.declared.chunk_by(same_stage) {
        applier.write(stage, &mut waiter).await?;
    }
    let targets: Vec<_> = steps.declared.iter().map(|step| &step.target).collect();
    let objects = match settings.wait {
        true => waiter.until_ready(&targets).await?,
        false => live::read(subject, targets.into_iter().cloned().collect()).await?.into_iter().flatten().collect(),
    };
    for stage in steps.removed.chunk_by(same_stage) {
        for step in stage {
            applier.perform(step, step.delete).await?;
        }
        waiter.until_gone(stage.iter().collect()).await?;
    }
    Ok(objects)
}

fn moved(id: &Id) -> Problem {
    let message = format!("someone else has created, deleted or taken over {id} since it was planned");
    Problem::new(ProblemKind::Moved, message).hint("review a new plan and approve that")
}

struct Applier<'a> {
    subject: &'a Subject,
    settings: &'a Settings,
    change: &'a Change,
}

impl Applier<'_> {
    async fn write(&self, stage: &[Step], waiter: &mut Waiter<'_>) -> Result<()> {
        let steps: Vec<_> = stage.iter().filter(|step| step.write.is_some()).collect();
        self.check_unmoved(&steps).await?;
        try_join_all(steps.iter().filter(|step| step.is_untried).map(|step| self.try_out(step))).await?;
        for step in steps {
            if step.delete.is_some() {
                self.perform(step, step.delete).await?;
                waiter.until_gone(vec![step]).await?;
            }
            self.perform(step, step.write).await?;
            self.perform(step, step.takeover).await.map_err(|problem| {
                problem.hint("the object is written, but its managers have changed meanwhile; apply again")
            })?;
        }
        let definitions: Vec<_> = stage.iter().map(|step| &step.target).filter(|it| it.id.is_definition()).collect();
        waiter.until_ready(&definitions).await.map(drop)
    }

    /// An approval at a prompt can come long after the plan. This stops a stage before any of it is written.
    async fn check_unmoved(&self, steps: &[&Step]) -> Result<()> {
        let found = live::read(self.subject, steps.iter().map(|step| step.target.clone()).collect()).await?;
        for (step, live) in steps.iter().zip(found) {
            let id = &step.target.id;
            let is_as_planned = match (&live, &step.uid) {
                (Some(live), Some(seen)) => {
                    uid(live) == seen && !matches!(ownership::owner(self.subject.context(), live), Owner::Other(_))
                }
                (Some(_), None) => step.is_in_new_namespace,
                (None, seen) => seen.is_none(),
            };
            if !is_as_planned {
                return Err(moved(id));
            }
        }
        Ok(())
    }

    /// The dry run that the plan could not make. An effect is sent only once, so it must not come too early.
    async fn try_out(&self, step: &Step) -> Result<()> {
        let Some(request) = self.request(step.write) else { return Ok(()) };
        let mut waiter = Waiter::new(self.subject, self.settings, SETTLING);
        let is_custom = step.target.id.stage() == Stage::CustomResources;
        for attempt in 0.. {
            let reply = api::dry_run(self.subject, request.clone()).await?;
            if matches!(reply.status, 200 | 201) {
                break;
            }
            let refusal = Refusal::of(&reply);
            let may_pass = refusal.is_about_something_missing() || (is_custom && refusal.is_about_content());
            if !may_pass
                || !waiter.pause(attempt, &format!("the server does not accept {} yet", step.target.id)).await?
            {
                return Err(self.failure(step, &reply));
            }
        }
        Ok(())
    }

    fn request(&self, effect: Option<u32>) -> Option<&Request> {
        match &self.change.effects[effect? as usize].call {
            Call::Http(request) => Some(request),
            Call::Process(_) => None,
        }
    }

    async fn perform(&self, step: &Step, effect: Option<u32>) -> Result<()> {
        let Some(effect) = effect else { return Ok(()) };
        let reply = self.subject.perform(effect).await?;
        if self.change.effects[effect as usize].succeeded(&reply) { Ok(()) } else { Err(self.failure(step, &reply)) }
    }

    fn failure(&self, step: &Step, reply: &Reply) -> Problem {
        let refusal = Refusal::of(reply);
        if refusal.is_about_identity() {
            return moved(&step.target.id);
        }
        let mut problem = refusal.problem(&format!("the server refuses the change to {}", step.target.id));
        if let Some(Body::Json(body)) = self.request(step.write).map(|request| &request.body)
            && step.target.id.is("", "Secret")
        {
            problem.message = secret::scrub(&Value::from(body.clone()).json, &problem.message);
        }
        problem
    }
}
