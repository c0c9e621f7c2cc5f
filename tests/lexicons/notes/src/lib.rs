//! Keeps notes on an HTTP server. The tests make other releases of it by overwriting `RELEASE`.

use lectern_sdk::{Change, Json, Kind, Lexicon, Plan, Request, Result, Subject};
use schemars::JsonSchema;
use serde::Deserialize;

/// The manifest's name, version, description and access, as JSON padded with spaces.
static RELEASE: [u8; 4096] = {
    let mut room = [b' '; 4096];
    room.split_at_mut(9).0.copy_from_slice(b"<release>");
    room
};

/// A note.
#[derive(Deserialize, JsonSchema)]
struct Note {
    text: String,
}

impl Kind for Note {
    const NAME: &'static str = "note";

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let name = subject.address();
        let request = |method| Request::new("api", method, &["notes", &name]);
        let reply = subject.query(request("GET")).await?;
        let before = (reply.status == 200).then(|| reply.text().into());
        let change = Change::between(&name, before, (!subject.is_deleting()).then(|| self.text.clone().into()));
        let write = if subject.is_deleting() { request("DELETE") } else { request("PUT").bytes(&*self.text) };
        Ok(if change.is_keep() { change } else { change.effect(write) }.into())
    }
}

fn release() -> Json {
    serde_json::from_slice(std::hint::black_box(&RELEASE)).expect("a test has filled in the release")
}

fn lexicon() -> Lexicon {
    let release = release();
    let [name, version, description] = ["name", "version", "description"].map(|field| release[field].as_str().unwrap());
    Lexicon::new(name, version, description).kind::<Note>().access(|| self::release()["access"].take())
}

lectern_sdk::export!(lexicon);
