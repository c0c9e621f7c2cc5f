//! Follows some of a root's variables, or other origins of values, through locals, modules and resources.

mod functions;
mod mask;

use std::cell::RefCell;
use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::Json;
pub use mask::Mask;

use crate::config::{Block, Body, Config, Expr, Loop, LoopNames, SPREAD, Step, Type, scoped};

/// Given a block's address and an attribute that it leaves to its provider, whether that attribute
/// may depend on the block's arguments.
pub type Derived<'a> = &'a dyn Fn(&str, &str) -> bool;

pub enum Origin<'a> {
    Function(&'a str),
    /// What a provider gives for the block at this address within the module at this scope.
    Block(&'a str, &'a str),
}

pub struct Flow<'a> {
    config: &'a Config,
    /// Over the root's variables.
    sources: Mask,
    /// What else is followed.
    origins: Option<&'a dyn Fn(Origin) -> bool>,
    derived: Derived<'a>,
    /// Whether what cannot be read is taken to depend on every input of its module.
    guesses: bool,
    answers: RefCell<BTreeMap<(String, String), Mask>>,
}

/// Where an expression stands.
#[derive(Clone, Copy)]
struct Place<'p> {
    scope: &'p str,
    /// The one that `each` refers to.
    block: Option<&'p Block>,
    /// The names of the loops around it, the innermost last.
    names: &'p [(&'p str, Mask)],
}

impl<'p> Place<'p> {
    fn of(scope: &'p str, block: Option<&'p Block>) -> Self {
        Self { scope, block, names: &[] }
    }
}

impl<'a> Flow<'a> {
    pub fn new(config: &'a Config, sources: Mask, derived: Derived<'a>) -> Self {
        Self { config, sources, origins: None, derived, guesses: true, answers: RefCell::default() }
    }

    /// Follows only what the configuration spells out.
    pub fn certain(config: &'a Config, sources: Mask) -> Self {
        Self { guesses: false, ..Self::new(config, sources, &|_, _| false) }
    }

    /// Follows secrets. A data source may give back anything that it is given.
    pub fn of_secrets(config: &'a Config, sources: Mask) -> Self {
        Self::new(config, sources, &|block, _| block.starts_with("data.") || block.contains(".data."))
    }

    /// Also follows `origins`, and into all that providers compute.
    pub fn from_origins(config: &'a Config, sources: Mask, origins: &'a dyn Fn(Origin) -> bool) -> Self {
        Self { origins: Some(origins), ..Self::new(config, sources, &|_, _| true) }
    }

    fn is_idle(&self) -> bool {
        !self.sources.any() && self.origins.is_none()
    }

    fn starts_at(&self, origin: Origin) -> bool {
        self.origins.is_some_and(|origins| origins(origin))
    }

    pub fn output(&self, name: &str) -> Mask {
        match self.config.root() {
            _ if self.is_idle() => Mask::None,
            root if root.incomplete && !root.outputs.contains_key(name) => self.guess(""),
            _ => self.module_output("", name),
        }
    }

    /// Over the attributes of a resource in the module at `scope`: its arguments, and those of `present`.
    pub fn resource(&self, scope: &str, address: &str, present: &Json) -> Mask {
        let Some(block) = self.block(scope, address).filter(|_| !self.is_idle()) else { return Mask::None };
        let names = block.arguments.keys().chain(present.as_object().into_iter().flat_map(|map| map.keys()));
        // A plan describes no `dynamic` blocks.
        let may_be_dynamic = |name: &String| self.config.modules[scope].incomplete && present[name].is_array();
        let unseen = |name| if may_be_dynamic(name) { self.guess(scope) } else { Mask::None };
        Mask::fields(names.map(|name| (name, self.attribute(scope, address, name).or(unseen(name)))))
    }

    pub fn has_block(&self, scope: &str, address: &str) -> bool {
        self.block(scope, address).is_some()
    }

    /// Whether it decides which instances a block has.
    pub fn repeats(&self, scope: &str, address: &str) -> bool {
        let mut calls = std::iter::successors(self.caller(scope), |(parent, _)| self.caller(parent));
        self.block(scope, address).is_some_and(|block| self.repetition(scope, block).is_some())
            || calls.any(|(parent, call)| self.repetition(parent, call).is_some())
    }

