//! Kinds and access that need the second format of the manifest.

use lectern_sdk::manifest::{
    Access, Basic, ClientCredentials, Credential, Endpoint, Graphql, Header, JwtBearer, KindManifest, PathRole,
    QueryParameter, Rule, SigV4,
};
use lectern_sdk::{
    Action, Change, Effect, FilePart, Input, Json, Kind, Plan, Request, Rest, RestKind, Result, Subject, Value, json,
    sensitive,
};
use schemars::JsonSchema;
use serde::Deserialize;

use crate::HUSH;

#[derive(Deserialize, JsonSchema)]
pub struct Relay {
    text: Input<String>,
}

impl Kind for Relay {
    const NAME: &str = "relay";
    const STATE_VERSION: u32 = 3;

    fn manifest() -> Json {
        let kind =
            KindManifest::new().output("steps", "The upgrades that it has had.").timeout("5m").solo().exclusive();
        let kind = kind.path("/file", PathRole::Content).withheld("/secret").state_file("*.state");
        kind.operation::<Site>("rename", "Is only described.", &[]).into()
    }

    fn upgrade_record(version: u32, mut recorded: Value) -> Result<Value> {
        recorded.json["steps"].as_array_mut().expect("it is a list").push(version.into());
        Ok(recorded)
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        if let Some(recorded) = subject.recorded() {
            return Ok(Change::keep().recorded(recorded.clone()).outputs(recorded.clone()).into());
        }
        let request = |method, path: &str| Request::new("api", method, &path.split('/').collect::<Vec<_>>());
        let (file, key) = (FilePart::bytes("a.bin", "image/png", &[0, 1]), FilePart::text("k", "text/plain", HUSH));
        let put = request("PUT", "things/*").multipart(json!({"file": file, "key": key.sensitive(), "n": 1}));
        let effects = [
            request("POST", "things").form(json!({"Action": "Make", "password": sensitive(HUSH)})).into(),
            Effect::read(request("GET", "things/*")).fill_from_header("/url", 0, "Location"),
            Effect::new(put).fill("/path/0-1", 0, "/name").fill_from_header("/headers/If-Match", 1, "ETag"),
            Effect::new(request("POST", "things/*:start")).fill("/path/0-1", 0, "/name"),
            match &self.text {
                Input::Known(text) => request("PUT", &format!("tree/{text}")).into(),
                Input::Unknown => Effect::new(request("PUT", "tree/**")).unknown("/path/1-1"),
            },
        ];
        let change = Change::new(Action::Create).recorded(json!({"steps": []})).outputs(json!({"steps": []}));
        Ok(effects.into_iter().fold(change, Change::effect).into())
    }
}

#[derive(JsonSchema)]
#[allow(dead_code, reason = "it only gives the schema")]
pub struct Site {
    name: String,
}

impl RestKind for Site {
    const NAME: &str = "site";

    fn rest() -> Rest {
        Rest::new("/sites/", &["name"])
    }
}

pub fn access() -> Access {
    let api = Endpoint::new("")
        .url_variable("PROBE_URL")
        .rule(Rule::read(&["GET"], "/things/*").when_query("rev", &["*"]))
        .rule(Rule::read(&["GET"], "/things/*"))
        .rule(Rule::read(&["POST"], "/graphql").when_header("X-Team", &["a", "b"]).when_graphql(Graphql::Query))
        .rule(Rule::write(&["POST"], "/things").when_form("Action", &["Make"]))
        .rule(Rule::write(&["POST"], "/things/*:start"))
        .rule(Rule::write(&["PUT"], "/**"))
        .rule(Rule::write(&["DELETE"], "/things/*").loses_data().allowance("deletions", 5, "hour"))
        .rule(Rule::read(&["GET"], "/things/*/keys").only_declared(&["relay"], "/name", "/with/text"));
    let client = ClientCredentials::new("/token").scopes(&["s"]).audience("a").secret_in_body().variables("U", "V");
    let credentials = [
        ("bearer", Header::bearer().variable("V").into()),
        (
            "headers",
            Credential::headers([("one", Header::new("A").variable("V")), ("two", Header::new("B").prefix("p "))]),
        ),
        ("query", QueryParameter::new("key").variable("V").into()),
        ("basic", Basic::new().variables("U", "V").into()),
        ("sigv4", SigV4::new("s3").region("r").without_standard_sources().into()),
        ("client", client.into()),
        ("jwt", JwtBearer::new("/token").scopes(&["s"]).audience("a").key_file_variable("F").into()),
    ];
    let add = |access: Access, (name, it): (_, Credential)| access.endpoint(name, Endpoint::new("").credential(it));
    credentials.into_iter().fold(Access::new().endpoint("api", api), add)
}
