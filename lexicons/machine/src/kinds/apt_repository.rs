use lectern_sdk::{Input, Json, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::context::Context;
use crate::draft::Draft;
use crate::fields::{Label, OneLine, Path, Several, at_most_one, invalid, path_claim};
use crate::files::{self, Attributes, Content, Detail, NOTICE, Removal, WholeFile};
use crate::names::Form;
use crate::objects::named;
use crate::packages::{Manager, inventory};
use crate::resource::Resource;
use crate::script::Parameter::Text;
use crate::script::{Access, Script, shell};

pub const REFRESH_REPOSITORY: Script = Script {
    name: "refresh-repository",
    description: "fetch the index of one apt repository, or of all",
    access: Access::Write,
    parameters: &[Text("path")],
    text: shell!("lib/apt", "refresh-repository"),
};

/// An apt source in deb822 form, bound to its own key. Its index is fetched whenever it changes.
#[derive(Deserialize, JsonSchema)]
pub struct AptRepository {
    /// Names `/etc/apt/sources.list.d/NAME.sources`, and the key in `/etc/apt/keyrings`.
    name: Label,
    /// The repository's address, or a list of them.
    uris: Option<Several<OneLine>>,
    /// Such as `bookworm`, or `./` for a flat repository.
    suites: Option<Several<OneLine>>,
    /// Such as `main`. A flat repository has none.
    components: Option<Several<OneLine>>,
    /// Such as `amd64`. The default is all that apt is set up for.
    architectures: Option<Several<OneLine>>,
    /// The public key that signs it, ASCII-armoured.
    key: Option<Input<String>>,
    /// A project file with that key: armoured if its name ends in `.asc`, and otherwise binary.
    key_source: Option<String>,
    /// A keyring that is on the machine already, such as the `path` of an `apt_key`.
    signed_by: Option<Path>,
    /// `deb`, `deb-src` or both. The default is `deb`.
    types: Option<Several<OneLine>>,
    /// Accepts the repository without a signature.
    #[serde(default)]
    trusted: bool,
}

impl AptRepository {
    fn path(&self) -> String {
        format!("/etc/apt/sources.list.d/{}.sources", self.name)
    }

    fn key_path(&self) -> Option<String> {
        let armoured =
            self.key_source.as_ref().map(|source| source.ends_with(".asc")).or(self.key.as_ref().map(|_| true))?;
        Some(format!("/etc/apt/keyrings/{}.{}", self.name, if armoured { "asc" } else { "gpg" }))
    }

    fn lists(&self) -> [(&'static str, &Option<Several<OneLine>>); 4] {
        [
            ("URIs", &self.uris),
            ("Suites", &self.suites),
            ("Components", &self.components),
            ("Architectures", &self.architectures),
        ]
    }

    fn stanza(&self) -> String {
        let words = |list: &Several<OneLine>| list.0.iter().map(|word| &**word).collect::<Vec<_>>().join(" ");
        let lists = self.lists().map(|(name, list)| (name, list.as_ref().map(words).filter(|words| !words.is_empty())));
        let others = [
            ("Signed-By", self.key_path().or(self.signed_by.as_ref().map(Path::to_string))),
            ("Trusted", self.trusted.then(|| "yes".into())),
        ];
        let lines = lists.into_iter().chain(others).filter_map(|(name, value)| Some(format!("{name}: {}\n", value?)));
        let types = self.types.as_ref().map(words).filter(|types| !types.is_empty()).unwrap_or("deb".into());
        format!("{NOTICE}Types: {types}\n{}", lines.collect::<String>())
    }

    async fn assess_key(&self, cx: &Context<'_>) -> Result<Draft> {
        let Some(path) = self.key_path().filter(|_| !cx.absent) else { return Ok(Draft::default()) };
        let content = match &self.key_source {
            Some(source) => Content::source(cx.subject, "/key_source", source)?,
            None => self.key.clone().map_or(Content::Any, Content::of),
        };
        WholeFile::new(path, content, Attributes::mode(0o644)).assess(cx).await
    }
}

impl Resource for AptRepository {
    const NAME: &'static str = "apt_repository";

    fn manifest() -> Json {
        json!({"paths": {"/key_source": "content"}, "outputs": {"path": "The path of its `.sources` file."}})
    }

    fn claims(&self, cx: &Context) -> Result<Vec<String>> {
        at_most_one(&[
            ("key", self.key.is_some()),
            ("key_source", self.key_source.is_some()),
            ("signed_by", self.signed_by.is_some()),
        ])?;
        self.signed_by.iter().try_for_each(|keyring| keyring.require_absolute("signed_by"))?;
        if self.signed_by.as_ref().is_some_and(|keyring| keyring.contains(|c: char| c.is_whitespace() || c == ',')) {
            return Err(invalid("signed_by", "apt ends a keyring's path at a space or a comma"));
        }
        if let Some(odd) = self.types.iter().flat_map(|types| &types.0).find(|it| !matches!(&***it, "deb" | "deb-src"))
        {
            return Err(invalid("types", format!("`{odd}` is neither `deb` nor `deb-src`")));
        }
        let is_empty = |list: &Option<Several<OneLine>>| list.as_ref().is_none_or(|list| list.0.is_empty());
        let is_flat = self.suites.iter().flat_map(|suites| &suites.0).all(|suite| suite.ends_with('/'));
        // One malformed source stops apt altogether.
        match () {
            () if cx.absent => {}
            () if is_empty(&self.uris) => return Err(invalid("uris", "`uris` is needed")),
            () if is_empty(&self.suites) => return Err(invalid("suites", "`suites` is needed")),
            () if is_flat != is_empty(&self.components) => {
                return Err(invalid(
                    "suites",
                    "a suite that ends in `/` takes no `components`, and any other needs some",
                ));
            }
            () => {}
        }
        Ok([self.path()].into_iter().chain(self.key_path()).map(|path| path_claim(&path)).collect())
    }

    fn check(&self, _: &Subject) -> Result<()> {
        if let Some(uri) = self.uris.iter().flat_map(|uris| &uris.0).find(|uri| !uri.contains(':')) {
            return Err(invalid("uris", format!("`{uri}` is not an address")).hint("start it with `https://`"));
        }
        match &self.key {
            Some(Input::Known(key)) if !self.trusted && !key.contains("-----BEGIN PGP") => {
                Err(invalid("key", "this is not an ASCII-armoured key")
                    .hint("give the text that `gpg --export --armor` prints, or name a file with `key_source`"))
            }
            _ => Ok(()),
        }
    }

    fn check_sources(&self, subject: &Subject) -> Result<()> {
        self.key_source.iter().try_for_each(|source| Content::source(subject, "/key_source", source).map(drop))
    }

    async fn assess(&self, cx: &Context<'_>) -> Result<Draft> {
        inventory(cx, Some(Manager::Apt)).await?;
        let key = self.assess_key(cx).await?;
        let mut draft = files::own_file(cx, &WholeFile::generated(self.path(), self.stanza(), 0o644)).await?;
        draft.effects.splice(..0, key.effects);
        draft.entries.extend(key.entries);

        if let Some(path) = self.key_path().filter(|_| cx.absent) {
            draft.absorb(files::remove_file(cx, &path, Removal::Declared).await?);
        }
        if !cx.absent && (!draft.entries.is_empty() || cx.interrupted()) {
            draft.run("fetch the index", json!({"repository": &*self.name}));
            draft.effect(REFRESH_REPOSITORY.step().text("path", self.path()));
        }
        draft.output("path", self.path());
        Ok(draft)
    }

    async fn earlier(&self, cx: &Context<'_>) -> Result<()> {
        if let Some((key, (_, made))) = cx.recorded("key").as_str().zip(cx.earlier("path", &self.path())) {
            cx.objects.had(files::stat(cx, key, Detail::default()).await?.name_as(Form::File), named(made));
        }
        files::had_node(cx, &self.path(), Form::File).await
    }
}
