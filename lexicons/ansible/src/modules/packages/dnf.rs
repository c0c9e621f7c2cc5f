//! What `machine.package` cannot ask of dnf or yum, and rpm's files and keys.

use super::script::{Script, Way, either, is_latest, joined, refresh, switches, text, with_variables, words};
use crate::Carried;
use crate::modules::{Call, Step};
use crate::read::paths;
use crate::values::expr::Expr;

/// The arguments that only a command can honour.
pub const OWN: &str = "exclude enablerepo disablerepo disable_excludes disable_gpg_check enable_plugin disable_plugin \
    skip_broken nobest allowerasing update_only security bugfix releasever conf_file";

pub const REFRESH: &str =
    "dnf=$(command -v dnf || echo yum)\n\"$dnf\" -y $OPTIONS clean expire-cache\n\"$dnf\" -y $OPTIONS makecache";

/// `missing` prints what is not installed. As under Ansible, a newer version will do unless `DOWNGRADE` is set.
const PACKAGES: &str = r#"set -f
export LC_ALL=C
dnf=$(command -v dnf || echo yum)
installed() { rpm -q -- "$1" >/dev/null || rpm -q --whatprovides -- "$1" >/dev/null || test -n "$(rpm -qa -- "$1")"; }
has_newer() {
  name=$(echo "$1" | sed -E 's/-[0-9]+\.[0-9][^-]*(-[0-9][^-]*)?$//')
  [ -z "$DOWNGRADE" ] && [ "$name" != "$1" ] && rpm -q -- "$name" >/dev/null &&
    [ "$({ echo "$1"; rpm -q --qf '%{name}-%{version}-%{release}\n' -- "$name"; } | sort -V | tail -n 1)" != "$1" ]
}
missing() { for spec in $PACKAGES; do installed "$spec" || has_newer "$spec" || echo "$spec"; done; }
is_current() (
  logs=$(mktemp -d) && trap 'rm -rf "$logs"' EXIT && "$dnf" -q -C --setopt=logdir="$logs" $OPTIONS $KINDS check-update "$@"
)"#;

