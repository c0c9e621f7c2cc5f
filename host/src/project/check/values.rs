//! Finds the faults that show only when expressions are evaluated.

use crate::model::Problem;
use crate::project::definitions::Definitions;
use crate::project::definitions::frame::EvalFrame;
use crate::project::definitions::machine::MachineContext;
use crate::project::definitions::scope::{BindingRole, TOP};
use crate::project::evaluate::evaluator::{EvalMode, Evaluator};
use crate::project::evaluate::expand::too_many;
use crate::project::evaluate::fields::evaluate_fields;
use crate::project::evaluate::instance::{Placement, ResourceInstance};
use crate::project::evaluate::lexicons::{LinkedLexicons, lexicon_setting};
use crate::project::evaluate::placement::placements_or_any;
use crate::project::evaluate::{machines, setting};
use crate::project::limits;
use crate::project::problems::attribute_to;

/// Evaluates all that can be without outputs and secrets.
pub fn check_values(definitions: &Definitions, linked: &LinkedLexicons, problems: &mut Vec<Problem>) {
    let mut eval = Evaluator::new(definitions, EvalMode::Checking);
    let anywhere = MachineContext::placeholder();
    for index in definitions
        .binding_order
        .iter()
        .filter(|index| !matches!(definitions.bindings[**index].role, BindingRole::Secret(_)))
    {
        let is_output = definitions.bindings[*index].label.starts_with("outputs.")
            && definitions.bindings[*index].frame.scope == TOP;
        eval.set_machine((!is_output).then(|| anywhere.clone()));
        eval.binding(*index);
    }
    for group in 0..definitions.machines.groups.len() {
        machines::in_group(&mut eval, group);
    }
    eval.set_machine(None);
    definitions.lexicons.names().for_each(|name| drop(lexicon_setting(&mut eval, linked, name)));
    definitions.state.iter().for_each(|url| drop(setting::secret_text(&mut eval, url, &EvalFrame::default())));
    problems.append(&mut eval.problems);
    let mut total = 0;
    for declaration in 0..definitions.order.len() {
        let resource = definitions.declared(declaration);
        let placements = placements_or_any(&mut eval, resource);
        total += placements.len();
        if total > limits::INSTANCES {
            return problems.push(too_many(&resource.spot));
        }
        if placements.is_empty() {
            // Its expressions may rightly fail while it is switched off, but its fields can still be mistyped.
            eval.mode = EvalMode::LiteralsOnly;
            let placement = Placement::new(resource.expansion.any_frame(resource.scope), anywhere.clone());
            evaluate_fields(&mut eval, linked, &ResourceInstance::new(definitions, declaration, placement));
            eval.mode = EvalMode::Checking;
        }
        for placement in placements {
            evaluate_fields(&mut eval, linked, &ResourceInstance::new(definitions, declaration, placement));
            if !eval.problems.is_empty() {
                break;
            }
        }
        attribute_to(&mut eval.problems, &resource.id);
        problems.append(&mut eval.problems);
    }
}
