//! Walks the declarations in graph order, planning the selected resources and reading the others' outputs.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::sync::Arc;

use tokio::task::JoinSet;

use super::edges;
use super::endpoints::{self, Reachability};
use super::followed::{Followed, WalkedModule};
use super::footprints::Footprints;
use super::graph::PlannedGraph;
use super::identity;
use super::identity::Moves;
use super::nesting::ClaimIndex;
use super::node::{Node, NodeIndex, Obstacle, Status};
use super::outputs::{KnownOutputs, OutputTable};
use super::ownership::Ownership;
use super::prefetch;
use super::prefetch::Prefetched;
use super::realign::{self, Realignment};
use super::triggers;
use super::triggers::{LostTriggers, TriggerMemory};
use super::upstream::Siblings;
use crate::engine::invoke::calls;
use crate::engine::invoke::observed::Observation;
use crate::engine::invoke::question::{Question, reading_batches};
use crate::engine::invoke::resource::Resource;
use crate::engine::select::selector::{Selectable, Selector};
use crate::engine::workspace::Workspace;
use crate::model::{
    Inspection, Machine, OperationCall, Problem, Problems, Result, Snapshot, Stored, SubjectOptions, Value,
};
use crate::project::{DeclarationIndex, MaybeKnown, ModuleIndex, Outputs, Project, ResourceInstance};

#[derive(Clone, Copy, Default, PartialEq)]
pub(crate) enum WalkMode {
    #[default]
    Plan,
    /// Plans each resource as if nothing upstream were about to change.
    FindDrift,
    /// Takes outputs from records wherever they hold them whole.
    ReadOutputs,
}

/// What one walk is for.
#[derive(Clone, Default)]
pub(crate) struct Purpose {
    pub selector: Selector,
    pub mode: WalkMode,
    /// Declarations whose outputs are wanted even if nothing selected reads them.
    pub wanted: Vec<DeclarationIndex>,
    /// What an earlier round of this run found.
    pub known: KnownOutputs,
    pub operation: Option<OperationCall>,
    /// Set for the second walk of a plan whose deletions trigger something.
    pub lost_triggers: Option<LostTriggers>,
}

pub(crate) struct Planner {
    pub workspace: Arc<Workspace>,
    pub purpose: Purpose,
    pub state: Snapshot,
    pub nodes: Vec<Node>,
    pub outputs: OutputTable,
    pub declarations: Vec<WalkedDeclaration>,
    pub modules: Vec<WalkedModule>,
    pub problems: Problems,
    pub warnings: Vec<String>,
    pub moves: Moves,
    pub declared_ids: HashMap<String, DeclarationIndex>,
    pub ownership: Ownership,
    pub realignment: Realignment,
    /// For each lexicon whose endpoints use outputs, once it is needed.
    pub endpoints: HashMap<String, Reachability>,
    /// Those of them that are bound as records say, and not as the project does.
    pub restored_endpoints: HashSet<String>,
    claim_index: ClaimIndex,
    /// The addresses in `state` by their declaration's id.
    pub recorded_by_id: HashMap<String, Vec<String>>,
    prefetched: Prefetched,
    footprints: Footprints,
    queue: Vec<QueuedJob>,
    ready: Vec<DeclarationIndex>,
}

/// A declaration's part in the walk.
#[derive(Default)]
pub(crate) struct WalkedDeclaration {
    /// None until it is expanded, and for good if it cannot be.
    pub instances: Option<Vec<ResourceInstance>>,
    pub nodes: Siblings,
    pub follows: Followed,
    /// The wide modules that it is in.
    member_of: Vec<ModuleIndex>,
    outputs_needed: bool,
    /// They are needed from the machines outside the selection too.
    is_read_everywhere: bool,
    dependents: Vec<DeclarationIndex>,
    upstream_left: usize,
    jobs_left: usize,
}

#[derive(Clone, Copy, PartialEq)]
enum WalkJob {
    /// Finds a newcomer's claims, in case it takes over a removed resource.
    Inspect,
    Observe,
    Read,
}

struct QueuedJob {
    job: WalkJob,
    node: NodeIndex,
    question: Question,
}

enum JobResult {
    Inspected(Box<Question>, Result<Inspection>),
    Observed(Result<Observation>),
    Read(Result<Arc<Value>>),
}

