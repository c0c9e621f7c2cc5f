//! Package and build modules that become commands, against the real programs. The comparisons with Ansible need
//! scripts/setup-package-managers.

use std::path::PathBuf;
use std::process::{Command, Stdio};
use std::{fs, thread};

use super::{assert_same, play, project, with_inventory};
use crate::machine::debian::{Debian, image, own_debian_from};
use crate::support::{Project, missing, program, repository, wait_until};

/// The names lead to the machine's own loopback, and it has no other network. gpg's own resolver needs a name
/// server, and Debian's rpm keeps its database where zypper does not look.
const SERVE: &str = "
    mkdir -p /etc/rpm; echo '%_dbpath /var/lib/rpm' >/etc/rpm/macros
    mkdir -p /etc/gnupg; echo standard-resolver >/etc/gnupg/dirmngr.conf
    echo '127.0.0.1 api.launchpad.net ppa.launchpadcontent.net keyserver.ubuntu.com' >>/etc/hosts
    cat /srv/tls.crt >>/etc/ssl/certs/ca-certificates.crt
    systemd-run -q python3 /srv/serve.py
";

fn tools() -> Option<PathBuf> {
    let folder = image()?.with_file_name("package-managers-1");
    folder.exists().then_some(folder).or_else(|| missing("what scripts/setup-package-managers installs"))
}

fn fixture(name: &str) -> String {
    fs::read_to_string(repository().join("tests/e2e/ansible/packages").join(name)).unwrap()
}

fn site_for(debian: &Debian, playbook: &str) -> Project {
    let project = with_inventory(debian, "ansible_become=true");
    project.write("site.yml", playbook).write("keys.yml", debian.sh("cat /srv/keys.yml") + "\n");
    project.env("ANSIBLE_COLLECTIONS_PATH", tools().unwrap().join("collections"))
}

/// Even to read, dnf makes and removes a lock file, which moves the times of its folder.
fn files_of(debian: &Debian) -> String {
    debian.snapshot().lines().filter(|line| !line.starts_with("/var/cache/dnf ")).collect::<Vec<_>>().join("\n")
}

struct Comparison<'a> {
    playbook: &'a str,
    prepare: &'a str,
    describe: &'a str,
    /// Parts of the description.
    expected: &'a [&'a str],
    /// The resources that every plan runs.
    repeated: &'a [&'a str],
    /// Changes of variables, made to both the playbook and the project.
    edits: &'a [(&'a str, &'a str)],
    expected_after_edits: &'a [&'a str],
}

impl Comparison<'_> {
    /// Gives the machine that Lectern configured.
    fn run(&self) -> Option<Debian> {
        let (ansible, image) = (program("ansible-playbook")?, tools()?.join("machine"));
        let (theirs, ours) = (own_debian_from(&image)?, own_debian_from(&image)?);
        theirs.sh(&format!("{}\ncat >/srv/serve.py <<'END'\n{}END", fixture("publish.sh"), fixture("serve.py")));
        let inside = |debian: &Debian, line: &str| {
            let mut command = Command::new("nsenter");
            command.args(&debian.prefix()[1..]).args(line.split(' '));
            command
        };
        let mut packing = inside(&theirs, "tar -cC / srv").stdout(Stdio::piped()).spawn().unwrap();
        assert!(inside(&ours, "tar -xC /").stdin(packing.stdout.take().unwrap()).status().unwrap().success());
        assert!(packing.wait().unwrap().success());
        for debian in [&theirs, &ours] {
            debian.sh(SERVE);
            wait_until("the stand-in answers", || debian.holds("curl -f https://api.launchpad.net/ppa.asc"));
            debian.sh(self.prepare);
        }

        let playbook = fixture(self.playbook);
        let (by_ansible, by_lectern) = (site_for(&theirs, &playbook), site_for(&ours, &playbook));
        by_lectern.ok("import ansible site.yml").says("(100%)");
        let run_both = |expected: &[&str]| {
            thread::scope(|scope| {
                scope.spawn(|| play(&ansible, &by_ansible, "site.yml -i hosts"));
                by_lectern.ok("apply --yes --allow-data-loss *");
            });
            let described = ours.sh(self.describe);
            assert_same(&theirs.sh(self.describe), &described);
            expected.iter().for_each(|it| assert!(described.contains(it), "{it} is missing from:\n{described}"));

            let before = files_of(&ours);
            let planned = by_lectern.actions();
            assert_same(&before, &files_of(&ours));
            assert_eq!(planned.is_empty(), self.repeated.is_empty(), "{planned:?}");
            // What follows a command that always runs is only decided during the apply.
            by_lectern.apply();
            assert_same(&described, &ours.sh(self.describe));
            for name in self.repeated {
                assert!(planned.iter().any(|it| it.ends_with(&format!(" {name}@box"))), "{planned:?}");
            }
        };
        run_both(self.expected);
        for (from, to) in self.edits {
            by_ansible.edit("site.yml", from, to);
            by_lectern.edit("lectern.yaml", from, to);
        }
        run_both(self.expected_after_edits);

        // On the machine that Ansible configured, the import finds nothing to change.
        let described = theirs.sh(self.describe);
        by_ansible.ok("import ansible site.yml");
        by_ansible.apply();
        assert_same(&described, &theirs.sh(self.describe));
        Some(ours)
    }
}

