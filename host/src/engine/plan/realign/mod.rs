//! Gives resources their own records when addresses no longer do, mostly because the positions of a list have shifted.
//!
//! The records move within the planner's state. The apply stores that before it changes anything.

mod fleets;
mod instances;
mod modules;
mod moved;

use std::collections::{BTreeMap, BTreeSet};
use std::sync::Arc;

pub(crate) use fleets::{destination_to_record, member_to_record, realign_fleets};
pub(crate) use instances::realign_instances;
pub(crate) use moved::{as_recorded, realign_moved};

use super::planner::Planner;
use crate::model::{Snapshot, Stored, split_address};

/// For each address that gets another's record, the address that the record is under.
type Shifts = BTreeMap<String, String>;

/// What one walk has moved so far.
#[derive(Default)]
pub(crate) struct Realignment {
    stored_under: Shifts,
    /// The addresses at which the planner's state differs from what is stored.
    pub addresses: BTreeSet<String>,
    /// The fleets whose machines may have shifted, and are not known yet.
    open_fleets: BTreeSet<String>,
}

impl Realignment {
    pub fn former_address(&self, address: &str) -> Option<String> {
        self.stored_under.get(address).filter(|former| *former != address).cloned()
    }
}

/// Moves what can be moved before any output is known.
pub(crate) async fn realign_before_walk(planner: &mut Planner) {
    planner.realignment.open_fleets = fleets::positional(&planner.state);
    realign_fleets(planner);
    modules::realign_modules(planner).await;
}

fn shift(planner: &mut Planner, shifts: Shifts, adjust: impl Fn(&mut Arc<Stored>)) {
    if shifts.is_empty() {
        return;
    }
    let records = &mut planner.state.records;
    let mut moved: Vec<_> = shifts.iter().filter_map(|(new, old)| Some((new.clone(), records.remove(old)?))).collect();
    moved.iter_mut().for_each(|(_, record)| adjust(record));
    records.extend(moved);
    planner.index_records();
    let Realignment { stored_under, addresses, .. } = &mut planner.realignment;
    addresses.extend(shifts.iter().flat_map(|(new, old)| [new.clone(), old.clone()]));
    let traced: Vec<_> = shifts.into_iter().map(|(new, old)| (new, stored_under.remove(&old).unwrap_or(old))).collect();
    stored_under.extend(traced);
}

/// Where the record at `address` can wait for its removal.
fn spare_address(state: &Snapshot, address: &str) -> String {
    let machine = &address[split_address(address).0.len()..];
    let is_free = |spare: &String| !state.records.contains_key(&format!("{spare}{machine}"));
    KeyedName::in_address(&state.records[address].id, address).spare(is_free) + machine
}

/// A name such as `site[2]`, taken apart.
#[derive(Clone, Copy)]
struct KeyedName<'a> {
    list: &'a str,
    key: &'a str,
}

impl<'a> KeyedName<'a> {
    fn parse(name: &'a str) -> Self {
        let (list, key) = name.split_once('[').unwrap_or((name, ""));
        Self { list, key: key.strip_suffix(']').unwrap_or(key) }
    }

    /// The part of an address that comes before its machine.
    fn in_address(id: &'a str, address: &'a str) -> Self {
        let key = address.get(id.len()..).and_then(|rest| rest.strip_prefix('[')?.split_once(']'));
        Self { list: id, key: key.map_or("", |(key, _)| key) }
    }

    fn is_positional(self) -> bool {
        self.key.parse::<u64>().is_ok()
    }

    /// Where an item waits for its removal once another has its name, such as `site[0~old]`.
    fn spare(self, is_free: impl Fn(&String) -> bool) -> String {
        let counts = std::iter::once(String::new()).chain((2u64..).map(|count| count.to_string()));
        let mut names = counts.map(|count| format!("{}[{}~old{count}]", self.list, self.key));
        names.find(is_free).expect("there are only so many records")
    }
}