impl Planner {
    pub fn new(workspace: Arc<Workspace>, state: Snapshot, purpose: Purpose) -> Self {
        let project = &workspace.project;
        let mut declarations: Vec<WalkedDeclaration> =
            project.declarations.iter().map(|_| WalkedDeclaration::default()).collect();
        let mut modules: Vec<WalkedModule> = project.wide_modules.iter().map(|_| WalkedModule::default()).collect();
        for (index, module) in project.wide_modules.iter().enumerate() {
            modules[index].members_left = module.members.len();
            module.members.iter().for_each(|&member| declarations[member].member_of.push(index));
        }
        purpose.wanted.iter().for_each(|&wanted| declarations[wanted].outputs_needed = true);
        for (index, declaration) in project.declarations.iter().enumerate().rev() {
            if declarations[index].outputs_needed || purpose.selector.may_select(&declaration.id, &declaration.tags) {
                for &read in &declaration.reads {
                    declarations[read].outputs_needed = true;
                    declarations[read].is_read_everywhere |= project.reads_everywhere(index, read);
                }
            }
            declarations[index].upstream_left = declaration.upstream.len() + project.followed_modules[index].len();
            project.followed_modules[index].iter().for_each(|&module| modules[module].dependents.push(index));
            declaration.upstream.iter().for_each(|&upstream| declarations[upstream].dependents.push(index));
            declarations[index].instances =
                expand_statically(project, index).map(|all| realign::as_recorded(all, &state));
        }
        let recorded_by_id = by_id(&state);
        Self {
            ready: (0..declarations.len()).filter(|&index| declarations[index].upstream_left == 0).collect(),
            moves: Moves::new(project, &state, &declarations),
            declared_ids: project.declarations.iter().enumerate().map(|(index, d)| (d.id.clone(), index)).collect(),
            ownership: Ownership::default(),
            realignment: Realignment::default(),
            endpoints: HashMap::new(),
            restored_endpoints: HashSet::new(),
            claim_index: ClaimIndex::default(),
            nodes: Vec::new(),
            outputs: OutputTable::default(),
            problems: Problems::default(),
            warnings: Vec::new(),
            prefetched: Prefetched::default(),
            footprints: Footprints::default(),
            queue: Vec::new(),
            workspace,
            purpose,
            state,
            declarations,
            modules,
            recorded_by_id,
        }
    }

    pub async fn walk(&mut self) {
        realign::realign_before_walk(self).await;
        self.prefetched = prefetch::prefetch(self).await;
        self.claim_index = ClaimIndex::build(self).await;
        self.visit_all().await;
    }

    /// Walks again from the `stored` state, asking only the questions that have changed.
    pub async fn walk_again(self, stored: Snapshot) -> Self {
        let purpose = Purpose { known: self.outputs.by_address, ..self.purpose };
        let mut again = Self::new(self.workspace, stored, purpose);
        (again.ownership, again.claim_index) = (self.ownership, self.claim_index);
        again.prefetched = Prefetched::of(self.nodes);
        realign::realign_before_walk(&mut again).await;
        again.visit_all().await;
        again
    }

    /// The addresses that have to be applied in one run, since their records or objects pass between them.
    pub fn applied_together(&self) -> impl Iterator<Item = &String> {
        self.realignment.addresses.union(&self.ownership.applied_together)
    }

    /// What the apply needs of a plan that is complete.
    pub fn finish(self) -> PlannedGraph {
        let shifted = self
            .realignment
            .addresses
            .iter()
            .map(|address| (address.clone(), self.state.records.get(address).map(|it| Stored::clone(it))));
        let heirs = self.ownership.heirs.iter().map(|(address, record)| (address.clone(), Some(record.clone())));
        PlannedGraph {
            rearranged: shifted.chain(heirs).collect(),
            debtors: triggers::debtors(&self),
            trigger_memory: TriggerMemory::new(&self),
            follows: self.declarations.into_iter().map(|walked| walked.follows).collect(),
            postponed: self.ownership.postponed,
            workspace: self.workspace,
            state: self.state,
            nodes: self.nodes,
            outputs: self.outputs,
        }
    }

    async fn visit_all(&mut self) {
        let mut running = JoinSet::new();
        loop {
            while !self.ready.is_empty() {
                for declaration in std::mem::take(&mut self.ready) {
                    self.start(declaration).await;
                }
            }
            self.dispatch(&mut running);
            let Some(first) = running.join_next().await else { break };
            for answers in std::iter::once(first).chain(std::iter::from_fn(|| running.try_join_next())) {
                let answers = answers.unwrap_or_else(|error| std::panic::resume_unwind(error.into_panic()));
                answers.into_iter().for_each(|(node, answer)| self.accept(node, answer));
            }
        }
        // Records may be all that is left on a fleet.
        realign::realign_fleets(self);
    }

