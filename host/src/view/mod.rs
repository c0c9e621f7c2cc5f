//! Terminal, JSON, Markdown and HTML, all drawn from plans and events.

use std::collections::BTreeMap;

use crate::model::{Event, Plan, Problem, Value};

#[derive(Clone, Copy, Debug, Default)]
pub struct PlanStyle {
    pub color: bool,
    /// Spells out each effect in full.
    pub effects: bool,
}

/// Whether standard output takes colour.
pub fn stdout_color() -> bool {
    todo!()
}

/// Writes to standard output as is. A closed pipe is no error, and does not stop the run.
pub fn print(text: &str) {
    todo!()
}

/// Writes to standard error as is, likewise.
pub fn print_stderr(text: &str) {
    todo!()
}

/// Makes text from a file, a tool or a lexicon safe for one line of a terminal.
pub fn escape(text: &str) -> String {
    todo!()
}

/// Writes problems to standard error, with source text underlined where there is any.
pub fn report(problems: &[Problem]) {
    todo!()
}

pub fn plan_text(plan: &Plan, style: PlanStyle) -> String {
    todo!()
}

/// What `lectern drift` shows, given a plan that holds only drifted changes.
pub fn drift_text(plan: &Plan, style: PlanStyle) -> String {
    todo!()
}

pub fn plan_markdown(plan: &Plan) -> String {
    todo!()
}

pub fn plan_html(plan: &Plan) -> String {
    todo!()
}

/// `name = value` lines, with sensitive parts hidden.
pub fn outputs_text(outputs: &BTreeMap<String, Value>) -> String {
    todo!()
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProgressStyle {
    /// Live on a terminal, plain lines in a pipe.
    Text,
    /// One event a line on standard output, leaving out `Call`, `Planning` and `Planned`.
    JsonLines,
}

/// Shows events as they happen. It is `Send + Sync`.
pub struct Progress {}

impl Progress {
    pub fn new(style: ProgressStyle) -> Self {
        todo!()
    }

    pub fn show(&self, event: &Event) {
        todo!()
    }

    /// Takes live lines off the terminal until the next event, before other output or a prompt.
    pub fn clear(&self) {
        todo!()
    }
}
