- hosts: all
  vars: { switch: enabled, pinned: r-b-2.0 }
  tasks:
    - { dnf_config_manager: { name: third, state: "{{ switch }}" }, register: switched }
    - { dnf: update_cache=true, when: switched is changed }
    - dnf: { name: [r-a, r-kept], exclude: r-weak }
    - dnf: { name: r-more, enablerepo: more }
    - dnf: { name: "{{ pinned }}", allow_downgrade: true }
    - dnf: { name: r-c-1.0 }
    - dnf: { name: [r-gone, r-unknown], state: absent, disablerepo: "*" }
    - dnf: { name: "*", state: latest, exclude: [r-kept, r-b, r-weak] }
    - { dnf: list=installed, register: listed }
    - copy:
        dest: /opt/listed
        content: "{{ listed.results | selectattr('name', 'eq', 'r-up') | map(attribute='nevra') | join }}"
