//! Packages, and where they come from. A task becomes a kind where one does its work, and otherwise a command.

mod alternatives;
mod apt;
mod apt_sources;
mod builds;
mod dnf;
mod languages;
mod script;
mod zypper;

use std::collections::BTreeSet;

use lectern_sdk::Json;

use self::script::{drop_unused, possible_items, uses_any, with_variables, words};
use super::{Call, Module, Step};
use crate::read::paths;
use crate::values::expr::{Expr, NULL};
use crate::values::possible::{as_text, is_text};
use crate::{Carried, is_among};

const STATES: &str = "present absent latest installed=present removed=absent";

/// Takes the names with spaces between them, and whether to refresh the index.
type Command = fn(&mut Call, Expr, bool) -> Carried<()>;

pub fn find(name: &str) -> Option<Module> {
    Some(match name {
        "package" | "apt" | "dnf" | "yum" | "apk" => package,
        "apt_key" => apt_sources::key,
        "apt_repository" => apt_sources::repository,
        "deb822_repository" => apt_sources::deb822_repository,
        "dpkg_selections" => apt::dpkg_selections,
        "debconf" => apt::debconf,
        "rpm_key" => dnf::rpm_key,
        "dnf_config_manager" => dnf::config_manager,
        "zypper" => zypper::package,
        "zypper_repository" => zypper::repository,
        "alternatives" => alternatives::alternatives,
        "make" => builds::make,
        "composer" => builds::composer,
        "pip" => languages::pip,
        "npm" => languages::npm,
        "gem" => languages::gem,
        _ => return None,
    })
}

/// Whether a name such as `tool-1.2` or `tool-1.2-3.el9` ends in a version.
fn has_rpm_version(name: &str) -> bool {
    let is_number = |part: &str| part.starts_with(|c: char| c.is_ascii_digit());
    let mut parts = name.split('-').skip(1).collect::<Vec<_>>().into_iter().rev().take_while(|it| is_number(it));
    parts.any(|it| it.contains('.'))
}

/// The command for named packages that `machine.package` cannot manage as the task asks.
fn command_for(call: &Call) -> Carried<Option<Command>> {
    let Some(names) = call.given("name pkg package").last() else { return Ok(None) };
    let (all, module) = (possible_items(call, names), call.module);
    let has = |test: &dyn Fn(&str) -> bool| all.iter().any(|it| test(it));
    let has_pattern = has(&|it| it != "*" && it.contains(['*', '?', '[', '>']));
    let is_single =
        call.possible(names).iter().all(|it| is_text(it) && !it.as_str().is_some_and(|it| it.contains(',')));
    let has_apt_names = has(&|it| it.contains('=')) && (has_pattern || !is_single);
    let is_rpm = is_among(module, "dnf yum");
    let downgrades = uses_any(call, "allow_downgrade allow-downgrade allow_downgrades allow-downgrades");
    let for_apt = has_apt_names
        || (module == "apt" && (has_pattern || downgrades || call.is_triggered))
        || apt::needs_command(call);
    let for_dnf = uses_any(call, dnf::OWN)
        || (is_rpm && (call.is_triggered || has_pattern || downgrades || has(&|it| it == "*" || has_rpm_version(it))))
        || call.given("install_weak_deps").next().is_some();
    if is_among(module, "apt package") && for_apt && !has(&|it| it == "*") {
        Ok(Some(apt::command))
    } else if is_rpm && has(&|it| it.starts_with('@') && it.contains(' ')) {
        Err("a group of packages with a space in its name has no counterpart".into())
    } else if !(is_rpm || module == "package") || !for_dnf || has(&|it| it.ends_with(".rpm")) {
        Ok(None)
    } else if has(&|it| it.starts_with('@') || it.contains("://") || it.contains(['<', '>', '='])) {
        Err("with these arguments, a group, an address or a range of versions has no counterpart".into())
    } else {
        Ok(Some(dnf::command))
    }
}

