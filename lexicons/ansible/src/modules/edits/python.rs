//! Edits whose pattern needs backtracking, which the kinds of `machine` do not have. Python does them, as in Ansible.

use crate::Carried;
use crate::modules::files::{Attributes, path};
use crate::modules::{Call, Step};
use crate::values::expr::Expr;

const READ: &str = r#"import os, re, shutil, sys, tempfile, time
path = os.path.realpath(os.environ["FILE"])
pattern, replacement = os.environb[b"PATTERN"], os.environb[b"REPLACEMENT"]
with open(path, "rb") as file:
    old = file.read()
"#;

/// `lineinfile` with `backrefs`.
pub const LAST_LINE: &str = r#"lines = re.findall(rb"[^\n]*\n|[^\n]+", old)
for at in reversed(range(len(lines))):
    found = re.search(pattern, lines[at])
    if found:
        line = found.expand(replacement)
        lines[at] = line if line.endswith(b"\n") else line + b"\n"
        break
new = b"".join(lines)
"#;

/// `replace`.
pub const EVERY_MATCH: &str = r#"texts = [it.decode("utf-8", "surrogateescape") for it in (pattern, replacement, old)]
new = re.sub(*texts, flags=re.MULTILINE).encode("utf-8", "surrogateescape")
"#;

const BACK_UP: &str = r#"copy = "%s.%d.%s~" % (os.environ["FILE"], os.getpid(), time.strftime("%Y-%m-%d@%H:%M:%S"))
os.umask(0o77)
shutil.copyfile(path, copy)
os.chown(copy, os.stat(path).st_uid, os.stat(path).st_gid)
shutil.copystat(path, copy)
"#;

const WRITE: &str = r#"with tempfile.TemporaryDirectory(dir=os.path.dirname(path), prefix=".") as folder:
    staged, before = os.path.join(folder, "new"), os.stat(path)
    with open(staged, "wb") as file:
        file.write(new)
        file.flush()
        os.fsync(file.fileno())
    os.chown(staged, before.st_uid, before.st_gid)
    shutil.copystat(path, staged)
    os.utime(staged)
    os.replace(staged, path)
"#;

/// Whether a pattern can have look-around or a back-reference.
pub fn is_needed(call: &Call, pattern: &Expr) -> bool {
    let Ok(tokens) = regex_lite::Regex::new(r"\[\^?\]?(?:\\.|[^\]])*\]|(\\[1-9]|\(\?(?:<?[=!]|P=))|\\.") else {
        return false;
    };
    !call.is_always(pattern, |it| tokens.captures_iter(it).all(|token| token.get(1).is_none()))
}

/// `edit` is the code that makes `new` of `old`.
pub fn add(call: &mut Call, edit: &str, pattern: Expr, replacement: Option<Expr>) -> Carried<()> {
    let (path, attributes) = (path(call, "path dest destfile name")?, Attributes::take(call));
    call.make_editable(&path)?;
    call.note("the pattern has look-around or a back-reference, so this became a command that needs `python3`");
    let replacement = replacement.map_or("".into(), |it| call.or_else(it, "".into()));
    let variables = [("FILE", path.clone()), ("PATTERN", pattern), ("REPLACEMENT", replacement)]
        .map(|(name, value)| (name, call.converter.printed(call.cx, value)));
    let python = |end: &str| format!("python3 -Ic '\n{READ}{edit}{end}'");
    let write = python(&format!("{}{WRITE}", if call.switch("backup", false)? { BACK_UP } else { "" }));
    // A task fails if its `unless` does not hold afterwards, and one run may leave another line to edit.
    let is_due = format!("! {}", python("sys.exit(new != old)\n"));
    let step = Step::command(write.into()).field("onlyif", Some(is_due.into()));
    call.add(step.field("env", Some(Expr::map(variables))))?;
    call.steps.extend(attributes.step(call, &path, false)?);
    Ok(())
}
