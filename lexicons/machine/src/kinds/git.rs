use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields, sections};
use crate::draft::Draft;
use crate::fields::{Account, OneLine, Path, invalid};
use crate::files::{self, DELETE_DIRECTORY, Detail};
use crate::names::{self, Form};
use crate::resource::Resource;
use crate::script::Parameter::{Declared, Hidden, Text};
use crate::script::{Access, Script, shell};

// A repository's address and its config can make git run programs, so reads take both from the declaration.
pub const SHOW_CHECKOUT: Script = Script {
    name: "show-checkout",
    description: "look at the declared git checkout",
    access: Access::Read,
    parameters: &[Declared("path"), Declared("user"), Text("submodules")],
    text: shell!("lib/missing", "lib/as-user", "lib/git", "show-checkout"),
};

pub const LIST_REMOTE: Script = Script {
    name: "list-remote",
    description: "ask the declared git repository what `rev` points to",
    access: Access::Read,
    parameters: &[Declared("repo"), Declared("rev"), Declared("user")],
    text: shell!("lib/as-user", "lib/git", "list-remote"),
};

pub const CHECK_OUT: Script = Script {
    name: "check-out",
    description: "fetch a git commit and check it out",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("commit"),
        Text("depth"),
        Text("force"),
        Hidden("ref"),
        Declared("repo"),
        Declared("user"),
        Text("submodules"),
    ],
    text: shell!("lib/as-user", "lib/git", "check-out"),
};

pub const REMOVE_CHECKOUT: Script = Script {
    name: "remove-checkout",
    description: "remove a git checkout that holds no work of its own",
    access: Access::Write,
    parameters: &[Text("path"), Declared("user")],
    text: shell!("lib/as-user", "lib/git", "remove-checkout"),
};

/// A git checkout, detached at the commit that the plan showed. Planning never fetches.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands `user` to the scripts.
pub struct Git {
    /// The repository's address, as the machine reaches it.
    repo: Option<OneLine>,
    /// The working tree: missing, empty or already a checkout.
    path: Path,
    /// A branch, a tag or a whole commit id. The default is the repository's default branch.
    rev: Option<OneLine>,
    /// Fetches only this many commits.
    depth: Option<std::num::NonZeroU32>,
    /// Also checks out its submodules, and theirs.
    #[serde(default)]
    submodules: bool,
    /// Who runs git and owns a new checkout. Needs root, or `sudo`.
    user: Option<Input<Account>>,
    /// Discards local edits and commits. Also allows removing a checkout that has any, or untracked files, which
    /// needs `--allow-data-loss`.
    #[serde(default)]
    force: bool,
}

#[derive(Default)]
struct Checkout {
    /// `missing`, `checkout`, `other`, or `no git`.
    found: String,
    commit: String,
    origin: String,
    /// Some of `edits`, `files`, `nested`, `commits` and `branches`.
    work: String,
    /// The tracked files that differ from the commit, one on each line. git quotes an odd name, which then matches none.
    edited: String,
    /// Those of its commit, one on each line.
    tags: String,
    /// As `git submodule status` prints them, if they are wanted.
    submodules: String,
}

impl Checkout {
    /// What checking out `commit` takes away. A plan fetches nothing, so it cannot name the files that the commit lacks.
    fn losses(&self, commit: &Input<String>, force: bool) -> String {
        let moves = commit.known() != Some(&self.commit);
        let edits = format!("the edits of {} are discarded", Vec::from_iter(self.edited.lines()).join(", "));
        let losses = [
            (moves, "tracked files that the new commit lacks are deleted"),
            (moves && force, "untracked files in its way are replaced"),
            (force && !self.edited.is_empty(), &edits),
            (moves && force && self.work.contains("commits"), "local commits are left behind"),
        ];
        Vec::from_iter(losses.into_iter().filter(|(applies, _)| *applies).map(|(_, loss)| loss)).join("; ")
    }

    /// What it still needs besides the commit of the ref `name`.
    fn lacks(&self, name: Option<&str>) -> Vec<String> {
        let tag =
            name.and_then(|name| name.strip_prefix("refs/tags/")).filter(|tag| self.tags.lines().all(|it| it != *tag));
        let behind =
            self.submodules.lines().filter(|line| !line.starts_with(' ')).filter_map(|line| line.split(' ').nth(1));
        tag.map(|tag| format!("tag {tag}")).into_iter().chain(behind.map(|path| format!("submodule {path}"))).collect()
    }
}

