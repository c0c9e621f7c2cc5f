//! Names the store in messages.

use super::connection::StoreError;
use super::schema;
use crate::model::Problem;

/// Where state is, in words that are safe to show.
#[derive(Clone)]
pub(super) struct StateLocation {
    pub name: String,
    pub remote: bool,
}

impl StateLocation {
    pub fn explain(&self, doing: &str, fault: StoreError) -> Problem {
        let state = format!("the state at {}", self.name);
        match fault {
            StoreError::Damaged(what) => Problem::failed(format!("{state} is damaged: {what}")).hint(if self.remote {
                "it was left as it is; restore a backup, or run `lectern state import --force` with an export"
            } else {
                "it was left as it is; restore a backup, or move it away and run `lectern state import` with an export"
            }),
            StoreError::Newer(format) => newer_format(&state, format.into(), schema::FORMAT),
            StoreError::Database(why) => Problem::failed(format!("cannot {doing} {state}: {why}")),
            StoreError::Refused(problem) => problem,
        }
    }
}

pub(super) fn newer_format(what: &str, found: u64, known: u32) -> Problem {
    Problem::failed(format!("{what} has format {found}, which is newer than this version of Lectern reads ({known})"))
        .hint("upgrade Lectern")
}