fn import(debian: &Debian, task: &str) -> Project {
    let project = site_for(debian, &format!("- hosts: all\n  vars_files: [keys.yml]\n  tasks: [{task}]"));
    project.ok("import ansible site.yml").says("(100%)");
    project
}

/// The task must make a condition hold, and then have nothing to do.
#[track_caller]
fn assert_makes(debian: &Debian, task: &str, condition: &str) {
    assert!(!debian.holds(condition), "{task}");
    let project = import(debian, task);
    project.apply();
    assert!(debian.holds(condition), "{task}");
    project.assert_converged();
}

/// The task must stop the apply, and leave the machine as `describe` found it.
#[track_caller]
fn assert_fails(debian: &Debian, describe: &str, task: &str, message: &str) {
    let before = debian.sh(describe);
    import(debian, task).run("apply --yes").exits(1).says(message);
    assert_same(&before, &debian.sh(describe));
}

#[test]
#[ignore = "boots two machines; scripts/test-slow runs it"]
fn apt_and_its_sources_end_as_under_ansible() {
    let describe = r#"
        dpkg-query -W -f '${Package} ${Version} ${Status}\n' 't-*' | grep -v not-installed
        sort /opt/installs; cat /opt/marks /usr/sbin/policy-rc.d; ls /usr/sbin/policy* /etc/t-* /var/cache/apt/archives
        cd /etc/apt; grep -r . sources.list sources.list.d | sort; stat -c '%n %a' sources.list.d/*
        for file in trusted.gpg keyrings/file.gpg; do gpg --show-keys $file 2>/dev/null | grep -o "[a-z]*@" | sort | xargs echo $file; done
        debconf-get-selections | grep ^t-quiet | sort"#;
    let comparison = Comparison {
        playbook: "apt.yml",
        prepare: r#"
            printf '#!/bin/sh\nexit 104\n' >/usr/sbin/policy-rc.d; chmod 755 /usr/sbin/policy-rc.d
            for suite in stable backports; do echo "deb [trusted=yes] http://127.0.0.1/plain $suite main"; done >/etc/apt/sources.list
            apt-get -q update; apt-get -qy install t-web t-purged t-up=1.0 t-least=1.0; apt-get -qy remove t-purged
            echo 'deb  http://127.0.0.1/old stable main # gone' >>/etc/apt/sources.list
            apt-key add /srv/www/old.asc"#,
        describe,
        expected: &[
            "t-web 2.0",
            "t-quiet=1.0 101",
            "t-new=3.0 104",
            "t-a 1.0",
            "t-c 1.0",
            "t-up 2.0",
            "t-least 2.0",
            "t-glob-2",
            "t-quiet 1.0 hold",
            "trusted.gpg data@ ppa@ server@\nkeyrings/file.gpg file@",
            "ppa_team_tools_bookworm.list:deb https://ppa.launchpadcontent.net/team/tools/ubuntu bookworm main",
            "127_0_0_1_extra.list",
            "s3 cret",
            "it's \"$HOME\" `here`",
        ],
        repeated: &[],
        edits: &[
            ("t-a=1.0", "t-a=2.0"),
            ("choice: hold", "choice: install"),
            ("`here`", "there"),
            ("extra_state: present", "extra_state: absent"),
        ],
        expected_after_edits: &["t-a 2.0", "t-b 1.0", "t-quiet 1.0 install", "\"$HOME\" there"],
    };
    let Some(debian) = comparison.run() else { return };
    for (task, message) in [
        ("apt_repository: repo=ppa:team/unknown", "404"),
        ("apt_repository: repo=ppa:team/tools codename=unknown", "Release"),
        ("apt: name=t-unknown policy_rc_d=101", "t-unknown"),
        ("apt: name=t-b>=3", "no candidate"),
        ("dpkg_selections: name=t-unknown selection=hold", "does not know"),
        (
            r#"debconf: { name: t-quiet, question: t-quiet/a, vtype: string, value: "a\nt-quiet t-quiet/b string b" }"#,
            "one line",
        ),
    ] {
        assert_fails(&debian, describe, task, message);
    }

    let has_ppa = "grep -r 'tools/ubuntu bookworm' /etc/apt";
    assert_makes(&debian, "apt_repository: repo=ppa:team/tools state=absent", &format!("! {has_ppa}"));
    assert_makes(&debian, "apt_repository: repo=ppa:team/tools", has_ppa);
    assert_makes(&debian, "apt: name=t-c=2.0 dpkg_options=force-confnew", "dpkg -s t-c | grep 'Version: 2.0'");
    assert_makes(&debian, "apt: name=t-c=1.0 allow_downgrade=yes", "dpkg -s t-c | grep 'Version: 1.0'");
    debian.sh(
        r#"mkdir /srv/sources; printf 'Package: t-source\nVersion: 1\nBuild-Depends: t-never\n' >/srv/sources/Sources
        echo 'deb-src [trusted=yes] file:/srv/sources ./' >>/etc/apt/sources.list
        echo 'APT::Build-Essential "t-plain";' >/etc/apt/apt.conf.d/essential"#,
    );
    assert_makes(&debian, "apt: name=t-source state=build-dep update_cache=yes", "dpkg -s t-never");
    // What a run leaves that is killed after the installation.
    debian.sh("cd /usr/sbin; mv policy-rc.d policy-rc.d.saved; echo '# Only while Lectern runs apt.' >policy-rc.d");
    assert_makes(&debian, "apt: name=t-quiet policy_rc_d=101", "grep 104 /usr/sbin/policy-rc.d");
}

const RPMS: &str = "rpm -qa 'r-*' | sort; rpm -qa gpg-pubkey --qf '%{summary}\\n' | sort";

#[test]
#[ignore = "boots two machines; scripts/test-slow runs it"]
fn zypper_and_rpm_keys_end_as_under_ansible() {
    let describe = &format!("{RPMS}; grep -r . /etc/zypp/repos.d | sort");
    let comparison = Comparison {
        playbook: "zypper.yml",
        prepare: "
            cd /srv/www/rpms/noarch; rpm -i r-up-1.0* r-kept-1.0* r-gone*; rpm --import /srv/www/old.asc
            zypper -n addrepo -G http://127.0.0.1/stale stale",
        describe,
        expected: &[
            "r-a-1.0-1.noarch\nr-b-2.0-1.noarch\nr-c-1.0-1.noarch\nr-kept-1.0",
            "r-up-2.0",
            "other@",
            "priority=40",
        ],
        repeated: &[],
        edits: &[("priority: 40", "priority: 50"), ("r-b=2.0", "r-b=1.0"), ("a_state: present", "a_state: latest")],
        expected_after_edits: &["priority=50", "r-b-1.0", "r-kept-2.0"],
    };
    let Some(debian) = comparison.run() else { return };
    for (task, message) in [
        ("zypper: name=r-unknown", "r-unknown"),
        ("zypper: name=r-unknown state=latest", "r-unknown"),
        ("zypper_repository: name=main repo=http://127.0.0.1/third", "several repositories"),
        ("rpm_key: 'key=/srv/www/data.asc fingerprint={{ file_key }}'", "does not have the fingerprint"),
        ("rpm_key: key=http://127.0.0.1/none.asc state=absent", "404"),
    ] {
        assert_fails(&debian, describe, task, message);
    }
    assert_makes(&debian, "zypper: name=* state=latest", "rpm -q r-c-2.0");
    debian.sh("rpm -U --oldpackage /srv/www/rpms/noarch/r-c-1.0*");
    assert_makes(&debian, "zypper: name=* state=dist-upgrade", "rpm -q r-c-2.0");
    debian.sh("zypper clean -a");
    import(&debian, "zypper_repository: repo=* runrefresh=yes").apply();
    assert!(debian.holds("test -e /var/cache/zypp/solv/main/solv"));
}

#[test]
#[ignore = "boots two machines; scripts/test-slow runs it"]
fn dnf_ends_as_under_ansible() {
    let describe = &format!("{RPMS}; cat /opt/listed; echo; grep -r enabled /etc/yum.repos.d | sort");
    let comparison = Comparison {
        playbook: "dnf.yml",
        prepare: r#"
            dpkg -r zypper; dpkg -i /opt/*.deb; rm /etc/dnf/plugins/local.conf
            mkdir -p /etc/yum.repos.d /etc/dnf/vars; echo 12 >/etc/dnf/vars/releasever
            for repo in rpms=1 more=0 third=0; do
                printf '[%s]\nname=a\nbaseurl=http://127.0.0.1/%s\ngpgcheck=0\nenabled=%s\n' ${repo%=*} ${repo%=*} ${repo#*=} \
                    >/etc/yum.repos.d/${repo%=*}.repo
            done
            cd /srv/www/rpms/noarch; rpm -i r-up-1.0* r-kept-1.0* r-gone* r-c-2.0*"#,
        describe,
        expected: &[
            "r-c-2.0-1.noarch\nr-kept-1.0-1.noarch\nr-more-1.0-1.noarch\nr-up-2.0-1.noarch\n0:r-up-2.0",
            "third.repo:enabled=1",
        ],
        repeated: &[],
        edits: &[("switch: enabled", "switch: disabled"), ("r-b-2.0", "r-b-1.0")],
        expected_after_edits: &["r-b-1.0", "third.repo:enabled=0"],
    };
    let Some(debian) = comparison.run() else { return };
    assert_fails(&debian, describe, "dnf_config_manager: name=unknown", "unknown");
    assert_fails(&debian, describe, "dnf: name=r-late exclude=r-late", "r-late");
    assert_makes(
        &debian,
        "dnf: 'name=r-kept,r-late state=latest update_only=yes'",
        "rpm -q r-kept-2.0 && ! rpm -q r-late",
    );
    assert_makes(&debian, "dnf: 'name=r-b,r-late state=latest disablerepo=third'", "rpm -q r-b-2.0 r-late");
    // A database that cannot be read is not an empty one.
    debian.sh("cd /var/lib/rpm; rm -f rpmdb.sqlite*; seq 9000 >rpmdb.sqlite");
    import(&debian, "dnf: name=r-lat* state=absent").run("apply --yes").exits(1).says("cannot open Packages");
}

#[test]
#[ignore = "boots two machines; scripts/test-slow runs it"]
fn builds_alternatives_and_gems_end_as_under_ansible() {
    let describe = "
        cd /opt; cat source/out source/second marks described/composer.json; ls site/vendor/test
        stat -c '%a' venv/lib/*/site-packages/tool.py
        update-alternatives --query tool; update-alternatives --query other
        gem list ^g-; find /home/guest -name 'g-*.gemspec' -path '*/specifications/*' -printf '%p %u\\n'";
    let comparison = Comparison {
        playbook: "builds.yml",
        prepare: r#"
            cd /opt; mkdir source site described; echo '{}' >described/composer.json
            printf 'out:\n\techo "$(WORD) $$FLAVOUR" >out\nsecond:\n\techo $(B) >second\n' >source/Makefile
            echo '{"require": {"test/library": "*"}, "repositories": [{"type": "path", "url": "/srv/library"}, {"packagist.org": false}]}' \
                >site/composer.json
            for path in true=10 false=20 env=5; do update-alternatives --install /usr/local/bin/other other /usr/bin/${path%=*} ${path#*=}; done
            update-alternatives --set other /usr/bin/true
            sed -i 's#^\( *\)%w\[https://rubygems.org/\]#\1%w[http://127.0.0.1/gems/]#' /usr/lib/ruby/vendor_ruby/rubygems/defaults.rb
            gem install -l /srv/www/gems/gems/g-b-1.0.gem /srv/www/gems/gems/g-gone-1.0.gem"#,
        describe,
        expected: &[
            "two words mild\n2\nbuilt\ncomposed\n{",
            "library\n640",
            "Priority: 30",
            "g-a (1.0)\ng-b (2.0, 1.0)",
            "guest",
        ],
        repeated: &["make", "composer", "pip"],
        edits: &[("priority: 30", "priority: 70"), ("1.0", "2.0"), ("two words", "other words")],
        expected_after_edits: &["built\ncomposed\n{", "other words", "Priority: 70", "g-a (2.0, 1.0)"],
    };
    let Some(debian) = comparison.run() else { return };
    assert_fails(&debian, describe, "alternatives: name=tool path=/no/such", "does not exist");
    assert_fails(&debian, describe, "gem: name=g-unknown state=latest", "no source has");
    assert_fails(&debian, describe, "make: chdir=/opt/source target=unknown", "No rule");
}

#[test]
#[ignore = "starts npm several times; scripts/test-slow runs it"]
fn npm_installs_what_a_project_lacks_only_after_a_change() {
    let Some(_) = program("npm") else { return };
    let site = r#"
- hosts: all
  gather_facts: no
  tasks:
    - copy: { dest: ROOT/app/package.json, content: '{"dependencies": {"library": "file:../library"}} ' }
      register: release
    - { npm: path=ROOT/app, when: release.changed, environment: { npm_config_offline: "true", npm_config_cache: ROOT/cache } }"#;
    let library = ("library/package.json", r#"{"name": "library", "version": "1.0.0"}"#);
    let project =
        project(&[("site.yml", site), ("hosts", "box ansible_connection=local"), ("app/index.js", ""), library]);
    project.ok("import ansible site.yml").says("(100%)");
    project.apply();
    assert!(project.exists("app/node_modules/library/package.json"));
    fs::remove_dir_all(project.path("app/node_modules")).unwrap();
    project.assert_converged();
}

#[test]
fn make_never_runs_while_planning_and_notifies_only_when_it_builds() {
    let Some(_) = program("make") else { return };
    let site = "
- hosts: all
  gather_facts: no
  vars: { word: a; b }
  handlers: [{ name: mark, shell: echo marked >>ROOT/marks }]
  tasks: [{ make: { chdir: ROOT/source, params: { WORD: '{{ word }}' } }, notify: mark }]";
    // Even `make -q` expands the first line.
    let makefile = "$(shell touch read)\nout: in\n\techo '$(WORD)' >out\n";
    let hosts = "box ansible_connection=local";
    let project = project(&[("site.yml", site), ("hosts", hosts), ("source/Makefile", makefile), ("source/in", "")]);
    project.ok("import ansible site.yml").says("(100%)");
    project.actions();
    assert!(!project.exists("source/read"));
    project.apply();
    project.apply();
    assert_eq!([project.read("source/out"), project.read("marks")], ["a; b\n", "marked\n"]);
    fs::remove_file(project.path("source/out")).unwrap();
    project.apply();
    assert_eq!(project.read("marks"), "marked\nmarked\n");
}
