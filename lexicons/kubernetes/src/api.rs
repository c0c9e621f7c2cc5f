//! Requests to the API server, and what its replies mean.

use std::collections::BTreeSet;

use lectern_sdk::{Effect, Json, Problem, Reply, Request, Result, Subject, Value, json};
use serde::{Deserialize, Serialize};

use crate::id::{Id, some_of};
use crate::types::Type;

pub const ENDPOINT: &str = "api";
/// One field manager for all resources, so that an object can pass between them untouched.
pub const MANAGER: &str = "lectern";
/// No object has this version. An apply that asks for it creates the object, and is refused if there is one.
const NO_VERSION: &str = "1";
const PAGE: &str = "500";
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,application/json";

pub fn text(json: &Json) -> &str {
    json.as_str().unwrap_or_default()
}

pub fn items(json: &Json) -> &[Json] {
    json.as_array().map_or(&[], Vec::as_slice)
}

pub fn uid(live: &Json) -> &str {
    text(&live["metadata"]["uid"])
}

/// An object, and the API that serves it.
#[derive(Clone, Serialize, Deserialize)]
pub struct Target {
    pub id: Id,
    pub api: Type,
}

impl Target {
    pub fn collection(&self) -> Vec<&str> {
        self.api.collection(self.id.namespace.as_deref())
    }

    fn request(&self, method: &str) -> Request {
        Request::new(ENDPOINT, method, &[self.collection(), vec![&self.id.name]].concat())
    }

    /// None only if the server says that there is no such object.
    pub async fn get(&self, subject: &Subject) -> Result<Option<Json>> {
        let reply = subject.query(self.request("GET")).await?;
        match reply.status {
            200 => self.object_in(&reply).map(Some),
            404 => Ok(None),
            _ => Err(Refusal::of(&reply).problem(&format!("cannot read {}", self.id))),
        }
    }

    pub fn object_in(&self, reply: &Reply) -> Result<Json> {
        let object = reply.json::<Json>().ok().filter(|object| object["metadata"]["name"] == self.id.name);
        object.ok_or_else(|| Problem::failed(format!("asked for {}, the server answered with something else", self.id)))
    }

    pub fn apply(&self, body: &Value, force: bool) -> Request {
        let request = with_manager(self.request("PATCH")).header("Content-Type", "application/apply-patch+yaml");
        if force { request.query("force", "true") } else { request }.json(body.clone())
    }

    /// An apply that the server refuses unless the object is still `live`, or is still missing.
    pub fn apply_to(&self, live: Option<&Json>, body: &Value, force: bool) -> Request {
        let (field, value) = live.map_or(("resourceVersion", NO_VERSION), |live| ("uid", uid(live)));
        let mut body = body.clone();
        body.json["metadata"][field] = value.into();
        self.apply(&body, force)
    }

    pub fn patch(&self, operations: Json) -> Request {
        with_manager(self.request("PATCH")).header("Content-Type", "application/json-patch+json").json(operations)
    }

    pub fn create(&self, body: &Value) -> Request {
        with_manager(Request::new(ENDPOINT, "POST", &self.collection())).json(body.clone())
    }

    /// Deletes this very object, and not one that has taken its name. Whether it went is seen by watching it.
    pub fn delete(&self, live: &Json) -> Effect {
        let options = json!({"preconditions": {"uid": uid(live)}, "propagationPolicy": "Background"});
        Effect::new(self.request("DELETE").json(options)).accept(&[404, 409])
    }
}

fn with_manager(request: Request) -> Request {
    request.query("fieldManager", MANAGER).query("fieldValidation", "Strict")
}

pub async fn dry_run(subject: &Subject, request: Request) -> Result<Reply> {
    subject.query(request.query("dryRun", "All")).await
}

#[derive(Clone, Copy, PartialEq)]
pub enum Detail {
    Whole,
    Metadata,
}

/// Every page of a collection.
pub async fn list(subject: &Subject, path: &[&str], selector: &str, detail: Detail) -> Result<Vec<Json>, Refusal> {
    let mut request = Request::get(ENDPOINT, path).query("limit", PAGE);
    if !selector.is_empty() {
        request = request.query("labelSelector", selector);
    }
    if detail == Detail::Metadata {
        request = request.header("Accept", METADATA_ONLY);
    }
    let (mut found, mut next) = (Vec::new(), request.clone());
    loop {
        let reply = subject.query(next).await.map_err(|problem| Refusal::unanswered(problem.message))?;
        if reply.status != 200 {
            return Err(Refusal::of(&reply));
        }
        let page = reply.json::<Json>().ok().filter(|page| page.get("items").is_some());
        let mut page = page.ok_or_else(|| Refusal::unanswered("the answer is not a list".into()))?;
        found.extend(page["items"].as_array_mut().map(std::mem::take).unwrap_or_default());
        match text(&page["metadata"]["continue"]) {
            "" => return Ok(found),
            token => next = request.clone().query("continue", token),
        }
    }
}

/// A reply that is not a success.
pub struct Refusal {
    /// 0 if there was no reply to go by.
    pub status: i32,
    pub message: String,
    causes: Json,
}

impl Refusal {
    pub fn of(reply: &Reply) -> Self {
        let (status, mut body) = (reply.status, reply.json::<Json>().unwrap_or_default());
        let message = body["message"].as_str().map_or_else(|| reply.complaint(), Into::into);
        Self { status, message, causes: body.pointer_mut("/details/causes").map(Json::take).unwrap_or_default() }
    }

    fn unanswered(message: String) -> Self {
        Self { status: 0, message, causes: Json::Null }
    }

    /// Each field that another manager has set to another value, with that manager.
    pub fn conflicts(&self) -> Vec<String> {
        let conflicts = items(&self.causes).iter().filter(|cause| cause["reason"] == "FieldManagerConflict");
        let describe = |cause: &Json| {
            let (field, message) = (text(&cause["field"]).trim_start_matches('.'), text(&cause["message"]));
            format!("`{field}` from `{}`", message.split('"').nth(1).unwrap_or(message))
        };
        conflicts.map(describe).collect()
    }

    /// The fields that it is about.
    pub fn fields(&self) -> String {
        let fields = items(&self.causes).iter().map(|cause| format!("`{}`", text(&cause["field"])));
        some_of(fields.collect::<BTreeSet<_>>(), ", ")
    }

    /// Whether the object is not the one that [`Target::apply_to`] expected.
    pub fn is_about_identity(&self) -> bool {
        (self.status == 409 && self.message.starts_with("Operation cannot be fulfilled"))
            || items(&self.causes).iter().any(|cause| cause["field"] == "metadata.uid")
    }

    /// Whether the object itself is at fault. The server answers 500 to one that does not fit its schema.
    pub fn is_about_content(&self) -> bool {
        matches!(self.status, 400 | 422) || (self.status == 500 && self.message.contains("typed patch object"))
    }

    /// Whether it lacks something that the object refers to, such as its namespace or a service account.
    pub fn is_about_something_missing(&self) -> bool {
        self.status == 404 || (self.status == 403 && self.message.contains(" found"))
    }

    pub fn problem(&self, what: &str) -> Problem {
        let status = if self.status == 0 { String::new() } else { format!(" ({})", self.status) };
        let problem = Problem::failed(format!("{what}: {}{status}", self.message));
        match self.status {
            401 => problem.hint("the server does not accept the credential; it may have expired"),
            403 if self.message.contains("cannot patch") => {
                problem.hint("a plan is a dry run, which needs the same permissions as the apply")
            }
            _ => problem,
        }
    }
}
