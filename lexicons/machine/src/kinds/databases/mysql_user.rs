use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::mysql::{Listing, MysqlServer, change, identifier, listing};
use super::mysql_grants::{ALL, GRANT_OPTION, Grants};
use super::{check_name, compare_password, passwords, with_password};
use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{OneLine, Text, invalid};
use crate::names::member;
use crate::objects::named;
use crate::resource::Resource;
use crate::script::Parameter::{self, Declared};
use crate::script::{Access, Script, shell};

pub const SET_MYSQL_PASSWORD: Script = Script {
    name: "set-mysql-password",
    description: "make a MySQL user with the declared `password`, or give it to one",
    access: Access::Write,
    parameters: &[
        Parameter::Text("name"),
        Parameter::Text("host"),
        Parameter::Text("encrypted"),
        Declared("password"),
        Declared("socket"),
    ],
    text: shell!("lib/mysql", "set-mysql-password"),
};

/// A user of the machine's MySQL or MariaDB server, with its privileges.
#[derive(Deserialize, JsonSchema)]
pub struct MysqlUser {
    /// The user's name. An empty one is the anonymous user.
    name: Text,
    /// Where it logs in from, such as `%`. The default is `localhost`.
    host: Option<OneLine>,
    /// Give it as a secret. A new user without one can log in without one.
    password: Option<Input<OneLine>>,
    /// Whether `password` is a hash of `mysql_native_password`.
    #[serde(default)]
    encrypted: bool,
    /// Such as `shop.*:ALL/logs.events:SELECT,INSERT`, or a map from `shop.*` to its privileges. `GRANT` lets it pass
    /// them on. When it is unset, the user keeps those that Lectern did not grant.
    #[serde(rename = "priv")]
    #[schemars(extend("type" = ["string", "object"]))]
    privileges: Option<Json>,
    /// Whether the user may keep privileges that `priv` does not list.
    #[serde(default)]
    append_privs: bool,
    #[serde(flatten)]
    server: MysqlServer,
}

const CLASS: &str = "mysql-users";
const GRANTS: &str = "mysql-grants";
/// In the record: by user and object, what the user had before Lectern granted `ALL`, which the server does not keep.
const UNDER_ALL: &str = "under_all";

/// A user and its host.
#[derive(PartialEq, Eq, PartialOrd, Ord, Deserialize)]
struct Login(String, String);

impl Login {
    fn name(&self) -> String {
        format!("{}@{}", self.0, self.1)
    }

    fn sql(&self) -> String {
        format!("{}@{}", identifier(&self.0), identifier(&self.1))
    }

    fn key(&self) -> Json {
        json!([self.0, self.1])
    }

    fn refuse_if_own(&self, listing: Option<&Listing>) -> Result<()> {
        match listing.is_some_and(|listing| listing.login == self.name()) {
            true => {
                Err(Problem::failed(format!("Lectern logs in as {}, which has to keep its privileges", self.name())))
            }
            false => Ok(()),
        }
    }

    fn remove(&self, cx: &Context, listing: Option<&Listing>) -> Result<Draft> {
        self.refuse_if_own(listing)?;
        let (mut draft, may_exist) = (Draft::default(), listing.is_none_or(|listing| listing.user.is_some()));
        if draft.compare(cx, &format!("user {}", self.name()), may_exist.then(|| json!({})), None) {
            draft.effect(change(format!("DROP USER IF EXISTS {};\n", self.sql())));
        }
        Ok(draft)
    }

    fn had_before_all<'a>(&self, cx: &Context<'a>, on: &str) -> BTreeSet<&'a str> {
        let list = cx.recorded(UNDER_ALL)[format!("{} {on}", self.sql())].as_array();
        list.into_iter().flatten().filter_map(Json::as_str).collect()
    }

    /// One statement for each, since `ALL` cannot stand in a list.
    fn grant<'a>(&self, on: &str, privileges: impl IntoIterator<Item = &'a str>) -> String {
        privileges.into_iter().map(|privilege| format!("GRANT {privilege} ON {on} TO {};\n", self.sql())).collect()
    }

    /// One effect for each, so that the list can shrink under one approval. It may take some that are `staying` along.
    fn revoke(&self, cx: &Context, draft: &mut Draft, on: &str, privilege: &str, staying: BTreeSet<&str>) {
        draft.compare(cx, &format!("{privilege} of {} on {on}", self.name()), Some(json!({})), None);
        draft.effect(change(format!("REVOKE {privilege} ON {on} FROM {};\n{}", self.sql(), self.grant(on, staying))));
    }
}

