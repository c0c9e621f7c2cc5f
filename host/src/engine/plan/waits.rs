//! What a node waits for. Many nodes that wait for the same many share one list, which keeps the graph linear.

use std::collections::HashSet;
use std::sync::Arc;

use super::node::NodeIndex;

/// Up to this many waits are cheaper to copy than to share.
const FEW: usize = 16;

#[derive(Clone, Default)]
pub(crate) struct Waits {
    pub direct: Vec<NodeIndex>,
    /// None of these is empty.
    pub shared: Vec<Arc<Waits>>,
}

impl Waits {
    pub fn is_empty(&self) -> bool {
        self.direct.is_empty() && self.shared.is_empty()
    }

    pub fn push(&mut self, node: NodeIndex) {
        self.direct.push(node);
    }

    pub fn include(&mut self, other: &Self) {
        self.direct.extend(&other.direct);
        self.shared.extend(other.shared.iter().cloned());
    }

    /// The same waits, in a form that costs little to include many times.
    pub fn into_shared(mut self) -> Self {
        self.direct.sort_unstable();
        self.direct.dedup();
        self.shared.sort_unstable_by_key(Arc::as_ptr);
        self.shared.dedup_by_key(|shared| Arc::as_ptr(shared));
        if self.direct.len() + self.shared.len() <= FEW {
            return self;
        }
        Self { direct: Vec::new(), shared: vec![Arc::new(self)] }
    }

    /// Every node, some perhaps twice. A pass over all nodes' waits belongs on [`WaitGraph`](crate::engine::plan::order::WaitGraph).
    pub fn iter(&self) -> impl Iterator<Item = &NodeIndex> {
        let (mut left, mut seen) = (vec![self], HashSet::new());
        let lists = std::iter::from_fn(move || {
            let waits = left.pop()?;
            left.extend(waits.shared.iter().filter(|shared| seen.insert(Arc::as_ptr(shared).addr())).map(Arc::as_ref));
            Some(&waits.direct)
        });
        lists.flatten()
    }
}

impl FromIterator<NodeIndex> for Waits {
    fn from_iter<I: IntoIterator<Item = NodeIndex>>(nodes: I) -> Self {
        Self { direct: nodes.into_iter().collect(), shared: Vec::new() }
    }
}
