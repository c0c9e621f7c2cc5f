//! `file`, and the paths that other modules share with it.

mod attributes;
mod exclusion;
mod homes;
mod modes;
mod overlaps;

pub use attributes::Attributes;
pub use exclusion::is_same;
pub use homes::{exists, is_literal, with_home};

use super::{Call, Step};
use crate::Carried;
use crate::read::paths;
use crate::read::patterns::is_localhost;
use crate::read::yaml::Node;
use crate::values::expr::Expr;
use crate::values::possible::{TEXT, is_known};

pub const PATH_KINDS: &str = "file directory symlink download copy git tree";
const MAKE_DIRECTORY: [&str; 2] = ["mkdir -p -- @", "test -d @"];
const ONLY_A_LINK: &str = r#"link=@
test -L "$link" || ! test -e "$link" || { printf '%s is no link, and the task has no `force`\n' "$link" >&2; exit 1; }
"#;

/// Whether the task is delegated to the machine that runs Ansible, where it starts in the playbook's folder.
pub fn is_on_controller(call: &Call) -> bool {
    call.cx.keyword("delegate_to").and_then(Node::text).is_some_and(|name| is_localhost(&name))
}

pub fn path(call: &mut Call, names: &str) -> Carried<Expr> {
    let path = call.needed(names)?;
    expanded(call, path)
}

/// A path as Lectern takes it.
pub fn expanded(call: &mut Call, path: Expr) -> Carried<Expr> {
    let is_relative = !call.possible(&path).is_empty()
        && call.is_always(&path, |it| !it.starts_with(['/', '~', '$']) && !it.starts_with(TEXT));
    if is_relative && is_on_controller(call) {
        let folder = if call.cx.playbook_dir.is_empty() { String::new() } else { format!("{}/", call.cx.playbook_dir) };
        return Ok(Expr::text([call.project_path(&folder).into(), path]));
    }
    with_home(call, path)
}

/// Makes fields of the task's result, which a task that is skipped does not have.
pub fn placed<const N: usize>(call: &mut Call, fields: [(&str, Expr); N]) {
    // The results of a loop would need its instances to be known by their positions.
    if call.cx.items.is_none() {
        let runs = Expr::all(call.conditions.clone());
        call.result.extend(fields.map(|(name, it)| (name.into(), Expr::choose(runs.clone(), it, Expr::Missing))));
    }
}

/// Whether two items of its loop have the same path.
fn repeats(call: &Call, path: &Expr, when: &Expr) -> bool {
    let runs = Expr::all(call.conditions.iter().chain([when]).cloned());
    let rows = call.converter.possible_by_item(call.cx, &Expr::choose(runs, path.clone(), Expr::Missing));
    rows.iter().any(|row| {
        let paths: Vec<_> = row.iter().flatten().filter(|it| is_known(it)).collect();
        path.uses_item() && paths.iter().enumerate().any(|(at, path)| paths[..at].contains(path))
    })
}

pub fn file(call: &mut Call) -> Carried<()> {
    let (path, target) = (path(call, "path dest name")?, call.take("src"));
    let (is_recursive, force, follows) =
        (call.switch("recurse", false)?, call.switch("force", false)?, call.switch("follow", true)?);
    let times = ["modification_time", "access_time"].map(|name| call.take(name));
    let default = if is_recursive { "directory" } else { "file" };
    let states = call.cases("state", default)?;
    let makes = states.iter().any(|(state, _)| state == "directory" || state == "touch");
    let attributes = if makes { Attributes::take_for_new(call) } else { Attributes::take(call) };
    let user = call.user.take();
    placed(call, [("path", path.clone()), ("dest", path.clone())]);
    let never_fails =
        call.task.get("failed_when").map(|it| call.converter.conditions(call.cx, it)) == Some(Ok(false.into()));
    let may_be_missing = never_fails || call.ignores_errors()?;
    for (state, when) in states {
        // Two resources cannot have one path, so a later task becomes a command.
        let is_command = call.is_triggered
            || user.is_some()
            || call.holder(PATH_KINDS, &path, &when).is_some()
            || repeats(call, &path, &when);
        if state != "absent" {
            call.outlast_holders(PATH_KINDS, &path, &when);
        }
        let is_plain_mode = attributes.mode.is_none() || !(is_recursive || attributes.has_symbolic_mode(call));
        let looks_like_file = |path: &str| {
            paths::file_name(path).rsplit_once('.').is_some_and(|(stem, end)| {
                !stem.is_empty() && end != "d" && !end.starts_with(|c: char| c.is_ascii_digit())
            })
        };
        let mut steps = Vec::new();
        match state.as_str() {
            "directory" if is_command || !is_plain_mode => {
                steps.push(attributes.step_after(&|it| call.possible(it), &path, is_recursive, MAKE_DIRECTORY)?)
            }
            "directory" => {
                let recursive = is_recursive.then(|| true.into());
                steps.push(
                    Step::about("directory", "path", path.clone())
                        .fields(attributes.fields())
                        .field("recursive", recursive),
                );
            }
            "touch" => {
                if times.iter().any(|time| *time != Some("preserve".into())) {
                    call.note("the file is made if it is missing, but its times are not set on each apply");
                }
                steps.push(match is_command || !is_plain_mode {
                    true => {
                        attributes.step_after(&|it| call.possible(it), &path, false, ["touch -- @", "test -e @"])?
                    }
                    false => Step::about("file", "path", path.clone()).fields(attributes.fields()),
                });
            }
            "absent"
                if !is_command
                    && call.is_always(&path, looks_like_file)
                    && !path.literal().is_some_and(|it| it.starts_with("/var/www/")) =>
            {
                steps.push(Step::about("file", "path", path.clone()).field("state", Some("absent".into())));
            }
            "absent" => {
                let quoted = || path.clone().quoted();
                let is_gone = Expr::fill("! test -e @ && ! test -L @", [quoted(), quoted()]);
                call.note("this may be a folder, so it became `rm -rf`, which does not ask for `--allow-data-loss`");
                steps.push(Step::guarded(path.clone(), Expr::fill("rm -rf -- @", [quoted()]), is_gone));
            }
            "link" => {
                let target = target.clone().ok_or("`src` is missing")?;
                let quoted = || [target.clone().quoted(), path.clone().quoted()];
                let refusal = if force { "".into() } else { Expr::fill(ONLY_A_LINK, [path.clone().quoted()]) };
                steps.push(match is_command {
                    true => Step::guarded(
                        path.clone(),
                        Expr::text([refusal, Expr::fill("ln -sfnT -- @ @", quoted())]),
                        Expr::fill("test @ = \"$(readlink -- @)\"", quoted()),
                    ),
                    false => Step::about("symlink", "path", path.clone())
                        .fields([("target", Some(target.clone())), ("force", force.then(|| true.into()))]),
                });
                match attributes.step(call, &path, false)? {
                    Some(_) if !follows => call.note("the owner of the link itself is not set"),
                    step => steps.extend(step),
                }
            }
            "file" => {
                let exists = || Step::about("wait", "path", path.clone()).field("retries", Some(0.into()));
                let is_there = may_be_missing.then(|| Expr::fill("test -e @", [path.clone().quoted()]));
                match attributes.step(call, &path, false)? {
                    Some(step) => steps.push(step.field("onlyif", is_there)),
                    None => steps.push(exists()),
                }
            }
            other => return Err(format!("`state: {other}` of `file` has no counterpart")),
        }
        for step in steps {
            let user = user.clone().filter(|_| step.kind == "task");
            call.add(step.field("user", user).only_if(when.clone()))?;
        }
    }
    Ok(())
}
