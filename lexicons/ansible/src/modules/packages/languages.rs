//! Packages of Python, Node.js and Ruby.

use super::builds::{add_reporting, optional_word, quoted_words};
use super::script::{Script, Way, drop_unused, either, path, switches, text, uses_any, with_variables};
use crate::Carried;
use crate::modules::{Call, Step, files};
use crate::values::expr::{Expr, Op};

/// The arguments that only a command can honour.
const PIP_OWN: &str = "chdir editable umask";

pub fn pip(call: &mut Call) -> Carried<()> {
    if call.take("use_mirrors").is_some() {
        call.note("`use_mirrors` is left out, since neither pip nor Ansible has it any more");
    }
    let is_forced = call.given("state").any(|state| !call.is_always(state, |it| it != "forcereinstall"));
    if call.is_triggered || is_forced || uses_any(call, PIP_OWN) {
        return pip_command(call);
    }
    drop_unused(call, PIP_OWN);
    let names = call.take("name");
    let step = Step { identity: names.clone().filter(|it| !matches!(it, Expr::Op(Op::List, _))), ..Step::new("pip") };
    let step =
        call.pass(step.field("name", names), "version requirements virtualenv virtualenv_python executable extra_args");
    let step = call.pass_flags(step, "virtualenv_site_packages break_system_packages");
    if call.take("virtualenv_command").is_some_and(|it| !call.is_always(&it, |it| it.contains("venv"))) {
        call.note("the environment is made with `python -m venv`");
    }
    let step = step.fields([("state", call.state("present absent latest")?), ("user", call.user.take())]);
    call.add(step)
}

pub fn npm(call: &mut Call) -> Carried<()> {
    if call.is_triggered && !uses_any(call, "name global") {
        return npm_command(call);
    }
    let name = call.take("name");
    let step =
        call.pass(Step { identity: name.clone(), ..Step::new("npm") }.field("name", name), "version path registry");
    let step = call.pass_flags(step, "global production ci ignore_scripts");
    let step = step.fields([("state", call.state("present absent latest")?), ("user", call.user.take())]);
    call.add(step)
}

/// The arguments are the packages, and the script ends with pip's verb.
const PIP: &str = r#"
[ -z "$MASK" ] || umask "$MASK"
if [ -n "$VENV" ]; then
  [ -e "$VENV/bin/activate" ] || "$PYTHON_PROGRAM" -m venv $SITE_PACKAGES "$VENV"
  PIP_PROGRAM=$VENV/bin/pip
fi
pip() { if [ -n "$PIP_PROGRAM" ]; then "$PIP_PROGRAM" "$@"; else python3 -m pip "$@"; fi; }
for name; do
  shift
  case $WANTED_VERSION in '') ;; [0-9]*) name="$name==$WANTED_VERSION" ;; *) name=$name$WANTED_VERSION ;; esac
  set -- "$@" $EDITABLE "$name"
done
case $STATE in
  present) verb=install ;;
  latest) verb='install -U' ;;
  forcereinstall) verb='install -U --force-reinstall' ;;
  absent) verb='uninstall -y' ;;
  *) echo "unknown state: $STATE" >&2; exit 1 ;;
