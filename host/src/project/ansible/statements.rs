//! Runs a template's statements.

use std::rc::Rc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{Expr, ForLoop, Macro, Stmt};

use super::interpreter::{FileBlock, Interpreter, JinjaScope};
use super::operators::item;
use super::template::walk;
use super::value::{Py, PyArguments, PyFields, PyResult, fits};

impl<'a> Interpreter<'a> {
    pub fn run(&mut self) -> PyResult {
        self.page(&JinjaScope::top(0, None, true))?;
        joined(std::mem::take(&mut self.output))
    }

    /// Runs a file, and then the one that it extends.
    fn page(&mut self, scope: &Rc<JinjaScope<'a>>) -> PyResult<()> {
        let Stmt::Template(tree) = &self.trees[scope.file] else { return Ok(()) };
        walk(&tree.children, &mut |statement| {
            if let Stmt::Block(block) = statement {
                scope.page.blocks.borrow_mut().push((scope.file, block));
            }
        });
        self.charge(self.template.files[scope.file].source.len() / 16)?;
        self.all(&tree.children, scope)?;
        let Some(file) = scope.page.parent.take() else { return Ok(()) };
        self.step(scope.file, tree.span(), |this| this.page(&Rc::new(JinjaScope { file, ..JinjaScope::clone(scope) })))
    }

