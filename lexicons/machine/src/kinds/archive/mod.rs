//! An archive, unpacked. One effect unpacks it in a private folder, where the lexicon notes what it holds, and the next
//! moves that into place.

mod dropped;
mod members;

use std::collections::BTreeMap;

pub use dropped::LIST_ARCHIVE;
use lectern_sdk::{Change, Input, Json, Problem, ProblemKind, Result, Subject, Value, json, unknown};
use members::{Members, abridged, altered, folders_in, remains, superseded, with_members};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Account, Mode, OneLine, Path, check_sha256, exactly_one, invalid, is_address};
use crate::files::{self, Attributes, Content, Detail};
use crate::names::{self, Form};
use crate::objects::{named, needed};
use crate::resource::{Resource, perform, perform_some};
use crate::script::Parameter::{Declared, List, Stdin, Text};
use crate::script::{Access, Script, Step, shell};

pub const STAGE_ARCHIVE: Script = Script {
    name: "stage-archive",
    description: "unpack an archive in a private folder",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("staging"),
        Text("from"),
        Text("sha256"),
        Text("strip"),
        Text("owner"),
        Text("group"),
        Text("file_mode"),
        Text("dir_mode"),
        Text("secret"),
        List("exclude"),
        Stdin("archive"),
        Declared("url"),
    ],
    text: shell!("lib/curl", "lib/fetch", "lib/unpacking", "stage-archive"),
};

pub const PLACE_ARCHIVE: Script = Script {
    name: "place-archive",
    description: "move an unpacked archive into place, or clear away what one left",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("staging"),
        Text("places"),
        Text("owner"),
        Text("group"),
        Text("dir_mode"),
        Stdin("old"),
    ],
    text: shell!("lib/unpacking", "place-archive"),
};

/// The class of the objects that stand for one archive's members in one folder.
const CLASS: &str = "archives";

/// A tar or zip archive, unpacked in a folder. A new version, and removing it, take away only what it put there.
#[derive(Deserialize, JsonSchema)]
pub struct Archive {
    /// The folder on the machine. It is created if it is missing, and its own owner and mode are left alone.
    path: Path,
    /// The archive, as a project file.
    source: Option<String>,
    /// The archive, as an `http`, `https`, `ftp` or `file` address that the machine fetches.
    url: Option<Input<OneLine>>,
    /// The archive, as a file on the machine.
    from: Option<Input<Path>>,
    /// The checksum that the archive must have. Without one, a `url` is fetched again only when it changes, a member
    /// does, or the resource is triggered.
    sha256: Option<Input<String>>,
    /// How many levels of folders to drop from the start of each name. Each must hold nothing but the next.
    strip: Option<u8>,
    /// Globs of members to leave out. Each matches at any depth, before `strip`.
    #[serde(default)]
    exclude: Vec<String>,
    /// The owner of every member. The default is whoever unpacks it, not the one in the archive.
    owner: Option<Input<Account>>,
    /// The group of every member.
    group: Option<Input<Account>>,
    /// Octal permissions of every file. The default is the archive's.
    file_mode: Option<Mode>,
    /// Octal permissions of every directory. The default is the archive's, for a new one.
    dir_mode: Option<Mode>,
    /// A path whose presence shows that the archive was unpacked before Lectern came. It then counts as done.
    creates: Option<Path>,
}

/// Tells its objects and its private folder from those of other archives. It outlasts a rename.
fn token(cx: &Context) -> String {
    cx.recorded("token").as_str().map_or_else(|| files::sha256(cx.subject.address())[..12].into(), String::from)
}

fn staging(cx: &Context) -> String {
    format!(".lectern-{}", token(cx))
}

fn object_name(cx: &Context, top: &str) -> String {
    names::member(CLASS, &format!("{} {top}", token(cx)))
}

fn clearing(cx: &Context, path: &str, old: String) -> Step {
    PLACE_ARCHIVE.step().text("path", path).text("staging", staging(cx)).bytes("old", old)
}

