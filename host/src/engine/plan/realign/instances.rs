//! Pairs a declaration's instances with their own records when addresses no longer do: after the positions of a
//! list have shifted, or after an id has changed its kind.

use std::collections::{BTreeSet, HashMap, VecDeque};
use std::sync::Arc;

use super::{KeyedName, Shifts, shift, spare_address};
use crate::engine::invoke::calls;
use crate::engine::invoke::calls::in_batches;
use crate::engine::invoke::question::Question;
use crate::engine::invoke::resource::Resource;
use crate::engine::plan::planner::Planner;
use crate::engine::select::selector::{Selectable, Selector};
use crate::model::{Stored, Value, split_address, tracks_objects};
use crate::project::{DeclarationIndex, ResourceInstance};

/// Gives each instance its own record, and returns the fields that were resolved to tell.
pub(crate) async fn realign_instances(
    planner: &mut Planner,
    index: DeclarationIndex,
    instances: &[ResourceInstance],
) -> HashMap<String, Value> {
    let (project, purpose) = (&planner.workspace.project, &planner.purpose);
    let (declaration, mut resolved) = (&project.declarations[index], HashMap::new());
    if !purpose.selector.may_select(&declaration.id, &declaration.tags) || purpose.operation.is_some() {
        return resolved;
    }
    if is_positional(planner, &declaration.id, instances) {
        let resolve = |one: &ResourceInstance| {
            Some((one.address.clone(), project.resolve(one, &planner.outputs.by_instance).ok()?))
        };
        resolved.extend(instances.iter().filter_map(resolve));
    }
    let shifts = find(planner, index, instances, &resolved).await;
    shift(planner, shifts, |_| {});
    resolved
}

/// Whether [`find`] needs the declaration's resolved fields.
fn is_positional(planner: &Planner, id: &str, instances: &[ResourceInstance]) -> bool {
    let recorded = planner.recorded_by_id.get(id).into_iter().flatten();
    let mut addresses = recorded.clone().chain(instances.iter().map(|instance| &instance.address));
    recorded.count() > 0 && addresses.any(|address| has_position(id, address))
}

fn has_position(id: &str, address: &str) -> bool {
    KeyedName::in_address(id, address).is_positional()
}

/// `desired` holds the fields of the instances by address, where the declaration is positional.
async fn find(
    planner: &Planner,
    index: DeclarationIndex,
    instances: &[ResourceInstance],
    desired: &HashMap<String, Value>,
) -> Shifts {
    let (workspace, records) = (&planner.workspace, &planner.state.records);
    let declaration = &workspace.project.declarations[index];
    let Some(lexicon) = workspace.bound(&declaration.lexicon) else { return Shifts::new() };
    let kind = format!("{}.{}", declaration.lexicon, declaration.kind);
    let mut shifts = Shifts::new();
    if !desired.is_empty() {
        let recorded = planner.recorded_by_id.get(&declaration.id).into_iter().flatten();
        let free = recorded.filter(|address| records[*address].kind == kind && !planner.moves.is_taken(address));
        let mut pairing = Pairing { planner, id: &declaration.id, free: free.collect(), shifts };
        let open = pairing.by_declaration(instances, desired);
        if pairing.may_match_claims(&open) {
            let question = |instance: &&ResourceInstance| {
                let resource = Resource::declared(&workspace.project, (*instance).clone(), None);
                Question::new(Arc::new(resource), lexicon.clone(), desired[&instance.address].clone())
            };
            // The walk reports any problem.
            let found = in_batches(open.iter().map(question).collect(), |batch| calls::inspect(workspace, batch)).await;
            let claims = found.into_iter().map(|found| found.map(|found| found.claims).unwrap_or_default());
            pairing.by_claims(open.into_iter().zip(claims).collect());
        }
        shifts = pairing.shifts;
    }

    let tracks = |kind: &str| lexicon.kind(kind).is_ok_and(tracks_objects);
    let hands_over = |record: &Stored| {
        let former = record.kind.split_once('.').filter(|(of, _)| *of == declaration.lexicon);
        record.kind != kind && tracks(&declaration.kind) && former.is_some_and(|(_, kind)| tracks(kind))
    };
    let moved: BTreeSet<_> = shifts.values().cloned().collect();
    for ResourceInstance { address, .. } in instances.iter().filter(|instance| !moved.contains(&instance.address)) {
        let Some(record) = records.get(address) else { continue };
        if shifts.contains_key(address) || hands_over(record) {
            shifts.insert(spare_address(&planner.state, address), address.clone());
        }
    }

    let (id, tags, selector) = (&declaration.id, &declaration.tags, &planner.purpose.selector);
    let whole = Selector { only: None, ..selector.clone() };
    let involved: BTreeSet<_> = shifts.iter().flat_map(|(new, old)| [new, old]).collect();
    let is_selected = |instance: &ResourceInstance| {
        let (address, machine) = (&instance.address, instance.member());
        involved.contains(address) && whole.selects(Selectable { address, id, tags, machine })
    };
    if !shifts.is_empty() && instances.iter().any(is_selected) { shifts } else { Shifts::new() }
}

