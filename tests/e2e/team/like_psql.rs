//! With the same URL, variables and files, the state store goes where psql goes.

use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::sync::atomic::{AtomicUsize, Ordering};

use super::server::{PASSWORD, Server};
use crate::support::{Project, Run, program};

const NOBODY: &str = "127.0.0.1:1";

/// A home and variables for both clients.
fn user(variables: &[(&str, &str)]) -> Project {
    variables.iter().fold(Project::empty(), |project, (name, value)| project.env(name, value))
}

/// Asserts that both clients end in `expected`, written as `database.schema`, or that both fail if it is empty.
#[track_caller]
fn agree(server: &Server, project: &Project, url: &str, expected: &str) -> Run {
    static COUNT: AtomicUsize = AtomicUsize::new(0);
    let stack = format!("stack{}", COUNT.fetch_add(1, Ordering::Relaxed));
    let mut psql = project.command_of(&server.program("psql"), "-XAtw -c");
    let psql = psql.args(["SELECT current_database() || '.' || current_schema()", url]).output().unwrap();
    let psql = Run::from(psql);
    assert_eq!(psql.stdout.trim(), expected, "psql with {url}: {}", psql.stderr);

    project.write("lectern.yaml", format!("stack: {stack}\nresources: {{}}\n"));
    let run = Run::from(project.command("state list").env("LECTERN_STATE", url).output().unwrap());
    assert_eq!(run.code, Some(i32::from(expected.is_empty())), "{url}: {}", run.all());
    if let Some((database, schema)) = expected.split_once('.') {
        let found = server.sql(database, &format!("SELECT stack FROM {schema}.lectern_stacks WHERE stack = '{stack}'"));
        assert_eq!(found, stack, "{url}");
    }
    run.never_says(PASSWORD)
}

fn write_private(project: &Project, file: &str, text: impl AsRef<[u8]>) {
    fs::set_permissions(project.write(file, text).path(file), fs::Permissions::from_mode(0o600)).unwrap();
}

#[test]
fn urls_variables_and_files_lead_to_the_same_database() {
    let Some(server) = Server::new() else { return };
    let (port, folder) = (server.port.to_string(), server.file("").display().to_string());
    let rules = "local all all trust\nhost all ann 127.0.0.1/32 scram-sha-256\nhost all all 127.0.0.1/32 trust";
    server.restart_with(&format!("unix_socket_directories = '{folder}'"), rules);
    for sql in ["CREATE DATABASE lectern", "CREATE DATABASE infra", r"CREATE ROLE ann SUPERUSER LOGIN PASSWORD 'a:b\c'"]
    {
        server.sql("postgres", sql);
    }
    server.sql("infra", "CREATE SCHEMA other");
    let (base, infra) = (format!("postgres://lectern@127.0.0.1:{port}"), "infra.public");

    for (url, expected) in [
        (base.clone(), "lectern.public"),
        (format!("{base}/lectern?dbname=infra"), infra),
        (format!("{base}/infra?gssencmode=disable&client_encoding=utf8&connect_timeout=0&keepalives_count=3"), infra),
        (format!("{base}/infra?application_name=ci@main&target_session_attrs=primary&ssl=true"), infra),
        (format!("{base}/infra?options=-c%20search_path%3Dother&target_session_attrs=prefer-standby"), "infra.other"),
        (format!("{base}/infra?target_session_attrs=standby"), ""),
        (format!("{base}/infra?gssencmode=require"), ""),
        (format!("{base}/infra?colour=red"), ""),
        (format!("postgres://lectern@{NOBODY},127.0.0.1:{port}/infra?target_session_attrs=read-write"), infra),
        (format!("postgres://lectern@{NOBODY}/infra?port={port}"), infra),
        (format!("postgres://lectern@/infra?host={folder}&port={port}&sslmode=verify-full"), infra),
        (format!("postgres:///infra?hostaddr=127.0.0.1&port={port}&user=lectern"), infra),
    ] {
        agree(&server, &user(&[]), &url, expected);
    }

    let all = [("PGHOST", "127.0.0.1"), ("PGPORT", &port), ("PGUSER", "lectern"), ("PGDATABASE", "infra")];
    agree(&server, &user(&all), "postgres://", infra);
    agree(&server, &user(&all), &base, infra).never_says("earlier versions");
    agree(&server, &user(&all), "postgres:///lectern", "lectern.public");
    agree(&server, &user(&all).env("PGOPTIONS", "-csearch_path=other"), "postgres://", "infra.other");

    let project = user(&[("PGSERVICE", "state"), ("PGDATABASE", "lectern"), ("PGHOST", "127.0.0.1"), ("PGPORT", "1")]);
    let services = format!("[first]\nport=1\n\n[state]\r\n# ours\r\nport={port}\r\nuser=lectern\r\ndbname=infra\r\n");
    project.write("../home/.pg_service.conf", [b"# caf\xe9\n", services.as_bytes()].concat());
    agree(&server, &project, "postgres://", infra);
    agree(&server, &project, "postgres://?service=absent", "").says("is not defined");

    let (project, url) = (user(&[]), format!("postgres://ann@127.0.0.1:{port}/infra"));
    agree(&server, &project, &url, "");
    let passwords = format!("# ours\n*:1:*:ann:no\n127.0.0.1:{port}:infra:ann:a\\:b\\\\c\r\n*:*:*:*:no\n");
    write_private(&project, "../home/.pgpass", &passwords);
    agree(&server, &project, &url, infra);
    agree(&server, &project, &format!("{url}?password=wrong"), "");
    fs::set_permissions(project.path("../home/.pgpass"), fs::Permissions::from_mode(0o644)).unwrap();
    agree(&server, &project, &url, "").says("chmod 600");
    write_private(&project, "passwords", &passwords);
    agree(&server, &project.env("PGPASSFILE", "passwords"), &url, infra);
}

