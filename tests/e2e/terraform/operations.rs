//! `lectern run` on a root.

use serde_json::Value as Json;

use super::backend::Backend;
use super::lab::{Lab, RELAY, change, entries};

with_both!(
    unlock_is_bound_to_the_lock_id,
    state_push_is_bound_to_the_file,
    replace_replaces_one_instance,
    state_is_read_freely_and_edited_with_approval
);

/// The digest that an operation asks to have approved.
fn digest(lab: &Lab, operation: &str) -> String {
    plan(lab, operation)["digest"].as_str().unwrap().into()
}

fn plan(lab: &Lab, operation: &str) -> Json {
    let asked = lab.run(&format!("run app {operation} --json")).exits(3);
    asked
        .events()
        .into_iter()
        .find_map(|line| [&line, &line["plan"]].into_iter().find(|plan| plan["changes"].is_array()).cloned())
        .unwrap()
}

fn unlock_is_bound_to_the_lock_id(lab: Lab) {
    let server = Backend::start();
    lab.roots(&[("app", &format!("vars: {{ in: a }}, {}", server.settings("s")))]);
    lab.tf("app", &format!("{}{RELAY}", Backend::BLOCK)).apply();
    server.lock("1700000000000001", "ada@laptop");
    let approved = digest(&lab, "unlock --arg id=1700000000000001");
    lab.run(&format!("run app unlock --arg id=another --approve {approved}")).exits(4);
    assert!(server.is_locked());
    lab.ok(&format!("run app unlock --arg id=1700000000000001 --approve {approved}"));
    assert!(!server.is_locked());
    lab.assert_converged();
}

fn state_push_is_bound_to_the_file(lab: Lab) {
    lab.roots(&[("app", "vars: { in: a }")]).tf("app", RELAY).apply();
    lab.write("backup.json", lab.read("app/terraform.tfstate"));
    lab.edit("lectern.yaml", "in: a", "in: b").apply();
    lab.run("run app state-push --arg file=backup.json --yes").exits(1).says("serial");

    let push = "state-push --arg file=backup.json --arg force=true";
    let approved = digest(&lab, push);
    lab.edit("backup.json", "a+", "swapped").run(&format!("run app {push} --approve {approved}")).exits(4);
    assert_eq!(lab.stored_output("app", "out"), "b+");
    lab.edit("backup.json", "swapped", "a+").ok(&format!("run app {push} --approve {approved}"));
    assert_eq!(lab.stored_output("app", "out"), "a+");
    lab.run("run app state-push --arg file=lectern.yaml --yes").exits(1).says("is not a Terraform state file");
}

fn replace_replaces_one_instance(lab: Lab) {
    lab.roots(&[("app", "")]).tf("app", "resource \"terraform_data\" \"x\" { count = 2 }").apply();
    let ids = || [0, 1].map(|index| lab.state("app")["resources"][0]["instances"][index]["attributes"]["id"].clone());
    let (before, replace) = (ids(), "replace --arg 'address=terraform_data.x[1]'");
    let asked = plan(&lab, replace);
    assert_eq!(entries(change(&asked, "app")), ["replace terraform_data.x[1]"]);
    lab.ok(&format!("run app {replace} --approve {}", asked["digest"].as_str().unwrap()));
    assert!(ids()[0] == before[0] && ids()[1] != before[1]);
    lab.assert_converged();
    lab.run("run app replace --arg address=terraform_data.typo --yes")
        .exits(1)
        .says("no instance `terraform_data.typo`");
}

fn state_is_read_freely_and_edited_with_approval(lab: Lab) {
    let lab = lab.env("PW", "correct-horse-battery");
    lab.roots(&[("app", "workspace: blue, vars: { in: a }")]);
    lab.tf("app", &format!("{RELAY}resource \"terraform_data\" \"x\" {{ count = 2 }}")).apply();
    let state = || lab.read("app/terraform.tfstate.d/blue/terraform.tfstate");
    let before = state();
    lab.ok("run app state-list").says("terraform_data.relay").says("terraform_data.x[1]");
    lab.ok("run app state-show address=terraform_data.relay").says("a+");
    let console = "run app console 'expression=upper(\"${var.in}-${terraform_data.relay.output}\")'";
    if lab.binary == "tofu" {
        lab.run(console).exits(1).says("the default workspace's state");
    }
    lab.ok("run app providers").says("builtin/terraform");

    let (moving, forgetting) =
        ("state-mv from=terraform_data.x to=terraform_data.y", "state-rm address=terraform_data.relay");
    assert_eq!(entries(change(&plan(&lab, moving), "app")), ["move terraform_data.y[0]", "move terraform_data.y[1]"]);
    assert_eq!(entries(change(&plan(&lab, forgetting), "app")), ["forget terraform_data.relay"]);
    lab.run("run app state-rm address=terraform_data.typo --yes").exits(1).says("has nothing at `terraform_data.typo`");
    assert_eq!(state(), before);
    for operation in [moving, forgetting] {
        lab.ok(&format!("run app {operation} --approve {}", digest(&lab, operation)));
    }
    assert!(state().contains("\"y\"") && !state().contains("\"relay\"") && !state().contains("\"x\""));

    lab.roots(&[("app", "vars: { in: b }")]).apply();
    assert_eq!(lab.ok(console).stdout, "\"B-B+\"\n");
    lab.declare(&[("app", "vars: { in: '${{ secrets.pw }}' }")], "secrets: { pw: { env: PW } }\n");
    lab.run("run app console 'expression=upper(var.in)'")
        .exits(1)
        .says("declare that variable `sensitive`")
        .never_says("HORSE");
}

#[test]
fn what_follows_from_an_edit_of_the_state_is_not_drift() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.roots(&[("app", "")]).tf("app", "resource \"terraform_data\" \"x\" {}");
    for edit in ["state-mv from=terraform_data.x to=terraform_data.y", "state-rm address=terraform_data.x"] {
        lab.apply();
        lab.ok(&format!("run app {edit} --yes"));
        assert_eq!(change(&lab.plan(), "app")["drift"], false);
        lab.run("drift").says("app was not checked for drift: an operation edited its state");
    }
    lab.apply();
    lab.write("app/main.tf", lab.read("app/main.tf") + "\nresource \"terraform_data\" \"z\" {}").apply();
    lab.by_hand("app", "state rm terraform_data.x");
    assert_eq!(change(&lab.plan(), "app")["drift"], true);
}
