//! Expressions, reduced to their shape and what they refer to.

use std::collections::BTreeMap;

use hcl_edit::expr::{Expression, FuncCall, ObjectKey, Traversal, TraversalOperator};
use hcl_edit::template::Element;
use hcl_edit::visit::{self, Visit};
use lectern_sdk::Json;

/// Such as `["var", "db", "port"]`. `*` stands for an index that is not a literal string.
pub type Reference = Vec<String>;
pub type Body = BTreeMap<String, Expr>;

#[derive(Clone, Debug, PartialEq)]
pub enum Expr {
    Literal(Json),
    /// An object with literal keys.
    Object(Body),
    /// A list, or the nested blocks of one type.
    List(Vec<Expr>),
    /// Exactly the value referred to.
    Reference(Reference),
    /// Some function of these.
    Computed(Vec<Reference>),
}

impl Expr {
    pub fn text(&self) -> Option<&str> {
        match self {
            Self::Literal(json) => json.as_str(),
            _ => None,
        }
    }

    /// The bodies of nested blocks, which JSON syntax writes as an object or a list of them.
    pub fn bodies(&self) -> Vec<&Body> {
        match self {
            Self::Object(body) => vec![body],
            Self::List(items) => items.iter().flat_map(Self::bodies).collect(),
            _ => Vec::new(),
        }
    }

    pub fn references(&self) -> Vec<&Reference> {
        match self {
            Self::Literal(_) => Vec::new(),
            Self::Object(body) => body.values().flat_map(Self::references).collect(),
            Self::List(items) => items.iter().flat_map(Self::references).collect(),
            Self::Reference(reference) => vec![reference],
            Self::Computed(references) => references.iter().collect(),
        }
    }

    pub fn from_hcl(expression: &Expression) -> Self {
        match expression {
            Expression::Null(_) => return Self::Literal(Json::Null),
            Expression::Bool(value) => return Self::Literal((**value).into()),
            Expression::String(text) => return Self::Literal(text.as_str().into()),
            Expression::Number(number) => {
                return Self::Literal(serde_json::from_str(&number.value().to_string()).unwrap_or_default());
            }
            Expression::Parenthesis(inner) => return Self::from_hcl(inner.inner()),
            Expression::Array(items) => return Self::List(items.iter().map(Self::from_hcl).collect()),
            Expression::Object(object) => {
                let fields = object.iter().map(|(key, value)| Some((literal_key(key)?, Self::from_hcl(value.expr()))));
                if let Some(body) = fields.collect() {
                    return Self::Object(body);
                }
            }
            Expression::Traversal(traversal) => {
                if let Some(reference) = reference(traversal).filter(|path| path.iter().all(|step| step != "*")) {
                    return Self::Reference(reference);
                }
            }
            _ => {}
        }
        let mut found = References::default();
        found.visit_expr(expression);
        Self::Computed(found.0)
    }
}

pub fn literal_key(key: &ObjectKey) -> Option<String> {
    match key {
        ObjectKey::Ident(name) => Some(name.as_str().into()),
        ObjectKey::Expression(expression) => expression.as_str().map(Into::into),
    }
}

fn reference(traversal: &Traversal) -> Option<Reference> {
    let steps = traversal.operators.iter().map(|operator| match operator.value() {
        TraversalOperator::GetAttr(name) => name.as_str(),
        TraversalOperator::Index(Expression::String(key)) => key.as_str(),
        _ => "*",
    });
    Some([traversal.expr.as_variable()?.as_str()].into_iter().chain(steps).map(Into::into).collect())
}

#[derive(Default)]
pub struct References(pub Vec<Reference>);

impl Visit for References {
    fn visit_traversal(&mut self, traversal: &Traversal) {
        self.0.extend(reference(traversal));
        visit::visit_traversal(self, traversal);
    }
}

#[derive(Clone, Debug, PartialEq)]
pub struct FileRead {
    /// Relative to the module's folder rather than the root's.
    pub in_module: bool,
    pub path: String,
}

#[derive(Default)]
pub struct FilesRead(pub Vec<FileRead>);

impl Visit for FilesRead {
    fn visit_func_call(&mut self, call: &FuncCall) {
        let name = call.name.name.as_str();
        if !call.name.is_namespaced() && (name.starts_with("file") || name == "templatefile") {
            self.0.extend(call.args.get(0).and_then(file_read));
        }
        visit::visit_func_call(self, call);
    }
}

fn file_read(argument: &Expression) -> Option<FileRead> {
    if let Some(path) = argument.as_str() {
        return Some(FileRead { in_module: false, path: path.into() });
    }
    let elements: Vec<_> = argument.as_string_template()?.iter().collect();
    let [Element::Interpolation(base), Element::Literal(rest)] = elements[..] else { return None };
    let base = reference(base.expr.as_traversal()?)?.join(".");
    let path = rest.strip_prefix('/')?.to_owned();
    matches!(base.as_str(), "path.module" | "path.root").then(|| FileRead { in_module: base == "path.module", path })
}
