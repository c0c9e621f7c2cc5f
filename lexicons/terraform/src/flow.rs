//! Follows some of a root's variables through locals, modules and resources.

use std::cell::RefCell;
use std::collections::BTreeMap;

use lectern_sdk::{Json, Value};

use crate::config::{Block, Config, Expr, scoped};
use crate::paths;

/// The parts of a value that the followed variables drive.
#[derive(Clone, Debug, Default, PartialEq)]
pub enum Mask {
    #[default]
    None,
    All,
    /// Some fields of an object whose keys are not driven. Never empty.
    Fields(BTreeMap<String, Mask>),
}

impl Mask {
    /// The marks that lie at or below `at`. A list is marked whole, as it may become a set.
    pub fn of(json: &Json, marks: &[String], at: &str) -> Self {
        match json {
            _ if marks.iter().any(|mark| paths::is_within(at, mark)) => Self::All,
            Json::Object(map) => {
                Self::fields(map.iter().map(|(key, part)| (key, Self::of(part, marks, &paths::pointer(at, key)))))
            }
            _ => Self::when(marks.iter().any(|mark| paths::is_within(mark, at))),
        }
    }

    /// The variables of a declaration that hold these marks.
    pub fn of_vars(desired: &Value, marks: &[String]) -> Self {
        Self::of(&desired.json["vars"], marks, "/vars")
    }

    pub fn fields<'a>(fields: impl Iterator<Item = (&'a String, Self)>) -> Self {
        let driven: BTreeMap<_, _> = fields.filter(|(_, mask)| mask.any()).map(|(k, mask)| (k.clone(), mask)).collect();
        if driven.is_empty() { Self::None } else { Self::Fields(driven) }
    }

    fn when(driven: bool) -> Self {
        if driven { Self::All } else { Self::None }
    }

    pub fn any(&self) -> bool {
        *self != Self::None
    }

    fn descend(self, path: &[String]) -> Self {
        match (self, path) {
            (Self::Fields(_), [step, ..]) if step == "*" => Self::All,
            (Self::Fields(mut fields), [step, rest @ ..]) => fields.remove(step).unwrap_or_default().descend(rest),
            (mask, _) => mask,
        }
    }

    /// The pointers into `json`, which lies at `at`, that this mask covers.
    pub fn pointers(&self, json: &Json, at: &str) -> Vec<String> {
        match (self, json) {
            (Self::None, _) => Vec::new(),
            (Self::Fields(fields), Json::Object(_)) => {
                fields.iter().flat_map(|(key, mask)| mask.pointers(&json[key], &paths::pointer(at, key))).collect()
            }
            _ => vec![at.to_owned()],
        }
    }
}

/// Given a block's address and an attribute that it leaves to its provider, whether that attribute
/// may depend on the block's arguments.
pub type Derived<'a> = &'a dyn Fn(&str, &str) -> bool;

pub struct Flow<'a> {
    config: &'a Config,
    /// Over the root's variables.
    sources: Mask,
    derived: Derived<'a>,
    /// Whether a local that cannot be read is taken to depend on every input of its module.
    guesses_locals: bool,
    answers: RefCell<BTreeMap<(String, String), Mask>>,
}

impl<'a> Flow<'a> {
    pub fn new(config: &'a Config, sources: Mask, derived: Derived<'a>) -> Self {
        Self { config, sources, derived, guesses_locals: true, answers: RefCell::default() }
    }

    /// Follows only what the configuration spells out.
    pub fn certain(config: &'a Config, sources: Mask) -> Self {
        Self { guesses_locals: false, ..Self::new(config, sources, &|_, _| false) }
    }

    pub fn output(&self, name: &str) -> Mask {
        if self.sources.any() { self.module_output("", name) } else { Mask::None }
    }

    /// Over the attributes of a resource in the module at `scope`: its arguments, and those of `present`.
    pub fn resource(&self, scope: &str, address: &str, present: &Json) -> Mask {
        let Some(block) = self.block(scope, address).filter(|_| self.sources.any()) else { return Mask::None };
        let names = block.arguments.keys().chain(present.as_object().into_iter().flat_map(|map| map.keys()));
        Mask::fields(names.map(|name| (name, self.attribute(scope, address, name))))
    }

    /// Something driven that decides which instances exist or where they are, in words.
    pub fn obstacle(&self) -> Option<String> {
        self.config.modules.iter().find_map(|(scope, module)| {
            let calls = module.calls.iter().map(|(name, call)| (format!("module.{name}"), call));
            let mut blocks = module.resources.iter().map(|(name, block)| (name.clone(), block)).chain(calls);
            let is_driven = |body: &BTreeMap<_, _>| body.values().any(|expr| self.expr(scope, None, expr).any());
            let repeated = blocks.find_map(|(address, block)| {
                let (name, expr) = block.repeat.as_ref()?;
                (self.expr(scope, None, expr) == Mask::All)
                    .then(|| format!("the `{name}` of {}", scoped(scope, &address)))
            });
            let provider = || module.providers.iter().find(|(_, body)| is_driven(body));
            repeated
                .or_else(|| provider().map(|(name, _)| format!("the configuration of provider `{name}`")))
                .or_else(|| module.imports.iter().any(is_driven).then(|| "an `import` block".into()))
        })
    }

