//! The fields of `terraform.root`.

use serde_json::json;

use super::backend::Backend;
use super::lab::{Lab, RELAY, change, entries};

with_both!(
    a_root_is_created_kept_updated_and_destroyed,
    vars_keep_their_types_and_win_over_files,
    each_workspace_has_its_own_state,
    targets_limit_the_plan_and_must_match,
    the_lock_timeout_has_a_default_that_gives_way,
    credentials_reach_terraform_and_nothing_else,
    an_ephemeral_variable_is_supplied_again_at_apply,
);

fn a_root_is_created_kept_updated_and_destroyed(lab: Lab) {
    lab.roots(&[("app", "vars: { in: a }")]).tf("app", RELAY);
    assert_eq!(lab.actions(), ["create app"]);
    assert_eq!(std::fs::read_dir(lab.path("app")).unwrap().count(), 1, "a plan leaves the root as it was");
    lab.apply();
    assert_eq!(lab.stored_output("app", "out"), "a+");
    lab.calls();
    lab.assert_converged();
    assert_eq!(lab.subcommands(), ["app plan"]);

    lab.edit("lectern.yaml", "in: a", "in: b");
    assert_eq!(lab.actions(), ["update app"]);
    lab.apply();
    assert_eq!(lab.stored_output("app", "out"), "b+");

    assert_ne!(lab.run("destroy --yes").says("--allow-data-loss").code, Some(0));
    assert_eq!(lab.stored_output("app", "out"), "b+");
    lab.ok("destroy --yes --allow-data-loss app");
    assert_eq!(lab.state("app")["resources"], json!([]));
}

