//! Tasks that change nothing, and count only for whether they fail or report a change.

use super::files::path;
use super::{Call, Step};
use crate::Carried;
use crate::read::yaml::Node;
use crate::values::expr::Expr;
use crate::values::variables::{Layer, Rank};

/// Prints how often the file has the line, and whether the last of them ends in a plain line break. Ansible rewrites
/// one that does not. The dot shows how the file ends.
const COUNT_LINE: &str = r#"test -f "$FILE" && test -r "$FILE" || { echo "cannot read $FILE" >&2; exit 1; }
{ cat <"$FILE"; echo .; } | LC_ALL=C awk '
function look(text, ended) { if (sub(/\r+$/, "", text)) ended = 0; if (text "" == ENVIRON["LINE"] "") { count++; exact = ended } }
NR > 1 { look(last, 1) } { last = $0 }
END { if (last != ".") look(substr(last, 1, length(last) - 1), 0); printf "{\"count\": %d, \"exact\": %d}", count, exact }'"#;

/// A keyword whose condition may read the task's own result.
pub fn own_condition(call: &mut Call, key: &str) -> Carried<Option<Expr>> {
    let Some(written) = call.task.get(key) else { return Ok(None) };
    let name = call.task.get("register").and_then(Node::text).unwrap_or_default();
    let cx = call.cx.with(Layer::one(Rank::Loop, &name, Ok(Expr::Record(name.clone(), call.result.clone()))));
    let condition = call.converter.conditions(&cx, written)?;
    let condition = call.converter.with_changes_marked(condition);
    condition.check_writable().map(|()| Some(condition))
}

/// Adds the assertion that `failed_when` makes. `holds` may read the outputs of the first step.
pub fn add_failure_check(call: &mut Call, mut holds: Expr) -> Carried<()> {
    let is_numbered = call.cx.items.is_some() && !call.steps.is_empty();
    if is_numbered {
        holds = holds.of_instance(Some(call.address), "each.index");
        call.steps.iter_mut().for_each(|step| step.is_numbered = true);
    }
    let message = format!("`failed_when` holds at {}", call.cx.place);
    let step = Step { is_numbered, ..Step::new("assert") };
    call.add(step.fields([("that", Some(holds)), ("message", Some(message.into()))]))
}

fn with_declared_outcome(call: &mut Call) -> Carried<()> {
    (call.has_own_outcome, call.user) = (true, None);
    if call.task.get("until").or(call.task.get("retries")).is_some() {
        return Err(format!("`until` has no counterpart for `{}`", call.module));
    }
    if let Some(changed) = own_condition(call, "changed_when")? {
        if call.cx.items.is_some() && changed != false.into() {
            return Err(format!("`changed_when` has no counterpart for `{}` in a loop", call.module));
        }
        call.result.push(("changed".into(), changed));
    }
    let Some(failure) = own_condition(call, "failed_when")?.filter(|it| *it != false.into()) else { return Ok(()) };
    call.result.push(("failed".into(), failure.clone()));
    if call.ignores_errors()? { Ok(()) } else { add_failure_check(call, failure.negated()) }
}

/// Its arguments have been dropped.
pub fn debug(call: &mut Call) -> Carried<()> {
    call.note("`debug` prints nothing here; only whether it fails or notifies is carried over");
    with_declared_outcome(call)
}

/// An `assert` or `fail` whose failure is ignored, which leaves only its result.
pub fn ignored_check(call: &mut Call, that: Expr) -> Carried<()> {
    if ["failed_when", "changed_when", "until"].iter().any(|key| call.task.get(key).is_some()) {
        return Err("a check with `ignore_errors` cannot have an outcome of its own".into());
    }
    call.note("Ansible only prints this failure and goes on; Lectern goes on without printing it");
    (call.has_own_outcome, call.user) = (true, None);
    call.result.push(("failed".into(), Expr::all(call.conditions.iter().cloned().chain([that.negated()]))));
    Ok(())
}

/// `lineinfile` with `check_mode: true`, which says whether it would change the file.
pub fn check_line(call: &mut Call) -> Carried<()> {
    let (file, line) = (path(call, "path dest destfile name")?, call.take("line value"));
    let line = line.filter(|it| call.is_always(it, |text| !text.contains('\n')) && call.take("regexp regex").is_none());
    let line = line.ok_or("`check_mode: true` has a counterpart for `lineinfile` only with one literal `line`")?;
    if call.cx.items.is_some() {
        return Err("`check_mode: true` has no counterpart in a loop".into());
    }
    let [count, exact] = ["count", "exact"].map(|name| call.output("json").part(name));
    let (changed, message) = match call.cases("state", "present")?.as_slice() {
        [(state, _)] if state == "present" => {
            (exact.binary("==", 0), Expr::choose(count.binary("==", 0), "line added".into(), "line replaced".into()))
        }
        [(state, _)] if state == "absent" => {
            call.result.push(("found".into(), count.clone()));
            (count.clone().binary(">", 0), Expr::fill("@ line(s) removed", [count]))
        }
        _ => return Err("`state` must be the same on all hosts beside `check_mode: true`".into()),
    };
    if call.task.get("failed_when").is_some() || call.ignores_errors()? {
        call.note("a file that cannot be read stops the apply here, where Ansible may go on");
    }
    call.ignore("backup");
    call.result.push(("msg".into(), Expr::choose(changed.clone(), message, "".into())));
    call.result.push(("changed".into(), changed));
    let variables = Expr::map([("FILE", file), ("LINE", line)]);
    call.add(Step::new("probe").fields([("command", Some(COUNT_LINE.into())), ("env", Some(variables))]))?;
    with_declared_outcome(call)
}
