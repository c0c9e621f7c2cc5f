//! The example GitHub Actions workflows.

use std::process::Command;

use crate::support::{Project, Run, program};

#[test]
fn the_workflows_pass_actionlint() {
    let Some(actionlint) = program("actionlint") else { return };
    let project = Project::copy_of("examples/github-actions");
    // That is how actionlint finds the root, and so the local action and the reusable workflow.
    project.write(".git/HEAD", "");
    let lint = || Run::from(Command::new(&actionlint).arg("-verbose").current_dir(project.root()).output().unwrap());
    lint().exits(0).says("Collected 5 YAML files");
    project.edit(".github/workflows/waves.yml", "parts: ", "pieces: ");
    lint().exits(1).says("pieces");
}
