//! A value that a server returns only once.

use std::os::unix::fs::PermissionsExt;

use super::site::{Site, TOKEN};

pub const KEY_FILE: &str = "../home/.config/lectern/keys";
pub const RESOURCES: &str = "access: { kind: issuer.key, with: { name: ci } }
  copy: { kind: machine.file, with: { path: copy, content: '${{ access.token }} ${{ access.url }}' } }
outputs: { token: '${{ access.token }}' }";

/// A site whose key file is [`KEY_FILE`] on every system.
pub fn site(resources: &str) -> Site {
    let site = Site::new("issuer", resources);
    let file = site.project.path(KEY_FILE);
    if cfg!(target_os = "linux") { site } else { site.env("LECTERN_KEY_FILE", file) }
}

fn copied() -> String {
    format!("{TOKEN} https://{TOKEN}@example.com")
}

/// Has a later run write the token afresh, with no new one issued.
#[track_caller]
pub fn assert_kept(site: &Site) {
    site.project.write("copy", "gone").apply();
    assert_eq!(site.project.read("copy"), copied());
    assert_eq!(site.writes(), ["POST /v1/keys/ci"]);
}

#[test]
fn it_is_an_output_on_later_runs_and_is_shown_nowhere() {
    let site = site(RESOURCES);
    site.project.ok("plan");
    assert!(!site.project.exists(KEY_FILE));
    site.project.apply().says("made the key file").never_says(TOKEN);
    assert_eq!(site.project.path(KEY_FILE).metadata().unwrap().permissions().mode() & 0o777, 0o600);
    site.project.assert_converged();
    assert_kept(&site);
    site.project.write("copy", "gone").ok("apply --yes -r copy");
    assert_eq!(site.project.read("copy"), copied());
    site.project.write("copy", "gone");
    site.applies_without_showing(TOKEN);
    site.project.ok("state export").never_says(site.project.read(KEY_FILE).trim());
    assert_eq!(site.project.ok("output token --show-sensitive").stdout, format!("{TOKEN}\n"));
}

#[test]
fn it_survives_a_rename_a_move_and_an_export() {
    let site = site(RESOURCES);
    site.project.apply();
    site.project.edit("lectern.yaml", "access", "renamed");
    assert_kept(&site);
    site.project.edit("lectern.yaml", "renamed", "moved").ok("state mv renamed moved");
    assert_kept(&site);
    site.project.ok("state export --without-key --out ../export.json");
    std::fs::remove_dir_all(site.project.path(".lectern")).unwrap();
    site.project.ok("state import ../export.json");
    assert_kept(&site);
}

#[test]
fn it_survives_a_failure_after_its_checkpoint() {
    let site = site(RESOURCES);
    site.set("broken", Some(""));
    site.project.run("apply --yes").exits(1).says("did not become ready");
    assert_kept(&site);
}

#[test]
fn a_new_value_takes_the_place_of_the_old() {
    let site = site(RESOURCES);
    site.project.apply();
    site.set("keys/ci", None);
    site.project.apply();
    site.project.write("copy", "gone").apply();
    assert!(site.project.read("copy").starts_with("once-only-token-2 "));
    assert_eq!(site.project.ok("key status --json").json()["sealed"].as_array().unwrap().len(), 1);
}

#[test]
fn a_missing_or_wrong_key_stops_the_run_and_overwrites_nothing() {
    let site = site(RESOURCES).env("LECTERN_KEY", "the team's key");
    site.project.apply();
    let records = |site: &Site| {
        let mut export = site.project.ok("state export").json();
        [export["environments"].take(), export["supplements"].take()]
    };
    let (before, mut site) = (records(&site), site);
    for (key, cause) in [("", "LECTERN_KEY is not set"), ("another", "LECTERN_KEY is another key")] {
        site = site.env("LECTERN_KEY", key);
        for command in ["plan", "apply --yes", "apply --yes -r copy", "output", "key status"] {
            site.project.run(command).exits(1).says("that sealed its values is missing").says(cause);
        }
    }
    assert_eq!((records(&site), site.project.read("copy")), (before, copied()));
    assert!(!site.project.exists(KEY_FILE));
    let site = site.env("LECTERN_KEY", "the team's key");
    assert_kept(&site);

    let site = site.env("LECTERN_KEY", "");
    site.project.ok("destroy --yes -r access");
    assert_eq!(site.get("keys/ci"), None);
}

