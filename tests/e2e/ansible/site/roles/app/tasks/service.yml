- name: Install the unit
  copy: src=app.service dest=/etc/systemd/system/
  notify: app changed

- name: Run the app
  systemd: name=app state=started enabled=yes daemon_reload=yes
