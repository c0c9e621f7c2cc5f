//! Lists what a stack has created, from the labels alone, for `--prune`.

use std::collections::BTreeSet;

use lectern_sdk::{Owned, Result, Subject, join_all, json, try_join_all};
use serde::Deserialize;

use crate::api::{self, Detail, Target};
use crate::id::some_of;
use crate::kinds::Config;
use crate::ownership::{self, Origin, Owner};
use crate::record::Record;
use crate::{plan, types};

pub async fn discover(scope: Subject) -> Result<Vec<Owned>> {
    let (scope, context) = (&scope, scope.context());
    let config = Option::<Config>::deserialize(&context.config)?.unwrap_or_default();
    let (types, unseen) = types::all_stored(scope).await?;
    unseen.iter().for_each(|problem| scope.warn(&format!("some kinds are not pruned: {}", problem.message)));
    let places: Vec<_> = match &config.prune_namespaces {
        Some(names) => types
            .iter()
            .filter(|api| api.namespaced)
            .flat_map(|api| names.iter().map(move |it| (api, Some(it.as_str()))))
            .collect(),
        None => types.iter().map(|api| (api, None)).collect(),
    };
    let selector = &ownership::selector(context);
    let lists = places.iter().map(|(api, namespace)| async move {
        api::list(scope, &api.collection(*namespace), selector, Detail::Metadata).await
    });
    let (mut found, mut forbidden) = (Vec::new(), BTreeSet::new());
    for ((api, _), list) in places.iter().zip(join_all(lists).await) {
        match list {
            Ok(list) => {
                let ours = list.iter().filter(|object| ownership::is_prunable(context, object));
                found.extend(ours.map(|object| Target { id: api.id_of(object), api: (*api).clone() }));
            }
            Err(refusal) if refusal.status == 403 => _ = forbidden.insert(&api.plural),
            Err(refusal) if refusal.status == 404 => {}
            Err(refusal) => return Err(refusal.problem(&format!("cannot list {}", api.plural))),
        }
    }
    if !forbidden.is_empty() {
        scope.warn(&format!("not pruned, since the credential may not list them: {}", some_of(forbidden, ", ")));
    }
    found.sort_by_key(|target| std::cmp::Reverse(target.id.stage()));
    let in_use = try_join_all(found.iter().map(|target| holds_our_objects(scope, target))).await?;
    Ok(found.iter().zip(in_use).filter(|(_, in_use)| !in_use).map(|(target, _)| owned(target)).collect())
}

/// Only the host knows which of them are declared, so their container waits for a later run.
async fn holds_our_objects(scope: &Subject, target: &Target) -> Result<bool> {
    if !target.id.is_container() {
        return Ok(false);
    }
    let Some(live) = target.get(scope).await? else { return Ok(false) };
    let contents = plan::held_by(scope, &target.id, &live).await?;
    Ok(contents.objects.iter().any(|(_, owner)| matches!(owner, Owner::Us(_))))
}

fn owned(Target { id, api }: &Target) -> Owned {
    let metadata = json!({"name": id.name, "namespace": id.namespace});
    Owned {
        kind: "object".into(),
        claim: id.to_string(),
        declaration: json!({"manifest": {"apiVersion": api.api_version(), "kind": id.kind, "metadata": metadata}})
            .into(),
        recorded: json!(Record::of_stray(ownership::tracked_name(id, Origin::Created))).into(),
    }
}
