//! A resource that the command line adds to a project for one run.

use serde_json::json;

use super::resources::{self, Inherited};
use crate::model::{Json, LOCAL, Problem};
use crate::project::definitions::Definitions;
use crate::project::definitions::scope::TOP;
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::SourceFile;

/// No project can declare it, so no record has it.
pub const ONE_OFF_ID: &str = "(exec)";

/// `machines` holds names, tags and globs. Nothing in `fields` is read as an expression.
pub fn add_one_off(definitions: &mut Definitions, kind: &str, machines: &[String], fields: Json) -> Vec<Problem> {
    let mut names = Vec::new();
    for pattern in machines {
        let (glob, known) = (wildmatch::WildMatch::new(pattern), &definitions.machines);
        // Whoever means this machine too has to name it.
        let ids = known.groups.iter().map(|group| &group.id).filter(|id| *id != LOCAL && glob.matches(id));
        let matched: Vec<_> = ids.cloned().collect();
        names.extend(if matched.is_empty() { vec![pattern.clone()] } else { matched });
    }
    let spot = SourceFile::new("command line", "").spot(0..0);
    let value = YamlNode::from_json(&json!({"kind": kind, "machine": names, "with": fields}), &spot);
    let declared = MapEntry { key: ONE_OFF_ID.into(), spot, value };
    let mut problems = Vec::new();
    let resource = resources::read(definitions, &declared, kind, TOP, &Inherited::default(), &mut problems);
    definitions.resources.push(resource);
    problems.iter_mut().for_each(|problem| problem.context.location = None);
    problems
}
