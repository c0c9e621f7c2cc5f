//! What became of each task, and what the user has to know.

use std::collections::BTreeMap;

use lectern_sdk::{Json, json};

use crate::values::facts::PROJECT;

/// A task that is reached several times counts by the last of these that it met.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Fate {
    NeverRuns,
    Converted,
    LeftOut,
}

#[derive(Default)]
pub struct Report {
    /// By file and line.
    fates: BTreeMap<String, Fate>,
    left_out: Vec<String>,
    /// Each with the places that it holds for.
    remarks: Vec<(String, Vec<String>)>,
}

impl Report {
    pub fn note(&mut self, place: &str, text: impl Into<String>) {
        let text = text.into();
        match self.remarks.iter_mut().find(|(known, _)| *known == text) {
            Some((_, places)) if places.iter().any(|known| known == place) => {}
            Some((_, places)) => places.push(place.into()),
            None => self.remarks.push((text, vec![place.into()])),
        }
    }

    pub fn converted(&mut self, place: &str) {
        self.count(place, Fate::Converted);
    }

    pub fn never_runs(&mut self, place: &str) {
        self.count(place, Fate::NeverRuns);
    }

    pub fn left_out(&mut self, place: &str, reason: &str) {
        self.count(place, Fate::LeftOut);
        let line = format!("{place}: not converted: {reason}");
        if !self.left_out.contains(&line) {
            self.left_out.push(line);
        }
    }

    fn count(&mut self, place: &str, fate: Fate) {
        let known = self.fates.entry(place.into()).or_insert(fate);
        *known = fate.max(*known);
    }

    fn places(&self, fate: Fate) -> Vec<&str> {
        self.fates.iter().filter(|(_, known)| **known == fate).map(|(place, _)| place.as_str()).collect()
    }

    pub fn share(&self) -> Json {
        let converted = self.places(Fate::Converted).len();
        json!({"converted": converted, "total": converted + self.places(Fate::LeftOut).len(), "of": "tasks"})
    }

    pub fn notes(&self) -> Vec<String> {
        let mut notes = self.left_out.clone();
        if !notes.is_empty() {
            notes.push(
                "where Ansible would run a task that is not converted, a failing task stops the apply; \
                 replace or delete each one (search for `not converted`)"
                    .into(),
            );
        }
        let idle = self.places(Fate::NeverRuns);
        if !idle.is_empty() {
            notes.push(format!("{}: left out, since it never runs with these hosts and variables", idle.join(", ")));
        }
        notes.extend(self.remarks.iter().map(|(text, places)| format!("{}: {text}", places.join(", "))));
        notes.iter().map(|note| note.replace(PROJECT, ".")).collect()
    }
}
