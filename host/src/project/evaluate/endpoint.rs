//! Reads `lexicons.NAME.endpoints.NAME`.

use std::collections::BTreeMap;
use std::path::PathBuf;
use std::time::Duration;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;

use super::evaluator::{EvalMode, Evaluator};
use super::setting;
use crate::model::{
    Credential, CredentialCommand, CredentialSetting, Endpoint, EndpointSetup, FileOrText, KubeconfigSetting, Scheme,
};
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;
use crate::project::paths;
use crate::project::syntax::json::texts;
use crate::project::syntax::node::{MapEntry, YamlNode};

const KEYS: [&str; 11] = [
    "url",
    "credential",
    "read_credential",
    "token_url",
    "region",
    "ca",
    "client_cert",
    "client_key",
    "proxy",
    "socket",
    "kubeconfig",
];
const COMMAND_LIFETIME: Duration = Duration::from_secs(600);
const PEM_START: &str = "-----BEGIN ";
/// The parts of a credential that are no secret in themselves.
pub const OPEN_PARTS: [&str; 9] =
    ["username", "client_id", "access_key_id", "profile", "issuer", "subject", "key_id", "audience", "secret_in_body"];

/// A part that is not known is left out, and noted in `eval.awaited`. `asked` is the manifest's endpoint.
pub fn endpoint_setup(eval: &mut Evaluator, node: &YamlNode, asked: Option<&Endpoint>) -> EndpointSetup {
    let frame = &EvalFrame::default();
    if !node.is_map() {
        return EndpointSetup { url: setting::text(eval, node, frame), ..EndpointSetup::default() };
    }
    node.expect_keys("an endpoint", &KEYS, &mut eval.problems);
    check_pairs(eval, node);
    let [url, token_url, region] = ["url", "token_url", "region"].map(|key| setting::text(eval, node.get(key)?, frame));
    let scheme = asked.map(|asked| asked.credential.as_ref().map(Credential::scheme));
    let is_not_aws = scheme.as_ref().is_some_and(|scheme| !matches!(scheme, Some(Scheme::Sigv4 { .. })));
    if let Some(entry) = node.entry("region").filter(|_| region.is_some() && is_not_aws) {
        eval.problems.push(entry.spot.problem("this endpoint has no `region`, since it is not signed for AWS"));
    }
    let [credential, read_credential] = ["credential", "read_credential"].map(|key| {
        let (entry, credential) = (node.entry(key)?, credential(eval, node.get(key)?)?);
        if let Some(Err(flaw)) = scheme.as_ref().map(|scheme| credential.fits(scheme.as_ref())) {
            eval.problems.push(entry.spot.problem(format!("this endpoint {flaw}")));
        }
        Some(credential)
    });
    let [ca, client_cert, client_key] = ["ca", "client_cert", "client_key"].map(|key| pem(eval, node.get(key)?, key));
    EndpointSetup {
        url,
        credential,
        read_credential,
        token_url,
        region,
        ca,
        client_cert,
        client_key,
        proxy: node.get("proxy").and_then(|node| secret(eval, node)).map(|(url, _)| url),
        socket: node.get("socket").and_then(|node| path(eval, node)),
        kubeconfig: node.get("kubeconfig").map(|node| kubeconfig(eval, node)),
    }
}

/// Those of all lexicons' endpoints, as far as they are known without outputs and secrets.
pub fn secret_files(definitions: &Definitions) -> Vec<PathBuf> {
    let mut eval = Evaluator::new(definitions, EvalMode::Checking);
    let lexicons = definitions.lexicons.by_name.values();
    let endpoints = lexicons.filter_map(|lexicon| lexicon.entry.value.get("endpoints")).flat_map(YamlNode::entries);
    let files = endpoints.flat_map(|endpoint| endpoint_setup(&mut eval, &endpoint.value, None).secret_files());
    files.map(|path| path.canonicalize().unwrap_or(path)).collect()
}

fn check_pairs(eval: &mut Evaluator, node: &YamlNode) {
    let written = |key: &str| node.entry(key).filter(|entry| !entry.value.is_null());
    for (key, other) in [("client_cert", "client_key"), ("client_key", "client_cert")] {
        if let (Some(entry), None) = (written(key), written(other)) {
            let problem = entry.spot.problem(format!("`{key}` needs `{other}` beside it"));
            eval.problems.push(problem.hint("if one file holds both, name it twice"));
        }
    }
    if let (Some(entry), Some(_)) = (written("proxy"), written("socket")) {
        eval.problems.push(entry.spot.problem("an endpoint cannot have both `proxy` and `socket`"));
    }
}

/// Text that may be sensitive, and whether it is.
fn secret(eval: &mut Evaluator, node: &YamlNode) -> Option<(String, bool)> {
    let reported = eval.problems.len();
    let value = setting::secret_text(eval, node, &EvalFrame::default());
    let text = value.json.as_str().filter(|_| value.is_known());
    if text.is_none() {
        eval.wait_for(&node.spot, reported);
    }
    Some((text?.into(), !value.sensitive.is_empty()))
}

