- hosts: all
  vars_files: [keys.yml]
  vars:
    pinned: [t-a=1.0, t-b=1.0, t-plain]
    choice: hold
    greeting: it's "$HOME" `here`
    extra_state: present
  handlers:
    - { name: mark, shell: echo marked >>/opt/marks }
  tasks:
    - apt_key: { keyserver: "hkp://keyserver.ubuntu.com:80", id: "{{ server_key }}" }
    - apt_key: { file: /srv/www/file.asc, keyring: /etc/apt/keyrings/file.gpg }
    - apt_key: { data: "{{ data_text }}" }
    - apt_key: { url: "http://127.0.0.1/old.asc", state: absent }
    - apt_repository: { repo: "deb http://127.0.0.1/old stable main", state: absent }
    - { apt_repository: repo=ppa:team/tools codename=bookworm, register: added }
    - { apt: name=t-web state=absent, when: added is changed }
    - apt: name=t-web
    - apt_repository:
        repo: "deb [trusted=yes]  http://127.0.0.1/extra{{ ansible_hostname | replace('testbox', '') }} stable main"
        state: "{{ extra_state }}"
    - apt: { name: t-quiet, policy_rc_d: 101 }
    - apt: { name: t-new, default_release: backports }
    - apt: { name: "{{ pinned }}", update_cache: true }
    - { package: "name={{ item }}", loop: [t-c=1.0, t-plain] }
    - apt: { name: ["t-glob-*", "t-least>=1.5"] }
    - apt: { name: [t-purged, t-unknown], state: absent, purge: true }
    - { apt: { name: [t-up, t-never], state: latest, only_upgrade: true, cache_valid_time: 3600 }, notify: mark }
    - dpkg_selections: { name: t-quiet, selection: "{{ choice }}" }
    - debconf: { name: t-quiet, question: "t-quiet/{{ item.question }}", vtype: "{{ item.type }}", value: "{{ item.value }}" }
      loop:
        - { question: on_boot, type: boolean, value: true }
        - { question: parts, type: multiselect, value: [b, a] }
        - { question: password, type: password, value: s3 cret }
        - { question: empty, type: string, value: "" }
    - debconf: { name: t-quiet, question: t-quiet/greeting, vtype: string, value: "{{ greeting }}" }
    - apt: { clean: true }
