//! Buckets and text objects on an S3 server. The host signs each request, so this code never sees a key.

use lectern_sdk::manifest::{Access, Endpoint, KindManifest, Rule, SigV4};
use lectern_sdk::{Change, Effect, Input, Json, Kind, Lexicon, Plan, Problem, Reply, Request, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

/// None if there is no such thing. Any other failure is not taken for absence.
async fn read(subject: &Subject, request: Request) -> Result<Option<Reply>> {
    let reply = subject.query(request).await?;
    match reply.status {
        200 => Ok(Some(reply)),
        404 => Ok(None),
        status => Err(Problem::failed(format!("the server answered {status}: {}", reply.text()))),
    }
}

/// A bucket. Only an empty one can be deleted.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Bucket {
    #[schemars(regex(pattern = "^[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]$"))]
    name: String,
}

impl Kind for Bucket {
    const NAME: &str = "bucket";

    fn manifest() -> Json {
        KindManifest::new().output("name", "Its name.").into()
    }

    fn claims(&self, _: &Subject) -> Result<Vec<String>> {
        Ok(vec![self.name.clone()])
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let request = |method| Request::new("api", method, &[&self.name]);
        let fields = json!({"name": self.name});
        let before = read(subject, request("GET").query("location", "")).await?.map(|_| fields.clone());
        let after = (!subject.is_deleting()).then(|| fields.clone());
        let change = Change::between(&self.name, before, after).outputs(fields);
        Ok(match () {
            _ if change.is_keep() => change,
            _ if subject.is_deleting() => change.effect(Effect::new(request("DELETE")).accept(&[404])),
            _ => change.effect(Effect::new(request("PUT"))),
        }
        .into())
    }
}

/// An object that holds text.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Object {
    bucket: String,
    #[schemars(length(min = 1))]
    key: String,
    content: Input<String>,
}

impl Kind for Object {
    const NAME: &str = "object";

    fn claims(&self, _: &Subject) -> Result<Vec<String>> {
        Ok(vec![format!("{}/{}", self.bucket, self.key)])
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let request = |method| Request::new("api", method, &[&self.bucket, &self.key]);
        let before = read(subject, request("GET")).await?.map(|reply| json!({"content": reply.text()}));
        let after = (!subject.is_deleting()).then(|| json!({"content": subject.desired().marked()["content"]}));
        let change = Change::between(&self.key, before, after);
        let put = |text: &str| Effect::new(request("PUT").bytes(text));
        let effect = match &self.content {
            _ if change.is_keep() => return Ok(change.into()),
            _ if subject.is_deleting() => Effect::new(request("DELETE")),
            Input::Unknown => put("").unknown("/body"),
            Input::Known(text) if subject.desired().has_sensitive("/content") => put(text).sensitive("/body"),
            Input::Known(text) => put(text),
        };
        Ok(change.effect(effect).into())
    }
}

fn access() -> Access {
    let api = Endpoint::new("")
        .url_variable("AWS_ENDPOINT_URL")
        .credential(SigV4::new("s3").region("us-east-1"))
        .rule(Rule::read(&["GET"], "/**"))
        .rule(Rule::write(&["PUT"], "/**"))
        .rule(Rule::write(&["DELETE"], "/*"))
        .rule(Rule::write(&["DELETE"], "/*/*").loses_data());
    Access::new().endpoint("api", api)
}

fn lexicon() -> Lexicon {
    Lexicon::new("s3", "0.1.0", "Keeps buckets and objects on an S3 server")
        .kind::<Bucket>()
        .kind::<Object>()
        .asks_for(access)
}

lectern_sdk::export!(lexicon);
