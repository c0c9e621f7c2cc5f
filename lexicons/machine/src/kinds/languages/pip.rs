use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Result, json, try_join_all};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{compare_package, earlier_user, show_upgrade, wants_latest, with_versions};
use crate::context::{Context, garbled};
use crate::draft::Draft;
use crate::fields::{Account, OneLine, Path, Several, at_most_one, invalid, is_word};
use crate::files::{self, Detail};
use crate::names::member;
use crate::objects::{needed, shared};
use crate::resource::Resource;
use crate::script::Parameter::{Declared, List, Program, Text};
use crate::script::{Access, Script, Step, shell};

pub const LIST_PIP: Script = Script {
    name: "list-pip",
    description: "list the Python packages of the declared `virtualenv` or `executable`, and check requirements",
    access: Access::Read,
    parameters: &[
        Text("no_deps"),
        List("packages"),
        Declared("virtualenv"),
        Declared("executable"),
        Declared("requirements"),
        Declared("user"),
        Program(include_str!("../../../scripts/list_pip.py")),
    ],
    text: shell!("lib/run-as", "lib/declared-pip", "lib/pip", "list-pip"),
};

pub const CHANGE_PIP: Script = Script {
    name: "change-pip",
    description: "run pip, after making the virtual environment if it is missing",
    access: Access::Write,
    parameters: &[
        Text("virtualenv"),
        Text("executable"),
        Text("user"),
        Text("base"),
        Text("site"),
        Text("system"),
        Text("removing"),
        List("arguments"),
    ],
    text: shell!("lib/run-as", "lib/pip", "change-pip"),
};

pub const REMOVE_VIRTUALENV: Script = Script {
    name: "remove-virtualenv",
    description: "remove a virtual environment unless it holds a package or a file of somebody else's",
    access: Access::Write,
    parameters: &[Text("path"), List("packages")],
    text: shell!("remove-virtualenv"),
};

/// Python packages, installed with pip. A plan looks only at what is installed, so `state: latest` runs on every apply.
#[derive(Deserialize, JsonSchema)]
pub struct Pip {
    /// A requirement such as `django>=4,<5` or `tool @ https://…`, or a list of them.
    name: Option<Several<OneLine>>,
    /// The version of a single `name`, or a range such as `>=1.2`.
    version: Option<OneLine>,
    /// A requirements file on the machine. A package that is dropped from it stays until the resource goes.
    requirements: Option<Path>,
    /// The virtual environment to install into. It is made if it is missing.
    virtualenv: Option<Path>,
    /// The Python that makes a new virtual environment. The default is `python3`.
    virtualenv_python: Option<OneLine>,
    /// Lets a new virtual environment see the system's packages.
    #[serde(default)]
    virtualenv_site_packages: bool,
    /// Without `virtualenv`: the pip to use. The default is that of `python3`.
    executable: Option<OneLine>,
    /// Further arguments of `pip install`, as a list or as a shell would split them.
    extra_args: Option<Several<String>>,
    /// Lets pip change a Python that the system's package manager looks after.
    #[serde(default)]
    break_system_packages: bool,
    /// The account that runs pip, and so owns what it installs.
    user: Option<Account>,
}

const CLASS: &str = "python-packages";
const VIRTUALENVS: &str = "virtualenvs";

/// A place with packages. What does not apply is empty.
#[derive(Clone, Default, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Site {
    virtualenv: String,
    executable: String,
    user: String,
}

/// What `list_pip.py` prints. Names are in their normal form.
#[derive(Default, Deserialize)]
struct Report {
    /// Where the packages are, in the one spelling that all ways to declare it share.
    site: Site,
    /// Whether each requirement in `name` is met. One whose marker rules it out is missing.
    named: BTreeMap<String, bool>,
    /// The same for the requirements file, unless it is missing.
    listed: Option<BTreeMap<String, bool>>,
    installed: BTreeMap<String, String>,
    requires: BTreeMap<String, Vec<String>>,
    /// The installed versions that a requirement rules out.
    rejected: BTreeMap<String, String>,
    /// All that the requirements need, however indirectly.
    needed: Vec<String>,
    /// A digest of what the installed packages cannot confirm, such as addresses and constraints.
    unchecked: Option<String>,
}

/// The normal form of the name that a requirement starts with.
fn package_of(requirement: &str) -> Option<String> {
    let end = requirement.find(|c: char| !c.is_ascii_alphanumeric() && !"._-".contains(c)).unwrap_or(requirement.len());
    let (name, rest) = requirement.split_at(end);
    let goes_on = rest.trim_start().chars().next().is_none_or(|next| "[(<>=!~;@".contains(next));
    let is_file = [".whl", ".tar.gz", ".zip"].iter().any(|suffix| name.ends_with(suffix));
    let words: Vec<_> = name.split(['.', '_', '-']).filter(|word| !word.is_empty()).collect();
    (name.starts_with(|c: char| c.is_ascii_alphanumeric()) && goes_on && !is_file)
        .then(|| words.join("-").to_lowercase())
}

