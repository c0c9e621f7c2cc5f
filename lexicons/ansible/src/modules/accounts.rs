//! Users, groups and keys.

use super::shell::{SYSTEM, Shell};
use super::{Call, Step};
use crate::Carried;
use crate::values::expr::{Expr, entry};

const HAS_KEYS: &str =
    r#"printf '%s\n' "$KEYS" | while read -r _ data _; do grep -sqF -e "$data" ~/.ssh/authorized_keys || exit 1; done"#;
const ADD_KEYS: &str = r#"umask 077
mkdir -p ~/.ssh && cd ~/.ssh && touch authorized_keys
test -z "$(tail -c1 authorized_keys)" || echo >>authorized_keys
printf '%s\n' "$KEYS" | while read -r type data rest; do
  grep -qF -e "$data" authorized_keys || printf '%s\n' "$type $data${rest:+ $rest}" >>authorized_keys
done
"#;

const AGEING: &str = "password_expire_min password_expire_max password_expire_warn";

/// A command for the `fields` that the task gives, if it gives any.
fn set_fields(call: &mut Call, name: &Expr, fields: &str) -> Option<Step> {
    call.given(fields).next()?;
    let user = call.user.take();
    let mut shell = Shell::about(call, SYSTEM, "name", name.clone());
    call.user = user;
    shell.texts(call, fields);
    shell.flags(call, "create_home/createhome");
    Some(shell.guarded("set_account", "is_account_done"))
}

/// An account has one resource, so a later task becomes commands. `free` are the fields that the resource leaves alone.
fn change_user(call: &mut Call, name: Expr, groups: Option<Expr>, free: &str) -> Carried<()> {
    call.state("present")?;
    let step = set_fields(call, &name, &format!("{free} {AGEING}"));
    if (step.is_none() && groups.is_none()) || call.given("shell password").next().is_some() {
        return Err("an earlier task manages the same user".into());
    }
    call.steps.extend(step);
    let Some(groups) = groups else { return Ok(()) };
    let [groups, user] = [groups.filter("join", [",".into()]).quoted(), name.clone().quoted()];
    let is_member =
        "for group in $(echo @ | tr , ' '); do id -nG -- @ | tr ' ' '\\n' | grep -qxF \"$group\" || exit 1; done";
    call.add(Step::guarded(
        name,
        Expr::fill("usermod -aG @ -- @", [groups.clone(), user.clone()]),
        Expr::fill(is_member, [groups, user]),
    ))
}

pub fn user(call: &mut Call) -> Carried<()> {
    let name = call.needed("name user")?;
    let (groups, append) =
        (call.list("groups"), call.flag("append").map_or(false.into(), |it| call.or_else(it, false.into())));
    if let Some(earlier) = call.holder("user", &name, &true.into()) {
        let is_free = |(_, ours): &(&str, &str)| entry(&earlier.with, ours).is_none();
        let free = [("shell ", "shell"), ("password ", "password_hash")].into_iter().filter(is_free);
        let free: String = free.map(|(theirs, _)| theirs).collect();
        if groups.is_some() && append != true.into() {
            return Err("an earlier task manages the same user".into());
        }
        return change_user(call, name, groups, &free);
    }
    // Without other fields it needs no resource, and leaves that to a later task.
    let others = "group shell home comment password system uid state";
    if call.given(AGEING).next().is_some() && groups.is_none() && call.given(others).next().is_none() {
        return change_user(call, name, None, "");
    }
    let step = call.pass(Step::about("user", "name", name.clone()), "group shell home comment password_hash/password");
    let step = call.pass_flags(step, "system").field("uid", call.number("uid"));
    // Lectern's defaults differ from Ansible's in these two.
    let append = groups.is_some().then_some(append).filter(|it| *it != true.into());
    let create_home = call.flag("create_home createhome").map(|it| call.or_else(it, true.into()));
    let create_home = create_home.or(entry(&step.with, "system").map(|_| true.into()));
    let state = call.state("present absent")?;
    let is_present = state.clone().map_or(true.into(), |it| it.binary("==", "present"));
    let ageing = set_fields(call, &name, AGEING).map(|it| it.only_if(is_present));
    let mut step =
        step.fields([("groups", groups), ("append", append), ("create_home", create_home), ("state", state)]);
    if call.take("update_password").is_some_and(|it| !call.is_always(&it, |it| it == "always"))
        && entry(&step.with, "password_hash").is_some()
    {
        step.seeded = Some("password_hash");
    }
    if call.switch("remove", false)? {
        call.note("a removed user's home directory stays, despite `remove`");
    }
    call.steps.extend([step].into_iter().chain(ageing));
    Ok(())
}

pub fn group(call: &mut Call) -> Carried<()> {
    let step = Step::about("group", "name", call.needed("name")?).field("gid", call.number("gid"));
    let step = call.pass_flags(step, "system").field("state", call.state("present absent")?);
    call.add(step)
}

pub fn authorized_key(call: &mut Call) -> Carried<()> {
    let (user, key) = (call.needed("user")?, call.needed("key")?);
    if !call.is_always(&key, |it| !it.starts_with("http")) {
        return Err("keys from a URL have no counterpart".into());
    } else if !call.switch("manage_dir", true)? {
        call.note("the argument `manage_dir` is not carried over");
    }
    call.user = None;
    if call.converter.bindings.sources(&key).secret {
        if call.state("present")?.is_some() || call.switch("exclusive", false)? {
            return Err("a key that is read as a secret can only be added; write it into the project".into());
        }
        call.note("the key is read as a secret, so a command adds it; `machine.authorized_key` needs it written out");
        let step = Step::guarded(user.clone(), ADD_KEYS.into(), HAS_KEYS.into());
        return call.add(step.fields([("env", Some(Expr::map([("KEYS", key)]))), ("user", Some(user))]));
    }
    let step = call.pass(Step::about("authorized_key", "user", user).field("key", Some(key)), "options/key_options");
    let step = call.pass_flags(step, "exclusive").field("state", call.state("present absent")?);
    call.add(step)
}
