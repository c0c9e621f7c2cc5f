//! The command line: a file per command.

mod apply;
mod approve;
mod completions;
mod destroy;
mod drift;
mod env;
mod environment;
mod exec;
mod graph;
mod history;
mod import;
mod import_files;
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
    command: TopCommand,
    #[command(flatten, next_help_heading = "Global options")]
    globals: Globals,
}

#[derive(Subcommand)]
enum TopCommand {
    Init(init::Args),
    Validate(validate::Args),
    Plan(plan::Args),
    Apply(apply::Args),
    Drift(drift::Args),
    Destroy(destroy::Args),
    Output(output::Args),
    Graph(graph::Args),
    Run(run::Args),
    Exec(exec::Args),
    History(history::Args),
    Env(env::Args),
    State(state::Args),
    Key(key::Args),
    Lexicon(lexicon::Args),
    Import(import::Args),
    Schema(schema::Args),
    Completions(completions::Args),
}

/// What every command returns.
type CommandResult = Result<Exit, Problems>;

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

async fn dispatch(command: TopCommand, session: &Session) -> CommandResult {
    match command {
        TopCommand::Init(args) => init::run(args, session).await,
        TopCommand::Validate(args) => validate::run(args, session).await,
        TopCommand::Plan(args) => plan::run(args, session).await,
        TopCommand::Apply(args) => apply::run(args, session).await,
        TopCommand::Drift(args) => drift::run(args, session).await,
        TopCommand::Destroy(args) => destroy::run(args, session).await,
        TopCommand::Output(args) => output::run(args, session).await,
        TopCommand::Graph(args) => graph::run(args, session).await,
        TopCommand::Run(args) => run::run(args, session).await,
        TopCommand::Exec(args) => exec::run(args, session).await,
        TopCommand::History(args) => history::run(args, session).await,
        TopCommand::Env(args) => env::run(args, session).await,
        TopCommand::State(args) => state::run(args, session).await,
        TopCommand::Key(args) => key::run(args, session).await,
        TopCommand::Lexicon(args) => lexicon::run(args, session).await,
        TopCommand::Import(args) => import::run(args, session).await,
        TopCommand::Schema(args) => schema::run(args, session).await,
        TopCommand::Completions(args) => completions::run(args, session).await,
    }
}

impl TopCommand {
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
            Self::Exec(_) => "exec",
            Self::History(_) => "history",
            Self::Env(_) => "env",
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
        matches!(self, Self::Apply(_) | Self::Destroy(_) | Self::Run(_) | Self::Exec(_))
    }
}
