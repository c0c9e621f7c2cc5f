use lectern_sdk::manifest::{Access, Endpoint, Header, KindManifest, Rule};
use lectern_sdk::{Change, Effect, Input, Json, Kind, Lexicon, Plan, Problem, Request, Result, Subject, json};
use schemars::JsonSchema;
use serde::Deserialize;

/// A text file on a WebDAV server.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct File {
    /// Where it is on the server, such as `site/index.html`.
    #[schemars(regex(pattern = "^[^/]+(/[^/]+)*$"))]
    path: String,
    /// What it holds.
    content: Input<String>,
}

impl Kind for File {
    const NAME: &str = "file";

    fn manifest() -> Json {
        KindManifest::new().output("path", "Its absolute path on the server.").into()
    }

    fn claims(&self, _: &Subject) -> Result<Vec<String>> {
        Ok(vec![self.path.clone()])
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let request = |method| Request::new("server", method, &self.path.split('/').collect::<Vec<_>>());
        let reply = subject.query(request("GET")).await?;
        let before = match reply.status {
            200 => Some(json!({"content": reply.text()})),
            404 => None,
            status => return Err(Problem::failed(format!("reading {} answered {status}", self.path))),
        };
        let after = (!subject.is_deleting()).then(|| json!({"content": subject.desired().marked()["content"]}));
        let change = Change::between(&self.path, before, after).outputs(json!({"path": format!("/{}", self.path)}));
        let put = |text: &str| Effect::new(request("PUT").bytes(text));
        let effect = match &self.content {
            _ if change.is_keep() => return Ok(change.into()),
            _ if subject.is_deleting() => Effect::new(request("DELETE")).accept(&[404]),
            Input::Unknown => put("").unknown("/body"),
            Input::Known(text) if subject.desired().has_sensitive("/content") => put(text).sensitive("/body"),
            Input::Known(text) => put(text),
        };
        Ok(change.effect(effect).into())
    }
}

fn access() -> Access {
    let server = Endpoint::new("http://127.0.0.1:8642")
        .url_variable("DAV_URL")
        .credential(Header::bearer().variable("DAV_TOKEN"))
        .rule(Rule::read(&["GET"], "/**"))
        .rule(Rule::write(&["PUT", "DELETE"], "/**"));
    Access::new().endpoint("server", server)
}

fn lexicon() -> Lexicon {
    Lexicon::new("dav", "0.1.0", "Keeps files on a WebDAV server").kind::<File>().asks_for(access)
}

lectern_sdk::export!(lexicon);
