//! Counts the work inside filters that can take long on little input: password hashes, and patterns that backtrack.
//!
//! The count belongs to the thread. A template is rendered on a new one, and an expression calls [`restart`].

use std::cell::Cell;

use super::value::PyResult;
use crate::project::limits;

thread_local!(static SPENT: Cell<usize> = const { Cell::new(0) });

pub fn restart() {
    SPENT.set(0);
}

/// Called before the work is done.
pub fn spend(rounds: usize) -> PyResult<()> {
    SPENT.set(SPENT.get().saturating_add(rounds));
    match SPENT.get() > limits::FILTER_ROUNDS {
        true => Err(format!("its hashes and patterns pass the limit of {} rounds", limits::FILTER_ROUNDS)),
        false => Ok(()),
    }
}
