//! Reads `resources:`, flattening each module into namespaced resources.

use std::collections::BTreeMap;
use std::sync::Arc;

use super::files::{FileRole, FileSet};
use super::loader::Loader;
use super::resources::{self, Inherited};
use crate::model::Result;
use crate::project::definitions::expansion::{Expansion, KEY, key_expression};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::input::{InputType, ValueType};
use crate::project::definitions::machine::MachineSelection;
use crate::project::definitions::resource::COMMON_KEYS;
use crate::project::definitions::scope::{BindingRole, BindingTable, Member, NameScope, ROOT_NAMES, check_name};
use crate::project::evaluate::evaluator::Evaluator;
use crate::project::evaluate::expand::{self, too_many};
use crate::project::evaluate::machines;
use crate::project::evaluate::setting::{self, WrittenName};
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::{Spot, suggest};
use crate::project::{limits, paths};

/// Reads the resources and modules of one scope.
pub fn read_members(loader: &mut Loader, document: &FileSet, scope: usize, inherited: &Inherited) {
    let first = loader.definitions.resources.len();
    for entry in document.section("resources") {
        if loader.is_full() {
            loader.problems.push(too_many(&entry.spot));
            break;
        }
        let defaulted = document.default_machine(entry).map(|node| {
            let selection = loader.evaluate(|eval| known_selection(eval, node, &EvalFrame::of(scope)));
            Inherited { selection, ..inherited.clone() }
        });
        let inherited = defaulted.as_ref().unwrap_or(inherited);
        let member = match kind_of(entry) {
            Ok("module") => read_module(loader, entry, scope, inherited),
            Ok(kind) => {
                let resource =
                    resources::read(&loader.definitions, entry, kind, scope, inherited, &mut loader.problems);
                loader.definitions.resources.push(resource);
                Some(Member::Resource(loader.definitions.resources.len() - 1))
            }
            Err(problem) => {
                loader.problems.push(problem);
                None
            }
        };
        loader.definitions.scopes[scope].members.extend(member.map(|member| (entry.key.clone(), member)));
    }
    loader.definitions.scopes[scope].resources = first..loader.definitions.resources.len();
}

fn known_selection(eval: &mut Evaluator, node: &YamlNode, frame: &EvalFrame) -> Option<MachineSelection> {
    setting::names(eval, node, frame).map(|names| machines::selection(eval, names))
}

fn kind_of(MapEntry { key, spot, value }: &MapEntry) -> Result<&str> {
    check_name("an id", key, "", spot)?;
    if ROOT_NAMES.contains(&key.as_str()) {
        let problem = spot.problem(format!("`{key}` cannot be an id: the name is reserved for expressions"));
        return Err(problem.hint(format!("the reserved names are: {}", ROOT_NAMES.join(", "))));
    }
    match value.get("kind") {
        Some(kind) => {
            kind.as_str().ok_or_else(|| kind.spot.problem("`kind` must be a plain name such as `LEXICON.KIND`"))
        }
        None => {
            let keys = value.entries().iter().map(|entry| entry.key.as_str());
            let mistyped = keys.into_iter().find(|key| crate::model::did_you_mean(key, ["kind"]).is_some());
            Err(match mistyped.filter(|key| *key != "kind").and_then(|key| value.entry(key)) {
                Some(entry) => entry.unknown_key("a resource", &["kind"]),
                None => spot.problem(format!("`{key}` has no `kind`")).hint("add `kind: LEXICON.KIND`"),
            })
        }
    }
}

/// `source`, `inputs` and `vars` stand under `with:` or beside `kind`.
fn argument<'a>(body: &'a YamlNode, key: &str) -> Option<&'a YamlNode> {
    body.get("with").and_then(|with| with.get(key)).or_else(|| body.get(key))
}

