//! A lexicon with an endpoint for every credential scheme.
//!
//! Each reply or error goes to its log in hex, which the host's redaction cannot recognise, so a test can tell what
//! the lexicon really saw.

use std::collections::BTreeMap;

use lectern_sdk::{
    Action, Change, Effect, Entry, Json, Kind, Lexicon, Plan, Request, Result, Subject, join_all, json, log,
};
use schemars::JsonSchema;
use serde::Deserialize;

lectern_sdk::export!(lexicon);

fn lexicon() -> Lexicon {
    Lexicon::new("caller", "1.0.0", "Calls what it is told to").kind::<Calls>().access(access)
}

fn access() -> Json {
    let credentials = json!({
        "open": null,
        "bearer": {"header": "Authorization", "prefix": "Bearer ", "variable": "CALLER_TOKEN"},
        "query": {"scheme": "query", "parameter": "api_key", "variable": "CALLER_TOKEN"},
        "basic": {"scheme": "basic", "username_variable": "CALLER_USER", "password_variable": "CALLER_PASSWORD"},
        "headers": {"scheme": "headers", "headers": {
            "api_key": {"header": "X-Api-Key", "variable": "CALLER_TOKEN"},
            "app_key": {"header": "X-App-Key", "prefix": "app "},
        }},
        "client": {
            "scheme": "client_credentials", "token_url": "/token", "scopes": ["things", "more"], "audience": "things-api",
            "client_id_variable": "CALLER_USER", "client_secret_variable": "CALLER_PASSWORD",
        },
        "cleartext": {"scheme": "client_credentials", "token_url": "http://203.0.113.1/token"},
        "jwt": {"scheme": "jwt_bearer", "token_url": "/token", "scopes": ["things"], "key_file_variable": "CALLER_KEY_FILE"},
        "sts": {"scheme": "sigv4", "service": "sts", "region": "us-east-1"},
    });
    let rules = json!([
        {"access": "read", "methods": ["GET"], "path": "/**"},
        {"access": "write", "methods": ["POST"], "path": "/**"},
    ]);
    let endpoint = |url: &str, credential: &Json| json!({"url": url, "credential": credential, "rules": rules});
    let all = credentials.as_object().into_iter().flatten();
    let mut endpoints: Json = all.map(|(name, credential)| (name, endpoint("", credential))).collect();
    endpoints["regional"] = endpoint("https://sts.{region}.invalid", &credentials["sts"]);
    endpoints["global"] = endpoint("https://sts.invalid", &credentials["sts"]);
    let hosted = json!({"scheme": "client_credentials", "token_url": "https://api.invalid/token"});
    endpoints["hosted"] = endpoint("https://api.invalid/v1", &hosted);
    endpoints["s3"] = endpoint("", &json!({"scheme": "sigv4", "service": "s3", "region": "us-east-1"}));
    endpoints["s3"]["rules"] = json!([
        {"access": "write", "methods": ["POST"], "path": "/*"},
        {"access": "write", "methods": ["POST"], "path": "/*/*", "loses_data": true},
    ]);
    let show = json!({"access": "read", "program": ["grep"], "args": ["-rhs", "", "keys"]});
    json!({"endpoints": endpoints, "files": ["keys/**"], "commands": {"show": show}, "confine": [{"read": ["keys"]}]})
}

#[derive(Default, Deserialize, JsonSchema)]
#[serde(default)]
struct Calls {
    endpoint: String,
    path: Vec<String>,
    headers: BTreeMap<String, String>,
    query: BTreeMap<String, String>,
    /// How many reads to make at once, in each round.
    reads: Vec<usize>,
    /// The body of its one effect, a form.
    post: Option<String>,
    /// A project file to read.
    file: Option<String>,
    /// Has a command print the folder `keys`.
    show: bool,
    /// Plans a creation instead of a run.
    creates: bool,
}

fn report(seen: &str) {
    for line in format!("{seen}\n").as_bytes().chunks(512) {
        log(&line.iter().fold("saw:".to_owned(), |hex, byte| hex + &format!("{byte:02x}")));
    }
}

impl Kind for Calls {
    const NAME: &'static str = "calls";

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let request = |method| {
            let request = Request::new(&self.endpoint, method, &Vec::from_iter(self.path.iter().map(String::as_str)));
            let request = self.headers.iter().fold(request, |request, (name, value)| request.header(name, value));
            self.query.iter().fold(request, |request, (name, value)| request.query(name, value))
        };
        for count in &self.reads {
            // Equal reads would be sent only once.
            let numbered = |number: usize| request("GET").header("x-number", number.to_string());
            for reply in join_all((0..*count).map(|number| subject.query(numbered(number)))).await {
                let reply = reply.inspect_err(|problem| report(&format!("{problem:?}")))?;
                report(&format!("status {} {:?} {}", reply.status, reply.headers, reply.text()));
            }
        }
        if let Some(file) = &self.file {
            report(&String::from_utf8_lossy(&subject.read_file(file)?.unwrap_or_default()));
        }
        if self.show {
            report(&subject.query(lectern_sdk::Command::new("show")).await?.text());
        }
        let action = if self.creates { Action::Create } else { Action::Run };
        let change = Change::new(action).entry(Entry::new("calls", action)).recorded(json!({}));
        let post = |body: &str| request("POST").header("content-type", "application/x-www-form-urlencoded").bytes(body);
        Ok(self.post.iter().map(|body| Effect::new(post(body))).fold(change, Change::effect).into())
    }
}
