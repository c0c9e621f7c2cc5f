//! Modules: project files that are flattened into namespaced resources as the project is read.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::document::{Document, Purpose};
use super::eval::{Eval, Mode, scalar_text, type_name};
use super::expand::{Expansion, too_many};
use super::load::Loader;
use super::node::{Entry, Node};
use super::resource::{COMMON_KEYS, Inherited};
use super::scope::{Binding, Frame, Member, Role, Scope, Table};
use super::source::{Spot, suggest};
use super::{limits, paths};
use crate::model::{Json, Problem, Result, Value};

pub const TYPE_NAMES: [&str; 7] = ["string", "number", "integer", "boolean", "list", "map", "any"];

#[derive(Clone, Copy)]
pub struct InputType {
    /// One of [`TYPE_NAMES`].
    name: &'static str,
    /// Its default is null, so it may be null.
    nullable: bool,
}

impl InputType {
    pub fn accept(self, given: Value, binding: &Binding) -> Result<Value> {
        let fits = match (self.name, &given.json) {
            _ if given.is_unknown_at("") => true,
            ("any", _) => true,
            (_, Json::Null) => self.nullable,
            ("string", json) if scalar_text(json).is_some() => {
                return Ok(Value { json: scalar_text(json).into(), ..given });
            }
            ("integer", Json::Number(number)) => !number.as_str().contains(['.', 'e', 'E']),
            (name, json) => type_name(json).strip_prefix("a ") == Some(name),
        };
        let problem =
            || format!("`{}` has the type {}, but this is {}", binding.label, self.name, type_name(&given.json));
        if fits { Ok(given) } else { Err(binding.node.spot.problem(problem())) }
    }
}

/// `source`, `inputs` and `vars` stand under `with:` or beside `kind`.
fn argument<'a>(body: &'a Node, key: &str) -> Option<&'a Node> {
    body.get("with").and_then(|with| with.get(key)).or_else(|| body.get(key))
}

impl Loader {
    /// None if the module is too broken to expand.
    pub fn module(&mut self, entry: &Entry, scope: usize, inherited: &Inherited) -> Option<Member> {
        const ARGUMENTS: [&str; 3] = ["source", "inputs", "vars"];
        let body = &entry.value;
        body.expect_keys("a module", &[&COMMON_KEYS[..], &ARGUMENTS[..]].concat(), &mut self.problems);
        if let Some(with) = body.get("with") {
            with.expect_keys("a module's `with`", &ARGUMENTS, &mut self.problems);
            for twice in with.entries().iter().filter(|inner| body.entry(&inner.key).is_some()) {
                self.problems.push(twice.spot.problem(format!("`{}` is set both here and beside `kind`", twice.key)));
            }
        }
        let Some(source) = argument(body, "source") else {
            let problem = entry.spot.problem(format!("the module `{}` has no `source`", entry.key));
            self.problems.push(problem.hint("give the path of its file, as in `source: modules/app.yaml`"));
            return None;
        };
        let expansion = Expansion::read(body, &mut self.problems);
        let frames = self.early(|eval| eval.frames(&expansion, scope))?;
        let mut instances = BTreeMap::new();
        for frame in frames {
            if self.is_full() {
                self.problems.push(too_many(&entry.spot));
                return None;
            }
            let path = self.early(|eval| eval.path(source, &frame))?;
            let document = self.module_file(path, &source.spot).map_err(|problem| self.problems.push(problem)).ok()?;
            let inner = self.instantiate(entry, &document, &frame, inherited);
            self.open_modules.pop();
            instances.insert(frame.key().unwrap_or_default().to_owned(), inner);
        }
        Some(Member::Module(expansion.shape(), instances))
    }

    /// Reads a module's file, and leaves it on `open_modules`.
    fn module_file(&mut self, mut name: String, spot: &Spot) -> Result<Arc<Document>> {
        let path = paths::absolute(&self.definitions.root, &name);
        if !self.module_files.contains_key(&name) && path.is_dir() {
            let found = paths::project_file(&path)?.or(path.join("module.yaml").exists().then_some("module.yaml"));
            let file = found.ok_or_else(|| spot.problem(format!("{name} holds no lectern.yaml or module.yaml")))?;
            name = paths::join(&name, file);
        }
        if let Some(start) = self.open_modules.iter().position(|open| *open == name) {
            return Err(spot.problem(format!("module cycle: {} -> {name}", self.open_modules[start..].join(" -> "))));
        }
        if self.open_modules.len() > limits::MODULE_DEPTH {
            return Err(spot.problem(format!("modules are nested deeper than the limit of {}", limits::MODULE_DEPTH)));
        }
        if !self.module_files.contains_key(&name) {
            let document =
                Document::read(&self.definitions.root, &name, Purpose::Module, Some(spot), &mut self.problems)?;
            self.module_files.insert(name.clone(), Arc::new(document));
        }
        let document = self.module_files[&name].clone();
        self.open_modules.push(name);
        Ok(document)
    }