/// None if the module is too broken to expand.
fn read_module(loader: &mut Loader, entry: &MapEntry, scope: usize, inherited: &Inherited) -> Option<Member> {
    const ARGUMENTS: [&str; 3] = ["source", "inputs", "vars"];
    let body = &entry.value;
    body.expect_keys("a module", &[&COMMON_KEYS[..], &ARGUMENTS[..]].concat(), &mut loader.problems);
    if let Some(with) = body.get("with") {
        with.expect_keys("a module's `with`", &ARGUMENTS, &mut loader.problems);
        for twice in with.entries().iter().filter(|inner| body.entry(&inner.key).is_some()) {
            loader.problems.push(twice.spot.problem(format!("`{}` is set both here and beside `kind`", twice.key)));
        }
    }
    let Some(source) = argument(body, "source") else {
        let problem = entry.spot.problem(format!("the module `{}` has no `source`", entry.key));
        loader.problems.push(problem.hint("give the path of its file, as in `source: modules/app.yaml`"));
        return None;
    };
    loader.problems.extend(key_expression(body, KEY).err());
    let expansion = Expansion::read(body, KEY, &mut loader.problems);
    let frames = loader.evaluate(|eval| expand::frames(eval, &expansion, scope))?;
    let mut scopes = BTreeMap::new();
    for frame in frames {
        if loader.is_full() {
            loader.problems.push(too_many(&entry.spot));
            return None;
        }
        let path = loader.evaluate(|eval| setting::path(eval, source, &frame))?;
        let document = module_file(loader, path, &source.spot).map_err(|problem| loader.problems.push(problem)).ok()?;
        let inner = instantiate(loader, entry, &document, &frame, inherited);
        loader.open_modules.pop();
        scopes.insert(frame.key().map(str::to_owned), inner);
    }
    Some(Member::Module { repetition: expansion.repetition(), scopes })
}

/// Reads a module's file, and leaves it on `open_modules`.
fn module_file(loader: &mut Loader, mut name: String, spot: &Spot) -> Result<Arc<FileSet>> {
    let path = paths::absolute(&loader.definitions.root, &name);
    if !loader.module_files.contains_key(&name) && path.is_dir() {
        let found = paths::project_file(&path)?.or(path.join("module.yaml").exists().then_some("module.yaml"));
        let file = found.ok_or_else(|| spot.problem(format!("{name} holds no lectern.yaml or module.yaml")))?;
        name = paths::join(&name, file);
    }
    if let Some(start) = loader.open_modules.iter().position(|open| *open == name) {
        return Err(spot.problem(format!("module cycle: {} -> {name}", loader.open_modules[start..].join(" -> "))));
    }
    if loader.open_modules.len() > limits::MODULE_DEPTH {
        return Err(spot.problem(format!("modules are nested deeper than the limit of {}", limits::MODULE_DEPTH)));
    }
    if !loader.module_files.contains_key(&name) {
        let document = FileSet::read(
            &loader.definitions.root,
            loader.definitions.trust.as_deref(),
            &name,
            FileRole::Module,
            Some(spot),
            &mut loader.problems,
        )?;
        loader.module_files.insert(name.clone(), Arc::new(document));
    }
    let document = loader.module_files[&name].clone();
    loader.open_modules.push(name);
    Ok(document)
}