#[test]
fn the_same_certificates_are_accepted_and_refused() {
    let (Some(server), Some(openssl)) = (Server::new(), program("openssl")) else { return };
    let key = "-newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes";
    fs::write(server.file("authority.ext"), "basicConstraints=critical,CA:TRUE\n").unwrap();
    // Without extensions, OpenSSL 3.0 makes version 1, as in PostgreSQL's manual.
    for (name, subject, issuer, rest) in [
        ("old", "localhost", "ca", ""),
        ("expired", "localhost", "ca", "-days -1"),
        ("middle", "middle", "ca", "-extfile authority.ext"),
        ("below", "localhost", "middle", ""),
        ("by-client", "localhost", "client", ""),
        ("old-client", "lectern", "ca", ""),
    ] {
        server.tool(&openssl, &format!("req {key} -keyout {name}.key -out {name}.csr -subj /CN={subject}"));
        server.tool(
            &openssl,
            &format!("x509 -req -in {name}.csr -CA {issuer}.crt -CAkey {issuer}.key -out {name}.crt {rest}"),
        );
    }
    for name in ["own", "twin"] {
        server.tool(
            &openssl,
            &format!("req -x509 -newkey rsa:2048 -nodes -keyout {name}.key -out {name}.crt -subj /CN=localhost"),
        );
    }
    for (name, issuer) in [("below", "middle"), ("by-client", "client")] {
        let chain = [name, issuer].map(|name| fs::read(server.file(&format!("{name}.crt"))).unwrap()).concat();
        fs::write(server.file(&format!("{name}.crt")), chain).unwrap();
    }
    fs::write(server.file("index"), "").unwrap();
    let authority = "[ca]\ndefault_ca=ours\n[ours]\ndatabase=index\ncrl_extensions=list\ndefault_md=sha256\n\
        default_crl_days=2\ncertificate=ca.crt\nprivate_key=ca.key\n[list]\nauthorityKeyIdentifier=keyid\n";
    fs::write(server.file("ca.conf"), authority).unwrap();
    for action in ["-gencrl -out empty.crl", "-revoke old.crt", "-gencrl -out revoked.crl"] {
        server.tool(&openssl, &format!("ca -config ca.conf {action}"));
    }
    server.sql("postgres", "CREATE DATABASE by_certificate");
    server.sql("postgres", "CREATE DATABASE plain");

    let serve = |name: &str| {
        let rules = "hostssl by_certificate all 127.0.0.1/32 cert\n\
            hostnossl plain,by_certificate all 127.0.0.1/32 trust\nhostssl postgres all 127.0.0.1/32 trust";
        server.restart_with(&format!("ssl_cert_file = '../{name}.crt'\nssl_key_file = '../{name}.key'"), rules);
    };
    let project = user(&[]);
    let check = |host: &str, rest: &str, accepted: bool| {
        let url = format!("postgres://lectern@{host}:{}/{rest}", server.port);
        let expected = format!("{}.public", rest.split('?').next().unwrap());
        let url = url.replace("=./", &format!("={}", server.file("").display()));
        agree(&server, &project, &url, if accepted { &expected } else { "" })
    };
    let verified = "postgres?sslmode=verify-full&sslrootcert=./ca.crt";

    serve("old");
    check("localhost", "postgres", true);
    check("localhost", "postgres?sslmode=allow", true);
    check("localhost", "postgres?sslmode=require&sslrootcert=./absent.crt", true).says("does not exist");
    check("localhost", "plain", true);
    check("localhost", "plain?sslrootcert=./other-ca.crt", true);
    check("localhost", "plain?sslmode=require", false);
    check("localhost", verified, true);
    check("localhost", &format!("{verified}&ssl_max_protocol_version=TLSv1.2"), true);
    check("127.0.0.1", verified, false);
    check("127.0.0.1", "postgres?sslmode=verify-ca&sslrootcert=./ca.crt", true);
    check("localhost", "postgres?sslmode=verify-ca&sslrootcert=./other-ca.crt", false);
    check("localhost", &format!("{verified}&sslcrl=./empty.crl"), true);
    check("localhost", &format!("{verified}&sslcrl=./revoked.crl"), false).says("Revoked");
    check("localhost", "by_certificate?sslmode=require", false);
    for part in ["crt", "key"] {
        let content = fs::read(server.file(&format!("old-client.{part}"))).unwrap();
        write_private(&project, &format!("../home/.postgresql/postgresql.{part}"), content);
    }
    check("localhost", "by_certificate?sslmode=require", true);
    fs::remove_dir_all(project.path("../home/.postgresql")).unwrap();

    serve("own");
    check("localhost", "postgres?sslmode=verify-full&sslrootcert=./own.crt", true);
    check("127.0.0.1", "postgres?sslmode=verify-full&sslrootcert=./own.crt", false);
    check("localhost", "postgres?sslmode=verify-full&sslrootcert=./twin.crt", false);
    for (name, accepted) in [("below", true), ("by-client", false), ("expired", false)] {
        serve(name);
        check("localhost", verified, accepted);
    }
}

