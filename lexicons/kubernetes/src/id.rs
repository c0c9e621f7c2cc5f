//! Which object is meant, whatever its API version, and when it takes its turn.

use std::fmt;

use serde::{Deserialize, Serialize};

pub const DEFINITION_GROUP: &str = "apiextensions.k8s.io";
pub const DEFINITION_KIND: &str = "CustomResourceDefinition";

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Id {
    /// Empty for the core group.
    pub group: String,
    pub kind: String,
    pub namespace: Option<String>,
    pub name: String,
}

/// Objects are applied in this order, and deleted in the reverse.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Stage {
    Containers,
    /// What pods and bindings refer to.
    Prerequisites,
    Workloads,
    CustomResources,
    /// What makes the server call a workload, which would turn away the objects beside it until that runs.
    Extensions,
}

impl Id {
    pub fn of_definition(name: String) -> Self {
        Self { group: DEFINITION_GROUP.into(), kind: DEFINITION_KIND.into(), namespace: None, name }
    }

    pub fn is(&self, group: &str, kind: &str) -> bool {
        self.group == group && self.kind == kind
    }

    pub fn is_namespace(&self) -> bool {
        self.is("", "Namespace")
    }

    pub fn is_definition(&self) -> bool {
        self.is(DEFINITION_GROUP, DEFINITION_KIND)
    }

    /// Whether deleting it deletes other objects.
    pub fn is_container(&self) -> bool {
        self.is_namespace() || self.is_definition()
    }

    /// Such as `Deployment.apps`.
    pub fn full_kind(&self) -> String {
        if self.group.is_empty() { self.kind.clone() } else { format!("{}.{}", self.kind, self.group) }
    }

    pub fn stage(&self) -> Stage {
        match (self.group.as_str(), self.kind.as_str()) {
            _ if self.is_container() => Stage::Containers,
            ("admissionregistration.k8s.io" | "apiregistration.k8s.io", _) => Stage::Extensions,
            ("", "Pod" | "ReplicationController")
            | ("rbac.authorization.k8s.io", "RoleBinding" | "ClusterRoleBinding") => Stage::Workloads,
            ("" | "rbac.authorization.k8s.io" | "scheduling.k8s.io" | "storage.k8s.io" | "node.k8s.io", _) => {
                Stage::Prerequisites
            }
            ("apps" | "batch" | "autoscaling" | "policy" | "networking.k8s.io", _) => Stage::Workloads,
            _ => Stage::CustomResources,
        }
    }
}

/// Such as `Deployment.apps/shop/web`.
impl fmt::Display for Id {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        match &self.namespace {
            Some(namespace) => write!(out, "{}/{namespace}/{}", self.full_kind(), self.name),
            None => write!(out, "{}/{}", self.full_kind(), self.name),
        }
    }
}

/// The first few, and how many more there are.
pub fn some_of<T: ToString>(all: impl IntoIterator<Item = T>, separator: &str) -> String {
    const MOST_NAMED: usize = 8;
    let mut names: Vec<_> = all.into_iter().map(|it| it.to_string()).collect();
    if names.len() > MOST_NAMED {
        let more = names.split_off(MOST_NAMED).len();
        names.push(format!("and {more} more"));
    }
    names.join(separator)
}
