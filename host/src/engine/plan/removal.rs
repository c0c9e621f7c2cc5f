//! Plans what becomes of records whose declarations are gone, or that `destroy` names.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::sync::Arc;

use super::heirs;
use super::identity;
use super::identity::recorded_claims;
use super::node::{Node, NodeIndex, Rank, Status};
use super::ownership::Transfer;
use super::planner::Planner;
use super::removal_order;
use crate::engine::invoke::calls;
use crate::engine::invoke::calls::in_batches;
use crate::engine::invoke::observed::Observation;
use crate::engine::invoke::question::Question;
use crate::engine::invoke::resource::Resource;
use crate::engine::select::selector::{Selectable, Selector, names};
use crate::model::{Action, Custody, Intent, Machine, OnRemove, Problem, Problems, Record, Stored, SubjectOptions};
use crate::project::{Declaration, MaybeKnown, ResourceInstance};

pub(crate) fn is_deleted_on_removal(record: &Stored) -> bool {
    let mut objects = record.supplement.objects.iter().flat_map(|inventory| inventory.objects.values());
    let made_any = || record.created || objects.any(|object| object.made);
    record.lifecycle.on_remove.map_or_else(made_any, |choice| choice == OnRemove::Delete)
}

/// Which records a plan removes.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Removing {
    /// Those that are no longer declared.
    Undeclared,
    /// All that are selected, as `destroy` does.
    Everything,
}

/// A record that this plan takes out of the state.
pub(crate) struct Departure {
    pub resource: Resource,
    /// Untouched if its lexicon is to plan a deletion.
    pub status: Status,
    /// Why that cannot be planned.
    pub problems: Problems,
    pub custody: Arc<Custody>,
    pub transfer: Arc<Transfer>,
    /// The resource whose change removes its objects, if it has none left to delete itself.
    pub cleared_by: Option<NodeIndex>,
}

/// The question to plan a record's deletion with.
pub(crate) async fn deletion_question(planner: &Planner, resource: Arc<Resource>) -> Result<Question, Problems> {
    let loaded = planner.workspace.load_lexicon(&resource.lexicon).await?;
    let lexicon = planner.lexicon(&resource.lexicon).unwrap_or(loaded);
    let record = resource.record.as_ref().expect("only a record can be deleted");
    let desired = planner.workspace.project.restore(&record.declaration, &record.recipe, &planner.outputs.by_instance);
    Ok(Question::new(resource, lexicon, desired))
}

/// Each selected record that is no longer declared or, under `destroy`, each selected record.
pub(crate) fn departures(planner: &Planner, selector: &Selector, removing: Removing) -> Vec<Departure> {
    let departure = |(resource, status)| {
        let (problems, custody, transfer) = Default::default();
        Departure { resource, status, problems, custody, transfer, cleared_by: None }
    };
    removals(planner, selector, removing, &declared_resources(planner)).map(departure).collect()
}

fn declared_resources(planner: &Planner) -> HashMap<String, Arc<Resource>> {
    planner.nodes.iter().map(|node| (node.address().to_owned(), node.resource.clone())).collect()
}

/// Adds a node for each departure.
pub(crate) async fn plan_removals(planner: &mut Planner, mut departures: Vec<Departure>, removing: Removing) {
    if departures.is_empty() {
        return;
    }
    if removing == Removing::Undeclared {
        heirs::spare_what_is_claimed(planner, &mut departures).await;
    }
    let (first, declared) = (planner.nodes.len(), declared_resources(planner));
    let mut instructions = Vec::new();
    for (position, Departure { resource, status, problems, custody, transfer, cleared_by }) in
        departures.into_iter().enumerate()
    {
        let mut node =
            Node { status, is_cleared: cleared_by.is_some(), ..Node::new(resource, Rank::Removal { position }) };
        cleared_by.into_iter().for_each(|clearer| node.waits.push(clearer));
        planner.nodes.push(node);
        if !problems.0.is_empty() {
            planner.fail(first + position, problems);
        }
        instructions.push((first + position, custody, transfer));
    }
    removal_order::order_removals(planner, first);
    let mut questions = Vec::new();
    for (node, custody, transfer) in instructions {
        if matches!(planner.nodes[node].status, Status::Untouched) {
            questions.extend(
                removal_question(planner, node)
                    .await
                    .map(|question| (node, Question { custody, transfer, ..question })),
            );
        }
    }
    if removing == Removing::Everything {
        prefer_declarations(planner, &mut questions, &declared).await;
    }
    observe_removals(planner, questions).await;
    for node in first..planner.nodes.len() {
        if let Some(problem) = planner.ownership.staying.objection_to(&planner.nodes[node]) {
            planner.fail(node, problem.into());
        }
    }
    removal_order::hold_back_removals(planner, first);
}