    fn all(&mut self, statements: &'a [Stmt<'a>], scope: &Rc<JinjaScope<'a>>) -> PyResult<()> {
        statements.iter().try_for_each(|it| self.step(scope.file, span_of(it), |this| this.statement(it, scope)))
    }

    fn capture(&mut self, work: impl FnOnce(&mut Self) -> PyResult<()>) -> PyResult {
        let outer = (std::mem::take(&mut self.output), self.printed);
        self.captures += 1;
        work(self)?;
        self.captures -= 1;
        self.printed = outer.1;
        joined(std::mem::replace(&mut self.output, outer.0))
    }

    fn print(&mut self, value: Py) -> PyResult<()> {
        let size = match &value {
            Py::None => return Ok(()),
            Py::Text(text) => text.len(),
            // Here, so that a fault has its line.
            _ => value.printed()?.len(),
        };
        self.printed += size;
        fits(self.printed)?;
        self.output.push(value);
        self.charge(size)
    }

    /// Whether the tag that starts here ends with these words, which the parser drops.
    fn tag_ends_with(&self, file: usize, span: Span, words: &[&str]) -> bool {
        let tag = self.template.files[file].source[span.start_offset as usize..].split("%}").next().unwrap_or_default();
        tag.trim_end_matches(['-', '+']).split_whitespace().collect::<Vec<_>>().ends_with(words)
    }

    /// Jinja keeps the line end after `{% raw %}`, and the parser trims it.
    fn raw_text(&self, file: usize, text: &str) -> Py {
        let source = &self.template.files[file].source;
        let before = source.get(..text.as_ptr().addr().wrapping_sub(source.as_ptr().addr()));
        let tag = before.and_then(|before| before.strip_suffix("%}\n")?.trim_end().strip_suffix("raw"));
        match tag.is_some_and(|tag| tag.trim_end().trim_end_matches(['-', '+']).ends_with("{%")) {
            true => format!("\n{text}").into(),
            false => text.into(),
        }
    }

    fn statement(&mut self, statement: &'a Stmt<'a>, scope: &Rc<JinjaScope<'a>>) -> PyResult<()> {
        let is_silent = scope.page.parent.get().is_some() && self.captures == 0;
        match statement {
            Stmt::EmitRaw(_) | Stmt::EmitExpr(_) | Stmt::Block(_) if is_silent => {}
            Stmt::EmitRaw(it) if it.raw.is_empty() => {}
            Stmt::EmitRaw(it) => self.print(self.raw_text(scope.file, it.raw))?,
            Stmt::EmitExpr(it) => {
                let value = self.evaluate(&it.expr, scope)?;
                self.print(if let Py::Blank = value { "".into() } else { value })?;
            }
            Stmt::IfCond(it) => {
                let holds = self.evaluate(&it.expr, scope)?.holds()?;
                self.all(if holds { &it.true_body } else { &it.false_body }, scope)?;
            }
            Stmt::ForLoop(it) => self.for_loop(it, scope)?,
            Stmt::Set(it)
                if scope.is_top() && matches!(&it.target, Expr::Var(name) if self.read_inside.contains(name.id)) =>
            {
                return Err(
                    "setting this variable hides it from the earlier loop or macro that reads it; rename it".into()
                );
            }
            Stmt::Set(it) => assign(&it.target, self.evaluate(&it.expr, scope)?, scope)?,
            Stmt::SetBlock(it) => {
                let body = self.capture(|this| this.all(&it.body, &scope.inner()))?;
                let value = match &it.filter {
                    Some(filter) => self.filter_block(filter, body, scope)?,
                    None => body,
                };
                assign(&it.target, value, scope)?;
            }
            Stmt::FilterBlock(it) => {
                let body = self.capture(|this| this.all(&it.body, &scope.inner()))?;
                let value = self.filter_block(&it.filter, body, scope)?;
                self.print(value)?;
            }
            Stmt::WithBlock(it) => {
                let inner = scope.inner();
                for (target, value) in &it.assignments {
                    assign(target, self.evaluate(value, scope)?, &inner)?;
                }
                self.all(&it.body, &inner)?;
            }
            Stmt::Macro(it) => scope.set(it.name, self.define(it, scope)),
            Stmt::CallBlock(it) => {
                let caller = self.define(&it.macro_decl, scope);
                let value = self.call(&it.call, Some(caller), scope)?;
                self.print(value)?;
            }
            Stmt::Block(it) => {
                self.block(
                    &blocks_named(it.name, scope),
                    self.tag_ends_with(scope.file, it.span(), &["scoped"]),
                    scope,
                )?;
            }
            Stmt::Extends(it) => {
                let file = self.find(&it.name, false, scope)?;
                if scope.page.parent.replace(file).is_some() {
                    return Err("a template can extend only one other".into());
                }
            }
            Stmt::Include(it) => {
                let Some(file) = self.find(&it.name, it.ignore_missing, scope)? else { return Ok(()) };
                self.enter(file, !self.tag_ends_with(scope.file, it.span(), &["without", "context"]), scope)?;
            }
            Stmt::Import(it) => assign(&it.name, self.import(&it.expr, it.span(), scope)?, scope)?,
            Stmt::FromImport(it) => {
                let module = self.import(&it.expr, it.span(), scope)?;
                for (name, alias) in &it.names {
                    let Expr::Var(exported) = name else { return Err("only names can be imported".into()) };
                    assign(alias.as_ref().unwrap_or(name), item(&module, &exported.id.into())?, scope)?;
                }
            }
            _ => return Err("`do`, `break`, `continue` and `autoescape` are not supported".into()),
        }
        Ok(())
    }

    fn for_loop(&mut self, it: &'a ForLoop<'a>, scope: &Rc<JinjaScope<'a>>) -> PyResult<()> {
        if it.recursive {
            return Err("recursive loops are not supported; use a macro".into());
        }
        let (whole, mut items) = (self.evaluate(&it.iter, scope)?, Vec::new());
        let weight = whole.weight();
        for item in whole.items()? {
            if let Some(condition) = &it.filter_expr {
                let inner = scope.inner();
                assign(&it.target, item.clone(), &inner)?;
                if !self.evaluate(condition, &inner)?.holds()? {
                    continue;
                }
            }
            items.push(item);
        }
        let (size, state) = (items.len(), PyFields::default());
        for (at, item) in items.iter().enumerate() {
            let near =
                |at: usize| items.get(at).cloned().unwrap_or_else(|| Py::Undefined("the loop has no such item".into()));
            let fields: [(&str, Py); 11] = [
                ("index", (at + 1).into()),
                ("index0", at.into()),
                ("revindex", (size - at).into()),
                ("revindex0", (size - at - 1).into()),
                ("first", (at == 0).into()),
                ("last", (at + 1 == size).into()),
                ("length", size.into()),
                ("depth", Py::Int(1)),
                ("depth0", Py::Int(0)),
                ("previtem", near(at.wrapping_sub(1))),
                ("nextitem", near(at + 1)),
            ];
            self.charge(fields.len() * 64)?;
            state.borrow_mut().extend(fields.map(|(name, value)| (name.to_owned(), value)));
            let inner = scope.inner();
            inner.set("loop", Py::Object(state.clone()));
            assign(&it.target, item.clone(), &inner)?;
            self.all(&it.body, &inner)?;
        }
        if whole.weight() != weight {
            return Err("a loop cannot change what it loops over".into());
        }
        if size == 0 { self.all(&it.else_body, &scope.inner()) } else { Ok(()) }
    }

    /// Runs the first of `blocks`, which overrides the others.
    fn block(&mut self, blocks: &[FileBlock<'a>], is_scoped: bool, scope: &Rc<JinjaScope<'a>>) -> PyResult<()> {
        let ((file, block), overridden) = blocks.split_first().ok_or("`super()` has no block to call")?;
        if block.required && overridden.is_empty() {
            return Err(format!("the required block `{}` is not filled", block.name));
        }
        let top =
            JinjaScope { names: scope.page.names.clone(), outer: scope.page.outer.clone(), ..JinjaScope::clone(scope) };
        let outer = Some(if is_scoped { scope.clone() } else { top.into() });
        let (names, overridden) = (PyFields::default(), overridden.to_vec());
        self.all(
            &block.body,
            &Rc::new(JinjaScope {
                names,
                around_block: outer.clone(),
                outer,
                file: *file,
                overridden,
                ..JinjaScope::clone(scope)
            }),
        )
    }

    pub fn call_super(&mut self, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        self.capture(|this| this.block(&scope.overridden, true, scope.around_block.as_ref().unwrap_or(scope)))
    }

    /// `self.NAME()`.
    pub fn call_block(&mut self, name: &str, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        match &blocks_named(name, scope)[..] {
            [] => Err(format!("there is no block `{name}`")),
            blocks => self.capture(|this| this.block(blocks, false, scope)),
        }
    }

    /// The first of the named files that exists.
    fn find(&mut self, names: &'a Expr<'a>, may_lack: bool, scope: &Rc<JinjaScope<'a>>) -> PyResult<Option<usize>> {
        let names = self.evaluate(names, scope)?;
        for name in if names.is_list() { names.items()? } else { vec![names.clone()] } {
            let computed = "the name of an included file must be written out, since it is read before planning";
            if let Some(file) = self.template.included.get(name.text()?).ok_or(computed)? {
                return Ok(Some(*file));
            }
        }
        if may_lack { Ok(None) } else { Err(format!("there is no template {}", names.printed()?)) }
    }

    fn enter(&mut self, file: usize, has_context: bool, scope: &Rc<JinjaScope<'a>>) -> PyResult<PyFields> {
        let top = JinjaScope::top(file, has_context.then(|| scope.clone()), has_context && scope.sees_variables);
        let captures = std::mem::take(&mut self.captures);
        self.page(&top)?;
        self.captures = captures;
        Ok(top.names.clone())
    }

    fn import(&mut self, name: &'a Expr<'a>, span: Span, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        let file = self.find(name, false, scope)?.unwrap_or_default();
        let (has_context, mut names) =
            (self.tag_ends_with(scope.file, span, &["with", "context"]), PyFields::default());
        self.capture(|this| this.enter(file, has_context, scope).map(|exported| names = exported))?;
        Ok(Py::Object(names))
    }

    fn define(&mut self, definition: &'a Macro<'a>, scope: &Rc<JinjaScope<'a>>) -> Py {
        self.macros.push((definition, scope.clone()));
        Py::Macro(self.macros.len() - 1)
    }

    pub fn call_macro(&mut self, index: usize, arguments: PyArguments, caller: Option<Py>) -> PyResult {
        let (definition, inner) = (self.macros[index].0, self.macros[index].1.inner());
        let (mut positional, mut named) = (arguments.positional.into_iter(), arguments.named);
        for (position, parameter) in definition.args.iter().enumerate() {
            let Expr::Var(name) = parameter else { return Err("a macro's parameter must be a name".into()) };
            let default = (position + definition.defaults.len()).checked_sub(definition.args.len());
            let by_name = || named.iter().position(|(key, _)| key == name.id).map(|at| named.remove(at).1);
            let value = match (positional.next().or_else(by_name), default) {
                (Some(value), _) => value,
                (None, Some(default)) => self.evaluate(&definition.defaults[default], &inner)?,
                (None, None) => Py::Undefined(format!("the macro was not given `{}`", name.id).into()),
            };
            inner.set(name.id, value);
        }
        if positional.next().is_some() || !named.is_empty() {
            return Err(format!("the macro `{}` does not take all of these arguments", definition.name));
        }
        if let Some(caller) = caller {
            inner.set("caller", caller);
        }
        self.capture(|this| this.all(&definition.body, &inner))
    }
}

