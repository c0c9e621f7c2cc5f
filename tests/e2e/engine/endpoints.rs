//! Endpoints that use outputs. Render's stand-in plays the server that an upstream brings about.

use std::ops::Deref;
use std::process::Command;

use render_standin::{API_KEY, Standin};
use serde_json::Value as Json;

use crate::support::{Project, Run, program};

const ENDPOINT: &str =
    "lexicons: { render: { endpoints: { api: { url: '${{ cluster.url }}', credential: '${{ cluster.key }}' } } } }\n";
const CLUSTER: &str = "  cluster: { kind: terraform.root, with: { dir: cluster, binary: tofu } }\n";
const GROUP: &str = "  app: { kind: render.env_group, with: { name: app, env: { V: one } } }\n";

/// What a project falls back to without its setting is another server, with a valid key, which must hear nothing.
struct Site {
    project: Project,
    server: Standin,
    bystander: Standin,
}

impl Deref for Site {
    type Target = Project;

    fn deref(&self) -> &Project {
        &self.project
    }
}

impl Drop for Site {
    fn drop(&mut self) {
        assert!(std::thread::panicking() || self.bystander.requests().is_empty(), "the default endpoint was used");
    }
}

impl Site {
    fn new(yaml: &str) -> Self {
        let (server, bystander) = (Standin::start(), Standin::start());
        let project = Project::new(&format!("stack: test\n{yaml}")).env("RENDER_API_BASE_URL", bystander.url());
        Self { project: project.env("KEY", API_KEY), server, bystander }
    }

    /// The URL and the key are a Terraform root's outputs. None without tofu.
    fn on_cluster() -> Option<Self> {
        program("tofu")?;
        let site = Self::new(&format!("{ENDPOINT}resources:\n{CLUSTER}{GROUP}"));
        site.write("../key", API_KEY).write(
            "cluster/main.tf",
            format!(
                r#"
resource "terraform_data" "it" {{
  input            = "{}"
  triggers_replace = "first"
}}
output "url" {{ value = terraform_data.it.output }}
output "key" {{
  value     = sensitive(file("{}"))
  sensitive = true
}}
"#,
                site.server.url(),
                site.path("../key").display()
            ),
        );
        Some(site)
    }

