use lectern_sdk::{Input, Json, Problem, Result, Subject, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::asking::{self, Asked, check_companions, check_url, refused_status};
use crate::context::{Context, fields, hidden_if};
use crate::draft::Draft;
use crate::fields::{Account, Mode, OneLine, Path, Several, Text, exactly_one, invalid};
use crate::files::{self, Contents, Detail, Node, Stat};
use crate::glob::Globs;
use crate::names::Form;
use crate::output::{Accept, LARGEST_OUTPUT, Output, Variables, check_variables, publish_text};
use crate::resource::Resource;

/// Gives other resources what a command prints, what a URL answers, or what is at a path. It changes nothing, and
/// looks while planning, or else once its upstreams have applied.
#[derive(Deserialize, JsonSchema)]
#[allow(dead_code)] // The host hands the command, the URL and their surroundings to the scripts.
pub struct Probe {
    /// Run by `sh`, with standard input closed. It runs while planning, so it must change nothing.
    command: Option<Input<Text>>,
    /// Where the command runs, as for a task.
    cwd: Option<Input<Path>>,
    /// Variables for the command.
    env: Variables,
    /// Who runs the command. Needs root, or `sudo`.
    user: Option<Input<Account>>,
    /// An `http` or `https` address, which the machine gets with curl.
    url: Option<Input<OneLine>>,
    /// The request's headers, one `Name: value` a line.
    headers: Option<Input<String>>,
    /// Does not check the server's certificate.
    insecure: Option<bool>,
    /// The statuses that are no error, or `any`. The default is `[0]`, and for a URL `[200]`.
    accept: Option<Accept>,
    /// A path to look at. One that is missing is no error.
    path: Option<Input<Path>>,
    /// Describes what a symlink at `path` leads to.
    #[serde(default)]
    follow: bool,
    /// Gives the file's `sha256`.
    #[serde(default)]
    checksum: bool,
    /// Gives the file's `content`, `lines` and `json`. It must be UTF-8, and at most 4 MiB.
    #[serde(default)]
    read: bool,
    /// Gives the `paths` in the folder: `{ patterns, excludes, recurse, hidden, type }`, all optional.
    find: Option<Search>,
    /// Hides what is printed or read, here and in the resources that use it.
    #[serde(default)]
    sensitive: bool,
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default, deny_unknown_fields)]
struct Search {
    /// Globs, one of which a name must match.
    patterns: Several<String>,
    /// Globs of names to leave out.
    excludes: Several<String>,
    /// Also looks in the folders below.
    recurse: bool,
    /// Includes names that start with a dot.
    hidden: bool,
    #[serde(rename = "type")]
    wanted: Wanted,
}

#[derive(Clone, Copy, Default, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
enum Wanted {
    #[default]
    File,
    Directory,
    Symlink,
    Any,
}

impl Search {
    fn globs(&self) -> Result<[Globs; 2]> {
        let compile = |globs: &Several<String>| Globs::new(&globs.0).map_err(|message| invalid("find", message));
        Ok([compile(&self.patterns)?, compile(&self.excludes)?])
    }

    async fn paths(&self, cx: &Context<'_>, top: &str) -> Result<Vec<String>> {
        let found = match self.recurse {
            true => files::list_directory(cx, top).await?.into_iter().map(|item| (item.path, item.form)).collect(),
            false => files::list_entries(cx, top).await?.ok_or_else(|| files::unreadable(top))?,
        };
        let [patterns, excludes] = self.globs()?;
        let fits = |(path, form): &(String, Form)| {
            let name = path.rsplit('/').next().unwrap_or(path);
            let has_type = matches!(
                (self.wanted, form),
                (Wanted::Any, _)
                    | (Wanted::File, Form::File)
                    | (Wanted::Directory, Form::Directory)
                    | (Wanted::Symlink, Form::Link)
            );
            has_type
                && (self.hidden || !name.starts_with('.'))
                && (self.patterns.0.is_empty() || patterns.cover(name))
                && !excludes.cover(name)
        };
        let top = top.trim_end_matches('/');
        let mut paths: Vec<_> = found.into_iter().filter(fits).map(|(path, _)| format!("{top}/{path}")).collect();
        paths.sort();
        Ok(paths)
    }
}

