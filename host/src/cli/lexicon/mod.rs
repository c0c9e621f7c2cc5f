//! `lectern lexicon`: a file per subcommand.

mod build;
mod consent;
mod docs;
mod install;
mod keygen;
mod keys;
mod list;
mod new;
mod publish;
mod remove;
mod scope;
mod show;
mod sign;
mod target;
mod test;
mod update;
mod verify;

use super::{Outcome, Session};

/// Install, inspect, publish and write lexicons
#[derive(clap::Args)]
pub struct Args {
    #[command(subcommand)]
    command: Command,
}

#[derive(clap::Subcommand)]
enum Command {
    Install(install::Args),
    List(list::Args),
    Show(show::Args),
    Update(update::Args),
    Remove(remove::Args),
    Verify(verify::Args),
    Publish(publish::Args),
    Sign(sign::Args),
    Keygen(keygen::Args),
    New(new::Args),
    Build(build::Args),
    Test(test::Args),
    Docs(docs::Args),
    #[command(subcommand, hide = true)]
    TestStep(crate::authoring::conformance::Step),
}

pub async fn run(args: Args, session: &Session) -> Outcome {
    match args.command {
        Command::Install(args) => install::run(args, session).await,
        Command::List(args) => list::run(args, session),
        Command::Show(args) => show::run(args, session).await,
        Command::Update(args) => update::run(args, session).await,
        Command::Remove(args) => remove::run(args, session),
        Command::Verify(args) => verify::run(args, session).await,
        Command::Publish(args) => publish::run(args, session).await,
        Command::Sign(args) => sign::run(args, session).await,
        Command::Keygen(args) => keygen::run(args, session),
        Command::New(args) => new::run(args, session),
        Command::Build(args) => build::run(args, session).await,
        Command::Test(args) => test::run(args, session).await,
        Command::Docs(args) => docs::run(args, session).await,
        Command::TestStep(step) => test::step(step, session).await,
    }
}
