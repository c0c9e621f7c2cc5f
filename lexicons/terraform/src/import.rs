//! Finds existing roots, for `lectern import`.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{FileKind, Json, Problem, Result, Subject, json};

use crate::config::{self, Config, Expr, LARGEST_READ, LOCK_FILE};
use crate::kinds::Root;
use crate::location::{self, DEFAULT_STATE, DEFAULT_WORKSPACES};
use crate::paths;

/// Names that expressions already use.
const RESERVED_IDS: &[&str] = &["vars", "locals", "secrets", "each", "machine", "stack", "env", "inputs"];

pub async fn convert(scope: Subject, path: String) -> Result<Json> {
    let top = paths::join("", &path);
    let mut notes = Vec::new();
    let mut declared = BTreeMap::new();
    for config in find_roots(&scope, &top, &mut notes)? {
        let name =
            if config.dir == top { paths::file_name(&top) } else { config.dir.trim_start_matches(&format!("{top}/")) };
        let roots = Importer { scope: &scope, top: &top, config: &config, notes: &mut notes }.roots()?;
        let several = roots.len() > 1;
        for root in roots {
            let suffix = root.workspace.as_ref().filter(|_| several).map(|name| format!("-{name}")).unwrap_or_default();
            let id = unused_id(&format!("{name}{suffix}"), &declared);
            declared.insert(id, (root, config.clone()));
        }
    }
    if declared.is_empty() {
        return Err(Problem::invalid(format!("there is no Terraform root in {top}"))
            .hint("name a folder with `.tf` files in or below it"));
    }
    let by_state: BTreeMap<_, _> =
        declared.iter().filter_map(|(id, (root, config))| Some((location::local_state(root, config)?, id))).collect();
    let mut resources = json!({});
    for (id, (root, config)) in &declared {
        resources[id] = json!({"kind": format!("{}.root", scope.context().lexicon), "with": fields(root)});
        let upstreams: BTreeSet<_> = states_read(config).filter_map(|state| by_state.get(&state)).collect();
        if !upstreams.is_empty() {
            resources[id]["depends_on"] = json!(upstreams);
        }
        if config.reads_remote_state() {
            notes
                .push(format!("{id} reads `terraform_remote_state`; pass those values in `vars` to have it previewed"));
        }
    }
    Ok(json!({"resources": resources, "notes": notes}))
}

/// Every folder with configuration that is not just a module.
fn find_roots(scope: &Subject, top: &str, notes: &mut Vec<String>) -> Result<Vec<Config>> {
    let (mut found, mut pending) = (Vec::new(), vec![top.to_owned()]);
    while let Some(dir) = pending.pop() {
        let files = scope.walk(&dir, Some(1), false)?;
        let (folders, files): (Vec<_>, Vec<_>) =
            files.into_iter().filter(|file| !file.path.is_empty()).partition(|file| file.kind == FileKind::Directory);
        let skipped = |name: &str| name.starts_with('.') || [DEFAULT_WORKSPACES, "node_modules"].contains(&name);
        let has_workspaces = folders.iter().any(|folder| folder.path == DEFAULT_WORKSPACES);
        pending.extend(
            folders.iter().filter(|folder| !skipped(&folder.path)).map(|folder| paths::join(&dir, &folder.path)),
        );
        if files.iter().any(|file| file.path == "terragrunt.hcl") {
            notes.push(format!("{dir}/terragrunt.hcl was not read: carry its inputs, dependencies and backend over"));
        }
        if files.iter().any(|file| config::is_configuration(&file.path)) {
            let config = Config::load(scope, &dir, true)?;
            let has_state =
                has_workspaces || config.root().backend.is_some() || config.listing.contains_key(DEFAULT_STATE);
            found.push((config, has_state));
        }
    }
    let called: BTreeSet<_> =
        found.iter().flat_map(|(config, _)| config.root().local_calls().map(|(_, dir)| dir)).collect();
    found.retain(|(Config { dir, .. }, has_state)| {
        let among_modules = dir.strip_prefix(top).unwrap_or(dir).split('/').any(|part| part == "modules");
        if among_modules && !has_state && !called.contains(dir) {
            notes.push(format!("{dir} was taken for a module, as it has no state"));
        }
        *has_state || !(called.contains(dir) || among_modules)
    });
    found.sort_by(|(a, _), (b, _)| a.dir.cmp(&b.dir));
    Ok(found.into_iter().map(|(config, _)| config).collect())
}

