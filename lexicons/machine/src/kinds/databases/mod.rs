//! Databases, users and grants on a PostgreSQL or MySQL server of the machine.

mod mysql;
mod mysql_db;
mod mysql_grants;
mod mysql_user;
mod passwords;
mod postgresql;
mod postgresql_db;
mod postgresql_privs;
mod postgresql_user;

use lectern_sdk::{Command, Effect, Input, Json, Problem, Result, json, sensitive};
pub use mysql::{CHANGE_MYSQL, SHOW_MYSQL};
pub use mysql_db::{DROP_MYSQL_DATABASE, MysqlDb};
pub use mysql_user::{MysqlUser, SET_MYSQL_PASSWORD};
pub use postgresql::{CHANGE_POSTGRESQL, SHOW_POSTGRESQL};
pub use postgresql_db::{DROP_POSTGRESQL_DATABASE, PostgresqlDb};
pub use postgresql_privs::PostgresqlPrivs;
pub use postgresql_user::{PostgresqlUser, SET_POSTGRESQL_PASSWORD};

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{OneLine, Text, invalid};
use crate::script::Step;

/// The server's answer, or none if an upstream may yet install or start it.
async fn ask(cx: &Context<'_>, server: &str, command: Command) -> Result<Option<Vec<u8>>> {
    let reply = cx.subject.query(command).await?;
    if reply.status == 0 {
        return Ok(Some(reply.body));
    }
    let complaint = reply.complaint();
    let usual = "it must be running, and reached with `sudo: true`; name what installs or starts it in `depends_on`";
    let (cause, hint) = complaint.rsplit_once("\nhint: ").unwrap_or((&complaint, usual));
    cx.tolerate(Problem::failed(format!("cannot ask {server}, so its state is unknown: {cause}")).hint(hint))?;
    Ok(None)
}

/// Objects are not named by socket, which has many spellings. So another server must not inherit their origins.
fn check_same_server(cx: &Context, identity: &str) -> Result<()> {
    let recorded = cx.recorded("server");
    if recorded.is_null() || recorded["socket"] == cx.subject.desired().json["socket"] || recorded["id"] == identity {
        return Ok(());
    }
    let problem = Problem::failed("`socket` now leads to another server than the one that this was applied to");
    Err(problem.field("/socket").hint("remove the resource first, or forget it with `lectern state rm`"))
}

fn remember_server(cx: &Context, draft: &mut Draft, identity: &str) {
    draft.remember("server", json!({"socket": cx.subject.desired().json["socket"], "id": identity}));
}

/// Drops a database. `exists` is none if the server has not answered.
fn drop_database(cx: &Context, name: &str, exists: Option<bool>, step: Step) -> Draft {
    let (mut draft, may_exist) = (Draft::default(), exists != Some(false));
    // Without the effect, one that an upstream goes on to make needs another approval.
    if draft.compare(cx, &format!("database {name}"), may_exist.then(|| json!({})), None) && may_exist {
        draft.entries[0].loses_data = true;
        draft.effect(step);
    }
    draft
}

/// Shows a password that is to be set, and says whether it is. `fits` is none for a user that is not there.
fn compare_password(cx: &Context, draft: &mut Draft, user: &str, wanted: &Input<OneLine>, fits: Option<bool>) -> bool {
    let after = json!({"password": sensitive(wanted)});
    let before = fits.map(|fits| if fits { after.clone() } else { json!({"password": sensitive(Json::Null)}) });
    draft.compare(cx, &format!("password of {user}"), before, Some(after))
}

/// Hides the password even if the project file spells it out.
fn with_password(step: Step) -> Effect {
    Effect::from(step).sensitive("/slots/password")
}

/// Refuses a name that the server would cut short or could not be given.
fn check_name(field: &str, name: &str, length: usize, most: usize) -> Result<()> {
    match () {
        () if name.contains('\0') => Err(invalid(field, format!("`{field}` cannot hold a NUL"))),
        () if !(1..=most).contains(&length) => {
            Err(invalid(field, format!("`{field}` must have a length of 1 to {most}, not {length}")))
        }
        () => Ok(()),
    }
}

/// Playbooks write an empty text for a setting that they leave to the server.
fn set(field: &Option<Text>) -> Option<&str> {
    field.as_deref().filter(|text| !text.is_empty())
}
