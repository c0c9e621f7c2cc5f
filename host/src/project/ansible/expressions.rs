//! Evaluates a template's expressions.

use std::rc::Rc;

use minijinja::machinery::ast::{BinOpKind, Call, CallArg, CompareOpKind, Expr, UnaryOpKind};

use super::interpreter::{Interpreter, JinjaScope};
use super::operators::{attribute, binary, item, slice};
use super::text::HTML_ENTITIES;
use super::value::{Py, PyArguments, PyResult, Shape};
use super::{filters, methods, predicates};

/// Starts the errors about a name, which quote nothing but the template.
pub const NO_VARIABLE: &str = "there is no variable";

/// Names that Ansible supplies, so that treating them as undefined could give other bytes.
const SUPPLIED: &str = "ansible_all_ipv4_addresses ansible_architecture ansible_check_mode ansible_date_time \
    ansible_default_ipv4 ansible_default_ipv6 ansible_distribution ansible_distribution_major_version \
    ansible_distribution_release ansible_distribution_version ansible_domain ansible_env ansible_facts ansible_fqdn \
    ansible_hostname ansible_interfaces ansible_kernel ansible_memtotal_mb ansible_os_family ansible_pkg_mgr \
    ansible_play_hosts ansible_processor_cores ansible_processor_count ansible_processor_vcpus ansible_service_mgr \
    ansible_system ansible_version ansible_virtualization_type group_names groups hostvars inventory_dir \
    inventory_hostname inventory_hostname_short kwargs omit play_hosts playbook_dir role_name role_path self \
    template_destpath template_fullpath template_host template_mtime template_path template_run_date template_uid \
    varargs vars cycler dict joiner lookup namespace now q query range";

impl<'a> Interpreter<'a> {
    pub fn evaluate(&mut self, expression: &'a Expr<'a>, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        self.step(scope.file, expression.span(), |this| this.compute(expression, scope))
    }

