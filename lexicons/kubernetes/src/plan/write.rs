//! Plans one declared object, by the server's dry run.

use std::collections::BTreeSet;

use lectern_sdk::{Action, Effect, Entry, Json, Problem, Reply, Result, Subject, Value};

use super::observe::Observed;
use super::storage;
use crate::api::{self, Refusal, text};
use crate::difference::{self, Sides};
use crate::id::{Id, Stage, some_of};
use crate::kinds::Settings;
use crate::ownership::Origin;
use crate::{fields, secret, sharing};

const UNTRIED: &str = "the server cannot try this yet, and does so before it is written";

#[derive(Default)]
pub struct Write {
    pub entry: Option<Entry>,
    /// Makes way for a replacement.
    pub delete: Option<Effect>,
    pub effect: Option<Effect>,
    /// Makes the declared fields Lectern's alone.
    pub takeover: Option<Effect>,
    pub is_untried: bool,
    /// The server's refusal of a custom resource, which stands unless its definition changes first.
    objection: Option<Problem>,
}

/// What will be applied before an object, and may be what the server misses now.
pub struct Upcoming<'a> {
    created: Vec<&'a Id>,
    has_upstream: bool,
}

impl<'a> Upcoming<'a> {
    pub fn of(subject: &Subject, observed: &'a [Observed]) -> Self {
        let created = observed.iter().filter(|object| object.live.is_none()).map(|object| &object.target.id);
        Self { created: created.collect(), has_upstream: subject.options().upstream_changing }
    }

    pub fn creates_namespace_of(&self, id: &Id) -> bool {
        self.created.iter().any(|it| it.is_namespace() && id.namespace.as_ref() == Some(&it.name))
    }

    fn may_settle(&self, id: &Id, refusal: &Refusal) -> bool {
        let words = || refusal.message.split([' ', '"', '/']);
        let is_missed = |other: &&Id| other.stage() < id.stage() && words().any(|word| word == other.name);
        let may_be_redefined = refusal.is_about_content() && id.stage() == Stage::CustomResources;
        let is_missing = refusal.is_about_something_missing();
        (self.has_upstream && (is_missing || may_be_redefined)) || (is_missing && self.created.iter().any(is_missed))
    }
}

impl Write {
    pub fn excuse(&mut self, object: &Observed, changing: &BTreeSet<&Id>) -> Result<()> {
        let is_redefined = object.target.api.definition().is_some_and(|it| changing.contains(&Id::of_definition(it)));
        self.objection.take().filter(|_| !is_redefined).map_or(Ok(()), Err)
    }
}

pub async fn plan(subject: &Subject, settings: &Settings, object: &Observed, upcoming: &Upcoming<'_>) -> Result<Write> {
    let planner = ObjectPlanner { subject, settings, object, upcoming };
    let (Observed { declared, target, live, .. }, id) = (object, &object.target.id);
    if live.is_some() && !object.is_being_adopted && subject.ignores("/path") {
        return Ok(Write::default());
    }
    if !object.is_served || !declared.body.unknown.is_empty() || upcoming.creates_namespace_of(id) {
        return Ok(planner.untried());
    }
    let mut reply = api::dry_run(subject, target.apply(&declared.body, false)).await?;
    let conflicts = if reply.status == 409 { Refusal::of(&reply).conflicts() } else { Vec::new() };
    if !conflicts.is_empty() {
        reply = api::dry_run(subject, target.apply(&declared.body, true)).await?;
    }
    if matches!(reply.status, 200 | 201) {
        return planner.tried(&reply, conflicts).map_err(|problem| declared.blame(problem));
    }
    let refusal = Refusal::of(&reply);
    let mut problem = refusal.problem(&format!("the server refuses {id}"));
    if let Some(live) = live.as_ref().filter(|_| refusal.status == 422)
        && planner.is_valid_as_new().await?
    {
        return planner.replacement(live, &refusal).await.map_err(|problem| declared.blame(problem));
    }
    if upcoming.may_settle(id, &refusal) {
        return Ok(planner.untried());
    }
    if refusal.is_about_something_missing() {
        problem = problem.hint("if another resource creates what is missing, name that one in `depends_on`");
    }
    if refusal.message.contains("already allocated") {
        problem = problem
            .hint("if a Service that you have dropped or renamed holds it, delete that one in an apply of its own");
    }
    match refusal.is_about_content() {
        true => Ok(Write { objection: Some(declared.blame(problem)), ..planner.untried() }),
        false => Err(declared.blame(problem)),
    }
}

struct ObjectPlanner<'a> {
    subject: &'a Subject,
    settings: &'a Settings,
    object: &'a Observed,
    upcoming: &'a Upcoming<'a>,
}

