//! Users, groups and keys.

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

pub fn user(call: &mut Call) -> Carried<()> {
    let name = call.needed("name user")?;
    let (groups, append) =
        (call.list("groups"), call.flag("append").map_or(false.into(), |it| call.or_else(it, false.into())));
    if call.holder("user", &name, &true.into()).is_some() {
        call.state("present")?;
        let groups = groups.filter(|_| append == true.into()).ok_or("an earlier task manages the same user")?;
        let [groups, user] = [groups.filter("join", [",".into()]).quoted(), name.clone().quoted()];
        let is_member =
            "for group in $(echo @ | tr , ' '); do id -nG -- @ | tr ' ' '\\n' | grep -qxF \"$group\" || exit 1; done";
        return call.add(Step::guarded(
            name,
            Expr::fill("usermod -aG @ -- @", [groups.clone(), user.clone()]),
            Expr::fill(is_member, [groups, user]),
        ));
    }
    let step = call.pass(Step::about("user", "name", name), "group shell home comment password_hash/password");
    let step = call.pass_flags(step, "system").field("uid", call.number("uid"));
    // Lectern's defaults differ from Ansible's in these two.
    let append = groups.is_some().then_some(append).filter(|it| *it != true.into());
    let create_home = call.flag("create_home createhome").map(|it| call.or_else(it, true.into()));
    let create_home = create_home.or(entry(&step.with, "system").map(|_| true.into()));
    let mut step = step.fields([
        ("groups", groups),
        ("append", append),
        ("create_home", create_home),
        ("state", call.state("present absent")?),
    ]);
    if call.take("update_password").is_some_and(|it| !call.is_always(&it, |it| it == "always"))
        && entry(&step.with, "password_hash").is_some()
    {
        step.seeded = Some("password_hash");
    }
    if call.switch("remove", false)? {
        call.note("a removed user's home directory stays, despite `remove`");
    }
    call.add(step)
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
