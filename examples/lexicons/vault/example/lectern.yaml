stack: vault-example

resources:
  login:
    kind: vault.secret_id
    with:
      role: web

  login_file:
    kind: machine.file
    with:
      path: secret-id
      content: ${{ login.secret_id }}
      mode: "0600"

outputs:
  secret_id: ${{ login.secret_id }}
