//! Compiled code is kept once, privately, and never taken on trust.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{MetadataExt, PermissionsExt, symlink};
use std::path::PathBuf;
use std::time::SystemTime;

use super::fixture::*;
use crate::support::{Project, Run};

const SHOW: &str = "lexicon show notes.wasm";
const COMPILING: &str = "compiling lexicon";

fn cold() -> Project {
    let project = with_own_cache(Project::new("stack: s\n"));
    project.write("notes.wasm", original());
    project
}

fn entry(project: &Project, extension: &str) -> PathBuf {
    let mut files = fs::read_dir(project.path("../cache/compiled-v1")).unwrap().map(|entry| entry.unwrap().path());
    files.find(|file| file.extension().is_some_and(|own| own == extension)).unwrap()
}

#[test]
fn parallel_runs_compile_once_into_the_platforms_private_cache() {
    let project = cold().env("LECTERN_CACHE_DIR", "");
    let runs = [(); 3].map(|()| project.command(&format!("{SHOW} -v")).spawn().unwrap());
    let runs = runs.map(|run| Run::from(run.wait_with_output().unwrap()).exits(0));
    assert_eq!(runs.iter().filter(|run| run.stderr.contains("compiled in")).count(), 1);
    project.ok(SHOW).never_says(COMPILING);
    let cache = if cfg!(target_os = "macos") { "Library/Caches" } else { ".cache" };
    assert_eq!(project.path(format!("../home/{cache}/lectern")).metadata().unwrap().mode() & 0o777, 0o700);
}

#[test]
fn a_damaged_or_exposed_entry_is_compiled_again_and_a_merely_touched_one_is_not() {
    let project = cold();
    project.ok(SHOW).says(COMPILING);
    let code = entry(&project, "code");
    File::open(&code).unwrap().set_modified(SystemTime::now()).unwrap();
    project.ok(SHOW).never_says(COMPILING);

    let mut bytes = fs::read(&code).unwrap();
    let middle = bytes.len() / 2;
    bytes[middle] ^= 1;
    fs::write(&code, bytes).unwrap();
    project.ok(SHOW).says(COMPILING);

    fs::write(entry(&project, "json"), "{").unwrap();
    project.ok(SHOW).says(COMPILING);

    fs::set_permissions(&code, Permissions::from_mode(0o666)).unwrap();
    project.ok(SHOW).says(COMPILING);
    project.ok(SHOW).never_says(COMPILING);
}

#[test]
fn a_cache_that_others_or_the_project_control_is_not_used() {
    let project = cold();
    project.ok(SHOW);
    let cache = project.path("../cache");
    fs::set_permissions(&cache, Permissions::from_mode(0o777)).unwrap();
    project.ok(SHOW).says("others can write").says(COMPILING);
    fs::set_permissions(&cache, Permissions::from_mode(0o700)).unwrap();

    symlink(&cache, project.path("link")).unwrap();
    let project = project.env("LECTERN_CACHE_DIR", "link");
    project.ok("lexicon list").says("inside the project");
    let project = project.env("LECTERN_CACHE_DIR", "../cache");
    project.ok(SHOW).never_says(COMPILING);

    fs::rename(&cache, project.path("committed")).unwrap();
    project.env("LECTERN_CACHE_DIR", "committed").ok(SHOW).says("inside the project").says(COMPILING);
}
