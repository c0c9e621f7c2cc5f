//! `plan --since` over roots.

use std::collections::BTreeSet;

use super::lab::{Lab, RELAY};

#[test]
fn only_roots_whose_files_changed_and_their_dependents_are_planned() {
    let Some(lab) = Lab::new("tofu") else { return };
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
    lab.commit(".");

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

#[test]
fn a_root_is_planned_whenever_it_cannot_be_told_what_it_reads() {
    let Some(lab) = Lab::new("tofu") else { return };
    let reading = |value: &str| {
        format!(
            "variable \"e\" {{ default = \"a\" }}\nlocals {{ a = \"${{path.module}}/../conf/a\" }}\noutput \"o\" {{ value = {value} }}"
        )
    };
    lab.tf("../mod/reader", &reading("file(\"../conf/${var.e}\")")).tf("../mod/quiet", &reading("1"));
    let url = lab.commit("../mod");
    let roots = [
        ("by-local", reading("filesha1(local.a)")),
        ("by-module", format!("module \"m\" {{ source = \"{url}//reader\" }}")),
        ("by-set", reading("fileset(\"${path.module}/../conf\", \"*\")")),
        ("by-var", reading("file(\"${path.module}/../conf/${var.e}\")")),
        ("quiet", format!("module \"m\" {{ source = \"{url}//quiet\" }}")),
    ];
    roots.iter().for_each(|(id, text)| _ = lab.tf(id, text));
    lab.roots(&roots.each_ref().map(|(id, _)| (*id, ""))).write("conf/a", "1").write("other", "1");
    lab.write(".gitignore", "*.tfstate*\n.terraform\n").apply();
    lab.commit(".");
    let planned_after = |file: &str| {
        // As in a fresh checkout.
        ["by-module", "quiet"].into_iter().for_each(|id| _ = std::fs::remove_dir_all(lab.path(id).join(".terraform")));
        lab.write(file, "2");
        lab.calls();
        lab.ok("plan --since HEAD");
        lab.write(file, "1");
        let calls = lab.subcommands();
        Vec::from_iter(
            calls.iter().filter_map(|call| call.strip_suffix(" plan")).map(String::from).collect::<BTreeSet<_>>(),
        )
    };
    assert_eq!(planned_after("conf/a"), ["by-local", "by-module", "by-set", "by-var"]);
    assert_eq!(planned_after("other"), ["by-module", "by-var"]);
}

#[test]
fn a_root_is_planned_when_a_template_a_provisioner_or_a_provider_may_read_the_file() {
    let Some(lab) = Lab::new("tofu") else { return };
    let given = |value: &str| format!("variable \"p\" {{ default = \"a\" }}\noutput \"o\" {{ value = {value} }}");
    let with =
        |body: &str| format!("variable \"p\" {{ default = \"a\" }}\nresource \"terraform_data\" \"x\" {{\n{body}\n}}");
    let roots = [
        ("by-env", "env: { TF_VAR_p: ../conf/a }", given("var.p")),
        ("by-format", "", given("format(\"%s/../conf/a\", path.module)")),
        (
            "by-module",
            "vars: { p: ../../conf/a }",
            format!("{}\nmodule \"m\" {{\nsource = \"./m\"\np = var.p\n}}", given("1")),
        ),
        ("by-provisioner", "", with("provisioner \"local-exec\" { command = \"true\" }")),
        ("by-setting", "", with("input = { key_file = var.p }")),
        ("by-template", "", given("templatefile(\"t.tftpl\", {})")),
        ("by-tfvars", "", given("var.p")),
        ("by-vars", "vars: { p: ../conf/a }", given("var.p")),
        ("by-word", "", with("input = \"--values=../conf/a --name=${var.p}\"")),
        ("spaced", "vars: { p: ../my conf/a }", given("var.p")),
        ("plain", "vars: { p: 1..2 }", given("templatefile(\"t.tftpl\", { p = var.p })")),
    ];
    roots.iter().for_each(|(id, _, text)| _ = lab.tf(id, text));
    lab.tf("by-module/m", &given("\"${path.module}/${var.p}\""))
        .write("by-tfvars/terraform.tfvars", "p = \"../conf/a\"\n");
    lab.write("by-template/t.tftpl", "${file(\"../conf/a\")}").write("plain/t.tftpl", "file(${upper(p)})");
    lab.roots(&roots.each_ref().map(|(id, with, _)| (*id, *with))).write("conf/a", "1").write("my conf/a", "1");
    lab.write(".gitignore", "*.tfstate*\n.terraform\n");
    lab.commit(".");
    let planned_after = |file: &str| {
        let plan = lab.write(file, "2").run("plan --json --since HEAD").json();
        lab.write(file, "1");
        let addresses = plan["changes"].as_array().unwrap().iter().map(|it| it["address"].as_str().unwrap().to_owned());
        Vec::from_iter(addresses.collect::<BTreeSet<_>>())
    };
    assert_eq!(planned_after("conf/a"), roots.each_ref().map(|(id, ..)| *id)[..9]);
    assert_eq!(planned_after("my conf/a"), ["by-format", "by-provisioner", "by-setting", "by-template", "spaced"]);
}
