//! Waits until objects are ready or gone, within one time limit for the whole apply.

use std::time::Duration;

use lectern_sdk::{Json, Problem, Result, Subject, join_all};

use crate::api::{self, Detail, Target, text, uid};
use crate::id::{Id, Stage, some_of};
use crate::kinds::Settings;
use crate::plan::Step;
use crate::readiness::{self, Readiness};
use crate::{live, types};

const FIRST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(2);

/// It counts the time that it has slept, since a lexicon may have no clock.
pub struct Waiter<'a> {
    subject: &'a Subject,
    settings: &'a Settings,
    limit: Duration,
    slept: Duration,
}

impl<'a> Waiter<'a> {
    pub fn new(subject: &'a Subject, settings: &'a Settings, limit: Duration) -> Self {
        Self { subject, settings, limit, slept: Duration::ZERO }
    }

    /// Sleeps for longer with each attempt. False once the time is up.
    pub async fn pause(&mut self, attempt: u32, reason: &str) -> Result<bool> {
        let pause = (FIRST_PAUSE * 2u32.pow(attempt.min(8))).min(LONGEST_PAUSE).min(self.limit - self.slept);
        if !pause.is_zero() {
            self.subject.wait(pause.as_millis() as u32, reason).await?;
        }
        self.slept += pause;
        Ok(!pause.is_zero())
    }

    fn gave_up(&self, state: &str, reasons: Vec<String>) -> Problem {
        let limit = humantime::format_duration(self.limit);
        Problem::failed(format!("still not {state} after {limit}:\n  {}", some_of(reasons, "\n  ")))
    }

    pub async fn until_gone(&mut self, mut steps: Vec<&Step>) -> Result<()> {
        for attempt in 0.. {
            let found = live::read(self.subject, steps.iter().map(|step| step.target.clone()).collect()).await?;
            let remaining = steps.into_iter().zip(found).filter_map(|(step, live)| {
                let live = live.filter(|live| step.uid.as_deref() == Some(uid(live)))?;
                Some((step, format!("{}: {}", step.target.id, readiness::why_it_stays(&live))))
            });
            let reasons: Vec<_>;
            (steps, reasons) = remaining.unzip();
            let Some(reason) = reasons.first() else { break };
            if !self.pause(attempt, reason).await? {
                let hint = "Lectern never removes a finalizer: see to its controller, and then run this again";
                return Err(self.gave_up("gone", reasons).hint(hint));
            }
        }
        Ok(())
    }

    /// The objects as they were when each became ready.
    pub async fn until_ready(&mut self, targets: &[&Target]) -> Result<Vec<Json>> {
        let conditions = join_all(targets.iter().map(|target| self.awaited_condition(target))).await;
        let (mut objects, mut pending) = (vec![Json::Null; targets.len()], Vec::from_iter(0..targets.len()));
        for attempt in 0.. {
            let found = live::read(self.subject, pending.iter().map(|&at| targets[at].clone()).collect()).await?;
            let mut reasons = Vec::new();
            for (at, live) in std::mem::take(&mut pending).into_iter().zip(found) {
                let id = &targets[at].id;
                objects[at] =
                    live.ok_or_else(|| Problem::failed(format!("{id} was deleted before it was seen to be ready")))?;
                let mut verdict = readiness::judge(id, &objects[at], conditions[at]);
                if verdict == Readiness::Ready
                    && id.is_definition()
                    && !types::announces(self.subject, &objects[at]).await?
                {
                    verdict = Readiness::Pending("the server does not list its kind yet".into());
                }
                match verdict {
                    Readiness::Ready => {}
                    Readiness::Pending(_) if self.awaits_a_pod(id, &objects[at]).await => {}
                    Readiness::Pending(reason) => {
                        pending.push(at);
                        reasons.push(format!("{id}: {reason}"));
                    }
                    Readiness::Failed(reason) => {
                        let pods = self.pod_trouble(id, &objects[at]).await.unwrap_or_default();
                        return Err(Problem::failed(format!("{id} has failed: {reason}{pods}")));
                    }
                }
            }
            let Some(reason) = reasons.first() else { break };
            if !self.pause(attempt, reason).await? {
                let pods = join_all(pending.iter().map(|&at| self.pod_trouble(&targets[at].id, &objects[at]))).await;
                reasons.iter_mut().zip(pods).for_each(|(reason, pods)| reason.extend(pods));
                let hint = "the objects are written, and the next apply waits again; `wait_timeout` sets how long";
                return Err(self.gave_up("ready", reasons).hint(hint));
            }
        }
        Ok(objects)
    }

    /// A new custom resource has no status, which must not pass for ready if its definition promises one.
    async fn awaited_condition(&self, target: &Target) -> Option<&'a str> {
        if let Some(condition) = self.settings.wait_for.get(&target.id.kind) {
            return Some(condition);
        }
        let name = target.api.definition().filter(|_| target.id.stage() == Stage::CustomResources)?;
        let definition = self.lookup(Id::of_definition(name)).await?;
        readiness::promises_ready(&definition, &target.api.version).then_some("Ready")
    }

    /// Whether it is a claim that is bound only once a pod uses it, which may well be applied later.
    async fn awaits_a_pod(&self, id: &Id, live: &Json) -> bool {
        let name = text(&live["spec"]["storageClassName"]);
        let class =
            Id { group: "storage.k8s.io".into(), kind: "StorageClass".into(), namespace: None, name: name.into() };
        id.is("", "PersistentVolumeClaim")
            && !name.is_empty()
            && self.lookup(class).await.is_some_and(|class| class["volumeBindingMode"] == "WaitForFirstConsumer")
    }

    /// For what the credential need not be allowed to read.
    async fn lookup(&self, id: Id) -> Option<Json> {
        let api = types::served(self.subject, &id.group, "v1", &id.kind).await.ok()??;
        Target { id, api }.get(self.subject).await.ok()?
    }

    async fn pod_trouble(&self, id: &Id, live: &Json) -> Option<String> {
        let labels = live["spec"]["selector"]["matchLabels"].as_object()?;
        let selector: Vec<_> = labels.iter().map(|(name, value)| format!("{name}={}", text(value))).collect();
        let path = ["api", "v1", "namespaces", id.namespace.as_deref()?, "pods"];
        let pods = api::list(self.subject, &path, &selector.join(","), Detail::Whole).await.ok()?;
        pods.iter()
            .find_map(|pod| Some(format!("; pod {}: {}", text(&pod["metadata"]["name"]), readiness::pod_trouble(pod)?)))
    }
}
