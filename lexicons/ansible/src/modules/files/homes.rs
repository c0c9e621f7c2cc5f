//! Paths that start with `~`, `~USER` or `$HOME`, none of which Lectern takes.

use std::collections::BTreeSet;

use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::{Expr, NULL, Op};
use crate::values::possible::{TEXT, as_text, is_known};
use crate::walk::Context;

const HOME: &str = r#"entry=$(getent passwd -- "${ACCOUNT:-$(id -un)}") || { echo "there is no user $ACCOUNT" >&2; exit 1; }
printf '%s\n' "$entry" | cut -d: -f6"#;
const HOMES: &str = r#"entries=$(getent passwd) || exit
printf '%s\n' "$entries" | sed 's/[\\"]/\\&/g' |
  awk -F: '!seen[$1]++ { printf "%s\"%s\": \"%s\"", (NR > 1 ? ", " : "{"), $1, $6 } END { print "}" }'"#;

/// With no field separator, the unquoted path is matched as a glob and not split.
const EXISTS: &str = r#"(IFS=; path=@; head=${path%%/*}
case $head in '~' | '$HOME' | '${HOME}') path=$HOME${path#"$head"} ;;
  '~'*) path=$(getent passwd -- "${head#?}" | cut -d: -f6 | grep .)${path#"$head"} || exit ;; esac
ls -d -- $path >/dev/null 2>&1)"#;

/// The first part of a path, if that stands for a home folder.
fn head(path: &str) -> Option<&str> {
    path.split('/').next().filter(|head| head.starts_with('~') || matches!(*head, "$HOME" | "${HOME}"))
}

/// The home folder of `account`, or of whoever runs the task if that is empty.
fn home(call: &mut Call, account: Expr) -> Carried<Expr> {
    if account == "".into() && call.user.is_none() && call.cx.keyword("delegate_to").is_none() {
        match call.converter.privilege(call.cx)?.0 {
            sudo if sudo == true.into() => return Ok("/root".into()),
            Expr::Const(_) => {
                return call.converter.fact(&Context { gathers_as_root: false, ..call.cx.clone() }, "ansible_user_dir");
            }
            _ => {}
        }
    }
    let account = match call.user.clone().filter(|_| account == "".into()) {
        Some(user) => call.or_else(user, "".into()),
        None => account,
    };
    call.note("a probe finds the home folder, so after an earlier change this path may need a second approval");
    let conditions: Vec<_> = call.conditions.iter().filter(|it| !it.uses_item()).cloned().collect();
    if account.uses_item() {
        let step = Step::new("probe").field("command", Some(HOMES.into()));
        return Ok(Expr::Output(call.converter.shared_probe(call.cx, "homes", step, conditions)?, "json").part(account));
    }
    let step =
        Step::new("probe").fields([("command", Some(HOME.into())), ("env", Some(Expr::map([("ACCOUNT", account)])))]);
    Ok(Expr::Output(call.converter.shared_probe(call.cx, "home", step, conditions)?, "stdout"))
}

/// The account and the rest of a path such as `~{{ user }}/bin`, whose start is written out.
fn written_parts(call: &Call, path: &Expr) -> Option<(Expr, Expr)> {
    let parts = match call.converter.bindings.behind(path) {
        Expr::Op(Op::Text, parts) => parts.clone(),
        other => vec![other.clone()],
    };
    let first = parts[0].literal()?;
    let start = head(&first).map(|head| if head.starts_with('~') { 1 } else { head.len() })?;
    let (mut account, mut rest) = (Vec::new(), Vec::new());
    for part in [first[start..].into()].into_iter().chain(parts.into_iter().skip(1)) {
        match Expr::literal(&part) {
            _ if !rest.is_empty() => rest.push(part),
            Some(text) if let Some(end) = text.find('/') => {
                account.push(text[..end].into());
                rest.push(text[end..].into());
            }
            _ if call.is_always(&part, |it| !it.contains('/')) => account.push(part),
            _ => return None,
        }
    }
    Some((Expr::text(account), Expr::text(rest)))
}

/// Ansible also expands the other variables of the machine's environment.
fn check_variables(call: &Call, path: &Expr) -> Carried<()> {
    let is_variable = |after: &str| after.starts_with(|c: char| c.is_ascii_uppercase() || c == '{');
    let is_plain = |it: &str| !it[head(it).map_or(0, str::len)..].split('$').skip(1).any(is_variable);
    match call.is_always(path, is_plain) {
        true => Ok(()),
        false => Err("a variable of the environment has a counterpart in a path only as `$HOME` at the start".into()),
    }
}

/// Whether a command's `creates` or `removes` names one path as it stands.
pub fn is_literal(path: &str) -> bool {
    head(path).is_none() && !path.contains(['*', '?', '[', '$'])
}

/// The shell's test that something matches a command's `creates` or `removes`.
pub fn exists(call: &Call, path: Expr) -> Carried<Expr> {
    check_variables(call, &path)?;
    Ok(Expr::fill(if call.is_always(&path, is_literal) { "test -e @" } else { EXISTS }, [path.quoted()]))
}

pub fn with_home(call: &mut Call, path: Expr) -> Carried<Expr> {
    check_variables(call, &path)?;
    let texts: Vec<_> = call.possible(&path).iter().map(as_text).collect();
    let heads: BTreeSet<_> = texts.iter().filter_map(|it| head(it)).collect();
    let is_variable = matches!(path, Expr::Bound(_)) && heads.iter().all(|it| !it.contains(TEXT));
    if let Some((account, rest)) = written_parts(call, &path).filter(|_| !is_variable) {
        return Ok(Expr::text([home(call, account)?, rest]));
    }
    // The variable may later be set to another path.
    let mut expanded = path.clone();
    for head in heads.into_iter().filter(|it| is_known(&(*it).into())) {
        let rest = Expr::op(Op::Slice, vec![path.clone(), head.chars().count().into(), NULL, NULL]);
        let start = ["startswith".into(), format!("{head}/").into()];
        let is_meant = if texts.iter().any(|it| it == head) { Expr::fill("@/", [path.clone()]) } else { path.clone() };
        let home = home(call, head.strip_prefix('~').unwrap_or_default().into())?;
        expanded = Expr::choose(is_meant.filter("method", start), Expr::text([home, rest]), expanded);
    }
    let is_left = |text: &String| head(text).is_some_and(|head| head.contains(TEXT));
    if texts.iter().any(is_left) {
        Err("the user after `~` must be written in the path, or known before the run".into())
    } else {
        Ok(expanded)
    }
}
