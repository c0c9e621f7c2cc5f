//! Database, container, key and system modules, against the real programs. The comparisons with Ansible need
//! scripts/setup-services and scripts/setup-package-managers.

use std::path::PathBuf;
use std::{fs, thread};

use super::{assert_same, play, with_inventory};
use crate::machine::debian::{Debian, image, own_debian_from};
use crate::support::{Project, missing, program, repository, wait_until};

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/e2e/ansible/services").join(name)).unwrap()
}

fn playbook(tasks: &str) -> String {
    format!("- hosts: all\n  gather_facts: no\n  tasks:\n{tasks}")
}

/// One machine for Ansible and one for Lectern.
struct Twins {
    ansible: PathBuf,
    collections: PathBuf,
    theirs: Debian,
    ours: Debian,
}

impl Twins {
    fn boot(prepare: &str) -> Option<Self> {
        let (ansible, tools) = (program("ansible-playbook")?, image()?.parent()?.to_owned());
        let (image, collections) = (tools.join("services-1"), tools.join("package-managers-1/collections"));
        if !image.exists() || !collections.exists() {
            return missing("what scripts/setup-services and scripts/setup-package-managers install");
        }
        let twins = Self { ansible, collections, theirs: own_debian_from(&image)?, ours: own_debian_from(&image)? };
        twins.on_both(prepare);
        Some(twins)
    }

    /// Gives what the script prints, which must be the same on both.
    #[track_caller]
    fn on_both(&self, script: &str) -> String {
        let printed = self.ours.sh(script);
        assert_same(&self.theirs.sh(script), &printed);
        printed
    }

    #[track_caller]
    fn expect(&self, script: &str, parts: &[&str]) {
        let printed = self.on_both(script);
        parts.iter().for_each(|it| assert!(printed.contains(it), "{it} is missing from:\n{printed}"));
    }

    fn imported(&self, debian: &Debian, playbook: &str, round: u8) -> Project {
        let project = with_inventory(debian, "ansible_become=true");
        project.write("site.yml", playbook).write("group_vars/all.yml", format!("round: {round}"));
        project.ok("import ansible site.yml").says("(100%)");
        project.env("ANSIBLE_COLLECTIONS_PATH", &self.collections)
    }

    /// Gives the import for each machine.
    fn run(&self, playbook: &str, round: u8) -> [Project; 2] {
        let projects = [&self.theirs, &self.ours].map(|debian| self.imported(debian, playbook, round));
        thread::scope(|scope| {
            scope.spawn(|| play(&self.ansible, &projects[0], "site.yml -i hosts"));
            projects[1].ok("apply --yes --allow-data-loss *");
        });
        projects
    }

    /// The same, after which Lectern finds nothing to do on either machine.
    fn converge(&self, playbook: &str, round: u8) {
        for project in self.run(playbook, round) {
            // A task whose condition it has itself made false leaves the state.
            assert_eq!(project.actions().into_iter().find(|it| !it.starts_with("forget ")), None);
        }
    }
}

const DATABASES: &str = r#"
    cat /root/results
    mariadb -Ne 'SELECT @@max_connections, @@slow_query_log, @@long_query_time, @@init_connect; SELECT User, Host FROM mysql.user'
    mariadb -e 'SHOW SLAVE STATUS\G' | grep -E ' (Master_Host|Master_Port|Slave_SQL_Running):'
    cd / && runuser -u postgres -- psql -At -c '\dn' -c '\dx'
"#;

const WRITES: &str = r#"
    - mysql_query:
        login_db: shop
        query: ["DELETE FROM items WHERE id = 3", "INSERT INTO items (id, note) VALUES (4, 'a; \\\\! b')"]
    - mysql_query: { query: "CREATE PROCEDURE shop.both_ways() BEGIN SELECT 1; SELECT 2; END" }
    - mysql_replication: mode=resetreplicaall
"#;

