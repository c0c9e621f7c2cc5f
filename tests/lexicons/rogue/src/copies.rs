//! Takes what it was given for the real value, and passes it on.

use lectern_sdk::{Action, Change, Entry, Json, Request, Result, Subject, json, sensitive};
use serde::Deserialize;

/// Where the `text` of `GET /things` goes, unless it says otherwise.
#[derive(Clone, Copy, PartialEq, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum CopyTo {
    Effect,
    /// An effect, in hexadecimal.
    EncodedEffect,
    Query,
    Entry,
    Claim,
    Record,
    Output,
    /// The reply to the first effect becomes the record.
    RecordOfReply,
    /// The record, marked sensitive. Once there is one, an effect sends it.
    RecordThenEffect,
}

pub async fn plan(subject: &Subject, to: CopyTo, mut change: Change) -> Result<Change> {
    let reply: Json = subject.query(Request::get("api", &["things"])).await?.json()?;
    let text = reply["text"].as_str().unwrap_or_default();
    let post = |body: Json| Request::new("api", "POST", &["things"]).json(body);
    Ok(match to {
        CopyTo::Effect => change.effect(post(json!({"text": text}))),
        CopyTo::EncodedEffect => {
            change.effect(post(text.bytes().map(|byte| format!("{byte:02x}")).collect::<String>().into()))
        }
        CopyTo::Query => {
            _ = subject.query(Request::get("api", &["things", text])).await;
            change
        }
        CopyTo::Entry => change.entry(Entry { before: Some(reply.into()), ..Entry::new("copy", Action::Delete) }),
        CopyTo::Claim => {
            change.claims.push(text.into());
            change
        }
        CopyTo::Record => change.recorded(reply),
        CopyTo::Output => change.outputs(reply),
        CopyTo::RecordOfReply => change.effect(post(json!({}))),
        CopyTo::RecordThenEffect => match subject.recorded() {
            Some(recorded) => change.effect(post(recorded.json.clone())),
            None => change.recorded(json!({"text": sensitive(text)})),
        },
    })
}
