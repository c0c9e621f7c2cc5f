//! Working with many machines. Most are folders of the project, which `env -C` enters.

mod by_hand;
mod defaults;
mod placement;
mod reading;
mod stored;
mod sudo;

use crate::support::Project;

fn machine(name: &str, more: &str) -> String {
    format!("  {name}: {{ container: {{ command: [env, -C, {name}] }}, {more} }}\n")
}

/// `web2` and `web1`, in that order and tagged `web`, and `lb`. There are folders for `web0` and `lb2` too.
fn fleet(rest: &str) -> Project {
    let machines = [
        machine("web2", "tags: [web], vars: { port: 82 }"),
        machine("web1", "tags: [web], vars: { port: 81 }"),
        machine("lb", "tags: [front]"),
    ];
    let project = Project::new(&format!("stack: test\nmachines:\n{}{rest}", machines.concat()));
    for name in ["web0", "web1", "web2", "lb", "lb2"] {
        std::fs::create_dir(project.path(name)).unwrap();
    }
    project
}

fn add_first(project: &Project, name: &str, more: &str) {
    project.edit("lectern.yaml", "machines:\n", &format!("machines:\n{}", machine(name, more)));
}

fn drop_machine(project: &Project, name: &str) {
    let yaml = project.read("lectern.yaml");
    let kept = yaml.lines().filter(|line| !line.starts_with(&format!("  {name}: {{ container")));
    project.write("lectern.yaml", kept.map(|line| format!("{line}\n")).collect::<String>());
}
