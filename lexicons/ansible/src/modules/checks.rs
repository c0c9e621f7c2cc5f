//! Modules that only look.

mod find;
mod services;
mod uri;

pub use find::find;
pub use services::service_facts;
pub use uri::uri;

use super::commands::sleep;
use super::files::path;
use super::outcomes::{add_failure_check, own_condition};
use super::{Call, Step};
use crate::values::expr::{Expr, Op};
use crate::values::facts::PACKAGES;
use crate::values::variables::{Rank, Values};
use crate::{Carried, is_among};

/// Prints the entries as Ansible gives them: the fields after each name, or a list of those for a name that repeats.
const GETENT: &str = r#"found=$(getent ${SERVICE:+-s "$SERVICE"} -- "$DATABASE" ${KEY:+"$KEY"}) || test "$?$OPTIONAL" = 2yes ||
  { echo "$DATABASE has no entry $KEY" >&2; exit 2; }
test -n "$found" || found=$KEY
printf '%s\n' "$found" | sed 's/[\\"]/\\&/g' | awk -F "$SPLIT" '
NF { row = ""; for (i = 2; i <= NF; i++) row = row (i > 2 ? ", " : "") "\"" $i "\""
  row = NF > 1 ? "[" row "]" : "null"; all = count[$1]++ ? rows[$1] ", " row : row; rows[$1] = all }
END { for (name in rows) { printf "%s\"%s\": %s", (n++ ? ", " : "{"), name, (count[name] > 1 ? "[" rows[name] "]" : rows[name]) }
  print (n ? "}" : "{}") }'"#;

