//! `lectern import render render.yaml`, into an empty workspace.

use super::*;
use crate::support::outside_data;

fn published(name: &str) -> Option<(Stack, Run)> {
    let (stack, run) = import(std::fs::read(outside_data(&format!("render/blueprints/{name}.yaml"))?).unwrap());
    Some((stack, run.never_says("left out")))
}

/// Under the one approval of its first plan, and with an empty plan afterwards.
fn apply(stack: &Stack) {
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
    let run = secrets.iter().fold(run, |run, name| run.says(name));
    run.says("`replace-with-your-postgres-instance-name`, which is not imported");
    let stack = secrets.iter().fold(stack, |stack, name| stack.env(name, &format!("value-of-{}", name.to_lowercase())));
    let database = stack.dashboard_postgres("replace-with-your-postgres-instance-name");
    apply(&stack);
    let (job, env) = (stack.render.service("backup-db"), stack.render.running_env("backup-db"));
    assert_eq!((&job["autoDeploy"], &job["serviceDetails"]["schedule"]), (&json!("no"), &json!("0 3 * * *")));
    assert_eq!(job["repo"], REPO);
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

    // Without its markers, this is the workspace that the Blueprint makes.
    for collection in ["services", "env-groups"] {
        for holder in stack.column(collection, "id").iter().map(|id| format!("{collection}/{id}/env-vars")) {
            for marker in stack.render.all(&holder).iter().filter(|it| is_marker(it)) {
                stack.render.dashboard("DELETE", &format!("/{holder}/{}", marker["key"].as_str().unwrap()), NO_BODY);
            }
        }
    }
    stack.lose_state();
    std::fs::remove_file(stack.path("lectern.yaml")).unwrap();
    stack.requests();
    stack.ok("import render render.yaml --adopt");
    assert_adopts_quietly(&stack, "");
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
    let listed = ["`previews.generation` is off", "initialDeployHook", "`NOWHERE`", "www.example.com", "`ghcr`"];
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
    assert!(web["SELF"] == "shop" && !jobs.contains_key("LOST"));
    assert_eq!([&web["a.b"], &jobs["COPY"]], ["${{ not.an.expression }}"; 2]);
    assert_eq!(stack.column(&stack.under("shop", "custom-domains"), "name"), ["example.com", "www.example.com"]);
}

#[test]
fn a_broken_blueprint_writes_nothing() {
    let stack = empty();
    let level = |n: usize| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9));
    let aliases = "a0: &a0 x\n".to_owned() + &(1..12).map(level).collect::<String>();
    for (text, message) in [
        ("services:\n  - name: a\n    name: b\n", "render.yaml:3: `name` appears twice"),
        ("services:\n  - name: [a\n", "render.yaml:"),
        ("- a\n", "render.yaml declares nothing"),
        ("services: [{ name: a, type: lambda }]", "`lambda`"),
        (&aliases, "aliases repeat over 16 MiB"),
    ] {
        stack.write("render.yaml", text);
        stack.refuses("import render render.yaml", 1).says(message);
        assert!(!stack.exists("lectern.yaml"));
    }
}

#[test]
fn what_is_unsupported_is_listed_and_the_rest_is_imported() {
    let (stack, run) = import(
        "\u{feff}services:\r
  - type: web
    name: app
    runtime: docker
    region: mars
    plan: huge
    disk: { mountPath: /d }
    envVars:
      - { key: A, value: 1 }
      - { key: A, value: 2 }
      - { key: B, value: [3] }
      - { key: LECTERN_STACK, value: blog }
      - { key: FLOW, fromService: { type: workflow, name: jobs, property: slug } }
      - { key: COMMIT, fromService: { type: web, name: app, envVarKey: RENDER_GIT_COMMIT } }
      - { key: LOOP, fromService: { type: web, name: app, envVarKey: LOOP } }
  - { type: workflow, name: jobs, runtime: python, buildCommand: make, startCommand: make run }
  - { type: worker, name: old, runtime: cobol }
  - { type: worker, name: app, runtime: docker }
  - { type: worker, runtime: docker }
  - stray
",
    );
    let listed = [
        "declaring app.",
        "service `jobs`: Lectern has no kind for the type `workflow`",
        "`cobol`",
        "declared this name before",
        "item 5: it has no `name`",
        "item 6: it is not a mapping",
        "mars",
        "huge",
        "`disk:",
        "`A`: it has appeared before",
        "`B`: `value` is not text",
        "ownership marker",
        "`FLOW`",
        "`COMMIT`",
        "`LOOP`",
    ];
    listed.iter().fold(run, |run, note| run.says(note));
    assert_eq!(stack.converge(), ["POST /services"]);
    assert_eq!(stack.render.env("app")["A"], "1");
}

#[test]
fn names_in_any_script_give_readable_ids() {
    let names = ["env", "a-b", "a.b", "a b", "2nd", "База данных", "数据库", "Café", "🚀", &"я".repeat(150)];
    let databases: Vec<_> = names.iter().map(|name| json!({"name": name})).collect();
    let variables = json!([{"key": "DB", "fromDatabase": {"name": "数据库", "property": "host"}}]);
    let service = json!({"type": "worker", "name": "डेटा", "runtime": "docker", "envVars": variables});
    let stack = empty();
    let run = import_into(&stack, json!({"databases": databases, "services": [service]}).to_string(), "--json");
    let long = "я".repeat(50);
    let ids = ["a_b", "a_b_db", "a_b_db_2", "café", "db", "env_db", "r_2nd", "база_данных", &long, "डेटा", "数据库"];
    assert_eq!(run.json()["resources"], json!(ids));
    stack.converge();
    assert_eq!(stack.render.env("डेटा")["DB"], stack.render.id("postgres", "数据库"));
}

#[test]
fn the_repository_is_the_git_remote_without_its_login() {
    let stack = empty();
    git(stack.write("deploy/render.yaml", "services: [{ type: web, name: app, runtime: docker }]"), "init -q");
    for (remote, repo) in [
        ("https://me:tok@en@gitlab.com/acme/shop.git/", Some("https://gitlab.com/acme/shop")),
        ("ssh://git@ssh.github.com:443/acme/shop.git", Some("https://github.com/acme/shop")),
        ("work:acme/shop.git", None),
        ("/srv/git/shop.git", None),
    ] {
        git(&stack, &format!("config remote.upstream.url {remote}"));
        stack.ok("import render deploy");
        let text = stack.read("lectern.yaml");
        assert_eq!(text.lines().find_map(|line| line.strip_prefix("  repo: ")), repo, "{text}");
        std::fs::remove_file(stack.path("lectern.yaml")).unwrap();
    }
}
