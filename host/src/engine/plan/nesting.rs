//! What other resources hold inside a resource that clears away whatever it does not know.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::identity;
use super::planner::Planner;
use crate::engine::invoke::calls;
use crate::engine::invoke::calls::in_batches;
use crate::engine::invoke::question::Question;
use crate::engine::invoke::resource::Resource;
use crate::project::{Outputs, ResourceInstance};

/// For each lexicon and machine, the holders of each claim.
#[derive(Default)]
pub(crate) struct ClaimIndex {
    holders: BTreeMap<LexiconOnMachine, BTreeMap<String, BTreeSet<String>>>,
    by_address: HashMap<String, Vec<String>>,
}

#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct LexiconOnMachine {
    lexicon: String,
    machine: String,
}

impl ClaimIndex {
    /// Takes claims from the records, and from declarations as far as they are known without any output.
    pub async fn build(planner: &Planner) -> Self {
        let (workspace, mut claim_index) = (&planner.workspace, Self::default());
        let declarations = || workspace.project.declarations.iter().zip(&planner.declarations);
        let sweeping: BTreeSet<_> = declarations()
            .map(|(declaration, _)| (declaration, workspace.bound(&declaration.lexicon)))
            .filter(|(declaration, bound)| bound.iter().any(|b| b.kind(&declaration.kind).is_ok_and(|k| k.sweeps)))
            .filter(|(declaration, _)| planner.purpose.selector.may_select(&declaration.id, &declaration.tags))
            .map(|(declaration, _)| declaration.lexicon.as_str())
            .collect();
        if sweeping.is_empty() {
            return claim_index;
        }
        for (address, record) in &planner.state.records {
            let lexicon = record.kind.split('.').next().unwrap_or_default();
            // Where objects are tracked, the settlement knows which of them are still wanted.
            if !identity::tracks(planner, &record.kind) {
                claim_index.add(lexicon, &record.machine, address, &record.claims);
            }
        }
        let question = |instance: &ResourceInstance| {
            let resource = Arc::new(Resource::declared(&workspace.project, instance.clone(), None));
            let desired = workspace.project.resolve(instance, &Outputs::default()).ok()?;
            Some(Question::new(resource.clone(), workspace.bound(&resource.lexicon)?, desired))
        };
        let concerned = declarations().filter(|(declaration, _)| sweeping.contains(declaration.lexicon.as_str()));
        let questions: Vec<_> =
            concerned.flat_map(|(_, walked)| walked.instances.iter().flatten()).filter_map(question).collect();
        let resources: Vec<_> = questions.iter().map(|question| question.resource.clone()).collect();
        // The walk reports any problem.
        for (resource, found) in
            resources.iter().zip(in_batches(questions, |batch| calls::inspect(workspace, batch)).await)
        {
            let claims = found.map(|found| found.claims).unwrap_or_default();
            claim_index.add(&resource.lexicon, &resource.machine.name, &resource.address, &claims);
        }
        claim_index
    }

    fn add(&mut self, lexicon: &str, machine: &str, address: &str, claims: &[String]) {
        let holders =
            self.holders.entry(LexiconOnMachine { lexicon: lexicon.into(), machine: machine.into() }).or_default();
        claims.iter().for_each(|claim| _ = holders.entry(claim.clone()).or_default().insert(address.into()));
        self.by_address.entry(address.into()).or_default().extend_from_slice(claims);
    }

    /// The claims of others that lie below one of this resource's. Its own may not be known until it is
    /// planned; then it gets them all.
    pub fn nested_in(&self, resource: &Resource) -> Vec<String> {
        let Some(holders) = self
            .holders
            .get(&LexiconOnMachine { lexicon: resource.lexicon.clone(), machine: resource.machine.name.clone() })
        else {
            return Vec::new();
        };
        let own = self.by_address.get(&resource.address).into_iter().flatten();
        let mut prefixes: BTreeSet<_> = own.map(|claim| format!("{claim}/")).collect();
        if prefixes.is_empty() {
            prefixes.insert(String::new());
        }
        let below = prefixes.iter().flat_map(|prefix| {
            holders.range(prefix.clone()..).take_while(move |(claim, _)| claim.starts_with(prefix.as_str()))
        });
        let others = below.filter(|(_, addresses)| addresses.iter().any(|address| *address != resource.address));
        others.map(|(claim, _)| claim.clone()).collect()
    }
}