/// The version in `NAME==VERSION`, or `latest` where any newer one is to come.
fn only_version<'a>(cx: &Context, requirement: &'a str) -> Option<&'a str> {
    match requirement.find(['<', '>', '=', '!', '~', ';', '@']) {
        Some(at) => requirement[at..].strip_prefix("==").map(str::trim).filter(|version| is_word(version, ".")),
        None => wants_latest(cx).then_some("latest"),
    }
}

/// The site under which the host knows the packages of the `declared` one.
fn identify(cx: &Context, declared: &Site, report: Option<&Report>) -> Site {
    match report {
        _ if !declared.virtualenv.is_empty() => declared.clone(),
        Some(report) => report.site.clone(),
        None => Site::deserialize(cx.recorded("site")).unwrap_or_else(|_| declared.clone()),
    }
}

fn step(site: &Site, user: Option<&str>, arguments: Vec<String>) -> Step {
    let user = if site.virtualenv.is_empty() { &site.user } else { user.unwrap_or_default() };
    let slots = [("virtualenv", &*site.virtualenv), ("executable", &site.executable), ("user", user)];
    let step = slots
        .into_iter()
        .filter(|(_, text)| !text.is_empty())
        .fold(CHANGE_PIP.step(), |it, (slot, text)| it.text(slot, text));
    step.list("arguments", arguments)
}

fn object(site: &Site, package: &str) -> String {
    member(CLASS, &json!([site, package]).to_string())
}

impl Pip {
    /// Each requirement in `name`, with its package.
    fn wanted(&self) -> Result<Vec<(String, String)>> {
        let version = self.version.as_deref().unwrap_or_default();
        let operator = if version.starts_with(|c: char| c.is_ascii_digit()) { "==" } else { "" };
        let parse = |name: &OneLine| {
            let requirement = format!("{}{operator}{version}", name.trim());
            let refusal = invalid("name", format!("{requirement:?} is not a requirement"));
            let package = package_of(&requirement).ok_or(refusal.hint("write an address or a file as `NAME @ URL`"))?;
            Ok((package, requirement))
        };
        self.name.iter().flat_map(|names| &names.0).map(parse).collect()
    }

    fn extra_args(&self, cx: &Context) -> Result<Vec<String>> {
        match cx.subject.desired().json["extra_args"].as_str() {
            Some(line) => {
                shell_words::split(line).map_err(|cause| invalid("extra_args", format!("`extra_args`: {cause}")))
            }
            None => Ok(self.extra_args.clone().unwrap_or_default().0),
        }
    }

    /// The declared site, and whether it is a virtual environment of which nothing is there yet.
    async fn site(&self, cx: &Context<'_>) -> Result<(Site, bool)> {
        let Some(path) = &self.virtualenv else {
            let [executable, user] =
                [self.executable.as_deref(), self.user.as_deref()].map(|it| it.unwrap_or_default().into());
            return Ok((Site { virtualenv: String::new(), executable, user }, false));
        };
        let look = async |part| files::stat(cx, &format!("{path}/{part}"), Detail::default()).await;
        let parts = try_join_all(["pyvenv.cfg", "bin", "include", "lib", "lib64"].map(look)).await?;
        let virtualenv = parts[0].path.trim_end_matches("/pyvenv.cfg").into();
        Ok((
            Site { virtualenv, executable: String::new(), user: String::new() },
            parts.iter().all(|part| !part.exists()),
        ))
    }

    /// None where there is no pip yet.
    async fn report(&self, cx: &Context<'_>, requirements: Vec<&String>) -> Result<Option<Report>> {
        let no_deps = self.extra_args(cx)?.iter().any(|it| matches!(&**it, "--no-deps" | "--no-dependencies"));
        let command = LIST_PIP.command().text("no_deps", if no_deps { "yes" } else { "" });
        let reply = cx.subject.query(command.texts("packages", requirements)).await?;
        if reply.status == 0 {
            return serde_json::from_slice(&reply.body).map_err(|_| garbled());
        }
        let complaint = reply.complaint();
        // Of a traceback, only the end is for the user.
        let cause =
            complaint.lines().rfind(|line| !line.starts_with(' ') && !line.starts_with("hint:")).unwrap_or_default();
        let problem = Problem::failed(format!("cannot list the Python packages: {cause}"));
        cx.tolerate(problem.hint("it needs Python 3.8 with pip, and `sudo: true` to run as another `user`"))
            .map(|()| None)
    }

