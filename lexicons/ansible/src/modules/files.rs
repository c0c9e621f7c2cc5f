//! `file`, and the owner and mode that other modules share with it.

use super::{Call, Step};
use crate::Carried;
use crate::read::paths;
use crate::values::expr::{Expr, NULL, Op};
use crate::walk::Context;

pub const PATH_KINDS: &str = "file directory symlink download copy git tree";

pub struct Attributes {
    pub owner: Option<Expr>,
    pub group: Option<Expr>,
    pub mode: Option<Expr>,
}

impl Attributes {
    pub fn take(call: &mut Call) -> Self {
        call.ignore("unsafe_writes");
        call.leave("seuser serole setype selevel");
        Self { owner: call.take("owner"), group: call.take("group"), mode: call.mode("mode") }
    }

    /// For what the task may create. Lectern writes as root where Ansible would as `become_user`.
    pub fn take_for_new(call: &mut Call) -> Self {
        let mut all = Self::take(call);
        if let Some(user) = call.user.take() {
            if all.owner.is_none() || all.group.is_none() {
                call.note(
                    "root writes this, so `become_user` is made its owner; set `group` if it should not be root's",
                );
            }
            all.owner = all.owner.or(Some(user));
        }
        all
    }

    pub fn fields(&self) -> [(&'static str, Option<Expr>); 3] {
        [("owner", self.owner.clone()), ("group", self.group.clone()), ("mode", self.mode.clone())]
    }

    /// A command that sets them, and one that succeeds if they are set.
    fn commands(&self, call: &Call, path: &Expr, is_recursive: bool) -> Option<(Expr, Expr)> {
        let (mut changes, mut tests) = (Vec::new(), Vec::new());
        for (program, test, value) in
            [("chown", "-user", &self.owner), ("chgrp", "-group", &self.group), ("chmod", "-perm", &self.mode)]
        {
            let Some(value) = value else { continue };
            let may_be_omitted = call.possible(value).iter().any(|it| it.is_null());
            let given = |text| {
                if may_be_omitted { Expr::choose(value.clone().binary("==", NULL), "".into(), text) } else { text }
            };
            let program = format!("{program}{}", if is_recursive { " -R" } else { "" });
            changes
                .push(given(Expr::fill("@ -- @ @\n", [program.into(), value.clone().quoted(), path.clone().quoted()])));
            let wanted = match value.literal().filter(|_| test == "-perm") {
                Some(mode) if mode.contains('+') && !mode.contains(['-', '=']) => format!("-{mode}").into(),
                _ => value.clone(),
            };
            tests.push(given(Expr::fill(" -o ! @ @", [test.into(), wanted.quoted()])));
        }
        let depth = if is_recursive { "! -type l" } else { "-maxdepth 0" };
        let parts = [path.clone().quoted(), path.clone().quoted(), depth.into(), Expr::text(tests)];
        (!changes.is_empty())
            .then(|| (Expr::text(changes), Expr::fill(r"test -e @ && ! find -H @ @ \( -false@ \) | grep -q .", parts)))
    }

    /// Sets them on what is there already, whichever resource made it.
    pub fn step(&self, call: &Call, path: &Expr, is_recursive: bool) -> Carried<Option<Step>> {
        let is_usable = |mode: &str| !mode.contains(['-', '=', 'X']) && mode != "preserve";
        if self.mode.as_ref().is_some_and(|mode| !call.is_always(mode, is_usable)) {
            return Err("this symbolic `mode` has no counterpart; write it in digits".into());
        }
        Ok(self
            .commands(call, path, is_recursive)
            .map(|(change, is_done)| Step::guarded(path.clone(), change, is_done)))
    }

    /// The same after `make`, which is needed unless `exists` succeeds.
    fn step_after(&self, call: &Call, path: &Expr, is_recursive: bool, make: &str, exists: &str) -> Carried<Step> {
        let [make, exists] = [make, exists].map(|command| Expr::fill(command, [path.clone().quoted()]));
        self.step(call, path, is_recursive)?;
        Ok(match self.commands(call, path, is_recursive) {
            Some((change, is_done)) => Step::guarded(path.clone(), Expr::fill("@\n@", [make, change]), is_done),
            None => Step::guarded(path.clone(), make, exists),
        })
    }
}

/// Lectern takes no `~`, and Ansible's meaning of it depends on who runs the task.
pub fn with_home(call: &mut Call, path: Expr) -> Carried<Expr> {
    if call.user.is_some() || call.possible(&path).is_empty() || !call.is_always(&path, |it| it.starts_with("~/")) {
        return Ok(path);
    }
    let home = match call.converter.privilege(call.cx)?.0 {
        Expr::Const(lectern_sdk::Json::Bool(true)) => "/root".into(),
        Expr::Const(_) => {
            call.converter.fact(&Context { gathers_as_root: false, ..call.cx.clone() }, "ansible_user_dir")?
        }
        _ => return Ok(path),
    };
    Ok(match path.literal() {
        Some(text) => Expr::text([home, text[1..].into()]),
        // The variable may later be set to a path without `~`.
        None => {
            let rest = Expr::op(Op::Slice, vec![path.clone(), 1.into(), NULL, NULL]);
            let is_short = path.clone().filter("method", ["startswith".into(), "~/".into()]);
            Expr::choose(is_short, Expr::text([home, rest]), path)
        }
    })
}

pub fn path(call: &mut Call, names: &str) -> Carried<Expr> {
    let path = call.needed(names)?;
    let path = with_home(call, path)?;
    match call.is_always(&path, |path| !path.starts_with('~') && !path.contains("$HOME")) {
        true => Ok(path),
        false => Err("a path cannot hold `~` or `$HOME`; write it out".into()),
    }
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
    for (state, when) in states {
        // Two resources cannot have one path, so a later task becomes a command.
        let is_command = call.is_triggered || user.is_some() || call.holder(PATH_KINDS, &path, &when).is_some();
        let is_plain_mode = attributes
            .mode
            .iter()
            .all(|mode| !is_recursive && call.is_always(mode, |it| !it.contains(['+', '-', '='])));
        let looks_like_file = |path: &str| {
            paths::file_name(path).rsplit_once('.').is_some_and(|(stem, end)| {
                !stem.is_empty() && end != "d" && !end.starts_with(|c: char| c.is_ascii_digit())
            })
        };
        let mut steps = Vec::new();
        match state.as_str() {
            "directory" if is_command || !is_plain_mode => {
                steps.push(attributes.step_after(call, &path, is_recursive, "mkdir -p -- @", "test -d @")?)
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
                    true => attributes.step_after(call, &path, false, "touch -- @", "test -e @")?,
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
                steps.push(match is_command {
                    true => Step::guarded(
                        path.clone(),
                        Expr::fill("ln -sfnT -- @ @", quoted()),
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
                steps.push(attributes.step(call, &path, false)?.unwrap_or_else(exists));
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
