//! Splits a plan into ordered waves of independent parts, and checks a part against its plan.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use serde::Serialize;
use serde_json::json;

use super::{compare, cover};
use crate::model::{Action, Key, LOCAL, Plan, PlanChange, Problem, ProblemKind, Result, Snapshot};

/// Keeps a wave inside the job limits of CI matrices.
const MOST_PARTS: usize = 64;

#[derive(Debug, Serialize)]
pub struct Waves {
    format: u32,
    digest: String,
    /// Each starts once all parts of the one before have applied.
    waves: Vec<Wave>,
    /// Holes belong to no part, since they need another plan.
    deferred: Vec<String>,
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
        let (deferred, changes): (Vec<_>, Vec<_>) =
            plan.changes.iter().partition(|change| change.action == Action::Deferred);
        let mut levels: HashMap<&str, usize> = HashMap::new();
        let mut groups: BTreeMap<usize, BTreeMap<&str, Vec<String>>> = BTreeMap::new();
        // A rollout stays in one part, where one runner can stop it.
        let same_rollout =
            |a: &&PlanChange, b: &&PlanChange| a.rollout.is_some() && id_of(&a.address) == id_of(&b.address);
        for together in changes.chunk_by(same_rollout) {
            let upstream = together.iter().flat_map(|change| &change.after);
            let level = upstream.filter_map(|address| levels.get(address.as_str())).max().map_or(1, |level| level + 1);
            let first = together[0];
            let group = if first.rollout.is_none() && first.machine != LOCAL { &first.machine } else { &first.address };
            for change in together {
                levels.insert(&change.address, level);
                groups.entry(level).or_default().entry(group).or_default().push(change.address.clone());
            }
        }
        let wave = |(wave, groups): (usize, BTreeMap<_, _>)| {
            let groups: Vec<Vec<String>> = groups.into_values().collect();
            let parts = groups.chunks(groups.len().div_ceil(MOST_PARTS)).zip(1..);
            Wave {
                wave,
                parts: parts
                    .map(|(groups, n)| Part { part: format!("{wave}.{n}"), addresses: groups.concat() })
                    .collect(),
            }
        };
        let deferred = deferred.iter().map(|change| change.address.clone()).collect();
        Self { format: 1, digest: plan.digest.clone(), waves: groups.into_iter().map(wave).collect(), deferred }
    }

    pub(super) fn addresses(&self, name: &str) -> Result<BTreeSet<String>> {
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

/// An address without its machine and its last key.
fn id_of(address: &str) -> &str {
    let last_key_end = address.rfind(']').unwrap_or(0);
    let instance = address[last_key_end..].find('@').map_or(address, |at| &address[..last_key_end + at]);
    instance.strip_suffix(']').and_then(|keyed| keyed.rsplit_once('[')).map_or(instance, |(id, _)| id)
}

/// Checks that `fresh`, a plan of one part, does only what `approved` says and that its turn has come.
pub(super) fn check_part(approved: &Plan, part: &str, fresh: &Plan, state: &Snapshot, key: &Key) -> Result<()> {
    let addresses = Waves::of(approved).addresses(part)?;
    let all: HashMap<_, _> = approved.changes.iter().map(|change| (&change.address, change)).collect();
    let members = || addresses.iter().map(|address| all[address]);
    let is_done = |change: &PlanChange| match state.records.get(&change.address) {
        Some(record) => record.approval == approved.digest && record.pending.is_none(),
        None => matches!(change.action, Action::Delete | Action::Forget),
    };
    let mut earlier = members().flat_map(|change| &change.after).filter(|address| !addresses.contains(*address));
    if let Some(address) = earlier.find(|address| !all.get(address).is_some_and(|change| is_done(change))) {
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
        match now.get(address) {
            _ if serial != change.serial => found.push(format!("{address}: {}", compare::SPENT)),
            None if may_shrink || fresh.unplanned.contains_key(address) => {}
            None => found.push(format!("{address}: the approved {} is no longer needed", change.action.name())),
            Some(now) if now.action == Action::Deferred => {}
            Some(now) if may_shrink => {
                found.extend(cover::check(change, now, key).err().map(|why| format!("{address}: {why}")))
            }
            Some(now) => {
                // Its place among changes that have applied since is no longer part of it.
                let now = PlanChange {
                    after: change.after.clone(),
                    reason: change.reason.clone(),
                    drift: change.drift,
                    ..(*now).clone()
                };
                found.extend(compare::change_differences(change, &now));
            }
        }
    }
    if found.is_empty() { Ok(()) } else { Err(compare::moved_because(found)) }
}

fn setting_differences(approved: &Plan, fresh: &Plan) -> Vec<String> {
    let settings = |plan: &Plan| {
        let machines: BTreeMap<_, _> = fresh.machines.keys().map(|name| (name, plan.machines.get(name))).collect();
        let lexicons: BTreeMap<_, _> = fresh.lexicons.keys().map(|name| (name, plan.lexicons.get(name))).collect();
        json!({"stack": plan.stack, "environment": plan.environment, "lexicons": lexicons, "machines": machines})
    };
    compare::differences("", &settings(approved), &settings(fresh))
}
