//! The files that a module reads, as far as its text says.

use super::expr::{Body, Expr};
use super::module::Module;
use crate::paths;

/// Arguments through which providers read files, by the start of the block's address.
const READING_ARGUMENTS: &[(&str, &str)] = &[("", "source_dir"), ("", "source_file"), ("data.local_", "filename")];
/// The ends of the names of other arguments that providers take for paths.
const PATH_ARGUMENTS: &[&str] = &["filename", "_file", "_files", "_dir", "_directory", "file_path", "config_path"];
/// Parts of the types whose `source` is a path.
const UPLOADS: &[&str] = &["_object", "_blob"];
/// The starts of the addresses of blocks that run a program, or follow paths from one file to the next.
const PROGRAMS: &[&str] =
    &["action.", "ansible_playbook.", "data.external.", "data.kustomization", "data.shell_script.", "shell_script."];
/// These evaluate text that may itself read files, or leave a folder without a `..`.
const OPAQUE_FUNCTIONS: &[&str] = &["dirname", "templatestring"];
/// Blocks whose arguments the configuration names as it likes, and those that write their `filename`.
const NOT_READERS: &[&str] = &["local_file.", "local_sensitive_file.", "locals.", "module.", "output.", "variable."];
const DEEPEST_LOCAL: usize = 16;
const LONGEST_PATH: usize = 255;

#[derive(Default)]
pub struct Reads {
    /// Paths that are certainly read.
    opened: Vec<Expr>,
    /// Those of them that are templates, which may read further files.
    templates: Vec<Expr>,
    /// What is given to a provider as a path.
    named: Vec<Expr>,
    /// Texts that look like paths, which a provider may read.
    mentioned: Vec<Expr>,
    /// Something in it may read anything.
    is_open_ended: bool,
}

pub fn reads_files(function: &str) -> bool {
    function.starts_with("file") || function == "templatefile"
}

impl Reads {
    pub fn add(&mut self, address: &str, body: &Body) {
        self.is_open_ended |= PROGRAMS.iter().any(|start| address.starts_with(start));
        let arguments = READING_ARGUMENTS.iter().filter(|(start, _)| address.starts_with(start));
        self.opened.extend(arguments.filter_map(|(_, name)| body.get(*name)).cloned());
        if !NOT_READERS.iter().any(|start| address.starts_with(start)) {
            self.add_arguments(address, body);
        }
        let is_ignored = |name: &str| name == "description" || (name == "source" && address.starts_with("module."));
        body.iter().filter(|(name, _)| !is_ignored(name)).for_each(|(_, expr)| self.add_value(expr));
    }

    fn add_arguments(&mut self, address: &str, body: &Body) {
        let is_upload = UPLOADS.iter().any(|part| address.split('.').any(|name| name.ends_with(part)));
        let mut add = |body: &Body| {
            for (name, expr) in body {
                let is_path = PATH_ARGUMENTS.iter().any(|end| name.ends_with(end)) || (is_upload && name == "source");
                match expr {
                    Expr::List(items) if is_path && expr.bodies().is_empty() => self.named.extend(items.clone()),
                    Expr::List(_) | Expr::Object(_) => {}
                    Expr::Literal(other) if !other.is_string() => {}
                    _ => self.named.extend(is_path.then(|| expr.clone())),
                }
            }
        };
        add(body);
        for expr in body.values() {
            expr.walk(&mut |part| {
                if let Expr::Object(nested) = part {
                    add(nested);
                }
                true
            });
        }
        for (kind, settings) in body.get("provisioner").into_iter().flat_map(Expr::bodies).flatten() {
            let given = |name: &&str| settings.bodies().iter().any(|body| body.contains_key(*name));
            self.is_open_ended |= kind == "local-exec" || ["source", "script", "scripts"].iter().any(given);
        }
    }

    /// Notes the files that an expression reads, and the texts in it that may be paths.
    pub fn add_value(&mut self, expr: &Expr) {
        expr.walk(&mut |part| {
            match part {
                Expr::Call(name, arguments) if reads_files(name) => {
                    self.opened.extend(arguments.first().cloned());
                    self.templates.extend(arguments.first().filter(|_| name == "templatefile").cloned());
                }
                Expr::Call(name, _) => self.is_open_ended |= OPAQUE_FUNCTIONS.contains(&name.as_str()),
                Expr::Template(pieces) if pieces.first().is_some_and(is_folder) || pieces.iter().any(climbs) => {
                    self.mentioned.push(part.clone());
                    pieces.iter().filter(|piece| piece.text().is_none()).for_each(|piece| self.add_value(piece));
                    return false;
                }
                _ if climbs(part) => self.mentioned.push(part.clone()),
                _ => {}
            }
            true
        });
    }