    /// Whether a provider's configuration is driven.
    pub fn reaches_provider(&self) -> bool {
        self.config.modules.iter().any(|(scope, module)| {
            module.providers.iter().flat_map(|(_, body)| body.values()).any(|expr| self.expr(scope, None, expr).any())
        })
    }

    /// Whether the backend, state encryption or a module's source is driven.
    pub fn reaches_early(&self) -> bool {
        let mut modules = self.config.modules.iter();
        modules.any(|(scope, module)| module.early.iter().any(|expr| self.expr(scope, None, expr).any()))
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

    /// `block` is the one that `each` refers to.
    fn expr(&self, scope: &str, block: Option<&Block>, expr: &Expr) -> Mask {
        match expr {
            Expr::Object(body) => Mask::fields(body.iter().map(|(key, part)| (key, self.expr(scope, block, part)))),
            Expr::Reference(path) => self.reference(scope, block, path),
            _ => Mask::when(expr.references().into_iter().any(|path| self.reference(scope, block, path).any())),
        }
    }

    fn reference(&self, scope: &str, block: Option<&Block>, path: &[String]) -> Mask {
        let (Some(module), [first, name, rest @ ..]) = (self.config.modules.get(scope), path) else {
            return Mask::None;
        };
        match (first.as_str(), rest) {
            ("var", _) => self.variable(scope, name).descend(rest),
            ("local", _) => match module.locals.get(name) {
                Some(expr) => {
                    self.remember(scope, format!("local.{name}"), || self.expr(scope, None, expr)).descend(rest)
                }
                None => Mask::when(self.guesses_locals && self.has_driven_input(scope)),
            },
            ("each", _) => {
                let over = block.and_then(|block| block.repeat.as_ref()).filter(|_| name == "value");
                Mask::when(over.is_some_and(|(_, expr)| self.expr(scope, None, expr).any()))
            }
            ("module", _) => {
                let Some(call) = module.calls.get(name) else { return Mask::None };
                let child = scoped(scope, &format!("module.{name}"));
                match (self.config.modules.get(&child), rest.get(usize::from(call.is_keyed())..)) {
                    (Some(_), Some([output, rest @ ..])) if output != "*" => {
                        self.module_output(&child, output).descend(rest)
                    }
                    (Some(called), _) => {
                        Mask::when(called.outputs.keys().any(|output| self.module_output(&child, output).any()))
                    }
                    (None, _) => Mask::when(self.guesses_locals && self.has_driven_input(&child)),
                }
            }
            ("data" | "ephemeral", [label, rest @ ..]) => self.within(scope, &format!("{first}.{name}.{label}"), rest),
            _ => self.within(scope, &format!("{first}.{name}"), rest),
        }
    }

    fn within(&self, scope: &str, address: &str, path: &[String]) -> Mask {
        let Some(block) = self.block(scope, address) else { return Mask::None };
        match path.get(usize::from(block.is_keyed())..) {
            Some([attribute, rest @ ..]) if attribute != "*" => self.attribute(scope, address, attribute).descend(rest),
            _ => Mask::when(self.has_driven_argument(scope, address, block)),
        }
    }

    fn attribute(&self, scope: &str, address: &str, name: &str) -> Mask {
        let Some(block) = self.block(scope, address) else { return Mask::None };
        self.remember(scope, format!("{address}.{name}"), || match block.arguments.get(name) {
            Some(expr) => self.expr(scope, Some(block), expr),
            None if (self.derived)(&scoped(scope, address), name) => {
                Mask::when(self.has_driven_argument(scope, address, block))
            }
            None if name == "output" && address.starts_with("terraform_data.") => {
                self.attribute(scope, address, "input")
            }
            None => Mask::None,
        })
    }

    fn has_driven_argument(&self, scope: &str, address: &str, block: &Block) -> bool {
        block.arguments.keys().any(|name| self.attribute(scope, address, name).any())
    }

    fn module_output(&self, scope: &str, name: &str) -> Mask {
        let Some(expr) = self.config.modules.get(scope).and_then(|module| module.outputs.get(name)) else {
            return Mask::None;
        };
        self.remember(scope, format!("output.{name}"), || self.expr(scope, None, expr))
    }

    /// The scope that calls the module at `scope`, and its call.
    fn caller<'s>(&self, scope: &'s str) -> Option<(&'s str, &'a Block)> {
        let (rest, name) = scope.rsplit_once('.')?;
        let parent = rest.strip_suffix("module")?.trim_end_matches('.');
        Some((parent, self.config.modules.get(parent)?.calls.get(name)?))
    }

    fn variable(&self, scope: &str, name: &str) -> Mask {
        self.remember(scope, format!("var.{name}"), || match self.caller(scope) {
            Some((parent, call)) => {
                call.arguments.get(name).map_or(Mask::None, |expr| self.expr(parent, Some(call), expr))
            }
            None => self.sources.clone().descend(&[name.to_owned()]),
        })
    }

    fn has_driven_input(&self, scope: &str) -> bool {
        match self.caller(scope) {
            Some((_, call)) => call.arguments.keys().any(|name| self.variable(scope, name).any()),
            None => self.sources.any(),
        }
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
}