impl MysqlUser {
    fn login(&self) -> Login {
        Login(self.name.to_string(), self.host.as_deref().unwrap_or("localhost").to_lowercase())
    }

    fn grants(&self) -> Result<Option<Grants>> {
        let refusal = |cause| invalid("priv", format!("`priv`: {cause}")).hint("write it like `shop.*:SELECT,INSERT`");
        self.privileges.as_ref().map(Grants::declared).transpose().map_err(refusal)
    }

    /// Lectern can make the hash of only one plugin. For any other, it remembers which hash the password was given.
    fn password_fits(&self, cx: &Context, [plugin, hash]: &[String; 2], password: &str, draft: &mut Draft) -> bool {
        if plugin == "mysql_native_password" {
            let wanted = if self.encrypted { password.into() } else { passwords::mysql_native(password) };
            return hex::encode_upper(wanted) == *hash;
        }
        let pair = cx.subject.keyed_digest(format!("{plugin} {hash} {password}")).replace(':', " ");
        let fits = cx.recorded("password_and_hash") == &json!(pair)
            || (cx.verifying && hash.is_empty() == password.is_empty());
        draft.remember("password_and_hash", fits.then_some(pair));
        fits
    }

    fn converge(&self, cx: &Context, listing: Option<&Listing>, draft: &mut Draft) -> Result<()> {
        let (login, found) = (self.login(), listing.and_then(|listing| listing.user.as_ref()));
        draft.is_new = found.is_none();
        let may_be_new =
            draft.compare(cx, &format!("user {}", login.name()), found.map(|_| json!({})), Some(json!({})));
        if let Some(password) = cx.managed("/password", &self.password, found.is_some()) {
            let fits = found.map(|found| password.known().is_some_and(|it| self.password_fits(cx, found, it, draft)));
            let needs_it = |listing: &Listing| listing.login == login.name() && !listing.has_socket_login;
            if fits == Some(false) && password.known().is_some() && listing.is_some_and(needs_it) {
                let message = format!("Lectern logs in as {}, and another password could lock it out", login.name());
                let hint = "set it by hand, along with ~/.my.cnf, and declare `lifecycle: { ignore: [password] }`";
                return Err(Problem::failed(message).field("/password").hint(hint));
            }
            if compare_password(cx, draft, &login.name(), &password, fits) {
                let step = SET_MYSQL_PASSWORD.step().text("name", &login.0).text("host", &login.1);
                draft.effect(with_password(step.flag("encrypted", self.encrypted)));
            }
        } else if may_be_new {
            draft.effect(change(format!("CREATE USER IF NOT EXISTS {};\n", login.sql())));
        }

        let (Some(wanted), none) = (self.grants()?, Grants::default()) else { return Ok(()) };
        let held = listing.map_or(&none, |listing| &listing.grants);
        // What Lectern granted and no longer wants goes here too, since a revocation may take more than it names.
        let released = released_grants(cx).remove(&login).unwrap_or_default();
        let is_released = |on: &str, privilege: &str| released.contains(&(on.into(), privilege.into()));
        let is_ignored = found.is_some() && cx.subject.ignores("/priv");
        let mut under_all = BTreeMap::new();
        for (on, privilege) in wanted.each() {
            let was_taken = is_released(on, ALL) && !login.had_before_all(cx, on).contains(privilege);
            let is_new = listing.is_some() && (!held.has(on, privilege) || was_taken) && !is_ignored;
            cx.objects.hold(member(GRANTS, &json!([login.key(), on, privilege]).to_string()), named(is_new));
            if privilege == ALL {
                let others =
                    held.each().filter(|(other, it)| *other == on && *it != GRANT_OPTION && !is_released(on, it));
                let had = match listing.is_none() || held.has(on, ALL) {
                    true => login.had_before_all(cx, on),
                    false => others.map(|(_, privilege)| privilege).collect(),
                };
                under_all.insert(format!("{} {on}", login.sql()), had);
            }
        }
        draft.remember(UNDER_ALL, json!(under_all));
        if is_ignored {
            return Ok(());
        }
        let is_unwanted = |(on, it): &(&str, &str)| !wanted.has(on, it) && (!self.append_privs || is_released(on, it));
        let unwanted: Vec<_> = held.each().filter(is_unwanted).collect();
        let is_cleared = |on: &str| unwanted.iter().any(|(other, _)| *other == on);
        // Grants come first, so that one which the server refuses leaves the user with all that it had.
        for (on, privileges) in &wanted.0 {
            let kept: Vec<_> = privileges.iter().filter(|privilege| held.has(on, privilege)).collect();
            let before = if is_cleared(on) {
                held.0.get(on).map(|all| json!(all))
            } else {
                (!kept.is_empty()).then(|| json!(kept))
            };
            let [before, after] = [before, Some(json!(privileges))].map(|list| list.map(|list| json!({"privs": list})));
            if draft.compare(cx, &format!("{} on {on}", login.name()), before, after) {
                draft.effect(change(login.grant(on, privileges.iter().map(String::as_str))));
            }
        }
        for (on, privilege) in unwanted {
            login.refuse_if_own(listing)?;
            let mut staying =
                if self.append_privs && privilege == ALL { login.had_before_all(cx, on) } else { BTreeSet::new() };
            staying.extend(wanted.each().filter(|(other, _)| *other == on).map(|(_, privilege)| privilege));
            login.revoke(cx, draft, on, privilege, staying);
        }
        Ok(())
    }
}

