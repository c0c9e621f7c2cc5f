nightly: yes
app_release: "1.0"
accounts:
  - { name: zoe, groups: "ops,app", comment: Zoe }
  - { name: ada, shell: /bin/sh }
