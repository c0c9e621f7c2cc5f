//! Describes one resource as a REST kind, and notes each guess.

use std::collections::BTreeMap;

use super::document::{ApiDocument, ObjectSchema, schema_of_parameter};
use super::fields::{FieldDraft, FieldReader, FieldType};
use super::resource::{ApiResource, placeholder, placeholders, without_slash};
use super::words::{UniqueNames, listed, prose, singular, snake};
use crate::model::Json;

pub const SECRET_WORDS: [&str; 4] = ["secret", "password", "token", "authorization"];
const LIKELY_KEYS: [&str; 11] =
    ["name", "slug", "username", "login", "title", "key", "label", "hostname", "domain", "email", "url"];
const PROBES: [&str; 4] = ["/version", "/health", "/healthz", "/ping"];
const CURSORS: [&str; 7] = ["cursor", "after", "page_token", "next_token", "continuation_token", "marker", "continue"];
const NEXT_CURSORS: [&str; 6] =
    ["next_cursor", "next_page_token", "next_token", "cursor", "continuation_token", "next_marker"];

/// An option of the REST helper, which each language spells in its own way.
pub enum OptionValue {
    Text(String),
    Names(Vec<String>),
    Flag(bool),
    /// `update`, which may be none.
    Method(Option<&'static str>),
    /// One of `Paging`'s functions, with its texts.
    Paging(&'static str, Vec<String>),
    PagesFromZero(String),
}

#[derive(Default)]
pub struct KindDraft {
    pub name: String,
    pub description: String,
    pub collection: String,
    pub item: String,
    pub key: String,
    pub fields: Vec<FieldDraft>,
    /// By their names in Python and Rust.
    pub options: Vec<(&'static str, OptionValue)>,
    pub write_only: Vec<String>,
    pub questions: Vec<String>,
}

/// The schemas of one resource, out of their envelopes.
struct ResourceSchemas<'a> {
    made_from: ObjectSchema<'a>,
    changed_by: ObjectSchema<'a>,
    shown_as: ObjectSchema<'a>,
    listed_as: ObjectSchema<'a>,
    update: Option<&'static str>,
    wrap: Option<&'a str>,
    unwrap: Option<&'a str>,
    items: Option<&'a str>,
}

impl<'a> ResourceSchemas<'a> {
    fn of(document: &'a ApiDocument, resource: &ApiResource<'_>) -> Self {
        let inside = |schema: &'a Json, name: Option<&str>| {
            let outer = document.object(schema);
            name.and_then(|name| outer.properties.get(name)).map(|inner| document.object(inner)).unwrap_or(outer)
        };
        let objects_in = |schema: &'a Json| {
            document.object(schema).properties.into_iter().filter(|(_, it)| document.type_of(it) == "object")
        };
        let (body, list) = (document.body(resource.path, resource.method), document.reply(resource.collection, "get"));
        let wrap =
            objects_in(body).next().filter(|_| document.object(body).properties.len() == 1).map(|(name, _)| name);
        let made_from = inside(body, wrap);

        let lists = document.object(list).properties.into_iter().filter(|(_, it)| document.type_of(it) == "array");
        let overlap = |schema: &'a Json| {
            document.object(schema).properties.keys().filter(|it| made_from.properties.contains_key(*it)).count()
        };
        let items = lists.max_by_key(|(_, it)| overlap(&document.schema(it)["items"]));
        let listed = &document.schema(items.map_or(list, |(_, it)| it))["items"];
        let replies = [document.reply(resource.item, "get"), document.reply(resource.path, resource.method)];
        let reply = replies.into_iter().find(|it| !it.is_null()).unwrap_or(listed);
        let unwrap = objects_in(reply).find(|(_, it)| overlap(reply) == 0 && overlap(it) > 0).map(|(name, _)| name);

