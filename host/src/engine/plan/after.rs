//! Works out each change's `after`: the changes that it waits for, through any nodes that the plan leaves out.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::rc::Rc;

use super::node::{Node, NodeIndex};
use super::order::{Vertex, WaitGraph};
use crate::model::{Plan, WIDE_PLAN_FORMAT, declaration_id, enclosing_modules, set_name};

/// Every address is listed while that takes no more than this many entries in all, or [`FEW`] for each node.
const MOST_LISTED: usize = 1 << 14;
/// Beyond that, more than this many instances of one declaration or module are named as a set.
const FEW: usize = 32;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Name<'a> {
    Change(NodeIndex),
    Set { id: &'a str, machine: Option<&'a str> },
}

type Names<'a> = Rc<BTreeSet<Name<'a>>>;

pub(crate) struct AfterLists<'a> {
    nodes: &'a [Node],
    lists: Vec<Names<'a>>,
}

impl<'a> AfterLists<'a> {
    pub fn new(nodes: &'a [Node], edges: &WaitGraph, order: &[Vertex]) -> Self {
        Self::build(nodes, edges, order, MOST_LISTED.max(FEW * nodes.len()), |_| {}).unwrap_or_else(|| {
            let mut machines: HashMap<_, BTreeSet<_>> = HashMap::new();
            for (id, machine) in nodes.iter().filter(|node| node.action().is_some()).map(place) {
                machines.entry(id).or_default().insert(machine);
            }
            Self::build(nodes, edges, order, usize::MAX, |names| name_sets(names, nodes, &machines))
                .expect("there is no limit")
        })
    }

    /// None if it takes more than `limit` entries.
    fn build(
        nodes: &'a [Node],
        edges: &WaitGraph,
        order: &[Vertex],
        mut limit: usize,
        shorten: impl Fn(&mut BTreeSet<Name<'a>>),
    ) -> Option<Self> {
        let is_shown = |vertex: Vertex| nodes.get(vertex).is_some_and(|node| node.action().is_some());
        let mut lists: Vec<Names<'a>> = vec![Rc::default(); edges.waits.len()];
        for &vertex in order {
            let list = match edges.waits[vertex][..] {
                [] => continue,
                [only] if !is_shown(only) => lists[only].clone(),
                ref waits => {
                    let mut names = BTreeSet::new();
                    for &other in waits {
                        match is_shown(other) {
                            true => _ = names.insert(Name::Change(other)),
                            false => names.extend(lists[other].iter()),
                        }
                    }
                    shorten(&mut names);
                    Rc::new(names)
                }
            };
            if is_shown(vertex) || Rc::strong_count(&list) == 1 {
                limit = limit.checked_sub(list.len())?;
            }
            lists[vertex] = list;
        }
        Some(Self { nodes, lists })
    }

    pub fn of(&self, node: NodeIndex) -> Vec<String> {
        let spell = |name: &Name| match *name {
            Name::Change(other) => self.nodes[other].address().to_owned(),
            Name::Set { id, machine } => set_name(id, machine),
        };
        let mut names: Vec<_> = self.lists[node].iter().map(spell).collect();
        names.sort();
        names
    }

    pub fn names_sets(&self, node: NodeIndex) -> bool {
        matches!(self.lists[node].last(), Some(Name::Set { .. }))
    }
}

/// A node's id and machine, as a reader of the plan finds them.
fn place(node: &Node) -> (&str, &str) {
    let machine = &node.resource.machine.name;
    (declaration_id(node.address()), machine)
}

/// `machines` holds the machines on which each id has changes.
fn name_sets<'a>(names: &mut BTreeSet<Name<'a>>, nodes: &'a [Node], machines: &HashMap<&str, BTreeSet<&str>>) {
    if names.len() <= FEW {
        return;
    }
    let mut by_id: BTreeMap<&str, Vec<(Name, Option<&str>)>> = BTreeMap::new();
    for &name in names.iter() {
        let (id, machine) = match name {
            Name::Change(node) => {
                let (id, machine) = place(&nodes[node]);
                (id, Some(machine))
            }
            Name::Set { id, machine } => (id, machine),
        };
        by_id.entry(id).or_default().push((name, machine));
    }
    for (id, members) in by_id.into_iter().filter(|(_, members)| members.len() > FEW) {
        let (_, first) = members[0];
        let is_one_of_several = machines[id].len() > 1 && members.iter().all(|(_, machine)| *machine == first);
        members.iter().for_each(|(name, _)| _ = names.remove(name));
        names.insert(Name::Set { id, machine: first.filter(|_| is_one_of_several) });
    }
    name_modules(names, nodes);
}

/// Puts the innermost module that holds many of the names in their place.
fn name_modules<'a>(names: &mut BTreeSet<Name<'a>>, nodes: &'a [Node]) {
    let modules = |name: Name<'a>| match name {
        Name::Change(node) => enclosing_modules(place(&nodes[node]).0),
        Name::Set { id, .. } => enclosing_modules(id),
    };
    let mut counts = HashMap::<_, usize>::new();
    names.iter().flat_map(|name| modules(*name)).for_each(|module| *counts.entry(module).or_default() += 1);
    let shortened = |name: &Name<'a>| {
        modules(*name).rfind(|module| counts[module] > FEW).map_or(*name, |id| Name::Set { id, machine: None })
    };
    *names = names.iter().map(shortened).collect();
}

/// A wide plan that was approved in format 1, with every address listed, keeps that digest.
pub(crate) fn honour_listed_digest(plan: &mut Plan, nodes: &[Node], approved: &str) {
    if plan.format != WIDE_PLAN_FORMAT || plan.digest == approved {
        return;
    }
    let edges = WaitGraph::of(nodes);
    let lists = AfterLists::build(nodes, &edges, &edges.sorted(nodes), usize::MAX, |_| {}).expect("there is no limit");
    let shown = nodes.iter().enumerate().filter(|(_, node)| node.action().is_some());
    let indexes: HashMap<_, _> = shown.map(|(index, node)| (node.address(), index)).collect();
    if plan.digest_with(|change| Some(lists.of(indexes[change.address.as_str()]))) == approved {
        plan.digest = approved.into();
    }
}
