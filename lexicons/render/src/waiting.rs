//! Deploys and datastore states: what they mean for a plan, and waiting for them.

use lectern_sdk::{Json, Problem, Result};

use crate::api::{Api, List, text};
use crate::draft::Draft;
use crate::record::Pending;
use crate::resource::Job;

const FAILED: [&str; 3] = ["build_failed", "pre_deploy_failed", "update_failed"];
const ABANDONED: [&str; 2] = ["canceled", "deactivated"];
const READY: [&str; 2] = ["available", "maintenance_scheduled"];
/// States that a datastore does not leave by itself.
const STUCK: [&str; 2] = ["suspended", "recovery_failed"];

/// Null for a service that has none.
pub async fn latest_deploy(api: &Api, service: &str) -> Result<Json> {
    Ok(api.first(&List::new(&["services", service, "deploys"], "deploy")).await?.unwrap_or_default())
}

/// Plans what an earlier apply left undone about a deploy.
pub fn resume_deploy(job: &Job, draft: &mut Draft, latest: &Json) {
    let (id, status) = (text(&latest["id"]), text(&latest["status"]));
    match &job.record.pending {
        Some(Pending::DeployAfter(earlier)) if earlier != id && !id.is_empty() => {
            if has_failed(latest) || ABANDONED.contains(&status) {
                draft.needs_deploy(failure(latest));
            } else if status != "live" {
                draft.waits_for = Some(format!("deploy {id} is still under way"));
                draft.steps.pending.clone_from(&job.record.pending);
            }
        }
        Some(_) => draft.needs_deploy("an earlier apply stopped before deploying"),
        None => {}
    }
}

pub fn has_failed(deploy: &Json) -> bool {
    FAILED.contains(&text(&deploy["status"]))
}

pub fn failure(deploy: &Json) -> String {
    format!("deploy {} ended as {}", text(&deploy["id"]), text(&deploy["status"]))
}

/// Plans to wait for a datastore after any write, and whenever it has not come up yet.
pub fn plan_availability(job: &Job, draft: &mut Draft, live: &Json) {
    let status = text(&live["status"]);
    if STUCK.contains(&status) {
        return job.subject.warn(&format!("`{}` is {status}", text(&live["name"])));
    }
    if !READY.contains(&status) && (job.record.pending.is_some() || status == "creating") {
        draft.waits_for = Some("it is not available yet".into());
    }
    draft.steps.pending = Some(Pending::Availability);
}

/// Quick at first, then sparing of the rate limit.
fn pauses() -> impl Iterator<Item = u32> {
    std::iter::successors(Some(100), |pause| Some(8000.min(pause * 3 / 2)))
}

/// Follows the latest deploy after `earlier`. One that replaces ours has our changes too.
pub async fn until_live(job: &Job, service: &str, earlier: &str) -> Result<()> {
    for pause in pauses() {
        let latest = latest_deploy(&job.api, service).await?;
        let status = if latest.is_null() || latest["id"] == earlier { "queued" } else { text(&latest["status"]) };
        if status == "live" {
            break;
        }
        if FAILED.contains(&status) || ABANDONED.contains(&status) {
            return Err(Problem::failed(failure(&latest))
                .hint(format!("see the logs of {service} in the dashboard; the next apply deploys again")));
        }
        job.subject.wait(pause, &format!("the deploy of {service} is {status}")).await?;
    }
    Ok(())
}

pub async fn until_available(job: &Job, id: &str) -> Result<()> {
    for pause in pauses() {
        let live = job.api.get_existing(&[job.resource.about().collection, id]).await?;
        match text(&live["status"]) {
            status if READY.contains(&status) => break,
            status if STUCK.contains(&status) => return Err(Problem::failed(format!("{id} is {status}"))),
            status => job.subject.wait(pause, &format!("{id} is {status}")).await?,
        }
    }
    Ok(())
}
