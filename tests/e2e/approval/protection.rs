use super::NOTE;
use crate::support::{Project, with_root};

#[test]
fn losing_data_needs_its_own_flag() {
    let yaml = format!("{NOTE}  root: {{ kind: terraform.root, with: {{ dir: infra }} }}\n");
    let Some(project) = with_root(Project::new(&yaml), "infra") else { return };
    project.apply();
    project.run("destroy --yes").exits(3).says("--allow-data-loss root");
    project.run("destroy --yes --allow-data-loss note").exits(3);
    assert!(project.exists("out/note") && project.read("infra/terraform.tfstate").contains("terraform_data"));
    project.ok("destroy --yes --allow-data-loss 'ro*'");
    assert!(!project.exists("out/note") && !project.read("infra/terraform.tfstate").contains("terraform_data"));
}

#[test]
fn prevent_destroy_outlives_the_declaration() {
    let project = Project::new(&format!("{NOTE}    lifecycle: {{ prevent_destroy: true }}\n"));
    project.apply();
    project.run("destroy --yes --allow-data-loss '*'").exits(1).says("prevent_destroy");
    project.write("lectern.yaml", "stack: demo\n").run("apply --yes").exits(1).says("prevent_destroy");
    assert!(project.exists("out/note"));
    project.write("lectern.yaml", NOTE).apply();
    project.write("lectern.yaml", "stack: demo\n").apply();
    assert!(!project.exists("out/note"));
}
