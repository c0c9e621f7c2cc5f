//! PostgreSQL and MySQL, which Lectern reaches through the machine's own socket.

use super::{Call, Step};
use crate::values::expr::{Expr, entry};
use crate::{Carried, is_among};

/// Takes the arguments that say how to log in. `administrator` is the only account that has a counterpart.
fn login(call: &mut Call, step: Step, administrator: &str) -> Carried<Step> {
    let host = call.take(if administrator == "postgres" { "login_host host" } else { "login_host" });
    if host.is_some_and(|host| {
        call.possible(&host)
            .iter()
            .any(|it| !it.is_null() && !it.as_str().is_some_and(|it| is_among(it, "localhost 127.0.0.1")))
    }) {
        return Err("a database on another host has no counterpart".into());
    }
    let (user, password) = (call.take("login_user login"), call.take("login_password"));
    let is_other = user.is_some_and(|user| !call.is_always(&user, |it| it == administrator));
    if is_other || password.is_some_and(|it| call.possible(&it).iter().any(|it| !it.is_null())) {
        call.note(format!(
            "Lectern logs in as {administrator} through the socket, not with `login_user` and `login_password`"
        ));
    }
    Ok(call.pass(step, "socket/login_unix_socket/unix_socket"))
}

pub fn postgresql(call: &mut Call) -> Carried<()> {
    let step = match call.module {
        "postgresql_db" => {
            let step = Step::about("postgresql_db", "name", call.needed("name db")?);
            call.pass(step, "owner encoding lc_collate lc_ctype template")
                .field("conn_limit", call.number("conn_limit"))
        }
        "postgresql_user" => {
            // Without `priv`, the database is only the one to connect to.
            call.ignore("db login_db encrypted");
            let step = Step::about("postgresql_user", "name", call.needed("name user")?);
            call.pass(step, "password role_attr_flags").field("conn_limit", call.number("conn_limit"))
        }
        _ => {
            call.ignore("fail_on_role");
            let step =
                call.pass(Step::new("postgresql_privs"), "database/db/login_db roles/role objs/obj privs/priv schema");
            let identity = ["database", "roles"].map(|field| entry(&step.with, field).cloned().unwrap_or("".into()));
            let sort = call.take("type").map(|it| call.or_else(it, "table".into()));
            Step { identity: Some(Expr::fill("@ @", identity)), ..call.pass_flags(step, "grant_option") }
                .field("type", sort)
        }
    };
    let port = call.number("port login_port").map(|it| call.or_else(it, 5432.into()));
    let step = login(call, step, "postgres")?.fields([("port", port), ("run_as", call.user.take())]);
    let step = step.field("state", call.state("present absent")?);
    call.add(Step { sudo: Some(true.into()), ..step })
}

pub fn mysql(call: &mut Call) -> Carried<()> {
    call.ignore("check_implicit_admin column_case_sensitive");
    let step = match call.module {
        "mysql_db" => {
            let step = Step::about("mysql_db", "name", call.needed("name db")?);
            call.pass(step, "encoding collation")
        }
        _ => {
            let (name, mut host) = (call.needed("name user")?, call.take("host"));
            if call.switch("host_all", false)? {
                if call.given("state").any(|it| *it == "absent".into()) {
                    return super::sql::drop_at_all_hosts(call, name);
                }
                call.note("`host_all` is not carried over: only the account at localhost is managed");
                host = None;
            }
            if call.possible(&name).contains(&"root".into()) {
                call.note("on MariaDB, root can still log in through the socket without its password");
            }
            let identity = Expr::text([name.clone(), "@".into(), host.clone().unwrap_or("localhost".into())]);
            let step = Step { identity: Some(identity), ..Step::new("mysql_user") }
                .fields([("name", Some(name)), ("host", host)]);
            let step = call.pass(step, "password priv");
            let mut step = call.pass_flags(step, "encrypted append_privs");
            if call.take("update_password").is_some_and(|it| !call.is_always(&it, |it| it == "always")) {
                step.seeded = Some("password");
            }
            step
        }
    };
    let step = login(call, step, "root")?.field("state", call.state("present absent")?);
    call.add(step)
}
