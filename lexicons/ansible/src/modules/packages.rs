//! Packages, and where they come from.

use lectern_sdk::Json;

use super::{Call, Step};
use crate::read::paths;
use crate::values::expr::{Expr, Op};
use crate::values::possible::{TEXT, as_text};
use crate::{Carried, is_among};

const STATES: &str = "present absent latest installed=present removed=absent";

pub fn package(call: &mut Call) -> Carried<()> {
    let (updates, age) = (call.switch("update_cache update-cache", false)?, call.number("cache_valid_time"));
    let (names, upgrade, autoremove) =
        (call.names("name pkg package"), call.take("upgrade"), call.switch("autoremove", false)?);
    call.ignore("force_apt_get lock_timeout update_cache_retries update_cache_retry_max_delay use use_backend");
    call.leave("autoclean allow_downgrade");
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
            false => rpm_file(call, file),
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
    match names.filter(|_| !is_everything) {
        Some(names) => install(call, names, recommends, age, updates)?,
        None if call.module != "apt" && call.module != "package" => {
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
        call.steps.extend((upgrade.is_some() && call.converter.wants_index).then(|| Step::new("package_index")));
        let step = Step::new("upgrade").field("packages", Some(upgrade.unwrap_or("none").into()));
        let step = call.pass_flags(step.field("autoremove", autoremove.then(|| true.into())), "purge");
        call.add(step)?;
    }
    Ok(())
}

/// As under Ansible, a newer version that is installed stays, and the file must be signed.
fn rpm_file(call: &mut Call, mut file: Expr) -> Carried<()> {
    call.state("present installed=present")?;
    let checks = u8::from(!call.switch("disable_gpg_check", false)?);
    if call.is_always(&file, |it| it.contains("://")) {
        let name = file.literal().map_or(file.clone().filter("basename", []), |it| paths::file_name(&it).into());
        let url = std::mem::replace(&mut file, Expr::fill("/var/cache/rpm-files/@", [name]));
        call.note("the package is downloaded once, to /var/cache/rpm-files, and kept there");
        call.add(Step::about("download", "path", file.clone()).field("url", Some(url)))?;
    }
    let install = format!(
        "\"$(command -v dnf || echo yum)\" install -y --setopt=localpkg_gpgcheck={checks} {}\"$FILE\"",
        if checks == 0 { "--nogpgcheck " } else { "" }
    );
    let is_installed = r#"LC_ALL=C rpm -U --test --nodeps --nosignature "$FILE" 2>&1 | grep -q 'is already installed'"#;
    let step = Step::guarded(file.clone(), install.into(), is_installed.into());
    call.add(step.field("env", Some(Expr::map([("FILE", file)]))))
}

fn install(call: &mut Call, names: Expr, recommends: Option<Expr>, age: Option<Expr>, updates: bool) -> Carried<()> {
    let state = call.state(STATES)?;
    if call.switch("purge", false)? {
        call.note("a removed package keeps its configuration, despite `purge`");
    }
    if call.take("enablerepo").is_some_and(|it| call.possible(&it).iter().any(|it| !it.is_null() && it != "")) {
        call.note("`enablerepo` is not carried over; enable that repository on the machine");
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
    } else if call.is_always(&names, |it| it.contains('=')) && !call.possible(&names).is_empty() {
        let parts = names.filter("split", ["=".into()]);
        (names, version) = (parts.clone().part(0), Some(parts.part(1)));
    }
    let may_be_empty = call.possible(&names).contains(&Json::Array(Vec::new()));
    let when = if may_be_empty { names.clone().filter("length", []).binary(">", 0) } else { true.into() };
    let step = Step::about("package", "name", names).only_if(when);
    call.add(step.fields([("version", version), ("state", state), ("recommends", recommends), ("cache_age", age)]))
}

/// A file name for what is at a URL, as Ansible makes one for a repository.
fn label(url: &str) -> String {
    let words = url.split("://").last().unwrap_or(url).split(|c: char| !c.is_ascii_alphanumeric());
    words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join("_")
}

pub fn apt_key(call: &mut Call) -> Carried<()> {
    let url = call.take("url").ok_or("`apt_key` has a counterpart only with `url`")?;
    let step = match call.take("keyring") {
        Some(keyring) => Step::about("apt_key", "keyring", keyring),
        None => {
            call.note("the key gets a file of its own in /etc/apt/trusted.gpg.d, which the first apply writes");
            let name = url.literal().map(|it| label(&it).into());
            Step::about(
                "apt_key",
                "name",
                name.unwrap_or_else(|| url.clone().filter("regex_replace", ["^.*://|[^A-Za-z0-9]".into(), "".into()])),
            )
        }
    };
    let step = call.pass(step.field("url", Some(url)), "fingerprint/id").field("state", call.state("present absent")?);
    call.add(step)
}

/// The line goes to the file that Ansible chooses, so that a machine that Ansible has set up does not get it twice.
pub fn apt_repository(call: &mut Call) -> Carried<()> {
    let line = call.needed("repo")?;
    if !call.is_always(&line, |it| it.starts_with("deb")) {
        return Err(
            "only a `repo` that starts with `deb` has a counterpart; write a PPA as its `deb` line and key".into()
        );
    }
    let name = match call.take("filename") {
        Some(name) => name,
        None => {
            let url = |line: &Json| as_text(line).split(' ').find(|word| word.contains(":/")).map(String::from);
            let urls: Vec<_> = call.possible(&line).iter().map(url).collect();
            let only = urls
                .first()
                .cloned()
                .flatten()
                .filter(|url| !url.contains(TEXT) && urls.iter().all(|it| it.as_ref() == Some(url)));
            label(
                only.ok_or("it needs `filename`, since the address is known only during the run")?
                    .rsplit('@')
                    .next()
                    .unwrap_or_default(),
            )
            .into()
        }
    };
    let (path, state) = (Expr::fill("/etc/apt/sources.list.d/@.list", [name]), call.state("present absent")?);
    let (updates, mode) = (call.switch("update_cache update-cache", true)?, call.mode("mode"));
    if mode.is_some_and(|mode| mode != "0644".into()) {
        call.note("the argument `mode` is not carried over");
    }
    let step = Step { identity: Some(line.clone()), ..Step::new("line") };
    call.add(step.fields([("path", Some(path.clone())), ("line", Some(line)), ("state", state)]))?;
    // The stamp of apt's cache moves with each refresh.
    let is_fresh = Expr::fill("! test @ -nt /var/lib/apt/lists/partial", [path.clone().quoted()]);
    call.steps.extend(
        updates.then(|| Step::guarded(path, "apt-get update && touch /var/lib/apt/lists/partial".into(), is_fresh)),
    );
    Ok(())
}

pub fn deb822_repository(call: &mut Call) -> Carried<()> {
    let step = Step::about("apt_repository", "name", call.needed("name")?);
    let mut step = call.pass(step, "uris suites components architectures types");
    if let Some(mut key) = call.take("signed_by") {
        if call.is_always(&key, |it| it.starts_with("http")) {
            let keyring = Expr::fill("/etc/apt/keyrings/@.asc", [step.with[0].1.clone()]);
            call.add(Step::about("apt_key", "keyring", keyring.clone()).field("url", Some(key)))?;
            key = keyring;
        }
        let field = match () {
            () if call.is_always(&key, |it| it.starts_with('/')) => "signed_by",
            () if call.is_always(&key, |it| it.contains("BEGIN PGP")) => "key",
            () => {
                return Err("`signed_by` has a counterpart only for a path, a URL or a key".into());
            }
        };
        step = step.field(field, Some(key));
    }
    call.note("the first apply rewrites the `.sources` file in Lectern's layout");
    let step = call.pass_flags(step, "trusted").field("state", call.state("present absent")?);
    call.add(step)
}

pub fn rpm_key(call: &mut Call) -> Carried<()> {
    call.state("present")?;
    let key = call.needed("key")?;
    call.note("the key is imported once, and again when its declaration changes");
    call.add(Step { identity: Some(key.clone()), ..Step::command(Expr::fill("rpm --import @", [key.quoted()])) })
}

pub fn pip(call: &mut Call) -> Carried<()> {
    let names = call.take("name");
    let step = Step { identity: names.clone().filter(|it| !matches!(it, Expr::Op(Op::List, _))), ..Step::new("pip") };
    let step =
        call.pass(step.field("name", names), "version requirements virtualenv virtualenv_python executable extra_args");
    let step = call.pass_flags(step, "virtualenv_site_packages break_system_packages");
    if call.take("virtualenv_command").is_some_and(|it| !call.is_always(&it, |it| it.contains("venv"))) {
        call.note("the environment is made with `python -m venv`");
    }
    let step = step.fields([("state", call.state("present absent latest")?), ("user", call.user.take())]);
    call.add(step)
}

pub fn npm(call: &mut Call) -> Carried<()> {
    let name = call.take("name");
    let step =
        call.pass(Step { identity: name.clone(), ..Step::new("npm") }.field("name", name), "version path registry");
    let step = call.pass_flags(step, "global production ci ignore_scripts");
    let step = step.fields([("state", call.state("present absent latest")?), ("user", call.user.take())]);
    call.add(step)
}
