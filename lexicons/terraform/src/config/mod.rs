//! A root's configuration, read just far enough to follow references and find its state.
//!
//! Terraform remains the judge of what is valid: a file that cannot be read here only makes the
//! answers more cautious.

mod expr;
mod module;
mod syntax;

use std::collections::{BTreeMap, BTreeSet};
use std::rc::Rc;

pub use expr::Expr;
use lectern_sdk::{FileKind, Json, Result, Subject, json};
pub use module::{Block, Module};

use crate::{paths, sha256};

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
/// A larger state file is left to Terraform, so that it never has to fit into the sandbox.
pub const LARGEST_READ: u64 = 4 << 20;

#[derive(Clone)]
pub struct Config {
    pub dir: String,
    /// By address without instance keys, such as `module.app.module.db`; the root's is empty.
    /// A module that is not a readable local folder is absent.
    pub modules: BTreeMap<String, Rc<Module>>,
    /// The digest of each configuration file, by project path.
    files: BTreeMap<String, String>,
    /// The size of each file in the root's own folder.
    pub listing: BTreeMap<String, u64>,
}

pub fn is_configuration(name: &str) -> bool {
    let stem = name.strip_suffix(".json").unwrap_or(name);
    !name.starts_with('.') && (stem.ends_with(".tf") || stem.ends_with(".tofu"))
}

pub fn is_auto_loaded(name: &str) -> bool {
    let stem = name.strip_suffix(".json").unwrap_or(name);
    stem == "terraform.tfvars" || stem.ends_with(".auto.tfvars")
}

/// `name` within the module at `scope`.
pub fn scoped(scope: &str, name: &str) -> String {
    if scope.is_empty() { name.to_owned() } else { format!("{scope}.{name}") }
}

/// The names that a variable file sets.
pub fn variables_in(name: &str, bytes: &[u8]) -> Vec<String> {
    syntax::attribute_names(name, &String::from_utf8_lossy(bytes))
}

fn list(subject: &Subject, dir: &str) -> Result<BTreeMap<String, u64>> {
    let files = subject.walk(dir, Some(1), false)?.into_iter();
    Ok(files
        .filter(|file| file.kind != FileKind::Directory && !file.path.is_empty())
        .map(|file| (file.path, file.size))
        .collect())
}

/// The size of a regular file, if the lexicon may read it. Asking for it directly could be refused.
pub fn readable_size(subject: &Subject, path: &str) -> Result<Option<u64>> {
    let siblings = subject.walk(&paths::join(path, ".."), Some(1), false)?;
    let file = siblings.iter().find(|file| file.kind == FileKind::File && file.path == paths::file_name(path));
    Ok(file.map(|file| file.size))
}

impl Config {
    /// `tofu` says whether `.tofu` files count.
    pub fn load(subject: &Subject, dir: &str, tofu: bool) -> Result<Self> {
        let dir = paths::join("", dir);
        let listing = list(subject, &dir)?;
        let mut config = Self { dir: dir.clone(), modules: BTreeMap::new(), files: BTreeMap::new(), listing };
        let mut loaded: BTreeMap<String, Rc<Module>> = BTreeMap::new();
        let mut pending = vec![(String::new(), dir, Vec::new())];
        while let Some((scope, dir, mut callers)) = pending.pop() {
            if !loaded.contains_key(&dir) {
                loaded.insert(dir.clone(), Rc::new(config.load_module(subject, &dir, tofu)?));
            }
            let module = loaded[&dir].clone();
            callers.push(dir);
            for (name, child) in module.local_calls().filter(|(_, child)| config.may_list(child)) {
                if !callers.contains(&child) {
                    pending.push((scoped(&scope, &format!("module.{name}")), child, callers.clone()));
                }
            }
            if scope.is_empty() || !module.incomplete {
                config.modules.insert(scope, module);
            }
        }
        Ok(config)
    }

    fn load_module(&mut self, subject: &Subject, dir: &str, tofu: bool) -> Result<Module> {
        let listing = if dir == self.dir { self.listing.clone() } else { list(subject, dir)? };
        let mut names: Vec<_> = listing.keys().filter(|name| is_configuration(name)).collect();
        names.sort_by_key(|name| name.starts_with("override.") || name.contains("_override."));
        let mut module = Module { dir: dir.into(), incomplete: names.is_empty(), ..Module::default() };
        for name in names {
            let path = paths::join(dir, name);
            let bytes = subject.read_file(&path)?.unwrap_or_default();
            let stem = name.strip_suffix(".json").unwrap_or(name);
            let counts = match stem.strip_suffix(".tf") {
                Some(base) => !(tofu && listing.contains_key(&format!("{base}.tofu{}", &name[stem.len()..]))),
                None => tofu,
            };
            if counts {
                module.add_file(name, &String::from_utf8_lossy(&bytes));
            }
            self.files.insert(path, sha256(bytes));
        }
        Ok(module)
    }

