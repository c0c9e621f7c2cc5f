use super::{Outcome, Session};

#[derive(clap::Args)]
pub struct Args {}

pub async fn run(args: Args, session: &Session) -> Outcome {
    todo!()
}
