//! Plans what becomes of records whose declarations are gone, or that `destroy` names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::ask::{Ask, Resource};
use super::calls::{Observation, in_batches};
use super::graph::{Node, NodeIndex, Status};
use super::identity::recorded_claims;
use super::ownership::Transfer;
use super::planner::Planner;
use super::selection::{Candidate, Selector, names};
use crate::model::{Action, Custody, Intent, Machine, OnRemove, Problem, Problems, Record, Stored, SubjectOptions};
use crate::project::{Instance, Pending};

pub(super) fn is_deleted_on_removal(record: &Stored) -> bool {
    let mut objects = record.supplement.objects.iter().flat_map(|inventory| inventory.objects.values());
    let made_any = || record.created || objects.any(|object| object.made);
    record.lifecycle.on_remove.map_or_else(made_any, |choice| choice == OnRemove::Delete)
}

/// A record that this plan takes out of the state.
pub(super) struct Departure {
    pub resource: Resource,
    /// Untouched if its lexicon is to plan a deletion.
    pub status: Status,
    /// Why that cannot be planned.
    pub problems: Problems,
    pub custody: Arc<Custody>,
    pub transfer: Arc<Transfer>,
}

/// The question to plan a record's deletion with.
pub(super) async fn deletion_ask(planner: &Planner, resource: Arc<Resource>) -> Result<Ask, Problems> {
    let lexicon = planner.workspace.load_lexicon(&resource.lexicon).await?;
    let record = resource.record.as_ref().expect("only a record can be deleted");
    let desired = planner.workspace.project.restore(&record.declaration, &record.recipe, &planner.outputs);
    Ok(Ask::new(resource, lexicon, desired))
}

impl Planner {
    /// Each selected orphan or, under `destroy`, each selected record.
    pub fn departures(&self, selector: &Selector, destroy: bool) -> Vec<Departure> {
        let departure = |(resource, status)| {
            let (problems, custody, transfer) = Default::default();
            Departure { resource, status, problems, custody, transfer }
        };
        self.removals(selector, destroy, &self.declared_resources()).map(departure).collect()
    }

    fn declared_resources(&self) -> HashMap<String, Arc<Resource>> {
        self.nodes.iter().map(|node| (node.address().to_owned(), node.resource.clone())).collect()
    }

    /// Adds a node for each departure.
    pub async fn plan_removals(&mut self, departures: Vec<Departure>, destroy: bool) {
        if departures.is_empty() {
            return;
        }
        let (first, declared) = (self.nodes.len(), self.declared_resources());
        let mut instructions = Vec::new();
        for (position, Departure { resource, status, problems, custody, transfer }) in
            departures.into_iter().enumerate()
        {
            self.nodes.push(Node { status, ..Node::new(resource, (usize::MAX, position)) });
            if !problems.0.is_empty() {
                self.fail(first + position, problems);
            }
            instructions.push((first + position, custody, transfer));
        }
        self.order_removals(first);
        let mut asks = Vec::new();
        for (node, custody, transfer) in instructions {
            if matches!(self.nodes[node].status, Status::Untouched) {
                asks.extend(self.removal_ask(node).await.map(|ask| (node, Ask { custody, transfer, ..ask })));
            }
        }
        if destroy {
            self.prefer_declarations(&mut asks, &declared).await;
        }
        self.observe_removals(asks).await;
        self.hold_back_removals(first);
    }