    fn each(&mut self, items: &'a [Expr<'a>], scope: &Rc<JinjaScope<'a>>) -> PyResult<Vec<Py>> {
        items.iter().map(|it| self.evaluate(it, scope)).collect()
    }

    /// Counts the bytes that an operation read and made.
    fn charged<'v>(&mut self, read: impl IntoIterator<Item = &'v Py>, result: Py) -> PyResult {
        read.into_iter().try_for_each(|value| self.charge(value.weight()))?;
        self.charge(result.weight()).map(|()| result)
    }

    fn check_markup<'v>(&self, joined: impl IntoIterator<Item = &'v Py>) -> PyResult<()> {
        let is_escaped = |value: &Py| value.text().is_ok_and(|text| text.contains(['<', '>', '&', '"', '\'']));
        match self.has_markup && joined.into_iter().any(is_escaped) {
            true => {
                Err("after `safe`, `tojson` or `escape`, Ansible may escape this text for HTML; join it with `~`"
                    .into())
            }
            false => Ok(()),
        }
    }

    pub(super) fn look_up(&mut self, name: &str, scope: &JinjaScope) -> PyResult {
        if let Some(value) = scope.get(name) {
            return Ok(value);
        }
        let (variable, is_new) = (self.variable, !self.variables.contains_key(name));
        match self.variables.entry(name.into()).or_insert_with(|| variable(name)) {
            Some(_) if !scope.sees_variables => Err(format!("{NO_VARIABLE} `{name}` here: add `with context`")),
            Some(value) => {
                self.read_inside.extend((is_new && !scope.is_top()).then(|| name.to_owned()));
                value.clone()
            }
            None if name == "ansible_managed" => Ok("Ansible managed".into()),
            None if SUPPLIED.split(' ').any(|supplied| supplied == name) => {
                Err(format!("{NO_VARIABLE} `{name}`, which Ansible would supply: pass it under `vars`, beside `jinja`"))
            }
            None => Ok(Py::Undefined(format!("{NO_VARIABLE} `{name}`: pass it under `vars`, beside `jinja`").into())),
        }
    }

    fn compute(&mut self, expression: &'a Expr<'a>, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        match expression {
            Expr::Var(it) => self.look_up(it.id, scope),
            Expr::Const(it) => self.charged([], constant(&it.value)?),
            Expr::List(it) => Py::list(self.each(&it.items, scope)?),
            Expr::Tuple(it) => Py::sequence(Shape::Tuple, self.each(&it.items, scope)?),
            Expr::Map(it) => Py::dict(self.each(&it.keys, scope)?.into_iter().zip(self.each(&it.values, scope)?)),
            Expr::GetAttr(it) => attribute(&self.evaluate(&it.expr, scope)?, it.name),
            Expr::GetItem(it) => {
                let (whole, key) = (self.evaluate(&it.expr, scope)?, self.evaluate(&it.subscript_expr, scope)?);
                self.charge(key.weight() + whole.text().map_or(0, str::len))?;
                item(&whole, &key)
            }
            Expr::Slice(it) => {
                let (whole, mut bounds) = (self.evaluate(&it.expr, scope)?, [None; 3]);
                for (bound, written) in bounds.iter_mut().zip([&it.start, &it.stop, &it.step]) {
                    let value = written.as_ref().map(|written| self.evaluate(written, scope)).transpose()?;
                    *bound = super::value::given(value.as_ref()).map(Py::int).transpose()?;
                }
                self.charged([&whole], slice(&whole, bounds)?)
            }
            Expr::UnaryOp(it) => match (&it.op, self.evaluate(&it.expr, scope)?) {
                (UnaryOpKind::Not, value) => Ok((!value.holds()?).into()),
                (UnaryOpKind::Neg, Py::Float(number)) => Ok(Py::Float(-number)),
                (UnaryOpKind::Neg, value) => binary(&BinOpKind::Sub, &Py::Int(0), &value),
            },
            Expr::BinOp(it) => match (&it.op, self.evaluate(&it.left, scope)?) {
                (BinOpKind::ScAnd, left) if !left.holds()? => Ok(left),
                // As a fallback, `or` may pass on any text. A condition around it checks the result.
                (BinOpKind::ScOr, left) if left.is_true()? => Ok(left),
                (BinOpKind::ScAnd | BinOpKind::ScOr, _) => self.evaluate(&it.right, scope),
                (operator, left) => {
                    let right = self.evaluate(&it.right, scope)?;
                    if matches!(operator, BinOpKind::Add | BinOpKind::Rem) {
                        self.check_markup([&left, &right])?;
                    }
                    self.charged([&left, &right], binary(operator, &left, &right)?)
                }
            },
            Expr::Compare(it) => {
                let mut left = self.evaluate(&it.expr, scope)?;
                for comparison in &it.ops {
                    let right = self.evaluate(&comparison.expr, scope)?;
                    let result = self.charged([&left, &right], binary(&operator_of(&comparison.op), &left, &right)?)?;
                    if result.is_true()? == matches!(comparison.op, CompareOpKind::NotIn) {
                        return Ok(false.into());
                    }
                    left = right;
                }
                Ok(true.into())
            }
            Expr::IfExpr(it) => match self.evaluate(&it.test_expr, scope)?.holds()? {
                true => self.evaluate(&it.true_expr, scope),
                false => it.false_expr.as_ref().map_or(Ok(Py::Blank), |other| self.evaluate(other, scope)),
            },
            Expr::Filter(it) => {
                let value = it.expr.as_ref().map_or(Ok(Py::None), |value| self.evaluate(value, scope))?;
                self.filter(it.name, &value, &it.args, scope)
            }
            Expr::Test(it) => {
                let (value, arguments) = (self.evaluate(&it.expr, scope)?, self.arguments(&it.args, scope)?);
                let read = arguments.all().chain((!it.args.is_empty()).then_some(&value));
                self.charged(read, predicates::test(it.name, &value, &arguments)?.into())
            }
            Expr::Call(it) => self.call(it, None, scope),
        }
    }

    fn filter(&mut self, name: &str, value: &Py, written: &'a [CallArg<'a>], scope: &Rc<JinjaScope<'a>>) -> PyResult {
        let arguments = self.arguments(written, scope)?;
        if name.ends_with("format") {
            self.check_markup(arguments.all())?;
        }
        let escapes = matches!(name.rsplit('.').next(), Some("e" | "escape"));
        if escapes && let Py::Text(text) = value {
            let may_be_markup = |(c, entity): &(char, &str)| {
                (self.has_raw_markup && text.contains(*c)) || (self.has_markup && text.contains(entity))
            };
            if HTML_ENTITIES.iter().any(may_be_markup) {
                return Err("after `safe`, `tojson` or `escape`, Ansible may leave this text unescaped".into());
            }
        }
        self.has_raw_markup |= name.ends_with("safe") || name.ends_with("tojson");
        self.has_markup |= self.has_raw_markup || escapes;
        let result = filters::apply(name, value, &arguments)?;
        match name {
            "d" | "default" => Ok(result),
            "length" | "count" if value.shape().is_some() => Ok(result),
            _ => self.charged(arguments.all().chain([value]), result),
        }
    }

    /// Applies a chain of filters whose first has no operand of its own.
    pub fn filter_block(&mut self, chain: &'a Expr<'a>, body: Py, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        let Expr::Filter(it) = chain else { return Err("expected a filter".into()) };
        let value = match &it.expr {
            Some(earlier) => self.filter_block(earlier, body, scope)?,
            None => body,
        };
        self.filter(it.name, &value, &it.args, scope)
    }

    fn arguments(&mut self, written: &'a [CallArg<'a>], scope: &Rc<JinjaScope<'a>>) -> PyResult<PyArguments> {
        let mut all = PyArguments::default();
        for argument in written {
            match argument {
                CallArg::Pos(it) => all.positional.push(self.evaluate(it, scope)?),
                CallArg::Kwarg(name, it) => all.named.push(((*name).into(), self.evaluate(it, scope)?)),
                CallArg::PosSplat(it) | CallArg::KwargSplat(it) => {
                    let value = self.evaluate(it, scope)?;
                    self.charge(value.weight())?;
                    if let CallArg::PosSplat(_) = argument {
                        all.positional.extend(value.items()?);
                        continue;
                    }
                    for (name, value) in value.pairs()? {
                        all.named.push((name.text()?.into(), value));
                    }
                }
            }
        }
        Ok(all)
    }

    pub fn call(&mut self, call: &'a Call<'a>, caller: Option<Py>, scope: &Rc<JinjaScope<'a>>) -> PyResult {
        let arguments = self.arguments(&call.args, scope)?;
        let callee = match &call.expr {
            Expr::Var(name) if name.id == "super" => return self.call_super(scope),
            Expr::Var(name) if scope.get(name.id).is_none() => {
                return match name.id {
                    "lookup" | "query" | "q" => self.listed_result(name.id, arguments, scope),
                    _ => self.charged([], function(name.id, arguments)?),
                };
            }
            Expr::GetAttr(block) if matches!(&block.expr, Expr::Var(it) if it.id == "self") => {
                return arguments.bind([]).and_then(|_| self.call_block(block.name, scope));
            }
            Expr::GetAttr(method) => match self.evaluate(&method.expr, scope)? {
                state @ Py::Object(_) if method.name == "cycle" && !arguments.positional.is_empty() => {
                    let position = attribute(&state, "index0")?.count()? % arguments.positional.len();
                    return Ok(arguments.positional[position].clone());
                }
                module @ Py::Object(_) => attribute(&module, method.name)?,
                value => {
                    let is_read = !matches!(method.name, "get" | "append" | "extend" | "update");
                    if matches!(method.name, "format" | "replace") {
                        self.check_markup(arguments.all())?;
                    }
                    let result = methods::call(&value, method.name, &arguments)?;
                    return self.charged(arguments.all().chain(is_read.then_some(&value)), result);
                }
            },
            other => self.evaluate(other, scope)?,
        };
        if let Py::Macro(index) = callee { self.call_macro(index, arguments, caller) } else { callee.not("a macro") }
    }
}

