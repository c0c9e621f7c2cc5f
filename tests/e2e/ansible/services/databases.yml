- hosts: all
  gather_facts: no
  vars:
    primary: /run/mysqld/primary.sock
    odd: "it's a \\ \"q\" $(x) <&>"
  tasks:
    - { mysql_info: { filter: version }, register: server }
    - { mysql_info: { filter: settings }, register: all }
    - mysql_variables: { variable: "{{ item.name }}", value: "{{ item.value }}" }
      loop:
        - { name: max_connections, value: "{{ 70 + round }}" }
        - { name: slow_query_log, value: "1" }
        - { name: long_query_time, value: "2.5" }
        - { name: init_connect, value: "SET @a = 'x;y'" }
    - mysql_user: { name: "", host_all: yes, state: absent }
    - { mysql_variables: { variable: port }, register: port }
    - mysql_query:
        login_db: shop
        login_user: clerk
        login_password: "{{ odd }}"
        query: ["SELECT * FROM items ORDER BY id;\n", "SELECT id FROM items WHERE id < 0", "SELECT CURRENT_USER() AS who"]
      register: found
    - { mysql_query: { query: SELECT 1 FROM no.such }, register: broken, ignore_errors: yes }
    - { mysql_replication: { mode: getreplica }, register: replica, ignore_errors: yes }
    - mysql_replication: { mode: getprimary, login_unix_socket: "{{ primary }}" }
      delegate_to: "{{ nowhere | default(omit) }}"
      register: source
      when: replica is failed or not replica.Is_Replica
    - mysql_replication:
        mode: changeprimary
        master_host: 127.0.0.1
        master_port: 3307
        master_user: copier
        master_password: pass word$1
        master_log_file: "{{ source.File }}"
        master_log_pos: "{{ source.Position }}"
      when: replica.Is_Slave is not defined and not replica.Is_Replica
    - { mysql_replication: { mode: startreplica }, when: round == 1 }
    - { mysql_replication: { mode: stopreplica }, when: round == 2 }
    - copy:
        dest: /root/results
        content: |
          {{ server.version | dictsort }} {{ all.settings.datadir }} {{ all.settings.port + 1 }} {{ port.msg }}
          {{ found.rowcount }} {{ found.query_result[0] | map('dictsort') | list }} {{ found.query_result[1:] }}
          {{ broken is failed }} {{ replica is failed }}
    - become_user: postgres
      block:
        - postgresql_schema: { login_db: postgres, name: "{{ odd | replace('\"', '') }}" }
        - postgresql_schema: { name: sales, owner: "{{ 'clerk' if round == 1 else 'postgres' }}" }
        - postgresql_schema: { name: old, state: absent, cascade_drop: yes }
        - postgresql_ext: { login_db: postgres, name: hstore, schema: sales, version: "{{ '1.7' if round == 1 else 'latest' }}" }
        - postgresql_ext: { login_db: postgres, name: earthdistance, cascade: yes }
        - postgresql_ext: { login_db: postgres, name: citext, state: absent }
