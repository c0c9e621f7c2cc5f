//! Bringing one whole file to its declared content and attributes.

use lectern_sdk::objects::{self, Object};
use lectern_sdk::{FileKind, Input, Json, Problem, Result, Subject, json, unknown};
use sha2::{Digest, Sha256};

use super::{Attributes, Contents, Detail, Node, SET_ATTRIBUTES, Stat, make_room, overwrite, reach, read};
use crate::context::{Context, hidden_if};
use crate::draft::Draft;
use crate::names::Form;
use crate::script::Parameter::{Batch, Declared, Hidden, Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const WRITE_FILE: Script = Script {
    name: "write-file",
    description: "write a file",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("owner"),
        Text("group"),
        Text("mode"),
        Text("private"),
        Text("backup"),
        Hidden("size"),
        Hidden("old"),
        Stdin("content"),
        Declared("validate"),
        Batch,
    ],
    text: shell!(
        "lib/attributes",
        "lib/stage",
        "lib/overwrite",
        "lib/replace",
        "lib/batch",
        "write-files",
        "write-file"
    ),
};

pub const COPY_FILE: Script = Script {
    name: "copy-file",
    description: "copy a file on the machine",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("from"),
        Text("owner"),
        Text("group"),
        Text("mode"),
        Text("private"),
        Text("backup"),
        Hidden("sha256"),
        Hidden("old"),
        Declared("validate"),
    ],
    text: shell!("lib/attributes", "lib/stage", "lib/overwrite", "lib/replace", "copy-file"),
};

pub const CREATE_FILE: Script = Script {
    name: "create-file",
    description: "create an empty file unless there is one",
    access: Access::Write,
    parameters: &[Text("path"), Text("owner"), Text("group"), Text("mode")],
    text: shell!("lib/attributes", "create-file"),
};

/// Opens each generated file.
pub const NOTICE: &str = "# Managed by Lectern. Changes made here are overwritten.\n";

/// A larger file is shown by its checksum.
const LARGEST_DIFF: u64 = 256 << 10;

