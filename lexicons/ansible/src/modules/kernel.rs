//! The kernel's parameters, modules, mounts and limits, and SELinux.

use std::collections::BTreeSet;

use lectern_sdk::Json;

use super::shell::{SYSTEM, Shell};
use super::{Call, Step};
use crate::values::expr::{Expr, entry};
use crate::values::possible::{TEXT, as_text};
use crate::{Carried, is_among};

pub fn sysctl(call: &mut Call) -> Carried<()> {
    let (key, value, state) = (call.needed("name key")?, call.take("value val"), call.state("present absent")?);
    let is_live = call.switch("sysctl_set", false)? | call.switch("reload", true)?;
    let value = value.map(|it| if let Expr::Const(Json::Bool(flag)) = it { u8::from(flag).into() } else { it });
    let path = call.take("sysctl_file").unwrap_or("/etc/sysctl.conf".into());
    let escaped = key.literal().map_or(key.clone().filter("regex_escape", []), |it| regex_lite::escape(&it).into());
    let line = value.clone().map(|value| Expr::fill("@=@", [key.clone(), value]));
    let step = Step { identity: Some(key.clone()), ..Step::new("line") }.field("path", Some(path));
    call.add(step.fields([
        ("match", Some(Expr::fill(r"^\s*@\s*=", [escaped]))),
        ("line", line),
        ("state", state.clone()),
    ]))?;
    let is_present = state.map_or(true.into(), |state| state.binary("==", "present"));
    let may_be_unknown = call.switch("ignoreerrors", false)?;
    if !is_live || is_present == false.into() {
        return Ok(());
    }
    let step = if may_be_unknown {
        let mut shell = Shell::about(call, SYSTEM, "name", key);
        shell.set_text(call, "value", value.ok_or("`value` is missing")?);
        shell.guarded("set_parameter", "has_parameter")
    } else {
        Step::about("sysctl", "key", key).fields([("value", value), ("persist", Some(false.into()))])
    };
    call.add(step.only_if(is_present))
}

