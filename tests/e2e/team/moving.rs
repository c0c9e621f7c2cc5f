use serde_json::Value as Json;

use crate::state::{Backend, small};

/// The export, less the runs of `state import` itself.
fn without_imports(export: &str) -> Json {
    let mut export: Json = serde_json::from_str(export).unwrap();
    export["runs"].as_array_mut().unwrap().retain(|run| run["command"] != "state import");
    export
}

#[test]
fn state_moves_to_postgres_and_back_with_nothing_lost() {
    let Some(postgres) = Backend::postgres() else { return };
    let project = small(&Backend::Sqlite);
    project.edit("lectern.yaml", "secrets:", "environments: { prod: {}, staging: {} }\nsecrets:");
    project.edit("lectern.yaml", "out/", "${{ env }}/").edit(
        "lectern.yaml",
        ">> reloads",
        ">> reloads; test ! -e broken",
    );
    for command in ["apply --yes --env staging", "apply --yes --env prod", "destroy --yes -r login --env staging"] {
        project.ok(command);
    }
    // Leaves a deleted record, an unfinished one, and a saved plan that involves the secret.
    project.edit("lectern.yaml", "one", "two").write("broken", "").run("apply --yes --env prod").exits(1);
    std::fs::remove_file(project.path("broken")).unwrap();
    project.ok("plan --env staging --out saved.plan");
    let digests = |project: &crate::support::Project| {
        ["prod", "staging"]
            .map(|environment| project.ok(&format!("plan --json --env {environment}")).json()["digest"].take())
    };
    let before = digests(&project);
    project.ok("state export --env prod --out first.json");
    let first = without_imports(&project.read("first.json"));
    assert_eq!(first["runs"].as_array().unwrap().len(), 4);
    assert!(first["environments"]["staging"]["login"]["serial"].as_u64() > Some(0));

    std::fs::remove_dir_all(project.path(".lectern")).unwrap();
    let project = project.env("LECTERN_STATE", postgres.url().unwrap());
    project.ok("state import first.json --env prod").says("Imported 5 records and 4 runs to postgres://");
    assert_eq!(digests(&project), before);
    project.ok("state export --env prod --out second.json");
    assert_eq!(without_imports(&project.read("second.json")), first);

    let project = project.env("LECTERN_STATE", "");
    project.ok("state import second.json --env staging");
    assert_eq!(without_imports(&project.ok("state export --env prod").stdout), first);
    project.ok("apply saved.plan --env staging");
}
