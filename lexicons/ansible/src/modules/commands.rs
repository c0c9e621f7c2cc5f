//! `command`, `shell` and `raw`, and what decides whether a command has succeeded.

use lectern_sdk::Json;

use super::files::{exists, is_literal, with_home};
use super::outcomes::{add_failure_check, own_condition};
use super::retries::{attempts, own_until, repeated};
use super::{Call, Step};
use crate::Carried;
use crate::read::shell::only_reads;
use crate::values::expr::{Expr, Op};
use crate::values::possible::{TEXT, as_text};

/// `command` takes these literally, and a shell does not.
const SPECIAL: &str = "|&;<>()`*?[]#\n\\!";

pub fn command(call: &mut Call) -> Carried<()> {
    let mut line = command_line(call)?;
    if let Some(input) = call.take("stdin") {
        line = Expr::fill("printf '%s\\n' @ | {\n@\n}", [input.quoted(), line]);
    }
    call.ignore("warn");
    let uses_index = |text: &str| text.contains("apt") && ["install", "upgrade"].iter().any(|verb| text.contains(verb));
    if call.converter.wants_index && !call.is_always(&line, |text| !uses_index(text)) {
        match call.is_triggered || call.task.get("register").is_some() {
            true => call.note("add a `machine.package_index` before this command if it needs a fresh index"),
            false => call.add(Step::new("package_index"))?,
        }
    }
    let (creates, removes, cwd) = (call.take("creates"), call.take("removes"), call.take("chdir"));
    let cwd = cwd.map(|it| with_home(call, it)).transpose()?;
    let is_unguarded = creates.is_none() && removes.is_none();
    if call.converter.is_detached(call.cx, call.task)? {
        line = detached(call, line, is_unguarded)?;
    }
    let surroundings = [("cwd", cwd), ("env", environment(call)?), ("user", call.user.take())];
    let changes = call.task.get("changed_when").map(|it| call.converter.conditions(call.cx, it));
    let is_registered = call.task.get("register").is_some();
    let may_be_look = changes == Some(Ok(false.into())) && is_registered && is_unguarded && !call.is_triggered;
    // `changed_when: false` is also put on commands that write, and a probe runs while planning.
    let is_reader = may_be_look && is_known_reader(call, &line);
    let is_look = is_reader || (may_be_look && call.cx.keyword("check_mode").is_some());
    let fields = [("stdout", "stdout"), ("stdout_lines", "lines"), ("stderr", "stderr"), ("rc", "status")];
    call.result = fields.map(|(theirs, ours)| (theirs.into(), call.output(ours))).into();
    call.result.push(("stderr_lines".into(), call.output("stderr").filter("method", ["splitlines".into()])));
    let until = own_until(call, is_look)?;
    if let Some(until) = &until {
        line = repeated(call, line, until)?;
    }
    // A plan does not wait.
    let [is_reader, is_look, may_be_look] = [is_reader, is_look, may_be_look].map(|it| it && until.is_none());
    let mut step =
        Step { is_repeated: true, ..Step::new(if is_look { "probe" } else { "task" }) }.field("command", Some(line));
    step = match (creates, removes) {
        (Some(path), None) if call.is_always(&path, |it| it.starts_with('/') && is_literal(it)) => {
            step.field("creates", Some(path))
        }
        (None, None) => step.field("onlyif", (!is_look).then(|| "true".into())),
        (creates, removes) => {
            let [creates, removes] = [creates, removes].map(|path| path.map(|it| exists(call, it)).transpose());
            let guards = [creates?.map(|it| Expr::fill("! @", [it])), removes?];
            step.field("onlyif", guards.into_iter().flatten().reduce(|one, other| Expr::fill("@ && @", [one, other])))
        }
    };
    if is_reader {
        call.note("this only reads, so it became a probe, which also runs while planning");
    } else if is_look {
        call.note(
            "`check_mode: false` lets this run under `--check`, so it became a probe, which also runs while \
             planning; check that it only reads before the first plan",
        );
    } else if may_be_look {
        call.note(
            "this may write despite `changed_when: false`, so it runs on every apply and never while planning; if it \
             only reads, make it a `machine.probe` without `onlyif` and `capture`",
        );
    } else if is_unguarded
        && !call.is_triggered
        && !call.conditions.iter().any(|it| call.converter.bindings.sources(it).result)
    {
        call.note(
            "this runs on every apply, as under Ansible, so no plan is empty until it gets `creates` or `unless`",
        );
    }
    let may_fail =
        call.task.get("failed_when").is_some_and(|it| call.converter.conditions(call.cx, it) != Ok(false.into()));
    let is_read = is_registered || may_fail || (until.is_some() && call.task.get("failed_when").is_some());
    let step = step.fields(surroundings).field("capture", (is_read && !is_look).then(|| true.into()));
    match until {
        Some(until) => with_failure(call, step, 0.into(), until.negated()),
        None => with_outcome(call, step, 0.into()),
    }
}

