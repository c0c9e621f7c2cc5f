//! What depends on what. Resources, named values and machines are all nodes, so a cycle through any of them is
//! found; then the others are folded into edges between resources.

use std::collections::{BTreeSet, HashMap};

use crate::model::{Kind, Problem, Result, did_you_mean};
use crate::project::definitions::Definitions;
use crate::project::definitions::expansion::{ByKey, Repetition};
use crate::project::definitions::frame::EachUse;
use crate::project::definitions::machine::MachineSelection;
use crate::project::definitions::resource::{NamedDependency, ResourceDefinition};
use crate::project::definitions::scope::{BindingRole, BindingTable, Member, ReferenceRoot, TOP};
use crate::project::definitions::secret::{Secret, SecretSource};
use crate::project::evaluate::lookup::{check_machine_part, check_part};
use crate::project::evaluate::setting::WrittenName;
use crate::project::limits;
use crate::project::syntax::expression::Reference;
use crate::project::syntax::node::{MapEntry, YamlNode};
use crate::project::syntax::source::suggest;

/// A `depends_on` that would make more edges than this gets a node of its own.
const MOST_EDGES: usize = 1 << 14;

/// Each node is a position: resources first, then bindings, then machines, then lexicons' endpoints,
/// then wide modules, and last one for each resource that is read on all of its machines.
pub struct DependencyGraph<'a> {
    definitions: &'a Definitions,
    /// Of each resource.
    kinds: &'a [Option<&'a Kind>],
    pub problems: Vec<Problem>,
    edges: Vec<Edges>,
    /// Every node, after all that it depends on.
    order: Vec<usize>,
    /// The resources that each other node reads, and the last nodes for those that it reads everywhere.
    folded: Vec<Vec<usize>>,
    pub has_cycle: bool,
    /// Each with a place that names it, and its resources.
    pub wide_modules: Vec<(WrittenName, Vec<usize>)>,
    /// Their positions, by the scope and the name that a `depends_on` has.
    wide_names: HashMap<(usize, &'a str), usize>,
    /// Each endpoint that the project sets, as its lexicon and name.
    pub endpoints: Vec<(&'a str, &'a MapEntry)>,
    /// The resources behind the last nodes.
    read_everywhere: Vec<usize>,
}

#[derive(Clone, Default)]
pub struct Edges {
    pub reads: Vec<usize>,
    pub expansion_reads: Vec<usize>,
    pub depends_on: Vec<usize>,
    pub triggers: Vec<usize>,
    pub wide_modules: Vec<usize>,
}

impl Edges {
    fn all(&self) -> impl Iterator<Item = usize> {
        [&self.reads, &self.expansion_reads, &self.depends_on, &self.triggers, &self.wide_modules]
            .into_iter()
            .flatten()
            .copied()
    }
}

