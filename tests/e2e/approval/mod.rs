//! An approval binds: the digest, saved plans, previews, holes, data loss and waves.

mod digest;
mod previews;
mod protection;
mod saved;
mod waves;

use crate::support::Project;

const NOTE: &str = "
stack: demo
vars: { text: one }
resources:
  note:
    kind: machine.file
    with: { path: out/note, content: '${{ vars.text }}' }
";

#[track_caller]
fn digest(project: &Project, args: &str) -> String {
    project.ok(&format!("plan --json {args}")).json()["digest"].as_str().unwrap().into()
}