    /// The meta-argument through which it does.
    fn repetition(&self, scope: &str, block: &Block) -> Option<&'static str> {
        let (name, expr) = block.repeat.as_ref()?;
        (!self.expr(Place::of(scope, None), expr).has_known_keys()).then_some(name)
    }

    fn drives(&self, scope: &str, body: &Body) -> bool {
        body.values().any(|expr| self.expr(Place::of(scope, None), expr).any())
    }

    /// Something driven that decides which instances exist or where they are, in words.
    pub fn obstacle(&self) -> Option<String> {
        self.config.modules.iter().find_map(|(scope, module)| {
            let calls = module.calls.iter().map(|(name, call)| (format!("module.{name}"), call));
            let mut blocks = module.resources.iter().map(|(name, block)| (name.clone(), block)).chain(calls);
            let repeated = blocks.find_map(|(address, block)| {
                Some(format!("the `{}` of {}", self.repetition(scope, block)?, scoped(scope, &address)))
            });
            let provider = || module.providers.iter().find(|(_, body)| self.drives(scope, body));
            repeated
                .or_else(|| provider().map(|(name, _)| format!("the configuration of provider `{name}`")))
                .or_else(|| module.imports.iter().any(|it| self.drives(scope, it)).then(|| "an `import` block".into()))
        })
    }

    /// The blocks and module calls whose `for_each` keys are driven, each by its address within its module.
    pub fn keyed_blocks(&self) -> BTreeSet<String> {
        let mut found = BTreeSet::new();
        for (scope, module) in &self.config.modules {
            let calls = module.calls.iter().map(|(name, call)| (format!("module.{name}"), call));
            let blocks = module.resources.iter().map(|(name, block)| (name.clone(), block)).chain(calls);
            let keyed = blocks.filter(|(_, block)| self.repetition(scope, block) == Some("for_each"));
            found.extend(keyed.map(|(address, _)| address));
        }
        found
    }

    /// Whether a provider's configuration is driven.
    pub fn reaches_provider(&self) -> bool {
        let mut modules = self.config.modules.iter();
        modules.any(|(scope, module)| module.providers.iter().any(|(_, body)| self.drives(scope, body)))
    }

    /// Whether the backend, state encryption or a module's source is driven.
    pub fn reaches_early(&self) -> bool {
        let mut modules = self.config.modules.iter();
        modules.any(|(scope, module)| module.early.iter().any(|expr| self.expr(Place::of(scope, None), expr).any()))
    }

    fn block(&self, scope: &str, address: &str) -> Option<&'a Block> {
        self.config.modules.get(scope)?.resources.get(address)
    }

    /// A cycle, which Terraform refuses, meets the provisional answer and ends there.
    fn remember(&self, scope: &str, name: String, answer: impl FnOnce() -> Mask) -> Mask {
        let key = (scope.to_owned(), name);
        if let Some(known) = self.answers.borrow().get(&key) {
            return known.clone();
        }
        self.answers.borrow_mut().insert(key.clone(), Mask::None);
        let mask = answer();
        self.answers.borrow_mut().insert(key, mask.clone());
        mask
    }

    fn expr(&self, at: Place, expr: &Expr) -> Mask {
        let any = |parts: &[Expr]| Mask::when(parts.iter().any(|part| self.expr(at, part).any()));
        match expr {
            Expr::Literal(_) => Mask::None,
            Expr::Object(body) => Mask::fields(body.iter().map(|(key, part)| (key, self.expr(at, part)))),
            Expr::List(items) => Mask::items(items.iter().map(|item| self.expr(at, item))),
            Expr::Reference(root, steps) => self.reference(at, root, steps),
            Expr::Part(whole, steps) => self.descend(at, self.expr(at, whole), steps),
            Expr::Call(name, arguments) => self.call(at, name, arguments),
            Expr::Choice(parts) => any(&parts[..1]).or(self.expr(at, &parts[1])).or(self.expr(at, &parts[2])),
            Expr::For(it) => self.for_loop(at, it),
            Expr::NullTest(inner) => Mask::when(self.expr(at, inner) == Mask::All),
            Expr::Template(parts) | Expr::Computed(parts) => any(parts),
        }
    }

    fn call(&self, at: Place, name: &str, arguments: &[Expr]) -> Mask {
        match (name, arguments) {
            _ if self.starts_at(Origin::Function(name)) => Mask::All,
            ("lookup", [map, key, default @ ..]) => {
                let found = self.descend(at, self.expr(at, map), &[Step::by(key.clone())]);
                Mask::one_of(default.iter().map(|it| self.expr(at, it))).or(found)
            }
            (SPREAD, [list]) => self.expr(at, list).element(),
            _ => functions::call(name, arguments.iter().map(|argument| self.expr(at, argument)).collect()),
        }
    }

    fn for_loop(&self, at: Place, it: &Loop) -> Mask {
        let over = self.expr(at, &it.over);
        if !over.has_known_shape() {
            return Mask::All;
        }
        let mut names = at.names.to_vec();
        match &it.names {
            LoopNames::KeyAndValue(key, value) => {
                names.extend(key.iter().map(|key| (key.as_str(), Mask::None)).chain([(value.as_str(), over.element())]))
            }
            LoopNames::Iterator(name) => names.push((name, Mask::fields([("value", over.element())]))),
        }
        let at = Place { names: &names, ..at };
        if it.condition.iter().chain(&it.key).any(|expr| self.expr(at, expr).any()) {
            return Mask::All;
        }
        self.expr(at, &it.value).within(if it.key.is_some() { Mask::Values } else { Mask::Each })
    }

    fn descend(&self, at: Place, mask: Mask, steps: &[Step]) -> Mask {
        let [step, rest @ ..] = steps else { return mask };
        let part = match step {
            Step::Key(key) => mask.field(key),
            Step::Index(index) => mask.item(*index),
            Step::By(index) if self.expr(at, index).any() => Mask::All,
            Step::By(_) => mask.element(),
            Step::Splat if mask == Mask::All => Mask::All,
            // A value that is no list becomes the only item of one.
            Step::Splat => {
                let item = if matches!(mask, Mask::Items(_) | Mask::Each(_)) { mask.element() } else { mask };
                return self.descend(at, item, rest).within(Mask::Each);
            }
        };
        self.descend(at, part, rest)
    }

    fn reference(&self, at: Place, root: &str, steps: &[Step]) -> Mask {
        if let Some((_, mask)) = at.names.iter().rfind(|(name, _)| *name == root) {
            return self.descend(at, mask.clone(), steps);
        }
        let (Some(module), [Step::Key(name), rest @ ..]) = (self.config.modules.get(at.scope), steps) else {
            return self.descend(at, Mask::None, steps);
        };
        let scope = at.scope;
        let whole = match (root, rest) {
            ("var", _) => self.variable(scope, name),
            ("local", _) => match module.locals.get(name) {
                Some(expr) => self.remember(scope, format!("local.{name}"), || self.expr(Place::of(scope, None), expr)),
                None => self.guess(scope),
            },
            ("each", _) => {
                let over = at.block.and_then(|block| block.repeat.as_ref());
                let over = over.map_or(Mask::None, |(_, expr)| self.expr(Place::of(scope, None), expr));
                if name == "value" { over.element() } else { Mask::when(!over.has_known_keys()) }
            }
            ("module", _) => {
                return module.calls.get(name).map_or(Mask::None, |call| self.module(at, name, call, rest));
            }
            ("data" | "ephemeral", [Step::Key(label), rest @ ..]) => {
                return self.instances(at, &format!("{root}.{name}.{label}"), rest);
            }
            _ => return self.instances(at, &format!("{root}.{name}"), rest),
        };
        self.descend(at, whole, rest)
    }

    /// `field` gives the mask of one field of an instance, or without a name that of the whole instance.
    fn within(&self, at: Place, block: &Block, steps: &[Step], field: impl Fn(Option<&str>) -> Mask) -> Mask {
        let repeat = block.repeat.as_ref().map(|(name, _)| *name);
        let has_key = block.is_keyed() || steps.first() == Some(&Step::Splat);
        let name = match steps.get(usize::from(has_key)) {
            // A splat over a map of instances takes the map for one item.
            Some(Step::Key(name)) if !(repeat == Some("for_each") && steps[0] == Step::Splat) => Some(name.as_str()),
            _ => None,
        };
        let instance = name.map_or_else(|| field(None), |name| Mask::fields([(name, field(Some(name)))]));
        let all = match repeat {
            _ if self.repetition(at.scope, block).is_some() && name.is_none() => Mask::All,
            Some("count") => instance.within(Mask::Each),
            Some("for_each") => instance.within(Mask::Values),
            _ => instance,
        };
        self.descend(at, all, steps)
    }

    fn module(&self, at: Place, name: &str, call: &Block, steps: &[Step]) -> Mask {
        let child = scoped(at.scope, &format!("module.{name}"));
        self.within(at, call, steps, |output| match (self.config.modules.get(&child), output) {
            (Some(_), Some(output)) => self.module_output(&child, output),
            (Some(called), None) => Mask::fields(called.outputs.keys().map(|it| (it, self.module_output(&child, it)))),
            (None, _) => self.guess(&child),
        })
    }

    fn instances(&self, at: Place, address: &str, steps: &[Step]) -> Mask {
        let Some(block) = self.block(at.scope, address) else { return self.descend(at, Mask::None, steps) };
        self.within(at, block, steps, |name| match name {
            Some(name) => self.attribute(at.scope, address, name),
            None => Mask::when(
                self.starts_at(Origin::Block(at.scope, address)) || self.has_driven_argument(at.scope, address, block),
            ),
        })
    }

    fn attribute(&self, scope: &str, address: &str, name: &str) -> Mask {
        let Some(block) = self.block(scope, address) else { return Mask::None };
        let is_builtin = address.starts_with("terraform_data.");
        let is_derived = || (self.derived)(&scoped(scope, address), name);
        self.remember(scope, format!("{address}.{name}"), || match block.arguments.get(name) {
            Some(expr) if is_builtin => self.expr(Place::of(scope, Some(block)), expr),
            Some(expr) => self.expr(Place::of(scope, Some(block)), expr).unordered(),
            None if self.starts_at(Origin::Block(scope, address)) => Mask::All,
            None if is_builtin && name == "output" => self.attribute(scope, address, "input"),
            None if name == "tags_all" && block.arguments.contains_key("tags") => {
                self.attribute(scope, address, "tags")
            }
            None if address.starts_with("data.aws_iam_policy_document.") && name.ends_with("json") => {
                functions::policy_document(block.arguments.keys().map(|it| (it, self.attribute(scope, address, it))))
            }
            None => Mask::when(is_derived() && self.has_driven_argument(scope, address, block)),
        })
    }

    fn has_driven_argument(&self, scope: &str, address: &str, block: &Block) -> bool {
        block.arguments.keys().any(|name| self.attribute(scope, address, name).any())
            || (self.config.modules[scope].incomplete && self.guess(scope).any())
    }

    fn module_output(&self, scope: &str, name: &str) -> Mask {
        let Some(expr) = self.config.modules.get(scope).and_then(|module| module.outputs.get(name)) else {
            return Mask::None;
        };
        self.remember(scope, format!("output.{name}"), || self.expr(Place::of(scope, None), expr))
    }

    /// The scope that calls the module at `scope`, and its call.
    fn caller<'s>(&self, scope: &'s str) -> Option<(&'s str, &'a Block)> {
        let (rest, name) = scope.rsplit_once('.')?;
        let parent = rest.strip_suffix("module")?.trim_end_matches('.');
        Some((parent, self.config.modules.get(parent)?.calls.get(name)?))
    }

    fn variable(&self, scope: &str, name: &str) -> Mask {
        self.remember(scope, format!("var.{name}"), || {
            let given = match self.caller(scope) {
                Some((parent, call)) => {
                    call.arguments.get(name).map_or(Mask::None, |expr| self.expr(Place::of(parent, Some(call)), expr))
                }
                None => self.sources.clone().field(name),
            };
            match self.config.modules.get(scope).filter(|_| given.any() && given != Mask::All) {
                Some(module) if module.incomplete => Mask::All,
                Some(module) => given.converted(&Type::of(module, name)),
                None => given,
            }
        })
    }

    /// For something in the module at `scope` that cannot be read.
    fn guess(&self, scope: &str) -> Mask {
        Mask::when(
            self.guesses
                && match self.caller(scope) {
                    Some((_, call)) => call.arguments.keys().any(|name| self.variable(scope, name).any()),
                    None => self.sources.any(),
                },
        )
    }
}

