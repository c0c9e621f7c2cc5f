//! Translates YAML values, and the Jinja in them.

use lectern_sdk::Json;
use minijinja::machinery::ast::{self, BinOpKind, CallArg, CompareOpKind, Stmt, UnaryOpKind};
use minijinja::machinery::{parse, parse_expr};

use super::expr::{Expr, IS_REGISTERED, NULL, Op, entry};
use super::filters::{check_filter, check_test, short_name};
use super::possible::{is_boolean, is_text};
use super::syntax::{has_jinja, invalid, syntax, with_backslashes_doubled, with_inert_braces, with_raw_line_ends};
use crate::read::yaml::{Content, Node};
use crate::walk::{Context, Converter};
use crate::{Carried, is_among};

const LONGEST: usize = 16 << 10;

impl Converter {
    /// `name` is for a secret, should the value be encrypted.
    pub fn value(&mut self, cx: &Context, node: &Node, name: &str) -> Carried<Expr> {
        self.spend()?;
        Ok(match &node.content {
            Content::Scalar(Json::String(text)) if !self.resolving.is_empty() => {
                with_inert_braces(self.rendered(cx, text)?)
            }
            Content::Verbatim(text) if !self.resolving.is_empty() => with_inert_braces(text.as_str().into()),
            Content::Scalar(Json::String(text)) => self.rendered(cx, text)?,
            Content::Scalar(json) => Expr::Const(json.clone()),
            Content::Verbatim(text) => text.as_str().into(),
            Content::Encrypted => self.supplied_secret(name, &node.place()),
            Content::List(items) => {
                Expr::list(items.iter().map(|it| self.value(cx, it, name)).collect::<Carried<Vec<_>>>()?)
            }
            Content::Map(entries) => {
                if entries
                    .iter()
                    .any(|(key, _)| key.parse::<i64>().is_ok() || is_among(key, "yes no on off true false"))
                {
                    self.report.note(
                        &node.place(),
                        "the keys of this map become text, also those that are numbers or booleans to Ansible",
                    );
                }
                let (mut keys, mut values) = (Vec::new(), Vec::new());
                for (key, part) in entries.iter() {
                    if has_jinja(key) {
                        self.report.note(
                            &node.place(),
                            "Jinja in a key is rendered, which Ansible does only once a loop takes the key as an item",
                        );
                    }
                    let computed = self.rendered(cx, key)?;
                    keys.push(computed.check_writable().map(|()| computed)?);
                    values.push(self.value(cx, part, &format!("{name}_{key}"))?);
                }
                map_of(keys, values)
            }
        })
    }

    pub fn rendered(&mut self, cx: &Context, text: &str) -> Carried<Expr> {
        if !has_jinja(text) {
            return Ok(text.into());
        }
        let source = with_backslashes_doubled(text, false);
        let parsed = with_raw_line_ends(&source);
        let Stmt::Template(template) = parse(&parsed, "", syntax()).map_err(invalid)? else { return Ok(NULL) };
        match &template.children[..] {
            [Stmt::EmitExpr(only)] => self.expression(cx, &only.expr),
            all if is_simple(all) && source.len() < LONGEST => self.statements(cx, all),
            _ => self.inline_template(cx, &source),
        }
    }

    fn statements(&mut self, cx: &Context, statements: &[Stmt]) -> Carried<Expr> {
        let mut parts = Vec::new();
        for statement in statements {
            parts.push(match statement {
                Stmt::EmitRaw(it) => it.raw.into(),
                Stmt::EmitExpr(it) => {
                    let value = self.expression(cx, &it.expr)?;
                    self.printed(cx, value)
                }
                Stmt::IfCond(it) => {
                    let condition = self.test_of(cx, &it.expr)?;
                    self.branches(condition, |this, holds| {
                        this.statements(cx, if holds { &it.true_body } else { &it.false_body })
                    })?
                }
                _ => continue,
            });
        }
        Ok(Expr::text(parts))
    }

    /// As Ansible spells it within text.
    pub fn printed(&self, cx: &Context, value: Expr) -> Expr {
        let possible = self.possible(cx, &value);
        match possible.iter().all(|it| is_text(it) || it.is_number()) {
            _ if value == NULL => "".into(),
            true => value,
            false if possible.contains(&Json::Null) => {
                Expr::choose(value.clone().test("none"), "".into(), value.filter("string", []))
            }
            false => value.filter("string", []),
        }
    }

