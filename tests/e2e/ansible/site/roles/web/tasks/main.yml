- include_vars: "{{ ansible_os_family }}.yml"

- set_fact:
    web_root: /srv/www
  when: web_root is not defined

- include_tasks: "install-{{ ansible_os_family }}.yml"

- name: Add the sites
  template: src=site.j2 dest=/etc/nginx/sites-available/{{ item.key }}
  with_dict: "{{ web_hosts }}"
  notify: reload nginx

- name: Enable the sites
  file: src=/etc/nginx/sites-available/{{ item }} dest={{ web_sites }}/{{ item }} state=link
  loop: "{{ web_hosts.keys() | list }}"

- name: Drop the default site
  file: path={{ web_sites }}/default state=absent
  notify: reload nginx

- name: Set options
  lineinfile: { path: /etc/default/nginx, regexp: "^#?{{ item.name }}=", line: "{{ item.name }}={{ item.value }}", mode: 0600 }
  loop:
    - { name: ZONE, value: b }
    - { name: ULIMIT, value: "'-n 4096'" }
    - { name: AREA, value: no }

- name: Run nginx
  service: name=nginx state=started enabled=yes