    fn may_list(&self, path: &str) -> bool {
        paths::is_in_project(path) || paths::is_under(path, &self.dir)
    }

    pub fn root(&self) -> &Module {
        &self.modules[""]
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty()
    }

    /// Paths that the configuration spells out for `file()`, `templatefile()` and the like.
    fn files_read(&self) -> impl Iterator<Item = String> {
        self.modules.values().flat_map(|module| {
            let base = |in_module| if in_module { &module.dir } else { &self.dir };
            module.files_read.iter().map(move |file| paths::join(base(file.in_module), &file.path))
        })
    }

    /// The project's folders and files that decide the root.
    pub fn sources(&self, subject: &Subject) -> Result<Vec<String>> {
        let called = self.modules.values().flat_map(|module| module.local_calls().map(|(_, dir)| dir));
        let mut sources: Vec<_> = called.chain(self.files_read()).chain([self.dir.clone()]).collect();
        for dir in self.modules.values().map(|module| &module.dir).collect::<BTreeSet<_>>() {
            let links = subject.walk(dir, Some(1), false)?.into_iter().filter_map(|file| file.link_target);
            sources.extend(links.map(|target| paths::join(dir, &target)));
        }
        sources.sort();
        sources.dedup();
        Ok(sources)
    }

    /// Whether a plan can depend on something that another resource is about to change.
    pub fn observes(&self) -> bool {
        self.modules.iter().any(|(scope, module)| {
            !module.files_read.is_empty()
                || module.resources.keys().any(|address| address.starts_with("data."))
                || module.calls.keys().any(|name| !self.modules.contains_key(&scoped(scope, &format!("module.{name}"))))
        })
    }

    pub fn evaluates_early(&self) -> bool {
        self.modules.values().any(|module| !module.early.is_empty())
    }

    pub fn reads_remote_state(&self) -> bool {
        self.modules.values().any(|module| module.remote_states().next().is_some())
    }

    /// A digest of the files that decide the root. Call it after `init`, which may write the lock file.
    pub fn fingerprint(&self, subject: &Subject) -> Result<String> {
        let mut files = self.files.clone();
        let auto_loaded = self.listing.keys().filter(|name| is_auto_loaded(name));
        for path in auto_loaded.map(|name| paths::join(&self.dir, name)).chain(self.files_read()) {
            if self.may_list(&paths::join(&path, "..")) && readable_size(subject, &path)?.is_some() {
                let found = subject.walk(&path, Some(0), true)?.pop().and_then(|file| file.sha256);
                files.entry(path).or_insert(found.unwrap_or_default());
            }
        }
        // Only the versions: the checksums that `init` records differ between platforms.
        let lock = subject.read_file(&paths::join(&self.dir, LOCK_FILE))?.unwrap_or_default();
        let mut locked = Module::default();
        locked.add_file(LOCK_FILE, &String::from_utf8_lossy(&lock));
        let providers: Vec<Json> = (locked.providers.iter())
            .map(|(name, body)| json!([name, body.get("version").and_then(Expr::text)]))
            .collect();
        Ok(sha256(json!({"format": 1, "files": files, "providers": providers}).to_string()))
    }

    /// Adds the modules that could not be read, from the `configuration` of a plan.
    pub fn complete(&mut self, scope: &str, described: &Json) {
        if self.modules.get(scope).is_none_or(|module| module.incomplete) {
            self.modules.insert(scope.into(), Rc::new(Module::from_plan(described)));
        }
        for (name, call) in described["module_calls"].as_object().into_iter().flatten() {
            self.complete(&scoped(scope, &format!("module.{name}")), &call["module"]);
        }
    }

    /// A configuration from the text of each module's only file.
    #[cfg(test)]
    pub fn of(modules: &[(&str, &str)]) -> Self {
        let parse = |(scope, text): &(&str, &str)| {
            let mut module = Module::default();
            module.add_file(if text.starts_with('{') { "main.tf.json" } else { "main.tf" }, text);
            assert!(!module.incomplete, "cannot parse {text}");
            (scope.to_string(), Rc::new(module))
        };
        let modules = modules.iter().map(parse).collect();
        Self { dir: "app".into(), modules, files: BTreeMap::new(), listing: BTreeMap::new() }
    }
}
