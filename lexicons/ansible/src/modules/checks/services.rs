//! `service_facts`.

use super::fields;
use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::Expr;
use crate::values::facts::SERVICES;
use crate::values::variables::{Rank, Values};

/// Prints the services as Ansible gives them. Until the last step, each is a line with its source, name and states.
const LIST: &str = r#"export LC_ALL=C
for other in chkconfig initctl rc-status; do
  ! command -v $other >/dev/null || { echo "cannot list the services of a machine with $other" >&2; exit 1; }
done
scripts=$(service --status-all 2>/dev/null | sed -n 's/^ *\[ + \] *\(.*\)/sysv \1 running/p; s/^ *\[ - \] *\(.*\)/sysv \1 stopped/p')
units= files=
if [ -d /run/systemd/system ]; then
  units=$(systemctl list-units --no-pager --no-legend --type service --all --plain) || exit
  files=$(systemctl list-unit-files --no-pager --no-legend --type service --all) || exit
fi
test -n "$scripts$units$files" || { echo 'found no services of systemd or in /etc/init.d' >&2; exit 1; }
{
  printf '%s\n' "$scripts"
  printf '%s\n' "$units" | awk 'NF { status = ($2 == "not-found" || $2 == "masked") ? $2 : $3
    print "systemd", $1, ($4 == "running" ? "running" : "stopped"), status }'
  printf '%s\n' "$files" | while read -r name status _; do
    state=
    case $name in '') continue ;; esac
    case " $units" in *[[:space:]]"$name "*) ;; *) state=$(systemctl show --property=ActiveState -- "$name" 2>/dev/null) ;; esac
    state=${state#ActiveState=}
    printf 'systemd %s %s %s\n' "$name" "${state:-unknown}" "$status"
  done
} | sed 's/[\\"]/\\&/g' | awk '
NF && !($2 in source) { source[$2] = $1; state[$2] = $3 }
NF > 3 && status[$2] !~ /^(not-found|masked|failed)$/ { status[$2] = $4 }
END { for (name in source) {
    printf "%s\"%s\": {\"name\": \"%s\", \"state\": \"%s\", ", (n++ ? ", " : "{"), name, name, state[name]
    printf "%s\"source\": \"%s\"}", (status[name] == "" ? "" : "\"status\": \"" status[name] "\", "), source[name] }
  print "}" }'"#;

pub fn service_facts(call: &mut Call) -> Carried<()> {
    if call.cx.items.is_some() || call.is_triggered || call.cx.keyword("delegate_to").is_some() {
        return Err("`service_facts` has no counterpart in a loop, after a change, or with `delegate_to`".into());
    } else if call.task.get("until").is_some() {
        return Err("`until` has no counterpart for `service_facts`; use a `machine.wait` for the service".into());
    }
    call.note("this asks systemd and `service --status-all`, also while planning; with another init system it fails");
    let services = call.output("json");
    call.user = None;
    call.result = fields([("ansible_facts", Expr::map([("services", services.clone())]))]);
    let values = Values::Computed(["services", SERVICES].map(|name| (name.into(), Ok(services.clone()))).into());
    call.converter.remember(call.cx, Rank::Facts, Expr::all(call.conditions.clone()), values);
    call.add(Step::new("probe").field("command", Some(LIST.into())))
}
