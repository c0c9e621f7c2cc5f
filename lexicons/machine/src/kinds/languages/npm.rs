use std::collections::{BTreeMap, BTreeSet};

use lectern_sdk::{Json, Problem, Reply, Result, json, try_join_all};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{compare_package, earlier_user, show_upgrade, wants_latest, with_versions};
use crate::context::{Context, sections};
use crate::draft::Draft;
use crate::fields::{Account, OneLine, Path, Several, at_most_one, exactly_one, invalid, is_word};
use crate::files::{self, Detail};
use crate::names::member;
use crate::objects::shared;
use crate::resource::Resource;
use crate::script::Parameter::{Declared, List, Text};
use crate::script::{Access, Script, Step, shell};

pub const LIST_NPM: Script = Script {
    name: "list-npm",
    description: "list the npm packages in the declared `path`, or the global ones",
    access: Access::Read,
    parameters: &[
        Text("prefix"),
        Text("deep"),
        Text("production"),
        List("packages"),
        Declared("path"),
        Declared("user"),
    ],
    text: shell!("lib/run-as", "list-npm"),
};

pub const CHANGE_NPM: Script = Script {
    name: "change-npm",
    description: "run npm",
    access: Access::Write,
    parameters: &[Text("path"), Text("user"), List("arguments")],
    text: shell!("lib/run-as", "change-npm"),
};

/// Packages from npm. A plan looks only at what is installed, so `state: latest` runs on every apply.
#[derive(Deserialize, JsonSchema)]
pub struct Npm {
    /// A package, perhaps with `@VERSION`, or a list of them. Without any, what the `package.json` in `path` asks for.
    name: Option<Several<String>>,
    /// The version of a single `name`, or a range such as `^1.2`.
    version: Option<OneLine>,
    /// The folder to install into. npm adds each `name` to its `package.json`.
    path: Option<Path>,
    /// Installs for the whole machine, in place of `path`.
    #[serde(default)]
    global: bool,
    /// Leaves out `devDependencies`.
    #[serde(default)]
    production: bool,
    /// Without `name`: installs exactly what `package-lock.json` lists, with `npm ci`.
    #[serde(default)]
    ci: bool,
    /// Runs none of the packages' install scripts.
    #[serde(default)]
    ignore_scripts: bool,
    /// The registry's address, in place of the one that npm is set up for.
    registry: Option<OneLine>,
    /// The account that runs npm, and so owns what it installs.
    user: Option<Account>,
}

const CLASS: &str = "npm-packages";

/// A folder, and whether it is npm's prefix for global packages.
type Prefix = (String, bool);

/// What `npm ls` prints.
#[derive(Default, Deserialize)]
#[serde(default)]
struct Tree {
    /// One that is asked for and missing has no `version`.
    dependencies: BTreeMap<String, Json>,
    problems: Vec<String>,
    error: Json,
}

impl Tree {
    fn version(&self, name: &str) -> Option<&str> {
        self.dependencies.get(name)?["version"].as_str()
    }
}

fn cannot_list(reply: &Reply) -> Problem {
    Problem::failed(format!("cannot list the npm packages: {}", reply.complaint()))
}

fn object(prefix: &Prefix, name: &str) -> String {
    member(CLASS, &json!([prefix, name]).to_string())
}

impl Npm {
    /// Each package's name, and that with its version if it has one.
    fn wanted(&self) -> Result<BTreeMap<&str, String>> {
        let mut wanted = BTreeMap::new();
        for item in self.name.iter().flat_map(|names| &names.0) {
            let (name, own) = item.rsplit_once('@').filter(|(name, _)| !name.is_empty()).unwrap_or((item, ""));
            at_most_one(&[("name@VERSION", !own.is_empty()), ("version", self.version.is_some())])?;
            let parts: Vec<_> = name.strip_prefix('@').map_or(vec![name], |scoped| scoped.splitn(2, '/').collect());
            if !parts.iter().all(|part| is_word(part, "._-") && !part.starts_with('.')) {
                return Err(invalid("name", format!("{item:?} is not the name of a package")));
            }
            let range = self.version.as_deref().unwrap_or(own);
            let is_range =
                is_word(range, "<>=^~*.+-| ") && !range.trim_start_matches('v').starts_with(char::is_alphabetic);
            if !range.is_empty() && !is_range {
                let refusal =
                    invalid(if own.is_empty() { "version" } else { "name" }, format!("`{range}` is not a version"));
                return Err(
                    refusal.hint("only the registry knows what a tag stands for; for the newest, use `state: latest`")
                );
            }
            wanted.insert(name, if range.is_empty() { name.into() } else { format!("{name}@{range}") });
        }
        Ok(wanted)
    }