fn blocks_named<'a>(name: &str, scope: &JinjaScope<'a>) -> Vec<FileBlock<'a>> {
    scope.page.blocks.borrow().iter().filter(|(_, block)| block.name == name).copied().collect()
}

fn joined(mut parts: Vec<Py>) -> PyResult {
    match parts.len() {
        0 | 1 => Ok(parts.pop().unwrap_or(Py::None)),
        _ => Ok(parts.iter().map(Py::printed).collect::<PyResult<String>>()?.into()),
    }
}

fn assign(target: &Expr, value: Py, scope: &JinjaScope) -> PyResult<()> {
    let targets = match target {
        Expr::Var(name) => {
            scope.set(name.id, value);
            return Ok(());
        }
        Expr::GetAttr(field) => {
            let owner = if let Expr::Var(name) = &field.expr { scope.get(name.id) } else { None };
            let Some(Py::Object(fields)) = owner else { return Err("only a namespace's fields can be set".into()) };
            if let Py::Object(_) = value {
                return value.not("data");
            }
            fields.borrow_mut().insert(field.name.into(), value);
            return Ok(());
        }
        Expr::List(list) => &list.items,
        Expr::Tuple(tuple) => &tuple.items,
        _ => return Err("this cannot be assigned to".into()),
    };
    let items = value.items()?;
    if items.len() != targets.len() {
        return Err(format!("{} values cannot be given to {} names", items.len(), targets.len()));
    }
    targets.iter().zip(items).try_for_each(|(target, item)| assign(target, item, scope))
}

fn span_of(statement: &Stmt) -> Span {
    macro_rules! spans {
        ($($variant:ident)*) => { match statement { $(Stmt::$variant(it) => it.span(),)* } };
    }
    spans!(Template EmitExpr EmitRaw ForLoop IfCond WithBlock Set SetBlock AutoEscape FilterBlock Block Import
        FromImport Extends Include Macro CallBlock Continue Break Do)
}