    fn dispatch(&mut self, running: &mut JoinSet<Vec<(NodeIndex, JobResult)>>) {
        let mut queue = std::mem::take(&mut self.queue);
        for job in [WalkJob::Inspect, WalkJob::Observe, WalkJob::Read] {
            for batch in reading_batches(queue.extract_if(.., |queued| queued.job == job), |queued| &queued.question) {
                let workspace = self.workspace.clone();
                let (nodes, questions): (Vec<_>, Vec<_>) =
                    batch.into_iter().map(|queued| (queued.node, queued.question)).unzip();
                running.spawn(async move {
                    let answers: Vec<_> = match job {
                        WalkJob::Observe => {
                            calls::observe(&workspace, questions).await.into_iter().map(JobResult::Observed).collect()
                        }
                        WalkJob::Read => {
                            calls::read_outputs(&workspace, questions).await.into_iter().map(JobResult::Read).collect()
                        }
                        WalkJob::Inspect => {
                            let found = calls::inspect(&workspace, questions.clone()).await;
                            questions
                                .into_iter()
                                .zip(found)
                                .map(|(question, found)| JobResult::Inspected(question.into(), found))
                                .collect()
                        }
                    };
                    nodes.into_iter().zip(answers).collect()
                });
            }
        }
    }

    async fn start(&mut self, index: DeclarationIndex) {
        let workspace = self.workspace.clone();
        let declaration = &workspace.project.declarations[index];
        self.declarations[index].follows = Followed::by(index, self);
        let expansion = match self.declarations[index].instances.clone() {
            Some(instances) => Ok(MaybeKnown::Known(instances)),
            None => workspace.project.expand(index, &self.outputs.by_instance),
        };
        // Held until all of its jobs are queued.
        self.declarations[index].jobs_left = 1;
        match expansion {
            Ok(MaybeKnown::Known(instances)) => {
                self.moves.expanded(&declaration.id, &instances);
                if !declaration.expansion_reads.is_empty() {
                    realign::realign_fleets(self);
                }
                let instances = realign::as_recorded(instances, &self.state);
                self.outputs.by_instance.expanded(index, &instances);
                self.declarations[index].instances = Some(instances.clone());
                realign::realign_moved(self, &instances);
                let mut resolved = realign::realign_instances(self, index, &instances).await;
                for instance in instances {
                    // Fields that read no output are the same whenever they are resolved.
                    let earlier =
                        || self.prefetched.desired(&instance.address).filter(|_| declaration.reads.is_empty());
                    let desired = resolved.remove(&instance.address).or_else(earlier);
                    self.start_instance(instance, desired);
                }
            }
            _ if !self.purpose.selector.may_select(&declaration.id, &declaration.tags) => {}
            unexpanded => {
                let node = edges::add_node(self, index, Resource::unexpanded(declaration), None);
                match unexpanded {
                    Err(problems) => self.fail(node, problems),
                    Ok(MaybeKnown::Unknown(reason)) => self.defer(node, reason),
                    Ok(MaybeKnown::Known(_)) => unreachable!("handled above"),
                }
            }
        }
        self.job_done(index);
    }

    /// For after records have moved within `state`.
    pub fn index_records(&mut self) {
        self.recorded_by_id = by_id(&self.state);
        self.moves.index(&self.state);
    }