struct Pairing<'a> {
    planner: &'a Planner,
    id: &'a str,
    /// The records that no instance has been paired with.
    free: BTreeSet<&'a String>,
    shifts: Shifts,
}

impl<'a> Pairing<'a> {
    fn record(&self, address: &str) -> &'a Stored {
        &self.planner.state.records[address]
    }

    fn pair(&mut self, instance: &ResourceInstance, address: &String) -> bool {
        let (record, machine) = (self.record(address), &instance.machine);
        let fits = record.machine == machine.name
            && split_address(address).1 == split_address(&instance.address).1
            && record.machine_identity == machine.identity
            && [address, &instance.address].iter().any(|address| has_position(self.id, address));
        if !(fits || *address == instance.address) || !self.free.remove(address) {
            return false;
        }
        if *address != instance.address {
            self.shifts.insert(instance.address.clone(), address.clone());
        }
        true
    }

    /// Pairs the items that did not change, and gives the others.
    fn by_declaration<'i>(
        &mut self,
        instances: &'i [ResourceInstance],
        desired: &HashMap<String, Value>,
    ) -> Vec<&'i ResourceInstance> {
        let mut open: Vec<_> = instances.iter().filter(|instance| desired.contains_key(&instance.address)).collect();
        open.retain(|instance| {
            let (own, desired) = (&instance.address, &desired[&instance.address]);
            let is_applied = |applied: &Value| applied == desired || *applied == desired.without_secrets();
            !(self.free.contains(own) && is_applied(&self.record(own).declaration) && self.pair(instance, own))
        });
        let mut alike = HashMap::<_, VecDeque<_>>::new();
        for &address in &self.free {
            let record = self.record(address);
            alike.entry((record.machine.clone(), record.declaration.json.to_string())).or_default().push_back(address);
        }
        open.retain(|instance| {
            let desired = Some(&desired[&instance.address]).filter(|desired| desired.is_known());
            let key =
                desired.map(|desired| (instance.machine.name.clone(), desired.without_secrets().json.to_string()));
            let twin = key.and_then(|key| alike.get_mut(&key)?.pop_front());
            !twin.is_some_and(|address| self.pair(instance, address))
        });
        open
    }

    fn may_match_claims(&self, open: &[&ResourceInstance]) -> bool {
        let is_foreign = |address: &&String| open.len() > 1 || open.iter().any(|one| one.address != **address);
        self.free.iter().any(|address| is_foreign(address) && !self.record(address).claims.is_empty())
    }

    fn by_claims(&mut self, mut open: Vec<(&ResourceInstance, Vec<String>)>) {
        open.retain(|(instance, claims)| {
            let own = &instance.address;
            let holds_one = || self.record(own).claims.iter().any(|claim| claims.contains(claim));
            !(self.free.contains(own) && holds_one() && self.pair(instance, own))
        });
        let mut holders = HashMap::new();
        for &address in &self.free {
            let record = self.record(address);
            holders.extend(record.claims.iter().map(|claim| ((record.machine.clone(), claim.clone()), address)));
        }
        for (instance, claims) in open {
            let mut earlier =
                claims.into_iter().filter_map(|claim| holders.get(&(instance.machine.name.clone(), claim)));
            _ = earlier.any(|address| self.pair(instance, address));
        }
    }
}
