//! Asking a MySQL or MariaDB server, and writing SQL for it.

use lectern_sdk::Result;
use schemars::JsonSchema;
use serde::Deserialize;

use super::mysql_grants::Grants;
use super::{ask, check_same_server, remember_server};
use crate::context::{Context, garbled};
use crate::draft::Draft;
use crate::fields::Path;
use crate::script::Parameter::{Declared, Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const SHOW_MYSQL: Script = Script {
    name: "show-mysql",
    description: "look at one MySQL database, or one user with its grants and its password's hash",
    access: Access::Read,
    parameters: &[Text("name"), Text("host"), Declared("socket")],
    text: shell!("lib/mysql", "show-mysql"),
};

pub const CHANGE_MYSQL: Script = Script {
    name: "change-mysql",
    description: "run SQL on MySQL",
    access: Access::Write,
    parameters: &[Stdin("sql"), Declared("socket")],
    text: shell!("lib/mysql", "change-mysql"),
};

#[derive(Deserialize, JsonSchema)]
pub struct MysqlServer {
    /// The server's socket, if the client does not find it.
    socket: Option<Path>,
}

/// What a server has under one name.
#[derive(Default)]
pub struct Listing {
    /// `USER@HOST`, as which Lectern is logged in.
    pub login: String,
    data_folder: String,
    /// The character set and the collation.
    pub database: Option<[String; 2]>,
    /// The authentication plugin, and the password's hash in hexadecimal.
    pub user: Option<[String; 2]>,
    /// Whether MariaDB lets the user in as the machine's account, without a password.
    pub has_socket_login: bool,
    pub grants: Grants,
}

impl MysqlServer {
    pub fn check(&self) -> Result<()> {
        self.socket.iter().try_for_each(|socket| socket.require_absolute("socket"))
    }

    /// Observes the declared name, and records which server answered.
    pub async fn observe(
        &self,
        cx: &Context<'_>,
        draft: &mut Draft,
        name: &str,
        host: &str,
    ) -> Result<Option<Listing>> {
        let listing = listing(cx, name, host).await?;
        if let Some(listing) = &listing {
            remember_server(cx, draft, &listing.data_folder);
        }
        Ok(listing)
    }
}

pub async fn listing(cx: &Context<'_>, name: &str, host: &str) -> Result<Option<Listing>> {
    let command = SHOW_MYSQL.command().text("name", name).text("host", host);
    let Some(answer) = ask(cx, "MySQL", command).await? else { return Ok(None) };
    let mut listing = Listing::default();
    for line in String::from_utf8_lossy(&answer).split('\n') {
        let columns: Vec<_> = line.split('\t').map(unescape).collect();
        match columns.iter().map(String::as_str).collect::<Vec<_>>()[..] {
            ["server", login, folder] => {
                (listing.login, listing.data_folder) = (login.into(), folder.into());
            }
            ["database", encoding, collation] => listing.database = Some([encoding.into(), collation.into()]),
            ["user", plugin, hash] => listing.user = Some([plugin.into(), hash.into()]),
            [statement] => {
                listing.has_socket_login |=
                    [" VIA unix_socket", " OR unix_socket"].iter().any(|it| statement.contains(it));
                listing.grants.add_shown(statement);
            }
            _ => return Err(garbled()),
        }
    }
    if listing.login.is_empty() {
        return Err(garbled());
    }
    check_same_server(cx, &listing.data_folder)?;
    Ok(Some(listing))
}

/// A column as the client prints it in batch mode.
fn unescape(column: &str) -> String {
    column.split("\\\\").map(|part| part.replace("\\n", "\n").replace("\\t", "\t")).collect::<Vec<_>>().join("\\")
}

pub fn change(sql: String) -> Step {
    CHANGE_MYSQL.step().bytes("sql", sql)
}

pub fn identifier(name: &str) -> String {
    format!("`{}`", name.replace('`', "``"))
}
