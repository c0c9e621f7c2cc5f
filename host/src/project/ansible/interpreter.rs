//! The state of one rendering: its scopes, its output and what it has used of the limits.

use std::collections::{HashMap, HashSet};
use std::rc::Rc;

use minijinja::machinery::Span;
use minijinja::machinery::ast::{Block, Macro, Spanned, Stmt};

use super::template::JinjaTemplate;
use super::value::{Py, PyFields, PyResult, fits};
use crate::project::limits;

/// The names that a statement can see, and where it stands.
#[derive(Clone)]
pub struct JinjaScope<'a> {
    pub names: PyFields,
    pub outer: Option<Rc<JinjaScope<'a>>>,
    /// False in a template that is imported without context.
    pub sees_variables: bool,
    pub file: usize,
    /// The blocks that `super()` leads to, nearest first.
    pub overridden: Vec<FileBlock<'a>>,
    /// What those blocks can see.
    pub around_block: Option<Rc<JinjaScope<'a>>>,
    pub page: Rc<Inheritance<'a>>,
}

pub type FileBlock<'a> = (usize, &'a Spanned<Block<'a>>);

/// What a template shares with those that it extends.
pub struct Inheritance<'a> {
    pub blocks: std::cell::RefCell<Vec<FileBlock<'a>>>,
    /// Set from `extends` to the end of its file, while nothing is printed.
    pub parent: std::cell::Cell<Option<usize>>,
    pub names: PyFields,
    pub outer: Option<Rc<JinjaScope<'a>>>,
}

impl<'a> JinjaScope<'a> {
    pub fn top(file: usize, outer: Option<Rc<Self>>, sees_variables: bool) -> Rc<Self> {
        let names = PyFields::default();
        let page =
            Inheritance { blocks: Vec::new().into(), parent: None.into(), names: names.clone(), outer: outer.clone() };
        Rc::new(Self {
            names,
            outer,
            sees_variables,
            file,
            overridden: Vec::new(),
            around_block: None,
            page: page.into(),
        })
    }

    pub fn inner(self: &Rc<Self>) -> Rc<Self> {
        Rc::new(Self { names: PyFields::default(), outer: Some(self.clone()), ..Self::clone(self) })
    }

    pub fn set(&self, name: &str, value: Py) {
        self.names.borrow_mut().insert(name.into(), value);
    }

    pub fn is_top(&self) -> bool {
        Rc::ptr_eq(&self.names, &self.page.names)
    }

    pub fn get(&self, name: &str) -> Option<Py> {
        self.names.borrow().get(name).cloned().or_else(|| self.outer.as_ref()?.get(name))
    }
}

pub struct Interpreter<'a> {
    pub template: &'a JinjaTemplate,
    pub trees: &'a [Stmt<'a>],
    pub variable: &'a dyn Fn(&str) -> Option<PyResult>,
    /// Those that have been asked for.
    pub variables: HashMap<String, Option<PyResult>>,
    /// Those that were first read inside a loop or a macro.
    pub read_inside: HashSet<String>,
    /// Whether `safe`, `tojson` or `escape` has made text that escapes what is joined to it.
    pub has_markup: bool,
    /// Whether such text may hold characters that `escape` would then leave as they are.
    pub has_raw_markup: bool,
    /// How often each `lookup()` has been called.
    pub lookups: HashMap<String, usize>,
    /// A file and an offset in it.
    pub failed_at: Option<(usize, usize)>,
    pub macros: Vec<(&'a Macro<'a>, Rc<JinjaScope<'a>>)>,
    /// The parts printed so far. Ansible keeps the type of a lone one.
    pub output: Vec<Py>,
    pub captures: usize,
    pub printed: usize,
    steps: usize,
    depth: usize,
}

impl<'a> Interpreter<'a> {
    pub fn new(
        template: &'a JinjaTemplate,
        trees: &'a [Stmt<'a>],
        variable: &'a dyn Fn(&str) -> Option<PyResult>,
    ) -> Self {
        let (variables, macros, output) = Default::default();
        Self {
            template,
            trees,
            variable,
            variables,
            read_inside: HashSet::new(),
            has_markup: false,
            has_raw_markup: false,
            lookups: HashMap::new(),
            failed_at: None,
            macros,
            output,
            captures: 0,
            printed: 0,
            steps: 0,
            depth: 0,
        }
    }

    pub fn charge(&mut self, bytes: usize) -> PyResult<()> {
        self.steps += 1 + bytes / 64;
        match self.steps > limits::TEMPLATE_STEPS {
            true => Err(format!("it passes the limit of {} steps", limits::TEMPLATE_STEPS)),
            false => fits(bytes),
        }
    }

    /// Takes one step within the limits, and notes its place if it is the first to fail.
    pub fn step<T>(&mut self, file: usize, span: Span, work: impl FnOnce(&mut Self) -> PyResult<T>) -> PyResult<T> {
        self.depth += 1;
        let result = match self.depth > limits::TEMPLATE_DEPTH {
            true => Err(format!("it nests deeper than the limit of {}", limits::TEMPLATE_DEPTH)),
            false => self.charge(0).and_then(|()| work(self)),
        };
        self.depth -= 1;
        if result.is_err() {
            self.failed_at.get_or_insert((file, span.start_offset as usize));
        }
        result
    }
}
