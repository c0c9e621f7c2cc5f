- name: Make the folders
  file: path={{ item }} state=directory owner=app group=app mode=0750
  with_items:
    - "{{ app_dir }}"
    - "{{ app_dir }}/tmp"

- name: Note the release
  copy: dest={{ app_dir }}/release content="{{ app_release }}\n" mode=0644

- name: Configure the app
  template:
    src: app.conf.j2
    dest: "{{ app_dir }}/app.conf"
    group: app
    mode: "{{ app_conf_mode }}"
  notify: app changed

- name: Look for the database
  stat: path={{ app_dir }}/db
  register: db

- name: Seed the database
  shell: id -un > db; false; echo "$SEED" >> db
  args:
    chdir: "{{ app_dir }}"
  environment:
    SEED: "{{ app_greeting | upper }}"
  become_user: app
  when: not db.stat.exists

- name: Mark the seeding
  copy: dest={{ app_dir }}/seeded content="yes\n"
  when: not db.stat.exists

- name: Make a file with an odd name
  command: touch {{ app_dir }}/tmp/a;b creates="{{ app_dir }}/tmp/a;b"

- import_tasks: service.yml
