- hosts: all
  vars: { word: "two words", priority: 30, a_version: "1.0", source: "http://127.0.0.1/gems", settings: { B: 2 } }
  environment: { COMPOSER_ALLOW_SUPERUSER: 1 }
  handlers:
    - { name: built, shell: echo built >>/opt/marks }
    - { name: composed, shell: echo composed >>/opt/marks }
  tasks:
    - make: { chdir: /opt/source, target: out, jobs: 2, params: { WORD: "{{ word }}" } }
      environment: { FLAVOUR: mild }
      notify: built
    - make: { chdir: /opt/source, file: Makefile, targets: [second], params: "{{ settings }}" }
    - alternatives:
        name: tool
        link: /usr/local/bin/tool
        path: /usr/bin/true
        priority: "{{ priority }}"
        subcommands: [{ name: tool-helper, link: /usr/local/bin/tool-helper, path: /usr/bin/env }]
    - alternatives: { name: tool, path: /usr/bin/false, state: present }
    - alternatives: { name: other, path: /usr/bin/true, state: auto }
    - alternatives: { name: other, path: /usr/bin/env, state: absent }
    - gem: { name: g-a, version: "{{ a_version }}", user_install: false }
    - gem: { name: g-b, state: latest, user_install: false, repository: "{{ source }}" }
    - { gem: { name: "{{ item.name }}", version: "{{ item.version | default(omit) }}" }, loop: [{ name: g-c }], become: true, become_user: guest }
    - gem: { name: g-gone, state: absent }
    - { composer: { working_dir: /opt/site }, notify: composed }
    - composer: { command: config, arguments: "description '{{ word }}'", working_dir: /opt/described }
    - pip: { requirements: requirements.txt, chdir: /srv/wheels, virtualenv: /opt/venv, virtualenv_command: python3 -m venv, umask: "0027", extra_args: --no-index }