fn package(call: &mut Call) -> Carried<()> {
    let (updates, age) = (call.switch("update_cache update-cache", false)?, call.number("cache_valid_time"));
    call.ignore("force_apt_get lock_timeout update_cache_retries update_cache_retry_max_delay use use_backend");
    if let Some(what) = call.take("list") {
        return dnf::list(call, &what);
    } else if call.module == "apt" {
        apt::clean(call)?;
    }
    let is_usual =
        |options: &str| options.split(',').collect::<BTreeSet<_>>() == apt::USUAL_DPKG_OPTIONS.split(',').collect();
    if call.given("dpkg_options").all(|it| it.literal().is_some_and(|it| is_usual(&it))) {
        call.ignore("dpkg_options");
    }
    if let Some(command) = command_for(call)? {
        call.converter.wants_index |= (updates || age.is_some()) && !call.is_triggered;
        let names = words(call, "name pkg package").ok_or("`name` is missing")?;
        return command(call, names, updates || call.converter.wants_index);
    }
    call.leave("autoclean allow_downgrade");
    let (names, upgrade, autoremove) =
        (call.names("name pkg package"), call.take("upgrade"), call.switch("autoremove", false)?);
    let recommends = call.flag("install_recommends install-recommends").map(|it| call.or_else(it, true.into()));
    if let Some(deb) = call.take("deb") {
        call.state("present")?;

        let mut path = deb.clone();
        if call.is_always(&deb, |it| it.contains("://")) {
            path = Expr::fill(
                "/var/cache/apt/@",
                [deb.literal().map_or(deb.clone().filter("basename", []), |it| paths::file_name(&it).into())],
            );
            call.note("the package is downloaded to /var/cache/apt, and kept there");
            call.add(Step::about("download", "path", path.clone()).field("url", Some(deb)))?;
        }
        return call.add(Step::about("deb", "path", path).field("recommends", recommends));
    }
    let is_file = |name: &Expr| !call.possible(name).is_empty() && call.is_always(name, |it| it.ends_with(".rpm"));
    if let Some(file) = names.clone().filter(|it| is_among(call.module, "dnf yum package") && is_file(it)) {
        return match updates || autoremove {
            true => Err("`update_cache` and `autoremove` have no counterpart beside an `.rpm` file".into()),
            false => dnf::rpm_file(call, file),
        };
    }
    let is_everything = names == Some("*".into()) && call.module == "apt" && call.state("latest")?.is_some();
    let upgrade =
        upgrade.or(is_everything.then(|| "safe".into())).map(|it| match call.converter.constant(call.cx, &it) {
            Some(Json::Bool(upgrades)) => Ok(if upgrades { "safe" } else { "none" }),
            Some(word) if is_among(&as_text(&word), "dist full") => Ok("full"),
            Some(word) => Ok(if is_among(&as_text(&word), "no false") { "none" } else { "safe" }),
            None => Err("`upgrade` must be known before the run"),
        });
    let upgrade = upgrade.transpose()?.filter(|it| *it != "none");
    call.converter.wants_index |= (updates || age.is_some()) && !call.is_triggered;
    let updates = updates || (call.converter.wants_index && names.is_some());
    let refreshes_dnf = is_among(call.module, "dnf yum") && updates && !autoremove;
    match names.filter(|_| !is_everything) {
        Some(names) => install(call, names, recommends, age, updates)?,
        None if refreshes_dnf && call.is_triggered => {
            let step = with_variables(call, Step::always(dnf::REFRESH.into()), vec![("OPTIONS", "".into())])?;
            call.add(Step { is_preparation: true, ..step })?;
        }
        None if !is_among(call.module, "apt package") && !refreshes_dnf => {
            return Err(format!("`{}` has a counterpart only with `name`", call.module));
        }
        None if call.is_triggered && updates => call.add(Step::always("apt-get update".into()))?,
        None if updates || age.is_some() => {
            call.ignore("state");
            call.note("this needs no resource: what uses the index refreshes it first, once it is an hour old");
        }
        None => {}
    }
    if upgrade.is_some() || autoremove {
        call.steps.extend(
            (upgrade.is_some() && call.converter.wants_index)
                .then(|| Step { is_preparation: true, ..Step::new("package_index") }),
        );
        let step = Step::new("upgrade").field("packages", Some(upgrade.unwrap_or("none").into()));
        let step = call.pass_flags(step.field("autoremove", autoremove.then(|| true.into())), "purge");
        call.add(step)?;
    }
    Ok(())
}

fn install(call: &mut Call, names: Expr, recommends: Option<Expr>, age: Option<Expr>, updates: bool) -> Carried<()> {
    let state = call.state(STATES)?;
    if call.switch("purge", false)? && state.as_ref().is_some_and(|it| it.literal().is_none_or(|it| it == "absent")) {
        call.note("a removed package keeps its configuration, despite `purge`");
    }
    for own in [apt::OWN, dnf::OWN] {
        if !uses_any(call, own) {
            drop_unused(call, own);
        }
    }
    let is_latest = state.as_ref().is_some_and(|state| call.possible(state).contains(&"latest".into()));
    if is_latest && updates && age.is_none() {
        call.note("`latest` compares with an index that is refreshed once it is an hour old, not on every apply");
    }
    let age = age.or((is_latest && updates).then(|| 3600.into()));
    let (mut names, mut version) = (names, None);
    // One `NAME=VERSION` has a field of its own.
    if let Some((name, wanted)) = names.literal().as_deref().and_then(|it| it.split_once('=')) {
        (names, version) = (name.into(), Some(wanted.into()));
    } else if !call.is_always(&names, |it| !it.contains('=')) {
        let has_version = Expr::from("=").binary("in", names.clone());
        let parts = names.filter("split", ["=".into()]);
        (names, version) = (parts.clone().part(0), Some(Expr::choose(has_version, parts.part(1), NULL)));
    }
    let may_be_empty = call.possible(&names).contains(&Json::Array(Vec::new()));
    let when = if may_be_empty { names.clone().filter("length", []).binary(">", 0) } else { true.into() };
    let step = Step::about("package", "name", names).only_if(when);
    call.add(step.fields([("version", version), ("state", state), ("recommends", recommends), ("cache_age", age)]))
}
