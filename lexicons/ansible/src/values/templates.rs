//! Finds the variables that a Jinja template reads. The template itself stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::{Token, tokenize};

use super::bindings::Sort;
use super::expr::{Expr, Op};
use super::interfaces::{is_interface, reads_interfaces};
use super::jinja::{invalid, syntax};
use crate::read::paths;
use crate::walk::{Condition, Context, Converter};
use crate::{Carried, is_among};

/// Those that Lectern has.
const FILTERS: &str = "abs b64decode b64encode basename batch bool capitalize center checksum combine comment count d \
    default dict2items dictsort difference dirname first flatten float format from_json groupby hash indent int \
    intersect items items2dict join last length list lower mandatory map max min product quote regex_escape \
    regex_findall regex_replace regex_search reject rejectattr replace reverse round safe select selectattr sha1 sort \
    split splitext string subelements sum symmetric_difference ternary title to_json to_nice_json to_nice_yaml to_yaml \
    tojson trim type_debug union unique upper urlencode urlsplit zip \
    extract path_join";

pub fn check_filter(name: &str) -> Carried<()> {
    if is_among(name, FILTERS) { Ok(()) } else { Err(format!("the filter `{name}` has no counterpart")) }
}

/// What some templates read.
#[derive(Default)]
struct Reads {
    /// For each variable, every chain of keys that is written after it.
    variables: BTreeMap<String, Vec<Vec<String>>>,
    /// Names that are tested or given a default.
    optional: BTreeSet<String>,
    /// Every text and name after a dot, any of which may be a key of `hostvars`.
    words: BTreeSet<String>,
    included: Vec<String>,
}

fn word<'a>(token: &'a Token) -> Option<&'a str> {
    match token {
        Token::Ident(word) | Token::Str(word) => Some(word),
        Token::String(word) => Some(word),
        _ => None,
    }
}

impl Reads {
    fn add(&mut self, source: &str) -> Carried<()> {
        let mut environment = minijinja::Environment::empty();
        environment.set_syntax(syntax());
        let free = environment.template_from_str(source).map_err(invalid)?.undeclared_variables(false);
        let tokens = tokenize(source, false, syntax()).map(|it| it.map(|(token, _)| token));
        let tokens = tokens.collect::<Result<Vec<_>, _>>().map_err(invalid)?;
        for (at, token) in tokens.iter().enumerate() {
            let before = at.checked_sub(1).map(|before| &tokens[before]);
            if matches!(before, Some(Token::Dot)) || !matches!(token, Token::Ident(_)) {
                self.words.extend(word(token).map(String::from));
            }
            match (before, token, &tokens[at + 1..]) {
                (
                    Some(Token::Pipe),
                    Token::Ident("ansible"),
                    [_, Token::Ident("builtin"), _, Token::Ident(name), ..],
                )
                | (Some(Token::Pipe), Token::Ident(name), _) => check_filter(name)?,
                (Some(Token::Dot), ..) => {}
                (_, Token::Ident(name @ ("lookup" | "query" | "q" | "now")), [Token::ParenOpen, ..]) => {
                    return Err(format!("`{name}()` has no counterpart in a template"));
                }
                (Some(Token::BlockStart), Token::Ident("include" | "extends" | "import" | "from"), [name, ..]) => {
                    match name {
                        Token::Str(_) | Token::String(_) => self.included.extend(word(name).map(String::from)),
                        _ => return Err("the name of an included file is not written out".into()),
                    }
                }
                // What a template sets, it may do only in some cases, or from the value that it was given.
                (Some(Token::Ident("set")), Token::Ident(name), _) if !free.contains(*name) => {
                    self.optional.insert((*name).into());
                    self.variables.entry((*name).into()).or_default().push(Vec::new());
                }
                (_, Token::Ident(name), after) if free.contains(*name) => {
                    if let [Token::Pipe, Token::Ident("default" | "d"), ..] | [Token::Ident("is"), ..] = after {
                        self.optional.insert((*name).into());
                    }
                    self.variables.entry((*name).into()).or_default().push(keys(after));
                }
                _ => {}
            }
        }
        Ok(())
    }
}

fn is_included_if(cx: &Context, condition: &Expr) -> bool {
    let known =
        cx.conditions.iter().filter_map(|it| if let Condition::Translated(Ok(it)) = it { Some(it) } else { None });
    let known: Vec<_> = known.flat_map(|it| it.clone().conjuncts()).collect();
    condition.clone().conjuncts().iter().all(|it| known.contains(it))
}

/// The keys that are written out at the start of `tokens`.
fn keys(mut tokens: &[Token]) -> Vec<String> {
    let mut keys = Vec::new();
    while let [Token::Dot, key @ Token::Ident(_), rest @ ..]
    | [Token::BracketOpen, key @ Token::Str(_), Token::BracketClose, rest @ ..] = tokens
    {
        keys.extend(word(key).map(String::from));
        tokens = rest;
    }
    keys
}

