use lectern_sdk::objects::Contents;
use lectern_sdk::{Input, Json, Result, json, unknown};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{Account, Mode, OneLine, Path, check_sha256, invalid, is_address};
use crate::files::{self, Attributes, Detail, Node, Removal, SET_ATTRIBUTES};
use crate::names::Form;
use crate::objects::named;
use crate::resource::Resource;
use crate::script::Parameter::{Declared, Hidden, Text};
use crate::script::{Access, Script, shell};

pub const DOWNLOAD: Script = Script {
    name: "download",
    description: "download the declared `url` to a file",
    access: Access::Write,
    parameters: &[
        Text("path"),
        Text("sha256"),
        Text("owner"),
        Text("group"),
        Text("mode"),
        Text("secret"),
        Hidden("old"),
        Declared("url"),
    ],
    text: shell!("lib/attributes", "lib/stage", "lib/overwrite", "lib/replace", "lib/curl", "lib/fetch", "download"),
};

/// A file that the machine fetches with curl or wget. Planning never contacts the server.
#[derive(Deserialize, JsonSchema)]
pub struct Download {
    /// An `http`, `https`, `ftp` or `file` address. One that holds a secret needs curl.
    url: Option<Input<OneLine>>,
    /// Where the file goes. Missing parents are created.
    path: Path,
    /// The checksum that it must have before it is put in place. Without one, it is fetched again only when `url`
    /// or the file changes, or it is triggered.
    sha256: Option<Input<String>>,
    /// The owner's name or number. Left as it is when unset.
    owner: Option<Input<Account>>,
    /// The group's name or number. Left as it is when unset.
    group: Option<Input<Account>>,
    /// Octal permissions, such as `"0755"`. Left as they are when unset.
    mode: Option<Input<Mode>>,
}

impl Download {
    async fn fetch(&self, cx: &Context<'_>, url: &Input<OneLine>) -> Result<Draft> {
        let attributes = Attributes::new(&self.owner, &self.group, &self.mode);
        let mut found = files::reach(cx, &self.path, Detail { sha256: true, names: attributes.has_accounts() }).await?;
        let (is_file, mut object) = (found.node == Node::File, named(false));
        if matches!(found.node, Node::Directory | Node::Special) {
            let problem = found.in_the_way(&self.path, "file");
            files::make_room(cx, &mut found, problem)?;
        } else if found.exists() && !is_file {
            files::overwrite(cx, &found, &mut object);
        }
        let attributes = attributes.managed(cx, is_file);
        (object.made, object.sets) = (!found.exists(), attributes.settings());
        object.contents = if cx.subject.ignores("/sha256") { Contents::Free } else { Contents::Whole };
        cx.objects.hold(found.name_as(Form::File), object);
        let declared = self.sha256.clone().map(|sha256| sha256.map(|sha256| sha256.to_lowercase()));
        let secret = cx.secret(&["/url"]);
        let address = url.known().map(|url| if secret { cx.subject.keyed_digest(&**url) } else { url.to_string() });
        let differs =
            |recorded: &Json, now: &Option<String>| recorded.is_string() && recorded.as_str() != now.as_deref();
        let stale = !is_file
            || match &declared {
                _ if cx.subject.ignores("/sha256") => false,
                Some(declared) => declared.known() != found.sha256.as_ref(),
                None => {
                    cx.triggered()
                        || differs(cx.recorded("url"), &address)
                        || differs(&cx.recorded("outputs")["sha256"], &found.sha256)
                }
            };

        let mut draft = Draft { is_new: !found.exists(), ..Draft::default() };
        let (mut before, mut after) = (attributes.found(&found), attributes.wanted());
        let fetches = stale || cx.uncertain;
        let checksum = match &declared {
            Some(declared) => json!(declared),
            None if fetches => unknown(),
            None => json!(found.sha256),
        };
        (before["sha256"], after["sha256"]) =
            (if stale { json!(found.sha256) } else { checksum.clone() }, checksum.clone());
        after["url"] = cx.subject.desired().marked()["url"].take();
        before["url"] = after["url"].clone();
        if draft.compare(cx, &self.path, if is_file { Some(before) } else { found.summary() }, Some(after)) {
            let step = |script: &Script| attributes.fill(script.step().text("path", &*self.path));
            if fetches {
                let step = step(&DOWNLOAD).input("sha256", &declared).flag("secret", secret);
                draft.effect(step.text("old", files::expectation(&found)).unknown_if(cx.uncertain, &["old"]));
            }
            if (!stale || cx.uncertain) && !attributes.is_empty() {
                draft.effect(step(&SET_ATTRIBUTES));
            }
        }
        draft.remember("url", address);
        draft.output("sha256", checksum);
        Ok(draft)
    }
}

impl Resource for Download {
    const NAME: &'static str = "download";
    const SECRET_FIELDS: &'static [&'static str] = &["/url"];

    fn manifest() -> Json {
        json!({
            "paths": {"/path": "target"},
            "timeout": "1h",
            "outputs": {"path": "The file's path.", "sha256": "The SHA-256 of its content."},
        })
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        if !cx.absent && self.url.as_ref().is_none_or(|url| url.known().is_some_and(|url| !is_address(url))) {
            return Err(invalid(
                "url",
                "`url` must be an http, https, ftp or file address, unless `state` is `absent`",
            ));
        }
        check_sha256(&self.sha256)?;
        Ok(vec![self.path.claim()])
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = match self.url.as_ref().filter(|_| !cx.absent) {
            Some(url) => self.fetch(cx, url).await?,
            None => files::remove_file(cx, &self.path, Removal::Declared).await?,
        };
        draft.outputs.entry("sha256").or_insert(Json::Null);
        draft.output("path", &*self.path);
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        files::had_node(cx, &self.path, Form::File).await
    }
}
