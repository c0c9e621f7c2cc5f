use lectern_sdk::{Input, Json, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{Account, Mode, Path, Text, at_most_one};
use crate::files::{self, Attributes, Content, Removal, WholeFile};
use crate::footprint::{Extent, Reach};
use crate::names::Form;
use crate::resource::Resource;

/// A regular file, replaced atomically. With no `content`, `source` or `template`, it only has to exist.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // `sensitive` is read with the other marks.
pub struct File {
    /// Where it is on the machine. Missing parents are created.
    path: Path,
    /// Its exact text.
    content: Option<Input<Text>>,
    /// A project file to copy byte for byte.
    source: Option<String>,
    /// A project file to copy with its `${{ }}` expressions evaluated.
    template: Option<Input<String>>,
    /// The owner's name or number. Left as it is when unset.
    owner: Option<Input<Account>>,
    /// The group's name or number. Left as it is when unset.
    group: Option<Input<Account>>,
    /// Octal permissions, such as `"0644"`. When unset, an existing file keeps its own, and a new one follows the
    /// umask, or gets `0600` if its content is sensitive.
    mode: Option<Input<Mode>>,
    /// A command that must accept the new content before it replaces the old. `%s` or `"$1"` is the staged file.
    validate: Option<Input<String>>,
    /// Keeps the replaced content beside the file, as `PATH.TIMESTAMP~`.
    #[serde(default)]
    backup: bool,
    /// Hides the old and new content. Content that holds a secret is hidden anyway.
    #[serde(default)]
    sensitive: bool,
}

impl File {
    fn content(&self, cx: &Context) -> Result<Content> {
        Ok(match (&self.content, &self.template, &self.source) {
            (Some(text), ..) => Content::of(text.clone().map(|text| text.0)),
            (_, Some(text), _) => Content::of(text.clone()),
            (.., Some(source)) => Content::source(cx.subject, "/source", source)?,
            _ => Content::Any,
        })
    }
}

impl Resource for File {
    const NAME: &'static str = "file";
    const REACH: Reach = Reach::ChangesAndReads;
    const SECRET_FIELDS: &'static [&'static str] = &["/content", "/template", "/validate"];

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target", "/source": "content", "/template": "template"},
            "withheld": ["/validate"],
            "outputs": {"path": "The file's path.", "sha256": "The SHA-256 of its declared content."},
        })
    }

    fn extent(&self) -> Extent {
        Extent { reach: Self::REACH, runs_users_command: self.validate.is_some(), may_be_on_a_way: false }
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        at_most_one(&[
            ("content", self.content.is_some()),
            ("source", self.source.is_some()),
            ("template", self.template.is_some()),
        ])?;
        Ok(vec![self.path.claim()])
    }

    fn check_sources(&self, subject: &Subject) -> Result<()> {
        self.source.iter().try_for_each(|source| Content::source(subject, "/source", source).map(drop))
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, checksum) = if cx.absent {
            (files::remove_file(cx, &self.path, Removal::Declared).await?, Json::Null)
        } else {
            let attributes = Attributes::new(&self.owner, &self.group, &self.mode);
            let file = WholeFile {
                secret: cx.secret(&["/content", "/template"]),
                backup: self.backup,
                only_seeds: ["/content", "/source", "/template"].iter().any(|field| cx.subject.ignores(field)),
                ..WholeFile::new(&*self.path, self.content(cx)?, attributes)
            };
            let mut draft = file.assess(cx).await?;
            draft.remember("secret", file.secret);
            (draft, file.checksum())
        };
        draft.output("path", &*self.path);
        draft.output("sha256", checksum);
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        files::had_node(cx, &self.path, Form::File).await
    }
}
