//! Packages of Arch Linux, which `machine.package` does not manage.

use super::{Call, Step};
use crate::Carried;
use crate::values::expr::Expr;
use crate::values::possible::as_text;

/// Sets `names`, with each group replaced by its members.
const NAMES: &str = r#"set -f
names=$(for name in $NAMES; do pacman -Sgq -- "$name" 2>/dev/null || echo "$name"; done)"#;
const MISSING: &str = "left=$(test -z \"$names\" || pacman -T -- $names) || test $? = 127";
const INSTALLED: &str = r#"all=$(pacman -Qq || true)
left=$(for name in $names; do printf '%s\n' "$all" | grep -xF -e "$name" || true; done)"#;

pub fn pacman(call: &mut Call) -> Carried<()> {
    if call.switch("update_cache", false)? {
        call.note("the index is refreshed on every apply, as under Ansible, so no plan is empty");
        call.add(Step::always("pacman -Sy".into()))?;
    }
    let Some(names) = call.list("name pkg package") else {
        return if call.steps.is_empty() { Err("`pacman` has a counterpart only with `name`".into()) } else { Ok(()) };
    };
    let lists = call.possible(&names);
    let mut known = lists.iter().flat_map(|it| it.as_array().cloned().unwrap_or_default()).map(|it| as_text(&it));
    if known.any(|name| name.contains('/') || name.contains(".pkg.tar")) {
        return Err("a package of `pacman` has a counterpart only by its plain name".into());
    }
    let names = names.filter("join", [" ".into()]);
    for (state, when) in call.cases("state", "present")? {
        let (left, change) = match state.as_str() {
            "present" | "installed" => (MISSING, "-S --needed"),
            "absent" | "removed" => (INSTALLED, "-R"),
            other => return Err(format!("`state: {other}` of `pacman` has no counterpart")),
        };
        let command = format!("{NAMES}\n{left}\ntest -z \"$left\" || pacman {change} --noconfirm -- $left");
        let step = Step::guarded(names.clone(), command.into(), format!("{NAMES}\n{left} && test -z \"$left\"").into());
        call.add(step.field("env", Some(Expr::map([("NAMES", names.clone())]))).only_if(when))?;
    }
    Ok(())
}
