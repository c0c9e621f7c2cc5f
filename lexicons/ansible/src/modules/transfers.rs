//! Modules that bring files to a machine.

mod commands;
mod download;

pub use commands::{assemble, script, tempfile};
pub use download::get_url;

use super::files::{Attributes, PATH_KINDS, expanded, path, placed, with_home};
use super::{Call, Step};
use crate::Carried;
use crate::read::paths;
use crate::values::expr::Expr;
use crate::values::possible::is_text;

const SAME_PATH: &str = "manages the same path";

/// Paths that are folders on every machine that has them.
const FOLDERS: &str = "/tmp /var/tmp /etc /opt /root /srv /bin /sbin /usr/bin /usr/sbin /usr/src /usr/local \
    /usr/local/bin /usr/local/sbin /usr/local/src /usr/local/etc /usr/local/lib /usr/share/keyrings /var/www \
    /var/www/html /etc/default /etc/sysconfig /etc/init.d /etc/cron.d /etc/cron.daily /etc/profile.d /etc/sudoers.d \
    /etc/sysctl.d /etc/logrotate.d /etc/yum.repos.d /etc/pki/rpm-gpg /etc/apt/sources.list.d /etc/apt/apt.conf.d \
    /etc/systemd/system /lib/systemd/system /usr/lib/systemd/system /etc/ssl/certs /etc/ssl/private";

/// Where a file goes, given that `dest` may be a folder.
fn destination(call: &Call, dest: Expr, source: &Expr) -> Expr {
    let name =
        source.literal().map_or_else(|| source.clone().filter("basename", []), |it| paths::file_name(&it).into());
    let is_folder = !call.possible(&dest).is_empty() && call.is_always(&dest, |it| crate::is_among(it, FOLDERS));
    match dest {
        _ if call.is_always(&dest, |it| it.ends_with('/')) && !call.possible(&dest).is_empty() => {
            Expr::text([dest, name])
        }
        _ if is_folder || call.has_made_folder(&dest) => Expr::fill("@/@", [dest, name]),
        _ => dest,
    }
}

/// The project files that `src` can name. Each expression for one comes with the condition that it is meant.
fn project_files(call: &mut Call, source: &Expr) -> Carried<Vec<(Expr, Vec<String>, Expr)>> {
    // A file that is named only where the task does not run need not exist.
    let reached = Expr::choose(Expr::all(call.conditions.clone()), source.clone(), Expr::Missing);
    let has_no_items = call.cx.items.as_ref().is_some_and(|items| call.possible(items) == [lectern_sdk::json!([])]);
    let never_runs = call.possible(&reached).is_empty() || (has_no_items && source.uses_item());
    if never_runs && call.converter.sources(call.cx, source, call.cx.file_folder).is_err() {
        call.note(
            "with these variables `src` names no file. Give one from the playbook's folder, and a template its `vars`",
        );
        let dir = call.project_path(&paths::join(&call.cx.playbook_dir, "."));
        return Ok(vec![(Expr::list([dir.into(), source.clone()]).filter("path_join", []), Vec::new(), true.into())]);
    }
    let sources = |name| call.converter.sources(call.cx, name, call.cx.file_folder);
    let found = sources(source).or_else(|_| sources(&reached))?;
    let named = |path: &str| Expr::from(call.project_path(path));
    let files: Vec<_> = found.iter().map(|(_, path)| path.clone()).collect();
    // The path of a project file cannot depend on an output.
    let items = call.cx.items.iter().filter(|_| source.uses_item());
    if items.chain([source]).any(|it| call.converter.bindings.sources(it).output) {
        return Ok(found
            .iter()
            .map(|(name, path)| (named(path), vec![path.clone()], source.clone().binary("==", name.as_str())))
            .collect());
    }
    let dir = found[0]
        .1
        .strip_suffix(&found[0].0)
        .filter(|dir| found.iter().all(|(name, path)| *path == format!("{dir}{name}")));
    let path = match (&found[..], dir) {
        ([(_, only)], _) if !source.uses_item() => named(only),
        (_, Some(dir)) => Expr::text([named(dir), source.clone()]),
        _ => Expr::map(found.iter().map(|(name, path)| (name.as_str(), named(path)))).part(source.clone()),
    };
    Ok(vec![(path, files, true.into())])
}

