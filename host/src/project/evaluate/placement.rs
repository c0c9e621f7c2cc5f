//! Puts each key of a resource on its machines.

use std::sync::Arc;

use super::evaluator::Evaluator;
use super::expand::{frames, keys, too_many};
use super::instance::Placement;
use super::{machines, setting};
use crate::model::Machine;
use crate::project::definitions::machine::{MachineContext, MachineSelection};
use crate::project::definitions::resource::ResourceDefinition;
use crate::project::limits;

/// Each instance of a resource, with its machine.
pub fn placements(eval: &mut Evaluator, resource: &ResourceDefinition) -> Option<Vec<Placement>> {
    let (expansion, mut all) = (&resource.expansion, Vec::new());
    let contexts = match &resource.selection {
        MachineSelection::Nowhere => Some(vec![MachineContext::local()]),
        MachineSelection::Named { selectors, .. } => machines::selected(eval, selectors),
        MachineSelection::Computed(node) => {
            for frame in frames(eval, expansion, resource.scope)? {
                let names = setting::names(eval, node, &frame)?;
                let selectors = machines::selectors(eval, names);
                all.extend(
                    machines::selected(eval, &selectors)?
                        .into_iter()
                        .map(|context| Placement::new(frame.clone(), context)),
                );
                if all.len() > limits::INSTANCES {
                    break;
                }
            }
            Some(Vec::new())
        }
    };
    let Some(contexts) = contexts else {
        // With `when` false on whatever machine, there is nothing to wait for.
        eval.set_machine(Some(MachineContext::placeholder()));
        return frames(eval, expansion, resource.scope)?.is_empty().then(Vec::new);
    };
    for context in contexts {
        eval.set_machine(Some(context.clone()));
        all.extend(
            frames(eval, expansion, resource.scope)?.into_iter().map(|frame| Placement::new(frame, context.clone())),
        );
        if all.len() > limits::INSTANCES {
            break;
        }
    }
    if all.len() > limits::INSTANCES {
        eval.fail(too_many(&resource.spot));
        return None;
    }
    if let Some(run_on) = &resource.run_on {
        for placement in &mut all {
            placement.runs_on = delegate(eval, resource, run_on, placement)?;
        }
    }
    Some(all)
}

/// The machine that `run_on` names for one placement.
fn delegate(
    eval: &mut Evaluator,
    resource: &ResourceDefinition,
    run_on: &MachineSelection,
    placement: &Placement,
) -> Option<Arc<Machine>> {
    let reported = eval.problems.len();
    let selection = match run_on {
        MachineSelection::Computed(node) => {
            eval.set_machine(Some(placement.context.clone()));
            let names = setting::names(eval, node, &placement.frame)?;
            &machines::selection(eval, names)
        }
        named => named,
    };
    let spot = resource.spot_of("/run_on");
    let problem = match selection {
        _ if eval.problems.len() > reported => return None,
        // A name that nothing has was reported when it was read.
        MachineSelection::Named { selectors, .. } if selectors.iter().any(|it| it.groups.is_empty()) => return None,
        MachineSelection::Named { selectors, may_be_several: false } => {
            match machines::selected(eval, selectors)?.first() {
                Some(only) => return Some(only.machine.clone()),
                None if eval.problems.len() > reported => return None,
                None => spot.problem(format!("`run_on` names `{}`, whose `when` is false", selectors[0].name)),
            }
        }
        _ => spot.problem("`run_on` takes one machine").hint("for the first with a tag, write `${{ groups.TAG[0] }}`"),
    };
    eval.fail(problem);
    None
}

/// One placement stands for all while they are unknown.
pub fn placements_or_any(eval: &mut Evaluator, resource: &ResourceDefinition) -> Vec<Placement> {
    eval.set_machine(None);
    placements(eval, resource).unwrap_or_else(|| {
        let anywhere = MachineContext::placeholder();
        eval.set_machine(Some(anywhere.clone()));
        let frames = keys(eval, &resource.expansion, resource.scope);
        let frames = frames.unwrap_or_else(|| vec![resource.expansion.any_frame(resource.scope)]);
        frames.into_iter().map(|frame| Placement::new(frame, anywhere.clone())).collect()
    })
}

/// Whether it is known that a resource's instances are switched on.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Presence {
    Certain,
    /// `when` may yet turn out false.
    Conditional,
}

/// Like [`placements_or_any`], but without the keys that `when` rules out on whatever machine.
pub fn expected_placements(eval: &mut Evaluator, resource: &ResourceDefinition) -> (Vec<Placement>, Presence) {
    eval.set_machine(None);
    if let Some(known) = placements(eval, resource) {
        return (known, Presence::Certain);
    }
    let anywhere = MachineContext::placeholder();
    eval.set_machine(Some(anywhere.clone()));
    if let Some(frames) = frames(eval, &resource.expansion, resource.scope) {
        let placed = frames.into_iter().map(|frame| Placement::new(frame, anywhere.clone()));
        return (placed.collect(), Presence::Certain);
    }
    let presence = if resource.expansion.when.is_some() { Presence::Conditional } else { Presence::Certain };
    (placements_or_any(eval, resource), presence)
}
