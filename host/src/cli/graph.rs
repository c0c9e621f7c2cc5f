use super::{CommandResult, Session};
use crate::engine::Definition;
use crate::model::{Exit, PlanRequest};
use crate::project::LoadOptions;
use crate::view::Graph;

/// Draw which resources follow which
#[derive(clap::Args)]
pub struct Args {
    #[arg(long, value_enum, default_value_t)]
    format: GraphFormat,
    /// Plan, and show each resource under its declaration and what changes in it under its block
    #[arg(long)]
    instances: bool,
}

#[derive(Clone, Copy, Default, clap::ValueEnum)]
enum GraphFormat {
    /// For Graphviz
    #[default]
    Dot,
    /// For Markdown on GitHub or GitLab
    Mermaid,
    /// The same as --json
    Json,
}

pub async fn run(args: Args, session: &Session) -> CommandResult {
    let graph = if args.instances {
        let workspace = session.workspace(None).await?;
        let proposal = workspace.plan(&PlanRequest::default()).await?;
        let graph = Graph::of(&workspace.project).with_instances(proposal.survey(), &proposal.plan);
        proposal.problems.into_result()?;
        graph
    } else {
        let options = LoadOptions { without_secrets: true, ..session.load_options() };
        Graph::of(&Definition::load(&options, &session.events).await?.project)
    };
    match if session.globals.json { GraphFormat::Json } else { args.format } {
        GraphFormat::Dot => session.print(&graph.dot()),
        GraphFormat::Mermaid => session.print(&graph.mermaid()),
        GraphFormat::Json => session.print_json(&graph),
    }
    Ok(Exit::Done)
}
