//! An object as the user declares it, checked and cleared of what only the server may set.

use lectern_sdk::{Context, Json, Problem, Result, Value, json};

use crate::api::text;
use crate::id::{DEFINITION_GROUP, DEFINITION_KIND, Id};
use crate::kinds::Settings;
use crate::ownership::{self, Origin};
use crate::secret;
use crate::types::Type;

pub const FIELD: &str = "/manifest";
const IDENTITY: [&str; 4] = ["/apiVersion", "/kind", "/metadata/name", "/metadata/namespace"];

/// What a manifest saved from `kubectl get` carries along. The first annotation repeats a Secret's values.
const SERVER_FIELDS: [&str; 11] = [
    "/metadata/annotations/kubectl.kubernetes.io~1last-applied-configuration",
    "/metadata/annotations/deployment.kubernetes.io~1revision",
    "/metadata/creationTimestamp",
    "/metadata/deletionGracePeriodSeconds",
    "/metadata/deletionTimestamp",
    "/metadata/generation",
    "/metadata/managedFields",
    "/metadata/resourceVersion",
    "/metadata/selfLink",
    "/metadata/uid",
    "/status",
];

/// The usual kinds without a namespace, for when the server cannot be asked.
const CLUSTER_KINDS: [&str; 11] = [
    "APIService",
    "CSIDriver",
    DEFINITION_KIND,
    "IngressClass",
    "MutatingWebhookConfiguration",
    "Namespace",
    "PersistentVolume",
    "PriorityClass",
    "RuntimeClass",
    "StorageClass",
    "ValidatingWebhookConfiguration",
];

pub struct Declared {
    pub group: String,
    pub version: String,
    pub kind: String,
    name: String,
    pub namespace: Option<String>,
    /// Without its namespace, which goes in the request's path.
    pub body: Value,
    /// Its file and line; empty for an object in the project file.
    pub source: String,
}

impl Declared {
    /// The object in a declaration's `manifest`. None while it is not known which one that is.
    pub fn inline(desired: &Value) -> Result<Option<Self>> {
        let identity = IDENTITY.map(|at| format!("{FIELD}{at}"));
        if identity.iter().any(|at| desired.has_unknown(at)) {
            return Ok(None);
        }
        if desired.has_sensitive("/namespace") || identity.iter().any(|at| desired.has_sensitive(at)) {
            let message = "an object's API version, kind, name and namespace are shown, so they cannot be sensitive";
            return Err(Problem::invalid(message).field(FIELD));
        }
        let object = Self::new(desired.marked()["manifest"].take().into(), String::new());
        object.map(Some).map_err(|problem| problem.field(FIELD))
    }

    pub fn new(mut body: Value, source: String) -> Result<Self> {
        let refuse = |why: &str| Problem::invalid(located(&source, why));
        let field = |at: &str| match body.json.pointer(at) {
            None | Some(Json::Null) => Ok(None),
            Some(Json::String(text)) => Ok(Some(text.clone()).filter(|text| !text.is_empty())),
            Some(_) => Err(refuse(&format!("`{}` must be text", dotted(at))).hint("put it in quotes")),
        };
        let required = |at| {
            field(at)?.ok_or_else(|| refuse(&format!("a Kubernetes object needs `{}`, and this has none", dotted(at))))
        };
        if text(&body.json["apiVersion"]).starts_with("kustomize.config.") || source.contains("kustomization.y") {
            return Err(refuse("this is a kustomization").hint("save the output of `kubectl kustomize`, and name that"));
        }
        if body.json["sops"].is_object() {
            return Err(refuse("this is encrypted with SOPS").hint("declare it as an `object` that uses `secrets`"));
        }
        let (api_version, kind) = (required("/apiVersion")?, required("/kind")?);
        let name = required("/metadata/name").map_err(|problem| match body.json["metadata"].get("generateName") {
            Some(_) => problem.hint("an object with `generateName` could not be found again, so give it a name"),
            None => problem,
        })?;
        let namespace = field("/metadata/namespace")?;
        let (group, version) = api_version.split_once('/').unwrap_or(("", &api_version));
        let named_group = api_version.contains('/').then_some(group);
        let is_odd = |part: &&str| matches!(*part, "" | "." | "..") || part.contains(['/', '%', '\\']);
        if let Some(odd) =
            [version, &kind, &name].into_iter().chain(namespace.as_deref()).chain(named_group).find(is_odd)
        {
            return Err(refuse(&format!("`{odd}` cannot be part of an API version, a kind, a name or a namespace")));
        }
        SERVER_FIELDS.iter().chain(&["/metadata/namespace"]).for_each(|at| remove(&mut body, at));
        // The server would count an empty field as managed, with all that others put in it. Charts leave many so.
        // In a custom resource a null may mean something, and under `data` it is an empty text.
        let tidied = if group.contains('.') || body.json["spec"].is_null() { "/metadata" } else { "" };
        drop_nulls(body.json.pointer_mut(tidied).expect("it has a name"), tidied, &body.unknown);
        if body.json["metadata"]["annotations"] == json!({}) {
            remove(&mut body, "/metadata/annotations");
        }
        match body.json["metadata"].get_mut("labels") {
            Some(Json::Object(labels)) => labels.retain(|name, _| !ownership::is_our_label(name)),
            None | Some(Json::Null) => {}
            Some(_) => return Err(refuse("`metadata.labels` must be a map")),
        }
        if group.is_empty() && kind == "Secret" {
            secret::encode(&mut body).map_err(|why| refuse(&why))?;
        }
        Ok(Self { group: group.into(), version: version.into(), kind, name, namespace, body, source })
    }

