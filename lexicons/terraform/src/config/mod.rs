//! A root's configuration, read just far enough to follow references and find its state.
//!
//! Terraform remains the judge of what is valid: a file that cannot be read here only makes the
//! answers more cautious.

pub mod downloads;
mod expr;
pub mod layout;
mod module;
mod reads;
mod sources;
mod syntax;
mod types;

use std::collections::BTreeMap;
use std::rc::Rc;

use downloads::{Installed, Revisions};
pub use expr::{Body, Expr, Loop, LoopNames, SPREAD, Step};
use layout::{DATA, Layout, in_project};
use lectern_sdk::{FileKind, Json, Result, Subject};
pub use module::{Block, Module};
pub use reads::reads_files;
pub use sources::ANYTHING;
pub use types::Type;

use crate::kinds::{Root, Source};
use crate::{paths, sha256};

pub const LOCK_FILE: &str = ".terraform.lock.hcl";
/// A larger state file is left to Terraform, so that it never has to fit into the sandbox.
pub const LARGEST_READ: u64 = 4 << 20;

#[derive(Clone, Default)]
pub struct Config {
    /// What messages call the root's folder.
    pub dir: String,
    pub layout: Layout,
    /// By address without instance keys, such as `module.app.module.db`; the root's is empty.
    /// A module that cannot be read, or is yet to be downloaded, is absent.
    pub modules: BTreeMap<String, Rc<Module>>,
    /// The digest of each configuration file, by located path.
    files: BTreeMap<String, String>,
    /// The `version` of each call that downloads its module, by Terraform's key for it.
    pub remote_calls: BTreeMap<String, Option<String>>,
    pub installed: Installed,
    /// Those of the calls' packages.
    pub revisions: Revisions,
    /// That of a remote `source`.
    pub source_revision: Revisions,
}

struct FileText {
    /// Located.
    path: String,
    /// None if it cannot be read.
    bytes: Option<Vec<u8>>,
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
    syntax::variables(name, &String::from_utf8_lossy(bytes)).unwrap_or_default().into_keys().collect()
}

/// The size of a regular file, if the lexicon may read it. Asking for it directly could be refused.
pub fn readable_size(subject: &Subject, path: &str) -> Result<Option<u64>> {
    let siblings = subject.walk(&paths::join(path, ".."), Some(1), false)?;
    let file = siblings.iter().find(|file| file.kind == FileKind::File && file.path == paths::file_name(path));
    Ok(file.map(|file| file.size))
}

impl Config {
    /// `tofu` says whether `.tofu` files count.
    pub fn load(subject: &Subject, root: &Root, tofu: bool) -> Result<Self> {
        let layout = Layout::of(root, subject)?;
        let source =
            root.source.as_ref().map(|source| source.local().map_or("source".into(), |it| paths::join("", it)));
        let dir = source.or(layout.home.clone()).unwrap_or("generate".into());
        let mut config = Self { dir, layout, ..Self::default() };
        if let Some(download) = &config.layout.download {
            let version = root.source.as_ref().and_then(Source::version);
            download.note(subject, downloads::SOURCE, version, &mut config.source_revision)?;
        }
        let mut loaded: BTreeMap<String, Rc<Module>> = BTreeMap::new();
        let mut pending = vec![(String::new(), ".".to_owned(), Vec::new())];
        while let Some((scope, dir, mut callers)) = pending.pop() {
            if !loaded.contains_key(&dir) {
                loaded.insert(dir.clone(), Rc::new(config.load_module(subject, &dir, tofu)?));
            }
            let module = loaded[&dir].clone();
            callers.push(dir);
            for (name, call) in &module.calls {
                let scope = scoped(&scope, &format!("module.{name}"));
                let child = match module.folder_of(call) {
                    None => config.downloaded(subject, &scope, call)?,
                    local => local,
                };
                let is_new =
                    |child: &String| !callers.contains(child) && config.layout.may_list(&config.layout.locate(child));
                pending.extend(child.filter(is_new).map(|child| (scope, child, callers.clone())));
            }
            if scope.is_empty() || !module.incomplete {
                config.modules.insert(scope, module);
            }
        }
        Ok(config)
    }

