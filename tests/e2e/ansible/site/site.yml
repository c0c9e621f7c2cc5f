- hosts: web
  become: yes
  vars:
    app_port: 8081
  pre_tasks:
    - apt: update_cache=yes
  roles:
    - role: app
      app_greeting: hello there
    - web
  tasks:
    - name: Read the release
      command: cat /opt/app/release
      register: release
      changed_when: false

    - name: Check the release
      assert:
        that: release.stdout is version('2.0', '>=')

    - name: Record the release
      copy:
        dest: /etc/motd
        content: "{{ inventory_hostname }} runs {{ release.stdout }} on {{ ansible_distribution }} {{ ansible_distribution_version }}\n"

    - block:
        - name: Describe the app
          blockinfile:
            path: /etc/hosts
            block: |
              {% for name in app_workers %}
              127.0.1.{{ loop.index }} {{ name }}.internal
              {% endfor %}
        - name: Clean up each night
          cron: name="clean up" minute=5 hour=3 user=app job="rm -f /opt/app/tmp/*"
      when: ansible_facts['os_family'] == 'Debian' and nightly
