- hosts: all
  vars: { switch: enabled, pinned: r-b-2.0 }
  tasks:
    - { community.general.dnf_config_manager: { name: third, state: "{{ switch }}" }, register: switched }
    - { dnf: update_cache=true use_backend=dnf4, when: switched is changed }
    - dnf: { use_backend: dnf4, name: [r-a, r-kept], exclude: r-weak }
    - dnf: { use_backend: dnf4, name: r-more, enablerepo: more }
    - dnf: { use_backend: dnf4, name: "{{ pinned }}", allow_downgrade: true }
    - dnf: { use_backend: dnf4, name: r-c-1.0 }
    - dnf: { use_backend: dnf4, name: [r-gone, r-unknown], state: absent, disablerepo: "*" }
    - dnf: { use_backend: dnf4, name: "*", state: latest, exclude: [r-kept, r-b, r-weak] }
    - { dnf: list=installed use_backend=dnf4, register: listed }
    - copy:
        dest: /opt/listed
        content: "{{ listed.results | selectattr('name', 'eq', 'r-up') | map(attribute='nevra') | join }}"