    fn start_instance(&mut self, instance: ResourceInstance, resolved: Option<Value>) {
        let workspace = self.workspace.clone();
        let declaration = &workspace.project.declarations[instance.declaration];
        let lexicon = workspace.bound(&declaration.lexicon).expect("a valid project's lexicons are bound");
        let on_machine = lexicon.kind(&declaration.kind).is_ok_and(|kind| kind.on_machine);
        let resource = Resource {
            shifted_from: self.realignment.former_address(&instance.address),
            ..Resource::declared(&workspace.project, instance.clone(), self.state.records.get(&instance.address))
        };
        let joined_on = (on_machine && !instance.runs_once()).then_some(instance.member().name.as_str());
        let node = edges::add_node(self, instance.declaration, resource, joined_on);
        let candidate = Selectable {
            address: &instance.address,
            id: &declaration.id,
            tags: &declaration.tags,
            machine: instance.member(),
        };
        let selected = self.purpose.selector.selects(candidate);
        if !selected && self.settle_without_reading(node, on_machine) {
            return;
        }
        if selected && let Some(obstacle) = self.nodes[node].obstacle.clone() {
            return self.obstruct(node, &obstacle);
        }
        let desired = match resolved.map_or_else(|| workspace.project.resolve(&instance, &self.outputs.by_instance), Ok)
        {
            Ok(desired) => desired,
            Err(problems) => return self.fail(node, problems),
        };
        let lexicon = match endpoints::reach(self, lexicon) {
            Reachability::Ready(lexicon) => lexicon,
            Reachability::Awaited(reason) if selected => return self.defer(node, reason),
            Reachability::Awaited(_) => return,
            Reachability::Faulty(problems) => return self.fail(node, problems),
        };
        if !selected {
            return self.enqueue(
                WalkJob::Read,
                node,
                Question::new(self.nodes[node].resource.clone(), lexicon, desired),
            );
        }
        if !desired.is_known()
            && let Some(reason) = workspace.project.withheld_from(&instance, &self.outputs.by_instance)
        {
            return self.defer(node, reason);
        }
        if !desired.is_known() && edges::cannot_become_known(self, node, &desired) {
            return;
        }
        if let Err(problem) = identity::find_record(self, node) {
            return self.fail(node, problem.into());
        }
        let mut options = edges::options(self, node);
        if lexicon.kind(&declaration.kind).is_ok_and(|kind| kind.sweeps) {
            options.nested_claims = self.claim_index.nested_in(&self.nodes[node].resource);
        }
        let custody = self.ownership.custody.get(&instance.address).cloned().unwrap_or_default();
        let follows_own_lexicon = self.nodes[node].changing_lexicons.contains(&declaration.lexicon);
        let question = Question::new(self.nodes[node].resource.clone(), lexicon, desired);
        let question = Question { options, follows_own_lexicon, custody, ..question };
        if self.moves.may_take_over(&question.resource) {
            self.enqueue(WalkJob::Inspect, node, question);
        } else {
            self.observe(node, question);
        }
    }

    fn observe(&mut self, node: NodeIndex, question: Question) {
        let question = self.footprints.first_question(node, &self.nodes[node], question);
        self.ask(node, question);
    }

    fn ask(&mut self, node: NodeIndex, question: Question) {
        match self.prefetched.take(&question) {
            Some(observation) => self.consider(node, observation),
            None => self.enqueue(WalkJob::Observe, node, question),
        }
    }

    fn consider(&mut self, node: NodeIndex, observation: Result<Observation>) {
        if let Some(question) = self.footprints.next_question(node, &self.nodes, &observation) {
            return self.ask(node, question);
        }
        self.accept_observation(node, observation);
        self.footprints.note(node, &self.nodes[node]);
    }

    /// Gives an unselected resource its outputs without a call, unless they have to be read live.
    fn settle_without_reading(&mut self, index: NodeIndex, on_machine: bool) -> bool {
        let resource = self.nodes[index].resource.clone();
        if let Some(known) = self.purpose.known.get(&resource.address).cloned() {
            self.set_outputs(index, known);
            return true;
        }
        let walked = &self.declarations[self.nodes[index].declaration()];
        let selects = |machine: &Machine| self.purpose.selector.selects_machine(machine);
        let sibling_serves = !walked.is_read_everywhere
            && !selects(resource.member())
            && walked.instances.iter().flatten().any(|i| selects(i.member()));
        let whole = resource
            .record
            .as_ref()
            .is_some_and(|record| record.pending.is_none() && record.outputs.sensitive.is_empty());
        if walked.outputs_needed
            && !sibling_serves
            && !(whole && (on_machine || self.purpose.mode == WalkMode::ReadOutputs))
        {
            return false;
        }
        if let Some(record) = &resource.record {
            self.set_outputs(index, recorded_outputs(record));
        }
        true
    }

    fn enqueue(&mut self, job: WalkJob, node: NodeIndex, question: Question) {
        self.declarations[self.nodes[node].declaration()].jobs_left += 1;
        self.queue.push(QueuedJob { job, node, question });
    }

    fn accept(&mut self, node: NodeIndex, answer: JobResult) {
        match answer {
            JobResult::Inspected(question, found) => match found
                .and_then(|found| identity::take_over(self, node, &found.claims))
            {
                Ok(()) => {
                    let (resource, options) = (self.nodes[node].resource.clone(), edges::options(self, node));
                    let options = SubjectOptions { nested_claims: question.options.nested_claims.clone(), ..options };
                    self.observe(node, Question { resource, options, ..*question });
                }
                Err(problem) => self.fail(node, problem.into()),
            },
            JobResult::Observed(observation) => self.consider(node, observation),
            JobResult::Read(Ok(outputs)) => self.set_outputs(node, outputs),
            JobResult::Read(Err(problem)) => self.fail(node, problem.into()),
        }
        self.job_done(self.nodes[node].declaration());
    }

