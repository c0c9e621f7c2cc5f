//! Projects and their environments.

use async_trait::async_trait;
use lectern_sdk::{Json, Result, json};

use super::common;
use crate::api::{List, items, text};
use crate::compare::Difference;
use crate::draft::{Draft, Path};
use crate::field::{Field, Update, boolean, list, nonempty};
use crate::form::Form;
use crate::resource::{About, Job, Output, Resource};

fn environments_of(project: &str) -> List {
    List::new(&["environments"], "environment").filter("projectId", project)
}

pub struct Project;

#[async_trait(?Send)]
impl Resource for Project {
    fn about(&self) -> About {
        About {
            noun: "project",
            description: "A project, which groups environments. Render deletes only an empty one.",
            collection: "projects",
            envelope: "project",
        }
    }

    fn fields(&self, _declared: &Json) -> Vec<Field> {
        let description = "Names of environments with default settings to create in it. None is ever removed. \
                           For more control, use the `environment` kind instead.";
        vec![
            common::name("Its name in the workspace."),
            common::lookup(),
            Field::new("environments", list(nonempty()), description)
                .at("/environments")
                .form(Form::Names)
                .update(Update::Apart)
                .default(json!([]))
                .affects(&["environments"]),
        ]
    }

    fn output_names(&self) -> Vec<Output> {
        vec![Output::plain("environments", "The id of each of `environments`, by name; under `lookup`, of all.")]
    }

    async fn observe(&self, job: &Job, mut live: Json) -> Result<Json> {
        let declared = items(job.declared.get("environments"));
        if job.is_lookup() || !declared.is_empty() {
            let all = job.api.list(environments_of(text(&live["id"]))).await?;
            live["environments"] =
                all.iter().filter(|it| job.is_lookup() || declared.contains(&it["name"])).cloned().collect();
        }
        Ok(live)
    }

    async fn update(&self, job: &Job, draft: &mut Draft, live: &Json, difference: &Difference) -> Result<()> {
        job.patch(draft, live, difference.patch());
        let wanted = difference.encoded("environments").map_or(0, |_| items(job.declared.get("environments")).len());
        for position in 0..wanted {
            let name = &job.declared.get("environments")[position];
            if !items(&live["environments"]).iter().any(|environment| environment["name"] == *name) {
                let name = job.declared.marked(&format!("/environments/{position}"));
                draft.add(Path::new("environments").call("POST", json!({"name": name, "projectId": live["id"]})));
            }
        }
        Ok(())
    }

    async fn outputs(&self, _job: &Job, live: &Json) -> Result<Json> {
        let ids: Json = items(&live["environments"]).iter().map(|it| (text(&it["name"]), it["id"].clone())).collect();
        Ok(json!({"environments": ids}))
    }
}

pub struct Environment;

#[async_trait(?Send)]
impl Resource for Environment {
    fn about(&self) -> About {
        About {
            noun: "environment",
            description: "An environment of a project. Resources join it through their `environment_id`. \
                          Render deletes only an empty one.",
            collection: "environments",
            envelope: "environment",
        }
    }

    fn fields(&self, _declared: &Json) -> Vec<Field> {
        vec![
            common::name("Its name in the project."),
            common::lookup(),
            Field::new("project_id", nonempty(), "The `id` of its project.")
                .at("/projectId")
                .update(Update::Replace)
                .required(),
            Field::new("protected", boolean(), "Lets only admins make destructive changes.")
                .at("/protectedStatus")
                .form(Form::Switch("protected", "unprotected")),
            Field::new("network_isolation", boolean(), "Blocks private traffic to and from other environments.")
                .at("/networkIsolationEnabled")
                .absent(false),
            common::ip_allow_list("/ipAllowList", "Who may reach its resources from outside Render."),
        ]
    }

    fn parent(&self) -> Option<(&'static str, &'static str)> {
        Some(("project_id", "projectId"))
    }

    fn claim(&self, job: &Job, name: &str) -> Option<String> {
        Some(format!("environment {name} of {}", job.parent_id()?))
    }

    async fn by_name(&self, job: &Job, name: &str) -> Result<Vec<Json>> {
        let projects = List::new(&["projects"], "project").filter("ownerId", &job.api.owner().await?);
        match job.parent_among(&job.api.list(projects).await?)? {
            Some(project) => job.fetch_named(environments_of(text(&project["id"])), name).await,
            None => Ok(Vec::new()),
        }
    }

    async fn create(&self, job: &Job, draft: &mut Draft, body: Json, _replaced: Option<&Json>) -> Result<()> {
        job.create(draft, body);
        Ok(())
    }
}
