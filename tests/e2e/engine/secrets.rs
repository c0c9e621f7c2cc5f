use sha2::{Digest, Sha256};

use super::with_resources;
use crate::support::{Project, with_root};

const SECRET: &str = "tr0ub4dor-and-3";

fn with_secret(resources: &str) -> Project {
    with_resources(&format!("{resources}\nsecrets: {{ token: {{ env: TOKEN }} }}\n")).env("TOKEN", SECRET)
}

/// Fails if the text, or anything that Lectern keeps, holds the secret or its bare hash.
#[track_caller]
fn assert_hidden(project: &Project, printed: &str) {
    let is_kept = |entry: &walkdir::DirEntry| entry.file_type().is_file();
    let kept = walkdir::WalkDir::new(project.path(".lectern")).into_iter().flatten().filter(is_kept);
    let files = kept.map(|entry| (entry.path().display().to_string(), std::fs::read(entry.path()).unwrap()));
    for (place, bytes) in files.chain([(format!("the output:\n{printed}"), printed.as_bytes().to_vec())]) {
        for spelling in
            [SECRET.to_owned(), SECRET.to_uppercase(), hex::encode(Sha256::digest(SECRET)), hex::encode(SECRET)]
        {
            assert!(!String::from_utf8_lossy(&bytes).contains(&spelling), "{spelling} is in {place}");
        }
    }
}

#[test]
fn a_secret_reaches_its_file_and_nothing_else() {
    let project = with_secret(
        "
  plain: { kind: machine.file, with: { path: plain, content: '${{ secrets.token }}' } }
  derived: { kind: machine.file, with: { path: derived, content: '${{ secrets.token | upper }}' } }
outputs: { token: '${{ secrets.token }}' }",
    );
    let commands = [
        "plan --effects -vv --out plan.json",
        "plan --json",
        "plan --format markdown",
        "plan --format html",
        "apply plan.json --json -vv",
        "output",
        "output --json",
        "output token",
        "state show plain",
        "state export",
        "history --json",
        "graph --json",
    ];
    let mut printed = commands.map(|args| project.ok(args).all()).concat() + &project.read("plan.json");
    assert_eq!([project.read("plain"), project.read("derived")], [SECRET.into(), SECRET.to_uppercase()]);
    printed += &project.write("plain", format!("{SECRET} and more")).run("drift --effects").exits(2).all();
    printed += &project.write("lectern.yaml", "stack: demo\n").ok("apply --yes --effects -vv").all();
    assert!(!project.exists("plain"));
    assert_hidden(&project, &printed);
}

#[test]
fn output_shows_a_secret_only_on_request() {
    let project = with_secret("  {}\noutputs: { token: '${{ secrets.token }}' }");
    assert_eq!(project.ok("output token").stdout, "(sensitive)\n");
    assert_eq!(project.ok("output token --show-sensitive").stdout, format!("{SECRET}\n"));
}

#[test]
fn a_secret_is_in_no_argv_and_an_echo_of_it_is_hidden() {
    let project = with_secret(
        r#"
  leak:
    kind: machine.task
    with:
      command: |
        pid=$$
        while [ "$pid" -gt 1 ]; do cat /proc/$pid/cmdline; pid=$(awk '/^PPid/ { print $2 }' /proc/$pid/status); done > argv
        echo "out ${{ secrets.token }}"; echo "err $TOKEN" >&2; exit 1
      env: { TOKEN: '${{ secrets.token }}' }"#,
    );
    let printed =
        ["apply --yes -vv", "apply --yes --json"].map(|args| project.run(args).exits(1).says("err (sensitive)").all());
    assert!(project.read("argv").contains("lectern"));
    assert_hidden(&project, &(printed.concat() + &project.read("argv")));
}

#[test]
fn a_secret_that_a_tool_hands_back_unmarked_stays_sensitive() {
    let resources = "
  root: { kind: terraform.root, with: { dir: infra, vars: { text: '${{ secrets.token }}' } } }
  copy: { kind: machine.file, with: { path: copy, content: '${{ root.echo }}' } }
outputs: { echo: '${{ root.echo }}' }";
    let Some(project) = with_root(with_secret(resources), "infra") else { return };
    let mut printed = ["apply --yes --effects -v", "plan --json", "output", "state show root"]
        .map(|args| project.ok(args).all())
        .concat();
    assert_eq!(project.read("copy"), SECRET);
    assert_eq!(project.ok("output echo --show-sensitive").stdout, format!("{SECRET}\n"));
    printed += &project.ok("destroy --yes --effects --allow-data-loss root").all();
    assert_hidden(&project, &printed);
}