    /// Translates only the branches that can be taken.
    fn branches(&mut self, condition: Expr, mut branch: impl FnMut(&mut Self, bool) -> Carried<Expr>) -> Carried<Expr> {
        match condition {
            Expr::Const(Json::Bool(holds)) => branch(self, holds),
            _ => Ok(Expr::choose(condition, branch(self, true)?, branch(self, false)?)),
        }
    }

    /// A value of `when` or the like.
    pub fn condition(&mut self, cx: &Context, node: &Node) -> Carried<Expr> {
        let value = match &node.content {
            Content::Scalar(Json::String(text)) if !text.trim_start().starts_with("{{") => {
                if text.contains("{{") {
                    return Err("its condition has `{{ }}` inside".into());
                }
                self.expression(cx, &parse_expr(&with_backslashes_doubled(text, true)).map_err(invalid)?)?
            }
            _ => self.value(cx, node, "condition")?,
        };
        Ok(self.truth(cx, value))
    }

    pub fn conditions(&mut self, cx: &Context, node: &Node) -> Carried<Expr> {
        Ok(Expr::all(node.items().iter().map(|item| self.condition(cx, item)).collect::<Carried<Vec<_>>>()?))
    }

    fn test_of(&mut self, cx: &Context, source: &ast::Expr) -> Carried<Expr> {
        self.expression(cx, source).map(|value| self.truth(cx, value))
    }

    /// Lectern takes only booleans for conditions.
    fn truth(&self, cx: &Context, value: Expr) -> Expr {
        match value {
            Expr::Op(Op::Binary(operator @ ("and" | "or")), mut sides) => {
                let right = self.truth(cx, sides.remove(1));
                match self.truth(cx, sides.remove(0)) {
                    _ if right == (operator == "or").into() => right,
                    left => left.binary(operator, right),
                }
            }
            Expr::Op(ref op, _) if is_boolean(op) => value,
            Expr::Const(Json::Bool(_)) | Expr::Changed(_) => value,
            Expr::Const(Json::Null) => false.into(),
            Expr::Const(Json::String(text)) => (!text.is_empty()).into(),
            Expr::Op(Op::List, ref items) if value.check_writable().is_ok() => (!items.is_empty()).into(),
            _ if !value.uses_item() && self.possible(cx, &value).iter().all(Json::is_boolean) => value,
            _ => value.test("truthy"),
        }
    }

    /// An expression that the importer itself has written.
    pub fn formula(&mut self, cx: &Context, source: &str) -> Carried<Expr> {
        self.expression(cx, &parse_expr(source).map_err(invalid)?)
    }

