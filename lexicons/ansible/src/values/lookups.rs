//! Ansible's lookups.

use lectern_sdk::{Json, json};

use super::bindings::identifier;
use super::expr::{Expr, NULL, Op};
use super::facts::PROJECT;
use super::possible::is_text;
use super::variables::{Layer, Rank, Values};
use crate::Carried;
use crate::read::paths;
use crate::walk::{Context, Converter};

/// Those of a lookup that nothing has taken yet.
#[derive(Clone)]
struct LookupOptions(Vec<(String, Expr)>);

impl LookupOptions {
    fn take(&mut self, name: &str) -> Option<Expr> {
        self.0.extract_if(.., |(known, _)| known == name).last().map(|(_, value)| value)
    }

    fn flag(&mut self, name: &str, default: bool) -> Carried<bool> {
        match self.take(name) {
            Some(Expr::Const(Json::Bool(is_set))) => Ok(is_set),
            Some(_) => Err(format!("the option `{name}` of a lookup is not written out as a boolean")),
            None => Ok(default),
        }
    }
}

impl Converter {
    pub fn lookup(&mut self, cx: &Context, plugin: &str, arguments: Vec<Expr>, as_list: bool) -> Carried<Expr> {
        let plugin = plugin.trim_start_matches("ansible.builtin.");
        let (mut terms, mut options) = (Vec::new(), LookupOptions(Vec::new()));
        for argument in arguments {
            match argument {
                Expr::Op(Op::Named(name), mut value) => options.0.push((name, value.remove(0))),
                term => terms.push(term),
            }
        }
        let as_list = options.flag("wantlist", false)? || as_list;
        let ignores_errors = match options.take("errors") {
            Some(errors) => self.constant_text(cx, &errors, "`errors`")? != "strict",
            None => false,
        };
        let value = match (plugin, &terms[..]) {
            ("varnames", [term]) => {
                let pattern = self.constant_text(cx, term, "the pattern of `varnames`")?;
                let name = pattern.strip_prefix('^').and_then(|it| it.strip_suffix('$'));
                let name = name
                    .filter(|name| identifier(name) == *name)
                    .ok_or("the lookup `varnames` has a counterpart only for one whole name, as in `^NAME$`")?;
                let found = if as_list { Expr::list([name.into()]) } else { name.into() };
                Expr::choose(self.is_set(cx, name)?, found, Expr::list([]))
            }
            ("dict", [term]) => term.clone().filter("dict2items", []),
            ("fileglob", [term]) if as_list => self.matching_files(cx, term)?,
            ("first_found", _) => {
                let named: Vec<_> =
                    ["files", "paths", "skip"].into_iter().filter_map(|it| Some((it, options.take(it)?))).collect();
                let mut term = if let [only] = &terms[..] { only.clone() } else { Expr::list(terms.clone()) };
                if !named.is_empty() {
                    let files = (!terms.is_empty()).then_some(("files", term));
                    term = Expr::map(named.into_iter().chain(files));
                }
                // Only `with_first_found` looks in the folder that suits the task.
                let (name, may_skip) = self.first_found(&Context { file_folder: "", ..cx.clone() }, term)?;
                let may_lack = (may_skip || ignores_errors) && self.possible(cx, &name).contains(&"".into());
                let found = if as_list { Expr::list([name.clone()]) } else { name.clone() };
                if as_list && may_lack { Expr::choose(name.binary("==", ""), Expr::list([]), found) } else { found }
            }
            (_, []) => return Err(format!("the lookup `{plugin}` has no term")),
            _ => {
                let (given, mut results) = (options.clone(), Vec::new());
                for term in &terms {
                    options = given.clone();
                    results.push(self.look_up_term(cx, plugin, term, &mut options, ignores_errors)?);
                }
                let has_failed = ignores_errors && results.iter().any(|it| matches!(it, Expr::Undefined(_)));
                let is_always_text = |it: &Expr| self.possible(cx, it).iter().all(is_text);
                match &results[..] {
                    _ if has_failed => {
                        if as_list {
                            Expr::list([])
                        } else {
                            NULL
                        }
                    }
                    [only] if !as_list => only.clone(),
                    _ if as_list => Expr::list(results),
                    all if plugin != "vars" || all.iter().all(is_always_text) => {
                        Expr::list(results).filter("join", [",".into()])
                    }
                    _ => return Err("the lookup `vars` with several terms has a counterpart only for text".into()),
                }
            }
        };
        match options.0.first() {
            Some((name, _)) => Err(format!("the option `{name}` of the lookup `{plugin}` has no counterpart")),
            None => Ok(value),
        }
    }

