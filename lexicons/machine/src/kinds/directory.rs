use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{Account, Mode, Path};
use crate::files::{self, Attributes, DELETE_DIRECTORY, Detail, Node, REMOVE_DIRECTORY, Stat};
use crate::footprint::{Extent, Reach};
use crate::names::Form;
use crate::objects::named;
use crate::resource::Resource;
use crate::script::Parameter::Text;
use crate::script::{Access, Parameter, Reads, Script, shell};

pub const FIND_FOREIGN: Script = Script {
    name: "find-foreign",
    description: "look under a directory for anything with another owner",
    access: Access::Read,
    parameters: &[Parameter::Path("path", Reads::Names), Text("owner"), Text("group")],
    text: shell!("find-foreign"),
};

pub const OWN_CONTENTS: Script = Script {
    name: "own-contents",
    description: "set the owner of everything under a directory",
    access: Access::Write,
    parameters: &[Text("path"), Text("owner"), Text("group")],
    text: shell!("own-contents"),
};

/// A directory. What is in it is not part of its state.
#[derive(Deserialize, JsonSchema)]
pub struct Directory {
    /// Where it is on the machine. Missing parents are created.
    path: Path,
    /// The owner's name or number. Left as it is when unset.
    owner: Option<Input<Account>>,
    /// The group's name or number. Left as it is when unset.
    group: Option<Input<Account>>,
    /// Octal permissions of the directory itself, such as `"0755"`. Left as they are when unset.
    mode: Option<Input<Mode>>,
    /// Gives `owner` and `group` to everything under it too. Symlinks are not followed.
    #[serde(default)]
    recursive: bool,
    /// Allows removing it with files inside, which also needs `--allow-data-loss`.
    #[serde(default)]
    force: bool,
}

impl Directory {
    /// Removes it with what is in it if that is allowed, and otherwise only if it holds no files.
    async fn remove(&self, cx: &Context<'_>, path: &str, found: &Stat) -> Result<Draft> {
        if found.exists() && found.node != Node::Directory {
            cx.tolerate(found.in_the_way(path, "directory"))?;
        }
        let mut draft = Draft { turns: files::after_its_contents(path), ..Draft::default() };
        if !draft.compare(cx, path, found.summary(), None) {
            return Ok(draft);
        }
        let occupied = found.node == Node::Directory && files::holds_files(cx, path).await?;
        if self.force && (occupied || cx.uncertain) {
            draft.entries[0].loses_data = true;
            draft.effect(DELETE_DIRECTORY.step().text("path", path));
        } else if occupied {
            let problem = Problem::failed(format!("{path} is not empty"));
            cx.tolerate(problem.hint("set `force: true` to delete it with everything in it"))?;
        }
        if !(self.force && occupied) || cx.uncertain {
            draft.effect(REMOVE_DIRECTORY.step().text("path", path));
        }
        Ok(draft)
    }

    async fn own_contents(&self, cx: &Context<'_>, draft: &mut Draft) -> Result<()> {
        let accounts = Attributes::new(&self.owner, &self.group, &None).managed(cx, !draft.is_new);
        if !self.recursive || !accounts.has_accounts() || (draft.is_new && !cx.uncertain) {
            return Ok(());
        }
        let mut before = accounts.wanted();
        if !cx.uncertain {
            let mut command = FIND_FOREIGN.command().text("path", &*self.path);
            for (slot, account) in [("owner", &accounts.owner), ("group", &accounts.group)] {
                if let Some(Input::Known(account)) = account {
                    command = command.text(slot, &**account);
                }
            }
            if !cx.read(command).await?.is_empty() {
                before =
                    accounts.wanted().as_object().into_iter().flatten().map(|(key, _)| (key, "(others)")).collect();
            }
        }
        if draft.compare(cx, &format!("everything under {}", self.path), Some(before), Some(accounts.wanted())) {
            draft.effect(accounts.fill(OWN_CONTENTS.step().text("path", &*self.path)));
        }
        Ok(())
    }
}

impl Resource for Directory {
    const NAME: &'static str = "directory";
    const REACH: Reach = Reach::ChangesAndReads;

    fn manifest() -> Json {
        json!({"paths": {"/path": "target"}, "outputs": {"path": "The directory's path."}})
    }

    fn extent(&self) -> Extent {
        Extent { reach: if self.recursive { Reach::Anywhere } else { Self::REACH }, ..Extent::default() }
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        if cx.absent && self.path.split('/').all(|part| matches!(part, "" | "." | "..")) {
            return Err(Problem::invalid(format!("{} cannot be removed", self.path)).field("/path"));
        }
        Ok(vec![self.path.claim()])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft;
        if cx.absent {
            let found = files::stat(cx, &self.path, Detail::default()).await?;
            cx.objects.remove(found.name_as(Form::Directory));
            draft = self.remove(cx, &self.path, &found).await?;
        } else {
            let attributes = Attributes::new(&self.owner, &self.group, &self.mode);
            draft = files::make_directory(cx, &self.path, &attributes, named(false)).await?;
            self.own_contents(cx, &mut draft).await?;
        }
        if cx.predates_tracking() {
            draft.remember("predates_tracking", true);
        }
        draft.output("path", &*self.path);
        Ok(draft)
    }

    /// Without `force`, it goes like any directory that Lectern made: once it is empty.
    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = Draft::default();
        for (name, path) in files::released_directories(cx).into_iter().filter(|_| self.force) {
            let found = files::stat(cx, &path, Detail::default()).await?;
            if cx.objects.key(&found.name()) == name {
                cx.objects.mark_handled(&name);
                draft.supersede(self.remove(cx, &path, &found).await?);
            }
        }
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        files::had_node(cx, &self.path, Form::Directory).await
    }
}
