//! What depends on what. Resources, named values and machines are all nodes, so a cycle through any of them is
//! found; then the others are folded into edges between resources.

use std::collections::{BTreeMap, BTreeSet};

use super::expand::Shape;
use super::expression::Reference;
use super::lookup::{check_machine_part, check_part};
use super::machine::Targets;
use super::node::Node;
use super::resource::{Mention, Resource};
use super::scope::{Definitions, Frame, Member, Role, Root, TOP, Table};
use super::source::{Spot, suggest};
use crate::model::{Kind, Problem, Result, did_you_mean};

/// Each node is a position: resources first, then bindings, then machines.
pub struct Graph<'a> {
    definitions: &'a Definitions,
    /// Of each resource.
    kinds: &'a [Option<&'a Kind>],
    pub problems: Vec<Problem>,
    edges: Vec<Edges>,
    /// Every node, after all that it depends on.
    order: Vec<usize>,
    /// The resources that each other node reads.
    folded: Vec<Vec<usize>>,
    pub has_cycle: bool,
}

#[derive(Clone, Default)]
pub struct Edges {
    pub reads: Vec<usize>,
    pub expansion_reads: Vec<usize>,
    pub depends_on: Vec<usize>,
    pub triggers: Vec<usize>,
}

impl Edges {
    fn all(&self) -> impl Iterator<Item = usize> {
        [&self.reads, &self.expansion_reads, &self.depends_on, &self.triggers].into_iter().flatten().copied()
    }
}