#[test]
fn a_stack_stays_where_it_was_kept_while_the_variables_were_ignored() {
    let Some(server) = Server::shared() else { return };
    let (former, named) = (server.database(), server.database());
    // With no database in the URL, the user's name was the database.
    server.sql("postgres", &format!("CREATE ROLE {former} SUPERUSER LOGIN PASSWORD '{PASSWORD}'"));
    server.sql(&former, "CREATE SCHEMA other");
    let url = format!("postgres://{former}:{PASSWORD}@127.0.0.1:{}", server.port);
    let yaml = "stack: shop\nresources:\n  conf: { kind: machine.file, with: { path: conf, content: x } }\n";
    let project = Project::new(yaml).env("LECTERN_STATE", &url);
    project.apply();
    let tables = "SELECT count(DISTINCT schemaname) FROM pg_tables WHERE tablename LIKE 'lectern%'";

    let project = project.env("PGOPTIONS", "-csearch_path=other");
    assert!(project.ok("state list").says("earlier versions").stdout.contains("conf"));
    let project = project.env("PGOPTIONS", "").env("PGDATABASE", "absent");
    project.run("state list").exits(1).says("does not exist").says("earlier versions").never_says(PASSWORD);
    let project = project.env("PGDATABASE", &named);
    assert!(project.ok("state list").says("earlier versions").never_says(PASSWORD).stdout.contains("conf"));
    assert_eq!([&former, &named].map(|database| server.sql(database, tables)), ["1", "0"]);

    project.ok("state export --out shop.json");
    let project = project.env("LECTERN_STATE", format!("{url}/{named}"));
    project.ok("state import shop.json");
    project.env("LECTERN_STATE", &url).ok("state rm conf").never_says("earlier versions");
    let records = "SELECT count(record) FROM lectern_records";
    assert_eq!([&former, &named].map(|database| server.sql(database, records)), ["1", "0"]);
}