#[cfg(test)]
mod tests {
    use lectern_sdk::json;

    use super::*;

    fn driven(modules: &[(&str, &str)], marks: &[&str], output: &Json) -> Vec<String> {
        let (config, marks) = (Config::of(modules), marks.iter().map(|mark| mark.to_string()).collect::<Vec<_>>());
        let sources = Mask::of(&json!({"x": 1, "y": 1, "db": {"host": 1, "port": 1}}), &marks, "");
        Flow::certain(&config, sources).output("o").pointers(output, "")
    }

    #[test]
    fn a_variable_is_followed_leaf_by_leaf_through_locals_modules_and_resources() {
        let root = r#"
            locals { pair = { loud = upper(var.x), calm = var.y } }
            module "m" {
              source = "./m"
              count = 2
              pair = local.pair
            }
            resource "terraform_data" "d" { input = { a = module.m[0].loud, b = module.m[1].calm } }
            output "o" { value = { copy = terraform_data.d.output, host = var.db.host, port = var.db["port"] } }
        "#;
        let child = "output \"loud\" { value = \"${var.pair.loud}!\" }\noutput \"calm\" { value = var.pair.calm }";
        let shape = json!({"copy": {"a": 1, "b": 1}, "host": 1, "port": 1});
        assert_eq!(driven(&[("", root), ("module.m", child)], &["/x", "/db/port"], &shape), ["/copy/a", "/port"]);
    }

