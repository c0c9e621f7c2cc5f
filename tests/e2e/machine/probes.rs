//! Values that come from a machine: probes, a task's output, and facts.

use serde_json::{Value as Json, json};

use super::debian::debian;
use super::{chmod, converge, local};
use crate::sandbox::mock::{self, Mock};
use crate::support::{Project, program};

const SECRET: &str = "hunter2-hunter2";

/// A resource that writes an expression's value to `seen`, as JSON.
fn reader(expression: &str) -> String {
    format!(
        "  reader: {{ kind: machine.file, with: {{ path: seen, content: \"${{{{ ({expression}) | to_json }}}}\" }} }}\n"
    )
}

fn seen(project: &Project) -> Json {
    serde_json::from_str(&project.read("seen")).unwrap()
}

fn assert_state_lacks(project: &Project, text: &str) {
    let files = walkdir::WalkDir::new(project.path(".lectern")).into_iter().flatten();
    for file in files.filter(|file| file.file_type().is_file()) {
        let bytes = std::fs::read(file.path()).unwrap();
        assert!(!String::from_utf8_lossy(&bytes).contains(text), "{}", file.path().display());
    }
}

#[test]
fn a_probe_gives_what_its_command_prints_and_is_no_change() {
    let probe = "  p: { kind: machine.probe, with: { command: 'cat $F; echo why >&2; exit 3', env: { F: data }, accept: [3] } }\n";
    let project = local(&format!("{probe}{}", reader("[p.stdout, p.lines, p.json, p.status, p.stderr]")));
    project.write("data", "[1,\r\n2]\n\n");
    assert_eq!(project.actions(), ["create reader"]);
    converge(&project);
    assert_eq!(seen(&project), json!(["[1,\r\n2]", ["[1,", "2]"], [1, 2], 3, "why"]));
    converge(project.write("data", ""));
    assert_eq!(seen(&project), json!(["", [], null, 3, "why"]));

    project.edit("lectern.yaml", ", accept: [3]", "").write("data", "new");
    project.run("apply --yes").exits(1).says("exited with 3: why").says("`accept`");
    project.edit("lectern.yaml", "env:", "accept: any, cwd: nowhere, env:");
    project.run("apply --yes").exits(1).says("could not be run");
    assert_eq!(seen(&project)[0], "");
}

#[test]
fn after_a_changing_upstream_a_probe_waits_and_its_readers_are_previewed() {
    let project = local(&format!(
        "  f: {{ kind: machine.file, with: {{ path: data, content: one }} }}
  p: {{ kind: machine.probe, depends_on: [f], with: {{ command: 'cat data; echo >>../runs' }} }}
  s: {{ kind: machine.probe, depends_on: [f], with: {{ path: data }} }}\n{}",
        reader("[p.stdout, s.size]")
    ));
    let plan = project.ok("plan --json --out ../plan");
    assert_eq!(plan.actions(), ["create f", "create reader", "read p", "read s"]);
    assert_eq!(plan.json()["changes"][3]["preview"], true);
    assert!(!project.exists("../runs"));
    assert_eq!(project.ok("apply ../plan --json").summary()["applied"], json!(["f", "reader"]));
    assert_eq!(seen(&project), json!(["one", 3]));
    project.assert_converged();
    converge(project.edit("lectern.yaml", "content: one", "content: three"));
    assert_eq!(seen(&project), json!(["three", 5]));
    project.ok("destroy --yes");
    assert!(!project.exists("seen"));
}

