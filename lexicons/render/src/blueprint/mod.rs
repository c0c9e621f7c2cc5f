//! Turns a `render.yaml` into declarations. It is more lenient than Render's schema, as Render itself is.

mod datastores;
mod services;
mod source;
mod variables;
mod yaml;

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Result, Subject, json};
use source::{Notes, Source, literal};

/// Stands for the repository that holds the Blueprint, which the file itself does not name.
pub const UNSET_REPO: &str = "https://github.com/OWNER/REPOSITORY";

/// Names that an expression would not read as a resource.
const RESERVED: [&str; 17] = [
    "vars", "locals", "secrets", "each", "machine", "stack", "env", "inputs", "true", "false", "none", "and", "or",
    "not", "in", "is", "if",
];

pub async fn convert(scope: Subject, path: String) -> Result<Json> {
    let bytes = scope.read_file(&path)?.ok_or_else(|| Problem::invalid(format!("{path} does not exist")))?;
    let text = String::from_utf8(bytes).map_err(|_| Problem::invalid(format!("{path} is not UTF-8 text")))?;
    translate(&scope.context().lexicon, &path, &text)
}

fn translate(lexicon: &str, path: &str, text: &str) -> Result<Json> {
    let document = yaml::parse(text).map_err(|(line, why)| Problem::invalid(format!("{path}:{line}: {why}")))?;
    let mut importer = Importer { lexicon: lexicon.into(), ..Importer::default() };
    let root = Source::new(path.into(), document.as_object().cloned().unwrap_or_default(), &importer.notes);
    let entries = importer.gather(root)?;
    if entries.is_empty() && importer.resources.is_empty() {
        return Err(Problem::invalid(format!("{path} declares nothing"))
            .hint("a Blueprint has `services`, `databases`, `envVarGroups` or `projects`"));
    }
    let variables: Vec<_> = entries.into_iter().map(|entry| importer.declare(entry)).collect();
    variables::convert(&mut importer, variables);
    importer.notes.add(
        "resources that already exist on Render are refused until you give them `lifecycle: { adopt: true }`; \
         disconnect the Blueprint in the dashboard first, or its next sync undoes your changes",
    );
    let Importer { vars, secrets, resources, notes, .. } = importer;
    Ok(json!({"vars": vars, "secrets": secrets, "resources": resources, "notes": notes.take()}))
}

/// A resource of the Blueprint that has its id, and has yet to be converted.
struct Entry {
    id: String,
    kind: &'static str,
    with: Json,
    source: Source,
}

#[derive(Default)]
struct Importer {
    lexicon: String,
    vars: BTreeMap<String, Json>,
    secrets: BTreeMap<String, Json>,
    resources: BTreeMap<String, Json>,
    notes: Notes,
    /// By name scope and name.
    ids: BTreeMap<(&'static str, String), String>,
    taken: BTreeSet<String>,
}

/// The kinds whose names share a scope, and what tells an id apart when its name is taken.
fn scope_of(kind: &str) -> &'static str {
    match kind {
        "postgres" => "db",
        "key_value" => "kv",
        "env_group" => "group",
        "registry_credential" => "credential",
        "project" => "project",
        "environment" => "environment",
        "custom_domain" => "domain",
        _ => "service",
    }
}

fn identifier(name: &str) -> String {
    let word = name.replace(|c: char| !c.is_ascii_alphanumeric(), "_");
    if word.starts_with(|c: char| c.is_ascii_alphabetic()) { word } else { format!("r_{word}") }
}

fn output(id: &str, name: &str) -> Json {
    format!("${{{{ {id}.{name} }}}}").into()
}

/// Sets a field if there is a value for it.
fn put(with: &mut Json, field: &str, value: Option<impl Into<Json>>) {
    if let Some(value) = value {
        with[field] = value.into();
    }
}

fn name_of(source: &mut Source, noun: &str) -> Result<String> {
    let name = source.text("name").filter(|name| !name.is_empty());
    let name = name.ok_or_else(|| Problem::invalid(format!("{} has no `name`", source.place)))?;
    source.place = format!("{noun} `{name}`");
    Ok(name)
}

impl Importer {
    fn new_id(&mut self, kind: &str, name: &str) -> String {
        let (plain, scope) = (identifier(name).to_lowercase(), scope_of(kind));
        let suffixed = (1..).map(|n| if n == 1 { format!("{plain}_{scope}") } else { format!("{plain}_{scope}_{n}") });
        let mut candidates = [plain.clone()].into_iter().chain(suffixed);
        let id = candidates.find(|id| !self.taken.contains(id) && !RESERVED.contains(&id.as_str())).unwrap_or_default();
        self.taken.insert(id.clone());
        self.ids.insert((scope, name.into()), id.clone());
        id
    }

    fn add(&mut self, id: &str, kind: &str, with: Json) {
        self.resources.insert(id.into(), json!({"kind": format!("{}.{kind}", self.lexicon), "with": with}));
    }