#[test]
#[ignore = "slow: scripts/test-slow runs it"]
fn statements_and_replication_leave_the_same_servers() {
    let Some(twins) = Twins::boot(&fixture("databases.sh")) else { return };
    twins.converge(&fixture("databases.yml"), 1);
    twins.expect(
        DATABASES,
        &["71\t1\t2.5", "[3, 0, 1]", "'007'", "clerk@localhost", "Running: Yes", "hstore|1.7|sales"],
    );
    twins.ours.sh("mariadb -S /run/mysqld/primary.sock -e 'CREATE DATABASE copied'");
    wait_until("the replica follows", || twins.ours.holds("mariadb copied </dev/null"));
    twins.converge(&fixture("databases.yml"), 2);
    twins.expect(DATABASES, &["72\t1", "Running: No", "sales|postgres", "hstore|1.8"]);

    let items = "mariadb -Ne 'SELECT id, note FROM shop.items; CALL shop.both_ways; SHOW SLAVE STATUS'";
    twins.run(&playbook(WRITES), 1);
    twins.expect(items, &["2\tNULL\n4\ta; \\\\! b\n1\n2"]);
    let undone = "    - mysql_query: { single_transaction: yes, query: [DELETE FROM shop.items, DELETE FROM no.such] }";
    twins.imported(&twins.ours, &playbook(undone), 1).run("apply --yes").exits(1).says("no.such");
    twins.on_both(items);

    let removal =
        playbook("    - { postgresql_schema: name=sales state=absent cascade_drop=yes, become_user: postgres }");
    twins.imported(&twins.ours, &removal, 1).run("apply --yes").says("destroys data");
    twins.expect("cd / && runuser -u postgres -- psql -At -c '\\dn'", &["sales|"]);

    twins.ours.sh("systemctl stop mariadb postgresql");
    for task in ["mysql_replication: mode=stopreplica", "postgresql_schema: name=sales state=absent"] {
        twins
            .imported(&twins.ours, &playbook(&format!("    - {task}")), 1)
            .run("plan")
            .exits(1)
            .says("could not be run");
    }
}

const OLD_KEYS: &str =
    "cd /srv; openssl genrsa -out found.key 2048; ssh-keygen -qt ecdsa -N '' -C '' -f id_found; rm id_found.pub";

const KEYS: &str = r#"
    cd /srv; stat -c '%n %a %U:%G' *; grep -h BEGIN *
    own() { grep -vE '^ *([0-9a-fA-F]{2}:)+[0-9a-fA-F]{0,2}$|Not (Before|After)'; }
    for key in *.key; do openssl pkey -in $key -noout -text_pub | own; done
    for request in *.csr; do openssl req -in $request -noout -text | own; done
    for file in *.crt; do
        openssl x509 -in $file -noout -text | own | sort
        openssl verify -check_ss_sig -trusted $file $file
        openssl x509 -in $file -noout -checkend 3000000 || true
    done
    openssl dhparam -in dh.pem -noout -text | head -1
    for key in id_a id_b id_found; do
        ssh-keygen -lf $key.pub | cut -d ' ' -f 1,3-
        test "$(cut -d ' ' -f 2 $key.pub)" = "$(ssh-keygen -yf $key | cut -d ' ' -f 2)"
    done
"#;

#[test]
#[ignore = "slow: scripts/test-slow runs it"]
fn the_same_keys_are_made_and_kept() {
    let Some(twins) = Twins::boot(OLD_KEYS) else { return };
    let remember =
        "cd /srv; sha256sum *.* id_b id_found >/root/sums; ssh-keygen -yf id_a | cut -d ' ' -f 2 >/root/id_a";
    let kept = "cd /srv; sha256sum -c /root/sums 2>/dev/null | sed -n 's/: OK//p' | xargs";
    twins.on_both("cd /srv; sha256sum * >/root/sums");
    twins.converge(&fixture("keys.yml"), 1);
    twins.expect(KEYS, &["ec.key 640 root:guest", "DNS:example.test", "P-256", "256 me at 1"]);
    assert_eq!(twins.on_both(kept), "found.key id_found");
    twins.on_both(remember);
    twins.converge(&fixture("keys.yml"), 2);
    twins.expect(KEYS, &["DNS:c.test", "P-384", "256 me at 2", "3072"]);
    assert_eq!(twins.on_both(kept), "dh.pem ed.key found.key id_found.pub plain.crt plain.csr rsa.key id_found");
    twins.on_both("grep -qFf /root/id_a /srv/id_a.pub");
}

const OLD_SYSTEM: &str = r#"
    printf '/other none swap sw 0 0\n# /old\n/dev/y /old ext4 defaults 0 2\n' >/etc/fstab
    printf 'app  soft nproc 50\n' >>/etc/security/limits.conf
    mkdir /mnt/busy; mount -t tmpfs none /mnt/busy
"#;

