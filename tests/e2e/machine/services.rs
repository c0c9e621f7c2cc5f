//! A service is as declared only if systemd really treats it so, at the next boot too.

use super::converge;
use super::debian::debian;

#[test]
fn a_service_that_dies_soon_after_its_start_fails_with_that_attempts_log() {
    let Some(debian) = debian() else { return };
    // A stop that meets a restart can miss the shell, and then waits for its timeout.
    let unit =
        r#""[Service]\nRestart=always\nTimeoutStopSec=1\nExecStart=sh -c 'sleep 0.3; cat /run/cause; exit 1'\n""#;
    let project = debian.declare("service", &format!("name: frail, running: true, unit: {unit}"));
    debian.sh("echo the first cause >/run/cause");
    project.run("apply --yes").exits(1).says("did not stay up").says("the first cause");
    debian.sh("systemctl stop frail; echo the second cause >/run/cause; journalctl --sync");
    project.run("apply --yes").exits(1).says("the second cause").never_says("the first cause");
    project.ok("destroy --yes");
}

#[test]
fn init_scripts_and_indirect_units_are_enabled_and_a_static_one_says_that_it_cannot_be() {
    let Some(debian) = debian() else { return };
    debian.sh(
        r"printf '#!/bin/sh\n### BEGIN INIT INFO\n# Provides: legacy\n# Required-Start:\n# Required-Stop:\n# Default-Start: 2 3 4 5\n# Default-Stop: 0 1 6\n### END INIT INFO\n' >/etc/init.d/legacy
        chmod +x /etc/init.d/legacy; update-rc.d legacy defaults; cd /etc/systemd/system
        printf '[Service]\nExecStart=sleep 999\n' | tee lone.service >called.service
        printf '[Install]\nAlso=called.socket\n' >>called.service
        printf '[Socket]\nListenStream=/run/called\n[Install]\nWantedBy=sockets.target\n' >called.socket
        systemctl daemon-reload",
    );
    converge(&debian.project(
        "  a: { kind: machine.service, machine: box, with: { name: legacy, enabled: false } }
  b: { kind: machine.service, machine: box, with: { name: called, enabled: true } }",
    ));
    assert!(debian.holds("! ls /etc/rc2.d/S*legacy && test -L /etc/systemd/system/sockets.target.wants/called.socket"));
    debian.declare("service", "name: lone, enabled: true").run("plan").exits(1).says("nothing starts it");
    debian.declare("service", "name: systemd-journald, enabled: false").run("plan").exits(1).says("masked: true");
}

#[test]
fn enablement_follows_the_unit_file() {
    let Some(debian) = debian() else { return };
    let links = || debian.sh("cd /etc/systemd/system; echo *.wants/roam.service");
    let unit = r#""[Service]\nExecStart=sleep 999\n[Install]\nWantedBy=graphical.target\n""#;
    let project = debian.declare("service", &format!("name: roam, enabled: true, unit: {unit}"));
    converge(&project);
    converge(project.edit("lectern.yaml", "graphical", "multi-user"));
    assert_eq!(links(), "multi-user.target.wants/roam.service");

    debian.sh("echo WantedBy=timers.target >>/etc/systemd/system/roam.service");
    converge(&debian.declare("service", "name: roam, enabled: true"));
    assert_eq!(links(), "multi-user.target.wants/roam.service timers.target.wants/roam.service");
}

#[test]
fn a_job_that_only_its_timer_starts_is_not_enabled() {
    let Some(debian) = debian() else { return };
    let project = debian.project(
        r#"  job: { kind: machine.service, machine: box, with: { name: nightly, enabled: false, unit: "[Service]\nExecStart=true\n" } }
  timer:
    kind: machine.service
    machine: box
    depends_on: [job]
    with: { name: nightly.timer, enabled: true, running: true, unit: "[Timer]\r\nOnCalendar=daily\r\n[Install]\r\nWantedBy=timers.target\r\n" }"#,
    );
    converge(&project);
    assert!(debian.holds("systemctl is-active nightly.timer && systemctl is-enabled nightly.timer"));
    project.ok("destroy --yes");
}

#[test]
fn a_service_that_was_only_overridden_goes_back_to_its_own_definition() {
    let Some(debian) = debian() else { return };
    let unit = |seconds| format!(r"[Service]\nExecStart=sleep {seconds}\n[Install]\nWantedBy=multi-user.target\n");
    debian.sh(&format!("printf '{}' >/lib/systemd/system/stock.service; systemctl -q enable --now stock", unit(901)));
    let command = || debian.sh("tr '\\0' ' ' </proc/$(systemctl show --value -p MainPID stock)/cmdline");
    let project =
        debian.declare("service", &format!("name: stock, running: true, enabled: true, unit: \"{}\"", unit(902)));
    converge(&project);
    assert!(command().contains("902"));
    project.ok("destroy --yes");
    assert!(command().contains("901"));
    assert!(
        debian
            .holds("cd /etc/systemd/system; ! test -e stock.service && test -e multi-user.target.wants/stock.service")
    );
}

#[test]
fn a_failed_start_shows_its_own_journal_from_the_first_line() {
    let Some(debian) = debian() else { return };
    let project = debian.declare("service", r#"name: first-line, running: true, unit: "[Unit]\nDescription=one\n[Service]\nType=oneshot\nExecStart=/bin/false\n""#);
    let shown = |text| project.run("apply --yes").exits(1).stderr.contains(text);
    assert!(shown("Starting first-line.service - one"));
    project.edit("lectern.yaml", "=one\\n[", "=two\\n[");
    assert!(shown("Starting first-line.service - two") && !shown("first-line.service - one"));
    debian.sh("rm /etc/systemd/system/first-line.service; systemctl daemon-reload; systemctl reset-failed");
}
