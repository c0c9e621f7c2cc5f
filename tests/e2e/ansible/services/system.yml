- hosts: all
  gather_facts: no
  tasks:
    - pam_limits: { domain: "{{ item[0] }}", limit_type: "{{ item[1] }}", limit_item: "{{ item[2] }}", value: "{{ item[3] }}" }
      loop: [["*", hard, core, "0"], ["@staff", "-", nofile, "{{ 1000 * round }}"], [guest, soft, nice, "-5"]]
    - pam_limits: { domain: app, limit_type: soft, limit_item: nproc, value: "{{ 40 * round }}", use_max: yes, comment: why }
    - pam_limits: { dest: /etc/security/limits.d/new.conf, domain: app, limit_type: hard, limit_item: as, value: unlimited }
    - mount: { name: none, src: /swap, fstype: swap, opts: sw, state: "{{ 'present' if round == 1 else 'absent' }}" }
    - mount: { path: /mnt/a b, src: /dev/x, fstype: ext4, passno: "{{ round }}", state: present }
    - mount: { path: /old, state: absent_from_fstab }
    - mount: { path: /mnt/busy, state: unmounted }
    - selinux: { state: "{{ 'enforcing' if round == 1 else 'disabled' }}", policy: default }
      register: security
    - seport: { ports: "2849,9000-9005", proto: tcp, setype: ssh_port_t, ignore_selinux_state: yes }
    - seport: { ports: 8080, proto: tcp, setype: ssh_port_t, ignore_selinux_state: yes, state: "{{ 'present' if round == 1 else 'absent' }}" }
    - sysctl: { name: net.no.such, value: "1", ignoreerrors: yes }
    - sysctl: { name: net.ipv4.ip_local_port_range, value: "3000{{ round }} 40000", ignoreerrors: yes }
    - pamd: { name: sshd, type: session, control: optional, module_path: pam_motd.so, state: absent }
    - user: { name: guest, password_expire_min: 2, password_expire_max: "{{ 30 * round }}" }
    - user: { name: fresh, password_expire_warn: -1 }
    - user: { name: app, comment: App, password_expire_warn: 3 }
    - user: { name: app, shell: /bin/false, password: "*{{ round }}", createhome: no }
    - { systemd: { name: ssh }, register: unit }
    - copy:
        dest: /root/results
        content: "{{ unit.status['FragmentPath'] }} {{ unit.status.ActiveState }} {{ security.reboot_required }}"
