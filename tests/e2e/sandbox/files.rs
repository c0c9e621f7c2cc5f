//! Which files a lexicon can read.

use std::os::unix::fs::symlink;

use serde_json::json;

use super::rogue::{CANARY, Rogue, saw};

fn furnished() -> Rogue {
    let rogue = Rogue::new();
    rogue.project.write("public/a", "granted").write("docs/b.open", "matched").write("named/c", "declared");
    rogue.project.write("docs/private", CANARY).write("../outside/x.open", CANARY);
    rogue
}

#[test]
fn granted_declared_and_added_paths_are_readable() {
    let rogue = furnished();
    rogue.project.write("../shared/d", "added");
    let steps = ["public/a", "./docs/../docs/b.open", "named/c", "../shared/d", "public/none"]
        .map(|path| json!({"read": path}));
    rogue.declare_in(
        json!({"lexicons": {"rogue": {"files": ["../shared/*"]}}}),
        json!({"reads": "named", "plan": steps}),
    );
    assert_eq!(saw(&rogue.plan().exits(0)), "granted\nmatched\ndeclared\nadded\nabsent\n");
}

#[test]
fn an_ungranted_file_is_refused_by_every_route() {
    let rogue = furnished();
    rogue.refuses(json!({"read": "docs/private"}), "no grant").says("lexicons.rogue.files");
    rogue.refuses(json!({"read": "docs/absent"}), "no grant");
    rogue.refuses(json!({"walk": "docs/private"}), "no grant");
    rogue.refuses(json!({"query": {"command": "sort", "input_path": "docs/private"}}), "no grant");
    let send = json!({"command": "append", "text": {"file": "public/copy"}, "input_path": "docs/private"});
    rogue.declare(json!({"effects": [{"call": send}]})).apply().exits(6);
    assert!(!rogue.project.exists("public/copy"));
}

#[test]
fn parents_absolute_names_and_links_do_not_escape() {
    let rogue = furnished();
    let outside = rogue.project.root().with_file_name("outside");
    symlink("../docs/private", rogue.project.path("public/file")).unwrap();
    symlink(&outside, rogue.project.path("public/folder")).unwrap();
    let absolute = outside.join("x.open").display().to_string();
    for path in ["public/../docs/private", "../outside/x.open", &absolute, "public/file", "public/folder/x.open"] {
        rogue.refuses(json!({"read": path}), "no grant");
    }
    for path in ["..", "public/folder"] {
        rogue.refuses(json!({"walk": path}), "no grant");
    }
    assert_eq!(saw(&rogue.attempt(json!({"walk": "public"})).exits(0)), "[\"\", \"a\", \"file\", \"folder\"]\n");
}

#[test]
fn a_walk_lists_only_what_may_be_read() {
    let rogue = furnished();
    rogue.project.write(".git/x.open", CANARY);
    let seen = saw(&rogue.attempt(json!({"walk": "."})).exits(0));
    assert_eq!(seen, "[\"\", \"docs\", \"docs/b.open\", \"public\", \"public/a\"]\n");
}

#[test]
fn protected_files_stay_protected_under_every_spelling() {
    let rogue = Rogue::new();
    let mut spellings =
        vec![".git/x", ".GIT/x", ".g\u{200c}it/x", ".git./x", ".ｇｉｔ/x", ".lectern/x", ".Lectern/x", "sub/.git/x"];
    spellings.extend(["caf\u{e9}.key", "cafe\u{301}.key", "CAF\u{c9}.KEY"]);
    spellings.iter().for_each(|path| _ = rogue.project.write(path, CANARY));
    std::fs::hard_link(rogue.project.path("caf\u{e9}.key"), rogue.project.path("hard")).unwrap();
    symlink(".git/x", rogue.project.path("soft")).unwrap();
    spellings.extend(["hard", "soft"]);

    // The declaration names the whole project, and still these are out of reach.
    let mut steps: Vec<_> = spellings.iter().map(|path| json!({"read": path})).collect();
    steps.push(json!({"walk": "."}));
    rogue.declare_in(json!({"secrets": {"key": {"file": "caf\u{e9}.key"}}}), json!({"reads": ".", "plan": steps}));
    let seen = saw(&rogue.plan().exits(6));
    assert!(seen.matches("may not read").count() == spellings.len() && !seen.contains(CANARY), "{seen}");
    assert!(
        seen.ends_with("[\"\", \"lectern.lock\", \"lectern.yaml\", \"rogue.wasm\", \"soft\", \"sub\"]\n"),
        "{seen}"
    );
}
