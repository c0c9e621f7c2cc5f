//! Whether conditions can hold together, judged by their form alone.

use lectern_sdk::Json;

use crate::is_among;
use crate::values::bindings::Bindings;
use crate::values::expr::{Address, Expr, Op};
use crate::walk::Converter;

/// The most cases that are tried.
const MOST_CASES: usize = 20_000;

enum Formula<'a> {
    Not(Box<Self>),
    /// Holds if any part is this value and that is true, or if no part is and that is false.
    Any(bool, Vec<Self>),
    /// Of an unknown, by its position.
    Comparison(usize, &'a str, Json),
}

struct Unknown<'a> {
    value: &'a Expr,
    /// Only its truth is asked for.
    is_condition: bool,
    /// One for each way in which its comparisons can turn out.
    cases: Vec<Json>,
}

/// Whether two values are the same, whatever names they go by.
pub fn is_same(bindings: &Bindings, one: &Expr, other: &Expr) -> bool {
    let is_same = |(one, other)| is_same(bindings, one, other);
    one == other
        || match (bindings.behind(one), bindings.behind(other)) {
            (Expr::Op(op, parts), Expr::Op(other_op, others)) => {
                op == other_op && parts.len() == others.len() && parts.iter().zip(others).all(is_same)
            }
            (Expr::Map(entries), Expr::Map(others)) => {
                entries.len() == others.len()
                    && entries.iter().zip(others).all(|(one, other)| one.0 == other.0 && is_same((&one.1, &other.1)))
            }
            (one, other) => one == other,
        }
}

struct Reader<'a> {
    bindings: &'a Bindings,
    unknowns: Vec<Unknown<'a>>,
}

impl<'a> Reader<'a> {
    fn comparison(&mut self, value: &'a Expr, operator: &'a str, constant: Option<&Json>) -> Formula<'a> {
        let is_condition = constant.is_none();
        // Two variables that have one value today are still two.
        let is_plain = matches!(self.bindings.behind(value), Expr::Const(_));
        let is_it = |it: &Unknown| {
            it.is_condition == is_condition
                && (it.value == value || (!is_plain && is_same(self.bindings, it.value, value)))
        };
        let position = self.unknowns.iter().position(is_it).unwrap_or_else(|| {
            self.unknowns.push(Unknown { value, is_condition, cases: vec![Json::Array(Vec::new())] });
            self.unknowns.len() - 1
        });
        let (constant, cases) = (constant.cloned().unwrap_or(true.into()), &mut self.unknowns[position].cases);
        let beside = constant.as_f64().into_iter().flat_map(|number| [number - 1e-6, number + 1e-6]).map(Json::from);
        cases.extend(Vec::from_iter(beside.chain([constant.clone()]).filter(|case| !cases.contains(case))));
        Formula::Comparison(position, operator, constant)
    }

    fn formula(&mut self, condition: &'a Expr) -> Formula<'a> {
        let constant = |it: &'a Expr| if let Expr::Const(json) = it { Some(json) } else { None };
        let Expr::Op(op, parts) = self.bindings.behind(condition) else {
            return self.comparison(condition, "==", None);
        };
        match (op, &parts[..]) {
            (Op::Not, [inner]) => Formula::Not(self.formula(inner).into()),
            (Op::Test(name), [inner]) if name == "truthy" => self.formula(inner),
            (Op::Binary(operator @ ("and" | "or")), _) => {
                Formula::Any(*operator == "or", parts.iter().map(|part| self.formula(part)).collect())
            }
            (Op::Binary(operator), [value, Expr::Const(json)])
                if is_among(operator, "== !=") || (json.is_number() && is_among(operator, "< <= > >=")) =>
            {
                self.comparison(value, operator, Some(json))
            }
            (Op::Binary("in"), [value, Expr::Op(Op::List, items)]) if items.iter().all(|it| constant(it).is_some()) => {
                Formula::Any(true, items.iter().map(|item| self.comparison(value, "==", constant(item))).collect())
            }
            _ => self.comparison(condition, "==", None),
        }
    }
}

impl Formula<'_> {
    /// None while it depends on an unknown that has no value yet.
    fn holds(&self, values: &[&Json]) -> Option<bool> {
        match self {
            Self::Not(inner) => inner.holds(values).map(|holds| !holds),
            Self::Any(deciding, parts) => {
                let all: Vec<_> = parts.iter().map(|part| part.holds(values)).collect();
                if all.contains(&Some(*deciding)) {
                    Some(*deciding)
                } else {
                    (!all.contains(&None)).then_some(!deciding)
                }
            }
            Self::Comparison(position, operator, constant) => {
                let value = *values.get(*position)?;
                let order = value.as_f64().zip(constant.as_f64()).and_then(|(one, other)| one.partial_cmp(&other));
                let is_equal = value == constant || order.is_some_and(|it| it.is_eq());
                Some(match *operator {
                    "==" => is_equal,
                    "!=" => !is_equal,
                    "<" => order.is_some_and(|it| it.is_lt()),
                    "<=" => order.is_some_and(|it| it.is_le()),
                    ">" => order.is_some_and(|it| it.is_gt()),
                    _ => order.is_some_and(|it| it.is_ge()),
                })
            }
        }
    }
}

impl Converter {
    /// Whether a resource's conditions can hold together with another.
    pub fn may_run_if(&self, resource: &Address, condition: &Expr) -> bool {
        let own = self.project.find(resource).into_iter().flat_map(|it| &it.conditions);
        may_all_hold(&self.bindings, own.chain([condition]))
    }
}

pub fn may_all_hold<'a>(bindings: &'a Bindings, conditions: impl Iterator<Item = &'a Expr>) -> bool {
    let mut reader = Reader { bindings, unknowns: Vec::new() };
    let all = Formula::Any(false, conditions.map(|it| reader.formula(it)).collect());
    let mut open = vec![Vec::new()];
    for _ in 0..MOST_CASES {
        let Some(values) = open.pop() else { return false };
        match all.holds(&values) {
            Some(true) => break,
            Some(false) => {}
            None => open.extend(reader.unknowns[values.len()].cases.iter().map(|case| [&values[..], &[case]].concat())),
        }
    }
    true
}
