//! Database modules that no kind stands for, and that become statements for the machine's own client.

use lectern_sdk::Json;

use super::shell::{MYSQL, POSTGRESQL, Shell, check_change_is_unused, publish, words};
use super::{Call, Step};
use crate::values::expr::Expr;
use crate::values::possible::as_text;
use crate::{Carried, is_among};

/// The words that may stand before a parenthesis in a query that only reads. A read-only transaction does not stop
/// every function from changing something.
const HARMLESS: &str = "ALL AND ANY AS AVG BY CAST CHAR CHAR_LENGTH COALESCE CONCAT CONCAT_WS CONVERT COUNT \
    CURRENT_USER DATABASE DISTINCT ELSE EXISTS FROM GROUP_CONCAT HAVING HEX IF IFNULL IN ISNULL JOIN JSON_EXTRACT \
    JSON_VALUE LEFT LENGTH LIKE LOWER MAX MIN NOT NOW NULLIF ON OR QUOTE REPLACE RIGHT ROUND SELECT SUBSTRING \
    SUBSTRING_INDEX SUM THEN TRIM UNION UPPER USER USING VERSION WHEN WHERE";

const PRIMARY_STATUS: &str = "Is_Primary Is_Master File Position Binlog_Do_DB Binlog_Ignore_DB Executed_Gtid_Set";
const REPLICA_STATUS: &str = "Is_Replica Is_Slave Master_Host Master_User Master_Port Master_Log_File \
    Read_Master_Log_Pos Exec_Master_Log_Pos Seconds_Behind_Master Slave_IO_Running Slave_SQL_Running Slave_IO_State \
    Source_Host Source_User Source_Port Source_Log_File Read_Source_Log_Pos Exec_Source_Log_Pos Seconds_Behind_Source \
    Replica_IO_Running Replica_SQL_Running Replica_IO_State Last_Errno Last_Error Last_IO_Errno Last_IO_Error \
    Last_SQL_Errno Last_SQL_Error Using_Gtid Auto_Position";

fn mysql_login(call: &mut Call, mut shell: Shell) -> Carried<Shell> {
    let is_here = |host: &Json| host.is_null() || is_among(&as_text(host), "localhost 127.0.0.1");
    if call.take("login_host").is_some_and(|host| !call.possible(&host).iter().all(is_here)) {
        return Err("a database on another host has no counterpart".into());
    }
    call.ignore("connect_timeout");
    shell.texts(call, "login_user login_password login_unix_socket login_port config_file");
    Ok(shell)
}

/// Adds a probe, whose failure is an answer under `ignore_errors`.
fn ask(call: &mut Call, probe: Step, fields: &str) -> Carried<()> {
    publish(call, fields);
    if ["failed_when", "until", "retries"].iter().any(|key| call.task.get(key).is_some()) {
        return Err(format!("`failed_when` and `until` have no counterpart for `{}`", call.module));
    } else if !call.ignores_errors()? {
        return call.add(probe);
    }
    call.has_own_outcome = true;
    call.result.push(("failed".into(), call.output("status").filter("default", [0.into()]).binary("!=", 0)));
    call.add(probe.field("accept", Some("any".into())))
}

fn first_word(statement: &str) -> String {
    statement.trim_start().chars().take_while(char::is_ascii_alphabetic).collect::<String>().to_uppercase()
}

/// Whether the statement does away with a whole database or table.
fn drops_data(statement: &str) -> bool {
    let (verb, rest) = (first_word(statement), statement.trim_start());
    verb == "TRUNCATE" || (verb == "DROP" && is_among(&first_word(&rest[verb.len()..]), "DATABASE SCHEMA TABLE TABLES"))
}

fn only_reads(statement: &str) -> bool {
    let text = statement.to_uppercase();
    let is_gap = |c: char| !c.is_alphanumeric() && !"_$`.\0".contains(c);
    let is_harmless = |before: &str| {
        let name = before.trim_end().rsplit(is_gap).next().unwrap_or_default();
        name.is_empty() || is_among(name, HARMLESS)
    };
    is_among(&first_word(&text), "SELECT SHOW")
        && !["/*", "--", "#"].iter().any(|comment| text.contains(comment))
        && !text.split(is_gap).any(|word| is_among(word, "INTO UPDATE LOCK SHARE NEXT"))
        && text.rsplit('(').skip(1).all(is_harmless)
}

pub fn mysql_query(call: &mut Call) -> Carried<()> {
    let (query, shell) = (call.needed("query")?, Shell::new(call, MYSQL));
    let mut shell = mysql_login(call, shell)?;
    let listed = |it: Json| it.as_array().map_or_else(|| vec![as_text(&it)], |all| all.iter().map(as_text).collect());
    let statements: Vec<_> = call.possible(&query).into_iter().flat_map(listed).collect();
    shell.set("query", words(if query.literal().is_some() { Expr::list([query]) } else { query }));
    shell.texts(call, "login_db");
    shell.flags(call, "single_transaction");
    if !statements.is_empty() && statements.iter().all(|it| only_reads(it)) {
        call.note("this only reads, so it became a probe, which also runs while planning; its rows are kept in state");
        return ask(call, shell.probe("read_queries"), "query_result rowcount");
    } else if !statements.iter().all(|it| is_among(&first_word(it), "CREATE DROP ALTER RENAME TRUNCATE")) {
        check_change_is_unused(call)?;
    }
    let step = shell.always(call, "run_queries");
    call.add(step.loses_data(statements.iter().any(|it| drops_data(it))))
}

