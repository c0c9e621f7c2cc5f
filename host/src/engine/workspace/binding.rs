//! Puts each lexicon's grant and settings in force.

use std::collections::BTreeMap;
use std::sync::{Arc, OnceLock, PoisonError};

use super::{Trust, Workspace};
use crate::broker::{BoundGrant, ConfinementCause, ConfinementSetup, Safeguards};
use crate::catalog::{Catalog, LOCK_FILE, Lexicon};
use crate::model::{
    Access, AccessLine, ConfineMode, Confinement, EndpointSetup, Events, Key, Kind, Problem, Problems,
    RecordedEndpoints, Result, Stored, did_you_mean,
};
use crate::project::{KnownEndpoints, Project};
use crate::sandbox::Invocation;

/// A lexicon with its grant and settings in force.
pub(crate) struct BoundLexicon {
    pub lexicon: Arc<Lexicon>,
    pub bound_grant: Arc<BoundGrant>,
    pub invocation: Arc<Invocation>,
    /// Set once endpoints that use outputs are bound.
    pub late_endpoints: Option<Arc<RecordedEndpoints>>,
    shown_grant: OnceLock<ShownGrant>,
}

#[derive(Clone)]
pub(crate) struct ShownGrant {
    pub digest: String,
    /// The grant in plain words.
    pub lines: Vec<AccessLine>,
}

impl BoundLexicon {
    pub fn new(
        project: &Project,
        name: &str,
        lexicon: Arc<Lexicon>,
        bound_grant: Arc<BoundGrant>,
        key: &Key,
        events: &Events,
    ) -> Arc<Self> {
        let invocation = Arc::new(Invocation {
            stack: project.stack.clone(),
            environment: project.environment.clone(),
            lexicon: name.into(),
            config: bound_grant.config().json.clone(),
            limits: project.lexicon_source(name).limits,
            key: key.clone(),
            events: events.clone(),
        });
        Arc::new(Self { lexicon, bound_grant, invocation, late_endpoints: None, shown_grant: OnceLock::new() })
    }

    pub fn name(&self) -> &str {
        &self.invocation.lexicon
    }

    pub fn shown_grant(&self) -> &ShownGrant {
        self.shown_grant
            .get_or_init(|| ShownGrant { digest: self.lexicon.grant.digest(), lines: self.bound_grant.describe() })
    }

    /// Whether the record was applied through an endpoint that came from outputs, and that now leads elsewhere.
    /// A URL that is not known, as with a faulty kubeconfig, is no other URL.
    pub fn has_other_url_than(&self, record: &Stored) -> bool {
        record.supplement.endpoints.as_ref().is_some_and(|recorded| {
            let urls = &self.bound_grant.bindings().json["endpoints"];
            recorded.urls.iter().any(|(name, url)| url.is_string() && urls[name].is_string() && urls[name] != *url)
        })
    }

    pub fn kind(&self, name: &str) -> Result<&Kind> {
        let missing = || Problem::invalid(format!("lexicon `{}` has no kind `{name}`", self.name()));
        self.lexicon.manifest.kinds.get(name).ok_or_else(missing)
    }
}

impl Workspace {
    /// Loads a lexicon that the project does not mention, such as that of a removed resource.
    pub(in crate::engine) async fn load_lexicon(&self, name: &str) -> Result<Arc<BoundLexicon>, Problems> {
        if let Some(bound) = self.bound(name) {
            return Ok(bound);
        }
        let Some(lexicon) = self.catalog.load(&self.trusted().lexicon_source(name)).await? else {
            let names = self.catalog.names();
            let hint = did_you_mean(name, names.iter().map(String::as_str))
                .unwrap_or_else(|| "install it with `lectern lexicon install`, or name it under `lexicons:`".into());
            return Err(Problem::invalid(format!("there is no lexicon `{name}`")).hint(hint).into());
        };
        self.bind(name, lexicon)
    }

