//! What `machine.package` cannot ask of apt, and dpkg's selections and answers.

use super::script::{self, Script, Way, either, is_latest, switches, text, uses_any};
use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::Expr;
use crate::values::possible::is_text;

/// The arguments that only a command can honour.
pub const OWN: &str = "default_release default-release force allow_unauthenticated allow-unauthenticated only_upgrade \
    allow_change_held_packages fail_on_autoremove";

/// `wanted` and `unwanted` print what apt has to be asked for. The mark on a `policy-rc.d` tells one that an
/// interrupted run left from the machine's own.
const PACKAGES: &str = r#"set -f
export LC_ALL=C DEBIAN_FRONTEND=noninteractive DEBIAN_PRIORITY=critical
quiet='-o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= -o Dir::Log::Planner='
policy=/usr/sbin/policy-rc.d mark='# Only while Lectern runs apt.'
listed() { dpkg-query -W -f '${db:Status-Status} ${binary:Package} ${Version}\n' -- "$1" 2>/dev/null || test $? = 1; }
wanted() {
  for spec in $PACKAGES; do
    pattern=${spec%%[>=]*} names=${spec%%[>=]*}
    case $pattern in *[*?[]*)
      names=$(apt-cache $quiet pkgnames | while read -r name; do case $name in $pattern) echo "$name" ;; esac; done) ;;
    esac
    for name in ${names:-$pattern}; do
      version=$(listed "$name" | sed -n 's/^installed [^ ]* //p' | head -n 1)
      case $STATE:$spec in
        present:*'>='*) dpkg --compare-versions "$version" ge "${spec#*=}" || echo "$name" ;;
        *'>='*) echo "$name" ;;
        *=*) echo "$name=${spec#*=}" ;;
        present:*) [ -n "$version" ] || echo "$name" ;;
        *) echo "$name" ;;
      esac
    done
  done
}
is_too_old() {
  for spec in $PACKAGES; do
    case $spec in *'>='*) dpkg --compare-versions "$(listed "${spec%>=*}" | sed -n 's/^installed [^ ]* //p' | head -n 1)" ge "${spec#*=}" || return 0 ;; esac
  done
  false
}
check_candidates() {
  for spec in $PACKAGES; do
    case $spec in *'>='*)
      candidate=$(apt-cache ${RELEASE:+-t "$RELEASE"} policy -- "${spec%>=*}" | sed -n 's/^ *Candidate: \([0-9]\)/\1/p')
      dpkg --compare-versions "$candidate" ge "${spec#*=}" || { echo "no candidate for $spec" >&2; exit 1; } ;;
    esac
  done
}
unwanted() {
  for spec in $PACKAGES; do
    found=$(listed "${spec%%=*}") || return
    echo "$found" | while read -r status name version; do
      case $status:$PURGE in :* | not-installed:* | config-files:) continue ;; esac
      case $spec in *=*) case $version in ${spec#*=}) echo "$name" ;; esac ;; *) echo "$name" ;; esac
    done
  done
}
is_idle() {
  said=$(apt-get -s $quiet $OPTIONS ${RELEASE:+-t "$RELEASE"} "$@") && ! echo "$said" | grep -q '^\(Inst\|Remv\|Conf\) '
}
is_tidy() { ! grep -qsxF "$mark" $policy; }
tidy() { is_tidy || if [ -e $policy.saved ] || [ -L $policy.saved ]; then mv -f $policy.saved $policy; else rm $policy; fi; }
change() {
  tidy
  if [ -n "$POLICY" ]; then
    trap tidy EXIT
    trap 'exit 1' HUP INT TERM
    rm -f $policy.saved
    [ ! -e $policy ] || cp -a $policy $policy.saved
    printf '#!/bin/sh\n%s\nexit %d\n' "$mark" "$POLICY" >$policy.new
    chmod 755 $policy.new
    mv -f $policy.new $policy
  fi
  for option in $(echo "$DPKG_OPTIONS" | tr , ' '); do set -- -o "Dpkg::Options::=--$option" "$@"; done
  apt-get -q -y -o DPkg::Lock::Timeout=300 $OPTIONS ${RELEASE:+-t "$RELEASE"} "$@"
}"#;

