//! One spelling for the paths that a declaration names, so that its claims hold under every other.

use std::sync::Arc;

use super::question::Question;
use crate::engine::workspace::Workspace;
use crate::model::{PathRole, matching_pointers};

/// The same question with each location as it is without symlinks, from the project's root.
/// None if that changes nothing.
pub(crate) fn respelled(workspace: &Workspace, question: &Question) -> Option<Question> {
    let locations = question.kind()?.paths.iter().filter(|(_, role)| **role == PathRole::Location);
    let mut respelled = None;
    for at in locations.flat_map(|(pattern, _)| matching_pointers(&question.desired.json, pattern)) {
        let Some(given) = question.desired.json.pointer(&at).and_then(|path| path.as_str()) else { continue };
        if let Some(real) = real_path(workspace, given).filter(|real| real != given) {
            let desired = Arc::make_mut(&mut respelled.get_or_insert_with(|| question.clone()).desired);
            *desired.json.pointer_mut(&at)? = real.into();
        }
    }
    respelled
}

fn real_path(workspace: &Workspace, given: &str) -> Option<String> {
    let root = workspace.project.root.canonicalize().ok()?;
    let real = root.join(given).canonicalize().ok()?;
    let shared = root.components().zip(real.components()).take_while(|(one, other)| one == other).count();
    let up = std::iter::repeat_n(std::path::Component::ParentDir, root.components().count() - shared);
    let relative: std::path::PathBuf = up.chain(real.components().skip(shared)).collect();
    relative.to_str().map(|path| if path.is_empty() { "." } else { path }.into())
}