#[test]
fn an_altered_value_is_refused() {
    let site = site(RESOURCES);
    site.project.apply();
    site.edit_state(|export| {
        let sealed = export["supplements"]["default"]["access"]["secrecy"]["sealed"].as_object_mut().unwrap();
        let data = &mut sealed.values_mut().next().unwrap()["data"];
        *data = format!("AAAAAAAA{}", &data.as_str().unwrap()[8..]).into();
    });
    site.project.run("apply --yes").exits(1).says("damaged, or was altered");
    assert_eq!(site.project.read("copy"), copied());
}

#[test]
fn nothing_is_issued_without_a_place_for_the_key() {
    let site = site(RESOURCES).env("LECTERN_KEY_FILE", "keys");
    site.project.run("apply --yes").exits(1).says("lies inside the project");
    let site = site.env("LECTERN_KEY_FILE", "../a-file/keys");
    site.project.write("../a-file", "").run("apply --yes").exits(1).says("must be sealed");
    assert!(site.writes().is_empty() && !site.project.exists("keys"));
}

#[test]
fn a_value_that_could_not_be_sealed_fails_the_run_but_reaches_its_readers() {
    let site = site(&RESOURCES.replace("name: ci", "name: ci, unannounced: true")).env("LECTERN_KEY_FILE", "keys");
    site.project.ok("plan").says("would not be kept");
    site.project.run("apply --yes").exits(1).says("a value that it returned is not kept");
    site.project.run("apply --yes").exits(3);
    assert_eq!((site.project.read("copy"), site.writes().len()), (copied(), 1));
}

#[test]
fn a_project_that_seals_nothing_needs_no_key() {
    let site = site("file: { kind: machine.file, with: { path: file, content: '${{ secrets.it }}' } }");
    site.project.apply();
    site.project.write("file", "drift").apply();
    site.project.ok("key status").says("There is no key.").says("Nothing is sealed.");
    assert!(!site.project.exists(KEY_FILE));
}

#[test]
fn a_digest_whose_value_was_never_kept_is_not_written() {
    let site = site(RESOURCES);
    site.project.apply();
    site.drop_supplements();
    site.project.run("apply --yes").exits(3).says("gave a keyed digest for `token`");
    assert_eq!(site.project.read("copy"), copied());
    site.edit_state(|export| {
        let record = &mut export["environments"]["default"]["access"]["record"];
        record["outputs"] = serde_json::json!({"value": {"token": record["recorded"]["value"]["token"], "url": ""}});
    });
    site.project.run("output token --show-sensitive").exits(1).says("not known").never_says("hmac:");
}

#[test]
fn a_digest_is_never_sent() {
    let site = site(RESOURCES);
    site.project.apply();
    for way in ["read", "write"] {
        site.declare(&RESOURCES.replace("name: ci", &format!("name: ci, present: {way}")));
        site.project.run("apply --yes").exits(1).says("would carry the keyed digest");
    }
    assert!(site.api.requests().iter().all(|request| !format!("{}{}", request.line, request.body).contains("hmac")));
}

#[test]
fn a_note_that_the_host_hid_is_not_compared_as_a_digest() {
    let site = site("access: { kind: issuer.key, with: { name: ci, label: 'for ${{ secrets.it }}' } }");
    site.applies_without_showing(super::site::OLD);
    site.project.assert_converged();
    site.project.apply();
    site.project.assert_converged();
    assert_eq!(site.env("SECRET", super::site::NEW).project.actions(), ["update access"]);
}