/// A command that goes on after the apply, until its `async` seconds are over.
fn detached(call: &mut Call, line: Expr, is_unguarded: bool) -> Carried<Expr> {
    let is_watched = ["register", "failed_when", "until", "retries"].iter().any(|key| call.task.get(key).is_some());
    let Some(limit) = call.task.get("async").filter(|_| is_unguarded && !is_watched) else {
        return Err("a command in the background cannot have a result or a guard".into());
    };
    let seconds = call.converter.value(call.cx, limit, "async")?;
    // As under Ansible, the job lasts for as long as anything that it started holds its output.
    const START: &str = "command -v setsid >/dev/null; command -v timeout >/dev/null\n\
        JOB=@ setsid timeout -s KILL @ sh -c 'eval \"$JOB\" 2>&1 | cat' </dev/null >/dev/null 2>&1 &";
    Ok(Expr::fill(START, [line.quoted(), seconds.quoted()]))
}

fn is_known_reader(call: &Call, line: &Expr) -> bool {
    let written = match line {
        Expr::Op(Op::Filter(name), operands) if name == "command_line" => &operands[0],
        other => other,
    };
    !call.possible(written).is_empty() && call.is_always(written, only_reads)
}

pub fn pause(call: &mut Call) -> Carried<()> {
    let minutes = call.number("minutes").map(|it| it.binary("*", 60));
    let seconds = call.number("seconds").or(minutes).ok_or("`pause` has a counterpart only with a time")?;
    call.ignore("prompt");
    sleep(call, seconds)
}

pub fn sleep(call: &mut Call, seconds: Expr) -> Carried<()> {
    call.user = None;
    call.note("this became a `sleep` on every apply; a `machine.wait` for what it waits for would be quicker");
    call.add(Step::always(Expr::fill("sleep @", [seconds])))
}

fn command_line(call: &mut Call) -> Carried<Expr> {
    if let Some(words) = call.take("argv") {
        return Ok(match words {
            Expr::Op(Op::List, words) => {
                Expr::text(words.into_iter().flat_map(|word| [" ".into(), word.quoted()]).skip(1))
            }
            words => words.filter("map", ["quote".into()]).filter("join", [" ".into()]),
        });
    }
    let line = call.free_form.take().or(call.take("cmd")).ok_or("it has no command")?;
    line.check_writable()?;
    let (texts, shell) = (call.possible(&line).iter().map(as_text).collect::<Vec<_>>(), call.take("executable"));
    if call.module != "command" {
        return Ok(match shell {
            Some(shell) => Expr::fill("@ -c @", [shell, line.quoted()]),
            // Lectern's shell stops at the first command that fails, and Ansible's does not.
            None if texts.iter().any(|it| it.trim_end().contains([';', '\n'])) => Expr::text(["set +e\n".into(), line]),
            None => line,
        });
    }
    let sources = call.converter.bindings.sources(&line);
    let is_plain = |text: &String| {
        !text.trim_end().contains(|c| SPECIAL.contains(c))
            && !(text.contains(TEXT) && (sources.secret || sources.result || line.uses_item()))
    };
    let is_variable = |after: &str| after.starts_with(|c: char| c.is_ascii_uppercase() || c == '{');
    if texts.iter().all(is_plain) {
        return Ok(line);
    } else if texts.iter().any(|text| text.contains(" ~") || text.split('$').skip(1).any(is_variable)) {
        call.note("`~` and variables of the environment are not expanded in this command");
    }
    match line.literal() {
        Some(text) => shell_words::split(&text.replace('#', "\u{2}"))
            .map(|words| shell_words::join(words.iter().map(|it| it.replace('\u{2}', "#"))).into())
            .map_err(|error| error.to_string()),
        None => Ok(line.filter("command_line", [])),
    }
}

