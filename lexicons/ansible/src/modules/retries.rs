//! `until` for a command, where a task's own `retries` do not do: those look only at the status, and end at any that
//! is accepted.

use lectern_sdk::Json;

use super::Call;
use super::outcomes::own_condition;
use crate::values::expr::{Expr, Op, entry};
use crate::{Carried, is_among};

/// Prints what the last attempt printed, and exits as it did.
const LOOP: &str = r#"set +e
until_left=@
until_stderr=$(mktemp) || exit 126
trap 'rm -f "$until_stderr"' EXIT
while :; do
  until_stdout=$(eval @ 2>"$until_stderr")
  until_status=$?
  if @; then break; fi
  if [ "$until_left" -gt 0 ]; then until_left=$((until_left - 1)); sleep @ || exit 126; else @break; fi
done
cat "$until_stderr" >&2; printf '%s\n' "$until_stdout"; exit "$until_status""#;
const STATUS: &str = "\"$until_status\"";
/// `uri` prints it as the first line of standard error.
const HTTP_STATUS: &str = "\"$(head -n 1 \"$until_stderr\")\"";
const GIVE_UP: &str = "echo 'the condition of `until` never held' >&2; [ \"$until_status\" != 0 ] || until_status=1; ";

/// How often to try again, and the seconds in between.
pub fn attempts(call: &mut Call) -> Carried<[Expr; 2]> {
    let mut number = |key: &str, default: u32| {
        call.task.get(key).map_or(Ok(default.into()), |it| call.converter.value(call.cx, it, key))
    };
    Ok([number("retries", 3)?, number("delay", 5)?])
}

/// The condition that ends the attempts, if the command needs a loop of its own. `can_wait` says that it only reads.
pub fn own_until(call: &mut Call, can_wait: bool) -> Carried<Option<Expr>> {
    if call.task.get("until").or(call.task.get("retries")).is_none() {
        return Ok(None);
    }
    let is_good = call.output("status").binary("==", 0);
    let failure = own_condition(call, "failed_when")?;
    let is_strict = failure.is_none() && !call.ignores_errors()?;
    let failure = failure.unwrap_or(is_good.clone().negated());
    call.result.push(("failed".into(), failure.clone()));
    let until = own_condition(call, "until")?.unwrap_or(failure.negated());
    call.result.pop();
    let is_plain = |condition: &Expr| match condition {
        Expr::Op(Op::Binary("in"), sides) => can_wait && sides[1] == call.output("stdout"),
        other => *other == is_good || *other == is_good.clone().negated().negated(),
    };
    Ok((!is_strict || !until.clone().conjuncts().iter().all(is_plain)).then_some(until))
}

pub fn repeated(call: &mut Call, line: Expr, until: &Expr) -> Carried<Expr> {
    let test = shell_test(call, until)
        .ok_or("`until` has a counterpart only for comparisons of `rc` or `status`, and for text in the output")?;
    let [retries, delay] = attempts(call)?;
    // Otherwise every status is accepted, and the result tells of the failure.
    let is_strict = call.task.get("failed_when").is_none() && !call.ignores_errors()?;
    let give_up = if is_strict { GIVE_UP } else { "" };
    Ok(Expr::fill(LOOP, [retries.quoted(), line.quoted(), test, delay.quoted(), give_up.into()]))
}

fn reads_result(call: &Call, value: &Expr) -> bool {
    value.any(&mut |it| matches!(it, Expr::Output(address, _) if address == call.address))
}

/// A part of the last attempt's result, as a word of the shell.
fn word(call: &Call, value: &Expr) -> Option<&'static str> {
    match value {
        _ if call.module == "uri" && entry(&call.result, "status") == Some(value) => Some(HTTP_STATUS),
        // They are always defined.
        Expr::Op(Op::Filter(name), parts) if name == "default" && parts.len() == 2 => word(call, &parts[0]),
        Expr::Output(address, name) if address == call.address => match *name {
            "status" => Some(STATUS),
            "stdout" => Some("\"$until_stdout\""),
            "stderr" => Some("\"$(cat \"$until_stderr\")\""),
            _ => None,
        },
        _ => None,
    }
}

fn shell_test(call: &Call, condition: &Expr) -> Option<Expr> {
    if !reads_result(call, condition) {
        return Some(Expr::choose(condition.clone(), "true".into(), "false".into()));
    }
    let Expr::Op(op, parts) = condition else { return None };
    let text = |value: &Expr| word(call, value).filter(|it| ![STATUS, HTTP_STATUS].contains(it)).map(Expr::from);
    let given = |value: &Expr, fits: fn(&Json) -> bool| {
        (!reads_result(call, value) && call.possible(value).iter().all(fits)).then(|| value.clone().quoted())
    };
    let holds = |whole: &Expr, part: &Expr| {
        Some(Expr::fill("case @ in *@*) true ;; *) false ;; esac", [text(whole)?, given(part, Json::is_string)?]))
    };
    let negated = |test: Expr| Expr::fill("{ ! @; }", [test]);
    Some(match (op, &parts[..]) {
        (Op::Not, [inner]) => negated(shell_test(call, inner)?),
        (Op::Binary(operator @ ("and" | "or")), [left, right]) => {
            let pattern = if *operator == "and" { "{ @ && @; }" } else { "{ @ || @; }" };
            Expr::fill(pattern, [shell_test(call, left)?, shell_test(call, right)?])
        }
        (Op::Test(name), [value]) if name == "truthy" => Expr::fill("[ -n @ ]", [text(value)?]),
        (Op::Test(name), [value]) if is_among(name, "none defined") => {
            word(call, value).map(|_| (name == "defined").to_string())?.into()
        }
        (Op::Binary("in"), [value, Expr::Op(Op::List, choices)]) => {
            let tests = choices.iter().map(|it| Expr::Op(Op::Binary("=="), vec![value.clone(), it.clone()]));
            shell_test(call, &tests.fold(false.into(), |any: Expr, next| any.binary("or", next)))?
        }
        (Op::Binary("in"), [part, whole]) => holds(whole, part)?,
        (Op::Binary(operator @ ("==" | "!=")), [Expr::Op(Op::Filter(name), find), right]) if name == "method" => {
            let ([whole, method, part], true) = (&find[..], *right == (-1).into()) else { return None };
            let test = holds(whole, part).filter(|_| *method == "find".into())?;
            if *operator == "==" { negated(test) } else { test }
        }
        (Op::Binary(operator @ ("==" | "!=")), [left, right]) => {
            let fits = if text(left).is_none() { Json::is_i64 } else { Json::is_string };
            let pattern = if *operator == "==" { "[ @ = @ ]" } else { "[ @ != @ ]" };
            Expr::fill(pattern, [word(call, left)?.into(), given(right, fits)?])
        }
        _ => return None,
    })
}
