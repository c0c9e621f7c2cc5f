//! The objects that resources turned out to hold only when they were planned again, as behind a new link, or applied.
//!
//! The plan's settlement did not know of these, and may have released them.

use std::collections::{BTreeMap, HashMap};
use std::sync::Mutex;

use crate::engine::invoke::observed::Observed;
use crate::engine::plan::ownership::{absolute_name, shown_name};
use crate::model::{Problem, Result, Value};

/// By lexicon and machine, and then by name.
type ByPlace<Name, Fact> = Mutex<HashMap<(String, String), BTreeMap<Name, Fact>>>;

#[derive(Default)]
pub(crate) struct LateHoldings {
    /// The address that holds each absolute name.
    holders: ByPlace<String, String>,
    /// For an absolute name and an attribute, the address that set it and the value.
    settings: ByPlace<(String, String), (String, String)>,
}

impl LateHoldings {
    pub fn note(&self, shown: &Observed, fresh: &Observed) {
        let (Some(before), Some(now)) = (&shown.objects, &fresh.objects) else { return };
        let names = now.objects.keys().filter(|name| !before.objects.contains_key(*name));
        let holdings = names.map(|name| (absolute_name(name, now), fresh.question().resource.address.clone()));
        self.holders.lock().expect("no holder panics").entry(place(fresh)).or_default().extend(holdings);
    }

    /// Takes `x-sets` out of a checkpoint, and refuses it if another resource has set one of those differently.
    pub fn note_settings(&self, observed: &Observed, checkpoint: &mut Value) -> Result<()> {
        let notes = checkpoint.json.as_object_mut().filter(|_| observed.objects.is_some());
        let Some(sets) = notes.and_then(|notes| notes.remove("x-sets")) else { return Ok(()) };
        checkpoint.sensitive.retain(|pointer| pointer.split('/').nth(1) != Some("x-sets"));
        let sets: BTreeMap<String, BTreeMap<String, String>> = serde_json::from_value(sets)
            .map_err(|error| Problem::failed(format!("its checkpoint's `x-sets` cannot be read: {error}")))?;
        let address = &observed.question().resource.address;
        let mut all = self.settings.lock().expect("no holder panics");
        let (settings, mut new) = (all.entry(place(observed)).or_default(), Vec::new());
        for (name, attributes) in sets {
            for (attribute, value) in attributes {
                let key = (name.clone(), attribute);
                if let Some((rival, _)) = settings.get(&key).filter(|(rival, its)| rival != address && *its != value) {
                    let message = format!("{rival} and {address} both set the {} of {}", key.1, shown_name(&name));
                    return Err(Problem::invalid(message));
                }
                new.push((key, (address.clone(), value)));
            }
        }
        settings.extend(new);
        Ok(())
    }

    /// Another resource that holds something which `observed` is about to remove.
    pub fn rival(&self, observed: &Observed) -> Option<String> {
        let (question, report) = (observed.question(), observed.objects.as_ref()?);
        let all = self.holders.lock().expect("no holder panics");
        let holdings = all.get(&place(observed))?;
        question.custody.release.iter().find_map(|(name, release)| {
            let name = absolute_name(name, report);
            // What was only made to hold something goes only if it is empty.
            let inside = format!("{name}/");
            let within =
                holdings.range(inside.clone()..).take_while(|(it, _)| release.managed && it.starts_with(&inside));
            let mut holders = holdings.get(&name).into_iter().chain(within.map(|(_, holder)| holder));
            holders.find(|holder| **holder != question.resource.address).cloned()
        })
    }
}

fn place(observed: &Observed) -> (String, String) {
    let resource = &observed.question().resource;
    (resource.lexicon.clone(), resource.machine.name.clone())
}