    #[test]
    fn json_syntax_is_followed() {
        let root =
            r#"{"locals": {"l": "${var.x}-a"}, "output": {"o": {"value": {"a": "${local.l}", "b": "${var.y}"}}}}"#;
        assert_eq!(driven(&[("", root)], &["/x"], &json!({"a": 1, "b": 1})), ["/a"]);
    }

    #[test]
    fn a_cycle_ends() {
        let root = "locals {\n a = local.b\n b = [local.a, var.x]\n}\noutput \"o\" { value = local.a }";
        assert_eq!(driven(&[("", root)], &["/x"], &json!(1)), [""]);
    }

    #[test]
    fn only_driven_keys_stand_in_the_way_of_a_preview() {
        let obstacle = |repeat: &str| {
            let config = Config::of(&[("", &format!("resource \"a\" \"b\" {{ {repeat} }}"))]);
            Flow::certain(&config, Mask::of(&json!({"x": 1}), &["/x".into()], "")).obstacle()
        };
        assert_eq!(obstacle("count = length(var.x)").unwrap(), "the `count` of a.b");
        assert_eq!(obstacle("for_each = { (var.x) = 1 }").unwrap(), "the `for_each` of a.b");
        assert_eq!(obstacle("for_each = { fixed = var.x }"), None);
    }

