use std::collections::BTreeMap;

use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::postgresql::{Catalog, Server, catalog, change, check_name, identifier, parse_key, unless_listed};
use super::{compare_password, passwords, with_password};
use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{OneLine, Several, Text, invalid};
use crate::names::member;
use crate::objects::needed;
use crate::resource::Resource;
use crate::script::Parameter::{self, Declared};
use crate::script::{Access, Script, shell};

pub const SET_POSTGRESQL_PASSWORD: Script = Script {
    name: "set-postgresql-password",
    description: "give a PostgreSQL role the declared `password`",
    access: Access::Write,
    parameters: &[
        Parameter::Text("port"),
        Parameter::Text("name"),
        Declared("password"),
        Declared("run_as"),
        Declared("socket"),
    ],
    text: shell!("lib/run-as", "lib/postgresql", "set-postgresql-password"),
};

/// A role on the machine's PostgreSQL server. A new one may log in, unless it has `NOLOGIN`.
#[derive(Deserialize, JsonSchema)]
pub struct PostgresqlUser {
    /// The role's name.
    name: Text,
    /// The password, or a hash as PostgreSQL stores it. Give it as a secret. An empty one removes the password.
    password: Option<Input<OneLine>>,
    /// Such as `CREATEDB,NOSUPERUSER`: any of `SUPERUSER`, `CREATEROLE`, `CREATEDB`, `INHERIT`, `LOGIN`, `REPLICATION`
    /// and `BYPASSRLS`, each with or without `NO`. Those that are not listed are left as they are.
    role_attr_flags: Option<Several<String>>,
    /// How many connections it may have at once, or -1 for any number.
    conn_limit: Option<i32>,
    #[serde(flatten)]
    server: Server,
}

const CLASS: &str = "postgresql-roles";

/// Each with its column in `pg_authid`.
const FLAGS: [(&str, &str); 7] = [
    ("SUPERUSER", "rolsuper"),
    ("CREATEROLE", "rolcreaterole"),
    ("CREATEDB", "rolcreatedb"),
    ("INHERIT", "rolinherit"),
    ("LOGIN", "rolcanlogin"),
    ("REPLICATION", "rolreplication"),
    ("BYPASSRLS", "rolbypassrls"),
];

/// PostgreSQL refuses to drop a role that still owns or was granted something.
fn remove(cx: &Context, port: u16, name: &str, catalog: Option<&Catalog>) -> Draft {
    // After the grants and databases of the same batch.
    let mut draft = Draft { turns: 2, ..Draft::default() };
    let may_exist = catalog.is_none_or(|catalog| catalog.role.is_some());
    if draft.compare(cx, &format!("role {name}"), may_exist.then(|| json!({})), None) {
        draft.effect(change(port, format!("DROP ROLE IF EXISTS {};\n", identifier(name))));
    }
    draft
}

impl PostgresqlUser {
    fn flags(&self) -> Result<BTreeMap<(&'static str, &'static str), bool>> {
        let mut flags = BTreeMap::new();
        let words = self.role_attr_flags.iter().flat_map(|list| &list.0).flat_map(|list| list.split([',', ' ']));
        for word in words.filter(|word| !word.is_empty()).map(str::to_uppercase) {
            let (name, has) = word.strip_prefix("NO").map_or((&*word, true), |name| (name, false));
            let Some(flag) = FLAGS.into_iter().find(|(flag, _)| *flag == name) else {
                let known = FLAGS.map(|(flag, _)| flag).join(", ");
                return Err(invalid("role_attr_flags", format!("{word:?} is not an attribute of a role"))
                    .hint(format!("use {known}, with or without NO in front")));
            };
            if flags.insert(flag, has) == Some(!has) {
                return Err(invalid("role_attr_flags", format!("{name} and NO{name} cannot both be set")));
            }
        }
        Ok(flags)
    }

