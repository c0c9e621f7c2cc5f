use std::fs;
use std::os::unix::fs::PermissionsExt;

use super::{Backend, Background, await_children, held_task, on_both_stores, small, sqlite};
use crate::support::Project;

const FILE: &str = ".lectern/state.db";

on_both_stores!(a_record_that_does_not_parse_stops_every_run, a_newer_format_is_refused);

#[track_caller]
fn assert_refused(project: &Project, complaint: &str) {
    let bytes = || fs::read(project.path(FILE)).ok();
    let (before, conf) = (bytes(), project.read("out/conf"));
    for command in
        ["plan", "apply --yes", "destroy --yes", "state list", "state rm conf", "state export", "state unlock"]
    {
        project.run(command).exits(1).says(complaint);
        assert!(bytes() == before, "`{command}` changed the file");
    }
    assert_eq!(project.read("out/conf"), conf);
}

fn applied_with_a_change_ahead(backend: &Backend) -> Project {
    let project = small(backend);
    project.apply();
    project.edit("lectern.yaml", "one", "two");
    project
}

#[test]
fn state_is_one_private_file_that_git_ignores() {
    let project = applied_with_a_change_ahead(&Backend::Sqlite);
    let mode = |path| project.path(path).metadata().unwrap().permissions().mode() & 0o777;
    assert_eq!((mode(".lectern"), mode(FILE)), (0o700, 0o600));
    assert_eq!(project.read(".lectern/.gitignore"), "*\n");
    assert!(!project.exists(".lectern/state.db-wal"));
}

#[test]
fn a_damaged_file_is_reported_and_left_as_it_is() {
    let project = applied_with_a_change_ahead(&Backend::Sqlite);
    let sound = fs::read(project.path(FILE)).unwrap();
    let with_page_overwritten = |page: usize| {
        let mut bytes = sound.clone();
        bytes[page * 4096..][..4096].fill(0x5a);
        bytes
    };
    for damaged in [
        Vec::new(),
        b"not a database".to_vec(),
        sound[..sound.len() - 100].to_vec(),
        sound[..8192].to_vec(),
        with_page_overwritten(0),
        with_page_overwritten(sound.len() / 4096 - 1),
    ] {
        for log in ["-wal", "-shm"] {
            _ = fs::remove_file(project.path(format!("{FILE}{log}")));
        }
        assert_refused(project.write(FILE, damaged), "state.db is damaged");
    }
    project.write(FILE, sound).apply();
    assert_eq!(project.read("reloads"), "one\ntwo\n");
}

#[test]
fn another_programs_database_is_not_taken_over() {
    let project = small(&Backend::Sqlite);
    project.write("out/conf", "mine").write(FILE, "");
    sqlite(&project).execute_batch("CREATE TABLE recipes (name TEXT)").unwrap();
    assert_refused(&project, "not a Lectern database");
}

#[test]
fn a_killed_runs_log_is_replayed_into_neither_a_damaged_file_nor_a_new_one() {
    let project = applied_with_a_change_ahead(&Backend::Sqlite);
    project.ok("state export --out backup.json");
    project.write("lectern.yaml", project.read("lectern.yaml") + &held_task("slow"));
    Background::held_at(&project, "apply --yes -r slow", "slow").kill();
    await_children(&project);
    assert!(project.exists(".lectern/state.db-wal"));
    let length = project.path(FILE).metadata().unwrap().len();
    assert_refused(project.write(FILE, vec![0x5a; length as usize]), "is damaged");

    fs::remove_file(project.path(FILE)).unwrap();
    project.ok("state import backup.json");
    assert_eq!(super::recorded(&project), ["conf", "login", "reload"]);
}

fn a_record_that_does_not_parse_stops_every_run(backend: &Backend) {
    let project = applied_with_a_change_ahead(backend);
    project.ok("state export --out backup.json");
    for text in ["{\"kind\": ", "{}"] {
        backend.sql(&project, &format!("UPDATE lectern_records SET record = '{text}' WHERE address = 'login'"));
        assert_refused(&project, "is damaged: the record of `login`");
    }
    project.ok("state import backup.json --force");
    project.apply();
    assert_eq!(project.read("reloads"), "one\ntwo\n");
}

fn a_newer_format_is_refused(backend: &Backend) {
    let project = applied_with_a_change_ahead(backend);
    backend.sql(&project, "UPDATE lectern_format SET version = 3");
    assert_refused(&project, "has format 3, which is newer");
}
