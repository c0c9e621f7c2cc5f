//! `lectern import ansible`.

mod faults;
mod plannable;
mod same_files;
mod same_flow;
mod same_includes;
mod same_lookups;
mod same_machine;
mod same_modules;
mod same_packages;
mod same_patterns;
mod same_results;
mod same_roles;
mod same_runs;
mod same_services;
mod same_values;
mod scripted_modules;
mod second_day;

use std::path::Path;

use crate::machine::debian::Debian;
use crate::support::{Project, Run};

fn project(files: &[(&str, &str)]) -> Project {
    let project = Project::empty();
    let root = project.root().display().to_string();
    files.iter().for_each(|(path, text)| _ = project.write(path, text.replace("ROOT", &root)));
    project
}

/// A folder with no project yet, whose `hosts` names the machine as `box` with these further variables.
fn with_inventory(debian: &Debian, variables: &str) -> Project {
    let project = debian.project_with_keys("");
    std::fs::remove_file(project.path("lectern.yaml")).unwrap();
    let hosts = format!(
        "box ansible_host=127.0.0.1 ansible_port={} ansible_user=deploy {variables} \
         ansible_ssh_private_key_file=key ansible_ssh_common_args='-F ssh_config -o UserKnownHostsFile=known_hosts'",
        debian.door().port
    );
    project.write("hosts", hosts);
    project
}

/// Runs the real `ansible-playbook`, which must succeed.
#[track_caller]
fn play(ansible: &Path, project: &Project, args: &str) {
    let mut command = project.command_of(ansible, args);
    command.env("LC_ALL", "C.UTF-8").env("ANSIBLE_PIPELINING", "1");
    command.env("ANSIBLE_PYTHON_INTERPRETER", "/usr/bin/python3");
    Run::from(command.output().unwrap()).exits(0);
}

#[track_caller]
fn assert_same(theirs: &str, ours: &str) {
    let diff = similar::TextDiff::from_lines(theirs, ours);
    assert!(theirs == ours, "{}", diff.unified_diff().context_radius(1).header("ansible", "lectern"));
}