    /// Where the packages go, and the checksums of the files that say which a folder needs.
    async fn prefix(&self, cx: &Context<'_>) -> Result<(Prefix, Vec<Option<String>>)> {
        let Some(path) = &self.path else {
            // Accounts may share a prefix, or each have their own.
            let reply = cx.subject.query(LIST_NPM.command().text("prefix", "yes")).await?;
            if reply.status != 0 {
                cx.tolerate(cannot_list(&reply))?;
                return Ok(((cx.recorded("prefix").as_str().unwrap_or_default().into(), true), Vec::new()));
            }
            return Ok(((String::from_utf8_lossy(&reply.body).trim_end().into(), true), Vec::new()));
        };
        let look = async |file| files::stat(cx, &format!("{path}/{file}"), Detail { sha256: true, names: false }).await;
        let files = try_join_all(["package.json", "package-lock.json", "npm-shrinkwrap.json"].map(look)).await?;
        let folder = files[0].path.trim_end_matches("/package.json").into();
        Ok(((folder, false), files.into_iter().map(|file| file.sha256).collect()))
    }

    /// All packages, and those that match. With `deep`, their dependencies are checked too. None where there is no npm yet.
    async fn list(&self, cx: &Context<'_>, deep: bool, matching: Vec<&String>) -> Result<Option<[Tree; 2]>> {
        let command = LIST_NPM.command().text("production", if self.production { "yes" } else { "" });
        let reply =
            cx.subject.query(command.text("deep", if deep { "yes" } else { "" }).texts("packages", matching)).await?;
        let is_answer =
            |tree: &Tree| tree.error.is_null() || ["ELSPROBLEMS", "ENOENT"].iter().any(|it| tree.error["code"] == *it);
        match sections(&reply.body).unwrap_or_default().map(|text| serde_json::from_str(&text).ok().filter(is_answer)) {
            [Some(all), Some(matching)] => Ok(Some([all, matching])),
            _ => cx.tolerate(cannot_list(&reply)).map(|()| None),
        }
    }

    /// Runs npm in the declared place, which is `prefix`.
    fn step(&self, prefix: &Prefix, verb: &str, packages: Vec<String>) -> Step {
        let step = self.bare_step(prefix.1, verb, packages).optional("user", self.user.as_deref());
        step.optional("path", (!prefix.1).then_some(&prefix.0))
    }

    fn bare_step(&self, global: bool, verb: &str, packages: Vec<String>) -> Step {
        let flags = [(global, "--global"), (self.production, "--omit=dev"), (self.ignore_scripts, "--ignore-scripts")];
        let mut arguments: Vec<_> =
            [(true, verb)].into_iter().chain(flags).filter(|(set, _)| *set).map(|(_, it)| it.into()).collect();
        arguments.extend(self.registry.iter().map(|url| format!("--registry={url}")).chain(packages));
        CHANGE_NPM.step().list("arguments", arguments)
    }

    /// A read looks only at the declared place, so elsewhere npm's own word has to do.
    async fn uninstall(
        &self,
        cx: &Context<'_>,
        prefix: &Prefix,
        is_declared: bool,
        names: BTreeSet<String>,
    ) -> Result<Draft> {
        let trees = if is_declared { self.list(cx, false, Vec::new()).await? } else { None };
        let (tree, mut draft) = (trees.as_ref().map(|[all, _]| all), Draft::default());
        for name in &names {
            let before = tree.map_or(Some(json!({})), |tree| {
                tree.dependencies.get(name).map(|it| json!({"version": it["version"]}))
            });
            draft.compare(
                cx,
                &if prefix.1 && is_declared { name.clone() } else { format!("{name} in {}", prefix.0) },
                before,
                None,
            );
        }
        if !draft.entries.is_empty() {
            let names = names.into_iter().collect();
            draft.effect(match is_declared {
                true => self.step(prefix, "uninstall", names),
                false => self
                    .bare_step(prefix.1, "uninstall", names)
                    .text("path", &prefix.0)
                    .optional("user", earlier_user(cx)),
            });
        }
        Ok(draft)
    }

