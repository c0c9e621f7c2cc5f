//! The parts of a trial that the command line cannot express. The kit runs each in a process of its own.

use std::sync::atomic::{AtomicUsize, Ordering};

use async_trait::async_trait;
use serde_json::json;

use crate::engine::{Consent, Definition, Execution, Reviewer, Settings, Workspace};
use crate::model::{Event, Events, Json, Mode, Plan, PlanRequest, Problem, Problems};
use crate::project::LoadOptions;
use crate::view;

/// The exit code of a run that cut itself short.
pub const CRASHED: i32 = 70;

#[derive(clap::Subcommand)]
pub enum TrialStep {
    /// Checks that the example is fit for a trial, and lists its kinds
    Inspect,
    /// Plans with each field unknown in turn
    Unknowns { lexicon: String },
    /// Applies, and dies the moment that this many writes have been answered
    Crash { lexicon: String, writes: usize },
}

impl TrialStep {
    pub async fn run(self, options: &LoadOptions, settings: Settings, events: &Events) -> Result<Json, Problems> {
        let definition = Definition::load(options, events).await?;
        match self {
            Self::Inspect if definition.project.state_url()?.is_some() => {
                Err(Problem::invalid("the example has a shared `state`, which a test must not touch").into())
            }
            Self::Inspect => {
                let declarations = definition.project.declarations.iter();
                Ok(declarations.map(|it| format!("{}.{}", it.lexicon, it.kind)).collect())
            }
            Self::Unknowns { lexicon } => {
                let workspace = Workspace::open(definition, settings, events).await?;
                let proposal = workspace.plan(&PlanRequest::default()).await?;
                let problems = workspace.try_unknowns(&proposal, &lexicon).await;
                workspace.close().await;
                Problems([proposal.problems.0, problems].concat()).into_result().map(|()| Json::Null)
            }
            Self::Crash { lexicon, writes } => {
                let events = dying_after(writes, lexicon, events.clone());
                let workspace = Workspace::open(definition, Settings { parallelism: 1, ..settings }, &events).await?;
                let execution = Execution {
                    command: "apply".into(),
                    request: PlanRequest::default(),
                    consent: Consent::Yes,
                    allow_data_loss: vec!["*".into()],
                    approve_hold: None,
                };
                let report = workspace.execute(&execution, &AbsentReviewer).await;
                workspace.close().await;
                report.problems.into_result().map(|()| Json::Null)
            }
        }
    }
}

/// Prints the address of each write as a line of JSON. The lexicon never hears the last one's answer.
fn dying_after(writes: usize, lexicon: String, onward: Events) -> Events {
    let seen = AtomicUsize::new(0);
    Events::new(onward.redactor().clone(), move |event| {
        if let Event::Call(call) = &event
            && call.access == Mode::Write
            && call.lexicon == lexicon
        {
            view::print(&format!("{}\n", json!(call.address)));
            if seen.fetch_add(1, Ordering::Relaxed) + 1 >= writes {
                std::process::exit(CRASHED);
            }
        }
        onward.emit(event);
    })
}

struct AbsentReviewer;

#[async_trait]
impl Reviewer for AbsentReviewer {
    fn show(&self, _: &Plan) {}

    fn is_present(&self) -> bool {
        false
    }

    async fn confirm(&self) -> bool {
        false
    }
}
