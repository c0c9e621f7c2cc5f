//! Runs the user's command for a credential, and reads what it prints.

use std::process::Stdio;
use std::time::{Duration, SystemTime};

use super::renewal::Issued;
use crate::broker::grant::OWN_VARIABLES;
use crate::broker::{Broker, excerpt, not_sent, words};
use crate::model::{CredentialCommand, Json, Result, leaf_text};

const TIMEOUT: Duration = Duration::from_secs(120);
/// As OAuth servers, the Azure CLI and Kubernetes' credential plugins name them.
const TOKEN_FIELDS: [&str; 4] = ["/access_token", "/accessToken", "/token", "/status/token"];
const EXPIRY_FIELDS: [&str; 5] =
    ["/expires_at", "/expires_on", "/expiry", "/Expiration", "/status/expirationTimestamp"];

/// The error of `read` completes "the command …".
pub async fn run(
    broker: &Broker,
    command: &CredentialCommand,
    place: &str,
    read: fn(&str) -> Result<Issued, String>,
) -> Result<Issued> {
    command.words.iter().flat_map(|text| words(text)).try_for_each(|word| broker.check_reviewed(word.as_ref()))?;
    let fault = |flaw: String| not_sent(format!("the command for `{place}` {flaw}"));
    let (program, args) = command.words.split_first().ok_or_else(|| fault("is empty".into()))?;
    let mut process = tokio::process::Command::new(program);
    process.args(args).current_dir(&command.dir).envs(&command.env).kill_on_drop(true);
    process.stdin(Stdio::null()).stdout(Stdio::piped()).stderr(Stdio::piped());
    OWN_VARIABLES.iter().for_each(|name| _ = process.env_remove(name));
    let finished = async { crate::open_files::spawn(&mut process)?.wait_with_output().await };
    let output = tokio::time::timeout(TIMEOUT, finished).await;
    let output = output.map_err(|_| fault(format!("did not end within {}", humantime::format_duration(TIMEOUT))))?;
    let output = output.map_err(|error| fault(format!("cannot run `{}`: {error}", excerpt(program))))?;
    let printed = String::from_utf8_lossy(&output.stdout);
    if !output.status.success() {
        let redactor = broker.setup.events.redactor();
        redactor.add_credential(&printed);
        let complaint = redactor.scrub(&String::from_utf8_lossy(&output.stderr));
        let last_line = complaint.lines().map(str::trim).rfind(|line| !line.is_empty());
        let last_line = last_line.map(|line| format!(": {}", excerpt(line))).unwrap_or_default();
        return Err(fault(format!("failed ({}){last_line}", output.status)));
    }
    let issued = read(printed.trim_start_matches('\u{feff}').trim()).map_err(fault)?;
    Ok(Issued { lifetime: issued.lifetime.into_iter().chain(command.lifetime).min(), ..issued })
}

/// A token alone, or in JSON.
pub fn token(printed: &str) -> Result<Issued, String> {
    match printed {
        "" => Err("printed nothing".into()),
        _ if printed.starts_with('{') => {
            let json = serde_json::from_str(printed).unwrap_or_default();
            token_in(&json).ok_or_else(|| "printed JSON without a `token`, `access_token` or `status.token`".into())
        }
        _ if printed.contains('\n') => Err("printed several lines, where one token was expected".into()),
        _ => Ok(Issued::token(printed, None)),
    }
}

pub fn token_in(json: &Json) -> Option<Issued> {
    let token =
        TOKEN_FIELDS.iter().find_map(|field| json.pointer(field)?.as_str().filter(|it| !it.trim().is_empty()))?;
    Some(Issued::token(token, lifetime_in(json)))
}

/// From `expires_in`, or a time in RFC 3339 or in seconds since 1970.
pub fn lifetime_in(json: &Json) -> Option<Duration> {
    let seconds = |text: &str| Duration::try_from_secs_f64(text.parse::<f64>().ok()?.max(0.0)).ok();
    leaf_text(&json["expires_in"]).and_then(seconds).or_else(|| {
        let text = EXPIRY_FIELDS.iter().find_map(|field| leaf_text(json.pointer(field)?))?;
        let since_1970 = seconds(text).and_then(|time| SystemTime::UNIX_EPOCH.checked_add(time));
        let end = since_1970.or_else(|| Some(chrono::DateTime::parse_from_rfc3339(text).ok()?.into()))?;
        Some(end.duration_since(SystemTime::now()).unwrap_or_default())
    })
}