#[test]
fn a_probe_describes_reads_and_searches_a_path() {
    let project = local(&format!(
        "  file: {{ kind: machine.probe, with: {{ path: link, follow: true, checksum: true, read: true }} }}
  link: {{ kind: machine.probe, with: {{ path: link }} }}
  none: {{ kind: machine.probe, with: {{ path: none, read: true, find: {{}} }} }}
  near: {{ kind: machine.probe, with: {{ path: d, find: {{}} }} }}
  deep: {{ kind: machine.probe, with: {{ path: d, find: {{ patterns: '*.log', excludes: [b*], recurse: true, hidden: true }} }} }}\n{}",
        reader(
            "[[file.type, file.mode, file.size, file.content, file.json, file.sha256[:8]], [link.type, link.target], \
             [none.exists, none.type, none.content, none.paths], near.paths, deep.paths]"
        )
    ));
    project.write("d/a.log", "\u{feff}7\r\n").write("d/.h.log", "").write("d/b.log", "").write("d/e/c.log", "");
    chmod(&project, "d/a.log", 0o640);
    std::os::unix::fs::symlink("d/a.log", project.path("link")).unwrap();
    converge(&project);
    let sum = super::debian::output(std::process::Command::new("sha256sum").arg(project.path("link")));
    let expected = json!([
        ["file", "0640", 6, "\u{feff}7\r\n", 7, sum[..8]],
        ["symlink", "d/a.log"],
        [false, null, null, []],
        ["d/a.log", "d/b.log"],
        ["d/.h.log", "d/a.log", "d/e/c.log"]
    ]);
    assert_eq!(seen(&project), expected);
    project.write("d/a.log", b"\xff").run("plan").exits(1).says("link is not UTF-8 text");
}