impl<'a> DependencyGraph<'a> {
    pub fn build(definitions: &'a Definitions, kinds: &'a [Option<&'a Kind>]) -> Self {
        let (problems, edges, order, folded, wide_modules, wide_names, read_everywhere) = Default::default();
        let endpoints = definitions
            .lexicons
            .by_name
            .iter()
            .flat_map(|(name, lexicon)| lexicon.endpoints().iter().map(move |endpoint| (name.as_str(), endpoint)));
        let endpoints = endpoints.collect();
        let mut graph = Self {
            definitions,
            kinds,
            problems,
            edges,
            order,
            folded,
            has_cycle: false,
            wide_modules,
            wide_names,
            endpoints,
            read_everywhere,
        };
        graph.find_wide_modules();
        for resource in &definitions.resources {
            let edges = graph.resource_edges(resource);
            graph.edges.push(edges);
        }
        for binding in &definitions.bindings {
            let frame = &binding.frame;
            let mut reads = graph.reads(&binding.node, frame.scope, frame.each_use());
            // A module's keys are known, but the values beside them may come from outputs.
            let origin = frame.unknown_origin();
            reads.extend(origin.map(|origin| graph.reads(origin, frame.scope, EachUse::Refused)).unwrap_or_default());
            graph.edges.push(Edges { reads, ..Edges::default() });
        }
        for group in &definitions.machines.groups {
            let reads = graph.reads(&group.body, TOP, group.expansion.each_use());
            graph.edges.push(Edges { reads, ..Edges::default() });
        }
        for (_, endpoint) in graph.endpoints.clone() {
            let reads = graph.reads(&endpoint.value, TOP, EachUse::Refused);
            graph.edges.push(Edges { reads, ..Edges::default() });
        }
        let members = graph.wide_modules.iter().map(|(_, members)| members.clone());
        graph.edges.extend(members.map(|depends_on| Edges { depends_on, ..Edges::default() }));
        let whole = graph.read_everywhere.iter().map(|resource| Edges { reads: vec![*resource], ..Edges::default() });
        graph.edges.extend(whole);
        graph.sort();
        graph.folded = vec![Vec::new(); graph.edges.len()];
        for node in graph.order.clone().into_iter().filter(|node| *node >= definitions.resources.len()) {
            let mut reached = graph.reach(graph.edges[node].all());
            reached.extend((node >= graph.everywhere_node(0)).then_some(node));
            graph.folded[node] = reached.into_iter().collect();
        }
        graph
    }

    /// The resources, each after all that it depends on, and otherwise as written.
    pub fn resource_order(&self) -> Vec<usize> {
        self.order.iter().copied().filter(|node| *node < self.definitions.resources.len()).collect()
    }

    /// The bindings, each after those that it uses.
    pub fn binding_order(&self) -> Vec<usize> {
        let bindings = self.order.iter().filter_map(|node| node.checked_sub(self.definitions.resources.len()));
        bindings.filter(|index| *index < self.definitions.bindings.len()).collect()
    }

    /// The environment variables behind the secrets that any `sudo_password` may read.
    pub fn sudo_password_variables(&mut self) -> BTreeSet<String> {
        let (definitions, reported, mut pending) = (self.definitions, self.problems.len(), Vec::new());
        for group in &definitions.machines.groups {
            let Some(password) = group.body.get("sudo_password") else { continue };
            for node in
                group.expansion.repeated_over().filter(|_| password.mentions("each")).into_iter().chain([password])
            {
                pending.extend(self.reads(node, TOP, EachUse::Allowed));
            }
        }
        // They were found when the machines' edges were.
        self.problems.truncate(reported);
        let (mut visited, mut variables) = (BTreeSet::new(), BTreeSet::new());
        while let Some(node) = pending.pop() {
            let binding = node.checked_sub(self.binding_node(0)).and_then(|index| definitions.bindings.get(index));
            let Some(binding) = binding.filter(|_| visited.insert(node)) else { continue };
            if let BindingRole::Secret(Secret { origin: Some(SecretSource::Variable(name)), .. }) = &binding.role {
                variables.insert(name.clone());
            }
            pending.extend(self.edges[node].all());
        }
        variables
    }

    pub fn edges(&self, resource: usize) -> &Edges {
        &self.edges[resource]
    }

    pub fn binding_node(&self, binding: usize) -> usize {
        self.definitions.resources.len() + binding
    }

    pub fn machine_node(&self, group: usize) -> usize {
        self.binding_node(self.definitions.bindings.len()) + group
    }

    pub fn endpoint_node(&self, endpoint: usize) -> usize {
        self.machine_node(self.definitions.machines.groups.len()) + endpoint
    }

    fn endpoint_nodes(&self, resource: &ResourceDefinition) -> Vec<usize> {
        let own = self.endpoints.iter().enumerate().filter(|(_, (lexicon, _))| resource.lexicon() == Some(lexicon));
        own.map(|(position, _)| self.endpoint_node(position)).collect()
    }

    pub fn module_node(&self, module: usize) -> usize {
        self.endpoint_node(self.endpoints.len()) + module
    }

    fn everywhere_node(&self, position: usize) -> usize {
        self.module_node(self.wide_modules.len()) + position
    }

    /// The resources that these nodes are or read.
    pub fn fold(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        self.reach(nodes).into_iter().take_while(|node| *node < self.definitions.resources.len()).collect()
    }

    /// The resources that a resource reads on all of their machines.
    pub fn fleet_reads(&self, resource: usize) -> Vec<usize> {
        let Edges { reads, expansion_reads, .. } = &self.edges[resource];
        let (reached, first) = (self.reach(reads.iter().chain(expansion_reads).copied()), self.everywhere_node(0));
        let for_endpoints = self.fold(self.endpoint_nodes(&self.definitions.resources[resource]));
        reached.range(first..).map(|node| self.read_everywhere[node - first]).chain(for_endpoints).collect()
    }

    fn reach(&self, nodes: impl IntoIterator<Item = usize>) -> BTreeSet<usize> {
        let mut reached = BTreeSet::new();
        for node in nodes {
            reached.extend(self.folded.get(node).into_iter().flatten());
            reached.extend((node < self.definitions.resources.len()).then_some(node));
        }
        reached
    }

    fn find_wide_modules(&mut self) {
        let definitions = self.definitions;
        let all = || definitions.resources.iter().flat_map(|resource| &resource.depends_on);
        let mut uses = HashMap::<_, usize>::new();
        all().for_each(|named| *uses.entry((named.scope, named.name.as_str())).or_default() += 1);
        for named in all() {
            let key = (named.scope, named.name.as_str());
            let Some(count) = uses.remove(&key).filter(|count| *count > 1) else { continue };
            let members = self.depended_on(named).unwrap_or_default();
            if members.len() > 1 && members.len() * count > MOST_EDGES {
                let name = format!("{}{}", definitions.scopes[named.scope].prefix, named.name);
                self.wide_names.insert(key, self.wide_modules.len());
                self.wide_modules.push((WrittenName { name, spot: named.spot.clone() }, members));
            }
        }
    }

    fn resource_edges(&mut self, resource: &ResourceDefinition) -> Edges {
        let (scope, each) = (resource.scope, resource.expansion.each_use());
        let mut edges = Edges { reads: self.endpoint_nodes(resource), ..Edges::default() };
        edges.reads.extend(resource.with().map(|with| self.reads(with, scope, each)).unwrap_or_default());
        for template in resource.templates.iter().filter_map(|name| self.definitions.loaded_template(name)) {
            template.references(&mut |reference| self.follow(reference, scope, each, &mut edges.reads));
        }
        let [machine, run_on] =
            [Some(&resource.selection), resource.run_on.as_ref()].map(|selection| match selection {
                Some(MachineSelection::Computed(node)) => Some(node),
                _ => None,
            });
        let deciding = [
            (resource.expansion.repeated_over(), EachUse::Refused),
            (resource.expansion.key.as_ref(), each),
            (resource.expansion.when.as_ref(), each),
            (machine, each),
            (run_on, each),
        ];
        for (node, each) in deciding {
            edges.expansion_reads.extend(node.map(|node| self.reads(node, scope, each)).unwrap_or_default());
        }
        let groups = resource.machine_groups(&self.definitions.machines).into_iter();
        edges.expansion_reads.extend(groups.map(|group| self.machine_node(group)));
        for named in &resource.depends_on {
            match self.wide_names.get(&(named.scope, named.name.as_str())) {
                Some(&module) => edges.wide_modules.push(self.module_node(module)),
                None => edges.depends_on.extend(self.resources_named(named)),
            }
        }
        edges.triggers = resource.triggers.iter().flat_map(|named| self.resources_named(named)).collect();
        edges
    }

    fn resources_named(&mut self, named: &NamedDependency) -> Vec<usize> {
        self.depended_on(named).map_err(|problem| self.problems.push(problem)).unwrap_or_default()
    }

    /// The nodes that the expressions in `node` refer to.
    pub fn reads(&mut self, node: &YamlNode, scope: usize, each: EachUse) -> Vec<usize> {
        let mut found = Vec::new();
        node.references(&mut |reference| self.follow(reference, scope, each, &mut found));
        found
    }

    fn follow(&mut self, reference: &Reference, scope: usize, each: EachUse, found: &mut Vec<usize>) {
        let root = match self.definitions.root_of(reference, scope, each) {
            Ok(root) => root,
            Err(problem) => return self.problems.push(problem),
        };
        let checked = match root {
            ReferenceRoot::Table { table, noun } => self.in_table(table, noun, reference, 0, found),
            ReferenceRoot::Each => check_part(reference, &["key", "value", "index"]),
            ReferenceRoot::Machine => check_machine_part(reference),
            ReferenceRoot::MachineNames | ReferenceRoot::Machines => self.in_machines(reference, found),
            ReferenceRoot::Instances => self.in_instances(reference, scope, found),
            ReferenceRoot::Text(_) | ReferenceRoot::Member(Member::Unread) => Ok(()),
            ReferenceRoot::Member(Member::Resource(index)) => {
                found.push(*index);
                self.check_output(*index, reference)
            }
            ReferenceRoot::Member(Member::Module { repetition, scopes }) => {
                self.in_module(*repetition, scopes, reference, found)
            }
        };
        let set_elsewhere = |name: &str| self.definitions.other_vars.contains(name);
        let excused = reference.optional
            || (scope == TOP && reference.root == "vars" && reference.name(0).is_some_and(set_elsewhere));
        self.problems.extend(checked.err().filter(|_| !excused));
    }

    fn in_table(
        &self,
        table: &BindingTable,
        what: &str,
        reference: &Reference,
        step: usize,
        found: &mut Vec<usize>,
    ) -> Result<()> {
        match reference.name(step) {
            Some(name) => found.push(self.binding_node(self.definitions.find(table, what, name, &reference.spot)?)),
            None => found.extend(table.values().map(|binding| self.binding_node(*binding))),
        }
        Ok(())
    }

    fn in_machines(&self, reference: &Reference, found: &mut Vec<usize>) -> Result<()> {
        let groups = match reference.name(0) {
            Some(name) => self.definitions.machine_groups(name, &reference.spot)?,
            None => (0..self.definitions.machines.groups.len()).collect(),
        };
        found.extend(groups.into_iter().map(|group| self.machine_node(group)));
        Ok(())
    }

    fn in_instances(&mut self, reference: &Reference, scope: usize, found: &mut Vec<usize>) -> Result<()> {
        let index = self.definitions.resource_named(reference.name(0), scope, &reference.spot)?;
        let position = self.read_everywhere.iter().position(|known| *known == index).unwrap_or_else(|| {
            self.read_everywhere.push(index);
            self.read_everywhere.len() - 1
        });
        found.extend([index, self.everywhere_node(position)]);
        let step = 1 + usize::from(self.definitions.resources[index].repetition() != Repetition::Single);
        let Some(name) = reference.name(step) else { return Ok(()) };
        self.definitions.machine_groups(name, &reference.spot)?;
        let output = reference.name(step + 1).filter(|_| self.definitions.machines.is_one(name));
        output.map_or(Ok(()), |output| self.check_output_name(index, output, reference))
    }

    fn in_module(
        &self,
        repetition: Repetition,
        scopes: &ByKey<usize>,
        reference: &Reference,
        found: &mut Vec<usize>,
    ) -> Result<()> {
        let (what, step) =
            (format!("output of `{}` named", reference.root), usize::from(repetition != Repetition::Single));
        let chosen: Vec<_> = match reference.name(0).filter(|_| repetition != Repetition::Single) {
            Some(key) => scopes.get(&Some(key.to_owned())).into_iter().collect(),
            None => scopes.values().collect(),
        };
        let outputs = chosen.into_iter().map(|scope| &self.definitions.scopes[*scope].outputs);
        outputs.into_iter().try_for_each(|table| self.in_table(table, &what, reference, step, found))
    }

    fn check_output(&self, index: usize, reference: &Reference) -> Result<()> {
        let resource = &self.definitions.resources[index];
        let keyed = resource.repetition() != Repetition::Single;
        let Some(name) = reference.name(usize::from(keyed)) else { return Ok(()) };
        let is_machine = resource.may_be_on_several() && self.definitions.machines.group_of(name).is_some();
        if is_machine { Ok(()) } else { self.check_output_name(index, name, reference) }
    }

    fn check_output_name(&self, index: usize, name: &str, reference: &Reference) -> Result<()> {
        let resource = &self.definitions.resources[index];
        let outputs = self.kinds[index].and_then(|kind| kind.outputs.as_ref());
        let Some(outputs) = outputs.filter(|outputs| !outputs.contains_key(name)) else { return Ok(()) };
        let problem = reference.spot.problem(format!("`{}` has no output `{name}`", resource.id));
        Err(suggest(problem, name, outputs.keys().map(String::as_str)))
    }

    /// The resources that an id means: `db`, a module `app` or `app[eu]`, or `app[eu].db`.
    fn depended_on(&self, NamedDependency { name, scope, spot }: &NamedDependency) -> Result<Vec<usize>> {
        let (scopes, mut scope, mut rest) = (&self.definitions.scopes, *scope, name.as_str());
        let missing = || spot.problem(format!("there is no resource `{name}`"));
        loop {
            let (id, after) = rest.split_at(rest.find(['[', '.']).unwrap_or(rest.len()));
            let members = &scopes[scope].members;
            let member = members.get(id);
            let instances = match member
                .ok_or_else(|| self.definitions.suggest(missing(), id, members.keys().map(String::as_str)))?
            {
                Member::Unread => return Ok(Vec::new()),
                Member::Resource(index) if after.is_empty() => return Ok(vec![*index]),
                Member::Resource(_) => return Err(missing().hint(format!("name the whole declaration: `{id}`"))),
                Member::Module { scopes: instances, .. } if after.is_empty() || instances.is_empty() => {
                    return Ok(instances.values().flat_map(|inner| scopes[*inner].resources.clone()).collect());
                }
                Member::Module { scopes: instances, .. } => instances,
            };
            let outer = scopes[scope].prefix.len();
            let own_name = |inner: usize| scopes[inner].prefix[outer..].strip_suffix('.').unwrap_or_default();
            (scope, rest) = instances
                .values()
                .find_map(|inner| Some((*inner, rest.strip_prefix(own_name(*inner))?)))
                .ok_or_else(missing)?;
            match rest.strip_prefix('.') {
                Some(inside) => rest = inside,
                None if rest.is_empty() => return Ok(scopes[scope].resources.clone().collect()),
                None => return Err(missing()),
            }
        }
    }

    /// A depth-first search that keeps its own stack, since a chain may be long.
    fn sort(&mut self) {
        let edges = std::mem::take(&mut self.edges);
        let (mut seen, mut open) = (vec![false; edges.len()], vec![false; edges.len()]);
        for start in 0..edges.len() {
            let (mut stack, mut next) = (Vec::new(), Some(start));
            loop {
                match next {
                    Some(node) if open[node] && self.problems.len() <= limits::PROBLEMS => {
                        let path: Vec<_> =
                            stack.iter().map(|(node, _)| *node).skip_while(|step| *step != node).collect();
                        self.report_cycle(&path);
                    }
                    Some(node) if open[node] => self.has_cycle = true,
                    Some(node) if !seen[node] => {
                        (seen[node], open[node]) = (true, true);
                        stack.push((node, edges[node].all()));
                    }
                    Some(_) => {}
                    None => {
                        let (finished, _) = stack.pop().expect("`next` came from the top of the stack");
                        open[finished] = false;
                        self.order.push(finished);
                    }
                }
                let Some((_, remaining)) = stack.last_mut() else { break };
                next = remaining.next();
            }
        }
        self.edges = edges;
    }

    fn report_cycle(&mut self, path: &[usize]) {
        const SHOWN: usize = 40;
        self.has_cycle = true;
        let mut names: Vec<_> = path.iter().chain(path.first()).map(|node| self.describe(*node).name).collect();
        if names.len() > SHOWN {
            let hidden = format!("({} more)", names.len() - SHOWN);
            names.splice(SHOWN / 2..names.len() - SHOWN / 2, [hidden]);
        }
        let problem = self.describe(path[0]).spot.problem(format!("dependency cycle: {}", names.join(" -> ")));
        self.problems.push(problem.hint("each needs the next; remove a reference, `depends_on` or `triggers` entry"));
    }

    fn describe(&self, node: usize) -> WrittenName {
        let Definitions { resources, bindings, machines, .. } = self.definitions;
        if let Some(resource) = resources.get(node) {
            return WrittenName { name: resource.id.clone(), spot: resource.spot.clone() };
        }
        if let Some(binding) = bindings.get(node - resources.len()) {
            return WrittenName { name: binding.label.clone(), spot: binding.node.spot.clone() };
        }
        if let Some(position) = node.checked_sub(self.everywhere_node(0)) {
            let WrittenName { name, spot } = self.describe(self.read_everywhere[position]);
            return WrittenName { name: format!("instances.{name}"), spot };
        }
        if let Some((module, _)) = node.checked_sub(self.module_node(0)).map(|module| &self.wide_modules[module]) {
            return WrittenName { name: module.name.clone(), spot: module.spot.clone() };
        }
        if let Some((lexicon, entry)) = node.checked_sub(self.endpoint_node(0)).map(|at| self.endpoints[at]) {
            return WrittenName {
                name: format!("lexicons.{lexicon}.endpoints.{}", entry.key),
                spot: entry.spot.clone(),
            };
        }
        let group = &machines.groups[node - self.machine_node(0)];
        WrittenName { name: format!("machines.{}", group.id), spot: group.spot.clone() }
    }

    /// A `--var` that the project neither declares nor mentions is a typing mistake.
    pub fn check_overrides(&mut self, also_read: &[usize]) {
        let (vars, bindings) = (&self.definitions.scopes[TOP].vars, &self.definitions.bindings);
        let is_undeclared = |index: usize| matches!(bindings[index].role, BindingRole::Undeclared);
        for (name, index) in vars.iter().filter(|(_, index)| is_undeclared(**index)) {
            let mut read = self.edges.iter().flat_map(Edges::all).chain(also_read.iter().copied());
            if bindings[*index].constant.get().is_none() && !read.any(|node| node == self.binding_node(*index)) {
                let declared = vars.iter().filter(|(_, index)| !is_undeclared(**index)).map(|(name, _)| name.as_str());
                let hint = did_you_mean(name, declared).unwrap_or_else(|| "declare it under `vars`".into());
                self.problems
                    .push(Problem::invalid(format!("`--var {name}` sets no variable of this project")).hint(hint));
            }
        }
    }
}