impl ObjectPlanner<'_> {
    fn write(&self, before: Option<Json>, notes: &[String], force: bool) -> Write {
        let Observed { declared, target, live, is_being_adopted, .. } = self.object;
        let action = match before {
            None => Action::Create,
            Some(_) if *is_being_adopted => Action::Adopt,
            Some(_) => Action::Update,
        };
        let mut before = before.map(|json| Value { json, ..Value::default() });
        if let Some(before) = before.as_mut().filter(|_| declared.is_secret()) {
            secret::hide(before);
        }
        let mut entry =
            Entry { before, after: Some(declared.body.clone()), ..Entry::new(target.id.to_string(), action) };
        if !notes.is_empty() {
            entry = entry.detail("note", declared.scrub(&some_of(notes, "\n")));
        }
        let mut effect = Effect::new(match self.upcoming.creates_namespace_of(&target.id) {
            true => target.apply(&declared.body, force),
            false => target.apply_to(live.as_ref(), &declared.body, force),
        });
        if target.api.plural.is_empty() {
            effect = effect.unknown(format!("/path/{}", target.collection().len() - 1));
        }
        Write { entry: Some(entry), effect: Some(effect), ..Write::default() }
    }

    fn untried(&self) -> Write {
        let before = self.object.live.as_ref().map(|live| fields::managed(live, &[live]));
        // The plan says why a preview is one, and a new object is shown whole in any case.
        let is_news = before.is_some() && self.object.declared.body.unknown.is_empty();
        let notes = Vec::from_iter(is_news.then(|| UNTRIED.into()));
        Write { is_untried: true, ..self.write(before, &notes, self.settings.force_conflicts) }
    }

    fn tried(&self, reply: &Reply, conflicts: Vec<String>) -> Result<Write> {
        let Observed { declared, target, live, origin, .. } = self.object;
        let result = target.object_in(reply)?;
        // The server also sees a conflict between two spellings of one value, such as `0.5` and `500m`.
        let force = self.settings.force_conflicts || !conflicts.is_empty();
        let conflicts = match live {
            Some(live) if !conflicts.is_empty() && !fields::overrules_others(live, &result) => Vec::new(),
            _ => conflicts,
        };
        if !conflicts.is_empty() && !self.settings.force_conflicts {
            let message = format!("{} has a conflict: this would take {}", target.id, some_of(conflicts, ",\n  "));
            let hint = "another manager has set another value: to overrule it, set `force_conflicts: true`; \
                        to leave the field to it, drop the field from the manifest";
            return Err(Problem::failed(message).hint(hint));
        }
        let write = match live {
            None => self.write(None, &[], force),
            Some(live) => {
                let [now, then] = [live, &result].map(|object| fields::managed(object, &[live, &result]));
                let takeover = sharing::takeover(&result, *origin);
                if now == then && !fields::ownership_differs(live, &result) && takeover.is_none() {
                    return Ok(Write::default());
                }
                let sides = Sides { live: Some(&now), result: Some(&then), declared: Some(&declared.body.json) };
                let mut notes: Vec<_> = conflicts.iter().map(|conflict| format!("takes {conflict}")).collect();
                sides.surprises("", declared.body.sensitive.is_empty() && !declared.is_secret(), &mut notes);
                difference::casualties("", live, &result, &now, &mut notes);
                notes.extend(sharing::dropped_in_vain(live, &result));
                let tools = takeover.iter().flat_map(|takeover| &takeover.managers);
                notes.extend(tools.map(|tool| format!("the declared fields pass from `{tool}` to Lectern")));
                if now == then {
                    notes.push(match fields::ours(live).map(|entry| text(&entry["apiVersion"])) {
                        Some(earlier) if earlier != target.api.api_version() => {
                            format!("it was applied as `{earlier}`")
                        }
                        _ => "no value changes, only which fields Lectern manages".into(),
                    });
                }
                let takeover = takeover.map(|takeover| Effect::new(target.patch(takeover.patch)));
                Write { takeover, ..self.write(sides.before(), &notes, force) }
            }
        };
        for (_, warning) in reply.headers.iter().filter(|(name, _)| name == "warning") {
            let quoted = warning.find('"').and_then(|start| serde_json::from_str::<String>(&warning[start..]).ok());
            self.subject.warn(&format!("{}: {}", target.id, declared.scrub(quoted.as_ref().unwrap_or(warning))));
        }
        Ok(write)
    }

    /// The server checks a new object before it finds the name taken. That tells a change that no update can make
    /// from a mistake, for which nothing should be deleted.
    async fn is_valid_as_new(&self) -> Result<bool> {
        let reply = api::dry_run(self.subject, self.object.target.create(&self.object.declared.body)).await?;
        Ok(reply.status == 409)
    }

    async fn replacement(&self, live: &Json, refusal: &Refusal) -> Result<Write> {
        let Observed { declared, target, origin, .. } = self.object;
        let obstacle = match origin {
            _ if target.id.is_container() => Some("deleting it would delete all that it holds, so do that yourself"),
            Origin::Adopted => Some("Lectern did not create it, so delete it yourself"),
            Origin::Created if !self.settings.recreate => {
                Some("to delete it and create it again, set `recreate: true`")
            }
            Origin::Created => None,
        };
        if let Some(hint) = obstacle {
            return Err(refusal.problem(&format!("{} cannot be changed in place", target.id)).hint(hint));
        }
        let mut write = self.write(Some(fields::managed(live, &[live])), &[], false);
        let mut entry = Entry { action: Action::Replace, ..write.entry.take().expect("a write has an entry") };
        let mut notes = vec![format!("it cannot be changed in place: {}", refusal.fields())];
        notes.extend(storage::mark(self.subject, &target.id, live, &mut entry).await?);
        Ok(Write {
            entry: Some(entry.detail("note", declared.scrub(&notes.join("\n")))),
            delete: Some(target.delete(live)),
            effect: Some(Effect::new(target.apply_to(None, &declared.body, self.settings.force_conflicts))),
            ..write
        })
    }
}
