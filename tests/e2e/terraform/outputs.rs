//! Outputs, and the `terraform.outputs` kind.

use serde_json::json;

use super::backend::Backend;
use super::lab::{Lab, RELAY, change, entry, marks};

with_both!(
    outputs_feed_others_leaf_by_leaf,
    a_sensitive_output_is_read_live_and_never_shown,
    a_missing_or_deleted_output_names_its_reader,
    an_unmanaged_root_is_read_and_what_it_lacks_is_awaited,
);

const ECHO: &str =
    "variable \"in\" {}\nresource \"terraform_data\" \"x\" { input = var.in }\noutput \"got\" { value = var.in }";

fn outputs_feed_others_leaf_by_leaf(lab: Lab) {
    let file = "  note:\n    kind: machine.file\n    with: { path: note.txt, content: 'port ${{ up.db.ports[1] }}' }\n";
    lab.declare(&[("up", ""), ("down", "vars: { in: { db: '${{ up.db }}', none: '${{ up.none }}' } }")], file);
    lab.tf("down", ECHO).tf(
        "up",
        r#"resource "terraform_data" "db" {}
        output "db" { value = { id = terraform_data.db.id, ports = [80, 443], tls = true } }
        output "none" { value = null }"#,
    );
    let plan = lab.plan();
    assert_eq!(marks(&change(&plan, "up")["outputs"], "unknown"), ["/db/id"]);
    assert_eq!(change(&plan, "note")["desired"]["value"]["content"], "port 443");
    let previewed = &entry(change(&plan, "down"), "terraform_data.x")["after"];
    assert_eq!(marks(previewed, "unknown"), ["/id", "/input/db/id", "/output"]);
    assert_eq!(previewed["value"]["input"]["db"]["ports"], json!([80, 443]));

    lab.approve(&plan).exits(0);
    assert_eq!(lab.stored_output("down", "got"), json!({"db": lab.stored_output("up", "db"), "none": null}));
    assert_eq!(lab.read("note.txt"), "port 443");
    lab.assert_converged();
    lab.calls();
    assert_eq!(lab.ok("plan --json -r down").actions(), [""; 0]);
    assert!(!lab.subcommands().contains(&"up plan".into()), "an unselected upstream is only read");
}

fn a_sensitive_output_is_read_live_and_never_shown(lab: Lab) {
    let outputs = "outputs:\n  key: ${{ up.key }}\n";
    lab.declare(&[("up", ""), ("down", "vars: { in: '${{ up.key }}' }")], outputs).tf("down", ECHO);
    lab.tf("up", "resource \"terraform_data\" \"k\" {}\noutput \"key\" {\n value = md5(terraform_data.k.id)\n sensitive = true\n}");
    let applied = lab.ok("apply --yes -v");
    let key = lab.stored_output("up", "key");
    assert_eq!(lab.stored_output("down", "got"), key);
    let key = key.as_str().unwrap();
    applied.never_says(key);
    lab.assert_converged();
    lab.ok("state export").never_says(key);
    lab.ok("output").says("(sensitive)").never_says(key);
    lab.edit("down/main.tf", "input = var.in", "input = [var.in]");
    assert_eq!(lab.ok("plan --json -r down").never_says(key).actions(), ["update down"]);
}

fn a_missing_or_deleted_output_names_its_reader(lab: Lab) {
    lab.roots(&[("up", "vars: { in: a }"), ("reader", "vars: { in: '${{ up.uot }}' }")])
        .tf("up", RELAY)
        .tf("reader", ECHO);
    lab.run("plan").exits(1).says("reader").says("`uot`");
    lab.edit("lectern.yaml", "up.uot", "up.out").apply();
    lab.edit("up/main.tf", "output \"out\"", "output \"renamed\"");
    lab.run("apply --yes").exits(1).says("reader").says("`out`");
    assert_eq!(lab.stored_output("up", "out"), "a+");
}

fn an_unmanaged_root_is_read_and_what_it_lacks_is_awaited(lab: Lab) {
    let server = Backend::start();
    let theirs =
        format!("  theirs:\n    kind: terraform.outputs\n    with: {{ dir: theirs, {} }}\n", server.settings("s"));
    lab.declare(
        &[("now", "vars: { in: '${{ theirs.out }}' }"), ("later", "vars: { in: '${{ theirs.more }}' }")],
        &theirs,
    );
    lab.tf("now", ECHO).tf("later", ECHO).tf("theirs", &format!("{}{RELAY}", Backend::BLOCK));
    assert_eq!(lab.actions(), ["deferred later", "deferred now", "deferred theirs"]);

    let address = server.settings("s").split('\'').nth(1).unwrap().to_owned();
    lab.by_hand("theirs", &format!("init -backend-config=address={address}"));
    lab.by_hand("theirs", "apply -auto-approve -var in=a");
    let state = server.state("s");
    let plan = lab.ok("plan --json");
    assert_eq!(plan.actions(), ["create now", "deferred later"]);
    lab.approve(&plan.json()).exits(3);
    assert_eq!(lab.stored_output("now", "got"), "a+");

    lab.ok("destroy --yes --allow-data-loss '*'");
    assert_eq!(server.state("s"), state);
    assert!(!lab.subcommands().iter().any(|call| ["theirs plan", "theirs apply"].contains(&call.as_str())));
}

#[test]
fn a_scrubbed_credential_is_never_passed_on_as_a_value() {
    let Some(lab) = Lab::new("tofu") else { return };
    let lab = lab.env("KEY", "provider-key");
    let roots = [("up", "env: { TF_VAR_in: '${{ secrets.key }}' }"), ("down", "vars: { in: '${{ up.got }}' }")];
    lab.declare(&roots, "secrets: { key: { env: KEY } }\n").tf("up", ECHO).tf("down", ECHO);
    let plan = lab.ok("plan --json").says("the output `got` holds a credential").never_says("provider-key").json();
    assert_eq!(marks(&change(&plan, "down")["desired"], "unknown"), ["/vars/in"]);
}
