//! Template files: text with `${{ }}` in it, read once.

use std::collections::BTreeSet;
use std::sync::{Arc, PoisonError};

use super::eval::{Eval, Mode, scalar_text};
use super::expression::Text;
use super::paths;
use super::scope::Definitions;
use super::source::{Source, Spot, read_text};
use crate::model::{Kind, PathRole, Problem, matching_pointers};

impl Definitions {
    pub fn loaded_template(&self, name: &str) -> Option<Arc<Text>> {
        self.templates.lock().unwrap_or_else(PoisonError::into_inner).get(name).cloned()
    }

    /// Reads the templates that a resource's instances name, since their references are its dependencies.
    pub fn find_templates(&self, index: usize, kind: &Kind, problems: &mut Vec<Problem>) -> Vec<String> {
        let resource = &self.resources[index];
        let Some(with) = resource.with() else { return Vec::new() };
        let may_be_set = |pattern: &str| match pattern.split('/').nth(1) {
            Some(field) if field != "*" && with.is_map() => with.get(field).is_some(),
            _ => true,
        };
        let is_template = |(pattern, role): &(&String, &PathRole)| **role == PathRole::Template && may_be_set(pattern);
        let patterns: Vec<_> = kind.paths.iter().filter(is_template).map(|(pattern, _)| pattern).collect();
        if patterns.is_empty() {
            return Vec::new();
        }
        // The faults that this finds are reported when the resource is checked.
        let mut eval = Eval::new(self, Mode::Checking);
        let mut names = BTreeSet::new();
        for (frame, site) in eval.placements_or_any(resource) {
            eval.move_to(Some(site));
            let fields = eval.value(with, &frame);
            for pointer in patterns.iter().flat_map(|pattern| matching_pointers(&fields.json, pattern)) {
                let spot = resource.field_spot(&pointer, false);
                let path =
                    fields.json.pointer(&pointer).and_then(scalar_text).filter(|_| !fields.is_sensitive_at(&pointer));
                if let Some(name) = path.map(|path| spot.path(&path)).filter(|name| names.insert(name.clone())) {
                    self.load_template(&name, spot, problems);
                } else if eval.problems.is_empty()
                    && (fields.is_unknown_at(&pointer) || fields.is_sensitive_at(&pointer))
                {
                    problems.push(late_path(spot));
                }
            }
        }
        names.into_iter().collect()
    }

    fn load_template(&self, name: &str, spot: &Spot, problems: &mut Vec<Problem>) {
        if self.loaded_template(name).is_some() {
            return;
        }
        let path = paths::absolute(&self.root, name);
        let path = path.canonicalize().unwrap_or(path);
        let private = [".lectern", ".git"].map(|dir| self.root.join(dir)).into_iter().chain(self.secret_files());
        let text = match private.into_iter().any(|private| path.starts_with(private)) {
            true => Err("it backs a secret, or is in .lectern or .git".into()),
            false => read_text(&path),
        };
        match text {
            Ok(text) => {
                let template = Text::parse(&text, &Source::new(name, &text).spot(0..text.len()), problems);
                self.templates.lock().unwrap_or_else(PoisonError::into_inner).insert(name.into(), Arc::new(template));
            }
            Err(reason) => problems.push(spot.problem(format!("cannot read the template {name}: {reason}"))),
        }
    }
}

pub fn late_path(spot: &Spot) -> Problem {
    let problem = spot.problem("a template's path cannot depend on secrets or on a resource's outputs");
    problem.hint("the file is read before planning, to find what it refers to")
}
