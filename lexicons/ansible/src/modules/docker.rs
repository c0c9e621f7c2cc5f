//! Docker's containers, images, networks and volumes, through the machine's `docker` command.

use lectern_sdk::Json;

use super::Call;
use super::shell::{DOCKER, Shell, check_change_is_unused, words};
use crate::values::bindings::ROOT;
use crate::values::expr::{Expr, NULL, Op};
use crate::values::possible::{as_flag, as_text, is_text};
use crate::{Carried, is_among};

fn named(call: &mut Call, names: &str) -> Carried<Shell> {
    let name = call.needed(names)?;
    call.ignore("timeout debug");
    Shell::about(call, DOCKER, "name", name).with_environment(call)
}

fn unknown_state(call: &Call, state: &str) -> String {
    format!("`state: {state}` of `{}` has no counterpart", call.module)
}

/// Whether `test` holds for the value, or for any item or entry of it.
fn may_hold(call: &Call, value: &Expr, test: impl Fn(&Json) -> bool) -> bool {
    call.possible(value).iter().any(|it| match it {
        Json::Array(items) => items.iter().any(&test),
        Json::Object(map) => map.values().any(&test),
        _ => test(it),
    })
}

fn take_process(call: &mut Call, shell: &mut Shell) -> Carried<()> {
    if let Some(command) = call.take("command") {
        let command = call.or_else(command, "".into());
        let (possible, split) = (call.possible(&command), command.clone().filter("command_line", []));
        let line = if possible.iter().all(is_text) {
            split
        } else if possible.iter().all(Json::is_array) {
            words(command)
        } else {
            Expr::choose(command.clone().test("string"), split, words(command))
        };
        shell.set("command", line);
    }
    if let Some(entrypoint) = call.list("entrypoint") {
        if call.possible(&entrypoint).iter().any(|it| it.as_array().is_some_and(|all| all.len() != 1)) {
            return Err("only an `entrypoint` of one word has a counterpart".into());
        }
        shell.set("entrypoint", words(entrypoint));
    }
    if let Some(variables) = call.take("env") {
        if may_hold(call, &variables, |it| as_text(it).contains('\n')) {
            return Err("a variable with a line break has no counterpart in a container".into());
        }
        shell.set_pairs(call, "env", variables);
    }
    shell.texts(call, "hostname user working_dir");
    shell.flags(call, "privileged read_only init tty interactive");
    Ok(())
}

fn take_surroundings(call: &mut Call, shell: &mut Shell) -> Carried<()> {
    if let Some(volumes) = call.list("volumes") {
        if may_hold(call, &volumes, |it| as_text(it).starts_with(['.', '~'])) {
            return Err("a volume needs an absolute path or a name".into());
        }
        shell.set("volumes", words(volumes));
    }
    if let Some(networks) = call.take("networks") {
        if may_hold(call, &networks, |it| {
            !it.is_null() && it.as_object().is_none_or(|it| it.keys().any(|key| key != "name"))
        }) {
            return Err("of a container's `networks`, only the `name` has a counterpart".into());
        }
        let name = Expr::op(Op::Named("attribute".into()), vec!["name".into()]);
        shell.set("networks", words(call.or_else(networks, Expr::list([])).filter("map", [name])));
    }
    if let Some(labels) = call.take("labels") {
        if may_hold(call, &labels, Json::is_boolean) {
            return Err("a label must be text".into());
        }
        shell.set_pairs(call, "labels", labels);
    }
    shell.lists(call, "published_ports/ports exposed_ports/exposed/expose volumes_from");
    shell.texts(call, "network_mode restart_policy restart_retries");
    Ok(())
}

