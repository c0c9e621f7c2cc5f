//! What deleting a Namespace or a CustomResourceDefinition would take along.

use lectern_sdk::{Json, Problem, Result, Subject, join_all};

use crate::api::{self, Detail, items, text};
use crate::id::Id;
use crate::ownership::{self, Owner};
use crate::types::{self, Type};

pub struct Contents {
    pub objects: Vec<(Id, Owner)>,
    /// Why there may be more.
    pub unseen: Vec<Problem>,
}

pub async fn held_by(subject: &Subject, container: &Id, live: &Json) -> Result<Contents> {
    let namespace = container.is_namespace().then_some(container.name.as_str());
    let (mut types, mut unseen) = match namespace {
        Some(_) => types::all_stored(subject).await?,
        None => (Type::defined_by(live).take(1).collect(), Vec::new()),
    };
    types.retain(|api| api.namespaced || namespace.is_none());
    let lists = types
        .iter()
        .map(|api| async move { api::list(subject, &api.collection(namespace), "", Detail::Metadata).await });
    let mut objects = Vec::new();
    for (api, list) in types.iter().zip(join_all(lists).await) {
        match list {
            Ok(list) => objects.extend(list.iter().filter_map(|object| {
                let (id, owner) = (api.id_of(object), ownership::owner(subject.context(), object));
                let is_incidental = namespace.is_some() && owner == Owner::Nobody && is_by_product(&id, object);
                (!is_incidental).then_some((id, owner))
            })),
            Err(refusal) if refusal.status == 404 => {}
            Err(refusal) => unseen.push(refusal.problem(&format!("cannot list {}", api.plural))),
        }
    }
    Ok(Contents { objects, unseen })
}

/// Whether the cluster made it, for the namespace or for another object.
fn is_by_product(id: &Id, object: &Json) -> bool {
    let metadata = &object["metadata"];
    !items(&metadata["ownerReferences"]).is_empty()
        || !text(&metadata["annotations"]["kubernetes.io/service-account.uid"]).is_empty()
        || matches!(
            (id.full_kind().as_str(), id.name.as_str()),
            ("Endpoints" | "Lease.coordination.k8s.io", _)
                | ("ServiceAccount", "default")
                | ("ConfigMap", "kube-root-ca.crt")
        )
}