const WAYS: [Way; 3] = [
    Way {
        states: "present|latest",
        is_done: r#"is_tidy && ! is_too_old && left=$(wanted) && { test -z "$left" || is_idle install -- $left; }"#,
        change: "[ -z \"$REFRESH\" ] || apt-get -q update\ncheck_candidates\nchange install -- $(wanted)",
    },
    Way {
        states: "absent",
        is_done: r#"is_tidy && left=$(unwanted) && test -z "$left""#,
        change: "left=$(unwanted)\nchange remove $PURGE -- $left",
    },
    Way {
        states: "build-dep",
        is_done: "is_tidy && is_idle build-dep -- $PACKAGES",
        change: "[ -z \"$REFRESH\" ] || apt-get -q update\nchange build-dep -- $PACKAGES",
    },
];

pub const USUAL_DPKG_OPTIONS: &str = "force-confdef,force-confold";

/// Whether the arguments ask for more than `machine.package` does.
pub fn needs_command(call: &Call) -> bool {
    let may_be = |names: &str, test: &dyn Fn(&str) -> bool| {
        call.given(names).any(|value| !call.is_always(value, |it| !test(it)))
    };
    uses_any(call, OWN)
        || call.given("policy_rc_d").any(|value| call.possible(value).iter().any(|it| !it.is_null()))
        || call.given("dpkg_options").next().is_some()
        || may_be("state", &|it| it == "build-dep")
        || (uses_any(call, "purge") && may_be("state", &|it| it == "absent"))
}

/// `names` has spaces between the packages.
pub fn command(call: &mut Call, names: Expr, updates: bool) -> Carried<()> {
    let state = text(call, "state", "present");
    let flags = [
        ("force", "--allow-unauthenticated --allow-downgrades --allow-remove-essential --allow-change-held-packages"),
        ("allow_unauthenticated allow-unauthenticated", "--allow-unauthenticated"),
        ("allow_downgrade allow-downgrade allow_downgrades allow-downgrades", "--allow-downgrades"),
        ("allow_change_held_packages", "--allow-change-held-packages"),
        ("only_upgrade", "--only-upgrade"),
        ("fail_on_autoremove", "--no-remove"),
        ("autoremove", "--auto-remove"),
    ];
    let recommends = call.flag("install_recommends install-recommends").map_or("".into(), |flag| {
        let option = Expr::choose(flag.clone(), " --install-recommends".into(), " --no-install-recommends".into());
        let may_be_omitted = call.possible(&flag).iter().any(|it| it.is_null());
        Expr::choose(if may_be_omitted { flag.test("none") } else { false.into() }, "".into(), option)
    });
    let latest = is_latest(&state);
    if updates && latest != false.into() {
        let step = script::refresh(call, "apt-get -q update", "/etc/apt", "apt", latest);
        call.add(step)?;
    }
    let purges = call.flag("purge").map_or(false.into(), |it| call.or_else(it, false.into()));
    let loses_data = purges.clone().binary("and", state.clone().binary("==", "absent"));
    let variables = vec![
        ("PACKAGES", names.clone()),
        ("OPTIONS", Expr::text([switches(call, &flags), recommends])),
        ("DPKG_OPTIONS", text(call, "dpkg_options", USUAL_DPKG_OPTIONS)),
        ("RELEASE", text(call, "default_release default-release", "")),
        ("POLICY", text(call, "policy_rc_d", "")),
        ("PURGE", Expr::choose(purges, "--purge".into(), "".into())),
        ("REFRESH", if updates { "yes" } else { "" }.into()),
    ];
    let step = Script { shared: PACKAGES, ways: &WAYS }.step(call, names, state, variables)?;
    call.add(step.loses_data(loses_data))
}