fn function(name: &str, arguments: PyArguments) -> PyResult {
    match name {
        "range" => {
            let numbers = arguments.bind(["", "", ""])?.into_iter().flatten().map(Py::int);
            let (start, stop, step) = match numbers.collect::<PyResult<Vec<_>>>()?[..] {
                [stop] => (0, stop, 1),
                [start, stop] => (start, stop, 1),
                [start, stop, step] if step != 0 => (start, stop, step),
                _ => return Err("`range` needs an end, and a step that is not zero".into()),
            };
            let all = std::iter::successors(Some(start), |at| at.checked_add(step));
            Py::sequence(Shape::Range, all.take_while(|at| if step > 0 { *at < stop } else { *at > stop }).map(Py::Int))
        }
        "namespace" if arguments.positional.is_empty() && !arguments.all().any(|it| matches!(it, Py::Object(_))) => {
            Ok(Py::Object(Rc::new(std::cell::RefCell::new(arguments.named.into_iter().collect()))))
        }
        "dict" => {
            let pair = |entry: &Py| match &entry.items()?[..] {
                [key, value] => Ok((key.clone(), value.clone())),
                _ => Err("`dict` needs pairs".into()),
            };
            let pairs = match &arguments.positional[..] {
                [] => Vec::new(),
                [map] if map.is_dict() => map.pairs()?,
                [list] => list.items()?.iter().map(pair).collect::<PyResult<_>>()?,
                _ => return Err("`dict` takes one list or map".into()),
            };
            Py::dict(pairs.into_iter().chain(arguments.named.into_iter().map(|(name, value)| (name.into(), value))))
        }
        _ => Err(format!("`{name}()` is not a macro or a supported function; pass its result under `vars`")),
    }
}

fn constant(value: &minijinja::Value) -> PyResult {
    use minijinja::value::ValueKind;
    Ok(match value.kind() {
        ValueKind::String => value.as_str().unwrap_or_default().into(),
        ValueKind::Bool => value.is_true().into(),
        ValueKind::Number if value.is_integer() => Py::Int(value.to_string().parse().map_err(|_| "it is too large")?),
        ValueKind::Number => Py::Float(value.to_string().parse().map_err(|_| "it is too large")?),
        _ => Py::None,
    })
}

fn operator_of(comparison: &CompareOpKind) -> BinOpKind {
    match comparison {
        CompareOpKind::Eq => BinOpKind::Eq,
        CompareOpKind::Ne => BinOpKind::Ne,
        CompareOpKind::Lt => BinOpKind::Lt,
        CompareOpKind::Lte => BinOpKind::Lte,
        CompareOpKind::Gt => BinOpKind::Gt,
        CompareOpKind::Gte => BinOpKind::Gte,
        CompareOpKind::In | CompareOpKind::NotIn => BinOpKind::In,
    }
}