impl Archive {
    /// The archive's checksum, if anything tells it.
    async fn checksum(&self, cx: &Context<'_>) -> Result<Option<Input<String>>> {
        if let Some(declared) = self.sha256.clone() {
            return Ok(Some(declared.map(|sha256| sha256.to_lowercase())));
        }
        Ok(match (&self.source, &self.from) {
            (Some(source), _) => Content::source(cx.subject, "/source", source)?.sha256().map(Input::Known),
            (_, Some(Input::Known(from))) if !cx.uncertain => {
                let found = super::copy::original(cx).await?;
                // Once it is unpacked, the archive itself is often cleared away.
                let is_same = cx.recorded("origin")["from"] == from.0;
                let recorded = cx.recorded("settings")["sha256"].as_str().filter(|_| is_same);
                found.sha256.or(recorded.map(String::from)).map(Input::Known)
            }
            (_, Some(_)) => Some(Input::Unknown),
            _ => None,
        })
    }

    /// All that decides what the members are.
    fn settings(&self, cx: &Context, checksum: &Option<Input<String>>) -> Json {
        let url = self.url.clone().filter(|_| checksum.is_none());
        let url =
            url.map(|url| url.map(|url| if cx.secret(&["/url"]) { cx.subject.keyed_digest(&*url) } else { url.0 }));
        fields([
            ("sha256", json!(checksum)),
            ("url", json!(url)),
            ("strip", json!(self.strip.filter(|levels| *levels > 0))),
            ("exclude", json!(Some(&self.exclude).filter(|globs| !globs.is_empty()))),
            ("owner", json!(self.owner)),
            ("group", json!(self.group)),
            ("file_mode", json!(self.file_mode)),
            ("dir_mode", json!(self.dir_mode)),
        ])
    }

    /// Unpacking, placing, and clearing away in the place of that.
    fn steps(&self, cx: &Context, checksum: &Option<Input<String>>, old: String) -> [Step; 3] {
        let with_attributes = |step: Step| {
            let step = step.input("owner", &self.owner).input("group", &self.group);
            step.optional("dir_mode", self.dir_mode.map(|mode| mode.to_string()))
        };
        let stage = STAGE_ARCHIVE.step().text("path", &*self.path).text("staging", staging(cx));
        let stage = stage.input("from", &self.from).input("sha256", checksum).list("exclude", &self.exclude);
        let stage = stage.optional("strip", self.strip.map(|levels| levels.to_string()));
        let stage = stage.optional("file_mode", self.file_mode.map(|mode| mode.to_string()));
        let stage = stage.flag("secret", cx.secret(&["/url"])).with(|command| match &self.source {
            Some(source) => command.project_path("archive", source),
            None => command.bytes("archive", ""),
        });
        let place = clearing(cx, &self.path, old).flag("places", true).unknown_if(cx.uncertain, &["old"]);
        [with_attributes(stage), with_attributes(place), clearing(cx, &self.path, String::new())]
    }