impl Converter {
    /// The entries beside `jinja`, for a field that may name any of these files.
    pub fn template_variables(&mut self, cx: &Context, templates: &[String]) -> Carried<Vec<(String, Expr)>> {
        let (mut reads, mut files, mut next) = (Reads::default(), templates.to_vec(), 0);
        while let Some(file) = files.get(next).cloned() {
            let within = |reason| format!("the template {file}: {reason}");
            self.check_accepted(&file).map_err(within)?;
            if self.files.is_encrypted(&file) {
                return Err(within("it is encrypted".into()));
            }
            reads.add(&self.files.text(&file)?).map_err(within)?;
            for name in std::mem::take(&mut reads.included) {
                let dirs =
                    cx.search_path("templates").into_iter().chain(templates.iter().map(|it| paths::parent(it).into()));
                let found = dirs.map(|dir| paths::join(&dir, &name)).find(|path| self.files.is_file(path));
                files.extend(found.filter(|path| !files.contains(path)));
            }
            next += 1;
        }
        let values =
            self.read_values(cx, &reads).map_err(|reason| format!("the template {}: {reason}", templates[0]))?;
        let missing = values.iter().filter(|(_, value)| self.bindings.may_be_missing(value));
        let missing: Vec<_> = missing.map(|(name, _)| name.clone()).collect();
        let mut entries = Vec::from_iter((!values.is_empty()).then(|| ("vars".into(), Expr::Map(values))));
        entries.extend((!missing.is_empty()).then(|| ("undefined_if_null".into(), missing.into())));
        Ok(entries)
    }

    /// A value with statements that no expression can stand for.
    pub fn inline_template(&mut self, cx: &Context, source: &str) -> Carried<Expr> {
        let mut reads = Reads::default();
        reads.add(source)?;
        let values = self.read_values(cx, &reads)?;
        if !reads.included.is_empty() || values.iter().any(|(_, value)| self.bindings.may_be_missing(value)) {
            return Err("a value with Jinja statements includes a file, or reads what is not always defined".into());
        }
        let source = self.bindings.bind(cx.scope, "jinja", Sort::Computed, &cx.place, source.into());
        Ok(source.filter("render_jinja", [Expr::Map(values)]))
    }

    fn read_values(&mut self, cx: &Context, reads: &Reads) -> Carried<Vec<(String, Expr)>> {
        let mut values = Vec::new();
        for (name, chains) in
            reads.variables.iter().filter(|(name, _)| !is_among(name, "range dict namespace super loop"))
        {
            let is_optional = reads.optional.contains(name);
            match self.variable(cx, name, is_optional)? {
                Expr::Undefined(_) => {}
                value if name == "ansible_managed" && value == "Ansible managed".into() => {}
                Expr::Record(..) if is_interface(name) => {
                    values.push((name.clone(), self.interface_for(cx, name, &reads.words)?));
                }
                Expr::HostVars(None) => values.push((name.clone(), self.all_host_variables(cx, &reads.words)?)),
                value => {
                    values.push((name.clone(), self.parts_read(cx, value, chains.iter().map(|it| &it[..]).collect())?))
                }
            }
        }
        Ok(values)
    }

    /// Of a value that cannot be passed whole, the parts that `chains` lead to.
    fn parts_read(&mut self, cx: &Context, value: Expr, chains: Vec<&[String]>) -> Carried<Expr> {
        let value = match value {
            // A result that was registered in the same included file has replaced any earlier one.
            Expr::Op(Op::If, mut parts) if matches!(parts[1], Expr::Results(..)) && is_included_if(cx, &parts[0]) => {
                self.with_results_listed(cx, parts.remove(1))?
            }
            other => self.with_results_listed(cx, other)?,
        };
        if !matches!(value, Expr::Record(..) | Expr::Facts(_)) || chains.iter().any(|chain| chain.is_empty()) {
            return value.check_writable().map(|()| value);
        }
        let mut entries = Vec::new();
        for key in chains.iter().map(|chain| &chain[0]).collect::<BTreeSet<_>>() {
            let part = self.part(cx, value.clone(), key.as_str().into())?;
            let rests = chains.iter().filter(|chain| chain[0] == *key).map(|chain| &chain[1..]).collect();
            entries.push((key, self.parts_read(cx, part, rests)?));
        }
        Ok(Expr::map(entries))
    }

    /// `hostvars`, with the variables and facts that are among `words`.
    fn all_host_variables(&mut self, cx: &Context, words: &BTreeSet<String>) -> Carried<Expr> {
        let whole = |value| match value {
            Expr::Record(_, fields) => Expr::Map(fields),
            other => other,
        };
        let (mut hosts, has_interfaces) = (Vec::new(), reads_interfaces(words));
        for host in
            (0..self.inventory.hosts.len()).filter(|host| !self.inventory.hosts[*host].is_implicit).collect::<Vec<_>>()
        {
            let mut entries = Vec::new();
            for word in words
                .iter()
                .filter(|word| !is_among(word, "hostvars groups omit vars environment ansible_managed playbook_dir"))
                .filter(|word| !(has_interfaces && (*word == "ansible_" || is_interface(word))))
            {
                match self.variable_on(host, word)? {
                    Expr::Undefined(_) => {}
                    Expr::Facts(_) => {
                        let fact = |word: &String| {
                            Some((word.clone(), whole(self.variable_on(host, &format!("ansible_{word}")).ok()?)))
                        };
                        let facts = words.iter().filter_map(fact).filter(|(_, value)| value.check_writable().is_ok());
                        entries.push((word.clone(), Expr::Map(facts.collect())));
                    }
                    value => entries.push((word.clone(), whole(value))),
                }
            }
            let mut all = Expr::Map(entries);
            if has_interfaces {
                let there = Context { hosts: [host].into(), is_other_host: true, ..Context::default() };
                all = self.interfaces_for(&there, words)?.filter("combine", [all]);
            }
            hosts.push((self.inventory.hosts[host].name.clone(), all));
        }
        Ok(self.bindings.bind(super::bindings::ROOT, "hostvars", Sort::Computed, &cx.place, Expr::Map(hosts)))
    }
}
