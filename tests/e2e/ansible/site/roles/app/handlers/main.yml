- name: restart app
  service: name=app state=restarted
  listen: app changed

- name: count restarts
  shell: echo restarted >> {{ app_dir }}/restarts
  listen: app changed
