//! From declarations to instances and their fields.

use std::sync::Arc;

use super::eval::{Eval, Mode, inherit_marks};
use super::expand::too_many;
use super::machine::Site;
use super::resource::Resource;
use super::scope::{Frame, Role, TOP};
use super::{DeclarationIndex, Instance, Outputs, Pending, Project, limits, template};
use crate::model::{Json, Kind, LOCAL, PathRole, Problem, Problems, Value, matching_pointers};

impl Project {
    /// A declaration's instances in a stable order; none when `when` is false. Unknown while its
    /// keys, its condition or anything about its machines is.
    pub fn expand(&self, declaration: DeclarationIndex, outputs: &Outputs) -> Result<Pending<Vec<Instance>>, Problems> {
        let mut eval = Eval::live(&self.definitions, outputs);
        let resource = self.resource(declaration);
        let instances =
            eval.placements(resource).map(|all| all.into_iter().map(|p| self.instance(declaration, p)).collect());
        let pending = eval.pending(instances);
        about(&mut eval.problems, &resource.id);
        eval.finish(pending)
    }

    /// An instance's `with:` as an object: evaluated, checked against the kind's schema as far as
    /// it is known, and with each path treated as its `PathRole` says.
    pub fn resolve(&self, instance: &Instance, outputs: &Outputs) -> Result<Value, Problems> {
        let mut eval = Eval::live(&self.definitions, outputs);
        let fields = self.fields(&mut eval, instance);
        if !fields.sensitive.is_empty() {
            self.trace(instance, outputs);
        }
        about(&mut eval.problems, &instance.address);
        eval.finish(fields)
    }

    pub(super) fn resource(&self, declaration: DeclarationIndex) -> &Resource {
        &self.definitions.resources[self.order[declaration]]
    }

    pub(super) fn kind(&self, resource: &Resource) -> Option<&Kind> {
        let (lexicon, kind) = resource.lexicon_and_kind();
        self.manifests.get(lexicon)?.kinds.get(kind)
    }

    pub(super) fn instance(&self, declaration: DeclarationIndex, (frame, site): (Frame, Arc<Site>)) -> Instance {
        let address = match (frame.name(&self.resource(declaration).id), site.machine.name.as_str()) {
            (name, LOCAL) => name,
            (name, machine) => format!("{name}@{machine}"),
        };
        Instance { declaration, address, machine: site.machine.clone(), each: frame.each, site, trace: Arc::default() }
    }

    pub(super) fn fields(&self, eval: &mut Eval, instance: &Instance) -> Value {
        let resource = self.resource(instance.declaration);
        let frame = eval.enter(resource, instance);
        let mut fields =
            resource.with().map_or_else(|| Json::Object(Default::default()).into(), |with| eval.value(with, &frame));
        let (Some(kind), Some(schema)) = (self.kind(resource), self.schemas.get(&resource.kind)) else { return fields };
        if !fields.json.is_object() && !fields.is_unknown_at("") {
            return eval.fail(resource.spot_of("/with").problem("`with` must be a map"));
        }
        for fault in schema.check(&mut fields, &format!("`{}`", resource.kind)) {
            let mut problem = fault.problem.at(resource.field_spot(&fault.pointer, fault.at_key).location());
            problem.context.field = Some(fault.pointer).filter(|at| !at.is_empty() && !fields.is_sensitive_at(at));
            eval.problems.push(problem);
        }
        for (pattern, role) in &kind.paths {
            for pointer in matching_pointers(&fields.json, pattern) {
                let Some(written) = fields.json.pointer(&pointer).and_then(Json::as_str) else { continue };
                let spot = resource.field_spot(&pointer, false);
                let path = spot.path(written);
                let replacement = match role {
                    PathRole::Target if !instance.machine.is_local() || instance.machine.name.is_empty() => continue,
                    PathRole::Template => {
                        match self.definitions.loaded_template(&path).filter(|_| resource.templates.contains(&path)) {
                            Some(text) => eval.interpolate(&text, &frame),
                            None if eval.mode == Mode::Live => eval.fail(template::late_path(spot)),
                            None => Value::unknown(),
                        }
                    }
                    _ => Json::from(path).into(),
                };
                put(&mut fields, &pointer, replacement);
            }
        }
        fields
    }

