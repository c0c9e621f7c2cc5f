//! When `init` runs, and what it may touch.

use super::backend::Backend;
use super::lab::{Lab, RELAY, change, entries};

with_both!(
    init_runs_only_when_needed,
    new_backend_settings_are_never_ignored,
    roots_share_a_provider_cache_at_once,
    a_plan_never_migrates_state,
    a_remote_workspace_is_made_on_first_use,
);

fn init_runs_only_when_needed(lab: Lab) {
    let Some(lab) = lab.with_providers() else { return };
    let inits = |plan: &str| {
        assert_eq!(entries(change(&lab.plan(), "app")).last().unwrap(), plan);
        lab.subcommands().iter().filter(|call| *call == "app init").count()
    };
    lab.tf("one", "resource \"terraform_data\" \"one\" {}").tf("two", "resource \"terraform_data\" \"two\" {}");
    lab.roots(&[("app", "")]).tf("app", "module \"m\" { source = \"../one\" }");
    assert_eq!(inits("create module.m.terraform_data.one"), 1);
    assert_eq!(inits("create module.m.terraform_data.one"), 0);
    lab.edit("app/main.tf", "../one", "../two");
    assert_eq!(inits("create module.m.terraform_data.two"), 1);

    lab.write("app/more.tf", "resource \"null_resource\" \"n\" {}");
    assert_eq!(inits("create null_resource.n"), 1);
    // As in a fresh checkout, whose lock file is committed.
    let lock_file = lab.read("app/.terraform.lock.hcl") + "# kept\n";
    lab.write("app/.terraform.lock.hcl", &lock_file);
    std::fs::remove_dir_all(lab.path(".lectern")).unwrap();
    assert_eq!(inits("create null_resource.n"), 1);
    assert_eq!(lab.read("app/.terraform.lock.hcl"), lock_file);

    lab.write("app/pet.tf", "resource \"random_pet\" \"p\" {}");
    lab.ok("plan").says("random_pet.p").says("recorded provider versions in app/.terraform.lock.hcl");
    assert!(!lab.exists("app/.terraform"));
}

fn new_backend_settings_are_never_ignored(lab: Lab) {
    let server = Backend::start();
    let point_at = |name: &str| lab.roots(&[("app", &format!("vars: {{ in: a }}, {}", server.settings(name)))]);
    point_at("one").tf("app", RELAY).write("app/backend.tf", Backend::BLOCK);
    lab.apply();
    assert_eq!(server.state("one")["outputs"]["out"]["value"], "a+");
    assert!(!lab.calls().concat().contains("127.0.0.1"), "backend settings stay out of argv");

    assert!(entries(change(&point_at("two").plan(), "app")).contains(&"create terraform_data.relay".into()));
    lab.calls();
    point_at("one").assert_converged();
    assert_eq!(lab.subcommands(), ["app plan", "app output"]);
    assert!(server.state("two").is_null());

    // The same again when the block itself comes and goes.
    lab.roots(&[("app", "vars: { in: a }")])
        .write("app/backend.tf", "terraform {\n backend \"local\" { path = \"x\" }\n}");
    lab.plan();
    lab.write("app/backend.tf", "");
    assert!(entries(change(&lab.plan(), "app")).contains(&"create terraform_data.relay".into()));
}

fn roots_share_a_provider_cache_at_once(lab: Lab) {
    let Some(lab) = lab.with_providers() else { return };
    let roots = ["a", "b", "c", "d"].map(|id| (id, ""));
    lab.roots(&roots);
    roots.iter().for_each(|(dir, _)| _ = lab.tf(dir, "resource \"null_resource\" \"n\" {}"));
    lab.hook(
        "init",
        r#"echo "$TF_PLUGIN_CACHE_DIR" >> "$lab/caches"
        mkdir "$lab/busy" || touch "$lab/overlapped"
        "$real" "$@"; status=$?; rmdir "$lab/busy"; exit $status"#,
    );
    assert_eq!(lab.actions().len(), 4);
    assert!(!lab.exists("../overlapped"));
    let caches = lab.read("../caches");
    let cache = caches.lines().next().unwrap();
    assert_eq!(caches, format!("{cache}\n").repeat(4));
    let registry = if lab.binary == "tofu" { "registry.opentofu.org" } else { "registry.terraform.io" };
    assert!(std::path::Path::new(cache).join(registry).join("hashicorp/null").is_dir());
}

fn a_plan_never_migrates_state(lab: Lab) {
    let server = Backend::start();
    lab.tf("app", RELAY).by_hand("app", "apply -auto-approve -var in=a");
    let before = lab.read("app/terraform.tfstate");
    lab.roots(&[("app", &format!("vars: {{ in: a }}, {}", server.settings("one")))])
        .write("app/backend.tf", Backend::BLOCK);
    lab.run("plan").exits(1).says("init -migrate-state");
    lab.roots(&[("app", "vars: { in: a }")])
        .write("app/backend.tf", "terraform {\n backend \"local\" { path = \"x\" }\n}");
    lab.run("plan").exits(1).says("init -migrate-state");
    assert!(server.state("one").is_null() && !lab.exists("app/x"));
    assert_eq!(lab.read("app/terraform.tfstate"), before);
}

fn a_remote_workspace_is_made_on_first_use(lab: Lab) {
    let Some(server) = crate::team::Server::shared() else { return };
    let database = server.database();
    let lab = lab.env("PG_CONN_STR", &server.url(&database));
    lab.declare(&[("app", "workspace: '${{ env }}', vars: { in: '${{ env }}' }")], "environments: { a: {}, b: {} }\n");
    lab.tf("app", &format!("terraform {{\n backend \"pg\" {{}}\n}}\n{RELAY}"));
    lab.ok("apply --yes --env a");
    lab.ok("apply --yes --env b");
    let outputs = "SELECT name, data::json #>> '{outputs,out,value}' FROM terraform_remote_state.states WHERE name <> 'default' ORDER BY name";
    assert_eq!(server.sql(&database, outputs), "a|a+\nb|b+");
}
