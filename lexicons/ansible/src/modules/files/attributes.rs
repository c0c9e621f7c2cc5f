//! The owner and mode of a path.

use lectern_sdk::Json;

use super::MAKE_DIRECTORY;
use super::modes::{self, is_symbolic};
use crate::Carried;
use crate::modules::{Call, Step};
use crate::values::expr::{Expr, NULL, Op};
use crate::values::possible::as_text;

/// The values that an expression can have.
pub type Possible<'a> = &'a dyn Fn(&Expr) -> Vec<Json>;

#[derive(Default)]
pub struct Attributes {
    pub owner: Option<Expr>,
    pub group: Option<Expr>,
    pub mode: Option<Expr>,
}

/// The texts that a mode can be.
fn spellings(possible: Possible, mode: &Expr) -> Vec<String> {
    let written = match mode {
        Expr::Op(Op::Filter(name), operands) if name == "file_mode" => &operands[0],
        other => other,
    };
    possible(written).iter().map(as_text).collect()
}

/// The argument of `chmod`, and the test of `find` for a path with another mode.
fn mode_commands(possible: Possible, mode: &Expr, is_directory: bool) -> Carried<(Expr, Expr)> {
    // With fewer than five digits, GNU's `chmod` leaves a directory's setgid bit.
    let digits = mode
        .literal()
        .map_or_else(|| Expr::fill("00@", [mode.clone().quoted()]), |it| Expr::from(format!("{it:0>5}")).quoted());
    let (mut argument, mut test) = (digits, Expr::fill("! -perm @", [mode.clone().quoted()]));
    for text in spellings(possible, mode).into_iter().filter(|it| is_symbolic(it) || it == "preserve") {
        let (own, differs) = modes::as_commands(&text, is_directory)
            .ok_or("this symbolic `mode` has no counterpart; write it in digits")?;
        let is_meant = mode.clone().binary("==", text);
        argument = Expr::choose(is_meant.clone(), Expr::from(own).quoted(), argument);
        test = Expr::choose(is_meant, differs.into(), test);
    }
    Ok((argument, test))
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

    pub fn has_symbolic_mode(&self, call: &Call) -> bool {
        self.mode.iter().flat_map(|mode| spellings(&|it| call.possible(it), mode)).any(|it| is_symbolic(&it))
    }

    /// Takes out a mode that no kind takes, for a command after the one that writes the file.
    pub fn split_off_symbolic_mode(&mut self, call: &Call) -> Self {
        Self { mode: if self.has_symbolic_mode(call) { self.mode.take() } else { None }, ..Self::default() }
    }

    /// A command that sets them, and one that succeeds if they are set.
    fn commands(
        &self,
        possible: Possible,
        path: &Expr,
        is_recursive: bool,
        is_directory: bool,
    ) -> Carried<Option<(Expr, Expr)>> {
        let (mut changes, mut tests) = (Vec::new(), Vec::new());
        for (program, test, value) in
            [("chown", "-user", &self.owner), ("chgrp", "-group", &self.group), ("chmod", "", &self.mode)]
        {
            let Some(value) = value else { continue };
            let may_be_omitted = possible(value).iter().any(|it| it.is_null());
            let given = |text| {
                if may_be_omitted { Expr::choose(value.clone().binary("==", NULL), "".into(), text) } else { text }
            };
            let (argument, differs) = match program {
                "chmod" => mode_commands(possible, value, is_directory && !is_recursive)?,
                _ => (value.clone().quoted(), Expr::fill("! @ @", [test.into(), value.clone().quoted()])),
            };
            let program = format!("{program}{}", if is_recursive { " -R" } else { "" });
            changes.push(given(Expr::fill("@ -- @ @\n", [program.into(), argument, path.clone().quoted()])));
            tests.push(given(Expr::fill(" -o @", [differs])));
        }
        let depth = if is_recursive { "! -type l" } else { "-maxdepth 0" };
        let parts = [path.clone().quoted(), depth.into(), Expr::text(tests)];
        let is_done = Expr::fill(r#"wrong=$(find -H @ @ \( -false@ \)) && test -z "$wrong""#, parts);
        Ok((!changes.is_empty()).then(|| (Expr::text(changes), is_done)))
    }

    /// Sets them on what is there already, whichever resource made it.
    pub fn step(&self, call: &Call, path: &Expr, is_recursive: bool) -> Carried<Option<Step>> {
        let commands = self.commands(&|it| call.possible(it), path, is_recursive, false)?;
        Ok(commands.map(|(change, is_done)| Step::guarded(path.clone(), change, is_done)))
    }

    /// The same after `make`, which is needed unless `exists` succeeds.
    pub fn step_after(
        &self,
        possible: Possible,
        path: &Expr,
        is_recursive: bool,
        [make, exists]: [&str; 2],
    ) -> Carried<Step> {
        let is_directory = [make, exists] == MAKE_DIRECTORY;
        let [make, exists] = [make, exists].map(|command| Expr::fill(command, [path.clone().quoted()]));
        Ok(match self.commands(possible, path, is_recursive, is_directory)? {
            Some((change, is_done)) => {
                Step::guarded(path.clone(), Expr::fill("@\n@", [make, change]), Expr::fill("@ && @", [exists, is_done]))
            }
            None => Step::guarded(path.clone(), make, exists),
        })
    }
}
