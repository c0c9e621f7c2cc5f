//! What install and update show, when they ask, and granting less.

use lectern_host::model::sha256;
use serde_json::json;

use super::fixture::*;
use super::servers::Server;

#[test]
fn an_installed_lexicon_is_listed_applied_and_removed() {
    let server = Server::start();
    let project = installed(&server);
    assert_eq!(pin(&project, "notes")["sha256"], sha256(&original()));
    let listed = project.ok("lexicon list --json").json();
    let names: Vec<_> = listed["lexicons"].as_array().unwrap().iter().map(|row| row["name"].clone()).collect();
    assert_eq!(names, ["ansible", "machine", "notes", "render", "terraform"]);
    project.ok("lexicon list").says("builtin:render").says("notes.wasm");
    project.ok("lexicon show notes").says("notes.note").says("It is granted").says("NOTES_TOKEN");

    project.apply();
    assert!(server.requests().contains(&format!("PUT /notes/motd {TOKEN}")));
    project.assert_converged();
    project.ok("lexicon verify").says("verified: notes 1.0");
    project.ok("lexicon install notes.wasm").says("unchanged: notes");

    project.run("lexicon remove nots").exits(1).says("did you mean `notes`?");
    project.run("lexicon remove render").exits(1).says("built in");
    project.ok("lexicon remove notes").says("still uses `notes`");
    assert!(pin(&project, "notes").is_null());
    project.run("plan").exits(1);
}

#[test]
fn the_screen_parts_reads_from_writes_flags_a_shell_and_escapes_the_lexicons_words() {
    let project = project(PROJECT, &Server::start());
    project.write("notes.wasm", greedy());
    let short =
        project.run("lexicon install notes.wasm").exits(3).says("! runs         sh").never_says("<script>").stdout;
    assert!(!short.contains(['\u{1b}', '\r']) && !short.contains("\nand nothing else"), "{short:?}");
    let screen = project.run("lexicon install notes.wasm -v").exits(3).says("--yes").stdout;
    assert!(!project.exists("lectern.lock"));

    let (reads, writes) = screen.split_once("  Reads").unwrap().1.split_once("  Writes").unwrap();
    assert!(reads.contains("GET") && !reads.contains("DELETE") && writes.contains("DELETE"), "{screen}");
    assert!(writes.lines().any(|line| line.starts_with("  ! ") && line.contains("tidies up")), "{screen}");
    assert!(!screen.contains(['\u{1b}', '\r']) && !screen.contains("\nand nothing else"), "{screen:?}");
}

#[test]
fn a_terminal_is_asked_and_only_yes_installs() {
    let project = project(PROJECT, &Server::start());
    let Some(declined) = on_terminal(&project, "lexicon install notes.wasm", "\n") else { return };
    declined.exits(3).says("Grant this to `notes`?");
    assert!(!project.exists("lectern.lock"));
    on_terminal(&project, "lexicon install notes.wasm", "y\n").unwrap().exits(0);
    assert_eq!(pin(&project, "notes")["version"], "1.0");
}

#[test]
fn show_examines_a_source_without_installing_it() {
    let project = crate::support::Project::empty();
    project.write("notes.wasm", original());
    project.ok("lexicon show notes.wasm").says("It asks for");
    let shown = project.ok("lexicon show notes.wasm --json").json();
    assert_eq!((&shown["manifest"]["name"], &shown["grant"]), (&json!("notes"), &json!(null)));
    assert!(!project.exists("lectern.lock"));
}

#[test]
fn a_read_only_grant_refuses_the_write() {
    let server = Server::start();
    let project = project(PROJECT, &server);
    project.ok("lexicon install notes.wasm --yes --read-only").says("Withheld");
    project.run("apply --yes").exits(6);
    assert_eq!(server.requests(), [format!("GET /notes/motd {TOKEN}")]);
}

#[test]
fn a_denied_method_stays_denied_through_an_update() {
    let server = Server::start();
    let project = project(PROJECT, &server);
    project.run("lexicon install notes.wasm --yes --deny endpoint:api:DELET").exits(1).says("`endpoint:api:DELETE`?");
    assert!(!project.exists("lectern.lock"));
    project.ok("lexicon install notes.wasm --yes --deny endpoint:api:DELETE");
    project.apply();

    project.write("notes.wasm", patched()).ok("lexicon update").says("updated: notes 1.1");
    project.run("destroy --yes").exits(6);
    assert_eq!(server.text("/notes/motd").as_deref(), Some("hello"));

    project.run("lexicon install notes.wasm").exits(3).says("New or wider access").says("DELETE");
}

#[test]
fn a_denied_variable_is_not_sent() {
    let server = Server::start();
    let project = project(PROJECT, &server);
    project.ok("lexicon install notes.wasm --yes --deny variable:NOTES_TOKEN");
    project.run("plan").exits(1).says("credential");
    assert!(!server.requests().concat().contains(TOKEN));
}

#[test]
fn an_update_asks_again_only_if_access_widens() {
    let project = installed(&Server::start());
    project.ok("lexicon update").says("unchanged: notes");
    project.write("notes.wasm", patched()).ok("lexicon update notes").says("same as before");
    let before = project.read("lectern.lock");

    project.write("notes.wasm", greedy());
    let asked = project.run("lexicon update -v").exits(3).says("New or wider access").says("tidies up");
    assert!(!asked.stdout.contains("/notes/*"), "only the difference is shown:\n{}", asked.stdout);
    assert_eq!(project.read("lectern.lock"), before);
    let updated = project.ok("lexicon update --yes --json").json();
    assert_eq!(updated["lexicons"][0]["status"], "updated");
    assert_eq!(pin(&project, "notes")["grant"]["commands"]["shell"]["program"], json!(["sh"]));

    project.write("notes.wasm", original()).ok("lexicon update").says("no longer has").says("tidies up");
    assert!(pin(&project, "notes")["grant"]["commands"].is_null());
}

#[test]
fn new_bytes_or_a_new_grant_void_an_approved_plan() {
    let server = Server::start();
    let project = installed(&server);
    project.ok("plan --out first.plan");
    project.ok("lexicon update --deny endpoint:api:DELETE");
    project.run("apply first.plan").exits(4);

    project.ok("plan --out second.plan");
    project.write("notes.wasm", patched()).ok("lexicon update");
    project.run("apply second.plan").exits(4);
    assert_eq!(server.text("/notes/motd"), None);
}
