//! A real container engine, with its storage and state in the test's scratch folder.

use std::path::PathBuf;
use std::process::Command;

use super::converge;
use super::debian::{image, output};
use crate::support::{Project, program};

/// A container named `web`, without a network, over a copy of the disposable machine's files.
struct Container {
    variables: [(&'static str, PathBuf); 2],
}

impl Container {
    fn start(project: &Project) -> Option<Self> {
        let (_, _, image) = (program("podman")?, program("runc")?, image()?);
        let dir = project.path("../podman");
        let dir = dir.display();
        // crun, the default runtime, refuses hosts that mix cgroup versions.
        let engine = format!(
            "[containers]\ndefault_ulimits = ['nofile=1024:1024', 'nproc=1024:1024']
[engine]\nruntime = 'runc'\ncgroup_manager = 'cgroupfs'\nevents_logger = 'none'\nlock_type = 'file'\ntmp_dir = '{dir}/tmp'
[network]\nnetwork_config_dir = '{dir}/networks'\n"
        );
        let storage = format!("[storage]\ndriver = 'vfs'\ngraphroot = '{dir}/store'\nrunroot = '{dir}/run'\n");
        project.write("../podman/engine.conf", engine).write("../podman/storage.conf", storage);
        let container = Self {
            variables: [
                ("CONTAINERS_CONF", project.path("../podman/engine.conf")),
                ("CONTAINERS_STORAGE_CONF", project.path("../podman/storage.conf")),
            ],
        };
        let mut run = container.podman(&["run", "--detach", "--name", "web", "--network", "none", "--rootfs"]);
        output(run.arg(format!("{}:O", image.display())).args(["sleep", "600"]));
        Some(container)
    }

    fn podman(&self, args: &[&str]) -> Command {
        let mut command = Command::new("podman");
        command.args(args).envs(self.variables.clone());
        command
    }

    fn sh(&self, script: &str) -> String {
        output(&mut self.podman(&["exec", "web", "sh", "-ec", script]))
    }
}

impl Drop for Container {
    fn drop(&mut self) {
        _ = self.podman(&["rm", "--force", "--time", "0", "web"]).output();
    }
}

#[test]
fn a_podman_container_is_configured_and_repaired_and_a_stopped_one_is_unknown() {
    let mut project = Project::new(
        "stack: test\nmachines:\n  box: { container: { engine: podman, name: web } }\nresources:
  f: { kind: machine.file, machine: box, with: { path: /opt/in-podman, content: x, mode: '0640', group: mail } }",
    );
    let Some(container) = Container::start(&project) else { return };
    for (name, path) in &container.variables {
        project = project.env(name, path);
    }
    converge(&project);
    assert_eq!(container.sh("stat -c '%a %G' /opt/in-podman; cat /opt/in-podman"), "640 mail\nx");
    assert!(!std::path::Path::new("/opt/in-podman").exists());

    container.sh("echo tampered >/opt/in-podman");
    project.run("drift").exits(2).says("f@box");
    converge(&project);
    assert_eq!(container.sh("cat /opt/in-podman"), "x");

    output(&mut container.podman(&["stop", "--time", "0", "web"]));
    assert!(project.run("plan --json").exits(1).says("cannot reach machine `box`").actions().is_empty());
}
