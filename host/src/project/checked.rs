//! A project that has passed its checks: what the engine plans from.

use std::collections::BTreeMap;
use std::panic::RefUnwindSafe;
use std::path::{Path, PathBuf};
use std::sync::{Arc, PoisonError};

use super::check::fingerprint;
use super::check::link::ProjectLinks;
use super::definitions::Definitions;
use super::definitions::declaration::{Declaration, DeclarationIndex, ModuleIndex, WideModule};
use super::definitions::environment::DeclaredEnvironments;
use super::definitions::lexicon::LateEndpoints;
use super::definitions::policy::Policy;
use super::definitions::scope::TOP;
use super::definitions::trust::TrustedParts;
use super::evaluate::evaluator::{EvalMode, Evaluator, MaybeKnown};
use super::evaluate::fields::evaluate_fields;
use super::evaluate::instance::{Placement, ResourceInstance};
use super::evaluate::late_endpoints::{self, KnownEndpoints};
use super::evaluate::lexicons::{LinkedLexicons, endpoint_setups, lexicon_setting};
use super::evaluate::outputs::Outputs;
use super::evaluate::placement::Presence;
use super::evaluate::{derivation, machines, placement, state};
use super::problems::attribute_to;
use super::syntax::node::Underline;
use super::untrusted;
use crate::model::{
    Access, ConfineSetting, EndpointSetup, Json, LexiconSetting, LexiconSource, Location, Machine, Problem, Problems,
    RecordedEndpoints, Result, SudoPasswords, Value,
};

/// A valid project. It is `Send + Sync`.
pub struct Project {
    /// Absolute, with links resolved.
    pub root: PathBuf,
    pub stack: String,
    pub environment: String,
    /// With modules flattened, each after all of its `upstream`, and otherwise in a stable order.
    pub declarations: Vec<Declaration>,
    pub policies: Vec<Policy>,
    pub(crate) wide_modules: Vec<WideModule>,
    /// For each declaration, the wide modules that it follows besides its `upstream`.
    pub(crate) followed_modules: Vec<Vec<ModuleIndex>>,
    fleet_reads: Vec<Vec<DeclarationIndex>>,
    late_endpoints: BTreeMap<String, LateEndpoints>,
    definitions: Definitions,
    lexicons: LinkedLexicons,
    machine_reads: Vec<DeclarationIndex>,
    output_reads: Vec<DeclarationIndex>,
    /// The lexicons whose resources cannot be planned, each with the reason.
    withheld_lexicons: BTreeMap<String, String>,
}

impl Project {
    pub(super) fn new(mut definitions: Definitions, links: ProjectLinks) -> Self {
        let ProjectLinks {
            declarations,
            wide_modules,
            followed_modules,
            fleet_reads,
            late_endpoints,
            lexicons,
            machine_reads,
            output_reads,
        } = links;
        Self {
            root: definitions.root.clone(),
            stack: definitions.trust.as_ref().map_or(&definitions.stack, |trust| &trust.stack).clone(),
            environment: definitions.environment.clone(),
            declarations,
            wide_modules,
            followed_modules,
            fleet_reads,
            late_endpoints,
            policies: std::mem::take(&mut definitions.policies),
            definitions,
            lexicons,
            machine_reads,
            output_reads,
            withheld_lexicons: BTreeMap::new(),
        }
    }

    /// What is allowed, but is probably a mistake.
    pub(crate) fn warnings(&self) -> Vec<Problem> {
        self.definitions.warnings.lock().unwrap_or_else(PoisonError::into_inner).clone()
    }

    pub(crate) fn has_upstream(&self, declaration: DeclarationIndex) -> bool {
        !self.declarations[declaration].upstream.is_empty() || !self.followed_modules[declaration].is_empty()
    }

    /// Whether each instance of `reader` reads `source` on all of its machines, and not only on its own.
    pub(crate) fn reads_everywhere(&self, reader: DeclarationIndex, source: DeclarationIndex) -> bool {
        self.fleet_reads[reader].binary_search(&source).is_ok()
    }

    pub(crate) fn modules_followed_by(&self, declaration: DeclarationIndex) -> impl Iterator<Item = &WideModule> {
        self.followed_modules[declaration].iter().map(|&module| &self.wide_modules[module])
    }

