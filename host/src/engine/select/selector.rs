//! The one predicate that bounds a run's probes, connections and writes.

use std::collections::BTreeSet;

use crate::model::{Machine, Problem, Problems, Selection, did_you_mean};

#[derive(Clone, Default)]
pub(crate) struct Selector {
    pub selection: Selection,
    /// Narrows it further to these addresses and ids, for a later round or one part of a plan.
    pub only: Option<BTreeSet<String>>,
    /// A part lists only addresses, so one that is also an id does not stand for that id's other instances.
    pub is_part: bool,
    /// Selects nothing, so that outputs are only read.
    pub nothing: bool,
}

/// What the predicate looks at.
#[derive(Clone, Copy)]
pub(crate) struct Selectable<'a> {
    pub address: &'a str,
    pub id: &'a str,
    pub tags: &'a [String],
    pub machine: &'a Machine,
}

impl Selector {
    pub fn is_everything(&self) -> bool {
        !self.nothing && self.only.is_none() && self.selection == Selection::default()
    }

    pub fn selects(&self, candidate: Selectable) -> bool {
        let Selectable { address, id, tags, machine } = candidate;
        self.admits(id, tags)
            && self.only.as_ref().is_none_or(|only| only.contains(address) || (!self.is_part && only.contains(id)))
            && any_or_none(&self.selection.resources, |pattern| names(pattern, address))
            && !self.selection.exclude.iter().any(|pattern| names(pattern, address))
            && self.selects_machine(machine)
    }

    pub fn selects_machine(&self, machine: &Machine) -> bool {
        any_or_none(&self.selection.machines, |wanted| is_machine(wanted, machine))
    }

    /// Whether any instance of a declaration could be selected, before its instances are known.
    pub fn may_select(&self, id: &str, tags: &[String]) -> bool {
        let extends_id =
            |text: &str| text.strip_prefix(id).is_some_and(|rest| rest.is_empty() || rest.starts_with(['[', '@']));
        let could_name = |pattern: &String| match pattern.split_once(['*', '?']) {
            Some((start, _)) => id.starts_with(start) || extends_id(start),
            None => names(pattern, id) || extends_id(pattern),
        };
        let listed = |only: &BTreeSet<String>| {
            only.range(id.to_owned()..).take_while(|name| name.starts_with(id)).any(|name| extends_id(name))
        };
        self.admits(id, tags)
            && self.only.as_ref().is_none_or(listed)
            && any_or_none(&self.selection.resources, could_name)
            && !self.selection.exclude.iter().any(|pattern| names(pattern, id))
    }

    fn admits(&self, id: &str, tags: &[String]) -> bool {
        !self.nothing
            && any_or_none(&self.selection.tags, |tag| tags.contains(tag))
            && self.selection.cone.as_ref().is_none_or(|cone| cone.ids.contains(id))
    }

    /// Refuses a filter that matches none of `all`, and filters that match nothing together.
    /// `unexpanded` holds the ids and tags of declarations whose instances are not known yet.
    pub fn check(&self, all: &[Selectable], unexpanded: &[(&str, &[String])]) -> Problems {
        let Selection { resources, tags, machines, exclude, .. } = &self.selection;
        let matches = |selection: Selection| {
            let selector = Selector { selection, ..Self::default() };
            all.iter().any(|candidate| selector.selects(*candidate))
                || unexpanded.iter().any(|(id, tags)| selector.may_select(id, tags))
        };
        let mut problems = Problems::default();
        let mut refuse = |flag: &str, typed: &str, known: Vec<&str>| {
            let hint = did_you_mean(typed, known).unwrap_or_else(|| "`lectern graph` lists the resources".into());
            problems.0.push(Problem::invalid(format!("`{flag} {typed}` matches nothing")).hint(hint));
        };
        for (flag, pattern) in resources.iter().map(|p| ("-r", p)).chain(exclude.iter().map(|p| ("--exclude", p))) {
            if !matches(Selection { resources: vec![pattern.clone()], ..Selection::default() }) {
                refuse(flag, pattern, all.iter().map(|candidate| candidate.id).collect());
            }
        }
        for tag in tags.iter().filter(|tag| !matches(Selection { tags: vec![tag.to_string()], ..Selection::default() }))
        {
            refuse("-t", tag, all.iter().flat_map(|candidate| candidate.tags).map(String::as_str).collect());
        }
        for name in machines
            .iter()
            .filter(|name| !matches(Selection { machines: vec![name.to_string()], ..Selection::default() }))
        {
            refuse("-m", name, all.iter().map(|candidate| candidate.machine.name.as_str()).collect());
        }
        let filters = Selection { cone: None, ..self.selection.clone() };
        if problems.0.is_empty() && filters != Selection::default() && !matches(filters) {
            let hint = "a resource must match each of -r, -t and -m that is given, and no --exclude";
            problems.0.push(Problem::invalid("the selection matches nothing").hint(hint));
        }
        problems
    }
}

fn any_or_none(filters: &[String], matches: impl FnMut(&String) -> bool) -> bool {
    filters.is_empty() || filters.iter().any(matches)
}

fn is_machine(wanted: &str, machine: &Machine) -> bool {
    names(wanted, &machine.name) || machine.tags.iter().any(|tag| tag == wanted)
}

/// Whether `pattern` names `address`, or the declaration or a module that it belongs to.
/// Only `*` and `?` are special, since brackets are part of addresses.
pub fn names(pattern: &str, address: &str) -> bool {
    let mut in_key = false;
    let boundaries = address.char_indices().filter_map(|(at, c)| {
        let is_boundary = !in_key && matches!(c, '.' | '[' | '@');
        in_key = (in_key || c == '[') && c != ']';
        is_boundary.then_some(at)
    });
    let pattern = wildmatch::WildMatch::new(pattern);
    boundaries.chain([address.len()]).any(|end| pattern.matches(&address[..end]))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_pattern_names_whole_parts_of_an_address() {
        for pattern in ["app", "app[eu]", "app[eu].conf", "app[eu].conf[a.b]", "app[*].conf", "*@web1", "a?p", "*"] {
            assert!(names(pattern, "app[eu].conf[a.b]@web1"), "{pattern}");
        }
        for pattern in ["ap", "conf", "app[e]", "app[eu].conf[a", "*@web", "app[us]*"] {
            assert!(!names(pattern, "app[eu].conf[a.b]@web1"), "{pattern}");
        }
    }
}
