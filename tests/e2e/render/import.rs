//! `lectern import render render.yaml`.

use render_standin::OWNER_ID;
use serde_json::json;

use super::stack::*;
use crate::support::{Project, Run, outside_data};

fn import(blueprint: impl AsRef<[u8]>) -> (Stack, Run) {
    let stack = Stack::around(Project::empty());
    stack.write("render.yaml", blueprint);
    let run = stack.ok("import render render.yaml");
    assert!(stack.requests().is_empty());
    (stack, run)
}

fn published(name: &str) -> Option<(Stack, Run)> {
    let (stack, run) = import(std::fs::read(outside_data(&format!("render/blueprints/{name}.yaml"))?).unwrap());
    Some((stack, run.never_says("left out")))
}

/// Under the one approval of its first plan, and with an empty plan afterwards.
fn apply(stack: &Stack) {
    stack.change("OWNER/REPOSITORY", "acme/app");
    stack.ok(&format!("apply --approve {}", stack.plan()["digest"].as_str().unwrap()));
    stack.assert_converged();
}

#[test]
fn the_backups_blueprint_uses_secrets_and_an_outside_database() {
    let Some((stack, run)) = published("postgres-s3-backups") else { return };
    let secrets = [
        "AWS_REGION",
        "S3_BUCKET_NAME",
        "AWS_ACCESS_KEY_ID",
        "AWS_SECRET_ACCESS_KEY",
        "POSTGRES_VERSION",
        "ALPINE_VERSION",
    ];
    let run = secrets.iter().fold(run, |run, name| run.says(name)).says("vars.repo");
    run.says("`replace-with-your-postgres-instance-name` is not in the Blueprint");
    let stack = secrets.iter().fold(stack, |stack, name| stack.env(name, &format!("value-of-{}", name.to_lowercase())));
    let database = stack.dashboard_postgres("replace-with-your-postgres-instance-name");
    stack.ok("plan").says("placeholder");
    apply(&stack);
    let (job, env) = (stack.render.service("backup-db"), stack.render.running_env("backup-db"));
    assert_eq!((&job["autoDeploy"], &job["serviceDetails"]["schedule"]), (&json!("no"), &json!("0 3 * * *")));
    assert!(env["DATABASE_URL"].contains(&database) && env["AWS_REGION"] == "value-of-aws_region", "{env:?}");
}

#[test]
fn the_redash_blueprint_shares_groups_and_a_private_service() {
    let Some((stack, _)) = published("redash") else { return };
    apply(&stack);
    assert_eq!(stack.column("services", "name"), ["redash", "redash-redis", "redash-scheduler", "redash-worker"]);
    let (web, worker) = (stack.render.running_env("redash"), stack.render.running_env("redash-scheduler"));
    assert_eq!((&*web["REDIS_HOSTPORT"], &*worker["WORKERS_COUNT"]), ("redash-redis:10000", "1"));
    assert!(web["REDASH_COOKIE_SECRET"].len() == 44 && web["REDASH_COOKIE_SECRET"] == worker["REDASH_COOKIE_SECRET"]);
    assert_eq!(stack.column("disks", "mountPath"), ["/var/lib/redis"]);
}

#[test]
fn the_redwood_blueprint_has_a_static_site_in_the_legacy_spelling() {
    let Some((stack, _)) = published("redwoodjs") else { return };
    apply(&stack);
    assert_eq!(stack.render.service("redwoodjs-web")["serviceDetails"]["publishPath"], "./web/dist");
    assert_eq!(stack.render.all(&stack.under("redwoodjs-web", "routes"))[1]["destination"], "/index.html");
    assert!(
        stack.render.running_env("redwoodjs-api")["DATABASE_URL"]
            .contains(&stack.render.id("postgres", "redwoodjs-db"))
    );
}