esac
[ $# = 0 ] && [ -z "$REQUIREMENTS" ] || pip $verb $OPTIONS "$@" ${REQUIREMENTS:+-r "$REQUIREMENTS"} "#;

fn pip_command(call: &mut Call) -> Carried<()> {
    // A comma may also stand within a requirement, as in `django>=4,<5`.
    let has_comma = |name: &Expr| call.possible(name).iter().any(|it| it.as_str().is_some_and(|it| it.contains(',')));
    if call.given("name").any(has_comma) {
        return Err("write a `name` of `pip` that has a comma as a list".into());
    } else if call.take("virtualenv_command").is_some_and(|it| !call.is_always(&it, |it| it.contains("venv"))) {
        call.note("the environment is made with `python -m venv`");
    }
    let names = call.list("name").map_or("".into(), |it| quoted_words(call.or_else(it, Expr::list([]))));
    let extra = call.take("extra_args").map_or("".into(), |it| call.or_else(it, "".into()).filter("command_line", []));
    let (folder, environment) = (path(call, "chdir", "/tmp")?, path(call, "virtualenv", "")?);
    let variables = vec![
        ("STATE", text(call, "state", "present")),
        ("WANTED_VERSION", text(call, "version", "")),
        ("REQUIREMENTS", text(call, "requirements", "")),
        ("VENV", environment),
        ("PYTHON_PROGRAM", text(call, "virtualenv_python", "python3")),
        ("SITE_PACKAGES", switches(call, &[("virtualenv_site_packages", "--system-site-packages")])),
        ("PIP_PROGRAM", text(call, "executable", "")),
        ("OPTIONS", switches(call, &[("break_system_packages", "--break-system-packages")])),
        ("EDITABLE", switches(call, &[("editable", "-e")])),
        ("MASK", text(call, "umask", "")),
    ];
    let step = Step::always(Expr::text(["set --".into(), names, PIP.into(), extra]));
    let step = step.field("cwd", Some(folder));
    let step = with_variables(call, step, variables)?;
    add_reporting(call, step, Expr::from("Successfully ").binary("in", call.output("stdout")))
}

/// A project's dependencies, after a change.
fn npm_command(call: &mut Call) -> Carried<()> {
    let folder = files::path(call, "path")?;
    if call.state("present")?.is_some_and(|state| !call.is_always(&state, |it| it == "present")) {
        return Err("after a change, `npm` has a counterpart only for `state: present`".into());
    }
    drop_unused(call, "name global");
    let flags = switches(call, &[("production", "--production"), ("ignore_scripts", "--ignore-scripts")]);
    let options = Expr::text([flags, optional_word(call, "registry", "--registry ")]);
    let command = match call.switch("ci", false)? {
        true => Expr::fill("npm ci@", [options]),
        false => Expr::fill("npm ls@ >/dev/null 2>&1 || npm install@", [options.clone(), options]),
    };
    let step = Step::always(command).fields([("cwd", Some(folder)), ("user", call.user.take())]);
    let step = with_variables(call, step, Vec::new())?;
    call.add(step)
}

/// `versions` prints them, the newest first. Looking at a source would fill gem's cache.
const GEMS: &str = r#"set -f
[ -z "$INSTALL_DIR" ] || export GEM_HOME="$INSTALL_DIR"
versions() (
  cache=$(mktemp -d) && trap 'rm -rf "$cache"' EXIT && said=$(GEM_SPEC_CACHE=$cache $GEM_PROGRAM list $NORC "$@" -e "$GEM") &&
    echo "$said" | sed -n 's/^[^ ]* (\(.*\))$/\1/p' | tr , '\n' | sed 's/default: //' | awk '{ print $1 }'
)
is_listed() { if [ -n "$1" ]; then echo "$have" | grep -qxF -e "$1"; else test -n "$have"; fi; }
newest() { all=$(versions --remote ${GEM_SOURCE:+--source "$GEM_SOURCE"}) && echo "$all" | grep -m 1 .; }"#;

const GEM_WAYS: [Way; 2] = [
    Way {
        states: "present|latest",
        is_done: r#"have=$(versions) && { [ "$STATE" != latest ] || GEM_VERSION=$(newest); } && is_listed "$GEM_VERSION""#,
        change: r#"[ "$STATE" != latest ] || GEM_VERSION=$(newest) || { echo "no source has $GEM" >&2; exit 1; }
$GEM_PROGRAM install $NORC $OPTIONS $GEM_FORCE ${GEM_VERSION:+--version "$GEM_VERSION"} ${GEM_SOURCE:+--source "$GEM_SOURCE"} \
  ${INSTALL_DIR:+--install-dir "$INSTALL_DIR"} ${GEM_BINDIR:+--bindir "$GEM_BINDIR"} "${GEM_FILE:-$GEM}" ${BUILD_FLAGS:+-- "$BUILD_FLAGS"}"#,
    },
    Way {
        states: "absent",
        is_done: r#"have=$(versions) && ! is_listed "$GEM_VERSION""#,
        change: r#"if [ -n "$GEM_VERSION" ]; then set -- --version "$GEM_VERSION"; else set -- --all; fi
$GEM_PROGRAM uninstall $NORC $GEM_FORCE "$@" --executables ${INSTALL_DIR:+--install-dir "$INSTALL_DIR"} ${GEM_BINDIR:+--bindir "$GEM_BINDIR"} "$GEM""#,
    },
];

pub fn gem(call: &mut Call) -> Carried<()> {
    let (name, state) = (call.needed("name")?, text(call, "state", "present"));
    let is_range = |version: &Expr| !call.is_always(version, |it| !it.contains(['<', '>', '=', '~']));
    if call.given("version").any(is_range) {
        return Err("`version` of `gem` has a counterpart only for one version, not a range".into());
    }
    let options = [
        either(call, "user_install", true, "--user-install", "--no-user-install"),
        either(call, "include_dependencies", true, "", " --ignore-dependencies"),
        either(call, "include_doc", false, "", " --no-document"),
        switches(call, &[("pre_release", "--pre"), ("env_shebang", "--env-shebang")]),
    ];
    let mut variables = vec![
        ("GEM", name.clone()),
        ("GEM_VERSION", text(call, "version", "")),
        ("GEM_SOURCE", text(call, "repository source", "")),
        ("BUILD_FLAGS", text(call, "build_flags", "")),
        ("OPTIONS", Expr::text(options)),
        ("GEM_FORCE", switches(call, &[("force", "--force")])),
        ("NORC", either(call, "norc", true, "--norc", "")),
    ];
    let paths = [
        ("GEM_PROGRAM", "executable", "gem"),
        ("GEM_FILE", "gem_source", ""),
        ("INSTALL_DIR", "install_dir", ""),
        ("GEM_BINDIR", "bindir", ""),
    ];
    for (variable, argument, default) in paths {
        variables.push((variable, path(call, argument, default)?));
    }
    let step = Script { shared: GEMS, ways: &GEM_WAYS }.step(call, name, state, variables)?;
    let step = step.field("user", call.user.take());
    call.add(step)
}
