//! `lectern import terraform`.

use super::backend::Backend;
use super::lab::{Lab, RELAY};

with_both!(existing_roots_are_declared_with_nothing_to_change);

fn existing_roots_are_declared_with_nothing_to_change(lab: Lab) {
    let server = Backend::start();
    let address = server.settings("s").split('\'').nth(1).unwrap().to_owned();
    lab.roots(&[]).edit("lectern.yaml", "resources:\n", "");
    lab.tf("infra/lib", "resource \"terraform_data\" \"x\" {}").tf("infra/modules/unused", RELAY);

    lab.tf("infra/network", &format!("{RELAY}module \"m\" {{ source = \"../lib\" }}"))
        .write("infra/network/real.tfvars", "in = \"n\"");
    lab.by_hand("infra/network", "init");
    lab.by_hand("infra/network", "apply -auto-approve -var-file=real.tfvars");

    lab.tf("infra/apps/web", RELAY);
    for workspace in ["blue", "green"] {
        lab.write(format!("infra/apps/web/{workspace}.tfvars"), format!("in = \"{workspace}\""));
        lab.by_hand("infra/apps/web", &format!("workspace new {workspace}"));
        lab.by_hand("infra/apps/web", &format!("apply -auto-approve -var-file={workspace}.tfvars"));
    }

    let reader = r#"data "terraform_remote_state" "network" {
      backend = "local"
      config  = { path = "../network/terraform.tfstate" }
    }
    resource "terraform_data" "x" { input = data.terraform_remote_state.network.outputs.out }"#;
    lab.tf("infra/remote", &format!("{}{reader}", Backend::BLOCK));
    lab.by_hand("infra/remote", &format!("init -backend-config=address={address} -backend-config=password=hunter22"));
    lab.by_hand("infra/remote", "apply -auto-approve");

    lab.ok("import terraform infra").says("which may be secret: password").never_says("hunter22");
    let plan = lab.plan();
    assert_eq!(
        (plan["changes"].as_array().unwrap().len(), plan["summary"]["unchanged"].as_u64()),
        (0, Some(4)),
        "{plan:#}"
    );
    let graph = lab.ok("graph").says("apps-web-blue").says("apps-web-green").never_says("unused").stdout;
    assert!(graph.lines().any(|line| line.contains("network") && line.contains("remote")), "{graph}");
}

#[test]
fn a_folder_without_roots_is_an_error() {
    let Some(lab) = Lab::new("tofu") else { return };
    lab.write("lectern.yaml", "stack: lab\n").write("docs/readme.txt", "");
    lab.run("import terraform docs").exits(1).says("there is no Terraform root in docs");
    assert_eq!(lab.read("lectern.yaml"), "stack: lab\n");
}
