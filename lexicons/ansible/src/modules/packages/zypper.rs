//! SUSE's packages and repositories.

use super::script::{Script, Way, either, is_latest, possible_items, refresh, switches, text, with_variables, words};
use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::Expr;

/// Even a dry run logs and rebuilds caches, so it gets a copy of them.
const PACKAGES: &str = r#"set -f
export LC_ALL=C
is_idle() (
  work=$(mktemp -d) && trap 'rm -rf "$work"' EXIT && { cp -a /var/cache/zypp/solv/. "$work" 2>/dev/null || true; } &&
    said=$(ZYPP_LOGFILE=/dev/null ZYPP_READONLY_HACK=1 zypper -n --no-refresh --solv-cache-dir "$work" "$@") &&
    case $said in *'Nothing to do.'*) ;; *) false ;; esac
)
is_removable() { case $PACKAGES in *[\<=\>]*) false ;; esac; }
is_installed() {
  rpm -q --quiet -- "$1" || is_idle --disable-repositories install -D -t package -- "$1" 2>/dev/null
}"#;

const PRESENT: Way = Way {
    states: "present|installed",
    is_done: r#"left=$(for name in $PACKAGES; do is_installed "$name" || echo "$name"; done) && test -z "$left""#,
    change: r#"left=$(for name in $PACKAGES; do is_installed "$name" || echo "$name"; done)
case $left in *[\<=\>]*) OPTIONS="$OPTIONS --oldpackage" ;; esac
[ -z "$REFRESH" ] || zypper -n $GLOBAL refresh
zypper -n $GLOBAL install -t package -l $OPTIONS -- $left || test $? = 102"#,
};
const LATEST: Way = Way {
    states: "latest",
    is_done: r#"test -z "$PACKAGES" || is_idle $GLOBAL install -D -t package -l $OPTIONS -- $PACKAGES"#,
    change: r#"[ "$PACKAGES" != '*' ] || { echo 'this would install every package; import the task again' >&2; exit 1; }
zypper -n $GLOBAL install -t package -l $OPTIONS -- $PACKAGES || test $? = 102"#,
};
/// Only the very name counts here, and not a package that provides it.
const ABSENT: Way = Way {
    states: "absent|removed",
    is_done: r#"is_removable && left=$(rpm -qa $PACKAGES) && { test -z "$PACKAGES" || test -z "$left"; }"#,
    change: r#"is_removable || { echo 'a package can be removed only by its plain name' >&2; exit 1; }
left=$(for name in $PACKAGES; do rpm -qa --qf '%{name}\n' "$name"; done)
[ -z "$left" ] || zypper -n $GLOBAL remove -t package $REMOVAL -- $left || test $? = 102"#,
};
/// zypper exits with 103 when it has upgraded itself, and has to be run again.
const EVERYTHING: [Way; 2] = [
    Way {
        states: "latest",
        is_done: r#"is_idle $GLOBAL update -D -t package -l $OPTIONS"#,
        change: r#"upgrade() { zypper -n $GLOBAL update -t package -l $OPTIONS; }
upgrade || case $? in 102) ;; 103) upgrade || test $? = 102 ;; *) false ;; esac"#,
    },
    Way {
        states: "dist-upgrade",
        is_done: r#"is_idle $GLOBAL dist-upgrade -D -l $OPTIONS $VENDORS"#,
        change: r#"zypper -n $GLOBAL dist-upgrade -l $OPTIONS $VENDORS || test $? = 102"#,
    },
];