/// `copy` and `template`.
pub fn copy(call: &mut Call) -> Carried<()> {
    let (dest, mut attributes) = (path(call, "dest")?, Attributes::take_for_new(call));
    let (is_forced, is_remote) = (call.switch("force thirsty", true)?, call.switch("remote_src", false)?);
    if !call.switch("trim_blocks", true)? || call.switch("lstrip_blocks", false)? {
        return Err("move `trim_blocks` and `lstrip_blocks` to a `#jinja2:` line in the template".into());
    }
    if !call.switch("decrypt", true)? {
        return Err("`decrypt: false` has no counterpart".into());
    }
    let shared = call.pass(Step::new("file"), "validate");
    let shared = call.pass_flags(shared, "backup").with;
    let symbolic = attributes.split_off_symbolic_mode(call);
    let fields = attributes.fields();
    let file = |call: &mut Call, path: Expr, field: &'static str, value: Expr, when: Expr| {
        if fields[2].1.is_none() && call.converter.bindings.sources(&value).secret {
            call.note("a new file that holds a secret gets the mode 0600, unless you set `mode`");
        }
        let kind = if field == "from" { "copy" } else { "file" };
        let mut step = Step::about(kind, "path", path.clone()).fields(fields.clone()).field(field, Some(value));
        step.with.extend(shared.iter().cloned());
        let step = Step { seeded: (!is_forced).then_some(field), ..step }.only_if(when.clone());
        call.add_once(PATH_KINDS, step, SAME_PATH)?;
        call.steps.extend(symbolic.step(call, &path, false)?.map(|step| step.only_if(when)));
        placed(call, [("dest", path)]);
        Carried::Ok(())
    };
    if let Some(content) = call.take("content") {
        let is_data = call.possible(&content).iter().any(|it| it.is_array() || it.is_object());
        let content = if is_data { content.filter("to_json", []) } else { call.converter.printed(call.cx, content) };
        return file(call, dest, "content", content, true.into());
    }
    let source = call.needed("src")?;
    if is_remote {
        if !is_forced || !call.is_always(&source, |it| !it.ends_with('/')) {
            return Err("`remote_src` is carried over only for one file, with `force`".into());
        }
        let (path, source) = (destination(call, dest, &source), expanded(call, source)?);
        return file(call, path, "from", source, true.into());
    }
    for (named, files, when) in project_files(call, &source)? {
        let path = destination(call, dest.clone(), &source);
        if call.module == "template" {
            let field =
                [("jinja".into(), named)].into_iter().chain(call.converter.template_variables(call.cx, &files)?);
            file(call, path, "template", Expr::Map(field.collect()), when)?;
        } else if !files.is_empty()
            && files.iter().all(|it| call.converter.files.is_dir(it))
            && is_forced
            && shared.is_empty()
        {
            files.iter().try_for_each(|it| call.converter.files.check_not_encrypted(it))?;
            if symbolic.mode.is_some() {
                return Err("a symbolic `mode` has no counterpart for a folder; write it in digits".into());
            }
            let copies_content = call.is_always(&source, |it| it.ends_with('/'));
            let path = if copies_content {
                dest.clone()
            } else {
                Expr::fill("@/@", [dest.clone(), source.clone().filter("basename", [])])
            };
            call.note("a copied folder keeps its executable bits, which Ansible drops");
            let modes = [("file_mode", attributes.mode.take()), ("dir_mode", call.mode("directory_mode"))];
            let step = Step::about("tree", "path", path).field("source", Some(named));
            let step = step.fields(attributes.fields()).fields(modes).only_if(when);
            call.take_over_folder(&step)?;
            call.add_once(PATH_KINDS, step, SAME_PATH)?;
            placed(call, [("dest", dest.clone())]);
        } else if let Some(encrypted) = files.iter().find(|it| call.converter.files.is_encrypted(it)) {
            if files.len() > 1 {
                return Err(format!("{encrypted} is encrypted, and one of several sources"));
            }
            let secret = call.converter.supplied_secret(paths::file_name(encrypted), &format!("{encrypted}:1"));
            file(call, path, "content", secret, when)?;
        } else {
            file(call, path, "source", named, when)?;
        }
    }
    call.ignore("directory_mode");
    Ok(())
}