pub fn sha256(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

pub enum Content {
    /// Whatever is there; nothing, in a new file.
    Any,
    Unknown,
    Text(String),
    /// A project file, which the host streams. Unless `shown`, it never enters the lexicon.
    Project {
        path: String,
        sha256: String,
        size: u64,
        shown: bool,
    },
    /// Another file of the machine, which never enters the lexicon. `original` is none until upstreams have applied.
    Copy {
        from: String,
        original: Option<Box<Stat>>,
    },
}

impl Content {
    pub fn of(text: Input<String>) -> Self {
        match text {
            Input::Known(text) => Self::Text(text),
            Input::Unknown => Self::Unknown,
        }
    }

    /// The project file that the declaration's `field` names.
    pub fn source(subject: &Subject, field: &str, path: &str) -> Result<Self> {
        let problem = match subject.walk(path, Some(0), true)?.pop() {
            Some(lectern_sdk::File { sha256: Some(sha256), size, .. }) => {
                return Ok(Self::Project { path: path.into(), sha256, size, shown: true });
            }
            Some(file) if file.kind == FileKind::Directory => {
                Problem::invalid(format!("{path} is a directory")).hint("copy a directory with the kind `tree`")
            }
            Some(_) => Problem::invalid(format!("{path} is not a regular file")),
            None => Problem::invalid(format!("{path} does not exist")),
        };
        Err(problem.field(field))
    }

    pub fn sha256(&self) -> Option<String> {
        match self {
            Self::Any | Self::Unknown => None,
            Self::Text(text) => Some(sha256(text)),
            Self::Project { sha256, .. } => Some(sha256.clone()),
            Self::Copy { original, .. } => original.as_ref()?.sha256.clone(),
        }
    }

    /// What a plan shows of it.
    fn shown(&self, subject: &Subject) -> Result<Json> {
        Ok(match self {
            Self::Any | Self::Unknown | Self::Copy { original: None, .. } => unknown(),
            Self::Copy { original: Some(file), .. } => outline(file.sha256.as_deref().unwrap_or_default(), file.size),
            Self::Text(text) if text.len() as u64 <= LARGEST_DIFF => text.as_str().into(),
            Self::Text(text) => outline(&sha256(text), text.len() as u64),
            Self::Project { path, sha256, size, shown } => {
                let bytes = if *shown && *size <= LARGEST_DIFF { subject.read_file(path)? } else { None };
                bytes.and_then(as_text).unwrap_or_else(|| outline(sha256, *size))
            }
        })
    }

    /// The step that writes it, for which `secret` keeps a new file from others.
    fn write(&self, secret: bool) -> Step {
        let step = WRITE_FILE.step().flag("private", secret);
        match self {
            Self::Copy { from, original } => {
                let is_private = original.as_ref().is_none_or(|file| file.mode & 0o004 == 0);
                let step = COPY_FILE.step().text("from", from).text("sha256", self.sha256().unwrap_or_default());
                step.text("private", if is_private { "yes" } else { "" })
                    .unknown_if(original.is_none(), &["sha256", "private"])
            }
            Self::Any | Self::Unknown => {
                step.bytes("content", "").text("size", "0").unknown_if(true, &["content", "size"])
            }
            Self::Text(text) => step.bytes("content", text.as_str()).text("size", text.len().to_string()),
            Self::Project { path, size, .. } => {
                step.with(|command| command.project_path("content", path)).text("size", size.to_string())
            }
        }
    }
}

fn as_text(bytes: Vec<u8>) -> Option<Json> {
    String::from_utf8(bytes).ok().filter(|text| !text.contains('\0')).map(Json::from)
}

fn outline(sha256: &str, size: u64) -> Json {
    format!("({size} bytes, SHA-256 {sha256})").into()
}

/// What a script must still find at the path before it replaces it.
pub fn expectation(stat: &Stat) -> String {
    match stat.node {
        Node::Symlink { .. } => "symlink".into(),
        _ => stat.sha256.clone().unwrap_or_else(|| "missing".into()),
    }
}

pub struct WholeFile {
    pub path: String,
    pub content: Content,
    pub attributes: Attributes,
    pub secret: bool,
    pub backup: bool,
    /// `lifecycle.ignore` covers the content, so it is only written to a new file.
    pub only_seeds: bool,
    /// It is one entry of a tree, which the declaration does not name.
    pub is_entry: bool,
}

impl WholeFile {
    pub fn new(path: impl Into<String>, content: Content, attributes: Attributes) -> Self {
        Self {
            path: path.into(),
            content,
            attributes,
            secret: false,
            backup: false,
            only_seeds: false,
            is_entry: false,
        }
    }

    /// A file that a kind writes for the system to read.
    pub fn generated(path: impl Into<String>, text: impl Into<String>, mode: u32) -> Self {
        Self::new(path, Content::Text(text.into()), Attributes::mode(mode))
    }

    pub async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let has_content = !matches!(self.content, Content::Any);
        let detail = Detail { sha256: has_content && !self.only_seeds, names: self.attributes.has_accounts() };
        let mut found = reach(cx, &self.path, detail).await?;
        let (is_file, is_whole) = (found.node == Node::File, has_content && !self.only_seeds);
        let (mut object, wanted) = (Object::default(), self.content.sha256().filter(|_| is_whole));
        object.written.extend(wanted.as_ref().map(|sha256| super::edit::content_mark(cx, sha256, self.secret)));
        if is_whole && matches!(found.node, Node::Symlink { .. }) {
            overwrite(cx, &found, &mut object);
        } else if found.exists() && !is_file {
            let problem = found.in_the_way(&self.path, "file");
            make_room(cx, &mut found, problem)?;
        }
        let attributes = self.attributes.managed(cx, is_file);
        (object.made, object.named, object.secret) = (!found.exists(), !(self.is_entry && is_whole), self.secret);
        object.contents = if is_whole { objects::Contents::Whole } else { objects::Contents::Free };
        object.sets = attributes.settings();
        cx.objects.hold(found.name_as(Form::File), object);
        let (mut before, mut after) = (attributes.found(&found), attributes.wanted());
        let stale = !is_file || (detail.sha256 && (found.sha256.is_none() || found.sha256 != wanted));
        let mut draft = Draft { is_new: !found.exists(), ..Draft::default() };
        if !stale && before == after && !cx.uncertain {
            return Ok(draft);
        }

        if has_content && self.only_seeds && cx.uncertain {
            after["content"] = unknown();
        } else if has_content && (stale || !self.only_seeds) {
            let shown = self.content.shown(cx.subject)?;
            let old = if stale && is_file {
                self.old_content(cx, &found).await?
            } else {
                hidden_if(self.secret, shown.clone())
            };
            (before["content"], after["content"]) = (old, hidden_if(self.secret, shown));
        }
        draft.compare(cx, &self.path, if is_file { Some(before) } else { found.summary() }, Some(after));

        let step = |script: &Script| attributes.fill(script.step().text("path", &self.path));
        if (stale || cx.uncertain) && has_content {
            cx.hard_links.will_replace(&self.path);
            let write =
                attributes.fill(self.content.write(self.secret).text("path", &self.path)).flag("backup", self.backup);
            let write = write.text("old", expectation(&found)).unknown_if(cx.uncertain, &["old"]);
            let write = write.sensitive_if(self.secret, &["content", "size"]);
            draft.effect(write.sensitive_if(found.exists() && (self.secret || cx.was_secret()), &["old"]));
        } else if stale || cx.uncertain {
            draft.effect(step(&CREATE_FILE));
        }
        if (!stale || cx.is_conditional() || (cx.uncertain && is_file)) && !attributes.is_empty() {
            draft.effect(step(&SET_ATTRIBUTES));
        }
        Ok(draft)
    }

    async fn old_content(&self, cx: &Context<'_>, found: &Stat) -> Result<Json> {
        let outline = outline(found.sha256.as_deref().unwrap_or("unknown"), found.size);
        let secret = self.secret || cx.was_secret();
        let unshown = matches!(self.content, Content::Project { shown: false, .. } | Content::Copy { .. });
        if secret || unshown || cx.verifying || found.size > LARGEST_DIFF {
            return Ok(hidden_if(secret, outline));
        }
        Ok(match read(cx, &self.path, found.size as usize).await? {
            Contents::Bytes(bytes) => as_text(bytes).unwrap_or(outline),
            _ => outline,
        })
    }

    /// The checksum that the file will have, as an output.
    pub fn checksum(&self) -> Json {
        match self.content {
            _ if self.only_seeds => json!(null),
            Content::Unknown | Content::Copy { original: None, .. } => hidden_if(self.secret, unknown()),
            _ => hidden_if(self.secret, self.content.sha256()),
        }
    }
}
