use std::collections::BTreeSet;

use lectern_sdk::{Input, Json, Problem, Result, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use super::{PREVIEW_APT, pin};
use crate::context::{Context, garbled, sections};
use crate::draft::Draft;
use crate::fields::{Path, invalid, yes};
use crate::files::{self, Detail, Node};
use crate::kinds::package::{CLASS, INSTALL_PACKAGES, Package, show_additions, show_removals};
use crate::names::member;
use crate::objects::shared;
use crate::packages::{Inventory, Manager, Simulation, inventory};
use crate::resource::Resource;

/// The package in a `.deb` file on the machine, with what it needs from apt's sources.
#[derive(Deserialize, JsonSchema)]
pub struct Deb {
    /// The file, such as the `path` of a `download`. It need not stay once its package is installed.
    path: Path,
    /// Whether recommended packages come along.
    #[serde(default = "yes")]
    recommends: bool,
}

impl Deb {
    /// The package's name and version, and the file's checksum if it is still there.
    async fn identify(
        &self,
        cx: &Context<'_>,
        inventory: &Inventory,
    ) -> Result<Option<(String, String, Option<String>)>> {
        let detail = Detail { sha256: true, names: false };
        let mut file = files::stat(cx, &self.path, detail).await?;
        if matches!(file.node, Node::Symlink { .. }) {
            file = files::follow(cx, file, detail).await?;
        }
        if file.node != Node::File {
            let earlier = cx.recorded("outputs")["name"].as_str().zip(cx.recorded("outputs")["version"].as_str());
            let earlier = earlier.filter(|_| cx.recorded("path") == &json!(self.path));
            return Ok(earlier.map(|(name, version)| (name.into(), version.into(), None)));
        }
        match cx.read(PREVIEW_APT.command().text("manager", "apt").text("what", "name")).await {
            Err(problem) => cx.tolerate(problem).map(|()| None),
            Ok(answer) => {
                let [line, _] = sections(&answer)?;
                let [name, architecture, version] = line.split('|').collect::<Vec<_>>()[..] else {
                    return Err(garbled());
                };
                let name =
                    if inventory.is_native(architecture) { name.into() } else { format!("{name}:{architecture}") };
                Ok(Some((name, version.into(), file.sha256)))
            }
        }
    }

    fn missing(&self) -> Problem {
        Problem::failed(format!("there is no file {}", self.path))
            .field("/path")
            .hint("fetch it with a `download`, and depend on that")
    }

    async fn install(
        &self,
        cx: &Context<'_>,
        inventory: &Inventory,
        name: Option<&str>,
        sha256: Option<String>,
        draft: &mut Draft,
    ) -> Result<()> {
        // A failure is not final, since the index is then refreshed.
        let command =
            PREVIEW_APT.command().text("what", "deb").text("minimal", if self.recommends { "" } else { "yes" });
        let simulation = match sha256 {
            Some(_) => inventory.simulate(cx, command).await.unwrap_or_default(),
            None => Simulation::default(),
        };
        let removes = show_removals(cx, inventory, simulation.removes.iter().collect(), draft)?;
        show_additions(cx, inventory, &simulation, &BTreeSet::from_iter(name), draft);
        let sha256 = sha256.filter(|_| !cx.uncertain).map_or(Input::Unknown, Input::Known);
        let step = INSTALL_PACKAGES
            .step()
            .text("manager", "apt")
            .list("packages", [&*self.path])
            .input("sha256", &Some(sha256));
        draft.effect(
            step.flag("minimal", !self.recommends).text("removes", removes).unknown_if(cx.uncertain, &["removes"]),
        );
        Ok(())
    }
}

impl Resource for Deb {
    const NAME: &'static str = "deb";

    fn manifest() -> Json {
        json!({"timeout": "1h", "outputs": {"name": "The package's name.", "version": "Its version."}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        self.path.require_absolute("path")?;
        match self.path.ends_with(".deb") || cx.subject.desired().has_unknown("/path") {
            true => Ok(Vec::new()),
            false => Err(invalid("path", "apt installs a file only if its name ends in `.deb`")),
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let inventory = inventory(cx, Some(Manager::Apt)).await?;
        let package = self.identify(cx, &inventory).await?;
        let (name, version) = package.as_ref().map(|(name, version, _)| (name.as_str(), version.as_str())).unzip();
        let found = name.and_then(|name| inventory.installed.get(name));
        let mut draft = Draft { is_new: found.is_none(), ..Draft::default() };
        if cx.absent {
            let name = name.ok_or_else(|| self.missing().hint("remove the package by its name, with a `package`"))?;
            cx.objects.remove(member(CLASS, name));
            draft = Package::of(Manager::Apt).remove(cx, &inventory, [name].into()).await?;
        } else {
            let sha256 = package.as_ref().and_then(|(.., sha256)| sha256.clone());
            if sha256.is_none() && found.is_none_or(|found| Some(&*found.version) != version) {
                cx.tolerate(self.missing())?;
            }
            // While an upstream may bring another file, what was installed from the last one stays.
            if let Some(name) = name.or(cx.recorded("outputs")["name"].as_str()) {
                let mut package = shared(!inventory.installed.contains_key(name));
                package
                    .sets
                    .extend(version.filter(|_| !cx.uncertain).map(|version| ("version".into(), version.into())));
                cx.objects.hold(member(CLASS, name), package);
                pin(cx, name);
            }
            let after = if cx.uncertain {
                json!({"package": unknown(), "version": unknown()})
            } else {
                json!({"package": name, "version": version})
            };
            let before = found.map(|found| json!({"package": name, "version": found.version}));
            if draft.compare(cx, &self.path, before, Some(after)) && !cx.verifying {
                self.install(cx, &inventory, name, sha256, &mut draft).await?;
            }
        }
        for (output, value) in [("name", name), ("version", version)] {
            draft.output(output, if cx.uncertain && !cx.absent { unknown() } else { json!(value) });
        }
        draft.remember("path", &*self.path);
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        Package::of(Manager::Apt).release(cx).await
    }
}
