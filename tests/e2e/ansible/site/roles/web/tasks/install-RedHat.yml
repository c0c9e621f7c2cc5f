- name: Install nginx
  dnf: name={{ web_package }}
