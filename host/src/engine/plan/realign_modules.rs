//! Pairs the instances of a module with their own records after the positions of its list have shifted.
//!
//! An instance's key is part of the ids in it, so its records move together, and get the new ids.

use std::collections::{BTreeMap, BTreeSet};

use super::planner::Planner;
use super::realign::Shifts;
use crate::engine::invoke::value_difference::first_difference;
use crate::model::{Stored, Value};
use crate::project::Outputs;

/// The outermost module instance that an id or address lies in, such as `site[2]`, and the rest.
fn split(id: &str) -> Option<(&str, &str)> {
    id.find(']').map(|end| id.split_at(end + 1)).filter(|(_, rest)| rest.starts_with('.'))
}

fn module_of(instance: &str) -> &str {
    instance.split('[').next().unwrap_or(instance)
}

fn key_of(instance: &str) -> &str {
    instance[module_of(instance).len()..].trim_matches(['[', ']'])
}

fn is_positional(instance: &str) -> bool {
    key_of(instance).parse::<u64>().is_ok()
}

fn instance_of(id: &str) -> Option<&str> {
    split(id).map(|(instance, _)| instance)
}

/// For each module instance whose records belong elsewhere, where that is.
#[derive(Default)]
pub(crate) struct ModuleMoves(BTreeMap<String, String>);

impl ModuleMoves {
    /// An instance is known by the fields of its resources, as far as those need no output.
    pub fn find(planner: &Planner) -> Self {
        let (workspace, records) = (&planner.workspace, &planner.state.records);
        let mut free: BTreeSet<_> = records.values().filter_map(|record| instance_of(&record.id)).collect();
        let ids = workspace.project.declarations.iter().filter_map(|declaration| instance_of(&declaration.id));
        let lists: BTreeSet<_> = ids.chain(free.clone()).filter(|it| is_positional(it)).map(module_of).collect();
        let (mut declared, mut selected) = (BTreeMap::<&str, Vec<(&str, Value)>>::new(), BTreeSet::new());
        for (declaration, walked) in workspace.project.declarations.iter().zip(&planner.declarations) {
            let Some((module, _)) = split(&declaration.id).filter(|(it, _)| lists.contains(module_of(it))) else {
                continue;
            };
            selected.extend(planner.purpose.selector.may_select(&declaration.id, &declaration.tags).then_some(module));
            declared.entry(module).or_default().extend(walked.instances.iter().flatten().filter_map(|instance| {
                let desired = workspace.project.resolve(instance, &Outputs::default()).ok()?;
                Some((&instance.address[module.len()..], desired.without_secrets()))
            }));
        }
        let was_applied_as = |resources: &[(&str, Value)], module: &str| {
            let pairs = resources
                .iter()
                .filter_map(|(rest, desired)| Some((desired, records.get(&format!("{module}{rest}"))?)));
            let mut same =
                pairs.map(|(desired, record)| first_difference(desired, &record.declaration, &workspace.key).is_none());
            same.next() == Some(true) && same.all(|same| same)
        };
        declared.retain(|module, resources| !(was_applied_as(resources, module) && free.remove(module)));

        let mut moves = BTreeMap::new();
        for (&module, resources) in &declared {
            let fits = |old: &&str| {
                module_of(old) == module_of(module)
                    && (is_positional(old) || is_positional(module))
                    && was_applied_as(resources, old)
            };
            if let Some(old) = free.iter().copied().find(fits) {
                free.remove(old);
                moves.insert(old.to_owned(), module.to_owned());
            }
        }
        let is_selected =
            |(old, new): (&String, &String)| selected.contains(old.as_str()) || selected.contains(new.as_str());
        let concerned: BTreeSet<_> =
            moves.iter().filter(|pair| is_selected(*pair)).map(|(old, _)| module_of(old).to_owned()).collect();
        moves.retain(|old, _| concerned.contains(module_of(old)));

        let displaced: Vec<_> = moves.values().filter(|new| free.contains(new.as_str())).cloned().collect();
        for old in displaced {
            let (module, key) = (module_of(&old), key_of(&old));
            let spare = |attempt: usize| {
                format!("{module}[{key}~old{}]", if attempt > 1 { attempt.to_string() } else { String::new() })
            };
            let spare =
                (1..).map(spare).find(|spare| !free.contains(spare.as_str())).expect("there are only so many records");
            moves.insert(old, spare);
        }
        Self(moves)
    }

    pub fn shifts(&self, planner: &Planner) -> Shifts {
        planner.state.records.keys().filter_map(|address| Some((self.renamed(address)?, address.clone()))).collect()
    }

    /// Gives a record that has moved the new ids of itself and its neighbours.
    pub fn rename_in(&self, record: &mut Stored) {
        let rename = |id: String| self.renamed(&id).unwrap_or(id);
        record.id = rename(std::mem::take(&mut record.id));
        record.upstream = std::mem::take(&mut record.upstream).into_iter().map(rename).collect();
        record.notifies =
            std::mem::take(&mut record.notifies).into_iter().map(|(id, token)| (rename(id), token)).collect();
        if let Some(triggers) = &mut record.supplement.triggers {
            *triggers = std::mem::take(triggers).into_iter().map(|(id, scope)| (rename(id), scope)).collect();
        }
        if let Some(mark) = &mut record.supplement.rollout {
            mark.awaited = std::mem::take(&mut mark.awaited).into_iter().map(rename).collect();
        }
    }

    fn renamed(&self, id: &str) -> Option<String> {
        let (module, rest) = split(id)?;
        Some(format!("{}{rest}", self.0.get(module)?))
    }
}
