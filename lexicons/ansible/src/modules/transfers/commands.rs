//! `assemble`, `script` and `tempfile`, which become commands.

use super::placed;
use crate::Carried;
use crate::modules::commands::command;
use crate::modules::files::{Attributes, path};
use crate::modules::{Call, Step};
use crate::read::paths;
use crate::values::expr::{Expr, Op};

/// A command has to fit in one variable of the environment.
const LARGEST_SCRIPT: usize = 60_000;

/// Defines `joined`, which prints the fragments as one.
const JOINING: &str = r#"export LC_ALL=C
joined() {
  names=$(ls -A -- "$SRC/") || exit 126
  printf '%s\n' "$names" | { last=
    while IFS= read -r name; do
      test -e "$SRC/$name" || test -L "$SRC/$name" || { echo "a name in $SRC holds a line break" >&2; exit 126; }
      test -f "$SRC/$name" || continue
      case $HIDDEN$name in no.*) continue ;; esac
      test -z "$PATTERN" || printf '%s\n' "$name" | grep -qP -- "$PATTERN" || { test $? = 1 && continue; exit 126; }
      if test -n "$last"; then
        test "$(tail -c 1 -- "$last" | wc -l)" -eq 1 || echo
        printf %b "$DELIMITER"
        test -z "$DELIMITER" || test "$(printf %b "$DELIMITER" | tail -c 1 | wc -l)" -eq 1 || echo
      fi
      last=$SRC/$name
      cat -- "$last" || exit 126
    done; }
}
"#;

const DIFFERS: &str = r#"test -f "$DEST" || exit 0
(joined >/dev/null) || exit 126
! joined | cmp -s - "$DEST""#;

const ASSEMBLE: &str = r#"staged=$(mktemp -d "$DEST.XXXXXX")
trap 'rm -rf "$staged"' EXIT
test ! -e "$DEST" || cp -p -- "$DEST" "$staged/file"
joined >"$staged/file"
"#;

pub fn assemble(call: &mut Call) -> Carried<()> {
    let (source, dest, attributes) = (path(call, "src")?, path(call, "dest")?, Attributes::take_for_new(call));
    if !call.switch("remote_src", true)? {
        return Err("`assemble` has a counterpart only for fragments that are on the machine".into());
    }
    call.ignore("decrypt");
    let hidden = if call.switch("ignore_hidden", false)? { "no" } else { "yes" };
    let mut text = |name| call.take(name).map_or("".into(), |it| call.or_else(it, "".into()));
    let (pattern, delimiter) = (text("regexp"), text("delimiter"));
    let mut command = [JOINING, ASSEMBLE].concat();
    if let Some(check) = call.take("validate") {
        command += &format!("{}\n", call.constant(&check, "validate")?.replace("%s", r#""$staged/file""#));
    }
    if call.switch("backup", false)? {
        command += "test ! -e \"$DEST\" || cp -p -- \"$DEST\" \"$DEST.$$.$(date +%F@%T)~\"\n";
    }
    command += r#"mv -fT -- "$staged/file" "$DEST""#;
    let variables = [
        ("SRC", source),
        ("DEST", dest.clone()),
        ("PATTERN", pattern),
        ("DELIMITER", delimiter),
        ("HIDDEN", hidden.into()),
    ];
    // Not `unless`, which has to hold afterwards: the result may be one of its own fragments.
    let guard = [("onlyif", Some([JOINING, DIFFERS].concat().into())), ("env", Some(Expr::map(variables)))];
    call.add(Step { identity: Some(dest.clone()), ..Step::command(command.into()).fields(guard) })?;
    call.steps.extend(attributes.step(call, &dest, false)?);
    placed(call, [("dest", dest)]);
    Ok(())
}

/// The script's name, and the rest of its line.
fn split_line(call: &Call, line: Expr) -> Carried<(Expr, Expr)> {
    let parts = if let Expr::Op(Op::Text, parts) = line { parts } else { vec![line] };
    let (mut name, mut rest) = (Vec::new(), Vec::new());
    for part in parts {
        match part.literal() {
            _ if !rest.is_empty() => rest.push(part),
            Some(text) if let Some(end) = text.find(char::is_whitespace) => {
                name.push(text[..end].into());
                rest.push(text[end..].into());
            }
            _ if call.is_always(&part, |it| !it.contains(char::is_whitespace)) => name.push(part),
            _ => return Err("the name of the script must stand apart from its arguments".into()),
        }
    }
    Ok((Expr::text(name), Expr::text(rest)))
}

pub fn script(call: &mut Call) -> Carried<()> {
    let line = call.free_form.take().or(call.take("cmd")).ok_or("it names no script")?;
    let (name, arguments) = split_line(call, line)?;
    let found = call.converter.sources(call.cx, &name, "files")?;
    let runner = call.take("executable").map_or("".into(), |it| Expr::fill("@ ", [call.or_else(it, "".into())]));
    let mut line = Expr::from("echo 'this script was not there at the import' >&2; exit 1");
    for (written, file) in &found {
        call.converter.files.check_not_encrypted(file)?;
        let text = Some(call.converter.files.text(file)?).filter(|it| it.len() <= LARGEST_SCRIPT && !it.contains('\0'));
        let text = text.ok_or_else(|| format!("{file} is too large for a command, or is no text"))?;
        let staged = Expr::fill(r#""$staged"/@"#, [Expr::from(paths::file_name(file)).quoted()]);
        let parts =
            [Expr::from(text).quoted(), staged.clone(), staged.clone(), runner.clone(), staged, arguments.clone()];
        let run =
            "staged=$(mktemp -d) || exit\ntrap 'rm -rf \"$staged\"' EXIT\nprintf %s @ >@ && chmod u+x @ || exit\n@@@";
        line = Expr::choose(name.clone().binary("==", written.as_str()), Expr::fill(run, parts), line);
        call.note(format!("the text of {file} is copied into the command; edit it there"));
    }
    call.ignore("decrypt");
    (call.module, call.free_form) = ("shell", Some(line));
    command(call)
}

pub fn tempfile(call: &mut Call) -> Carried<()> {
    let option = match call.cases("state", "file")?.as_slice() {
        [(state, _)] if state == "file" => "",
        [(state, _)] if state == "directory" => "-d ",
        _ => return Err("the `state` of `tempfile` must be the same everywhere".into()),
    };
    let folder = if call.given("path").next().is_some() { path(call, "path")? } else { "".into() };
    let mut text = |name, default: &str| call.take(name).map_or(default.into(), |it| call.or_else(it, default.into()));
    let variables = [("PREFIX", text("prefix", "ansible.")), ("SUFFIX", text("suffix", ""))];
    let variables = Expr::map(variables.into_iter().chain([("FOLDER", call.or_else(folder, "".into()))]));
    let command =
        format!(r#"mktemp {option}--suffix="$SUFFIX" -- "${{FOLDER:-${{TMPDIR:-/tmp}}}}/${{PREFIX}}XXXXXXXX""#);
    call.note("this makes a new path on every apply, so a file that is written there needs a second approval");
    call.result = vec![("path".into(), call.output("stdout"))];
    let fields = [("env", Some(variables)), ("user", call.user.take()), ("capture", Some(true.into()))];
    call.add(Step { is_repeated: true, ..Step::always(command.into()).fields(fields) })
}
