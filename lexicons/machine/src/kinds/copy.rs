use lectern_sdk::{Input, Json, Problem, Result, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::bytes::spell;
use crate::context::{Context, garbled};
use crate::draft::Draft;
use crate::fields::{Account, Mode, Path};
use crate::files::{self, Attributes, Content, Detail, Node, Removal, Stat, WholeFile};
use crate::resource::Resource;
use crate::script::Parameter::Declared;
use crate::script::{Access, Script, shell};

pub const FIND_ORIGINAL: Script = Script {
    name: "find-original",
    description: "find where the declared `from` leads",
    access: Access::Read,
    parameters: &[Declared("from")],
    text: shell!("find-original"),
};

/// The file that `from` leads to. The host supplies that field, so an untrusted change cannot have any file's checksum.
pub async fn original(cx: &Context<'_>) -> Result<Stat> {
    let answer = cx.read(FIND_ORIGINAL.command()).await?;
    let path = spell(answer.strip_suffix(b"\n").ok_or_else(garbled)?);
    files::stat(cx, &path, Detail { sha256: true, ..Detail::default() }).await
}

/// A copy of another file on the same machine, replaced atomically.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands `validate` to the script.
pub struct Copy {
    /// The file to copy. A symlink is followed.
    from: Path,
    /// Where the copy goes. Missing parents are created.
    path: Path,
    /// The owner's name or number. Left as it is when unset.
    owner: Option<Input<Account>>,
    /// The group's name or number. Left as it is when unset.
    group: Option<Input<Account>>,
    /// Octal permissions. When unset, an existing file keeps its own, and a new one follows the umask, or gets `0600`
    /// if others may not read `from`.
    mode: Option<Input<Mode>>,
    /// A command that must accept the new content before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the replaced content beside the file, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
}

impl Copy {
    async fn content(&self, cx: &Context<'_>) -> Result<Content> {
        let from = self.from.to_string();
        if cx.uncertain {
            return Ok(Content::Copy { from, original: None });
        }
        match original(cx).await? {
            found if cx.objects.is_released(&found.name()) => {
                let problem = Problem::failed(format!("{from} is its own earlier copy, which this change removes"));
                Err(problem.field("/from").hint("keep the `from` that it had"))
            }
            found if found.node == Node::File => Ok(Content::Copy { from, original: Some(found.into()) }),
            found => {
                let flaw = if found.exists() { "is not a regular file" } else { "does not exist" };
                let problem = Problem::failed(format!("{from} {flaw}")).field("/from");
                Err(problem.hint("if another resource makes it, name that in `depends_on`"))
            }
        }
    }
}

impl Resource for Copy {
    const NAME: &'static str = "copy";
    const SECRET_FIELDS: &'static [&'static str] = &["/validate"];

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target", "/from": "target"},
            "withheld": ["/validate"],
            "outputs": {"path": "The copy's path.", "sha256": "The SHA-256 of its content."},
        })
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(vec![self.path.claim()])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, checksum) = if cx.absent {
            (files::remove_file(cx, &self.path, Removal::Declared).await?, Json::Null)
        } else {
            let attributes = Attributes::new(&self.owner, &self.group, &self.mode);
            let only_seeds = cx.subject.ignores("/from");
            let file = WholeFile::new(&*self.path, self.content(cx).await?, attributes);
            let file = WholeFile { backup: self.backup, only_seeds, ..file };
            (file.assess(cx).await?, file.checksum())
        };
        draft.output("path", &*self.path);
        draft.output("sha256", checksum);
        Ok(draft)
    }
}
