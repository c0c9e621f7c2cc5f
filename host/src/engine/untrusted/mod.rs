//! Plans a working tree that nobody has reviewed, trusting only one git revision. `docs/untrusted.md` has the rules.
//!
//! `tree` lays out that revision, and `load` reads both projects. `expected` evaluates the trusted one beside the walk,
//! and `screen` holds each question and its answer against it.

mod expected;
mod load;
mod screen;
mod tree;

use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use self::expected::Expected;
pub(crate) use self::load::load_untrusted;
pub(super) use self::screen::{inspect, observe, read_outputs};
pub(super) use self::tree::Trees;
use crate::broker::UntrustedTree;
use crate::model::Snapshot;
use crate::project::{KnownEndpoints, MaybeKnown, Project};

pub(crate) struct Trust {
    /// The project as the trusted revision has it.
    pub(super) project: Project,
    /// What the plan has to say of the settings that it did not take from the change.
    pub(super) warnings: Vec<String>,
    trees: Arc<Trees>,
    expected: Mutex<Expected>,
}

impl Trust {
    /// Call this before a walk.
    pub(super) fn start_from(&self, state: &Snapshot) {
        *self.expected() = Expected::from_records(&self.project, state);
    }

    /// A lexicon's endpoints, from the outputs that the change has no say in.
    pub(super) fn endpoints(&self, lexicon: &str) -> Option<KnownEndpoints> {
        match self.project.evaluate_endpoints(lexicon, self.expected().sure_outputs()) {
            Ok(MaybeKnown::Known(known)) => Some(known),
            _ => None,
        }
    }

    pub(super) fn revision(&self) -> &str {
        &self.trees.revision
    }

    /// Holds workdirs and caches, so that the change leaves nothing for a later run to use.
    pub(super) fn work_dir(&self) -> PathBuf {
        self.trees.scratch().join("work")
    }

    /// Under their names in both trees.
    pub(super) fn secret_files(&self) -> Vec<PathBuf> {
        self.project.secret_files().into_iter().flat_map(|file| [self.trees.in_working_tree(&file), file]).collect()
    }

    pub(super) fn for_broker(&self) -> UntrustedTree {
        let trees = self.trees.clone();
        UntrustedTree {
            revision: trees.revision.clone(),
            top: trees.top().into(),
            trusted_root: self.project.root.clone(),
            private: trees.private(),
            touches: Box::new(move |path| trees.touches(path)),
        }
    }

    fn expected(&self) -> std::sync::MutexGuard<'_, Expected> {
        self.expected.lock().unwrap_or_else(std::sync::PoisonError::into_inner)
    }
}
