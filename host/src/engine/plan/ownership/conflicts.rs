//! Finds declarations that would undo each other on every apply.

use std::collections::BTreeSet;

use super::names;
use super::party::{Hold, Party, Wanted};
use crate::model::{Contents, Object, Problem};

const ONE_MANAGER: &str = "only one resource can manage it";
const CHANGE_ONE: &str = "change one of them; if it only goes along with something else, keep that too";

/// The problems, each with the party to blame. Those that `is_final` rejects will be planned again first.
pub(super) fn find(parties: &[Party], wanted: &Wanted, is_final: impl Fn(usize) -> bool) -> Vec<(usize, Problem)> {
    let (mut problems, mut reported) = (Vec::new(), BTreeSet::new());
    for (index, party) in parties.iter().enumerate() {
        let Some(report) = party.report.filter(|_| is_final(index)) else { continue };
        let is_rival = |hold: &Hold| {
            let other = &parties[hold.party];
            let writes = |party: &Party| party.has_effects && party.planned().is_some();
            // A shared claim has its own message, and two that both have their way are no fight.
            hold.party != index
                && other.is_declared()
                && is_final(hold.party)
                && (writes(party) || writes(other))
                && !party.claims.iter().any(|claim| other.claims.contains(claim))
        };
        let mut refuse = |rival: Hold, what: String, hint: &str| {
            if reported.insert((index.min(rival.party), index.max(rival.party))) {
                let message = format!("{} and {} {what}", parties[rival.party].address, party.address);
                let blamed = if party.planned().is_some() { index } else { rival.party };
                problems.push((blamed, Problem::invalid(message).hint(hint)));
            }
        };
        for (name, object) in &report.objects {
            let (key, shown) = (wanted.key(name), shown(name));
            for rival in wanted.at(&key).filter(is_rival) {
                if let Some(what) = disagreement(object, rival.object) {
                    refuse(rival, format!("both {what} {shown}"), ONE_MANAGER);
                }
            }
            if object.contents == Contents::Whole {
                for rival in wanted.within(&key).filter(is_rival) {
                    let hint = format!(
                        "{} writes all of it: declare the edit in its content, or set `lifecycle: {{ ignore: [content] }}` on it",
                        party.address
                    );
                    refuse(rival, format!("would undo each other's changes to {shown}"), &hint);
                }
            }
            let place = names::place(&key);
            let blocks = |rival: &Hold| match object.redirects {
                true => rival.object.is_managed() && names::place(&wanted.key(rival.name)) == place,
                false => !rival.object.redirects || names::place(&wanted.key(rival.name)) != place,
            };
            for rival in other_forms(wanted, &key).filter(is_rival).filter(blocks) {
                refuse(rival, format!("need different things at {shown}"), "give one of them another path");
            }
        }
        for name in &report.absent {
            let key = wanted.key(name);
            for rival in wanted.needing(&key).chain(other_forms(wanted, &key)).filter(is_rival) {
                refuse(rival, format!("disagree on whether {} exists", shown(name)), CHANGE_ONE);
            }
        }
        for name in &report.takes {
            let key = wanted.key(name);
            let holders = wanted.needing(&key).filter(|_| party.custody.spared.contains(name));
            let around = names::enclosing(&key).flat_map(|outer| wanted.at(outer));
            let writers = around.filter(|hold| hold.object.contents == Contents::Whole);
            for rival in holders.chain(writers).filter(is_rival) {
                refuse(rival, format!("would undo each other's changes to {}", shown(name)), ONE_MANAGER);
            }
        }
    }
    problems
}

fn disagreement(one: &Object, other: &Object) -> Option<String> {
    let both_name_it = one.named && other.named && !(one.shared && other.shared);
    if both_name_it || (one.contents == Contents::Whole && other.contents == Contents::Whole) {
        return Some("manage".into());
    }
    let differs = |(attribute, value): &(&String, &String)| other.sets.get(*attribute).is_some_and(|its| its != *value);
    one.sets.iter().find(differs).map(|(attribute, _)| format!("set the {attribute} of"))
}

/// The holds on, or within, another form at the place of an object that has a form.
fn other_forms<'a>(wanted: &'a Wanted<'a>, key: &'a str) -> impl Iterator<Item = Hold<'a>> {
    let place = Some(names::place(key)).filter(|place| *place != key);
    let is_own = move |name: &str| name.strip_prefix(key).is_some_and(|rest| rest.is_empty() || rest.starts_with('/'));
    place.into_iter().flat_map(move |place| {
        let formed = names::starting_with(&wanted.holds, format!("{place}:")).filter(move |(name, _)| !is_own(name));
        wanted.needing(place).chain(formed.flat_map(|(_, holds)| holds).copied())
    })
}

/// Up to its form, since what follows may be part of a file's content.
pub(crate) fn shown(name: &str) -> String {
    let place = name.split(':').next().unwrap_or(name);
    let text = percent_encoding::percent_decode_str(place.strip_prefix("./").unwrap_or(place));
    format!("`{}`", text.decode_utf8_lossy())
}
