- name: Add the groups
  group: name={{ item }} system=yes
  with_items: [ops, app]

- name: Add the service's user
  user: { name: app, group: app, system: yes, home: /var/lib/app }

- name: Add people
  user:
    name: "{{ item.name }}"
    groups: "{{ item.groups | default(omit) }}"
    shell: "{{ item.shell | default('/bin/bash') }}"
    comment: "{{ item.comment | default(omit) }}"
  loop: "{{ accounts }}"