    fn removals<'a>(
        &'a self,
        selector: &'a Selector,
        destroy: bool,
        declared: &'a HashMap<String, Arc<Resource>>,
    ) -> impl Iterator<Item = (Resource, Status)> + 'a {
        let project = &self.workspace.project;
        let claims = self.planned_claims();

        let mut machines: BTreeMap<_, _> =
            self.machines_in_use().into_iter().map(|(name, m)| (name, Pending::Known(Some(m)))).collect();
        // Until these are planned, any of them could turn out to be a removed resource under a new id.
        let undecided = self.nodes.iter().filter(|node| node.resource.record.is_none());
        let undecided = undecided.filter(|node| matches!(node.status, Status::Deferred(_) | Status::Unplanned(_)));
        let undecided: BTreeMap<_, _> = undecided.map(|node| ((node.resource.full_kind(), node.rank), node)).collect();
        let moving = project.declarations.iter().zip(&self.declarations).filter(|(_, walked)| {
            walked.instances.is_none() || walked.nodes.all.iter().any(|&node| self.nodes[node].observed().is_none())
        });
        let moving: Vec<_> = moving.flat_map(|(declaration, _)| &declaration.moved_from).collect();

        self.state.records.iter().filter_map(move |(address, record)| {
            let is_orphan = self.moves.is_orphan(address, record);
            if !destroy && (!is_orphan || self.moves.is_taken(address) || moving.iter().any(|old| names(old, address)))
            {
                return None;
            }
            let found = machines.entry(record.machine.clone()).or_insert_with(|| {
                let unusable =
                    |problems: Problems| Pending::Unknown(problems.0.iter().map(|p| p.to_string()).collect());
                project.machine(&record.machine, &self.outputs).unwrap_or_else(unusable)
            });
            let machine = match found {
                Pending::Known(Some(machine)) => machine.clone(),
                _ => Arc::new(Machine { name: record.machine.clone(), ..Machine::local() }),
            };
            let record = &self.as_declared_now(record);
            if !selector.selects(Candidate { address, id: &record.id, tags: &record.tags, machine: &machine }) {
                return None;
            }
            let mut resource = Resource::recorded(address, record, machine.clone());
            if let Some(declaration) = declared.get(address) {
                (resource.intent, resource.timeout) = (Intent::Destroy, declaration.timeout);
            }
            let heir = recorded_claims(record).find_map(|key| claims.get(&key)).map(|heirs| heirs[0].address());
            let heir = heir.filter(|_| !(is_deleted_on_removal(record) && self.tracks(&record.kind)));
            let rival =
                undecided.range((record.kind.clone(), (0, 0))..).next().filter(|((kind, _), _)| *kind == record.kind);
            let status = match (found, heir, rival) {
                (Pending::Known(None), ..) => Status::Forget("its machine is no longer in the project".into()),
                (Pending::Unknown(reason), ..) => Status::Deferred(format!("its machine is not known yet: {reason}")),
                _ if record.machine_identity != machine.identity => {
                    Status::Forget("its machine has a new identity".into())
                }
                (_, Some(heir), _) => Status::Forget(format!("{heir} manages it now")),
                (.., Some((_, node))) if !record.claims.is_empty() => {
                    node.obstacle_for_dependents().expect("it is deferred or unplanned").status()
                }
                _ if resource.lifecycle.on_remove == Some(OnRemove::Forget) => {
                    Status::Forget("`lifecycle.on_remove` is `forget`".into())
                }
                _ if !is_deleted_on_removal(record) && record.claims.is_empty() => {
                    Status::Forget("it created nothing that Lectern knows of".into())
                }
                _ if !is_deleted_on_removal(record) => {
                    Status::Forget("Lectern did not create it; `lifecycle.on_remove: delete` would delete it".into())
                }
                _ => Status::Untouched,
            };
            Some((resource, status))
        })
    }

    /// While a record's id is still declared, today's tags, lifecycle and edges count, applied or not.
    pub fn as_declared_now(&self, record: &Stored) -> Stored {
        let declarations = &self.workspace.project.declarations;
        let Some(declaration) = self.declared_ids.get(&record.id).map(|&index| &declarations[index]) else {
            return record.clone();
        };
        let upstream = declaration.upstream.iter().map(|&index| &declarations[index].id).chain(&record.upstream);
        record.with(Record {
            tags: declaration.tags.clone(),
            lifecycle: declaration.lifecycle.clone(),
            upstream: upstream.cloned().collect::<BTreeSet<_>>().into_iter().collect(),
            ..record.record.clone()
        })
    }

    async fn removal_ask(&mut self, index: NodeIndex) -> Option<Ask> {
        let resource = self.nodes[index].resource.clone();
        let ask = match deletion_ask(self, resource.clone()).await {
            Ok(ask) => ask,
            Err(problems) => {
                self.fail(index, problems);
                return None;
            }
        };
        let is_deletion =
            |node: &&Node| node.resource.intent != Intent::Converge && !matches!(node.status, Status::Forget(_));
        let changing =
            || self.nodes[index].waits.iter().map(|&n| &self.nodes[n]).filter(|n| n.writes() || is_deletion(n));
        let options = SubjectOptions {
            upstream_changing: changing().next().is_some(),
            machine_changing: changing().any(|node| node.resource.machine.name == resource.machine.name),
            ..SubjectOptions::default()
        };
        Some(Ask { options, ..ask })
    }

    /// Destroys with today's declaration, as long as it still names the object that was applied.
    async fn prefer_declarations(&self, asks: &mut [(NodeIndex, Ask)], declared: &HashMap<String, Arc<Resource>>) {
        let resolve = |instance: &Instance| self.workspace.project.resolve(instance, &self.outputs).ok();
        let mut current = Vec::new();
        for (position, (_, ask)) in asks.iter().enumerate() {
            let same_kind = declared.get(&ask.resource.address).filter(|d| d.full_kind() == ask.resource.full_kind());
            let desired = same_kind.and_then(|declared| resolve(declared.instance.as_ref()?));
            if let Some(desired) = desired.filter(|desired| desired.is_known() && *desired != *ask.desired) {
                current.push((position, Ask { desired: desired.into(), ..ask.clone() }));
            }
        }
        let candidates = current.iter().map(|(_, ask)| ask.clone()).collect();
        let inspections = in_batches(candidates, |batch| self.workspace.inspect(batch)).await;
        for ((position, ask), inspection) in current.into_iter().zip(inspections) {
            let applied = ask.resource.record.as_ref().map(|record| &record.claims).filter(|claims| !claims.is_empty());
            if inspection.is_ok_and(|found| Some(&found.claims) == applied) {
                asks[position].1 = ask;
            }
        }
    }

    pub async fn observe_removals(&mut self, asks: Vec<(NodeIndex, Ask)>) {
        let (nodes, asks): (Vec<_>, Vec<_>) = asks.into_iter().unzip();
        let workspace = self.workspace.clone();
        for (node, observation) in nodes.into_iter().zip(in_batches(asks, |batch| workspace.observe(batch)).await) {
            match observation {
                Ok(Observation::Change(observed))
                    if observed.change.action == Action::Keep && !observed.change.conditional =>
                {
                    self.nodes[node].status = Status::Forget("there is nothing left to delete".into());
                }
                Ok(Observation::Hole(reason)) => {
                    let problem = Problem::failed(format!("cannot plan its deletion: {reason}"))
                        .hint("declare it and its inputs again and use `lectern destroy -r`, or forget it with `lectern state rm`");
                    self.fail(node, problem.into());
                }
                other => self.accept_observation(node, other),
            }
        }
    }
}
