//! Each test has a machine of its own, on which its first apply installs the server.

use super::converge;
use super::debian::{Debian, own_debian};
use crate::support::Project;

const FIRST: &str = r#"fir'st \ "pass" $(word) `ä` ﬁ"#;
const SECOND: &str = "second-password-4711";
/// Ends a quoted name in either dialect, and then drops the database `found`.
const ODD: &str = r#"a'"`\; DROP DATABASE found; --ü"#;

fn project(debian: &Debian, resources: &str) -> Project {
    let project = debian.project(resources);
    let secrets = "secrets:\n  password: { file: password }\nmachines:";
    project.write("password", FIRST).edit("lectern.yaml", "machines:", secrets);
    project
}

fn add(project: &Project, resources: &str) {
    project.write("lectern.yaml", project.read("lectern.yaml") + resources);
}

fn yaml(text: &str) -> String {
    serde_json::to_string(text).unwrap()
}

fn shell(text: &str) -> String {
    format!("'{}'", text.replace('\'', r"'\''"))
}

fn apply_under_one_approval(project: &Project) {
    let plan = project.plan();
    assert!(!plan.to_string().contains("$(word)"), "{plan}");
    project.ok(&format!("apply --approve {}", plan["digest"].as_str().unwrap()));
    project.assert_converged();
}

/// Notes the arguments of every call of these programs in /run/arguments.
fn watch_arguments(debian: &Debian, programs: &str) {
    debian.sh(&format!(
        r#"install -m 666 /dev/null /run/arguments
        for program in {programs}; do
            printf '#!/bin/sh\necho "$0 $*" >>/run/arguments\nexec %s "$@"\n' "$(command -v $program)" >/usr/local/bin/$program
            chmod +x /usr/local/bin/$program
        done"#
    ));
}

fn rotate_unseen(debian: &Debian, project: &Project) {
    project.write("password", SECOND).ok("plan --effects -v --out saved.json").never_says(SECOND).says("password of");
    project.apply().never_says(SECOND).never_says("$(word)");
    let search = std::process::Command::new("grep").args(["-rlF", SECOND]).arg(project.root()).output().unwrap();
    assert_eq!(String::from_utf8_lossy(&search.stdout).trim(), project.path("password").to_str().unwrap());
    assert!(
        debian.holds("test -s /run/arguments") && !debian.holds(&format!("grep -r {SECOND} /run/arguments /var/log"))
    );
}

