//! Asks the server which kinds it serves, and where.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;

use lectern_sdk::{Json, Problem, Request, Result, Subject, join_all, try_join_all};
use serde::{Deserialize, Serialize};

use crate::api::{ENDPOINT, Refusal, items, text};
use crate::id::Id;

const CORE: [&str; 2] = ["api", "v1"];

/// A kind in one version of its API.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Type {
    pub group: String,
    pub version: String,
    pub kind: String,
    /// Empty until its definition is known.
    pub plural: String,
    pub namespaced: bool,
}

impl Type {
    pub fn api_version(&self) -> String {
        if self.group.is_empty() { self.version.clone() } else { format!("{}/{}", self.group, self.version) }
    }

    pub fn collection<'a>(&'a self, namespace: Option<&'a str>) -> Vec<&'a str> {
        let mut path = root(&self.group, &self.version);
        path.extend(namespace.into_iter().flat_map(|namespace| ["namespaces", namespace]));
        path.push(&self.plural);
        path
    }

    pub fn id_of(&self, object: &Json) -> Id {
        let (name, namespace) = (&object["metadata"]["name"], object["metadata"]["namespace"].as_str());
        Id {
            group: self.group.clone(),
            kind: self.kind.clone(),
            namespace: namespace.map(Into::into),
            name: text(name).into(),
        }
    }

    /// The name of its CustomResourceDefinition, if it can have one.
    pub fn definition(&self) -> Option<String> {
        (self.group.contains('.') && !self.plural.is_empty()).then(|| format!("{}.{}", self.plural, self.group))
    }

    /// What a CustomResourceDefinition serves.
    pub fn defined_by(definition: &Json) -> impl Iterator<Item = Self> {
        let spec = &definition["spec"];
        items(&spec["versions"]).iter().filter(|version| version["served"] == true).map(move |version| Self {
            group: text(&spec["group"]).into(),
            version: text(&version["name"]).into(),
            kind: text(&spec["names"]["kind"]).into(),
            plural: text(&spec["names"]["plural"]).into(),
            namespaced: spec["scope"] != "Cluster",
        })
    }
}

fn root<'a>(group: &'a str, version: &'a str) -> Vec<&'a str> {
    if group.is_empty() { vec!["api", version] } else { vec!["apis", group, version] }
}

thread_local!(static DOCUMENTS: RefCell<BTreeMap<String, Rc<Json>>> = RefCell::default());

/// A discovery document, which holds a list in `field`. Null if the server has none there.
async fn document(subject: &Subject, path: &[&str], field: &str) -> Result<Rc<Json>> {
    let place = path.join("/");
    let known = || DOCUMENTS.with_borrow(|all| all.get(&place).cloned());
    if let Some(document) = known() {
        return Ok(document);
    }
    let reply = subject.query(Request::get(ENDPOINT, path)).await?;
    // Another resource of the batch may have read the same reply.
    if let Some(document) = known() {
        return Ok(document);
    }
    let stranger = || {
        Problem::failed(format!("the answer to /{place} is not a Kubernetes API server's"))
            .hint("check the endpoint's URL")
    };
    let document = match reply.status {
        200 => reply.json::<Json>().ok().filter(|document| document.get(field).is_some()).ok_or_else(stranger)?,
        404 if path == CORE || path == ["apis"] => return Err(stranger()),
        // Any web server would say so, and that must not pass for an empty cluster.
        404 => Box::pin(document(subject, &CORE, "resources")).await.map(|_| Json::Null)?,
        _ => return Err(Refusal::of(&reply).problem(&format!("cannot read the server's kinds at /{place}"))),
    };
    Ok(DOCUMENTS.with_borrow_mut(|all| all.entry(place).or_insert(document.into()).clone()))
}

async fn served_where(
    subject: &Subject,
    group: &str,
    version: &str,
    test: impl Fn(&Json) -> bool,
) -> Result<Vec<Type>> {
    if group.is_empty() && version != CORE[1] {
        return Ok(Vec::new());
    }
    let document = document(subject, &root(group, version), "resources").await?;
    let resources = items(&document["resources"]).iter().filter(|it| test(it) && !text(&it["name"]).contains('/'));
    let describe = |resource: &Json| Type {
        group: group.into(),
        version: version.into(),
        kind: text(&resource["kind"]).into(),
        plural: text(&resource["name"]).into(),
        namespaced: resource["namespaced"] == true,
    };
    Ok(resources.map(describe).collect())
}

pub async fn served(subject: &Subject, group: &str, version: &str, kind: &str) -> Result<Option<Type>> {
    Ok(served_where(subject, group, version, |resource| resource["kind"] == kind).await?.pop())
}

/// Whether the server lists all that a definition serves, which it does a moment after it is established.
pub async fn announces(subject: &Subject, definition: &Json) -> Result<bool> {
    for api in Type::defined_by(definition) {
        DOCUMENTS.with_borrow_mut(|all| all.remove(&root(&api.group, &api.version).join("/")));
        if served(subject, &api.group, &api.version, &api.kind).await?.is_none() {
            return Ok(false);
        }
    }
    Ok(true)
}

/// The kind in the best version that has it.
pub async fn in_any_version(subject: &Subject, group: &str, kind: &str) -> Result<Option<Type>> {
    if group.is_empty() {
        return served(subject, group, CORE[1], kind).await;
    }
    let document = document(subject, &["apis", group], "versions").await?;
    let versions = items(&document["versions"]).iter().map(|it| served(subject, group, text(&it["version"]), kind));
    Ok(try_join_all(versions).await?.into_iter().flatten().next())
}

/// Every kind that can be listed and deleted, once each, and the problems with the APIs that did not answer.
pub async fn all_stored(subject: &Subject) -> Result<(Vec<Type>, Vec<Problem>)> {
    let groups = document(subject, &["apis"], "groups").await?;
    let versions = items(&groups["groups"]).iter().flat_map(|group| {
        items(&group["versions"]).iter().map(|version| (text(&group["name"]), text(&version["version"])))
    });
    let is_stored = |resource: &Json| {
        resource["kind"] != "Event"
            && ["list", "delete"].iter().all(|verb| items(&resource["verbs"]).contains(&(*verb).into()))
    };
    let reads = [("", CORE[1])]
        .into_iter()
        .chain(versions)
        .map(|(group, version)| served_where(subject, group, version, is_stored));
    let (mut types, mut problems) = (BTreeMap::new(), Vec::new());
    for read in join_all(reads).await {
        match read {
            Ok(found) => {
                found.into_iter().for_each(|it| _ = types.entry((it.group.clone(), it.kind.clone())).or_insert(it))
            }
            Err(problem) => problems.push(problem),
        }
    }
    Ok((types.into_values().collect(), problems))
}
