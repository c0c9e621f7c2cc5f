use lectern_sdk::{Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::postgresql::{Catalog, Server, catalog, change, check_name, identifier, literal, parse_key, unless_listed};
use super::{drop_database, set};
use crate::context::{Context, fields, only_declared};
use crate::draft::Draft;
use crate::fields::{Text, invalid};
use crate::names::member;
use crate::resource::Resource;
use crate::script::Parameter::{self, Declared};
use crate::script::{Access, Script, shell};

pub const DROP_POSTGRESQL_DATABASE: Script = Script {
    name: "drop-postgresql-database",
    description: "drop a PostgreSQL database with all that is in it",
    access: Access::LosesData,
    parameters: &[Parameter::Text("port"), Parameter::Text("name"), Declared("run_as"), Declared("socket")],
    text: shell!("lib/run-as", "lib/postgresql", "drop-postgresql-database"),
};

/// A database on the machine's PostgreSQL server. Dropping it needs `--allow-data-loss`.
#[derive(Deserialize, JsonSchema)]
pub struct PostgresqlDb {
    /// The database's name.
    name: Text,
    /// The role that owns it.
    owner: Option<Text>,
    /// Such as `UTF8`. It cannot be changed later.
    encoding: Option<Text>,
    /// The locale that sorts its text. It cannot be changed later.
    lc_collate: Option<Text>,
    /// The locale that classifies its characters. It cannot be changed later.
    lc_ctype: Option<Text>,
    /// The database that a new one is copied from. Another encoding or locale than the server's needs `template0`.
    template: Option<Text>,
    /// How many connections it takes at once, or -1 for any number.
    conn_limit: Option<i32>,
    #[serde(flatten)]
    server: Server,
}

const CLASS: &str = "postgresql-databases";

fn remove(cx: &Context, port: u16, name: &str, catalog: Option<&Catalog>) -> Draft {
    let step = DROP_POSTGRESQL_DATABASE.step().text("port", port.to_string()).text("name", name);
    Draft { turns: 1, ..drop_database(cx, name, catalog.map(|catalog| catalog.databases.contains_key(name)), step) }
}

impl PostgresqlDb {
    /// Refuses a database that would have to be made anew.
    fn check_fixed_settings(&self, cx: &Context, catalog: &Catalog, found: &Json) -> Result<()> {
        let plain = |name: &str| name.to_lowercase().replace('-', "");
        let encoding =
            set(&self.encoding).map(|declared| if catalog.encoding.is_empty() { declared } else { &catalog.encoding });
        for (field, wanted) in
            [("encoding", encoding), ("lc_collate", set(&self.lc_collate)), ("lc_ctype", set(&self.lc_ctype))]
        {
            let (pointer, found) = (format!("/{field}"), found[field].as_str().unwrap_or_default());
            if cx.unless_ignored(&pointer, wanted, true).is_some_and(|wanted| plain(wanted) != plain(found)) {
                let problem =
                    Problem::failed(format!("{} has the `{field}` {found}, which PostgreSQL cannot change", self.name));
                cx.tolerate(
                    problem
                        .field(pointer)
                        .hint("declare it as it is, or dump the database and restore it into a new one"),
                )?;
            }
        }
        Ok(())
    }

    /// The same SQL whether or not the database is there, so that one approval covers both.
    fn sql(&self, cx: &Context) -> String {
        let name = identifier(&self.name);
        let owner = set(&self.owner).map(identifier);
        let options = [
            ("OWNER", owner.clone()),
            ("TEMPLATE", set(&self.template).map(identifier)),
            ("ENCODING", set(&self.encoding).map(literal)),
            ("LC_COLLATE", set(&self.lc_collate).map(literal)),
            ("LC_CTYPE", set(&self.lc_ctype).map(literal)),
            ("CONNECTION LIMIT", self.conn_limit.map(|limit| limit.to_string())),
        ];
        let options: String =
            options.into_iter().filter_map(|(option, value)| Some(format!(" {option} {}", value?))).collect();
        let mut sql = unless_listed(&format!("CREATE DATABASE {name}{options}"), "pg_database", "datname", &self.name);
        sql.extend(
            cx.unless_ignored("/owner", owner, true).map(|owner| format!("ALTER DATABASE {name} OWNER TO {owner};\n")),
        );
        let limit = cx.unless_ignored("/conn_limit", self.conn_limit, true);
        sql.extend(limit.map(|limit| format!("ALTER DATABASE {name} CONNECTION LIMIT {limit};\n")));
        sql
    }
}

impl Resource for PostgresqlDb {
    const NAME: &'static str = "postgresql_db";

    fn manifest() -> Json {
        json!({"outputs": {"name": "The database's name."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        self.server.check()?;
        check_name("name", &self.name)?;
        let others = [
            ("owner", &self.owner),
            ("encoding", &self.encoding),
            ("lc_collate", &self.lc_collate),
            ("lc_ctype", &self.lc_ctype),
            ("template", &self.template),
        ];
        others.into_iter().try_for_each(|(field, name)| set(name).map_or(Ok(()), |name| check_name(field, name)))?;
        if self.conn_limit.is_some_and(|limit| limit < -1) {
            return Err(invalid("conn_limit", "`conn_limit` is a number of connections, or -1"));
        }
        Ok(vec![format!("postgresql-database:{}", self.server.key(&self.name))])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        // After the roles of the same batch, and before its grants.
        let mut draft = Draft { turns: 1, ..Draft::default() };
        let catalog =
            self.server.observe(cx, &mut draft, &[("encoding", set(&self.encoding).unwrap_or_default())]).await?;
        let found = catalog.as_ref().and_then(|catalog| catalog.databases.get(&*self.name));
        cx.declare(member(CLASS, &self.server.key(&self.name)), catalog.is_some() && found.is_none());
        draft.output("name", &*self.name);
        if cx.absent {
            draft.absorb(remove(cx, self.server.port, &self.name, catalog.as_ref()));
            return Ok(draft);
        }
        if let Some((catalog, found)) = catalog.as_ref().zip(found) {
            self.check_fixed_settings(cx, catalog, found)?;
        }
        let after = fields([
            ("owner", json!(cx.unless_ignored("/owner", set(&self.owner), true))),
            ("conn_limit", json!(cx.unless_ignored("/conn_limit", self.conn_limit, true))),
        ]);
        draft.is_new = found.is_none();
        let before = found.map(|found| only_declared(found.clone(), &after));
        if draft.compare(cx, &format!("database {}", self.name), before, Some(after)) {
            draft.effect(change(self.server.port, self.sql(cx)));
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        for (port, name) in cx.objects.released_members(CLASS).iter().filter_map(|key| parse_key(key)) {
            draft.supersede(remove(cx, port, name, catalog(cx, port, &[]).await?.as_ref()));
        }
        Ok(draft)
    }
}
