//! `make` and `composer`. Their own dry runs can write, so they run on every apply and say whether they did anything.

use super::script::{either, joined, path, switches, text, with_variables};
use crate::Carried;
use crate::modules::commands::with_outcome;
use crate::modules::{Call, Step, files};
use crate::values::expr::{Expr, Op};

/// Adds a command that runs on every apply. `changed` tells from its output whether it counts as a change.
pub fn add_reporting(call: &mut Call, step: Step, changed: Expr) -> Carried<()> {
    if !call.is_triggered {
        call.note("this runs on every apply and never while planning, so no plan is empty until it gets `creates`");
    }
    let is_read = call.task.get("register").is_some() || call.cx.keyword("notify").is_some();
    if is_read {
        let fields = [("stdout", "stdout"), ("stdout_lines", "lines"), ("stderr", "stderr"), ("rc", "status")];
        call.result = fields.map(|(theirs, ours)| (theirs.into(), call.output(ours))).into();
        call.result.push(("changed".into(), changed));
    }
    let step = step.fields([("user", call.user.take()), ("capture", is_read.then(|| true.into()))]);
    with_outcome(call, Step { is_repeated: true, ..step }, 0.into())
}

/// A list as words of a command, each after a space.
pub fn quoted_words(list: Expr) -> Expr {
    match list {
        Expr::Op(Op::List, words) => Expr::text(words.into_iter().flat_map(|word| [" ".into(), word.quoted()])),
        list => Expr::fill(" @", [joined(list.filter("map", ["quote".into()]), " ")]),
    }
}

/// An argument as a word after `option`, or nothing where it is missing or empty.
pub fn optional_word(call: &mut Call, names: &str, option: &str) -> Expr {
    let value = text(call, names, "");
    let word = Expr::fill(&format!(" {option}@"), [value.clone().quoted()]);
    Expr::choose(
        if value.literal().is_some() { (value == "".into()).into() } else { value.binary("==", "") },
        "".into(),
        word,
    )
}

const UP_TO_DATE: &str = "make: everything is up to date";

/// The words are in the command, since make would take variables of the environment for its own.
pub fn make(call: &mut Call) -> Carried<()> {
    let folder = files::path(call, "chdir")?;
    let program = call
        .take("make")
        .map_or("\"$(command -v gmake || echo make)\"".into(), |it| call.or_else(it, "make".into()).quoted());
    let mut words = vec![
        program,
        optional_word(call, "jobs", "-j "),
        optional_word(call, "file", "-f "),
        optional_word(call, "target", ""),
    ];
    words.extend(call.list("targets").map(|it| quoted_words(call.or_else(it, Expr::list([])))));
    match call.take("params") {
        None => {}
        Some(Expr::Map(params)) => words.extend(params.into_iter().map(|(name, value)| {
            let is_bare = match &value {
                Expr::Const(json) => json.is_null().into(),
                _ if call.possible(&value).iter().any(|it| it.is_null()) => value.clone().test("none"),
                _ => false.into(),
            };
            // A key without a value is a bare word, but `omit` leaves the key out.
            let bare = if matches!(value, Expr::Const(_)) {
                Expr::fill(" @", [Expr::from(name.clone()).quoted()])
            } else {
                "".into()
            };
            let word = Expr::fill("@=@", [name.into(), call.converter.printed(call.cx, value)]).quoted();
            Expr::choose(is_bare, bare, Expr::fill(" @", [word]))
        })),
        Some(params) => {
            let pairs = call.or_else(params, Expr::Map(Vec::new())).filter("dictsort", []);
            words.push(quoted_words(pairs.filter("map", ["join".into(), "=".into()])));
        }
    }
    let rest = format!("\nif \"$@\" -q; then echo '{UP_TO_DATE}' >&2; else \"$@\"; fi");
    let step = Step::always(Expr::text(["set -- ".into(), Expr::text(words), rest.into()]));
    let step = step.field("cwd", Some(folder));
    let step = with_variables(call, step, Vec::new())?;
    add_reporting(call, step, Expr::from(UP_TO_DATE).binary("in", call.output("stderr")).negated())
}

/// As under Ansible, a command gets only the options that it has.
const COMPOSER: &str = r#"
PATH=$PATH:/usr/local/bin
run() { "${PHP_PROGRAM:-php}" "${COMPOSER_PROGRAM:-$(command -v composer || echo composer)}" "$@"; }
help=$(run help --no-interaction --format=json -- "$VERB")
for option in --no-ansi --no-interaction --no-progress $OPTIONS; do
  case $help in *"\"name\":\"$option\""*) set -- "$option" "$@" ;; esac
done
if [ -n "$GLOBAL" ]; then run global "$VERB" "$@" 2>&1; else run "$VERB" --working-dir "${FOLDER:?}" "$@" 2>&1; fi"#;

pub fn composer(call: &mut Call) -> Carried<()> {
    let arguments = text(call, "arguments", "");
    let arguments = match arguments.literal() {
        Some(line) => shell_words::join(shell_words::split(&line).map_err(|error| error.to_string())?).into(),
        None => arguments.filter("command_line", []),
    };
    let table = [
        ("prefer_source", "--prefer-source"),
        ("prefer_dist", "--prefer-dist"),
        ("no_scripts", "--no-scripts"),
        ("no_plugins", "--no-plugins"),
        ("apcu_autoloader", "--apcu-autoloader"),
        ("classmap_authoritative", "--classmap-authoritative"),
        ("ignore_platform_reqs", "--ignore-platform-reqs"),
    ];
    let options = [
        either(call, "no_dev", true, " --no-dev", ""),
        either(call, "optimize_autoloader", true, " --optimize-autoloader", ""),
        switches(call, &table),
    ];
    let variables = vec![
        ("VERB", text(call, "command", "install")),
        ("OPTIONS", Expr::text(options)),
        ("FOLDER", path(call, "working_dir", "")?),
        ("GLOBAL", either(call, "global_command", false, "yes", "")),
        ("PHP_PROGRAM", text(call, "executable php_path", "")),
        ("COMPOSER_PROGRAM", text(call, "composer_executable", "")),
    ];
    let step =
        with_variables(call, Step::always(Expr::text(["set -- ".into(), arguments, COMPOSER.into()])), variables)?;
    add_reporting(call, step, Expr::from("Nothing to install").binary("in", call.output("stdout")).negated())
}
