//! What an approval binds.

use std::collections::BTreeSet;

use super::backend::Backend;
use super::lab::{Lab, RELAY};

with_both!(
    the_digest_moves_with_what_the_change_set_does_not_show,
    the_digest_is_the_same_from_another_checkout,
    apply_runs_the_plan_file_that_was_compared,
    a_stale_plan_has_moved,
    a_held_state_lock_names_its_holder,
);

const PROVISIONED: &str = r#"
variable "word" { default = "a" }
provider "terraform" {}
terraform {
  backend "local" {}
}
resource "terraform_data" "x" {
  provisioner "local-exec" { command = "echo one ${var.word} ${file("${path.module}/script")}" }
}
module "near" { source = "../near" }
module "far" { source = "../../far" }
"#;

fn the_digest_moves_with_what_the_change_set_does_not_show(lab: Lab) {
    let module = "resource \"terraform_data\" \"y\" {\n provisioner \"local-exec\" { command = \"echo one\" }\n}";
    lab.roots(&[("app", "")]).tf("app", PROVISIONED).tf("near", module).tf("../far", module).write("app/script", "one");
    let approved = lab.plan();
    let mut digests = BTreeSet::from([lab.digest()]);
    assert!(digests.contains(approved["digest"].as_str().unwrap()));
    for (file, from, to) in [
        ("app/main.tf", "echo one", "echo two"),
        ("app/script", "one", "two"),
        ("near/main.tf", "echo one", "echo two"),
        ("../far/main.tf", "echo one", "echo two"),
        ("app/main.tf", "\"terraform\" {}", "\"terraform\" { alias = \"other\" }"),
        ("lectern.yaml", "dir: app,", "dir: app, backend: { path: other.tfstate },"),
        ("lectern.yaml", "dir: app,", "dir: app, workspace: other,"),
        ("lectern.yaml", "dir: app,", "dir: app, targets: [terraform_data.x, module.near, module.far],"),
    ] {
        lab.edit(file, from, to);
        assert!(digests.insert(lab.digest()), "{to} in {file} did not move the digest");
    }
    let lab = lab.env("TF_VAR_word", "b");
    assert!(digests.insert(lab.digest()), "a variable from the environment did not move the digest");
    lab.approve(&approved).exits(4);
    assert!(!lab.subcommands().contains(&"app apply".into()));
}

fn the_digest_is_the_same_from_another_checkout(lab: Lab) {
    let other = Lab::new(lab.binary).unwrap();
    let digests = [&lab, &other].map(|lab| {
        lab.roots(&[("up", "var_files: [up.tfvars]"), ("down", "vars: { in: '${{ up.out }}' }")]);
        lab.tf("up", RELAY).tf("down", RELAY).write("up.tfvars", "in = \"a\"");
        lab.digest()
    });
    assert_eq!(digests[0], digests[1]);
}

fn apply_runs_the_plan_file_that_was_compared(lab: Lab) {
    lab.roots(&[("app", "vars: { in: a }")]).tf("app", RELAY);
    let plan = lab.plan();
    lab.calls();
    lab.hook("apply", "sed -i.bak 's/+/ edited late/' main.tf");
    lab.approve(&plan).exits(0);
    assert_eq!(lab.stored_output("app", "out"), "a+");
    let calls = lab.calls();
    let files: Vec<_> = calls.iter().map(|call| call.rsplit([' ', '=']).next().unwrap()).collect();
    assert_eq!(files, [files[0]; 3], "plan, show and apply share one file: {calls:?}");
    assert!(!std::path::Path::new(files[0]).exists(), "a plan file holds secrets, and is removed");
}

fn a_stale_plan_has_moved(lab: Lab) {
    lab.roots(&[("app", "vars: { in: a }")]).tf("app", RELAY).apply();
    lab.edit("lectern.yaml", "in: a", "in: b");
    lab.hook("apply", "\"$real\" apply -auto-approve -var in=theirs > /dev/null");
    lab.run("apply --yes").exits(4).says("Saved plan is stale");
    assert_eq!(lab.stored_output("app", "out"), "theirs+");
}

fn a_held_state_lock_names_its_holder(lab: Lab) {
    let server = Backend::start();
    lab.roots(&[("app", &format!("vars: {{ in: a }}, lock_timeout: 0s, {}", server.settings("s")))]);
    lab.tf("app", &format!("{}{RELAY}", Backend::BLOCK)).plan();
    server.lock("lock-1", "ada@laptop");
    lab.run("apply --yes").exits(5).says("ada@laptop").says("lectern run app unlock --arg id=lock-1");
    assert!(server.state("s").is_null());

    // A local state, which another run takes between the plan and its apply.
    lab.roots(&[("app", "vars: { in: a }, lock_timeout: false")]).tf("app", RELAY);
    lab.tf("rival", "resource \"terraform_data\" \"x\" {\n provisioner \"local-exec\" { command = \"touch ../held; until [ -e ../done ]; do sleep 0.1; done\" }\n}");
    lab.hook(
        "apply",
        r#"(cd ../rival; "$real" apply -auto-approve -state=../app/terraform.tfstate > /dev/null 2>&1) &
        until [ -e ../held ]; do sleep 0.1; done
        "$real" "$@"; status=$?; touch ../done; wait; exit $status"#,
    );
    lab.run("apply --yes").exits(5).says("the state is locked by").says("operation Apply");
}

/// choudoufu is a fork of tofu, so tofu stands in for all but its refusals.
#[test]
fn a_mismatch_in_choudoufu_has_moved() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.wrapper("../bin/choudoufu");
    lab.roots(&[("app", "vars: { in: a }, binary: choudoufu")]).tf("app", RELAY);
    lab.hook("apply", "echo 'Error: The approved plan no longer matches the live system' >&2; exit 3");
    lab.run("apply --yes").exits(4).says("no longer matches the live system");
    lab.hook("apply", "echo 'Error: The plan was made for another estate' >&2; exit 3");
    lab.run("apply --yes").exits(1).says("another estate");
}