    async fn unpack(&self, cx: &Context<'_>, members: Option<&Members>, top: &str, draft: &mut Draft) -> Result<()> {
        let checksum = self.checksum(cx).await?;
        let (settings, recorded) = (self.settings(cx, &checksum), cx.recorded("settings"));
        let altered = match members {
            Some(members) => altered(cx, top, members).await?,
            None => BTreeMap::new(),
        };
        let is_ignored = ["/source", "/url", "/from", "/sha256"].iter().any(|field| cx.subject.ignores(field));
        let is_done = match (members, &self.creates) {
            _ if cx.interrupted() || (cx.triggered() && checksum.is_none() && self.url.is_some()) => false,
            (Some(_), _) => (is_ignored && !recorded.is_null()) || (settings == *recorded && altered.is_empty()),
            (None, Some(path)) if recorded.is_null() || settings == *recorded => {
                files::stat(cx, path, Detail::default()).await?.exists()
            }
            (None, _) => false,
        };
        cx.objects.hold(object_name(cx, top), named(members.is_none() && !is_done));
        if let Some(members) = members.filter(|_| settings == *recorded) {
            members::report(cx, top, members, &altered);
        }
        members.iter().for_each(|members| members::spare(cx, top, members));
        draft.remember("folder", top);
        let declared = cx.subject.desired().marked();
        let origin = fields(["source", "url", "from"].map(|field| (field, declared[field].clone())));
        draft.remember("origin", origin.clone());
        draft.remember("settings", if is_done && members.is_some() { recorded } else { &settings }.clone());
        if is_done && !cx.uncertain {
            let known = Some(&cx.recorded("outputs")["sha256"]).filter(|sha256| !sha256.is_null());
            draft.output("sha256", known.cloned().unwrap_or(json!(checksum)));
            return Ok(());
        }
        if let (Some(Input::Known(from)), false) = (&self.from, cx.uncertain || cx.verifying)
            && !files::stat(cx, from, Detail::default()).await?.exists()
        {
            return Err(Problem::failed(format!("{from} does not exist"))
                .field("/from")
                .hint("if another resource makes it, name that in `depends_on`"));
        }

        let shown = |settings: &Json, origin: &Json| -> Json {
            let settings = settings.as_object().into_iter().flatten().filter(|(field, _)| *field != "url");
            settings.chain(origin.as_object().into_iter().flatten()).map(|(field, it)| (field, it.clone())).collect()
        };
        // State has only the digest of a secret address.
        let earlier = if cx.secret(&["/url"]) { origin.clone() } else { cx.recorded_with_marks("origin") };
        let (mut before, after) = (shown(recorded, &earlier), shown(&settings, &origin));
        if !altered.is_empty() {
            before["altered"] = abridged(&Vec::from_iter(altered.keys().copied()));
        }
        let before = members.map(|_| before);
        draft.is_new = members.is_none();
        let title = format!("the archive in {}", self.path);
        // A trigger, an interruption and a new secret address show as no difference.
        if !draft.compare(cx, &title, before, Some(after.clone())) {
            draft.run(&title, after);
        }
        let is_the_same = settings == *recorded && checksum.is_some() && !cx.interrupted();
        if let Some(members) = members.filter(|_| !is_the_same && !is_done) {
            self.show_dropped(cx, top, members, &altered, draft).await?;
        }
        let old = members.map(|members| superseded(cx, top, members)).unwrap_or_default();
        draft.pause = Some(draft.effects.len());
        self.steps(cx, &checksum, old).into_iter().for_each(|step| draft.effect(step));
        draft.output("sha256", checksum.map_or_else(unknown, |checksum| json!(checksum)));
        Ok(())
    }
}