struct Importer<'a> {
    scope: &'a Subject,
    top: &'a str,
    config: &'a Config,
    notes: &'a mut Vec<String>,
}

impl Importer<'_> {
    /// A declaration for each workspace in use.
    fn roots(&mut self) -> Result<Vec<Root>> {
        let backend = self.backend_settings()?;
        let root = |workspace: &str| Root {
            dir: self.config.dir.clone(),
            backend: backend.clone(),
            workspace: (workspace != "default").then(|| workspace.to_owned()),
            ..Root::default()
        };
        let mut roots: Vec<_> = self.workspaces(&root("default"))?.iter().map(|workspace| root(workspace)).collect();
        for root in &mut roots {
            root.binary = self.binary(root)?.map(Into::into);
            root.var_files = self.var_files(root.workspace())?;
        }
        Ok(roots)
    }

    /// The text of a small file, given relative to the root, if it lies in the imported folder.
    fn read(&self, path: &str) -> Result<String> {
        self.read_project_file(&paths::join(&self.config.dir, path))
    }

    fn read_project_file(&self, path: &str) -> Result<String> {
        let readable = paths::is_under(path, self.top)
            && config::readable_size(self.scope, path)?.is_some_and(|size| size <= LARGEST_READ);
        let bytes = if readable { self.scope.read_file(path)? } else { None };
        Ok(String::from_utf8_lossy(&bytes.unwrap_or_default()).into_owned())
    }

    /// The settings that were given to `init` by hand. Any that may be a credential is only named.
    fn backend_settings(&mut self) -> Result<BTreeMap<String, Json>> {
        let Some((kind, block)) = &self.config.root().backend else { return Ok(BTreeMap::new()) };
        let saved: Json = serde_json::from_str(&self.read(".terraform/terraform.tfstate")?).unwrap_or_default();
        let saved = saved["backend"]["config"].as_object().filter(|_| saved["backend"]["type"] == **kind);
        let given = saved.into_iter().flatten().filter(|(name, value)| !value.is_null() && !block.contains_key(*name));
        let identifying = location::identifying_settings(kind).unwrap_or_default();
        let (plain, withheld): (Vec<_>, Vec<_>) = given.partition(|(name, value)| {
            let harmless = ["region", "dynamodb_table", "resource_group_name", "lock_address", "unlock_address"];
            let is_listed = identifying.iter().chain(&harmless).any(|known| known == name) && *name != "conn_str";
            (is_listed && !value.to_string().contains('@')) || value.is_boolean() || value.is_number()
        });
        let dir = &self.config.dir;
        if !withheld.is_empty() {
            let names: Vec<_> = withheld.iter().map(|(name, _)| name.as_str()).collect();
            self.notes.push(format!("{dir}: supply these backend settings, which may be secret: {}", names.join(", ")));
        }
        if saved.is_none() && kind != "local" && !identifying.iter().any(|name| block.contains_key(*name)) {
            self.notes.push(format!("{dir}: its `{kind}` backend is partial; give the other settings under `backend`"));
        }
        Ok(plain.into_iter().map(|(name, value)| (name.clone(), value.clone())).collect())
    }

    fn workspaces(&mut self, root: &Root) -> Result<Vec<String>> {
        let mut workspaces = Vec::new();
        match location::local_layout(root, self.config) {
            Some((state, folder)) if paths::is_under(&folder, self.top) => {
                let states = self.scope.walk(&folder, Some(2), false)?.into_iter();
                workspaces
                    .extend(states.filter_map(|file| Some(file.path.strip_suffix("/terraform.tfstate")?.to_owned())));
                let is_used = paths::is_under(&state, self.top)
                    && self.scope.walk(&state, Some(0), false)?.first().is_some_and(|file| file.size > 0);
                workspaces.extend(is_used.then(|| "default".into()));
            }
            _ => workspaces.extend(self.read(".terraform/environment")?.split_whitespace().map(Into::into)),
        }
        if workspaces.is_empty() {
            workspaces.push("default".into());
        }
        Ok(workspaces)
    }

    /// The program that the root was last used with, as its providers' addresses tell.
    fn binary(&self, root: &Root) -> Result<Option<&'static str>> {
        let state = location::local_state(root, self.config).map(|path| self.read_project_file(&path)).transpose()?;
        let text = self.read(LOCK_FILE)? + &state.unwrap_or_default();
        let has_tofu_files = self.config.listing.keys().any(|name| name.contains(".tofu"));
        Ok(match () {
            _ if has_tofu_files || text.contains("registry.opentofu.org/") => Some("tofu"),
            _ if text.contains("registry.terraform.io/") => Some("terraform"),
            _ => None,
        })
    }

    /// The file named after the workspace, or else the only one, if the root cannot do without it.
    fn var_files(&mut self, workspace: &str) -> Result<Vec<String>> {
        let is_variable_file = |name: &&String| name.ends_with(".tfvars") || name.ends_with(".tfvars.json");
        let (automatic, others): (Vec<_>, Vec<_>) =
            self.config.listing.keys().filter(is_variable_file).partition(|name| config::is_auto_loaded(name));
        let required = self.config.root().variables.iter().filter(|(_, body)| !body.contains_key("default"));
        let mut missing: BTreeSet<_> = required.map(|(name, _)| name.clone()).collect();
        for name in automatic {
            config::variables_in(name, self.read(name)?.as_bytes()).iter().for_each(|set| _ = missing.remove(set));
        }
        let named = others.iter().find(|name| name.split_once(".tfvars").is_some_and(|(stem, _)| stem == workspace));
        let chosen = named.or(others.first().filter(|_| others.len() == 1 && !missing.is_empty()));
        let dir = &self.config.dir;
        if let Some(name) = chosen {
            config::variables_in(name, self.read(name)?.as_bytes()).iter().for_each(|set| _ = missing.remove(set));
        } else if !others.is_empty() {
            let names: Vec<_> = others.iter().map(|name| name.as_str()).collect();
            self.notes.push(format!("{dir}: add to `var_files` whichever of these you use: {}", names.join(", ")));
        }
        if !missing.is_empty() {
            self.notes.push(format!("{dir}: set these under `vars`: {}", Vec::from_iter(missing).join(", ")));
        }
        Ok(chosen.map(|name| paths::join(dir, name)).into_iter().collect())
    }
}

