//! Runners with a checkout each, and nothing in common but the database.

use std::io::copy;
use std::net::{TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use super::Server;
use crate::state::{Background, await_children, held_task, recorded, unfinished};
use crate::support::Project;

const PARTS: [&str; 4] = ["north", "south", "east", "west"];

/// Each part is a held task, and five files in `out` that follow it.
fn checkout(url: &str, out: &tempfile::TempDir) -> Project {
    let part = |id: &str| {
        format!(
            "{}  {id}-files:\n    kind: machine.file\n    count: 5\n    depends_on: [{id}]
    with: {{ path: '{}/{id}${{{{ each.index }}}}', content: x }}\n",
            held_task(id),
            out.path().display()
        )
    };
    Project::new(&format!("stack: shop\nresources:\n{}", PARTS.map(part).concat())).env("LECTERN_STATE", url)
}

fn files(out: &tempfile::TempDir) -> usize {
    out.path().read_dir().unwrap().count()
}

#[test]
fn four_runners_apply_disjoint_selections_at_once() {
    let Some(server) = Server::shared() else { return };
    let (url, out) = (server.url(&server.database()), tempfile::tempdir().unwrap());
    let projects = PARTS.map(|_| checkout(&url, &out));
    // Started together, so that they also race to create the tables.
    let start = |(part, project): (&str, &Project)| {
        Background::start(project.write("hold", ""), &format!("apply --yes -r '{part}*'"))
    };
    let runners: Vec<_> = PARTS.into_iter().zip(&projects).map(start).collect();
    let is_held = |index: usize| projects[index].exists(&format!("{}.started", PARTS[index]));
    let runners: Vec<_> =
        runners.into_iter().enumerate().map(|(index, runner)| runner.once(|| is_held(index))).collect();

    let fifth = checkout(&url, &out);
    fifth.run("apply --yes -r east").exits(5).says(&runners[2].holder());
    assert!(!fifth.exists("east.started"));
    projects.iter().for_each(|project| std::fs::remove_file(project.path("hold")).unwrap());
    runners.into_iter().for_each(|runner| _ = runner.wait().exits(0));
    assert_eq!((files(&out), recorded(&fifth).len()), (20, 24));
    fifth.assert_converged();
}

/// The runner's task is still held, so only the loss of its connection can have ended it.
fn assert_stopped_writing(runner: Background, project: &Project, out: &tempfile::TempDir) {
    runner.wait().exits(1).says("state");
    await_children(project);
    assert!(!project.exists("north.log"));
    assert_eq!(files(out), 0);
}

#[test]
fn a_server_restart_stops_the_runner_and_the_next_one_converges() {
    let Some(server) = Server::new() else { return };
    let (url, out) = (server.url(&server.database()), tempfile::tempdir().unwrap());
    let (project, next) = (checkout(&url, &out), checkout(&url, &out));
    let runner = Background::held_at(&project, "apply --yes -r 'north*'", "north");
    let holder = runner.holder();
    server.stop();
    server.start();
    assert_stopped_writing(runner, &project, &out);

    assert_eq!(unfinished(&next), ["north"]);
    next.apply().says("took over the locks").says(&holder);
    assert_eq!((files(&out), next.read("north.log").as_str()), (20, "ran\n"));
    next.assert_converged();
}

/// Carries one connection to `port` until `silent` is set, and then nothing, without closing it.
fn unreliable_network(port: u16, silent: Arc<AtomicBool>) -> u16 {
    struct Valve(TcpStream, Arc<AtomicBool>);
    impl std::io::Write for Valve {
        fn write(&mut self, bytes: &[u8]) -> std::io::Result<usize> {
            if self.1.load(Ordering::Relaxed) { Ok(bytes.len()) } else { self.0.write(bytes) }
        }

        fn flush(&mut self) -> std::io::Result<()> {
            Ok(())
        }
    }
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let near = listener.local_addr().unwrap().port();
    std::thread::spawn(move || {
        let ends = [listener.accept().unwrap().0, TcpStream::connect(("127.0.0.1", port)).unwrap()];
        for (from, to) in [(0, 1), (1, 0)] {
            let (mut from, mut to) =
                (ends[from].try_clone().unwrap(), Valve(ends[to].try_clone().unwrap(), silent.clone()));
            std::thread::spawn(move || copy(&mut from, &mut to));
        }
    });
    near
}

#[test]
fn a_runner_that_hears_nothing_from_the_server_stops_writing() {
    let Some(server) = Server::shared() else { return };
    let (silent, out) = (Arc::new(AtomicBool::new(false)), tempfile::tempdir().unwrap());
    let port = unreliable_network(server.port, silent.clone());
    let url = server.url(&server.database()).replace(&format!(":{}/", server.port), &format!(":{port}/"));
    let project = checkout(&url, &out);
    let runner = Background::held_at(&project, "apply --yes -r 'north*'", "north");
    silent.store(true, Ordering::Relaxed);
    assert_stopped_writing(runner, &project, &out);
}
