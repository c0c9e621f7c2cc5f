//! Decides what to do about one resource.

use std::collections::BTreeSet;

use super::declaration::{Declaration, Key, as_fields};
use super::documents::{Fields, dig, dig_in, is_known, is_one_of, plain, pointer_to, text, top};
use super::record::{Record, only};
use super::server::{Found, GONE, MOVED, Server};
use crate::{Action, Change, Effect, Entry, Json, Plan, Problem, Request, Result, json, unknown};

pub fn outputs_of(declared: &Declaration<'_>, id: &Json, reply: &Json) -> Json {
    let id = (!declared.rest.id.is_empty()).then(|| ("id".to_owned(), id.clone()));
    let keys = declared.shape.plain_keys().map(|key| (key.clone(), dig_in(&declared.fields, key)));
    id.into_iter()
        .chain(keys)
        .chain(declared.rest.outputs.keys().map(|name| (name.clone(), dig(reply, name))))
        .collect()
}

fn merged(layers: &[&Fields]) -> Fields {
    layers.iter().copied().flat_map(Fields::clone).collect()
}

fn hole(reason: &str) -> Result<Plan> {
    Ok(Plan::Hole(reason.into()))
}

pub async fn plan(declared: &Declaration<'_>) -> Result<Plan> {
    let (server, subject, planner) = (Server(declared), declared.subject, Planner(declared));
    let record = Record::read(subject.recorded().map_or(&Json::Null, |notes| &notes.json))?;
    if let Some(same) = planner.moved_along(&record).await? {
        return planner.converge(&same, Some(&record)).await;
    }
    let own = planner.own(&record).await?;
    if subject.is_deleting() {
        return Ok(planner.delete(own, &record).into());
    }
    if let Some(own) = &own {
        if declared.path().is_none() {
            return hole("where it belongs is not known until an upstream applies");
        }
        let stays = declared.moved(&own.path).is_empty();
        if !stays && subject.options().lexicon_changing {
            return hole("its URL changes, and an upstream may take it along");
        } else if stays || record.made {
            return planner.converge(own, Some(&record)).await;
        }
    }
    let (Some(path), Some(key)) = (declared.path(), declared.key()) else {
        return match subject.options().adopt {
            true => hole("what to adopt is not known until an upstream applies"),
            false => Ok(planner.create().into()),
        };
    };
    let found = server.search(&path, |other| *other == key).await?;
    match only(server, found)? {
        None => Ok(planner.create().into()),
        Some(other) if subject.options().adopt => planner.converge(&other, None).await,
        Some(_) => Err(planner
            .key_problem("exists already, and Lectern did not make it")
            .hint("choose another, or take it over with `lifecycle: { adopt: true }`")),
    }
}

#[derive(Clone, Copy)]
struct Planner<'a>(&'a Declaration<'a>);

