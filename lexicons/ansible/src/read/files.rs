//! The project's files. What lies outside it counts as missing, since asking for it would end the import.

use lectern_sdk::{FileKind, Subject};

use super::paths::{self, is_inside};
use super::yaml::{self, Node};
use crate::Carried;

const VAULT_HEADER: &str = "$ANSIBLE_VAULT";

pub struct Files(pub Subject);

#[derive(Clone)]
pub enum VariableFile {
    Plain(Node),
    /// By its path.
    Encrypted(String),
}

fn spelled(path: &str) -> &str {
    if path.is_empty() { "." } else { path }
}

impl Files {
    fn kind(&self, path: &str) -> Option<FileKind> {
        Some(self.0.walk(spelled(Some(path).filter(|path| is_inside(path))?), Some(0), false).ok()?.first()?.kind)
    }

    pub fn exists(&self, path: &str) -> bool {
        self.kind(path).is_some()
    }

    pub fn is_dir(&self, path: &str) -> bool {
        self.kind(path) == Some(FileKind::Directory)
    }

    pub fn is_file(&self, path: &str) -> bool {
        self.kind(path).is_some_and(|kind| kind != FileKind::Directory)
    }

    /// The sorted names in a folder, without hidden ones and editors' backups.
    pub fn list(&self, dir: &str) -> Vec<String> {
        let entries = if self.is_dir(dir) { self.0.walk(spelled(dir), Some(1), false).ok() } else { None };
        let mut names: Vec<_> = entries.into_iter().flatten().map(|file| file.path).collect();
        names.retain(|name| !name.is_empty() && !name.starts_with('.') && !name.ends_with('~'));
        names.sort();
        names
    }

    fn bytes(&self, path: &str) -> Carried<Vec<u8>> {
        if !is_inside(path) {
            return Err(format!("{path} is outside the project; import in a folder that holds it"));
        }
        self.0.read_file(path).map_err(|problem| problem.message)?.ok_or_else(|| format!("there is no file {path}"))
    }

    pub fn text(&self, path: &str) -> Carried<String> {
        let text = String::from_utf8(self.bytes(path)?).map_err(|error| {
            let line = error.as_bytes()[..error.utf8_error().valid_up_to()].split(|byte| *byte == b'\n').count();
            format!("{path}:{line}: this is not UTF-8; save the file as that")
        })?;
        Ok(text.trim_start_matches('\u{feff}').replace("\r\n", "\n"))
    }

    pub fn is_encrypted(&self, path: &str) -> bool {
        self.bytes(path).is_ok_and(|bytes| bytes.starts_with(VAULT_HEADER.as_bytes()))
    }

    /// Fails if the file, or any file in the folder, is encrypted. Ansible would decrypt it on the way.
    pub fn check_not_encrypted(&self, path: &str) -> Carried<()> {
        let entries = self.0.walk(spelled(path), None, false).map_err(|problem| problem.message)?;
        let files = entries.into_iter().filter(|entry| entry.kind != FileKind::Directory);
        match files.map(|entry| paths::join(path, &entry.path)).find(|file| self.is_encrypted(file)) {
            Some(file) => Err(format!("{file} is encrypted, and would reach the machine like that")),
            None => Ok(()),
        }
    }

    pub fn yaml(&self, path: &str) -> Carried<Node> {
        match self.text(path)? {
            text if text.starts_with(VAULT_HEADER) => Err(format!("{path} is encrypted; decrypt it first")),
            text => yaml::parse(path, &text),
        }
    }

    pub fn variables(&self, path: &str) -> Carried<VariableFile> {
        if self.is_encrypted(path) {
            return Ok(VariableFile::Encrypted(path.into()));
        }
        match self.yaml(path)? {
            node if node.is_map() || node.is_null() => Ok(VariableFile::Plain(node)),
            node => Err(format!("{}: variables must be a map", node.place())),
        }
    }

    /// `STEM` with any of the endings that Ansible allows.
    pub fn named(&self, stem: &str) -> Option<String> {
        [".yml", ".yaml", ".json", ""].iter().map(|end| format!("{stem}{end}")).find(|path| self.is_file(path))
    }

    /// The variables in the folder `STEM`, or else in the file of that name.
    pub fn variables_under(&self, stem: &str) -> Carried<Vec<VariableFile>> {
        if !self.is_dir(stem) {
            return self.named(stem).iter().map(|path| self.variables(path)).collect();
        }
        let mut all = Vec::new();
        for name in self.list(stem) {
            let path = paths::join(stem, &name);
            match name.rsplit_once('.') {
                None if self.is_dir(&path) => all.extend(self.variables_under(&path)?),
                None | Some((_, "yml" | "yaml" | "json")) => all.push(self.variables(&path)?),
                Some(_) => {}
            }
        }
        Ok(all)
    }
}
