variable "servers" {
  type = number
}

variable "size" {
  type = string
}

# Stands in for a cloud server, so that the example needs no account.
resource "terraform_data" "server" {
  count = var.servers
  input = var.size
}
