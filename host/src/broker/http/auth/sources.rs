//! Decides where a credential comes from: the project's setting, or else the variables that the manifest names.

use super::attach::basic_pair;
use super::oauth::TokenGrant;
use super::renewal::{Issuer, Renewal};
use super::{AuthenticatorSetup, CredentialParts, SecretsSource, TOKEN, aws};
use crate::broker::environment::variable;
use crate::broker::not_sent;
use crate::broker::scrub::BoundCredential;
use crate::model::{CLIENT_KEYS, CredentialSetting, JWT_KEYS, Result, SHORTEST_SECRET, Scheme};

pub fn find(setup: &AuthenticatorSetup, scheme: &Scheme, given: Option<&CredentialSetting>) -> Result<SecretsSource> {
    // A kubeconfig's token has not been compared with the scheme yet.
    given.map_or(Ok(()), |it| it.fits(Some(scheme))).map_err(|flaw| not_sent(format!("`{}` {flaw}", setup.setting)))?;
    let is_aws = matches!(scheme, Scheme::Sigv4 { .. });
    let mut parts: CredentialParts = match given {
        Some(CredentialSetting::Command(command)) if is_aws => {
            return Ok(renewed(setup, Issuer::AwsCommand(command.clone())));
        }
        Some(CredentialSetting::Command(command)) => return Ok(renewed(setup, Issuer::Command(command.clone()))),
        Some(CredentialSetting::TokenFile(file)) => return Ok(renewed(setup, Issuer::File(file.clone()))),
        Some(CredentialSetting::Text(key)) if scheme.token_url().is_some() => {
            [("private_key".into(), key.clone())].into()
        }
        Some(CredentialSetting::Text(token)) => [(TOKEN.into(), token.clone())].into(),
        Some(CredentialSetting::Parts(parts)) => parts.clone(),
        Some(CredentialSetting::None) | None => CredentialParts::new(),
    };
    let all_in = |keys: &[&str]| parts.keys().all(|key| keys.contains(&key.as_str()));
    let needed: Vec<&str> = match scheme {
        Scheme::Sigv4 { standard_sources, .. } => return aws::source(setup, parts, *standard_sources),
        Scheme::Headers { headers } => headers.keys().map(String::as_str).collect(),
        Scheme::Basic { .. } => vec!["username", "password"],
        Scheme::JwtBearer { .. } if all_in(&JWT_KEYS) => vec!["key_file"],
        Scheme::ClientCredentials { .. } if parts.is_empty() => vec!["client_id", "client_secret"],
        _ if all_in(&[TOKEN]) => vec![TOKEN],
        _ if all_in(&CLIENT_KEYS) => vec!["client_id", "client_secret"],
        _ => vec!["key_file"],
    };
    let variables = scheme.variables_by_key();
    let place = |key: &str| {
        if needed.len() == 1 && !key.ends_with("file") { setup.place() } else { format!("{}.{key}", setup.place()) }
    };
    for key in needed.iter().filter(|key| **key != "key_file" || !parts.contains_key("private_key")).collect::<Vec<_>>()
    {
        let name = variables.get(*key);
        let Some(text) = parts.get(*key).cloned().or_else(|| variable(name?)) else {
            let name = name.map(|name| format!("{name} or ")).unwrap_or_default();
            return Ok(SecretsSource::Missing(format!("set {name}`{}`", place(key))));
        };
        parts.insert((*key).into(), text);
    }
    let learn = |key: &str| {
        let Some(text) = parts.get(key) else { return };
        let name = variables.get(key).filter(|name| variable(name).as_ref() == Some(text));
        setup.known.learn([BoundCredential::new(&name.cloned().unwrap_or_else(|| place(key)), text)]);
    };
    match (scheme, &needed[..]) {
        (Scheme::Basic { .. }, _) => {
            if parts["username"].contains(':') {
                return Err(not_sent(format!("the user's name for `{}` may not hold a `:`", setup.place())));
            }
            // Some APIs take their key as the name, with an empty password or a letter.
            learn(if parts["password"].len() < SHORTEST_SECRET { "username" } else { "password" });
            setup.known.learn([BoundCredential::new(&setup.place(), &basic_pair(&parts))]);
        }
        (Scheme::Headers { .. }, _) | (_, [TOKEN]) => needed.iter().for_each(|key| learn(key)),
        (_, ["key_file"]) => return Ok(renewed(setup, Issuer::Grant(TokenGrant::jwt(setup, scheme, parts)?.into()))),
        _ => {
            learn("client_secret");
            return Ok(renewed(setup, Issuer::Grant(TokenGrant::client(setup, scheme, &parts)?.into())));
        }
    }
    Ok(SecretsSource::Fixed(parts))
}

pub fn renewed(setup: &AuthenticatorSetup, issuer: Issuer) -> SecretsSource {
    SecretsSource::Renewed(Renewal::new(issuer, setup.known.clone(), setup.place()).into())
}
