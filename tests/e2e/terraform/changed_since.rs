//! `plan --since` over roots.

use std::collections::BTreeSet;
use std::process::Command;

use super::lab::{Lab, RELAY};
use crate::support::{Run, program};

#[test]
fn only_roots_whose_files_changed_and_their_dependents_are_planned() {
    let (Some(lab), Some(git)) = (Lab::new("tofu"), program("git")) else { return };
    let git = |args: &str| {
        let mut command = Command::new(&git);
        command.args(["-c", "user.name=test", "-c", "user.email=test@example.com"]).args(args.split(' '));
        command.current_dir(lab.root()).env_clear().env("HOME", lab.path("../home"));
        Run::from(command.output().unwrap()).exits(0);
    };
    lab.roots(&[
        ("up", "vars: { in: a }"),
        ("down", "vars: { in: '${{ up.out }}' }"),
        ("apart", "var_files: [apart.tfvars]"),
    ]);
    lab.tf("up", &format!("{RELAY}module \"outer\" {{ source = \"../modules/outer\" }}"))
        .tf("down", RELAY)
        .tf("apart", RELAY);
    lab.tf("modules/outer", "module \"inner\" { source = \"../inner\" }");
    lab.tf("modules/inner", "resource \"terraform_data\" \"x\" { input = file(\"${path.module}/../../motd.txt\") }");
    lab.write("motd.txt", "one").write("apart.tfvars", "in = \"one\"").write(".gitignore", "*.tfstate*\n.lectern\n");
    lab.apply();
    ["init -q", "add .", "commit -qm start"].into_iter().for_each(git);

    let planned_after = |file: &str, from: &str, to: &str| {
        lab.edit(file, from, to);
        lab.calls();
        let since = lab.ok("plan --json --since HEAD").json();
        let planned: BTreeSet<_> =
            lab.subcommands().iter().filter_map(|call| call.strip_suffix(" plan")).map(String::from).collect();
        lab.edit(file, to, from);
        (Vec::from_iter(planned), since)
    };
    assert_eq!(planned_after("modules/inner/main.tf", "\"x\"", "\"y\"").0, ["down", "up"]);
    assert_eq!(planned_after("motd.txt", "one", "two").0, ["down", "up"]);
    assert_eq!(planned_after("down/main.tf", "+", "++").0, ["down"]);
    let (planned, since) = planned_after("apart.tfvars", "one", "two");
    assert_eq!(planned, ["apart"]);

    let whole = lab.edit("apart.tfvars", "one", "two").plan();
    assert_eq!(whole["changes"], since["changes"]);
    assert_ne!(whole["digest"], since["digest"]);
}