/// `clean` and `autoclean`.
pub fn clean(call: &mut Call) -> Carried<()> {
    for verb in ["clean", "autoclean"] {
        if call.switch(verb, false)? {
            let is_done = match verb {
                "clean" => r#"left=$(find /var/cache/apt/archives -name '*.deb') && test -z "$left""#,
                _ => {
                    "said=$(LC_ALL=C apt-get -s -o Dir::Cache::pkgcache= -o Dir::Cache::srcpkgcache= autoclean) && \
                     ! echo \"$said\" | grep -q '^Del '"
                }
            };
            call.add(Step::command(format!("apt-get {verb}").into()).field("unless", Some(is_done.into())))?;
        }
    }
    Ok(())
}

/// dpkg only warns of a package that it does not know, which the guard then shows.
const SELECTION: Way = Way {
    states: "install|hold|deinstall|purge",
    is_done: r#"test "$(dpkg --get-selections -- "$PACKAGE" | awk '{ print $2; exit }')" = "$STATE""#,
    change: r#"[ -n "$(dpkg --get-selections -- "$PACKAGE")" ] || { echo "dpkg does not know $PACKAGE" >&2; exit 1; }
printf '%s %s\n' "$PACKAGE" "$STATE" | dpkg --set-selections"#,
};

pub fn dpkg_selections(call: &mut Call) -> Carried<()> {
    let (name, selection) = (call.needed("name")?, call.needed("selection")?);
    let step =
        Script { shared: "", ways: &[SELECTION] }.step(call, name.clone(), selection, vec![("PACKAGE", name)])?;
    call.add(step)
}

/// The answer may be a password, so only commands that are built into the shell get it as an argument.
const ANSWER: Way = Way {
    states: "present",
    is_done: r#"if [ "$TYPE" = seen ]; then ask="FGET $QUESTION seen"; else ask="GET $QUESTION"; fi
plain() {
  case $TYPE in
    boolean | seen) tr A-Z a-z ;;
    multiselect) tr , '\n' | sed 's/^ *//' | sort ;;
    *) cat ;;
  esac
}
debconf-show "$PACKAGE" | cut -c3- | cut -d: -f1 | grep -qxF -e "$QUESTION" &&
  said=$(printf '%s\n' "$ask" | debconf-communicate) && said=${said#0} &&
  test "$(printf '%s\n' "${said# }" | plain)" = "$(printf '%s\n' "$ANSWER" | plain)""#,
    change: r#"[ "$(printf '%s\n' "$PACKAGE$QUESTION$TYPE$(printf %s "$ANSWER")" | wc -l)" = 1 ] || { echo 'an answer must be one line' >&2; exit 1; }
[ "$TYPE" != boolean ] || ANSWER=$(printf %s "$ANSWER" | tr A-Z a-z)
printf '%s %s %s %s\n' "$PACKAGE" "$QUESTION" "$TYPE" "$ANSWER" | debconf-set-selections $UNSEEN"#,
};

pub fn debconf(call: &mut Call) -> Carried<()> {
    let question = call.take("question selection setting").ok_or("`debconf` has a counterpart only with `question`")?;
    let value = call.needed("value answer")?;
    let (possible, listed) = (call.possible(&value), value.clone().filter("join", [", ".into()]));
    let single = call.converter.printed(call.cx, value.clone());
    let answer = match () {
        () if !value.uses_item() && possible.iter().all(|it| is_text(it) || it.is_boolean() || it.is_number()) => {
            single
        }
        () if !value.uses_item() && possible.iter().all(|it| it.is_array()) => listed,
        () => {
            let is_list = value.clone().test("sequence").binary("and", value.test("string").negated());
            Expr::choose(is_list, listed, single)
        }
    };
    let sort = call.needed("vtype")?;
    let hidden = if call.is_always(&sort, |it| it != "password") { vec![] } else { vec!["ANSWER"] };
    let variables = vec![
        ("PACKAGE", call.needed("name pkg")?),
        ("QUESTION", question.clone()),
        ("TYPE", sort),
        ("ANSWER", answer),
        ("UNSEEN", either(call, "unseen", false, "-u", "")),
    ];
    let step = Script { shared: "", ways: &[ANSWER] }.step(call, question, "present".into(), variables)?;
    call.add(step.hiding(hidden))
}
