use lectern_sdk::{Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::mysql::{Listing, MysqlServer, change, identifier, listing};
use super::{check_name, drop_database, set};
use crate::context::{Context, fields, only_declared};
use crate::draft::Draft;
use crate::fields::{Text, invalid, is_word};
use crate::names::member;
use crate::resource::Resource;
use crate::script::Parameter::{self, Declared};
use crate::script::{Access, Script, shell};

pub const DROP_MYSQL_DATABASE: Script = Script {
    name: "drop-mysql-database",
    description: "drop a MySQL database with all that is in it",
    access: Access::LosesData,
    parameters: &[Parameter::Text("name"), Declared("socket")],
    text: shell!("lib/mysql", "drop-mysql-database"),
};

/// A database on the machine's MySQL or MariaDB server. Dropping it needs `--allow-data-loss`.
#[derive(Deserialize, JsonSchema)]
pub struct MysqlDb {
    /// The database's name.
    name: Text,
    /// The character set of new tables, such as `utf8mb4`.
    encoding: Option<Text>,
    /// The collation of new tables, such as `utf8mb4_bin`.
    collation: Option<Text>,
    #[serde(flatten)]
    server: MysqlServer,
}

const CLASS: &str = "mysql-databases";

fn remove(cx: &Context, name: &str, listing: Option<&Listing>) -> Draft {
    let exists = listing.map(|listing| listing.database.is_some());
    drop_database(cx, name, exists, DROP_MYSQL_DATABASE.step().text("name", name))
}

/// Newer servers call `utf8` by another name.
fn canonical(name: &str) -> String {
    name.to_lowercase().replace("utf8mb3", "utf8")
}

fn options(settings: [Option<&str>; 2]) -> String {
    let options = ["CHARACTER SET", "COLLATE"].into_iter().zip(settings);
    options.filter_map(|(option, value)| Some(format!(" {option} {}", value?))).collect()
}

impl Resource for MysqlDb {
    const NAME: &'static str = "mysql_db";

    fn manifest() -> Json {
        json!({"outputs": {"name": "The database's name."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        self.server.check()?;
        check_name("name", &self.name, self.name.chars().count(), 64)?;
        for (field, value) in [("encoding", set(&self.encoding)), ("collation", set(&self.collation))] {
            if let Some(odd) = value.filter(|value| !is_word(value, "_")) {
                return Err(invalid(field, format!("{odd:?} is no {field} of MySQL's")).hint("write it like `utf8mb4`"));
            }
        }
        Ok(vec![format!("mysql-database:{}", self.name)])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        let listing = self.server.observe(cx, &mut draft, &self.name, "").await?;
        let found = listing.as_ref().and_then(|listing| listing.database.as_ref());
        cx.declare(member(CLASS, &self.name), listing.is_some() && found.is_none());
        draft.output("name", &*self.name);
        if cx.absent {
            draft.absorb(remove(cx, &self.name, listing.as_ref()));
            return Ok(draft);
        }
        let initial = [set(&self.encoding), set(&self.collation)];
        let kept =
            [cx.unless_ignored("/encoding", initial[0], true), cx.unless_ignored("/collation", initial[1], true)];
        let after = fields([("encoding", json!(kept[0].map(canonical))), ("collation", json!(kept[1].map(canonical)))]);
        let before = found.map(|[encoding, collation]| {
            only_declared(json!({"encoding": canonical(encoding), "collation": canonical(collation)}), &after)
        });
        draft.is_new = found.is_none();
        if draft.compare(cx, &format!("database {}", self.name), before, Some(after)) {
            let name = identifier(&self.name);
            let mut sql = format!("CREATE DATABASE IF NOT EXISTS {name}{};\n", options(initial));
            sql.extend((kept != [None; 2]).then(|| format!("ALTER DATABASE {name}{};\n", options(kept))));
            draft.effect(change(sql));
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        for name in cx.objects.released_members(CLASS) {
            draft.supersede(remove(cx, &name, listing(cx, &name, "").await?.as_ref()));
        }
        Ok(draft)
    }
}
