- hosts: all
  vars_files: [keys.yml]
  vars: { priority: 40, pinned: r-b=2.0, a_state: present }
  tasks:
    - rpm_key: { key: /srv/www/other.asc, fingerprint: "{{ other_key | lower }}" }
    - rpm_key: { key: "{{ old_key[-16:] }}", state: absent }
    - zypper_repository:
        name: main
        repo: http://127.0.0.1/rpms/
        description: The "main" one
        priority: "{{ priority }}"
        auto_import_keys: true
    - zypper_repository: { name: more, repo: "http://127.0.0.1/more?a=/b/c.crt&d=e", disable_gpg_check: true, autorefresh: false }
    - zypper_repository: { repo: "http://127.0.0.1/third.repo" }
    - zypper_repository: { name: stale, state: absent }
    - zypper: { name: [r-a, r-kept], state: "{{ a_state }}", update_cache: true }
    - zypper: { name: "{{ pinned }}" }
    - zypper: { name: "r-c<2.0" }
    - zypper: { name: [r-up, r-more], state: latest }
    - zypper: { name: "r-gone,r-unknown", state: absent }