pub fn environment(call: &mut Call) -> Carried<Option<Expr>> {
    let mut all = None;
    for node in call.cx.keywords.iter().filter(|(key, _)| key == "environment").flat_map(|(_, node)| node.items()) {
        all = Some(match (all, call.converter.value(call.cx, node, "environment")?) {
            (Some(Expr::Map(mut earlier)), Expr::Map(later)) => {
                earlier.retain(|(name, _)| later.iter().all(|(other, _)| other != name));
                Expr::Map([earlier, later].concat())
            }
            (Some(earlier), later) => Expr::filter(earlier, "combine", [later]),
            (None, only) => only,
        });
    }
    Ok(all.map(|all| match all {
        Expr::Map(entries) => {
            Expr::map(entries.into_iter().map(|(name, it)| (name, call.converter.printed(call.cx, it))))
        }
        other => other,
    }))
}

/// The variables of a script, over those of the task's [`environment`].
pub fn with_own_variables(theirs: Option<Expr>, own: Vec<(String, Expr)>) -> Option<Expr> {
    match theirs {
        _ if own.is_empty() => theirs,
        None => Some(Expr::Map(own)),
        Some(Expr::Map(mut theirs)) => {
            theirs.retain(|(name, _)| own.iter().all(|(other, _)| other != name));
            Some(Expr::Map([theirs, own].concat()))
        }
        Some(theirs) => Some(theirs.filter("combine", [Expr::Map(own)])),
    }
}

fn has_status(call: &Call, good: &Json) -> Expr {
    call.output("status").binary(if good.is_array() { "in" } else { "==" }, good.clone())
}

/// Adds a step that has a `status`, with what `until`, `failed_when` and `ignore_errors` make of it.
pub fn with_outcome(call: &mut Call, mut step: Step, good: Json) -> Carried<()> {
    if call.task.get("until").or(call.task.get("retries")).is_none() {
        return with_failure(call, step, good, false.into());
    } else if call.task.get("failed_when").is_some() || call.ignores_errors()? {
        return Err("`until` has no counterpart beside `failed_when` or `ignore_errors`".into());
    }
    let (is_good, [retries, delay]) = (has_status(call, &good), attempts(call)?);
    call.result.push(("failed".into(), is_good.clone().negated()));
    step = step.fields([("retries", Some(retries)), ("interval", Some(delay))]);
    step.kind = if step.kind == "probe" { "wait" } else { step.kind };
    for condition in own_condition(call, "until")?.into_iter().flat_map(Expr::conjuncts) {
        match &condition {
            _ if [is_good.clone(), is_good.clone().negated().negated()].contains(&condition) => {}
            Expr::Op(Op::Binary("=="), sides)
                if sides[0] == call.output("status") && good == Json::from([200]) && sides[1] == 200.into() => {}
            Expr::Op(Op::Binary("in"), sides) if step.kind == "wait" && sides[1] == call.output("stdout") => {
                step = step.field("match", Some(sides[0].clone().filter("regex_escape", [])));
            }
            _ => return Err("`until` has a counterpart only for a status, or for text in the output of a check".into()),
        }
    }
    with_failure(call, step, good, false.into())
}

/// The same without `until`. `gave_up` is the condition that the command's own attempts have run out.
pub fn with_failure(call: &mut Call, step: Step, good: Json, gave_up: Expr) -> Carried<()> {
    call.has_own_outcome = true;
    let is_bad = has_status(call, &good).negated();
    call.result.push(("failed".into(), is_bad.clone()));
    let (declared, is_ignored) = (own_condition(call, "failed_when")?, call.ignores_errors()?);
    if declared.is_none() && !is_ignored {
        return call.add(step.field("accept", (good.is_array() && good != Json::from([200])).then(|| good.into())));
    }
    let failure = gave_up.binary("or", declared.unwrap_or(is_bad));
    call.result.push(("failed".into(), failure.clone()));
    call.add(step.field("accept", Some("any".into())))?;
    if is_ignored || failure == false.into() {
        return Ok(());
    }
    // A task that has never run has no status.
    let holds = call.output("status").test("none").binary("or", failure.negated());
    add_failure_check(call, holds)
}
