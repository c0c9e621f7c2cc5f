- name: Install nginx
  apt: name={{ web_package }} install_recommends=no
