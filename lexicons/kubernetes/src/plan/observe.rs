//! Finds each declared object in the cluster, and decides whether it is this stack's to manage.

use std::collections::BTreeMap;

use lectern_sdk::{Json, Problem, Result, Subject, join_all};

use super::all_or_problems;
use crate::api::Target;
use crate::declared::{self, Declared, FIELD};
use crate::kinds::Settings;
use crate::ownership::{self, Origin, Owner};
use crate::types::{self, Type};
use crate::{fields, live, readiness};

pub struct Observed {
    /// With its labels, and without what `lifecycle.ignore` leaves alone.
    pub declared: Declared,
    pub target: Target,
    /// False while its definition, or this version of it, has yet to be applied.
    pub is_served: bool,
    pub live: Option<Json>,
    pub origin: Origin,
    pub is_being_adopted: bool,
}

struct Located {
    target: Target,
    /// The version to read it in. None if the server has no such kind yet.
    readable: Option<Type>,
}

/// In the order to apply them in.
pub async fn observe(subject: &Subject, settings: &Settings, objects: Vec<Declared>) -> Result<Vec<Observed>> {
    let located = all_or_problems(join_all(objects.iter().map(|it| locate(subject, settings, it, &objects))).await)?;
    let mut first = BTreeMap::new();
    for (object, Located { target, .. }) in objects.iter().zip(&located) {
        if let Some(earlier) = first.insert(&target.id, &object.source) {
            return Err(object.blame(Problem::invalid(format!("{} is also declared at {earlier}", target.id))));
        }
    }
    let readable = |it: &Located| Some(Target { id: it.target.id.clone(), api: it.readable.clone()? });
    let mut found = live::read(subject, located.iter().filter_map(readable).collect()).await?.into_iter();
    let observed = objects.into_iter().zip(located).map(|(declared, Located { target, readable })| {
        let live = readable.as_ref().and_then(|_| found.next()).flatten();
        let is_served = readable.as_ref() == Some(&target.api);
        let mut object =
            Observed { declared, target, is_served, live, origin: Origin::Created, is_being_adopted: false };
        object.claim(subject).map_err(|problem| object.declared.blame(problem))?;
        object.leave_ignored_fields(subject);
        object.declared.label(subject.context(), object.origin);
        Ok(object)
    });
    let mut observed = all_or_problems(observed.collect())?;
    observed.sort_by_key(|object| object.target.id.stage());
    Ok(observed)
}

async fn locate(subject: &Subject, settings: &Settings, object: &Declared, all: &[Declared]) -> Result<Located> {
    let Declared { group, version, kind, .. } = object;
    let located =
        |api: Type, readable| Located { target: Target { id: object.id(settings, api.namespaced), api }, readable };
    if let Some(served) = types::served(subject, group, version, kind).await? {
        return Ok(located(served.clone(), Some(served)));
    }
    let other = types::in_any_version(subject, group, kind).await?;
    if let Some(defined) = object.defined_in(all) {
        return Ok(located(defined, other));
    }
    if subject.options().upstream_changing && group.contains('.') {
        let namespaced = object.namespace.is_some() || (settings.namespace.is_some() && object.seems_namespaced(all));
        let guess = Type {
            group: group.clone(),
            version: String::new(),
            kind: kind.clone(),
            plural: String::new(),
            namespaced,
        };
        return Ok(located(Type { version: version.clone(), ..other.clone().unwrap_or(guess) }, other));
    }
    let hint = match other {
        Some(other) => format!("the server has it in `{}`", other.api_version()),
        None => "check the spelling; if another resource defines it, name that one in `depends_on`".into(),
    };
    let api_version = crate::api::text(&object.body.json["apiVersion"]);
    Err(object.blame(Problem::failed(format!("the server has no kind `{kind}` in `{api_version}`")).hint(hint)))
}

impl Observed {
    fn claim(&mut self, subject: &Subject) -> Result<()> {
        let (Some(live), id) = (&self.live, &self.target.id) else { return Ok(()) };
        if !live["metadata"]["deletionTimestamp"].is_null() {
            return Err(Problem::failed(format!("{id} is being deleted: {}", readiness::why_it_stays(live)))
                .hint("it can be created again once it is gone"));
        }
        match ownership::owner(subject.context(), live) {
            Owner::Us(origin) => self.origin = origin,
            Owner::Nobody if subject.options().adopt => (self.origin, self.is_being_adopted) = (Origin::Adopted, true),
            Owner::Nobody => {
                return Err(Problem::invalid(format!("{id} exists already, and this stack did not create it"))
                    .hint("to manage it from now on, set `lifecycle: { adopt: true }`"));
            }
            Owner::Other(owner) => {
                return Err(Problem::invalid(format!("{id} belongs to {owner}")).hint(
                    "to move it here, have that stack forget it, remove its `lectern/stack` label, and adopt it",
                ));
            }
        }
        Ok(())
    }

    /// Dropping a field that Lectern still manages would reset it, so such a field keeps its live value.
    fn leave_ignored_fields(&mut self, subject: &Subject) {
        let Some(live) = &self.live else { return };
        for at in subject.options().ignore.iter().filter_map(|at| at.strip_prefix(FIELD)) {
            let at = match at.strip_prefix("/stringData").filter(|_| self.declared.is_secret()) {
                Some(key) => format!("/data{key}"),
                None => at.into(),
            };
            let (body, managed) = (&mut self.declared.body, fields::managed(live, &[live]));
            match managed.pointer(&at) {
                Some(value) => declared::put(body, &at, value.clone(), self.target.id.is("", "Secret")),
                None => declared::remove(body, &at),
            }
        }
    }
}
