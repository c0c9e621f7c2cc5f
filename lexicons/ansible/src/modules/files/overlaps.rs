//! Tasks that are about the same path, which only one resource can manage.

use lectern_sdk::{Json, json};

use super::exclusion::{is_same, may_all_hold};
use super::{Attributes, MAKE_DIRECTORY};
use crate::modules::{Call, Step};
use crate::values::expr::{Address, Expr, MACHINE_NAME, Op, entry};
use crate::values::possible::{as_text, is_known};
use crate::walk::Context;
use crate::write::project::Resource;
use crate::{Carried, is_among};

const IDENTITY: &str = "(identity)";

fn items(resource: &Resource) -> Option<&Expr> {
    entry(&resource.keys, "for_each").map(|over| match over {
        Expr::Op(Op::If, parts) if parts[2] == Expr::list([]) => &parts[1],
        plain => plain,
    })
}

/// The path of a project file from the project's folder, and not from a module's.
fn from_root(value: &Expr) -> Expr {
    match value {
        Expr::Const(Json::String(path)) => path.trim_start_matches("../").into(),
        Expr::Op(Op::Text, parts) => Expr::text([from_root(&parts[0])].into_iter().chain(parts[1..].iter().cloned())),
        Expr::Map(entries) => {
            Expr::map(entries.iter().map(|(key, it)| (key, if key == "jinja" { from_root(it) } else { it.clone() })))
        }
        other => other.clone(),
    }
}

/// The fields that decide what is on the machine afterwards.
fn outcome(with: &[(String, Expr)], identity: &Expr) -> Expr {
    let fields = with.iter().filter(|(name, _)| !is_among(name, "validate backup sensitive"));
    let fields =
        fields.map(|(name, it)| (&**name, if is_among(name, "source template") { from_root(it) } else { it.clone() }));
    Expr::map(fields.chain([(IDENTITY, identity.clone())]))
}

