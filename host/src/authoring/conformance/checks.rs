//! The checks, in the order of a project's life.

use std::collections::BTreeSet;
use std::time::Duration;

use super::scratch::{Scratch, Trial, complaint};
use super::step::CRASHED;
use super::{Check, CheckResult, Finding, SECRET_VARIABLE, manifest};
use crate::model::{Action, Event, Events, Exit, Json, Plan, Problem, Result, walk_json};

/// An apply is interrupted after each of its first writes in turn, up to this many.
const MOST_INTERRUPTIONS: usize = 12;
/// How many seconds to wait for commands that outlived an interrupted run.
const PATIENCE: usize = 120;

/// Tells `report` of each finding as it is made.
pub fn run(trial: &Trial<'_>, events: &Events, report: &mut dyn FnMut(Finding)) -> Result<()> {
    let manifest = &trial.lexicon.manifest;
    let mut kit = Kit { scratch: Scratch::new(trial)?, lexicon: &manifest.name };
    let warn = |message| events.emit(Event::Warning { address: None, message });
    let unfit = |why: String| Problem::invalid(format!("the example cannot be used: {why}"));
    let kinds = kit.scratch.run(&["lexicon", "test-step", "inspect"]).map_err(unfit)?;
    let kinds: BTreeSet<String> = serde_json::from_slice(&kinds).map_err(|error| unfit(error.to_string()))?;
    let all = manifest.kinds.keys().map(|kind| format!("{}.{kind}", manifest.name));
    let (tested, untested): (Vec<_>, Vec<_>) = all.partition(|kind| kinds.contains(kind));
    if tested.is_empty() {
        return Err(unfit(format!("it declares no resource of lexicon `{}`", manifest.name)));
    } else if !untested.is_empty() {
        warn(format!("not in the example, so not tested: {}", untested.join(", ")));
    }

    let mut say = |check, verdict| report(Finding { check, verdict });
    let first = kit.scratch.plan();
    say(Check::Manifest, none_of(manifest::faults(manifest, first.as_ref().ok())).into());
    match &first {
        Ok(first) if !kit.live(first, &mut say) => {
            let root = kit.scratch.keep();
            warn(format!("some of the example may still exist; its project and state are in {}", root.display()));
        }
        Ok(_) => {}
        Err(why) => {
            say(Check::Deterministic, CheckResult::Failed(format!("the first plan failed: {why}")));
            let rest = [Check::Applies, Check::Settles, Check::Unknowns, Check::Destroys, Check::Recovers];
            rest.into_iter().for_each(|check| say(check, CheckResult::Skipped("there is no plan".into())));
        }
    }
    say(Check::Secrets, kit.secrets(first.as_ref().ok()));
    Ok(())
}

fn none_of(faults: impl IntoIterator<Item = String>) -> Result<(), String> {
    let faults = Vec::from_iter(faults);
    if faults.is_empty() { Ok(()) } else { Err(faults.join("\n")) }
}

struct Kit<'a> {
    scratch: Scratch,
    lexicon: &'a str,
}

