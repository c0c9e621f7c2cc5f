//! Gives a Jinja template the values that it reads. The template itself stays as it is.

use std::collections::{BTreeMap, BTreeSet};

use minijinja::machinery::{ast, parse_expr};

use super::bindings::Sort;
use super::expr::{Expr, Op};
use super::interfaces::{is_interface, reads_interfaces};
use super::reads::{COMPUTED_KEY, LookupCall, ONLY_TESTED, Reads};
use super::syntax::invalid;
use crate::read::paths;
use crate::walk::{Condition, Context, Converter};
use crate::{Carried, is_among};

fn is_included_if(cx: &Context, condition: &Expr) -> bool {
    let known =
        cx.conditions.iter().filter_map(|it| if let Condition::Translated(Ok(it)) = it { Some(it) } else { None });
    let known: Vec<_> = known.flat_map(|it| it.clone().conjuncts()).collect();
    condition.clone().conjuncts().iter().all(|it| known.contains(it))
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
            reads.variables.iter().filter(|(name, _)| !is_among(name, "range dict namespace super loop self"))
        {
            let is_optional = reads.optional.contains(name);
            match self.variable(cx, name, is_optional)? {
                Expr::Undefined(other) if other != *name && !is_optional => {
                    self.note(cx, format!("the template gets no `{name}`, since that needs the undefined `{other}`"));
                }
                Expr::Undefined(_) => {}
                value if name == "ansible_managed" && value == "Ansible managed".into() => {}
                Expr::Record(..) if is_interface(name) => {
                    values.push((name.clone(), self.interface_for(cx, name, &reads.words)?));
                }
                value if value == super::expr::ITEM => values.push((name.clone(), cx.item_in_written_order(chains))),
                Expr::HostVars(None) => values.push((name.clone(), self.all_host_variables(cx, &reads.words)?)),
                value => {
                    values.push((name.clone(), self.parts_read(cx, value, chains.iter().map(|it| &it[..]).collect())?))
                }
            }
        }
        let mut tables = BTreeMap::<_, Vec<_>>::new();
        for call in &reads.lookups {
            let (entry, table) = (self.lookup_entry(cx, call, reads)?, tables.entry(&call.function).or_default());
            table.extend((!table.contains(&entry)).then_some(entry));
        }
        values.extend(tables.into_iter().map(|(function, entries)| (function.clone(), Expr::list(entries))));
        Ok(values)
    }

    /// A call with its result, as the host takes them in a variable of the function's name.
    fn lookup_entry(&mut self, cx: &Context, call: &LookupCall, reads: &Reads) -> Carried<Expr> {
        let environment = minijinja::Environment::empty();
        let names = environment.compile_expression(&call.source).map_err(invalid)?.undeclared_variables(false);
        if let Some(name) = reads.assigned.iter().find(|name| names.contains(*name)) {
            return Err(format!("a lookup depends on `{name}`, which the template itself sets"));
        }
        let ast::Expr::Call(parsed) = parse_expr(&call.source).map_err(invalid)? else {
            return Err("this call has no counterpart".into());
        };
        let (mut arguments, mut options) = (Vec::new(), Vec::new());
        for argument in self.call_arguments(cx, &parsed.args)? {
            match argument {
                Expr::Op(Op::Named(name), mut value) => options.push((name, value.remove(0))),
                term => arguments.push(term),
            }
        }
        let result = self.formula(cx, &call.source)?;
        if call.may_repeat && result != self.formula(cx, &call.source)? {
            return Err("a loop or a macro may need any number of generated passwords".into());
        } else if self.bindings.may_be_missing(&result) {
            return Err("a lookup reads what is not always defined".into());
        }
        let options = (!options.is_empty()).then_some(("options", Expr::Map(options)));
        let entry =
            Expr::map([("arguments", Expr::list(arguments))].into_iter().chain(options).chain([("result", result)]));
        entry.check_writable().map(|()| entry)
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
        let is_of_interface = |chain: &&[String]| matches!(chain, [key, field, ..] if key == COMPUTED_KEY && is_among(field, "device ipv4 macaddress mtu"));
        if value == Expr::Facts(None) && chains.iter().any(is_of_interface) {
            let others = self.parts_read(cx, value, chains.into_iter().filter(|it| !is_of_interface(it)).collect())?;
            return Ok(self.network(cx, "devices").filter("combine", [others]));
        }
        let needs_whole = |chain: &&[String]| chain.first().is_none_or(|key| key == COMPUTED_KEY);
        if !matches!(value, Expr::Record(..) | Expr::Facts(_)) || chains.iter().any(needs_whole) {
            return value.check_writable().map(|()| value);
        }
        let mut entries = Vec::new();
        for key in chains.iter().map(|chain| &chain[0]).filter(|key| *key != ONLY_TESTED).collect::<BTreeSet<_>>() {
            let part = self.part(cx, value.clone(), key.as_str().into())?;
            let rests = chains.iter().filter(|chain| chain[0] == *key).map(|chain| &chain[1..]).collect();
            entries.push((key.clone(), self.parts_read(cx, part, rests)?));
        }
        let parts = self.without_missing(entries);
        let is_tested = chains.iter().any(|chain| chain[0] == ONLY_TESTED);
        Ok(if is_tested { Expr::choose(self.defined(cx, &value)?, parts, Expr::Missing) } else { parts })
    }

    /// A map that lacks an entry wherever that is undefined. As null, it would count as defined.
    fn without_missing(&self, entries: Vec<(String, Expr)>) -> Expr {
        let (optional, certain): (Vec<_>, _) = entries.into_iter().partition(|it| self.bindings.may_be_missing(&it.1));
        optional.into_iter().fold(Expr::Map(certain), |all, (key, part)| {
            let entry = Expr::choose(part.clone().test("none"), Expr::Map(Vec::new()), Expr::map([(key, part)]));
            all.filter("combine", [entry])
        })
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
            let mut all = self.without_missing(entries);
            if has_interfaces {
                let there = Context { hosts: [host].into(), is_other_host: true, ..Context::default() };
                all = self.interfaces_for(&there, words)?.filter("combine", [all]);
            }
            hosts.push((self.inventory.hosts[host].name.clone(), all));
        }
        Ok(self.bindings.bind(super::bindings::ROOT, "hostvars", Sort::Computed, &cx.place, Expr::Map(hosts)))
    }
}