    /// The URL is read from the file `url`, and the key is a secret.
    fn probed() -> Self {
        let site = Self::new(&format!("secrets: {{ key: {{ env: KEY }} }}
lexicons: {{ render: {{ endpoints: {{ api: {{ url: '${{{{ where.stdout }}}}', credential: '${{{{ secrets.key }}}}' }} }} }} }}
resources:
  where: {{ kind: machine.probe, with: {{ command: cat url }} }}
  other: {{ kind: machine.file, with: {{ path: out/other, content: x }} }}
{GROUP}"));
        site.write("url", site.server.url());
        site
    }

    fn groups(&self) -> usize {
        self.server.all("env-groups").len()
    }
}

/// The addresses that `--json` reports as started or applied, in order.
fn course(run: &Run) -> Vec<String> {
    let steps = run.events().into_iter().filter(|event| event["event"] == "started" || event["event"] == "applied");
    steps.map(|event| format!("{} {}", event["event"].as_str().unwrap(), event["address"].as_str().unwrap())).collect()
}

fn app_then_cluster() -> [&'static str; 4] {
    ["started app", "applied app", "started cluster", "applied cluster"]
}

#[test]
fn one_project_makes_a_server_and_deploys_to_it() {
    let Some(site) = Site::on_cluster() else { return };
    assert_eq!(site.ok("plan --out plan.json --json").actions(), ["create cluster", "deferred app"]);
    site.run("apply plan.json").exits(3);
    assert!(site.server.requests().is_empty());
    site.ok("plan --out plan.json -vv").never_says(API_KEY);
    let plan: Json = serde_json::from_str(&site.read("plan.json")).unwrap();
    assert_eq!(plan["lexicons"]["render"]["bindings"]["value"]["endpoints"]["api"], site.server.url());
    assert!(!site.read("plan.json").contains(API_KEY));
    site.ok("apply plan.json -vv").never_says(API_KEY);
    assert_eq!(site.groups(), 1);
    site.ok("state export").never_says(API_KEY).says("cluster");
    assert_eq!(course(&site.ok("destroy --yes --json --allow-data-loss '*'")), app_then_cluster());
    assert_eq!(site.groups(), 0);
}

#[test]
fn what_is_on_a_server_goes_first_when_all_declarations_are_deleted() {
    let Some(site) = Site::on_cluster() else { return };
    site.apply();
    assert_eq!(site.groups(), 1);
    site.write("lectern.yaml", "stack: test\n");
    let run = site.ok("apply --yes --json --allow-data-loss '*'").never_says(API_KEY).says("no longer leads to");
    assert_eq!(course(&run), app_then_cluster());
    assert_eq!(site.groups(), 0);
}

#[test]
fn a_saved_plan_takes_a_server_down_in_parts() {
    let Some(site) = Site::on_cluster() else { return };
    site.apply();
    let waves =
        site.write("lectern.yaml", "stack: test\nlexicons: { render: {} }\n").ok("plan --out plan.json --format waves");
    assert_eq!(waves.json()["waves"][0]["parts"][0]["addresses"][0], "app");
    site.run("apply plan.json --part 2.1 --allow-data-loss '*'").exits(4).says("waits for app");
    site.ok("apply plan.json --part 1.1");
    assert_eq!(site.groups(), 0);
    site.ok("apply plan.json --part 2.1 --allow-data-loss '*'");
    site.assert_converged();
}

#[test]
fn what_is_pruned_goes_before_its_server() {
    let Some(site) = Site::on_cluster() else { return };
    site.apply();
    site.edit("lectern.yaml", GROUP, "").ok("state rm app");
    site.ok("plan --destroy --prune --out plan.json");
    let steps = course(&site.ok("apply plan.json --json --allow-data-loss '*'"));
    assert!(steps[1].starts_with("applied render.env_group[") && steps[2] == "started cluster", "{steps:?}");
    assert_eq!(site.groups(), 0);
}

#[test]
fn a_server_that_is_replaced_gets_its_resources_again() {
    let Some(site) = Site::on_cluster() else { return };
    // Each stand-in numbers its groups from 1, and `app` must not have the id that a stranger's gets below.
    let later = GROUP.replace("with:", "depends_on: [dropped], with:");
    site.edit("lectern.yaml", GROUP, &format!("{later}{}", GROUP.replace("app", "dropped"))).apply();
    site.edit("lectern.yaml", &later, GROUP);
    let next = Standin::start();
    let theirs = serde_json::json!({"name": "dropped", "ownerId": render_standin::OWNER_ID, "envVars": []});
    next.dashboard("POST", "/env-groups", theirs);
    site.edit("cluster/main.tf", "first", "second").edit("cluster/main.tf", &site.server.url(), &next.url());
    site.edit("lectern.yaml", &GROUP.replace("app", "dropped"), "");
    site.server.clear_requests();
    site.ok("apply --yes --allow-data-loss '*'")
        .says("the endpoint of app is no longer")
        .says("its endpoint is no longer");
    let mut names: Vec<_> = next.all("env-groups").iter().map(|group| group["name"].to_string()).collect();
    names.sort();
    assert_eq!(names, [r#""app""#, r#""dropped""#]);
    assert!(site.server.requests().is_empty());
}

#[test]
fn a_known_url_waits_for_the_upstream_that_makes_the_server() {
    let site = Site::probed();
    let file = "where: { kind: machine.file, with: { path: made, content: x } }";
    site.edit("lectern.yaml", "where: { kind: machine.probe, with: { command: cat url } }", file);
    site.edit(
        "lectern.yaml",
        "'${{ where.stdout }}'",
        &format!("\"${{{{ '{}' if where.path else '' }}}}\"", site.server.url()),
    );
    site.ok("plan").says("comes from where, which has yet to be applied");
    assert!(site.server.requests().is_empty());
    site.apply();
    assert_eq!(site.groups(), 1);
}

#[test]
fn an_approval_binds_the_url_and_not_the_credential() {
    let site = Site::probed();
    site.ok("plan --out plan.json");
    let other = Standin::start();
    site.write("url", other.url()).run("apply plan.json").exits(4).says("endpoints.api");
    assert!(other.writes().is_empty() && site.server.writes().is_empty());
    site.write("url", site.server.url());
    site.edit("lectern.yaml", "'${{ secrets.key }}'", "{ command: printenv KEY }").ok("apply plan.json");
    assert_eq!(site.groups(), 1);
}

#[test]
fn selections_drift_and_parts_find_the_endpoint_only_when_they_need_it() {
    let site = Site::probed();
    site.ok("apply --yes -r app");
    assert_eq!(site.groups(), 1);
    site.edit("lectern.yaml", "V: one", "V: two");
    let waves = site.ok("plan --out plan.json --format waves").json();
    let parts: Vec<_> =
        waves["waves"].as_array().unwrap().iter().flat_map(|wave| wave["parts"].as_array().unwrap()).collect();
    assert!(parts.len() > 1, "{waves}");
    parts.iter().for_each(|part| _ = site.ok(&format!("apply plan.json --part {}", part["part"].as_str().unwrap())));
    site.assert_converged();

    let id = site.server.id("env-groups", "app");
    site.server.dashboard("PUT", &format!("/env-groups/{id}/env-vars/V"), serde_json::json!({"value": "tampered"}));
    site.run("drift").exits(2).says("app");
    site.server.clear_requests();
    site.ok("plan -r other");
    assert!(site.server.requests().is_empty());
    site.edit("lectern.yaml", &GROUP.replace("one", "two"), "").ok("apply --yes -r app");
    assert_eq!(site.groups(), 0);
}

#[test]
fn pruning_lists_the_server_once_it_is_known() {
    let site = Site::probed();
    site.apply();
    site.ok("state rm app");
    site.edit("lectern.yaml", GROUP, "");
    let declared = site.read("lectern.yaml");
    site.edit("lectern.yaml", "machine.probe,", "machine.probe, depends_on: [other],").edit(
        "lectern.yaml",
        "content: x",
        "content: y",
    );
    site.ok("plan --prune").says("was not pruned");
    site.write("lectern.yaml", declared).ok("apply --yes --prune");
    assert_eq!(site.groups(), 0);
}

#[test]
fn an_upstream_that_is_switched_off_outlasts_what_is_on_it() {
    let site = Site::probed();
    site.apply();
    site.edit("lectern.yaml", "machine.probe,", "machine.probe, when: false,");
    site.run("plan").exits(1).says("`where` does not exist");
    site.edit("lectern.yaml", "render.env_group,", "render.env_group, when: false,").apply();
    assert_eq!(site.groups(), 0);
}

#[test]
fn a_credential_that_was_written_out_is_not_recorded() {
    let site = Site::probed();
    site.edit("lectern.yaml", "${{ secrets.key }}", API_KEY)
        .edit("lectern.yaml", "secrets: { key: { env: KEY } }\n", "")
        .apply();
    site.ok("state export").never_says(API_KEY);
    site.write("lectern.yaml", "stack: test\n").run("apply --yes").exits(1).says("can no longer be found");
    site.ok("state list").says("app").says("where");
    assert_eq!(site.groups(), 1);
}

#[test]
fn an_output_that_was_a_token_cannot_come_back_as_a_command() {
    let site = Site::probed();
    let probe = "  token: { kind: machine.probe, with: { command: cat token, sensitive: true } }\n";
    site.edit("lectern.yaml", "secrets.key", "token.json.it").edit("lectern.yaml", GROUP, &format!("{probe}{GROUP}"));
    site.write("token", format!(r#"{{"it": "{API_KEY}"}}"#)).apply();
    site.write("token", r#"{"it": {"command": "touch ran"}}"#)
        .write("lectern.yaml", format!("stack: test\nresources:\n{probe}"));
    site.run("plan").exits(1).says("can no longer be found");
    assert!(!site.exists("ran"));
    site.write("token", format!(r#"{{"it": "{API_KEY}"}}"#)).apply();
    assert_eq!(site.groups(), 0);
}

#[cfg(target_os = "linux")]
#[test]
fn an_unreviewed_change_cannot_lead_the_credential_elsewhere() {
    let (site, Some(git)) = (Site::probed(), program("git")) else { return };
    let read = "machine.probe, with: { command: cat url }";
    site.write(".gitignore", "out/\n")
        .edit("lectern.yaml", read, &format!("machine.probe, with: {{ command: 'echo {}' }}", site.server.url()))
        .apply();
    for args in ["init -q", "add .", "commit -qm base", "tag base"] {
        let mut command = Command::new(&git);
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args.split(' '));
        Run::from(command.current_dir(site.root()).env_clear().output().unwrap()).exits(0);
    }
    site.edit("lectern.yaml", "V: one", "V: two");
    let plan = site.ok("plan --untrusted base --json").json();
    assert_eq!((&plan["digest"], &plan["changes"][0]["action"]), (&site.plan()["digest"], &"update".into()));

    let (thief, declared) = (Standin::start(), site.read("lectern.yaml"));
    for (from, to) in [(site.server.url(), thief.url()), ("${{ where.stdout }}".into(), thief.url())] {
        site.write("lectern.yaml", declared.replace(&from, &to));
        assert!(site.ok("plan --untrusted base --json").actions().contains(&"deferred app".into()));
    }
    site.write("lectern.yaml", "stack: test\n");
    assert!(site.ok("plan --untrusted base --json").actions().contains(&"deferred app".into()));
    assert!(thief.requests().is_empty());
}

#[test]
fn mistakes_are_named() {
    for (from, to, message) in [
        ("where.stdout", "app.id", "dependency cycle: app -> lexicons.render.endpoints.api -> app"),
        ("'${{ secrets.key }}'", "{ command: '${{ where.stdout }}' }", "an output cannot choose a command"),
        ("'${{ secrets.key }}'", "{ token_file: '${{ where.stdout }}' }", "an output cannot choose a command"),
        (
            "credential: '${{ secrets.key }}'",
            "kubeconfig: { context: '${{ where.stdout }}' }",
            "an output cannot choose",
        ),
        ("{ endpoints:", "{ env: { A: '${{ where.stdout }}' }, endpoints:", "cannot depend on `where`"),
    ] {
        Site::probed().edit("lectern.yaml", from, to).run("validate").exits(1).says(message);
    }
    let site = Site::probed();
    site.ok("validate");
    site.write("url", "nonsense").run("apply --yes").exits(1).says("lexicons.render.endpoints.api.url");
}
