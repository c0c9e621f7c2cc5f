//! Planning and applying: order, drift, selection, identity, secrets and operations.

mod drift;
mod endpoints;
mod identity;
mod lifecycle;
mod operations;
mod secrets;
mod selection;
mod wide;

use crate::support::Project;

/// A project with these lines under `resources:`.
fn with_resources(resources: &str) -> Project {
    Project::new(&yaml(resources))
}

fn yaml(resources: &str) -> String {
    format!("stack: demo\nresources:\n{}", resources.trim_start_matches('\n'))
}