    /// For a lookup that gives one value for each term.
    fn look_up_term(
        &mut self,
        cx: &Context,
        plugin: &str,
        term: &Expr,
        options: &mut LookupOptions,
        ignores_errors: bool,
    ) -> Carried<Expr> {
        Ok(match plugin {
            "env" => {
                if let Some(name) = term.literal().and_then(|variable| self.login_name(cx, &variable)) {
                    return Ok(name.filter("default", [options.take("default").unwrap_or("".into()), true.into()]));
                }
                let secret = self.by_name(cx, term, "a variable's name", |this, name| {
                    let taken = &this.files.0.options().import.names;
                    Ok(this.bindings.secret(&name.to_lowercase(), "the environment", taken, |_| json!({"env": name})))
                })?;
                secret.filter("default", [options.take("default").unwrap_or("".into())])
            }
            "vars" => {
                let default = options.take("default");
                self.by_name(cx, term, "a variable's name", |this, name| {
                    Ok(match (this.variable(cx, name, default.is_some())?, &default) {
                        (Expr::Undefined(_), Some(default)) => default.clone(),
                        (value, Some(default)) if this.bindings.may_be_missing(&value) => {
                            Expr::choose(this.defined(cx, &value)?, value, default.clone())
                        }
                        (value, _) => value,
                    })
                })?
            }
            "file" => {
                let strips = [("lstrip", options.flag("lstrip", false)?), ("rstrip", options.flag("rstrip", true)?)];
                let path = self.constant_text(cx, term, "").ok().filter(|path| !path.starts_with(['/', '~']));
                if ignores_errors && path.is_some() && self.candidates(cx, term, "files")?.is_empty() {
                    self.note(cx, "a file that the lookup allows to be missing is missing now, and is not read later");
                    return Ok(Expr::Undefined("the file".into()));
                } else if ignores_errors && path.is_none() {
                    self.note(cx, "a plan fails if the lookup's file is missing; delete its secret if you have none");
                }
                let strips: Vec<_> = strips.into_iter().filter(|(_, is_set)| *is_set).map(|(name, _)| name).collect();
                self.file_content(cx, term, &strips)?
            }
            "template" => {
                let inner = match options.take("template_vars").map(|it| self.bindings.behind(&it).clone()) {
                    Some(Expr::Map(entries)) => {
                        let values = entries.into_iter().map(|(name, value)| (name, Ok(value))).collect();
                        cx.with(Layer::new(Rank::Loop, cx.scope, Values::Computed(values)))
                    }
                    Some(_) => return Err("`template_vars` is not written out as a map".into()),
                    None => cx.clone(),
                };
                self.by_name(cx, term, "the name of a template", |this, name| this.template_content(&inner, name))?
            }
            "password" => {
                options.0.retain(|(name, _)| name != "chars" && name != "length");
                self.password(cx, term)?
            }
            _ => return Err(format!("the lookup `{plugin}` has no counterpart")),
        })
    }

    /// Ansible makes one up, and keeps it in the file that the term names. A plan can do neither.
    fn password(&mut self, cx: &Context, term: &Expr) -> Carried<Expr> {
        let term = self.constant_text(cx, term, "the term of the lookup `password`")?;
        let (path, settings) = term.split_once(' ').unwrap_or((&term, ""));
        if let Some(other) =
            settings.split_whitespace().find(|it| !it.starts_with("chars=") && !it.starts_with("length="))
        {
            return Err(format!("`{other}` of the lookup `password` has no counterpart"));
        }
        if path == "/dev/null" {
            if cx.items.is_some() {
                return Err("a loop may need any number of generated passwords".into());
            }
            self.note(cx, "Ansible makes up a password for each host and run; here you supply one for all of them");
            let name = self.resolving.last().map_or("generated_password", String::as_str).to_owned();
            let origin = format!("{}: {name}", cx.place);
            return Ok(match self.bindings.secrets.iter().filter(|it| it.origin.starts_with(&origin)).count() {
                0 => self.supplied_secret(&name, &cx.place),
                earlier => self.supplied_secret(&format!("{name}_{}", earlier + 1), &cx.place),
            });
        }
        let path = match path.strip_prefix(PROJECT) {
            Some(from_root) => paths::join("", from_root.trim_start_matches('/')),
            None => paths::join(&cx.playbook_dir, path),
        };
        self.note(cx, format!("Ansible makes up a password if {path} is missing; here you have to put one in it"));
        let content = self.secret_file(&path).filter("method", ["rstrip".into()]);
        Ok(content.filter("split", [" salt=".into()]).filter("first", []))
    }

    fn template_content(&mut self, cx: &Context, name: &str) -> Carried<Expr> {
        let (_, path) = self.sources(cx, &name.into(), "templates")?.remove(0);
        if self.files.is_encrypted(&path) {
            return Err(format!("the template {path} is encrypted"));
        } else if self.open_templates.contains(&path) {
            return Err(format!("the template {path} looks itself up"));
        }
        self.note(cx, "the template is copied into the project, so later edits of its file have no effect");
        let source = self.files.text(&path)?;
        self.open_templates.push(path.clone());
        let content = self.inline_template(cx, &source);
        self.open_templates.pop();
        content.map_err(|reason| format!("the template {path}: {reason}"))
    }

    /// A public key is copied into the project. Any other file may be secret, and is read as one.
    /// `strips` are the methods that take white space off its ends.
    fn file_content(&mut self, cx: &Context, name: &Expr, strips: &[&str]) -> Carried<Expr> {
        let stripped = |content: Expr| {
            strips.iter().fold(content, |content, strip| match content.literal() {
                Some(text) => if *strip == "lstrip" { text.trim_start() } else { text.trim_end() }.into(),
                None => content.filter("method", [(*strip).into()]),
            })
        };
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
                        |(name, path): &(String, String)| Ok((name.clone(), stripped(self.files.text(path)?.into())));
                    let keys = found.iter().map(key).collect::<Carried<Vec<_>>>()?;
                    return Ok(if let [(_, only)] = &keys[..] {
                        Expr::clone(only)
                    } else {
                        Expr::Map(keys).part(name.clone())
                    });
                }
                _ => {
                    return self
                        .by_name(cx, name, "a file's name", |this, it| this.file_content(cx, &it.into(), strips));
                }
            },
        };
        let secret = self.secret_file(&path);
        if self.files.is_encrypted(&path) {
            return Ok(secret);
        } else if !strips.contains(&"rstrip") {
            return Err("a file that is read as a secret loses its final line end, so it needs `rstrip`".into());
        }
        Ok(stripped(secret))
    }

    fn secret_file(&mut self, path: &str) -> Expr {
        if self.files.is_encrypted(path) {
            return self.supplied_secret(paths::file_name(path), &format!("{path}:1"));
        }
        let taken = &self.files.0.options().import.names;
        self.bindings.secret(paths::file_name(path), path, taken, |_| json!({"file": path}))
    }
}
