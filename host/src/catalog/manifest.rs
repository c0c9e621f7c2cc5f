//! Checks what a component says about itself.

use crate::broker;
use crate::model::{
    HostChecks, Json, Kind, MANIFEST_FORMAT, Manifest, NEWEST_MANIFEST_FORMAT, Need, Problem, Result, keep_state_files,
    keep_state_versions,
};

const MAX_BYTES: usize = 4 << 20;
pub const NAME_RULE: &str = "a name starts with a letter, and has at most 64 letters, digits, `_` and `-`";

/// Whether a lexicon, a kind or an operation may be called this.
pub fn is_name(name: &str) -> bool {
    name.len() <= 64
        && name.starts_with(|first: char| first.is_ascii_alphabetic())
        && name.chars().all(|character| character.is_ascii_alphanumeric() || matches!(character, '_' | '-'))
}

#[derive(Debug)]
pub struct Described {
    pub manifest: Manifest,
    /// Its `access.confine`, which the public type cannot hold.
    pub needs: Vec<Need>,
    pub checks: HostChecks,
}

/// A refusal speaks of the component as "it".
pub fn parse(text: &str) -> Result<Described> {
    let invalid = |why: String| {
        Problem::invalid(format!("its manifest is invalid: {why}"))
            .hint("this is a bug in the lexicon; a manifest follows wit/manifest.schema.json")
    };
    if text.len() > MAX_BYTES {
        return Err(invalid(format!("it is larger than {} MiB", MAX_BYTES >> 20)));
    }
    // The format comes first, since a newer one may have fields that this one refuses.
    let mut document: Json = serde_json::from_str(text).map_err(|error| invalid(error.to_string()))?;
    if let Some(format) = document["format"].as_u64().filter(|format| *format > NEWEST_MANIFEST_FORMAT.into()) {
        let message =
            format!("its manifest has a newer format: {format}, where this Lectern reads {NEWEST_MANIFEST_FORMAT}");
        return Err(Problem::invalid(message).hint("upgrade Lectern, or use an earlier release of the lexicon"));
    }
    let needs = document.get_mut("access").and_then(|access| access.as_object_mut()?.remove("confine"));
    let checks =
        document.get_mut("access").map(HostChecks::take_from).transpose().map_err(invalid)?.unwrap_or_default();
    let has_kept_keys =
        keep_state_files(&mut document).map_err(invalid)? | keep_state_versions(&mut document).map_err(invalid)?;
    let rest = (has_kept_keys || needs.is_some() || checks != HostChecks::default()).then(|| document.to_string());
    let manifest: Manifest =
        serde_json::from_str(rest.as_deref().unwrap_or(text)).map_err(|error| invalid(error.to_string()))?;
    let needs: Vec<Need> = serde_json::from_value(needs.unwrap_or(Json::Array(Vec::new())))
        .map_err(|error| invalid(format!("`access.confine`: {error}")))?;
    check(&manifest).and_then(|()| broker::check_needs(&needs, &manifest.access)).map_err(invalid)?;
    broker::check_host_checks(&checks, &manifest).map_err(invalid)?;
    Ok(Described { manifest, needs, checks })
}

fn check(manifest: &Manifest) -> Result<(), String> {
    if manifest.format < MANIFEST_FORMAT {
        return Err(format!("there is no format {}", manifest.format));
    }
    check_name(&manifest.name)?;
    let version = &manifest.version;
    if !(1..=64).contains(&version.len()) || !version.chars().all(|character| character.is_ascii_graphic()) {
        return Err("`version` must be one short word, such as 1.2.0".into());
    }
    manifest.config.iter().try_for_each(check_schema).map_err(|why| format!("`config`: {why}"))?;
    for (name, kind) in &manifest.kinds {
        check_name(name)?;
        check_kind(kind).map_err(|why| format!("kind `{name}`: {why}"))?;
    }
    broker::check_access(&manifest.access).map_err(|problem| problem.message)
}

fn check_kind(kind: &Kind) -> Result<(), String> {
    check_schema(&kind.schema)?;
    if let Some(timeout) = &kind.timeout {
        humantime::parse_duration(timeout).map_err(|error| format!("the timeout {timeout:?}: {error}"))?;
    }
    if let Some(field) = kind.paths.keys().chain(&kind.withheld).find(|field| !field.starts_with('/')) {
        return Err(format!("{field:?} is not a pointer to a field, such as \"/path\""));
    }
    for (name, operation) in &kind.operations {
        check_name(name)?;
        operation.schema.iter().try_for_each(check_schema).map_err(|why| format!("operation `{name}`: {why}"))?;
    }
    Ok(())
}

fn check_name(name: &str) -> Result<(), String> {
    if is_name(name) { Ok(()) } else { Err(format!("{name:?} cannot be used: {NAME_RULE}")) }
}

fn check_schema(schema: &Json) -> Result<(), String> {
    jsonschema::validator_for(schema).map(drop).map_err(|error| format!("its schema does not compile: {error}"))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    fn refusal(pointer: &str, value: Json) -> String {
        let kinds = json!({"record": {"schema": {"type": "object"}, "timeout": "5m", "withheld": ["/token"]}});
        let mut manifest = json!({"format": 1, "name": "dns", "version": "1.0", "kinds": kinds});
        assert!(parse(&manifest.to_string()).is_ok());
        *manifest.pointer_mut(pointer).unwrap() = value;
        parse(&manifest.to_string()).unwrap_err().message
    }

    #[test]
    fn each_fault_is_named() {
        assert!(refusal("/format", json!(0)).contains("no format 0"));
        assert!(refusal("/name", json!("../dns")).contains("\"../dns\" cannot be used"));
        assert!(refusal("/version", json!("1\u{1b}[2K")).contains("`version`"));
        assert!(refusal("/kinds", json!({"a.b": {"schema": {}}})).contains("\"a.b\" cannot be used"));
        assert!(refusal("/kinds/record/schema", json!({"type": "thing"})).contains("does not compile"));
        assert!(refusal("/kinds/record/timeout", json!("soon")).contains("kind `record`: the timeout"));
        assert!(refusal("/kinds/record/withheld", json!(["token"])).contains("not a pointer"));
    }

    #[test]
    fn a_schema_cannot_refer_to_a_file() {
        let scratch = tempfile::NamedTempFile::new().unwrap();
        std::fs::write(&scratch, "{}").unwrap();
        let schema = json!({"$ref": format!("file://{}", scratch.path().display())});
        assert!(refusal("/kinds/record/schema", schema).contains("does not compile"));
    }

    #[test]
    fn the_second_format_is_read_whole() {
        let file = concat!(env!("CARGO_MANIFEST_DIR"), "/../tests/fixtures/manifest-2.json");
        let text = std::fs::read_to_string(file).unwrap();
        let manifest = parse(&text).unwrap().manifest;
        assert_eq!(json!(manifest.access), text.parse::<Json>().unwrap()["access"]);
        assert_eq!(manifest.kinds["vm"].state_version(), Some(3));
    }

    #[test]
    fn a_newer_format_is_refused_before_its_fields() {
        assert!(refusal("", json!({"format": 3, "novelty": true})).contains("newer format"));
    }
}