impl Call<'_> {
    /// Whether an item is about the same thing in this task and in an earlier one.
    fn shares_items(&self, earlier: &Resource, identity: &Expr) -> bool {
        let is_same = |one: Option<&Expr>, other: Option<&Expr>| match one.zip(other) {
            Some((one, other)) => is_same(&self.converter.bindings, one, other),
            None => one == other,
        };
        is_same(items(earlier), self.cx.items.as_ref().filter(|_| identity.uses_item()))
            && is_same(earlier.identity.as_ref(), Some(identity))
    }

    /// The earlier resources of `kinds` that may be about the same thing, where `when` holds.
    pub fn holders(&self, kinds: &str, identity: &Expr, when: &Expr) -> Vec<(Address, &Resource)> {
        let conditions = [self.conditions.clone(), when.clone().conjuncts()].concat();
        let held = self.converter.possible_if(self.cx, Expr::all(conditions.clone()), identity);
        let mut all = self.converter.project.holders(kinds, identity, &held, &conditions, &self.cx.hosts);
        all.retain(|(_, earlier)| {
            let shares_items = self.shares_items(earlier, identity);
            let both = earlier.conditions.iter().chain(&conditions).filter(|it| shares_items || !it.uses_item());
            may_all_hold(&self.converter.bindings, both)
        });
        all
    }

    /// For a task that became a command, and so holds nothing: an earlier resource whose own condition turns false
    /// must not take the thing away from under it.
    pub fn outlast_holders(&mut self, kinds: &str, identity: &Expr, when: &Expr) {
        let own = [self.conditions.clone(), when.clone().conjuncts()].concat();
        let holders = self.holders(kinds, identity, when).into_iter();
        let narrower = holders.filter(|(_, earlier)| earlier.conditions.iter().any(|it| !own.contains(it)));
        for address in Vec::from_iter(narrower.map(|(address, _)| address)) {
            self.converter.project.find_mut(&address).into_iter().for_each(Resource::forget_on_removal);
        }
    }

    /// The condition that an earlier resource has done all that `step` would, if the two are written alike.
    fn repeated_as_written(&self, earlier: &Resource, step: &Step, identity: &Expr) -> Option<Expr> {
        let bindings = &self.converter.bindings;
        let is_alike = earlier.kind == step.kind
            && !earlier.is_seeded()
            && is_same(bindings, &outcome(&earlier.with, identity), &outcome(&step.with, identity));
        let finds_its_file = step.seeded.is_some()
            && is_among(earlier.kind, "file download copy")
            && entry(&earlier.with, "state").is_none();
        if !self.shares_items(earlier, identity) || !(is_alike || finds_its_file) {
            return None;
        }
        let own = [self.conditions.clone(), step.when.clone().conjuncts()].concat();
        let further = earlier.conditions.iter().filter(|it| !own.contains(it));
        let names = earlier.presence.hosts.iter().map(|host| self.converter.inventory.hosts[*host].machine());
        let is_there = match self.cx.hosts.is_subset(&earlier.presence.hosts) {
            true => true.into(),
            false => MACHINE_NAME.binary("in", Vec::from_iter(names)),
        };
        Some(Expr::all([is_there].into_iter().chain(further.cloned())))
    }

    /// The same for two that are written differently, and come to the same with these variables.
    fn repeated_in_value(&self, earlier: &Resource, step: &Step, identity: &Expr) -> Option<Expr> {
        let theirs = Context { items: items(earlier).cloned(), ..self.cx.clone() };
        let (applies, done) =
            (Expr::all(earlier.conditions.clone()), outcome(&earlier.with, earlier.identity.as_ref()?));
        let wanted = outcome(&step.with, identity);
        let varies = |it: &Expr| self.converter.bindings.sources(it).machine;
        let is_certain = earlier.kind == step.kind
            && !earlier.is_seeded()
            && self.cx.hosts.is_subset(&earlier.presence.hosts)
            && ![&applies, &done, &wanted].into_iter().chain(&theirs.items).chain(&self.cx.items).any(varies)
            && self.converter.possible(&theirs, &applies) == [true];
        let done = self.converter.possible(&theirs, &done);
        let mut shared = self.converter.possible_if(self.cx, step.when.clone(), &wanted);
        shared.retain(|it| !is_known(it) || earlier.held.contains(&it[IDENTITY]));
        let names = Vec::from_iter(shared.iter().map(|it| it[IDENTITY].clone()));
        (is_certain && !shared.is_empty() && shared.iter().all(|it| is_known(it) && done.contains(it)))
            .then(|| identity.clone().binary("in", names))
    }

    /// A command of another task that names the path or removes a folder above it, and so may undo `earlier`.
    fn meddler(&self, earlier: &Resource, path: &Expr) -> Option<&Resource> {
        let paths: Vec<_> = self.possible(path).iter().map(as_text).collect();
        let meddles = |command: &&Resource| {
            let cx =
                Context { items: items(command).cloned(), hosts: command.presence.hosts.clone(), ..self.cx.clone() };
            let texts = command.with.iter().filter(|(name, _)| is_among(name, "command env"));
            let texts =
                Vec::from_iter(texts.flat_map(|(_, it)| self.converter.possible(&cx, it)).map(|it| it.to_string()));
            let removes = |folder: &Json| {
                let inside = format!("{}/", as_text(folder).trim_end_matches('/'));
                texts.iter().any(|text| text.contains("rm -rf -- ")) && paths.iter().any(|it| it.starts_with(&inside))
            };
            let names =
                |path: &String| texts.iter().any(|text| text.contains(json!(path).to_string().trim_matches('"')));
            command.held.iter().any(removes) || paths.iter().any(names)
        };
        let commands = self.converter.project.resources().map(|(_, it)| it);
        commands.filter(|it| it.kind == "task" && it.origin != earlier.origin).find(meddles)
    }

    /// Adds a step, except where an earlier one of `kinds` does the same. It fails where one `does` something else.
    pub fn add_once(&mut self, kinds: &str, mut step: Step, does: &str) -> Carried<()> {
        let Some(identity) = step.identity.clone() else { return self.add(step) };
        let (mut repeats, is_delegated) = (Vec::new(), self.cx.keyword("delegate_to").is_some());
        for (_, earlier) in self.holders(kinds, &identity, &step.when) {
            // The host tells whether two of those end up on one machine.
            if is_delegated || entry(&earlier.keys, "run_on").or(entry(&earlier.keys, "once")).is_some() {
                continue;
            }
            if let Some(other) = entry(&step.with, "path").and_then(|path| self.meddler(earlier, path)) {
                return Err(format!(
                    "the task at {} {does}, and the one at {} may change it",
                    earlier.origin, other.origin
                ));
            }
            let repeated = self.repeated_as_written(earlier, &step, &identity);
            let repeated = repeated.or_else(|| self.repeated_in_value(earlier, &step, &identity));
            repeats.push((
                repeated.ok_or_else(|| format!("the task at {} {does}", earlier.origin))?,
                earlier.origin.clone(),
            ));
        }
        for (repeated, origin) in repeats {
            self.note(format!(
                "this is left out where the task at {origin} has done the same; make a change in that one"
            ));
            step = step.only_if(repeated.negated());
        }
        if step.when.clone().conjuncts().contains(&false.into()) { Ok(()) } else { self.add(step) }
    }

    /// Whether an earlier task makes a folder at this path.
    pub fn has_made_folder(&self, path: &Expr) -> bool {
        let makes_one = |command: &Expr| match command {
            Expr::Op(Op::Text, parts) => parts[0].literal(),
            whole => whole.literal(),
        };
        self.holders("directory git tree task", path, &true.into()).iter().any(|(_, it)| {
            it.kind != "task"
                || entry(&it.with, "command").and_then(makes_one).is_some_and(|it| it.starts_with("mkdir -p -- "))
        })
    }

    /// Makes a command of each earlier `directory` whose path `step` is about to manage.
    pub fn take_over_folder(&mut self, step: &Step) -> Carried<()> {
        let Some(identity) = &step.identity else { return Ok(()) };
        let mut commands = Vec::new();
        for (address, earlier) in self.holders("directory", identity, &step.when) {
            let field = |name| entry(&earlier.with, name).cloned();
            let agrees = |(theirs, ours)| match field(theirs).zip(entry(&step.with, ours)) {
                Some((theirs, ours)) => is_same(&self.converter.bindings, &theirs, ours),
                None => true,
            };
            if ![("owner", "owner"), ("group", "group"), ("mode", "dir_mode")].into_iter().all(agrees) {
                return Err(format!("the task at {} gives this folder another owner or mode", earlier.origin));
            }
            let theirs =
                Context { items: items(earlier).cloned(), hosts: earlier.presence.hosts.clone(), ..self.cx.clone() };
            let attributes = Attributes { owner: field("owner"), group: field("group"), mode: field("mode") };
            let (path, is_recursive) = (field("path").ok_or("`path` is missing")?, field("recursive").is_some());
            let command = attributes.step_after(
                &|it| self.converter.possible(&theirs, it),
                &path,
                is_recursive,
                MAKE_DIRECTORY,
            )?;
            commands.push((address, command));
        }
        for (address, command) in commands {
            if let Some(earlier) = self.converter.project.find_mut(&address) {
                (earlier.kind, earlier.with) = (command.kind, command.with);
            }
        }
        Ok(())
    }

    /// Lets an edit follow an earlier task that writes the file, if Ansible would not write that again.
    pub fn make_editable(&mut self, path: &Expr) -> Carried<()> {
        let mut downloads = Vec::new();
        for (address, earlier) in self.holders("file download copy", path, &true.into()) {
            let has_any = |names: &str| earlier.with.iter().any(|(name, _)| is_among(name, names));
            if earlier.is_seeded() || !has_any("content source template url from") {
                continue;
            } else if earlier.kind != "download" || has_any("sha256") {
                let origin = &earlier.origin;
                return Err(format!("the task at {origin} decides all of this file, so the two would undo each other"));
            }
            downloads.push(address);
        }
        for address in downloads {
            let Some(earlier) = self.converter.project.find_mut(&address) else { continue };
            earlier.set_lifecycle("ignore", Expr::list(["sha256".into()]));
            let origin = earlier.origin.clone();
            self.converter
                .report
                .note(&origin, "a later task edits this file, so it is downloaded only while it is missing");
        }
        Ok(())
    }
}