fn is_commit(rev: &str) -> bool {
    matches!(rev.len(), 40 | 64) && rev.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// The commit and the ref that `rev` names in the output of `git ls-remote`. A tag wins, as it does in git.
fn resolve(listing: &str, rev: &str) -> Option<(String, String)> {
    let find =
        |name: &str| listing.lines().find_map(|line| line.strip_suffix(name)?.strip_suffix('\t').map(String::from));
    let names = [rev.into(), format!("refs/tags/{rev}"), format!("refs/heads/{rev}")];
    names.into_iter().find_map(|name| Some((find(&format!("{name}^{{}}")).or_else(|| find(&name))?, name)))
}

impl Git {
    async fn observe(&self, cx: &Context<'_>) -> Result<Checkout> {
        let command = SHOW_CHECKOUT.command().text("submodules", if self.submodules { "yes" } else { "" });
        let [found, commit, origin, work, edited, tags, submodules] = match cx.read(command).await {
            Ok(answer) => sections(&answer)?.map(|text| text.trim_end().to_owned()),
            Err(problem) => return cx.tolerate(problem).map(|()| Checkout::default()),
        };
        Ok(Checkout { found, commit, origin, work, edited, tags, submodules })
    }

    async fn wanted(&self, cx: &Context<'_>, checkout: &Checkout) -> Result<Option<(String, String)>> {
        let rev = self.rev.as_deref().unwrap_or("HEAD");
        if cx.verifying {
            // The branch may have moved on since the plan.
            return Ok(cx.recorded("outputs")["commit"].as_str().map(|commit| (commit.into(), rev.into())));
        }
        if cx.subject.ignores("/rev") && !checkout.commit.is_empty() {
            return Ok(Some((checkout.commit.clone(), checkout.commit.clone())));
        }
        if is_commit(rev) {
            return Ok(Some((rev.to_lowercase(), rev.to_lowercase())));
        }
        let problem = match cx
            .read(LIST_REMOTE.command())
            .await
            .map(|listing| resolve(&String::from_utf8_lossy(&listing), rev))
        {
            Ok(Some(found)) => return Ok(Some(found)),
            Ok(None) => Problem::failed(format!("the repository has no branch or tag `{rev}`"))
                .hint("a commit needs its whole id"),
            Err(problem) => problem,
        };
        cx.tolerate(problem).map(|()| None)
    }

    fn remove(&self, cx: &Context, checkout: &Checkout) -> Result<Draft> {
        let mut draft = Draft::default();
        let before = (checkout.found == "checkout").then(|| json!({"commit": checkout.commit}));
        if !draft.compare(cx, &self.path, before, None) {
            return Ok(draft);
        }
        if self.force && (!checkout.work.is_empty() || cx.uncertain) {
            draft.entries[0].loses_data = true;
            draft.effect(DELETE_DIRECTORY.step().text("path", &*self.path));
        } else if !checkout.work.is_empty() {
            let message = format!("{} holds work that is not in the repository", self.path);
            cx.tolerate(Problem::failed(message).hint("save it elsewhere, or set `force: true` to delete it"))?;
        }
        if checkout.work.is_empty() || cx.uncertain {
            draft.effect(REMOVE_CHECKOUT.step().text("path", &*self.path));
        }
        Ok(draft)
    }

    async fn converge(&self, cx: &Context<'_>, repo: &str, top: &str, checkout: &Checkout) -> Result<Draft> {
        let modified = checkout.work.contains("edits");
        // The host is asked first whether another resource made the edits, so that it can name the two.
        let edited: Vec<_> =
            checkout.edited.lines().map(|file| names::node(&format!("{top}/{file}"), Form::File)).collect();
        let may_be_a_fight = !cx.verifying && !cx.objects.custody.settled && !edited.is_empty();
        let is_a_fight = !cx.verifying && edited.iter().any(|name| cx.objects.is_spared(name));
        edited.into_iter().for_each(|name| cx.objects.take(name));
        if !self.force && may_be_a_fight && !cx.uncertain {
            cx.objects.await_settlement();
        } else if !self.force && !is_a_fight && (modified || checkout.work.contains("commits")) {
            let message = format!("{} has local changes", self.path);
            cx.tolerate(Problem::failed(message).hint("save or discard them, or set `force: true`"))?;
        }
        let (commit, name) = self.wanted(cx, checkout).await?.unzip();
        let commit = commit.map_or(Input::Unknown, Input::Known);
        let exists = checkout.found == "checkout";
        let lacks = Some(checkout.lacks(name.as_deref())).filter(|lacks| !lacks.is_empty());
        let before = exists.then(|| {
            fields([
                ("repo", json!(checkout.origin)),
                ("commit", json!(checkout.commit)),
                ("modified", json!(modified)),
                ("lacks", json!(lacks)),
            ])
        });
        let mut draft = Draft { is_new: !exists, ..Draft::default() };
        draft.output("commit", json!(commit));
        if draft.compare(cx, &self.path, before, Some(json!({"repo": repo, "commit": commit, "modified": false}))) {
            if let Some(losses) = Some(checkout.losses(&commit, self.force)).filter(|it| exists && !it.is_empty()) {
                draft.note(&losses);
            }
            let step = CHECK_OUT.step().text("path", &*self.path).input("commit", &Some(commit));
            let step = step.input("ref", &Some(name.map_or(Input::Unknown, Input::Known))).flag("force", self.force);
            draft.effect(
                step.flag("submodules", self.submodules).optional("depth", self.depth.map(|depth| depth.to_string())),
            );
        }
        Ok(draft)
    }
}

impl Resource for Git {
    const NAME: &'static str = "git";

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target"},
            "timeout": "1h",
            "outputs": {"path": "The working tree.", "commit": "The commit that is checked out."},
        })
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        if !cx.absent && self.repo.as_ref().is_none_or(|repo| repo.is_empty() || repo.starts_with('-')) {
            return Err(invalid("repo", "`repo` must be a repository's address, unless `state` is `absent`"));
        }
        if let Some(rev) = self
            .rev
            .as_ref()
            .filter(|rev| rev.is_empty() || rev.starts_with(['-', '+']) || rev.contains([' ', ':', '*']))
        {
            return Err(invalid("rev", format!("`{rev}` is not a branch, a tag or a commit")));
        }
        Ok(vec![self.path.claim()])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let checkout = self.observe(cx).await?;
        match checkout.found.as_str() {
            "other" => cx.tolerate(Problem::failed(format!("{} is neither empty nor a git checkout", self.path)))?,
            "no git" => cx.tolerate(
                Problem::failed("the machine has no git").hint("install it with a `package`, and depend on that"),
            )?,
            _ => {}
        }
        let found =
            files::follow(cx, files::reach(cx, &self.path, Detail::default()).await?, Detail::default()).await?;
        let mut draft = match self.repo.as_ref().filter(|_| !cx.absent) {
            Some(repo) => self.converge(cx, repo, &found.path, &checkout).await?,
            None => self.remove(cx, &checkout)?,
        };
        cx.declare(found.name_as(Form::Directory), draft.is_new);
        draft.outputs.entry("commit").or_insert(Json::Null);
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, declared) = (Draft::default(), files::stat(cx, &self.path, Detail::default()).await?);
        for (name, path) in files::released_directories(cx) {
            let found = files::stat(cx, &path, Detail::default()).await?;
            if cx.objects.key(&found.name()) != name {
                continue;
            }
            cx.objects.mark_handled(&name);
            // What other resources put there goes in this run too, and must not pass for work.
            let (mut removal, others) = (Draft::default(), files::remove_expected_in(cx, &name));
            if cx.objects.key(&declared.name()) == name && (others.is_none() || self.force) {
                removal = self.remove(cx, &self.observe(cx).await?)?;
            } else if removal.compare(cx, &path, found.summary(), None) {
                others.into_iter().for_each(|step| removal.effect(step));
                removal.effect(REMOVE_CHECKOUT.step().text("path", &path));
            }
            draft.supersede(removal);
        }
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        files::had_node(cx, &self.path, Form::Directory).await
    }
}
