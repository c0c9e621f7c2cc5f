//! Calls every builder of commands, so that the host's check of the manifest refuses one that is misspelt.

use lectern_sdk::manifest::{Access, Argument, Need, NeededPath, PathRead, Slot, Template};

pub fn access() -> Access {
    let field = &["/with/text"];
    let slots = [
        ("text", Slot::text().pattern("[a-z]+").optional()),
        ("texts", Slot::texts()),
        ("flag", Slot::flag()),
        ("input", Slot::input().suffix(".json")),
        ("declared", Slot::declared(field)),
        ("declared_path", Slot::declared_path(field)),
        ("declared_file", Slot::declared_file(field)),
        ("artifact", Slot::artifact()),
        ("new_artifact", Slot::new_artifact()),
        ("workdir", Slot::workdir(field)),
        ("cache", Slot::cache()),
        ("base", Slot::base()),
        ("path", Slot::path(PathRead::Names)),
        ("paths", Slot::paths(PathRead::Content).also(&["/etc/probe/*"])),
        ("variables", Slot::variables(field[0]).option("stand_ins", true)),
        ("project_file", Slot::project_file(field[0])),
        ("deletion", Slot::deletion(&["local"], "items")),
        ("folder", Slot::folder("root")),
    ];
    let local = Template::read(&["true"])
        .description("does nothing")
        .arg("--")
        .arg(Argument::between("<", "text", ">"))
        .arg(Argument::unless_in("--flag", "flag", &["PROBE_FLAGS"]))
        .env("TEXT", Argument::slot("text"))
        .program_slot("declared")
        .env_slot("declared")
        .stdin_slot("input")
        .cwd_slot("base")
        .export("txt")
        .locks_cache()
        .never_kill();
    let local = slots.into_iter().fold(local, |local, (name, slot)| local.slot(name, slot));
    let remote = Template::write(&["true"]).on_machine().loses_data().sudo_slot("sudo");
    let remote = remote.slot("sudo", Slot::declared(field)).slot("batch", Slot::batch());
    let need = Need::of(&["local"])
        .read(NeededPath::fixed("data"))
        .read(NeededPath::declared(field[0]))
        .read(NeededPath::named_in(&["data/list"], "(.+)"))
        .write(NeededPath::folder_of(field[0]))
        .write(NeededPath::slot("text", &["*.txt"]))
        .host("probe.invalid")
        .unused(".cache");
    Access::new()
        .command("local", local)
        .command("remote", remote)
        .confine(need)
        .variable("PROBE_FLAGS")
        .credential_variable("PROBE_KEY")
        .config_variable("region", "PROBE_REGION")
        .files("data/**")
}
