//! Variables and secret files that services share.

use async_trait::async_trait;
use lectern_sdk::{Json, Result, json};

use super::common;
use crate::compare::Difference;
use crate::declared::Declared;
use crate::draft::Draft;
use crate::field::Field;
use crate::resource::{About, Job, Output, Resource};
use crate::variables::{self, ENV, FILES};

pub struct EnvGroup;

#[async_trait(?Send)]
impl Resource for EnvGroup {
    fn about(&self) -> About {
        About {
            noun: "env group",
            description: "Variables and secret files that services share through their `env_groups`.",
            collection: "env-groups",
            envelope: "envGroup",
        }
    }

    fn fields(&self, _declared: &Json) -> Vec<Field> {
        let own = [common::name("Its name in the workspace."), common::lookup(), common::environment_id()];
        own.into_iter().chain(variables::fields()).collect()
    }

    fn output_names(&self) -> Vec<Output> {
        vec![variables::output_name()]
    }

    fn is_marked(&self) -> bool {
        true
    }

    fn check(&self, declared: &Declared) -> Result<()> {
        variables::check(declared)
    }

    async fn create(&self, job: &Job, draft: &mut Draft, mut body: Json, _replaced: Option<&Json>) -> Result<()> {
        for bag in [ENV, FILES] {
            body[bag.list] = bag.initial(job, draft, None);
        }
        job.create_in_workspace(draft, body).await
    }

    async fn update(&self, job: &Job, draft: &mut Draft, live: &Json, difference: &Difference) -> Result<()> {
        for bag in [ENV, FILES] {
            bag.reconcile(job, draft, &job.path(live), live);
        }
        job.patch(draft, live, difference.patch());
        common::move_environment(job, draft, live, difference);
        Ok(())
    }

    async fn outputs(&self, job: &Job, live: &Json) -> Result<Json> {
        Ok(json!({"env": variables::output(job, live)}))
    }
}