    /// Evaluates all that can be without outputs and secrets.
    pub(super) fn check(&self, problems: &mut Vec<Problem>) {
        let definitions = &self.definitions;
        let mut eval = Eval::new(definitions, Mode::Checking);
        let anywhere = Arc::new(Site::unknown(""));
        for index in
            self.binding_order.iter().filter(|index| !matches!(definitions.bindings[**index].role, Role::Secret(_)))
        {
            let is_output = definitions.bindings[*index].label.starts_with("outputs.")
                && definitions.bindings[*index].frame.scope == TOP;
            eval.move_to((!is_output).then(|| anywhere.clone()));
            eval.binding(*index);
        }
        for group in 0..definitions.machines.groups.len() {
            eval.group(group);
        }
        eval.move_to(None);
        self.lexicons.names().for_each(|name| drop(self.setting(&mut eval, name)));
        self.state.iter().for_each(|url| drop(eval.secret_text(url, &Frame::default())));
        problems.append(&mut eval.problems);
        let mut total = 0;
        for declaration in 0..self.declarations.len() {
            let resource = self.resource(declaration);
            let placements = eval.placements_or_any(resource);
            total += placements.len();
            if total > limits::INSTANCES {
                return problems.push(too_many(&resource.spot));
            }
            if placements.is_empty() {
                // Its expressions may rightly fail while it is switched off, but its fields can still be mistyped.
                eval.literals_only = true;
                let placement = (resource.expansion.any_frame(resource.scope), anywhere.clone());
                self.fields(&mut eval, &self.instance(declaration, placement));
                eval.literals_only = false;
            }
            for placement in placements {
                self.fields(&mut eval, &self.instance(declaration, placement));
                if !eval.problems.is_empty() {
                    break;
                }
            }
            about(&mut eval.problems, &resource.id);
            problems.append(&mut eval.problems);
        }
    }
}

impl Eval<'_> {
    /// One placement stands for all while they are unknown.
    pub fn placements_or_any(&mut self, resource: &Resource) -> Vec<(Frame, Arc<Site>)> {
        self.move_to(None);
        self.placements(resource).unwrap_or_else(|| {
            let anywhere = Arc::new(Site::unknown(""));
            self.move_to(Some(anywhere.clone()));
            let frames = self.keys(&resource.expansion, resource.scope);
            let frames = frames.unwrap_or_else(|| vec![resource.expansion.any_frame(resource.scope)]);
            frames.into_iter().map(|frame| (frame, anywhere.clone())).collect()
        })
    }

    pub fn pending<T>(&self, result: Option<T>) -> Pending<T> {
        result.map(Pending::Known).unwrap_or_else(|| {
            let awaited = self
                .awaited
                .as_ref()
                .map(|spot| spot.written().lines().next().unwrap_or_default().trim_matches(['"', '\'']));
            Pending::Unknown(format!(
                "`{}` is not known until its upstream is applied",
                awaited.unwrap_or("its expansion")
            ))
        })
    }

    /// Moves to an instance.
    fn enter(&mut self, resource: &Resource, instance: &Instance) -> Frame {
        if self.trace.is_some() && !instance.site.value.sensitive.is_empty() {
            self.definitions.machines.group_of(&instance.machine.name).map(|group| self.group(group));
        }
        self.move_to(Some(instance.site.clone()));
        self.refreshed(Frame { scope: resource.scope, each: instance.each.clone() })
    }
}

fn put(whole: &mut Value, pointer: &str, part: Value) {
    let mut marks = Value::default();
    inherit_marks(&mut marks, &part);
    whole.unknown.extend(marks.unknown.first().map(|_| pointer.to_owned()));
    whole.sensitive.extend(marks.sensitive.first().map(|_| pointer.to_owned()));
    if let Some(place) = whole.json.pointer_mut(pointer) {
        *place = part.json;
    }
}

pub fn about(problems: &mut [Problem], address: &str) {
    problems.iter_mut().for_each(|problem| problem.context.address = Some(address.into()));
}