impl<'a> Graph<'a> {
    pub fn build(definitions: &'a Definitions, kinds: &'a [Option<&'a Kind>]) -> Self {
        let (edges, order, folded) = Default::default();
        let mut graph = Self { definitions, kinds, problems: Vec::new(), edges, order, folded, has_cycle: false };
        for resource in &definitions.resources {
            let edges = graph.resource_edges(resource);
            graph.edges.push(edges);
        }
        for binding in &definitions.bindings {
            let Frame { scope, each } = &binding.frame;
            let mut reads = graph.reads(&binding.node, *scope, each.is_some());
            // A module's keys are known, but the values beside them may come from outputs.
            let origin = each.as_ref().filter(|each| !each.value.is_known()).and_then(|each| each.origin.as_ref());
            reads.extend(origin.map(|origin| graph.reads(origin, *scope, false)).unwrap_or_default());
            graph.edges.push(Edges { reads, ..Edges::default() });
        }
        for group in &definitions.machines.groups {
            let reads = graph.reads(&group.body, TOP, group.expansion.repeater().is_some());
            graph.edges.push(Edges { reads, ..Edges::default() });
        }
        graph.sort();
        graph.folded = vec![Vec::new(); graph.edges.len()];
        for node in graph.order.clone().into_iter().filter(|node| *node >= definitions.resources.len()) {
            graph.folded[node] = graph.fold(graph.edges[node].all());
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

    pub fn edges(&self, resource: usize) -> &Edges {
        &self.edges[resource]
    }

    pub fn binding_node(&self, binding: usize) -> usize {
        self.definitions.resources.len() + binding
    }

    pub fn machine_node(&self, group: usize) -> usize {
        self.binding_node(self.definitions.bindings.len()) + group
    }

    /// The resources that these nodes are or read.
    pub fn fold(&self, nodes: impl IntoIterator<Item = usize>) -> Vec<usize> {
        let mut resources = BTreeSet::new();
        for node in nodes {
            resources.extend(&self.folded[node]);
            resources.extend((node < self.definitions.resources.len()).then_some(node));
        }
        resources.into_iter().collect()
    }

    fn resource_edges(&mut self, resource: &Resource) -> Edges {
        let (scope, has_each) = (resource.scope, resource.shape() != Shape::Single);
        let mut edges = Edges::default();
        edges.reads.extend(resource.with().map(|with| self.reads(with, scope, has_each)).unwrap_or_default());
        for template in resource.templates.iter().filter_map(|name| self.definitions.loaded_template(name)) {
            template.references(&mut |reference| self.follow(reference, scope, has_each, &mut edges.reads));
        }
        let machine = match &resource.targets {
            Targets::Computed(node) => Some(node),
            _ => None,
        };
        let deciding =
            [(resource.expansion.repeater(), false), (resource.expansion.when.as_ref(), has_each), (machine, has_each)];
        for (node, has_each) in deciding {
            edges.expansion_reads.extend(node.map(|node| self.reads(node, scope, has_each)).unwrap_or_default());
        }
        let groups = resource.targets.groups(&self.definitions.machines).into_iter();
        edges.expansion_reads.extend(groups.map(|group| self.machine_node(group)));
        for (mentions, found) in
            [(&resource.depends_on, &mut edges.depends_on), (&resource.triggers, &mut edges.triggers)]
        {
            for mention in mentions {
                found
                    .extend(self.mentioned(mention).map_err(|problem| self.problems.push(problem)).unwrap_or_default());
            }
        }
        edges
    }

    /// The nodes that the expressions in `node` refer to.
    pub fn reads(&mut self, node: &Node, scope: usize, has_each: bool) -> Vec<usize> {
        let mut found = Vec::new();
        node.references(&mut |reference| self.follow(reference, scope, has_each, &mut found));
        found
    }

    fn follow(&mut self, reference: &Reference, scope: usize, has_each: bool, found: &mut Vec<usize>) {
        let root = match self.definitions.root_of(reference, scope, has_each) {
            Ok(root) => root,
            Err(problem) => return self.problems.push(problem),
        };
        let checked = match root {
            Root::Table(table, what) => self.in_table(table, what, reference, 0, found),
            Root::Each => check_part(reference, &["key", "value", "index"]),
            Root::Machine => check_machine_part(reference),
            Root::Text(_) | Root::Member(Member::Unread) => Ok(()),
            Root::Member(Member::Resource(index)) => {
                found.push(*index);
                self.check_output(*index, reference)
            }
            Root::Member(Member::Module(shape, scopes)) => self.in_module(*shape, scopes, reference, found),
        };
        let set_elsewhere = |name: &str| self.definitions.other_vars.contains(name);
        let excused = reference.optional
            || (scope == TOP && reference.root == "vars" && reference.name(0).is_some_and(set_elsewhere));
        self.problems.extend(checked.err().filter(|_| !excused));
    }

    fn in_table(
        &self,
        table: &Table,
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

    fn in_module(
        &self,
        shape: Shape,
        scopes: &BTreeMap<String, usize>,
        reference: &Reference,
        found: &mut Vec<usize>,
    ) -> Result<()> {
        let (what, step) = (format!("output of `{}` named", reference.root), usize::from(shape != Shape::Single));
        let chosen: Vec<_> = match reference.name(0).filter(|_| shape != Shape::Single) {
            Some(key) => scopes.get(key).into_iter().collect(),
            None => scopes.values().collect(),
        };
        let outputs = chosen.into_iter().map(|scope| &self.definitions.scopes[*scope].outputs);
        outputs.into_iter().try_for_each(|table| self.in_table(table, &what, reference, step, found))
    }

    fn check_output(&self, index: usize, reference: &Reference) -> Result<()> {
        let resource = &self.definitions.resources[index];
        let Some(outputs) = self.kinds[index].and_then(|kind| kind.outputs.as_ref()) else { return Ok(()) };
        let keyed = resource.shape() != Shape::Single;
        let Some(name) = reference.name(usize::from(keyed)) else { return Ok(()) };
        let is_machine = resource.targets.may_be_several() && self.definitions.machines.group_of(name).is_some();
        if outputs.contains_key(name) || is_machine {
            return Ok(());
        }
        let problem = reference.spot.problem(format!("`{}` has no output `{name}`", resource.id));
        Err(suggest(problem, name, outputs.keys().map(String::as_str)))
    }

    /// The resources that an id means: `db`, a module `app` or `app[eu]`, or `app[eu].db`.
    fn mentioned(&self, Mention { name, scope, spot }: &Mention) -> Result<Vec<usize>> {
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
                Member::Module(_, instances) if after.is_empty() || instances.is_empty() => {
                    return Ok(instances.values().flat_map(|inner| scopes[*inner].resources.clone()).collect());
                }
                Member::Module(_, instances) => instances,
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
                    Some(node) if open[node] && self.problems.len() <= super::limits::PROBLEMS => {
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
        let mut names: Vec<_> = path.iter().chain(path.first()).map(|node| self.describe(*node).0).collect();
        if names.len() > SHOWN {
            let hidden = format!("({} more)", names.len() - SHOWN);
            names.splice(SHOWN / 2..names.len() - SHOWN / 2, [hidden]);
        }
        let problem = self.describe(path[0]).1.problem(format!("dependency cycle: {}", names.join(" -> ")));
        self.problems.push(problem.hint("each needs the next; remove a reference, `depends_on` or `triggers` entry"));
    }

    fn describe(&self, node: usize) -> (String, &'a Spot) {
        let Definitions { resources, bindings, machines, .. } = self.definitions;
        if let Some(resource) = resources.get(node) {
            return (resource.id.clone(), &resource.spot);
        }
        if let Some(binding) = bindings.get(node - resources.len()) {
            return (binding.label.clone(), &binding.node.spot);
        }
        let group = &machines.groups[node - self.machine_node(0)];
        (format!("machines.{}", group.id), &group.spot)
    }

    /// A `--var` that the project neither declares nor mentions is a typing mistake.
    pub fn check_overrides(&mut self, also_read: &[usize]) {
        let (vars, bindings) = (&self.definitions.scopes[TOP].vars, &self.definitions.bindings);
        let is_undeclared = |index: usize| matches!(bindings[index].role, Role::Undeclared);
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