/// `mysql_user` with `host_all` and `state: absent`.
pub fn drop_at_all_hosts(call: &mut Call, name: Expr) -> Carried<()> {
    if call.possible(&name).contains(&"root".into()) {
        return Err("dropping root at every host would lock Lectern out".into());
    }
    call.ignore("host state password priv");
    let shell = Shell::about(call, MYSQL, "name", name);
    let shell = mysql_login(call, shell)?;
    call.add(shell.guarded("drop_accounts", "! has_accounts"))
}

pub fn mysql_info(call: &mut Call) -> Carried<()> {
    let shell = Shell::new(call, MYSQL);
    let mut shell = mysql_login(call, shell)?;
    call.ignore("login_db exclude_fields return_empty_dbs");
    if call.list("filter") == Some(Expr::list(["version".into()])) {
        shell.set("filter", "version".into());
        return ask(call, shell.probe("show_server"), "version server_engine");
    }
    ask(call, shell.probe("show_server"), "version server_engine settings")
}

pub fn mysql_variables(call: &mut Call) -> Carried<()> {
    let variable = call.needed("variable")?;
    let shell = Shell::about(call, MYSQL, "variable", variable);
    let mut shell = mysql_login(call, shell)?;
    if call.take("mode").is_some_and(|mode| !call.is_always(&mode, |it| it == "global")) {
        return Err("only the `mode` `global` of `mysql_variables` has a counterpart".into());
    }
    let Some(value) = call.take("value") else {
        call.result.push(("msg".into(), call.output("stdout")));
        return ask(call, shell.probe("show_variable"), "");
    };
    let is_given = match call.possible(&value).contains(&Json::Null) {
        true => value.clone().test("none").negated(),
        false => true.into(),
    };
    shell.set_text(call, "value", value);
    // The server may round the value, or spell it in its own way.
    call.add(shell.unchecked("set_variable", "has_variable").only_if(is_given))
}

pub fn mysql_replication(call: &mut Call) -> Carried<()> {
    let shell = Shell::new(call, MYSQL);
    let mut shell = mysql_login(call, shell)?;
    let mode = call.take("mode").map_or(Ok("getreplica".into()), |it| call.constant(&it, "mode"))?;
    let mode = mode.replace("master", "primary").replace("slave", "replica");
    if !call.switch("fail_on_error", false)? && ["start", "stop", "reset"].iter().any(|it| mode.starts_with(it)) {
        call.note("an error of the server stops the apply here, where Ansible goes on");
    }
    let step = match mode.as_str() {
        "getprimary" => return ask(call, shell.probe("show_primary"), PRIMARY_STATUS),
        "getreplica" => return ask(call, shell.probe("show_replica"), REPLICA_STATUS),
        // A replica stops again by itself on an error.
        "startreplica" => shell.unchecked("start_replica", "is_replicating"),
        "stopreplica" => shell.guarded("stop_replica", "is_stopped"),
        "resetprimary" => shell.always(call, "reset_primary").loses_data(true),
        "resetreplica" => shell.always(call, "reset_replica"),
        "resetreplicaall" => shell.always(call, "reset_replica ALL"),
        "changeprimary" | "changereplication" => {
            let spelled =
                |names: &str| names.split(' ').map(|it| format!("primary_{it}/master_{it} ")).collect::<String>();
            let texts = "host user password port log_file log_pos connect_retry delay use_gtid ssl_ca ssl_cert ssl_key";
            shell.texts(call, &spelled(texts));
            shell.flags(call, &spelled("ssl ssl_verify_server_cert auto_position"));
            if let Some(name) = texts.split(' ').find(|it| shell.get(&format!("primary_{it}")) == Some(&"".into())) {
                return Err(format!("an empty `primary_{name}` has no counterpart"));
            }
            shell.always(call, "change_primary")
        }
        _ => return Err(format!("`mode: {mode}` of `mysql_replication` has no counterpart")),
    };
    call.add(step)
}

/// `postgresql_ext` and `postgresql_schema`.
pub fn postgresql_object(call: &mut Call) -> Carried<()> {
    let is_schema = call.module == "postgresql_schema";
    let (sort, name) =
        if is_schema { ("schema", call.needed("name schema")?) } else { ("extension", call.needed("name ext")?) };
    let mut shell = Shell::about(call, POSTGRESQL, "name", name.clone()).with_environment(call)?;
    shell.texts(call, "login_db/db/database login_user/login login_password login_host/host login_port/port");
    shell.texts(call, "login_unix_socket/unix_socket");
    shell.texts(call, if is_schema { "owner" } else { "schema version" });
    shell.flags(call, if is_schema { "cascade/cascade_drop" } else { "cascade" });
    call.ignore("trust_input");
    let identity = Expr::fill("@ @", [shell.get("login_db").cloned().unwrap_or("postgres".into()), name]);
    for (state, when) in call.cases("state", "present")? {
        let step = match state.as_str() {
            "present" => shell.guarded(&format!("set_{sort}"), &format!("is_{sort}_done")),
            "absent" => shell.guarded(&format!("drop {sort}"), &format!("! has_{sort}")).loses_data(true),
            _ => return Err(format!("`state: {state}` of `{}` has no counterpart", call.module)),
        };
        call.add(Step { identity: Some(identity.clone()), ..step }.only_if(when))?;
    }
    Ok(())
}