impl Kit<'_> {
    /// Returns whether all that was made is gone again.
    fn live(&mut self, first: &Plan, say: &mut impl FnMut(Check, CheckResult)) -> bool {
        let after = |check: Check| CheckResult::Skipped(format!("it can only be tried once {}", check.title()));
        say(Check::Deterministic, self.deterministic(first).into());
        let unknowns = self.unknowns();
        if first.changes.is_empty() {
            say(Check::Applies, CheckResult::Failed("the first plan is empty, so there is nothing to apply".into()));
            say(Check::Unknowns, unknowns.into());
            [Check::Settles, Check::Destroys, Check::Recovers]
                .into_iter()
                .for_each(|it| say(it, after(Check::Applies)));
            return true;
        }
        let applied = self.scratch.write("apply");
        say(Check::Applies, applied.clone().into());
        let settled = applied.clone().and_then(|()| self.settled());
        say(Check::Settles, if applied.is_ok() { settled.clone().into() } else { after(Check::Applies) });
        say(Check::Unknowns, unknowns.and_then(|()| if settled.is_ok() { self.unknowns() } else { Ok(()) }).into());
        let destroyed = self.destroyed(first);
        say(Check::Destroys, destroyed.clone().into());
        let recovery = match (&settled, &destroyed) {
            (Err(_), _) => after(Check::Settles),
            (_, Err(_)) => after(Check::Destroys),
            _ => self.recovers(first),
        };
        let is_clean = destroyed.is_ok() && !matches!(recovery, CheckResult::Failed(_));
        say(Check::Recovers, recovery);
        is_clean
    }

    fn deterministic(&mut self, first: &Plan) -> Result<(), String> {
        for _ in 0..2 {
            let again = self.scratch.plan()?;
            if again.digest != first.digest {
                let at = first_difference(&first.binding(), &again.binding());
                return Err(format!("two plans of the same project differ at {at}, so no approval would hold"));
            }
        }
        Ok(())
    }

    fn unknowns(&mut self) -> Result<(), String> {
        self.scratch.run(&["lexicon", "test-step", "unknowns", self.lexicon]).map(drop)
    }

    fn settled(&mut self) -> Result<(), String> {
        let plan = self.scratch.plan()?;
        self.scratch.run(&["output"])?;
        none_of(plan.changes.iter().map(|it| format!("{} is still planned to {}", it.address, it.action.name())))
    }

    /// With the records gone, whatever is still out there shows as something that need not be created.
    fn destroyed(&mut self, first: &Plan) -> Result<(), String> {
        self.scratch.write("destroy")?;
        let again = creations(&self.scratch.plan()?);
        none_of(creations(first).difference(&again).map(|thing| format!("{thing} is still there")))
    }

    fn recovers(&mut self, first: &Plan) -> CheckResult {
        for writes in 1..=MOST_INTERRUPTIONS {
            let recovered = self.recover_from(writes, first);
            // Even after a failure, to leave as little as possible behind.
            let destroyed = self.destroyed(first);
            match recovered.and_then(|was_cut| destroyed.map(|()| was_cut)) {
                Err(why) => return CheckResult::Failed(format!("after dying at write {writes}: {why}")),
                Ok(false) if writes == 1 => return CheckResult::Skipped("the example makes no writes".into()),
                Ok(false) => break,
                Ok(true) => {}
            }
        }
        CheckResult::Passed
    }

    /// False when the apply ended before it had made that many writes.
    fn recover_from(&mut self, writes: usize, first: &Plan) -> Result<bool, String> {
        let cut = self.scratch.output(&["lexicon", "test-step", "crash", self.lexicon, &writes.to_string()])?;
        match cut.status.code() {
            Some(0) => return Ok(false),
            Some(CRASHED) => {}
            _ => return Err(complaint(&cut)),
        }
        let written: Vec<String> = serde_json::Deserializer::from_slice(&cut.stdout).into_iter().flatten().collect();
        let done = first.changes.iter().filter(|change| {
            let made = written.iter().filter(|address| **address == change.address).count();
            change.action == Action::Create && made > 0 && made >= change.effects.len()
        });
        let done: BTreeSet<_> = done.map(|change| &change.address).collect();
        let plan = self.scratch.plan()?;
        let twice = plan.changes.iter().filter(|it| it.action == Action::Create && done.contains(&it.address));
        none_of(twice.map(|change| format!("{} was made, yet would be created a second time", change.address)))?;
        self.apply_once_unlocked()?;
        self.settled().map(|()| true)
    }

    fn apply_once_unlocked(&mut self) -> Result<(), String> {
        let mut waited = 0;
        loop {
            let output = self.scratch.output(&["apply", "--yes", "--allow-data-loss", "*"])?;
            match output.status.code() {
                Some(0) => return Ok(()),
                Some(code) if code == i32::from(Exit::Locked.code()) && waited < PATIENCE => waited += 1,
                _ => return Err(complaint(&output)),
            }
            std::thread::sleep(Duration::from_secs(1));
        }
    }

    fn secrets(&self, first: Option<&Plan>) -> CheckResult {
        let mut changes = first.iter().flat_map(|plan| &plan.changes);
        let is_given = changes
            .any(|change| change.kind.split('.').next() == Some(self.lexicon) && !change.desired.sensitive.is_empty());
        match none_of(self.scratch.canary.sightings.iter().cloned()) {
            Ok(()) if !(is_given && self.scratch.mentions(SECRET_VARIABLE)) => CheckResult::Skipped(format!(
                "no field of the example holds a secret that is bound to `env: {SECRET_VARIABLE}`"
            )),
            result => result.into(),
        }
    }
}

/// The resources, and the things inside them, that a plan would create.
fn creations(plan: &Plan) -> BTreeSet<String> {
    let mut things = BTreeSet::new();
    for change in &plan.changes {
        let entries = change.entries.iter().filter(|entry| entry.action == Action::Create);
        things.extend(entries.map(|entry| format!("{} of {}", entry.name, change.address)));
        if change.action == Action::Create && change.entries.is_empty() {
            things.insert(change.address.clone());
        }
    }
    things
}

fn first_difference(one: &Json, other: &Json) -> String {
    let mut deepest = String::new();
    walk_json(one, "", &mut |at, part| {
        let differs = (at.is_empty() || at.starts_with(&format!("{deepest}/"))) && other.pointer(at) != Some(part);
        if differs {
            deepest = at.into();
        }
        differs
    });
    deepest
}