impl Planner<'_> {
    async fn own(self, record: &Record) -> Result<Option<Found>> {
        let (declared, own) = (self.0, record.find(Server(self.0)).await?);
        if let Some(path) = record.path.as_ref().filter(|_| own.is_none() && record.creating.is_empty()) {
            Server(declared).require_unlisted(path, &record.id).await?;
        }
        let (Some(found), Some(sent)) = (&own, &record.sent) else { return Ok(own) };
        let is_as_sent = declared.differing(sent, &found.seen).is_empty();
        let verdict = match is_as_sent {
            true => "is taken for the one that an unconfirmed create made, since it is as was sent",
            false => "differs from what an unconfirmed create sent, so it is taken for someone else's",
        };
        declared.subject.warn(&format!("{} {verdict}", declared.label()));
        Ok(own.filter(|_| is_as_sent))
    }

    /// The recorded object at its declared URL, after a rename. Ids may repeat, so the id alone proves nothing.
    async fn moved_along(self, record: &Record) -> Result<Option<Found>> {
        let declared = self.0;
        let (Some(old), Some(path), Some(key)) = (&record.path, declared.path(), declared.key()) else {
            return Ok(None);
        };
        if declared.subject.is_deleting() || record.id.is_null() || declared.moved(old).is_empty() {
            return Ok(None);
        }
        let status = Server(declared).status_at(old).await?;
        if !MOVED.contains(&status) && !GONE.contains(&status) {
            return Ok(None);
        }
        let is_as_declared =
            |seen: &Fields| declared.differing(&declared.wanted(seen, &BTreeSet::new()), seen).is_empty();
        let is_same =
            |it: &Found| text(&it.id) == text(&record.id) && (MOVED.contains(&status) || is_as_declared(&it.seen));
        let same = Server(declared).search(&path, |other| *other == key).await?.into_iter().find(is_same);
        if same.is_some() {
            let verdict = "is taken to have moved here, since it has the recorded id and its old URL has gone";
            declared.subject.warn(&format!("{} {verdict}", declared.label()));
        }
        Ok(same)
    }

    fn key_problem(self, what: &str) -> Problem {
        Problem::invalid(format!("{} {what}", self.0.label())).field(pointer_to(&self.0.rest.keys[0]))
    }

    fn entry(self, action: Action, before: Option<Fields>, after: Option<Fields>) -> Entry {
        let [before, after] = [before, after].map(|side| side.map(|fields| Json::from(fields).into()));
        let loses_data = self.0.rest.loses_data && matches!(action, Action::Delete | Action::Replace);
        Entry { before, after, loses_data, ..Entry::new(self.0.subject.kind(), action) }
    }

    /// `template` is the one that gave the request's path. Its own final `/` is no unknown segment.
    fn write(self, template: &str, request: Request, body: Fields) -> Effect {
        let segments = template[1..].split('/').zip(&request.path).enumerate();
        let unknown = segments.filter(|(_, (part, text))| text.is_empty() && !part.is_empty());
        let unknown: Vec<_> = unknown.map(|(i, _)| i).collect();
        let body = if self.0.rest.wrap.is_empty() { body.into() } else { json!({ &self.0.rest.wrap: body }) };
        unknown.iter().fold(Effect::new(request.json(body)), |effect, i| effect.unknown(format!("/path/{i}")))
    }

    fn removal(self, own: &Found) -> Effect {
        Effect::new(Server(self.0).item("DELETE", &own.path, &own.id)).accept(&GONE)
    }

    fn delete(self, own: Option<Found>, record: &Record) -> Change {
        let declared = self.0;
        let Some(own) = own else { return Change::keep() };
        // The host remembers having made an earlier object. Without that, it asks only under `on_remove: delete`.
        if declared.subject.options().created && !record.made {
            declared.subject.warn(&format!("{} was adopted, so it stays", declared.label()));
            return Change::keep();
        }
        let mut before = as_fields(&own.path);
        before.retain(|name, _| !own.seen.contains_key(name));
        before.extend(declared.before(&declared.body, &own.seen, &declared.body.keys().cloned().collect()));
        let change = Change::new(Action::Delete).entry(self.entry(Action::Delete, Some(before), None));
        Change { memo: json!({"old": Record::of(&own).json()}), ..change.effect(self.removal(&own)) }
    }

    fn create(self) -> Change {
        let declared @ Declaration { shape, body, .. } = self.0;
        let record = Record {
            path: declared.path(),
            id: Json::Null,
            creating: declared.key().map(|key| declared.digest(&json!(key))).unwrap_or_default(),
            sent: None,
            made: true,
            fields: body.keys().cloned().collect(),
            written: declared.digests(body),
        };
        let during = Record { sent: Some(declared.sent()), ..record.clone() };
        let request = Server(declared).request(&shape.create_method, &shape.create_path, &declared.known_path());
        let change = Change::new(Action::Create)
            .entry(self.entry(Action::Create, None, Some(declared.fields.clone())))
            .effect(self.write(&shape.create_path, request, body.clone()))
            .outputs(outputs_of(declared, &unknown(), &unknown()));
        Change {
            memo: json!({"during": during.json(), "after": record.json(), "wanted": plain(&json!(body))}),
            ..change
        }
    }

    /// Without a record, it adopts the object.
    async fn converge(self, own: &Found, record: Option<&Record>) -> Result<Plan> {
        let declared @ Declaration { shape, rest, subject, body, .. } = self.0;
        let earlier = record.cloned().unwrap_or_default();
        let wanted = declared.wanted(&own.seen, &earlier.fields);
        for name in earlier.fields.iter().filter(|name| !body.contains_key(*name) && !rest.unset.contains_key(*name)) {
            subject.warn(&format!("`{name}` is no longer declared, so Lectern stops managing it"));
        }
        let mut digests = declared.digests(&wanted);
        for place in rest.write_only.iter().filter(|place| record.is_some() && !earlier.written.contains_key(*place)) {
            if rest.replace_only.iter().any(|name| name == top(place)) && digests.remove(place).is_some() {
                subject.warn(&format!("`{place}` counts only when an object is made, so it has no effect on this one"));
            }
        }
        let is_unsent = |place: &&str| {
            let digest = digests.get(*place);
            wanted.contains_key(top(place))
                && !subject.ignores(&pointer_to(place))
                && (digest.is_some_and(String::is_empty) || digest != earlier.written.get(*place))
                // What an adopted object was made with cannot be told.
                && (record.is_some() || !shape.replaces(top(place)))
        };
        let unsent: Vec<_> = rest.write_only.iter().map(String::as_str).filter(is_unsent).collect();
        let mut changed = declared.differing(&wanted, &own.seen);
        changed.extend(unsent.iter().map(|place| top(place).to_owned()));
        let mut replacing = declared.moved(&own.path);
        let scope: Fields =
            declared.fields.clone().into_iter().filter(|(name, _)| shape.scope.contains(name)).collect();
        let left = as_fields(&own.path).into_iter().filter(|(name, _)| replacing.contains(name)).collect();
        let before = merged(&[&scope, &declared.before(&wanted, &own.seen, &changed), &left]);
        replacing.extend(changed.iter().filter(|name| shape.replaces(name)).cloned());
        if !replacing.is_empty() {
            return self.replace(own, &earlier, before, &replacing).await;
        }
        let changes = !changed.is_empty();
        if let Some(key) = declared.key().filter(|_| changes)
            && declared.key_of(&merged(&[&scope, &own.seen, &wanted])) != Server(declared).key(own)
        {
            self.require_free(own, &key).await?;
        }

        // An ignored part keeps the digest of what was last sent.
        let written = earlier.written.into_iter().chain(digests).filter(|(place, _)| !dig_in(body, place).is_null());
        let (fields, written) = (body.keys().cloned().collect(), written.collect());
        let after = Record { made: earlier.made, fields, written, ..Record::of(own) };
        let waits = self.must_wait(own);
        if record.is_some() && !changes && !waits {
            return Ok(Change::keep().outputs(outputs_of(declared, &own.id, &own.reply)).recorded(after.json()).into());
        }

        let action = if record.is_some() { Action::Update } else { Action::Adopt };
        let mut entry = self.entry(action, Some(before), Some(merged(&[&scope, &wanted])));
        if !unsent.is_empty() {
            entry = entry
                .detail("note", format!("cannot be read back, and not yet sent as declared: {}", unsent.join(", ")));
        } else if waits && !changes {
            entry = entry.detail("note", "it is not ready yet");
        }
        let reply = if changes || waits { &unknown() } else { &own.reply };
        let mut change = Change::new(action).entry(entry).outputs(outputs_of(declared, &own.id, reply));
        if let Some(method) = rest.update.as_ref().filter(|_| changes) {
            let request = Server(declared).item(method, &own.path, &own.id);
            let body = declared.update_body(&wanted, &own.seen, &own.reply);
            self.check_left_out(&body)?;
            change = change.effect(self.write(&rest.item, request, body));
        }
        let mut during = after.clone();
        during.fields.extend(earlier.fields);
        during.written.extend(unsent.iter().map(|place| (place.to_string(), String::new())));
        let filled = Vec::from_iter(declared.filled(&own.seen).into_iter().filter(|name| !wanted.contains_key(name)));
        change.memo =
            json!({"during": during.json(), "after": after.json(), "wanted": plain(&wanted.into()), "filled": filled});
        Ok(change.into())
    }

    /// A write-only part cannot be carried over, so an update of all that surrounds it may erase it.
    fn check_left_out(self, body: &Fields) -> Result<()> {
        let Declaration { shape, rest, subject, .. } = self.0;
        for place in rest.write_only.iter().filter(|place| dig_in(body, place).is_null() && !shape.replaces(top(place)))
        {
            if rest.whole && subject.ignores(&pointer_to(place)) {
                let why = "is ignored and cannot be read back, so an update of the whole object would erase it";
                return Err(Problem::invalid(format!("`{place}` {why}"))
                    .field(pointer_to(place))
                    .hint("declare it and take it out of `lifecycle.ignore`, so that it is sent"));
            } else if rest.whole || body.contains_key(top(place)) {
                subject.warn(&format!("`{place}` cannot be read back and is not sent, so this update may erase it"));
            }
        }
        Ok(())
    }

    /// Whether the last apply ended before the object was ready.
    fn must_wait(self, own: &Found) -> bool {
        let (subject, Some(polling)) = (self.0.subject, &self.0.rest.polling) else { return false };
        let state = dig(&own.reply, &polling.field);
        let is_ready = is_one_of(&state, &polling.ready);
        if !is_ready && !subject.options().interrupted {
            subject.warn(&format!("{} is not ready: its `{}` is {}", self.0.label(), polling.field, text(&state)));
        }
        !is_ready && subject.options().interrupted
    }

    async fn replace(self, own: &Found, record: &Record, before: Fields, names: &BTreeSet<String>) -> Result<Plan> {
        let declared = self.0;
        let Some(key) = declared.key().filter(|_| names.iter().all(|name| is_known(&dig_in(&declared.fields, name))))
        else {
            return hole("whether it must be replaced is not known until an upstream applies");
        };
        if let Some(name) = names.first().filter(|_| !record.made) {
            let message =
                format!("`{name}` can change only by replacing {}, which Lectern did not make", declared.label());
            let hint = "declare the value that it has, or delete it on the server";
            return Err(Problem::invalid(message).field(pointer_to(name)).hint(hint));
        }
        self.require_free(own, &key).await?;
        let entry = self.entry(Action::Replace, Some(before), Some(declared.fields.clone()));
        let entries = vec![Entry { replaces: names.iter().map(|name| pointer_to(name)).collect(), ..entry }];
        let mut change = Change { action: Action::Replace, entries, ..self.create() };
        change.effects.insert(0, self.removal(own));
        change.memo["old"] = Record::of(own).json();
        // What lies within the object goes with it, and so must be planned after it.
        Ok(change.outputs(declared.shape.outputs().into_keys().map(|name| (name, unknown())).collect::<Json>()).into())
    }

    async fn require_free(self, own: &Found, key: &Key) -> Result<()> {
        let stays = self.0.moved(&own.path).is_empty();
        let found = Server(self.0).search(&self.0.known_path(), |other| other == key).await?;
        if found.iter().all(|it| stays && text(&it.id) == text(&own.id)) {
            return Ok(());
        }
        Err(self
            .key_problem("exists already, besides the one that this resource holds")
            .hint("choose another, or rename or delete that one on the server"))
    }
}
