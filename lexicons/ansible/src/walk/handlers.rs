//! Handlers. Each becomes a resource at the point where Ansible would run it, with its notifiers as `triggers`.

use super::tasks::Action;
use super::{Condition, Context, Converter};
use crate::Carried;
use crate::read::yaml::{Content, Node};
use crate::values::bindings::ROOT;
use crate::values::expr::{Address, Expr, Op};
use crate::values::variables::Rank;

/// Handlers may notify one another in a circle.
const MOST_PASSES: usize = 4;

pub struct Handler {
    task: Node,
    /// As it was when the handler was read.
    name: Option<Expr>,
    cx: Context,
    pending: Vec<Address>,
    has_run: bool,
}

impl Converter {
    pub(super) fn add_handlers(&mut self, cx: &Context, tasks: &[Node]) -> Carried<()> {
        for task in tasks {
            let import = Action::of(task).ok().filter(|it| crate::is_among(&it.module, "import_tasks include"));
            let mut inner = self.entered(cx, task, Rank::Task);
            match import.and_then(|it| it.free_form.or(it.arguments.get("file").cloned())?.text()) {
                Some(name) => {
                    let (_, path) = self
                        .sources(cx, &name.as_str().into(), "handlers")
                        .or_else(|_| self.sources(cx, &name.into(), "tasks"))
                        .map_err(|reason| format!("{}: {reason}", task.place()))?
                        .remove(0);
                    if inner.open_files.contains(&path) {
                        return Err(format!("{}: {path} imports itself", task.place()));
                    }
                    inner.open_files.push(path.clone());
                    self.add_handlers(&inner, self.files.yaml(&path)?.items())?;
                }
                None if task.get("block").is_some() => self.add_handlers(&inner, task.items_at("block"))?,
                None => self.add_handler(cx.clone(), task),
            }
        }
        Ok(())
    }

    fn add_handler(&mut self, mut cx: Context, task: &Node) {
        // Ansible never loads those of a role that is not included.
        if cx.conditions.iter().any(|it| matches!(it, Condition::Translated(Ok(holds)) if *holds == false.into())) {
            return self.report.never_runs(&task.place());
        }
        // Tags, also `never`, mean nothing on a handler.
        cx.keywords.retain(|(key, _)| !crate::is_among(key, "tags notify"));
        let task = task.with(Content::Map(task.entries().iter().filter(|(key, _)| key != "tags").cloned().collect()));
        let name = task.get("name").and_then(|name| self.handler_name(&cx, name));
        // A role that is included again brings its handlers again, and only the last of each runs.
        let mut pending = Vec::new();
        for earlier in self.handlers.iter_mut().filter(|_| cx.is_unconditional()) {
            if earlier.name == name && earlier.task.place() == task.place() {
                pending.append(&mut earlier.pending);
            }
        }
        self.handlers.push(Handler { task, name, cx, pending, has_run: false });
    }

    fn handler_name(&mut self, cx: &Context, node: &Node) -> Option<Expr> {
        let name = self.value(cx, node, "").ok()?;
        Some(self.constant(cx, &name).map_or(name, Expr::from))
    }

    /// The handlers that a task notifies.
    pub(super) fn notified(&mut self, cx: &Context) -> Carried<Vec<usize>> {
        let mut found = Vec::new();
        for node in cx.keyword("notify").map_or(&[][..], Node::items) {
            let wanted = self.handler_name(cx, node).ok_or("the name of a handler cannot be worked out")?;
            for wanted in if let Expr::Op(Op::List, all) = wanted { all } else { vec![wanted] } {
                let (mut named, mut listening) = (None, Vec::new());
                for index in 0..self.handlers.len() {
                    let (task, own) = (self.handlers[index].task.clone(), self.handlers[index].cx.clone());
                    if let Some(name) = task.get("name").and_then(|name| self.handler_name(&own, name)) {
                        let qualified =
                            own.role.iter().map(|role| Expr::fill("@ : @", [role.name.as_str().into(), name.clone()]));
                        named = qualified.chain([name.clone()]).any(|name| name == wanted).then_some(index).or(named);
                    }
                    let listens = task.items_at("listen").iter().any(|it| it.text() == wanted.literal());
                    if listens {
                        // Of those with one name, only the last listens.
                        let name = &self.handlers[index].name;
                        let is_hidden = name.is_some() && own.is_unconditional();
                        listening.retain(|earlier: &usize| !is_hidden || self.handlers[*earlier].name != *name);
                        listening.push(index);
                    }
                }
                if named.is_none() && listening.is_empty() {
                    return Err(format!("no handler is called `{}`", node.text().unwrap_or_default()));
                }
                found.extend(named.into_iter().chain(listening));
            }
        }
        Ok(found)
    }

    pub(super) fn notify(&mut self, handlers: &[usize], sources: &[Address]) {
        for index in handlers {
            let pending = &mut self.handlers[*index].pending;
            pending.extend(sources.iter().filter(|source| !pending.contains(source)).cloned().collect::<Vec<_>>());
        }
    }

    /// `meta: flush_handlers`.
    pub(super) fn flush(&mut self, cx: &Context) -> Carried<()> {
        let gate = self.gate(cx);
        if gate.is_shut() {
            return Ok(());
        } else if gate.whole() != Ok(true.into()) {
            self.note(cx, "the handlers run here whether or not the condition holds");
        }
        self.run_handlers(cx)
    }

    pub(super) fn run_handlers(&mut self, at: &Context) -> Carried<()> {
        for _ in 0..MOST_PASSES {
            for index in 0..self.handlers.len() {
                let handler = &mut self.handlers[index];
                // A module cannot name the resources outside it.
                let due: Vec<_> =
                    handler.pending.extract_if(.., |it| at.scope == ROOT || it.scope == at.scope).collect();
                handler.has_run |= !due.is_empty();
                let (task, cx) = (handler.task.clone(), Context { scope: at.scope, ..handler.cx.clone() });
                if !handler.pending.is_empty() {
                    self.note(at, "handlers that were notified from outside this role run only after it");
                }
                if !due.is_empty() {
                    self.task(&cx.only_if(Ok(Expr::Changed(due))), &task)?;
                }
            }
        }
        if at.scope == ROOT && self.handlers.iter().any(|handler| !handler.pending.is_empty()) {
            return Err(format!("{}: its handlers notify one another in a circle", at.place));
        }
        Ok(())
    }

    pub(super) fn note_idle_handlers(&mut self) {
        for handler in self.handlers.iter().filter(|handler| !handler.has_run) {
            self.report.never_runs(&handler.task.place());
        }
    }
}