fn vars_keep_their_types_and_win_over_files(lab: Lab) {
    let vars = r#"vars: { any: [1, true, { k: null }], text: "${x} %{y} \"é\"", both: declared, typo: 1 }"#;
    lab.roots(&[("app", &format!("{vars}, var_files: [first.tfvars, second.tfvars.json]"))]);
    let variables: String = ["any", "text", "both", "filed"].map(|name| format!("variable \"{name}\" {{}}\n")).concat();
    lab.tf("app", &(variables + r#"output "all" { value = [var.any, var.text, var.both, var.filed] }"#));
    lab.write("app/terraform.tfvars", "both = \"automatic\"\nfiled = \"automatic\"");
    lab.write("first.tfvars", "both = \"first\"\nfiled = \"first\"")
        .write("second.tfvars.json", r#"{"filed": "second"}"#);
    lab.apply().says("a variable named \"typo\" but a value was found in `vars`");
    let expected = json!([[1, true, {"k": null}], "${x} %{y} \"é\"", "declared", "second"]);
    assert_eq!(lab.stored_output("app", "all"), expected);
}

fn each_workspace_has_its_own_state(lab: Lab) {
    let environments = "environments: { staging: {}, prod: {} }\n";
    lab.declare(&[("app", "workspace: '${{ env }}', vars: { in: '${{ env }}' }")], environments);
    // With an explicit local backend, a first `init` offers to migrate the workspaces that it finds.
    lab.tf("app", &format!("terraform {{\n backend \"local\" {{}}\n}}\n{RELAY}"));
    lab.ok("apply --yes --env staging");
    let staging = lab.read("app/terraform.tfstate.d/staging/terraform.tfstate");
    lab.ok("apply --yes --env prod");
    assert_eq!(lab.read("app/terraform.tfstate.d/staging/terraform.tfstate"), staging);
    assert_eq!(lab.stored_output("app/terraform.tfstate.d/staging", "out"), "staging+");
    assert_eq!(lab.stored_output("app/terraform.tfstate.d/prod", "out"), "prod+");
}

fn targets_limit_the_plan_and_must_match(lab: Lab) {
    lab.roots(&[("app", "targets: [terraform_data.a]")]);
    lab.tf("app", "resource \"terraform_data\" \"a\" { count = 2 }\nresource \"terraform_data\" \"ab\" {}");
    assert_eq!(entries(change(&lab.plan(), "app")), ["create terraform_data.a[0]", "create terraform_data.a[1]"]);
    lab.apply();
    lab.assert_converged();
    lab.edit("lectern.yaml", "[terraform_data.a]", "[terraform_data.a, terraform_data.typo]");
    lab.run("plan").exits(1).says("the target `terraform_data.typo` matches nothing").says("lectern.yaml:7");
}

fn the_lock_timeout_has_a_default_that_gives_way(lab: Lab) {
    let timeouts = |lab: &Lab| {
        let mut found: Vec<_> = (lab.calls().iter().filter(|call| call.contains(" plan ") || call.contains(" apply ")))
            .map(|call| call.split(' ').enumerate().filter(|(i, word)| *i < 2 || word.starts_with("-lock-timeout")))
            .map(|words| words.map(|(_, word)| word).collect::<Vec<_>>().join(" "))
            .collect();
        found.sort();
        found
    };
    let roots = [("a", ""), ("b", "lock_timeout: 90s"), ("c", "lock_timeout: false")];
    lab.roots(&roots);
    roots.iter().for_each(|(dir, _)| _ = lab.tf(dir, "resource \"terraform_data\" \"x\" {}"));
    lab.apply();
    let expected = [
        "a apply -lock-timeout=5m",
        "a plan -lock-timeout=5m",
        "b apply -lock-timeout=90s",
        "b plan -lock-timeout=90s",
        "c apply",
        "c plan",
    ];
    let mut found = timeouts(&lab);
    found.dedup();
    assert_eq!(found, expected);

    let lab = lab.env("TF_CLI_ARGS_plan", "-lock-timeout=1s");
    lab.ok("plan -r b");
    assert_eq!(timeouts(&lab), ["b plan"]);
    lab.edit("lectern.yaml", "90s", "soon").run("validate").exits(1).says("lock_timeout");
}

fn credentials_reach_terraform_and_nothing_else(lab: Lab) {
    let lab = lab.env("AWS_SECRET_ACCESS_KEY", "cloud-secret-1").env("AWS_REGION", "north").env("UNGRANTED", "other");
    let lab = lab.env("API", "api-secret-2").env("PASSWORD", "pw-secret-3");
    let with = "env: { TOKEN: '${{ secrets.api }}', RETRIES: 3 }, vars: { password: '${{ secrets.password }}' }";
    lab.declare(&[("app", with)], "secrets: { api: { env: API }, password: { env: PASSWORD } }\n");
    lab.tf(
        "app",
        r#"variable "password" {}
        resource "terraform_data" "x" {
          input = { plain = var.password, loud = upper(var.password), open = "visible" }
          provisioner "local-exec" { command = "echo $AWS_SECRET_ACCESS_KEY $AWS_REGION $TOKEN $RETRIES $UNGRANTED | tee ../../seen" }
        }
        output "loud" { value = upper(var.password) }"#,
    );
    let mut shown = lab.ok("plan --effects --out ../saved.json").says("visible").all();
    shown += &lab.ok("apply --yes -v").all();
    lab.edit("app/main.tf", "visible", "changed");
    shown += &lab.ok("plan --json").all();
    assert_eq!(lab.read("../seen"), "cloud-secret-1 north api-secret-2 3\n");

    shown += &(lab.read("../saved.json") + &lab.calls().concat());
    for file in walkdir::WalkDir::new(lab.path(".lectern")).into_iter().flatten().filter(|file| file.path().is_file()) {
        shown += &String::from_utf8_lossy(&std::fs::read(file.path()).unwrap());
    }
    for secret in ["cloud-secret-1", "api-secret-2", "pw-secret-3", "PW-SECRET-3"] {
        assert!(!shown.contains(secret), "{secret} got out");
    }
}

fn an_ephemeral_variable_is_supplied_again_at_apply(lab: Lab) {
    lab.roots(&[("app", "vars: { token: fleeting, name: kept }")]).tf(
        "app",
        r#"variable "token" { ephemeral = true }
        variable "name" {}
        resource "terraform_data" "x" {
          provisioner "local-exec" { command = "echo ${var.token} ${var.name} > ../seen" }
        }"#,
    );
    lab.apply();
    assert_eq!(lab.read("seen"), "fleeting kept\n");
}

#[test]
fn the_binary_is_detected_or_named_by_path() {
    let Some(lab) = Lab::new("terraform") else { return };
    let root = "stack: lab\nresources:\n  app: { kind: terraform.root, with: { dir: app, vars: { in: a } } }\n";
    lab.tf("app", RELAY).write("lectern.yaml", root);
    let only_terraform = lab.path("../bin");
    let lab = lab.env("PATH", only_terraform.to_str().unwrap());
    assert_eq!(lab.actions(), ["create app"]);

    lab.wrapper("../bin/tofu");
    lab.hook("plan", "echo \"$0\" > \"$lab/ran\"");
    lab.plan();
    assert!(lab.read("../ran").ends_with("/bin/tofu\n"));

    lab.wrapper("tools/pinned");
    lab.edit("lectern.yaml", "dir: app", "dir: app, binary: ./tools/pinned").plan();
    assert!(lab.read("../ran").ends_with("/tools/pinned\n"));
    lab.edit("lectern.yaml", "./tools/pinned", "choudoufu").run("plan").exits(1).says("choudoufu");
}

#[test]
fn roots_that_would_share_a_state_are_refused() {
    let Some(lab) = Lab::new("tofu") else { return };
    let server = Backend::start();
    let local = "terraform {\n backend \"local\" { path = \"../shared.tfstate\" }\n}";
    lab.roots(&[("first", ""), ("second", "")]).tf("first", local).tf("second", local);
    lab.run("apply --yes").exits(1).says("first").says("second").says("state shared.tfstate");

    lab.roots(&[("first", &server.settings("one")), ("second", &server.settings("one"))]);
    lab.tf("first", Backend::BLOCK).tf("second", Backend::BLOCK);
    lab.run("apply --yes").exits(1).says("first").says("second").says("state http address=");
    assert!(!lab.subcommands().iter().any(|call| call.ends_with("apply")));
}

#[test]
fn environments_that_would_share_a_state_are_refused() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.declare(&[("app", "vars: { in: '${{ env }}' }")], "environments: { staging: {}, prod: {} }\n").tf("app", RELAY);
    lab.ok("apply --yes --env staging");
    lab.run("apply --yes --env prod").exits(1).says("staging").says("state app/terraform.tfstate");
    assert_eq!(lab.stored_output("app", "out"), "staging+");
}

#[test]
fn a_wrong_declaration_is_explained() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.roots(&[("app", "")]).run("plan").exits(1).says("there is no Terraform configuration in app");
    lab.tf("app", RELAY).roots(&[("app", "backend: { path: x }")]).run("plan").exits(1).says("has no `backend` block");
    lab.roots(&[("app", "env: { TF_WORKSPACE: x }")]).run("plan").exits(1).says("set `workspace` instead");
    lab.roots(&[("app", "workspace: ../x")]).run("validate").exits(1).says("workspace");
    assert_eq!(lab.calls(), [""; 0]);
}

#[test]
fn opentofu_gets_the_variables_that_it_needs_early() {
    let Some(lab) = Lab::new("tofu") else { return };
    let backend = "variable \"name\" {}\nterraform {\n backend \"local\" { path = \"${var.name}.tfstate\" }\n}";
    lab.roots(&[("app", "vars: { in: a, name: early }")]).tf("app", &format!("{backend}{RELAY}"));
    lab.apply();
    lab.assert_converged();
    assert!(lab.read("app/early.tfstate").contains("a+"));

    lab.roots(&[("up", "vars: { in: a }"), ("app", "vars: { in: a, name: '${{ up.out }}' }")]).tf("up", RELAY);
    assert_eq!(lab.actions(), ["create up", "deferred app"]);
}

#[test]
fn free_text_is_withheld_while_terraform_does_not_know_a_secret_for_one() {
    let Some(lab) = Lab::new("tofu") else { return };
    let lab = lab.env("PW", "correct-horse-battery");
    lab.declare(&[("app", "vars: { in: '${{ secrets.pw }}' }")], "secrets: { pw: { env: PW } }\n");
    let with =
        |body: &str| lab.tf("app", &format!("variable \"in\" {{}}\nresource \"terraform_data\" \"x\" {{\n{body}\n}}"));
    for body in
        ["input = tonumber(upper(var.in))", "provisioner \"local-exec\" { command = \"false ${upper(var.in)}\" }"]
    {
        with(body).run("apply --yes").exits(1).says("main.tf:3").says("is declared `sensitive`").never_says("HORSE");
    }
    let id = with("input = 1").apply().says("Creation complete").all();
    assert!(id.contains("[id=(sensitive)]"), "{id}");
}

#[test]
fn keys_that_are_computed_from_a_secret_are_hidden_for_as_long_as_they_exist() {
    let Some(lab) = Lab::new("tofu") else { return };
    let lab = lab.env("PW", "correct-horse-battery");
    lab.declare(&[("app", "vars: { in: '${{ secrets.pw }}' }")], "secrets: { pw: { env: PW } }\n");
    let plain = "variable \"in\" {}\nresource \"terraform_data\" \"xx\" { for_each = toset([\"shown\"]) }\n";
    let keyed = r#"
        resource "terraform_data" "x" { for_each = toset([upper(var.in), "\"]${upper(var.in)}"]) }
        module "m" {
          source   = "./m"
          for_each = terraform_data.x
        }"#;
    lab.tf("app", &format!("{plain}{keyed}")).tf("app/m", "resource \"terraform_data\" \"inner\" {}");
    let plan = lab.plan();
    assert!(!plan.to_string().contains("HORSE"), "{plan}");
    let applied = lab.approve(&plan).exits(0).never_says("HORSE");
    applied.says("terraform_data.x[(sensitive ").says("module.m[(sensitive ").says("terraform_data.xx[\"shown\"]");
    assert_eq!(lab.read("app/terraform.tfstate").matches("\"index_key\":\"CORRECT-HORSE-BATTERY\"").count(), 1);
    assert_eq!(lab.ok("run app state-list").never_says("HORSE").stdout.lines().count(), 5);
    lab.run("run app state-mv from=terraform_data.x to=terraform_data.y").says("y[(sensitive ").never_says("HORSE");

    lab.roots(&[("app", "vars: { in: a }")]).tf("app", plain);
    lab.apply().says("terraform_data.x[(sensitive ").never_says("HORSE");
    assert!(!lab.read("app/terraform.tfstate").contains("HORSE"));
}

#[test]
fn an_upstreams_secret_inside_json_needs_no_second_approval() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.roots(&[("up", ""), ("down", "vars: { in: '${{ up.key }}' }")]);
    lab.tf(
        "up",
        "resource \"terraform_data\" \"x\" {}\noutput \"key\" {\n value = terraform_data.x.id\n sensitive = true\n}",
    );
    lab.tf("down", "variable \"in\" {}\nresource \"terraform_data\" \"x\" { input = jsonencode({ user = \"app\", key = var.in }) }");
    let run = lab.approve(&lab.plan()).exits(0);
    let key = lab.stored_output("up", "key");
    assert!(lab.read("down/terraform.tfstate").contains(key.as_str().unwrap()));
    assert!(!run.all().lines().any(|line| line.contains("down") && line.contains(key.as_str().unwrap())));
}
