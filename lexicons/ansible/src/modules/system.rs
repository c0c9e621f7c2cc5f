//! Services, schedules, the firewall and the machine's settings.

use super::shell::{SYSTEM, Shell};
use super::{Call, Step};
use crate::read::yaml::Node;
use crate::values::expr::{Expr, NULL};
use crate::values::possible::as_text;
use crate::{Carried, is_among};

/// An awk program that puts the job under its mark.
const SET_JOB: &str = r#"$0 == ENVIRON["MARK"] { print; print ENVIRON["JOB"]; getline; found = 1; next }
{ print }
END { if (!found) print ENVIRON["MARK"] "\n" ENVIRON["JOB"] }"#;

/// Whether the task's file reads the `status` of its result. That takes a probe, which most tasks can do without.
fn is_status_read(call: &Call) -> bool {
    let Some(name) = call.task.get("register").and_then(Node::text) else { return false };
    let file = call.cx.place.rsplit_once(':').map_or("", |(file, _)| file);
    let text = call.converter.files.text(file).unwrap_or_default();
    [".status", "['status']", "[\"status\"]"].iter().any(|part| text.contains(&format!("{name}{part}")))
}

pub fn service(call: &mut Call) -> Carried<()> {
    call.ignore("use");
    call.leave("sleep no_block");
    let name = call.take("name service unit");
    if let Some(name) = name.clone().filter(|_| !call.is_triggered && is_status_read(call)) {
        if call.user.is_some() || call.task.get("until").is_some() {
            return Err("the `status` of a service has no counterpart beside `until` or `become_user`".into());
        }
        call.result.push(("status".into(), call.output("json")));
        let probe = Shell::about(call, SYSTEM, "name", name).probe("show_unit");
        call.add(probe)?;
    }
    if call.switch("daemon_reload daemon-reload", false)? {
        let is_current = "! systemctl show --property=NeedDaemonReload '*' | grep -q =yes";
        let reload = Expr::from("systemctl daemon-reload");
        call.add(if call.is_triggered {
            Step::always(reload)
        } else {
            Step::command(reload).field("unless", Some(is_current.into()))
        })?;
    }
    let Some(name) = name else { return Ok(()) };
    let (enabled, masked, states) = (call.flag("enabled"), call.flag("masked"), call.cases("state", "")?);
    let systemctl = |verb: &str| Expr::fill("systemctl @ -- @", [verb.into(), name.clone().quoted()]);
    // A unit has one resource, so a handler or a later task becomes a command.
    let is_command = call.is_triggered || call.holder("service", &name, &true.into()).is_some();
    if !call.is_triggered {
        call.outlast_holders("service", &name, &true.into());
    }
    let mut commands = Vec::new();
    if is_command {
        let is_masked = Expr::fill("test \"$(@)\" = masked", [systemctl("is-enabled")]);
        for (wanted, on, off, is_on) in
            [(&masked, "mask", "unmask", is_masked), (&enabled, "enable", "disable", systemctl("is-enabled --quiet"))]
        {
            let Some(wanted) = wanted.clone() else { continue };
            let is_done = Expr::choose(wanted.clone(), is_on.clone(), Expr::fill("! @", [is_on]));
            commands.push(Step::guarded(name.clone(), Expr::choose(wanted, systemctl(on), systemctl(off)), is_done));
        }
    }
    let mut running = None;
    for (state, when) in states {
        let is_active = systemctl("is-active --quiet");
        let command = match state.as_str() {
            "" => continue,
            "started" | "running" | "stopped" if !is_command => {
                let wanted = Expr::from(state != "stopped");
                running = Some(Expr::choose(when, wanted, running.unwrap_or(NULL)));
                continue;
            }
            "started" | "running" => Step::guarded(name.clone(), systemctl("start"), is_active),
            "stopped" => Step::guarded(name.clone(), systemctl("stop"), Expr::fill("! @", [is_active])),
            "restarted" | "reloaded" => {
                if !call.is_triggered {
                    call.note(format!("the service is {state} on every apply, as under Ansible, so no plan is empty"));
                }
                let verb = if state == "restarted" { "restart" } else { "reload-or-restart" };
                Step { identity: Some(name.clone()), ..Step::always(systemctl(verb)) }
            }
            other => return Err(format!("`state: {other}` of a service has no counterpart")),
        };
        commands.push(command.only_if(when));
    }
    if !is_command && (running.is_some() || enabled.is_some() || masked.is_some()) {
        call.add(Step::about("service", "name", name).fields([
            ("running", running),
            ("enabled", enabled),
            ("masked", masked),
        ]))?;
    }
    call.steps.extend(commands);
    Ok(())
}