    fn expression(&mut self, cx: &Context, source: &ast::Expr) -> Carried<Expr> {
        self.spend()?;
        Ok(match source {
            ast::Expr::Var(it) => self.variable(cx, it.id, false)?,
            ast::Expr::Const(it) => match it.value.as_str() {
                Some(text) => text.into(),
                None if it.value.is_none() => NULL,
                None => Expr::Const(it.value.to_string().to_lowercase().parse().map_err(|_| "a number is too large")?),
            },
            ast::Expr::List(it) => Expr::list(self.each(cx, &it.items)?),
            ast::Expr::Tuple(it) => Expr::list(self.each(cx, &it.items)?),
            ast::Expr::Map(it) => map_of(self.each(cx, &it.keys)?, self.each(cx, &it.values)?),
            ast::Expr::GetAttr(it) if is_all_variables(&it.expr) => self.variable(cx, it.name, true)?,
            ast::Expr::GetItem(it) if is_all_variables(&it.expr) => {
                let name = self.expression(cx, &it.subscript_expr)?;
                self.by_name(cx, &name, "a variable's name", |this, name| this.variable(cx, name, true))?
            }
            ast::Expr::GetAttr(it) => {
                let whole = self.expression(cx, &it.expr)?;
                self.part(cx, whole, it.name.into())?
            }
            ast::Expr::GetItem(it) => {
                let (whole, key) = (self.expression(cx, &it.expr)?, self.expression(cx, &it.subscript_expr)?);
                self.part(cx, whole, key)?
            }
            ast::Expr::Slice(it) => {
                let mut operands = vec![self.expression(cx, &it.expr)?];
                for bound in [&it.start, &it.stop, &it.step] {
                    operands.push(bound.as_ref().map_or(Ok(NULL), |bound| self.expression(cx, bound))?);
                }
                Expr::op(Op::Slice, operands)
            }
            ast::Expr::UnaryOp(it) => match (&it.op, self.expression(cx, &it.expr)?) {
                (UnaryOpKind::Not, value) => self.truth(cx, value).negated(),
                (UnaryOpKind::Neg, Expr::Const(number)) if number.is_i64() => number.as_i64().map(|it| -it).into(),
                (UnaryOpKind::Neg, value) => Expr::from(0).binary("-", value),
            },
            ast::Expr::BinOp(it) => self.operation(cx, it)?,
            ast::Expr::Compare(it) => {
                let (mut left, mut all) = (self.expression(cx, &it.expr)?, Vec::new());
                for step in &it.ops {
                    let right = self.expression(cx, &step.expr)?;
                    all.push(self.compared(cx, std::mem::replace(&mut left, right.clone()), &step.op, right)?);
                }
                Expr::all(all)
            }
            ast::Expr::IfExpr(it) => {
                let condition = self.test_of(cx, &it.test_expr)?;
                self.branches(condition, |this, holds| {
                    match if holds { Some(&it.true_expr) } else { it.false_expr.as_ref() } {
                        Some(branch) => this.expression(cx, branch),
                        None => Ok("".into()),
                    }
                })?
            }
            ast::Expr::Filter(it) => self.filtered(cx, it)?,
            ast::Expr::Test(it) => self.tested(cx, it)?,
            ast::Expr::Call(it) => self.called(cx, it)?,
        })
    }

    fn each(&mut self, cx: &Context, sources: &[ast::Expr]) -> Carried<Vec<Expr>> {
        sources.iter().map(|source| self.expression(cx, source)).collect()
    }

    pub(super) fn call_arguments(&mut self, cx: &Context, arguments: &[CallArg]) -> Carried<Vec<Expr>> {
        let argument = |argument: &CallArg| match argument {
            CallArg::Pos(source) => self.expression(cx, source),
            CallArg::Kwarg(name, source) => Ok(Expr::op(Op::Named((*name).into()), vec![self.expression(cx, source)?])),
            _ => Err("arguments with `*` are not supported".into()),
        };
        arguments.iter().map(argument).collect()
    }

    pub fn part(&mut self, cx: &Context, whole: Expr, key: Expr) -> Carried<Expr> {
        match whole {
            Expr::Record(name, fields) => {
                let key = self.constant_text(cx, &key, "a key of a result")?;
                let known = entry(&fields, &key).cloned().map(Ok).or_else(|| self.further_field(cx, &name, &key));
                let cause = entry(&fields, super::expr::WHY_UNKNOWN).and_then(Expr::literal);
                known.unwrap_or_else(|| Err(cause.unwrap_or_else(|| format!("`{name}.{key}` has no counterpart"))))
            }
            Expr::Results(over, fields) => {
                let Some(position) = key.literal().and_then(|it| it.parse::<u32>().ok()) else {
                    return Ok(self.with_results_listed(cx, Expr::Results(over, fields))?.part(key));
                };
                Ok(Expr::result_of_item(fields, &position.to_string(), over.part(key)))
            }
            Expr::HostVars(None) => Ok(Expr::HostVars(Some(key.into()))),
            Expr::HostVars(Some(host)) => self.host_variable_named(cx, *host, &key),
            Expr::Facts(host) => self.fact_named(cx, host.map(|host| *host), &key),
            // A reference has steps only into lists and maps.
            whole if matches!(key, Expr::Const(Json::Number(_))) && self.is_always_text(cx, &whole) => {
                Ok(whole.filter("list", []).part(key))
            }
            whole => Ok(whole.part(key)),
        }
    }

    fn is_always_text(&self, cx: &Context, value: &Expr) -> bool {
        let possible = self.possible(cx, value);
        !possible.is_empty() && possible.iter().all(is_text) && !self.bindings.may_be_missing(value)
    }

