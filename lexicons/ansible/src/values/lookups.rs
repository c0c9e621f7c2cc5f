//! Files that tasks name, and Ansible's lookups.

use lectern_sdk::{Json, json};

use super::bindings::identifier;
use super::expr::{Expr, Op};
use super::facts::PROJECT;
use super::possible::{TEXT, as_text};
use crate::Carried;
use crate::read::{paths, patterns};
use crate::walk::{Context, Converter};

impl Converter {
    /// The files that `name` can stand for, each by the name that leads to it. `folder` is where a role keeps
    /// files of this sort. Unknown text in a name matches any.
    pub fn candidates(&self, cx: &Context, name: &Expr, folder: &str) -> Carried<Vec<(String, String)>> {
        name.check_writable()?;
        let mut found: Vec<(String, String)> = Vec::new();
        for name in self.possible(cx, name).iter().map(as_text).filter(|name| !name.is_empty()) {
            let (written_dir, file) =
                name.rsplit_once('/').map_or(("", &*name), |(dir, file)| (&name[..=dir.len()], file));
            if written_dir.contains(TEXT) || file == TEXT {
                return Err("the name of a file is known only during the run".into());
            }
            let dirs: Vec<_> = match written_dir.strip_prefix(PROJECT) {
                Some(from_root) => vec![paths::join("", from_root.trim_start_matches('/'))],
                None => cx.search_path(folder).iter().map(|dir| paths::join(dir, written_dir)).collect(),
            };
            for dir in dirs {
                let mut files = vec![file.to_owned()];
                if file.contains(TEXT) {
                    let pattern = patterns::glob(&file.replace(TEXT, "*"))?;
                    files = self.files.list(&dir).into_iter().filter(|it| pattern.is_match(it)).collect();
                }
                for (name, path) in files.iter().map(|file| (format!("{written_dir}{file}"), paths::join(&dir, file))) {
                    if !found.iter().any(|(known, _)| *known == name) && self.files.exists(&path) {
                        found.push((name, path));
                    }
                }
            }
        }
        Ok(found)
    }

    /// The same, where each possible name has to be found.
    pub fn sources(&self, cx: &Context, name: &Expr, folder: &str) -> Carried<Vec<(String, String)>> {
        let found = self.candidates(cx, name, folder)?;
        let depends_on_facts = self.bindings.sources(name).output;
        let is_missing =
            |name: &String| !depends_on_facts && !name.is_empty() && !found.iter().any(|(known, _)| known == name);
        match self.possible(cx, name).iter().map(as_text).find(is_missing) {
            Some(name) => Err(format!("the project has no file `{}`", name.replace(PROJECT, ".").replace(TEXT, "*"))),
            None if found.is_empty() => Err("no file of the project has the name that it gives".into()),
            None => Ok(found),
        }
    }

    pub fn lookup(&mut self, cx: &Context, plugin: &str, mut arguments: Vec<Expr>, as_list: bool) -> Carried<Expr> {
        let plugin = plugin.trim_start_matches("ansible.builtin.");
        let mut takes = |name: &str, value: Expr| {
            let option = Expr::Op(Op::Named(name.into()), vec![value]);
            arguments.extract_if(.., |it| *it == option).count() > 0
        };
        let as_list = takes("wantlist", true.into()) || as_list;
        let ignores_errors = plugin == "first_found" && as_list && takes("errors", "ignore".into());
        let [term] = <[Expr; 1]>::try_from(arguments)
            .map_err(|_| format!("the lookup `{plugin}` has options or several terms"))?;
        let value = match plugin {
            "env" => {
                let name = self.constant_text(cx, &term, "a variable's name")?;
                let taken = &self.files.0.options().import.names;
                let secret =
                    self.bindings.secret(&name.to_lowercase(), "the environment", taken, |_| json!({"env": name}));
                secret.filter("default", ["".into()])
            }
            "vars" => self.variable(cx, &self.constant_text(cx, &term, "a variable's name")?, false)?,
            "varnames" => {
                let pattern = self.constant_text(cx, &term, "the pattern of `varnames`")?;
                let name = pattern.strip_prefix('^').and_then(|it| it.strip_suffix('$'));
                let name = name
                    .filter(|name| identifier(name) == *name)
                    .ok_or("the lookup `varnames` has a counterpart only for one whole name, as in `^NAME$`")?;
                let found = if as_list { Expr::list([name.into()]) } else { name.into() };
                return Ok(Expr::choose(self.is_set(cx, name)?, found, Expr::list([])));
            }
            "dict" => return Ok(term.filter("dict2items", [])),
            "file" => self.file_content(cx, &term)?,
            "template" => self.template_content(cx, &term)?,
            // Only `with_first_found` looks in the folder that suits the task.
            "first_found" => match self.first_found(&Context { file_folder: "files", ..cx.clone() }, term)? {
                (name, may_skip)
                    if as_list && (may_skip || ignores_errors) && self.possible(cx, &name).contains(&"".into()) =>
                {
                    return Ok(Expr::choose(name.clone().binary("==", ""), Expr::list([]), Expr::list([name])));
                }
                (name, _) => name,
            },
            "fileglob" if as_list => return self.matching_files(cx, &term),
            _ => return Err(format!("the lookup `{plugin}` has no counterpart")),
        };
        Ok(if as_list { Expr::list([value]) } else { value })
    }

