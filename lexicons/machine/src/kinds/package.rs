use std::collections::BTreeSet;

use lectern_sdk::{Action, Entry, Json, Problem, Result, Subject, json, try_join_all, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields, only_declared, sections};
use crate::draft::Draft;
use crate::fields::{OneLine, Several, at_most_one, invalid, is_word, yes};
use crate::names::member;
use crate::objects::shared;
use crate::packages::{Installed, Inventory, LIST_UPGRADES, Manager, SIMULATE_PACKAGES, Simulation, inventory};
use crate::resource::Resource;
use crate::script::Parameter::{List, Text};
use crate::script::{Access, Script, Step, shell};

pub const INSTALL_PACKAGES: Script = Script {
    name: "install-packages",
    description: "install or upgrade packages",
    access: Access::Write,
    parameters: &[
        Text("manager"),
        Text("version"),
        Text("max_age"),
        Text("minimal"),
        Text("held"),
        Text("latest"),
        Text("sha256"),
        Text("skip"),
        Text("removes"),
        List("packages"),
    ],
    text: shell!("lib/packages", "lib/apt", "lib/skip", "lib/simulate-apt", "lib/transaction", "install-packages"),
};

pub const REMOVE_PACKAGES: Script = Script {
    name: "remove-packages",
    description: "remove packages",
    access: Access::Write,
    parameters: &[Text("manager"), Text("skip"), Text("removes"), List("packages")],
    text: shell!("lib/packages", "lib/apt", "lib/skip", "lib/simulate-apt", "lib/transaction", "remove-packages"),
};

pub const MARK_PACKAGES: Script = Script {
    name: "mark-packages",
    description: "hold or release apt packages",
    access: Access::Write,
    parameters: &[Text("mark"), List("packages")],
    text: shell!("mark-packages"),
};

/// Packages from apt, dnf or apk, installed in one transaction. `state: latest` also upgrades them.
#[derive(Deserialize, JsonSchema)]
pub struct Package {
    /// A package, or a list of them. A name that no package has is satisfied by any installed provider.
    name: Option<Several<String>>,
    /// Another spelling of `name`.
    names: Option<Several<String>>,
    /// The version to have, as the package manager spells it.
    version: Option<OneLine>,
    /// Whether apt keeps them from being upgraded. When unset, a held package stays as it is.
    hold: Option<bool>,
    /// Whether recommended packages come along.
    #[serde(default = "yes")]
    recommends: bool,
    /// The age in seconds at which the index is refreshed before installing; an hour by default. When it is set with
    /// `state: latest`, an older index is itself a change.
    cache_age: Option<u32>,
    /// The package manager. The default is the first of these that the machine has.
    manager: Option<Manager>,
}

/// The packages of one transaction.
struct Selection<'a> {
    /// All are named, and those that are fine are skipped, so that it can shrink under one approval.
    named: BTreeSet<&'a str>,
    changing: BTreeSet<&'a str>,
}

/// Whether a declared name means the package that the manager calls `package`, which may name its architecture.
fn means(name: &str, package: &str) -> bool {
    let qualifies = |long: &str, short: &str| long.strip_prefix(short).is_some_and(|rest| rest.starts_with(':'));
    name == package || qualifies(package, name) || qualifies(name, package)
}

/// Shows what a transaction removes besides the packages that it is about, and gives their names.
pub fn show_removals(cx: &Context, inventory: &Inventory, others: Vec<&String>, draft: &mut Draft) -> Result<String> {
    for name in &others {
        let found = inventory.installed.get(*name);
        if found.is_some_and(|found| found.held) {
            let problem = Problem::failed(format!("{} would also remove {name}, which is held", inventory.manager));
            cx.tolerate(problem.hint("keep what it needs, or release it with `hold: false`"))?;
        }
        // The host refuses the plan if another resource wants it.
        cx.objects.forbid(member(CLASS, name));
        let before = json!({"version": found.map(|found| &found.version)});
        draft.entries.push(Entry::between(name.as_str(), Some(before), None));
        draft.note("it cannot stay after this change");
    }
    let names = others.into_iter().map(String::as_str).collect::<Vec<_>>().join(" ");
    if !names.is_empty() {
        cx.subject.warn(&format!("{} will also remove: {names}", inventory.manager));
    }
    Ok(names)
}