/// Prints the installed packages as Ansible gives them: for each name, a list of its versions.
const INSTALLED: &str = r#"uses() { case $MANAGER in auto | "$1") command -v "$2" >/dev/null ;; *) false ;; esac; }
rows=
if uses apt apt-get; then
  rows=$(dpkg-query -Wf '${db:Status-Status} ${Package} ${Architecture} ${Version}\n') || exit
  rows=$(printf '%s\n' "$rows" | awk -v own="$(dpkg --print-architecture)" '
  NF && $1 != "not-installed" && $1 != "config-files" {
    print "name", $2 ($3 == own || $3 == "all" ? "" : ":" $3), "source apt arch", $3, "version", $4 }')
fi
if [ -z "$rows" ] && uses rpm rpm; then
  rows=$(rpm -qa --qf 'name %{NAME} source rpm arch %{ARCH} version %{VERSION} release %{RELEASE} epoch %{EPOCH}\n') || exit
fi
test -n "$rows" || { echo "found no packages of apt or rpm (manager: $MANAGER)" >&2; exit 1; }
printf '%s\n' "$rows" | sed 's/[\\"]/\\&/g; s/ (none)/ None/g' | awk '
{ row = ""; for (i = 1; i <= NF; i += 2) row = row (i > 1 ? ", " : "") "\"" $i "\": \"" $(i + 1) "\""
  all = (count[$2]++ ? rows[$2] ", " : "") "{" row "}"; rows[$2] = all }
END { for (name in rows) printf "%s\"%s\": [%s]", (n++ ? ", " : "{"), name, rows[name]; print "}" }'"#;

fn fields<const N: usize>(fields: [(&str, Expr); N]) -> Vec<(String, Expr)> {
    fields.map(|(name, value)| (name.into(), value)).into()
}

pub fn stat(call: &mut Call) -> Carried<()> {
    let step = Step::about("probe", "path", path(call, "path dest name")?);
    let step = call.pass_flags(step, "follow");
    call.ignore("get_checksum get_md5 get_mime get_attributes checksum_algorithm");
    call.user = None;
    let (output, is) = (|name| call.output(name), |sort: &str| call.output("type").binary("==", sort));
    let stat = fields([
        ("exists", output("exists")),
        ("path", output("path")),
        ("isdir", is("directory")),
        ("isreg", is("file")),
        ("islnk", is("symlink")),
        ("mode", output("mode")),
        ("pw_name", output("owner")),
        ("gr_name", output("group")),
        ("uid", output("uid")),
        ("gid", output("gid")),
        ("size", output("size")),
        ("lnk_target", output("target")),
    ]);
    // Ansible leaves these undefined for a path that does not exist.
    let defined = |(name, value): (String, Expr)| match name.as_str() {
        "exists" => (name, value),
        _ => (name, Expr::choose(output("exists"), value, Expr::Missing)),
    };
    call.result = fields([("stat", Expr::Record("stat".into(), stat.into_iter().map(defined).collect()))]);
    if let Some(until) = own_condition(call, "until")? {
        wait_for_path(call, &step, &until)?;
    }
    finish_look(call, step)
}

/// The wait that `until` of `stat` makes.
fn wait_for_path(call: &mut Call, look: &Step, until: &Expr) -> Carried<()> {
    let exists = call.output("exists");
    let is_gone = [exists.clone().negated(), exists.clone().binary("==", false)].contains(until);
    let is_there = [exists.clone(), exists.binary("==", true)].contains(until);
    if !(is_gone || is_there) || call.cx.items.is_some() || call.is_triggered || call.ignores_errors()? {
        return Err("`until` of `stat` has a counterpart only for whether one path exists".into());
    }
    let mut number = |key: &str, default: u32| {
        call.task.get(key).map_or(Ok(default.into()), |it| call.converter.value(call.cx, it, key)).map(Some)
    };
    let times = [("retries", number("retries", 3)?), ("interval", number("delay", 5)?)];
    let wait = Step::new("wait").fields([("path", look.identity.clone()), ("gone", is_gone.then(|| true.into()))]);
    call.converter.add_before(
        call.cx,
        &format!("await-{}", call.address.id),
        wait.fields(times),
        call.conditions.clone(),
    )?;
    call.has_own_outcome = true;
    Ok(())
}

/// Adds a probe, and the check that its `failed_when` makes.
fn finish_look(call: &mut Call, step: Step) -> Carried<()> {
    call.add(step)?;
    if call.task.get("until").is_some() && !call.has_own_outcome {
        return Err(format!("`until` has no counterpart for `{}`", call.module));
    }
    let Some(failure) = own_condition(call, "failed_when")?.filter(|it| !matches!(it, Expr::Const(_))) else {
        return Ok(());
    };
    if call.cx.items.is_some() && own_condition(call, "changed_when")?.is_some_and(|it| it != false.into()) {
        return Err(format!("`changed_when` has no counterpart for `{}` in a loop", call.module));
    }
    call.has_own_outcome = true;
    call.result.push(("failed".into(), failure.clone()));
    if call.ignores_errors()? { Ok(()) } else { add_failure_check(call, failure.negated()) }
}

pub fn getent(call: &mut Call) -> Carried<()> {
    let database = call.needed("database")?;
    let database = call.constant(&database, "database")?;
    let usual = if is_among(&database, "passwd shadow group gshadow") { ":" } else { " " };
    let split = call.take("split").map_or(Ok(usual.into()), |it| call.constant(&it, "split"))?;
    if split != usual && !is_among(&split, ": , ; = /") {
        return Err("this `split` of `getent` has no counterpart".into());
    } else if call.cx.items.is_some() || call.is_triggered {
        return Err("`getent` has no counterpart in a loop, or after a change".into());
    } else if call.task.get("delegate_facts").is_some() {
        return Err("`delegate_facts` has no counterpart for `getent`".into());
    }
    let mut text = |name| call.take(name).map_or("".into(), |it| call.or_else(it, "".into()));
    let (key, service) = (text("key"), text("service"));
    let optional = if call.switch("fail_key", true)? { "no" } else { "yes" };
    let variables = [("DATABASE", database.as_str().into()), ("KEY", key), ("OPTIONAL", optional.into())];
    let variables = Expr::map(variables.into_iter().chain([("SERVICE", service), ("SPLIT", split.into())]));
    let fact = vec![(format!("getent_{database}"), call.output("json"))];
    call.user = None;
    call.result = fields([("ansible_facts", Expr::Map(fact.clone()))]);
    let values = Values::Computed(fact.into_iter().map(|(name, value)| (name, Ok(value))).collect());
    call.converter.remember(call.cx, Rank::SetFact, Expr::all(call.conditions.clone()), values);
    let has_passwords = (database.ends_with("shadow") && call.cx.keyword("no_log").is_none()).then(|| true.into());
    let step = Step::new("probe").fields([("command", Some(GETENT.into())), ("env", Some(variables))]);
    finish_look(call, step.field("sensitive", has_passwords))
}

pub fn package_facts(call: &mut Call) -> Carried<()> {
    let manager = match call.take("manager") {
        Some(Expr::Op(Op::List, mut all)) if all.len() == 1 => all.remove(0),
        other => other.unwrap_or("auto".into()),
    };
    let manager = match call.constant(&manager, "manager")?.to_lowercase().as_str() {
        "auto" => "auto",
        "apt" => "apt",
        "rpm" | "dnf" | "dnf5" | "yum" | "zypper" => "rpm",
        _ => return Err("`package_facts` has a counterpart only for apt and rpm".into()),
    };
    if call.take("strategy").is_some_and(|it| it != "first".into()) {
        return Err("only the `strategy` `first` of `package_facts` has a counterpart".into());
    } else if call.cx.items.is_some() || call.is_triggered || call.cx.keyword("delegate_to").is_some() {
        return Err("`package_facts` has no counterpart in a loop, after a change, or with `delegate_to`".into());
    }
    call.note("this lists the packages of rpm, or of apt without `origin` and `category`; other managers fail");
    let packages = call.output("json");
    call.user = None;
    call.result = fields([("ansible_facts", Expr::map([("packages", packages.clone())]))]);
    let values = Values::Computed(["packages", PACKAGES].map(|name| (name.into(), Ok(packages.clone()))).into());
    call.converter.remember(call.cx, Rank::Facts, Expr::all(call.conditions.clone()), values);
    let variables = Expr::map([("MANAGER", manager.into())]);
    call.add(Step::new("probe").fields([("command", Some(INSTALLED.into())), ("env", Some(variables))]))
}

pub fn slurp(call: &mut Call) -> Carried<()> {
    let step = Step::about("probe", "path", path(call, "src path")?).field("read", Some(true.into()));
    call.user = None;
    call.result = fields([("content", call.output("content").filter("b64encode", []))]);
    finish_look(call, step)
}

pub fn wait_for(call: &mut Call) -> Carried<()> {
    let is_gone = match call.cases("state", "started")?.as_slice() {
        [(state, _)] if state != "drained" => state == "stopped" || state == "absent",
        _ => return Err("this `state` of `wait_for` has no counterpart".into()),
    };
    let step = call.pass(Step::new("wait"), "path host match/search_regex").field("port", call.number("port"));
    if !step.with.iter().any(|(name, _)| name == "port" || name == "path") {
        let (timeout, delay) = (call.number("timeout").unwrap_or(300.into()), call.number("delay"));
        let seconds = delay.map_or(timeout.clone(), |delay| delay.binary("+", timeout));
        call.ignore("sleep connect_timeout msg");
        return sleep(call, seconds);
    }
    call.leave("delay sleep connect_timeout msg");
    call.user = None;
    let retries = call.number("timeout").unwrap_or(300.into());
    call.add(step.fields([("retries", Some(retries)), ("gone", is_gone.then(|| true.into()))]))
}

pub fn assert(call: &mut Call) -> Carried<()> {
    call.ignore("success_msg quiet");
    let (that, message) = (call.needed("that")?, call.take("fail_msg msg"));
    check(call, that, message)
}

pub fn fail(call: &mut Call) -> Carried<()> {
    let message = call.take("msg");
    check(call, false.into(), message)
}

fn check(call: &mut Call, that: Expr, message: Option<Expr>) -> Carried<()> {
    if call.ignores_errors()? {
        return super::outcomes::ignored_check(call, that);
    }
    // In `that`, a condition needs no second approval while it is unknown.
    let holds = Expr::all(std::mem::take(&mut call.conditions)).negated();
    let that = if that == false.into() { holds } else { holds.binary("or", that) };
    let message = message.unwrap_or_else(|| format!("the check at {} fails", call.cx.place).into());
    // Ansible works out the message only on failure, so what it reads may not exist otherwise.
    let is_conditional = call.converter.bindings.sources(&message).result;
    let message = if is_conditional { Expr::choose(that.clone(), "".into(), message) } else { message };
    call.user = None;
    call.add(Step::new("assert").fields([("that", Some(that)), ("message", Some(message))]))
}
