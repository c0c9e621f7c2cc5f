//! A command that judges a plan.

use std::time::Duration;

#[derive(Clone, Debug)]
pub struct Policy {
    pub name: String,
    /// A program and its arguments.
    pub command: Vec<String>,
    /// Where it runs: the declaring file's directory, from the project's root.
    pub dir: String,
    pub timeout: Duration,
}
