use lectern_sdk::manifest::{Access, Endpoint, Header};
use lectern_sdk::{Lexicon, Paging, Rest, RestKind};
use schemars::JsonSchema;

/// A label for the issues of an organisation.
#[derive(JsonSchema)]
#[allow(dead_code, reason = "it only gives the schema")]
struct Label {
    /// The organisation.
    org: String,
    /// What it is called.
    name: String,
    /// Its colour, such as `#00aabb`.
    color: String,
    /// When to use it.
    description: Option<String>,
}

impl RestKind for Label {
    const NAME: &str = "label";

    fn rest() -> Rest {
        Rest::new("/orgs/{org}/labels", &["name"])
            .paging(Paging::pages("page"))
            .normalise_text("color", |color| color.trim_start_matches('#').to_lowercase())
            .unset("description", "")
            .output("url", "Its address in the API.")
    }
}

fn access() -> Access {
    let token = Header::new("Authorization").prefix("token ").variable("GITEA_TOKEN");
    let api = Endpoint::new("http://127.0.0.1:3000/api/v1").url_variable("GITEA_URL").credential(token);
    Access::new().endpoint("api", api)
}

fn lexicon() -> Lexicon {
    Lexicon::new("gitea", "0.1.0", "Keeps labels in Gitea").rest::<Label>().asks_for(access)
}

lectern_sdk::export!(lexicon);
