//! AWS's standard variables and profiles, and its Signature Version 4. No metadata service is ever asked.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::SystemTime;

use aws_credential_types::Credentials;
use aws_sigv4::http_request::{
    PayloadChecksumKind, PercentEncodingMode, SignableBody, SignableRequest, SigningSettings, UriPathNormalizationMode,
};
use aws_sigv4::sign::v4::SigningParams;
use configparser::ini::Ini;

use super::attach::set_header;
use super::command::lifetime_in;
use super::renewal::{Issued, Issuer};
use super::sources::renewed;
use super::{AuthenticatorSetup, CredentialParts, SecretsSource};
use crate::broker::environment::variable;
use crate::broker::scrub::BoundCredential;
use crate::broker::{Broker, excerpt, not_sent};
use crate::model::{CredentialCommand, CredentialSetting, EndpointSetup, Json, Result, Scheme};

pub const KEY_ID: &str = "access_key_id";
const SECRET: &str = "secret_access_key";
const SESSION: &str = "session_token";
/// A profile with one of these stands for someone other than any keys in it.
const UNSUPPORTED: [&str; 4] = ["role_arn", "sso_session", "sso_start_url", "login_session"];

type AwsProfile = BTreeMap<String, String>;

fn standard_profile_name() -> Option<String> {
    variable("AWS_PROFILE").or_else(|| variable("AWS_DEFAULT_PROFILE"))
}

/// None if neither file has it.
fn read_profile(broker: &Broker, name: &str) -> Result<Option<AwsProfile>> {
    let mut found: Option<AwsProfile> = None;
    for (override_name, default) in [("AWS_CONFIG_FILE", "config"), ("AWS_SHARED_CREDENTIALS_FILE", "credentials")] {
        let written = variable(override_name).unwrap_or_else(|| format!("~/.aws/{default}"));
        let file = match written.strip_prefix("~/") {
            Some(rest) => dirs::home_dir().map(|home| home.join(rest)),
            None => std::path::absolute(written).ok(),
        };
        let Some(file): Option<PathBuf> = file.filter(|file| file.exists()) else { continue };
        let mut ini = Ini::new_cs();
        ini.set_multiline(true);
        ini.set_inline_comment_symbols(Some(&[]));
        let sections = ini.read(broker.read_secret_file(&file, "an AWS profile")?);
        let sections = sections.map_err(|flaw| not_sent(format!("cannot read {}: {flaw}", file.display())))?;
        let is_wanted = |section: &str| match section.strip_prefix("profile ").filter(|_| default == "config") {
            Some(rest) => rest.trim().trim_matches('"') == name,
            None => section == name && (default == "credentials" || name == "default"),
        };
        // `[profile default]` sorts after `[default]`, and so wins.
        for (_, keys) in BTreeMap::from_iter(sections).into_iter().filter(|(section, _)| is_wanted(section)) {
            let keys = keys.into_iter().filter_map(|(key, text)| Some((key.to_lowercase(), without_comment(&text?)?)));
            found.get_or_insert_default().extend(keys);
        }
    }
    Ok(found)
}

/// A comment starts after a space. None if nothing is left.
fn without_comment(text: &str) -> Option<String> {
    let end = [" #", " ;", "\t#", "\t;"].iter().filter_map(|start| text.find(start)).min().unwrap_or(text.len());
    Some(text[..end].trim().to_owned()).filter(|text| !text.is_empty())
}

/// None for another scheme. A default URL that is not `regional` belongs to the manifest's region.
pub fn aws_region(
    broker: &Broker,
    scheme: &Scheme,
    given: &EndpointSetup,
    is_regional: bool,
    setting: &str,
) -> Option<Result<String>> {
    let Scheme::Sigv4 { region: default, standard_sources, .. } = scheme else { return None };
    let find = || {
        let standard =
            || variable("AWS_REGION").or_else(|| variable("AWS_DEFAULT_REGION")).filter(|_| *standard_sources);
        let mut region = given.region.clone().or_else(|| default.clone().filter(|_| !is_regional)).or_else(standard);
        let named = given.credential.iter().chain(&given.read_credential).find_map(|credential| match credential {
            CredentialSetting::Parts(parts) => parts.get("profile").cloned(),
            _ => None,
        });
        let profile = named.or_else(|| standard_sources.then(|| standard_profile_name().unwrap_or("default".into())));
        if let Some(name) = profile.filter(|_| region.is_none()) {
            region = read_profile(broker, &name)?.and_then(|mut profile| profile.remove("region"));
        }
        match region.or_else(|| default.clone()) {
            // It becomes a part of a host's name.
            Some(region) if region.chars().all(|c| c.is_ascii_alphanumeric() || c == '-') => Ok(region),
            Some(region) => Err(not_sent(format!("`{}`, for `{setting}`, is not a region's name", excerpt(&region)))),
            None => Err(not_sent(format!("there is no region for `{setting}`"))
                .hint(format!("set AWS_REGION or `{setting}.region`"))),
        }
    };
    Some(find())
}

/// The project's keys or profile, else the keys in the variables, else the standard profile.
pub fn source(
    setup: &AuthenticatorSetup,
    mut parts: CredentialParts,
    uses_standard_sources: bool,
) -> Result<SecretsSource> {
    let place = setup.place();
    if let Some(name) = parts.remove("profile") {
        return from_profile(setup, Some(name));
    }
    if !parts.is_empty() {
        return fixed(setup, |key| parts.get(key).cloned(), |key| format!("{place}.{key}"));
    }
    let variable_name = |key: &str| format!("AWS_{}", key.to_uppercase());
    match () {
        _ if !uses_standard_sources => Ok(SecretsSource::Missing(format!("set `{place}`"))),
        _ if [KEY_ID, SECRET].iter().any(|key| variable(&variable_name(key)).is_some()) => {
            fixed(setup, |key| variable(&variable_name(key)), variable_name)
        }
        _ if standard_profile_name().is_none() && variable("AWS_WEB_IDENTITY_TOKEN_FILE").is_some() => {
            Err(not_sent("AWS_WEB_IDENTITY_TOKEN_FILE is set, which Lectern does not use itself")
                .hint(export_hint(&place, "")))
        }
        _ => from_profile(setup, standard_profile_name()),
    }
}

