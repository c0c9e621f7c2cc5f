//! The files that decide a root, and their digests.

use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Result, Subject, json};

use super::layout::{DATA, in_project};
use super::{
    Block, Config, Expr, LARGEST_READ, LOCK_FILE, Module, is_auto_loaded, is_download, readable_size, reads_files,
    syntax,
};
use crate::kinds::Root;
use crate::plan::marks;
use crate::{paths, sha256};

/// As a source, it stands for every file.
pub const ANYTHING: &str = "/";

impl Config {
    /// The located paths that the configuration spells out for `file()`, `templatefile()` and the like.
    fn files_read(&self) -> impl Iterator<Item = String> {
        self.modules.values().flat_map(|module| module.files_read()).map(|path| self.layout.locate(&path))
    }

    /// The folders of its local modules, from the root's folder.
    pub fn module_folders(&self) -> impl Iterator<Item = String> {
        let called = self.modules.values().flat_map(|it| it.calls.values().filter_map(|call| it.folder_of(call)));
        called.filter(|dir| !paths::is_under(dir, DATA)).collect::<BTreeSet<_>>().into_iter()
    }

    /// The same, located.
    pub fn local_modules(&self) -> impl Iterator<Item = String> {
        self.module_folders().map(|dir| self.layout.locate(&dir))
    }

    /// The project's folders and files that Terraform certainly reads.
    pub fn sources(&self, subject: &Subject) -> Result<Vec<String>> {
        let mut sources: Vec<_> =
            self.local_modules().chain(self.files_read()).chain(self.layout.layers.clone()).collect();
        let dirs =
            self.modules.values().filter(|module| module.dir != ".").map(|module| self.layout.locate(&module.dir));
        for dir in dirs.chain(self.layout.layers.clone()).filter(|dir| !is_download(dir)).collect::<BTreeSet<_>>() {
            let links = subject.walk(&dir, Some(1), false)?.into_iter().filter_map(|file| file.link_target);
            sources.extend(links.map(|target| paths::join(&dir, &target)));
        }
        Ok(project_paths(sources.into_iter()))
    }

    /// The project's configuration and variable files that Terraform loads by itself.
    pub fn loaded_files(&self) -> Vec<String> {
        let variables = self.layout.entries.keys().filter(|name| is_auto_loaded(name));
        let written = self.files.keys().filter(|path| !path.starts_with("generate:")).cloned();
        project_paths(written.chain(variables.map(|name| self.layout.locate(name))))
    }

    /// The project paths that it may read besides. Downloads that are not installed may read anything, unless the last
    /// apply found otherwise.
    pub fn possible_sources(&self, subject: &Subject, noted: Option<&Vec<Json>>) -> Vec<String> {
        let is_local = |(module, call): (&Module, &Block)| module.folder_of(call).is_some();
        let lacks_downloads = self.layout.awaits_download || !self.unread_calls().all(is_local);
        let noted =
            noted.filter(|_| lacks_downloads).map(|paths| paths.iter().filter_map(Json::as_str).map(String::from));
        let mut read = self.modules.values().filter(|module| module.dir != "." || !self.layout.awaits_download);
        let is_unknown = read.any(|module| module.reads_unknown_files())
            || self.unread_calls().any(is_local)
            || self
                .modules
                .values()
                .flat_map(|module| module.templates())
                .any(|it| self.template_may_read(subject, &it))
            || (lacks_downloads && noted.is_none());
        let mentioned = self.modules.values().flat_map(|module| self.mentioned_by(module));
        let found = mentioned.chain(self.files_read());
        project_paths(found.chain(noted.into_iter().flatten()).chain(is_unknown.then(|| ANYTHING.into())))
    }

    /// The same for the paths in `vars`, in `env` and in variable files.
    pub fn sources_in_variables(&self, subject: &Subject, root: &Root) -> Result<Vec<String>> {
        let (mut given, mut secret) = (Module { dir: ".".into(), ..Module::default() }, Module::default());
        let desired = subject.desired();
        for field in ["vars", "env"] {
            marks::leaves(&desired.json[field], &format!("/{field}"), &mut |at, leaf| {
                let values = if desired.has_sensitive(at) { &mut secret } else { &mut given };
                values.reads.add_value(&Expr::Literal(leaf.clone()));
            });
        }
        let auto_loaded = self.layout.entries.keys().filter(|name| is_auto_loaded(name));
        for path in auto_loaded.map(|name| self.layout.locate(name)).chain(root.var_files.clone()) {
            match subject.read_file(&path)?.and_then(|bytes| syntax::variables(&path, &String::from_utf8_lossy(&bytes)))
            {
                Some(values) => values.values().for_each(|value| given.reads.add_value(value)),
                None => given.incomplete = true,
            }
        }
        let is_unknown = given.reads_unknown_files() || secret.loose_paths().next().is_some();
        Ok(project_paths(self.mentioned_by(&given).chain(is_unknown.then(|| ANYTHING.into()))))
    }

