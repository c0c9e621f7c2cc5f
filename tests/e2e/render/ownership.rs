//! Whose a resource is, pruning, and the choice of workspace.

use render_standin::{Fault, OWNER_ID};
use serde_json::json;

use super::stack::*;

#[test]
fn markers_name_the_manager_stack_and_environment() {
    let stack = Stack::new(&[web("api", "")]);
    stack.also("environments: { staging: {}, prod: {} }").ok("apply --yes --env prod");
    let expected = json!({"LECTERN_MANAGER": "lectern", "LECTERN_STACK": "shop", "LECTERN_ENVIRONMENT": "prod"});
    assert_eq!(json!(stack.render.env("api")), expected);
    stack.requests();
    stack.lose_state();
    stack.refuses("apply --yes --env staging", 1).says("belongs to stack `shop`, environment `prod`");
}

#[test]
fn a_service_whose_record_moved_to_another_environment_is_marked_anew_once_adopted() {
    let stack = Stack::applied(&[web("api", "")]);
    stack.also("environments: { prod: {} }").ok("state mv --env default --to-env prod");
    stack.refuses("apply --yes --env prod", 1).says("adopt: true");
    stack.declare(&[adopting(web("api", ""))]).also("environments: { prod: {} }").ok("apply --yes --env prod");
    assert_eq!(stack.writes(), ["PUT /services/srv/env-vars/LECTERN_ENVIRONMENT"]);
    stack.ok("destroy --yes --env prod");
    assert_eq!(stack.writes(), ["DELETE /services/srv"]);
}

#[test]
fn a_lost_marker_is_put_back_without_a_deploy() {
    let stack = Stack::applied(&[web("api", "")]);
    stack.dashboard("DELETE", ("services", "api"), "/env-vars/LECTERN_STACK", NO_BODY);
    assert_eq!(stack.converge(), ["PUT /services/srv/env-vars/LECTERN_STACK"]);
}

#[test]
fn what_another_stack_took_over_is_neither_changed_nor_destroyed() {
    let stack = Stack::applied(&[web("api", "")]);
    stack.dashboard("PUT", ("services", "api"), "/env-vars/LECTERN_STACK", json!({"value": "blog"}));
    stack.refuses("apply --yes", 1).says("belongs to stack `blog`");
    stack.refuses("destroy --yes", 0).says("left alone");
}

#[test]
fn an_unmarked_kind_is_refused_until_adopted_and_then_only_forgotten() {
    let stack = Stack::new(&[postgres("db", "version: 15")]);
    let id = stack.dashboard_postgres("db");
    stack.refuses("apply --yes", 1).says("is not in this stack's state");
    stack.declare(&[adopting(postgres("db", "version: 15"))]);
    stack.refuses("apply --yes --allow-data-loss db", 1).says("would replace it");
    assert_eq!(stack.change("15", "16").actions(), ["adopt db"]);
    assert_eq!(stack.converge(), [""; 0]);
    assert_eq!(stack.declare(&[]).actions(), ["forget db"]);
    stack.converge();
    assert_eq!(stack.column("postgres", "id"), [id]);
}

#[test]
fn a_refused_create_does_not_make_a_later_namesake_ours() {
    let stack = Stack::new(&[postgres("db", "")]);
    stack.render.inject(Fault::status("POST", "/postgres", 402));
    stack.run("apply --yes").exits(1).says("402");
    stack.requests();
    stack.dashboard_postgres("db");
    stack.refuses("apply --yes", 1).says("is not in this stack's state");
    stack.refuses("destroy --yes --allow-data-loss db", 0);
}

#[test]
fn a_lookup_only_reads() {
    let stack = Stack::new(&[named("db", "postgres", "lookup: true"), web("api", "env: { DB: '${{ db.host }}' }")]);
    stack.refuses("apply --yes", 1).says("no database named `db`");
    let id = stack.dashboard_postgres("db");
    assert_eq!(stack.converge(), ["POST /services"]);
    assert_eq!(stack.render.env("api")["DB"], id);
    stack.ok("destroy --yes");
    assert_eq!(stack.writes(), ["DELETE /services/srv"]);
}

#[test]
fn prune_finds_what_the_stack_owns_without_state() {
    let kept = [web("api", ""), named("kept", "env_group", "")];
    let dropped = [
        named("old", "cron_job", "image: alpine, schedule: '0 0 * * *'"),
        named("unused", "env_group", ""),
        named("data", "disk", "service_id: '${{ api.id }}', mount_path: /data, size_gb: 1"),
        resource("domain", "custom_domain", "name: a.example.com, service_id: '${{ api.id }}'"),
    ];
    let stack = Stack::applied(&[&kept[..], &dropped[..]].concat());
    stack.lose_state();
    assert_eq!(stack.ok("plan --prune --json").actions(), [""; 0]);
    stack.render.dashboard("POST", "/env-groups", json!({"name": "theirs", "ownerId": OWNER_ID, "envVars": []}));
    stack.dashboard_postgres("unmarked");

    stack.declare(&kept).assert_converged();
    stack.refuses("apply --yes --prune -r api", 1).says("selection");
    stack.refuses("apply --yes --prune", 3);
    assert_eq!(stack.converge_with("--prune --allow-data-loss '*'").len(), dropped.len());
    assert_eq!(
        (stack.column("services", "name"), stack.column("env-groups", "name")),
        (vec!["api".into()], vec!["kept".into(), "theirs".into()])
    );
    assert!(stack.render.all("disks").is_empty() && stack.render.all(&stack.under("api", "custom-domains")).is_empty());
}

#[test]
fn the_workspace_comes_from_config_then_the_variable_then_the_only_one() {
    let stack = Stack::new(&[web("api", "")]);
    stack.render.switch(|switches| switches.owners = vec!["tea-a".into(), "tea-b".into()]);
    stack.refuses("apply --yes", 1).says("tea-a (Workspace 1)").says("tea-b (Workspace 2)").says("RENDER_OWNER_ID");

    let stack = stack.env("RENDER_OWNER_ID", "tea-b");
    stack.converge();
    assert_eq!(stack.column("services", "ownerId"), ["tea-b"]);
    stack.also("lexicons: { render: { config: { owner_id: tea-a } } }");
    stack.refuses("apply --yes", 1).says("is in workspace tea-b, not tea-a");
    stack.lose_state();
    stack.converge();
    assert_eq!(stack.column("services", "ownerId"), ["tea-a", "tea-b"]);
}

#[test]
fn a_wrong_key_is_named_and_not_shown() {
    let stack = Stack::new(&[web("api", "")]).env("RENDER_API_KEY", "rnd_the-wrong-key");
    stack.refuses("apply --yes -v", 1).says("401").says("RENDER_API_KEY").never_says("the-wrong-key");
}

#[test]
fn renaming_the_ids_of_a_parent_and_its_children_touches_nothing() {
    let stack = Stack::applied(&[
        resource("old_shop", "project", "name: shop"),
        resource("old_prod", "environment", "name: prod, project_id: '${{ old_shop.id }}'"),
        resource("old_api", "web_service", "name: api, image: nginx"),
        resource("old_data", "disk", "name: data, service_id: '${{ old_api.id }}', mount_path: /d, size_gb: 1"),
        resource("old_domain", "custom_domain", "name: example.com, service_id: '${{ old_api.id }}'"),
    ]);
    let moves = ["move new_api", "move new_data", "move new_domain", "move new_prod", "move new_shop"];
    assert_eq!(stack.change("old_", "new_").actions(), moves);
    assert_eq!(stack.converge_with("--prune"), [""; 0]);
}