pub fn container(call: &mut Call) -> Carried<()> {
    let mut shell = named(call, "name")?;
    shell.texts(call, "image");
    take_process(call, &mut shell)?;
    take_surroundings(call, &mut shell)?;
    for name in ["detach", "keep_volumes", "networks_cli_compatible"] {
        if !call.switch(name, true)? {
            return Err(format!("`{name}: false` has no counterpart"));
        }
    }
    if call.take("container_default_behavior").is_some_and(|it| it != "no_defaults".into()) {
        return Err("only the `container_default_behavior` `no_defaults` has a counterpart".into());
    }
    let pull =
        call.take("pull").map(|it| call.converter.constant(call.cx, &it).ok_or("`pull` must be known before the run"));
    let pull = match pull.transpose()?.filter(|it| !it.is_null()) {
        Some(it) => as_flag(&it).map_or(as_text(&it), |is_on| if is_on { "always" } else { "missing" }.into()),
        None => "missing".into(),
    };
    if pull != "missing" {
        shell.set("pull", pull.as_str().into());
    }
    let (recreates, restarts) = (call.switch("recreate", false)?, call.switch("restart", false)?);
    for (name, _) in [("recreate", recreates), ("restart", restarts)].into_iter().filter(|(_, is_on)| *is_on) {
        shell.set(name, true.into());
    }
    for (state, when) in call.cases("state", "started")? {
        shell.set("state", state.as_str().into());
        let step = match state.as_str() {
            "absent" => shell.guarded("! has_container || remove_container", "! has_container"),
            _ if !is_among(&state, "present started stopped") => return Err(unknown_state(call, &state)),
            _ if recreates || (restarts && state == "started") => shell.always(call, "set_container"),
            _ if pull == "always" => check_change_is_unused(call).map(|()| shell.always(call, "set_container"))?,
            _ => shell.unchecked("set_container", "is_container_done"),
        };
        call.add(step.only_if(when))?;
    }
    Ok(())
}

fn take_build(call: &mut Call, shell: &mut Shell, build: Expr) -> Carried<()> {
    let Expr::Map(options) = build else { return Err("`build` must be written out".into()) };
    for (name, value) in options.into_iter().filter(|(_, value)| *value != NULL) {
        match name.as_str() {
            "path"
                if call
                    .possible(&value)
                    .iter()
                    .any(|it| as_text(it).contains(['~', '$']) || as_text(it).contains("://")) =>
            {
                return Err("the `path` of a build must be a folder, without `~` or `$`".into());
            }
            "path" if call.cx.scope != ROOT && !call.is_always(&value, |it| it.starts_with(['/', '\0'])) => {
                return Err("in a role, the `path` of a build must be absolute".into());
            }
            "path" | "dockerfile" | "target" => shell.set_text(call, &name, value),
            "pull" | "nocache" | "rm" => {
                shell.set(&name, call.or_else(value, (name == "rm").into()).filter("ansible.builtin.bool", []))
            }
            "args" => shell.set_pairs(call, "args", value),
            _ => return Err(format!("`build.{name}` has no counterpart")),
        }
    }
    shell.get("path").map(drop).ok_or("`build.path` is missing".into())
}

pub fn image(call: &mut Call) -> Carried<()> {
    let mut shell = named(call, "name")?;
    shell.texts(call, "tag source load_path");
    shell.flags(call, "force_absent");
    if let Some(build) = call.take("build") {
        take_build(call, &mut shell, build)?;
    }
    let is_forced = call.switch("force_source", false)?;
    for (state, when) in call.cases("state", "present")? {
        let step = match state.as_str() {
            "absent" => shell.guarded("remove_image", "! has_image"),
            "present" if shell.get("source").is_none() => return Err("`source` is missing".into()),
            "present" if is_forced => check_change_is_unused(call).map(|()| shell.always(call, "get_image"))?,
            "present" => shell.guarded("get_image", "has_image"),
            _ => return Err(unknown_state(call, &state)),
        };
        call.add(step.only_if(when))?;
    }
    Ok(())
}

/// `docker_network` and `docker_volume`.
pub fn network_or_volume(call: &mut Call) -> Carried<()> {
    let is_network = call.module == "docker_network";
    let mut shell = named(call, "name network_name volume_name")?;
    shell.texts(call, "driver");
    for (state, when) in call.cases("state", "present")? {
        let step = match (state.as_str(), is_network) {
            ("present", true) => shell.guarded("create_network", "has_network"),
            ("absent", true) => shell.guarded("remove_network", "! exists network"),
            ("present", false) => {
                shell.guarded(r#"docker volume create "--driver=${driver:-local}" -- "$name""#, "exists volume")
            }
            ("absent", false) => shell.guarded(r#"docker volume rm -- "$name""#, "! exists volume").loses_data(true),
            _ => return Err(unknown_state(call, &state)),
        };
        call.add(step.only_if(when))?;
    }
    Ok(())
}
