//! Loops within one value, over lists that only the run knows. An expression has no loops, so each becomes a short
//! Jinja program that prints JSON.

use lectern_sdk::Json;

use super::{Context, Converter};
use crate::values::bindings::Sort;
use crate::values::expr::{Address, Expr, ITEM, Op};
use crate::values::facts::PROJECT;
use crate::{Carried, is_among};

/// What the round before has left. Like the item, it must not be given a name outside the loop.
pub const SO_FAR: Expr = Expr::Name("each.so_far");
const INSTANCE: &str = "[each.index]";
/// Filters that a template lacks, or that need the order of a map there.
const EXPRESSION_FILTERS: &str = "file_mode command_line render_jinja dict2items to_json to_nice_json tojson";

/// The values that a program takes from the project.
#[derive(Default)]
struct ProgramInputs(Vec<Expr>);

impl ProgramInputs {
    fn name(&mut self, value: &Expr) -> String {
        let position = self.0.iter().position(|known| known == value).unwrap_or_else(|| {
            self.0.push(value.clone());
            self.0.len() - 1
        });
        format!("v{position}")
    }

    fn listed(&mut self, values: &[Expr]) -> Carried<String> {
        Ok(values.iter().map(|it| self.spelled(it)).collect::<Carried<Vec<_>>>()?.join(", "))
    }

    fn spelled(&mut self, value: &Expr) -> Carried<String> {
        Ok(match value {
            Expr::Missing | Expr::Const(Json::Null) => "none".into(),
            Expr::Const(Json::String(text)) if text.contains(PROJECT) => self.name(value),
            Expr::Const(json) => json.to_string(),
            Expr::Name("each.value") => "item".into(),
            Expr::Name("each.key") => "item.key".into(),
            Expr::Name("each.entry") => "item.value".into(),
            Expr::Name("each.index") => "loop.index0".into(),
            Expr::Name("each.so_far") => "ns.so_far".into(),
            Expr::Output(Address { scope, id }, output) if id.ends_with(INSTANCE) => {
                let all = Address { scope: *scope, id: id.trim_end_matches(INSTANCE).into() };
                let part = if output.is_empty() { String::new() } else { format!(".{output}") };
                format!("{}[loop.index0 | string]{part}", self.name(&Expr::Output(all, "")))
            }
            Expr::Name(_) | Expr::Secret(_) | Expr::Bound(_) | Expr::Output(..) => self.name(value),
            Expr::Map(entries) => {
                let entry = |(key, it): &(String, Expr)| Ok(format!("{}: {}", Json::from(&**key), self.spelled(it)?));
                format!("{{ {} }}", entries.iter().map(entry).collect::<Carried<Vec<_>>>()?.join(", "))
            }
            Expr::Op(Op::Filter(name), _) if is_among(name, EXPRESSION_FILTERS) => match value.uses_item() {
                true => return Err(format!("`{name}` has no counterpart in a loop that only the run knows")),
                false => value.check_writable().map(|()| self.name(value))?,
            },
            Expr::Op(op, operands) => self.operation(op, operands)?,
            other => return other.check_writable().map(|()| String::new()),
        })
    }

    fn operation(&mut self, op: &Op, operands: &[Expr]) -> Carried<String> {
        let parts = operands.iter().map(|it| self.spelled(it)).collect::<Carried<Vec<_>>>()?;
        Ok(match (op, &parts[..]) {
            (Op::List, _) => format!("[{}]", parts.join(", ")),
            (Op::Range, _) => format!("range({})", parts.join(", ")),
            (Op::Named(name), [value]) => format!("{name}={value}"),
            (Op::Text, _) => format!("(\"\" ~ {})", parts.join(" ~ ")),
            (Op::Part, [whole, key]) => format!("{whole}[{key}]"),
            (Op::Slice, [whole, bounds @ ..]) => format!("{whole}[{}]", bounds.join(":")),
            (Op::If, [condition, then, otherwise]) => format!("({then} if {condition} else {otherwise})"),
            (Op::Not, [value]) => format!("(not {value})"),
            (Op::Binary(operator), [left, right]) => format!("({left} {operator} {right})"),
            (Op::Filter(name), [value, rest @ ..]) => match name.as_str() {
                "keys" => format!("({value} | dictsort(true) | map('first') | list)"),
                "values" => format!("({value} | dictsort(true) | map('last') | list)"),
                "items" => format!("({value} | dictsort(true))"),
                "method" => {
                    let method = operands.get(1).and_then(Expr::literal).unwrap_or_default();
                    format!("{value}.{method}({})", self.listed(operands.get(2..).unwrap_or_default())?)
                }
                _ => format!("({value} | {name}({}))", rest.join(", ")),
            },
            (Op::Test(name), [value]) => format!("({value} is {name})"),
            (Op::Test(name), [value, rest @ ..]) => format!("({value} is {name}({}))", rest.join(", ")),
            _ => return Err("this has no counterpart in a loop that only the run knows".into()),
        })
    }
}

