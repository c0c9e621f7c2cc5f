//! Splits a plan into ordered waves of independent parts, and checks a part against its plan.

use std::collections::{BTreeMap, BTreeSet, HashMap, HashSet};

use serde::Serialize;
use serde_json::json;

use super::compare;
use super::within_approval;
use crate::engine::plan::endpoints::FROM_OUTPUTS;
use crate::model::{
    Action, Key, LOCAL, Machine, Plan, PlanChange, Problem, ProblemKind, Result, Snapshot, declaration_id, order_points,
};

/// Keeps a wave inside the job limits of CI matrices.
const MOST_PARTS: usize = 64;
const TOGETHER: &str = "applied_together";

#[derive(Debug, Serialize)]
pub struct Waves {
    format: u32,
    digest: String,
    /// Each starts once all parts of the one before have applied.
    waves: Vec<Wave>,
    /// Holes belong to no part, since they need another plan.
    deferred: Vec<String>,
    #[serde(skip)]
    together: BTreeSet<String>,
}

#[derive(Debug, Serialize)]
struct Wave {
    wave: usize,
    parts: Vec<Part>,
}

#[derive(Debug, Serialize)]
struct Part {
    /// `WAVE.PART`, for `apply --part`.
    part: String,
    addresses: Vec<String>,
}

impl Waves {
    pub fn of(plan: &Plan) -> Self {
        let is_deferred = |change: &PlanChange| change.action == Action::Deferred;
        let (points, triggering) = (order_points(&plan.changes), triggering_deletions(plan));
        let steps = points.iter().enumerate().filter_map(|(at, point)| Some((at, &plan.changes[point.change?])));
        let steps: Vec<_> = steps.filter(|(_, change)| !is_deferred(change)).collect();
        let (mut levels, mut reached) = (vec![0; points.len()], 0);
        let mut groups: BTreeMap<usize, BTreeMap<&str, Vec<String>>> = BTreeMap::new();
        // A rollout stays in one part, where one runner can stop it.
        let same_rollout = |(_, a): &(usize, &PlanChange), (_, b): &(usize, &PlanChange)| {
            a.rollout.is_some() && declaration_id(&a.address) == declaration_id(&b.address)
        };
        for together in steps.chunk_by(same_rollout) {
            let latest = |levels: &[usize], at: usize| points[at].after.iter().map(|&other| levels[other]).max();
            let (last, _) = together[together.len() - 1];
            for set in (std::mem::replace(&mut reached, last)..last).filter(|&at| points[at].change.is_none()) {
                levels[set] = latest(&levels, set).unwrap_or(0);
            }
            let level = together.iter().filter_map(|&(at, _)| latest(&levels, at)).max().unwrap_or(0) + 1;
            let (_, first) = together[0];
            let group = if first.rollout.is_none() && first.machine != LOCAL { &first.machine } else { &first.address };
            for &(at, change) in together {
                levels[at] = level;
                groups.entry(level).or_default().entry(group).or_default().push(change.address.clone());
            }
        }
        for groups in groups.values_mut() {
            // Each of them writes the record of what it triggers, which two runners cannot both hold.
            let shares = |_: &&str, group: &mut Vec<String>| group.iter().any(|at| triggering.contains(at.as_str()));
            let merged = groups.extract_if(.., shares).reduce(|(name, mut all), (_, group)| {
                all.extend(group);
                (name, all)
            });
            groups.extend(merged);
        }
        let together = together(plan);
        merge_parts_of(&together, &mut groups);
        let wave = |(groups, wave): (BTreeMap<_, _>, usize)| {
            let groups: Vec<Vec<String>> = groups.into_values().collect();
            let parts = groups.chunks(groups.len().div_ceil(MOST_PARTS)).zip(1..);
            Wave {
                wave,
                parts: parts
                    .map(|(groups, n)| Part { part: format!("{wave}.{n}"), addresses: groups.concat() })
                    .collect(),
            }
        };
        let deferred =
            plan.changes.iter().filter(|change| is_deferred(change)).map(|change| change.address.clone()).collect();
        Self {
            format: 1,
            digest: plan.digest.clone(),
            waves: groups.into_values().zip(1..).map(wave).collect(),
            deferred,
            together,
        }
    }

    /// What to plan for a part: its changes, and the unchanged resources that take objects over from them.
    pub(crate) fn scope(&self, name: &str) -> Result<BTreeSet<String>> {
        let addresses = self.addresses(name)?;
        let heirs = self.together.iter().filter(|address| !self.deferred.contains(address)).cloned();
        Ok(if addresses.is_disjoint(&self.together) { addresses } else { heirs.chain(addresses).collect() })
    }