    fn template_content(&mut self, cx: &Context, name: &Expr) -> Carried<Expr> {
        let name = self.constant_text(cx, name, "the name of a template in a lookup")?;
        let (_, path) = self.sources(cx, &name.into(), "templates")?.remove(0);
        if self.files.is_encrypted(&path) {
            return Err(format!("the template {path} is encrypted"));
        }
        self.note(cx, "the template is copied into the project, so later edits of its file have no effect");
        let source = self.files.text(&path)?;
        self.inline_template(cx, &source).map_err(|reason| format!("the template {path}: {reason}"))
    }

    /// A public key is copied into the project. Any other file may be secret, and is read as one.
    fn file_content(&mut self, cx: &Context, name: &Expr) -> Carried<Expr> {
        let is_home = |it: &Expr| it.any(&mut |it| *it == Expr::Secret("home".into()));
        let path = match self.bindings.behind(name) {
            Expr::Op(Op::Text | Op::Binary("+"), parts) if parts.len() == 2 && is_home(&parts[0]) => {
                format!("~{}", self.constant_text(cx, &parts[1], "a file's name")?)
            }
            _ => match &self.candidates(cx, name, "files")?[..] {
                [] => self.constant_text(cx, name, "a file's name")?,
                [(_, path)] if !path.ends_with(".pub") => path.clone(),
                found if found.iter().all(|(_, path)| path.ends_with(".pub")) => {
                    self.note(
                        cx,
                        "the public key is copied into the project, so later edits of its file have no effect",
                    );
                    let key =
                        |(name, path): &(String, String)| Ok((name.clone(), self.files.text(path)?.trim_end().into()));
                    let keys = found.iter().map(key).collect::<Carried<Vec<_>>>()?;
                    return Ok(if let [(_, only)] = &keys[..] {
                        Expr::clone(only)
                    } else {
                        Expr::Map(keys).part(name.clone())
                    });
                }
                _ => return Err("the lookup `file` can read only one file".into()),
            },
        };
        if self.files.is_encrypted(&path) {
            return Ok(self.supplied_secret(paths::file_name(&path), &format!("{path}:1")));
        }
        let taken = &self.files.0.options().import.names;
        let secret = self.bindings.secret(paths::file_name(&path), &path, taken, |_| json!({"file": path}));
        Ok(secret.filter("method", ["rstrip".into()]))
    }

    /// The first of some names that a file has, or else empty text; and whether it is fine for none to be found.
    pub fn first_found(&self, cx: &Context, term: Expr) -> Carried<(Expr, bool)> {
        let items = |value: &Expr| match self.bindings.behind(value) {
            Expr::Op(Op::List, items) => items.clone(),
            other => vec![other.clone()],
        };
        let (mut names, mut may_skip) = (Vec::new(), false);
        for item in items(&term) {
            let Expr::Map(_) = item else {
                names.push(item);
                continue;
            };
            may_skip |= item.clone().part("skip") == true.into();
            for file in items(&item.clone().part("files")) {
                match item.clone().part("paths") {
                    Expr::Undefined(_) => names.push(file),
                    dirs => names.extend(items(&dirs).into_iter().map(|dir| Expr::fill("@/@", [dir, file.clone()]))),
                }
            }
        }
        let mut choice = Expr::from("");
        for name in names.into_iter().rev() {
            let found: Json = self.candidates(cx, &name, cx.file_folder)?.into_iter().map(|(name, _)| name).collect();
            choice = match name.literal() {
                _ if found == json!([]) => choice,
                Some(_) => name,
                None => Expr::choose(name.clone().binary("in", found), name, choice),
            };
        }
        Ok((choice, may_skip))
    }

    pub fn matching_files(&mut self, cx: &Context, term: &Expr) -> Carried<Expr> {
        let patterns = self.constant(cx, term).ok_or("the pattern of `fileglob` is known only during the run")?;
        let mut files = Vec::new();
        for pattern in patterns.as_array().cloned().unwrap_or_else(|| vec![patterns.clone()]).iter().map(as_text) {
            if !paths::is_inside(pattern.trim_start_matches(PROJECT).trim_start_matches("../"))
                && !pattern.starts_with(PROJECT)
            {
                return Err(format!("`{pattern}` is outside the project"));
            }
            let found = self.candidates(cx, &pattern.replace('*', &TEXT.repeat(2)).into(), "files")?;
            let found = found.into_iter().filter(|(_, path)| self.files.is_file(path));
            files.extend(found.map(|(_, path)| format!("{PROJECT}/{path}")));
        }
        self.note(cx, "`fileglob` became a list of the files that match now; add later ones by hand");
        Ok(files.into())
    }
}