    /// The folder that a remote call's module is installed in.
    fn downloaded(&mut self, subject: &Subject, scope: &str, call: &Block) -> Result<Option<String>> {
        let is_linked = self.layout.entries.get(DATA).is_some_and(|(_, data)| data.kind != FileKind::Directory);
        if self.remote_calls.is_empty() && (self.layout.is_assembled || !is_linked) {
            self.installed = Installed::read(subject, &self.layout.locate(DATA))?;
        }
        let key = scope.split('.').skip(1).step_by(2).collect::<Vec<_>>().join(".");
        let version = call.arguments.get("version").and_then(Expr::text);
        self.remote_calls.insert(key.clone(), version.map(Into::into));
        self.installed.note(subject, &key, version, &mut self.revisions)?;
        Ok(self.installed.place(&key).map(|(package, below)| paths::join(&format!("{DATA}/modules/{package}"), &below)))
    }

    /// The configuration files of a module, by name.
    fn texts(&self, subject: &Subject, dir: &str) -> Result<BTreeMap<String, FileText>> {
        let layout = &self.layout;
        let files = layout.list(subject, dir)?;
        let mut texts = BTreeMap::new();
        for file in files.into_iter().filter(|file| file.kind != FileKind::Directory && is_configuration(&file.path)) {
            let path = layout.locate(&paths::join(dir, &file.path));
            let leaves =
                |target: &String| is_download(&path) && !is_download(&paths::join(&paths::join(&path, ".."), target));
            let bytes = if file.link_target.as_ref().is_some_and(leaves) { None } else { subject.read_file(&path)? };
            texts.insert(file.path, FileText { path, bytes });
        }
        for (name, text) in layout.generated.iter().filter(|(name, _)| dir == "." && is_configuration(name)) {
            texts.insert(
                name.clone(),
                FileText { path: format!("generate:{name}"), bytes: Some(text.clone().into_bytes()) },
            );
        }
        Ok(texts)
    }

    fn load_module(&mut self, subject: &Subject, dir: &str, tofu: bool) -> Result<Module> {
        let texts = self.texts(subject, dir)?;
        let mut names: Vec<_> = texts.keys().collect();
        names.sort_by_key(|name| name.starts_with("override.") || name.contains("_override."));
        let incomplete = names.is_empty() || (dir == "." && self.layout.awaits_download);
        let mut module = Module { dir: dir.into(), incomplete, ..Module::default() };
        for name in names {
            let FileText { path, bytes } = &texts[name];
            let stem = name.strip_suffix(".json").unwrap_or(name);
            let counts = match stem.strip_suffix(".tf") {
                Some(base) => !(tofu && texts.contains_key(&format!("{base}.tofu{}", &name[stem.len()..]))),
                None => tofu,
            };
            match bytes {
                Some(bytes) if counts => module.add_file(name, &String::from_utf8_lossy(bytes)),
                _ => module.incomplete |= counts,
            }
            self.files.insert(path.clone(), sha256(bytes.as_deref().unwrap_or_default()));
        }
        Ok(module)
    }

    pub fn root(&self) -> &Module {
        &self.modules[""]
    }

    pub fn is_empty(&self) -> bool {
        self.files.is_empty() && !self.layout.awaits_download
    }

    /// The size of a file in the root's own folder.
    pub fn size_of(&self, name: &str) -> Option<u64> {
        self.layout.entries.get(name).filter(|(_, file)| file.kind != FileKind::Directory).map(|(_, file)| file.size)
    }

    /// The calls whose modules could not be read, each with the module that makes it.
    fn unread_calls(&self) -> impl Iterator<Item = (&Module, &Block)> {
        self.modules.iter().flat_map(move |(scope, module)| {
            let is_unread = move |name: &String| !self.modules.contains_key(&scoped(scope, &format!("module.{name}")));
            module.calls.iter().filter(move |(name, _)| is_unread(name)).map(move |(_, call)| (&**module, call))
        })
    }

    /// Whether Terraform may download a module for it.
    pub fn downloads(&self) -> bool {
        !self.remote_calls.is_empty() || self.root().incomplete || self.unread_calls().next().is_some()
    }

    /// Whether a plan can depend on something that another resource is about to change.
    pub fn observes(&self) -> bool {
        self.unread_calls().next().is_some()
            || self.has_block("data.")
            || self.modules.values().any(|it| it.reads.any())
    }

    /// Whether any module has a block whose address starts so.
    pub fn has_block(&self, start: &str) -> bool {
        self.modules.values().any(|module| module.resources.keys().any(|address| address.starts_with(start)))
    }

    pub fn evaluates_early(&self) -> bool {
        self.modules.values().any(|module| !module.early.is_empty())
    }

    pub fn reads_remote_state(&self) -> bool {
        self.has_block("data.terraform_remote_state.")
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
        Self { dir: "app".into(), modules, ..Self::default() }
    }
}

fn is_download(located: &str) -> bool {
    in_project(located).is_none() || located.split('/').any(|part| part == DATA)
}
