//! Lists what a stack owns, from the markers alone.

use lectern_sdk::{Json, Owned, Result, Subject, json, try_join_all};

use crate::api::{Api, List, text};
use crate::kinds::{disk_claim, domain_claim, domains_of, is_preview};
use crate::ownership::{INLINE_DISK_MARKER, Mark, mark, variable};
use crate::record::Record;
use crate::resource::workspace_claim;
use crate::variables::ENV;

pub async fn discover(scope: Subject) -> Result<Vec<Owned>> {
    let api = Api::new(&scope, true);
    let services = api.services().await?;
    let groups = api.list(List::new(&["env-groups"], "envGroup").filter("ownerId", &api.owner().await?)).await?;
    let services = services.iter().filter(|it| !is_preview(it)).map(|it| owned_with_service(&scope, &api, it));
    let groups = groups.iter().map(|group| owned_group(&scope, &api, text(&group["id"])));
    let (services, groups) = futures::future::try_join(try_join_all(services), try_join_all(groups)).await?;
    Ok(services.into_iter().flatten().chain(groups.into_iter().flatten()).collect())
}

fn owned(kind: &str, claim: String, live: &Json, service: Option<&str>) -> Owned {
    let mut declaration = json!({"name": live["name"]});
    if let Some(service) = service {
        declaration["service_id"] = service.into();
    }
    let record = Record { id: Some(text(&live["id"]).into()), parent: service.map(str::to_owned), ..Record::default() };
    Owned { kind: kind.into(), claim, declaration: declaration.into(), recorded: record.to_json().into() }
}

/// A service of ours, after the domains and the disk that were added to it.
async fn owned_with_service(scope: &Subject, api: &Api, service: &Json) -> Result<Vec<Owned>> {
    let (id, kind) = (text(&service["id"]), text(&service["type"]));
    let is_theirs = |seen: &[Json]| matches!(mark(scope.context(), &json!(seen)), Mark::Theirs(_));
    let variables = Json::from(api.list_until(&ENV.of_service(id), is_theirs).await?);
    if mark(scope.context(), &variables) != Mark::Ours {
        return Ok(Vec::new());
    }
    let mut found = Vec::new();
    if matches!(kind, "web_service" | "static_site") {
        let domains = api.list(domains_of(id)).await?;
        for domain in domains.iter().filter(|domain| text(&domain["redirectForName"]).is_empty()) {
            found.push(owned("custom_domain", domain_claim(text(&domain["name"])), domain, Some(id)));
        }
    }
    let disk = &service["serviceDetails"]["disk"];
    if disk.is_object() && variable(&variables, INLINE_DISK_MARKER).is_none() {
        found.push(owned("disk", disk_claim(id), disk, Some(id)));
    }
    found.push(owned(kind, workspace_claim(scope, "service", text(&service["name"])), service, None));
    Ok(found)
}

async fn owned_group(scope: &Subject, api: &Api, id: &str) -> Result<Option<Owned>> {
    let group =
        api.get(&["env-groups", id]).await?.filter(|group| mark(scope.context(), &group["envVars"]) == Mark::Ours);
    Ok(group.map(|group| owned("env_group", workspace_claim(scope, "env group", text(&group["name"])), &group, None)))
}