    pub fn any(&self) -> bool {
        !self.opened.is_empty()
    }
}

fn is_folder(piece: &Expr) -> bool {
    piece.name_in("path").is_some()
}

/// The words of a text, as a shell or a settings file would part them.
fn words(text: &str) -> impl Iterator<Item = &str> {
    text.split(|c: char| c.is_whitespace() || "\"'=,;:()".contains(c))
}

fn has_parent_step(word: &str) -> bool {
    word.split('/').any(|step| step == "..")
}

/// The paths in a text that may lead out of a folder: among its words, or all of it, since a path may hold spaces.
fn climbing_paths(text: &str) -> impl Iterator<Item = &str> {
    let whole = Some(text).filter(|text| text.len() <= LONGEST_PATH && !text.contains(char::is_control));
    words(text).chain(whole).filter(|path| has_parent_step(path))
}

/// Whether it is text with a path that may lead out of a folder.
fn climbs(piece: &Expr) -> bool {
    piece.text().is_some_and(|text| words(text).any(has_parent_step))
}

/// Paths are from the root's folder.
impl Module {
    /// The files that it reads by a path which it spells out.
    pub fn files_read(&self) -> impl Iterator<Item = String> {
        self.spelled(&self.reads.opened)
    }

    pub fn templates(&self) -> impl Iterator<Item = String> {
        self.spelled(&self.reads.templates)
    }

    fn spelled(&self, paths: &[Expr]) -> impl Iterator<Item = String> {
        paths.iter().filter_map(|path| self.spell(path, 0).ok()).map(|path| paths::join("", &path))
    }

    pub fn reads_unknown_files(&self) -> bool {
        let Reads { opened, named, mentioned, is_open_ended, .. } = &self.reads;
        self.incomplete
            || *is_open_ended
            || opened.iter().chain(named).any(|path| self.spell(path, 0).is_err())
            || mentioned.iter().any(|text| self.climbs_from_anywhere(text))
    }

    /// Whether it has a `..` that is added to a path which is computed.
    fn climbs_from_anywhere(&self, text: &Expr) -> bool {
        match text {
            Expr::Template(pieces) => (pieces.iter().rposition(climbs))
                .is_some_and(|last| self.spell(&Expr::Template(pieces[..=last].into()), 0).is_err()),
            // Pieces for `join` or `format`.
            _ => words(text.text().unwrap_or(""))
                .any(|word| word == ".." || (word.starts_with(['%', '/']) && has_parent_step(word))),
        }
    }

    /// Of a path that is spelled out only in part, the folder that it starts with.
    pub fn paths_mentioned(&self) -> impl Iterator<Item = String> {
        let paths_in = |expr: &Expr| {
            let text = self.spell(expr, 0).unwrap_or_else(|start| start[..start.rfind('/').unwrap_or(0)].to_owned());
            let starts_path = matches!(expr, Expr::Template(pieces) if pieces.first().is_some_and(is_folder));
            let found = words(&text).take(starts_path.into()).chain(climbing_paths(&text));
            found.map(|path| paths::join("", path)).collect::<Vec<_>>()
        };
        let named = self.spelled(&self.reads.named).filter(|path| path != "/");
        self.reads.mentioned.iter().flat_map(paths_in).chain(named)
    }

    /// The paths that it gives as plain text, which another module may add to its own folder.
    pub fn loose_paths(&self) -> impl Iterator<Item = &str> {
        self.reads.mentioned.iter().filter_map(Expr::text).flat_map(climbing_paths)
    }

    /// Whether it adds something computed to its own folder.
    pub fn extends_own_folder(&self) -> bool {
        let extends = |text: &Expr| matches!(text, Expr::Template(pieces) if pieces.first().is_some_and(is_folder));
        self.reads.mentioned.iter().any(|text| extends(text) && self.spell(text, 0).is_err())
    }

    /// The text, or else as much of its start as is known.
    fn spell(&self, expr: &Expr, depth: usize) -> Result<String, String> {
        match (expr, expr.name_in("path"), expr.name_in("local").and_then(|name| self.locals.get(name))) {
            (_, Some("module"), _) => Ok(self.dir.clone()),
            (_, Some(_), _) => Ok(".".into()),
            (_, _, Some(local)) if depth < DEEPEST_LOCAL => self.spell(local, depth + 1),
            (Expr::Call(name, arguments), ..) if name == "abspath" && arguments.len() == 1 => {
                self.spell(&arguments[0], depth)
            }
            (Expr::Template(pieces), ..) => pieces.iter().try_fold(String::new(), |start, piece| {
                self.spell(piece, depth).map(|text| start.clone() + &text).map_err(|text| start + &text)
            }),
            _ => expr.text().map(Into::into).ok_or_else(String::new),
        }
    }
}
