//! Runs the user's command for a credential, and reads what it prints.

use std::process::{ExitStatus, Stdio};
use std::time::{Duration, SystemTime};

use tokio::io::{AsyncRead, AsyncReadExt};
use tokio::process::Child;

use super::renewal::Issued;
use crate::broker::grant::OWN_VARIABLES;
use crate::broker::{Broker, excerpt, not_sent, words};
use crate::model::{CredentialCommand, Json, Result, leaf_text};

const TIMEOUT: Duration = Duration::from_secs(120);
/// For the rest of the output. An agent that the command has started may keep its pipes open.
const LAST_OUTPUT: Duration = Duration::from_secs(1);
const LONGEST_OUTPUT: usize = 4 << 20;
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
    let child = crate::open_files::spawn(&mut process);
    let child = child.map_err(|error| fault(format!("cannot run `{}`: {error}", excerpt(program))))?;
    let (mut stdout, mut stderr) = (Vec::new(), Vec::new());
    let ended = tokio::time::timeout(TIMEOUT, finish(child, &mut stdout, &mut stderr)).await;
    let printed = String::from_utf8_lossy(&stdout);
    let flaw = match ended {
        _ if stdout.len().max(stderr.len()) == LONGEST_OUTPUT => return Err(fault("printed too much".into())),
        Ok(Ok(status)) if status.success() => None,
        Ok(Ok(status)) => Some(format!("failed ({status})")),
        Ok(Err(error)) => Some(format!("failed ({error})")),
        Err(_) => Some(format!("did not end within {}", humantime::format_duration(TIMEOUT))),
    };
    if let Some(flaw) = flaw {
        let redactor = broker.setup.events.redactor();
        redactor.add_credential(&printed);
        let complaint = redactor.scrub(&String::from_utf8_lossy(&stderr));
        let lines = || complaint.lines().map(str::trim).filter(|line| !line.is_empty());
        // Clouds' tools follow the reason with lines of advice.
        let reason = lines().find(|line| line.to_lowercase().starts_with("error")).or_else(|| lines().next_back());
        return Err(fault(flaw + &reason.map(|line| format!(": {}", excerpt(line))).unwrap_or_default()));
    }
    let issued = read(printed.trim_start_matches('\u{feff}').trim()).map_err(fault)?;
    Ok(Issued { lifetime: issued.lifetime.into_iter().chain(command.lifetime).min(), ..issued })
}

async fn finish(mut child: Child, stdout: &mut Vec<u8>, stderr: &mut Vec<u8>) -> std::io::Result<ExitStatus> {
    async fn collect(pipe: Option<impl AsyncRead + Unpin>, into: &mut Vec<u8>) -> std::io::Result<usize> {
        pipe.expect("it is piped").take(LONGEST_OUTPUT as u64).read_to_end(into).await
    }
    let (out, err) = (collect(child.stdout.take(), stdout), collect(child.stderr.take(), stderr));
    let mut reading = std::pin::pin!(async { tokio::try_join!(out, err) });
    let read = tokio::select! {
        read = &mut reading => Some(read),
        _ = child.wait() => tokio::time::timeout(LAST_OUTPUT, reading).await.ok(),
    };
    read.transpose()?;
    child.wait().await
}

/// A token alone, or in JSON.
pub fn token(printed: &str) -> Result<Issued, String> {
    match printed {
        "" => Err("printed nothing".into()),
        // As `jq` prints a field that is missing.
        "null" => Err("printed `null`".into()),
        _ if printed.starts_with('{') => {
            let json = serde_json::from_str(printed).unwrap_or_default();
            token_in(&json).ok_or_else(|| "printed JSON without a `token`, `access_token` or `status.token`".into())
        }
        _ if printed.contains('\n') => Err("printed several lines, where one token was expected".into()),
        _ => Ok(Issued::token(&serde_json::from_str::<String>(printed).unwrap_or_else(|_| printed.into()), None)),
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
