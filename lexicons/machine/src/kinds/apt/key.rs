use lectern_sdk::{Input, Json, Problem, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::{Context, fields};
use crate::draft::Draft;
use crate::fields::{Label, OneLine, Path, Several, check_sha256, exactly_one, invalid, is_address, path_claim};
use crate::files::{self, Detail, Node, Removal};
use crate::names::Form;
use crate::objects::whole;
use crate::resource::Resource;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const FETCH_APT_KEY: Script = Script {
    name: "fetch-apt-key",
    description: "download a public key, check it and put it in a keyring of its own",
    access: Access::Write,
    parameters: &[Text("url"), Text("path"), Text("sha256"), Text("fingerprints")],
    text: shell!("fetch-apt-key"),
};

/// A key for apt that the machine fetches and checks. Planning never contacts the server.
#[derive(Deserialize, JsonSchema)]
pub struct AptKey {
    /// Where the key is, armoured or binary. Unless it is `https`, it needs `fingerprint` or `sha256`.
    url: Option<OneLine>,
    /// The file that is to hold only this key, for an `apt_repository` to name in `signed_by`. It ends in `.gpg` or `.asc`.
    keyring: Option<Path>,
    /// In place of `keyring`: names `/etc/apt/trusted.gpg.d/NAME.gpg`, which apt trusts for every source.
    name: Option<Label>,
    /// The key's fingerprint or its last 16 digits, or a list with one for each key at `url`. The machine needs gpg.
    fingerprint: Option<Several<String>>,
    /// The checksum of the file at `url`.
    sha256: Option<Input<String>>,
}

impl AptKey {
    fn path(&self) -> String {
        match &self.keyring {
            Some(keyring) => keyring.to_string(),
            None => format!("/etc/apt/trusted.gpg.d/{}.gpg", self.name.as_deref().unwrap_or_default()),
        }
    }

    fn fingerprints(&self) -> Vec<String> {
        let all = self.fingerprint.iter().flat_map(|list| &list.0);
        all.map(|text| text.trim_start_matches("0x").replace(' ', "").to_uppercase()).collect()
    }

    async fn fetch(&self, cx: &Context<'_>, url: &str) -> Result<Draft> {
        let (path, fingerprints) = (self.path(), Some(self.fingerprints().join(" ")).filter(|list| !list.is_empty()));
        let found = files::reach(cx, &path, Detail { sha256: true, names: false }).await?;
        if found.exists() && found.node != Node::File {
            cx.tolerate(found.in_the_way(&path, "file"))?;
        }
        cx.objects.hold(found.name_as(Form::File), whole(!found.exists()));
        let sha256 = self.sha256.clone().map(|sha256| sha256.map(|sha256| sha256.to_lowercase()));
        let after = fields([("url", json!(url)), ("fingerprint", json!(fingerprints)), ("sha256", json!(sha256))]);
        // An armoured key is stored as binary, so only the record ties the file to what was checked.
        let is_checked = cx.verifying
            || (cx.recorded("key") == &after && cx.recorded("stored") == &json!(found.sha256) && !cx.triggered())
            || (fingerprints.is_none() && sha256.is_some() && sha256 == found.sha256.clone().map(Input::Known));
        // apt reads its keys without privileges.
        let fits = found.node == Node::File && found.mode & 0o004 != 0 && is_checked;
        let mut draft = Draft { is_new: !found.exists(), ..Draft::default() };
        draft.remember("key", after.clone());
        draft.remember("stored", found.sha256.clone().filter(|_| fits));
        if draft.compare(cx, &path, if fits { Some(after.clone()) } else { found.summary() }, Some(after)) {
            if fingerprints.is_none() && sha256.is_none() {
                cx.subject
                    .warn(&format!("any key that {url} serves will be trusted; pin it with `fingerprint` or `sha256`"));
            }
            let step = FETCH_APT_KEY.step().text("url", url).text("path", path);
            draft.effect(step.input("sha256", &sha256).optional("fingerprints", fingerprints));
        }
        Ok(draft)
    }
}

impl Resource for AptKey {
    const NAME: &'static str = "apt_key";

    fn manifest() -> Json {
        json!({"outputs": {"path": "The keyring's path."}})
    }

    fn claims(&self, _: &Context) -> Result<Vec<String>> {
        exactly_one(&[("keyring", self.keyring.is_some()), ("name", self.name.is_some())])?;
        if let Some(keyring) = &self.keyring {
            keyring.require_absolute("keyring")?;
            if !keyring.ends_with(".gpg") && !keyring.ends_with(".asc") {
                return Err(invalid("keyring", "apt reads a keyring only if its name ends in `.gpg` or `.asc`"));
            }
        }
        Ok(vec![path_claim(&self.path())])
    }

    fn check(&self, _: &Subject) -> Result<()> {
        let Some(url) = self.url.as_deref().filter(|url| is_address(url)) else {
            return Err(invalid(
                "url",
                "`url` must be an http, https, ftp or file address, unless `state` is `absent`",
            ));
        };
        check_sha256(&self.sha256)?;
        if let Some(odd) =
            self.fingerprints().iter().find(|it| !matches!(it.len(), 16 | 40) || hex::decode(it).is_err())
        {
            return Err(invalid("fingerprint", format!("`{odd}` is not 40 or 16 hexadecimal digits"))
                .hint("a shorter id is easy to forge; `gpg --show-keys FILE` prints the whole fingerprint"));
        }
        match url.starts_with("https:") || self.sha256.is_some() || !self.fingerprints().is_empty() {
            true => Ok(()),
            false => {
                Err(Problem::invalid("a key that is not fetched over https needs `fingerprint` or `sha256`")
                    .field("/url"))
            }
        }
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        let mut draft = match self.url.as_deref().filter(|_| !cx.absent) {
            Some(url) => self.fetch(cx, url).await?,
            None => files::remove_file(cx, &self.path(), Removal::Declared).await?,
        };
        draft.output("path", self.path());
        Ok(draft)
    }
}