    /// A declaration's instances in a stable order; none when `when` is false. Unknown while its
    /// keys, its condition or anything about its machines is.
    pub fn expand(
        &self,
        declaration: DeclarationIndex,
        outputs: &Outputs,
    ) -> Result<MaybeKnown<Vec<ResourceInstance>>, Problems> {
        if let Some(reason) = self.withheld_lexicon(&self.declarations[declaration].lexicon) {
            return Ok(MaybeKnown::Unknown(reason.into()));
        }
        let mut eval = Evaluator::live(&self.definitions, outputs);
        let resource = self.definitions.declared(declaration);
        let instances = placement::placements(&mut eval, resource)
            .map(|all| ResourceInstance::all(&self.definitions, declaration, all));
        let pending = eval.pending(instances);
        attribute_to(&mut eval.problems, &resource.id);
        eval.finish(pending)
    }

    /// An instance's `with:` as an object: evaluated, checked against the kind's schema as far as
    /// it is known, and with each path treated as its `PathRole` says.
    pub fn resolve(&self, instance: &ResourceInstance, outputs: &Outputs) -> Result<Value, Problems> {
        let mut eval = Evaluator::live(&self.definitions, outputs);
        let fields = evaluate_fields(&mut eval, &self.lexicons, instance);
        if !fields.sensitive.is_empty() {
            derivation::trace(&self.definitions, &self.lexicons, instance, outputs);
        }
        attribute_to(&mut eval.problems, &instance.address);
        eval.finish(fields)
    }

    /// A declaration's instances with their fields, as far as those are known without outputs and secrets. One
    /// instance stands for all while they are unknown.
    pub(crate) fn static_instances(&self, declaration: DeclarationIndex) -> Vec<(ResourceInstance, Value)> {
        let mut eval = Evaluator::new(&self.definitions, EvalMode::Checking);
        let placements = placement::placements_or_any(&mut eval, self.definitions.declared(declaration));
        self.with_fields(&mut eval, declaration, placements)
    }

    /// Those of [`Self::static_instances`] that are not known to be switched off.
    pub(crate) fn expected_instances(
        &self,
        declaration: DeclarationIndex,
    ) -> (Vec<(ResourceInstance, Value)>, Presence) {
        let mut eval = Evaluator::new(&self.definitions, EvalMode::Checking);
        let (placements, presence) = placement::expected_placements(&mut eval, self.definitions.declared(declaration));
        (self.with_fields(&mut eval, declaration, placements), presence)
    }

    fn with_fields(
        &self,
        eval: &mut Evaluator,
        declaration: DeclarationIndex,
        placements: Vec<Placement>,
    ) -> Vec<(ResourceInstance, Value)> {
        let instances = ResourceInstance::all(&self.definitions, declaration, placements).into_iter();
        instances.map(|instance| (instance.clone(), evaluate_fields(eval, &self.lexicons, &instance))).collect()
    }

    /// A digest for each id. It moves with all that the declaration says or uses, apart from the values of outputs
    /// and secrets, and not with comments, layout or the order of keys.
    pub(crate) fn fingerprints(&self) -> BTreeMap<&str, String> {
        fingerprint::fingerprints(&self.definitions, &self.declarations)
    }

    /// By path.
    pub(crate) fn template_digests(&self, declaration: DeclarationIndex) -> BTreeMap<&str, String> {
        fingerprint::template_digests(&self.definitions, self.definitions.declared(declaration))
    }

    /// Secret-free notes from which `restore` can compute `desired`'s sensitive parts after the
    /// declaration is gone. `desired` is the latest result of `resolve`. Null when there are none.
    pub(crate) fn derivation(&self, instance: &ResourceInstance, desired: &Value) -> Json {
        derivation::describe(&self.definitions, instance, desired)
    }

    /// Puts the sensitive parts back into a recorded declaration. One that can no longer be
    /// computed becomes unknown.
    pub fn restore(&self, declaration: &Value, derivation: &Json, outputs: &Outputs) -> Value {
        derivation::restore(&self.definitions, declaration, derivation, outputs)
    }

    /// The place of a field under `with:`, or of the nearest thing around it that was written.
    pub fn locate(&self, declaration: DeclarationIndex, field: Option<&str>) -> Location {
        self.definitions.declared(declaration).field_spot(field.unwrap_or_default(), Underline::Value).location()
    }

