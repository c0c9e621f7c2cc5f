variable "cidr" {
  type = string
}

# Stands for a real subnet: it needs no provider, and its id is known only after apply.
resource "terraform_data" "subnet" {
  triggers_replace = var.cidr
}

output "subnet_id" {
  value = "subnet-${substr(terraform_data.subnet.id, 0, 8)}"
}