    pub fn is_secret(&self) -> bool {
        self.group.is_empty() && self.kind == "Secret"
    }

    pub fn id(&self, settings: &Settings, namespaced: bool) -> Id {
        let given = self.namespace.as_deref().or(settings.namespace.as_deref()).filter(|it| !it.is_empty());
        let namespace = namespaced.then(|| given.unwrap_or("default").into());
        Id { group: self.group.clone(), kind: self.kind.clone(), namespace, name: self.name.clone() }
    }

    /// Its type, if a definition among `objects` serves it.
    pub fn defined_in(&self, objects: &[Self]) -> Option<Type> {
        let definitions = objects.iter().filter(|it| it.group == DEFINITION_GROUP && it.kind == DEFINITION_KIND);
        let mut types = definitions.flat_map(|definition| Type::defined_by(&definition.body.json));
        types.find(|it| (&it.group, &it.version, &it.kind) == (&self.group, &self.version, &self.kind))
    }

    pub fn seems_namespaced(&self, objects: &[Self]) -> bool {
        let by_name = || !self.kind.starts_with("Cluster") && !CLUSTER_KINDS.contains(&self.kind.as_str());
        self.defined_in(objects).map_or_else(by_name, |defined| defined.namespaced)
    }

    pub fn label(&mut self, context: &Context, origin: Origin) {
        if !self.body.unknown.iter().any(|at| at == "/metadata/labels") {
            for (name, value) in ownership::labels(context, origin) {
                self.body.json["metadata"]["labels"][name] = value.into();
            }
        }
    }

    /// A text that the server gave about this object, fit to be shown.
    pub fn scrub(&self, text: &str) -> String {
        if self.is_secret() { secret::scrub(&self.body.json, text) } else { text.into() }
    }

    /// Says where the object is declared, and keeps a Secret's values out.
    pub fn blame(&self, problem: Problem) -> Problem {
        let message = located(&self.source, &self.scrub(&problem.message));
        Problem { message, ..problem }.field(if self.source.is_empty() { FIELD } else { "/path" })
    }
}

fn located(source: &str, text: &str) -> String {
    if source.is_empty() { text.into() } else { format!("{source}: {text}") }
}

fn drop_nulls(json: &mut Json, at: &str, unknown: &[String]) {
    match json {
        Json::Object(map) => map.retain(|key, part| {
            let at = child(at, key);
            drop_nulls(part, &at, unknown);
            !part.is_null() || unknown.contains(&at)
        }),
        Json::Array(list) => {
            list.iter_mut().zip(0..).for_each(|(part, i)| drop_nulls(part, &format!("{at}/{i}"), unknown))
        }
        _ => {}
    }
}

pub fn dotted(pointer: &str) -> String {
    pointer.split('/').skip(1).map(unescape).collect::<Vec<_>>().join(".")
}

pub fn child(pointer: &str, key: &str) -> String {
    format!("{pointer}/{}", key.replace('~', "~0").replace('/', "~1"))
}

fn unescape(key: &str) -> String {
    key.replace("~1", "/").replace("~0", "~")
}

/// Takes a key out of its map, with the marks at and below it.
pub fn remove(value: &mut Value, pointer: &str) {
    let Some((parent, key)) = pointer.rsplit_once('/') else { return };
    if value.json.pointer_mut(parent).and_then(Json::as_object_mut).and_then(|map| map.remove(&unescape(key))).is_some()
    {
        forget_marks(value, pointer);
    }
}

/// Sets a field whose parent exists. It is sensitive if `is_secret`, or if what it replaces was.
pub fn put(value: &mut Value, pointer: &str, part: Json, is_secret: bool) {
    let is_sensitive = is_secret || value.has_sensitive(pointer);
    if let Some(place) = value.json.pointer_mut(pointer) {
        *place = part;
    } else if let Some((parent, key)) = pointer.rsplit_once('/')
        && let Some(Json::Object(map)) = value.json.pointer_mut(parent)
    {
        map.insert(unescape(key), part);
    } else {
        return;
    }
    forget_marks(value, pointer);
    value.sensitive.extend(is_sensitive.then(|| pointer.into()));
}

fn forget_marks(value: &mut Value, pointer: &str) {
    let is_elsewhere = |mark: &String| mark != pointer && !mark.starts_with(&format!("{pointer}/"));
    value.unknown.retain(is_elsewhere);
    value.sensitive.retain(is_elsewhere);
}