        let takes_object =
            |method: &&str| document.type_of(document.body(resource.item, &method.to_lowercase())) == "object";
        let update = ["PATCH", "PUT", "POST"].into_iter().find(takes_object);
        let changed_by =
            update.map(|it| inside(document.body(resource.item, &it.to_lowercase()), wrap)).unwrap_or_default();
        Self {
            made_from,
            changed_by,
            shown_as: inside(reply, unwrap),
            listed_as: document.object(listed),
            update,
            wrap,
            unwrap,
            items: items.map(|(name, _)| name),
        }
    }

    /// Where a reply holds what the item's path ends in, if the server makes that.
    fn server_id(&self, document: &ApiDocument, resource: &ApiResource<'_>) -> Option<&'a str> {
        let last = placeholders(resource.item).pop().filter(|_| resource.method == "post")?;
        let shown = |wanted: &str| self.shown_as.properties.keys().copied().find(|name| snake(name) == snake(wanted));
        let is_id = snake(last).rsplit('_').next().is_some_and(|word| ["id", "uid", "uuid", "sid"].contains(&word));
        let parameter = document.parameters(resource.item, "delete", "path").into_iter().find(|it| it["name"] == last);
        let is_number = parameter.is_some_and(|it| document.type_of(schema_of_parameter(it)) == "integer");
        let is_chosen = self.made_from.properties.get(last).is_some_and(|it| it["readOnly"] != true);
        if is_chosen && (!is_id || self.made_from.required.contains(last)) {
            return None;
        }
        let numbered = || shown("number").filter(|_| is_number && !is_id);
        let usual =
            || (is_id || is_number).then(|| ["id", "uuid", "uid", "sid"].into_iter().find_map(shown).unwrap_or("id"));
        shown(last).filter(|_| is_id || is_number).or_else(numbered).or_else(usual)
    }
}

pub fn is_named_in_path(document: &ApiDocument, resource: &ApiResource<'_>) -> bool {
    ResourceSchemas::of(document, resource).server_id(document, resource).is_none()
}