#[test]
fn a_probe_gets_a_url_with_secret_headers() {
    let Some(_) = program("curl") else { return };
    let server = Mock::new(|request, _| match request.headers.contains(&format!("x-token: {SECRET}")) {
        true => mock::ok(r#"{"version": 4}"#),
        false => mock::status(403, ""),
    });
    let project = Project::new(&format!(
        "stack: s\nsecrets: {{ token: {{ env: TOKEN }} }}\nresources:
  p: {{ kind: machine.probe, with: {{ url: '{}/v', headers: 'X-Token: ${{{{ secrets.token }}}}' }} }}\n{}",
        server.url(),
        reader("[p.json.version, p.status]")
    ));
    let project = project.env("TOKEN", SECRET);
    project.ok("apply --yes -v").never_says(SECRET);
    assert_eq!(seen(&project), json!([4, 200]));
    project.env("TOKEN", "another-token").run("plan").exits(1).says("the URL answered 403");
}

#[test]
fn a_mistaken_probe_is_explained() {
    for (with, words) in [
        ("{}", "one of `command`, `url`, `path` is needed"),
        ("{ command: 'true', path: a }", "cannot both be set"),
        ("{ command: 'true', read: true }", "`read` goes only with `path`"),
        ("{ url: 'file:///etc/hostname' }", "http or https"),
        ("{ command: 'true', accept: all }", "a list of statuses"),
    ] {
        local(&format!("  p: {{ kind: machine.probe, with: {with} }}")).run("validate").exits(1).says(words);
    }
}

#[test]
fn sensitive_output_reaches_its_readers_and_nothing_else() {
    for source in [
        "machine.probe, with: { command: cat ../secret, sensitive: true }",
        "machine.task, with: { command: cat ../secret; echo >>../runs, capture: true, sensitive: true }",
    ] {
        let project = local(&format!("  p: {{ kind: {source} }}\n{}", reader("p.lines + [p.stdout]")));
        project.write("../secret", SECRET).ok("plan -v --effects").never_says(SECRET);
        project.ok("apply --yes -v").never_says(SECRET);
        std::fs::remove_file(project.path("seen")).unwrap();
        project.ok("apply --yes --json").never_says(SECRET);
        assert_eq!(seen(&project), json!([SECRET, SECRET]));
        assert!(!project.exists("../runs") || project.read("../runs") == "\n");
        project.edit("lectern.yaml", "cat ../secret", "cat ../secret; cat ../secret >&2; exit 4");
        project.run("apply --yes -v").exits(1).says("exited with 4").never_says(SECRET);
        assert_state_lacks(&project, SECRET);
    }
}

#[test]
fn output_that_repeats_its_own_secret_is_unknown_and_the_rest_is_usable() {
    for (kind, more) in [("probe", ""), ("task", ", capture: true")] {
        let project = Project::new(&format!(
            "stack: s\nsecrets: {{ token: {{ env: TOKEN }} }}\nresources:
  p: {{ kind: machine.{kind}, with: {{ command: 'echo fine; echo $T >&2', env: {{ T: '${{{{ secrets.token }}}}' }}{more} }} }}\n{}",
            reader("p.stdout")
        ));
        let project = project.env("TOKEN", SECRET);
        project.apply().says("`stderr` repeats one of its own secrets").never_says(SECRET);
        assert_eq!(project.edit("lectern.yaml", "p.stdout", "p.stderr").actions(), ["deferred reader"]);
        assert_eq!(seen(&project), "fine");
    }
}

#[test]
fn output_that_is_not_text_never_reaches_a_reader_garbled() {
    for (kind, more) in [("probe", ""), ("task", ", capture: true")] {
        let project = local(&format!(
            "  p: {{ kind: machine.{kind}, with: {{ command: cat data{more} }} }}\n{}",
            reader("p.status")
        ));
        project.write("data", b"caf\xe9").apply().says("`stdout` is not UTF-8");
        assert_eq!(project.edit("lectern.yaml", "p.status", "p.stdout").actions(), ["deferred reader"]);
        assert_eq!(seen(&project), 0);
    }
}

#[test]
fn a_tasks_output_feeds_later_resources_and_is_remembered() {
    let task =
        "  t: { kind: machine.task, with: { command: 'echo >>runs; wc -l <runs; echo aside >&2', capture: true } }\n";
    let project = local(&format!("{task}{}", reader("[t.json, t.stderr, t.status]")));
    project.ok("plan --out ../plan").says("known after apply");
    project.ok("apply ../plan").says("aside");
    std::fs::remove_file(project.path("seen")).unwrap();
    assert_eq!(project.actions(), ["create reader"]);
    converge(&project);
    assert_eq!(seen(&project), json!([1, "aside", 0]));
    project.ok("run t --yes");
    converge(&project);
    assert_eq!(seen(&project)[0], 2);

    converge(project.edit("lectern.yaml", "capture: true", "capture: true, onlyif: 'false'"));
    assert_eq!(seen(&project)[0], 2);
    let never = local(&format!("{}{}", task.replace("capture:", "onlyif: 'false', capture:"), reader("[t.stdout]")));
    converge(&never);
    assert_eq!(seen(&never), json!([null]));
}

#[test]
fn a_task_is_run_again_until_its_status_is_accepted() {
    let task = "  t: { kind: machine.task, with: { command: 'printf x >>runs; cat runs; exit $(wc -c <runs)', accept: [4], retries: 1, interval: 0, capture: true } }\n";
    let project = local(&format!("{task}{}", reader("[t.stdout, t.status]")));
    project.run("apply --yes").exits(1).says("exited with 2");
    assert!(!project.exists("seen"));
    converge(&project);
    assert_eq!(seen(&project), json!(["xxxx", 4]));
}

#[test]
fn facts_and_probes_describe_debian() {
    let Some(debian) = debian() else { return };
    let project = debian.project(&format!(
        "  facts: {{ kind: machine.facts, machine: box }}
  who: {{ kind: machine.probe, machine: box, with: {{ command: id -un, user: guest }} }}\n{}",
        reader("[facts, who.stdout]")
    ));
    project.apply();
    let (facts, memory) = (&seen(&project)[0], debian.sh("free -m | awk '/^Mem/ { print $2 }'"));
    assert_eq!(seen(&project)[1], "guest");
    let names = ["os_major_version", "package_manager", "service_manager", "addresses", "default_ipv4", "default_ipv6"];
    assert_eq!(json!(names.map(|name| &facts[name])), json!(["12", "apt", "systemd", [], null, null]));
    assert_eq!(facts["memory_mb"].to_string(), memory);
    assert_eq!(facts["processors"].to_string(), debian.sh("grep -c ^processor /proc/cpuinfo"));

    // Its loopback is all that it has, and leads nowhere.
    let network = ["addr VERB 192.0.2.7/24 dev lo", "route VERB default dev lo src 192.0.2.7"];
    let ip = |verb: &str, lines: &[&str]| {
        lines.iter().for_each(|it| _ = debian.sh(&format!("ip {}", it.replace("VERB", verb))))
    };
    ip("add", &network);
    let run = project.run("apply --yes");
    ip("del", &[network[1], network[0]]);
    run.exits(0);
    let facts = &seen(&project)[0];
    assert_eq!(
        json!([facts["addresses"], facts["default_ipv4"], facts["default_interface"]]),
        json!([["192.0.2.7"], "192.0.2.7", "lo"])
    );

    let closed = debian.declare("probe", "path: /root/test-key, sudo: false");
    closed.run("plan").exits(1).says("its state is unknown");
}