    /// `report` is none for a site that is no longer declared. One effect for each, so that the list can shrink under one
    /// approval.
    fn uninstall(&self, cx: &Context, site: &Site, report: Option<&Report>, packages: &BTreeSet<String>) -> Draft {
        let mut draft = Draft::default();
        for package in packages {
            let before = report
                .map_or(Some(json!({})), |it| it.installed.get(package).map(|version| json!({"version": version})));
            let place = if site.virtualenv.is_empty() { String::new() } else { format!(" in {}", site.virtualenv) };
            if draft.compare(cx, &format!("{package}{place}"), before, None) {
                let (user, system) = match report {
                    Some(_) => (self.user.as_deref(), self.break_system_packages),
                    None => (earlier_user(cx), site.virtualenv.is_empty()),
                };
                let step = step(site, user, vec!["uninstall".into(), "--yes".into(), package.clone()]);
                draft.effect(step.flag("system", system).flag("removing", true));
            }
        }
        draft
    }

    fn compare_file(&self, cx: &Context, site: &Site, report: Option<&Report>, draft: &mut Draft) -> Result<()> {
        let Some(path) = &self.requirements else { return Ok(()) };
        let listed = report.and_then(|report| report.listed.as_ref());
        if report.is_some() && listed.is_none() {
            cx.tolerate(Problem::failed(format!("there is no file {path}")).field("/requirements"))?;
        }
        let is_installed = |package: &str| report.is_some_and(|report| report.installed.contains_key(package));
        // The file is often rewritten upstream, where no plan can show what it drops.
        let mut held: BTreeSet<_> =
            cx.recorded_list("listed").filter(|it| report.is_none() || is_installed(it)).collect();
        held.extend(listed.into_iter().flatten().map(|(package, _)| package.as_str()));
        for package in &held {
            let is_listed = listed.is_some_and(|listed| listed.contains_key(*package));
            let rejected = report.and_then(|report| report.rejected.get(*package)).map(String::as_str);
            cx.objects.need(
                object(site, package),
                with_versions(needed(is_listed && !is_installed(package)), None, rejected),
            );
        }
        draft.remember("listed", json!(held));
        let unmet = listed
            .map(|listed| listed.iter().filter(|(_, is_met)| !**is_met).map(|(name, _)| name).collect::<Vec<_>>());
        draft.compare(cx, path, unmet.map(|unmet| json!({"unmet": unmet})), Some(json!({"unmet": []})));
        Ok(())
    }

    async fn install(&self, cx: &Context<'_>, declared: &Site, is_new: bool) -> Result<Draft> {
        let (wanted, mut draft) = (self.wanted()?, Draft { is_new, ..Draft::default() });
        let report = self.report(cx, wanted.iter().map(|(_, requirement)| requirement).collect()).await?;
        let site = &identify(cx, declared, report.as_ref());
        draft.remember("site", json!(site));
        draft.remember("user", self.user.as_deref());
        if !site.virtualenv.is_empty() {
            cx.objects.hold(member(VIRTUALENVS, &site.virtualenv), shared(is_new));
        }
        if let Some(path) = &self.virtualenv {
            draft.compare(cx, path, report.as_ref().map(|_| json!({})), Some(json!({})));
        }
        for (package, requirement) in BTreeMap::from_iter(wanted.iter().map(|(package, it)| (package, it))) {
            let installed = report.as_ref().and_then(|report| report.installed.get(package));
            let is_met = report.as_ref().is_some_and(|report| report.named.get(package) != Some(&false));
            let rejected = report.as_ref().and_then(|report| report.rejected.get(package)).map(String::as_str);
            let held = shared(installed.is_none() && !is_met && (is_new || report.is_some()));
            cx.objects.hold(object(site, package), with_versions(held, only_version(cx, requirement), rejected));
            compare_package(cx, &mut draft, package, requirement, installed.map(String::as_str), is_met);
        }
        self.compare_file(cx, site, report.as_ref(), &mut draft)?;
        report
            .iter()
            .flat_map(|it| &it.needed)
            .for_each(|package| cx.objects.need(object(site, package), needed(false)));
        let unchecked = report.and_then(|report| report.unchecked);
        let is_unchecked = unchecked.is_some() && cx.recorded("unchecked") != &json!(unchecked);
        if !cx.verifying && (is_unchecked || cx.triggered() || cx.uncertain) {
            draft.run("pip install", json!({}));
        }
        draft.remember("unchecked", unchecked);
        show_upgrade(cx, &mut draft);
        if !draft.entries.is_empty() {
            let mut arguments: Vec<_> = wanted.into_iter().map(|(_, requirement)| requirement).collect();
            arguments.extend(self.requirements.iter().map(|path| format!("--requirement={path}")));
            if !arguments.is_empty() {
                arguments
                    .splice(..0, wants_latest(cx).then(|| "--upgrade".into()).into_iter().chain(self.extra_args(cx)?));
            }
            arguments.insert(0, "install".into());
            let step =
                step(declared, self.user.as_deref(), arguments).optional("base", self.virtualenv_python.as_deref());
            draft.effect(step.flag("system", self.break_system_packages).flag("site", self.virtualenv_site_packages));
        }
        Ok(draft)
    }
}