const SYSTEM: &str = "
    cat /root/results /etc/fstab; grep -hv '^#' /etc/security/limits.conf /etc/security/limits.d/* /etc/selinux/config
    stat -c '%n %a' /etc/fstab /etc/security/limits.d/*; grep -c busy /proc/mounts || true
    getent passwd app fresh; getent shadow app fresh guest | cut -d : -f 1,2,4-; ls /home
    grep -v '^#' /etc/pam.d/sshd | xargs
    semanage port -lC; grep ^net /etc/sysctl.conf; sysctl net.ipv4.ip_local_port_range
";

#[test]
#[ignore = "slow: scripts/test-slow runs it"]
fn limits_mounts_and_selinux_are_set_alike() {
    let Some(twins) = Twins::boot(OLD_SYSTEM) else { return };
    twins.converge(&fixture("system.yml"), 1);
    twins.expect(
        SYSTEM,
        &["ssh.service active True", "/swap none swap", "nproc 50", "SELINUX=enforcing", "8080", "30001\t"],
    );
    twins.converge(&fixture("system.yml"), 2);
    twins.expect(SYSTEM, &["active False", "/other none", "nproc\t80\t#why", "SELINUX=disabled", "30002\t"]);
}

/// The machine's control groups are read-only, so containers can be made there but not started.
const DOCKER: &str = r#"
    mkdir -p /etc/docker /srv/app
    echo '{"storage-driver": "vfs", "iptables": false}' >/etc/docker/daemon.json
    sed -i '/^auth:/,/^health:/{/^health:/!d}' /etc/docker/registry/config.yml
    systemctl start docker docker-registry
    cd /srv/app
    printf 'FROM scratch\nARG WORD\nCOPY Dockerfile /\nENV OWN=image WORD=$WORD\nEXPOSE 7\nCMD ["/app"]\n' >Dockerfile
    for name in 127.0.0.1:5000/far gone; do docker build -q --build-arg WORD=$name -t $name . >/dev/null; done
"#;

const IMAGES: &str = r#"
    - docker_image: { name: app, source: build, build: { path: /srv/app, args: { WORD: "a b", PATH: /opt, a.b: c }, pull: no } }
    - docker_image: { name: app, tag: "2", source: build, build: { path: /srv/app } }
    - docker_image: { name: "127.0.0.1:5000/far", source: pull }
    - docker_image: { name: gone, state: absent }
    - docker_network: { name: "{{ item }}" }
      loop: [front, back]
    - docker_volume: name=store
    - docker_container: { name: data, image: app, state: present, volumes: /data }
    - docker_container: { name: old, image: app, state: "{{ 'stopped' if round == 1 else 'absent' }}" }
"#;

/// A container's arguments before and after an edit, and whether it is kept.
const EDITS: &[(&str, &str, bool)] = &[
    ("image: app", "image: 'app:2'", false),
    ("image: app, command: a 'b c', hostname: h, user: '5', working_dir: /w", "image: app", true),
    ("image: app, command: a 'b c'", "image: app, command: [a, b c]", true),
    ("image: app, command: a 'b c'", "image: app, command: a b c", false),
    ("image: app, entrypoint: /a", "image: app, entrypoint: [/b]", false),
    ("image: app, env: { A: \"it's $(x) = #\", B: '' }", "image: app, env: { B: '' }", true),
    ("image: app, env: { A: '1' }", "image: app, env: { A: '11' }", false),
    ("image: app, env: { OWN: task }", "image: app, env: { A: b }", false),
    ("image: app, env: { OWN: task }", "image: app", false),
    ("image: app, ports: ['80:80', '53:53/udp']", "image: app, published_ports: '0.0.0.0:80:80/tcp'", true),
    ("image: app, ports: ['80:80', '81:80']", "image: app, ports: ['80:80']", false),
    ("image: app, ports: ['90-91:70-71', '99', '[::1]:8:8']", "image: app, ports: ['91:71', '[::1]:8:8']", true),
    ("image: app, ports: ['80:80']", "image: app, ports: ['127.0.0.1:80:80']", false),
    ("image: app, exposed_ports: [5-6]", "image: app, exposed_ports: [6, 7]", true),
    ("image: app, volumes: ['/srv/a b:/a', 'store:/s:ro', /n]", "image: app, volumes: ['/srv/a b:/a:rw']", true),
    ("image: app, volumes: ['store:/s:ro']", "image: app, volumes: ['store:/s']", false),
    ("image: app", "image: app, volumes_from: data", false),
    ("image: app, labels: { a: b, c: d }", "image: app, labels: { c: d }", true),
    ("image: app, labels: { a: b }", "image: app, labels: { a: c }", false),
    ("image: app, restart_policy: always", "image: app, restart_policy: on-failure, restart_retries: 3", true),
    ("image: app, restart_policy: always", "image: app, restart_policy: no", true),
    ("image: app, networks: [{ name: front }]", "image: app, networks: [{ name: front }, { name: back }]", true),
    ("image: app, networks: [{ name: front }]", "image: app, network_mode: host", false),
    ("image: app, tty: yes, init: yes", "image: app, privileged: no, read_only: no", true),
    ("image: app", "image: app, read_only: yes, interactive: yes", false),
];

const CONTAINERS: &str = r#"
    docker image ls --format '{{.Repository}}:{{.Tag}}' | grep -v none | sort; docker network ls --format '{{.Name}}'
    docker volume ls -q | grep -c .
    for name in $(docker ps -a --format '{{.Names}}' | sort); do
        docker inspect $name | python3 -c 'import json, sys
it = json.load(sys.stdin)[0]; config, host = it["Config"], it["HostConfig"]; (host["Binds"] or []).sort()
print(it["Name"], sorted(config["Env"]), len(config["Hostname"]), sorted(it["NetworkSettings"]["Networks"]),
    [config.get(key) or None for key in "Cmd Entrypoint User WorkingDir Labels Tty OpenStdin ExposedPorts Volumes".split()],
    [host.get(key) or None for key in "Binds VolumesFrom PortBindings NetworkMode Privileged ReadonlyRootfs Init".split()],
    host["RestartPolicy"]["Name"] or "no", host["RestartPolicy"]["MaximumRetryCount"])'
    done
"#;

#[test]
#[ignore = "slow: scripts/test-slow runs it"]
fn the_same_containers_are_made_and_kept() {
    let Some(twins) = Twins::boot(DOCKER) else { return };
    for debian in [&twins.theirs, &twins.ours] {
        wait_until("the registry takes the image", || debian.holds("docker push 127.0.0.1:5000/far"));
        debian.sh("docker rmi 127.0.0.1:5000/far");
    }
    let site = |is_edited: bool| {
        let tasks = EDITS.iter().enumerate().map(|(at, (before, after, _))| {
            let arguments = if is_edited { after } else { before };
            format!("    - docker_container: {{ name: c{at:02}, state: present, {arguments} }}\n")
        });
        playbook(&(IMAGES.to_owned() + &tasks.collect::<String>()))
    };
    twins.converge(&site(false), 1);
    twins.expect(CONTAINERS, &["far:latest", "WORD=a b", "A=it's $(x) = #", "/old "]);
    twins.on_both("docker ps -aq >/root/ids");
    twins.converge(&site(true), 2);
    let kept =
        twins.on_both("docker ps -a --format '{{.ID}} {{.Names}}' | grep -Ff /root/ids | cut -d ' ' -f 2 | sort");
    let expected = EDITS.iter().enumerate().filter(|(_, edit)| edit.2).map(|(at, _)| format!("c{at:02}\n"));
    assert_same(&(expected.collect::<String>() + "data"), &kept);
    twins.on_both(CONTAINERS);

    twins.ours.sh("docker volume create spare");
    let removal = twins.imported(&twins.ours, &playbook("    - docker_volume: name=spare state=absent"), 1);
    removal.run("apply --yes").says("destroys data");
    assert!(twins.ours.holds("docker volume inspect spare"));
    removal.ok("apply --yes --allow-data-loss *");
    assert!(!twins.ours.holds("docker volume inspect spare"));
    let elsewhere = "    - { docker_volume: name=spare, environment: { DOCKER_HOST: 'unix:///srv/no.sock' } }";
    twins.imported(&twins.ours, &playbook(elsewhere), 1).run("apply --yes").exits(1).says("/srv/no.sock");
    assert!(!twins.ours.holds("docker volume inspect spare"));

    let ids = twins.ours.sh("docker ps -aq");
    let wrong = playbook("    - docker_container: { name: data, image: app, state: present, ports: '1:99999' }");
    twins.imported(&twins.ours, &wrong, 1).run("apply --yes").exits(1).says("99999");
    assert_eq!(twins.ours.sh("docker ps -aq"), ids);
    twins.ours.sh("systemctl stop docker.socket docker");
    let absent = playbook("    - docker_container: name=data state=absent");
    twins.imported(&twins.ours, &absent, 1).run("plan").exits(1).says("Cannot connect");
}
