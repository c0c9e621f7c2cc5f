//! How the problems of a project are gathered for the user.

use std::collections::HashSet;

use super::limits;
use crate::model::{Problem, Problems};

/// Puts problems in the order of their files and lines, says each once, and keeps the list readable.
pub fn sorted_for_display(mut problems: Vec<Problem>) -> Problems {
    let place = |problem: &Problem| problem.context.location.as_ref().map(|at| (at.file.clone(), at.line, at.column));
    problems.sort_by_cached_key(|problem| (place(problem), problem.context.address.is_none()));
    let mut seen = HashSet::new();
    problems.retain(|problem| seen.insert((place(problem), problem.message.clone())));
    if problems.len() > limits::PROBLEMS {
        let more = problems.split_off(limits::PROBLEMS).len();
        problems.push(Problem::invalid(format!("{more} more problems are not shown")));
    }
    Problems(problems)
}

pub fn attribute_to(problems: &mut [Problem], address: &str) {
    problems.iter_mut().for_each(|problem| problem.context.address = Some(address.into()));
}