#[test]
fn postgresql_databases_roles_and_grants_live_on_debian() {
    let Some(debian) = own_debian() else { return };
    let ask = |database: &str, sql: &str| {
        debian.sh(&format!("cd /; PGDATABASE={} runuser -u postgres -- psql -qAtc {}", shell(database), shell(sql)))
    };
    let logs_in = |user: &str, password: &str| {
        debian.holds(&format!("PGPASSWORD={} psql -w -h 127.0.0.1 -U {user} postgres -c ''", shell(password)))
    };
    let databases = || {
        ask("postgres", "SELECT datname, datdba::regrole, datconnlimit FROM pg_database WHERE oid > 9999 ORDER BY 1")
    };
    let roles = || ask("postgres", "SELECT rolname, rolcreatedb FROM pg_roles WHERE oid > 9999 ORDER BY 1");
    let project = project(
        &debian,
        "  server: { kind: machine.package, machine: box, with: { name: postgresql } }
  user:
    kind: machine.postgresql_user
    machine: box
    depends_on: [server]
    with: { name: app, password: '${{ secrets.password }}', role_attr_flags: 'CREATEDB,NOSUPERUSER' }
  reader: { kind: machine.postgresql_user, machine: box, depends_on: [server], with: { name: reader } }
  db:
    kind: machine.postgresql_db
    machine: box
    with: { name: shop, owner: '${{ user.name }}', encoding: utf-8, conn_limit: 5 }
  usage:
    kind: machine.postgresql_privs
    machine: box
    depends_on: [db, reader]
    with: { database: shop, roles: reader, type: schema, objs: public, privs: ALL }
",
    );
    apply_under_one_approval(&project);
    assert_eq!((databases(), roles()), ("shop|app|5".into(), "app|t\nreader|f".into()));
    assert!(logs_in("app", FIRST) && !logs_in("app", SECOND));
    assert_eq!(ask("shop", "SELECT has_schema_privilege('reader', 'public', 'CREATE')"), "t");

    // Tampering, a password included.
    ask("shop", "ALTER ROLE app NOCREATEDB PASSWORD 'by hand'; REVOKE CREATE ON SCHEMA public FROM reader");
    ask("shop", "ALTER DATABASE shop OWNER TO postgres");
    project.run("drift").exits(2).says("user@box").says("db@box").says("usage@box");
    project.apply();
    assert_eq!((databases(), roles()), ("shop|app|5".into(), "app|t\nreader|f".into()));
    assert!(logs_in("app", FIRST) && !logs_in("app", "by hand"));
    assert_eq!(ask("shop", "SELECT has_schema_privilege('reader', 'public', 'CREATE')"), "t");
    ask("shop", "ALTER SYSTEM SET log_statement = 'all'");
    ask("shop", "SELECT pg_reload_conf()");
    watch_arguments(&debian, "psql runuser");
    rotate_unseen(&debian, &project);
    assert!(logs_in("app", SECOND) && !logs_in("app", FIRST));

    // What exists already, names that look like SQL, and a server that an upstream starts.
    ask("postgres", "CREATE DATABASE found");
    ask("found", "CREATE TABLE t (); CREATE TABLE u (); GRANT SELECT ON t TO PUBLIC");
    debian.sh("systemctl stop postgresql@15-main");
    project.run("plan").exits(1).says("cannot ask PostgreSQL on port 5432").never_says("to create");
    let odd = yaml(ODD);
    add(
        &project,
        &format!(
            "  running: {{ kind: machine.service, machine: box, with: {{ name: postgresql@15-main, running: true, stays_up_for: 0 }} }}
  found: {{ kind: machine.postgresql_db, machine: box, depends_on: [running], with: {{ name: found }} }}
  odd_user: {{ kind: machine.postgresql_user, machine: box, depends_on: [running], with: {{ name: {odd}, password: x }} }}
  odd_db: {{ kind: machine.postgresql_db, machine: box, depends_on: [odd_user], with: {{ name: {odd}, owner: {odd} }} }}
  odd_grant:
    kind: machine.postgresql_privs
    machine: box
    depends_on: [odd_db]
    with: {{ database: {odd}, roles: [{odd}], type: schema, objs: public, privs: CREATE, grant_option: true }}
  member: {{ kind: machine.postgresql_privs, machine: box, depends_on: [odd_user, reader], with: {{ roles: reader, type: group, objs: [{odd}] }} }}
  tables:
    kind: machine.postgresql_privs
    machine: box
    depends_on: [found]
    with: {{ database: found, roles: PUBLIC, objs: ALL_IN_SCHEMA, privs: 'SELECT,INSERT' }}
"
        ),
    );
    project.write("lectern.yaml", project.read("lectern.yaml").replace("[server]", "[server, running]"));
    apply_under_one_approval(&project);
    let public = || {
        ask(
            "found",
            "SELECT table_name, privilege_type FROM information_schema.table_privileges WHERE grantee = 'PUBLIC' AND table_schema = 'public' ORDER BY 1, 2",
        )
    };
    assert_eq!(public(), "t|INSERT\nt|SELECT\nu|INSERT\nu|SELECT");
    assert_eq!(
        ask(ODD, "SELECT current_database(), (SELECT count(*) FROM pg_auth_members WHERE member = 'reader'::regrole)"),
        format!("{ODD}|1")
    );
    for slot in ["name", "type", "schema", "encoding", "database", "port"] {
        let injection = format!(
            "{slot}=';SET default_transaction_read_only = off; COMMIT; DROP DATABASE found; --\n\\! touch /tmp/ran"
        );
        debian.misuse_read("show-postgresql", &["port=5432", &injection]);
    }
    assert!(!debian.misuse_read("show-postgresql", &["port=5432", "database=dbname=found"]).status.success());
    assert!(databases().contains("found|") && !debian.holds("test -e /tmp/ran"));

    // A role gets another name while it owns a database, and a privilege is dropped. `ann` has passed one on.
    ask(
        "found",
        "CREATE ROLE ann; CREATE ROLE bob; GRANT ALL ON t TO ann WITH GRANT OPTION; SET ROLE ann; GRANT DELETE ON t TO bob",
    );
    let bob_may = || {
        ask(
            "found",
            "SELECT has_table_privilege('bob', 't', 'DELETE'), has_table_privilege('bob', 't', 'UPDATE'), has_table_privilege('bob', 'u', 'UPDATE')",
        )
    };
    for (id, with) in [("never", "objs: t, privs: DELETE, state: absent"), ("may", "objs: [t, u], privs: UPDATE")] {
        add(
            &project,
            &format!(
                "  {id}: {{ kind: machine.postgresql_privs, machine: box, depends_on: [found], with: {{ database: found, roles: bob, {with} }} }}\n"
            ),
        );
    }
    project.edit("lectern.yaml", "name: app,", "name: app2,").edit("lectern.yaml", "SELECT,INSERT", "SELECT");
    project.apply().says("the role app stays");
    converge(&project);
    assert!(databases().contains("shop|app2|5") && !roles().contains("app|") && logs_in("app2", SECOND));
    assert_eq!((public(), bob_may()), ("t|SELECT\nu|SELECT".into(), "f|t|t".into()));
    // Neither another role's grant nor an owner's privileges are Lectern's to revoke.
    ask("found", "ALTER TABLE u OWNER TO bob; SET ROLE ann; GRANT UPDATE ON t TO bob");

    let declared = project.read("lectern.yaml");
    project.edit("lectern.yaml", "encoding: utf-8", "encoding: latin1").run("plan").exits(1).says("cannot change");
    project.write("lectern.yaml", &declared).edit("lectern.yaml", "objs: ALL_IN", "schema: typo, objs: ALL_IN");
    project.run("apply --yes").exits(1).says("schema \"typo\" does not exist");
    project.write("lectern.yaml", &declared).edit("lectern.yaml", "name: shop,", "name: shop2,");
    project.run("apply --yes").says("--allow-data-loss");
    project.write("lectern.yaml", &declared).edit("lectern.yaml", "name: found }", "name: found, state: absent }");
    project.run("apply --yes").says("--allow-data-loss");
    project.write("lectern.yaml", &declared).run("destroy --yes").says("--allow-data-loss");
    assert!(databases().contains("shop|") && databases().contains("found|") && !databases().contains("shop2"));
    project.edit("lectern.yaml", "server: { kind", "server: { lifecycle: { on_remove: forget }, kind");
    project.ok("destroy --yes --allow-data-loss *");
    debian.sh("systemctl start postgresql@15-main");
    assert_eq!(
        (databases(), roles(), public()),
        ("found|postgres|-1".into(), "ann|f\nbob|f".into(), "t|SELECT".into())
    );
    assert_eq!(bob_may(), "f|t|t");
}