#[test]
fn the_temporal_blueprint_passes_values_between_eight_services() {
    let Some((stack, _)) = published("temporal") else { return };
    apply(&stack);
    assert_eq!(stack.render.services().len(), 8);
    let env = stack.render.running_env("temporal-frontend");
    assert_eq!(env["ES_PWD"], stack.render.env("temporal-elasticsearch")["ELASTIC_PASSWORD"]);
    assert_eq!([&env["ENABLE_ES"], &env["DB_PORT"], &env["ES_SEEDS"]], ["true", "5432", "temporal-elasticsearch"]);
    assert_eq!(stack.render.named("postgres", "temporal-db")["databaseName"], env["DBNAME"]);
    assert_eq!(stack.render.service("temporal-worker")["serviceDetails"]["autoscaling"]["max"], 3);
}

const PROJECT: &str = r#"
previews: { generation: off }
projects:
  - name: shop
    environments:
      - name: prod
        networking: { isolation: enabled }
        permissions: { protection: enabled }
        databases:
          - { name: shop, plan: pro-4gb, postgresMajorVersion: 16, previewPlan: free, ipAllowList: [], readReplicas: [{ name: r }] }
        services:
          - { type: redis, name: cache, maxmemoryPolicy: allkeys-lru, ipAllowList: [{ source: 10.0.0.0/8 }] }
          - &base
            type: web
            name: shop
            runtime: image
            plan: Pro Plus
            image: { url: ghcr.io/acme/shop, creds: { fromRegistryCreds: { name: ghcr } } }
            previews: { generation: off, plan: starter }
            initialDeployHook: ./seed
            domains: [example.com, www.example.com]
            envVars:
              - { key: VERSION, value: 3.20, previewValue: 4 }
              - { key: a.b, value: "${{ not.an.expression }}" }
              - { key: CACHE, fromService: { type: redis, name: cache, property: connectionString } }
              - { key: SELF, fromService: { type: web, name: shop, property: host } }
              - { key: SAME, fromService: { type: web, name: shop, envVarKey: VERSION } }
ungrouped:
  services:
    - <<: *base
      type: worker
      name: jobs
      domains: null
      autoDeployTrigger: checksPass
      envVars:
        - { key: URL, fromService: { type: web, name: shop, envVarKey: RENDER_EXTERNAL_URL } }
        - { key: COPY, fromService: { type: web, name: shop, envVarKey: a.b } }
        - { key: LOST, fromService: { type: web, name: shop, envVarKey: NOWHERE } }
"#;

#[test]
fn projects_carry_over_and_what_cannot_is_listed() {
    let (stack, run) = import(PROJECT);
    let listed = [
        "`previews`",
        "previewPlan",
        "initialDeployHook",
        "previewValue",
        "checksPass",
        "SELF",
        "LOST",
        "www.example.com",
        "`ghcr`",
    ];
    listed.iter().fold(run, |run, left_out| run.says(left_out));
    let login = json!({"name": "ghcr", "registry": "GITHUB", "username": "me", "authToken": "t", "ownerId": OWNER_ID});
    stack.render.dashboard("POST", "/registrycredentials", login);
    stack.converge();

    let (prod, shop) = (stack.live("environments", "prod"), stack.render.service("shop"));
    assert_eq!((&prod["protectedStatus"], &prod["networkIsolationEnabled"]), (&json!("protected"), &json!(true)));
    assert_eq!((&prod["serviceIds"], &shop["serviceDetails"]["plan"]), (&json!([shop["id"]]), &json!("pro_plus")));
    assert_eq!(stack.render.named("key-value", "cache")["options"]["maxmemoryPolicy"], "allkeys_lru");
    let (web, jobs) = (stack.render.env("shop"), stack.render.env("jobs"));
    assert_eq!([&web["VERSION"], &web["SAME"], &jobs["URL"]], ["3.20", "3.20", "https://shop.onrender.com"]);
    assert_eq!([&web["a.b"], &jobs["COPY"]], ["${{ not.an.expression }}"; 2]);
    assert_eq!(stack.column(&stack.under("shop", "custom-domains"), "name"), ["example.com", "www.example.com"]);
}

#[test]
fn a_broken_blueprint_writes_nothing() {
    let stack = Stack::around(Project::empty());
    stack.write("render.yaml", "services:\n  - name: a\n    name: b\n");
    stack.refuses("import render render.yaml", 1).says("render.yaml:3: `name` appears twice");
    assert!(!stack.exists("lectern.yaml"));
}