    /// The machine of this name, or none if the project no longer has one.
    pub fn machine(&self, name: &str, outputs: &Outputs) -> Result<MaybeKnown<Option<Arc<Machine>>>, Problems> {
        let Some(group) = self.definitions.machines.group_of(name) else { return Ok(MaybeKnown::Known(None)) };
        let mut eval = Evaluator::live(&self.definitions, outputs);
        let contexts = machines::in_group(&mut eval, group);
        let found = contexts
            .map(|contexts| contexts.iter().map(|context| &context.machine).find(|found| found.name == name).cloned());
        let pending = eval.pending(found);
        eval.finish(pending)
    }

    /// The machines of one entry under `machines:`, once they can be evaluated.
    pub(crate) fn fleet(&self, id: &str, outputs: &Outputs) -> Option<Vec<Arc<Machine>>> {
        let mut eval = Evaluator::live(&self.definitions, outputs);
        let contexts = machines::in_group(&mut eval, self.definitions.machines.group_of(id)?)?;
        eval.finish(contexts.iter().map(|context| context.machine.clone()).collect()).ok()
    }

    /// It fills as machines are evaluated.
    pub(crate) fn sudo_passwords(&self) -> SudoPasswords {
        self.definitions.sudo_passwords.clone()
    }

    /// Whether one key of a declaration can have instances on several machines.
    pub(crate) fn may_be_on_several(&self, declaration: DeclarationIndex) -> bool {
        self.definitions.declared(declaration).may_be_on_several()
    }

    /// The declarations whose outputs the machines use.
    pub fn machine_reads(&self) -> Vec<DeclarationIndex> {
        self.machine_reads.clone()
    }

    /// The project's `outputs:`.
    pub fn outputs(&self, outputs: &Outputs) -> Result<BTreeMap<String, Value>, Problems> {
        let mut eval = Evaluator::live(&self.definitions, outputs);
        let mut all = BTreeMap::new();
        for (name, binding) in &self.definitions.scopes[TOP].outputs {
            let reported = eval.problems.len();
            all.insert(name.clone(), Value::clone(&eval.binding(*binding)));
            attribute_to(&mut eval.problems[reported..], &format!("outputs.{name}"));
        }
        eval.finish(all)
    }