const WAYS: [Way; 3] = [
    Way {
        states: "present|installed",
        is_done: r#"test -z "$(missing)""#,
        change: r#"[ -z "$REFRESH" ] || "$dnf" -y $OPTIONS clean expire-cache
"$dnf" -y $OPTIONS $RESOLUTION install $(missing)"#,
    },
    Way {
        states: "latest",
        is_done: r#"test -z "$PACKAGES" || { test -n "$UPDATE_ONLY" -o -z "$(missing)" && is_current $PACKAGES; }"#,
        change: r#"left=$(missing)
[ -n "$UPDATE_ONLY" ] || [ -z "$left" ] || "$dnf" -y $OPTIONS $RESOLUTION install $left
left=$(for spec in $PACKAGES; do ! installed "$spec" || echo "$spec"; done)
[ -z "$left" ] || "$dnf" -y $OPTIONS $RESOLUTION $KINDS upgrade $left"#,
    },
    Way {
        states: "absent|removed",
        is_done: r#"rpm -qa rpm >/dev/null && test -z "$(for spec in $PACKAGES; do rpm -q -- "$spec" >/dev/null && echo "$spec"; rpm -qa -- "$spec"; done)""#,
        change: r#""$dnf" -y $OPTIONS --setopt=clean_requirements_on_remove="$AUTOREMOVE" remove $PACKAGES"#,
    },
];
const EVERYTHING: Way =
    Way { states: "latest", is_done: "is_current", change: r#""$dnf" -y $OPTIONS $RESOLUTION $KINDS upgrade"# };

/// `names` has spaces between the packages.
pub fn command(call: &mut Call, names: Expr, updates: bool) -> Carried<()> {
    let state = text(call, "state", "present");
    let mut options = vec![switches(call, &[("disable_gpg_check", "--nogpgcheck")])];
    // Ansible disables before it enables.
    for (name, option) in [
        ("disablerepo", "disablerepo"),
        ("enablerepo", "enablerepo"),
        ("exclude", "exclude"),
        ("disable_excludes", "disableexcludes"),
        ("disable_plugin", "disableplugin"),
        ("enable_plugin", "enableplugin"),
        ("releasever", "releasever"),
        ("conf_file", "config"),
    ] {
        let Some(value) = words(call, name) else { continue };
        let with_commas = value
            .literal()
            .map_or(value.clone().filter("replace", [" ".into(), ",".into()]), |it| it.replace(' ', ",").into());
        options.push(Expr::choose(
            value.binary("==", ""),
            "".into(),
            Expr::fill(&format!(" --{option}=@"), [with_commas]),
        ));
    }
    let (options, latest) = (Expr::text(options), is_latest(&state));
    if latest != false.into() {
        let key = r#"dnf-$(echo "$OPTIONS" | cksum | cut -d' ' -f1)"#;
        let step = refresh(call, &format!("set -f\n{REFRESH}"), "/etc/yum.repos.d", key, latest);
        let step = with_variables(call, step, vec![("OPTIONS", options.clone())])?;
        call.add(step)?;
    }
    let resolution = [("skip_broken", "--skip-broken"), ("nobest", "--nobest"), ("allowerasing", "--allowerasing")];
    let weak = either(call, "install_weak_deps", true, "", " --setopt=install_weak_deps=0");
    let variables = vec![
        ("PACKAGES", names.clone()),
        ("OPTIONS", options),
        ("RESOLUTION", Expr::text([switches(call, &resolution), weak])),
        ("KINDS", switches(call, &[("security", "--security"), ("bugfix", "--bugfix")])),
        ("DOWNGRADE", either(call, "allow_downgrade", false, "yes", "")),
        ("UPDATE_ONLY", either(call, "update_only", false, "yes", "")),
        ("AUTOREMOVE", either(call, "autoremove", false, "1", "0")),
        ("REFRESH", if updates { "yes" } else { "" }.into()),
    ];
    let ways = if names == "*".into() { &[EVERYTHING][..] } else { &WAYS };
    let step = Script { shared: PACKAGES, ways }.step(call, names, state, variables)?;
    call.add(step)
}

const INSTALLED: &str = r#"all=$(rpm -qa --qf '\{"name": "%{name}", "epoch": "%{epochnum}", "version": "%{version}", "release": "%{release}", "arch": "%{arch}", "nevra": "%{epochnum}:%{name}-%{version}-%{release}.%{arch}", "envra": "%{epochnum}:%{name}-%{version}-%{release}.%{arch}", "repo": "@System", "yumstate": "installed"\}\n')
printf '[%s]\n' "$(echo "$all" | grep -v '^{"name": "gpg-pubkey"' | sort | paste -sd, -)""#;

/// Any other list would need a refresh of the index while planning.
pub fn list(call: &mut Call, what: &Expr) -> Carried<()> {
    if *what != "installed".into() || call.is_triggered {
        return Err(format!("`list` of `{}` has a counterpart only for `installed`", call.module));
    }
    call.result.push(("results".into(), call.output("json")));
    call.add(Step::new("probe").field("command", Some(INSTALLED.into())))
}

/// As under Ansible, a newer version that is installed stays, and the file must be signed.
pub fn rpm_file(call: &mut Call, mut file: Expr) -> Carried<()> {
    call.state("present installed=present")?;
    let checks = u8::from(!call.switch("disable_gpg_check", false)?);
    if call.is_always(&file, |it| it.contains("://")) {
        let name = file.literal().map_or(file.clone().filter("basename", []), |it| paths::file_name(&it).into());
        let url = std::mem::replace(&mut file, Expr::fill("/var/cache/rpm-files/@", [name]));
        call.note("the package is downloaded once, to /var/cache/rpm-files, and kept there");
        call.add(Step::about("download", "path", file.clone()).field("url", Some(url)))?;
    }
    let install = format!(
        "\"$(command -v dnf || echo yum)\" install -y --setopt=localpkg_gpgcheck={checks} {}\"$FILE\"",
        if checks == 0 { "--nogpgcheck " } else { "" }
    );
    let is_installed = r#"LC_ALL=C rpm -U --test --nodeps --nosignature "$FILE" 2>&1 | grep -q 'is already installed'"#;
    let step = Step::guarded(file.clone(), install.into(), is_installed.into());
    call.add(step.field("env", Some(Expr::map([("FILE", file)]))))
}

const SWITCHES: &str = r#"set -f
differing() (
  logs=$(mktemp -d) && trap 'rm -rf "$logs"' EXIT && said=$(LC_ALL=C dnf -q -C --setopt=logdir="$logs" repolist "--$STATE") &&
    for repo in $REPOS; do echo "$said" | cut -d' ' -f1 | grep -qxF -e "$repo" || echo "$repo"; done
)"#;
const SWITCH: Way = Way {
    states: "enabled|disabled",
    is_done: r#"left=$(differing) && test -z "$left""#,
    change: "left=$(differing)\ndnf config-manager -y \"--set-$STATE\" $left",
};

pub fn config_manager(call: &mut Call) -> Carried<()> {
    let names = words(call, "name").ok_or("`dnf_config_manager` has a counterpart only with `name`")?;
    Script { shared: SWITCHES, ways: &[SWITCH] }.add(call, names.clone(), vec![("REPOS", names)])
}

/// `load` sets the key's `id`, and its `text` unless only an id is given. What is checked is what is imported.
/// gpg gets no command, since older ones lack `--show-keys`.
const KEYS: &str = r#"show() (
  home=$(mktemp -d) && trap 'rm -rf "$home"' EXIT &&
    gpg -q --homedir "$home" --batch --with-colons --with-fingerprint --with-fingerprint
)
load() {
  case $KEY in
    *://*) text=$(curl -fsSL -- "$KEY") ;;
    */*) text=$(cat -- "$KEY") ;;
    *) text= id=$(echo "${KEY#0[xX]}" | tr a-f A-F) ;;
  esac || return
  [ -z "$text" ] || id=$(printf '%s\n' "$text" | show | awk -F: '$1 == "pub" { print $5; exit }')
  echo "$id" | grep -qxE '[0-9A-F]{8,}' || { echo "$KEY is not a key" >&2; false; }
}
held() {
  all=$(rpm -qa gpg-pubkey) || return
  for package in $all; do
    keys=$(rpm -q --qf '%{description}' "$package" | show) || return
    ! echo "$keys" | grep -q "^fpr:.*$id:" || echo "$package"
  done
}"#;

const KEY_WAYS: [Way; 2] = [
    Way {
        states: "present",
        is_done: r#"load && found=$(held) && test -n "$found""#,
        change: r#"load
for wanted in $(echo "$FINGERPRINTS" | tr -d ' ' | tr a-f, 'A-F '); do
  printf '%s\n' "$text" | show | grep -q "^fpr:*$wanted:" || { echo "$KEY does not have the fingerprint $wanted" >&2; exit 1; }
done
file=$(mktemp)
trap 'rm -f "$file"' EXIT
printf '%s\n' "$text" >"$file"
rpm --import "$file""#,
    },
    Way {
        states: "absent",
        is_done: r#"load && found=$(held) && test -z "$found""#,
        change: "load\nfound=$(held)\nrpm --erase --allmatches $found",
    },
];

pub fn rpm_key(call: &mut Call) -> Carried<()> {
    let key = call.needed("key")?;
    let fingerprints = call.list("fingerprint").map(|it| joined(call.or_else(it, Expr::list([])), ","));
    let variables = vec![("KEY", key.clone()), ("FINGERPRINTS", fingerprints.unwrap_or("".into()))];
    Script { shared: KEYS, ways: &KEY_WAYS }.add(call, key, variables)
}