    /// Located.
    fn mentioned_by(&self, module: &Module) -> impl Iterator<Item = String> {
        let folders = self.modules.values().filter(|other| other.extends_own_folder());
        let passed_on = folders.flat_map(|other| module.loose_paths().map(|path| paths::join(&other.dir, path)));
        module.paths_mentioned().chain(passed_on).map(|path| self.layout.locate(&path))
    }

    /// Whether a template calls a function that reads files, or cannot be seen not to.
    fn template_may_read(&self, subject: &Subject, path: &str) -> bool {
        let path = self.layout.locate(path);
        let is_readable = self.layout.may_list(&paths::join(&path, ".."))
            && readable_size(subject, &path).is_ok_and(|size| size.is_some_and(|size| size <= LARGEST_READ));
        let bytes = is_readable.then(|| subject.read_file(&path).ok().flatten()).flatten();
        let template = bytes.and_then(|bytes| syntax::template(&String::from_utf8_lossy(&bytes)));
        template.is_none_or(|it| it.contains(|part| matches!(part, Expr::Call(name, _) if reads_files(name))))
    }

    /// The revision of each downloaded package.
    pub fn all_revisions(&self) -> BTreeMap<String, String> {
        let all = self.source_revision.installed.iter().chain(&self.revisions.installed);
        all.map(|(package, revisions)| (package.clone(), Vec::from_iter(revisions.clone()).join(" and "))).collect()
    }

    /// A digest of the project's own configuration files, wherever they are read from.
    pub fn local_digest(&self) -> String {
        let own = self.files.iter().filter(|(path, _)| !is_download(path));
        sha256(
            own.filter_map(|(path, digest)| Some((in_project(path)?, digest.as_str()))).collect::<Json>().to_string(),
        )
    }

    /// A digest of the files that decide the root. Call it after `init`, which may write the lock file.
    pub fn fingerprint(&self, subject: &Subject) -> Result<String> {
        let mut files = self.files.clone();
        let auto_loaded = self.layout.entries.keys().filter(|name| is_auto_loaded(name));
        for path in auto_loaded.map(|name| self.layout.locate(name)).chain(self.files_read()) {
            if self.layout.may_list(&paths::join(&path, "..")) && readable_size(subject, &path)?.is_some() {
                let found = subject.walk(&path, Some(0), true)?.pop().and_then(|file| file.sha256);
                files.entry(path).or_insert(found.unwrap_or_default());
            }
        }
        // Only the versions: the checksums that `init` records differ between platforms.
        let mut locked = Module::default();
        locked.add_file(LOCK_FILE, &String::from_utf8_lossy(&self.lock_file(subject)?.unwrap_or_default()));
        let providers: Vec<Json> = (locked.providers.iter())
            .map(|(name, body)| json!([name, body.get("version").and_then(Expr::text)]))
            .collect();
        let mut bound = json!({"format": 1, "files": files, "providers": providers});
        Some(self.all_revisions())
            .into_iter()
            .filter(|all| !all.is_empty())
            .for_each(|all| bound["modules"] = json!(all));
        Ok(sha256(bound.to_string()))
    }

    /// The one in the root's `dir`, which is where Terraform's changes to it go.
    pub fn lock_file(&self, subject: &Subject) -> Result<Option<Vec<u8>>> {
        Ok(self
            .layout
            .home
            .as_ref()
            .map(|home| subject.read_file(&paths::join(home, LOCK_FILE)))
            .transpose()?
            .flatten())
    }
}

fn project_paths(located: impl Iterator<Item = String>) -> Vec<String> {
    let paths = located.filter(|path| !is_download(path)).filter_map(|path| in_project(&path).map(String::from));
    paths.collect::<BTreeSet<_>>().into_iter().collect()
}
