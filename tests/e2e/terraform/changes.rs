//! The change set.

use serde_json::{Value as Json, json};

use super::lab::{Lab, RELAY, change, entries, entry, marks};

with_both!(
    every_kind_of_change_has_an_entry,
    an_output_alone_is_a_change_and_large_numbers_survive,
    drift_is_told_from_intent_and_repaired,
    a_secret_that_terraform_copies_unmarked_stays_hidden,
    the_plan_json_is_exported_on_request,
);

const BEFORE: &str = r#"
resource "terraform_data" "same" {}
resource "terraform_data" "updated" { input = 1 }
resource "terraform_data" "replaced" { triggers_replace = 1 }
resource "terraform_data" "swapped" { triggers_replace = 1 }
resource "terraform_data" "deleted" {}
resource "terraform_data" "forgotten" {}
resource "terraform_data" "old" {}
"#;

const AFTER: &str = r#"
resource "terraform_data" "same" {}
resource "terraform_data" "updated" { input = 2 }
resource "terraform_data" "replaced" { triggers_replace = 2 }
resource "terraform_data" "swapped" {
  triggers_replace = 2
  lifecycle { create_before_destroy = true }
}
removed {
  from = terraform_data.forgotten
  lifecycle { destroy = false }
}
resource "terraform_data" "new" {}
moved {
  from = terraform_data.old
  to   = terraform_data.new
}
resource "terraform_data" "imported" {}
import {
  to = terraform_data.imported
  id = "found"
}
data "terraform_remote_state" "later" {
  backend    = "local"
  config     = { path = "empty.json" }
  depends_on = [terraform_data.updated]
}
module "m" {
  source   = "./m"
  for_each = toset(["a.b"])
}
"#;

fn every_kind_of_change_has_an_entry(lab: Lab) {
    lab.roots(&[("app", "")]).tf("app", BEFORE).apply();
    lab.tf("app", AFTER).tf("app/m", "resource \"terraform_data\" \"made\" { count = 1 }");
    lab.write("app/empty.json", r#"{"version": 4, "serial": 1, "lineage": "x", "outputs": {}, "resources": []}"#);
    let plan = lab.plan();
    let app = change(&plan, "app");
    let made = r#"module.m["a.b"].terraform_data.made[0]"#;
    assert_eq!(
        entries(app),
        [
            "read data.terraform_remote_state.later",
            &format!("create {made}"),
            "delete terraform_data.deleted",
            "forget terraform_data.forgotten",
            "adopt terraform_data.imported",
            "move terraform_data.new",
            "replace terraform_data.replaced",
            "replace terraform_data.swapped",
            "update terraform_data.updated",
        ]
    );
    let details = |name: &str| &entry(app, name)["details"];
    assert_eq!(details(made)["group"], "module.m.terraform_data.made");
    assert_eq!(details(made)["module"], r#"module.m["a.b"]"#);
    assert_eq!(details("terraform_data.new")["previous"], "terraform_data.old");
    assert_eq!(details("terraform_data.replaced")["order"], "destroy_before_create");
    assert_eq!(details("terraform_data.swapped")["order"], "create_before_destroy");
    assert_eq!(entry(app, "terraform_data.replaced")["replaces"], json!(["/triggers_replace"]));
    let updated = entry(app, "terraform_data.updated");
    assert_eq!((&updated["before"]["value"]["input"], &updated["after"]["value"]["input"]), (&json!(1), &json!(2)));
    assert_eq!(marks(&updated["after"], "unknown"), ["/output"]);

    lab.ok("graph --instances").says("module.m.terraform_data.made").says("terraform_data.made[0]");
    lab.approve(&plan).exits(0);
    lab.assert_converged();
}

fn an_output_alone_is_a_change_and_large_numbers_survive(lab: Lab) {
    const LARGE: &str = "123456789012345678901234567890";
    lab.roots(&[("up", ""), ("down", "vars: { n: '${{ up.n }}' }")]);
    lab.tf("up", "output \"n\" { value = 1 }")
        .tf("down", "variable \"n\" {}\noutput \"next\" { value = var.n + 1 }")
        .apply();
    lab.edit("up/main.tf", "1", LARGE);
    let plan = lab.plan();
    assert_eq!(entries(change(&plan, "up")), ["update output.n"]);
    assert_eq!(entry(change(&plan, "up"), "output.n")["after"]["value"]["value"].to_string(), LARGE);
    lab.approve(&plan).exits(0).says(LARGE);
    assert_eq!(lab.stored_output("down", "next").to_string(), "123456789012345678901234567891");
}

fn drift_is_told_from_intent_and_repaired(lab: Lab) {
    let Some(lab) = lab.with_providers() else { return };
    lab.roots(&[("app", "")]).tf(
        "app",
        r#"resource "local_file" "f" {
          filename = "made.txt"
          content  = "one"
        }"#,
    );
    lab.apply();
    lab.ok("drift");
    std::fs::remove_file(lab.path("app/made.txt")).unwrap();
    let drift = lab.run("drift --json").exits(2).json();
    assert_eq!(change(&drift, "app")["action"], "update");
    assert_eq!(entry(change(&drift, "app"), "local_file.f")["details"]["drift"], true);
    assert_eq!(lab.ok("apply --yes --json").summary()["repaired"], json!(["app"]));
    assert_eq!(lab.read("app/made.txt"), "one");

    lab.edit("app/main.tf", "one", "two");
    assert_eq!(change(&lab.plan(), "app")["drift"], false);
}

fn a_secret_that_terraform_copies_unmarked_stays_hidden(lab: Lab) {
    lab.write("app/terraform.tfvars", "key = \"first-secret\"");
    lab.roots(&[("app", "")]).tf(
        "app",
        r#"variable "key" { sensitive = true }
        resource "terraform_data" "holder" { input = var.key }
        resource "terraform_data" "copy" { input = "got ${terraform_data.holder.output}" }"#,
    );
    lab.apply().never_says("first-secret");
    lab.write("app/terraform.tfvars", "key = \"second-secret\"");
    let plan = lab.ok("plan --json").never_says("first-secret").never_says("second-secret").json();
    assert_eq!(
        marks(&entry(change(&plan, "app"), "terraform_data.holder")["before"], "sensitive"),
        ["/input", "/output"]
    );
}

fn the_plan_json_is_exported_on_request(lab: Lab) {
    lab.roots(&[("old", "vars: { in: a }")]).tf("old", RELAY).apply();
    lab.roots(&[("old", "vars: { in: a }"), ("new", "vars: { in: b }")])
        .tf("new", RELAY)
        .ok("plan --export ../exported");
    for (root, action) in [("old", "no-op"), ("new", "create")] {
        let exported: Json = serde_json::from_str(&lab.read(&format!("../exported/{root}.plan.json"))).unwrap();
        assert_eq!(exported["resource_changes"][0]["change"]["actions"], json!([action]));
    }
}

#[test]
fn a_plan_that_arrives_in_many_pieces_is_read_whole() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.roots(&[("app", "")])
        .tf("app", "resource \"terraform_data\" \"many\" {\n count = 300\n input = count.index\n}");
    let plan = lab.plan();
    assert_eq!(entries(change(&plan, "app")).len(), 300);
    assert_eq!(entry(change(&plan, "app"), "terraform_data.many[299]")["after"]["value"]["input"], 299);
}