pub fn mount(call: &mut Call) -> Carried<()> {
    let path = call.needed("path name")?;
    let (source, sort, options) = (call.take("src"), call.take("fstype"), call.take("opts"));
    let is_swap = call.is_always(&path, |it| is_among(it, "none swap"));
    let state = call.needed("state")?;
    let states: Vec<_> = call.possible(&state).iter().map(as_text).collect();
    if !is_swap && states.iter().all(|it| it == TEXT || is_among(it, "mounted absent")) {
        let state = Expr::map([("mounted", "present".into()), ("absent", "absent".into())]).part(state);
        let state = (state != "present".into()).then_some(state);
        call.leave("dump passno");
        let fields = [("source", source), ("fstype", sort), ("options", options), ("state", state)];
        return call.add(Step::about("mount", "path", path).fields(fields));
    }
    let mut shell = Shell::about(call, SYSTEM, "path", path);
    let fields = [("src", source), ("fstype", sort), ("opts", options)];
    for (name, value) in &fields {
        value.iter().for_each(|value| shell.set_text(call, name, value.clone()));
    }
    shell.texts(call, "dump passno fstab");
    shell.flags(call, "backup");
    let mut states = BTreeSet::from_iter(states);
    if is_swap && state.literal().is_none() {
        states.extend(["present".into(), "absent".into()]);
    }
    for (when, state) in states.into_iter().map(|word| (state.clone().binary("==", word.as_str()), word)) {
        let step = match state.as_str() {
            TEXT => return Err("`state` must be known before the run".into()),
            "present" => shell.guarded("set_fstab 1", "is_fstab_done 1"),
            "absent_from_fstab" => shell.guarded("set_fstab 0", "is_fstab_done 0"),
            "absent" if is_swap => shell.guarded("set_fstab 0", "is_fstab_done 0"),
            "unmounted" => shell.guarded(r#"umount -- "$path""#, "! is_mounted"),
            "remounted" => {
                let has_options = entry(&fields, "opts").is_some_and(Option::is_some);
                if !has_options {
                    call.note("if the remount fails, the apply stops, where Ansible unmounts and mounts again");
                }
                shell.always(call, r#"mount -o "remount${opts:+,$opts}" ${fstab:+-T "$fstab"} -- "$path""#)
            }
            "mounted" | "absent" => {
                return Err(format!("`state: {state}` has no counterpart for swap, or beside other states"));
            }
            _ => return Err(format!("`state: {state}` of `mount` has no counterpart")),
        };
        let identity = Expr::text(["src", "path"].into_iter().filter_map(|name| shell.get(name).cloned()));
        call.add(Step { identity: Some(identity), ..step }.only_if(when))?;
    }
    Ok(())
}

pub fn modprobe(call: &mut Call) -> Carried<()> {
    let name = call.needed("name")?;
    let mut shell = Shell::about(call, SYSTEM, "name", name);
    shell.texts(call, "params");
    for (state, when) in call.cases("state", "present")? {
        let step = match state.as_str() {
            // An alias is never listed as loaded.
            "present" => shell.unchecked("load_module", "is_loaded"),
            "absent" => shell.guarded(r#"modprobe -r -- "$name""#, "! is_loaded"),
            _ => return Err(format!("`state: {state}` of `modprobe` has no counterpart")),
        };
        call.add(step.only_if(when))?;
    }
    for (state, when) in call.cases("persistent", "disabled")? {
        let step = match state.as_str() {
            "disabled" => continue,
            "present" => shell.guarded("persist_module", r#"is_loaded_at_boot && has_options "$params""#),
            "absent" => shell.guarded("forget_module", "! is_loaded_at_boot && has_options ''"),
            _ => return Err(format!("`persistent: {state}` of `modprobe` has no counterpart")),
        };
        call.add(step.only_if(when))?;
    }
    Ok(())
}

pub fn pam_limits(call: &mut Call) -> Carried<()> {
    let (mut shell, mut identity) = (Shell::new(call, SYSTEM), Vec::new());
    for name in ["domain", "limit_type", "limit_item", "value"] {
        let value = call.needed(name)?;
        identity.extend((name != "value").then(|| [" ".into(), value.clone()]).into_iter().flatten());
        shell.set_text(call, name, value);
    }
    shell.texts(call, "dest comment");
    shell.flags(call, "use_max use_min backup");
    call.add(Step {
        identity: Some(Expr::text(identity.into_iter().skip(1))),
        ..shell.guarded("set_limit", "has_limit")
    })
}

pub fn pamd(call: &mut Call) -> Carried<()> {
    if call.take("state").is_none_or(|it| it != "absent".into()) {
        return Err("only `state: absent` of `pamd` has a counterpart".into());
    }
    let mut shell = Shell::new(call, SYSTEM);
    for name in ["name", "type", "control", "module_path"] {
        let value = call.needed(name)?;
        shell.set_text(call, name, value);
    }
    shell.texts(call, "path");
    shell.flags(call, "backup");
    call.add(shell.guarded("remove_pam_rule", "lacks_pam_rule"))
}

pub fn selinux(call: &mut Call) -> Carried<()> {
    let state = call.needed("state")?;
    let mut shell = Shell::about(call, SYSTEM, "state", state);
    if call.switch("update_kernel_param", false)? {
        return Err("the argument `update_kernel_param` of `selinux` has no counterpart".into());
    } else if call.task.get("register").is_some() && !call.is_triggered {
        call.result.push(("reboot_required".into(), call.output("json")));
        call.add(shell.probe("show_reboot_required"))?;
    }
    shell.texts(call, "policy configfile/conf/file");
    call.add(shell.guarded("set_selinux", "is_selinux_done"))
}

pub fn seport(call: &mut Call) -> Carried<()> {
    let mut shell = Shell::new(call, SYSTEM);
    shell.lists(call, "ports");
    shell.texts(call, "proto setype");
    shell.flags(call, "reload local ignore_selinux_state");
    if let Some(name) = ["ports", "proto", "setype"].iter().find(|name| shell.get(name).is_none()) {
        return Err(format!("`{name}` is missing"));
    } else if let Some(state) = call.state("present absent")? {
        shell.set("state", state);
    }
    let identity = Expr::text(["ports", "proto"].into_iter().filter_map(|name| shell.get(name).cloned()));
    call.add(Step { identity: Some(identity), ..shell.guarded("set_ports", "are_ports_done") })
}
