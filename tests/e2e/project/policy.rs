//! `policy:` allows, denies or holds a plan.

use serde_json::{Value as Json, json};

use super::{file, project};
use crate::support::{Project, program};

/// A project whose one policy is this shell script.
fn judged_by(script: &str) -> Project {
    let resource = file("f", "", "f", "${{ secrets.s }}");
    let project = project(&format!("secrets: {{s: {{env: S}}}}\npolicy: {{rule: sh rule.sh}}\nresources:\n{resource}"));
    project.write("rule.sh", script);
    project.env("S", "s3cret-text")
}

fn digest(project: &Project, args: &str) -> String {
    project.run(&format!("plan --json {args}")).json()["digest"].as_str().unwrap().into()
}

#[test]
fn a_policy_reads_the_plan_and_allows_it() {
    let project = judged_by("cat > ../seen; test -d \"$LECTERN_EXPORT_DIR\" && echo \"allow fine by $S\"");
    assert_eq!(
        project.plan()["policy"],
        json!([{"policy": "rule", "decision": "allow", "message": "fine by (sensitive)"}])
    );
    assert!(!project.read("../seen").contains("s3cret-text"));
    assert_eq!(serde_json::from_str::<Json>(&project.read("../seen")).unwrap()["changes"][0]["address"], "f");
    project.apply();
    assert!(project.exists("f"));
}

#[test]
fn a_denial_exits_6_and_cannot_be_released() {
    let project = judged_by(r#"echo '{"decision": "deny", "message": "not on Fridays"}'"#);
    project.run("plan").exits(6).says("not on Fridays");
    project.run("apply --yes").exits(6);
    project.run(&format!("apply --yes --approve-hold {}", digest(&project, ""))).exits(6);
    assert!(!project.exists("f"));
}

#[test]
fn a_hold_needs_its_own_approval_even_under_yes() {
    let project = judged_by("echo hold ask Ann");
    let digest = digest(&project, "");
    project.run("apply --yes").exits(3).says("ask Ann").says(&format!("--approve-hold {digest}"));
    project.run(&format!("apply --approve {digest}")).exits(3);
    project.run(&format!("apply --yes --approve-hold {}", "0".repeat(64))).exits(3);
    assert!(!project.exists("f"));
    project.ok(&format!("apply --approve {digest} --approve-hold {digest}"));
    assert!(project.exists("f"));
}

#[test]
fn a_policy_that_gives_no_good_answer_holds() {
    for (script, reason) in [
        ("echo allow; echo broke >&2; exit 1", "broke"),
        ("echo looks fine", "does not start with"),
        ("", "does not start with"),
        ("kill -9 $$", "it failed"),
    ] {
        let project = judged_by(script);
        project.run("apply --yes").exits(3).says(reason);
        assert!(!project.exists("f"));
    }
    let project = judged_by("echo allow; sleep 600");
    project.edit("lectern.yaml", "{rule: sh rule.sh}", "[{name: slow, command: [sh, rule.sh], timeout: 1s}, ./gone]");
    project.run("apply --yes").exits(3).says("no answer within 1s").says("cannot run `./gone`");
    assert!(!project.exists("f"));
}

#[test]
fn the_verdict_joins_the_digest_but_its_wording_does_not() {
    let project = judged_by("echo hold one");
    let held = digest(&project, "");
    assert_eq!(digest(project.write("rule.sh", "echo hold two"), ""), held);
    project.write("rule.sh", "echo allow").run(&format!("apply --approve {held}")).exits(4);
    assert!(!project.exists("f"));
}

#[test]
fn the_cost_example_prices_the_exported_terraform_plan() {
    let (Some(_), Some(_)) = (program("tofu"), program("python3")) else { return };
    let project = Project::copy_of("examples/policy");
    project.run("apply --yes --var size=large --var servers=9").exits(6).says("+720.00 a month");
    project.run("apply --yes --var size=huge").exits(3).says("no price for the input");
    assert!(!project.exists("servers/terraform.tfstate"));
    project.apply().says("+20.00 a month");
    project.run("apply --yes --var size=large").exits(3).says("+140.00 a month");
    project.ok(&format!("apply --yes --var size=large --approve-hold {}", digest(&project, "--var size=large")));
    assert!(project.read("servers/terraform.tfstate").contains("large"));
}
