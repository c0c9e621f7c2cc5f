//! Whether a task changed something, as a value. A trigger can only set off a command, so for any other use a triggered
//! command leaves a marker file, a probe looks for it, and a task after its readers removes it. A file outlasts the
//! approvals and failures between the change and its readers.

use std::collections::BTreeSet;

use super::tasks::Gate;
use super::{Context, Converter};
use crate::values::bindings::ROOT;
use crate::values::expr::{Address, Expr, MACHINE_NAME, Op, entry};
use crate::write::project::{Presence, Resource};

pub struct Marker {
    /// They are in one scope, and on the same machines.
    sources: Vec<Address>,
    probe: Address,
    /// The ids of the tasks that make and remove the file. Taken with the probe's, so that all three get one number.
    mark: String,
    unmark: String,
}

impl Converter {
    /// The value, with a marker's probe wherever it asks whether something changed.
    pub fn with_changes_marked(&mut self, value: Expr) -> Expr {
        match value {
            Expr::Changed(sources) => {
                let mut groups = Vec::<(_, Vec<Address>)>::new();
                for source in sources {
                    let place = (source.scope, self.project.find(&source).map(|it| it.presence.clone()));
                    match groups.iter_mut().find(|(known, _)| *known == place) {
                        Some((_, group)) if group.contains(&source) => {}
                        Some((_, group)) => group.push(source),
                        None => groups.push((place, vec![source])),
                    }
                }
                groups.into_iter().fold(false.into(), |any: Expr, (_, group)| any.binary("or", self.marker(group)))
            }
            Expr::Map(entries) => Expr::map(entries.into_iter().map(|(key, it)| (key, self.with_changes_marked(it)))),
            Expr::Op(op, operands) => {
                Expr::Op(op, operands.into_iter().map(|it| self.with_changes_marked(it)).collect())
            }
            other => other,
        }
    }

    /// The same gate with a condition in place of its triggers.
    pub(super) fn without_triggers(&mut self, gate: &Gate) -> Gate {
        let changed = gate.triggers.clone().map(|sources| self.with_changes_marked(Expr::Changed(sources)));
        let conditions = changed.into_iter().chain(gate.conditions.iter().cloned()).collect();
        Gate { conditions, triggers: None, fault: gate.fault.clone() }
    }

    fn marker(&mut self, sources: Vec<Address>) -> Expr {
        let probe = self.markers.iter().find(|it| it.sources == sources).map(|it| it.probe.clone());
        let probe = probe.unwrap_or_else(|| {
            let Address { scope, id } = &sources[0];
            let probe = Address { scope: *scope, id: self.project.take_id(*scope, &format!("changed-{id}")) };
            let mark = self.project.take_id(probe.scope, &format!("mark-{}", probe.id));
            let unmark = self.project.take_id(ROOT, &format!("unmark-{}", probe.id));
            self.markers.push(Marker { sources, probe: probe.clone(), mark, unmark });
            probe
        });
        Expr::Output(probe, "stdout").binary("==", "changed")
    }

    /// Adds the resources of the markers that something reads.
    pub(super) fn add_markers(&mut self) {
        // A marker's own conditions may read an earlier one.
        for Marker { sources, probe, mark, unmark } in std::mem::take(&mut self.markers).into_iter().rev() {
            let (awaited, readers): (Vec<_>, Vec<_>) =
                self.project.resources().filter(|(_, it)| self.reads(it, &probe)).unzip();
            let Some(source) = self.project.find(&sources[0]).filter(|_| !readers.is_empty()) else { continue };
            // A selection by tag has to bring all three along.
            let tagged = readers.into_iter().chain(sources.iter().filter_map(|it| self.project.find(it)));
            let tags = tagged.filter_map(|it| match entry(&it.keys, "tags") {
                Some(Expr::Op(Op::List, tags)) => Some(tags.iter().filter_map(Expr::literal)),
                _ => None,
            });
            let tags = Vec::from_iter(tags.flatten().collect::<BTreeSet<_>>());
            let (origin, hosts) = (source.origin.clone(), source.presence.hosts.clone());
            let cx = Context { scope: probe.scope, place: origin.clone(), hosts: hosts.clone(), ..Context::default() };
            let Ok((triggers, present)) = self.triggers(&cx, &sources) else { continue };
            self.note(
                &cx,
                "later tasks read whether this changed, so a file `~/.lectern-changed-*` says so until they are \
                 done, and after a change they need a second approval",
            );
            let from_root = |address: &Address| match address.scope {
                ROOT => address.id.clone(),
                scope => format!("{}.{}", self.project.scopes[scope].id, address.id),
            };
            let (name, depends_on) = (from_root(&probe), [&probe].into_iter().chain(&awaited).map(from_root).collect());
            let owner = [Expr::Name("stack"), Expr::Name("env"), MACHINE_NAME, name.as_str().into()];
            let file = Expr::fill("\"$HOME\"/.lectern-changed-@", [Expr::fill("@.@.@.@", owner).quoted()]);
            let command = |pattern: &str| Expr::fill(pattern, [file.clone()]);
            let resource = |id: String, kind, with: Vec<(&str, Expr)>| Resource {
                id,
                kind,
                with: with.into_iter().map(|(field, value)| (field.into(), value)).collect(),
                origin: origin.clone(),
                presence: Presence { hosts: hosts.clone(), varies_with: Vec::new() },
                keys: Vec::from_iter((!tags.is_empty()).then(|| ("tags", tags.clone().into()))),
                sudo: Some(false.into()),
                ..Resource::default()
            };
            let mark = resource(mark, "task", vec![("command", command("touch @")), ("unless", "true".into())]);
            let look = resource(probe.id, "probe", vec![("command", command("! test -e @ || echo changed"))]);
            let look = Resource { depends_on: vec![mark.id.clone()], ..look };
            let mark = Resource { triggers, conditions: Vec::from_iter(present), ..mark };
            let unmark = resource(unmark, "task", vec![("command", command("rm @")), ("onlyif", command("test -e @"))]);
            let resources = &mut self.project.scopes[probe.scope].resources;
            let last = resources.iter().rposition(|it| sources.iter().any(|source| source.id == it.id));
            let next = last.map_or(resources.len(), |last| last + 1);
            resources.splice(next..next, [mark, look]);
            // It waits for nothing else, or a later failure would make the next apply repeat the readers.
            self.project.scopes[ROOT].resources.push(Resource { depends_on, ..unmark });
        }
    }

    fn reads(&self, resource: &Resource, probe: &Address) -> bool {
        let fields = resource.with.iter().map(|(_, value)| value).chain(resource.keys.iter().map(|(_, value)| value));
        let mut open: Vec<_> = fields.chain(&resource.conditions).chain(&resource.sudo).collect();
        let mut seen = BTreeSet::new();
        while let Some(value) = open.pop() {
            let is_found = value.any(&mut |it| {
                if let Expr::Bound(index) = it {
                    open.extend(seen.insert(*index).then(|| &self.bindings.all[*index].value));
                }
                matches!(it, Expr::Output(address, _) if address == probe)
            });
            if is_found {
                return true;
            }
        }
        false
    }
}