    fn addresses(&self, name: &str) -> Result<BTreeSet<String>> {
        let parts = || self.waves.iter().flat_map(|wave| &wave.parts);
        let found = parts().find(|part| part.part == name).map(|part| part.addresses.iter().cloned().collect());
        found.ok_or_else(|| {
            let names: Vec<_> = parts().map(|part| part.part.as_str()).collect();
            let hint = if names.is_empty() {
                "it has no changes".into()
            } else {
                format!("its parts are {}", names.join(", "))
            };
            Problem::invalid(format!("the plan has no part `{name}`")).hint(hint)
        })
    }
}

/// Notes in the plan that these addresses cannot be applied apart. [`Plan`] is public and cannot gain a field, so the
/// list goes in the description of its first machine.
pub(crate) fn keep_together(plan: &mut Plan, addresses: &BTreeSet<&String>) {
    if !addresses.is_empty() {
        let first = plan.machines.keys().next().map_or(LOCAL, String::as_str).to_owned();
        plan.machines.entry(first).or_insert_with(|| json!(Machine::local()).into()).json[TOGETHER] = json!(addresses);
    }
}

fn together(plan: &Plan) -> BTreeSet<String> {
    let listed = plan.machines.values().find_map(|machine| machine.json[TOGETHER].as_array());
    listed.into_iter().flatten().filter_map(|address| Some(address.as_str()?.to_owned())).collect()
}

/// Puts the groups that have any of `together` into one. If those are in several waves, all between them joins too.
fn merge_parts_of(together: &BTreeSet<String>, waves: &mut BTreeMap<usize, BTreeMap<&str, Vec<String>>>) {
    let has_any = |group: &Vec<String>| group.iter().any(|address| together.contains(address));
    let levels: Vec<_> = waves.iter().filter(|(_, groups)| groups.values().any(has_any)).map(|(at, _)| *at).collect();
    let Some((&first, &last)) = levels.first().zip(levels.last()) else { return };
    let mut merged = Vec::new();
    for groups in waves.range_mut(first..=last).map(|(_, groups)| groups) {
        merged.extend(groups.extract_if(.., |_, group| first != last || has_any(group)).flat_map(|(_, group)| group));
    }
    waves.entry(first).or_default().insert(TOGETHER, merged);
    waves.retain(|_, groups| !groups.is_empty());
}

/// The deletions that a change to a declared resource waits for, unless both are on one machine and so in one group.
fn triggering_deletions(plan: &Plan) -> HashSet<&str> {
    #[derive(Clone, Copy, PartialEq)]
    enum Waiting<'a> {
        On(&'a str),
        Anywhere,
    }
    let points = order_points(&plan.changes);
    let (mut waiting, mut found) = (vec![None; points.len()], HashSet::new());
    for (at, point) in points.iter().enumerate().rev() {
        let passed_on = match point.change.map(|position| &plan.changes[position]) {
            None => waiting[at],
            Some(change) if matches!(change.action, Action::Delete | Action::Forget) => {
                let is_shared = waiting[at].is_some_and(|waiting| waiting != Waiting::On(&change.machine));
                found.extend(is_shared.then_some(change.address.as_str()));
                None
            }
            Some(change) if change.machine == LOCAL => Some(Waiting::Anywhere),
            Some(change) => Some(Waiting::On(&change.machine)),
        };
        let Some(passed_on) = passed_on else { continue };
        for &other in &point.after {
            let is_alike = waiting[other].is_none_or(|known| known == passed_on);
            waiting[other] = Some(if is_alike { passed_on } else { Waiting::Anywhere });
        }
    }
    found
}

/// A change outside the part that one of its changes waits for, and that is not done.
fn unmet_wait<'a>(plan: &'a Plan, part: &BTreeSet<String>, is_done: impl Fn(&PlanChange) -> bool) -> Option<&'a str> {
    let points = order_points(&plan.changes);
    let mut unmet: Vec<Option<&str>> = Vec::with_capacity(points.len());
    for point in &points {
        let mut upstream = point.after.iter().filter_map(|&other| unmet[other]);
        let own = match point.change.map(|position| &plan.changes[position]) {
            None => upstream.next(),
            Some(change) if part.contains(&change.address) => match upstream.next() {
                None => None,
                found => return found,
            },
            // Only a set can name a hole here, since whatever needs one is a hole itself.
            Some(change) => (change.action != Action::Deferred && !is_done(change)).then_some(change.address.as_str()),
        };
        unmet.push(own);
    }
    None
}

