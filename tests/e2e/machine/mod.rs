//! The machine lexicon: on scratch folders, and on a disposable Debian machine.

mod accounts;
mod apt;
mod archives;
mod batches;
mod chains;
mod connections;
mod databases;
pub mod debian;
mod edits;
mod fetching;
mod files;
mod firewall;
mod fleets;
mod languages;
mod names;
mod ownership;
mod package_plans;
mod packages;
mod podman;
mod probes;
mod progress;
mod rewrites;
mod services;
mod system;
mod tasks;
mod transports;
mod trees;
mod waits;
mod writes;

use std::os::unix::fs::PermissionsExt;
use std::process::Command;

use crate::support::Project;

/// A project with these resources on the local machine.
fn local(resources: &str) -> Project {
    Project::new(&format!("stack: test\nresources:\n{resources}"))
}

/// Has `script` run whenever the project's commands run `program`, and then the `$real` one, unless it exits.
fn with_stand_in(project: Project, program: &str, script: &str) -> Project {
    let (path, root) = (std::env::var("PATH").unwrap(), project.root());
    let header = format!("#!/bin/sh\nPATH='{path}' project='{}'\nreal=$(command -v {program})", root.display());
    project.write("../script", format!("{header}\n{script}\nexec \"$real\" \"$@\"\n"));
    // Installed by a child, since a file that this process has open for writing cannot be run.
    let bin = root.with_file_name("bin");
    debian::output(Command::new("install").arg("-D").arg(project.path("../script")).arg(bin.join(program)));
    project.env("PATH", format!("{}:{path}", bin.display()))
}

fn mode(project: &Project, path: &str) -> u32 {
    project.path(path).metadata().unwrap().permissions().mode() & 0o7777
}

fn chmod(project: &Project, path: &str, mode: u32) {
    std::fs::set_permissions(project.path(path), PermissionsExt::from_mode(mode)).unwrap();
}

fn names_in(project: &Project, dir: &str) -> Vec<String> {
    let entries = project.path(dir).read_dir().unwrap();
    let mut names: Vec<_> = entries.map(|entry| entry.unwrap().file_name().to_string_lossy().into_owned()).collect();
    names.sort();
    names
}

/// Applies, and expects nothing to be left.
#[track_caller]
fn converge(project: &Project) {
    project.apply();
    project.assert_converged();
}
