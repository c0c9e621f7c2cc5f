use std::ffi::OsStr;
use std::fs;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::symlink;
use std::path::Path;

use super::debian::debian;
use super::{chmod, converge, local, mode, names_in};

#[test]
fn a_tree_lives_on_debian() {
    let Some(debian) = debian() else { return };
    let project = debian.declare("tree", "source: site, path: /opt/site, owner: guest, purge: true");
    project.write("site/a/index.html", "hi");
    let is_there =
        "[ \"$(cd /opt/site && find . -user guest | xargs; cat a/*)\" = \"$(printf '. ./a ./a/index.html\\nhi')\" ]";
    debian.life_of(&project, is_there, "cd /opt/site/a; echo x | tee index.html >stray", "! test -e /opt/site");
}

#[test]
fn a_tree_keeps_empty_directories_links_and_executable_bits() {
    let project =
        local("  t: { kind: machine.tree, with: { source: src, path: out, exclude: ['*.tmp'], file_mode: 640 } }");
    chmod(project.write("src/run", "").write("src/.hidden", "").write("src/x.tmp", ""), "src/run", 0o755);
    fs::create_dir(project.path("src/empty")).unwrap();
    symlink("run", project.path("src/link")).unwrap();
    converge(project.write("out/theirs", ""));
    assert_eq!(names_in(&project, "out"), [".hidden", "empty", "link", "run", "theirs"]);
    assert_eq!((mode(&project, "out/run"), mode(&project, "out/.hidden")), (0o750, 0o640));
    assert_eq!(fs::read_link(project.path("out/link")).unwrap(), Path::new("run"));
    project.ok("destroy --yes");
    assert_eq!(names_in(&project, "out"), ["theirs"]);
}

#[test]
fn purging_spares_what_is_excluded_or_held_by_another_resource() {
    let project = local(
        "  t: { kind: machine.tree, with: { source: src, path: out, purge: true, exclude: ['*.log'] } }
  later: { kind: machine.file, depends_on: [t], with: { path: out/own/later, content: x } }
  derived: { kind: machine.file, with: { path: '${{ t.path }}/derived', content: x } }
  edited: { kind: machine.line, depends_on: [t], with: { path: out/edited, line: x } }",
    );
    project.write("src/a", "").write("out/logs/x.log", "").write("out/edited", "theirs\n").write("elsewhere/keep", "");
    project.write("out/old/deep/file", "").write(OsStr::from_bytes(b"out/\xff -$(x)\\n\n"), "");
    symlink("../elsewhere", project.path("out/link")).unwrap();
    converge(&project);
    assert_eq!(names_in(&project, "out"), ["a", "derived", "edited", "logs", "own"]);
    assert_eq!(project.read("out/edited"), "theirs\nx\n");
    assert!(project.exists("elsewhere/keep"));
    assert!(project.ok("plan --json -r t").actions().is_empty());
}

#[test]
fn a_source_name_that_is_not_utf8_is_copied_as_it_is() {
    let project = local("  t: { kind: machine.tree, with: { source: src, path: out, purge: true } }");
    converge(project.write(OsStr::from_bytes(b"src/d\xe9/caf\xe9"), "x"));
    assert_eq!(fs::read(project.path(OsStr::from_bytes(b"out/d\xe9/caf\xe9"))).unwrap(), b"x");
}
