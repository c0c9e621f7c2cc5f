//! How the host attaches an endpoint's credential. The lexicon never sees it.
//!
//! Each `variable` is where the host looks unless the project binds the credential.

use super::with;
use crate::{Json, json};

builder! {
    /// Any of the schemes in this module.
    Credential
}

impl Credential {
    /// Several headers, each under the name by which the project binds it.
    pub fn headers<'a>(headers: impl IntoIterator<Item = (&'a str, Header)>) -> Self {
        let headers: Json = headers.into_iter().collect();
        Self(json!({"scheme": "headers", "headers": headers}))
    }
}

macro_rules! scheme {
    ($(#[$about:meta])* $name:ident) => {
        builder! { $(#[$about])* $name }

        impl From<$name> for Credential {
            fn from(scheme: $name) -> Self {
                Self(scheme.0)
            }
        }
    };
}

scheme! {
    /// A token in a header.
    Header
}

impl Header {
    pub fn new(name: &str) -> Self {
        Self(json!({"header": name}))
    }

    /// `Authorization: Bearer TOKEN`.
    pub fn bearer() -> Self {
        Self::new("Authorization").prefix("Bearer ")
    }

    pub fn prefix(self, prefix: &str) -> Self {
        Self(with(self.0, "prefix", prefix))
    }

    pub fn variable(self, name: &str) -> Self {
        Self(with(self.0, "variable", name))
    }
}

scheme! {
    /// A token in the query.
    QueryParameter
}

impl QueryParameter {
    pub fn new(name: &str) -> Self {
        Self(json!({"scheme": "query", "parameter": name}))
    }

    pub fn variable(self, name: &str) -> Self {
        Self(with(self.0, "variable", name))
    }
}

scheme! {
    /// A user's name and password.
    Basic
}

impl Default for Basic {
    fn default() -> Self {
        Self::new()
    }
}

impl Basic {
    pub fn new() -> Self {
        Self(json!({"scheme": "basic"}))
    }

    pub fn variables(self, username: &str, password: &str) -> Self {
        Self(with(with(self.0, "username_variable", username), "password_variable", password))
    }
}

scheme! {
    /// AWS Signature Version 4.
    SigV4
}

impl SigV4 {
    /// `service` is the signing name, such as `s3`.
    pub fn new(service: &str) -> Self {
        Self(json!({"scheme": "sigv4", "service": service}))
    }

    /// The region if the user names none.
    pub fn region(self, region: &str) -> Self {
        Self(with(self.0, "region", region))
    }

    /// Takes no keys from AWS's own variables and profiles, so that the project must bind them.
    pub fn without_standard_sources(self) -> Self {
        Self(with(self.0, "standard_sources", false))
    }
}

scheme! {
    /// OAuth 2's client credentials grant.
    ClientCredentials
}

impl ClientCredentials {
    /// `token_url` may be a path on the endpoint's server, or empty to leave it to the user.
    pub fn new(token_url: &str) -> Self {
        Self(json!({"scheme": "client_credentials", "token_url": token_url}))
    }

    pub fn scopes(self, scopes: &[&str]) -> Self {
        Self(with(self.0, "scopes", scopes))
    }

    pub fn audience(self, audience: &str) -> Self {
        Self(with(self.0, "audience", audience))
    }

    /// Sends the secret as a form field instead of by Basic.
    pub fn secret_in_body(self) -> Self {
        Self(with(self.0, "secret_in_body", true))
    }

    pub fn variables(self, client_id: &str, client_secret: &str) -> Self {
        Self(with(with(self.0, "client_id_variable", client_id), "client_secret_variable", client_secret))
    }
}

scheme! {
    /// OAuth 2's JWT bearer grant.
    JwtBearer
}

impl JwtBearer {
    pub fn new(token_url: &str) -> Self {
        Self(json!({"scheme": "jwt_bearer", "token_url": token_url}))
    }

    pub fn scopes(self, scopes: &[&str]) -> Self {
        Self(with(self.0, "scopes", scopes))
    }

    pub fn audience(self, audience: &str) -> Self {
        Self(with(self.0, "audience", audience))
    }

    /// A variable that names a service account's key file.
    pub fn key_file_variable(self, name: &str) -> Self {
        Self(with(self.0, "key_file_variable", name))
    }
}
