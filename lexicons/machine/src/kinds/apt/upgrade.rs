use lectern_sdk::{Entry, Json, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use super::PREVIEW_APT;
use crate::context::Context;
use crate::draft::Draft;
use crate::kinds::package::show_removals;
use crate::names::member;
use crate::objects::needed;
use crate::packages::{Manager, inventory};
use crate::resource::Resource;
use crate::script::Parameter::{List, Text};
use crate::script::{Access, Script, shell};

pub const UPGRADE_PACKAGES: Script = Script {
    name: "upgrade-packages",
    description: "bring apt packages to the listed versions, and change no others",
    access: Access::Write,
    parameters: &[Text("purge"), List("packages")],
    text: shell!("lib/apt", "lib/simulate-apt", "upgrade-packages"),
};

/// Upgrades all apt packages to the versions in the machine's index, except those that are held or whose version another
/// resource sets. The plan lists each.
#[derive(Deserialize, JsonSchema)]
pub struct Upgrade {
    /// `safe` leaves out an upgrade that would remove a package, and `full` makes it. `none` is for `autoremove` alone.
    #[serde(default)]
    packages: Scope,
    /// Also removes packages that were installed for others, and that none needs any more.
    #[serde(default)]
    autoremove: bool,
    /// Removes packages with their configuration and data, which needs `--allow-data-loss`.
    #[serde(default)]
    purge: bool,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Scope {
    #[default]
    Safe,
    Full,
    None,
}

/// The object that stands for a package's version, in any architecture.
fn version_of(package: &str) -> String {
    member("package-versions", package.split(':').next().unwrap_or(package))
}

/// Keeps every upgrade away from a package whose version this resource sets.
pub fn pin(cx: &Context, package: &str) {
    cx.objects.need(version_of(package), needed(false));
}

impl Resource for Upgrade {
    const NAME: &'static str = "upgrade";

    fn manifest() -> Json {
        json!({"timeout": "2h", "outputs": {}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn deferral(&self, cx: &Context) -> Option<&'static str> {
        (cx.uncertain && !cx.absent).then_some("the packages are not known until an upstream has changed the machine")
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        if cx.absent {
            return Ok(draft);
        }
        let inventory = inventory(cx, Some(Manager::Apt)).await?;
        let command = PREVIEW_APT.command().text("what", ["safe", "full", "none"][self.packages as usize]);
        let mut kept = Vec::new();
        // The host says which of the versions that an earlier round of this plan took are pinned.
        for (name, found) in inventory.installed.iter().filter(|(name, _)| cx.objects.is_spared(&version_of(name))) {
            kept.push(format!("{name}={}", found.version));
            if !cx.verifying && !name.contains(':') {
                cx.subject.warn(&format!("{name} is not upgraded, since another resource sets its version"));
            }
        }
        let command = command.texts("kept", kept).text("autoremove", if self.autoremove { "yes" } else { "" });
        let simulation = inventory.simulate(cx, command).await?;
        for (name, version) in &simulation.installs {
            let found = inventory.installed.get(name);
            found.iter().for_each(|_| cx.objects.take(version_of(name)));
            let before = found.map(|found| json!({"version": found.version}));
            draft.entries.push(Entry::between(name.as_str(), before, Some(json!({"version": version}))));
        }
        show_removals(cx, &inventory, simulation.removes.iter().collect(), &mut draft)?;
        draft.entries[simulation.installs.len()..].iter_mut().for_each(|removal| {
            removal.details.clear();
            removal.loses_data = self.purge;
        });
        if !draft.entries.is_empty() {
            let coming = simulation.installs.iter().map(|(name, version)| format!("{name}={version}"));
            let steps = coming.chain(simulation.removes.iter().map(|name| format!("{name}-")));
            draft.effect(UPGRADE_PACKAGES.step().flag("purge", self.purge).list("packages", steps));
        }
        Ok(draft)
    }
}