/// Shows what a transaction installs or upgrades, unless it is only what was asked for.
pub fn show_additions(
    cx: &Context,
    inventory: &Inventory,
    simulation: &Simulation,
    asked: &BTreeSet<&str>,
    draft: &mut Draft,
) {
    let describe = |(name, version): (&String, &String)| match inventory.installed.get(name) {
        Some(found) => format!("{name} {} to {version}", found.version),
        None => format!("{name} {version}"),
    };
    let is_other = |(package, _): &(&String, &String)| !asked.iter().any(|name| means(name, package));
    let others: Vec<_> = simulation.installs.iter().filter(is_other).map(describe).collect();
    if cx.uncertain || !others.is_empty() {
        let after = if cx.uncertain { unknown() } else { json!(others) };
        draft
            .entries
            .push(Entry { after: Some(json!({"packages": after}).into()), ..Entry::new(OTHERS, Action::Update) });
        if cx.uncertain && !others.is_empty() {
            draft.note(&format!("as things stand: {}", others.join(", ")));
        }
    }
}

impl Package {
    /// One that declares nothing, through which other kinds remove packages.
    pub fn of(manager: Manager) -> Self {
        let manager = Some(manager);
        Self { name: None, names: None, version: None, hold: None, recommends: true, cache_age: None, manager }
    }

    fn names(&self) -> BTreeSet<&str> {
        self.name.iter().chain(&self.names).flat_map(|names| &names.0).map(String::as_str).collect()
    }

    fn wants_latest(cx: &Context) -> bool {
        cx.subject.desired().json["state"] == "latest"
    }

    /// Shows all that `simulation` does besides the selection, and gives the step that keeps to it.
    fn transaction(
        &self,
        cx: &Context,
        script: &Script,
        inventory: &Inventory,
        selection: &Selection,
        simulation: &Simulation,
        draft: &mut Draft,
    ) -> Result<Step> {
        let is_removal = script.name == REMOVE_PACKAGES.name;
        let is_asked = |package: &str| is_removal && selection.changing.contains(package);
        let others: Vec<_> = simulation.removes.iter().filter(|package| !is_asked(package)).collect();
        let kept = if cx.absent { BTreeSet::new() } else { self.names() };
        let lost = inventory.names_lost_by(simulation);
        if let Some(name) = others.iter().chain(&lost).find(|package| kept.contains(package.as_str())) {
            let problem = Problem::failed(format!("{} would also remove {name}, which is declared", inventory.manager));
            return Err(problem.hint("keep what it needs in the list, and nothing that it conflicts with"));
        }
        lost.into_iter().for_each(|name| cx.objects.forbid(member(CLASS, name)));
        let removes = show_removals(cx, inventory, others, draft)?;
        if !is_removal || !simulation.installs.is_empty() {
            show_additions(cx, inventory, simulation, &selection.changing, draft);
        }
        let skip = selection.named.difference(&selection.changing).copied().collect::<Vec<_>>().join(" ");
        let step = script.step().optional("manager", self.manager.map(Manager::name));
        let step = step.list("packages", selection.named.iter().copied()).text("skip", skip);
        // Each removal has an entry, so a new one needs approval even where this slot is open.
        Ok(step.text("removes", removes).unknown_if(cx.uncertain, &["skip", "removes"]))
    }

    async fn simulate_install(&self, cx: &Context<'_>, inventory: &Inventory, names: &[&str]) -> Result<Simulation> {
        let command = SIMULATE_PACKAGES.command().text("verb", "install").texts("packages", names.iter().copied());
        let command = command.text("version", self.version.as_deref().unwrap_or_default());
        let command = command.text("max_age", self.cache_age.map(|age| age.to_string()).unwrap_or_default());
        inventory.simulate(cx, command.text("minimal", if self.recommends { "" } else { "yes" })).await
    }

    pub async fn remove(&self, cx: &Context<'_>, inventory: &Inventory, named: BTreeSet<&str>) -> Result<Draft> {
        let has_copy = |name: &&str| inventory.installed.contains_key(*name) || inventory.foreign.contains_key(*name);
        let present: Vec<_> = named.iter().copied().filter(has_copy).collect();
        let mut simulation = Simulation::default();
        if !present.is_empty() {
            let command = SIMULATE_PACKAGES.command().text("verb", "remove").texts("packages", present);
            match inventory.simulate(cx, command).await {
                Ok(simulated) => simulation = simulated,
                Err(problem) => cx.tolerate(problem)?,
            }
        }
        let found = |name: &str| {
            let goes = |_: &&Installed| simulation.removes.iter().any(|package| package.starts_with(name));
            let found = inventory.installed.get(name).or(inventory.foreign.get(name).filter(goes));
            found.map(|found| json!({"version": found.version}))
        };
        let mut draft = Draft::default();
        let changing: BTreeSet<_> =
            named.iter().copied().filter(|name| draft.compare(cx, name, found(name), None)).collect();
        if !changing.is_empty() {
            let selection = Selection { named, changing };
            let step = self.transaction(cx, &REMOVE_PACKAGES, inventory, &selection, &simulation, &mut draft)?;
            draft.effect(step);
        }
        Ok(draft)
    }

