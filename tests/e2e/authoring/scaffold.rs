//! `lexicon new` and `lexicon build`, outside the checkout.

use super::tools::{rust_target, shell, tool, with_compilers};
use crate::support::{Project, program};

/// Starts a lexicon, and runs its unit tests as its README says.
fn started(language: &str) -> Project {
    let project = with_compilers(Project::empty());
    project.ok(&format!("lexicon new jot --lang {language}")).says("cd jot");
    let readme = project.read("jot/README.md");
    let unit_tests = readme.lines().skip_while(|line| *line != "```sh").nth(1).unwrap();
    let run = shell(&project, "jot", unit_tests).exits(0);
    assert!(["1 passed", "Ran 3 tests", "pass 3"].iter().any(|tally| run.all().contains(tally)), "{}", run.all());
    project
}

#[test]
fn a_new_rust_lexicon_builds_and_passes_the_kit() {
    let Some(()) = rust_target() else { return };
    let project = started("rust");
    project.ok("-C jot lexicon build").says("Built jot 0.1.0");
    project.ok("-C jot lexicon test").says("8 passed, 0 failed, 0 skipped.");
    project.ok("-C jot lexicon docs").says("| `text` | string | required | What it holds. |");

    let good = std::fs::read(project.path("jot/lexicon.wasm")).unwrap();
    project.edit("jot/src/lib.rs", "fn access", "fn acess");
    project.run("lexicon build jot").exits(1).says("src/lib.rs").says("`cargo` failed");
    assert!(good == std::fs::read(project.path("jot/lexicon.wasm")).unwrap());
}

// `languages` builds these two, in one component each with the example, since a build takes long.
#[test]
fn a_new_python_lexicon_passes_its_unit_tests_and_mypy() {
    let Some(_) = program("python3").and(tool("mypy")) else { return };
    shell(&started("python"), "jot", "mypy --follow-imports=silent").exits(0).says("no issues found in 1 source file");
}

#[test]
fn a_new_javascript_lexicon_passes_its_unit_tests() {
    let Some(_) = program("npm") else { return };
    started("js");
}

#[test]
fn a_bad_name_or_a_taken_folder_is_refused_and_nothing_is_written() {
    let project = Project::empty();
    project.run("lexicon new ../up").exits(1).says("cannot be called");
    project.write("mine/work.txt", "precious");
    project.run("lexicon new mine --lang js").exits(1).says("exists already");
    project.run("lexicon build mine").exits(1).says("holds no Cargo.toml, lexicon.py or lexicon.js");
    project.run("lexicon test").exits(1).says("lectern lexicon build");
    assert_eq!(walkdir::WalkDir::new(project.root()).min_depth(1).into_iter().count(), 2);
    assert!(!project.exists("../up"));
}
