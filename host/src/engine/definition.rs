//! A project together with its lexicons.

use std::collections::BTreeMap;
use std::sync::Arc;

use futures::future::join_all;

use crate::catalog::{Catalog, Lexicon};
use crate::model::{Events, Json, LexiconSource, Problem, Problems};
use crate::project::{self, Draft, LoadOptions, MaybeKnown, ONE_OFF_ID, Outputs, Project};

pub struct Definition {
    pub project: Project,
    pub catalog: Catalog,
    /// Those that the project names.
    pub lexicons: BTreeMap<String, Arc<Lexicon>>,
}

impl Definition {
    pub async fn load(options: &LoadOptions, events: &Events) -> Result<Self, Problems> {
        tokio::task::spawn_blocking(project::warm_up);
        let definition = Self::link(Draft::read(options)?, events).await?;
        // `validate` lists them among its findings instead.
        for warning in definition.project.warnings().iter().filter(|_| !options.without_secrets) {
            let place = warning.context.location.as_ref().map(|at| format!("{}:{}: ", at.file, at.line));
            let message = format!("{}{}", place.unwrap_or_default(), warning.message);
            events.emit(crate::model::Event::Warning { address: None, message });
        }
        Ok(definition)
    }

    /// The project with one more resource, which has these fields on `machines`. Its kind is the first whose schema has
    /// `x-one-off`, in the project's own lexicons or else in any other.
    pub(crate) async fn with_one_off(
        options: &LoadOptions,
        machines: &[String],
        fields: Json,
        events: &Events,
    ) -> Result<Self, Problems> {
        let mut draft = Draft::read(options)?;
        let catalog = Catalog::open(draft.root(), events.clone())?;
        let others = catalog.names().into_iter().map(|name| LexiconSource { name, ..LexiconSource::default() });
        for source in draft.lexicons().into_iter().chain(others) {
            let Some(lexicon) = catalog.load(&source).await? else { continue };
            let mut kinds = lexicon.manifest.kinds.iter();
            if let Some((kind, _)) = kinds.find(|(_, kind)| kind.on_machine && kind.schema["x-one-off"] == true) {
                draft.add_one_off(&format!("{}.{kind}", source.name), machines, fields);
                let definition = Self::link(draft, events).await?;
                let project = &definition.project;
                let index = project.declarations.iter().position(|it| it.id == ONE_OFF_ID).expect("it was just added");
                return match project.expand(index, &Outputs::default())? {
                    MaybeKnown::Known(instances) if instances.is_empty() => {
                        Err(Problem::invalid(format!("`-m {}` has no machine now", machines.join(" -m "))).into())
                    }
                    _ => Ok(definition),
                };
            }
        }
        Err(Problem::invalid("no lexicon has a kind for one-off commands").into())
    }

    pub(crate) async fn link(draft: Draft, events: &Events) -> Result<Self, Problems> {
        let catalog = Catalog::open(draft.root(), events.clone())?;
        let sources = draft.lexicons();
        let (mut lexicons, mut problems) = (BTreeMap::new(), Problems::default());
        for (source, loaded) in sources.iter().zip(join_all(sources.iter().map(|source| catalog.load(source))).await) {
            match loaded {
                Ok(found) => lexicons.extend(found.map(|lexicon| (source.name.clone(), lexicon))),
                Err(problem) => problems.0.push(problem),
            }
        }
        problems.into_result()?;
        let manifests = lexicons.iter().map(|(name, lexicon)| (name.clone(), lexicon.manifest.clone())).collect();
        Ok(Self { project: draft.link(&manifests, &catalog.names())?, catalog, lexicons })
    }
}