fn path(eval: &mut Evaluator, node: &YamlNode) -> Option<PathBuf> {
    setting::path(eval, node, &EvalFrame::default()).map(|path| paths::absolute(&eval.definitions.root, &path))
}

/// PEM text, that in base64 as clouds give it, or a path.
fn pem(eval: &mut Evaluator, node: &YamlNode, key: &str) -> Option<FileOrText> {
    let (text, is_sensitive) = secret(eval, node)?;
    let decoded = STANDARD.decode(text.split_whitespace().collect::<String>()).ok();
    let decoded = decoded.and_then(|bytes| String::from_utf8(bytes).ok());
    if let Some(pem) = [text.clone()].into_iter().chain(decoded).find(|text| text.contains(PEM_START)) {
        return Some(FileOrText::Text(pem));
    }
    // An output is a lexicon's word, which must not choose among the user's keys.
    let uses_outputs =
        !Evaluator::new(eval.definitions, EvalMode::Checking).value(node, &EvalFrame::default()).is_known();
    if is_sensitive || uses_outputs || text.contains('\n') {
        let problem = node.spot.problem(format!("`{key}` is neither PEM text nor a path"));
        eval.fail(
            problem
                .hint("PEM text has a line that starts with `-----BEGIN`, and a secret or an output cannot be a path"),
        );
        return None;
    }
    path(eval, node).map(FileOrText::File)
}

fn credential(eval: &mut Evaluator, node: &YamlNode) -> Option<CredentialSetting> {
    if node.as_str() == Some("none") {
        return Some(CredentialSetting::None);
    }
    if !node.is_map() {
        let (text, _) = secret(eval, node)?;
        eval.definitions.redactor.add(&text);
        return Some(CredentialSetting::Text(text));
    }
    if let Some(written) = node.get("command") {
        node.expect_keys("a credential's command", &["command", "lifetime"], &mut eval.problems);
        return command(eval, written, node.get("lifetime")).map(CredentialSetting::Command);
    }
    if let Some(file) = node.get("token_file") {
        node.expect_keys("a credential's file", &["token_file"], &mut eval.problems);
        return path(eval, file).map(CredentialSetting::TokenFile);
    }
    // A part that is not known stays, empty, so that its key is checked.
    let parts = node.entries().iter().map(|entry| (entry.key.clone(), part(eval, entry).unwrap_or_default()));
    let mut parts: BTreeMap<_, _> = parts.collect();
    parts.retain(|key, text| key != "key_file" || !text.is_empty());
    Some(CredentialSetting::Parts(parts))
}

fn part(eval: &mut Evaluator, MapEntry { key, value, .. }: &MapEntry) -> Option<String> {
    match key.as_str() {
        "key_file" => path(eval, value).map(|path| path.to_string_lossy().into()),
        "secret_in_body" => setting::flag(eval, value, &EvalFrame::default()).map(|flag| flag.to_string()),
        "scopes" => {
            setting::typed(eval, value, &EvalFrame::default(), "a list of scopes", texts).map(|it| it.join(" "))
        }
        _ => {
            let (text, _) = secret(eval, value)?;
            if !OPEN_PARTS.contains(&key.as_str()) {
                eval.definitions.redactor.add_credential(&text);
            }
            Some(text)
        }
    }
}

/// Written as a secret's command is.
fn command(eval: &mut Evaluator, node: &YamlNode, lifetime: Option<&YamlNode>) -> Option<CredentialCommand> {
    let frame = &EvalFrame::default();
    let lifetime = lifetime.and_then(|node| setting::duration(eval, node, frame)).or(Some(COMMAND_LIFETIME));
    let words = setting::typed(eval, node, frame, "a command, as text or as a list", |json| match json.as_str() {
        Some(line) => Some(vec!["sh".into(), "-c".into(), line.into()]),
        None => texts(json).filter(|words| !words.is_empty()),
    })?;
    let dir = paths::absolute(&eval.definitions.root, node.spot.dir());
    Some(CredentialCommand { words, dir, env: BTreeMap::new(), lifetime })
}

fn kubeconfig(eval: &mut Evaluator, node: &YamlNode) -> KubeconfigSetting {
    if !node.is_map() {
        return KubeconfigSetting { content: path(eval, node).map(FileOrText::File), context: None };
    }
    node.expect_keys("`kubeconfig`", &["path", "text", "context"], &mut eval.problems);
    let content = match (node.get("path"), node.get("text")) {
        (Some(file), None) => path(eval, file).map(FileOrText::File),
        (None, Some(text)) => secret(eval, text).map(|(text, _)| FileOrText::Text(text)),
        (None, None) => None,
        (Some(file), Some(_)) => {
            eval.fail(file.spot.problem("`kubeconfig` cannot have both `path` and `text`"));
            None
        }
    };
    let context = node.get("context").and_then(|node| setting::text(eval, node, &EvalFrame::default()));
    KubeconfigSetting { content, context }
}