    pub fn accept_observation(&mut self, index: NodeIndex, observation: Result<Observation>) {
        let mut observed = match observation {
            Ok(Observation::Change(observed)) => observed,
            Ok(Observation::Hole(reason)) => return self.defer(index, reason),
            Err(problem) => return self.fail(index, problem.into()),
        };
        let node = &self.nodes[index];
        let may_vanish = |source: &NodeIndex| self.nodes[*source].observed().is_some_and(|o| o.needs_replanning());
        observed.change.conditional |= !observed.change.effects.is_empty() && node.triggers.iter().any(may_vanish);
        let mut outputs = observed.change.expected.outputs.clone();
        if self.purpose.mode == WalkMode::FindDrift && !observed.change.effects.is_empty() {
            outputs = node.resource.record.as_deref().map_or_else(Value::unknown, recorded_outputs).into();
        }
        self.set_outputs(index, outputs);
        self.nodes[index].status = Status::Observed(observed);
    }

    pub fn set_outputs(&mut self, node: NodeIndex, outputs: impl Into<Arc<Value>>) {
        self.outputs.set(&self.nodes[node].resource, outputs.into());
    }

    pub fn defer(&mut self, node: NodeIndex, reason: String) {
        self.nodes[node].status = match &self.nodes[node].obstacle {
            Some(failure @ Obstacle::Unplanned(_)) => failure.status(),
            _ => Status::Deferred(reason),
        };
    }

    pub fn obstruct(&mut self, node: NodeIndex, obstacle: &Obstacle) {
        match (obstacle, obstacle.status()) {
            (Obstacle::Unfinished(address), Status::Unplanned(reason)) => {
                self.fail(node, Problem::invalid(reason).hint(format!("select {address} too")).into());
            }
            (_, status) => self.nodes[node].status = status,
        }
    }

    pub fn fail(&mut self, node: NodeIndex, problems: Problems) {
        let node = &mut self.nodes[node];
        let summary = problems.0.first().and_then(|problem| problem.message.lines().next()).unwrap_or_default();
        node.status = Status::Unplanned(summary.into());
        let blamed = problems.0.into_iter().map(|problem| node.resource.blame(&self.workspace.project, problem));
        self.problems.0.extend(blamed);
    }

    fn job_done(&mut self, index: DeclarationIndex) {
        self.declarations[index].jobs_left -= 1;
        if self.declarations[index].jobs_left > 0 {
            return;
        }
        let mut dependents = std::mem::take(&mut self.declarations[index].dependents);
        let walked = &self.declarations[index];
        for &module in &walked.member_of {
            let module = &mut self.modules[module];
            module.varies_by_machine |= walked.nodes.are_on_several_machines();
            if walked.nodes.all.is_empty() {
                module.beyond.include(&walked.follows);
            }
            module.members_left -= 1;
            if module.members_left == 0 {
                dependents.append(&mut module.dependents);
            }
        }
        for dependent in dependents {
            self.declarations[dependent].upstream_left -= 1;
            if self.declarations[dependent].upstream_left == 0 {
                self.ready.push(dependent);
            }
        }
    }

    /// The machines that declared resources live on, by name.
    pub fn machines_in_use(&self) -> BTreeMap<String, Arc<Machine>> {
        let machines = self.nodes.iter().flat_map(|node| [&node.resource.machine, node.resource.member()]);
        machines.map(|machine| (machine.name.clone(), machine.clone())).collect()
    }
}

fn by_id(state: &Snapshot) -> HashMap<String, Vec<String>> {
    let mut addresses: HashMap<_, Vec<_>> = HashMap::new();
    for (address, record) in &state.records {
        addresses.entry(record.id.clone()).or_default().push(address.clone());
    }
    addresses
}

/// A declaration's instances, if they depend on no output. The walk reports any problem.
pub(crate) fn expand_statically(project: &Project, index: DeclarationIndex) -> Option<Vec<ResourceInstance>> {
    if !project.declarations[index].expansion_reads.is_empty() {
        return None;
    }
    match project.expand(index, &Outputs::default()) {
        Ok(MaybeKnown::Known(instances)) => Some(instances),
        _ => None,
    }
}

/// State holds no sensitive output, so those are unknown here, never null.
pub(crate) fn recorded_outputs(record: &Stored) -> Value {
    let mut outputs = if record.was_applied() { record.outputs.clone() } else { Value::unknown() };
    outputs.unknown.extend(outputs.sensitive.clone());
    outputs
}