fn instantiate(
    loader: &mut Loader,
    entry: &MapEntry,
    document: &FileSet,
    frame: &EvalFrame,
    outer: &Inherited,
) -> usize {
    let (body, name) = (&entry.value, frame.name(&entry.key));
    let outer_prefix = loader.definitions.scopes[frame.scope].prefix.clone();
    let inherited = loader.evaluate(|eval| {
        let mut inherited = outer.extended(body, frame, eval);
        if let Some(machine) = body.entry("machine") {
            inherited.selection = known_selection(eval, &machine.value, frame);
        }
        let keyed = |WrittenName { name: old, .. }| if old.ends_with(']') { old } else { frame.name(&old) };
        let earlier: Vec<_> = setting::names_at(eval, body, "moved_from", frame).into_iter().map(keyed).collect();
        let earlier = outer.earlier_names(&outer_prefix, &name, &earlier).into_iter();
        Inherited { earlier_prefixes: earlier.map(|name| name + ".").take(limits::PROBLEMS).collect(), ..inherited }
    });
    let scope = loader.definitions.scopes.len();
    loader.definitions.scopes.push(NameScope { prefix: format!("{outer_prefix}{name}."), ..NameScope::default() });
    loader.declare(document, scope);
    loader.definitions.scopes[scope].inputs = inputs(loader, entry, document, frame, scope);
    let vars = loader.definitions.scopes[scope].vars.clone();
    for given in arguments(loader, body, "vars", &vars, "variable") {
        let binding = &mut loader.definitions.bindings[vars[&given.key]];
        (binding.node, binding.frame) = (given.value, frame.clone());
    }
    read_members(loader, document, scope, &inherited);
    scope
}

/// The entries under `key`, without those that the module does not declare.
fn arguments(loader: &mut Loader, body: &YamlNode, key: &str, declared: &BindingTable, what: &str) -> Vec<MapEntry> {
    let Some(node) = argument(body, key) else { return Vec::new() };
    let given = node.map(&format!("`{key}`"), &mut loader.problems).iter().cloned();
    let (known, unknown): (Vec<_>, Vec<_>) = given.partition(|given| declared.contains_key(&given.key));
    for MapEntry { key, spot, .. } in unknown {
        let problem = spot.problem(format!("the module has no {what} `{key}`"));
        loader.problems.push(suggest(problem, &key, declared.keys().map(String::as_str)));
    }
    known
}

fn inputs(loader: &mut Loader, entry: &MapEntry, document: &FileSet, frame: &EvalFrame, scope: usize) -> BindingTable {
    let declared = document.section("inputs");
    let names = declared.iter().map(|input| (input.key.clone(), 0)).collect();
    let given = arguments(loader, &entry.value, "inputs", &names, "input");
    let mut table = BindingTable::new();
    for input in declared {
        let default = input.value.entry("default").map(|default| &default.value);
        let kind = InputType {
            value_type: input_type(loader, &input.value),
            nullable: default.is_some_and(YamlNode::is_null),
        };
        let (node, frame) = match (given.iter().find(|given| given.key == input.key), default) {
            (Some(given), _) => (given.value.clone(), frame.clone()),
            (_, Some(default)) => (default.clone(), EvalFrame::of(scope)),
            _ => {
                let problem = entry.spot.problem(format!("the module `{}` needs the input `{}`", entry.key, input.key));
                loader
                    .problems
                    .push(problem.hint(format!("it is declared, with no default, at {}", input.spot.place())));
                (YamlNode::broken(input.spot.clone()), EvalFrame::of(scope))
            }
        };
        let label = format!("{}inputs.{}", loader.definitions.scopes[scope].prefix, input.key);
        table.insert(input.key.clone(), loader.definitions.bind(label, node, frame, BindingRole::Input(kind)));
    }
    table
}

fn input_type(loader: &mut Loader, declaration: &YamlNode) -> ValueType {
    if declaration.is_map() {
        declaration.expect_keys("an input", &["type", "default", "description"], &mut loader.problems);
    }
    let node = if declaration.is_map() { declaration.get("type") } else { Some(declaration) };
    let Some(node) = node.filter(|node| !node.is_null()) else { return ValueType::Any };
    let name = match node.as_str().unwrap_or(node.spot.written()) {
        "bool" => "boolean",
        "int" => "integer",
        "array" => "list",
        "object" => "map",
        name => name,
    };
    ValueType::ALL.into_iter().find(|known| known.name() == name).unwrap_or_else(|| {
        loader.problems.push(suggest(
            node.spot.problem(format!("there is no input type `{name}`")),
            name,
            ValueType::ALL.map(ValueType::name),
        ));
        ValueType::Any
    })
}
