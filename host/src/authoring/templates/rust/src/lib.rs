use lectern_sdk::manifest::{Access, Argument, KindManifest, Need, NeededPath, Slot, Template};
use lectern_sdk::{Change, Command, Effect, Input, Json, Kind, Lexicon, Plan, Problem, Reply, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

/// A text file on the computer that runs Lectern.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Note {
    /// Where the file is, from the project's root.
    path: String,
    /// What it holds.
    text: Input<String>,
}

impl Kind for Note {
    const NAME: &str = "note";

    fn manifest() -> Json {
        KindManifest::new().output("path", "Where the file is.").into()
    }

    fn claims(&self, _: &Subject) -> Result<Vec<String>> {
        Ok(vec![self.path.clone()])
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let before = found(&subject.query(Command::new("read")).await?)?;
        // The marked declaration says which parts are unknown or sensitive.
        let after = (!subject.is_deleting()).then(|| json!({"text": subject.desired().marked()["text"]}));
        let change = Change::between(&self.path, before, after).outputs(json!({"path": self.path}));
        let write = |text: &str| Effect::new(Command::new("write").bytes("text", text));
        let effect = match &self.text {
            _ if change.is_keep() => return Ok(change.into()),
            _ if subject.is_deleting() => Command::new("remove").into(),
            Input::Unknown => write("").unknown("/slots/text"),
            Input::Known(text) if subject.desired().has_sensitive("/text") => write(text).sensitive("/slots/text"),
            Input::Known(text) => write(text),
        };
        Ok(change.effect(effect).into())
    }
}

/// A file that cannot be read is not a file that is absent.
fn found(reply: &Reply) -> Result<Option<Json>> {
    match reply.status {
        0 => Ok(Some(json!({"text": reply.text()}))),
        _ if reply.complaint().ends_with("No such file or directory") => Ok(None),
        _ => Err(Problem::failed(reply.complaint()).field("/path")),
    }
}

/// The host fills a `declared` slot from the user's own file, so the lexicon can touch no other path.
fn access() -> Access {
    let on_path = |template: Template| {
        template.arg("--").arg(Argument::slot("path")).slot("path", Slot::declared_path(&["/with/path"]))
    };
    Access::new()
        .command("read", on_path(Template::read(&["cat"])).env("LC_ALL", "C"))
        .command("remove", on_path(Template::write(&["rm"])))
        .command("write", on_path(Template::write(&["tee"])).slot("text", Slot::input()).stdin_slot("text"))
        // Confined commands can read a declared path, and write only what is asked for here.
        .confine(Need::of(&["remove", "write"]).write(NeededPath::folder_of("/with/path")))
}

fn lexicon() -> Lexicon {
    Lexicon::new("my-lexicon", env!("CARGO_PKG_VERSION"), "Keeps text files").kind::<Note>().asks_for(access)
}

lectern_sdk::export!(lexicon);

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_unreadable_file_is_not_taken_for_an_absent_one() {
        let failure = |stderr: &str| Reply { status: 1, headers: vec![], body: vec![], stderr: stderr.into() };
        assert_eq!(found(&failure("cat: a: No such file or directory")), Ok(None));
        assert!(found(&failure("cat: a: Permission denied")).is_err());
    }
}