pub fn package(call: &mut Call) -> Carried<()> {
    let names = words(call, "name pkg").ok_or("`name` is missing")?;
    let (state, kind) = (text(call, "state", "present"), text(call, "type", "package"));
    let all = possible_items(call, &names).join(" ");
    let is_everything = all == "*";
    let is_odd = |name: &str| name.starts_with(['-', '~', '+']) || name.contains("://") || name.ends_with(".rpm");
    if all.split(' ').any(is_odd) {
        return Err(
            "a package of `zypper` has no counterpart as a file, an address, or with `+` or `-` before it".into()
        );
    } else if !call.is_always(&kind, |it| it == "package") {
        return Err("`zypper` has a counterpart only for the type `package`".into());
    } else if !call.is_always(&state, |it| it != "absent" && it != "removed") && all.contains(['<', '=', '>']) {
        return Err("`zypper` has a counterpart for removing a package only by its plain name".into());
    } else if call.switch("force", false)? {
        return Err("the argument `force` of `zypper` has no counterpart".into());
    }
    call.ignore("quiet simple_errors");
    let trust = [("disable_gpg_check", "--no-gpg-checks"), ("auto_import_keys", "--gpg-auto-import-keys")];
    let global = Expr::fill("@ @", [switches(call, &trust), text(call, "extra_args_precommand", "")]);
    let extra = text(call, "extra_args", "");
    let resolution = [
        ("force_resolution", "--force-resolution"),
        ("oldpackage", "--oldpackage"),
        ("replacefiles", "--replacefiles"),
    ];
    let recommends = either(call, "disable_recommends", true, "--no-recommends", "");
    let options = Expr::fill("@@ @", [recommends, switches(call, &resolution), extra.clone()]);
    let (updates, latest) = (either(call, "update_cache refresh", false, "yes", ""), is_latest(&state));
    if latest != false.into() {
        // zypper refreshes most repositories by itself, which a guard may not.
        let step = refresh(call, "zypper -n $GLOBAL refresh", "/etc/zypp/repos.d", "zypper", latest);
        let step = with_variables(call, step, vec![("GLOBAL", global.clone())])?;
        call.add(step)?;
    }
    let variables = vec![
        ("PACKAGES", names.clone()),
        ("REFRESH", updates),
        ("GLOBAL", global),
        ("OPTIONS", options),
        ("REMOVAL", Expr::fill("@ @", [switches(call, &[("clean_deps", "--clean-deps")]), extra])),
        ("VENDORS", switches(call, &[("allow_vendor_change", "--allow-vendor-change")])),
    ];
    if is_everything && names.literal().is_none() {
        call.note("this upgrades everything, whatever its `name` is changed to");
    }
    let ways = if is_everything { &EVERYTHING[..] } else { &[PRESENT, LATEST, ABSENT] };
    let step = Script { shared: PACKAGES, ways }.step(call, names, state, variables)?;
    call.add(step)
}