impl Resource for Pip {
    const NAME: &'static str = "pip";
    const HAS_LATEST: bool = true;

    fn manifest() -> Json {
        json!({"timeout": "1h", "outputs": {}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        at_most_one(&[("virtualenv", self.virtualenv.is_some()), ("executable", self.executable.is_some())])?;
        for (field, path) in [("virtualenv", &self.virtualenv), ("requirements", &self.requirements)] {
            path.iter().try_for_each(|path| path.require_absolute(field))?;
        }
        self.extra_args(cx)?;
        match (self.wanted()?.len(), &self.version) {
            (0, _) if self.name.is_none() && self.requirements.is_none() && self.virtualenv.is_none() => {
                Err(invalid("name", "`name`, `requirements` or `virtualenv` is needed"))
            }
            (_, Some(_)) if cx.subject.desired().json["version"].is_number() => {
                Err(invalid("version", "a number may have lost digits of the version").hint("put it in quotes"))
            }
            (1, Some(version)) if !version.is_empty() && !is_word(version, "<>=!~*.,+_- ") => {
                Err(invalid("version", format!("`{version}` is not a version")))
            }
            (0 | 2.., Some(_)) => Err(invalid("version", "`version` goes with a single `name`")),
            // Several resources may want one package.
            _ => Ok(Vec::new()),
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (site, is_new) = self.site(cx).await?;
        if !cx.absent {
            return self.install(cx, &site, is_new).await;
        }
        let report = self.report(cx, Vec::new()).await?;
        let (known, report) = (identify(cx, &site, report.as_ref()), report.unwrap_or_default());
        let listed = report.listed.iter().flatten().map(|(package, _)| package.clone());
        let packages: BTreeSet<_> = self.wanted()?.into_iter().map(|(package, _)| package).chain(listed).collect();
        packages.iter().for_each(|package| cx.objects.remove(object(&known, package)));
        Ok(self.uninstall(cx, &site, Some(&report), &packages))
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (declared, mut draft, mut released) =
            (self.site(cx).await?.0, Draft::default(), BTreeMap::<Site, BTreeSet<String>>::new());
        for (site, package) in
            cx.objects.released_members(CLASS).iter().filter_map(|name| serde_json::from_str(name).ok())
        {
            released.entry(site).or_default().insert(package);
        }
        let report = if released.is_empty() { None } else { self.report(cx, Vec::new()).await? };
        let (own, report) = (identify(cx, &declared, report.as_ref()), report.unwrap_or_default());
        for (site, mut packages) in released {
            // A read runs no Python but the declared one, so elsewhere pip's own word has to do.
            if site != own {
                draft.supersede(if cx.verifying {
                    Draft::default()
                } else {
                    self.uninstall(cx, &site, None, &packages)
                });
                continue;
            }
            let staying = |packages: &BTreeSet<String>| {
                let mut others = report.requires.iter().filter(|(other, _)| !packages.contains(*other));
                others.find_map(|(other, needs)| Some((needs.iter().find(|it| packages.contains(*it))?, other)))
            };
            while let Some((package, other)) = staying(&packages) {
                packages.remove(package);
                if !cx.verifying {
                    cx.subject.warn(&format!("{package} stays, since {other} needs it"));
                }
            }
            draft.absorb(self.uninstall(cx, &declared, Some(&report), &packages));
        }
        for path in cx.objects.released_members(VIRTUALENVS).into_iter().filter(|_| !cx.verifying) {
            let exists = files::stat(cx, &format!("{path}/pyvenv.cfg"), Detail::default()).await?.exists();
            if draft.compare(cx, &path, exists.then(|| json!({})), None) {
                draft.note("it stays if it holds a package or a file of somebody else's");
                draft.effect(REMOVE_VIRTUALENV.step().text("path", path).list("packages", cx.recorded_list("listed")));
            }
        }
        Ok(draft)
    }
}
