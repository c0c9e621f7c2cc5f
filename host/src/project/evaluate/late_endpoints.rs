//! Evaluates the endpoints that use outputs, from the project or from what a record remembers of them.

use std::collections::BTreeMap;

use super::derivation;
use super::endpoint::{OPEN_PARTS, endpoint_setup};
use super::evaluator::{Evaluator, MaybeKnown};
use super::formula::DerivationLog;
use super::lexicons::{LinkedLexicons, endpoint_setups};
use super::outputs::Outputs;
use crate::model::{
    Access, CredentialSetting, EndpointSetup, FileOrText, Json, Problems, RecordedEndpoints, Value, child_pointer,
};
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::lexicon::LateEndpoints;
use crate::project::syntax::node::YamlNode;
use crate::project::syntax::source::SourceFile;

/// A lexicon's endpoints that use outputs, once those are known.
#[derive(Clone, PartialEq)]
pub(crate) struct KnownEndpoints {
    pub setups: BTreeMap<String, EndpointSetup>,
    /// As they were written, with their secrets.
    pub settings: Value,
    /// Without the URLs, which binding settles.
    pub recorded: RecordedEndpoints,
}

pub fn evaluate(
    definitions: &Definitions,
    linked: &LinkedLexicons,
    (lexicon, late): (&str, &LateEndpoints),
    outputs: &Outputs,
) -> Result<MaybeKnown<KnownEndpoints>, Problems> {
    let mut eval = Evaluator::live(definitions, outputs);
    let setups = endpoint_setups(&mut eval, linked, lexicon, |name| late.names.contains(name));
    if eval.awaited.is_some() || !eval.problems.is_empty() {
        let unknown = eval.pending(None);
        return eval.finish(unknown);
    }
    let mut eval = Evaluator::live(definitions, outputs);
    eval.trace = Some(DerivationLog::default());
    let entries: Vec<_> =
        definitions.lexicons.endpoints(lexicon).iter().filter(|it| setups.contains_key(&it.key)).collect();
    let settings = entries.iter().map(|entry| (entry.key.as_str(), eval.value(&entry.value, &EvalFrame::default())));
    let settings =
        setups.iter().fold(Value::object(settings), |settings, (name, setup)| hide_credentials(settings, name, setup));
    let recorded = RecordedEndpoints {
        urls: BTreeMap::new(),
        settings: settings.without_secrets(),
        derivation: derivation::describe_traced(definitions, &eval.trace.take().unwrap_or_default(), &settings),
        file: entries[0].spot.source.name.clone(),
        sources: late.reads.iter().map(|&read| definitions.declared(read).id.clone()).collect(),
    };
    eval.finish(MaybeKnown::Known(KnownEndpoints { setups, settings, recorded }))
}

/// Marks what state must not hold even where nothing has made it sensitive.
fn hide_credentials(mut settings: Value, name: &str, setup: &EndpointSetup) -> Value {
    let parts = secret_parts(setup).into_iter().map(|part| child_pointer("", name) + &part);
    let written: Vec<_> =
        parts.filter(|at| settings.json.pointer(at).is_some() && !settings.is_sensitive_at(at)).collect();
    settings.sensitive.extend(written);
    settings
}

/// None if a sensitive part can no longer be computed. `asked` is what the lexicon's manifest asks for.
pub fn restore(
    definitions: &Definitions,
    recorded: &RecordedEndpoints,
    asked: &Access,
    outputs: &Outputs,
) -> Option<KnownEndpoints> {
    let settings = derivation::restore(definitions, &recorded.settings, &recorded.derivation, outputs);
    let (mut eval, spot) = (Evaluator::live(definitions, outputs), SourceFile::new(&recorded.file, "").spot(0..0));
    let mut setups = BTreeMap::new();
    for (name, json) in settings.json.as_object().filter(|_| settings.is_known())? {
        let node = YamlNode::from_json(json, &spot);
        let setup = endpoint_setup(&mut eval, &node, asked.endpoints.get(name));
        // What was text must not have become a path or a command since, for it may be a lexicon's word.
        let is_recomputed = |key: &str| settings.is_sensitive_at(&child_pointer(&child_pointer("", name), key));
        let is_map = |(key, part): (&String, &Json)| is_recomputed(key) && part.is_object();
        let pems = [("ca", &setup.ca), ("client_cert", &setup.client_cert), ("client_key", &setup.client_key)];
        if json.as_object().into_iter().flatten().any(is_map)
            || pems.into_iter().any(|(key, pem)| is_recomputed(key) && matches!(pem, Some(FileOrText::File(_))))
        {
            return None;
        }
        setups.insert(name.clone(), setup);
    }
    let recorded = RecordedEndpoints { urls: BTreeMap::new(), ..recorded.clone() };
    eval.finish(KnownEndpoints { setups, settings, recorded }).ok()
}

/// Pointers into an endpoint's settings.
fn secret_parts(setup: &EndpointSetup) -> Vec<String> {
    let is_text = |content: &Option<FileOrText>| matches!(content, Some(FileOrText::Text(_)));
    let mut parts = vec!["/kubeconfig/text".to_owned()];
    parts.extend(is_text(&setup.client_key).then(|| "/client_key".into()));
    parts.extend(setup.proxy.as_ref().filter(|url| url.contains('@')).map(|_| "/proxy".into()));
    for (at, credential) in [("/credential", &setup.credential), ("/read_credential", &setup.read_credential)] {
        match credential {
            Some(CredentialSetting::Text(_)) => parts.push(at.into()),
            Some(CredentialSetting::Parts(named)) => {
                let is_open = |key: &str| OPEN_PARTS.contains(&key) || ["scopes", "key_file"].contains(&key);
                parts.extend(named.keys().filter(|key| !is_open(key)).map(|key| child_pointer(at, key)));
            }
            _ => {}
        }
    }
    parts
}
