//! A Terraform root for tests that need a value which is not known until apply.

use super::Project;

/// Writes a root in `dir`. Its `id` is unknown until it is created, `echo` is its input `text`, and `keys` is a
/// list that is unknown as a whole. None without tofu.
pub fn with_root(project: Project, dir: &str) -> Option<Project> {
    super::program("tofu")?;
    let main = r#"
variable "text" {
  type    = string
  default = "none"
}
resource "terraform_data" "it" { input = var.text }
output "id" { value = terraform_data.it.id }
output "echo" { value = terraform_data.it.output }
output "keys" { value = terraform_data.it.id == "" ? [] : ["a", "b"] }
"#;
    project.write(format!("{dir}/main.tf"), main);
    Some(project)
}