    fn converge(&self, cx: &Context, catalog: Option<&Catalog>, draft: &mut Draft) -> Result<()> {
        let found = catalog.and_then(|catalog| catalog.role.as_ref());
        let (mut before, mut after, mut initial, mut kept) = (json!({}), json!({}), String::new(), String::new());
        let mut want = |field: &str, name: &str, column: &str, value: Json, option: String| {
            initial += &option;
            if !cx.subject.ignores(field) {
                (before[name], after[name]) = (found.map_or(Json::Null, |role| role[column].clone()), value);
                kept += &option;
            }
        };
        for ((flag, column), has) in self.flags()? {
            if !has && matches!(flag, "LOGIN" | "SUPERUSER") && catalog.is_some_and(|it| it.login == *self.name) {
                let message = format!("Lectern logs in as {}, which has to keep {flag}", self.name);
                return Err(Problem::failed(message).field("/role_attr_flags"));
            }
            let option = format!(" {}{flag}", if has { "" } else { "NO" });
            want("/role_attr_flags", &flag.to_lowercase(), column, has.into(), option);
        }
        if let Some(limit) = self.conn_limit {
            want("/conn_limit", "conn_limit", "rolconnlimit", limit.into(), format!(" CONNECTION LIMIT {limit}"));
        }
        let (name, port) = (identifier(&self.name), self.server.port);
        if draft.compare(cx, &format!("role {}", self.name), found.map(|_| before), Some(after)) {
            let create = unless_listed(&format!("CREATE USER {name}{initial}"), "pg_roles", "rolname", &self.name);
            draft.effect(change(
                port,
                if kept.is_empty() { create } else { format!("{create}ALTER ROLE {name}{kept};\n") },
            ));
        }
        if let Some(password) = cx.managed("/password", &self.password, found.is_some()) {
            let fits = |role: &Json| {
                password
                    .known()
                    .is_some_and(|it| passwords::fits_postgresql(role["rolpassword"].as_str(), &self.name, it))
            };
            if compare_password(cx, draft, &self.name, &password, found.map(fits)) {
                let step = SET_POSTGRESQL_PASSWORD.step().text("port", port.to_string()).text("name", &*self.name);
                draft.effect(with_password(step));
            }
        }
        Ok(())
    }

    /// Keeps each role that Lectern made under an earlier name for as long as it owns or was granted something. What
    /// passes those on to the new role comes later, since it depends on this resource.
    async fn keep_earlier_roles(&self, cx: &Context<'_>, is_made: bool, draft: &mut Draft) -> Result<()> {
        let own = self.server.key(&self.name);
        let mut made = Vec::from_iter((is_made || cx.recorded_list("made").any(|key| key == own)).then_some(&*own));
        for key in cx.recorded_list("made").filter(|key| *key != own) {
            let Some((port, name)) = parse_key(key).filter(|(port, _)| *port == self.server.port) else { continue };
            let catalog = catalog(cx, port, &[("name", name)]).await?;
            if catalog.is_none_or(|catalog| catalog.role.is_some_and(|role| role["in_use"] == true)) {
                cx.objects.need(member(CLASS, key), needed(false));
                made.push(key);
                if !cx.verifying {
                    cx.subject.warn(&format!(
                        "the role {name} stays until an apply finds that it owns nothing and has no grants"
                    ));
                }
            }
        }
        draft.remember("made", made);
        Ok(())
    }
}

impl Resource for PostgresqlUser {
    const NAME: &'static str = "postgresql_user";
    const SECRET_FIELDS: &'static [&'static str] = &["/password"];

    fn manifest() -> Json {
        json!({"outputs": {"name": "The role's name."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        self.server.check()?;
        self.flags()?;
        check_name("name", &self.name)?;
        Ok(vec![format!("postgresql-role:{}", self.server.key(&self.name))])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        let catalog = self.server.observe(cx, &mut draft, &[("name", &self.name)]).await?;
        let is_missing = catalog.as_ref().is_some_and(|catalog| catalog.role.is_none());
        cx.declare(member(CLASS, &self.server.key(&self.name)), is_missing);
        draft.output("name", &*self.name);
        if cx.absent {
            draft.absorb(remove(cx, self.server.port, &self.name, catalog.as_ref()));
        } else {
            draft.is_new = is_missing || catalog.is_none();
            self.converge(cx, catalog.as_ref(), &mut draft)?;
            self.keep_earlier_roles(cx, is_missing, &mut draft).await?;
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        for (port, name) in cx.objects.released_members(CLASS).iter().filter_map(|key| parse_key(key)) {
            draft.supersede(remove(cx, port, name, catalog(cx, port, &[("name", name)]).await?.as_ref()));
        }
        // A new role cannot wait, since a database of the batch may need it.
        Ok(Draft { turns: if cx.absent { draft.turns } else { 0 }, ..draft })
    }
}