#[test]
fn mysql_databases_users_and_grants_live_on_debian() {
    let Some(debian) = own_debian() else { return };
    let ask = |sql: &str| debian.sh(&format!("mariadb -BNr --default-character-set=utf8mb4 -e {}", shell(sql)));
    let logs_in = |user: &str, password: &str| {
        debian.holds(&format!("MYSQL_PWD={} runuser -u guest -- mariadb -u {user} -e ''", shell(password)))
    };
    let databases = || {
        ask("SELECT schema_name, default_character_set_name FROM information_schema.schemata \
             WHERE schema_name NOT IN ('mysql', 'sys', 'information_schema', 'performance_schema') ORDER BY 1")
    };
    let grants = |user: &str| {
        let shown = ask(&format!("SHOW GRANTS FOR {user}"));
        let mut lines: Vec<_> =
            shown.lines().map(|line| line["GRANT ".len()..].split(" TO ").next().unwrap()).collect();
        lines.sort();
        lines.join("; ")
    };
    let project = project(
        &debian,
        "  server: { kind: machine.package, machine: box, lifecycle: { on_remove: forget }, with: { name: mariadb-server } }
  db: { kind: machine.mysql_db, machine: box, depends_on: [server], with: { name: shop, encoding: utf8 } }
  user:
    kind: machine.mysql_user
    machine: box
    depends_on: [db]
    with: { name: app, password: '${{ secrets.password }}', priv: 'shop.*:ALL,GRANT/*.*:REPLICATION CLIENT' }
  root: { kind: machine.mysql_user, machine: box, depends_on: [server], with: { name: root, password: of-the-root } }
",
    );
    apply_under_one_approval(&project);
    let declared = "ALL PRIVILEGES ON `shop`.*; BINLOG MONITOR ON *.*";
    assert_eq!((databases(), grants("app@localhost")), ("shop\tutf8mb3".into(), declared.into()));
    assert!(logs_in("app", FIRST) && !logs_in("app", "") && logs_in("root", "of-the-root"));

    ask("ALTER USER app@localhost IDENTIFIED BY 'by hand'; GRANT SELECT ON mysql.* TO app@localhost; \
         REVOKE DROP ON shop.* FROM app@localhost; ALTER DATABASE shop CHARACTER SET latin1; \
         ALTER USER root@localhost IDENTIFIED VIA unix_socket");
    project.run("drift").exits(2).says("user@box").says("db@box");
    project.apply();
    assert_eq!((databases(), grants("app@localhost")), ("shop\tutf8mb3".into(), declared.into()));
    assert!(logs_in("app", FIRST) && !logs_in("app", "by hand"));
    assert!(logs_in("root", "of-the-root"));
    watch_arguments(&debian, "mariadb od");
    ask("SET GLOBAL log_output = 'TABLE', GLOBAL general_log = 1");
    rotate_unseen(&debian, &project);
    let log = ask("SET GLOBAL general_log = 0; SELECT argument FROM mysql.general_log");
    assert!(log.contains("SHOW GRANTS") && !log.contains(SECOND) && !log.contains("7365636f6e64"));
    assert!(logs_in("app", SECOND) && !logs_in("app", FIRST));

    // What exists already, with a plugin whose hash Lectern cannot make, and names that look like SQL.
    ask("INSTALL SONAME 'auth_ed25519'; CREATE DATABASE found; CREATE TABLE found.t (a INT, b INT); \
         CREATE USER old@localhost IDENTIFIED VIA ed25519 USING PASSWORD('x'); GRANT SELECT ON found.* TO old@localhost; \
         GRANT INSERT ON had.* TO old@localhost");
    let (odd, on) = (yaml(ODD), yaml(&format!("`{}`.*", ODD.replace('`', "``"))));
    add(
        &project,
        &format!(
            "  found: {{ kind: machine.mysql_db, machine: box, with: {{ name: found }} }}
  old:
    kind: machine.mysql_user
    machine: box
    with: {{ name: old, password: renewed, append_privs: true, priv: 'found.*:SELECT,INSERT/found.t:UPDATE(a,b)/had.*:ALL' }}
  odd_db: {{ kind: machine.mysql_db, machine: box, with: {{ name: {odd} }} }}
  odd_user: {{ kind: machine.mysql_user, machine: box, with: {{ name: {odd}, host: '%', priv: {{ {on}: [SELECT] }} }} }}
"
        ),
    );
    project.ok("plan --effects").says("password of old").never_says("renewed");
    project.edit("lectern.yaml", "shop.*:ALL,GRANT/*.*:REPLICATION CLIENT", "shop.*:SELCT");
    project.run("apply --yes").exits(1).says("SELCT");
    assert_eq!(grants("app@localhost"), declared, "a typo cost the user its privileges");
    converge(project.edit("lectern.yaml", "SELCT", "SELECT"));
    assert_eq!(grants("app@localhost"), "SELECT ON `shop`.*; USAGE ON *.*");
    assert!(grants("old@localhost").contains("SELECT, INSERT ON `found`.*; UPDATE (`") && logs_in("old", "renewed"));
    assert_eq!(ask("SELECT user, db FROM mysql.db WHERE host = '%'"), format!("{ODD}\t{ODD}"));
    ask("SET PASSWORD FOR old@localhost = PASSWORD('by hand')");
    assert_eq!(project.actions(), ["update old@box"]);
    for slot in ["name", "host"] {
        debian.misuse_read("show-mysql", &[&format!("{slot}=\\'; DROP DATABASE found; --\n\\! touch /tmp/ran")]);
    }
    assert!(databases().contains("found\t") && !debian.holds("test -e /tmp/ran"));

    // A login by password, with settings that name another way to the server and another form of output.
    ask("GRANT ALL ON *.* TO adm@localhost IDENTIFIED BY 'old'");
    debian.sh(r"printf '[mysql]\nuser=adm\npassword=old\nhost=127.0.0.1\nport=1\ntable\n' >/root/.my.cnf");
    debian.declare("mysql_user", "name: adm, password: new").run("apply --yes").exits(1).says("could lock it out");
    debian.sh("mariadb -h localhost --protocol=socket -e 'DROP USER adm@localhost'; rm /root/.my.cnf");

    let declared = project.read("lectern.yaml");
    project
        .edit("lectern.yaml", "name: root,", "name: root, state: absent,")
        .run("plan")
        .exits(1)
        .says("Lectern logs in as root");
    project.write("lectern.yaml", declared).run("destroy --yes").says("--allow-data-loss");
    debian.sh("systemctl stop mariadb");
    project.run("destroy --yes --allow-data-loss *").exits(1).says("cannot ask MySQL");
    debian.sh("systemctl start mariadb");
    assert!(databases().contains("shop\t"));
    project.ok("destroy --yes --allow-data-loss *");
    assert_eq!(
        (databases(), grants("old@localhost")),
        ("found\tutf8mb4".into(), "INSERT ON `had`.*; SELECT ON `found`.*; USAGE ON *.*".into())
    );
    assert_eq!(ask("SELECT user FROM mysql.user ORDER BY 1"), "mariadb.sys\nmysql\nold\nroot");

    // Nobody has approved the loss of a database that an upstream goes on to make.
    let project = debian.project(
        "  make: { kind: machine.task, machine: box, with: { command: mariadb-admin create late } }
  it: { kind: machine.mysql_db, machine: box, depends_on: [make], with: { name: late, state: absent } }",
    );
    project.run("apply --yes").says("--allow-data-loss it@box");
    assert!(databases().contains("late\t"));
    project.ok("apply --yes --allow-data-loss it@box");
    assert!(!databases().contains("late\t"));
}

#[test]
fn the_host_itself_knows_that_a_drop_loses_data() {
    let shown = Project::empty().ok("lexicon show machine --json").json();
    for command in ["drop-postgresql-database", "drop-mysql-database"] {
        assert_eq!(shown["manifest"]["access"]["commands"][command]["loses_data"], true);
    }
}
