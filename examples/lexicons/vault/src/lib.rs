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
    /// The role, under `auth/approle`. Another role gets a new secret ID, and then the old one is destroyed.
    #[schemars(regex(pattern = "^[A-Za-z0-9_][A-Za-z0-9_.-]*$"))]
    role: String,
}

/// Enough to find a secret ID and to destroy it.
#[derive(Clone, Deserialize)]
struct Handle {
    role: String,
    accessor: String,
}

/// What is recorded. Between runs, `secret_id` is a digest that the host swaps for the sealed value in outputs.
#[derive(Deserialize)]
struct Issued {
    #[serde(flatten)]
    handle: Handle,
    secret_id: String,
    /// Those that it replaces, until they are destroyed.
    #[serde(default)]
    former: Vec<Handle>,
}

fn request(method: &str, role: &str, rest: &[&str]) -> Request {
    Request::new("vault", method, &[&["v1", "auth", "approle", "role", role], rest].concat())
}

fn facts(role: &str, accessor: Json, secret_id: Json) -> Json {
    json!({"role": role, "accessor": accessor, "secret_id": sensitive(secret_id)})
}

impl Issued {
    fn facts(&self) -> Json {
        facts(&self.handle.role, json!(self.handle.accessor), json!(self.secret_id))
    }
}

impl Handle {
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
        let (mut kept, mut unwanted) = (None, Vec::new());
        if let Some(issued) = subject.recorded().map(|notes| Issued::deserialize(&notes.json)).transpose()? {
            for handle in &issued.former {
                unwanted.extend(handle.is_valid(subject).await?.then(|| handle.clone()));
            }
            match issued.handle.is_valid(subject).await? {
                true if issued.handle.role == self.role && !subject.is_deleting() => kept = Some(issued.facts()),
                true => unwanted.push(issued.handle),
                false => {}
            }
        }
        let issues = kept.is_none() && !subject.is_deleting();
        let mut change = Change::new(match (issues, unwanted.is_empty()) {
            (true, true) => Action::Create,
            (true, false) => Action::Replace,
            (false, true) => Action::Keep,
            (false, false) if subject.is_deleting() => Action::Delete,
            (false, false) => Action::Update,
        });
        if let Some(facts) = kept {
            change = change.recorded(facts.clone()).outputs(facts);
        }
        // The new one comes first, so that a failure leaves the application with one that works.
        if issues {
            if subject.options().interrupted {
                subject.warn("an interrupted run may have issued a secret ID that nobody holds; see the role's list");
            }
            let entry = Entry::between("secret ID", None, Some(json!({"role": self.role})));
            // Announcing the secret has the host make sure of a sealing key before the write.
            let expected = facts(&self.role, unknown(), unknown());
            change = change.entry(entry).effect(request("POST", &self.role, &["secret-id"]));
            change = change.recorded(expected.clone()).outputs(expected);
        }
        for Handle { role, accessor } in &unwanted {
            let destroy = request("POST", role, &["secret-id-accessor", "destroy"]);
            change = change.entry(Entry::between(format!("secret ID {accessor}"), Some(json!({"role": role})), None));
            change = change.effect(destroy.json(json!({"secret_id_accessor": accessor})));
        }
        change.memo = unwanted.iter().map(|it| json!({"role": it.role, "accessor": it.accessor})).collect();
        Ok(change.into())
    }

    async fn apply(&self, subject: &Subject, change: Change) -> Result<Outcome> {
        let mut outcome = change.expected;
        for (position, effect) in (0..).zip(&change.effects) {
            let reply = subject.perform(position).await?;
            if !effect.succeeded(&reply) {
                return Err(effect.failure(&reply));
            }
            if position == 0 && matches!(change.action, Action::Create | Action::Replace) {
                let data = reply.json::<Json>()?["data"].take();
                let text = |field: &str| String::deserialize(&data[field]).map(Json::from);
                let mut issued = facts(&self.role, text("secret_id_accessor")?, text("secret_id")?);
                outcome = Outcome { recorded: Some(issued.clone().into()), outputs: issued.clone().into() };
                issued["former"] = change.memo.clone();
                subject.checkpoint(issued)?;
            }
        }
        Ok(outcome)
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
