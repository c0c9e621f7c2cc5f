//! Runs that fail, time out, are interrupted or are killed, and the runs after them.

mod failures;
mod faults;
mod interruptions;
mod mixed;
mod removed_triggers;
mod rollouts;
mod triggers;

use render_standin::{API_KEY, Standin};

use crate::state::sqlite;
use crate::support::Project;

fn with_render(project: Project, render: &Standin) -> Project {
    project.env("RENDER_API_BASE_URL", render.url()).env("RENDER_API_KEY", API_KEY)
}

/// Until `mend_journal`, fails each journal insert for which this SQL condition holds.
fn break_journal(project: &Project, condition: &str) {
    project.ok("state list");
    let trigger = format!(
        "CREATE TRIGGER fault BEFORE INSERT ON lectern_journal WHEN {condition}
         BEGIN SELECT RAISE(ABORT, 'the disk is full'); END"
    );
    sqlite(project).execute_batch(&trigger).unwrap();
}

fn mend_journal(project: &Project) {
    sqlite(project).execute_batch("DROP TRIGGER fault").unwrap();
}