    /// The declarations whose outputs the project's `outputs:` use.
    pub fn output_reads(&self) -> Vec<DeclarationIndex> {
        self.output_reads.clone()
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_source(&self, name: &str) -> LexiconSource {
        self.definitions.lexicons.source(name)
    }

    /// Also answers, with defaults, for a lexicon that the project does not mention.
    pub fn lexicon_setting(&self, name: &str) -> Result<LexiconSetting, Problems> {
        let mut eval = Evaluator::new(&self.definitions, EvalMode::Live);
        let setting = lexicon_setting(&mut eval, &self.lexicons, name);
        eval.finish(setting)
    }

    /// The whole of what [`Self::lexicon_setting`] gives a part of.
    pub(crate) fn endpoint_setups(&self, name: &str) -> Result<BTreeMap<String, EndpointSetup>, Problems> {
        let mut eval = Evaluator::new(&self.definitions, EvalMode::Live);
        let setups =
            endpoint_setups(&mut eval, &self.lexicons, name, |it| !self.late_endpoints(name).names.contains(it));
        if let Some(spot) = eval.awaited.take().filter(|_| eval.problems.is_empty()) {
            eval.fail(spot.problem("this setting of an endpoint is not known"));
        }
        eval.finish(setups)
    }

    /// The lexicon's endpoints that use outputs, which [`Self::endpoint_setups`] leaves out.
    pub(crate) fn late_endpoints(&self, name: &str) -> &LateEndpoints {
        static NONE: LateEndpoints = LateEndpoints { names: Vec::new(), reads: Vec::new() };
        self.late_endpoints.get(name).unwrap_or(&NONE)
    }

    /// For a lexicon that has late endpoints.
    pub(crate) fn evaluate_endpoints(
        &self,
        name: &str,
        outputs: &Outputs,
    ) -> Result<MaybeKnown<KnownEndpoints>, Problems> {
        late_endpoints::evaluate(&self.definitions, &self.lexicons, (name, self.late_endpoints(name)), outputs)
    }

    /// None if a sensitive part can no longer be computed.
    pub(crate) fn restore_endpoints(
        &self,
        recorded: &RecordedEndpoints,
        asked: &Access,
        outputs: &Outputs,
    ) -> Option<KnownEndpoints> {
        late_endpoints::restore(&self.definitions, recorded, asked, outputs)
    }

    pub(crate) fn sets_endpoint(&self, lexicon: &str, name: &str) -> bool {
        self.definitions.lexicons.endpoints(lexicon).iter().any(|endpoint| endpoint.key == name)
    }

    /// What the project says under `lexicons.NAME.confine`.
    pub(crate) fn lexicon_confinement(&self, name: &str) -> ConfineSetting {
        self.definitions.lexicons.confine(name)
    }

    /// The absolute paths of the project file, its modules and all that they include.
    pub(crate) fn files(&self) -> Vec<PathBuf> {
        let main = super::project_file(&self.root).ok().flatten().map(|name| self.root.join(name));
        self.definitions.files.iter().cloned().chain(main).collect()
    }

    pub(crate) fn environments(&self) -> &DeclaredEnvironments {
        &self.definitions.environments
    }

    /// `state.url`, if set.
    pub fn state_url(&self) -> Result<Option<String>, Problems> {
        state::state_url(&self.definitions)
    }

    /// The absolute paths of the files that back secrets, or hold an endpoint's key.
    pub fn secret_files(&self) -> Vec<PathBuf> {
        [self.definitions.secret_files(), super::evaluate::endpoint::secret_files(&self.definitions)].concat()
    }

    /// What an unreviewed version of this project may take from it. `may_read` is given real paths.
    pub(crate) fn trusted_parts(
        &self,
        revision: &str,
        may_read: impl Fn(&Path) -> bool + Send + Sync + RefUnwindSafe + 'static,
    ) -> TrustedParts {
        untrusted::trusted_parts(&self.definitions, revision, may_read)
    }

    /// The commands that its secrets come from.
    pub(crate) fn secret_commands(&self) -> Vec<Vec<String>> {
        untrusted::secret_commands(&self.definitions)
    }

    /// The real paths of its files and templates.
    pub(crate) fn files_read(&self) -> Vec<PathBuf> {
        untrusted::files_read(&self.definitions)
    }

    /// A digest of what `lexicons.NAME` says and uses.
    pub(crate) fn lexicon_fingerprint(&self, name: &str) -> Option<String> {
        fingerprint::setting_fingerprint(&self.definitions, self.definitions.lexicons.entry(name).map(|it| &it.value))
    }

    /// `lexicons.NAME.files`, without reading any secret.
    pub(crate) fn lexicon_setting_files(&self, name: &str) -> Vec<String> {
        lexicon_setting(&mut Evaluator::new(&self.definitions, EvalMode::Checking), &self.lexicons, name).files
    }

    /// The name of the stack as written, and a digest of what `state` says and uses.
    pub(crate) fn state_fingerprint(&self) -> (&str, Option<String>) {
        (&self.definitions.stack, fingerprint::setting_fingerprint(&self.definitions, self.definitions.state.as_ref()))
    }

    /// Its declarations can then not be expanded.
    pub(crate) fn withhold_lexicon(&mut self, name: &str, reason: String) {
        self.withheld_lexicons.insert(name.into(), reason);
    }

    pub(crate) fn withheld_lexicon(&self, name: &str) -> Option<&str> {
        self.withheld_lexicons.get(name).map(String::as_str)
    }

    /// Why some of an instance's fields are unknown, if that is because nobody has reviewed the project.
    pub(crate) fn withheld_from(&self, instance: &ResourceInstance, outputs: &Outputs) -> Option<String> {
        self.definitions.trust.as_ref()?;
        let mut eval = Evaluator::live(&self.definitions, outputs);
        evaluate_fields(&mut eval, &self.lexicons, instance);
        eval.withheld
    }

    /// The released name of `static_instances`: the instances and fields known without outputs and secrets.
    pub fn foresee(&self, declaration: DeclarationIndex) -> Vec<(ResourceInstance, Value)> {
        self.static_instances(declaration)
    }

    /// The released name of `fingerprints`: a digest of what decides each id.
    pub fn outlines(&self) -> BTreeMap<&str, String> {
        self.fingerprints()
    }

    /// The released name of `derivation`: what [`Project::restore`] needs to compute sensitive parts again.
    pub fn recipe(&self, instance: &ResourceInstance, desired: &Value) -> Json {
        self.derivation(instance, desired)
    }
}