    fn compared(&mut self, cx: &Context, left: Expr, operator: &CompareOpKind, right: Expr) -> Carried<Expr> {
        let spelled = match operator {
            CompareOpKind::Eq => "==",
            CompareOpKind::Ne => "!=",
            CompareOpKind::Lt => "<",
            CompareOpKind::Lte => "<=",
            CompareOpKind::Gt => ">",
            CompareOpKind::Gte => ">=",
            CompareOpKind::In => return self.contained(cx, left, right),
            CompareOpKind::NotIn => return self.contained(cx, left, right).map(Expr::negated),
        };
        Ok(left.binary(spelled, right))
    }

    fn operation(&mut self, cx: &Context, source: &ast::BinOp) -> Carried<Expr> {
        let operator = match source.op {
            BinOpKind::Eq => "==",
            BinOpKind::Ne => "!=",
            BinOpKind::Lt => "<",
            BinOpKind::Lte => "<=",
            BinOpKind::Gt => ">",
            BinOpKind::Gte => ">=",
            BinOpKind::ScAnd => "and",
            BinOpKind::ScOr => "or",
            BinOpKind::Add => "+",
            BinOpKind::Sub => "-",
            BinOpKind::Mul => "*",
            BinOpKind::Div => "/",
            BinOpKind::FloorDiv => "//",
            BinOpKind::Rem => "%",
            BinOpKind::Pow => "**",
            BinOpKind::Concat => "~",
            BinOpKind::In => "in",
        };
        let left = self.expression(cx, &source.left)?;
        if matches!(operator, "and" | "or") && self.truth(cx, left.clone()) == (operator == "or").into() {
            return Ok(left);
        }
        Ok(match (operator, self.expression(cx, &source.right)?) {
            ("~", right) => Expr::text([self.printed(cx, left), self.printed(cx, right)]),
            ("in", right) => self.contained(cx, left, right)?,
            ("%", Expr::Op(Op::List, values)) => left.filter("format", values),
            ("%", right) if matches!(left, Expr::Const(Json::String(_))) => left.filter("format", [right]),
            (_, right) => left.binary(operator, right),
        })
    }

    /// A value that the expression allows to be undefined.
    fn optional(&mut self, cx: &Context, source: &ast::Expr) -> Carried<Expr> {
        if let ast::Expr::Var(it) = source { self.variable(cx, it.id, true) } else { self.expression(cx, source) }
    }

    pub(super) fn defined(&self, cx: &Context, value: &Expr) -> Carried<Expr> {
        Ok(match value {
            Expr::Undefined(_) | Expr::Missing => false.into(),
            Expr::Record(_, fields) => entry(fields, IS_REGISTERED).cloned().unwrap_or(true.into()),
            _ if self.bindings.may_be_missing(value) => {
                if self.possible(cx, value).contains(&Json::Null) {
                    return Err("a variable is null in some cases and undefined in others".into());
                }
                value.clone().test("none").negated()
            }
            Expr::Op(Op::Part | Op::Filter(_), _) | Expr::Output(..) => value.clone().test("defined"),
            _ => true.into(),
        })
    }

    fn filtered(&mut self, cx: &Context, source: &ast::Filter) -> Carried<Expr> {
        let (name, input) = (short_name(source.name), source.expr.as_ref());
        let input = input.ok_or("a filter has no value")?;
        if !matches!(name, "default" | "d") {
            let value = self.expression(cx, input)?;
            if matches!(value, Expr::Record(..)) && is_among(name, "changed failed success succeeded skipped") {
                return self.result_test(cx, value, name);
            }
            check_filter(name)?;
            let value = self.with_results_listed(cx, value)?;
            if is_among(name, "to_json to_nice_json tojson") {
                self.note(cx, "JSON is written with its keys sorted, where Ansible keeps their order");
            }
            return Ok(match (name, value) {
                ("b64decode", Expr::Op(Op::Filter(inner), mut operands)) if inner == "b64encode" => operands.remove(0),
                ("bool", value @ (Expr::Changed(_) | Expr::Const(Json::Bool(_)))) => value,
                (_, value) => {
                    let arguments = self.call_arguments(cx, &source.args)?;
                    value.filter(name, self.repeatable(cx, name, arguments)?)
                }
            });
        }
        let value = self.optional(cx, input)?;
        let defined = self.defined(cx, &value)?;
        if defined == true.into() && source.args.len() < 2 {
            return Ok(value);
        }
        let mut arguments = self.call_arguments(cx, &source.args)?;
        arguments.extend(arguments.is_empty().then(|| "".into()));
        Ok(match &arguments[..] {
            _ if defined == false.into() => arguments.remove(0),
            [Expr::Undefined(_), ..] => value,
            [fallback] if self.bindings.may_be_missing(&value) => {
                Expr::choose(value.clone().test("none"), fallback.clone(), value)
            }
            _ => value.filter("default", arguments),
        })
    }