/// Why the REST helper cannot serve the resource.
pub fn obstacle(document: &ApiDocument, resource: &ApiResource<'_>) -> Option<&'static str> {
    let schemas = ResourceSchemas::of(document, resource);
    let (id, listed) = (schemas.server_id(document, resource)?, &schemas.listed_as.properties);
    let is_enveloped = listed.values().any(|it| document.object(it).properties.contains_key(id));
    let why =
        if is_enveloped { "each item of its list is in an envelope" } else { "the items of its list lack the id" };
    (!listed.is_empty() && !listed.contains_key(id)).then_some(why)
}

impl KindDraft {
    pub fn of(document: &ApiDocument, resource: &ApiResource<'_>, can_name: fn(&str) -> bool) -> Self {
        let (reader, schemas) = (FieldReader { document, can_name }, ResourceSchemas::of(document, resource));
        let server_id = schemas.server_id(document, resource);
        let operation = document.operation(resource.path, resource.method).unwrap_or(&Json::Null);
        let summary = operation["summary"].as_str().or(operation["description"].as_str());
        let description = summary.map_or_else(|| format!("An object of `{}`.", resource.collection), prose);
        let mut kind = Self { name: resource.name.clone(), description, ..Self::default() };
        kind.fields = reader.fields(&schemas.made_from, 0);
        kind.fields.retain(|field| server_id.is_none_or(|id| field.name != id && field.name != "id"));
        kind.choose_key(&reader, resource, &schemas, server_id.is_some());
        let body = kind.fields.clone();
        kind.place(&reader, resource, server_id.is_some());

        let has_id = schemas.shown_as.properties.contains_key("id") && body.iter().all(|field| field.name != "id");
        kind.text_option("id", server_id.map_or(has_id.then_some("id"), |id| (id != "id").then_some(id)));
        kind.text_option("create", (resource.method == "put").then_some("PUT"));
        if schemas.update != Some("PATCH") {
            kind.options.push(("update", OptionValue::Method(schemas.update)));
        }
        let can_get = document.operation(resource.item, "get").is_some();
        kind.options.extend((!can_get).then_some(("get", OptionValue::Flag(false))));
        kind.text_option("wrap", schemas.wrap);
        kind.text_option("unwrap", schemas.unwrap);
        if server_id.is_some() || !can_get {
            kind.text_option("items", schemas.items);
            kind.choose_paging(document, resource);
        }
        kind.questions.extend(obstacle(document, resource).map(|why| format!("Write this kind by hand: {why}.")));
        // A list that belongs to nothing shows by itself that the URL is right.
        if server_id.is_none() || kind.collection.contains('{') {
            let readable = || document.paths().filter(|path| document.operation(path, "get").is_some());
            let probe = PROBES.into_iter().find_map(|probe| readable().find(|path| without_slash(path) == probe));
            kind.text_option("probe", probe);
            let question =
                "Which path always answers? Set `probe` to it, so that a wrong URL is not taken for absence.";
            kind.questions.extend(probe.is_none().then(|| question.into()));
        }
        kind.compare_schemas(&reader, &schemas, &body, server_id.is_some());
        let has_status = ["status", "state", "phase"].into_iter().find(|name| {
            schemas.shown_as.properties.contains_key(name) && !schemas.made_from.properties.contains_key(name)
        });
        if has_status.is_some() || operation["responses"].get("202").is_some() {
            let sign = has_status.map_or("a create answers 202".into(), |name| format!("replies have a `{name}`"));
            kind.questions.push(format!("Is it ready at once? Since {sign}, it may need `polling`."));
        }
        kind
    }

    fn text_option(&mut self, name: &'static str, text: Option<&str>) {
        self.options.extend(text.map(|text| (name, OptionValue::Text(text.into()))));
    }

    fn choose_key(
        &mut self,
        reader: &FieldReader<'_>,
        resource: &ApiResource<'_>,
        schemas: &ResourceSchemas<'_>,
        by_id: bool,
    ) {
        let last = placeholders(resource.item).pop().unwrap_or_default();
        let shown = &schemas.shown_as.properties;
        let is_shown = |name: &str| shown.is_empty() || shown.contains_key(name);
        let texts = self.fields.iter().filter(|field| field.form == FieldType::Text);
        let rank = |field: &&FieldDraft| {
            let name = snake(&field.name);
            let is_secret = name.split('_').any(|word| SECRET_WORDS.contains(&word));
            let likely = LIKELY_KEYS.iter().position(|key| *key == name).unwrap_or(LIKELY_KEYS.len());
            let is_named_alike = !by_id && name == format!("{}_name", snake(last));
            (
                is_secret,
                !is_named_alike,
                !is_shown(&field.name),
                likely,
                !name.contains("name"),
                !field.choices.is_empty(),
                !field.is_required,
            )
        };
        let in_path = self.fields.iter().find(|field| !by_id && snake(&field.name) == snake(last));
        let guess = || texts.min_by_key(rank).or(self.fields.first()).filter(|_| resource.method == "post");
        self.key = in_path.or_else(guess).map_or_else(|| snake(last), |field| field.name.clone());
        if in_path.is_none() && resource.method == "post" {
            let role = if by_id { "tell an object from the others" } else { "name it in its URL" };
            self.questions.push(format!("Does `{}` {role}? If not, change the key.", self.key));
        }
        if resource.method == "post" && !is_shown(&self.key) {
            self.questions
                .push(format!("Replies lack the key `{}`. Say where they hold it, with `read_as`.", self.key));
        }
        if self.fields.iter().all(|field| field.name != self.key) {
            self.fields.push(reader.field(&self.key, &serde_json::json!({"type": "string"}), true, 0));
        }
        self.fields.sort_by_key(|field| field.name != self.key);
        self.fields[0].is_required = true;
    }

    /// Gives each placeholder of the collection a field, and spells both paths with those.
    fn place(&mut self, reader: &FieldReader<'_>, resource: &ApiResource<'_>, by_id: bool) {
        let taken = self.fields.iter().map(|field| field.name.as_str()).chain(["id"]).collect::<Vec<_>>().join(" ");
        let (mut names, mut parents, mut noun) = (UniqueNames::new(&taken), Vec::new(), "parent".to_owned());
        let parameters = reader.document.parameters(resource.path, resource.method, "path");
        for segment in resource.collection[1..].split('/') {
            let Some(written) = placeholder(segment) else {
                noun = singular(&snake(segment));
                continue;
            };
            let is_taken = taken.split(' ').any(|name| name == snake(written));
            let name = names.take(&snake(&if is_taken { format!("{noun} {written}") } else { written.into() }));
            let parameter = parameters.iter().find(|it| it["name"] == written).map_or(&Json::Null, |it| it);
            let field = reader.field(&name, schema_of_parameter(parameter), true, 0);
            let form = if field.form == FieldType::Integer { field.form } else { FieldType::Text };
            parents.push(FieldDraft {
                description: prose(parameter["description"].as_str().unwrap_or_default()),
                form,
                ..field
            });
        }
        let spelled = |path: &str, names: Vec<&str>| {
            let mut names = names.into_iter();
            let segments = path
                .split('/')
                .map(|it| placeholder(it).and_then(|_| names.next()).map_or(it.into(), |name| format!("{{{name}}}")));
            segments.collect::<Vec<_>>().join("/")
        };
        let mut in_path: Vec<_> = parents.iter().map(|field| field.name.as_str()).collect();
        self.collection = spelled(resource.collection, in_path.clone());
        in_path.truncate(placeholders(resource.item).len() - 1);
        in_path.push(if by_id { "id" } else { &self.key });
        self.item = spelled(resource.item, in_path);
        let usual_item = if self.collection.ends_with('/') { "{id}/" } else { "/{id}" };
        if self.item != format!("{}{usual_item}", self.collection) {
            self.options.push(("item", OptionValue::Text(self.item.clone())));
        }
        self.fields.splice(..0, parents);
    }

    fn choose_paging(&mut self, document: &ApiDocument, resource: &ApiResource<'_>) {
        let parameters = document.parameters(resource.collection, "get", "query");
        let asked: BTreeMap<_, _> = parameters.iter().filter_map(|it| Some((it["name"].as_str()?, *it))).collect();
        let parameter =
            |names: &[&str]| asked.keys().find(|name| names.contains(&&*snake(name))).map(|name| name.to_string());
        let list = document.object(document.reply(resource.collection, "get")).properties;
        let nested = list.iter().flat_map(|(outer, it)| {
            document.object(it).properties.into_keys().map(move |name| (format!("{outer}.{name}"), name))
        });
        let places: Vec<_> = list.keys().map(|name| (name.to_string(), *name)).chain(nested).collect();
        let field = |names: &[&str]| {
            places.iter().find(|(_, name)| names.contains(&&*snake(name))).map(|(place, _)| place.clone())
        };
        let paging = if let (Some(parameter), Some(field)) = (parameter(&CURSORS), field(&NEXT_CURSORS)) {
            Some(OptionValue::Paging("cursors", vec![parameter, field]))
        } else if let Some(field) = field(&["next", "next_url", "next_link"]) {
            self.questions.push(format!("Does `{field}` hold the URL of the next page? If not, change `paging`."));
            Some(OptionValue::Paging("links", vec![field]))
        } else if let Some(page) = parameter(&["page", "page_number"]) {
            let schema = document.schema(schema_of_parameter(asked[&*page]));
            let is_from_zero = schema["default"] == 0 || (schema["minimum"] == 0 && schema["default"] != 1);
            Some(if is_from_zero { OptionValue::PagesFromZero(page) } else { OptionValue::Paging("pages", vec![page]) })
        } else {
            parameter(&["offset", "skip"]).map(|offset| OptionValue::Paging("offsets", vec![offset]))
        };
        if paging.is_none() {
            self.questions.push("Does the list come whole, or with a `Link` header? If neither, set `paging`.".into());
        }
        self.options.extend(paging.map(|paging| ("paging", paging)));
        let hides = |name: &str| ["state", "status", "archived", "all"].contains(&name);
        let filters: Vec<_> =
            asked.iter().filter(|(name, it)| hides(name) || it["required"] == true).map(|(name, _)| name).collect();
        if !filters.is_empty() {
            self.questions
                .push(format!("Does the list show every object without {}? If not, set `query`.", listed(filters)));
        }
    }

    fn compare_schemas(
        &mut self,
        reader: &FieldReader<'_>,
        schemas: &ResourceSchemas<'_>,
        body: &[FieldDraft],
        by_id: bool,
    ) {
        let ResourceSchemas { made_from, changed_by, shown_as, update, .. } = schemas;
        let (document, key) = (reader.document, self.key.clone());
        let names = |test: &dyn Fn(&FieldDraft) -> bool| {
            Vec::from_iter(body.iter().filter(|it| test(it)).map(|it| it.name.clone()))
        };
        let schema =
            |field: &FieldDraft| made_from.properties.get(&*field.name).map_or(&Json::Null, |it| document.schema(it));
        let shown = |field: &FieldDraft| shown_as.properties.get(&*field.name);
        let is_hidden = |it: &FieldDraft| {
            schema(it)["writeOnly"] == true || (shown(it).is_none() && !shown_as.properties.is_empty())
        };
        self.write_only = names(&|it| it.name != key && is_hidden(it));
        let is_fixed =
            |it: &FieldDraft| !changed_by.properties.is_empty() && !changed_by.properties.contains_key(&*it.name);
        let replace_only = names(&|it| is_fixed(it) && (by_id || it.name != key));
        let unordered = names(&|it| matches!(it.form, FieldType::List(_)) && schema(it)["uniqueItems"] == true);
        let is_whole = *update != Some("PUT") && !by_id && changed_by.required.contains(&*key);
        self.options.extend(is_whole.then_some(("whole", OptionValue::Flag(true))));

        let is_output = |name: &&&str| {
            let is_taken = made_from.properties.contains_key(**name) || changed_by.properties.contains_key(**name);
            (is_whole || *update == Some("PUT")) && !is_taken && !changed_by.properties.is_empty()
        };
        let read_only = shown_as.properties.keys().filter(is_output).map(|name| name.to_string()).collect();

        let is_other_type =
            |it: &FieldDraft| shown(it).is_some_and(|shown| document.type_of(shown) != document.type_of(schema(it)));
        let unnamed = made_from.properties.keys().filter(|name| !reader.is_nameable(name));
        let update_only = changed_by.properties.keys().filter(|name| !made_from.properties.contains_key(*name));
        let doubts = [
            (
                listed(&self.write_only),
                "Replies lack NAMES. If one comes back under another name, use `read_as` and not `write_only`.",
            ),
            (
                listed(&replace_only),
                "An update does not take NAMES, so a change replaces the object. Remove any that you do not need.",
            ),
            (
                listed(names(&|it| made_from.properties.contains_key(&*it.name) && is_other_type(it))),
                "Replies hold another type in NAMES. Use `read_as` or `normalise`.",
            ),
            (
                listed(names(&|it| matches!(it.form, FieldType::List(_)) && !unordered.contains(&it.name))),
                "Does the server keep the order of NAMES? If not, use `unordered`.",
            ),
            (
                listed(names(&|it| matches!(it.form, FieldType::Map(_)))),
                "Does the server add or hide keys in NAMES? If so, declare the keys, or use `write_only` for them.",
            ),
            (listed(update_only), "Only an update takes NAMES, so the kind leaves them out."),
            (listed(unnamed), "The kind leaves out NAMES, which a field cannot be called."),
        ];
        self.questions.extend(
            doubts.iter().filter(|(names, _)| !names.is_empty()).map(|(names, text)| text.replace("NAMES", names)),
        );
        if shown_as.properties.is_empty() {
            self.questions
                .push("The document does not describe replies. List what they lack under `write_only`.".into());
        }
        for (option, names) in [
            ("write_only", self.write_only.clone()),
            ("replace_only", replace_only),
            ("unordered", unordered),
            ("read_only", read_only),
        ] {
            self.options.extend((!names.is_empty()).then_some((option, OptionValue::Names(names))));
        }
    }
}