    #[test]
    fn a_known_shape_survives_only_what_keeps_it() {
        let is_obstacle = |repeat: &str| {
            let text = format!("variable \"set\" {{ type = set(string) }}\nresource \"a\" \"b\" {{ {repeat} }}");
            let vars = json!({"ids": [1, 2], "set": [1, 2], "rules": [{"name": "a", "id": 1}]});
            let marks = ["/ids/1", "/set/1", "/rules/0/id"].map(String::from);
            Flow::certain(&Config::of(&[("", &text)]), Mask::of(&vars, &marks, "")).obstacle().is_some()
        };
        for kept in [
            "count = length(concat(var.ids, [1]))",
            "count = var.ids[0]",
            "count = var.ids != null ? length(var.rules[*].id) : 0",
            "for_each = { for i, id in var.ids : i => id }",
            "for_each = { for rule in flatten([var.rules]) : lookup(rule, \"name\", \"\") => rule }",
            "for_each = merge([for rule in var.rules : { (rule.name) = rule.id }]...)",
            "for_each = toset(var.rules.*.name)",
        ] {
            assert!(!is_obstacle(kept), "{kept}");
        }
        for lost in [
            "count = length(distinct(var.ids))",
            "count = length(var.set)",
            "count = length(jsonencode(var.ids))",
            "count = length([for id in var.ids : id if id != \"\"])",
            "count = length(flatten(var.ids))",
            "count = var.ids[1] == null ? 0 : 1",
            "count = [1, 2][var.ids[1]]",
            "for_each = toset(var.ids)",
            "for_each = { for rule in var.rules : rule.id => rule }",
        ] {
            assert!(is_obstacle(lost), "{lost}");
        }
    }

    #[test]
    fn only_the_driven_parts_of_a_policy_are_covered() {
        let root = r#"
            data "aws_iam_policy_document" "p" {
              dynamic "statement" {
                for_each = { read = var.x }
                content {
                  sid           = statement.key
                  actions       = ["s3:GetObject"]
                  not_resources = [statement.value]
                }
              }
            }
            output "o" { value = jsondecode(data.aws_iam_policy_document.p.json) }
        "#;
        let policy = json!({"Statement": [{"Sid": "read", "Action": "s3:GetObject", "NotResource": "x"}]});
        assert_eq!(driven(&[("", root)], &["/x"], &policy), ["/Statement/0/NotResource"]);
    }
}