fn removals<'a>(
    planner: &'a Planner,
    selector: &'a Selector,
    removing: Removing,
    declared: &'a HashMap<String, Arc<Resource>>,
) -> impl Iterator<Item = (Resource, Status)> + 'a {
    let project = &planner.workspace.project;
    let claims = identity::planned_claims(planner);

    let mut machines: BTreeMap<_, _> =
        planner.machines_in_use().into_iter().map(|(name, m)| (name, MaybeKnown::Known(Some(m)))).collect();
    // Until these are planned, any of them could turn out to be a removed resource under a new id.
    let undecided = planner.nodes.iter().filter(|node| node.resource.record.is_none());
    let undecided = undecided.filter(|node| matches!(node.status, Status::Deferred(_) | Status::Unplanned(_)));
    let mut undecided: Vec<_> = undecided.collect();
    undecided.sort_by_key(|node| std::cmp::Reverse(node.rank));
    let first_undecided: HashMap<_, _> = undecided.into_iter().map(|node| (node.resource.full_kind(), node)).collect();
    let moving = project.declarations.iter().zip(&planner.declarations).filter(|(_, walked)| {
        walked.instances.is_none() || walked.nodes.all.iter().any(|&node| planner.nodes[node].observed().is_none())
    });
    let moving: Vec<_> = moving.flat_map(|(declaration, _)| &declaration.moved_from).collect();

    planner.state.records.iter().filter_map(move |(address, record)| {
        let is_undeclared = planner.moves.is_undeclared(address, record);
        if removing == Removing::Undeclared
            && (!is_undeclared || planner.moves.is_taken(address) || moving.iter().any(|old| names(old, address)))
        {
            return None;
        }
        let [(found, machine), (_, member)] = [&record.machine, record.member()].map(|name| {
            let found = machines.entry(name.clone()).or_insert_with(|| {
                let unusable =
                    |problems: Problems| MaybeKnown::Unknown(problems.0.iter().map(|p| p.to_string()).collect());
                project.machine(name, &planner.outputs.by_instance).unwrap_or_else(unusable)
            });
            let machine = match found {
                MaybeKnown::Known(Some(machine)) => machine.clone(),
                _ => Arc::new(Machine { name: name.clone(), ..Machine::local() }),
            };
            (found.clone(), machine)
        });
        let record = &as_declared_now(planner, record);
        if !selector.selects(Selectable { address, id: &record.id, tags: &record.tags, machine: &member }) {
            return None;
        }
        let mut resource = Resource::recorded(address, record, machine.clone());
        if let Some(declaration) = declared.get(address) {
            (resource.intent, resource.timeout) = (Intent::Destroy, declaration.timeout);
        }
        let heir = recorded_claims(record).find_map(|key| claims.get(&key)).map(|heirs| heirs[0].address());
        let heir = heir.filter(|_| !(is_deleted_on_removal(record) && identity::tracks(planner, &record.kind)));
        let rival = first_undecided.get(&record.kind);
        let status = match (found, heir, rival) {
            (MaybeKnown::Known(None), ..) => Status::Forget("its machine is no longer in the project".into()),
            (MaybeKnown::Unknown(reason), ..) => Status::Deferred(format!("its machine is not known yet: {reason}")),
            _ if record.machine_identity != machine.identity => Status::Forget("its machine has a new identity".into()),
            (_, Some(heir), _) => Status::Forget(format!("{heir} manages it now")),
            (.., Some(node)) if !record.claims.is_empty() => {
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
pub(crate) fn as_declared_now(planner: &Planner, record: &Stored) -> Stored {
    let project = &planner.workspace.project;
    let declarations = &project.declarations;
    // A declaration of another kind is another resource, and cannot lift this one's protection.
    let is_same_kind = |it: &&Declaration| record.kind.split_once('.') == Some((&it.lexicon, &it.kind));
    let declaration = planner.declared_ids.get(&record.id).map(|&index| &declarations[index]);
    let Some(declaration) = declaration.filter(is_same_kind) else {
        return record.clone();
    };
    let modules = project.modules_followed_by(planner.declared_ids[&record.id]).map(|module| &module.id);
    let upstream = declaration.upstream.iter().map(|&index| &declarations[index].id);
    let upstream = upstream.chain(modules).chain(&record.upstream);
    record.with(Record {
        tags: declaration.tags.clone(),
        lifecycle: declaration.lifecycle.clone(),
        upstream: upstream.cloned().collect::<BTreeSet<_>>().into_iter().collect(),
        ..record.record.clone()
    })
}

async fn removal_question(planner: &mut Planner, index: NodeIndex) -> Option<Question> {
    let resource = planner.nodes[index].resource.clone();
    let question = match deletion_question(planner, resource.clone()).await {
        Ok(question) => question,
        Err(problems) => {
            planner.fail(index, problems);
            return None;
        }
    };
    let is_deletion =
        |node: &&Node| node.resource.intent != Intent::Converge && !matches!(node.status, Status::Forget(_));
    let changing =
        || planner.nodes[index].waits.iter().map(|&n| &planner.nodes[n]).filter(|n| n.writes() || is_deletion(n));
    let options = SubjectOptions {
        upstream_changing: changing().next().is_some(),
        machine_changing: changing().any(|node| node.resource.machine.name == resource.machine.name),
        ..SubjectOptions::default()
    };
    let follows_own_lexicon = changing().any(|node| node.resource.lexicon == resource.lexicon);
    Some(Question { options, follows_own_lexicon, ..question })
}

/// Destroys with today's declaration, as long as it still names the object that was applied.
async fn prefer_declarations(
    planner: &Planner,
    questions: &mut [(NodeIndex, Question)],
    declared: &HashMap<String, Arc<Resource>>,
) {
    let resolve =
        |instance: &ResourceInstance| planner.workspace.project.resolve(instance, &planner.outputs.by_instance).ok();
    let mut current = Vec::new();
    for (position, (_, question)) in questions.iter().enumerate() {
        let same_kind =
            declared.get(&question.resource.address).filter(|d| d.full_kind() == question.resource.full_kind());
        let desired = same_kind.and_then(|declared| resolve(declared.instance.as_ref()?));
        if let Some(desired) = desired.filter(|desired| desired.is_known() && *desired != *question.desired) {
            current.push((position, Question { desired: desired.into(), ..question.clone() }));
        }
    }
    let candidates = current.iter().map(|(_, question)| question.clone()).collect();
    let inspections = in_batches(candidates, |batch| calls::inspect(&planner.workspace, batch)).await;
    for ((position, question), inspection) in current.into_iter().zip(inspections) {
        let applied =
            question.resource.record.as_ref().map(|record| &record.claims).filter(|claims| !claims.is_empty());
        if inspection
            .is_ok_and(|found| applied.is_some_and(|applied| applied.iter().all(|claim| found.claims.contains(claim))))
        {
            questions[position].1 = question;
        }
    }
}

pub(crate) async fn observe_removals(planner: &mut Planner, questions: Vec<(NodeIndex, Question)>) {
    let (nodes, questions): (Vec<_>, Vec<_>) = questions.into_iter().unzip();
    let workspace = planner.workspace.clone();
    for (node, observation) in
        nodes.into_iter().zip(in_batches(questions, |batch| calls::observe(&workspace, batch)).await)
    {
        match observation {
            Ok(Observation::Change(observed))
                if observed.change.action == Action::Keep && !observed.change.conditional =>
            {
                planner.nodes[node].status = Status::Forget("there is nothing left to delete".into());
            }
            Ok(Observation::Hole(reason)) => {
                let problem = Problem::failed(format!("cannot plan its deletion: {reason}"))
                    .hint("declare it and its inputs again and use `lectern destroy -r`, or forget it with `lectern state rm`");
                planner.fail(node, problem.into());
            }
            other => planner.accept_observation(node, other),
        }
    }
}