/// The job stays where Ansible keeps it. `machine.cron` would add a second one on a machine that Ansible has set up.
pub fn cron(call: &mut Call) -> Carried<()> {
    let (name, user) = (call.needed("name")?, call.take("user").or(call.user.take()));
    call.user = None;
    let times = ["minute", "hour", "day dom", "month", "weekday dow"]
        .map(|names| call.take(names).map_or("*".into(), |it| call.or_else(it, "*".into())));
    let schedule =
        call.take("special_time").map_or_else(|| Expr::fill("@ @ @ @ @", times), |it| Expr::text(["@".into(), it]));
    let prefix = Expr::from(if call.switch("disabled", false)? { "#" } else { "" });
    let (job, file) = (call.take("job value").unwrap_or("".into()), call.take("cron_file"));
    let (line, read, write) = match file {
        Some(file) => {
            let is_absolute = call.is_always(&file, |it| it.starts_with('/'));
            let path = if is_absolute { file } else { Expr::fill("/etc/cron.d/@", [file]) }.quoted();
            let line = Expr::fill("@@ @ @", [prefix, schedule, user.unwrap_or("root".into()), job]);
            (line, Expr::fill("cat @", [path.clone()]), Expr::fill("cat >@", [path]))
        }
        None => {
            let crontab = user.map_or("crontab".into(), |user| Expr::fill("crontab -u @", [user.quoted()]));
            (
                Expr::fill("@@ @", [prefix, schedule, job]),
                Expr::fill("@ -l", [crontab.clone()]),
                Expr::fill("@ -", [crontab]),
            )
        }
    };
    for (state, when) in call.cases("state", "present")? {
        let (program, is_done) = match state.as_str() {
            "present" => (SET_JOB, r#"@ 2>/dev/null | grep -xF -A1 -e "$MARK" | grep -qxF -e "$JOB""#),
            _ => (r#"$0 == ENVIRON["MARK"] { getline; next } { print }"#, r#"! @ 2>/dev/null | grep -qxF -e "$MARK""#),
        };
        let command = Expr::fill(
            "jobs=$(@ 2>/dev/null | awk '@')\nprintf '%s\\n' \"$jobs\" | @",
            [read.clone(), program.into(), write.clone()],
        );
        let variables = Expr::map([("MARK", Expr::text(["#Ansible: ".into(), name.clone()])), ("JOB", line.clone())]);
        let step = Step::guarded(name.clone(), command, Expr::fill(is_done, [read.clone()]));
        call.add(step.field("env", Some(variables)).only_if(when))?;
    }
    Ok(())
}

pub fn ufw(call: &mut Call) -> Carried<()> {
    let direction = call.take("direction").map(|it| call.constant(&it, "direction")).transpose()?;
    let mut settings = Step::new("ufw");
    if let Some(policy) = call.take("default policy") {
        let field = match direction.as_deref() {
            Some("out" | "outgoing") => "outgoing",
            Some("routed") => "routed",
            _ => "incoming",
        };
        settings = settings.field(field, Some(policy));
    }
    if let Some(level) = call.take("logging") {
        let word = |flag: bool| Expr::from(if flag { "on" } else { "off" });
        settings = settings.field(
            "logging",
            Some(if let Expr::Const(lectern_sdk::Json::Bool(flag)) = level { word(flag) } else { level }),
        );
    }
    if let Some(state) = call.take("state") {
        if !call.is_always(&state, |it| is_among(it, "enabled disabled")) {
            return Err("of the states of `ufw`, only `enabled` and `disabled` have a counterpart".into());
        }
        call.note("Lectern refuses to turn the firewall on before a rule allows its own connection");
        settings = settings.field("enabled", Some(state.binary("==", "enabled")));
    }
    if let Some(rule) = call.take("rule") {
        let step = Step::new("ufw_rule").field("rule", Some(rule));
        let step = call.pass(
            step,
            "port/to_port proto/protocol from/from_ip/src from_port to/to_ip/dest app/name interface/if comment",
        );
        let step = call
            .pass_flags(step, "route log")
            .field("direction", direction.map(|it| if it.starts_with("out") { "out" } else { "in" }.into()));
        let state = call
            .flag("delete")
            .map(|it| Expr::choose(call.or_else(it, false.into()), "absent".into(), "present".into()));
        let identity = Expr::text(step.with.iter().map(|(_, value)| value.clone()));
        call.add(Step { identity: Some(identity), ..step }.field("state", state))?;
    }
    call.steps.extend((!settings.with.is_empty()).then_some(settings));
    Ok(())
}

pub fn firewalld(call: &mut Call) -> Carried<()> {
    let found = ["port", "service", "source", "rich_rule"].into_iter().find_map(|name| Some((name, call.take(name)?)));
    let (sort, value) =
        found.ok_or("`firewalld` has a counterpart only for a port, a service, a source or a rich rule")?;
    let zone = call.take("zone").map_or("".into(), |zone| Expr::fill(" --zone=@", [zone.quoted()]));
    let is_permanent = call.switch("permanent", false)?;
    let is_immediate = call.switch("immediate", false)? || !is_permanent;
    for (state, when) in call.cases("state", "enabled")? {
        let is_on = is_among(&state, "enabled present");
        for (_, scope) in
            [(is_permanent, " --permanent"), (is_immediate, "")].into_iter().filter(|(is_wanted, _)| *is_wanted)
        {
            let command = |verb: &str| {
                let option = format!("{verb}-{}", sort.replace('_', "-"));
                Expr::fill("firewall-cmd@@ --@=@", [scope.into(), zone.clone(), option.into(), value.clone().quoted()])
            };
            let is_done = if is_on { command("query") } else { Expr::fill("! @", [command("query")]) };
            call.add(
                Step::guarded(value.clone(), command(if is_on { "add" } else { "remove" }), is_done)
                    .only_if(when.clone()),
            )?;
        }
    }
    Ok(())
}

pub fn reboot(call: &mut Call) -> Carried<()> {
    call.leave("msg reboot_timeout connect_timeout pre_reboot_delay post_reboot_delay test_command");
    let needed = Expr::all(std::mem::take(&mut call.conditions));
    if needed == true.into() && !call.is_triggered {
        call.note("the machine is rebooted on every apply, as under Ansible");
    }
    // A trigger reboots whatever `needed` says.
    let when = if call.is_triggered { needed.clone() } else { true.into() };
    let command = match (call.take("reboot_command"), call.list("search_paths")) {
        (Some(_), Some(_)) => {
            return Err("`search_paths` has no counterpart beside `reboot_command`; give that a full path".into());
        }
        (None, Some(folders)) => {
            let path = folders.filter("join", [":".into()]).quoted();
            Some(Expr::fill(r#"program=$(PATH=@; command -v shutdown) && "$program" -r now"#, [path]))
        }
        (command, None) => command,
    };
    let step = Step::new("reboot").fields([("command", command), ("needed", Some(needed))]);
    call.add(step.only_if(when))
}

/// Modules that are one command and one check.
pub fn setting(call: &mut Call) -> Carried<()> {
    let name = call.needed("name")?;
    let is_on = match call.module {
        "seboolean" => call.switch("state", true)?,
        _ => call
            .state("present absent")?
            .is_none_or(|state| call.possible(&state).iter().map(as_text).all(|it| it == "present")),
    };
    let (command, is_done) = match (call.module, is_on) {
        ("hostname", true) => (r#"hostnamectl set-hostname -- "$NAME""#, r#"test "$(hostnamectl --static)" = "$NAME""#),
        ("timezone", true) => {
            (r#"timedatectl set-timezone -- "$NAME""#, r#"test "$(timedatectl show -p Timezone --value)" = "$NAME""#)
        }
        ("apache2_module", true) => (r#"a2enmod -q "$NAME""#, r#"test -e "/etc/apache2/mods-enabled/$NAME.load""#),
        ("apache2_module", false) => (r#"a2dismod -q "$NAME""#, r#"! test -e "/etc/apache2/mods-enabled/$NAME.load""#),
        ("seboolean", _) if !call.switch("persistent", false)? => {
            return Err("`seboolean` has a counterpart only with `persistent`".into());
        }
        ("seboolean", true) => (r#"setsebool -P "$NAME" on"#, r#"getsebool "$NAME" | grep -q 'on$'"#),
        ("seboolean", false) => (r#"setsebool -P "$NAME" off"#, r#"getsebool "$NAME" | grep -q 'off$'"#),
        ("locale_gen", true) => (
            "lines=$(awk '$1 == \"#\" && $2 == ENVIRON[\"NAME\"] && NF == 3 { $0 = $2 \" \" $3 } { print }' \
             /etc/locale.gen)\n\
             printf '%s\\n' \"$lines\" >/etc/locale.gen\nlocale-gen",
            r#"locale -a | grep -qixF "$(printf %s "$NAME" | sed 's/UTF-8/utf8/')""#,
        ),
        _ => return Err(format!("this `state` of `{}` has no counterpart", call.module)),
    };
    if call.possible(&name).iter().any(|it| it.is_array()) {
        return Err(format!("`{}` has a counterpart only for one name", call.module));
    }
    call.add(
        Step::guarded(name.clone(), command.into(), is_done.into()).field("env", Some(Expr::map([("NAME", name)]))),
    )
}
