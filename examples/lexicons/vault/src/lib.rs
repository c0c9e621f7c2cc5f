//! Issues AppRole secret IDs, which Vault shows only once.

use lectern_sdk::manifest::{Access, Endpoint, Header, KindManifest, Rule};
use lectern_sdk::{
    Action, Change, Entry, Json, Kind, Lexicon, Outcome, Plan, Problem, Request, Result, Subject, json, sensitive,
    unknown,
};
use schemars::JsonSchema;
use serde::Deserialize;

/// A secret ID with which an application logs in to an AppRole.
#[derive(Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct SecretId {
    /// The role, under `auth/approle`. Another role gets a new secret ID, and the old one is destroyed.
    #[schemars(regex(pattern = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    role: String,
}

/// What is recorded. Between runs, `secret_id` is a digest that the host swaps for the sealed value in outputs.
#[derive(Deserialize)]
struct Issued {
    role: String,
    accessor: String,
    secret_id: String,
}

fn request(method: &str, role: &str, rest: &[&str]) -> Request {
    Request::new("vault", method, &[&["v1", "auth", "approle", "role", role], rest].concat())
}

fn facts(role: &str, accessor: Json, secret_id: Json) -> Json {
    json!({"role": role, "accessor": accessor, "secret_id": sensitive(secret_id)})
}

impl Issued {
    fn facts(&self) -> Json {
        facts(&self.role, json!(self.accessor), json!(self.secret_id))
    }

    async fn is_valid(&self, subject: &Subject) -> Result<bool> {
        let reply = subject.query(request("GET", &self.role, &["secret-id", ""]).query("list", "true")).await?;
        let body: Json = reply.json()?;
        let is_role_gone = body["errors"][0].as_str().is_some_and(|error| error.ends_with("does not exist"));
        match (reply.status, body["data"]["keys"].as_array()) {
            (200, Some(accessors)) => Ok(accessors.contains(&json!(self.accessor))),
            // Vault answers so for an empty list. A 404 with an error may be a wrong address.
            (404, _) if body["errors"] == json!([]) => Ok(false),
            (400 | 404, _) if is_role_gone => Ok(false),
            (status, _) => Err(Problem::failed(format!("listing secret IDs answered {status}: {}", reply.complaint()))),
        }
    }
}

impl Kind for SecretId {
    const NAME: &str = "secret_id";

    fn manifest() -> Json {
        let manifest = KindManifest::new().output("role", "The role.").output("accessor", "Its name in Vault's lists.");
        manifest.output("secret_id", "The secret itself.").into()
    }

    async fn plan(&self, subject: &Subject) -> Result<Plan> {
        let live = match subject.recorded().map(|notes| Issued::deserialize(&notes.json)).transpose()? {
            Some(issued) if issued.is_valid(subject).await? => Some(issued),
            _ => None,
        };
        let action = match (&live, subject.is_deleting()) {
            (None, true) => return Ok(Change::keep().into()),
            (None, false) => Action::Create,
            (Some(_), true) => Action::Delete,
            (Some(live), false) if live.role != self.role => Action::Replace,
            (Some(live), false) => return Ok(Change::keep().recorded(live.facts()).outputs(live.facts()).into()),
        };
        let before = live.as_ref().map(|live| json!({"role": live.role}));
        let after = (action != Action::Delete).then(|| json!({"role": self.role}));
        let mut change = Change::new(action).entry(Entry { action, ..Entry::between("secret ID", before, after) });
        if let Some(Issued { role, accessor, .. }) = &live {
            let destroy = request("POST", role, &["secret-id-accessor", "destroy"]);
            change = change.effect(destroy.json(json!({"secret_id_accessor": accessor})));
        }
        if action != Action::Delete {
            if subject.options().interrupted {
                subject.warn("an interrupted run may have issued a secret ID that nobody holds; see the role's list");
            }
            // Announcing the secret has the host make sure of a sealing key before the write.
            let expected = facts(&self.role, unknown(), unknown());
            change =
                change.effect(request("POST", &self.role, &["secret-id"])).recorded(expected.clone()).outputs(expected);
        }
        Ok(change.into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        let replies = subject.perform_all(&change).await?;
        let (Action::Create | Action::Replace, Some(reply)) = (change.action, replies.last()) else {
            return Ok(change.expected);
        };
        let data = reply.json::<Json>()?["data"].take();
        let issued = json!({"role": self.role, "accessor": data["secret_id_accessor"], "secret_id": data["secret_id"]});
        let issued = Issued::deserialize(issued)?.facts();
        subject.checkpoint(issued.clone())?;
        Ok(Outcome { recorded: Some(issued.clone().into()), outputs: issued.into() })
    }
}

fn access() -> Access {
    let vault = Endpoint::new("https://127.0.0.1:8200")
        .url_variable("VAULT_ADDR")
        .credential(Header::new("X-Vault-Token").variable("VAULT_TOKEN"))
        .rule(Rule::read(&["GET"], "/v1/auth/approle/role/*/secret-id/").when_query("list", &["true"]))
        .rule(Rule::write(&["POST"], "/v1/auth/approle/role/*/secret-id"))
        .rule(Rule::write(&["POST"], "/v1/auth/approle/role/*/secret-id-accessor/destroy"));
    Access::new().endpoint("vault", vault)
}

fn lexicon() -> Lexicon {
    Lexicon::new("vault", "0.1.0", "Issues AppRole secret IDs").kind::<SecretId>().asks_for(access)
}

lectern_sdk::export!(lexicon);