    /// The names that nothing installed answers to. A provider, or a copy for another architecture, does so only if
    /// the manager would not install a package of that very name.
    async fn missing(&self, cx: &Context<'_>, inventory: &Inventory) -> Result<BTreeSet<&str>> {
        let is_missing = async |name: &str| {
            let has_stand_in = inventory.providers.contains_key(name) || inventory.foreign.contains_key(name);
            let is_real = |simulation: Simulation| simulation.installs.contains_key(name);
            let asked = async { self.simulate_install(cx, inventory, &[name]).await.is_ok_and(is_real) };
            Ok::<_, Problem>(!inventory.installed.contains_key(name) && (!has_stand_in || asked.await))
        };
        let answers = try_join_all(self.names().into_iter().map(is_missing)).await?;
        Ok(self.names().into_iter().zip(answers).filter_map(|(name, is_missing)| is_missing.then_some(name)).collect())
    }

    /// Whether a hold that the declaration says nothing of keeps a package from the version that it should have.
    fn is_kept_by_hold(&self, cx: &Context, name: &str, found: &Installed) -> Result<bool> {
        if !found.held || self.hold.is_some() {
            return Ok(false);
        }
        let message = format!("{name} is held at {}", found.version);
        if self.version.is_some() {
            cx.tolerate(Problem::failed(message).field("/version").hint("set `hold` to change a held package"))?;
        } else if !cx.verifying {
            cx.subject.warn(&format!("{message}, so it is not upgraded; set `hold` to change a held package"));
        }
        Ok(true)
    }

    /// The names that have, or may have, a newer version.
    async fn outdated(&self, cx: &Context<'_>, inventory: &Inventory) -> Result<BTreeSet<String>> {
        let installed: Vec<_> =
            self.names().into_iter().filter(|name| inventory.installed.contains_key(*name)).collect();
        if !Self::wants_latest(cx) || cx.uncertain || installed.is_empty() {
            return Ok(BTreeSet::new());
        }
        let max_age = self.cache_age.filter(|_| !cx.verifying).map_or_else(String::new, |age| age.to_string());
        let command = LIST_UPGRADES.command().text("manager", &inventory.manager).text("max_age", max_age);
        let [names] = sections(&cx.read(command.texts("packages", installed)).await?)?;
        Ok(names.lines().map(String::from).collect())
    }