    pub(in crate::engine) fn bound(&self, name: &str) -> Option<Arc<BoundLexicon>> {
        self.bound.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// Binds all but the endpoints that use outputs. Until [`Self::bind_endpoints`], it has no grant for those.
    pub(super) fn bind(&self, name: &str, lexicon: Arc<Lexicon>) -> Result<Arc<BoundLexicon>, Problems> {
        let late = &self.trusted().late_endpoints(name).names;
        let whole = self.authorize(name, &lexicon, &lexicon.grant, BTreeMap::new())?;
        let bound = if late.is_empty() {
            BoundLexicon::new(self.trusted(), name, lexicon, whole, &self.key, &self.events)
        } else {
            let mut rest = Access::clone(&lexicon.grant);
            rest.endpoints.retain(|name, _| !late.contains(name));
            let grant = self.authorize(name, &lexicon, &rest.into(), BTreeMap::new())?;
            let bound = BoundLexicon::new(self.trusted(), name, lexicon, grant, &self.key, &self.events);
            _ = bound.shown_grant.set(ShownGrant { digest: bound.lexicon.grant.digest(), lines: whole.describe() });
            bound
        };
        self.bound.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), bound.clone());
        // The plan needs it only at the end, so it is made while the run waits for other things.
        let waiting = bound.clone();
        tokio::task::spawn_blocking(move || _ = waiting.shown_grant());
        Ok(bound)
    }

    /// The same lexicon with its whole grant. The binding is kept, with its tokens, while the endpoints stay the same.
    pub(in crate::engine) fn bind_endpoints(
        &self,
        bound: &BoundLexicon,
        known: KnownEndpoints,
    ) -> Result<Arc<BoundLexicon>, Problems> {
        let (name, lexicon) = (bound.name(), &bound.lexicon);
        let mut latest = self.late_bindings.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((_, same)) = latest.get(name).filter(|(earlier, _)| *earlier == known) {
            return Ok(same.clone());
        }
        let bound_grant = self.authorize(name, lexicon, &lexicon.grant, known.setups.clone())?;
        let urls = &bound_grant.bindings().json["endpoints"];
        let urls = known.setups.keys().map(|name| (name.clone(), urls[name].clone())).collect();
        let late = Arc::new(BoundLexicon {
            lexicon: lexicon.clone(),
            bound_grant,
            invocation: bound.invocation.clone(),
            late_endpoints: Some(Arc::new(RecordedEndpoints { urls, ..known.recorded.clone() })),
            shown_grant: OnceLock::new(),
        });
        latest.insert(name.into(), (known, late.clone()));
        Ok(late)
    }

    fn authorize(
        &self,
        name: &str,
        lexicon: &Lexicon,
        grant: &Arc<Access>,
        late: BTreeMap<String, EndpointSetup>,
    ) -> Result<Arc<BoundGrant>, Problems> {
        let mut setting = self.trusted().lexicon_setting(name)?;
        setting.endpoints.retain(|endpoint, _| !self.trusted().late_endpoints(name).names.contains(endpoint));
        let safeguards = Safeguards {
            endpoints: self.trusted().endpoint_setups(name)?.into_iter().chain(late).collect(),
            checks: self.catalog.checks(lexicon),
            confinement: confinement(&self.project, self.trust.as_ref(), &self.catalog, name, lexicon),
        };
        Ok(self.broker.authorize_with(name, &lexicon.sha256, &lexicon.manifest.access, grant, setting, safeguards)?)
    }
}

/// None if the lexicon's commands run unconfined.
pub(super) fn confinement(
    project: &Project,
    trust: Option<&Trust>,
    catalog: &Catalog,
    name: &str,
    lexicon: &Lexicon,
) -> Option<ConfinementSetup> {
    let setting = trust.map_or(project, |trust| &trust.project).lexicon_confinement(name);
    let (allowed, needs, cause) = match catalog.confinement(name, lexicon, setting) {
        Some((allowed, needs)) if allowed.mode == ConfineMode::Enforce || trust.is_none() => {
            (allowed, needs, ConfinementCause::Chosen)
        }
        Some((allowed, needs)) => {
            (Confinement { mode: ConfineMode::Enforce, ..allowed }, needs, ConfinementCause::Untrusted)
        }
        None if trust.is_some() => (Confinement::default(), catalog.needs(lexicon), ConfinementCause::Untrusted),
        None => return None,
    };
    let project_files = [project.files(), vec![project.root.join(LOCK_FILE)]].concat();
    Some(ConfinementSetup { allowed, needs, project_files, cause })
}
