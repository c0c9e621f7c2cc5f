//! The lexicons' manifests, and each lexicon's settings as checked against its manifest.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::endpoint::endpoint_setup;
use super::evaluator::Evaluator;
use super::schema::Schema;
use super::setting;
use crate::model::{EndpointSetup, Kind, LexiconSetting, Manifest};
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::empty_map;
use crate::project::definitions::resource::ResourceDefinition;
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::suggest;

/// What the project's lexicons say of themselves.
pub struct LinkedLexicons {
    pub manifests: BTreeMap<String, Arc<Manifest>>,
    /// By `lexicon.kind`.
    pub kind_schemas: HashMap<String, Schema>,
    /// By lexicon.
    pub config_schemas: HashMap<String, Schema>,
}

impl LinkedLexicons {
    pub fn kind(&self, resource: &ResourceDefinition) -> Option<&Kind> {
        self.manifests.get(resource.lexicon()?)?.kinds.get(resource.kind_name())
    }
}

/// Has defaults for a lexicon that the project does not mention.
pub fn lexicon_setting(eval: &mut Evaluator, linked: &LinkedLexicons, name: &str) -> LexiconSetting {
    let mut setting = LexiconSetting { config: empty_map(), ..LexiconSetting::default() };
    let Some(entry) = eval.definitions.lexicons.entry(name) else { return setting };
    let (body, frame, manifest) = (&entry.value, &EvalFrame::default(), linked.manifests.get(name));
    if let Some(config) = body.get("config") {
        setting.config = eval.value(config, frame);
    }
    let has_config = manifest.is_some_and(|manifest| manifest.config.is_some() || body.get("config").is_some());
    if let Some(schema) = linked.config_schemas.get(name).filter(|_| has_config) {
        for fault in schema.check(&mut setting.config, &format!("the config of `{}`", entry.key)) {
            let spot = body.spot_at(&format!("/config{}", fault.pointer), fault.underline).unwrap_or(&entry.spot);
            eval.problems.push(fault.problem.at(spot.location()));
        }
    }
    setting.endpoints =
        endpoint_setups(eval, linked, name, |_| true).into_iter().map(|(name, it)| (name, it.to_setting())).collect();
    for MapEntry { key, spot, value } in entries_at(eval, body, "env") {
        if key.is_empty() || key.contains(['=', '\0']) {
            eval.problems.push(spot.problem(format!("`{key}` cannot name an environment variable")));
        }
        setting.env.insert(key.clone(), setting::secret_text(eval, value, frame));
    }
    setting.files =
        setting::names_at(eval, body, "files", frame).iter().map(|glob| glob.spot.path(&glob.name)).collect();
    setting
}

fn entries_at<'n>(eval: &mut Evaluator, body: &'n YamlNode, key: &str) -> &'n [MapEntry] {
    body.get(key).map(|node| node.map(&format!("`{key}`"), &mut eval.problems)).unwrap_or_default()
}

/// All that the project says about each of the lexicon's endpoints that is wanted.
pub fn endpoint_setups(
    eval: &mut Evaluator,
    linked: &LinkedLexicons,
    name: &str,
    is_wanted: impl Fn(&String) -> bool,
) -> BTreeMap<String, EndpointSetup> {
    let Some(entry) = eval.definitions.lexicons.entry(name) else { return BTreeMap::new() };
    let known = linked.manifests.get(name).map(|manifest| &manifest.access.endpoints);
    let mut setups = BTreeMap::new();
    for endpoint in entries_at(eval, &entry.value, "endpoints").iter().filter(|endpoint| is_wanted(&endpoint.key)) {
        if let Some(known) = known.filter(|known| !known.contains_key(&endpoint.key)) {
            let problem = endpoint.spot.problem(format!("`{}` has no endpoint `{}`", entry.key, endpoint.key));
            eval.problems.push(suggest(problem, &endpoint.key, known.keys().map(String::as_str)));
        }
        let asked = known.and_then(|known| known.get(&endpoint.key));
        setups.insert(endpoint.key.clone(), endpoint_setup(eval, &endpoint.value, asked));
    }
    setups
}