fn export_hint(place: &str, options: &str) -> String {
    format!("set `{place}` to `{{ command: aws configure export-credentials{options} }}`")
}

fn from_profile(setup: &AuthenticatorSetup, named: Option<String>) -> Result<SecretsSource> {
    let (name, place) = (named.as_deref().unwrap_or("default"), setup.place());
    let title = format!("the AWS profile `{}`", excerpt(name));
    let profile = match read_profile(setup.broker, name)? {
        None if named.is_some() => return Err(not_sent(format!("{title} is not in AWS's credentials or config file"))),
        profile => profile.unwrap_or_default(),
    };
    if let Some(key) = UNSUPPORTED.iter().find(|key| profile.contains_key(**key)) {
        let options = format!(" --profile {}", shell_words::quote(&excerpt(name)));
        return Err(not_sent(format!("{title} sets `{key}`, which Lectern does not use itself"))
            .hint(export_hint(&place, &options)));
    }
    let get = |key: &str| profile.get(&format!("aws_{key}")).cloned();
    match profile.get("credential_process") {
        _ if get(KEY_ID).or_else(|| get(SECRET)).is_some() => fixed(setup, get, |key| format!("[{name}] aws_{key}")),
        Some(line) => {
            let words = shell_words::split(line).map_err(|_| not_sent(format!("{title} has an unclosed quote")))?;
            let dir = setup.broker.trusted_root().into();
            Ok(renewed(
                setup,
                Issuer::AwsCommand(CredentialCommand { words, dir, env: BTreeMap::new(), lifetime: None }),
            ))
        }
        None => Ok(SecretsSource::Missing(format!(
            "set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, AWS_PROFILE or `{place}`"
        ))),
    }
}

/// `name` says where a key is set. The key's id is no secret, and AWS's replies have it.
fn fixed(
    setup: &AuthenticatorSetup,
    get: impl Fn(&str) -> Option<String>,
    name: impl Fn(&str) -> String,
) -> Result<SecretsSource> {
    let given =
        [KEY_ID, SECRET, SESSION].into_iter().filter_map(|key| Some((key.to_owned(), get(key)?.trim().to_owned())));
    let secrets: CredentialParts = given.filter(|(_, text)| !text.is_empty()).collect();
    let hidden = secrets.iter().filter(|(key, _)| *key != KEY_ID);
    setup.known.learn(hidden.map(|(key, text)| BoundCredential::new(&name(key), text)));
    match [KEY_ID, SECRET].into_iter().find(|key| !secrets.contains_key(*key)) {
        Some(key) => Err(not_sent(format!("the AWS keys are incomplete: `{}` is not set", name(key)))),
        None => Ok(SecretsSource::Fixed(secrets)),
    }
}

/// The error completes "the command …".
pub fn process_output(printed: &str) -> Result<Issued, String> {
    let json: Json = serde_json::from_str(printed).unwrap_or_default();
    let fields = [(KEY_ID, "AccessKeyId"), (SECRET, "SecretAccessKey"), (SESSION, "SessionToken")];
    let given = fields.into_iter().filter_map(|(key, field)| Some((key.to_owned(), json[field].as_str()?.to_owned())));
    let secrets: CredentialParts = given.filter(|(_, text)| !text.is_empty()).collect();
    if !secrets.contains_key(KEY_ID) || !secrets.contains_key(SECRET) {
        return Err("printed no JSON with `AccessKeyId` and `SecretAccessKey`".into());
    }
    Ok(Issued { secrets, lifetime: lifetime_in(&json) })
}

/// Returns the signature. The error completes "the credential …".
pub fn sign(
    secrets: &CredentialParts,
    service: &str,
    region: &str,
    request: &mut reqwest::Request,
) -> Result<String, String> {
    let failure = |error: &dyn std::error::Error| format!("cannot sign the request: {error}");
    let identity =
        Credentials::new(&secrets[KEY_ID], &secrets[SECRET], secrets.get(SESSION).cloned(), None, "lectern").into();
    let mut settings = SigningSettings::default();
    // Proxies rewrite it.
    settings.excluded_headers.get_or_insert_default().push("accept-encoding".into());
    if service == "s3" {
        settings.percent_encoding_mode = PercentEncodingMode::Single;
        settings.uri_path_normalization_mode = UriPathNormalizationMode::Disabled;
        settings.payload_checksum_kind = PayloadChecksumKind::XAmzSha256;
    }
    let parameters = SigningParams::builder().identity(&identity).region(region).name(service).time(SystemTime::now());
    let parameters = parameters.settings(settings).build().map_err(|error| failure(&error))?.into();
    let headers = request
        .headers()
        .iter()
        .filter_map(|(name, value)| Some((name.as_str(), str::from_utf8(value.as_bytes()).ok()?)));
    let body = SignableBody::Bytes(request.body().and_then(reqwest::Body::as_bytes).unwrap_or_default());
    let signable = SignableRequest::new(request.method().as_str(), request.url().as_str(), headers, body);
    let signed = signable.and_then(|signable| aws_sigv4::http_request::sign(signable, &parameters));
    let (instructions, signature) = signed.map_err(|error| failure(&error))?.into_parts();
    instructions.headers().try_for_each(|(name, value)| set_header(request, name, value))?;
    Ok(signature)
}