    fn tested(&mut self, cx: &Context, source: &ast::Test) -> Carried<Expr> {
        let name = source.name.trim_start_matches("ansible.builtin.");
        if matches!(name, "defined" | "undefined") {
            let value = self.optional(cx, &source.expr)?;
            return self.defined(cx, &value).map(|it| if name == "defined" { it } else { it.negated() });
        }
        match self.expression(cx, &source.expr)? {
            result @ Expr::Record(..) => self.result_test(cx, result, name),
            value => {
                if !matches!(value, Expr::Undefined(_) | Expr::Op(Op::If, _)) {
                    check_test(name)?;
                }
                let name = if name == "version_compare" { "version" } else { name };
                Ok(Expr::op(Op::Test(name.into()), [vec![value], self.call_arguments(cx, &source.args)?].concat()))
            }
        }
    }

    fn result_test(&mut self, cx: &Context, result: Expr, name: &str) -> Carried<Expr> {
        match name {
            "success" | "succeeded" | "successful" => Ok(self.part(cx, result, "failed".into())?.negated()),
            "change" => self.part(cx, result, "changed".into()),
            _ => self.part(cx, result, name.into()),
        }
    }

    fn called(&mut self, cx: &Context, source: &ast::Call) -> Carried<Expr> {
        let mut arguments = self.call_arguments(cx, &source.args)?;
        let (value, method) = match &source.expr {
            ast::Expr::Var(it) if it.id == "range" => return Ok(Expr::op(Op::Range, arguments)),
            ast::Expr::Var(it) if is_among(it.id, "lookup query q") && !arguments.is_empty() => {
                let plugin = self.constant_text(cx, &arguments.remove(0), "a lookup's name")?;
                return self.lookup(cx, &plugin, arguments, it.id != "lookup");
            }
            ast::Expr::Var(it) => return Err(format!("the function `{}` has no counterpart", it.id)),
            ast::Expr::GetAttr(it) => (self.expression(cx, &it.expr)?, it.name),
            _ => return Err("this call has no counterpart".into()),
        };
        Ok(match (method, &arguments[..]) {
            ("split" | "lower" | "upper" | "replace", _) => value.filter(method, arguments),
            ("strip", []) => value.filter("trim", []),
            ("get", [key, rest @ ..]) => match self.part(cx, value, key.clone())? {
                Expr::Undefined(_) => rest.first().cloned().unwrap_or(NULL),
                found => found.filter("default", [rest.first().cloned().unwrap_or(NULL)]),
            },
            ("keys" | "values" | "items", []) => {
                self.note(cx, "a map is gone through in the order of its keys, where Ansible keeps the written order");
                value.filter(method, []).filter("list", [])
            }
            _ => value.filter("method", [method.into()].into_iter().chain(arguments)),
        })
    }
}

fn is_simple(statements: &[Stmt]) -> bool {
    statements.iter().all(|statement| match statement {
        Stmt::IfCond(it) => is_simple(&it.true_body) && is_simple(&it.false_body),
        other => matches!(other, Stmt::EmitRaw(_) | Stmt::EmitExpr(_)),
    })
}

fn is_all_variables(source: &ast::Expr) -> bool {
    matches!(source, ast::Expr::Var(it) if it.id == "vars")
}

fn map_of(keys: Vec<Expr>, values: Vec<Expr>) -> Expr {
    match keys.iter().map(Expr::literal).collect::<Option<Vec<_>>>() {
        Some(keys) => Expr::map(keys.into_iter().zip(values)),
        None => {
            let pair = |(key, value)| Expr::map([("key", key), ("value", value)]);
            Expr::list(keys.into_iter().zip(values).map(pair)).filter("items2dict", [])
        }
    }
}