/// By user, what each is on and the privilege.
fn released_grants(cx: &Context) -> BTreeMap<Login, Vec<(String, String)>> {
    let mut released: BTreeMap<_, Vec<_>> = BTreeMap::new();
    for name in cx.objects.released_members(GRANTS) {
        if let Ok((login, on, privilege)) = serde_json::from_str(&name) {
            released.entry(login).or_default().push((on, privilege));
        }
    }
    released
}

impl Resource for MysqlUser {
    const NAME: &'static str = "mysql_user";
    const SECRET_FIELDS: &'static [&'static str] = &["/password"];

    fn manifest() -> Json {
        json!({"outputs": {"name": "The user's name."}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        self.server.check()?;
        let login = self.login();
        check_name("name", &login.0, login.0.chars().count().max(1), 128)?;
        check_name("host", &login.1, login.1.len(), 255)?;
        if !cx.subject.desired().has_unknown("/priv") {
            self.grants()?;
        }
        Ok(vec![format!("mysql-user:{}", login.name())])
    }

    fn deferral(&self, cx: &Context) -> Option<&'static str> {
        cx.subject.desired().has_unknown("/priv").then_some("not known until an upstream applies: `priv`")
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        // After the databases of the same batch.
        let (login, mut draft) = (self.login(), Draft { turns: 1, ..Draft::default() });
        let listing = self.server.observe(cx, &mut draft, &login.0, &login.1).await?;
        cx.declare(member(CLASS, &login.key().to_string()), listing.as_ref().is_some_and(|it| it.user.is_none()));
        draft.output("name", &*self.name);
        match cx.absent {
            true => draft.absorb(login.remove(cx, listing.as_ref())?),
            false => self.converge(cx, listing.as_ref(), &mut draft)?,
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, mut grants) = (Draft::default(), released_grants(cx));
        for login in cx.objects.released_members(CLASS).iter().filter_map(|key| serde_json::from_str::<Login>(key).ok())
        {
            draft.supersede(login.remove(cx, listing(cx, &login.0, &login.1).await?.as_ref())?);
            grants.remove(&login);
        }
        if !cx.subject.is_deleting() && (cx.absent || self.privileges.is_some()) {
            grants.remove(&self.login());
        }
        for (login, grants) in grants {
            let Some(listing) = listing(cx, &login.0, &login.1).await? else { continue };
            for (on, privilege) in
                listing.grants.each().filter(|(on, it)| grants.contains(&(on.to_string(), it.to_string())))
            {
                login.refuse_if_own(Some(&listing))?;
                let staying = if privilege == ALL { login.had_before_all(cx, on) } else { BTreeSet::new() };
                login.revoke(cx, &mut draft, on, privilege, staying);
            }
        }
        Ok(draft)
    }
}
