//! `lectern.lock`: the exact bytes and the grant of each installed lexicon.

use std::collections::BTreeMap;
use std::fs::{self, File};
use std::io::ErrorKind;
use std::path::Path;

use serde::{Deserialize, Serialize};

use super::cache::replace_file;
use super::grant::Restrictions;
use super::manifest::is_name;
use crate::model::{Access, HostChecks, Json, Need, OrFailed, Problem, Result, is_default};

pub const LOCK_FILE: &str = "lectern.lock";
const FIRST_FORMAT: u64 = 1;
/// Written only once a lexicon is confined or checked, so that a Lectern which would do neither refuses the file.
const FORMAT: u64 = 2;

#[derive(Default, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Lock {
    format: u64,
    pub lexicons: BTreeMap<String, Pin>,
    /// The lexicons whose commands are confined, each with the needs that the user agreed to.
    #[serde(default, skip_serializing_if = "is_default")]
    pub confined: BTreeMap<String, Vec<Need>>,
    /// What the host checks for each lexicon, so that an update which drops a check needs consent.
    #[serde(default, skip_serializing_if = "is_default")]
    pub checked: BTreeMap<String, HostChecks>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
#[serde(deny_unknown_fields)]
pub struct Pin {
    pub source: String,
    /// The manifest's, for people to read.
    pub version: String,
    pub sha256: String,
    /// The minisign public key that signed it, and must sign its updates.
    #[serde(default, skip_serializing_if = "is_default")]
    pub signer: Option<String>,
    #[serde(default, skip_serializing_if = "is_default")]
    pub signature: Option<String>,
    /// What the user withheld, to be withheld from updates too.
    #[serde(default, skip_serializing_if = "is_default")]
    pub restrictions: Restrictions,
    pub grant: Access,
}

impl Pin {
    pub fn check_digest(&self, name: &str, found: &str) -> Result<()> {
        if found == self.sha256 {
            return Ok(());
        }
        let message =
            format!("{} has changed: its SHA-256 is {found}, but {LOCK_FILE} pins {}", self.source, self.sha256);
        Err(Problem::invalid(message)
            .hint(format!("if you expected that, review it with `lectern lexicon update {name}`")))
    }
}

pub fn read(root: &Path) -> Result<Lock> {
    match fs::read_to_string(root.join(LOCK_FILE)) {
        Err(error) if error.kind() == ErrorKind::NotFound => Ok(Lock::default()),
        text => parse(&text.or_failed(|| format!("cannot read {LOCK_FILE}"))?),
    }
}

fn parse(text: &str) -> Result<Lock> {
    let damaged = |why: String| {
        Problem::invalid(format!("{LOCK_FILE} is damaged: {why}"))
            .hint("restore it from version control, or delete it and install the lexicons again")
    };
    let text = text.trim_start_matches('\u{feff}');
    let document: Json = serde_json::from_str(text).map_err(|error| damaged(error.to_string()))?;
    if let Some(format) = document["format"].as_u64().filter(|format| *format > FORMAT) {
        let message = format!("{LOCK_FILE} has a newer format: {format}, where this Lectern reads {FORMAT}");
        return Err(Problem::invalid(message).hint("upgrade Lectern"));
    }
    let lock: Lock = serde_json::from_str(text).map_err(|error| damaged(error.to_string()))?;
    for (name, pin) in &lock.lexicons {
        if !is_name(name) {
            return Err(damaged(format!("{name:?} is not a lexicon's name")));
        }
        // The digest becomes a file name in the cache.
        if pin.sha256.len() != 64 || !pin.sha256.bytes().all(|digit| matches!(digit, b'0'..=b'9' | b'a'..=b'f')) {
            return Err(damaged(format!("the sha256 of `{name}` is not 64 hex digits")));
        }
        if pin.signer.is_some() != pin.signature.is_some() {
            return Err(damaged(format!("`{name}` needs both a signer and a signature, or neither")));
        }
    }
    if let Some(name) = lock.confined.keys().find(|name| !lock.lexicons.contains_key(*name)) {
        return Err(damaged(format!("{name:?} is confined, but is not among its lexicons")));
    }
    Ok(lock)
}

/// Sets or removes one entry, keeping what other runs wrote meanwhile. `confined` is None for one that is not.
pub fn update(
    root: &Path,
    name: &str,
    pin: Option<Pin>,
    confined: Option<Vec<Need>>,
    checks: &HostChecks,
) -> Result<Lock> {
    // The file itself is replaced, so runs take turns on its folder. Not every file system allows that.
    let _lock = File::open(root).and_then(|folder| folder.lock().map(|()| folder));
    let mut lock = read(root)?;
    match pin {
        Some(pin) => lock.lexicons.insert(name.into(), pin),
        None => lock.lexicons.remove(name),
    };
    match confined {
        Some(needs) => lock.confined.insert(name.into(), needs),
        None => lock.confined.remove(name),
    };
    match is_default(checks) {
        true => lock.checked.remove(name),
        false => lock.checked.insert(name.into(), checks.clone()),
    };
    let endpoints = lock.lexicons.values().flat_map(|pin| pin.grant.endpoints.values());
    let has_conditions = endpoints.flat_map(|it| &it.rules).any(|rule| !is_default(&rule.pattern_and_conditions().1));
    let endpoints = lock.lexicons.values().flat_map(|pin| pin.grant.endpoints.values());
    let has_schemes = endpoints.flat_map(|it| &it.credential).any(|credential| credential.has_scheme());
    lock.format = if !has_conditions && !has_schemes && lock.confined.is_empty() && lock.checked.is_empty() {
        FIRST_FORMAT
    } else {
        FORMAT
    };
    let text = serde_json::to_string_pretty(&lock).expect("pins have string keys") + "\n";
    replace_file(&root.join(LOCK_FILE), text.as_bytes(), 0o666).or_failed(|| format!("cannot write {LOCK_FILE}"))?;
    Ok(lock)
}
