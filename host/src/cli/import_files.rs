//! The files that `lectern import` writes. None replaces one of the user's, and all go again if the import fails.

use std::collections::BTreeMap;
use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};

use super::init::write_new;
use crate::model::{Import, OrFailed, Problem, Result};
use crate::project::{self, YamlArrangement};

pub struct ImportTarget<'a> {
    pub root: &'a Path,
    pub main_name: &'a str,
    /// Whether the project was started for this import, and so takes the declarations in its own file.
    pub is_new: bool,
    pub lexicon: &'a str,
}

pub struct WrittenImport {
    /// The one with the project's declarations.
    pub file: String,
    /// By path from the project's root.
    texts: BTreeMap<String, String>,
    pub undo: Undo,
}

impl ImportTarget<'_> {
    pub fn write(&self, import: &Import) -> Result<WrittenImport> {
        let (mut undo, mut texts) = (Undo::default(), BTreeMap::new());
        for (name, module) in &import.modules {
            let text = YamlArrangement { order: &module.order, origins: &module.origins }.sections(&[
                ("inputs", &module.inputs),
                ("locals", &module.locals),
                ("resources", &module.resources),
                ("outputs", &module.outputs),
            ]);
            self.write_module(name, &text, &mut undo)?;
            texts.insert(name.clone(), text);
        }
        let mut text = YamlArrangement { order: &import.order, origins: &import.origins }.sections(&[
            ("vars", &import.vars),
            ("locals", &import.locals),
            ("environments", &import.environments),
            ("secrets", &import.secrets),
            ("machines", &import.machines),
            ("resources", &import.resources),
        ]);
        let (main_name, main) = (self.main_name, self.root.join(self.main_name));
        let before = fs::read_to_string(&main).or_failed(|| format!("cannot read {main_name}"))?;
        let file = if self.is_new {
            text = format!("{before}\n{text}");
            replace(&main, &text)?;
            main_name.into()
        } else {
            let file = free_name(self.root, self.lexicon);
            write_new(&self.root.join(&file), &text)?;
            undo.created.push(self.root.join(&file));
            replace(&main, &project::with_include(main_name, &before, &file)?)?;
            file
        };
        undo.replaced = Some((main, before));
        texts.insert(file.clone(), text);
        Ok(WrittenImport { file, texts, undo })
    }

    /// The lexicon chose the name, so it is kept to a new YAML file in a real folder of the project.
    fn write_module(&self, name: &str, text: &str, undo: &mut Undo) -> Result<()> {
        let is_plain = |part: &str| {
            part.starts_with(char::is_alphanumeric) && part.chars().all(|c| c.is_alphanumeric() || "_-.".contains(c))
        };
        let (dirs, _) = name.rsplit_once('/').unwrap_or_default();
        if !name.ends_with(".yaml") || dirs.is_empty() || !name.split('/').all(is_plain) {
            let lexicon = self.lexicon;
            return Err(Problem::invalid(format!(
                "lexicon `{lexicon}` gave {name:?}, which cannot be a module's file"
            )));
        }
        let mut dir = self.root.to_owned();
        for part in dirs.split('/') {
            dir.push(part);
            match dir.symlink_metadata() {
                Ok(found) if found.is_dir() => {}
                Ok(_) => return Err(Problem::invalid(format!("cannot write {name}: `{part}` is a file or a link"))),
                Err(_) => {
                    fs::create_dir(&dir).or_failed(|| format!("cannot make {}", dir.display()))?;
                    undo.created.push(dir.clone());
                }
            }
        }
        write_new(&self.root.join(name), text)?;
        undo.created.push(self.root.join(name));
        Ok(())
    }
}

impl WrittenImport {
    pub fn holds(&self, problem: &Problem) -> bool {
        problem.context.location.as_ref().is_some_and(|at| self.texts.contains_key(&at.file))
    }

    /// Where the entry that is at fault comes from.
    pub fn origin_of(&self, problem: &Problem) -> Option<&str> {
        let at = problem.context.location.as_ref()?;
        project::origin_at(self.texts.get(&at.file)?, at.line)
    }
}

fn free_name(root: &Path, lexicon: &str) -> String {
    let mut name = format!("lectern.{lexicon}.yaml");
    for attempt in 2.. {
        if root.join(&name).symlink_metadata().is_err() {
            break;
        }
        name = format!("lectern.{lexicon}-{attempt}.yaml");
    }
    name
}

/// Swaps a file's text at once, keeping its permissions and any link to it.
fn replace(path: &Path, text: &str) -> Result<()> {
    let swap = || -> std::io::Result<()> {
        let path = path.canonicalize()?;
        let mut staged = tempfile::NamedTempFile::new_in(path.parent().unwrap_or(&path))?;
        staged.write_all(text.as_bytes())?;
        staged.as_file().set_permissions(path.metadata()?.permissions())?;
        staged.persist(&path).map(drop).map_err(|failure| failure.error)
    };
    swap().or_failed(|| format!("cannot write {}", path.display()))
}

/// Takes back what an import wrote, unless it is cancelled first.
#[derive(Default)]
pub struct Undo {
    pub created: Vec<PathBuf>,
    replaced: Option<(PathBuf, String)>,
}

impl Undo {
    pub fn cancel(mut self) {
        (self.created, self.replaced) = Default::default();
    }
}

impl Drop for Undo {
    fn drop(&mut self) {
        // The failure that led here is the one to report.
        if let Some((path, text)) = &self.replaced {
            _ = replace(path, text);
        }
        for path in &self.created {
            _ = if path.is_dir() { fs::remove_dir_all(path) } else { fs::remove_file(path) };
        }
    }
}