/// The local state files that the root reads through `terraform_remote_state`.
fn states_read(config: &Config) -> impl Iterator<Item = String> {
    config.root().remote_states().filter_map(|data| {
        let Expr::Object(settings) = data.arguments.get("config")? else { return None };
        Some(paths::join(&config.dir, settings.get("path")?.text()?))
    })
}

fn fields(root: &Root) -> Json {
    let all = [
        ("dir", json!(root.dir)),
        ("workspace", json!(root.workspace)),
        ("binary", json!(root.binary)),
        ("backend", json!((!root.backend.is_empty()).then_some(&root.backend))),
        ("var_files", json!((!root.var_files.is_empty()).then_some(&root.var_files))),
    ];
    all.into_iter().filter(|(_, value)| !value.is_null()).collect()
}

fn unused_id<T>(name: &str, taken: &BTreeMap<String, T>) -> String {
    let words = name.split(|c: char| !c.is_ascii_alphanumeric() && c != '_').filter(|word| !word.is_empty());
    let mut id = words.collect::<Vec<_>>().join("-");
    if !id.starts_with(|c: char| c.is_ascii_alphabetic()) || RESERVED_IDS.contains(&id.as_str()) {
        id = format!("root-{id}").trim_end_matches('-').to_owned();
    }
    let numbered = (2..).map(|number| format!("{id}-{number}"));
    [id.clone()].into_iter().chain(numbered).find(|id| !taken.contains_key(id)).expect("numbers do not run out")
}