    fn instantiate(&mut self, entry: &Entry, document: &Document, frame: &Frame, outer: &Inherited) -> usize {
        let (body, name) = (&entry.value, frame.name(&entry.key));
        let outer_prefix = self.definitions.scopes[frame.scope].prefix.clone();
        let inherited = self.early(|eval| {
            let mut inherited = outer.extended(body, frame, eval);
            if let Some(machine) = body.entry("machine") {
                inherited.targets = eval.names(&machine.value, frame).map(|names| eval.named_targets(names));
            }
            let keyed = |(old, _): (String, Spot)| if old.ends_with(']') { old } else { frame.name(&old) };
            let earlier: Vec<_> = eval.names_at(body, "moved_from", frame).into_iter().map(keyed).collect();
            let earlier = outer.earlier_names(&outer_prefix, &name, &earlier).into_iter();
            Inherited { earlier_prefixes: earlier.map(|name| name + ".").take(limits::PROBLEMS).collect(), ..inherited }
        });
        let scope = self.definitions.scopes.len();
        self.definitions.scopes.push(Scope { prefix: format!("{outer_prefix}{name}."), ..Scope::default() });
        self.declare(document, scope);
        self.definitions.scopes[scope].inputs = self.inputs(entry, document, frame, scope);
        for given in self.arguments(body, "vars", &self.definitions.scopes[scope].vars.clone(), "variable") {
            let binding = &mut self.definitions.bindings[self.definitions.scopes[scope].vars[&given.key]];
            (binding.node, binding.frame) = (given.value, frame.clone());
        }
        self.resources(document, scope, &inherited);
        scope
    }

    /// The entries under `key`, without those that the module does not declare.
    fn arguments(&mut self, body: &Node, key: &str, declared: &Table, what: &str) -> Vec<Entry> {
        let Some(node) = argument(body, key) else { return Vec::new() };
        let given = node.map(&format!("`{key}`"), &mut self.problems).iter().cloned();
        let (known, unknown): (Vec<_>, Vec<_>) = given.partition(|given| declared.contains_key(&given.key));
        for Entry { key, spot, .. } in unknown {
            let problem = spot.problem(format!("the module has no {what} `{key}`"));
            self.problems.push(suggest(problem, &key, declared.keys().map(String::as_str)));
        }
        known
    }

    fn inputs(&mut self, entry: &Entry, document: &Document, frame: &Frame, scope: usize) -> Table {
        let declared = document.section("inputs");
        let names = declared.iter().map(|input| (input.key.clone(), 0)).collect();
        let given = self.arguments(&entry.value, "inputs", &names, "input");
        let mut table = Table::new();
        for input in declared {
            let default = input.value.entry("default").map(|default| &default.value);
            let kind = InputType { name: self.input_type(&input.value), nullable: default.is_some_and(Node::is_null) };
            let (node, frame) = match (given.iter().find(|given| given.key == input.key), default) {
                (Some(given), _) => (given.value.clone(), frame.clone()),
                (_, Some(default)) => (default.clone(), Frame::of(scope)),
                _ => {
                    let problem =
                        entry.spot.problem(format!("the module `{}` needs the input `{}`", entry.key, input.key));
                    self.problems
                        .push(problem.hint(format!("it is declared, with no default, at {}", input.spot.place())));
                    (Node::broken(input.spot.clone()), Frame::of(scope))
                }
            };
            let label = format!("{}inputs.{}", self.definitions.scopes[scope].prefix, input.key);
            table.insert(input.key.clone(), self.definitions.bind(label, node, frame, Role::Input(kind)));
        }
        table
    }

    fn input_type(&mut self, declaration: &Node) -> &'static str {
        if declaration.is_map() {
            declaration.expect_keys("an input", &["type", "default", "description"], &mut self.problems);
        }
        let node = if declaration.is_map() { declaration.get("type") } else { Some(declaration) };
        let Some(node) = node.filter(|node| !node.is_null()) else { return "any" };
        let name = match node.as_str().unwrap_or(node.spot.written()) {
            "bool" => "boolean",
            "int" => "integer",
            "array" => "list",
            "object" => "map",
            name => name,
        };
        TYPE_NAMES.into_iter().find(|known| *known == name).unwrap_or_else(|| {
            self.problems.push(suggest(
                node.spot.problem(format!("there is no input type `{name}`")),
                name,
                TYPE_NAMES,
            ));
            "any"
        })
    }

    pub fn early<T>(&mut self, read: impl FnOnce(&mut Eval) -> T) -> T {
        let mut eval = Eval::new(&self.definitions, Mode::Early);
        let result = read(&mut eval);
        let problems: Vec<Problem> = eval.problems;
        self.problems.extend(problems);
        result
    }
}
