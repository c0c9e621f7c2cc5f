# Needs no account, and writes only to out/ beside this file.
#   lectern apply                    shows the plan and asks
#   lectern apply --var name=you     changes the file, which triggers the task
#   lectern drift                    notices if you edit out/hello.txt by hand
#   lectern destroy                  removes out/
stack: hello

vars:
  name: world

resources:
  system:
    kind: machine.facts

  out:
    kind: machine.directory
    with:
      path: out

  greeting:
    kind: machine.file
    with:
      path: ${{ out.path }}/hello.txt
      mode: "0644"
      content: |
        Hello, ${{ vars.name }}!
        This is ${{ system.os }} on ${{ system.architecture }}.

  show:
    kind: machine.task
    triggers: [greeting]
    with:
      command: cat out/hello.txt

outputs:
  file: ${{ greeting.path }}