pub fn unarchive(call: &mut Call) -> Carried<()> {
    let (source, dest, attributes) = (call.needed("src")?, path(call, "dest")?, Attributes::take_for_new(call));
    let is_remote = call.switch("remote_src", false)? | !call.switch("copy", true)?;
    placed(call, [("dest", dest.clone())]);
    let mut step = Step { identity: Some(source.clone()), ..Step::new("archive") }.field("path", Some(dest));
    step = match source {
        _ if call.is_always(&source, |it| it.contains("://")) => step.field("url", Some(source)),
        _ if is_remote => step.field("from", Some(expanded(call, source)?)),
        _ => match project_files(call, &source)?.as_slice() {
            [(named, files, _)] => {
                files.iter().try_for_each(|it| call.converter.files.check_not_encrypted(it))?;
                step.field("source", Some(named.clone()))
            }
            _ => return Err("the archive is chosen during the run".into()),
        },
    };
    if let Some(options) = call.list("extra_opts") {
        let options =
            call.converter.constant(call.cx, &options).and_then(|it| serde_json::from_value::<Vec<String>>(it).ok());
        let count = options.and_then(|it| it.join("=").strip_prefix("--strip-components=")?.parse::<u32>().ok());
        step = step
            .field("strip", Some(count.ok_or("of `extra_opts`, only `--strip-components` has a counterpart")?.into()));
    }
    let (Attributes { owner, group, mode }, creates) =
        (attributes, call.take("creates").map(|it| with_home(call, it)).transpose()?);
    if owner.is_none() {
        call.note("unpacked files belong to whoever unpacks them, not to the owners in the archive");
    }
    if creates.is_none() {
        call.note("the first apply unpacks this again; set `creates` to prevent that");
    }
    let fields =
        [("owner", owner), ("group", group), ("file_mode", mode.clone()), ("dir_mode", mode), ("creates", creates)];
    let step = step.fields(fields).field("exclude", call.list("exclude"));
    call.add(step)
}

pub fn git(call: &mut Call) -> Carried<()> {
    let step = Step::about("git", "path", path(call, "dest")?).field("repo", Some(call.needed("repo name")?));
    let revision = call.take("version").filter(|it| *it != "HEAD".into());
    if !call.switch("update", true)? || !call.switch("clone", true)? {
        return Err("`update: false` and `clone: false` have no counterpart".into());
    } else if call.switch("accept_hostkey", false)? {
        call.note("the machine must already know the host key of the git server");
    }
    if revision.iter().all(|it| call.possible(it).iter().all(is_text)) {
        call.note("the checkout is detached at a commit, where Ansible leaves it on a branch");
    }
    let submodules = call.flag("recursive").unwrap_or(true.into());
    let step = step.fields([
        ("rev", revision),
        ("depth", call.number("depth")),
        ("submodules", Some(submodules)),
        ("user", call.user.take()),
    ]);
    let step = call.pass_flags(step, "force");
    call.take_over_folder(&step)?;
    call.add_once(PATH_KINDS, step, SAME_PATH)?;
    if !call.steps.is_empty() {
        placed(call, [("after", call.output("commit"))]);
    }
    Ok(())
}