/// `load` reads a `.repo` file into the variables. `matching` prints each repository that has the alias or the
/// address, after `same` or `other`.
const REPOSITORIES: &str = r#"export LC_ALL=C
load() {
  case $URL in *.repo) ;; *) return 0 ;; esac
  case $URL in http://* | https://*) file=$(curl -fsSL -- "$URL") ;; *) file=$(cat -- "$URL") ;; esac || return
  file=$(printf '%s\n' "$file" | tr -d '\r')
  option() { printf '%s\n' "$file" | sed -n "s/^$1 *= *//p" | grep . || printf %s "$2"; }
  ALIAS=$(printf '%s\n' "$file" | sed -n 's/^\[\(.*\)\] *$/\1/p') URL=$(option baseurl)
  TITLE=$(option name "$TITLE") ENABLED=$(option enabled "$ENABLED") IMPORT=$(option gpgkey "$IMPORT")
  AUTOREFRESH=$(option autorefresh "$AUTOREFRESH") GPGCHECK=$(option gpgcheck "$GPGCHECK")
  [ -n "$URL" ] && [ "$(printf '%s\n' "$ALIAS" | grep -c .)" = 1 ] || { echo 'expected one repository, with a baseurl' >&2; false; }
}
matching() {
  all=$(ZYPP_LOGFILE=/dev/null ZYPP_READONLY_HACK=1 zypper -q -n --no-refresh repos --export -) || test $? = 6 || return
  printf '%s\n[\n' "$all" | awk '
    function plain(url) { gsub(/%2F/, "/", url); sub(/:\/\/\//, ":/", url); sub(/\/+$/, "", url); return url }
    function fits(key, name, usual) { return ENVIRON[name] == "" || ENVIRON[name] == (key in has ? has[key] : usual) }
    /^\[/ {
      by_alias = alias == ENVIRON["ALIAS"]; by_url = ENVIRON["URL"] != "" && plain(has["baseurl"]) == plain(ENVIRON["URL"])
      same = by_alias && by_url && fits("name", "TITLE", alias) && fits("priority", "PRIORITY", 99) &&
        fits("enabled", "ENABLED", 1) && fits("autorefresh", "AUTOREFRESH", 0) && fits("gpgcheck", "GPGCHECK", 1)
      if (alias != "" && (by_alias || by_url)) print (same ? "same" : "other"), alias
      alias = substr($0, 2, length($0) - 2); split("", has); next
    }
    (at = index($0, "=")) { has[substr($0, 1, at - 1)] = substr($0, at + 1) }'
}
remove() {
  found=$(matching)
  [ -n "$OVERWRITE" ] || [ "$(echo "$found" | wc -l)" = 1 ] || { echo "several repositories match: $found" >&2; exit 1; }
  echo "$found" | while read -r _ alias; do [ -z "$alias" ] || zypper -n removerepo "$alias"; done
}"#;

const REPOSITORY_WAYS: [Way; 2] = [
    Way {
        states: "present",
        is_done: r#"load && found=$(matching) && test "$found" = "same $ALIAS""#,
        change: r#"load
[ -n "$ALIAS" ] && [ -n "$URL" ] || { echo 'a repository needs a name and an address' >&2; exit 1; }
remove
set -- ${TITLE:+--name "$TITLE"} ${PRIORITY:+--priority "$PRIORITY"}
[ "$ENABLED" != 0 ] || set -- "$@" --disable
[ "$AUTOREFRESH" != 1 ] || set -- "$@" --refresh
if [ "$GPGCHECK" = 1 ]; then set -- "$@" --gpgcheck; else set -- "$@" --no-gpgcheck; fi
zypper -n addrepo --check "$@" -- "$URL" "$ALIAS"
# Without its key the repository must not read as done.
[ -z "$IMPORT" ] || [ "$ENABLED" = 0 ] || zypper -n --gpg-auto-import-keys refresh --force -r "$ALIAS" ||
  { zypper -n removerepo "$ALIAS"; exit 1; }"#,
    },
    Way { states: "absent", is_done: r#"load && found=$(matching) && test -z "$found""#, change: "load\nremove" },
];

pub fn repository(call: &mut Call) -> Carried<()> {
    let (alias, url) = (text(call, "name", ""), text(call, "repo", ""));
    let imports = either(call, "auto_import_keys", false, "yes", "");
    let (refreshes, is_all) = (call.switch("runrefresh", false)?, alias == "*".into() || url == "*".into());
    let has_password = |url: &str| url.split('/').nth(2).and_then(|it| it.split_once('@')).is_some();
    if is_all && !refreshes {
        return Err("`*` needs `runrefresh`".into());
    } else if !call.is_always(&url, |it| !has_password(it)) {
        return Err("an address with a login has no counterpart, since zypper does not show it again".into());
    }
    let state = text(call, "state", "present");
    if !is_all {
        let variables = vec![
            ("ALIAS", alias.clone()),
            ("URL", url.clone()),
            ("TITLE", text(call, "description", "")),
            ("PRIORITY", text(call, "priority", "")),
            ("ENABLED", either(call, "enabled", true, "1", "0")),
            ("AUTOREFRESH", either(call, "autorefresh refresh", true, "1", "0")),
            ("GPGCHECK", either(call, "disable_gpg_check", false, "0", "1")),
            ("IMPORT", imports.clone()),
            ("OVERWRITE", either(call, "overwrite_multiple", false, "yes", "")),
        ];
        let identity = if alias == "".into() { url } else { alias.clone() };
        let script = Script { shared: REPOSITORIES, ways: &REPOSITORY_WAYS };
        let step = script.step(call, identity, state.clone(), variables)?;
        call.add(step)?;
    }
    if refreshes {
        call.note("`runrefresh` runs on every apply, as under Ansible, so no plan is empty");
        let command = r#"zypper -n ${IMPORT:+--gpg-auto-import-keys} refresh --force ${ALIAS:+-r "$ALIAS"}"#;
        let step = Step { is_preparation: true, ..Step::always(command.into()) };
        let variables = vec![("ALIAS", if is_all { "".into() } else { alias }), ("IMPORT", imports)];
        let step = with_variables(call, step.only_if(state.binary("==", "present")), variables)?;
        call.add(step)?;
    }
    Ok(())
}
