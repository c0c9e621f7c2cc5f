//! The command line: a file per command.

mod apply;
mod approve;
mod completions;
mod destroy;
mod drift;
mod environment;
mod graph;
mod history;
mod import;
mod init;
mod key;
mod lexicon;
mod output;
mod plan;
mod prompt;
mod run;
mod schema;
mod select;
mod session;
mod signals;
mod state;
mod telemetry;
mod validate;

use std::process::ExitCode;

use clap::{Parser, Subcommand};

use self::session::{Globals, Session};
use crate::model::{Exit, Problems};

/// Plan and apply infrastructure through sandboxed plugins.
#[derive(Parser)]
#[command(name = "lectern", version, max_term_width = 100)]
struct Cli {
    #[command(subcommand)]
    command: Command,
    #[command(flatten, next_help_heading = "Global options")]
    globals: Globals,
}

#[derive(Subcommand)]
enum Command {
    Init(init::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Drift(drift::Args),
    Destroy(destroy::Args),
    Output(output::Args),
    Graph(graph::Args),
    Run(run::Args),
    History(history::Args),
    State(state::Args),
    Key(key::Args),
    Lexicon(lexicon::Args),
    Import(import::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// What every command returns.
type Outcome = Result<Exit, Problems>;

pub fn main() -> ExitCode {
    let cli = match Cli::try_parse() {
        Ok(cli) => cli,
        Err(error) => {
            _ = error.print();
            // clap's own code for a usage error, 2, means "changes found" here.
            return ExitCode::from(if error.use_stderr() { Exit::Failed } else { Exit::Done }.code());
        }
    };
    #[allow(deprecated, reason = "ring has no post-quantum key exchange, but builds with only a C compiler")]
    let tls = rustls::crypto::ring::default_provider();
    // This fails only if a provider is installed already.
    _ = tls.install_default();
    let runtime = match tokio::runtime::Runtime::new() {
        Ok(runtime) => runtime,
        Err(error) => {
            crate::view::print_stderr(&format!("error: cannot start threads: {error}\n"));
            return ExitCode::FAILURE;
        }
    };
    let session = Session::new(cli.globals, &cli.command);
    let outcome = runtime.block_on(dispatch(cli.command, &session));
    runtime.block_on(session.close());
    let exit = session.conclude(outcome);
    // A prompt may still be blocked on standard input.
    runtime.shutdown_background();
    ExitCode::from(exit.code())
}

async fn dispatch(command: Command, session: &Session) -> Outcome {
    match command {
        Command::Init(args) => init::run(args, session).await,
        Command::Validate(args) => validate::run(args, session).await,
        Command::Plan(args) => plan::run(args, session).await,
        Command::Apply(args) => apply::run(args, session).await,
        Command::Drift(args) => drift::run(args, session).await,
        Command::Destroy(args) => destroy::run(args, session).await,
        Command::Output(args) => output::run(args, session).await,
        Command::Graph(args) => graph::run(args, session).await,
        Command::Run(args) => run::run(args, session).await,
        Command::History(args) => history::run(args, session).await,
        Command::State(args) => state::run(args, session).await,
        Command::Key(args) => key::run(args, session).await,
        Command::Lexicon(args) => lexicon::run(args, session).await,
        Command::Import(args) => import::run(args, session).await,
        Command::Schema(args) => schema::run(args, session).await,
        Command::Completions(args) => completions::run(args, session).await,
    }
}

impl Command {
    fn name(&self) -> &'static str {
        match self {
            Self::Init(_) => "init",
            Self::Validate(_) => "validate",
            Self::Plan(_) => "plan",
            Self::Apply(_) => "apply",
            Self::Drift(_) => "drift",
            Self::Destroy(_) => "destroy",
            Self::Output(_) => "output",
            Self::Graph(_) => "graph",
            Self::Run(_) => "run",
            Self::History(_) => "history",
            Self::State(_) => "state",
            Self::Key(_) => "key",
            Self::Lexicon(_) => "lexicon",
            Self::Import(_) => "import",
            Self::Schema(_) => "schema",
            Self::Completions(_) => "completions",
        }
    }

    /// Whether `--json` means a stream of events instead of one object.
    fn streams_events(&self) -> bool {
        matches!(self, Self::Apply(_) | Self::Destroy(_) | Self::Run(_))
    }
}
