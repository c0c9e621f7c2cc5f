//! ufw on a machine of its own. Lectern comes from a second network namespace inside it, since ufw lets loopback pass.

use super::converge;
use super::debian::{Debian, own_debian};

fn machine_with_an_outside() -> Option<Debian> {
    let debian = own_debian()?;
    debian.sh("ip netns add outside; ip link add door type veth peer name far netns outside
        ip address add 10.9.0.1/24 dev door; ip address add fd09::1/64 dev door nodad; ip link set door up
        ip -n outside address add 10.9.0.2/24 dev far; ip -n outside address add fd09::2/64 dev far nodad
        ip -n outside link set far up
        printf 'Port 22\\nPort 2222\\n' >/etc/ssh/sshd_config.d/ports.conf; systemctl restart ssh");
    Some(debian)
}

/// For a closed port to answer at once, the firewall has to reject and not drop.
fn is_open(debian: &Debian, port: u16) -> bool {
    debian.holds(&format!("ip netns exec outside bash -c ': </dev/tcp/10.9.0.1/{port}'"))
}

fn rule(id: &str, with: &str) -> String {
    format!("  {id}: {{ kind: machine.ufw_rule, machine: box, with: {{ {with} }} }}\n")
}

fn firewall(after: &str, with: &str) -> String {
    format!("  wall: {{ kind: machine.ufw, machine: box, depends_on: [{after}], with: {{ {with} }} }}\n")
}

const CUT_OFF: &str = "would cut off Lectern's own connection";

#[test]
fn the_firewall_lives_on_debian_and_never_cuts_off_the_connection() {
    let Some(debian) = machine_with_an_outside() else { return };
    let door = debian.door_through("ip netns exec outside busybox nc 10.9.0.1 2222");
    let rules = || debian.sh("ufw show added | sed 1d");
    let is_active = || debian.holds("ufw status | grep 'Status: active'");
    let wall = firewall("ssh", "enabled: true, incoming: reject, logging: 'off'");
    let project = debian.project_behind(&door, &(rule("ssh", "app: OpenSSH") + &wall));

    // The usual port is not the one in use.
    project.run("apply --yes").exits(1).says(CUT_OFF).says("from 10.9.0.2 to port 2222 of 10.9.0.1");
    assert!(!is_active() && debian.holds("grep 'INPUT_POLICY=.DROP' /etc/default/ufw"));
    converge(project.edit(
        "lectern.yaml",
        "app: OpenSSH",
        "port: 2222, proto: tcp, from: 10.9.0.77/24, comment: for us",
    ));
    let ours = "ufw allow from 10.9.0.0/24 to any port 2222 proto tcp comment 'for us'";
    assert!(is_active() && is_open(&debian, 2222) && !is_open(&debian, 22));
    assert_eq!(rules(), ours);

    // A change, a removal and an addition that would each end the connection.
    let declared = project.read("lectern.yaml");
    let before = debian.snapshot();
    project.edit("lectern.yaml", "port: 2222", "rule: deny, port: 2222").run("plan").exits(1).says(CUT_OFF);
    project.write("lectern.yaml", declared.clone() + &rule("no", "rule: deny, interface: door, first: true"));
    project.run("apply --yes").exits(1).says(CUT_OFF);
    project.write("lectern.yaml", &declared).edit("lectern.yaml", "port: 2222", "state: absent, port: 2222");
    project.run("apply --yes").exits(1).says(CUT_OFF);
    assert!(debian.snapshot() == before, "a refusal changed the machine's files");
    project.write("lectern.yaml", &declared).edit("lectern.yaml", "10.9.0.77/24", "10.8.0.0/24");
    project.run("apply --yes").exits(1).says(CUT_OFF);
    assert!(rules().contains(ours) && is_open(&debian, 2222));

    // Two rules let it in, and both go at once.
    let twins = rule("one", "port: '2000:2300,80', proto: tcp") + &rule("two", "interface: door, to: 10.9.0.1");
    let bare = declared.split("resources:").next().unwrap().to_string() + "resources:\n";
    let others =
        rule("late", "rule: deny, port: 2222, proto: udp, log: true, first: true") + &rule("named", "port: ssh");
    converge(project.write("lectern.yaml", bare.clone() + &twins + &others + &wall.replace("ssh", "one, two")));
    assert!(
        rules().starts_with("ufw deny log 2222/udp\n") && !rules().contains("10.9.0.0") && !rules().contains("10.8.")
    );
    project
        .write("lectern.yaml", bare.clone() + &others + &wall.replace("ssh", ""))
        .run("apply --yes")
        .exits(1)
        .says(CUT_OFF);
    assert!(is_open(&debian, 2222));

    // Tampering, and a rule that was there first.
    debian.sh("ufw allow 2222/tcp; ufw reject 22/tcp; ufw default allow incoming; ufw disable");
    project.write("lectern.yaml", bare.clone() + &others + &rule("ssh", "port: 2222, proto: tcp") + &wall);
    project.run("drift").exits(2).says("named@box").says("wall@box");
    converge(&project);
    assert!(is_active() && is_open(&debian, 22) && debian.holds("iptables -S | grep 'ufw-reject-input -j REJECT'"));
    for words in
        [&["reset"][..], &["--force", "reset"], &["disable"], &["delete", "allow", "2222/tcp"], &["allow", "1"]]
    {
        debian.misuse_read("show-firewall", &[&["check=yes", "enabled=no", "--"], words].concat());
    }
    assert!(is_active());
    project.ok("destroy --yes");
    assert!(!is_active());
    assert_eq!(rules(), "ufw allow 2222/tcp");

    the_connection_is_followed_over_ipv6_and_through_rules_written_by_hand(&debian);
    a_rule_is_known_by_its_verdict_and_in_any_case(&debian);
    a_comment_may_be_a_keyword_and_outlasts_a_new_verdict(&debian);
}

fn a_comment_may_be_a_keyword_and_outlasts_a_new_verdict(debian: &Debian) {
    debian.sh("ufw allow from 10.6.0.3 comment 'by hand'");
    let rules = rule("log", "from: 10.6.0.1, comment: log")
        + &rule("in", "from: 10.6.0.2, comment: in")
        + &rule("kept", "from: 10.6.0.3, rule: limit");
    let project = debian.project(&rules);
    converge(&project);
    let added = debian.sh("ufw show added");
    for rule in ["10.6.0.1 comment 'log '", "10.6.0.2 comment 'in '", "limit from 10.6.0.3 comment 'by hand'"] {
        assert!(added.contains(rule), "{added}");
    }
    project.edit("lectern.yaml", "comment: in", "route: true, comment: in").run("plan").exits(1).says("a direction");
}

fn a_rule_is_known_by_its_verdict_and_in_any_case(debian: &Debian) {
    debian.sh("ufw deny from 10.7.0.1; ufw allow from 10.7.0.2 to any app OpenSSH");
    let rules = rule("closed", "from: 10.7.0.1, state: absent")
        + &rule("lower", "from: 10.7.0.2, app: openssh, state: absent")
        + &rule("ipv4", "proto: igmp");
    debian.project(&rules).apply().says("the `deny` rule for");
    let left = debian.sh("ufw show added");
    assert!(left.contains("deny from 10.7.0.1") && !left.contains("10.7.0.2") && left.contains("igmp"), "{left}");
}

fn the_connection_is_followed_over_ipv6_and_through_rules_written_by_hand(debian: &Debian) {
    let door = debian.door_through("ip netns exec outside busybox nc fd09::1 22");
    let project = debian.project_behind(&door, &firewall("", "enabled: true, outgoing: deny"));
    debian.sh("ufw allow from 0.0.0.0/0 to any port 22; ufw allow from fd09::3");
    project.run("apply --yes").exits(1).says(CUT_OFF).says("from fd09::2 to port 22");
    debian.sh("ufw limit from fd09::/64 to any app OpenSSH; sed -i s/IPV6=yes/IPV6=no/ /etc/default/ufw");
    project.run("plan").exits(1).says(CUT_OFF);
    debian.sh("sed -i s/IPV6=no/IPV6=yes/ /etc/default/ufw
        sed -i.bak '/^COMMIT/i -A ufw6-before-input -p tcp ! -s fd09::7 -j DROP' /etc/ufw/before6.rules");
    project.run("plan").exits(1).says(CUT_OFF);
    assert!(debian.holds("ufw status | grep inactive"));
    debian.sh("mv /etc/ufw/before6.rules.bak /etc/ufw/before6.rules");
    converge(&project);
    assert!(debian.holds("ip6tables -S | grep 'P OUTPUT DROP'"));
}