/// Checks that `fresh`, a plan of one part, does only what `approved` says and that its turn has come.
pub(crate) fn check_part(approved: &Plan, part: &str, fresh: &Plan, state: &Snapshot, key: &Key) -> Result<()> {
    let addresses = Waves::of(approved).addresses(part)?;
    let all: HashMap<_, _> = approved.changes.iter().map(|change| (&change.address, change)).collect();
    let members = || addresses.iter().map(|address| all[address]);
    let is_done = |change: &PlanChange| match state.records.get(&change.address) {
        Some(record) => record.approval == approved.digest && record.pending.is_none(),
        None => matches!(change.action, Action::Delete | Action::Forget),
    };
    if let Some(address) = unmet_wait(approved, &addresses, is_done) {
        let message = format!("part {part} waits for {address}, which has not been applied under this plan");
        return Err(Problem::new(ProblemKind::Moved, message).hint("apply the earlier waves first"));
    }
    if let Some(problem) = compare::other_key(approved, fresh) {
        return Err(problem);
    }
    let mut found = setting_differences(approved, fresh);
    let now: HashMap<_, _> = fresh.changes.iter().map(|change| (&change.address, change)).collect();
    found.extend(
        now.keys()
            .filter(|address| !addresses.contains(**address))
            .map(|address| format!("{address}: it is not in this part")),
    );
    for change in members() {
        let (address, may_shrink) = (&change.address, change.conditional || change.preview);
        let serial =
            std::iter::once(address).chain(&change.moved_from).map(|address| state.serial(address)).sum::<u64>();
        // An earlier part's deletion has noted that it triggers this one.
        let record = state.records.get(change.moved_from.as_ref().unwrap_or(address));
        let is_newly_owed = serial == change.serial + 1 && record.is_some_and(|record| record.owed);
        match now.get(address) {
            _ if serial != change.serial && !is_newly_owed => found.push(format!("{address}: {}", compare::SPENT)),
            None if may_shrink || fresh.unplanned.contains_key(address) => {}
            None => found.push(format!("{address}: the approved {} is no longer needed", change.action.name())),
            Some(now) if now.action == Action::Deferred => {}
            Some(now) if may_shrink => {
                found.extend(within_approval::check(change, now, key).err().map(|why| format!("{address}: {why}")))
            }
            Some(now) => {
                // Its place among changes that have applied since is no longer part of it.
                let now = PlanChange {
                    after: change.after.clone(),
                    reason: change.reason.clone(),
                    drift: change.drift,
                    serial: change.serial,
                    ..(*now).clone()
                };
                found.extend(compare::change_differences(change, &now));
            }
        }
    }
    if found.is_empty() { Ok(()) } else { Err(compare::moved_because(found)) }
}

fn setting_differences(approved: &Plan, fresh: &Plan) -> Vec<String> {
    // A part that does not write through endpoints from outputs has not looked for them.
    let is_unused_and_late = |name: &String| {
        let uses = |change: &PlanChange| {
            !matches!(change.action, Action::Deferred | Action::Forget) && change.kind.split('.').next() == Some(name)
        };
        let mut described = [approved, fresh].into_iter().filter_map(|plan| plan.lexicons.get(name));
        described.any(|lexicon| lexicon.bindings.json.get(FROM_OUTPUTS).is_some()) && !fresh.changes.iter().any(uses)
    };
    let settings = |plan: &Plan| {
        let mut machines: BTreeMap<_, _> =
            fresh.machines.keys().map(|name| (name, plan.machines.get(name).cloned())).collect();
        for fields in machines.values_mut().flatten().filter_map(|machine| machine.json.as_object_mut()) {
            fields.remove(TOGETHER);
        }
        let lexicons = fresh.lexicons.keys().map(|name| {
            let mut lexicon = plan.lexicons.get(name).cloned();
            if let Some(lexicon) = lexicon.as_mut().filter(|_| is_unused_and_late(name)) {
                for key in [FROM_OUTPUTS, "endpoints", "connections"] {
                    lexicon.bindings.json.as_object_mut().map(|bindings| bindings.remove(key));
                }
            }
            (name, lexicon)
        });
        let lexicons: BTreeMap<_, _> = lexicons.collect();
        json!({"stack": plan.stack, "environment": plan.environment, "lexicons": lexicons, "machines": machines})
    };
    compare::differences("", &settings(approved), &settings(fresh))
}