    /// The id of what a Blueprint refers to by name. Something that it does not declare is looked up.
    fn reference(&mut self, kind: &str, name: &str) -> String {
        if let Some(id) = self.ids.get(&(scope_of(kind), name.into())) {
            return id.clone();
        }
        let id = self.new_id(kind, name);
        self.add(&id, kind, json!({"name": literal(name), "lookup": true}));
        self.notes.add(format!(
            "`{name}` is not in the Blueprint: `{id}` only looks it up, so it must exist in the workspace"
        ));
        id
    }

    fn gather(&mut self, mut root: Source) -> Result<Vec<Entry>> {
        root.text("version");
        let mut entries = self.gather_resources(&mut root, None)?;
        if let Some(mut ungrouped) = root.child("ungrouped") {
            entries.extend(self.gather_resources(&mut ungrouped, None)?);
        }
        for mut project in root.children("projects").unwrap_or_default() {
            let name = name_of(&mut project, "project")?;
            let id = self.new_id("project", &name);
            self.add(&id, "project", json!({"name": literal(&name)}));
            for mut environment in project.children("environments").unwrap_or_default() {
                let environment_id = self.environment(&id, &mut environment)?;
                entries.extend(self.gather_resources(&mut environment, Some(&environment_id))?);
            }
        }
        Ok(entries)
    }

    fn environment(&mut self, project: &str, source: &mut Source) -> Result<String> {
        let name = name_of(source, "environment")?;
        let id = self.new_id("environment", &format!("{project}_{name}"));
        let mut with = json!({"name": literal(&name), "project_id": output(project, "id")});
        put(&mut with, "network_isolation", source.child("networking").and_then(|mut it| it.flag("isolation")));
        put(&mut with, "protected", source.child("permissions").and_then(|mut it| it.flag("protection")));
        self.add(&id, "environment", with);
        Ok(id)
    }

    fn gather_resources(&mut self, holder: &mut Source, environment: Option<&str>) -> Result<Vec<Entry>> {
        let mut entries = Vec::new();
        for (key, noun) in [("services", "service"), ("databases", "database"), ("envVarGroups", "env group")] {
            for mut source in holder.children(key).unwrap_or_default() {
                let name = name_of(&mut source, noun)?;
                let mut with = json!({"name": literal(&name)});
                let kind = match key {
                    "databases" => "postgres",
                    "envVarGroups" => "env_group",
                    _ => services::kind(&mut source, &mut with)?,
                };
                if self.ids.contains_key(&(scope_of(kind), name.clone())) {
                    return Err(Problem::invalid(format!("the Blueprint declares the {} twice", source.place)));
                }
                put(&mut with, "environment_id", environment.map(|id| output(id, "id")));
                entries.push(Entry { id: self.new_id(kind, &name), kind, with, source });
            }
        }
        Ok(entries)
    }

    /// Gives its id and its variables, which can be converted only once every resource is known.
    fn declare(&mut self, Entry { id, kind, mut with, mut source }: Entry) -> variables::Holder {
        let mut variables = Vec::new();
        match kind {
            "postgres" => datastores::postgres(&mut source, &mut with),
            "key_value" => datastores::key_value(&mut source, &mut with),
            _ => variables = source.children("envVars").unwrap_or_default(),
        }
        if scope_of(kind) == "service" {
            services::convert(self, &id, kind, &mut source, &mut with);
        }
        self.add(&id, kind, with);
        variables::Holder { id, place: source.place.clone(), is_group: kind == "env_group", variables }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn refusal(text: &str) -> String {
        translate("render", "render.yaml", text).unwrap_err().message
    }

    #[test]
    fn a_broken_blueprint_is_refused_with_its_place() {
        assert_eq!(refusal("services: []\nservices: []\n"), "render.yaml:2: `services` appears twice");
        assert!(refusal("services:\n  - name: [a\n").starts_with("render.yaml:"));
        assert_eq!(refusal("services:\n  - type: web\n"), "render.yaml, `services` item 1 has no `name`");
        assert_eq!(refusal("- a\n"), "render.yaml declares nothing");
        assert!(refusal("databases: [{name: a}, {name: a}]").contains("database `a` twice"));
        assert!(refusal("services: [{name: a, type: lambda}]").contains("`lambda`"));
    }

    #[test]
    fn a_repeated_variable_and_a_mistyped_value_are_listed() {
        let text = "envVarGroups: [{name: g, envVars: [{key: A, value: 1}, {key: A, value: 2}, {key: B, value: [3]}]}]";
        let notes = translate("render", "render.yaml", text).unwrap()["notes"].to_string();
        assert!(notes.contains("`A`: it appears twice") && notes.contains("`B`: `value` is not text"), "{notes}");
    }

    #[test]
    fn aliases_cannot_blow_up() {
        let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
        let text = "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>();
        assert!(refusal(&text).contains("expands beyond"));
    }

    #[test]
    fn ids_are_distinct_and_usable_in_expressions() {
        let text = "databases: [{name: env}, {name: a-b}, {name: a.b}, {name: a b}, {name: 2nd}]";
        let conversion = translate("render", "render.yaml", text).unwrap();
        let ids: Vec<_> = conversion["resources"].as_object().unwrap().keys().collect();
        assert_eq!(ids, ["a_b", "a_b_db", "a_b_db_2", "env_db", "r_2nd"]);
    }
}