/// A result as a map. A field that is undefined for some items is left out for those.
fn as_map(fields: &[(String, Expr)]) -> Expr {
    let (mut always, mut optional) = (Vec::<(String, Expr)>::new(), Vec::<(Expr, Vec<_>)>::new());
    for (name, value) in fields {
        always.retain(|(earlier, _)| earlier != name);
        match value {
            Expr::Record(_, inner) if !inner.is_empty() => always.push((name.clone(), as_map(inner))),
            Expr::Op(Op::If, parts) if parts[2] == Expr::Missing => {
                let field = (name.clone(), parts[1].clone());
                match optional.last_mut().filter(|(condition, _)| *condition == parts[0]) {
                    Some((_, fields)) => fields.push(field),
                    None => optional.push((parts[0].clone(), vec![field])),
                }
            }
            _ if value.check_writable().is_ok() => always.push((name.clone(), value.clone())),
            _ => {}
        }
    }
    optional.into_iter().fold(Expr::Map(always), |all, (condition, fields)| {
        all.filter("combine", [Expr::choose(condition, Expr::Map(fields), Expr::Map(Vec::new()))])
    })
}

impl Converter {
    /// What is left of `first` once it has been replaced by `next` for each of `items` for which `condition` holds.
    pub(super) fn folded(
        &mut self,
        cx: &Context,
        items: Expr,
        first: &Expr,
        condition: &Expr,
        next: &Expr,
    ) -> Carried<Expr> {
        let mut inputs = ProgramInputs::default();
        let (first, condition, next) = (inputs.spelled(first)?, inputs.spelled(condition)?, inputs.spelled(next)?);
        let program = format!(
            "{{% set ns = namespace(so_far={first}) %}}\n{{% for item in items %}}\n{{% if {condition} %}}\n\
             {{% set ns.so_far = {next} %}}\n{{% endif %}}\n{{% endfor %}}\n{{{{ ns.so_far | to_json(sort_keys=true) }}}}"
        );
        let named = inputs.0.into_iter().enumerate().map(|(position, value)| (format!("v{position}"), value));
        let inputs = Expr::map([("items".into(), items)].into_iter().chain(named));
        let program = self.bindings.bind(cx.scope, "loop", Sort::Computed, &cx.place, program.into());
        Ok(program.filter("render_jinja", [inputs]).filter("from_json", []))
    }

    /// The results of a loop as a list, whatever items it has and skips. `fields` are those of one result.
    pub(super) fn results_list(&mut self, cx: &Context, over: Expr, fields: Vec<(String, Expr)>) -> Carried<Expr> {
        let Expr::Record(_, fields) = Expr::result_of_item(fields, "each.index", ITEM) else { unreachable!() };
        let (result, mut instance) = (as_map(&fields), None);
        result.any(&mut |it| {
            if let Expr::Output(address, _) = it {
                instance = address.id.ends_with(INSTANCE).then(|| Expr::Output(address.clone(), ""));
            }
            instance.is_some()
        });
        let instance = instance.filter(|_| fields.iter().any(|(name, _)| name == "changed"));
        let instance = instance.ok_or("the results of this loop can only be looped over, or read by position")?;
        let skipped = Expr::map([("item", ITEM), ("changed", false.into()), ("skipped", true.into())]);
        let next = SO_FAR.binary("+", Expr::list([Expr::choose(instance.test("defined"), result, skipped)]));
        let list = self.folded(cx, over, &Expr::list([]), &true.into(), &next)?;
        Ok(self.bindings.bind(cx.scope, "results", Sort::Computed, &cx.place, list))
    }
}