    async fn install_named(&self, cx: &Context<'_>, prefix: &Prefix) -> Result<Draft> {
        let (wanted, mut draft) = (self.wanted()?, Draft::default());
        let ranged = wanted.iter().filter(|(name, package)| name != package).map(|(_, package)| package).collect();
        let trees = if wanted.is_empty() { None } else { self.list(cx, false, ranged).await? };
        for (name, package) in wanted {
            let (installed, is_met) = trees.as_ref().map_or((None, false), |[all, matching]| {
                (all.version(name), if package == name { all } else { matching }.version(name).is_some())
            });
            let exact = match package[name.len()..].strip_prefix('@') {
                Some(range) => {
                    Some(range).filter(|it| it.split('.').map(|part| part.parse::<u64>().is_ok()).eq([true; 3]))
                }
                None => wants_latest(cx).then_some("latest"),
            };
            // One that the folder's `package.json` has already is not Lectern's to take out of it.
            let held = shared(trees.as_ref().is_some_and(|[all, _]| !all.dependencies.contains_key(name)));
            cx.objects.hold(object(prefix, name), with_versions(held, exact, installed.filter(|_| !is_met)));
            let shown = draft.entries.len();
            compare_package(cx, &mut draft, name, &package, installed, is_met);
            // Each on its own, since npm upgrades whatever it is asked to install.
            if draft.entries.len() > shown || (wants_latest(cx) && !cx.verifying) {
                let package = if wants_latest(cx) && package == name { format!("{name}@latest") } else { package };
                draft.effect(self.step(prefix, "install", vec![package]));
            }
        }
        Ok(draft)
    }

    async fn install_listed(&self, cx: &Context<'_>, prefix: &Prefix, checksums: Vec<Option<String>>) -> Result<Draft> {
        let (file, mut draft) = (format!("{}/package.json", prefix.0), Draft::default());
        if checksums[0].is_none() {
            cx.tolerate(
                Problem::failed(format!("there is no file {file}"))
                    .field("/path")
                    .hint("set `name`, or depend on what writes it"),
            )?;
        }
        let tree = self.list(cx, true, Vec::new()).await?.map(|[tree, _]| tree);
        let unmet =
            tree.map(|tree| tree.problems.into_iter().filter(|it| !it.starts_with("extraneous")).collect::<Vec<_>>());
        draft.compare(cx, &file, unmet.map(|unmet| json!({"unmet": unmet})), Some(json!({"unmet": []})));
        // `npm ls` does not compare with the lock file.
        let has_changed =
            (self.ci || cx.recorded("checksums").is_array()) && cx.recorded("checksums") != &json!(checksums);
        if !cx.verifying && (has_changed || cx.triggered() || cx.uncertain || cx.interrupted()) {
            draft.run("npm install", json!({}));
        }
        draft.remember("checksums", checksums);
        if !draft.entries.is_empty() || wants_latest(cx) {
            let verb = if wants_latest(cx) {
                "update"
            } else if self.ci {
                "ci"
            } else {
                "install"
            };
            draft.effect(self.step(prefix, verb, Vec::new()));
        }
        Ok(draft)
    }
}

impl Resource for Npm {
    const NAME: &'static str = "npm";
    const HAS_LATEST: bool = true;

    fn manifest() -> Json {
        json!({"timeout": "1h", "outputs": {}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        exactly_one(&[("path", self.path.is_some()), ("global", self.global)])?;
        at_most_one(&[("name", self.name.is_some()), ("state: latest", self.ci && wants_latest(cx)), ("ci", self.ci)])?;
        self.path.iter().try_for_each(|path| path.require_absolute("path"))?;
        match self.wanted()?.len() {
            _ if self.name.is_none() && (self.global || cx.subject.desired().json["state"] == "absent") => {
                Err(invalid("name", "`name` is needed"))
            }
            _ if cx.subject.desired().json["version"].is_number() => {
                Err(invalid("version", "a number may have lost digits of the version").hint("put it in quotes"))
            }
            0 | 2.. if self.version.is_some() => Err(invalid("version", "`version` goes with a single `name`")),
            // Several resources may want one package.
            _ => Ok(Vec::new()),
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (prefix, checksums) = self.prefix(cx).await?;
        if cx.absent {
            let names: BTreeSet<String> = self.wanted()?.into_keys().map(String::from).collect();
            names.iter().for_each(|name| cx.objects.remove(object(&prefix, name)));
            return self.uninstall(cx, &prefix, true, names).await;
        }
        let mut draft = match self.name {
            Some(_) => self.install_named(cx, &prefix).await?,
            None => self.install_listed(cx, &prefix, checksums).await?,
        };
        draft.remember("prefix", prefix.1.then_some(prefix.0));
        draft.remember("user", self.user.as_deref());
        if !draft.effects.is_empty() {
            show_upgrade(cx, &mut draft);
        }
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (own, mut draft, mut released) =
            (self.prefix(cx).await?.0, Draft::default(), BTreeMap::<Prefix, BTreeSet<String>>::new());
        for (prefix, name) in
            cx.objects.released_members(CLASS).iter().filter_map(|name| serde_json::from_str(name).ok())
        {
            released.entry(prefix).or_default().insert(name);
        }
        for (prefix, names) in released.into_iter().filter(|(prefix, _)| *prefix == own || !cx.verifying) {
            draft.absorb(self.uninstall(cx, &prefix, prefix == own, names).await?);
        }
        Ok(draft)
    }
}