fn describe(found: &Stat) -> [(&'static str, Json); 9] {
    let existing = |value: Json| if found.exists() { value } else { Json::Null };
    let name = |[number, name]: &[String; 2]| existing(json!(if name == "UNKNOWN" { number } else { name }));
    let number = |[number, _]: &[String; 2]| json!(number.parse::<u32>().ok());
    [
        ("exists", json!(found.exists())),
        ("type", existing(json!(found.type_name().trim_end_matches(" file")))),
        ("mode", existing(json!(Mode(found.mode)))),
        ("owner", name(&found.owner)),
        ("group", name(&found.group)),
        ("uid", number(&found.owner)),
        ("gid", number(&found.group)),
        ("size", existing(json!(found.size))),
        ("target", if let Node::Symlink { target, .. } = &found.node { json!(target) } else { Json::Null }),
    ]
}

fn cannot_read(path: &str, flaw: &str) -> Problem {
    Problem::failed(format!("{path} {flaw}, so it cannot be read")).hint("use a `command` that prints what is needed")
}

/// The content of a file, or none if it is missing.
pub async fn read_content(cx: &Context<'_>, path: &str) -> Result<Option<Vec<u8>>> {
    let flaw = match files::read(cx, path, LARGEST_OUTPUT).await? {
        Contents::Missing => return Ok(None),
        Contents::Bytes(bytes) => return Ok(Some(bytes)),
        Contents::Unreadable => return Err(files::unreadable(path)),
        Contents::NotAFile => "is not a regular file",
        Contents::TooLarge => "is over 4 MiB",
    };
    Err(cannot_read(path, flaw))
}

impl Probe {
    async fn look_at(&self, cx: &Context<'_>, path: &str, draft: &mut Draft) -> Result<()> {
        let detail = Detail { sha256: self.checksum, names: true };
        let mut found = files::stat(cx, path, detail).await?;
        if self.follow {
            found = files::resolve(cx, found, detail).await?;
        }
        describe(&found).into_iter().for_each(|(name, value)| draft.output(name, value));
        draft.output("sha256", found.sha256.as_deref().map(|sha256| hidden_if(self.sensitive, sha256)));
        if self.read {
            let text = read_content(cx, path).await?.map(String::from_utf8).transpose();
            match text.map_err(|_| cannot_read(path, "is not UTF-8 text"))? {
                Some(text) => publish_text(draft, "content", &text, self.sensitive),
                None => ["content", "lines", "json"].into_iter().for_each(|name| draft.output(name, Json::Null)),
            }
        }
        match &self.find {
            Some(search) if found.is_directory() => draft.output("paths", search.paths(cx, path).await?),
            Some(_) if found.exists() => {
                return Err(Problem::failed(format!("{path} is not a directory")).field("/find"));
            }
            Some(_) => draft.output("paths", json!([])),
            None => {}
        }
        Ok(())
    }

    fn preview_path(&self, draft: &mut Draft) {
        describe(&Stat::default()).into_iter().for_each(|(name, _)| draft.output(name, unknown()));
        let hidden = ["sha256", "content", "lines", "json"].into_iter().take(if self.read { 4 } else { 1 });
        hidden.for_each(|name| draft.output(name, hidden_if(self.sensitive, unknown())));
        self.find.iter().for_each(|_| draft.output("paths", unknown()));
    }
}

impl Resource for Probe {
    const NAME: &'static str = "probe";
    const TRACKS_OBJECTS: bool = false;
    const SECRET_FIELDS: &'static [&'static str] = asking::SECRET_FIELDS;

    fn manifest() -> Json {
        let mut outputs = Output::described();
        for (name, description) in [
            ("path", "The `path` as declared. This output and those that name a path need that field."),
            ("exists", "Whether anything is at the path."),
            ("type", "`file`, `directory`, `symlink` or `special`; null for a missing path."),
            ("mode", "The path's permissions, such as `0644`."),
            ("owner", "The name of the path's owner."),
            ("group", "The name of the path's group."),
            ("uid", "The number of the path's owner."),
            ("gid", "The number of the path's group."),
            ("size", "The path's size in bytes."),
            ("target", "What a symlink at the path holds."),
            ("sha256", "With `checksum`: the file's SHA-256."),
            ("content", "With `read`: the file's exact text, from which `lines` and `json` then come."),
            ("paths", "With `find`: what was found, sorted."),
        ] {
            outputs[name] = description.into();
        }
        json!({"paths": {"/path": "target", "/cwd": "target"}, "withheld": Self::SECRET_FIELDS, "outputs": outputs})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        Ok(Vec::new())
    }

    fn check(&self, subject: &Subject) -> Result<()> {
        exactly_one(&[
            ("command", self.command.is_some()),
            ("url", self.url.is_some()),
            ("path", self.path.is_some()),
        ])?;
        check_companions(subject, asking::COMPANIONS)?;
        check_companions(subject, &["follow", "checksum", "read", "find"].map(|field| (field, &["path"][..])))?;
        self.find.iter().try_for_each(|search| search.globs().map(drop))?;
        check_url(&self.url).and(check_variables(&self.env))
    }

    fn is_uncertain(&self, cx: &Context) -> bool {
        cx.awaits_upstream()
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, declared) = (Draft::default(), cx.subject.desired().marked());
        if cx.absent {
            return Ok(draft);
        }
        match &self.path {
            Some(Input::Known(path)) if !cx.uncertain => self.look_at(cx, path, &mut draft).await?,
            Some(_) => self.preview_path(&mut draft),
            None if cx.uncertain => Output::publish_unknown(&mut draft, self.sensitive),
            None => {
                let asked = if self.url.is_some() { Asked::Url } else { Asked::Command };
                let output = asked.ask(cx.subject).await?;
                if !asked.accepts(&self.accept, &output) {
                    return Err(refused_status(asked, &output, self.sensitive));
                }
                output.publish(cx.subject, &mut draft, self.sensitive);
            }
        }
        self.path.iter().for_each(|path| draft.output("path", json!(path)));
        if cx.uncertain {
            draft.look("probe", fields(["command", "url", "path"].map(|field| (field, declared[field].clone()))));
        }
        Ok(draft)
    }
}
