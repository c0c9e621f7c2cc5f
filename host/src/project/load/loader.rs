//! What has been read so far.

use std::collections::{BTreeMap, HashMap};
use std::sync::Arc;

use super::files::FileSet;
use crate::model::Problem;
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::scope::{BindingRole, BindingTable, Member, NameScope};
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::limits;
use crate::project::syntax::node::MapEntry;

pub struct Loader {
    pub definitions: Definitions,
    pub problems: Vec<Problem>,
    pub module_files: HashMap<String, Arc<FileSet>>,
    /// The files being expanded, outermost first.
    pub open_modules: Vec<String>,
}

impl Loader {
    /// Makes a document's names known in its scope, before anything is evaluated.
    pub fn declare(&mut self, document: &FileSet, scope: usize) {
        let prefix = self.definitions.scopes[scope].prefix.clone();
        let [vars, locals, outputs] = ["vars", "locals", "outputs"].map(|section| -> BindingTable {
            let mut bind = |MapEntry { key, value, .. }: &MapEntry| {
                let label = format!("{prefix}{section}.{key}");
                (key.clone(), self.definitions.bind(label, value.clone(), EvalFrame::of(scope), BindingRole::Value))
            };
            document.section(section).iter().map(&mut bind).collect()
        });
        let members: BTreeMap<_, _> =
            document.section("resources").iter().map(|entry| (entry.key.clone(), Member::Unread)).collect();
        self.definitions.scopes[scope] = NameScope { prefix, vars, locals, outputs, members, ..NameScope::default() };
    }

    pub fn is_full(&self) -> bool {
        let Definitions { resources, scopes, bindings, .. } = &self.definitions;
        resources.len().max(scopes.len()).max(bindings.len() / 10) > limits::INSTANCES
    }

    pub fn evaluate<T>(&mut self, read: impl FnOnce(&mut Evaluator) -> T) -> T {
        let mut eval = Evaluator::new(&self.definitions, EvalMode::Loading);
        let result = read(&mut eval);
        let problems: Vec<Problem> = eval.problems;
        self.problems.extend(problems);
        result
    }
}