impl Resource for Archive {
    const NAME: &'static str = "archive";
    const SECRET_FIELDS: &'static [&'static str] = &["/url"];

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target", "/source": "content", "/from": "target", "/creates": "target"},
            "timeout": "1h",
            "outputs": {"path": "The folder's path.", "sha256": "The SHA-256 of the archive."},
        })
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        let url = self.url.as_ref().and_then(Input::known).filter(|_| !cx.secret(&["/url"])).map(|url| &**url);
        let from = self.from.as_ref().and_then(Input::known).map(|from| &**from);
        let origin = self.source.as_deref().or(url).or(from);
        Ok(origin.map(|origin| self.path.part_claim(&format!("archive {origin}"))).into_iter().collect())
    }

    fn check(&self, _: &Subject) -> Result<()> {
        exactly_one(&[("source", self.source.is_some()), ("url", self.url.is_some()), ("from", self.from.is_some())])?;
        if self.url.as_ref().and_then(Input::known).is_some_and(|url| !is_address(url)) {
            return Err(invalid("url", "`url` must be an http, https, ftp or file address"));
        }
        check_sha256(&self.sha256)
    }

    fn check_sources(&self, subject: &Subject) -> Result<()> {
        self.source.iter().try_for_each(|source| Content::source(subject, "/source", source).map(drop))
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, mut folders) = (Draft::default(), folders_in(cx.recorded("folders"))?);
        draft.output("sha256", Json::Null);
        if !cx.absent {
            draft.absorb(files::make_directory(cx, &self.path, &Attributes::default(), needed(false)).await?);
            let found = files::reach(cx, &self.path, Detail::default()).await?;
            let top =
                if found.is_directory() { files::resolve(cx, found, Detail::default()).await? } else { found }.path;
            cx.objects.sweep(names::node(&top, Form::Directory));
            self.unpack(cx, folders.get(&top), &top, &mut draft).await?;
        }
        folders.retain(|top, _| !cx.objects.is_released(&object_name(cx, top)));
        draft.remember("folders", json!(folders));
        draft.remember("token", token(cx));
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn release(&self, cx: &Context<'_>) -> Result<Draft> {
        let (mut draft, folders) = (Draft::default(), folders_in(cx.recorded("folders"))?);
        // What is still there afterwards was put there by someone else in the meantime.
        for name in cx.objects.released_members(CLASS).iter().filter(|_| !cx.verifying) {
            let top = name.split_once(' ').map_or("", |(_, top)| top);
            let (nothing, private) = (Members::new(), format!("{top}/{}", staging(cx)));
            let members = folders.get(top).unwrap_or(&nothing);
            let (mut paths, list) = remains(cx, top, members).await?;
            let altered = altered(cx, top, members).await?;
            let altered: Vec<_> = paths.iter().copied().filter(|path| altered.contains_key(path)).collect();
            let private = files::stat(cx, &private, Detail::default()).await?;
            if private.exists() {
                cx.objects.mark_handled(&private.name());
                paths.push(&private.path);
            }
            if !paths.is_empty() {
                let path = if top.is_empty() { "/" } else { top };
                let altered = if altered.is_empty() { Json::Null } else { abridged(&altered) };
                let before = fields([("paths", abridged(&paths)), ("altered", altered)]);
                draft.compare(cx, &format!("unpacked in {path}"), Some(before), None);
                draft.effect(clearing(cx, path, list).unknown_if(cx.uncertain, &["old"]));
                draft.replaces = true;
            }
        }
        Ok(draft)
    }

    async fn perform_and_learn(&self, subject: &Subject, change: &Change) -> Result<Option<Value>> {
        let stage = change.memo["pause"].as_u64();
        let Some((stage, planned)) = stage.map(|stage| stage as u32).zip(change.expected.recorded.as_ref()) else {
            return perform(subject, change).await.map(|_| None);
        };
        let (place, discard) = (stage + 1, stage + 2);
        let replies = perform_some(subject, 0..=stage).await?;
        let (cx, top) = (Context::verifying(subject, None), planned.json["folder"].as_str().unwrap_or_default());
        let survey = async {
            let old = folders_in(cx.recorded("folders"))?.remove(top).unwrap_or_default();
            let new = self.survey(&cx, &format!("{top}/{}/ready", staging(&cx)), top, &old).await?;
            // Until the move has ended, either may be there.
            let both = old.into_iter().chain(new.clone()).collect();
            let sets = members::contents(&cx, top, &new);
            let unfinished = json!({"token": token(&cx), "folders": cx.recorded("folders"), "x-sets": sets});
            match subject.checkpoint(with_members(unfinished, top, &both)) {
                Err(clash) if clash.kind == ProblemKind::Invalid => {
                    Err(Problem::failed(clash.message).hint("leave it out of one of them with `exclude`"))
                }
                saved => saved.map(|()| new),
            }
        };
        let members = match survey.await {
            Ok(members) => members,
            Err(problem) => {
                _ = perform_some(subject, discard..=discard).await;
                return Err(problem);
            }
        };
        perform_some(subject, [place].into_iter().chain(discard + 1..change.effects.len() as u32)).await?;
        let mut record = with_members(planned.marked(), top, &members);
        record["outputs"]["sha256"] = json!(replies.last().map(|reply| reply.text().trim().to_owned()));
        Ok(Some(record.into()))
    }
}
