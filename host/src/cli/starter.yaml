# Override with `--var name=you`.
vars:
  name: world

resources:
  greeting:
    kind: machine.file
    with:
      path: hello.txt
      content: "Hello, ${{ vars.name }}!\n"