    async fn install(&self, cx: &Context<'_>, inventory: &Inventory) -> Result<Draft> {
        if self.hold.is_some() && inventory.manager != "apt" {
            cx.tolerate(
                Problem::failed(format!("only apt can hold packages, not {}", inventory.manager)).field("/hold"),
            )?;
        }
        let (names, outdated) = (self.names(), self.outdated(cx, inventory).await?);
        let missing = self.missing(cx, inventory).await?;
        let (mut draft, mut changing, mut marking) = (Draft::default(), BTreeSet::new(), cx.uncertain);
        let mut unfit = Vec::new();
        for name in names.iter().copied() {
            let found =
                inventory.installed.get(name).or(inventory.foreign.get(name).filter(|_| !missing.contains(name)));
            let version = cx.unless_ignored("/version", self.version.as_deref(), found.is_some());
            let hold = cx.unless_ignored("/hold", self.hold, found.is_some());
            let wanted = version.or(Self::wants_latest(cx).then_some("latest"));
            let after = fields([("installed", json!(true)), ("version", json!(wanted)), ("hold", json!(hold))]);
            let mut object = shared(missing.contains(name));
            object.sets.extend(wanted.map(|version| ("version".into(), version.into())));
            object.sets.extend(hold.map(|hold| ("hold".into(), hold.to_string())));
            cx.objects.hold(member(CLASS, name), object);
            version.iter().for_each(|_| super::apt::pin(cx, name));
            let fits = match found {
                Some(found) if version.is_none_or(|it| found.has_version(it)) && !outdated.contains(name) => true,
                Some(found) => self.is_kept_by_hold(cx, name, found)?,
                None => version.is_none() && !missing.contains(name),
            };
            let before = match found {
                Some(found) => {
                    let version = if fits { json!(wanted) } else { json!(found.version) };
                    Some(only_declared(json!({"installed": true, "version": version, "hold": found.held}), &after))
                }
                None => fits.then(|| after.clone()),
            };
            draft.is_new |= before.is_none();
            unfit.extend((!fits).then_some(name));
            marking |= !fits || found.zip(hold).is_some_and(|(found, hold)| found.held != hold);
            if draft.compare(cx, name, before, Some(after)) && (!fits || cx.uncertain) {
                changing.insert(name);
            }
        }
        if !changing.is_empty() && !cx.verifying {
            let simulated = match unfit.is_empty() {
                true => Ok(Simulation::default()),
                false => self.simulate_install(cx, inventory, &unfit).await,
            };
            // A failure is not final, since the index is then refreshed.
            if !simulated.as_ref().is_ok_and(|simulation| !simulation.has_stale_index) && !cx.uncertain {
                draft.note("the index is refreshed first; other packages may then come along, but none may go");
            }
            let (selection, simulation) = (Selection { named: names.clone(), changing }, simulated.unwrap_or_default());
            let step = self.transaction(cx, &INSTALL_PACKAGES, inventory, &selection, &simulation, &mut draft)?;
            let step = step.optional("version", self.version.as_deref()).flag("held", self.hold.is_some());
            let step = step.flag("latest", Self::wants_latest(cx));
            draft.effect(
                step.optional("max_age", self.cache_age.map(|age| age.to_string())).flag("minimal", !self.recommends),
            );
        }
        if let Some(hold) = self.hold.filter(|_| marking) {
            draft.effect(
                MARK_PACKAGES.step().text("mark", if hold { "hold" } else { "unhold" }).list("packages", names),
            );
        }
        Ok(draft)
    }
}

/// What its objects are called.
pub const CLASS: &str = "packages";
/// The entry for what comes along. No package has a space in its name.
const OTHERS: &str = "other packages";

impl Resource for Package {
    const NAME: &'static str = "package";
    const HAS_LATEST: bool = true;

    fn manifest() -> Json {
        json!({"timeout": "1h", "outputs": {}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        at_most_one(&[("name", self.name.is_some()), ("names", self.names.is_some())])?;
        let field = if self.names.is_some() { "names" } else { "name" };
        if self.name.is_none() && self.names.is_none() {
            return Err(invalid(field, "`name` is needed"));
        }
        // To apt, a final dash means "remove".
        if let Some(odd) = self.names().into_iter().find(|name| !is_word(name, "+._:@-") || name.ends_with('-')) {
            return Err(invalid(field, format!("{odd:?} is not the name of a package")));
        }
        match &self.version {
            Some(_) if Self::wants_latest(cx) => {
                Err(invalid("version", "`version` and `state: latest` cannot both be set"))
            }
            Some(_) if cx.subject.desired().json["version"].is_number() => {
                Err(invalid("version", "a number may have lost digits of the version").hint("put it in quotes"))
            }
            Some(version) if !is_word(version, "+._:~^-") => {
                Err(invalid("version", format!("`{version}` is not a version")))
            }
            // Several resources may want one package.
            _ => Ok(Vec::new()),
        }
    }

    fn check(&self, _: &Subject) -> Result<()> {
        match self.manager.map(Manager::name) {
            Some(manager) if self.hold.is_some() && manager != "apt" => {
                Err(invalid("hold", format!("only apt can hold packages, not {manager}")))
            }
            _ => Ok(()),
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let inventory = inventory(cx, self.manager).await?;
        if !cx.absent {
            return self.install(cx, &inventory).await;
        }
        self.names().into_iter().for_each(|name| cx.objects.remove(member(CLASS, name)));
        self.remove(cx, &inventory, self.names()).await
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (inventory, released) = (inventory(cx, self.manager).await?, cx.objects.released_members(CLASS));
        self.remove(cx, &inventory, released.iter().map(String::as_str).collect()).await
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        if cx.subject.is_deleting() && cx.subject.desired().json["state"] != "absent" {
            self.names().into_iter().for_each(|name| cx.objects.had(member(CLASS, name), shared(false)));
        }
        cx.recorded_list("installed").for_each(|name| cx.objects.had(member(CLASS, name), shared(true)));
        Ok(())
    }
}
