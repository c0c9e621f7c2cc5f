//! Asking a PostgreSQL server, and writing SQL for it.

use std::collections::BTreeMap;

use lectern_sdk::{Json, Result};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{ask, check_same_server, remember_server};
use crate::context::{Context, garbled};
use crate::draft::Draft;
use crate::fields::{Account, Path};
use crate::script::Parameter::{Declared, Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const SHOW_POSTGRESQL: Script = Script {
    name: "show-postgresql",
    description: "list PostgreSQL's databases and grants, and one role with its password's hash",
    access: Access::Read,
    parameters: &[
        Text("port"),
        Text("database"),
        Text("name"),
        Text("type"),
        Text("schema"),
        Text("encoding"),
        Declared("run_as"),
        Declared("socket"),
    ],
    text: shell!("lib/run-as", "lib/postgresql", "show-postgresql"),
};

pub const CHANGE_POSTGRESQL: Script = Script {
    name: "change-postgresql",
    description: "run SQL on PostgreSQL",
    access: Access::Write,
    parameters: &[Text("port"), Text("database"), Stdin("sql"), Declared("run_as"), Declared("socket")],
    text: shell!("lib/run-as", "lib/postgresql", "change-postgresql"),
};

#[derive(Deserialize, JsonSchema)]
pub struct Server {
    /// The machine's account that logs in, as the superuser of the same name. The default is `postgres`.
    #[expect(dead_code, reason = "the host hands it to the scripts")]
    run_as: Option<Account>,
    /// The server's port, which tells it from others on the machine.
    #[serde(default = "usual_port")]
    pub port: u16,
    /// The folder of the server's socket, if `psql` does not find it.
    socket: Option<Path>,
}

fn usual_port() -> u16 {
    5432
}

#[derive(Deserialize)]
pub struct Grant {
    pub object: String,
    pub role: String,
    pub privilege: String,
    /// Whether it may be passed on.
    pub grantable: bool,
    /// Whether the role owns the object.
    pub owns: bool,
    /// The role that passed it on. A superuser grants and revokes as the owner, who is none.
    pub grantor: Option<String>,
}

#[derive(Deserialize)]
pub struct Catalog {
    pub version: u32,
    pub login: String,
    identity: String,
    /// The server's name for the encoding that was asked about, or empty.
    pub encoding: String,
    pub databases: BTreeMap<String, Json>,
    /// The row of `pg_authid` that was asked about, and `in_use` if it owns or was granted anything.
    pub role: Option<Json>,
    pub has_schema: bool,
    /// The objects of the type that was asked about, and what is granted on them.
    pub objects: Vec<String>,
    pub grants: Vec<Grant>,
}

impl Server {
    pub fn check(&self) -> Result<()> {
        self.socket.iter().try_for_each(|socket| socket.require_absolute("socket"))
    }

    /// What the host calls a database or a role of this server.
    pub fn key(&self, name: &str) -> String {
        format!("{} {name}", self.port)
    }

    /// Observes the declared server, and records which one it is.
    pub async fn observe(
        &self,
        cx: &Context<'_>,
        draft: &mut Draft,
        slots: &[(&str, &str)],
    ) -> Result<Option<Catalog>> {
        let catalog = catalog(cx, self.port, slots).await?;
        if let Some(catalog) = &catalog {
            remember_server(cx, draft, &catalog.identity);
        }
        Ok(catalog)
    }
}

/// The port and the name in a [`Server::key`].
pub fn parse_key(key: &str) -> Option<(u16, &str)> {
    key.split_once(' ').and_then(|(port, name)| Some((port.parse().ok()?, name)))
}

pub async fn catalog(cx: &Context<'_>, port: u16, slots: &[(&str, &str)]) -> Result<Option<Catalog>> {
    let command = SHOW_POSTGRESQL.command().text("port", port.to_string());
    let command = slots.iter().fold(command, |command, (slot, text)| command.text(slot, *text));
    let Some(answer) = ask(cx, &format!("PostgreSQL on port {port}"), command).await? else { return Ok(None) };
    let catalog: Catalog = serde_json::from_slice(&answer).map_err(|_| garbled())?;
    check_same_server(cx, &catalog.identity)?;
    Ok(Some(catalog))
}

pub fn change(port: u16, sql: String) -> Step {
    CHANGE_POSTGRESQL.step().text("port", port.to_string()).bytes("sql", sql)
}

pub fn identifier(name: &str) -> String {
    format!("\"{}\"", name.replace('"', "\"\""))
}

/// It means the same whatever `standard_conforming_strings` is.
pub fn literal(text: &str) -> String {
    let prefix = if text.contains('\\') { "E" } else { "" };
    format!("{prefix}'{}'", text.replace('\\', "\\\\").replace('\'', "''"))
}

/// Runs `statement` unless `table` has a row with that name, so that the same SQL makes or mends an object.
pub fn unless_listed(statement: &str, table: &str, column: &str, name: &str) -> String {
    format!(
        "SELECT {} WHERE NOT EXISTS (SELECT FROM {table} WHERE {column} = {}) \\gexec\n",
        literal(statement),
        literal(name)
    )
}

pub fn check_name(field: &str, name: &str) -> Result<()> {
    super::check_name(field, name, name.len(), 63)
}
