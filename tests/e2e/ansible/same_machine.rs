//! One playbook on two disposable machines: run by Ansible on one, imported and applied on the other.

use std::thread;

use super::{assert_same, play};
use crate::machine::debian::{Debian, own_debian};
use crate::support::{Project, program};

/// The value that `host_vars/box.yml` holds, and the password that it is encrypted with.
const TOKEN: &str = "hunter2-for-tests";
const VAULT_PASSWORD: &str = "not a real password";

/// Leaves out what differs between any two machines, and Ansible's own temporary folders.
const DESCRIBE: &str = r#"
    dpkg-query -W -f '${Package} ${Version} ${db:Status-Status}\n'
    getent passwd; getent group; crontab -l -u app
    systemctl list-unit-files --type=service --no-legend | awk '{ print $1, $2 }'
    systemctl is-active app nginx
    curl -fsS 127.0.0.1:8001/label 127.0.0.1:8002/label; echo
    found() {
        find /etc /opt /home /var/lib/app \( -name .ansible -o -name .ssh -o -name machine-id -o -name '*-' \) -prune -o "$@"
    }
    found -printf '%p %y %m %u:%g %l\n' | sort
    found -type f -exec sha256sum {} + | grep -v /etc/shadow | sort -k2
    cat /opt/app/app.conf /opt/app/restarts /etc/motd /etc/default/nginx
"#;

fn site_for(debian: &Debian) -> Project {
    let (project, login) = (Project::copy_of("tests/e2e/ansible/site"), debian.project_with_keys(""));
    for file in ["key", "known_hosts", "ssh_config"] {
        std::fs::copy(login.path(file), project.path(file)).unwrap();
    }
    let options = "-F ssh_config -o UserKnownHostsFile=known_hosts";
    let port = debian.door().port;
    project.write("../vault-password", VAULT_PASSWORD).write(
        "inventory/hosts",
        format!(
            "[front]\nbox ansible_host=127.0.0.1 ansible_port={port} rack=7\n\n[web:children]\nfront\n\n\
             [all:vars]\nansible_ssh_private_key_file=key\nansible_ssh_common_args='{options}'\n"
        ),
    );
    project.env("APP_TOKEN", TOKEN)
}

#[test]
fn a_playbook_and_its_import_leave_the_same_machine() {
    let Some(ansible) = program("ansible-playbook") else { return };
    let (Some(theirs), Some(ours)) = (own_debian(), own_debian()) else { return };
    let (by_ansible, by_lectern) = (site_for(&theirs), site_for(&ours));
    thread::scope(|scope| {
        scope.spawn(|| play(&ansible, &by_ansible, "site.yml --vault-password-file ../vault-password"));
        by_lectern.ok("import ansible site.yml").says("Converted 30 of 30 tasks (100%)").says("APP_TOKEN");
        by_lectern.ok("validate");
        by_lectern.apply().never_says(TOKEN);
    });
    let described = ours.sh(DESCRIBE);
    assert_same(&theirs.sh(DESCRIBE), &described);
    for expected in ["shop plain 8081", "greeting = hello there", "debug = False", TOKEN, "/opt/app/app.conf f 640"] {
        assert!(described.contains(expected), "{expected} is missing from:\n{described}");
    }

    by_ansible.ok("import ansible site.yml");
    by_ansible.assert_converged();

    // The condition of `seeded` no longer holds, which under Ansible removes nothing.
    by_lectern.apply();
    assert_same(&described, &ours.sh(DESCRIBE));
    by_lectern.assert_converged();

    by_lectern.edit("lectern.yaml", "hello there", "good day").apply();
    assert_eq!(
        ours.sh("grep greeting /opt/app/app.conf; cat /opt/app/restarts"),
        "greeting = good day\nrestarted\nrestarted"
    );
}
